//! The data as it was at one instant, read while writes go on, without a fork.
//!
//! Each entry has a saved bit, whose meaning flips in each table that a snapshot covers; new entries are born
//! saved. A walk hands over the unsaved ones. A writer that gets to one first sets a copy of only
//! that entry aside. Long strings and large collections are not copied but shared, and are read
//! with no lock held; a command that would change a huge one waits until it has been read.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use collections::{Entry, hash_bytes};
use parking_lot::Mutex;

use super::{Db, Ledger, Usage};
use crate::recency::Moment;
use crate::shard::Contents;
use crate::{Hooks, Keyspace};

/// A value of this size is too slow to copy while a lock is held.
const HUGE: usize = 1 << 20;
/// The backlog shrinks in steps of this size, so a writer waits for no more to be written out.
const BUNDLE_BYTES: usize = 256 << 10;

/// How far a snapshot has come in one table.
#[derive(Clone, Copy)]
pub(crate) struct Unwalked {
    /// The table's database when the snapshot began, whatever SWAPDB has done since.
    database: u32,
    position: u32,
    saved_bit: bool,
    /// Entries that were dead by this reading of the tag clock are left out.
    tag_clock: u64,
}

/// What writers leave for the running snapshot.
#[derive(Default)]
pub(crate) struct Handover {
    aside: Mutex<VecDeque<Bundle>>,
    backlog_bytes: AtomicUsize,
    /// Tables that were flushed before they had been walked.
    flushed: Mutex<Vec<Contents>>,
    /// The hashes of the keys whose huge values are being read.
    pinned: Mutex<Vec<u64>>,
}

#[derive(Default)]
struct Bundle {
    entries: Vec<Saved>,
    bytes: usize,
}

impl Handover {
    fn push(&self, saved: Saved, bytes: usize) {
        let mut aside = self.aside.lock();
        let mut last = aside.pop_back_if(|last| last.bytes < BUNDLE_BYTES).unwrap_or_default();
        last.entries.push(saved);
        last.bytes += bytes;
        aside.push_back(last);
        self.backlog_bytes.store(self.backlog_bytes.load(Relaxed) + bytes, Relaxed);
    }

    fn take_oldest(&self) -> Vec<Saved> {
        let mut aside = self.aside.lock();
        let Bundle { entries, bytes } = aside.pop_front().unwrap_or_default();
        self.backlog_bytes.store(self.backlog_bytes.load(Relaxed) - bytes, Relaxed);
        entries
    }
}

/// An entry as it was when the snapshot began.
pub struct Saved {
    pub database: u32,
    pub entry: Entry,
    pub usage: Usage,
    pin: Option<Pin>,
}

impl Saved {
    /// Its writers wait until this is dropped. Go on collecting while it is being written out, or
    /// all other writers will come to wait too.
    pub fn is_huge(&self) -> bool {
        self.pin.is_some()
    }
}

struct Pin(Arc<Keyspace>, u64);

impl Drop for Pin {
    fn drop(&mut self) {
        let mut pinned = self.0.handover.pinned.lock();
        if let Some(at) = pinned.iter().position(|hash| *hash == self.1) {
            pinned.swap_remove(at);
        }
    }
}

/// With this much set aside and not yet collected, writers wait for the snapshot's reader. It is
/// what carries them through a pause of the disk.
fn max_backlog() -> usize {
    (collections::heap::usage::used_bytes() / 24).max(24 << 20)
}

fn is_huge(entry: &Entry) -> bool {
    entry.is_apart() && entry.heap_bytes() >= HUGE
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    More,
    /// The next shard is locked, perhaps by a long script.
    Busy,
    /// One last [`Snapshot::collect`] gives the rest.
    Done,
}

/// Every key is handed over exactly once, by [`Snapshot::walk`] or by [`Snapshot::collect`].
/// Dropping it early still takes a walk over the tables, though not over their entries.
pub struct Snapshot {
    db: Box<Db>,
    /// Those that are still to be walked, the next one last.
    shards: Vec<u16>,
    flushed: Vec<Contents>,
}

impl Db {
    /// Begins a snapshot, unless one is running. This needs the token, and leaves every shard
    /// locked: until [`Db::unlock`], the log's end is the offset that the snapshot equals.
    pub fn begin_snapshot(&mut self) -> Option<Snapshot> {
        self.begin_snapshot_of(0..self.held.shard_count() as u16)
    }

    /// The same for some slots of a cluster node, each named once.
    pub fn begin_snapshot_of(&mut self, slots: impl Iterator<Item = u16>) -> Option<Snapshot> {
        self.stop_the_world();
        if self.ledger.wants(Hooks::SNAPSHOT) {
            return None;
        }
        self.remove_stale();
        self.commit();
        let mut shards = Vec::from_iter(slots);
        shards.reverse();
        for &index in &shards {
            // The stream of an incoming slot may still change what has died only here.
            let tag_clock = if self.is_incoming(index) { 0 } else { self.keyspace().tag_clock() };
            for (database, partition) in self.held.shard_mut(index.into()).partitions_mut() {
                let contents = &mut partition.contents;
                contents.saved_bit = !contents.saved_bit;
                let saved_bit = contents.saved_bit;
                let unwalked = Unwalked { database, position: 0, saved_bit, tag_clock };
                contents.unwalked = (!contents.table.is_empty()).then_some(unwalked);
            }
        }
        self.keyspace().set_hooks(Hooks::SNAPSHOT, true);
        Some(Snapshot { db: Db::new(self.keyspace().clone()), shards, flushed: Vec::new() })
    }

