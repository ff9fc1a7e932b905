//! The IDs that order a stream's messages.

use std::fmt;

use resp::parse_i64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId {
    pub ms: u64,
    pub seq: u64,
}

impl StreamId {
    pub const MIN: Self = Self { ms: 0, seq: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, seq: u64::MAX };

    /// Redis refuses longer text, however many of its digits are leading zeros.
    const MAX_TEXT: usize = 127;

    /// Reads `ms-seq`, or a bare `ms` whose sequence number is then `default_seq`.
    #[inline]
    pub fn parse(text: &[u8], default_seq: u64) -> Option<Self> {
        if text.len() > Self::MAX_TEXT {
            return None;
        }
        Some(match text.iter().position(|&byte| byte == b'-') {
            Some(dash) => {
                Self { ms: parse_part(&text[..dash])?, seq: parse_part(&text[dash + 1..])? }
            }
            None => Self { ms: parse_part(text)?, seq: default_seq },
        })
    }

    #[inline]
    pub fn next(self) -> Option<Self> {
        u128::from(self).checked_add(1).map(Self::from)
    }

    pub fn previous(self) -> Option<Self> {
        u128::from(self).checked_sub(1).map(Self::from)
    }

    #[inline]
    pub fn text(self) -> IdText {
        let mut text = IdText { bytes: [b'-'; 41], len: 0 };
        let mut digits = itoa::Buffer::new();
        text.push(digits.format(self.ms));
        text.len += 1;
        match self.seq {
            0..10 => {
                text.bytes[text.len] = b'0' + self.seq as u8;
                text.len += 1;
            }
            _ => text.push(digits.format(self.seq)),
        }
        text
    }
}

/// Unlike other integers, these may be spelled in any way that C's `strtoull` takes.
#[inline]
fn parse_part(text: &[u8]) -> Option<u64> {
    if let Some(number) = parse_i64(text) {
        return u64::try_from(number).ok();
    }
    let text =
        str::from_utf8(text).ok()?.trim_start_matches([' ', '\t', '\n', '\x0B', '\x0C', '\r']);
    match text.strip_prefix('-') {
        Some(digits) if !digits.starts_with('+') => digits.parse().ok().map(u64::wrapping_neg),
        _ => text.parse().ok(),
    }
}

impl From<StreamId> for u128 {
    #[inline]
    fn from(id: StreamId) -> Self {
        u128::from(id.ms) << 64 | u128::from(id.seq)
    }
}

impl From<u128> for StreamId {
    #[inline]
    fn from(number: u128) -> Self {
        Self { ms: (number >> 64) as u64, seq: number as u64 }
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.ms, self.seq)
    }
}

/// An ID spelled out, without an allocation.
pub struct IdText {
    bytes: [u8; 41],
    len: usize,
}

impl IdText {
    #[inline]
    fn push(&mut self, digits: &str) {
        self.bytes[self.len..][..digits.len()].copy_from_slice(digits.as_bytes());
        self.len += digits.len();
    }
}

impl AsRef<[u8]> for IdText {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
