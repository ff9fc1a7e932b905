//! Strings as arrays of bits, in which bit 0 is the highest bit of the first byte. A string reads
//! as if endless zeros followed it.

use std::ops::Range;

use multiversion::multiversion;

#[inline]
pub fn get(bytes: &[u8], bit: u64) -> bool {
    bytes.get(byte_of(bit)).is_some_and(|byte| byte & mask_of(bit) != 0)
}

/// The bit must be inside `bytes`.
#[inline]
pub fn flip(bytes: &mut [u8], bit: u64) {
    bytes[byte_of(bit)] ^= mask_of(bit);
}

/// How many bytes hold the bits before `end`.
#[inline]
pub fn bytes_for(end: u64) -> usize {
    end.div_ceil(8) as usize
}

/// The number of ones among some bits, which must be inside `bytes`.
pub fn count_ones(bytes: &[u8], bits: Range<u64>) -> u64 {
    if bits.is_empty() {
        return 0;
    }
    let touched = &bytes[byte_of(bits.start)..bytes_for(bits.end)];
    let (before, after) = (!from_mask(bits.start), !until_mask(bits.end));
    let outside =
        (touched[0] & before).count_ones() + (touched[touched.len() - 1] & after).count_ones();
    count_all_ones(touched) - u64::from(outside)
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512vpopcntdq+popcnt", "x86_64+avx2+popcnt"))]
fn count_all_ones(bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks();
    let in_words = words.iter().map(|&word| u64::from(u64::from_ne_bytes(word).count_ones()));
    in_words.sum::<u64>() + tail.iter().map(|byte| u64::from(byte.count_ones())).sum::<u64>()
}

/// The first of some bits, which must be inside `bytes`, that equals `value`.
pub fn find(bytes: &[u8], bits: Range<u64>, value: bool) -> Option<u64> {
    if bits.is_empty() {
        return None;
    }
    let barren = if value { 0 } else { u8::MAX };
    let mut at = byte_of(bits.start);
    let mut hits = (bytes[at] ^ barren) & from_mask(bits.start);
    if hits == 0 {
        at += 1 + first_other_than(&bytes[at + 1..bytes_for(bits.end)], barren)?;
        hits = bytes[at] ^ barren;
    }
    Some(at as u64 * 8 + u64::from(hits.leading_zeros())).filter(|&bit| bit < bits.end)
}

#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn first_other_than(bytes: &[u8], barren: u8) -> Option<usize> {
    const BLOCK: usize = 256;
    let is_barren = |block: &[u8]| block.iter().fold(0, |any, byte| any | (byte ^ barren)) == 0;
    let blocks = bytes.as_chunks::<BLOCK>().0.iter().take_while(|block| is_barren(*block));
    let mut at = blocks.count() * BLOCK;
    at += bytes[at..].as_chunks().0.iter().take_while(|&&word| word == [barren; 8]).count() * 8;
    Some(at + bytes[at..].iter().position(|&byte| byte != barren)?)
}

/// An integer of 1 to 64 bits at any bit offset, highest bit first.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub offset: u64,
    pub width: u32,
    pub is_signed: bool,
}

impl Field {
    pub fn end(self) -> u64 {
        self.offset + u64::from(self.width)
    }

    pub fn min(self) -> i128 {
        if self.is_signed { -(1 << (self.width - 1)) } else { 0 }
    }

    pub fn max(self) -> i128 {
        self.min() + (1 << self.width) - 1
    }

    /// The value that has the same low bits as `number`.
    #[inline]
    pub fn wrap(self, number: i128) -> i64 {
        let spare = 64 - self.width;
        let top = (number as i64) << spare;
        if self.is_signed { top >> spare } else { (top as u64 >> spare) as i64 }
    }

    #[inline]
    pub fn get(self, bytes: &[u8]) -> i64 {
        self.wrap((self.window(bytes) >> self.shift()) as i128)
    }

