//! Work on whole databases. All of it needs the token.

use std::collections::BTreeMap;
use std::ops::Range;

use collections::Entry;

use super::Db;
use crate::reaper::Garbage;
use crate::shard::{Contents, Partition};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    /// The memory is free when the reply is sent, but other threads do not wait for that.
    Sync,
    Async,
}

/// The size of one database.
#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    pub keys: usize,
    pub expiring: usize,
    deadline_sum: i128,
}

impl Census {
    pub fn average_ttl_ms(&self, now: i64) -> i64 {
        let mean = self.deadline_sum.checked_div(self.expiring as i128);
        mean.map_or(0, |mean| (mean as i64).saturating_sub(now).max(0))
    }
}

/// How many keys are watched, have commands blocked on them, and have one that their deletion wakes.
#[derive(Clone, Copy, Debug, Default)]
pub struct InterestCounts {
    pub watched: usize,
    pub awaited: usize,
    pub needed: usize,
}

/// What some shards hold, added up.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// Only those that have keys.
    pub databases: BTreeMap<u32, Census>,
    /// The memory of those databases' tables, without their entries.
    pub table_bytes: BTreeMap<u32, usize>,
    pub interests: InterestCounts,
}

impl Db {
    /// The selected database's part of each shard.
    fn all_contents(&self) -> impl Iterator<Item = &Contents> + Clone {
        (0..self.held.shard_count()).filter_map(|index| self.visible_contents(index))
    }

    pub(super) fn visible_contents(&self, index: usize) -> Option<&Contents> {
        let shard = Some(self.held.shard(index)).filter(|shard| !shard.is_incoming)?;
        shard.partition(self.database()).map(|partition| &partition.contents)
    }

    /// Counts keys that have expired but not yet gone, as Redis does.
    pub fn key_count(&self) -> usize {
        self.all_contents().map(|contents| contents.table.len()).sum()
    }

    pub fn shard_count(&self) -> usize {
        self.held.shard_count()
    }

    fn all_partitions(&self) -> impl Iterator<Item = (u32, &Partition)> {
        self.partitions_in(0..self.shard_count())
    }

    fn partitions_in(&self, shards: Range<usize>) -> impl Iterator<Item = (u32, &Partition)> {
        let shards = shards.map(|index| self.held.shard(index));
        shards.filter(|shard| !shard.is_incoming).flat_map(|shard| shard.partitions())
    }

    /// Every database that has keys.
    pub fn census(&self) -> BTreeMap<u32, Census> {
        let mut survey = Survey::default();
        self.survey(0..self.shard_count(), &mut survey);
        survey.databases
    }

    /// Adds these shards to `survey`.
    pub fn survey(&self, shards: Range<usize>, survey: &mut Survey) {
        for (database, Partition { contents, interests, .. }) in self.partitions_in(shards) {
            if !contents.table.is_empty() {
                let census = survey.databases.entry(database).or_default();
                census.keys += contents.table.len();
                census.expiring += contents.expiring;
                census.deadline_sum += contents.deadline_sum;
                *survey.table_bytes.entry(database).or_default() += contents.table.heap_bytes();
            }
            for interest in interests.iter().flat_map(|interests| interests.by_key.values()) {
                survey.interests.watched += usize::from(!interest.watches.is_empty());
                survey.interests.awaited += usize::from(!interest.waiters.is_empty());
                survey.interests.needed += usize::from(interest.needing_key > 0);
            }
        }
    }

