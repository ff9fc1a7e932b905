//! The protocol's notations: `[int]`, `[string]`, `[bytes]` and the rest.

use bytes::BufMut;

use crate::error::{Error, Result};

/// Reads from the front of a slice, and borrows what it returns.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(truncated)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(truncated)?;
        self.0 = rest;
        Ok(*first)
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn short(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn int(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn long(&mut self) -> Result<i64> {
        self.array().map(i64::from_be_bytes)
    }

    pub fn short_bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.short()?;
        self.take(len.into())
    }

    /// A negative length stands for null.
    pub fn bytes(&mut self) -> Result<Option<&'a [u8]>> {
        usize::try_from(self.int()?).ok().map(|len| self.take(len)).transpose()
    }

    pub fn string(&mut self) -> Result<&'a str> {
        text(self.short_bytes()?)
    }

    pub fn long_string(&mut self) -> Result<&'a str> {
        text(self.bytes()?.ok_or_else(truncated)?)
    }

    /// Cassandra's `[unsigned vint]`: the first byte's leading ones count the bytes after it.
    #[inline]
    pub fn vint(&mut self) -> Result<u64> {
        let first = self.byte()?;
        if first < 0x80 {
            return Ok(first.into());
        }
        let extra = first.leading_ones();
        let high = u64::from(first) & (0xff >> extra);
        Ok(self.take(extra as usize)?.iter().fold(high, |n, &byte| n << 8 | u64::from(byte)))
    }

    pub fn signed_vint(&mut self) -> Result<i64> {
        self.vint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    #[inline]
    pub fn vint_bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.vint()?;
        self.take(usize::try_from(len).unwrap_or(usize::MAX))
    }
}

#[cold]
fn truncated() -> Error {
    Error::Protocol("Not enough bytes: the message ends inside a value".into())
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::Protocol("Cannot decode string as UTF8".into()))
}

/// Appends the notations that [`BufMut`] lacks.
pub trait Writer {
    /// Cuts a text that is too long, as an error that quotes its input may be.
    fn string(&mut self, text: &str);
    fn short_bytes(&mut self, bytes: &[u8]);
    fn bytes(&mut self, bytes: Option<&[u8]>);
    fn vint(&mut self, n: u64);
    fn signed_vint(&mut self, n: i64);
    fn vint_bytes(&mut self, bytes: &[u8]);
    /// Overwrites an `[int]` that was written before its value was known.
    fn patch_int(&mut self, at: usize, n: usize);
}

impl Writer for Vec<u8> {
    fn string(&mut self, text: &str) {
        self.short_bytes(&text.as_bytes()[..text.floor_char_boundary(u16::MAX.into())]);
    }

    fn short_bytes(&mut self, bytes: &[u8]) {
        self.put_u16(bytes.len() as u16);
        self.extend_from_slice(bytes);
    }

    #[inline]
    fn bytes(&mut self, bytes: Option<&[u8]>) {
        self.extend_from_slice(&bytes.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
        self.extend_from_slice(bytes.unwrap_or_default());
    }

    #[inline]
    fn vint(&mut self, n: u64) {
        if n < 0x80 {
            return self.push(n as u8);
        }
        let extra = (n.ilog2() / 7).min(8) as usize;
        let high = n.checked_shr(8 * extra as u32).unwrap_or(0) as u8;
        self.push(high | !(0xff_u16 >> extra) as u8);
        self.extend_from_slice(&n.to_be_bytes()[8 - extra..]);
    }

    fn signed_vint(&mut self, n: i64) {
        self.vint((n << 1 ^ n >> 63) as u64);
    }

    fn vint_bytes(&mut self, bytes: &[u8]) {
        self.vint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    fn patch_int(&mut self, at: usize, n: usize) {
        self[at..at + 4].copy_from_slice(&(n as i32).to_be_bytes());
    }
}
