//! Keeps memory under `maxmemory`.
//!
//! A key's stamp is in the table's own word, so a sample of dozens costs a few cache lines and
//! touches no entry. That makes the best of one sample a better choice than Redis's pool.

use collections::{Entry, heap};
use config::{Config, MaxmemoryPolicy};
use smallvec::SmallVec;

use super::Db;
use super::leases::Need;
use crate::locks::shard_of;
use crate::{Event, Hooks, Keyspace, Lock};

/// Each of `maxmemory-samples` stands for one bucket of keys.
const KEYS_PER_SAMPLE: usize = 6;
/// Where few keys have deadlines, the search settles for fewer once it has passed this many.
const MAX_PASSED: usize = 4096;

/// Memory is over the limit, and the policy allows nothing more to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

struct Victim {
    /// Higher goes first.
    score: i64,
    database: u32,
    key: SmallVec<[u8; 64]>,
}

impl Keyspace {
    /// The memory that counts against `maxmemory`.
    #[inline]
    pub fn counted_bytes(&self) -> usize {
        let exempt = self.reaper.pending_bytes() + self.exempt_bytes();
        heap::usage::used_bytes().saturating_sub(exempt)
    }
}

/// Where any key may go, eviction starts this much early, to leave room for the program's code and
/// the heap's holes. Elsewhere that would refuse writes below the limit.
#[inline]
fn allowance(config: &Config) -> u64 {
    use MaxmemoryPolicy::*;
    match config.maxmemory_policy {
        AllkeysLru | AllkeysLfu | AllkeysLrm | AllkeysRandom => {
            (config.maxmemory.saturating_sub(32 << 20) / 16).min(16 << 20)
        }
        _ => 0,
    }
}

impl Db {
    #[inline(always)]
    pub fn is_over_limit(&self) -> bool {
        let config = &self.ledger.config;
        config.maxmemory != 0
            && self.keyspace().counted_bytes() as u64 > config.maxmemory - allowance(config)
            && !self.leaves_eviction_to_primary()
    }

    fn leaves_eviction_to_primary(&self) -> bool {
        self.ledger.wants(Hooks::REPLICA) && self.ledger.config.replica_ignore_maxmemory
    }

    /// Evicts a key or a lease record, and leaves its shard locked for the caller to publish what happened and
    /// unlock. May do nothing if the key that it chose was busy. Nothing may be held.
    pub fn evict_one(&mut self) -> Result<(), OutOfMemory> {
        if self.evict_record(Need::InTurn) {
            return Ok(());
        }
        self.evict_key().or_else(|full| {
            if self.evict_record(Need::Spare) || self.evict_record(Need::Any) {
                Ok(())
            } else {
                Err(full)
            }
        })
    }

    fn evict_key(&mut self) -> Result<(), OutOfMemory> {
        let policy = self.config().maxmemory_policy;
        if policy == MaxmemoryPolicy::NoEviction
            || self.ledger.wants(Hooks::KEEPS_KEYS - Hooks::REPLICA)
            || self.leaves_eviction_to_primary()
        {
            return Err(OutOfMemory);
        }
        let Some(Victim { database, key, .. }) = self.choose_victim(policy)? else { return Ok(()) };
        if self.lock_key(&key, true).is_ok() {
            self.in_database(database, |Self { held, ledger }| {
                let hash = held.place(&key);
                let partition = held.shard_mut(shard_of(hash)).partition_mut(database);
                // It may have become a lock since it was chosen.
                let table = &mut partition.contents.table;
                if table.get(hash, &key).and_then(Lock::of).is_none()
                    && let Some(entry) = table.remove(hash, &key)
                {
                    ledger.retire(partition, entry, Event::EVICTED);
                }
            });
        }
        Ok(())
    }

    fn choose_victim(&mut self, policy: MaxmemoryPolicy) -> Result<Option<Victim>, OutOfMemory> {
        use MaxmemoryPolicy::*;
        let any_key = matches!(policy, AllkeysLru | AllkeysLfu | AllkeysLrm | AllkeysRandom);
        let mut rng = self.rng();
        let wanted = self.config().maxmemory_samples * KEYS_PER_SAMPLE;
        let (mut best, mut sampled, mut passed, mut met_busy) = (None::<Victim>, 0, 0, false);
        let shards = self.held.shard_count();
        // An odd stride visits every shard, and favours none for following a run of empty ones.
        let (start, stride) = (rng.usize(..shards), rng.usize(..shards) | 1);
        for index in (0..shards).map(|step| (start + step * stride) & (shards - 1)) {
            if !self.held.try_lock(index) {
                met_busy = true;
                continue;
            }
            let shard = self.held.shard(index);
            let candidates = |contents: &crate::shard::Contents| match any_key {
                _ if shard.is_incoming => 0,
                true => contents.table.len(),
                false => contents.expiring,
            };
            let total: usize = shard.partitions().map(|(_, part)| candidates(&part.contents)).sum();
            for (database, partition) in shard.partitions() {
                let contents = &partition.contents;
                if candidates(contents) == 0 {
                    continue;
                }
                // Each database gets its share of the sample.
                let share =
                    (wanted * candidates(contents)).div_ceil(total).min(candidates(contents));
                let moment = contents.recency.align(&contents.table, self.ledger.moment);
                let start = rng.u64(..);
                let mut score = |entry: &Entry| {
                    passed += 1;
                    let may_go = any_key || entry.is_timed() && entry.deadline().is_some();
                    may_go.then(|| match policy {
                        AllkeysRandom | VolatileRandom => rng.i64(..),
                        VolatileTtl => entry.deadline().map_or(i64::MIN, i64::saturating_neg),
                        AllkeysLfu | VolatileLfu => -i64::from(moment.measure(entry.stamp())),
                        _ => moment.measure(entry.stamp()).into(),
                    })
                };
                // Telling a lock takes a look at the entry, so at first only the best gets one.
                let mut spares_locks = false;
                let chosen = loop {
                    let chosen = contents.table.best_from(start, share, |entry| {
                        score(entry).filter(|_| !spares_locks || Lock::of(entry).is_none())
                    });
                    if chosen.is_none_or(|(_, entry)| Lock::of(entry).is_none()) {
                        break chosen;
                    }
                    spares_locks = true;
                };
                if let Some((score, entry)) = chosen
                    && best.as_ref().is_none_or(|best| score > best.score)
                {
                    best = Some(Victim { score, database, key: SmallVec::from_slice(entry.key()) });
                }
                sampled += share;
            }
            self.held.release();
            if (sampled >= wanted || passed >= MAX_PASSED) && best.is_some() {
                break;
            }
        }
        if best.is_none() && !met_busy { Err(OutOfMemory) } else { Ok(best) }
    }
}
