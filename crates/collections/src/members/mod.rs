//! The hash table of large sets, hashes and sorted sets, which packs items into its buckets.
//!
//! It grows one bucket at a time, by spiral storage. Buckets are the leaves of a complete binary
//! tree, numbered as in a binary heap: with `n` buckets they are `n..2n`, and growing splits bucket
//! `n` into `2n` and `2n + 1`. A member's *position* is its path down that tree, so each bucket
//! holds a range of positions, and a position serves as a scan cursor at any size.
//!
//! Positions are skewed towards low numbers, which split first. That keeps the spread of bucket
//! sizes the same at every table size. With even positions all buckets would swell and halve
//! together, and leave one size class of the heap after another half empty.

mod bucket;
mod build;
mod directory;
pub(crate) mod list;
mod prefetch;

use std::marker::PhantomData;
use std::ops::Range;

use fastrand::Rng;
use smallvec::SmallVec;

use self::bucket::{Bucket, inline_bytes, spilled_bytes};
pub(crate) use self::directory::Directory;
pub(crate) use self::list::MemberList;
use crate::lookup::same_bytes;
use crate::{hash_bytes, prefetch};

/// A table of items that are found by their member. It spends about three bytes on each.
#[derive(Clone)]
pub(crate) struct MemberTable<L> {
    buckets: Directory<Bucket>,
    bucket_count: usize,
    usage: Usage,
    fullest: Fullest,
    layout: PhantomData<L>,
}

/// How an item is spelled as a record. The table remembers each record's length.
pub(crate) trait Layout {
    type Item<'a>: Copy;