    /// Whether a write to this key, whose shard is held, should wait for the snapshot's reader.
    #[inline(never)]
    pub(crate) fn must_wait_for_snapshot(&self, key: &[u8]) -> bool {
        let (hash, handover) = (hash_bytes(key), &self.keyspace().handover);
        if handover.backlog_bytes.load(Relaxed) > max_backlog() {
            return true;
        }
        let shard = self.held.shard(self.held.shard_for(key).into());
        let Some(contents) = shard.partition(self.database()).map(|part| &part.contents) else {
            return false;
        };
        contents.table.get(hash, key).filter(|entry| is_huge(entry)).is_some_and(|entry| {
            self.ledger.protect_in(contents, entry);
            handover.pinned.lock().contains(&hash)
        })
    }
}

impl Ledger {
    /// Must come before any change to an entry, and with its removal.
    #[inline(always)]
    pub(super) fn protect(&self, entry: &Entry, unwalked: &Option<Unwalked>, moment: Moment) {
        if self.wants(Hooks::SNAPSHOT)
            && let Some(Unwalked { database, saved_bit, tag_clock, .. }) = *unwalked
            && entry.saved_bit() != saved_bit
        {
            entry.set_saved_bit(saved_bit);
            self.set_aside(entry, database, moment, tag_clock);
        }
    }

    #[inline]
    pub(super) fn protect_in(&self, contents: &Contents, entry: &Entry) {
        if contents.unwalked.is_some() {
            self.protect(
                entry,
                &contents.unwalked,
                contents.recency.align(&contents.table, self.moment),
            );
        }
    }

    #[inline(never)]
    fn set_aside(&self, entry: &Entry, database: u32, moment: Moment, tag_clock: u64) {
        if entry.was_dead_at(tag_clock) {
            return;
        }
        let (handover, hash) = (&self.keyspace.handover, || hash_bytes(entry.key()));
        let pin = is_huge(entry).then(|| {
            handover.pinned.lock().push(hash());
            Pin(self.keyspace.clone(), hash())
        });
        let bytes = size_of::<Saved>() + if pin.is_some() { 0 } else { entry.heap_bytes() };
        let saved = Saved { database, entry: entry.share(), usage: moment.usage(entry), pin };
        handover.push(saved, bytes);
    }

    /// Gives flushed tables to the snapshot if it still needs them, and returns the others.
    pub(super) fn spare_unwalked(&self, mut flushed: Vec<Contents>) -> Vec<Contents> {
        let needed = flushed.extract_if(.., |contents| contents.unwalked.is_some());
        self.keyspace.handover.flushed.lock().extend(needed);
        flushed
    }
}

impl Keyspace {
    /// The memory of the entries that wait to be collected.
    #[inline]
    pub fn snapshot_backlog_bytes(&self) -> usize {
        self.handover.backlog_bytes.load(Relaxed)
    }
}

impl Snapshot {
    /// Shows `visit` the next few hundred small entries, with their database, under their shard's
    /// lock. Others are set aside for [`Snapshot::collect`].
    pub fn walk(&mut self, mut visit: impl FnMut(u32, &Entry, Usage)) -> Walk {
        self.step(|ledger, contents, unwalked| {
            let saved_bit = unwalked.saved_bit;
            let moment = contents.recency.align(&contents.table, ledger.moment);
            contents.table.walk(
                unwalked.position,
                |entry| entry.saved_bit() != saved_bit,
                |entry| {
                    if entry.is_apart() {
                        return ledger.protect(entry, &contents.unwalked, moment);
                    }
                    entry.set_saved_bit(saved_bit);
                    if !entry.was_dead_at(unwalked.tag_clock) {
                        visit(unwalked.database, entry, moment.usage(entry));
                    }
                },
            )
        })
    }

    /// Takes what has been set aside so far, and must be run to its end. Call it after every few
    /// steps of the walk, since writers wait once too much has gathered.
    pub fn collect(&mut self) -> impl Iterator<Item = Saved> {
        let handover = &self.db.keyspace().handover;
        let bundles = handover.aside.lock().len();
        (0..bundles).flat_map(|_| handover.take_oldest())
    }

    /// Runs `advance` on the next table that has not been walked to its end.
    fn step(&mut self, advance: impl FnOnce(&Ledger, &Contents, Unwalked) -> Option<u32>) -> Walk {
        let Db { held, ledger } = &mut *self.db;
        let step = |contents: &mut Contents| {
            let unwalked = contents.unwalked.expect("it was picked for that");
            let next = advance(ledger, contents, unwalked);
            contents.unwalked = next.map(|position| Unwalked { position, ..unwalked });
        };
        while let Some(index) = self.shards.last().copied().map(usize::from) {
            if !held.try_lock(index) {
                return Walk::Busy;
            }
            let mut all =
                held.shard_mut(index).partitions_mut().map(|(_, part)| &mut part.contents);
            if let Some(contents) = all.find(|contents| contents.unwalked.is_some()) {
                step(contents);
                drop(all);
                held.release();
                return Walk::More;
            }
            drop(all);
            held.release();
            self.shards.pop();
        }
        self.flushed.pop_if(|contents| contents.unwalked.is_none());
        self.flushed.append(&mut ledger.keyspace.handover.flushed.lock());
        self.flushed.last_mut().map(step).map_or(Walk::Done, |()| Walk::More)
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        let mark_all = |_: &Ledger, contents: &Contents, _| {
            contents.table.words().for_each(|entry| entry.set_saved_bit(contents.saved_bit));
            None
        };
        loop {
            self.collect().for_each(drop);
            match self.step(mark_all) {
                Walk::More => {}
                Walk::Busy => std::thread::sleep(std::time::Duration::from_micros(100)),
                Walk::Done => break,
            }
        }
        self.collect().for_each(drop);
        self.db.keyspace().set_hooks(Hooks::SNAPSHOT, false);
    }
}
