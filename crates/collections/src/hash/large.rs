//! The large form of a hash.

use super::deadlines::Deadlines;
use super::field::{Field, Fields};
use crate::members::{Change, MemberTable};
use crate::{Kind, Large, Part};

#[derive(Clone, Default)]
pub struct LargeHash {
    pub(super) table: MemberTable<Fields>,
    /// Absent until a field gets a deadline.
    deadlines: Option<Deadlines>,
}

impl LargeHash {
    pub(super) fn from_distinct<'a>(fields: impl Iterator<Item = Field<'a>> + Clone) -> Self {
        let table = MemberTable::from_distinct(fields.clone());
        let has_deadlines = fields.into_iter().any(|field| field.deadline.is_some());
        Self { deadlines: has_deadlines.then(|| Deadlines::of(&table)), table }
    }

    /// Says whether the field was there before.
    #[inline]
    pub(super) fn update<'new>(
        &mut self,
        name: &[u8],
        decide: impl FnOnce(Option<Field<'_>>) -> Change<Field<'new>>,
    ) -> bool {
        let (mut before, mut after) = (None, None);
        let existed = self.table.update(name, |old| {
            before = old.and_then(|old| old.deadline);
            let change = decide(old);
            after = match change {
                Change::Keep => before,
                Change::Put(new) => new.deadline.map(|at| at.clamp(0, Field::MAX_DEADLINE)),
                Change::Remove => None,
            };
            change
        });
        if let Some(deadlines) = &mut self.deadlines {
            deadlines.follow_resize(&self.table);
        }
        if before != after {
            let deadlines = self.deadlines.get_or_insert_with(|| Deadlines::none(&self.table));
            deadlines.refresh(&self.table, name, before, after);
        }
        existed
    }

    /// Changes a field's deadline if that takes no copy of its value, and says whether it did.
    #[inline]
    pub(super) fn move_deadline(&mut self, name: &[u8], deadline: Option<i64>) -> bool {
        let Some(deadlines) = &mut self.deadlines else { return false };
        let after = deadline.map(|at| at.clamp(0, Field::MAX_DEADLINE));
        let before = self.table.edit(name, |record| Fields::replace_deadline(record, after));
        let Some(before) = before.flatten() else { return false };
        if before != after {
            deadlines.refresh(&self.table, name, before, after);
        }
        true
    }

    #[inline]
    pub(super) fn earliest_deadline(&self) -> Option<i64> {
        self.deadlines.as_ref()?.earliest()
    }

    pub(super) fn expired(&self, now: i64) -> impl Iterator<Item = Field<'_>> {
        self.deadlines.iter().flat_map(move |deadlines| deadlines.expired(&self.table, now))
    }
}

impl Large for LargeHash {
    const KIND: Kind = Kind::Hash;

    fn len(&self) -> usize {
        self.table.len()
    }

    fn heap_bytes(&self) -> usize {
        self.table.heap_bytes() + self.deadlines.as_ref().map_or(0, Deadlines::heap_bytes)
    }

    fn compact(&mut self, cursor: usize) -> Option<usize> {
        self.table.compact(cursor)
    }

    #[inline(always)]
    fn prefetch<'a>(&self, part: Part<'a>, stage: u8) -> Part<'a> {
        if let (Some(deadlines), Part::Hashed(hash), 1) = (&self.deadlines, part, stage) {
            deadlines.prefetch(self.table.number_of_hash(hash));
        }
        self.table.prefetch(part, stage)
    }
}
