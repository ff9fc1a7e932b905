//! Moves data off sparse pages, so that freed memory goes back to the system or to other sizes.

use collections::{hash_bytes, heap};
use parking_lot::Mutex;

use super::Db;

/// One pass runs at a time, and any thread may do its next step.
#[derive(Default)]
pub struct Compactor(Mutex<Option<Pass>>);

#[derive(Default)]
struct Pass {
    shard: usize,
    database: u32,
    /// Nothing once the partition's table has been walked.
    position: Option<u32>,
    /// Large collections in the current partition, each with its own cursor.
    large: Vec<(Vec<u8>, usize)>,
}

impl Db {
    /// Starts a pass, unless one is running or no page could be emptied.
    pub fn begin_compaction(&self) -> bool {
        let mut pass = self.keyspace().compactor.0.lock();
        if pass.is_none() {
            heap::release_thread_cache();
            if heap::begin_compaction() > 0 {
                *pass = Some(Pass { position: Some(0), ..Pass::default() });
            }
        }
        pass.is_some()
    }

    /// Does a few microseconds of the running pass, and says whether more is left. Nothing may be
    /// held.
    pub fn compact_step(&mut self) -> bool {
        let Self { held, ledger } = self;
        let mut running = ledger.keyspace.compactor.0.lock();
        let Some(pass) = running.as_mut() else { return false };
        // One skipped shard would leave an object on most pages, so a busy one gets a few tries.
        let locked = (0..64).any(|_| {
            held.try_lock(pass.shard) || {
                std::thread::yield_now();
                false
            }
        });
        let mut next_database = None;
        if locked {
            let shard = held.shard_mut(pass.shard);
            let table = &mut shard.partition_mut(pass.database).contents.table;
            if let Some((key, cursor)) = pass.large.pop() {
                let entry = table.get_mut(hash_bytes(&key), &key);
                let next = entry.and_then(|entry| entry.compact_large(cursor));
                pass.large.extend(next.map(|cursor| (key, cursor)));
            } else if let Some(position) = pass.position {
                pass.position =
                    table.compact(position, |entry| pass.large.push((entry.key().to_vec(), 0)));
            }
            next_database = shard.next_database(pass.database + 1);
            held.release();
        }
        if !locked || pass.large.is_empty() && pass.position.is_none() {
            let (shard, database) =
                next_database.map_or((pass.shard + 1, 0), |next| (pass.shard, next));
            *pass = Pass { shard, database, position: Some(0), large: Vec::new() };
        }
        if pass.shard == held.shard_count() {
            heap::release_thread_cache();
            heap::end_compaction();
            *running = None;
        }
        running.is_some()
    }
}
