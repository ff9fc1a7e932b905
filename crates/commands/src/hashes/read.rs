//! The commands that only read a hash.

use collections::hash::{Field, LargeHash};
use keyspace::Db;
use resp::{Replied, Reply};

use super::access::read;
use crate::random::Draw;
use crate::scan::{ScanOptions, Subject, parse_cursor, write_page};
use crate::{Args, CommandError, Outcome};

pub fn hget(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    read(db, key, |hash| Ok(reply.bulk_or_null(hash.value(name))))
}

pub fn hmget(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    read(db, args.bytes()?, |hash| {
        let mut outcome = Ok(reply.array(args.len()));
        hash.for_each_value(args.rest(), |value| {
            if let Ok(replied) = outcome {
                outcome = write_value(reply, value).map(|()| replied);
            }
        });
        outcome
    })
}

/// One value in a reply that may repeat a long one any number of times.
#[inline]
pub(super) fn write_value(reply: &mut Reply, value: Option<&[u8]>) -> Result<(), CommandError> {
    reply.bulk_or_null(value);
    if reply.is_full() { Err(CommandError::REPLY_TOO_LARGE) } else { Ok(()) }
}

pub fn hexists(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    read(db, key, |hash| Ok(reply.flag(hash.get(name).is_some())))
}

pub fn hstrlen(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    read(db, key, |hash| Ok(reply.count(hash.value(name).map_or(0, <[u8]>::len))))
}

pub fn hlen(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    read(db, args.bytes()?, |hash| Ok(reply.count(hash.len())))
}

pub fn hgetall(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    write_all(db, args, reply, Reply::map, |reply, field| {
        reply.bulk(field.name);
        reply.bulk(field.value)
    })
}

pub fn hkeys(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    write_all(db, args, reply, Reply::array, |reply, field| reply.bulk(field.name))
}

pub fn hvals(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    write_all(db, args, reply, Reply::array, |reply, field| reply.bulk(field.value))
}

fn write_all(
    db: &mut Db,
    mut args: Args,
    reply: &mut Reply,
    write_header: impl FnOnce(&mut Reply, usize) -> Replied,
    write_field: impl Fn(&mut Reply, Field<'_>) -> Replied,
) -> Outcome {
    read(db, args.bytes()?, |hash| {
        let header = write_header(reply, hash.len());
        Ok(hash.iter().fold(header, |_, field| write_field(reply, field)))
    })
}

pub fn hrandfield(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let draw = Draw::parse(args, Some("WITHVALUES"))?;
    let rng = &mut db.rng();
    read(db, key, |hash| draw.write(hash, rng, reply, |reply, field| reply.bulk(field.value)))
}

pub fn hscan(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, cursor) = (args.bytes()?, parse_cursor(args.bytes()?)?);
    let Some(hash) = db.find::<LargeHash>(key)? else { return Ok(write_page(reply, |_| 0)) };
    let options = ScanOptions::parse(args, Subject::Fields)?;
    Ok(write_page(reply, |page| {
        hash.at(db.now()).scan(cursor, options.count, |field| {
            if options.selects(field.name) {
                page.push(field.name);
                if options.with_values {
                    page.push(field.value);
                }
            }
        })
    }))
}
