//! Hashes.

mod access;
mod expiry;
mod options;
mod read;
mod write;

use crate::deadline::TimeForm::{Millis, Seconds, UnixMillis, UnixSeconds};
use crate::{Binding, PartAt, bind};

pub const HANDLERS: &[Binding] = &[
    bind("hdel", write::hdel),
    bind("hexists", read::hexists),
    bind("hexpire", |db, args, reply| expiry::expire(db, args, reply, Seconds)).member_at(-1),
    bind("hexpireat", |db, args, reply| expiry::expire(db, args, reply, UnixSeconds)).member_at(-1),
    bind("hexpiretime", |db, args, reply| expiry::tell(db, args, reply, UnixSeconds)).member_at(4),
    bind("hget", read::hget),
    bind("hgetall", read::hgetall).wants(PartAt::Whole),
    bind("hgetdel", write::hgetdel).member_at(4),
    bind("hgetex", expiry::hgetex).member_at(-1),
    bind("hincrby", write::hincrby),
    bind("hincrbyfloat", write::hincrbyfloat),
    bind("hkeys", read::hkeys).wants(PartAt::Whole),
    bind("hlen", read::hlen).wants(PartAt::Size),
    bind("hmget", read::hmget),
    bind("hmset", write::hmset),
    bind("hpersist", expiry::hpersist).member_at(4),
    bind("hpexpire", |db, args, reply| expiry::expire(db, args, reply, Millis)).member_at(-1),
    bind("hpexpireat", |db, args, reply| expiry::expire(db, args, reply, UnixMillis)).member_at(-1),
    bind("hpexpiretime", |db, args, reply| expiry::tell(db, args, reply, UnixMillis)).member_at(4),
    bind("hpttl", |db, args, reply| expiry::tell(db, args, reply, Millis)).member_at(4),
    bind("hrandfield", read::hrandfield).wants(PartAt::First),
    bind("hscan", read::hscan).wants(PartAt::Whole),
    bind("hset", write::hset),
    bind("hsetex", expiry::hsetex).member_at(-2),
    bind("hsetnx", write::hsetnx),
    bind("hstrlen", read::hstrlen),
    bind("httl", |db, args, reply| expiry::tell(db, args, reply, Seconds)).member_at(4),
    bind("hvals", read::hvals).wants(PartAt::Whole),
];
