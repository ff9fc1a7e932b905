//! The bytes of one message in a block.
//!
//! A record is `header | ms | seq | fields | trailer`, with every number a varint. The header holds
//! two flags and the size of the middle three parts; the trailer repeats that size backward, to
//! walk either way. The ID is relative to the block's first. The fields are only the values if the
//! names are the block's, and otherwise a count, the names and then the values. Each name or
//! value is its length and its bytes.

use resp::copy_short;

use super::StreamId;
use crate::{same_member, varint};

const DELETED: u8 = 1;
const OWN_NAMES: u8 = 2;
const FLAG_BITS: u32 = 2;

/// A name and a value.
pub type Field<'a> = [&'a [u8]; 2];

/// A record about to be written.
pub(super) struct Draft<'a> {
    offset: StreamId,
    fields: &'a [Field<'a>],
    own_names: bool,
    inner_size: usize,
}

impl<'a> Draft<'a> {
    #[inline]
    pub fn new(id: StreamId, base: StreamId, fields: &'a [Field<'a>], own_names: bool) -> Self {
        let seq = if id.ms == base.ms { id.seq - base.seq } else { id.seq };
        let offset = StreamId { ms: id.ms - base.ms, seq };
        let mut inner_size = varint::len(offset.ms) + varint::len(offset.seq);
        inner_size += fields.iter().map(|[_, value]| string_size(value)).sum::<usize>();
        inner_size += if own_names { Names::size(fields) } else { 0 };
        Self { offset, fields, own_names, inner_size }
    }

    #[inline]
    pub fn size(&self) -> usize {
        frame_size(self.inner_size)
    }

    /// Fills `out`, which is [`Draft::size`] bytes long.
    #[inline]
    pub fn write(&self, out: &mut [u8]) {
        let flags = if self.own_names { OWN_NAMES } else { 0 };
        let mut at = varint::write(out, (self.inner_size as u64) << FLAG_BITS | u64::from(flags));
        at += varint::write(&mut out[at..], self.offset.ms);
        at += varint::write(&mut out[at..], self.offset.seq);
        if self.own_names {
            at += Names::write(&mut out[at..], self.fields);
        }
        for [_, value] in self.fields {
            at += write_string(&mut out[at..], value);
        }
        varint::write_backward(&mut out[at..], self.inner_size as u64);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub id: StreamId,
    pub size: usize,
    flags: u8,
    fields: &'a [u8],
}

impl<'a> Record<'a> {
    /// The record that `bytes` starts with.
    #[inline(always)]
    pub fn first(bytes: &'a [u8], base: StreamId) -> Self {
        let (header, header_size) = varint::read(bytes);
        let inner_size = (header >> FLAG_BITS) as usize;
        let mut inner = &bytes[header_size..][..inner_size];
        let (ms, seq) = (take_number(&mut inner), take_number(&mut inner));
        let id = StreamId { ms: base.ms + ms, seq: if ms == 0 { base.seq + seq } else { seq } };
        let size = header_size + inner_size + varint::len(inner_size as u64);
        Self { id, size, flags: header as u8, fields: inner }
    }

    /// The record that `bytes` ends with.
    #[inline(always)]
    pub fn last(bytes: &'a [u8], base: StreamId) -> Self {
        let size = frame_size(varint::read_backward(bytes).0 as usize);
        Self::first(&bytes[bytes.len() - size..], base)
    }

    /// Marks the record that `bytes` starts with.
    pub fn mark_deleted(bytes: &mut [u8]) {
        bytes[0] |= DELETED;
    }

    #[inline]
    pub fn is_live(self) -> bool {
        self.flags & DELETED == 0
    }

    #[inline]
    pub fn message(self, block_names: Names<'a>) -> Message<'a> {
        let (names, values) = match self.flags & OWN_NAMES {
            0 => (block_names, self.fields),
            _ => (Names::read(self.fields), Names::read(self.fields).what_follows()),
        };
        Message { id: self.id, fields: Fields { names, values } }
    }
}

#[inline]
fn frame_size(inner_size: usize) -> usize {
    let inner = inner_size as u64;
    varint::len(inner << FLAG_BITS) + inner_size + varint::len(inner)
}

/// The names of a message's fields.
#[derive(Clone, Copy, Default)]
pub(super) struct Names<'a> {
    len: usize,
    bytes: &'a [u8],
}

impl<'a> Names<'a> {
    #[inline]
    pub fn size(fields: &[Field]) -> usize {
        let names = fields.iter().map(|[name, _]| string_size(name));
        varint::len(fields.len() as u64) + names.sum::<usize>()
    }

    /// Writes at the start of `out`, and returns how many bytes that took.
    pub fn write(out: &mut [u8], fields: &[Field]) -> usize {
        let at = varint::write(out, fields.len() as u64);
        fields.iter().fold(at, |at, [name, _]| at + write_string(&mut out[at..], name))
    }

    #[inline]
    pub fn read(mut bytes: &'a [u8]) -> Self {
        Self { len: take_number(&mut bytes) as usize, bytes }
    }

    #[inline]
    pub fn are_those_of(mut self, fields: &[Field]) -> bool {
        self.len == fields.len()
            && fields.iter().all(|[name, _]| same_member(name, take_string(&mut self.bytes)))
    }

    fn what_follows(mut self) -> &'a [u8] {
        for _ in 0..self.len {
            take_string(&mut self.bytes);
        }
        self.bytes
    }
}

#[derive(Clone)]
pub struct Message<'a> {
    pub id: StreamId,
    pub fields: Fields<'a>,
}

#[derive(Clone)]
pub struct Fields<'a> {
    names: Names<'a>,
    values: &'a [u8],
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        self.names.len = self.names.len.checked_sub(1)?;
        Some([take_string(&mut self.names.bytes), take_string(&mut self.values)])
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.names.len, Some(self.names.len))
    }
}

impl ExactSizeIterator for Fields<'_> {}

#[inline]
fn string_size(string: &[u8]) -> usize {
    varint::len(string.len() as u64) + string.len()
}

#[inline]
fn write_string(out: &mut [u8], string: &[u8]) -> usize {
    let prefix = varint::write(out, string.len() as u64);
    copy_short(&mut out[prefix..][..string.len()], string);
    prefix + string.len()
}

#[inline(always)]
fn take_number(bytes: &mut &[u8]) -> u64 {
    let (number, size) = varint::read(bytes);
    *bytes = &bytes[size..];
    number
}

#[inline(always)]
fn take_string<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = take_number(bytes) as usize;
    let string;
    (string, *bytes) = bytes.split_at(len);
    string
}
