//! What one lock protects: a part of each numbered database.

use collections::KeyTable;

use crate::db::Unwalked;
use crate::interest::Interests;
use crate::recency::Recency;

/// The fields are ordered so that a GET in database 0 reads one cache line, the lock's own.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Shard {
    /// Blocked commands here that also need other shards. Whoever may wake one needs the token.
    pub roaming_waiters: u32,
    /// See [`Db::is_frozen`](crate::Db::is_frozen) and [`Db::is_incoming`](crate::Db::is_incoming).
    pub is_frozen: bool,
    pub is_incoming: bool,
    first: Partition,
    /// Sorted by database number.
    others: Vec<(u32, Partition)>,
    /// The tag clock when a tag that had been in this shard was last invalidated.
    pub killed_at: u64,
}

/// One database's keys in one shard.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Partition {
    /// Stays with the database's number when the contents are swapped or flushed.
    pub interests: Option<Box<Interests>>,
    pub contents: Contents,
}

/// Aligning it for its `i128` would push the table off the lock's cache line.
#[derive(Default)]
#[repr(C, packed(8))]
pub(crate) struct Contents {
    pub recency: Recency,
    pub table: KeyTable,
    /// The saved bit of the entries that no snapshot still needs. It flips as one begins.
    pub saved_bit: bool,
    /// Keys with a deadline, and the sum of those deadlines.
    pub expiring: usize,
    pub deadline_sum: i128,
    /// Nothing here expires before this, if it is set.
    pub earliest: Option<i64>,
    /// Set while a snapshot has yet to walk some of the table.
    pub unwalked: Option<Unwalked>,
}

impl Partition {
    pub fn forget_idle_interests(&mut self) {
        self.interests.take_if(|it| it.by_key.is_empty() && it.leases.is_empty());
    }
}

impl Contents {
    /// Keeps the counts right when a key's deadline changes.
    #[inline]
    pub fn replace_deadline(&mut self, before: Option<i64>, after: Option<i64>) {
        if before != after {
            self.expiring =
                self.expiring + usize::from(after.is_some()) - usize::from(before.is_some());
            self.deadline_sum += i128::from(after.unwrap_or(0)) - i128::from(before.unwrap_or(0));
        }
    }

    #[inline]
    pub fn note_deadline(&mut self, hash: u64, deadline: i64) {
        self.table.note_deadline(hash, deadline);
        self.earliest = Some(self.earliest.map_or(deadline, |earliest| earliest.min(deadline)));
    }
}

impl Shard {
    #[inline(always)]
    pub fn partition(&self, database: u32) -> Option<&Partition> {
        if database == 0 {
            return Some(&self.first);
        }
        self.position(database).ok().map(|at| &self.others[at].1)
    }

    #[inline(always)]
    pub fn partition_mut(&mut self, database: u32) -> &mut Partition {
        if database == 0 { &mut self.first } else { self.other_mut(database) }
    }

    fn other_mut(&mut self, database: u32) -> &mut Partition {
        let at = self.position(database).unwrap_or_else(|at| {
            self.others.reserve_exact(1);
            self.others.insert(at, (database, Partition::default()));
            at
        });
        &mut self.others[at].1
    }

    fn position(&self, database: u32) -> Result<usize, usize> {
        self.others.binary_search_by_key(&database, |(number, _)| *number)
    }

    pub fn partitions(&self) -> impl Iterator<Item = (u32, &Partition)> {
        let others = self.others.iter().map(|(number, partition)| (*number, partition));
        std::iter::once((0, &self.first)).chain(others)
    }

    pub fn partitions_mut(&mut self) -> impl Iterator<Item = (u32, &mut Partition)> {
        let others = self.others.iter_mut().map(|(number, partition)| (*number, partition));
        std::iter::once((0, &mut self.first)).chain(others)
    }

    /// The lowest database from `start` on that has a partition here.
    pub fn next_database(&self, start: u32) -> Option<u32> {
        self.partitions().map(|(number, _)| number).find(|&number| number >= start)
    }
}
