//! A bucket: a dozen or so records in one allocation.
//!
//! ```text
//! tag size | tag size | tag size | third record | second record | first record
//! ```
//!
//! Slots grow from the front and records from the back, so no count is needed (a walk ends where
//! the two meet), and adding a record, or a whole bucket, opens just one gap in the middle.

use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::{iter, ptr};

use smallvec::SmallVec;

use crate::{Blob, Span, Splice, prefetch, prefetch_bytes};

/// Invariant: the bytes are laid out as above, and where a size has the `SPILLED` bit, the bytes in
/// the record's place are a `Blob` that holds the record and that this bucket alone owns.
#[derive(Default)]
pub(super) struct Bucket(Blob);

const SLOT: usize = 2;
const SPILLED: u8 = 0x80;
const SPILLED_SIZE: u8 = SPILLED | size_of::<Blob>() as u8;
const LONGEST_INLINE: usize = SPILLED as usize - 1;
const CACHE_LINE: usize = 64;
const USUAL_SLOT_BYTES: usize = 16 * SLOT;
/// A bucket up to this size is fetched whole, as a removal needs it.
const SHORT_BUCKET: usize = 5 * CACHE_LINE;
/// How much of a spilled record is fetched: its member, and the start of a copy.
const SPILLED_HEAD: usize = 4 * CACHE_LINE;

/// The bytes that a record of this length takes inside its bucket.
pub(super) fn inline_bytes(record_len: usize) -> usize {
    SLOT + if record_len > LONGEST_INLINE { size_of::<Blob>() } else { record_len }
}

/// The bytes that a record of this length takes outside its bucket.
pub(super) fn spilled_bytes(record_len: usize) -> usize {
    if record_len > LONGEST_INLINE { record_len } else { 0 }
}

impl Bucket {
    #[inline]
    pub fn find(&self, tag: u8, is_wanted: impl Fn(&[u8]) -> bool) -> Option<&[u8]> {
        self.search(tag, is_wanted).ok().map(|place| self.record(place))
    }

