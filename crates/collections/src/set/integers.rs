//! The packed form of a set of integers: sorted, and all as wide as the widest.
//!
//! The bytes are a zero, with which no list of members starts; the width; and the integers, little
//! end first.

use std::cmp::Ordering;

use crate::Splice;

#[derive(Clone, Copy)]
pub(super) struct Integers<'a> {
    bytes: &'a [u8],
    width: usize,
    len: usize,
}

const HEADER: usize = 2;

impl<'a> Integers<'a> {
    /// `None` if the bytes are a list of members. An empty set is one of integers.
    #[inline]
    pub fn new(packed: &'a [u8]) -> Option<Self> {
        match *packed {
            [] => Some(Self { bytes: &[], width: 1, len: 0 }),
            [0, width, ref bytes @ ..] => {
                Some(Self { bytes, width: width.into(), len: bytes.len() / usize::from(width) })
            }
            _ => None,
        }
    }

    pub fn len(self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(self, index: usize) -> i64 {
        let bytes = &self.bytes[index * self.width..];
        // Loading a whole word is faster than loading exactly, wherever there is a word to load.
        let word = match bytes.first_chunk() {
            Some(word) => i64::from_le_bytes(*word),
            None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | i64::from(byte)),
        };
        let unused_bits = 64 - 8 * self.width;
        word << unused_bits >> unused_bits
    }

    pub fn iter(self) -> impl Iterator<Item = i64> {
        (0..self.len).map(move |index| self.get(index))
    }

    /// The integer's index, or else the index that it would get.
    #[inline]
    pub fn search(self, integer: i64) -> Result<usize, usize> {
        if self.len == 0 {
            return Err(0);
        }
        let (mut base, mut size) = (0, self.len);
        while size > 1 {
            let middle = base + size / 2;
            base = std::hint::select_unpredictable(self.get(middle) > integer, base, middle);
            size -= size / 2;
        }
        match self.get(base).cmp(&integer) {
            Ordering::Equal => Ok(base),
            Ordering::Less => Err(base + 1),
            Ordering::Greater => Err(base),
        }
    }
}

/// Fills empty bytes with distinct integers, which are in order.
pub(super) fn assign(packed: &mut impl Splice, sorted: &[i64]) {
    let Some((&least, &most)) = sorted.first().zip(sorted.last()) else { return };
    let width = width_for(least).max(width_for(most));
    let (header, rest) = packed.splice(0..0, HEADER + sorted.len() * width).split_at_mut(HEADER);
    header.copy_from_slice(&[0, width as u8]);
    for (bytes, integer) in rest.chunks_exact_mut(width).zip(sorted) {
        bytes.iter_mut().zip(integer.to_le_bytes()).for_each(|(to, byte)| *to = byte);
    }
}

pub(super) fn insert(packed: &mut impl Splice, index: usize, integer: i64) {
    let needed = width_for(integer);
    if packed.is_empty() {
        packed.append_bytes(&[0, needed as u8]);
    } else if needed > width_of(packed) {
        widen(packed, needed);
    }
    let width = width_of(packed);
    let at = HEADER + index * width;
    packed.replace(at..at, &integer.to_le_bytes()[..width]);
}

pub(super) fn remove(packed: &mut impl Splice, index: usize) {
    let width = width_of(packed);
    let at = HEADER + index * width;
    let is_only = packed.len() == HEADER + width;
    packed.splice(if is_only { 0 } else { at }..at + width, 0);
}

fn width_for(integer: i64) -> usize {
    let significant_bits = 65 - (integer ^ integer >> 63).leading_zeros();
    significant_bits.div_ceil(8) as usize
}

fn width_of(packed: &[u8]) -> usize {
    packed[1].into()
}

fn widen(packed: &mut impl Splice, width: usize) {
    let mut wide = vec![0, width as u8];
    for integer in Integers::new(packed).into_iter().flat_map(Integers::iter) {
        wide.extend_from_slice(&integer.to_le_bytes()[..width]);
    }
    packed.replace(0..packed.len(), &wide);
}
