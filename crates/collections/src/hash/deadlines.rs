//! Finds the fields of a large hash that expire first.
//!
//! The table's buckets are the leaves of a binary tree, so this keeps the earliest deadline under
//! each node of that tree. It costs two numbers a bucket, and never holds a field's name.

use std::iter;

use smallvec::{SmallVec, smallvec};

use super::field::{Field, Fields};
use crate::members::{Directory, MemberTable};

/// Indexed by node number, with the root at 1.
#[derive(Clone)]
pub(super) struct Deadlines(Directory<i64>);

const NEVER: i64 = i64::MAX;
const ROOT: usize = 1;

impl Deadlines {
    /// For a table in which no field has a deadline.
    pub fn none(table: &MemberTable<Fields>) -> Self {
        Self(Directory::filled(NEVER, table.bucket_numbers().end))
    }

    #[inline]
    pub fn earliest(&self) -> Option<i64> {
        Some(self.0[ROOT]).filter(|&deadline| deadline != NEVER)
    }

    /// Must follow every update of the table, since each may split or merge one bucket.
    pub fn follow_resize(&mut self, table: &MemberTable<Fields>) {
        while self.0.len() < table.bucket_numbers().end {
            self.0.push(earliest_in(table, self.0.len()));
        }
        while self.0.len() > table.bucket_numbers().end {
            self.0.pop();
        }
    }

    /// Takes note that the deadline of `name` was set, changed or removed.
    pub fn refresh(&mut self, table: &MemberTable<Fields>, name: &[u8]) {
        let mut node = table.bucket_number(name);
        self.0[node] = earliest_in(table, node);
        while node > ROOT {
            let earliest = self.0[node].min(self.0[node ^ 1]);
            node /= 2;
            if self.0[node] == earliest {
                break;
            }
            self.0[node] = earliest;
        }
    }

    /// Looks only into the buckets that have an expired field.
    pub fn expired<'a>(
        &'a self,
        table: &'a MemberTable<Fields>,
        now: i64,
    ) -> impl Iterator<Item = Field<'a>> {
        let mut pending: SmallVec<[usize; 32]> = smallvec![ROOT];
        let buckets = iter::from_fn(move || {
            loop {
                let node = pending.pop()?;
                if self.0[node] >= now {
                    continue;
                }
                if table.bucket_numbers().contains(&node) {
                    return Some(table.bucket(node));
                }
                pending.extend([2 * node + 1, 2 * node]);
            }
        });
        buckets.flatten().filter(move |field| field.is_expired(now))
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }
}

fn earliest_in(table: &MemberTable<Fields>, bucket: usize) -> i64 {
    table.bucket(bucket).filter_map(|field| field.deadline).min().unwrap_or(NEVER)
}
