//! The numbers that the format gives a meaning: versions, opcodes and value types.

use crate::error::{Problem, Result};

pub const HEADER_LEN: usize = 9;

/// A version of the format. Redis and Valkey share those up to 11, and count apart from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u16);

impl Version {
    /// The last that both Redis and Valkey load.
    pub const COMMON: Self = Self(11);
    /// Redis 8.8's.
    pub const REDIS: Self = Self(14);
    /// Valkey 9's.
    pub const VALKEY: Self = Self(80);

    pub(crate) fn new(number: u16) -> Result<Self> {
        let version = Self(number);
        let is_known = version <= Self::REDIS || version == Self::VALKEY;
        if is_known { Ok(version) } else { Err(Problem::Version(number)) }
    }

    pub(crate) fn from_header(header: &[u8]) -> Result<Self> {
        let digits = header.strip_prefix(b"REDIS").or_else(|| header.strip_prefix(b"VALKEY"));
        let number = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        Self::new(number.filter(|&number| number > 0).ok_or(Problem::Damaged("no RDB header"))?)
    }

    pub fn number(self) -> u16 {
        self.0
    }

    pub fn header(self) -> [u8; HEADER_LEN] {
        let text = match self {
            Self::VALKEY => format!("VALKEY{:03}", self.0),
            _ => format!("REDIS{:04}", self.0),
        };
        text.as_bytes().try_into().expect("known versions are short")
    }

    pub(crate) fn has_checksum(self) -> bool {
        self.0 >= 5
    }
}

/// Whether a file that starts with these bytes, six or more of them, is an RDB file.
pub fn is_rdb(start: &[u8]) -> bool {
    start.starts_with(b"REDIS") || start.starts_with(b"VALKEY")
}

/// The first byte of a record that is not a key.
pub mod opcode {
    /// A module's data on the next key in Redis, and an unfinished slot import in Valkey.
    pub const VENDOR: u8 = 243;
    pub const SLOT_SIZES: u8 = 244;
    pub const FUNCTION: u8 = 245;
    pub const DRAFT_FUNCTION: u8 = 246;
    pub const MODULE_AUX: u8 = 247;
    pub const IDLE: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const AUX: u8 = 250;
    pub const DATABASE_SIZES: u8 = 251;
    pub const DEADLINE_MS: u8 = 252;
    pub const DEADLINE_SECONDS: u8 = 253;
    pub const SELECT: u8 = 254;
    pub const END: u8 = 255;
}

/// The first byte of a key's record. "Draft" types were written only by release candidates.
pub mod tag {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const ZSET_TEXT_SCORES: u8 = 3;
    pub const HASH: u8 = 4;
    pub const ZSET: u8 = 5;
    pub const DRAFT_MODULE: u8 = 6;
    pub const MODULE: u8 = 7;
    pub const HASH_ZIPMAP: u8 = 9;
    pub const LIST_ZIPLIST: u8 = 10;
    pub const SET_INTSET: u8 = 11;
    pub const ZSET_ZIPLIST: u8 = 12;
    pub const HASH_ZIPLIST: u8 = 13;
    pub const LIST_OF_ZIPLISTS: u8 = 14;
    pub const STREAM: u8 = 15;
    pub const HASH_LISTPACK: u8 = 16;
    pub const ZSET_LISTPACK: u8 = 17;
    pub const LIST_OF_NODES: u8 = 18;
    /// Adds the counters behind a group's lag.
    pub const STREAM_COUNTED: u8 = 19;
    pub const SET_LISTPACK: u8 = 20;
    /// Adds each consumer's active time.
    pub const STREAM_ACTIVE: u8 = 21;
    /// In Valkey's dialect only.
    pub const VALKEY_TIMED_HASH: u8 = 22;
    pub const DRAFT_TIMED_HASH: u8 = 22;
    pub const DRAFT_TIMED_HASH_LISTPACK: u8 = 23;
    pub const TIMED_HASH: u8 = 24;
    pub const TIMED_HASH_LISTPACK: u8 = 25;
    /// Adds idempotent producers.
    pub const STREAM_PRODUCERS: u8 = 26;
    /// Adds the messages that XNACK released.
    pub const STREAM_RELEASED: u8 = 27;
    pub const ARRAY: u8 = 28;
}

/// First bytes of a length that is not in that byte's low six bits, or in those and the next byte.
pub mod length {
    pub const U32: u8 = 0x80;
    pub const U64: u8 = 0x81;
    /// These stand for a string's length, and say how the string is encoded instead.
    pub const STRING_I8: u8 = 0xC0;
    pub const STRING_I16: u8 = 0xC1;
    pub const STRING_I32: u8 = 0xC2;
    pub const STRING_LZF: u8 = 0xC3;
}

/// What a node of [`tag::LIST_OF_NODES`] holds.
pub mod node {
    pub const ONE_ITEM: u64 = 1;
    pub const LISTPACK: u64 = 2;
}

/// The flags of a message in a stream's node.
pub mod message {
    pub const DELETED: i64 = 1;
    pub const SHARES_NAMES: i64 = 2;
}

/// How many times its own size the messages of a stream's node may add up to. A node states its
/// names once, so without a limit a small one could stand for any amount. Redis's defaults allow
/// about a hundred, and a node with at most this many messages always passes.
pub const MAX_EXPANSION: usize = 1024;

/// The AUX field that carries what Valkey's dialect cannot say of a stream: its groups and
/// producers, as [`tag::STREAM_RELEASED`] has them. It comes before the key in a file, and after
/// the value in a payload. Valkey ignores it in both.
pub const STREAM_STATE_FIELD: &[u8] = b"larder-stream-state";

/// An AUX field with a key's tags, which is placed in the same way.
pub const TAGS_FIELD: &[u8] = b"larder-tags";