    /// The wanted record's spot, or the spot where it would go.
    #[inline]
    pub fn spot(&mut self, tag: u8, is_wanted: impl Fn(&[u8]) -> bool) -> Spot<'_> {
        Spot { found: self.search(tag, is_wanted), tag, bucket: self }
    }

    #[inline]
    pub fn records(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.places().map(|place| self.record(place))
    }

    #[inline]
    pub fn nth(&self, index: usize) -> Option<&[u8]> {
        self.places().nth(index).map(|place| self.record(place))
    }

    #[inline]
    pub fn inline_bytes(&self) -> usize {
        self.0.len()
    }

    pub fn count(&self) -> usize {
        self.places().count()
    }

    /// Moves the records that `leaves` picks to a new bucket.
    pub fn split_off(&mut self, leaves: impl Fn(&[u8]) -> bool) -> Self {
        let (leaving, staying): (SmallVec<[Place; 24]>, SmallVec<[Place; 24]>) =
            self.places().partition(|&place| leaves(self.record(place)));
        let (kept, left) = (self.gather(&staying), self.gather(&leaving));
        // Only the bytes are replaced: each spilled record now belongs to one of the halves.
        self.0 = kept;
        Self(left)
    }

    pub fn absorb(&mut self, mut other: Self) {
        let bytes = mem::take(&mut other.0);
        let middle = self.count() * SLOT;
        self.0.splice(middle..middle, bytes.len()).copy_from_slice(&bytes);
    }

    /// Moves the bucket and its spilled records off sparse pages.
    pub fn compact(&mut self) {
        self.0.compact();
        self.exchange_spilled(|mut record| {
            record.compact();
            ManuallyDrop::into_inner(record)
        });
    }

    #[inline]
    pub fn prefetch_slots(&self) {
        prefetch(self.0.as_ptr());
        prefetch(self.0.as_ptr().wrapping_add(USUAL_SLOT_BYTES));
    }

    #[inline]
    pub fn is_short(&self) -> bool {
        self.0.len() <= SHORT_BUCKET
    }

    /// Once the bucket has arrived: its spilled records whose tags are wanted.
    #[inline]
    pub fn spilled_records(&self, is_wanted: impl Fn(u8) -> bool) -> impl Iterator<Item = &[u8]> {
        let places = self.places().filter(move |place| place.is_spilled() && is_wanted(place.tag));
        places.map(|place| self.record(place))
    }

    #[inline]
    pub fn prefetch_spilled(&self, is_wanted: impl Fn(u8) -> bool) {
        self.spilled_records(is_wanted).for_each(|record| prefetch_bytes(record, SPILLED_HEAD));
    }

    #[inline]
    pub fn begin_span(&self) -> Span {
        Span::of(&self.0).begin()
    }

    /// Fetches the first record with this tag. Without one, an insertion is likely, which moves
    /// the whole bucket.
    #[inline]
    pub fn prefetch_record(&self, tag: u8) {
        if self.is_short() {
            return self.prefetch_all();
        }
        match self.places().find(|place| place.tag == tag) {
            Some(place) => {
                prefetch(self.0[place.start..].as_ptr());
                prefetch(self.0[place.range().end - 1..].as_ptr());
            }
            None => self.prefetch_all(),
        }
    }

    #[inline]
    pub fn prefetch_all(&self) {
        prefetch_bytes(&self.0, usize::MAX);
    }

    #[inline]
    fn places(&self) -> Places<'_> {
        Places { bytes: &self.0, slot: 0, end: self.0.len() }
    }

    /// A miss gives the offset at which the slots end.
    #[inline]
    fn search(&self, tag: u8, is_wanted: impl Fn(&[u8]) -> bool) -> Result<Place, usize> {
        let mut places = self.places();
        let found = places.find(|&place| place.tag == tag && is_wanted(self.record(place)));
        found.ok_or(places.slot)
    }

    #[inline]
    fn record(&self, place: Place) -> &[u8] {
        if !place.is_spilled() {
            return &self.0[place.range()];
        }
        let record = ptr::from_ref::<[u8]>(&self.spilled(place));
        // SAFETY: the bytes are on the heap, not in the copy of the handle that just went away.
        // This bucket owns them, and frees or moves them only through `&mut self`.
        unsafe { &*record }
    }

    /// A second handle to a spilled record.
    #[inline]
    fn spilled(&self, place: Place) -> ManuallyDrop<Blob> {
        debug_assert!(place.is_spilled());
        // SAFETY: places never leave this module or outlive a change, so by the invariant these
        // bytes are a live `Blob`. `ManuallyDrop` keeps the copy from freeing it.
        unsafe { self.0[place.range()].as_ptr().cast::<ManuallyDrop<Blob>>().read_unaligned() }
    }

    /// Overwrites the handle of each spilled record with what `exchange` makes of it.
    fn exchange_spilled(&mut self, exchange: impl Fn(ManuallyDrop<Blob>) -> Blob) {
        let places: SmallVec<[Place; 24]> = self.places().filter(Place::is_spilled).collect();
        for place in places {
            let record = exchange(self.spilled(place));
            store_spilled(&mut self.0[place.range()], record);
        }
    }

    fn gather(&self, places: &[Place]) -> Blob {
        let mut end = places.iter().map(|place| SLOT + place.range().len()).sum();
        let mut blob = Blob::default();
        let bytes = blob.splice(0..0, end);
        for (slot, place) in iter::zip((0..).step_by(SLOT), places) {
            let start = end - place.range().len();
            bytes[slot..slot + SLOT].copy_from_slice(&[place.tag, place.size]);
            bytes[start..end].copy_from_slice(&self.0[place.range()]);
            end = start;
        }
        blob
    }
}

impl Clone for Bucket {
    fn clone(&self) -> Self {
        // Until the exchange is over, the copy has handles that it does not own.
        let mut copy = ManuallyDrop::new(Self(self.0.clone()));
        copy.exchange_spilled(|record| Blob::clone(&record));
        ManuallyDrop::into_inner(copy)
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        for place in self.places().filter(Place::is_spilled) {
            drop(ManuallyDrop::into_inner(self.spilled(place)));
        }
    }
}

/// A bucket that is being filled, with exactly the room for its records.
pub(super) struct Filling {
    bytes: Blob,
    /// Between the slots and the records.
    gap: Range<usize>,
}

impl Filling {
    /// `room` is the sum of the records' [`inline_bytes`].
    pub fn new(room: usize) -> Self {
        Self { bytes: Blob::zeroed(room), gap: 0..room }
    }

    #[inline]
    pub fn push(&mut self, tag: u8, len: usize, write: impl FnOnce(&mut [u8])) {
        let size = if len <= LONGEST_INLINE { len as u8 } else { SPILLED_SIZE };
        let (slot, rest) = self.bytes[self.gap.clone()].split_at_mut(SLOT);
        let start = rest.len() - usize::from(size & !SPILLED);
        if len <= LONGEST_INLINE {
            write(&mut rest[start..]);
        } else {
            store_spilled(&mut rest[start..], spill(len, write));
        }
        slot.copy_from_slice(&[tag, size]);
        self.gap = self.gap.start + SLOT..self.gap.start + SLOT + start;
    }

