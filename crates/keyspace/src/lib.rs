//! Shards, locks, expiry, eviction and the door for change.
