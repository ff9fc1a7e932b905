//! Loads the memory that the next commands will read, while those before them run.
//!
//! A lookup is a chain of cache misses: the bucket, the entry, and up to six more within a large
//! value. Each link is a stage. Keys go through the stages a stride at a time, with a stride of
//! commands run in between, so each load has arrived when it is needed. The loads of a stride are
//! started in one tight loop, since most also miss the TLB, and only page walks that start close
//! together run in parallel.

use arrayvec::ArrayVec;
use collections::{Approach, BucketTrail, EntryTrail, Next, Part, Rest};

use super::Db;
use crate::locks::shard_of;

const CAPACITY: usize = 384;
/// Running this many commands takes longer than a load from memory.
const STRIDE: usize = 16;
/// What a lookup reads comes to the nearest cache this many commands before it.
const NEAR: usize = 2;
/// The bucket and the entry.
const KEY_STAGES: usize = 2;
const ALL_STAGES: usize = KEY_STAGES + Part::STAGES;

/// A key that a command is about to need, and what it most likely wants of the value.
#[derive(Clone, Copy)]
pub struct Hint<'a> {
    pub key: &'a [u8],
    pub part: Part<'a>,
}

impl<'a> Hint<'a> {
    #[inline(always)]
    pub fn key(key: &'a [u8]) -> Self {
        Self { key, part: Part::Nothing }
    }
}

struct Wanted<'a> {
    hash: u64,
    database: u32,
    key_len: u8,
    part: Part<'a>,
    bucket: BucketTrail,
    entry: EntryTrail,
}

impl<'a> Wanted<'a> {
    #[inline(always)]
    fn new(hash: u64, database: u32, Hint { key, part }: Hint<'a>) -> Self {
        let (key_len, (bucket, entry)) = (key.len() as u8, Default::default());
        Self { hash, database, key_len, part, bucket, entry }
    }

    /// Locks the key's shard, unless it is busy.
    #[inline(always)]
    fn approach<'db>(&self, db: &'db Db) -> Option<Approach<'db>> {
        let partition = db.held.try_shard(shard_of(self.hash))?.partition(self.database)?;
        partition.contents.table.approach(self.hash)
    }
}

/// The keys of the next commands, in order. All are pushed before the first is loaded.
pub struct Lookahead<'a> {
    wanted: ArrayVec<Wanted<'a>, CAPACITY>,
    /// How many keys have begun each stage.
    begun: [usize; ALL_STAGES],
    stages: usize,
    /// For each stride, whether some key of it still wants a part of its value.
    wants_parts: [bool; CAPACITY / STRIDE + 1],
    /// Commands may use this many keys before there is more to do.
    ready: usize,
}

impl Default for Lookahead<'_> {
    #[inline(always)]
    fn default() -> Self {
        let (begun, wants_parts) = ([0; _], [false; _]);
        Self { wanted: ArrayVec::new(), begun, stages: KEY_STAGES, wants_parts, ready: 0 }
    }
}

impl<'a> Lookahead<'a> {
    #[inline(always)]
    pub fn pushed(&self) -> usize {
        self.wanted.len()
    }

    /// Whether one more command's hints might not fit.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.wanted.remaining_capacity() < Db::MAX_HINTS
    }

    /// Does nothing when there is no room.
    #[inline(always)]
    pub fn push(&mut self, db: &Db, database: u32, hint: Hint<'a>) {
        if !matches!(hint.part, Part::Nothing) {
            self.stages = ALL_STAGES;
            self.wants_parts[self.wanted.len() / STRIDE] = true;
        }
        let hash = db.held.place_afresh(hint.key);
        db.held.prefetch(shard_of(hash));
        _ = self.wanted.try_push(Wanted::new(hash, database, hint));
    }

    /// Spares the next command from hashing `key`, which was pushed at this index. The caller
    /// calls [`Db::forget_key`] before the key's bytes change.
    #[inline(always)]
    pub fn introduce(&self, db: &mut Db, index: usize, key: &[u8]) {
        if let Some(wanted) = self.wanted.get(index) {
            db.held.remember(key, wanted.hash);
        }
        self.draw_near(index);
    }

    /// Call this for each key of the next command, unless that is introduced.
    #[inline(always)]
    pub fn draw_near(&self, index: usize) {
        if let Some(next) = self.wanted.get(index.wrapping_add(NEAR)) {
            next.bucket.draw_near();
            next.entry.draw_near();
            if let Part::Found(span) = next.part {
                span.draw_near();
            }
        }
    }

    /// Call this before each command, with the number of keys up to its last. Nothing may be held.
    #[inline(always)]
    pub fn keep_ahead(&mut self, db: &mut Db, needed: usize) {
        if needed > self.ready {
            self.advance(db, needed);
        }
    }

    #[inline(never)]
    fn advance(&mut self, db: &mut Db, needed: usize) {
        db.end_group();
        debug_assert!(db.held.is_empty());
        self.ready = needed.next_multiple_of(STRIDE);
        // A lone key has nothing to overlap its cache misses with.
        if self.wanted.len() < 2 {
            return;
        }
        for stage in 0..self.stages {
            let end = self.wanted.len().min(self.ready + (self.stages - stage) * STRIDE);
            let start = std::mem::replace(&mut self.begun[stage], end);
            let strides = self.wanted[start..end].chunks_mut(STRIDE);
            for (stride, wants_parts) in strides.zip(&mut self.wants_parts[start / STRIDE..]) {
                if stage < KEY_STAGES {
                    begin_key_stage(db, stage, stride);
                } else if *wants_parts {
                    *wants_parts = begin_value_stage(db, (stage - KEY_STAGES) as u8, stride);
                }
                db.held.release();
            }
        }
    }
}

