//! Finds the fields of a large hash that expire first.
//!
//! The table's buckets are the leaves of a binary tree, so this keeps the earliest deadline under
//! each node of that tree. It costs two numbers a bucket, and never holds a field's name.

use std::iter;

use smallvec::{SmallVec, smallvec};

use super::field::{Field, Fields};
use crate::members::{Directory, MemberTable};

#[derive(Clone)]
pub(super) struct Deadlines {
    /// By number, with the root at 1.
    nodes: Directory<i64>,
    /// A copy of the root, which every command on the hash reads.
    earliest: i64,
}

const NEVER: i64 = i64::MAX;
const ROOT: usize = 1;

impl Deadlines {
    /// For a table in which no field has a deadline.
    pub fn none(table: &MemberTable<Fields>) -> Self {
        let nodes = Directory::of(iter::repeat_n(NEVER, table.bucket_numbers().end));
        Self { nodes, earliest: NEVER }
    }

    pub fn of(table: &MemberTable<Fields>) -> Self {
        let (mut nodes, buckets) = (Self::none(table).nodes, table.bucket_numbers());
        for node in (ROOT..buckets.end).rev() {
            nodes[node] = match buckets.contains(&node) {
                true => earliest_in(table, node),
                false => nodes[2 * node].min(nodes[2 * node + 1]),
            };
        }
        Self { earliest: nodes[ROOT], nodes }
    }

    #[inline]
    pub fn prefetch(&self, bucket: usize) {
        crate::prefetch(&self.nodes[bucket]);
    }

    #[inline]
    pub fn earliest(&self) -> Option<i64> {
        Some(self.earliest).filter(|&deadline| deadline != NEVER)
    }

    /// Must follow every update of the table, since each may split or merge one bucket.
    pub fn follow_resize(&mut self, table: &MemberTable<Fields>) {
        while self.nodes.len() < table.bucket_numbers().end {
            self.nodes.push(earliest_in(table, self.nodes.len()));
        }
        while self.nodes.len() > table.bucket_numbers().end {
            self.nodes.pop();
        }
    }

    /// Takes note that the deadline of `name` was set, changed or removed.
    pub fn refresh(
        &mut self,
        table: &MemberTable<Fields>,
        name: &[u8],
        before: Option<i64>,
        after: Option<i64>,
    ) {
        let (before, after) = (before.unwrap_or(NEVER), after.unwrap_or(NEVER));
        let mut node = table.bucket_number(name);
        // The bucket's other fields matter only if this one was its earliest, and no longer is.
        self.nodes[node] = match self.nodes[node] {
            known if after <= known => after,
            known if before > known => known,
            known => earliest_from(table, node, known),
        };
        while node > ROOT {
            let earliest = self.nodes[node].min(self.nodes[node ^ 1]);
            node /= 2;
            if self.nodes[node] == earliest {
                break;
            }
            self.nodes[node] = earliest;
        }
        self.earliest = self.nodes[ROOT];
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
                if self.nodes[node] >= now {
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
        self.nodes.heap_bytes()
    }
}

fn earliest_in(table: &MemberTable<Fields>, bucket: usize) -> i64 {
    earliest_from(table, bucket, i64::MIN)
}

/// The same, where no deadline is before `floor`. Fields that were set together share theirs.
fn earliest_from(table: &MemberTable<Fields>, bucket: usize, floor: i64) -> i64 {
    let mut earliest = NEVER;
    for deadline in table.bucket(bucket).filter_map(|field| field.deadline) {
        earliest = earliest.min(deadline);
        if earliest == floor {
            break;
        }
    }
    earliest
}
