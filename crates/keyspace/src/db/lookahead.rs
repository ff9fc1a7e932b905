//! Loads the memory that the next commands will read, so that their cache misses overlap.
//!
//! A lookup is a chain of misses: the shard's lock, the segment, the bucket, the entry. All keys
//! take each step together, in a tight loop. Spreading the loads between other work is slower:
//! most also miss the TLB, and only page walks that start close together run in parallel.

use collections::Entry;
use smallvec::SmallVec;

use super::Db;
use crate::locks::shard_of;

const CAPACITY: usize = 2 * Db::MAX_HINTS;

/// A key that a command is about to need.
#[derive(Clone, Copy)]
pub struct Hint<'a> {
    pub key: &'a [u8],
    /// For a command on a collection: the member that it most likely wants.
    pub member: Option<&'a [u8]>,
}

/// The keys of the next few commands.
pub struct Lookahead<'a> {
    hashes: [u64; CAPACITY],
    members: SmallVec<[(usize, &'a [u8]); CAPACITY]>,
    len: usize,
    long_values: bool,
}

impl<'a> Lookahead<'a> {
    /// With `long_values`, strings are expected to reach past their entries' first cache lines.
    #[inline(always)]
    pub fn new(long_values: bool) -> Self {
        Self { hashes: [0; _], members: SmallVec::new(), len: 0, long_values }
    }

    /// Whether it has about as many keys as are worth loading at once.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.len >= Db::MAX_HINTS
    }

    /// Keys well beyond [`Lookahead::is_full`] are ignored.
    #[inline(always)]
    pub fn push(&mut self, db: &Db, hint: Hint<'a>) {
        if let Some(slot) = self.hashes.get_mut(self.len) {
            *slot = db.held.place(hint.key);
            db.held.prefetch(shard_of(*slot));
            if let Some(member) = hint.member {
                self.members.push((self.len, member));
            }
            self.len += 1;
        }
    }

    /// Skips the shards that are busy. Nothing may be held.
    #[inline(always)]
    pub fn load(&self, db: &mut Db) {
        if self.len > 0 {
            debug_assert!(db.held.is_empty());
            self.load_held(db);
            db.held.release();
        }
    }

    #[inline(never)]
    fn load_held(&self, db: &Db) {
        let hashes = &self.hashes[..self.len];
        let mut approaches = [None; CAPACITY];
        let approaches = &mut approaches[..hashes.len()];
        for (approach, &hash) in approaches.iter_mut().zip(hashes) {
            let partition =
                db.held.try_shard(shard_of(hash)).and_then(|shard| shard.partition(db.database()));
            *approach = partition.and_then(|partition| partition.contents.table.approach(hash));
        }
        approaches.iter().flatten().for_each(|approach| approach.prefetch_bucket());
        let mut entries = [None; CAPACITY];
        for (entry, approach) in entries.iter_mut().zip(&*approaches) {
            *entry = approach.and_then(|approach| approach.guess());
        }
        let found = entries[..hashes.len()].iter().flatten().copied();
        found.clone().for_each(Entry::prefetch);
        if self.long_values {
            found.for_each(|entry| entry.prefetch_value(b"", 0));
        }
        if self.members.is_empty() {
            return;
        }
        let values = self.members.iter().filter_map(|&(at, member)| Some((entries[at]?, member)));
        let mut values = SmallVec::<[_; CAPACITY]>::from_iter(values);
        for stage in 0..3 {
            values.retain(|(entry, member)| {
                entry.prefetch_value(member, stage);
                entry.is_apart()
            });
        }
    }
}

impl Db {
    pub const MAX_HINTS: usize = 32;

    /// Loads what some keys will need. Nothing may be held.
    pub fn prefetch(&mut self, hints: &[Hint<'_>]) {
        self.look_ahead(hints).load(self);
    }

    /// The same for a running command's own keys, whose shards stay locked.
    pub fn prefetch_held(&self, hints: &[Hint<'_>]) {
        self.look_ahead(hints).load_held(self);
    }

    #[inline(always)]
    fn look_ahead<'a>(&self, hints: &[Hint<'a>]) -> Lookahead<'a> {
        let mut lookahead = Lookahead::new(false);
        hints.iter().for_each(|hint| lookahead.push(self, *hint));
        lookahead
    }
}