/// Skips the shards that are busy, and leaves the others locked.
#[inline(always)]
fn begin_key_stage(db: &Db, stage: usize, stride: &mut [Wanted<'_>]) {
    match stage {
        0 => {
            let mut approaches = [None; STRIDE];
            for (approach, wanted) in approaches.iter_mut().zip(&*stride) {
                *approach = wanted.approach(db);
            }
            for (approach, wanted) in approaches.iter().zip(stride) {
                wanted.bucket = approach.map(Approach::prefetch_bucket).unwrap_or_default();
            }
        }
        _ => {
            stride.iter_mut().for_each(|wanted| wanted.entry = wanted.bucket.follow(wanted.hash));
            stride.iter().for_each(|wanted| wanted.entry.prefetch_key(wanted.key_len.into()));
        }
    }
}

/// Taking a lock waits for the loads before it, so all are taken before any load is started.
/// Returns whether another stage has anything to do.
fn begin_value_stage(db: &Db, stage: u8, stride: &mut [Wanted<'_>]) -> bool {
    let (mut entries, mut last) = ([None; STRIDE], None);
    for (entry, wanted) in entries.iter_mut().zip(&mut *stride) {
        let rest = match wanted.part {
            Part::Nothing | Part::Found(_) => continue,
            part if stage == 0 => wanted.entry.prefetch_rest(part),
            _ => Rest::BehindEntry,
        };
        match rest {
            Rest::Loading => wanted.part = Part::Nothing,
            Rest::Inline(span) => wanted.part = Part::Found(span),
            Rest::BehindHeader => {}
            Rest::BehindEntry => {
                // Commands on one large collection tend to come in runs.
                let key = (wanted.hash, wanted.database);
                if last.is_none_or(|(known, _)| known != key) {
                    last = wanted.approach(db).and_then(Approach::guess).map(|entry| (key, entry));
                }
                *entry = last.map(|(_, entry)| entry);
            }
        }
    }
    let (mut spots, mut goes_on) = (ArrayVec::<_, STRIDE>::new(), false);
    for (entry, wanted) in entries.iter().zip(stride) {
        match entry.map(|entry| entry.prefetch_value(&mut wanted.part, stage)) {
            None | Some(Next::Stage) => {}
            Some(Next::Nothing) => wanted.part = Part::Nothing,
            Some(Next::Span(span)) => wanted.part = Part::Found(span),
            Some(Next::Spot(spot)) => {
                (wanted.part, wanted.entry) = (Part::Nothing, spot);
                spots.push(spot);
            }
        }
        goes_on |= !matches!(wanted.part, Part::Nothing | Part::Found(_));
    }
    spots.iter().for_each(|spot| spot.prefetch_line());
    goes_on
}

impl Db {
    /// The most keys of one command that are loaded before it runs.
    pub const MAX_HINTS: usize = 32;

    /// Loads at once what some keys will need. Nothing may be held.
    pub fn prefetch<'a>(&mut self, hints: impl Iterator<Item = Hint<'a>>) {
        let mut lookahead = Lookahead::default();
        hints.for_each(|hint| lookahead.push(self, self.database(), hint));
        lookahead.keep_ahead(self, lookahead.pushed());
    }

    /// The same for a running command's own keys, whose shards stay locked.
    pub fn prefetch_held<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        let wanted = keys
            .map(|key| Wanted::new(self.held.place_afresh(key), self.database(), Hint::key(key)));
        let mut wanted =
            ArrayVec::<_, { Self::MAX_HINTS }>::from_iter(wanted.take(Self::MAX_HINTS));
        for stage in 0..KEY_STAGES {
            wanted.chunks_mut(STRIDE).for_each(|stride| begin_key_stage(self, stage, stride));
        }
    }

    /// Undoes [`Lookahead::introduce`].
    #[inline(always)]
    pub fn forget_key(&mut self) {
        self.held.forget();
    }
}
