//! The table of keys: it grows without a pause, can be walked with a cursor while it changes,
//! samples at random, prefetches, and knows where deadlines are due.
//!
//! The top 32 bits of a key's hash are its *position*. Each segment holds a range of positions,
//! and segments split and merge one at a time, from the lowest positions to the highest and round again.
//! A cursor is a
//! position, so no split, merge or resize can make a walk miss or repeat a key.

mod segment;

use std::hint::select_unpredictable;

pub use segment::BucketTrail;
use segment::{Probe, Segment};

use crate::Entry;
use crate::lookup::same_bytes;

/// Segments average at most this many entries. The fullest holds twice that, which still fits the
/// heap's largest class.
const SPLIT_AT: usize = 300;
const MERGE_AT: usize = SPLIT_AT / 4;

#[inline(always)]
fn position_of(hash: u64) -> u32 {
    (hash >> 32) as u32
}

/// Every `hash` argument is [`crate::hash_bytes`] of the key.
#[derive(Default)]
pub struct KeyTable {
    segments: Vec<Segment>,
    len: usize,
}

impl KeyTable {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The memory of the table itself, without its entries.
    pub fn heap_bytes(&self) -> usize {
        self.segments.iter().map(Segment::heap_bytes).sum()
    }

    /// How many leading bits of a position pick a segment that has not been split in this round,
    /// and how many have been. Those come first, each as two.
    #[inline(always)]
    fn round(&self) -> (u32, usize) {
        let depth = (self.segments.len() | 1).ilog2();
        (depth, self.segments.len() & !(1 << depth))
    }

    /// Past the end if the table has no segments.
    #[inline(always)]
    fn index_of(&self, position: u32) -> usize {
        let (depth, split) = self.round();
        let half = (position >> (31 - depth)) as usize;
        half.min(half / 2 + split)
    }

    #[inline(always)]
    fn segment(&self, hash: u64) -> Option<(&Segment, Probe)> {
        let segment = self.segments.get(self.index_of(position_of(hash)))?;
        Some((segment, Probe::new(hash, segment.depth)))
    }

    #[inline(always)]
    fn segment_mut(&mut self, hash: u64) -> Option<(&mut Segment, Probe)> {
        let index = self.index_of(position_of(hash));
        let segment = self.segments.get_mut(index)?;
        let probe = Probe::new(hash, segment.depth);
        Some((segment, probe))
    }

