//! Active expiry: finds the keys and members whose time has passed though nobody asks for them.

use collections::{Entry, Verdict};

use super::Db;
use super::read::is_expired;
use crate::{Event, Hooks, members};

/// A pass over the keyspace, in steps that each hold one shard for a few microseconds.
#[derive(Default)]
pub struct Sweeper {
    shard: usize,
    database: u32,
    position: u32,
    /// Timed entries that this pass looked at, and how many of them had something expired.
    pub examined: usize,
    pub expired: usize,
    expired_entries: Vec<Entry>,
}

impl Sweeper {
    /// Does one step, and leaves its shard locked for the caller to publish what happened and
    /// unlock. Returns false when the pass is over.
    pub fn step(&mut self, db: &mut Db) -> bool {
        while self.shard < db.held.shard_count()
            && !db.ledger.wants(Hooks::KEEPS_KEYS | Hooks::UNSWEPT)
        {
            // A busy shard waits for the next pass. Waking a waiter may need the token.
            if db.held.try_lock(self.shard)
                && let Some(database) = self.next_due(db)
                && (db.held.shard(self.shard).roaming_waiters == 0
                    || db.held.lock_with_token(&[self.shard as u16]).is_ok())
            {
                if database != self.database {
                    (self.database, self.position) = (database, 0);
                }
                db.in_database(database, |db| self.sweep_segment(db));
                return true;
            }
            db.held.release();
            (self.shard, self.database, self.position) = (self.shard + 1, 0, 0);
        }
        false
    }

    fn next_due(&self, db: &Db) -> Option<u32> {
        let shard = Some(db.held.shard(self.shard)).filter(|shard| !shard.is_incoming)?;
        shard.partitions().find_map(|(database, partition)| {
            let due = partition.contents.earliest.is_some_and(|earliest| earliest < db.now());
            (due && database >= self.database).then_some(database)
        })
    }

    fn sweep_segment(&mut self, db: &mut Db) {
        let Db { held, ledger } = db;
        let now = ledger.now;
        let partition = held.shard_mut(self.shard).partition_mut(self.database);
        let mut with_expired_members = Vec::new();
        let judge = |entry: &mut Entry| {
            self.examined += 1;
            if is_expired(entry, now) {
                return Verdict::Expired;
            }
            let member_deadline = members::next_deadline(entry);
            if member_deadline.is_some_and(|deadline| deadline < now) {
                with_expired_members.push(entry.key().to_vec());
            }
            let next = entry.deadline().into_iter().chain(member_deadline).min();
            entry.set_timed(next.is_some() || entry.is_tagged());
            Verdict::LivesUntil(next.unwrap_or(i64::MAX))
        };
        let table = &mut partition.contents.table;
        let next = table.sweep(self.position, now, judge, |entry| self.expired_entries.push(entry));
        if next.is_none() {
            partition.contents.earliest = Some(table.earliest_deadline());
            self.database += 1;
        }
        self.position = next.unwrap_or(0);
        self.expired += self.expired_entries.len() + with_expired_members.len();
        ledger.counters.expired_keys_active.add(self.expired_entries.len() as u64);
        for entry in self.expired_entries.drain(..) {
            ledger.retire(partition, entry, Event::EXPIRED);
        }
        for key in with_expired_members {
            members::expire(db, &key);
        }
        db.ledger.commit(false);
    }
}
