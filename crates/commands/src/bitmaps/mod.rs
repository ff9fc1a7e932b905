//! Strings as arrays of bits.

mod field;
mod search;

use collections::bitmap::{self, Operation};
use collections::{Entry, Str, StrMut};
use keyspace::{Db, Event};
use resp::{Reply, parse_i64};
use smallvec::SmallVec;

use crate::{Args, Binding, CommandError, Outcome, PartAt, bind};

pub const HANDLERS: &[Binding] = &[
    bind("bitcount", search::bitcount).bytes_at(2),
    bind("bitfield", field::bitfield).member_at(4),
    bind("bitfield_ro", field::bitfield_ro).member_at(4),
    bind("bitop", bitop).wants(PartAt::Whole),
    bind("bitpos", search::bitpos).bytes_at(3),
    bind("getbit", getbit),
    bind("setbit", setbit),
];

const BAD_OFFSET: CommandError =
    CommandError::fixed("ERR bit offset is not an integer or out of range");
const BAD_BIT: CommandError = CommandError::fixed("ERR bit is not an integer or out of range");
const SETBIT: Event = Event::string("setbit");

fn getbit(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, offset) = (args.bytes()?, parse_offset(db, args.bytes()?, 1)?);
    db.expect_partial_reads(key);
    Ok(reply.flag(bitmap::get(find(db, key)?, offset)))
}

fn setbit(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, offset) = (args.bytes()?, parse_offset(db, args.bytes()?, 1)?);
    let bit = args.integer_or(0..=1, BAD_BIT)? == 1;
    db.upsert_string(key, |mut value, edit| {
        let grew = make_room(&mut value, offset + 1);
        let old = bitmap::get(&value, offset);
        if old != bit {
            bitmap::flip(&mut value, offset);
        }
        if grew || old != bit {
            edit.changed(SETBIT, 1);
        }
        Ok(reply.flag(old))
    })
}

fn bitop(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (name, destination) = (args.keyword().ok_or(CommandError::SYNTAX)?, args.bytes()?);
    let operation = match &*name {
        b"AND" => Operation::And,
        b"OR" => Operation::Or,
        b"XOR" => Operation::Xor,
        b"NOT" => Operation::Not,
        b"DIFF" => Operation::Diff,
        b"DIFF1" => Operation::Diff1,
        b"ANDOR" => Operation::AndOr,
        b"ONE" => Operation::One,
        _ => return Err(CommandError::SYNTAX),
    };
    let needs = |sources: &[u8]| {
        CommandError::new([b"ERR BITOP ", &*name, b" must be called with ", sources].concat())
    };
    match (operation, args.len()) {
        (Operation::Not, 2..) => return Err(needs(b"a single source key.")),
        (Operation::Diff | Operation::Diff1 | Operation::AndOr, 1) => {
            return Err(needs(b"at least two source keys."));
        }
        _ => {}
    }
    db.count_lookups(true);
    let sources: SmallVec<[_; 8]> =
        args.rest().iter().map(|key| find(db, key)).collect::<Result<_, _>>()?;
    let len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
    let mut entry = Entry::string(destination, b"", None);
    let mut result = entry.as_str_mut().expect("it was made a string");
    result.mark_edited();
    result.resize(len);
    bitmap::combine(operation, sources[0], &sources[1..], &mut result);
    drop(sources);
    if len == 0 {
        db.remove(destination);
    } else {
        db.put(entry, Some(Event::SET));
    }
    Ok(reply.count(len))
}

/// The string at a key, which is empty if the key does not exist.
#[inline(always)]
fn find<'a>(db: &'a Db, key: &[u8]) -> Result<&'a [u8], CommandError> {
    Ok(db.string(key)?.map_or(&[][..], Str::bytes))
}

/// An offset in steps of `scale` bits, which must lie inside the longest string allowed. The
/// product wraps, as in Redis.
#[inline]
fn parse_offset(db: &Db, arg: &[u8], scale: u32) -> Result<u64, CommandError> {
    let offset =
        parse_i64(arg).and_then(|count| u64::try_from(count.wrapping_mul(scale.into())).ok());
    offset.filter(|offset| offset / 8 < db.config().proto_max_bulk_len as u64).ok_or(BAD_OFFSET)
}

/// Prepares a string for writes to the bits before `end`, and says whether it grew.
#[inline]
fn make_room(value: &mut StrMut, end: u64) -> bool {
    value.mark_edited();
    let grows = bitmap::bytes_for(end) > value.len();
    if grows {
        value.resize(bitmap::bytes_for(end));
    }
    grows
}
