//! One piece of the key table: a short array of buckets, probed in line.

use crate::heap::{BoxedSlice, peek};
use crate::lookup::prefetch_near;
use crate::{Entry, EntryTrail, hash_bytes, prefetch};

const SLOTS: usize = 7;
/// A segment grows once its buckets hold this many entries on average.
const FULL: usize = 6;

/// One cache line.
#[derive(Default)]
#[repr(C, align(64))]
struct Bucket {
    /// A byte of each entry's hash, or zero for an empty place. The last byte counts the entries
    /// that found this bucket full and went on, so that a miss can stop early.
    tags: [u8; SLOTS + 1],
    entries: [Entry; SLOTS],
}

impl Bucket {
    #[inline(always)]
    fn places(&self, tag: u8) -> Places {
        Places::of(tag, self.tags)
    }

    #[inline(always)]
    fn occupied(&self) -> Places {
        Places(nonzero_bytes(u64::from_le_bytes(self.tags)) & HIGH)
    }

    #[inline(always)]
    fn overflowed(&self) -> bool {
        self.tags[SLOTS] != 0
    }

    /// A count that reached its ceiling stays there until the segment is rebuilt.
    #[inline(always)]
    fn add_overflow(&mut self, step: i8) {
        if self.tags[SLOTS] != u8::MAX {
            self.tags[SLOTS] = self.tags[SLOTS].wrapping_add_signed(step);
        }
    }
}

/// The top bit of each tag.
const HIGH: u64 = 0x0080_8080_8080_8080;

#[inline(always)]
fn nonzero_bytes(word: u64) -> u64 {
    const LOW: u64 = 0x7F7F_7F7F_7F7F_7F7F;
    ((word & LOW) + LOW) | word
}

struct Places(u64);

impl Places {
    #[inline(always)]
    fn of(tag: u8, tags: [u8; SLOTS + 1]) -> Self {
        Self(!nonzero_bytes(u64::from_le_bytes(tags) ^ u64::from_le_bytes([tag; 8])) & HIGH)
    }
}

impl Iterator for Places {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let place = self.0.trailing_zeros() as usize / 8;
        self.0 &= self.0.wrapping_sub(1);
        (place < SLOTS).then_some(place)
    }
}

/// What a segment needs of a key's hash.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    /// How far through the segment's range of positions the key lies.
    fraction: u32,
    tag: u8,
}

impl Probe {
    #[inline(always)]
    pub fn new(hash: u64, depth: u32) -> Self {
        Self { fraction: super::position_of(hash) << depth, tag: (hash as u8).max(1) }
    }
}

/// Where a key's bucket and segment were. It borrows nothing, so the table may have changed since.
#[derive(Clone, Copy, Default)]
pub struct BucketTrail(*const Bucket, *const Segment);

impl BucketTrail {
    /// See [`EntryTrail::draw_near`].
    #[inline(always)]
    pub fn draw_near(self) {
        prefetch_near(self.0);
        prefetch_near(self.1);
    }

    /// Where the entry with this hash most likely is, or nowhere.
    #[inline(always)]
    pub fn follow(self, hash: u64) -> EntryTrail {
        let (tag, mut bucket) = (Probe::new(hash, 0).tag, self.0);
        for _ in 0..4 {
            let Some(tags) = peek(bucket.cast()).map(u64::to_ne_bytes) else { break };
            if let Some(place) = Places::of(tag, tags).next() {
                let at = std::mem::offset_of!(Bucket, entries) + place * size_of::<Entry>();
                return EntryTrail::from_word(
                    peek(bucket.wrapping_byte_add(at).cast()).unwrap_or(0),
                );
            }
            if tags[SLOTS] == 0 {
                break;
            }
            bucket = bucket.wrapping_add(1);
        }
        EntryTrail::default()
    }
}

/// A bucket and a place in it.
pub(super) type Spot = (usize, usize);

pub(super) struct Segment {
    buckets: BoxedSlice<Bucket>,
    len: u32,
    /// Its keys' positions all start with the same this many bits.
    pub depth: u32,
    /// Nothing in it expires before this.
    pub earliest: i64,
}

impl Segment {
    pub fn new(depth: u32, room: usize) -> Self {
        let buckets = BoxedSlice::with_at_least(room.div_ceil(FULL).max(1));
        Self { buckets, len: 0, depth, earliest: i64::MAX }
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.buckets.heap_bytes()
    }

