//! Keys of any type.

mod dump;
mod expiry;
mod inspect;
mod listing;
mod transfer;

pub(crate) use expiry::expire_at;
pub use inspect::encoding_of;
use keyspace::Db;
use resp::Reply;

use crate::deadline::TimeForm::{Millis, Seconds, UnixMillis, UnixSeconds};
use crate::strings::for_each_key;
use crate::{Args, Binding, Outcome, PartAt, bind};

pub const HANDLERS: &[Binding] = &[
    bind("copy", transfer::copy).wants(PartAt::Whole),
    bind("dbsize", listing::dbsize),
    bind("del", del).wants(PartAt::LONG_SIZE),
    bind("dump", dump::dump).wants(PartAt::Whole),
    bind("exists", exists).wants(PartAt::Nowhere),
    bind("expire", |db, args, reply| expiry::expire(db, args, Seconds, reply))
        .wants(PartAt::Nowhere),
    bind("expireat", |db, args, reply| expiry::expire(db, args, UnixSeconds, reply))
        .wants(PartAt::Nowhere),
    bind("expiretime", |db, args, reply| expiry::ttl(db, args, UnixSeconds, reply))
        .wants(PartAt::Nowhere),
    bind("keys", listing::keys),
    bind("memory|usage", inspect::memory_usage).wants(PartAt::LONG_SIZE),
    bind("move", transfer::move_key).wants(PartAt::Nowhere),
    bind("object|encoding", inspect::encoding).wants(PartAt::LONG_SIZE),
    bind("object|freq", inspect::freq).wants(PartAt::Nowhere),
    bind("object|help", inspect::help),
    bind("object|idletime", inspect::idletime).wants(PartAt::Nowhere),
    bind("object|refcount", inspect::refcount).wants(PartAt::Nowhere),
    bind("persist", expiry::persist).wants(PartAt::LONG_ENTRY),
    bind("pexpire", |db, args, reply| expiry::expire(db, args, Millis, reply))
        .wants(PartAt::Nowhere),
    bind("pexpireat", |db, args, reply| expiry::expire(db, args, UnixMillis, reply))
        .wants(PartAt::Nowhere),
    bind("pexpiretime", |db, args, reply| expiry::ttl(db, args, UnixMillis, reply))
        .wants(PartAt::Nowhere),
    bind("pttl", |db, args, reply| expiry::ttl(db, args, Millis, reply)).wants(PartAt::Nowhere),
    bind("randomkey", listing::randomkey),
    bind("rename", transfer::rename).wants(PartAt::LONG_ENTRY),
    bind("renamenx", transfer::renamenx).wants(PartAt::LONG_ENTRY),
    bind("restore", dump::restore).wants(PartAt::LONG_ENTRY),
    bind("restore-asking", dump::restore).wants(PartAt::LONG_ENTRY),
    bind("restore-module", dump::restore).wants(PartAt::LONG_ENTRY),
    bind("scan", listing::scan),
    bind("touch", touch).wants(PartAt::Nowhere),
    bind("ttl", |db, args, reply| expiry::ttl(db, args, Seconds, reply)).wants(PartAt::Nowhere),
    bind("type", inspect::type_of).wants(PartAt::Nowhere),
    // Whatever is slow to free is always freed in the background.
    bind("unlink", del).wants(PartAt::LONG_SIZE),
];

/// Deletes a key on behalf of another command, which is then logged as DEL.
pub(crate) fn delete_as_del(db: &mut Db, key: &[u8]) -> bool {
    let existed = db.remove(key);
    if existed {
        db.log(&[b"DEL", key]);
    }
    existed
}

fn del(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let removed = count_keys(db, args, Db::remove);
    // A replica may still have a key that is missing here, so the answer must wait for it too.
    if removed == 0 && db.config().min_replicas_to_ack > 0 {
        db.log(args.all());
    }
    Ok(reply.count(removed))
}

fn exists(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.count(count_keys(db, args, |db, key| db.peek(key).is_some())))
}

/// Works even after CLIENT NO-TOUCH.
fn touch(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let was_touching = db.is_touching();
    db.set_touching(true);
    let found = count_keys(db, args, |db, key| db.entry(key).is_some());
    db.set_touching(was_touching);
    Ok(reply.count(found))
}

#[inline(always)]
fn count_keys(db: &mut Db, args: Args, counts: impl Fn(&mut Db, &[u8]) -> bool) -> usize {
    let mut count = 0;
    for_each_key(db, args.rest(), |db, [key]| count += usize::from(counts(db, key)));
    count
}
