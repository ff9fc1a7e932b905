//! The fields of the store's own records: variable-length integers and counted bytes.

use crate::{Error, Result};

pub(crate) trait Fields {
    fn number(&mut self, number: u64) -> &mut Self;
    fn counted(&mut self, bytes: &[u8]) -> &mut Self;
    fn optional(&mut self, bytes: Option<&[u8]>) -> &mut Self;
}

impl Fields for Vec<u8> {
    fn number(&mut self, mut number: u64) -> &mut Self {
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
        self
    }

    fn counted(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as u64).extend_from_slice(bytes);
        self
    }

    fn optional(&mut self, bytes: Option<&[u8]>) -> &mut Self {
        self.number(bytes.map_or(0, |bytes| bytes.len() as u64 + 1));
        self.extend_from_slice(bytes.unwrap_or_default());
        self
    }
}

/// Reads what [`Fields`] wrote. The field is what is left.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        let taken = usize::try_from(len).ok().and_then(|len| self.0.split_off(..len));
        taken.ok_or_else(|| Error::damaged("a record ends early"))
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N as u64)?.try_into().expect("`take` gives the length that was asked for"))
    }

    pub fn number(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Error::damaged("a number does not end"))
    }

    pub fn flag(&mut self) -> Result<bool> {
        Ok(self.number()? != 0)
    }

    pub fn counted(&mut self) -> Result<&'a [u8]> {
        let len = self.number()?;
        self.take(len)
    }

    pub fn optional(&mut self) -> Result<Option<&'a [u8]>> {
        self.number()?.checked_sub(1).map(|len| self.take(len)).transpose()
    }

    pub fn text(&mut self) -> Result<&'a str> {
        text(self.counted()?)
    }
}

pub(crate) fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::damaged("a name is not UTF-8"))
}