    /// Visits about `count` live entries of any database, and says where to go on, if anywhere. A
    /// cursor starts at zero, and is a shard, a database and a position. Empty shards count too, so
    /// that a step never locks many.
    pub fn walk(
        &self,
        cursor: u128,
        count: usize,
        mut visit: impl FnMut(u32, &Entry),
    ) -> Option<u128> {
        let mut at = ((cursor >> 64) as usize, (cursor >> 32) as u32, cursor as u32);
        let mut seen = 0;
        while at.0 < self.shard_count() {
            let (index, first, position) = at;
            if seen >= count {
                return Some(
                    (index as u128) << 64 | u128::from(first) << 32 | u128::from(position),
                );
            }
            seen += 1;
            let mut partitions = self.partitions_in(index..index + 1);
            let Some((database, partition)) = partitions.find(|(number, _)| *number >= first)
            else {
                at = (index + 1, 0, 0);
                continue;
            };
            let position = if database == first { position } else { 0 };
            let next = partition.contents.table.scan(position, |entry| {
                seen += 1;
                if self.is_live(entry) {
                    visit(database, entry);
                }
            });
            at = next.map_or((index, database + 1, 0), |next| (index, database, next));
        }
        None
    }

    /// Every entry and its database, those that have expired too.
    pub fn all_stored(&self) -> impl Iterator<Item = (u32, &Entry)> {
        self.all_partitions().flat_map(|(database, partition)| {
            partition.contents.table.iter().map(move |entry| (database, entry))
        })
    }

