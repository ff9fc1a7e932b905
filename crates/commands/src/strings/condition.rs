//! Writes and deletions that depend on what a string holds now.

use keyspace::Db;
use resp::Reply;
use twox_hash::XxHash3_64;

use crate::keys::delete_as_del;
use crate::{Args, CommandError, Outcome};

/// IFEQ, IFNE, IFDEQ or IFDNE.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Comparison {
    by_digest: bool,
    pub wants_equal: bool,
}

impl Comparison {
    pub fn from_keyword(word: &[u8]) -> Option<Self> {
        let (by_digest, wants_equal) = match word {
            b"IFEQ" => (false, true),
            b"IFNE" => (false, false),
            b"IFDEQ" => (true, true),
            b"IFDNE" => (true, false),
            _ => return None,
        };
        Some(Self { by_digest, wants_equal })
    }

    pub fn holds(self, value: &[u8], operand: &[u8]) -> Result<bool, CommandError> {
        let is_equal = match self.by_digest {
            false => value == operand,
            true if operand.len() == 16 => digest_of(value).eq_ignore_ascii_case(operand),
            true => {
                return Err(CommandError::fixed("ERR must be exactly 16 hexadecimal characters"));
            }
        };
        Ok(is_equal == self.wants_equal)
    }
}

fn digest_of(value: &[u8]) -> [u8; 16] {
    let hash = XxHash3_64::oneshot(value);
    std::array::from_fn(|at| b"0123456789abcdef"[(hash >> (60 - 4 * at)) as usize & 15])
}

pub fn digest(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.bulk_or_null(db.string(args.bytes()?)?.map(|value| digest_of(&value))))
}

pub fn delex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    const NOT_A_STRING: CommandError =
        CommandError::fixed("ERR Key should be of string type if conditions are specified");
    const NO_CONDITION: CommandError =
        CommandError::fixed("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");

    let key = args.bytes()?;
    let Some(word) = args.keyword() else { return Ok(reply.flag(db.remove(key))) };
    let &[operand] = args.rest() else { return Err(CommandError::arity("delex")) };
    db.count_lookups(true);
    let Some(value) = db.string(key).map_err(|_| NOT_A_STRING)? else { return Ok(reply.count(0)) };
    let holds = Comparison::from_keyword(&word).ok_or(NO_CONDITION)?.holds(&value, operand)?;
    Ok(reply.flag(holds && delete_as_del(db, key)))
}

pub fn delifeq(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, operand) = (args.bytes()?, args.bytes()?);
    let is_equal = db.string(key)?.is_some_and(|value| *value == *operand);
    Ok(reply.flag(is_equal && delete_as_del(db, key)))
}
