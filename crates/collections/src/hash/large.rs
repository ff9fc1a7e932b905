//! The large form of a hash.

use super::deadlines::Deadlines;
use super::field::{Field, Fields};
use crate::members::{Change, MemberTable};
use crate::{Kind, Large};

#[derive(Clone, Default)]
pub struct LargeHash {
    pub(super) table: MemberTable<Fields>,
    /// Absent until a field gets a deadline.
    deadlines: Option<Deadlines>,
}

impl LargeHash {
    /// Says whether the field was there before.
    #[inline]
    pub(super) fn update<'new>(
        &mut self,
        name: &[u8],
        decide: impl FnOnce(Option<Field<'_>>) -> Change<Field<'new>>,
    ) -> bool {
        let mut deadline_changed = false;
        let existed = self.table.update(name, |old| {
            let before = old.and_then(|old| old.deadline);
            let change = decide(old);
            deadline_changed = match change {
                Change::Keep => false,
                Change::Put(new) => new.deadline != before,
                Change::Remove => before.is_some(),
            };
            change
        });
        if let Some(deadlines) = &mut self.deadlines {
            deadlines.follow_resize(&self.table);
        }
        if deadline_changed {
            let deadlines = self.deadlines.get_or_insert_with(|| Deadlines::none(&self.table));
            deadlines.refresh(&self.table, name);
        }
        existed
    }

    #[inline]
    pub(super) fn earliest_deadline(&self) -> Option<i64> {
        self.deadlines.as_ref()?.earliest()
    }

    pub(super) fn expired(&self, now: i64) -> impl Iterator<Item = Field<'_>> {
        self.deadlines.iter().flat_map(move |deadlines| deadlines.expired(&self.table, now))
    }
}

impl<'a> FromIterator<Field<'a>> for LargeHash {
    fn from_iter<I: IntoIterator<Item = Field<'a>>>(fields: I) -> Self {
        let mut hash = Self::default();
        for field in fields {
            hash.update(field.name, |_| Change::Put(field));
        }
        hash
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

    fn prefetch(&self, member: &[u8], stage: u8) {
        self.table.prefetch(member, stage);
    }
}
