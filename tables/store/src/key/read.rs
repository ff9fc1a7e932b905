//! Reading a key's parts back.

use std::borrow::Cow;

use super::{Direction, END, LITERAL_ZERO, SIGN};
use crate::record::Reader;
use crate::{Error, Result};

/// Reads the parts that a [`super::KeyBuf`] wrote, in the same order.
#[derive(Clone)]
pub struct KeyReader<'a> {
    rest: &'a [u8],
    /// What each byte was inverted by.
    mask: u8,
}

impl<'a> KeyReader<'a> {
    pub fn new(key: &'a [u8]) -> Self {
        Self { rest: key, mask: 0 }
    }

    /// Says whether the next parts were written as descending ones.
    pub fn direction(&mut self, direction: Direction) -> &mut Self {
        self.mask = if direction == Direction::Backward { 0xff } else { 0 };
        self
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// The token and the partition key.
    pub fn partition(&mut self) -> Result<(i64, Cow<'a, [u8]>)> {
        Ok((self.int()?, self.bytes()?))
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut reader = Reader(self.rest);
        let array = reader.array()?.map(|byte| byte ^ self.mask);
        self.rest = reader.0;
        Ok(array)
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn int(&mut self) -> Result<i64> {
        Ok((u64::from_be_bytes(self.array()?) ^ SIGN) as i64)
    }

    pub fn float(&mut self) -> Result<f64> {
        let bits = u64::from_be_bytes(self.array()?);
        Ok(f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN }))
    }

    pub fn bytes(&mut self) -> Result<Cow<'a, [u8]>> {
        let malformed = || Error::damaged("a key holds a malformed string");
        let mut unescaped = Vec::new();
        loop {
            let zero = memchr::memchr(self.mask, self.rest).ok_or_else(malformed)?;
            let run = &self.rest[..zero];
            self.rest = &self.rest[zero + 1..];
            let escape = self.byte()?;
            if escape == END && self.mask == 0 && unescaped.is_empty() {
                return Ok(run.into());
            }
            unescaped.extend(run.iter().map(|byte| byte ^ self.mask));
            match escape {
                END => return Ok(unescaped.into()),
                LITERAL_ZERO => unescaped.push(0),
                _ => return Err(malformed()),
            }
        }
    }

    pub fn text(&mut self) -> Result<Cow<'a, str>> {
        match self.bytes()? {
            Cow::Borrowed(bytes) => crate::record::text(bytes).map(Cow::Borrowed),
            Cow::Owned(bytes) => String::from_utf8(bytes).map(Cow::Owned).map_err(Error::damaged),
        }
    }
}

/// Where the sort key starts, in a key that [`super::KeyBuf::partition`] began.
pub fn partition_len(key: &[u8]) -> Result<usize> {
    let mut reader = KeyReader::new(key);
    reader.partition()?;
    Ok(key.len() - reader.rest.len())
}