    fn member<'a>(item: Self::Item<'a>) -> &'a [u8];
    fn record_len(item: Self::Item<'_>) -> usize;
    fn write(item: Self::Item<'_>, record: &mut [u8]);
    fn read(record: &[u8]) -> Self::Item<'_>;

    /// All that a search needs of a record.
    #[inline(always)]
    fn member_of(record: &[u8]) -> &[u8] {
        Self::member(Self::read(record))
    }
}

/// What an update does with the item that it found, or did not find.
pub(crate) enum Change<T> {
    Keep,
    Put(T),
    Remove,
}

/// How many members of one command to load at a time: about as many as a core keeps in flight.
pub const PREFETCH_BATCH: usize = 16;

/// A position has a leading one and then this many bits, so that cursors stay below 2^53.
const POSITION_BITS: u32 = 52;
/// An item weighs this much plus its bytes, so the longer the records, the fewer share a bucket.
const ITEM_WEIGHT: usize = 32;
const SPLIT_WEIGHT: usize = 640;
const MERGE_WEIGHT: usize = 384;
const COMPACT_BUCKETS: usize = 64;

impl<L> Default for MemberTable<L> {
    fn default() -> Self {
        Self {
            buckets: Directory::of([Bucket::default()].into_iter()),
            bucket_count: 1,
            usage: Usage::default(),
            fullest: Fullest::default(),
            layout: PhantomData,
        }
    }
}

impl<L: Layout> MemberTable<L> {
    pub fn len(&self) -> usize {
        self.usage.items
    }

    #[inline]
    pub fn get(&self, member: &[u8]) -> Option<L::Item<'_>> {
        let (bucket, tag) = self.home_of(hash_bytes(member));
        bucket.find(tag, |record| same_bytes(L::member_of(record), member)).map(L::read)
    }

    pub fn remove(&mut self, member: &[u8]) -> bool {
        self.update(member, |_| Change::Remove)
    }

    /// Reads and changes an item with one search, and says whether it was there before. An item
    /// that is put must have this member.
    #[inline]
    pub fn update<'new>(
        &mut self,
        member: &[u8],
        decide: impl FnOnce(Option<L::Item<'_>>) -> Change<L::Item<'new>>,
    ) -> bool {
        let (number, tag) = self.locate(member);
        let bucket = &mut self.buckets[index_of(number)];
        let spot = bucket.spot(tag, |record| same_bytes(L::member_of(record), member));
        let old_len = spot.record().map(<[u8]>::len);
        match decide(spot.record().map(L::read)) {
            Change::Keep => return old_len.is_some(),
            Change::Remove => spot.remove(),
            Change::Put(item) => {
                debug_assert_eq!(L::member(item), member);
                let len = L::record_len(item);
                self.fullest.note(spot.count_if_added());
                spot.put(len, |record| L::write(item, record));
                self.usage.add(len);
            }
        }
        if let Some(len) = old_len {
            self.usage.subtract(len);
        }
        self.rebalance();
        old_len.is_some()
    }

    /// Changes an item's record where it lies. Its member must stay the same.
    #[inline]
    pub fn edit<R>(&mut self, member: &[u8], edit: impl FnOnce(&mut [u8]) -> R) -> Option<R> {
        let (number, tag) = self.locate(member);
        let bucket = &mut self.buckets[index_of(number)];
        bucket.spot(tag, |record| same_bytes(L::member_of(record), member)).edit(edit)
    }

    pub fn iter(&self) -> impl Iterator<Item = L::Item<'_>> + Clone {
        self.buckets.iter().enumerate().flat_map(|(index, bucket)| {
            if index + 2 < self.bucket_count {
                self.buckets[index + 2].prefetch_all();
            }
            bucket.records().map(L::read)
        })
    }

    /// Visits about `count` items from `cursor` on, and returns the next cursor. A walk starts and
    /// ends at zero, and meets once each member that stays in the table meanwhile.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(L::Item<'a>),
    ) -> u64 {
        const FIRST: u64 = 1 << POSITION_BITS;
        let mut from = FIRST | (cursor % FIRST);
        let mut visited = 0;
        loop {
            let number = self.number_at(from);
            let positions = positions_of(number);
            for item in self.bucket(number) {
                // A cursor falls inside a bucket if that was merged since the last call.
                if from == positions.start || position_of(hash_bytes(L::member(item))) >= from {
                    visit(item);
                    visited += 1;
                }
            }
            from = positions.end;
            if visited >= count || from == 2 * FIRST {
                return from % FIRST;
            }
        }
    }

    pub fn random(&self, rng: &mut Rng) -> Option<L::Item<'_>> {
        self.draw(1, rng).next()
    }

    /// `count` independent choices, up to [`PREFETCH_BATCH`], made together so that their cache
    /// misses overlap. Every item is equally likely: a choice is a bucket and a rank in it, drawn
    /// anew until they name an item.
    #[inline]
    pub fn draw<'a>(
        &'a self,
        count: usize,
        rng: &mut Rng,
    ) -> impl Iterator<Item = L::Item<'a>> + use<'a, L> {
        let ranks = self.fullest.bound.min(self.len());
        let count = if ranks == 0 { 0 } else { count.min(PREFETCH_BATCH) };
        let mut records = SmallVec::<[&[u8]; PREFETCH_BATCH]>::new();
        let mut tries = [(&self.buckets[0], 0); PREFETCH_BATCH];
        while records.len() < count {
            let tries = &mut tries[..count - records.len()];
            let mut plausible = 0;
            // A bucket's size is in its pointer, and rules out most ranks that it does not have.
            while let Some(next) = tries.get_mut(plausible) {
                let (bucket, rank) =
                    (&self.buckets[rng.usize(..self.bucket_count)], rng.usize(..ranks));
                *next = (bucket, rank);
                plausible += usize::from(rank * self.usage.least_inline < bucket.inline_bytes());
            }
            tries.iter().for_each(|(bucket, _)| bucket.prefetch_slots());
            for record in tries.iter().filter_map(|(bucket, rank)| bucket.nth(*rank)) {
                prefetch(record.as_ptr());
                prefetch(record.as_ptr_range().end.wrapping_sub(1));
                records.push(record);
            }
        }
        records.into_iter().map(L::read)
    }

    pub fn heap_bytes(&self) -> usize {
        // On average, rounding up to a size class costs a bucket four bytes.
        let rounding = self.bucket_count * 4;
        self.buckets.heap_bytes() + self.usage.inline_bytes + self.usage.spilled_bytes + rounding
    }

    /// Moves a few buckets off sparse pages, and says where to go on. A pass starts at zero.
    pub fn compact(&mut self, cursor: usize) -> Option<usize> {
        let end = self.bucket_count.min(cursor.saturating_add(COMPACT_BUCKETS));
        (cursor..end).for_each(|index| self.buckets[index].compact());
        (end < self.bucket_count).then_some(end)
    }

    /// The numbers of the buckets, for an index that is laid over them.
    pub fn bucket_numbers(&self) -> Range<usize> {
        self.bucket_count..2 * self.bucket_count
    }

    pub fn bucket_number(&self, member: &[u8]) -> usize {
        self.locate(member).0
    }

    #[inline]
    pub fn number_of_hash(&self, hash: u64) -> usize {
        self.number_at(position_of(hash))
    }

    pub fn bucket(&self, number: usize) -> impl Iterator<Item = L::Item<'_>> {
        self.buckets[index_of(number)].records().map(L::read)
    }

    /// A member's bucket number and tag.
    #[inline]
    fn locate(&self, member: &[u8]) -> (usize, u8) {
        let hash = hash_bytes(member);
        (self.number_of_hash(hash), hash as u8)
    }

    /// The bucket and the tag that go with a member's hash.
    #[inline]
    fn home_of(&self, hash: u64) -> (&Bucket, u8) {
        (&self.buckets[index_of(self.number_of_hash(hash))], hash as u8)
    }

    #[inline]
    fn number_at(&self, position: u64) -> usize {
        let shift = POSITION_BITS - self.bucket_count.ilog2();
        let is_split = position >> shift < self.bucket_count as u64;
        (position >> (shift - u32::from(is_split))) as usize
    }

    #[inline]
    fn rebalance(&mut self) {
        let weight = self.usage.weight();
        if weight > self.bucket_count * SPLIT_WEIGHT {
            self.split();
        } else if weight < (self.bucket_count - 1) * MERGE_WEIGHT {
            self.merge();
        }
    }

    fn split(&mut self) {
        let number = self.bucket_count;
        let upper_half = positions_of(2 * number + 1);
        let lower = &mut self.buckets[index_of(number)];
        let upper = lower.split_off(|record| {
            upper_half.contains(&position_of(hash_bytes(L::member_of(record))))
        });
        self.fullest.note(lower.count().max(upper.count()));
        self.buckets.push(upper);
        self.bucket_count += 1;
        self.fullest.follow_resize(self.bucket_count);
        // The next split is a dozen insertions away, time enough to fetch its bucket.
        self.buckets[index_of(self.bucket_count)].prefetch_all();
    }

    fn merge(&mut self) {
        let Some(upper) = self.buckets.pop() else { return };
        self.bucket_count -= 1;
        let bucket = &mut self.buckets[index_of(self.bucket_count)];
        bucket.absorb(upper);
        self.fullest.note(bucket.count());
        self.fullest.follow_resize(self.bucket_count);
    }
}

