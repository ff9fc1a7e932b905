//! A small sorted set: a varint of the number of members and whether it is stretched, then the
//! members' records in order.

use std::ops::Range;

use smallvec::SmallVec;

use super::record::{Encoded, Record, Records, Scored};
use crate::packing::Packing;
use crate::{Splice, same_member, varint};

#[derive(Clone, Copy)]
pub(super) struct Packed<'a> {
    pub len: usize,
    pub packing: Packing,
    /// Where the records start in the packed bytes.
    first: usize,
    records: &'a [u8],
}

pub(super) struct Found {
    pub rank: usize,
    pub score: f64,
    span: Range<usize>,
}

impl<'a> Packed<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let (header, first) = if bytes.is_empty() { (0, 0) } else { varint::read(bytes) };
        let packing = if header & 1 == 0 { Packing::Plain } else { Packing::Stretched };
        Self { len: (header >> 1) as usize, packing, first, records: &bytes[first..] }
    }

    #[inline]
    pub fn find(self, member: &[u8]) -> Option<Found> {
        let mut start = self.first;
        for (rank, record) in Records(self.records).enumerate() {
            let end = start + record.size();
            if same_member(record.member(), member) {
                return Some(Found { rank, score: record.score(), span: start..end });
            }
            start = end;
        }
        None
    }

    #[inline]
    pub fn records_from(self, rank: usize) -> Records<'a> {
        let mut records = Records(self.records);
        records.by_ref().take(rank).for_each(drop);
        records
    }

    /// See [`ZSet::ranks_where`](super::ZSet::ranks_where).
    #[inline]
    pub fn ranks_where(
        self,
        is_below: impl Fn(Scored) -> bool,
        is_not_above: impl Fn(Scored) -> bool,
    ) -> Range<usize> {
        let mut start = 0;
        let inside = Records(self.records)
            .map(Record::item)
            .skip_while(|&item| {
                let below = is_below(item);
                start += usize::from(below);
                below
            })
            .take_while(|&item| is_not_above(item))
            .count();
        start..start + inside
    }

    pub fn for_each_descending(self, ranks: Range<usize>, mut visit: impl FnMut(Scored<'a>)) {
        // Records can only be read forwards.
        let mut rest = self.records_from(ranks.start).0;
        let mut tails = SmallVec::<[&[u8]; 128]>::new();
        for _ in ranks {
            tails.push(rest);
            rest = &rest[Record::read(rest).size()..];
        }
        tails.iter().rev().for_each(|tail| visit(Record::read(tail).item()));
    }

    /// The offset, at `from` or later, of the first record that sorts after `item`.
    #[inline]
    fn offset_after(self, item: Scored, from: usize) -> usize {
        let earlier = Records(&self.records[from - self.first..]);
        from + earlier.take_while(|record| record.item() < item).map(Record::size).sum::<usize>()
    }

    fn offset_of(self, records: &Records) -> usize {
        self.first + self.records.len() - records.0.len()
    }
}

/// Adds a member that is not there yet.
pub(super) fn insert(bytes: &mut impl Splice, item: Scored, packing: Packing) {
    let packed = Packed::new(bytes);
    let Packed { len, first, .. } = packed;
    let (at, record) = (packed.offset_after(item, first), encode(item, packing));
    record.write(bytes.splice(at..at, record.size()));
    replace_header(bytes, first, len + 1, packing);
}

/// Gives a member another score. Unless the score's width changes, nothing is reallocated.
pub(super) fn rescore(bytes: &mut impl Splice, old: Found, item: Scored) {
    let packed = Packed::new(bytes);
    let record = encode(item, packed.packing);
    let (start, size) = (old.span.start, record.size());
    let rises = item.score > old.score;
    let mut at = packed.offset_after(item, if rises { old.span.end } else { packed.first });
    if size != old.span.len() {
        bytes.splice(old.span.clone(), size);
    }
    if rises {
        at -= old.span.len();
        bytes.copy_within(start + size..at + size, start);
    } else {
        bytes.copy_within(at..start, at + size);
    }
    record.write(&mut bytes[at..][..size]);
}

pub(super) fn remove(bytes: &mut impl Splice, found: Found) {
    remove_span(bytes, found.span, 1);
}

pub(super) fn remove_ranks(bytes: &mut impl Splice, ranks: Range<usize>) {
    let packed = Packed::new(bytes);
    let mut records = packed.records_from(ranks.start);
    let start = packed.offset_of(&records);
    records.by_ref().take(ranks.len()).for_each(drop);
    let end = packed.offset_of(&records);
    remove_span(bytes, start..end, ranks.len());
}

/// Fills an empty set with distinct members that are already in order.
pub(super) fn fill(bytes: &mut impl Splice, items: &[Scored], packing: Packing) {
    if items.is_empty() {
        return;
    }
    let mut records = SmallVec::<[_; 32]>::with_capacity(items.len());
    items.iter().for_each(|&item| records.push(encode(item, packing)));
    let size: usize = records.iter().map(Encoded::size).sum();
    let header = header(items.len(), packing);
    let bytes = bytes.splice(0..0, varint::len(header) + size);
    let mut at = varint::write(bytes, header);
    for record in &records {
        record.write(&mut bytes[at..][..record.size()]);
        at += record.size();
    }
}

/// Redis's listpack forgets the sign of a zero, and clients can see that.
#[inline]
fn encode(item: Scored, packing: Packing) -> Encoded {
    let score = if packing == Packing::Plain { item.score + 0.0 } else { item.score };
    Encoded::new(Scored { score, ..item })
}

fn remove_span(bytes: &mut impl Splice, span: Range<usize>, count: usize) {
    let Packed { len, packing, first, .. } = Packed::new(bytes);
    bytes.splice(span, 0);
    replace_header(bytes, first, len - count, packing);
}

#[inline]
fn header(len: usize, packing: Packing) -> u64 {
    (len as u64) << 1 | u64::from(packing == Packing::Stretched)
}

#[inline]
fn replace_header(bytes: &mut impl Splice, old_width: usize, len: usize, packing: Packing) {
    let header = header(len, packing);
    let width = if len == 0 { 0 } else { varint::len(header) };
    if width != old_width {
        bytes.splice(0..old_width, width);
    }
    if len > 0 {
        varint::write(bytes, header);
    }
}
