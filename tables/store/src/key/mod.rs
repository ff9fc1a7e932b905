//! Keys whose bytes sort as their parts do.
//!
//! No encoded part is a prefix of another of its type. So parts can follow each other, and
//! inverting a part's bytes reverses its order.

mod decimal;
mod range;
mod read;
mod token;

use std::borrow::Borrow;
use std::ops::Deref;

use smallvec::SmallVec;

pub use decimal::{Decimal, OwnedDecimal};
pub use range::{Direction, Range};
pub use read::{KeyReader, partition_len};
pub use token::token;

/// In a string, a zero byte is followed by one of these.
const END: u8 = 0x01;
const LITERAL_ZERO: u8 = 0xff;
const SIGN: u64 = 1 << 63;

/// A key being built, part by part.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyBuf(SmallVec<[u8; 64]>);

impl KeyBuf {
    /// A key without a token: its table is ordered by the parts alone.
    pub fn new() -> Self {
        Self::default()
    }

    /// The token and the partition key. What is added after them is the sort key.
    pub fn partition(partition_key: &[u8]) -> Self {
        let mut key = Self::new();
        key.int(token(partition_key)).bytes(partition_key);
        key
    }

    /// Bytes as they are, which is sound for the last part or one of fixed length.
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn byte(&mut self, byte: u8) -> &mut Self {
        self.0.push(byte);
        self
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes_prefix(bytes).raw(&[0, END])
    }

    /// What the encodings of all strings that begin with `bytes` begin with.
    pub fn bytes_prefix(&mut self, mut bytes: &[u8]) -> &mut Self {
        while let Some(zero) = memchr::memchr(0, bytes) {
            self.raw(&bytes[..=zero]).byte(LITERAL_ZERO);
            bytes = &bytes[zero + 1..];
        }
        self.raw(bytes)
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    pub fn int(&mut self, number: i64) -> &mut Self {
        self.raw(&(number as u64 ^ SIGN).to_be_bytes())
    }

    /// -0.0 comes before 0.0. All NaNs are equal, and come last.
    pub fn float(&mut self, number: f64) -> &mut Self {
        let bits = if number.is_nan() { 0x7ff8 << 48 } else { number.to_bits() };
        self.raw(&(if bits & SIGN == 0 { bits | SIGN } else { !bits }).to_be_bytes())
    }

    /// The parts that `write` adds sort in reverse.
    pub fn descending(&mut self, write: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.0.len();
        write(self);
        self.0.iter_mut().skip(start).for_each(|byte| *byte = !*byte);
        self
    }

    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl Deref for KeyBuf {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for KeyBuf {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for KeyBuf {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl From<&[u8]> for KeyBuf {
    fn from(bytes: &[u8]) -> Self {
        Self(SmallVec::from_slice(bytes))
    }
}