    /// Stores the low bits of `value`. The field must be inside `bytes`.
    #[inline]
    pub fn set(self, bytes: &mut [u8], value: i64) {
        let mask = ((1 << self.width) - 1) << self.shift();
        let window = self.window(bytes) & !mask | (value as u128) << self.shift() & mask;
        let touched = &mut bytes[byte_of(self.offset)..bytes_for(self.end())];
        touched.iter_mut().zip(window.to_be_bytes()).for_each(|(byte, new)| *byte = new);
    }

    /// Sixteen bytes, from the field's first.
    #[inline]
    fn window(self, bytes: &[u8]) -> u128 {
        let from = bytes.get(byte_of(self.offset)..).unwrap_or_default();
        u128::from_be_bytes(from.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 16];
            padded[..from.len()].copy_from_slice(from);
            padded
        }))
    }

    #[inline]
    fn shift(self) -> u32 {
        128 - (self.offset % 8) as u32 - self.width
    }
}

/// Which bits of the sources reach the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    And,
    Or,
    Xor,
    /// Those not in the first.
    Not,
    /// Those in the first and in none of the others.
    Diff,
    /// Those not in the first but in some other.
    Diff1,
    /// Those in the first and in some other.
    AndOr,
    /// Those in exactly one.
    One,
}

/// Fills `result`, which starts as zeros and is as long as the longest source.
#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
pub fn combine(operation: Operation, first: &[u8], others: &[&[u8]], result: &mut [u8]) {
    // A block at a time, so that the result stays in the fastest cache.
    const BLOCK: usize = 4096;
    let mut others = others.iter().copied().collect::<smallvec::SmallVec<[&[u8]; 8]>>();
    for (nth, block) in result.chunks_mut(BLOCK).enumerate() {
        let start = nth * BLOCK;
        let first = first.get(start..).unwrap_or_default();
        let others_here = others.iter().map(|other| &other[start..]);
        match operation {
            Operation::Not => fold(block, first, |_, source| !source),
            Operation::And => {
                let len = others_here.clone().fold(block.len(), |len, other| other.len().min(len));
                fold(&mut block[..len], first, |_, source| source);
                others_here.for_each(|other| fold(block, other, |a, b| a & b));
            }
            Operation::Or => {
                others_here.chain([first]).for_each(|it| fold(block, it, |a, b| a | b))
            }
            Operation::Xor => {
                others_here.chain([first]).for_each(|it| fold(block, it, |a, b| a ^ b))
            }
            Operation::Diff | Operation::Diff1 | Operation::AndOr => {
                others_here.for_each(|other| fold(block, other, |a, b| a | b));
                match operation {
                    Operation::Diff => fold(block, first, |rest, first| first & !rest),
                    Operation::Diff1 => fold(block, first, |rest, first| rest & !first),
                    _ => fold(block, first, |rest, first| rest & first),
                }
                if operation != Operation::Diff1 {
                    block.get_mut(first.len()..).unwrap_or_default().fill(0);
                }
            }
            Operation::One => {
                let mut twice = [0; BLOCK];
                for source in others_here.chain([first]) {
                    for ((once, twice), source) in block.iter_mut().zip(&mut twice).zip(source) {
                        *twice |= *once & source;
                        *once |= source;
                    }
                }
                fold(block, &twice, |once, twice| once & !twice);
            }
        }
        // Sources that have ended are dropped, or many short ones would be met for every block.
        let count = others.len();
        others.retain(|other| other.len() > start + BLOCK);
        if operation == Operation::And && others.len() < count {
            return;
        }
    }
}

#[inline(always)]
fn fold(block: &mut [u8], source: &[u8], step: impl Fn(u8, u8) -> u8) {
    block.iter_mut().zip(source).for_each(|(byte, &source)| *byte = step(*byte, source));
}

#[inline]
fn byte_of(bit: u64) -> usize {
    (bit / 8) as usize
}

#[inline]
fn mask_of(bit: u64) -> u8 {
    0x80 >> (bit % 8)
}

/// In the byte of bit `start`, that bit and the later ones.
#[inline]
fn from_mask(start: u64) -> u8 {
    u8::MAX >> (start % 8)
}

/// In the byte of the bit before `end`, that bit and the earlier ones.
#[inline]
fn until_mask(end: u64) -> u8 {
    u8::MAX << (end.wrapping_neg() % 8)
}
