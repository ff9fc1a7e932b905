//! The packed form of hashes and sets: records in a row, searched from the front.
//!
//! ```text
//! count and marks | length | record | length | record | …
//! ```
//!
//! The numbers are varints, and an empty list has no bytes at all.

use std::marker::PhantomData;
use std::ops::Range;

use super::Layout;
use crate::packing::Packing;
use crate::{Splice, same_member, varint};

/// An iterator over the items, which also finds them and their places.
#[derive(Clone)]
pub(crate) struct MemberList<'a, L> {
    bytes: &'a [u8],
    at: usize,
    remaining: usize,
    layout: PhantomData<L>,
}

impl<'a, L: Layout> MemberList<'a, L> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let header = Header::read(bytes);
        Self { bytes, at: header.width, remaining: header.count, layout: PhantomData }
    }

    /// The item, and the bytes that it occupies.
    #[inline]
    pub fn locate(self, member: &[u8]) -> Option<(L::Item<'a>, Range<usize>)> {
        self.locate_record(|record| same_member(L::member_of(record), member))
    }

    /// Where the first wanted item starts.
    pub fn offset_of(self, is_wanted: impl Fn(L::Item<'a>) -> bool) -> Option<usize> {
        self.locate_record(|record| is_wanted(L::read(record))).map(|(_, place)| place.start)
    }

    #[inline(always)]
    fn locate_record(
        mut self,
        is_wanted: impl Fn(&'a [u8]) -> bool,
    ) -> Option<(L::Item<'a>, Range<usize>)> {
        loop {
            let start = self.at;
            let record = self.next_record()?;
            if is_wanted(record) {
                return Some((L::read(record), start..self.at));
            }
        }
    }

    #[inline(always)]
    fn next_record(&mut self) -> Option<&'a [u8]> {
        self.remaining = self.remaining.checked_sub(1)?;
        let (len, width) = varint::read(&self.bytes[self.at..]);
        let start = self.at + width;
        self.at = start + len as usize;
        Some(&self.bytes[start..self.at])
    }
}

impl<'a, L: Layout> Iterator for MemberList<'a, L> {
    type Item = L::Item<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.next_record().map(L::read)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl<L: Layout> ExactSizeIterator for MemberList<'_, L> {}

/// Replaces the whole list.
#[inline]
pub(crate) fn assign<'a, L: Layout>(
    bytes: &mut impl Splice,
    items: impl ExactSizeIterator<Item = L::Item<'a>> + Clone,
    packing: Packing,
) {
    let marks = if packing == Packing::Stretched { Mark::Stretched as u8 } else { 0 };
    let number = Header { count: items.len(), marks, width: 0 }.number();
    let size = |len: usize| varint::len(len as u64) + len;
    let records: usize = items.clone().map(L::record_len).map(size).sum();
    if records == 0 {
        bytes.splice(0..bytes.len(), 0);
        return;
    }
    let bytes = bytes.splice(0..bytes.len(), varint::len(number) + records);
    let mut at = varint::write(bytes, number);
    for item in items {
        let len = L::record_len(item);
        at += varint::write(&mut bytes[at..], len as u64);
        L::write(item, &mut bytes[at..at + len]);
        at += len;
    }
}

/// Adds an item in front of the one that starts at `at`, or else at the end.
#[inline]
pub(crate) fn insert<L: Layout>(bytes: &mut impl Splice, at: Option<usize>, item: L::Item<'_>) {
    let header = Header::read(bytes);
    let at = at.unwrap_or(bytes.len());
    replace::<L>(bytes, at..at, item);
    Header { count: header.count + 1, ..header }.write(bytes);
}

#[inline]
pub(crate) fn replace<L: Layout>(bytes: &mut impl Splice, place: Range<usize>, item: L::Item<'_>) {
    let len = L::record_len(item);
    let size = varint::len(len as u64) + len;
    let gap = if size == place.len() { &mut bytes[place] } else { bytes.splice(place, size) };
    let width = varint::write(gap, len as u64);
    L::write(item, &mut gap[width..]);
}

pub(crate) fn remove(bytes: &mut impl Splice, place: Range<usize>) {
    let header = Header::read(bytes);
    bytes.splice(place, 0);
    Header { count: header.count - 1, ..header }.write(bytes);
}

/// What a list remembers until it is empty.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// See [`Packing::Stretched`].
    Stretched = 1,
    /// A field of the hash has had a deadline.
    Timed = 2,
}

#[inline]
pub(crate) fn has_mark(bytes: &[u8], mark: Mark) -> bool {
    Header::read(bytes).marks & mark as u8 != 0
}

pub(crate) fn mark(bytes: &mut impl Splice, mark: Mark) {
    let header = Header::read(bytes);
    Header { marks: header.marks | mark as u8, ..header }.write(bytes);
}

#[derive(Clone, Copy)]
struct Header {
    count: usize,
    marks: u8,
    /// How many bytes it had when it was read.
    width: usize,
}

impl Header {
    #[inline]
    fn read(bytes: &[u8]) -> Self {
        let (number, width) = if bytes.is_empty() { (0, 0) } else { varint::read(bytes) };
        Self { count: (number >> 2) as usize, marks: number as u8 & 3, width }
    }

    #[inline]
    fn number(self) -> u64 {
        (self.count as u64) << 2 | u64::from(self.marks)
    }

    #[inline]
    fn write(self, bytes: &mut impl Splice) {
        let number = self.number();
        let width = if self.count == 0 { 0 } else { varint::len(number) };
        if width != self.width {
            bytes.splice(0..self.width, width);
        }
        if width > 0 {
            varint::write(bytes, number);
        }
    }
}
