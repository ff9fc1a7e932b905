//! Tagging entries, invalidating tags, and the sweep that frees what an invalidation has killed.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use collections::tags::{Homes, Tag, TagBook};
use collections::{Entry, hash_bytes};
use smallvec::SmallVec;

use super::{Db, Edit, Ledger};
use crate::{Event, Hooks, Keyspace};

/// Later than every reading of the tag clock.
pub(crate) const PRESENT: u64 = u64::MAX - 1;

/// With a thousand invalidations during a fill, one fill in 65 is refused for no reason.
const MARKS: usize = 1 << 16;

/// All of it changes only while the world is stopped, but for `swept_to`.
#[derive(Default)]
pub(crate) struct Tags {
    book: Arc<TagBook>,
    clock: AtomicU64,
    /// By the hash of a tag, when it or one like it was last invalidated.
    marks: OnceLock<Box<[AtomicU64]>>,
    /// When entries last died, and the time by which all dead ones have been freed.
    killed_at: AtomicU64,
    swept_to: AtomicU64,
    /// When entries last died that could be in any shard.
    killed_everywhere_at: AtomicU64,
}

impl Tags {
    pub fn in_same_book(&self) -> Self {
        Self { book: self.book.clone(), ..Self::default() }
    }
}

impl Keyspace {
    pub fn tag_clock(&self) -> u64 {
        self.tags.clock.load(Relaxed)
    }

    pub fn tag_book(&self) -> &TagBook {
        &self.tags.book
    }

    /// Whether entries that died by this reading of the tag clock may be waiting for the sweep.
    pub fn has_unswept(&self, clock: u64) -> bool {
        self.tags.swept_to.load(Relaxed) < clock.min(self.tags.killed_at.load(Relaxed))
    }
}

impl Db {
    /// The living generations of these tags.
    pub fn tags_named(&self, names: &[&[u8]]) -> SmallVec<[Tag; 4]> {
        names.iter().map(|name| self.keyspace().tags.book.enter(name)).collect()
    }

    /// Adds tags that the key lacks, if it exists. Without an event, that is no change to others.
    pub fn add_tags(&mut self, key: &[u8], names: &[&[u8]], event: Option<Event>) {
        let (added, shard) = (self.tags_named(names), self.held.shard_for(key));
        let add = |entry: &mut Entry, edit: &mut Edit<'_>| {
            added.iter().for_each(|tag| tag.note_home(shard));
            entry.set_tags(&SmallVec::<[Tag; 4]>::from_iter(
                entry.tags().iter().cloned().chain(added),
            ));
            match event {
                Some(event) => edit.changed(event, 1),
                None => edit.changed_unseen(0),
            }
        };
        self.change(key, || None, add);
    }

    /// For an entry that comes in whole: from a file, or from under another name.
    #[inline]
    pub(super) fn adopt_tags(&self, entry: &mut Entry) {
        if !entry.is_tagged() {
            return;
        }
        if entry.tags().iter().any(Tag::is_loose) {
            let tags =
                self.tags_named(&SmallVec::<[_; 4]>::from_iter(entry.tags().iter().map(Tag::name)));
            entry.set_tags(&tags);
        }
        let shard = self.held.shard_for(entry.key());
        entry.tags().iter().for_each(|tag| tag.note_home(shard));
    }

    /// Kills every entry that has one of the tags, and refuses the fills in flight that will name
    /// one. Needs the token. Logging this is up to the caller.
    pub fn invalidate_tags(&mut self, names: &[&[u8]]) {
        self.stop_the_world();
        let Self { held, ledger } = self;
        let tags = &ledger.keyspace.tags;
        let clock = tags.clock.fetch_add(1, Relaxed) + 1;
        let marks = tags.marks.get_or_init(|| (0..MARKS).map(|_| AtomicU64::new(0)).collect());
        let mut is_everywhere = false;
        for name in names {
            marks[hash_bytes(name) as usize % MARKS].store(clock, Relaxed);
            let Some(homes) = tags.book.invalidate(name, clock) else { continue };
            tags.killed_at.store(clock, Relaxed);
            match homes {
                Homes::Everywhere => is_everywhere = true,
                Homes::Shards(shards) => {
                    shards.into_iter().for_each(|at| held.shard_mut(at.into()).killed_at = clock)
                }
            }
        }
        if is_everywhere {
            tags.killed_everywhere_at.store(clock, Relaxed);
        }
    }

    /// Whether the tag may have been invalidated since the tag clock showed `clock`.
    pub fn is_marked_since(&self, name: &[u8], clock: u64) -> bool {
        let marks = self.keyspace().tags.marks.get();
        marks.is_some_and(|marks| marks[hash_bytes(name) as usize % MARKS].load(Relaxed) > clock)
    }

    /// Frees every dead entry now, however long that takes. Needs the token.
    pub fn free_dead_entries(&mut self) {
        let mut sweeper = CacheSweeper::new(self);
        for shard in 0..self.held.shard_count() {
            sweeper.move_to(shard);
            while sweeper.is_due(self) && sweeper.sweep_segment(self) {}
        }
    }
}

