//! The numbers and strings that records are made of.

use crate::error::{Problem, Result};
use crate::format::length;
use crate::lzf;
use crate::packed::signed;

/// What the first bytes of a string say of the rest.
pub enum Spelling {
    Plain { len: usize },
    Integer { width: usize },
    Compressed { stored_len: usize, len: usize },
}

/// Bytes in memory, or on their way from a file or a socket.
pub trait Source {
    /// `len` may be corrupt, so it must not size an allocation.
    fn take(&mut self, len: usize) -> Result<&[u8]>;

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("that many were taken"))
    }

    #[inline]
    fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    #[inline]
    fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    fn time(&mut self) -> Result<i64> {
        self.array().map(i64::from_le_bytes)
    }

    #[inline]
    fn number(&mut self) -> Result<u64> {
        let first = self.byte()?;
        self.number_from(first)
    }

    #[inline]
    fn number_from(&mut self, first: u8) -> Result<u64> {
        match first {
            0x00..0x40 => Ok(first.into()),
            0x40..0x80 => Ok(u16::from_be_bytes([first - 0x40, self.byte()?]).into()),
            length::U32 => Ok(u32::from_be_bytes(self.array()?).into()),
            length::U64 => self.array().map(u64::from_be_bytes),
            _ => Err(Problem::Damaged("a length has an unknown form")),
        }
    }

    #[inline]
    fn spelling(&mut self) -> Result<Spelling> {
        let size = |number| usize::try_from(number).unwrap_or(usize::MAX);
        Ok(match self.byte()? {
            length::STRING_I8 => Spelling::Integer { width: 1 },
            length::STRING_I16 => Spelling::Integer { width: 2 },
            length::STRING_I32 => Spelling::Integer { width: 4 },
            length::STRING_LZF => {
                Spelling::Compressed { stored_len: size(self.number()?), len: size(self.number()?) }
            }
            first => Spelling::Plain { len: size(self.number_from(first)?) },
        })
    }
}

pub struct Cursor<'a> {
    rest: &'a [u8],
    whole_len: usize,
}

impl Source for Cursor<'_> {
    #[inline]
    fn take(&mut self, len: usize) -> Result<&[u8]> {
        self.slice(len)
    }
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, whole_len: bytes.len() }
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// How many bytes are left.
    #[inline]
    pub fn len(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub fn position(&self) -> usize {
        self.whole_len - self.rest.len()
    }

    #[inline]
    pub fn slice(&mut self, len: usize) -> Result<&'a [u8]> {
        // `ok_or` would call the unused error's destructor each time.
        let Some(slice) = self.rest.split_off(..len) else { return Err(Problem::Truncated) };
        Ok(slice)
    }

    /// A string, which is spelled out in `buffer` unless the input has it as it is.
    #[inline]
    pub fn string<'b>(&mut self, buffer: &'b mut Vec<u8>) -> Result<&'b [u8]>
    where
        'a: 'b,
    {
        buffer.clear();
        match self.spelling()? {
            Spelling::Plain { len } => self.slice(len),
            spelling => self.spell_out(spelling, buffer).map(|()| &buffer[..]),
        }
    }

    #[inline]
    pub fn append_string(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let spelling = self.spelling()?;
        self.spell_out(spelling, out)
    }

    pub fn owned_string(&mut self) -> Result<Vec<u8>> {
        let mut string = Vec::new();
        self.append_string(&mut string).map(|()| string)
    }

    #[inline]
    fn spell_out(&mut self, spelling: Spelling, out: &mut Vec<u8>) -> Result<()> {
        match spelling {
            Spelling::Plain { len } => resp::append_short(out, self.slice(len)?),
            Spelling::Integer { width } => {
                let integer = signed(self.slice(width)?);
                out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
            }
            Spelling::Compressed { stored_len, len } => {
                lzf::decompress(self.slice(stored_len)?, len, out)?;
            }
        }
        Ok(())
    }
}
