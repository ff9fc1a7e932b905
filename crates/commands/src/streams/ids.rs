//! Stream IDs as arguments.

use collections::stream::StreamId;
use smallvec::SmallVec;

use crate::{CommandError, FromArg};

pub const INVALID_ID: CommandError =
    CommandError::fixed("ERR Invalid stream ID specified as stream command argument");

pub type Ids = SmallVec<[StreamId; 8]>;

impl FromArg for StreamId {
    #[inline]
    fn from_arg(arg: &[u8]) -> Result<Self, CommandError> {
        Self::parse(arg, 0).ok_or(INVALID_ID)
    }
}

/// Reads them all before any is used, so that a bad one changes nothing.
pub fn parse_ids(args: &[&[u8]]) -> Result<Ids, CommandError> {
    args.iter().map(|arg| StreamId::from_arg(arg)).collect()
}

/// An ID, `-` or `+`.
#[inline]
pub fn parse_position(arg: &[u8], default_seq: u64) -> Result<StreamId, CommandError> {
    match arg {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => StreamId::parse(arg, default_seq).ok_or(INVALID_ID),
    }
}

/// The first ID within a range, whose start may be exclusive.
#[inline]
pub fn parse_start(arg: &[u8]) -> Result<StreamId, CommandError> {
    let Some(excluded) = arg.strip_prefix(b"(") else { return parse_position(arg, 0) };
    let start = StreamId::from_arg(excluded)?.next();
    start.ok_or(CommandError::fixed("ERR invalid start ID for the interval"))
}

/// The last ID within a range, whose end may be exclusive.
#[inline]
pub fn parse_end(arg: &[u8]) -> Result<StreamId, CommandError> {
    let Some(excluded) = arg.strip_prefix(b"(") else { return parse_position(arg, u64::MAX) };
    let end = StreamId::parse(excluded, u64::MAX).ok_or(INVALID_ID)?.previous();
    end.ok_or(CommandError::fixed("ERR invalid end ID for the interval"))
}
