//! SET and its relatives.

use collections::Entry;
use keyspace::{Db, Event, Expiry};
use resp::Reply;

use super::options::{Grammar, Options};
use super::{for_each_key, write_string};
use crate::deadline::TimeForm;
use crate::keys::delete_as_del;
use crate::{Args, CommandError, Keyword, Outcome};

pub fn set(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, value) = (args.bytes()?, args.bytes()?);
    match *args.rest() {
        [] => db.set_string(key, value, Expiry::Clear),
        [word, amount] if let Some(form) = TimeForm::from_keyword(&Keyword::new(word)) => {
            store_until(db, key, value, form.parse_positive(amount, db.now(), "set")?);
        }
        _ => return set_with_options(db, key, value, args, reply),
    }
    Ok(reply.ok())
}

#[inline(never)]
fn set_with_options(
    db: &mut Db,
    key: &[u8],
    value: &[u8],
    args: Args,
    reply: &mut Reply,
) -> Outcome {
    let options = Options::parse(args, Grammar::Set)?;
    let expiry = options.expiry(db.now(), "set")?;
    let answer = options.get.then(|| answer_with_value(db, key, reply)).transpose()?;
    if !may_set(db, key, &options)? {
        if db.glance(key).is_none() {
            db.revoke_lease(key);
        }
        return Ok(answer.unwrap_or_else(|| reply.null()));
    }
    match expiry {
        Expiry::At(deadline) => store_until(db, key, value, deadline),
        _ => {
            db.set_string(key, value, expiry);
            log_set(db, key, value, expiry);
        }
    }
    Ok(answer.unwrap_or_else(|| reply.ok()))
}

fn may_set(db: &mut Db, key: &[u8], options: &Options) -> Result<bool, CommandError> {
    db.count_lookups(false);
    if options.must_exist.is_some_and(|must_exist| must_exist != db.entry(key).is_some()) {
        return Ok(false);
    }
    let Some((comparison, operand)) = options.comparison else { return Ok(true) };
    db.count_lookups(db.glance(key).is_some());
    db.string(key)?.map_or(Ok(!comparison.wants_equal), |value| comparison.holds(&value, operand))
}

/// For the commands that both read and write a string.
pub(super) fn answer_with_value(db: &mut Db, key: &[u8], reply: &mut Reply) -> Outcome {
    db.count_lookups(true);
    Ok(write_string(reply, db.string(key)?))
}

#[inline(always)]
fn store_until(db: &mut Db, key: &[u8], value: &[u8], deadline: i64) {
    if deadline <= db.expiry_time() {
        return expire_at_birth(db, key);
    }
    db.set_string(key, value, Expiry::At(deadline));
    log_set(db, key, value, Expiry::At(deadline));
}

/// A value whose deadline has passed is never stored, but it still displaces the old one.
#[cold]
pub(super) fn expire_at_birth(db: &mut Db, key: &[u8]) {
    delete_as_del(db, key);
    db.counters().expired_keys.add(1);
}

/// Logs the outcome alone: no condition to evaluate again, and the deadline as a point in time.
#[inline(always)]
pub(crate) fn log_set(db: &mut Db, key: &[u8], value: &[u8], expiry: Expiry) {
    match expiry {
        _ if !db.is_logging() => {}
        Expiry::Clear => db.log(&[b"SET", key, value]),
        Expiry::Keep => db.log(&[b"SET", key, value, b"KEEPTTL"]),
        Expiry::At(deadline) => {
            db.log(&[b"SET", key, value, b"PXAT", itoa::Buffer::new().format(deadline).as_bytes()]);
        }
    }
}

pub fn setex(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    set_expiring(db, args, TimeForm::Seconds, "setex", reply)
}

pub fn psetex(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    set_expiring(db, args, TimeForm::Millis, "psetex", reply)
}

fn set_expiring(
    db: &mut Db,
    mut args: Args,
    form: TimeForm,
    command: &str,
    reply: &mut Reply,
) -> Outcome {
    let (key, amount, value) = (args.bytes()?, args.bytes()?, args.bytes()?);
    store_until(db, key, value, form.parse_positive(amount, db.now(), command)?);
    Ok(reply.ok())
}

pub fn setnx(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, value) = (args.bytes()?, args.bytes()?);
    let is_free = db.entry(key).is_none();
    if is_free {
        db.set_string(key, value, Expiry::Clear);
    }
    Ok(reply.flag(is_free))
}

pub fn getset(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, value) = (args.bytes()?, args.bytes()?);
    let replied = answer_with_value(db, key, reply)?;
    db.set_string(key, value, Expiry::Clear);
    log_set(db, key, value, Expiry::Clear);
    Ok(replied)
}

pub fn mset(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    store_all(db, pairs(args.rest(), "mset")?, Expiry::Clear);
    Ok(reply.ok())
}

pub fn msetnx(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let pairs = pairs(args.rest(), "msetnx")?;
    let all_free = pairs.iter().all(|[key, _]| db.entry(key).is_none());
    if all_free {
        store_all(db, pairs, Expiry::Clear);
    }
    Ok(reply.flag(all_free))
}

pub fn msetex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    const BAD_COUNT: CommandError = CommandError::fixed("ERR invalid numkeys value");
    const TOO_FEW: CommandError = CommandError::fixed("ERR wrong number of key-value pairs");

    let count = args.integer_or(1..=i32::MAX.into(), BAD_COUNT)? as usize;
    let (pairs, _) = args.take(2 * count).ok_or(TOO_FEW)?.as_chunks::<2>();
    let options = Options::parse(args, Grammar::Msetex)?;
    let expiry = options.expiry(db.now(), "msetex")?;
    if let Some(must_exist) = options.must_exist
        && !pairs.iter().all(|[key, _]| db.entry(key).is_some() == must_exist)
    {
        return Ok(reply.count(0));
    }
    store_all(db, pairs, expiry);
    // One SET each, which replicas older than MSETEX understand too.
    pairs.iter().for_each(|[key, value]| log_set(db, key, value, expiry));
    Ok(reply.count(1))
}

type Pair<'a> = [&'a [u8]; 2];

fn pairs<'a>(args: &'a [&'a [u8]], command: &str) -> Result<&'a [Pair<'a>], CommandError> {
    match args.as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(CommandError::arity(command)),
    }
}

#[inline(always)]
fn store_all(db: &mut Db, pairs: &[Pair], expiry: Expiry) {
    for_each_key(db, pairs.as_flattened(), |db, [key, value]| match expiry {
        // Unlike SET, MSETEX announces the deadline before the value.
        Expiry::At(deadline) => {
            db.put(Entry::string(key, value, Some(deadline)), Some(Event::EXPIRE));
            db.notify(Event::SET, key);
        }
        _ => db.set_string(key, value, expiry),
    });
}
