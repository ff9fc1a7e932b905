//! Reads binary formats without ever running past their end.

use anyhow::{Context, Result, bail};

#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).context("the message ends early")
    }

    pub fn u8(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// An unsigned little-endian number of up to 8 bytes.
    pub fn little(&mut self, len: usize) -> Result<u64> {
        Ok(self.take(len)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    /// An unsigned big-endian number of up to 8 bytes.
    pub fn big(&mut self, len: usize) -> Result<u64> {
        Ok(self.take(len)?.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    pub fn i16(&mut self) -> Result<i16> {
        Ok(self.big(2)? as i16)
    }

    pub fn i32(&mut self) -> Result<i32> {
        Ok(self.big(4)? as i32)
    }

    pub fn i64(&mut self) -> Result<i64> {
        Ok(self.big(8)? as i64)
    }

    /// Bytes after a length that was just read. A negative length means null.
    pub fn nullable(&mut self, len: i64) -> Result<Option<&'a [u8]>> {
        usize::try_from(len).ok().map(|len| self.take(len)).transpose()
    }

    /// Bytes after their 32-bit length, as PostgreSQL and Kafka send them.
    pub fn sized(&mut self) -> Result<Option<&'a [u8]>> {
        let len = self.i32()?;
        self.nullable(len.into())
    }

    pub fn zero_ended(&mut self) -> Result<&'a str> {
        let len = self.0.iter().position(|&byte| byte == 0).context("a name has no end")?;
        Ok(str::from_utf8(&self.take(len + 1)?[..len])?)
    }

    /// MySQL's length-encoded integer.
    pub fn packed(&mut self) -> Result<u64> {
        match self.u8()? {
            0xfc => self.little(2),
            0xfd => self.little(3),
            0xfe => self.little(8),
            byte => Ok(byte.into()),
        }
    }

    /// Kafka's zigzag varint.
    pub fn varint(&mut self) -> Result<i64> {
        let mut zigzag = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.u8()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        bail!("a varint is too long")
    }
}
