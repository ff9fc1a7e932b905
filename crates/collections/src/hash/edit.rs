//! Changes to a hash, and its growth from the packed form into the large one.

use std::ops::Range;

use super::field::{Field, Fields};
use super::{FieldList, Hash, LargeHash};
use crate::members::list::{self, Mark};
use crate::members::{Change, Layout};
use crate::packing::Packing;
use crate::{Blob, Collection, Form, Splice, Stored, StoredMut};

/// A hash in either form. It does not know the time, so expired fields count like any other.
pub struct HashMut<'a>(pub(super) StoredMut<'a, LargeHash>);

/// How far Redis keeps a hash packed.
#[derive(Clone, Copy, Debug)]
pub struct HashLimits {
    /// `hash-max-listpack-entries`
    pub entries: usize,
    /// `hash-max-listpack-value`, which holds for names too.
    pub value_len: usize,
}

impl Default for HashLimits {
    fn default() -> Self {
        Self { entries: 512, value_len: 64 }
    }
}

impl HashLimits {
    const NONE: Self = Self { entries: usize::MAX, value_len: usize::MAX };

    #[inline]
    fn is_short(self, field: &Field<'_>) -> bool {
        field.name.len().max(field.value.len()) <= self.value_len
    }

    /// For packed bytes that get `field`, in the place of an old one or else as a new one.
    #[inline]
    fn packing(
        self,
        bytes: &[u8],
        old: Option<&Range<usize>>,
        field: Field<'_>,
    ) -> Option<Packing> {
        Packing::choose(
            FieldList::new(bytes).len() + usize::from(old.is_none()),
            self.entries,
            || self.is_short(&field) && !list::has_mark(bytes, Mark::Stretched),
            || bytes.len() - old.map_or(0, Range::len) + Fields::record_len(field),
        )
    }
}

impl HashMut<'_> {
    #[inline]
    pub fn view(&self) -> Hash<'_> {
        LargeHash::view(self.0.get())
    }

    /// Takes the large form at once if this many fields alone would need it.
    #[inline]
    pub fn reserve(&mut self, fields: usize, limits: HashLimits) {
        if fields > limits.entries {
            self.make_large();
        }
    }

    /// Replaces the contents. The names must be distinct.
    pub fn assign(&mut self, fields: &mut [Field<'_>], limits: HashLimits) {
        let are_short = || fields.iter().all(|field| limits.is_short(field));
        let bytes = || fields.iter().copied().map(Fields::record_len).sum();
        let Some(packing) = Packing::choose(fields.len(), limits.entries, are_short, bytes) else {
            return self.0.set_large(LargeHash::from_distinct(fields.iter().copied()));
        };
        let has_deadlines = fields.iter().any(|field| field.deadline.is_some());
        if has_deadlines {
            fields.sort_by_key(|field| field.deadline.unwrap_or(i64::MAX));
        }
        list::assign::<Fields>(&mut self.0.emptied(), fields.iter().copied(), packing);
        if has_deadlines {
            self.expect_deadlines();
        }
    }

    /// Sets a field's value and deadline, and says whether the field is new.
    #[inline]
    pub fn insert(&mut self, field: Field<'_>, limits: HashLimits) -> bool {
        if let Form::Packed(mut bytes) = self.0.form() {
            let old = FieldList::new(&bytes).locate(field.name);
            let is_new = old.is_none();
            if let Some(packing) = limits.packing(&bytes, old.as_ref().map(|old| &old.1), field) {
                match old.map(|(old, place)| (old.deadline.or(field.deadline), place)) {
                    Some((None, place)) => list::replace::<Fields>(&mut bytes, place, field),
                    Some((Some(_), place)) => move_into_order(&mut bytes, place, field),
                    None => insert_in_order(&mut bytes, field),
                }
                if packing == Packing::Stretched {
                    list::mark(&mut bytes, Mark::Stretched);
                }
                return is_new;
            }
        }
        !self.make_large().update(field.name, |_| Change::Put(field))
    }

    /// Gives a field the value that `decide` makes of its present one, if it makes any. The field
    /// keeps its deadline.
    #[inline]
    pub fn update_value<'new>(
        &mut self,
        name: &'new [u8],
        limits: HashLimits,
        decide: impl FnOnce(Option<&[u8]>) -> Option<&'new [u8]>,
    ) {
        let renew = |old: Option<Field<'_>>| {
            let value = decide(old.map(|old| old.value))?;
            Some(Field { name, value, deadline: old.and_then(|old| old.deadline) })
        };
        match self.0.form() {
            Form::Large(large) => {
                large.update(name, |old| renew(old).map_or(Change::Keep, Change::Put));
            }
            Form::Packed(mut bytes) => {
                let (old, place) = FieldList::new(&bytes).locate(name).unzip();
                let Some(field) = renew(old) else { return };
                let stays = |place: &Range<usize>| match list::has_mark(&bytes, Mark::Stretched) {
                    false => limits.is_short(&field),
                    true => limits.packing(&bytes, Some(place), field).is_some(),
                };
                match place.filter(stays) {
                    Some(place) => list::replace::<Fields>(&mut bytes, place, field),
                    None => _ = self.insert(field, limits),
                }
            }
        }
    }

    /// Redis calls a packed hash `listpackex` from the first attempt to give it a deadline.
    pub fn expect_deadlines(&mut self) {
        if let Form::Packed(mut bytes) = self.0.form() {
            list::mark(&mut bytes, Mark::Timed);
        }
    }

    /// Says whether there is such a field.
    pub fn set_deadline(&mut self, name: &[u8], deadline: Option<i64>) -> bool {
        if let Form::Large(large) = self.0.form()
            && large.move_deadline(name, deadline)
        {
            return true;
        }
        let Some(value) = self.view().value(name).map(Blob::from) else { return false };
        !self.insert(Field { name, value: &value, deadline }, HashLimits::NONE)
    }

    /// Says whether there was such a field.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        match self.0.form() {
            Form::Large(large) => large.update(name, |_| Change::Remove),
            Form::Packed(mut bytes) => {
                let Some((_, place)) = FieldList::new(&bytes).locate(name) else { return false };
                list::remove(&mut bytes, place);
                true
            }
        }
    }

    /// Removes up to `limit` of the fields that have expired by `now`, and returns their names.
    pub fn remove_expired(&mut self, now: i64, limit: usize) -> Vec<Blob> {
        let expired = self.view().at(now).expired().take(limit);
        let names: Vec<Blob> = expired.map(|field| field.name.into()).collect();
        for name in &names {
            self.remove(name);
        }
        names
    }

    #[inline]
    fn make_large(&mut self) -> &mut LargeHash {
        if let Stored::Packed(bytes) = self.0.get() {
            self.0.set_large(LargeHash::from_distinct(FieldList::new(bytes)));
        }
        match self.0.form() {
            Form::Large(large) => large,
            Form::Packed(_) => unreachable!("the hash was just made large"),
        }
    }
}

/// Among equal deadlines the newest goes first, as in Redis.
fn insert_in_order(bytes: &mut impl Splice, field: Field<'_>) {
    let Some(deadline) = field.deadline else { return list::insert::<Fields>(bytes, None, field) };
    let at = FieldList::new(bytes).offset_of(|other| !other.is_expired(deadline));
    list::insert::<Fields>(bytes, at, field);
    list::mark(bytes, Mark::Timed);
}

fn move_into_order(bytes: &mut impl Splice, place: Range<usize>, field: Field<'_>) {
    list::remove(bytes, place);
    insert_in_order(bytes, field);
    list::mark(bytes, Mark::Timed);
}