/// A pass that frees dead entries and expired lease records, in steps that each hold one shard
/// for a few microseconds.
pub struct CacheSweeper {
    shard: usize,
    database: u32,
    position: u32,
    /// The tag clock when the pass began, and how far earlier passes had come.
    clock: u64,
    swept_to: u64,
    /// Whether it has freed all that had died before it began.
    is_thorough: bool,
    pub examined: usize,
    pub freed: usize,
}

impl CacheSweeper {
    pub fn new(db: &Db) -> Self {
        let tags = &db.keyspace().tags;
        let is_idle = !db.keyspace().has_unswept(PRESENT) && db.keyspace().lease_records() == 0;
        Self {
            shard: if is_idle { usize::MAX } else { 0 },
            database: 0,
            position: 0,
            clock: tags.killed_at.load(Relaxed),
            swept_to: tags.swept_to.load(Relaxed),
            is_thorough: !is_idle,
            examined: 0,
            freed: 0,
        }
    }

    /// Like [`Sweeper::step`](super::Sweeper::step).
    pub fn step(&mut self, db: &mut Db) -> bool {
        while self.shard < db.held.shard_count() {
            let index = [self.shard as u16];
            let is_held = db.held.lock(&index).is_ok()
                && (db.held.shard(self.shard).roaming_waiters == 0
                    || db.held.lock_with_token(&index).is_ok());
            if is_held && db.sweep_records(self.shard) {
                return true;
            }
            if !is_held || db.ledger.wants(Hooks::KEEPS_KEYS) {
                self.is_thorough = false;
            } else if self.is_due(db) && self.sweep_segment(db) {
                db.ledger.commit(false);
                return true;
            }
            db.held.release();
            self.move_to(self.shard + 1);
        }
        if self.is_thorough {
            db.keyspace().tags.swept_to.fetch_max(self.clock, Relaxed);
        }
        false
    }

    fn move_to(&mut self, shard: usize) {
        (self.shard, self.database, self.position) = (shard, 0, 0);
    }

    /// The source of an incoming slot says when its keys go.
    fn is_due(&self, db: &Db) -> bool {
        let shard = db.held.shard(self.shard);
        let killed_at = shard.killed_at.max(db.keyspace().tags.killed_everywhere_at.load(Relaxed));
        killed_at > self.swept_to && !shard.is_incoming
    }

    /// Says whether the shard had a segment left.
    fn sweep_segment(&mut self, db: &mut Db) -> bool {
        let shard = db.held.shard(self.shard);
        let Some((database, partition)) = shard
            .partitions()
            .find(|(database, it)| *database >= self.database && !it.contents.table.is_empty())
        else {
            return false;
        };
        let mut dead = Vec::new();
        let position = if database == self.database { self.position } else { 0 };
        let next = partition.contents.table.walk(position, Entry::is_timed, |entry| {
            self.examined += 1;
            if entry.was_dead_at(PRESENT) {
                dead.push(SmallVec::<[u8; 48]>::from_slice(entry.key()));
            }
        });
        (self.database, self.position) = next.map_or((database + 1, 0), |next| (database, next));
        self.freed += dead.len();
        db.in_database(database, |Db { held, ledger }| {
            for key in dead {
                let hash = held.place(&key);
                ledger.expire(held.shard_mut(self.shard).partition_mut(database), hash, &key);
            }
        });
        true
    }
}

impl Db {
    /// Has the sweep look at a slot whose dead entries it has passed over while they came in.
    pub(super) fn sweep_again(&mut self, slot: u16) {
        let tags = &self.ledger.keyspace.tags;
        if tags.killed_at.load(Relaxed) != 0 {
            let clock = tags.clock.fetch_add(1, Relaxed) + 1;
            tags.killed_at.store(clock, Relaxed);
            self.held.shard_mut(slot.into()).killed_at = clock;
        }
    }
}

impl Ledger {
    /// What an entry that has ended by itself counts as, and is announced as.
    #[inline]
    pub(super) fn count_end(&self, entry: &Entry, cause: Event) -> Event {
        let counters = &self.counters;
        let (counter, event) = match cause {
            Event { class: b'e', .. } => (&counters.evicted_keys, cause),
            _ if entry.was_dead_at(PRESENT) => (&counters.cache.invalidated_keys, Event::DEL),
            _ => (&counters.expired_keys, cause),
        };
        counter.add(1);
        event
    }
}
