//! HyperLogLog sketches, which are strings in Redis's format.
//!
//! A 16-byte header (`HYLL`, the encoding, three spare bytes, and the last count in little-endian
//! order, whose top bit says that it is stale) is followed by 16,384 registers, sparse or dense.
//! Clients can write any bytes into a string, so nothing here trusts them.

mod dense;
mod estimate;
mod self_test;
mod sparse;

use std::ops::Range;

pub use self_test::{SelfTestFailure, self_test};

use crate::Splice;

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
/// The hash bits that are left for the run of zeros.
const RUN_BITS: u32 = 64 - INDEX_BITS;

const HEADER: usize = 16;
const ENCODING_AT: usize = 4;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const CACHED_COUNT: Range<usize> = 8..HEADER;
const STALE: u8 = 0x80;

/// A new sketch, sparse and with a stale count.
pub const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x7f\xff";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    /// The header or the length is wrong.
    NotASketch,
    /// The sparse runs do not add up to the number of registers.
    Corrupt,
}

/// A string with a valid header.
#[derive(Clone, Copy)]
pub struct Sketch<'a>(&'a [u8]);

impl<'a> Sketch<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Result<Self, Invalid> {
        match bytes {
            [b'H', b'Y', b'L', b'L', DENSE, ..] if bytes.len() == HEADER + dense::BYTES => {}
            [b'H', b'Y', b'L', b'L', SPARSE, ..] if bytes.len() >= HEADER => {}
            _ => return Err(Invalid::NotASketch),
        }
        Ok(Self(bytes))
    }

    #[inline]
    pub fn is_dense(self) -> bool {
        self.0[ENCODING_AT] == DENSE
    }

    #[inline]
    pub fn cached_count(self) -> Option<i64> {
        let count = i64::from_le_bytes(*self.0[CACHED_COUNT].first_chunk()?);
        (count >= 0).then_some(count)
    }

    /// Estimates the number of distinct elements afresh.
    pub fn count(self) -> Result<i64, Invalid> {
        if self.is_dense() {
            return Ok(Registers::of(self)?.count());
        }
        Ok(estimate::from_histogram(&sparse::histogram(self.body())?))
    }

    /// The runs of a sparse sketch, as PFDEBUG DECODE prints them.
    pub fn describe_runs(self) -> Option<String> {
        (!self.is_dense()).then(|| sparse::describe(self.body()))
    }

    #[inline]
    fn body(self) -> &'a [u8] {
        &self.0[HEADER..]
    }
}

/// A string with a valid header, to be changed.
pub struct SketchMut<'a, S> {
    bytes: &'a mut S,
    /// `hll-sparse-max-bytes`: a sparse sketch turns dense rather than grow past this.
    max_sparse_bytes: usize,
}

impl<'a, S: Splice> SketchMut<'a, S> {
    #[inline]
    pub fn new(bytes: &'a mut S, max_sparse_bytes: usize) -> Result<Self, Invalid> {
        Sketch::new(bytes)?;
        Ok(Self { bytes, max_sparse_bytes })
    }

    #[inline]
    pub fn view(&self) -> Sketch<'_> {
        Sketch(self.bytes)
    }

    /// Returns whether a register changed.
    #[inline]
    pub fn add(&mut self, element: &[u8]) -> Result<bool, Invalid> {
        let (index, value) = observe(element);
        let sketch = self.view();
        if sketch.is_dense() {
            if dense::get(sketch.body(), index) >= value {
                return Ok(false);
            }
            dense::set(&mut self.bytes[HEADER..], index, value);
        } else {
            match sparse::raise(self.bytes, index, value, self.max_sparse_bytes)? {
                sparse::Raise::Needless => return Ok(false),
                sparse::Raise::Done => {}
                sparse::Raise::DoesNotFit => {
                    self.make_dense()?;
                    dense::set(&mut self.bytes[HEADER..], index, value);
                }
            }
        }
        self.mark_stale();
        Ok(true)
    }

    pub fn cache_count(&mut self, count: i64) {
        self.bytes[CACHED_COUNT].copy_from_slice(&count.to_le_bytes());
    }

    /// Returns whether it was sparse.
    pub fn make_dense(&mut self) -> Result<bool, Invalid> {
        if self.view().is_dense() {
            return Ok(false);
        }
        let registers = Registers::of(self.view())?;
        dense::pack(&registers.0, self.dense_body());
        Ok(true)
    }

    /// Replaces the registers. The sketch stays sparse if it may, and if the union is only of
    /// sparse sketches.
    pub fn assign(&mut self, union: &Union) {
        let len = self.bytes.len();
        let unpacked = union.sparse.as_deref().unwrap_or(&NO_REGISTERS);
        let runs = union.dense.is_empty().then(|| sparse::encode(&unpacked.0));
        match runs.filter(|runs| HEADER + runs.len() <= self.max_sparse_bytes.max(len)) {
            Some(runs) => {
                self.bytes.splice(HEADER..len, runs.len()).copy_from_slice(&runs);
                self.bytes[ENCODING_AT] = SPARSE;
            }
            None if union.dense.is_empty() => dense::pack(&unpacked.0, self.dense_body()),
            None if union.sparse.is_some() => {
                dense::pack(&unpacked.0, self.dense_body());
                dense::raise(&mut self.bytes[HEADER..], &union.dense);
            }
            None => self.dense_body().copy_from_slice(&union.dense),
        }
        self.mark_stale();
    }

    /// Takes the dense form, for the caller to fill.
    fn dense_body(&mut self) -> &mut [u8] {
        let len = self.bytes.len();
        self.bytes[ENCODING_AT] = DENSE;
        self.bytes.splice(HEADER..len, dense::BYTES)
    }

    #[inline]
    fn mark_stale(&mut self) {
        self.bytes[HEADER - 1] |= STALE;
    }
}

