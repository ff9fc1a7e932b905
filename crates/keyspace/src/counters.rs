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
    pub cache: CacheCounters,
}

/// Of leases, tags, locks and rate limits.
#[derive(Debug, Default)]
pub struct CacheCounters {
    pub leases_granted: Counter,
    pub leases_revoked: Counter,
    pub lease_waits: Counter,
    pub fills_stored: Counter,
    pub fills_refused: Counter,
    pub empty_hits: Counter,
    pub stale_hits: Counter,
    pub evicted_lease_records: Counter,
    pub tags_invalidated: Counter,
    pub invalidated_keys: Counter,
    pub locks_granted: Counter,
    pub locks_refused: Counter,
    pub rates_allowed: Counter,
    pub rates_denied: Counter,
}

impl CacheCounters {
    /// With their names in INFO.
    pub fn all(&self) -> [(&'static str, &Counter); 14] {
        [
            ("leases_granted", &self.leases_granted),
            ("leases_revoked", &self.leases_revoked),
            ("lease_waits", &self.lease_waits),
            ("lease_fills_stored", &self.fills_stored),
            ("lease_fills_refused", &self.fills_refused),
            ("lease_empty_hits", &self.empty_hits),
            ("lease_stale_hits", &self.stale_hits),
            ("lease_records_evicted", &self.evicted_lease_records),
            ("tags_invalidated", &self.tags_invalidated),
            ("tag_keys_freed", &self.invalidated_keys),
            ("fence_locks_granted", &self.locks_granted),
            ("fence_locks_refused", &self.locks_refused),
            ("rate_allowed", &self.rates_allowed),
            ("rate_denied", &self.rates_denied),
        ]
    }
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
            cache,
        } = self;
        cache.all().iter().for_each(|(_, counter)| counter.reset());
        for counter in
            [hits, misses, expired_keys, expired_keys_active, expired_members, evicted_keys]
        {
            counter.reset();
        }
    }
}
