//! The numbers and strings that records are made of.

use std::{io, mem};

use resp::parse_i64;

use super::{Drain, PIECE};
use crate::format::{length, opcode};
use crate::lzf::Compressor;
use crate::packed::listpack::Builder;

/// Shorter strings are never compressed.
const MIN_COMPRESSED: usize = 21;
/// What compression must save, to pay for the longer header.
const MIN_GAIN: usize = 4;
/// A longer string is compressed twice, first to learn the size, rather than held in memory.
const MAX_COMPRESSED_AT_ONCE: usize = 4 << 20;

/// What one value leaves for the next to reuse.
pub struct Scratch {
    compresses: bool,
    compressor: Compressor,
    /// How many strings in a row have not been made smaller.
    failures: usize,
    listpack: Builder,
}

impl Scratch {
    pub fn new(compresses: bool) -> Self {
        let (compressor, listpack) = Default::default();
        Self { compresses, compressor, listpack, failures: 0 }
    }
}

pub struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    drain: Drain<'a>,
    drain_at: usize,
    scratch: &'a mut Scratch,
}

impl<'a> Encoder<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, drain: Drain<'a>, scratch: &'a mut Scratch) -> Self {
        Self { drain_at: out.len() + PIECE, out, drain, scratch }
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) {
        self.out.push(byte);
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.out.extend_from_slice(bytes);
    }

    #[inline]
    pub fn time(&mut self, unix_ms: i64) {
        self.raw(&unix_ms.to_le_bytes());
    }

    #[inline]
    pub fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    #[inline]
    pub fn number(&mut self, number: u64) {
        match number {
            0..0x40 => self.byte(number as u8),
            0x40..0x4000 => self.raw(&(number as u16 | 0x4000).to_be_bytes()),
            0x4000..=0xFFFF_FFFF => self.marked(length::U32, &(number as u32).to_be_bytes()),
            _ => self.marked(length::U64, &number.to_be_bytes()),
        }
    }

    pub fn aux(&mut self, name: &[u8], value: &[u8]) -> io::Result<()> {
        self.byte(opcode::AUX);
        self.string(name)?;
        self.string(value)
    }

    #[inline]
    pub fn string(&mut self, string: &[u8]) -> io::Result<()> {
        if string.len() < MIN_COMPRESSED {
            match parse_i64(string).and_then(|integer| i32::try_from(integer).ok()) {
                Some(integer) => self.integer_string(integer),
                None => self.marked(string.len() as u8, string),
            }
            return self.pause();
        }
        if self.scratch.compresses && self.compressed_string(string)? {
            return Ok(());
        }
        self.count(string.len());
        string.chunks(PIECE).try_for_each(|piece| {
            self.raw(piece);
            self.pause()
        })
    }

    /// A string that holds the listpack that `fill` builds.
    pub fn listpack(&mut self, fill: impl FnOnce(&mut Builder)) -> io::Result<()> {
        let mut builder = mem::take(&mut self.scratch.listpack);
        builder.start();
        fill(&mut builder);
        let written = self.string(builder.finish());
        self.scratch.listpack = builder;
        written
    }

    /// Calls the drain if a piece is full. Writing a string does so too.
    #[inline]
    pub fn pause(&mut self) -> io::Result<()> {
        if self.out.len() >= self.drain_at {
            (self.drain)(self.out)?;
            self.drain_at = self.out.len() + PIECE;
        }
        Ok(())
    }

    #[inline]
    fn marked(&mut self, mark: u8, bytes: &[u8]) {
        resp::append_between(self.out, [mark], bytes, []);
    }

    fn integer_string(&mut self, integer: i32) {
        let (mark, width) = match integer {
            -0x80..0x80 => (length::STRING_I8, 1),
            -0x8000..0x8000 => (length::STRING_I16, 2),
            _ => (length::STRING_I32, 4),
        };
        self.marked(mark, &integer.to_le_bytes()[..width]);
    }

    /// Writes nothing, and says so, if the string does not shrink.
    fn compressed_string(&mut self, string: &[u8]) -> io::Result<bool> {
        // Where short strings never shrink, only some are tried, until one does.
        self.scratch.failures += 1;
        let failures = self.scratch.failures;
        if string.len() < 256 && failures > 256 && !failures.is_multiple_of(16) {
            return Ok(false);
        }
        let is_at_once = string.len() <= MAX_COMPRESSED_AT_ONCE;
        let pieces = string.chunks(if is_at_once { string.len() } else { 4 * PIECE });
        let mut len = 0;
        for piece in pieces.clone() {
            self.scratch.compressor.compress(piece);
            len += self.scratch.compressor.output().len();
            if !is_at_once {
                // Nothing is written yet, but the caller has other work that cannot wait.
                (self.drain)(self.out)?;
            }
        }
        if len + MIN_GAIN > string.len() {
            return Ok(false);
        }
        self.scratch.failures = 0;
        self.byte(length::STRING_LZF);
        self.count(len);
        self.count(string.len());
        for piece in pieces {
            if !is_at_once {
                self.scratch.compressor.compress(piece);
            }
            self.out.extend_from_slice(self.scratch.compressor.output());
            self.pause()?;
        }
        Ok(true)
    }
}