    /// Starts loading the key's segment.
    #[inline(always)]
    pub fn approach(&self, hash: u64) -> Option<Approach<'_>> {
        let segment = self.segments.get(self.index_of(position_of(hash)))?;
        crate::prefetch(segment);
        Some(Approach { segment, hash })
    }

    #[inline(always)]
    pub fn get(&self, hash: u64, key: &[u8]) -> Option<&Entry> {
        let (segment, probe) = self.segment(hash)?;
        segment.find(probe, |entry| same_bytes(entry.key(), key)).map(|(_, entry)| entry)
    }

    /// The caller must not change the key.
    #[inline(always)]
    pub fn get_mut(&mut self, hash: u64, key: &[u8]) -> Option<&mut Entry> {
        let (segment, probe) = self.segment_mut(hash)?;
        let (spot, _) = segment.find(probe, |entry| same_bytes(entry.key(), key))?;
        Some(segment.at_mut(spot))
    }

    /// The key must be absent.
    #[inline]
    pub fn insert(&mut self, hash: u64, entry: Entry) -> &mut Entry {
        if self.len >= self.segments.len() * SPLIT_AT {
            self.split();
        }
        self.len += 1;
        self.segment_mut(hash).expect("a split leaves a segment").0.insert(hash, entry)
    }

    #[inline]
    pub fn remove(&mut self, hash: u64, key: &[u8]) -> Option<Entry> {
        let (segment, probe) = self.segment_mut(hash)?;
        let (spot, _) = segment.find(probe, |entry| same_bytes(entry.key(), key))?;
        let entry = segment.take(probe, spot);
        segment.shrink_if_sparse();
        self.len -= 1;
        self.merge_if_sparse();
        Some(entry)
    }

    #[cold]
    fn split(&mut self) {
        if self.segments.is_empty() {
            self.segments.reserve_exact(1);
            return self.segments.push(Segment::new(0, 1));
        }
        let index = 2 * self.round().1;
        let Segment { depth, earliest, .. } = self.segments[index];
        let room = self.segments[index].len() * 5 / 8;
        let mut halves = [(); 2].map(|()| Segment::new(depth + 1, room));
        halves.iter_mut().for_each(|half| half.earliest = earliest);
        std::mem::replace(&mut self.segments[index], Segment::new(0, 0)).drain(|hash, entry| {
            halves[(position_of(hash) << depth >> 31) as usize].insert(hash, entry);
        });
        let [low, high] = halves;
        self.segments[index] = low;
        self.segments.insert(index + 1, high);
    }

    #[inline]
    fn merge_if_sparse(&mut self) {
        if self.len == 0 {
            self.segments = Vec::new();
        } else if self.len < (self.segments.len() - 1) * MERGE_AT {
            self.merge();
        }
    }

    #[cold]
    fn merge(&mut self) {
        let count = self.segments.len() - 1;
        let index = 2 * (count - (1 << count.ilog2()));
        let high = self.segments.remove(index + 1);
        let low = &mut self.segments[index];
        let mut merged = Segment::new(high.depth - 1, (low.len() + high.len()) * 5 / 4);
        merged.earliest = low.earliest.min(high.earliest);
        for half in [std::mem::replace(low, merged), high] {
            half.drain(|hash, entry| _ = low.insert(hash, entry));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.segments.iter().flat_map(|segment| {
            segment.entries().for_each(Entry::prefetch);
            segment.entries()
        })
    }

    /// Like [`KeyTable::iter`], for callers that read only stamps and flags.
    pub fn words(&self) -> impl Iterator<Item = &Entry> {
        self.segments.iter().flat_map(Segment::entries)
    }

    /// Every entry once, from a random place on. Neighbours are unrelated, so any run is a sample.
    pub fn words_from(&self, random: u64) -> impl Iterator<Item = &Entry> {
        self.segments_from(random).flat_map(move |it| it.buckets_from(random as u32).flatten())
    }

    /// The highest of the first `count` scores that `score` gives, in the order of [`Self::words_from`].
    /// Every eviction takes such a sample, and plain loops are several times as fast as adapters.
    #[inline(always)]
    pub fn best_from(
        &self,
        random: u64,
        count: usize,
        mut score: impl FnMut(&Entry) -> Option<i64>,
    ) -> Option<(i64, &Entry)> {
        let (mut highest, mut best, mut scored) = (i64::MIN, None, 0);
        'sample: for segment in self.segments_from(random) {
            for bucket in segment.buckets_from(random as u32) {
                for entry in bucket {
                    let Some(score) = score(entry) else { continue };
                    best = select_unpredictable(score >= highest, Some(entry), best);
                    (highest, scored) = (highest.max(score), scored + 1);
                    if scored >= count {
                        break 'sample;
                    }
                }
            }
        }
        Some((highest, best?))
    }

    #[inline(always)]
    fn segments_from(&self, random: u64) -> impl Iterator<Item = &Segment> {
        let (before, after) = self.segments.split_at(self.index_of(position_of(random)));
        after.iter().chain(before)
    }

    /// Visits a few entries from the cursor on, and returns the next cursor. Starts at zero.
    pub fn scan(&self, cursor: u32, visit: impl FnMut(&Entry)) -> Option<u32> {
        let segment = self.segments.get(self.index_of(cursor))?;
        let fraction = cursor << segment.depth;
        let advance = (segment.scan(fraction, visit) - u64::from(fraction)) >> segment.depth;
        u32::try_from(u64::from(cursor) + advance).ok()
    }

    /// Visits the entries of the segment at the cursor that `picks` chooses by their words alone,
    /// and returns the cursor of the next. After a merge it meets some entries again.
    pub fn walk(
        &self,
        cursor: u32,
        picks: impl Fn(&Entry) -> bool,
        mut visit: impl FnMut(&Entry),
    ) -> Option<u32> {
        let segment = self.segments.get(self.index_of(cursor))?;
        let picked = Vec::from_iter(segment.entries().filter(|entry| picks(entry)));
        for group in picked.chunks(32) {
            group.iter().for_each(|entry| entry.prefetch_lines(3));
            group.iter().copied().for_each(&mut visit);
        }
        end_of(cursor, segment.depth)
    }

    /// Compacts the segment at the cursor and its entries, and shows the large ones to `large`.
    pub fn compact(&mut self, cursor: u32, mut large: impl FnMut(&mut Entry)) -> Option<u32> {
        let index = self.index_of(cursor);
        let segment = self.segments.get_mut(index)?;
        segment.compact();
        segment.entries().filter(|entry| entry.should_move()).for_each(Entry::prefetch);
        for entry in segment.entries_mut() {
            entry.compact();
            if entry.is_large() {
                large(entry);
            }
        }
        end_of(cursor, segment.depth)
    }

    /// Records that something under this hash expires at `deadline`.
    #[inline]
    pub fn note_deadline(&mut self, hash: u64, deadline: i64) {
        if let Some((segment, _)) = self.segment_mut(hash) {
            segment.earliest = segment.earliest.min(deadline);
        }
    }

    /// Nothing expires before this.
    pub fn earliest_deadline(&self) -> i64 {
        self.segments.iter().map(|segment| segment.earliest).min().unwrap_or(i64::MAX)
    }

    /// Shows `judge` the timed entries of the first segment from the cursor on that has a deadline
    /// before `now`, hands the expired ones to `expired`, and returns the cursor to go on from.
    pub fn sweep(
        &mut self,
        mut cursor: u32,
        now: i64,
        mut judge: impl FnMut(&mut Entry) -> Verdict,
        expired: impl FnMut(Entry),
    ) -> Option<u32> {
        let segment = loop {
            let index = self.index_of(cursor);
            let segment = self.segments.get(index)?;
            if segment.earliest < now {
                break &mut self.segments[index];
            }
            cursor = end_of(cursor, segment.depth)?;
        };
        segment.entries().filter(|entry| entry.is_timed()).for_each(Entry::prefetch);
        let (before, mut earliest) = (segment.len(), i64::MAX);
        let removes = |entry: &mut Entry| {
            entry.is_timed()
                && match judge(entry) {
                    Verdict::Expired => true,
                    Verdict::LivesUntil(deadline) => {
                        earliest = earliest.min(deadline);
                        false
                    }
                }
        };
        segment.extract(removes, expired);
        segment.earliest = earliest;
        let next = end_of(cursor, segment.depth);
        self.len -= before - segment.len();
        if next.is_none() || self.len == 0 {
            self.settle();
        }
        next
    }

    /// Merges what a sweep left sparse. Doing so earlier would move entries that are about to go.
    fn settle(&mut self) {
        for _ in 0..64 {
            self.merge_if_sparse();
        }
    }
}

/// A lookup that is taken in steps, each of which starts the load that the next one needs.
#[derive(Clone, Copy)]
pub struct Approach<'a> {
    segment: &'a Segment,
    hash: u64,
}

impl<'a> Approach<'a> {
    #[inline(always)]
    pub fn prefetch_bucket(self) -> BucketTrail {
        self.segment.prefetch(Probe::new(self.hash, self.segment.depth))
    }

    /// The entry that most likely has the hash, found without reading any entry.
    #[inline(always)]
    pub fn guess(self) -> Option<&'a Entry> {
        self.segment
            .find(Probe::new(self.hash, self.segment.depth), |_| true)
            .map(|(_, entry)| entry)
    }
}

pub enum Verdict {
    Expired,
    /// It needs no further look before this time.
    LivesUntil(i64),
}

/// The first position after the segment of this depth that holds `position`.
fn end_of(position: u32, depth: u32) -> Option<u32> {
    (position | u32::MAX >> depth).checked_add(1)
}