    /// Buckets are in the order of their keys' positions, which is what lets SCAN stop anywhere.
    #[inline(always)]
    fn home(&self, fraction: u32) -> usize {
        ((u64::from(fraction) * self.buckets.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    fn after(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() { 0 } else { bucket + 1 }
    }

    #[inline(always)]
    pub fn prefetch(&self, probe: Probe) -> BucketTrail {
        let home = self.buckets.as_ptr().wrapping_add(self.home(probe.fraction));
        prefetch(home);
        prefetch(home.wrapping_add(1));
        BucketTrail(home, self)
    }

    /// The first entry on the probe's path with its tag for which `accepts` holds.
    #[inline(always)]
    pub fn find(&self, probe: Probe, accepts: impl Fn(&Entry) -> bool) -> Option<(Spot, &Entry)> {
        let home = self.home(probe.fraction);
        let mut at = home;
        loop {
            let bucket = self.buckets.get(at)?;
            for place in bucket.places(probe.tag) {
                if accepts(&bucket.entries[place]) {
                    return Some(((at, place), &bucket.entries[place]));
                }
            }
            at = Some(self.after(at)).filter(|&next| bucket.overflowed() && next != home)?;
        }
    }

    #[inline(always)]
    pub fn at_mut(&mut self, (bucket, place): Spot) -> &mut Entry {
        &mut self.buckets[bucket].entries[place]
    }

    #[inline]
    pub fn insert(&mut self, hash: u64, entry: Entry) -> &mut Entry {
        if self.len() >= self.buckets.len() * FULL {
            self.resize();
        }
        let probe = Probe::new(hash, self.depth);
        let mut at = self.home(probe.fraction);
        let place = loop {
            match self.buckets[at].places(0).next() {
                Some(place) => break place,
                None => self.buckets[at].add_overflow(1),
            }
            at = self.after(at);
        };
        self.len += 1;
        let bucket = &mut self.buckets[at];
        bucket.tags[place] = probe.tag;
        bucket.entries[place] = entry;
        &mut bucket.entries[place]
    }

    #[inline]
    pub fn take(&mut self, probe: Probe, (bucket, place): Spot) -> Entry {
        let mut at = self.home(probe.fraction);
        while at != bucket {
            self.buckets[at].add_overflow(-1);
            at = self.after(at);
        }
        self.len -= 1;
        self.buckets[bucket].tags[place] = 0;
        std::mem::take(&mut self.buckets[bucket].entries[place])
    }

    #[inline]
    pub fn shrink_if_sparse(&mut self) {
        if self.buckets.len() > 1 && self.len() < self.buckets.len() * 2 {
            self.resize();
        }
    }

    /// Small steps keep the buckets full, which is most of what a key costs beyond its bytes.
    #[cold]
    fn resize(&mut self) {
        let mut resized = Self::new(self.depth, self.len() + self.len() / 4 + 1);
        resized.earliest = self.earliest;
        std::mem::replace(self, resized).drain(|hash, entry| _ = self.insert(hash, entry));
    }

    /// Hands over each entry with its hash.
    pub fn drain(mut self, mut each: impl FnMut(u64, Entry)) {
        self.entries().for_each(Entry::prefetch);
        for entry in self.entries_mut() {
            each(hash_bytes(entry.key()), std::mem::take(entry));
        }
    }

    /// Removes the entries that `removes` picks, and hands them to `each`.
    pub fn extract(
        &mut self,
        mut removes: impl FnMut(&mut Entry) -> bool,
        mut each: impl FnMut(Entry),
    ) {
        for at in 0..self.buckets.len() {
            for place in self.buckets[at].occupied() {
                let entry = &mut self.buckets[at].entries[place];
                if removes(entry) {
                    let probe = Probe::new(hash_bytes(entry.key()), self.depth);
                    each(self.take(probe, (at, place)));
                }
            }
        }
        self.shrink_if_sparse();
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.buckets.iter().flat_map(|bucket| bucket.occupied().map(|at| &bucket.entries[at]))
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.buckets.iter_mut().flat_map(|Bucket { tags, entries }| {
            entries.iter_mut().zip(*tags).filter_map(|(entry, tag)| (tag != 0).then_some(entry))
        })
    }

    /// The entries of every bucket once, starting at one that `random` picks.
    #[inline(always)]
    pub fn buckets_from(&self, random: u32) -> impl Iterator<Item: Iterator<Item = &Entry>> {
        let (before, after) = self.buckets.split_at(self.home(random));
        let buckets = after.iter().chain(before);
        buckets.map(|bucket| bucket.occupied().map(|at| &bucket.entries[at]))
    }

    /// Visits the entries from `fraction` to the end of its bucket's range, and returns that end.
    pub fn scan(&self, fraction: u32, mut visit: impl FnMut(&Entry)) -> u64 {
        let home = self.home(fraction);
        // The range ends on a whole position, so that a cursor can name the end.
        let end = ((home as u64 + 1) << 32).div_ceil(self.buckets.len() as u64);
        let end = end.next_multiple_of(1 << self.depth);
        let mut at = home;
        for _ in 0..self.buckets.len() {
            let bucket = &self.buckets[at];
            bucket.occupied().for_each(|place| bucket.entries[place].prefetch());
            for entry in bucket.occupied().map(|place| &bucket.entries[place]) {
                let own = Probe::new(hash_bytes(entry.key()), self.depth).fraction;
                if (u64::from(fraction)..end).contains(&own.into()) {
                    visit(entry);
                }
            }
            if !bucket.overflowed() {
                break;
            }
            at = self.after(at);
        }
        end
    }

    pub fn compact(&mut self) {
        self.buckets.compact();
    }
}
