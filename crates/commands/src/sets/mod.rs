//! Sets.

mod algebra;

use collections::set::{LargeSet, Set, SetLimits};
use collections::{Blob, Population};
use config::Config;
use keyspace::{Db, Edit, Event};
use resp::{Replied, Reply};
use smallvec::SmallVec;

use self::algebra::Operation::{Difference, Intersection, Union};
use crate::random::Draw;
use crate::scan::{ScanOptions, Subject, parse_cursor, write_page};
use crate::{Args, Binding, CommandError, Outcome, PartAt, bind};

pub const HANDLERS: &[Binding] = &[
    bind("sadd", sadd),
    bind("scard", scard).wants(PartAt::Size),
    bind("sdiff", |db, args, reply| algebra::combine(db, args, reply, Difference))
        .wants(PartAt::Whole),
    bind("sdiffstore", |db, args, reply| algebra::store(db, args, reply, Difference))
        .wants(PartAt::Whole),
    bind("sinter", |db, args, reply| algebra::combine(db, args, reply, Intersection))
        .wants(PartAt::Whole),
    bind("sintercard", algebra::sintercard).wants(PartAt::Whole),
    bind("sinterstore", |db, args, reply| algebra::store(db, args, reply, Intersection))
        .wants(PartAt::Whole),
    bind("sismember", sismember),
    bind("smembers", smembers).wants(PartAt::Whole),
    bind("smismember", smismember),
    bind("smove", smove).member_at(3),
    bind("spop", spop).wants(PartAt::First),
    bind("srandmember", srandmember).wants(PartAt::First),
    bind("srem", srem),
    bind("sscan", sscan).wants(PartAt::Whole),
    bind("sunion", |db, args, reply| algebra::combine(db, args, reply, Union)).wants(PartAt::Whole),
    bind("sunionstore", |db, args, reply| algebra::store(db, args, reply, Union))
        .wants(PartAt::Whole),
];

const SPOP: Event = Event::set("spop");
/// SPOP is logged as SREMs of at most this many members.
const MEMBERS_PER_EFFECT: usize = 1024;

/// A missing key gives an empty set.
#[inline(always)]
fn find<'a>(db: &'a Db, key: &[u8]) -> Result<Set<'a>, CommandError> {
    Ok(db.find::<LargeSet>(key)?.unwrap_or_default())
}

#[inline]
fn limits(config: &Config) -> SetLimits {
    SetLimits {
        integers: config.set_max_intset_entries,
        entries: config.set_max_listpack_entries,
        member_len: config.set_max_listpack_value,
    }
}

fn write_members(reply: &mut Reply, set: Set<'_>) -> Replied {
    let header = reply.set(set.len());
    set.iter().fold(header, |_, member| reply.bulk(member))
}

fn sadd(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.count(add(db, args.bytes()?, args.rest())?))
}

#[inline]
fn add(db: &mut Db, key: &[u8], members: &[&[u8]]) -> Result<usize, CommandError> {
    db.upsert::<LargeSet, _, _>(key, |mut set, edit| {
        let added = set.insert_all(members, limits(edit.config()));
        if added > 0 {
            edit.changed(Event::set("sadd"), added);
        }
        Ok(added)
    })
}

fn srem(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.count(remove(db, args.bytes()?, args.rest())?))
}

#[inline]
fn remove(db: &mut Db, key: &[u8], members: &[&[u8]]) -> Result<usize, CommandError> {
    let removed = db.update::<LargeSet, _, CommandError>(key, |mut set, edit| {
        let removed = set.remove_all(members);
        if removed > 0 {
            edit.changed(Event::set("srem"), removed);
        }
        Ok(removed)
    })?;
    Ok(removed.unwrap_or(0))
}

fn smove(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (from, to, member) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let Some(source) = db.find::<LargeSet>(from)? else { return Ok(reply.flag(false)) };
    if from == to {
        return Ok(reply.flag(source.contains(member)));
    }
    find(db, to)?;
    let moves = remove(db, from, &[member])? > 0;
    if moves {
        add(db, to, &[member])?;
    }
    Ok(reply.flag(moves))
}

fn scard(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.count(find(db, args.bytes()?)?.len()))
}

fn sismember(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.flag(find(db, args.bytes()?)?.contains(args.bytes()?)))
}

fn smismember(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let set = find(db, args.bytes()?)?;
    let replied = reply.array(args.len());
    set.contains_each(args.rest(), |is_member| _ = reply.flag(is_member));
    Ok(replied)
}

fn smembers(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(write_members(reply, find(db, args.bytes()?)?))
}

fn sscan(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, cursor) = (args.bytes()?, parse_cursor(args.bytes()?)?);
    let Some(set) = db.find::<LargeSet>(key)? else { return Ok(write_page(reply, |_| 0)) };
    let options = ScanOptions::parse(args, Subject::Members)?;
    Ok(write_page(reply, |page| {
        set.scan(cursor, options.count, |member| {
            if options.selects(&member) {
                page.push(&member);
            }
        })
    }))
}

fn srandmember(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let draw = Draw::parse(args, None)?;
    draw.write(find(db, key)?, &mut db.rng(), reply, |reply, member| reply.bulk(member))
}

fn spop(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    match args.len() {
        0 => pop_one(db, key, reply),
        1 => {
            let count = args.integer_or(0..=i64::MAX, CommandError::NOT_POSITIVE)?;
            pop_many(db, key, count as usize, reply)
        }
        _ => Err(CommandError::SYNTAX),
    }
}

fn pop_one(db: &mut Db, key: &[u8], reply: &mut Reply) -> Outcome {
    let popped = db.update::<LargeSet, _, CommandError>(key, |mut set, edit| {
        let Some(member) = set.view().choose(&mut edit.rng()) else { return Ok(None) };
        let member = SmallVec::<[u8; 64]>::from_slice(&member);
        set.remove(&member);
        edit.changed(SPOP, 1);
        edit.log(&[b"SREM", key, &member]);
        Ok(Some(member))
    })?;
    Ok(reply.bulk_or_null(popped.flatten()))
}

fn pop_many(db: &mut Db, key: &[u8], count: usize, reply: &mut Reply) -> Outcome {
    let replied = db.update::<LargeSet, _, CommandError>(key, |mut set, edit| {
        let len = set.view().len();
        if count > 0 {
            edit.changed(SPOP, count.min(len));
        }
        if count >= len {
            let replied = write_members(reply, set.view());
            set.clear();
            edit.log(&[b"DEL", key]);
            return Ok(replied);
        }
        let rng = &mut edit.rng();
        let chosen = set.view().choose_distinct(count, rng).map(|member| Blob::from(&*member));
        let members: SmallVec<[Blob; 16]> = chosen.collect();
        set.remove_all(&members);
        log_removal(edit, key, &members);
        let header = reply.set(count);
        Ok(members.iter().fold(header, |_, member| reply.bulk(member)))
    })?;
    Ok(replied.unwrap_or_else(|| reply.set(0)))
}

fn log_removal(edit: &mut Edit<'_>, key: &[u8], members: &[Blob]) {
    if edit.is_logging() {
        for batch in members.chunks(MEMBERS_PER_EFFECT) {
            let members = batch.iter().map(|member| &**member);
            edit.log(&Vec::from_iter([b"SREM", key].into_iter().chain(members)));
        }
    }
}
