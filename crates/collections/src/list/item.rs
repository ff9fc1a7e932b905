//! One list item, stored as a tag byte and a payload whose width the tag gives.

use resp::{copy_short, parse_i64};

use crate::{same_member, varint};

/// Tags below this one are the length of a text.
pub(super) const FIRST_INTEGER_TAG: u8 = 247;
/// A text too long for its tag. Its length stands before and behind it, to walk either way.
pub(super) const LONG_TAG: u8 = 255;

/// Text that spells an integer canonically is always `Integer`, so equal bytes are equal items.
#[derive(Clone, Copy, Debug, Eq)]
pub enum Item<'a> {
    Text(&'a [u8]),
    Integer(i64),
}

impl PartialEq for Item<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Text(one), Self::Text(other)) => same_member(one, other),
            (Self::Integer(one), Self::Integer(other)) => one == other,
            _ => false,
        }
    }
}

impl<'a> From<&'a [u8]> for Item<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        parse_i64(bytes).map_or(Self::Text(bytes), Self::Integer)
    }
}

impl<'a> Item<'a> {
    /// Lends the bytes that the item was made from.
    #[inline]
    pub fn with_bytes<R>(self, read: impl FnOnce(&[u8]) -> R) -> R {
        let mut digits = itoa::Buffer::new();
        read(match self {
            Self::Text(text) => text,
            Self::Integer(number) => digits.format(number).as_bytes(),
        })
    }

    #[inline]
    pub(super) fn tag(self) -> u8 {
        match self {
            Self::Text(text) if text.len() < FIRST_INTEGER_TAG.into() => text.len() as u8,
            Self::Text(_) => LONG_TAG,
            Self::Integer(_) => FIRST_INTEGER_TAG + (self.width() - 1) as u8,
        }
    }

    /// The size of the payload.
    #[inline]
    pub(super) fn width(self) -> usize {
        match self {
            Self::Text(text) if text.len() < FIRST_INTEGER_TAG.into() => text.len(),
            Self::Text(text) => text.len() + 2 * varint::len(text.len() as u64),
            Self::Integer(number) => {
                let magnitude_bits = i64::BITS - (number ^ (number >> 63)).leading_zeros();
                magnitude_bits as usize / 8 + 1
            }
        }
    }

    /// Fills `payload`, which is [`Item::width`] bytes long.
    #[inline(always)]
    pub(super) fn write(self, payload: &mut [u8]) {
        match self {
            Self::Text(text) if text.len() == payload.len() => copy_short(payload, text),
            Self::Text(text) => write_long(text, payload),
            Self::Integer(number) => {
                payload.iter_mut().zip(number.to_le_bytes()).for_each(|(to, byte)| *to = byte);
            }
        }
    }

    #[inline]
    pub(super) fn read(tag: u8, payload: &'a [u8]) -> Self {
        match tag {
            ..FIRST_INTEGER_TAG => Self::Text(payload),
            LONG_TAG => {
                let (len, prefix) = varint::read(payload);
                Self::Text(&payload[prefix..][..len as usize])
            }
            _ => {
                let high_bytes = payload.iter().fold(0, |sum, &b| sum >> 8 | u64::from(b) << 56);
                Self::Integer(high_bytes.cast_signed() >> (64 - 8 * payload.len()))
            }
        }
    }
}

fn write_long(text: &[u8], payload: &mut [u8]) {
    let (prefix, rest) = payload.split_at_mut(varint::len(text.len() as u64));
    let (body, suffix) = rest.split_at_mut(text.len());
    varint::write(prefix, text.len() as u64);
    body.copy_from_slice(text);
    varint::write_backward(suffix, text.len() as u64);
}

/// The payload's width for any tag but [`LONG_TAG`]. Free of branches, so that sums vectorize.
#[inline]
pub(super) fn short_width(tag: u8) -> u8 {
    if tag < FIRST_INTEGER_TAG { tag } else { tag - (FIRST_INTEGER_TAG - 1) }
}

/// The width of the payload that `payloads` starts with.
#[inline]
pub(super) fn first_width(tag: u8, payloads: &[u8]) -> usize {
    if tag == LONG_TAG { long_width(varint::read(payloads)) } else { short_width(tag).into() }
}

/// The width of the payload that `payloads` ends with.
#[inline]
pub(super) fn last_width(tag: u8, payloads: &[u8]) -> usize {
    match tag {
        LONG_TAG => long_width(varint::read_backward(payloads)),
        _ => short_width(tag).into(),
    }
}

fn long_width((len, prefix): (u64, usize)) -> usize {
    len as usize + 2 * prefix
}