/// Reads the hash as a fraction `h`, and bends it to `h - h(1 - h)/3`, which is close to `2^h - 1`.
#[inline]
fn position_of(hash: u64) -> u64 {
    let bend = ((u128::from(hash) * u128::from(!hash)) >> u64::BITS) as u64 / 3;
    1 << POSITION_BITS | (hash - bend) >> (u64::BITS - POSITION_BITS)
}

fn positions_of(number: usize) -> Range<u64> {
    let shift = POSITION_BITS - number.ilog2();
    (number as u64) << shift..(number as u64 + 1) << shift
}

/// A bucket's place in the directory. When bucket `n` splits, `2n` inherits its place and `2n + 1`
/// takes the new place `n`.
#[inline]
fn index_of(number: usize) -> usize {
    number >> number.trailing_zeros() >> 1
}

/// Bounds the records in any one bucket, for fair sampling. Members that arrive in the order of a
/// scan crowd a few buckets for a while, so the bound has to come down again.
#[derive(Clone, Default)]
struct Fullest {
    bound: usize,
    /// The most that any bucket has been given since there were `since` buckets.
    recent: usize,
    since: usize,
}

impl Fullest {
    #[inline]
    fn note(&mut self, records: usize) {
        self.bound = self.bound.max(records);
        self.recent = self.recent.max(records);
    }

    /// Once the table has doubled or halved, every bucket is a recent one.
    fn follow_resize(&mut self, buckets: usize) {
        if buckets >= 2 * self.since || 2 * buckets <= self.since {
            *self = Self { bound: self.recent, recent: 0, since: buckets };
        }
    }
}

#[derive(Clone, Default)]
struct Usage {
    items: usize,
    inline_bytes: usize,
    spilled_bytes: usize,
    /// No item takes fewer bytes in its bucket.
    least_inline: usize,
}

impl Usage {
    #[inline]
    fn weight(&self) -> usize {
        self.items * ITEM_WEIGHT + self.inline_bytes
    }

    #[inline]
    fn add(&mut self, record_len: usize) {
        let inline = inline_bytes(record_len);
        self.least_inline = if self.items == 0 { inline } else { self.least_inline.min(inline) };
        self.items += 1;
        self.inline_bytes += inline;
        self.spilled_bytes += spilled_bytes(record_len);
    }

    #[inline]
    fn subtract(&mut self, record_len: usize) {
        self.items -= 1;
        self.inline_bytes -= inline_bytes(record_len);
        self.spilled_bytes -= spilled_bytes(record_len);
    }
}
