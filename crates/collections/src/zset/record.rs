//! One member and its score as bytes: the unit of both a packed set and a leaf.
//!
//! A record is a header byte, the member's length as a varint, the rest of the score, and the
//! member. The header's low three bits say how many bytes that rest has. Counters, timestamps,
//! geohashes and prices are the usual scores, so those are stored as integers, starting in the
//! header's high four bits. Any other score is its eight raw bytes.

use std::cmp::Ordering;

use resp::copy_short;

use crate::varint;

/// A member with its score, which is never NaN. Items sort by score, then by member.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scored<'a> {
    pub score: f64,
    pub member: &'a [u8],
}

impl Eq for Scored<'_> {}

impl Ord for Scored<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match self.score.partial_cmp(&other.score) {
            Some(Ordering::Equal) | None => self.member.cmp(other.member),
            Some(order) => order,
        }
    }
}

impl PartialOrd for Scored<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

const WIDTH_BITS: u8 = 0b111;
/// The width that stands for eight raw bytes.
const RAW: u8 = 0b111;
/// The integer counts thousandths, zigzag-coded, rather than being the score itself.
const THOUSANDTHS: u8 = 0b1000;
/// Four bits in the header and six further bytes.
const INTEGER_LIMIT: u64 = 1 << 52;

/// An item that is ready to be written.
pub(super) struct Encoded<'a> {
    header: u8,
    rest: u64,
    member: &'a [u8],
}

impl<'a> Encoded<'a> {
    #[inline]
    pub fn new(Scored { score, member }: Scored<'a>) -> Self {
        let integer = |number: u64, flag: u8| {
            let rest = number >> 4;
            let width = (u64::BITS - rest.leading_zeros()).div_ceil(8) as u8;
            Self { header: (number << 4) as u8 | flag | width, rest, member }
        };
        let whole = score as u64;
        if whole < INTEGER_LIMIT && (whole as f64).to_bits() == score.to_bits() {
            return integer(whole, 0);
        }
        let thousandths = (score * 1000.0 + 0.5f64.copysign(score)) as i64;
        let zigzag = ((thousandths << 1) ^ (thousandths >> 63)) as u64;
        if zigzag < INTEGER_LIMIT && from_thousandths(zigzag).to_bits() == score.to_bits() {
            return integer(zigzag, THOUSANDTHS);
        }
        Self { header: RAW, rest: score.to_bits(), member }
    }

    #[inline]
    pub fn size(&self) -> usize {
        1 + varint::len(self.member.len() as u64) + score_width(self.header) + self.member.len()
    }

    /// Fills `gap`, which has exactly [`Encoded::size`] bytes.
    #[inline]
    pub fn write(&self, gap: &mut [u8]) {
        gap[0] = self.header;
        let score_at = 1 + varint::write(&mut gap[1..], self.member.len() as u64);
        let width = score_width(self.header);
        match gap[score_at..].first_chunk_mut() {
            // The member then overwrites the excess.
            Some(word) => *word = self.rest.to_le_bytes(),
            None => gap[score_at..][..width].copy_from_slice(&self.rest.to_le_bytes()[..width]),
        }
        copy_short(&mut gap[score_at + width..], self.member);
    }
}

/// A record in place. The score is decoded only on request.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    header: u8,
    /// The rest of the score, and the member.
    body: &'a [u8],
    size: usize,
}

impl<'a> Record<'a> {
    /// Reads the record that `bytes` starts with.
    #[inline(always)]
    pub fn read(bytes: &'a [u8]) -> Self {
        let (member_len, body_at) = match bytes[1] {
            short @ 0..0x80 => (usize::from(short), 2),
            _ => long_member_len(bytes),
        };
        let header = bytes[0];
        let size = body_at + score_width(header) + member_len;
        Self { header, body: &bytes[body_at..size], size }
    }

    #[inline]
    pub fn size(self) -> usize {
        self.size
    }

    #[inline]
    pub fn member(self) -> &'a [u8] {
        &self.body[score_width(self.header)..]
    }

    #[inline]
    pub fn score(self) -> f64 {
        let word = match self.body.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => self.body.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let width = self.header & WIDTH_BITS;
        if width == RAW {
            return f64::from_bits(word);
        }
        let number = (word & ((1 << (8 * width)) - 1)) << 4 | u64::from(self.header >> 4);
        if self.header & THOUSANDTHS == 0 { number as i64 as f64 } else { from_thousandths(number) }
    }

    #[inline]
    pub fn item(self) -> Scored<'a> {
        Scored { score: self.score(), member: self.member() }
    }
}

/// The records that a slice consists of.
#[derive(Clone, Default)]
pub(super) struct Records<'a>(pub &'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        if self.0.is_empty() {
            return None;
        }
        let record = Record::read(self.0);
        self.0 = &self.0[record.size..];
        Some(record)
    }
}

#[cold]
fn long_member_len(record: &[u8]) -> (usize, usize) {
    let (len, width) = varint::read(&record[1..]);
    (len as usize, 1 + width)
}

#[inline]
fn score_width(header: u8) -> usize {
    let width = usize::from(header & WIDTH_BITS);
    width + (width + 1) / 8
}

#[inline]
fn from_thousandths(zigzag: u64) -> f64 {
    ((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)) as f64 / 1000.0
}
