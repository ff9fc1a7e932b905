//! Hashes, whose fields may each have a deadline.
//!
//! A packed hash has Redis's order: the fields with deadlines come first, earliest first, and the
//! others follow in the order of their insertion.

mod deadlines;
mod edit;
mod field;
mod large;

use std::iter;

use either::Either;
use fastrand::Rng;

pub use self::edit::{HashLimits, HashMut};
pub use self::field::Field;
use self::field::Fields;
pub use self::large::LargeHash;
use crate::members::MemberList;
use crate::members::list::{self, Mark};
use crate::{Collection, Population, Stored, StoredMut};

/// A hash in either form. It shows expired fields too, until [`Hash::at`] tells it the time.
#[derive(Clone, Copy)]
pub struct Hash<'a> {
    stored: Stored<'a, LargeHash>,
    now: i64,
}

type FieldList<'a> = MemberList<'a, Fields>;

const BEFORE_ALL_DEADLINES: i64 = i64::MIN;

impl Default for Hash<'_> {
    fn default() -> Self {
        LargeHash::view(Stored::Packed(&[]))
    }
}

impl<'a> Hash<'a> {
    /// Hides the fields that have expired by `now`.
    #[inline]
    pub fn at(self, now: i64) -> Self {
        Self { now, ..self }
    }

    /// The earliest deadline of any field, hidden or not.
    #[inline]
    pub fn next_deadline(self) -> Option<i64> {
        match self.stored {
            Stored::Packed(bytes) => FieldList::new(bytes).next()?.deadline,
            Stored::Large(large) => large.earliest_deadline(),
        }
    }

    /// Takes time in proportion to the hidden fields.
    #[inline]
    pub fn len(self) -> usize {
        let stored = match self.stored {
            Stored::Packed(bytes) => FieldList::new(bytes).len(),
            Stored::Large(large) => large.table.len(),
        };
        if self.now == BEFORE_ALL_DEADLINES { stored } else { stored - self.expired().count() }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Whether Redis would have it packed.
    #[inline]
    pub fn is_listpack(self) -> bool {
        matches!(self.stored, Stored::Packed(bytes) if !list::has_mark(bytes, Mark::Stretched))
    }

    #[inline]
    pub fn get(self, name: &[u8]) -> Option<Field<'a>> {
        let field = match self.stored {
            Stored::Packed(bytes) => FieldList::new(bytes).locate(name)?.0,
            Stored::Large(large) => large.table.get(name)?,
        };
        (!field.is_expired(self.now)).then_some(field)
    }

    #[inline]
    pub fn value(self, name: &[u8]) -> Option<&'a [u8]> {
        self.get(name).map(|field| field.value)
    }

    /// Shows `visit` the value of each name in turn. Their cache misses overlap.
    #[inline]
    pub fn for_each_value(self, names: &[&[u8]], mut visit: impl FnMut(Option<&'a [u8]>)) {
        let Stored::Large(large) = self.stored else {
            return names.iter().for_each(|name| visit(self.value(name)));
        };
        for batch in names.chunks(crate::PREFETCH_BATCH) {
            large.table.get_each(batch, |field| {
                visit(field.filter(|field| !field.is_expired(self.now)).map(|field| field.value));
            });
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Field<'a>> {
        let fields = match self.stored {
            Stored::Packed(bytes) => Either::Left(FieldList::new(bytes)),
            Stored::Large(large) => Either::Right(large.table.iter()),
        };
        fields.filter(move |field| !field.is_expired(self.now))
    }

    /// The hidden fields.
    pub fn expired(self) -> impl Iterator<Item = Field<'a>> {
        match self.stored {
            Stored::Packed(bytes) => Either::Left(
                FieldList::new(bytes).take_while(move |field| field.is_expired(self.now)),
            ),
            Stored::Large(large) => Either::Right(large.expired(self.now)),
        }
    }

    /// Visits about `count` fields, or all of a packed hash, and returns the next cursor. A walk
    /// starts and ends at zero, and meets each field that stays in the hash meanwhile.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Field<'a>)) -> u64 {
        let Stored::Large(large) = self.stored else {
            self.iter().for_each(visit);
            return 0;
        };
        large.table.scan(cursor, count, |field| {
            if !field.is_expired(self.now) {
                visit(field);
            }
        })
    }

    /// Starts loading up to [`crate::PREFETCH_BATCH`] fields that will soon be needed.
    #[inline]
    pub fn prefetch(self, names: impl IntoIterator<Item: AsRef<[u8]>>) {
        if let Stored::Large(large) = self.stored {
            large.table.prefetch_batch(names);
        }
    }
}

impl<'a> Population for Hash<'a> {
    type Item = Field<'a>;

    fn size(self) -> usize {
        self.len()
    }

    fn items(self) -> impl Iterator<Item = Field<'a>> {
        self.iter()
    }

    fn draw(self, rng: &mut Rng) -> Option<Field<'a>> {
        // When so many draws all meet expired fields, a walk is the better way.
        const TRIES: usize = 64;
        let Stored::Large(large) = self.stored else { return None };
        let mut draws = iter::from_fn(|| large.table.random(rng)).take(TRIES);
        draws.find(|field| !field.is_expired(self.now))
    }

    fn draw_batch(self, count: usize, rng: &mut Rng, batch: &mut impl Extend<Field<'a>>) {
        match self.stored {
            Stored::Large(large) if self.now == BEFORE_ALL_DEADLINES => {
                batch.extend(large.table.draw(count, rng));
            }
            _ => batch.extend(iter::from_fn(|| self.draw(rng)).take(count)),
        }
    }

    fn identity(field: &Self::Item) -> &[u8] {
        field.name
    }
}

impl Collection for LargeHash {
    type Ref<'a> = Hash<'a>;
    type Mut<'a> = HashMut<'a>;

    #[inline]
    fn view(stored: Stored<'_, Self>) -> Hash<'_> {
        Hash { stored, now: BEFORE_ALL_DEADLINES }
    }

    #[inline]
    fn view_mut(stored: StoredMut<'_, Self>) -> HashMut<'_> {
        HashMut(stored)
    }

    fn encoding(stored: Stored<'_, Self>) -> &'static str {
        match stored {
            _ if !Self::view(stored).is_listpack() => "hashtable",
            Stored::Packed(bytes) if list::has_mark(bytes, Mark::Timed) => "listpackex",
            _ => "listpack",
        }
    }

    #[inline]
    fn next_deadline(stored: Stored<'_, Self>) -> Option<i64> {
        Self::view(stored).next_deadline()
    }
}
