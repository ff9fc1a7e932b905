//! Granting and revoking leases, and freeing their [`Record`]s.

use std::sync::atomic::Ordering::Relaxed;

use collections::{Entry, Verdict, hash_bytes};

use super::{Db, Ledger};
use crate::lease::{Kept, Lease, Record, Token};
use crate::shard::Partition;
use crate::{Hooks, Keyspace};

/// Eviction takes records first where a shard has more than one for this many keys.
const KEYS_PER_RECORD: usize = 4;
const SAMPLES: usize = 8;

/// Which records eviction may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// Their share, beside keys.
    InTurn,
    /// Any without a lease, since no key can go.
    Spare,
    /// A lease too, since nothing else can go.
    Any,
}

impl Keyspace {
    /// Leases, holds, stale values and cached absences, counted once for each key.
    pub fn lease_records(&self) -> usize {
        self.leases.records.load(Relaxed)
    }
}

impl Db {
    pub fn lease_record(&self, key: &[u8]) -> Record<'_> {
        let partition = self.held.shard(self.held.shard_for(key).into()).partition(self.database());
        partition.and_then(|it| self.ledger.record_in(it, key)).unwrap_or_default()
    }

    /// The key must have no lease.
    pub fn grant_lease(&mut self, key: &[u8], until: i64) -> Token {
        let token = self.keyspace().leases.next_token();
        let lease = Some(Lease { token, until, tag_clock: self.keyspace().tag_clock() });
        self.store_record(key, |db| db.encode(key, Record { lease, ..db.lease_record(key) }));
        self.counters().cache.leases_granted.add(1);
        token
    }

    /// Ends the key's lease and nothing else, and lets those who wait try again.
    pub fn release_lease(&mut self, key: &[u8]) {
        self.store_record(key, |db| db.encode(key, Record { lease: None, ..db.lease_record(key) }));
        self.wake(key);
    }

    /// Does what any write does to the key's record: only a hold stays. For a command that means
    /// to change the key, but finds none.
    #[inline]
    pub fn revoke_lease(&mut self, key: &[u8]) {
        if self.keyspace().lease_records() != 0 {
            let Self { held, ledger } = self;
            let shard = held.shard_mut(held.shard_for(key).into());
            ledger.revoke(shard.partition_mut(ledger.database), key);
        }
    }

    /// [`Db::revoke_lease`] for every key that `selects` picks. Needs the token.
    pub fn revoke_leases(&mut self, selects: impl Fn(&[u8]) -> bool) {
        if self.keyspace().lease_records() == 0 {
            return;
        }
        for index in 0..self.held.shard_count() {
            let partition = self.held.shard(index).partition(self.database());
            let Some(interests) = partition.and_then(|it| it.interests.as_ref()) else { continue };
            let keys = interests.leases.iter().map(Entry::key).filter(|key| selects(key));
            Vec::from_iter(keys.map(<[u8]>::to_vec)).iter().for_each(|key| self.revoke_lease(key));
        }
    }

    /// Keeps something for a key that has no value, in the place of its lease.
    pub fn keep_for(&mut self, key: &[u8], kept: Option<(Kept<'_>, i64)>, hold_until: Option<i64>) {
        self.store_record(key, |db| {
            let hold_until = hold_until.max(db.lease_record(key).hold_until);
            db.encode(key, Record { lease: None, hold_until, kept })
        });
        self.wake(key);
    }

    fn encode(&self, key: &[u8], record: Record<'_>) -> Option<Entry> {
        record.to_entry(key, self.keyspace().leases.epoch())
    }

    fn store_record(&mut self, key: &[u8], build: impl FnOnce(&Self) -> Option<Entry>) {
        let (entry, Self { held, ledger }) = (build(self), self);
        let shard = held.shard_mut(held.shard_for(key).into());
        ledger.replace_record(shard.partition_mut(ledger.database), key, entry);
    }

    /// Forgets the records of some slots, in every database. Needs the token.
    pub fn void_leases(&mut self, slots: impl Iterator<Item = u16>) {
        for index in slots.map(usize::from) {
            let mut from = 0;
            while let Some(database) = self.held.shard(index).next_database(from) {
                self.drop_records(index, database);
                from = database + 1;
            }
        }
    }

    pub(super) fn drop_records(&mut self, shard: usize, database: u32) {
        let Self { held, ledger } = self;
        let partition = held.shard_mut(shard).partition_mut(database);
        let Some(interests) = partition.interests.as_mut().filter(|it| !it.leases.is_empty())
        else {
            return;
        };
        let records = std::mem::take(&mut interests.leases);
        let awaited =
            interests.by_key.keys().filter(|key| records.get(hash_bytes(key), key).is_some());
        ledger.ready.extend(awaited.map(|key| (database, key.to_vec())));
        ledger.keyspace.leases.records.fetch_sub(records.len(), Relaxed);
        ledger.garbage.push(Box::new(records));
        ledger.eventful.set(true);
        partition.forget_idle_interests();
    }

    /// Frees the expired records of one segment in each of a held shard's databases, and says
    /// whether there may be more, or waiters to serve.
    pub(super) fn sweep_records(&mut self, shard: usize) -> bool {
        let Self { held, ledger } = self;
        let (now, mut has_more) = (ledger.now, false);
        for (database, partition) in held.shard_mut(shard).partitions_mut() {
            let Some(interests) = partition.interests.as_deref_mut() else { continue };
            let judge = |entry: &mut Entry| match entry.deadline() {
                Some(deadline) if deadline >= now => Verdict::LivesUntil(deadline),
                _ => Verdict::Expired,
            };
            let before = interests.leases.len();
            // Only the first waiter's alarm follows the lease, and that one may have left.
            let wake = |record: Entry| {
                if interests.by_key.contains_key(record.key()) {
                    ledger.eventful.set(true);
                    ledger.ready.push((database, record.key().to_vec()));
                }
            };
            has_more |= interests.leases.sweep(0, now, judge, wake).is_some();
            ledger.keyspace.leases.records.fetch_sub(before - interests.leases.len(), Relaxed);
            partition.forget_idle_interests();
        }
        has_more || !ledger.ready.is_empty()
    }

    /// Says whether it evicted a record, and then leaves the shard locked. Nothing may be held.
    pub(super) fn evict_record(&mut self, need: Need) -> bool {
        let must = need != Need::InTurn;
        if self.keyspace().lease_records() == 0 || self.ledger.wants(Hooks::LOADING) {
            return false;
        }
        let (mut rng, shards) = (self.rng(), self.held.shard_count());
        let start = rng.usize(..shards);
        for index in (start..shards).chain(0..start) {
            // Waking a waiter that roams would need the token.
            if self.held.try_lock(index) && self.held.shard(index).roaming_waiters == 0 {
                let (mut keys, mut records) = (0, 0);
                for (_, partition) in self.held.shard(index).partitions() {
                    keys += partition.contents.table.len();
                    records += partition.interests.as_ref().map_or(0, |it| it.leases.len());
                }
                let is_crowded = must || records * KEYS_PER_RECORD > keys;
                let has_turn = records > 0 && (is_crowded || rng.usize(..keys + records) < records);
                if has_turn && self.evict_record_in(index, need, &mut rng) {
                    return true;
                } else if !must && keys + records > 0 {
                    self.held.release();
                    return false;
                }
            }
            self.held.release();
        }
        false
    }

    /// A hold always stays, since a fill that came too soon could be stale. A lease stays while
    /// anything else can go, since its loss costs a second read of the database.
    fn evict_record_in(&mut self, shard: usize, need: Need, rng: &mut fastrand::Rng) -> bool {
        let (epoch, now) = (self.keyspace().leases.epoch(), self.now());
        let tables = self.held.shard(shard).partitions().filter_map(|(database, partition)| {
            Some((database, &partition.interests.as_ref()?.leases))
        });
        let sampled = tables.flat_map(|(database, table)| {
            let entries = table.words_from(rng.u64(..)).take(SAMPLES);
            entries.map(move |entry| (database, entry, Record::read(entry, epoch, now)))
        });
        let victim = sampled
            .filter(|(.., record)| {
                record.hold_until.is_none() && (need == Need::Any || record.lease.is_none())
            })
            .min_by_key(|(_, entry, record)| (record.lease.is_some(), entry.deadline()))
            .map(|(database, entry, _)| (database, entry.key().to_vec()));
        let Some((database, key)) = victim else { return false };
        self.in_database(database, |db| {
            db.store_record(&key, |_| None);
            db.wake(&key);
        });
        self.counters().cache.evicted_lease_records.add(1);
        true
    }
}

