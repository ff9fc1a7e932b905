//! What each value type's number says of the bytes that follow the key.

use super::Source;
use crate::Version;
use crate::error::{Problem, Result};
use crate::format::tag;
use crate::modules::{self, Loader};

#[derive(Clone, Copy)]
pub enum Layout {
    String,
    /// A count, then items.
    List,
    ListZiplist,
    /// A count, then ziplists.
    ListOfZiplists,
    /// A count, then nodes that each say what they hold.
    ListOfNodes,
    Set,
    PackedSet(Packing),
    SortedSet {
        text_scores: bool,
    },
    PackedSortedSet(Packing),
    Hash(Deadlines),
    PackedHash(Packing),
    /// A listpack with a deadline after each value.
    TimedHashListpack {
        starts_with_earliest: bool,
    },
    /// Each of the stream types adds to the one before.
    Stream {
        tag: u8,
    },
    /// The ID has been read.
    Module(Loader),
}

#[derive(Clone, Copy)]
pub enum Packing {
    Intset,
    Listpack,
    Ziplist,
    Zipmap,
}

/// Where the fields of a hash that is not packed have their deadlines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deadlines {
    Nowhere,
    /// A number before each field, or zero.
    Before,
    /// The same, counted from one at a time that comes first of all.
    BeforeAndRelative,
    /// A time after each field, or -1.
    After,
}

impl Layout {
    #[inline]
    pub fn of(tag: u8, version: Version) -> Option<Self> {
        use Packing::*;
        Some(match tag {
            tag::STRING => Self::String,
            tag::LIST => Self::List,
            tag::LIST_ZIPLIST => Self::ListZiplist,
            tag::LIST_OF_ZIPLISTS => Self::ListOfZiplists,
            tag::LIST_OF_NODES => Self::ListOfNodes,
            tag::SET => Self::Set,
            tag::SET_INTSET => Self::PackedSet(Intset),
            tag::SET_LISTPACK => Self::PackedSet(Listpack),
            tag::ZSET_TEXT_SCORES => Self::SortedSet { text_scores: true },
            tag::ZSET => Self::SortedSet { text_scores: false },
            tag::ZSET_ZIPLIST => Self::PackedSortedSet(Ziplist),
            tag::ZSET_LISTPACK => Self::PackedSortedSet(Listpack),
            tag::HASH => Self::Hash(Deadlines::Nowhere),
            tag::HASH_ZIPMAP => Self::PackedHash(Zipmap),
            tag::HASH_ZIPLIST => Self::PackedHash(Ziplist),
            tag::HASH_LISTPACK => Self::PackedHash(Listpack),
            tag::STREAM | tag::STREAM_COUNTED | tag::STREAM_ACTIVE => Self::Stream { tag },
            tag::VALKEY_TIMED_HASH if version == Version::VALKEY => Self::Hash(Deadlines::After),
            _ if version == Version::VALKEY => return None,
            tag::DRAFT_TIMED_HASH => Self::Hash(Deadlines::Before),
            tag::TIMED_HASH => Self::Hash(Deadlines::BeforeAndRelative),
            tag::DRAFT_TIMED_HASH_LISTPACK | tag::TIMED_HASH_LISTPACK => {
                Self::TimedHashListpack { starts_with_earliest: tag == tag::TIMED_HASH_LISTPACK }
            }
            tag::STREAM_PRODUCERS | tag::STREAM_RELEASED => Self::Stream { tag },
            _ => return None,
        })
    }

    /// Like [`Layout::of`], but also reads the ID of a module type. The problem names the type.
    #[inline]
    pub fn expect(tag: u8, version: Version, value: &mut impl Source) -> Result<Self> {
        if let Some(layout) = Self::of(tag, version) {
            return Ok(layout);
        }
        let name = match tag {
            tag::MODULE => return Loader::of(value.number()?).map(Self::Module),
            tag::DRAFT_MODULE => format!("the module type {}", modules::name_of(value.number()?)),
            tag::ARRAY if version != Version::VALKEY => "the array type".to_owned(),
            _ => format!("value type {tag}"),
        };
        Err(Problem::Unsupported(name.into()))
    }
}

/// In place of the length of a score's text.
pub mod score {
    pub const NAN: u8 = 253;
    pub const INFINITY: u8 = 254;
    pub const MINUS_INFINITY: u8 = 255;
}
