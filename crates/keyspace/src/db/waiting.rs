//! Registering watches and blocked commands with their keys.

use std::sync::Arc;

use super::Db;
use crate::interest::Interest;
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
                interest.needing_key += usize::from(waiter.needs_key);
            });
            self.held.shard_mut(self.held.shard_for(key).into()).roaming_waiters +=
                u32::from(waiter.roams);
        }
    }

    pub fn remove_waiter(&mut self, waiter: &Arc<Waiter>) {
        for key in &waiter.keys {
            let removed = self.with_interest(waiter.database, key, |interest| {
                let at = interest.waiters.iter().position(|other| Arc::ptr_eq(other, waiter));
                let removed = at.and_then(|at| interest.waiters.remove(at)).is_some();
                interest.needing_key -= usize::from(removed && waiter.needs_key);
                removed
            });
            let shard = self.held.shard_mut(self.held.shard_for(key).into());
            shard.roaming_waiters -= u32::from(removed && waiter.roams);
        }
    }

    /// Runs the commands blocked on `key` again, for a change that WATCH and tracking do not see.
    pub fn wake(&mut self, key: &[u8]) {
        let partition = self.held.shard(self.held.shard_for(key).into()).partition(self.database());
        let interest = partition.and_then(|partition| partition.interests.as_ref()?.get(key));
        if interest.is_some_and(|interest| !interest.waiters.is_empty()) {
            self.ledger.eventful.set(true);
            self.ledger.ready.push((self.database(), key.to_vec()));
        }
    }

    /// The keys that changed while commands were blocked on them, with their databases.
    pub fn take_ready_keys(&mut self) -> Vec<(u32, Vec<u8>)> {
        std::mem::take(&mut self.ledger.ready)
    }

    /// The first command from `place` on in the key's line that the key, as it is now, could wake.
    pub fn next_waiter(&self, key: &[u8], place: usize) -> Option<(usize, Arc<Waiter>)> {
        let partition =
            self.held.shard(self.held.shard_for(key).into()).partition(self.database())?;
        let interest = partition.interests.as_ref()?.get(key)?;
        let kind = self.glance(key).map(|entry| entry.kind());
        if kind.is_none() && interest.needing_key == 0 {
            return None;
        }
        let mut line = interest.waiters.iter().enumerate().skip(place);
        let (place, waiter) =
            line.find(|(_, waiter)| waiter.needs_key || kind == Some(waiter.kind))?;
        Some((place, waiter.clone()))
    }

    fn with_interest<R>(
        &mut self,
        database: u32,
        key: &[u8],
        work: impl FnOnce(&mut Interest) -> R,
    ) -> R {
        let partition =
            self.held.shard_mut(self.held.shard_for(key).into()).partition_mut(database);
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