    pub fn count(&self) -> usize {
        self.gap.start / SLOT
    }

    pub fn finish(self) -> Bucket {
        assert!(self.gap.is_empty(), "a bucket has no room to spare");
        Bucket(self.bytes)
    }
}

fn spill(len: usize, write: impl FnOnce(&mut [u8])) -> Blob {
    let mut record = Blob::zeroed(len);
    write(&mut record);
    record
}

fn store_spilled(bytes: &mut [u8], record: Blob) {
    assert_eq!(bytes.len(), size_of::<Blob>());
    // SAFETY: `bytes` is writable and, as just checked, the size of a `Blob`.
    unsafe { bytes.as_mut_ptr().cast::<Blob>().write_unaligned(record) }
}

/// The outcome of a search, which can be changed without searching again.
pub(super) struct Spot<'a> {
    bucket: &'a mut Bucket,
    tag: u8,
    found: Result<Place, usize>,
}

impl<'a> Spot<'a> {
    #[inline]
    pub fn record(&self) -> Option<&[u8]> {
        self.found.ok().map(|place| self.bucket.record(place))
    }

    /// How many records the bucket will hold once one is added here. Zero if one was found.
    #[inline]
    pub fn count_if_added(&self) -> usize {
        self.found.err().map_or(0, |middle| middle / SLOT + 1)
    }

    /// Adds or replaces the record, whose `len` bytes `write` fills in.
    #[inline]
    pub fn put(self, len: usize, write: impl FnOnce(&mut [u8])) {
        if len <= LONGEST_INLINE {
            return write(self.reserve(len as u8));
        }
        if self.record().is_some_and(|record| record.len() == len) {
            return self.edit(write).expect("the record was found");
        }
        let record = spill(len, write);
        store_spilled(self.reserve(SPILLED_SIZE), record);
    }

    /// Changes the record where it lies, if there is one.
    #[inline]
    pub fn edit<R>(self, edit: impl FnOnce(&mut [u8]) -> R) -> Option<R> {
        let place = self.found.ok()?;
        Some(match place.is_spilled() {
            // The second handle writes to bytes that this spot borrows mutably.
            true => edit(&mut self.bucket.spilled(place)[..]),
            false => edit(&mut self.bucket.0[place.range()]),
        })
    }

    pub fn remove(self) {
        let Ok(place) = self.found else { return };
        self.free_spilled(place);
        let bytes = &mut self.bucket.0;
        bytes.copy_within(place.slot + SLOT..place.start, place.slot);
        bytes.splice(place.start - SLOT..place.range().end, 0);
    }

    /// Frees what was here, and makes a slot of this size. The caller must fill in its bytes.
    #[inline]
    fn reserve(self, size: u8) -> &'a mut [u8] {
        let width = usize::from(size & !SPILLED);
        match self.found {
            Ok(place) => {
                self.free_spilled(place);
                let bytes = &mut self.bucket.0;
                bytes[place.slot + 1] = size;
                // A splice would touch the rest of the bucket, which has not been prefetched.
                let fits = width == place.range().len();
                if fits { &mut bytes[place.range()] } else { bytes.splice(place.range(), width) }
            }
            Err(middle) => {
                let gap = self.bucket.0.splice(middle..middle, SLOT + width);
                let (slot, record) = gap.split_at_mut(SLOT);
                slot.copy_from_slice(&[self.tag, size]);
                record
            }
        }
    }

    #[inline]
    fn free_spilled(&self, place: Place) {
        if place.is_spilled() {
            drop(ManuallyDrop::into_inner(self.bucket.spilled(place)));
        }
    }
}

/// Where a record is in its bucket.
#[derive(Clone, Copy)]
struct Place {
    slot: usize,
    start: usize,
    tag: u8,
    size: u8,
}

impl Place {
    #[inline]
    fn is_spilled(&self) -> bool {
        self.size & SPILLED != 0
    }

    #[inline]
    fn range(&self) -> Range<usize> {
        self.start..self.start + usize::from(self.size & !SPILLED)
    }
}

#[derive(Clone)]
struct Places<'a> {
    bytes: &'a [u8],
    slot: usize,
    /// Where the next record ends.
    end: usize,
}

impl Iterator for Places<'_> {
    type Item = Place;

    #[inline]
    fn next(&mut self) -> Option<Place> {
        if self.slot >= self.end {
            return None;
        }
        let (slot, size) = (self.slot, self.bytes[self.slot + 1]);
        self.slot += SLOT;
        self.end -= usize::from(size & !SPILLED);
        Some(Place { slot, start: self.end, tag: self.bytes[slot], size })
    }
}
