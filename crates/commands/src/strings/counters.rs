//! INCR and its relatives. A counter is stored as its text, which is what GET sends.

use keyspace::{Db, Event, Expiry};
use resp::Reply;

use super::set::log_set;
use crate::long_double::LongDouble;
use crate::{Args, CommandError, FromArg, Outcome};

pub fn incr(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    add(db, args.bytes()?, 1, reply)
}

pub fn decr(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    add(db, args.bytes()?, -1, reply)
}

pub fn incrby(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    add(db, args.bytes()?, args.parse()?, reply)
}

pub fn decrby(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let step = args.parse::<i64>()?.checked_neg();
    add(db, key, step.ok_or(CommandError::fixed("ERR decrement would overflow"))?, reply)
}

#[inline(never)]
fn add(db: &mut Db, key: &[u8], step: i64, reply: &mut Reply) -> Outcome {
    db.upsert_string(key, |mut value, edit| {
        let before = if edit.is_new() { 0 } else { i64::from_arg(&value)? };
        let Some(after) = before.checked_add(step) else { return Err(CommandError::OVERFLOW) };
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(after).as_bytes();
        value.set(digits);
        edit.changed(Event::string("incrby"), 1);
        Ok(reply.integer_text(digits))
    })
}

pub fn incrbyfloat(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, step) = (args.bytes()?, args.bytes()?);
    let after = db.upsert_string(key, |mut value, edit| {
        let before = if edit.is_new() { LongDouble::ZERO } else { LongDouble::from_arg(&value)? };
        let after = before.checked_add(LongDouble::from_arg(step)?)?.text();
        value.set_float(&after);
        edit.changed(Event::string("incrbyfloat"), 1);
        Ok::<_, CommandError>(after)
    })?;
    // A replica on another machine might round the sum differently.
    log_set(db, key, &after, Expiry::Keep);
    Ok(reply.bulk(after))
}
