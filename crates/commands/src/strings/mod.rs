//! Strings and counters.

mod counters;
mod set;

use collections::Str;
use keyspace::{Db, Hint};
use resp::{Replied, Reply};

use crate::{Args, Binding, Outcome, bind};

pub const HANDLERS: &[Binding] = &[
    bind("decr", counters::decr),
    bind("decrby", counters::decrby),
    bind("get", get),
    bind("incr", counters::incr),
    bind("incrby", counters::incrby),
    bind("mget", mget),
    bind("set", set::set),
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

/// Loads the entries of the next few keys, so that their cache misses overlap.
#[inline(always)]
pub(crate) fn prefetch_keys<'a>(db: &Db, keys: impl Iterator<Item = &'a [u8]>) {
    let hints = keys.take(Db::MAX_HINTS).map(|key| Hint { key, member: None });
    db.prefetch_held(&hints.collect::<smallvec::SmallVec<[_; Db::MAX_HINTS]>>());
}

fn get(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(write_string(reply, db.string(args.bytes()?)?))
}

fn mget(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let replied = reply.array(args.len());
    for (number, keys) in args.rest().chunks(Db::MAX_HINTS).enumerate() {
        // The server has loaded the first few, with the commands around this one.
        if number > 0 {
            prefetch_keys(db, keys.iter().copied());
        }
        for key in keys {
            write_string(reply, db.string(key).ok().flatten());
        }
        if reply.is_full() {
            return Err(crate::CommandError::REPLY_TOO_LARGE);
        }
    }
    Ok(replied)
}
