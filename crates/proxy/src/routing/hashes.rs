//! Twemproxy's hashes of a key.
//!
//! Several depart from the standard hash of the same name, and those are written out here. Most
//! read the key as C's `char`, which is signed on x86, so bytes past ASCII hash differently.

use std::ffi::c_char;

use crc::{CRC_16_XMODEM, CRC_32_ISO_HDLC, Crc};
use md5::{Digest, Md5};
use serde::Deserialize;

static CRC16: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);
static CRC32: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);

/// FNV's offset and prime. Only the low half of the 64-bit hash is used.
const FNV_64: (u32, u32) = (0x8422_2325, 0x1b3);
const FNV_32: (u32, u32) = (0x811c_9dc5, 0x0100_0193);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyHash {
    OneAtATime,
    Md5,
    Crc16,
    Crc32,
    Crc32a,
    #[serde(rename = "fnv1_64")]
    Fnv164,
    #[serde(rename = "fnv1a_64")]
    Fnv1a64,
    #[serde(rename = "fnv1_32")]
    Fnv132,
    #[serde(rename = "fnv1a_32")]
    Fnv1a32,
    Hsieh,
    Murmur,
    Jenkins,
}

impl KeyHash {
    #[inline]
    pub fn of(self, key: &[u8]) -> u32 {
        match self {
            _ if key.is_empty() => 0,
            Self::Fnv1a64 => fnv1a(key, FNV_64),
            Self::Fnv1a32 => fnv1a(key, FNV_32),
            Self::Fnv164 => fnv1(key, FNV_64),
            Self::Fnv132 => fnv1(key, FNV_32),
            Self::Murmur => murmur2::murmur2(key, 0xdead_beef_u32.wrapping_mul(key.len() as u32)),
            Self::Md5 => md5_words(key)[0],
            Self::Crc16 => unmasked_crc16(key),
            Self::Crc32 => CRC32.checksum(key) >> 16 & 0x7fff,
            Self::Crc32a => CRC32.checksum(key),
            Self::OneAtATime => one_at_a_time(key),
            Self::Hsieh => hsieh(key),
            Self::Jenkins => lookup3(key),
        }
    }
}

pub fn md5_words(bytes: &[u8]) -> [u32; 4] {
    let digest = Md5::digest(bytes);
    let words = digest.as_chunks::<4>().0;
    std::array::from_fn(|index| u32::from_le_bytes(words[index]))
}

#[inline]
fn widen(byte: u8) -> u32 {
    byte as c_char as u32
}

#[inline]
fn fnv1a(key: &[u8], (offset, prime): (u32, u32)) -> u32 {
    key.iter().fold(offset, |hash, &byte| (hash ^ widen(byte)).wrapping_mul(prime))
}

fn fnv1(key: &[u8], (offset, prime): (u32, u32)) -> u32 {
    key.iter().fold(offset, |hash, &byte| hash.wrapping_mul(prime) ^ widen(byte))
}

/// Twemproxy keeps the CRC in 32 bits, so the two bytes that last left it stay on top.
fn unmasked_crc16(key: &[u8]) -> u32 {
    let (head, last_two) = key.split_at(key.len().saturating_sub(2));
    let (mut digest, mut top) = (CRC16.digest(), 0);
    digest.update(head);
    for &byte in last_two {
        top = top << 8 | u32::from(digest.clone().finalize() >> 8);
        digest.update(&[byte]);
    }
    top << 16 | u32::from(digest.finalize())
}

fn add_left(hash: u32, bits: u32) -> u32 {
    hash.wrapping_add(hash << bits)
}

fn one_at_a_time(key: &[u8]) -> u32 {
    let hash = key.iter().fold(0_u32, |hash, &byte| {
        let hash = add_left(hash.wrapping_add(widen(byte)), 10);
        hash ^ hash >> 6
    });
    let hash = add_left(hash, 3);
    add_left(hash ^ hash >> 11, 15)
}

/// SuperFastHash, starting from zero where the original starts from the length.
fn hsieh(key: &[u8]) -> u32 {
    let half = |low: u8, high: u8| u32::from(u16::from_le_bytes([low, high]));
    let stir = |hash: u32, added: u32, left: u32, mixed: u32, right: u32| {
        let hash = hash.wrapping_add(added);
        let hash = hash ^ hash << left ^ mixed;
        hash.wrapping_add(hash >> right)
    };
    let (words, rest) = key.as_chunks::<4>();
    let hash = words
        .iter()
        .fold(0, |hash, &[a, b, c, d]| stir(hash, half(a, b), 16, half(c, d) << 11, 11));
    let hash = match *rest {
        [a, b, c] => stir(hash, half(a, b), 16, widen(c) << 18, 11),
        [a, b] => stir(hash, half(a, b), 11, 0, 17),
        [a] => stir(hash, a.into(), 10, 0, 1),
        _ => hash,
    };
    [(3, 5), (4, 17), (25, 6)].iter().fold(hash, |hash, &(l, r)| stir(hash, 0, l, 0, r))
}

/// Jenkins's `hashlittle` with a seed of 13. The key is not empty.
fn lookup3(key: &[u8]) -> u32 {
    let mut state = [0xdead_beef_u32.wrapping_add(key.len() as u32).wrapping_add(13); 3];
    for (index, block) in key.chunks(12).enumerate() {
        if index > 0 {
            for (step, bits) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
                let [a, b, c] = [step % 3, (step + 1) % 3, (step + 2) % 3];
                state[a] = state[a].wrapping_sub(state[c]) ^ state[c].rotate_left(bits);
                state[c] = state[c].wrapping_add(state[b]);
            }
        }
        for (at, &byte) in block.iter().enumerate() {
            state[at / 4] = state[at / 4].wrapping_add(u32::from(byte) << (at % 4 * 8));
        }
    }
    for (step, bits) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let (changed, other) = ((step + 2) % 3, state[(step + 1) % 3]);
        state[changed] = (state[changed] ^ other).wrapping_sub(other.rotate_left(bits));
    }
    state[2]
}