/// A sketch's registers, at a byte each.
pub struct Registers([u8; REGISTERS]);

static NO_REGISTERS: Registers = Registers([0; REGISTERS]);

impl Default for Registers {
    #[inline]
    fn default() -> Self {
        Self([0; REGISTERS])
    }
}

impl Registers {
    #[inline]
    pub fn of(sketch: Sketch) -> Result<Self, Invalid> {
        let mut registers = Self::default();
        match sketch.is_dense() {
            true => dense::merge_into(sketch.body(), &mut registers.0),
            false => sparse::merge_into(sketch.body(), &mut registers.0)?,
        }
        Ok(registers)
    }

    pub fn count(&self) -> i64 {
        estimate::from_registers(&self.0)
    }

    pub fn values(&self) -> &[u8] {
        &self.0
    }
}

/// The union of some sketches. Each form is merged in the way that is quickest for it.
#[derive(Default)]
pub struct Union {
    sparse: Option<Box<Registers>>,
    /// Packed, or empty if no sketch was dense.
    dense: Vec<u8>,
}

impl Union {
    pub fn merge(&mut self, sketch: Sketch) -> Result<(), Invalid> {
        if !sketch.is_dense() {
            sparse::merge_into(sketch.body(), &mut self.sparse.get_or_insert_default().0)?;
        } else if self.dense.is_empty() {
            self.dense = sketch.body().to_vec();
        } else {
            dense::raise(&mut self.dense, sketch.body());
        }
        Ok(())
    }

    pub fn count(&mut self) -> i64 {
        let registers = self.sparse.get_or_insert_default();
        dense::merge_into(&self.dense, &mut registers.0);
        registers.count()
    }
}

/// Where adding `element` looks in a string of `len` bytes, if that is a dense sketch's length.
#[inline]
pub(crate) fn register_offset(len: usize, element: &[u8]) -> Option<usize> {
    (len == HEADER + dense::BYTES).then(|| HEADER + observe(element).0 * 3 / 4)
}

/// The register that an element falls in, and the value that it offers for it.
#[inline]
fn observe(element: &[u8]) -> (usize, u8) {
    let hash = murmur64a(element);
    let zeros = (hash >> INDEX_BITS | 1 << RUN_BITS).trailing_zeros();
    (hash as usize % REGISTERS, zeros as u8 + 1)
}

/// Austin Appleby's MurmurHash64A, with the seed that the format fixes.
#[inline]
fn murmur64a(bytes: &[u8]) -> u64 {
    const SEED: u64 = 0xadc8_3b19;
    const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;
    let fold = |word: u64| word ^ word >> 47;
    let (words, tail) = bytes.as_chunks();
    let mut hash = SEED ^ (bytes.len() as u64).wrapping_mul(MULTIPLIER);
    for &word in words {
        let mixed = fold(u64::from_le_bytes(word).wrapping_mul(MULTIPLIER));
        hash = (hash ^ mixed.wrapping_mul(MULTIPLIER)).wrapping_mul(MULTIPLIER);
    }
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        hash = (hash ^ word).wrapping_mul(MULTIPLIER);
    }
    fold(fold(hash).wrapping_mul(MULTIPLIER))
}
