//! Registering watches and blocked commands with their keys.

use std::sync::Arc;

use collections::hash_bytes;

use super::Db;
use crate::interest::Interest;
use crate::locks::shard_of;
use crate::{Waiter, Watch};

impl Db {
    pub fn watch(&mut self, key: &[u8], watch: &Arc<Watch>) {
        // A key that has already expired must go first, or its removal would break the watch.
        self.expire_if_due(key);
        self.with_interest(self.database(), key, |interest| interest.watches.push(watch.clone()));
    }

    pub fn unwatch(&mut self, database: u32, key: &[u8], watch: &Arc<Watch>) {
        self.with_interest(database, key, |interest| {
            interest.watches.retain(|other| !Arc::ptr_eq(other, watch));
        });
    }

    /// Removes the key if its time has passed, which breaks the watches on it.
    pub fn expire_if_due(&mut self, key: &[u8]) {
        self.glance(key);
        self.remove_stale();
    }

    pub fn add_waiter(&mut self, waiter: &Arc<Waiter>) {
        for key in &waiter.keys {
            self.with_interest(waiter.database, key, |interest| {
                interest.waiters.push_back(waiter.clone());
            });
            self.held.shard_mut(shard_of(hash_bytes(key))).roaming_waiters +=
                u32::from(waiter.roams);
        }
    }

    pub fn remove_waiter(&mut self, waiter: &Arc<Waiter>) {
        for key in &waiter.keys {
            let removed = self.with_interest(waiter.database, key, |interest| {
                let at = interest.waiters.iter().position(|other| Arc::ptr_eq(other, waiter));
                at.and_then(|at| interest.waiters.remove(at)).is_some()
            });
            let shard = self.held.shard_mut(shard_of(hash_bytes(key)));
            shard.roaming_waiters -= u32::from(removed && waiter.roams);
        }
    }

    /// The keys that changed while commands were blocked on them, with their databases.
    pub fn take_ready_keys(&mut self) -> Vec<(u32, Vec<u8>)> {
        std::mem::take(&mut self.ledger.ready)
    }

    /// The command that is `place`th in line for a key of the selected database.
    pub fn waiter(&self, key: &[u8], place: usize) -> Option<Arc<Waiter>> {
        let partition = self.held.shard(shard_of(hash_bytes(key))).partition(self.database())?;
        partition.interests.as_ref()?.get(key)?.waiters.get(place).cloned()
    }

    fn with_interest<R>(
        &mut self,
        database: u32,
        key: &[u8],
        work: impl FnOnce(&mut Interest) -> R,
    ) -> R {
        let partition = self.held.shard_mut(shard_of(hash_bytes(key))).partition_mut(database);
        let interests = partition.interests.get_or_insert_default();
        let interest = match interests.get_mut(key) {
            Some(interest) => interest,
            None => interests.entry(key.into()).or_default(),
        };
        let result = work(interest);
        if interest.is_empty() {
            interests.remove(key);
            if interests.is_empty() {
                partition.interests = None;
            }
        }
        result
    }
}