    /// The live entries of the selected database.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        let all = self.all_contents().flat_map(|contents| contents.table.iter());
        all.filter(|entry| self.is_live(entry))
    }

    /// Visits about `count` live entries from the cursor on, and returns the next cursor, or zero
    /// at the end. A cursor is a shard and a position in it, 46 bits in all.
    pub fn scan(&self, cursor: u64, count: usize, visit: impl FnMut(&Entry)) -> u64 {
        self.scan_until(self.held.shard_count(), cursor, count, visit)
    }

    /// The same, ending before a shard, which on a cluster node is a slot.
    pub fn scan_until(
        &self,
        end: usize,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&Entry),
    ) -> u64 {
        let (mut index, mut position) = ((cursor >> 32) as usize, cursor as u32);
        let mut seen = 0;
        while index < end {
            let table = self.visible_contents(index).map(|contents| &contents.table);
            // Stopping only before a table with keys spares the client a last, empty round.
            if seen >= count && table.is_some_and(|table| !table.is_empty()) {
                return (index as u64) << 32 | u64::from(position);
            }
            let next = table.and_then(|table| {
                table.scan(position, |entry| {
                    seen += 1;
                    if self.is_live(entry) {
                        visit(entry);
                    }
                })
            });
            (index, position) = next.map_or((index + 1, 0), |next| (index, next));
        }
        0
    }

    /// Each live key is about as likely as any other.
    pub fn random_entry(&self) -> Option<&Entry> {
        /// Keys spread evenly over shards, so a few of those are a fair sample. Slots are uneven.
        const SAMPLED_SHARDS: usize = 4;
        let mut rng = self.rng();
        if !self.config().cluster_enabled {
            let shards = [(); SAMPLED_SHARDS].map(|()| rng.usize(..self.shard_count()));
            shards.iter().for_each(|&index| self.held.prefetch(index));
            let sample = shards.map(|index| self.visible_contents(index));
            let entry = draw(sample.into_iter().flatten(), &mut rng);
            if let Some(entry) = entry.filter(|entry| self.is_live(entry)) {
                return Some(entry);
            }
        }
        let draws = std::iter::from_fn(|| draw(self.all_contents(), &mut rng));
        let mut draws = draws.take(self.key_count().min(100));
        draws.find(|entry| self.is_live(entry)).or_else(|| self.entries().next())
    }

    /// Empties the selected database, or all of them.
    pub fn flush(&mut self, all: bool, how: Flush) {
        self.stop_the_world();
        self.empty_shards(0..self.held.shard_count(), all, how);
    }

    /// Returns how many keys went.
    pub(super) fn empty_shards(
        &mut self,
        shards: impl Iterator<Item = usize>,
        all: bool,
        how: Flush,
    ) -> usize {
        self.remove_stale();
        let selected = self.database();
        let mut removed = Vec::new();
        for index in shards {
            let mut from = if all { 0 } else { selected };
            while let Some(database) = self.held.shard(index).next_database(from)
                && (all || database == selected)
            {
                self.signal_replaced(index, database, None);
                self.drop_records(index, database);
                let partition = self.held.shard_mut(index).partition_mut(database);
                removed.push(std::mem::take(&mut partition.contents));
                from = database + 1;
            }
        }
        let values: usize = removed.iter().map(|contents| contents.table.len()).sum();
        self.ledger.changed = true;
        self.ledger.counters.changes.add(values as u64);
        let removed = self.ledger.spare_unwalked(removed);
        if how == Flush::Async && values > 0 {
            let bytes = removed.iter().map(|contents| estimate_bytes(contents, 4)).sum();
            self.keyspace().reaper.hand_over(Garbage { data: Box::new(removed), values, bytes });
        } else {
            self.ledger.eventful.set(true);
            self.ledger.garbage.push(Box::new(removed));
        }
        values
    }

    /// Replaces every database by that of another keyspace, which nobody else is using.
    pub fn replace_all(&mut self, other: &mut Self) {
        self.flush(true, Flush::Async);
        other.wait_to_roam();
        for index in 0..self.held.shard_count() {
            self.held.shard_mut(index).is_incoming = false;
            for (database, partition) in other.held.shard_mut(index).partitions_mut() {
                let contents = std::mem::take(&mut partition.contents);
                self.ledger.counters.changes.add(contents.table.len() as u64);
                self.held.shard_mut(index).partition_mut(database).contents = contents;
                self.signal_replaced(index, database, None);
            }
        }
        other.unlock();
    }

    pub fn swap_databases(&mut self, one: u32, other: u32) {
        self.remove_stale();
        self.stop_the_world();
        for index in (0..self.held.shard_count()).filter(|_| one != other) {
            self.signal_replaced(index, one, Some(other));
            self.signal_replaced(index, other, Some(one));
            [one, other].into_iter().for_each(|database| self.drop_records(index, database));
            let shard = self.held.shard_mut(index);
            let mut moving = std::mem::take(&mut shard.partition_mut(one).contents);
            std::mem::swap(&mut moving, &mut shard.partition_mut(other).contents);
            shard.partition_mut(one).contents = moving;
        }
        self.note_change();
    }

    /// Signals the keys that someone cares about and that exist in the database, or in the one
    /// whose contents are about to replace it.
    fn signal_replaced(&mut self, index: usize, database: u32, replacement: Option<u32>) {
        self.in_database(database, |Self { held, ledger }| {
            let (shard, reported) = (held.shard(index), ledger.changed_keys.len());
            let Some(partition) = shard.partition(database) else { return };
            let sides = [Some(partition), replacement.and_then(|other| shard.partition(other))];
            for key in partition.interests.iter().flat_map(|interests| interests.by_key.keys()) {
                let hash = collections::hash_bytes(key);
                let has_key = |side: &Partition| {
                    let entry = side.contents.table.get(hash, key);
                    entry.is_some_and(|entry| !super::read::is_expired(entry, ledger.expiry_time))
                };
                if sides.into_iter().flatten().any(has_key) {
                    ledger.signal(partition, key);
                }
            }
            // Which keys are watched is no business of caching clients.
            ledger.changed_keys.truncate(reported);
        });
    }
}

pub(super) fn estimate_bytes(contents: &Contents, samples: usize) -> usize {
    let sampled: usize = contents.table.words().take(samples).map(Entry::heap_bytes).sum();
    sampled * contents.table.len().max(samples) / samples
}

/// An entry from one of these tables, which are weighted by their sizes.
fn draw<'a>(
    contents: impl Iterator<Item = &'a Contents> + Clone,
    rng: &mut fastrand::Rng,
) -> Option<&'a Entry> {
    let mut tables = contents.map(|contents| &contents.table);
    let mut rank = rng.choice(0..tables.clone().map(|table| table.len()).sum::<usize>())?;
    let table =
        tables.find(|table| rank.checked_sub(table.len()).map(|rest| rank = rest).is_none())?;
    let skip = rng.usize(..table.len().min(32));
    table.words_from(rng.u64(..)).nth(skip)
}
