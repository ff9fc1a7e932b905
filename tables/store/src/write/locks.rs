//! Locks on rows. They are held while a write is evaluated and applied, never while it is synced.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

/// Two writers on different rows meet once in this many times.
const STRIPES: usize = 4096;

/// Names the lock on a row or partition: see [`crate::AnyTable::lock_id`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LockId(u16);

impl LockId {
    pub(crate) fn new(table: u64, key: &[u8]) -> Self {
        Self((FixedState::with_seed(table).hash_one(key) % STRIPES as u64) as u16)
    }
}

pub(crate) struct Locks(Box<[Mutex<()>]>);

pub(crate) struct Held<'a>(SmallVec<[(LockId, MutexGuard<'a, ()>); 2]>);

impl Locks {
    pub fn new() -> Self {
        Self((0..STRIPES).map(|_| Mutex::new(())).collect())
    }

    /// Everyone takes them in one order, so nobody deadlocks.
    pub fn take(&self, ids: impl IntoIterator<Item = LockId>) -> Held<'_> {
        let mut ids = SmallVec::<[LockId; 8]>::from_iter(ids);
        ids.sort_unstable();
        ids.dedup();
        Held(ids.into_iter().map(|id| (id, self.0[usize::from(id.0)].lock())).collect())
    }

    /// While these are held no write is under way, so a table's definition can be replaced.
    pub fn take_all(&self) -> Held<'_> {
        self.take((0..STRIPES as u16).map(LockId))
    }
}

impl Held<'_> {
    pub fn has(&self, id: LockId) -> bool {
        self.0.binary_search_by_key(&id, |(id, _)| *id).is_ok()
    }
}
