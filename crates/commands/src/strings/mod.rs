//! Strings and counters.

mod bounded;
mod condition;
mod counters;
mod lcs;
mod options;
mod ranges;
mod set;

use collections::Str;
use keyspace::{Db, Expiry};
use options::{Grammar, Options};
use resp::{Replied, Reply};
pub(crate) use set::log_set;

use crate::keys::{delete_as_del, expire_at};
use crate::{Args, Binding, CommandError, Outcome, PartAt, bind};

pub const HANDLERS: &[Binding] = &[
    bind("append", ranges::append).wants(PartAt::Last),
    bind("decr", counters::decr),
    bind("decrby", counters::decrby),
    bind("delex", condition::delex),
    bind("delifeq", condition::delifeq),
    bind("digest", condition::digest),
    bind("get", get),
    bind("getdel", getdel),
    bind("getex", getex),
    bind("getrange", ranges::getrange).bytes_at(2),
    bind("getset", set::getset),
    bind("incr", counters::incr),
    bind("incrby", counters::incrby),
    bind("incrbyfloat", counters::incrbyfloat),
    bind("increx", bounded::increx),
    bind("lcs", lcs::lcs),
    bind("mget", mget),
    bind("mset", set::mset).wants(PartAt::LONG_ENTRY),
    bind("msetex", set::msetex).wants(PartAt::LONG_ENTRY),
    bind("msetnx", set::msetnx).wants(PartAt::Nowhere),
    bind("psetex", set::psetex).wants(PartAt::LONG_ENTRY),
    bind("set", set::set).wants(PartAt::LONG_ENTRY),
    bind("setex", set::setex).wants(PartAt::LONG_ENTRY),
    bind("setnx", set::setnx).wants(PartAt::Nowhere),
    bind("setrange", ranges::setrange).wants(PartAt::Patch(2)),
    bind("strlen", ranges::strlen).wants(PartAt::LONG_SIZE),
    bind("substr", ranges::getrange).bytes_at(2),
];

/// Writes a stored string. A long one goes out from where it lies.
#[inline(always)]
pub(crate) fn write_string(reply: &mut Reply, value: Option<Str<'_>>) -> Replied {
    match value {
        Some(Str::Inline(bytes)) => reply.bulk(bytes),
        Some(Str::Shared(bytes)) => reply.bulk_shared(&bytes.to_arc()),
        None => reply.null(),
    }
}

/// Visits groups of `N` arguments that each start with a key, loading the keys ahead.
#[inline(always)]
pub(crate) fn for_each_key<'a, const N: usize>(
    db: &mut Db,
    args: &[&'a [u8]],
    mut visit: impl FnMut(&mut Db, [&'a [u8]; N]),
) {
    for (number, groups) in args.as_chunks::<N>().0.chunks(Db::MAX_HINTS).enumerate() {
        // The server has loaded the first few, with the commands around this one.
        if number > 0 {
            db.prefetch_held(groups.iter().map(|group| group[0]));
        }
        groups.iter().for_each(|group| visit(db, *group));
    }
}

fn get(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(write_string(reply, db.string(args.bytes()?)?))
}

fn mget(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let replied = reply.array(args.len());
    for_each_key(db, args.rest(), |db, [key]| {
        if !reply.is_full() {
            write_string(reply, db.string(key).ok().flatten());
        }
    });
    if reply.is_full() { Err(CommandError::REPLY_TOO_LARGE) } else { Ok(replied) }
}

fn getdel(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let replied = set::answer_with_value(db, key, reply)?;
    delete_as_del(db, key);
    Ok(replied)
}

fn getex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let lifetime = Options::parse(args, Grammar::Getex)?.lifetime;
    db.count_lookups(true);
    let Some(entry) = db.entry(key) else { return Ok(reply.null()) };
    let value = db.string_of(entry)?;
    // Checking this while parsing would be tidier, but Redis answers `GETEX missing EX 0` with nil.
    let expiry = lifetime.map(|lifetime| lifetime.expiry(db.now(), "getex")).transpose()?;
    let replied = write_string(reply, Some(value));
    match expiry {
        Some(Expiry::At(deadline)) => expire_at(db, key, deadline),
        Some(Expiry::Clear) if entry.deadline().is_some() => {
            db.set_deadline(key, None);
            db.log(&[b"PERSIST", key]);
        }
        _ => {}
    }
    Ok(replied)
}