impl Ledger {
    fn record_in<'a>(&self, partition: &'a Partition, key: &[u8]) -> Option<Record<'a>> {
        let table = Some(&partition.interests.as_ref()?.leases).filter(|it| !it.is_empty())?;
        Some(Record::read(table.get(hash_bytes(key), key)?, self.keyspace.leases.epoch(), self.now))
    }

    #[inline(never)]
    pub(super) fn revoke(&mut self, partition: &mut Partition, key: &[u8]) {
        let Some(Record { lease, hold_until, .. }) = self.record_in(partition, key) else { return };
        let rest = Record { hold_until, ..Record::default() };
        self.replace_record(partition, key, rest.to_entry(key, self.keyspace.leases.epoch()));
        if lease.is_some() {
            self.counters.cache.leases_revoked.add(1);
            self.wake(partition, key);
        }
    }

    fn replace_record(&self, partition: &mut Partition, key: &[u8], entry: Option<Entry>) {
        let (table, hash) =
            (&mut partition.interests.get_or_insert_default().leases, hash_bytes(key));
        let records = &self.keyspace.leases.records;
        match (table.remove(hash, key).is_some(), entry.is_some()) {
            (false, true) => _ = records.fetch_add(1, Relaxed),
            (true, false) => _ = records.fetch_sub(1, Relaxed),
            _ => {}
        }
        if let Some(entry) = entry {
            let deadline = table.insert(hash, entry).deadline().expect("a record has a deadline");
            table.note_deadline(hash, deadline);
        }
        partition.forget_idle_interests();
    }
}
