//! Registering watches and blocked commands with their keys.

use std::sync::Arc;

use super::{Db, Ledger};
use crate::interest::Interest;
use crate::shard::Partition;
use crate::{Waiter, Watch};

/// Whether the running command may wait, and whether it has.
#[derive(Default)]
pub(super) struct Standing {
    is_nested: bool,
    resumed: Option<Arc<Waiter>>,
}

impl Ledger {
    pub(super) fn wake(&mut self, partition: &Partition, key: &[u8]) {
        let interest = partition.interests.as_ref().and_then(|all| all.by_key.get(key));
        if interest.is_some_and(|interest| !interest.waiters.is_empty()) {
            self.eventful.set(true);
            self.ready.push((self.database, key.to_vec()));
        }
    }
}

impl Db {
    /// Says whether commands run inside another, and gives what was so before.
    #[inline]
    pub fn set_nested(&mut self, is_nested: bool) -> bool {
        std::mem::replace(&mut self.ledger.standing.is_nested, is_nested)
    }

    /// Names the waiter whose command is being run again.
    pub fn set_resumed(&mut self, waiter: Option<Arc<Waiter>>) {
        self.ledger.standing.resumed = waiter;
    }

    #[inline]
    pub fn is_resumed(&self) -> bool {
        self.ledger.standing.resumed.is_some()
    }

    pub fn may_wait(&self) -> bool {
        !self.ledger.standing.is_nested || self.is_resumed()
    }

    /// When the running command was first run.
    pub fn waiting_since(&self) -> i64 {
        self.ledger.standing.resumed.as_ref().map_or(self.now(), |waiter| waiter.since)
    }

    /// Whether another command that [takes turns](Waiter::takes_turns) has waited longer for the key.
    #[inline]
    pub fn has_earlier_turn(&self, key: &[u8]) -> bool {
        let own = self.ledger.standing.resumed.as_ref();
        self.interest_in(key).is_some_and(|interest| {
            let is_other = |waiter: &&Arc<Waiter>| own.is_none_or(|own| !Arc::ptr_eq(own, waiter));
            let mut earlier = interest.waiters.iter().take_while(is_other);
            earlier.any(|waiter| waiter.takes_turns && waiter.claim().is_some())
        })
    }

    #[inline]
    fn interest_in(&self, key: &[u8]) -> Option<&Interest> {
        let partition =
            self.held.shard(self.held.shard_for(key).into()).partition(self.database())?;
        partition.interests.as_ref()?.by_key.get(key)
    }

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
        let Self { held, ledger } = self;
        if let Some(partition) = held.shard(held.shard_for(key).into()).partition(ledger.database) {
            ledger.wake(partition, key);
        }
    }

    /// The keys that changed while commands were blocked on them, with their databases.
    pub fn take_ready_keys(&mut self) -> Vec<(u32, Vec<u8>)> {
        std::mem::take(&mut self.ledger.ready)
    }

    /// The first command from `place` on in the key's line that the key, as it is now, could wake.
    pub fn next_waiter(&self, key: &[u8], place: usize) -> Option<(usize, Arc<Waiter>)> {
        let interest = self.interest_in(key)?;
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
        let interests = &mut partition.interests.get_or_insert_default().by_key;
        let interest = match interests.get_mut(key) {
            Some(interest) => interest,
            None => interests.entry(key.into()).or_default(),
        };
        let result = work(interest);
        if interest.is_empty() {
            interests.remove(key);
            partition.forget_idle_interests();
        }
        result
    }
}
