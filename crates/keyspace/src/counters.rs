//! Statistics that cost no shared cache line: each thread counts its own, and readers add them up.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Written by one thread, and read or reset by any.
#[derive(Debug, Default)]
pub struct Counter {
    total: AtomicU64,
    at_reset: AtomicU64,
}

impl Counter {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.total.store(self.total.load(Relaxed).wrapping_add(amount), Relaxed);
    }

    pub fn get(&self) -> u64 {
        let at_reset = self.at_reset.load(Relaxed);
        self.total.load(Relaxed).saturating_sub(at_reset)
    }

    pub fn reset(&self) {
        self.at_reset.store(self.total.load(Relaxed), Relaxed);
    }
}

#[derive(Debug, Default)]
#[repr(align(64))]
pub struct Counters {
    pub hits: Counter,
    pub misses: Counter,
    /// Changed keys and members, as `save` points count them. Never reset.
    pub changes: Counter,
    pub expired_keys: Counter,
    pub expired_keys_active: Counter,
    pub expired_members: Counter,
    pub evicted_keys: Counter,
}

impl Counters {
    pub(crate) fn reset(&self) {
        let Self {
            hits,
            misses,
            changes: _,
            expired_keys,
            expired_keys_active,
            expired_members,
            evicted_keys,
        } = self;
        for counter in
            [hits, misses, expired_keys, expired_keys_active, expired_members, evicted_keys]
        {
            counter.reset();
        }
    }
}
