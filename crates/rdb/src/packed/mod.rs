//! Redis's ways of packing many small items into one string. Each reader checks every byte, and
//! shows the items to a visitor.

pub mod intset;
pub mod listpack;
pub mod ziplist;
pub mod zipmap;

use crate::error::{Problem, Result};

/// A count of this much in a header means that the items must be counted.
const UNCOUNTED: u16 = u16::MAX;
const END: u8 = 0xFF;

/// Reads a signed little-endian integer of one to eight bytes.
#[inline]
pub fn signed(bytes: &[u8]) -> i64 {
    let top = i64::from(bytes[bytes.len() - 1].cast_signed());
    bytes.iter().rev().skip(1).fold(top, |number, &byte| number << 8 | i64::from(byte))
}

/// Running out of bytes inside a whole string is damage, not a file that was cut short.
#[inline]
pub fn within_string<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    read().map_err(|problem| match problem {
        Problem::Truncated => Problem::Damaged("an item reaches past the end of its container"),
        other => other,
    })
}
