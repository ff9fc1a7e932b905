//! The cluster slot of a key.

use crc::{CRC_16_XMODEM, Crc};

pub const SLOT_COUNT: usize = 16384;

static CRC16: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);

/// Below [`SLOT_COUNT`].
#[inline]
pub fn slot(key: &[u8]) -> u16 {
    CRC16.checksum(hash_tag(key)) % SLOT_COUNT as u16
}

/// The part of a key that picks its slot: what its first braces hold, or else all of it.
#[inline]
pub fn hash_tag(key: &[u8]) -> &[u8] {
    let tag = memchr::memchr(b'{', key).and_then(|open| {
        let rest = &key[open + 1..];
        Some(&rest[..memchr::memchr(b'}', rest)?])
    });
    tag.filter(|tag| !tag.is_empty()).unwrap_or(key)
}
