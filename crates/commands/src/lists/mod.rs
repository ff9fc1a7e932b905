//! Lists.

mod pop;
mod search;

use std::ops::Range;

use collections::list::{End, Item, LargeList, Limit, ListMut, resolve};
use keyspace::{Db, Edit, Event, WrongType};
use resp::{Replied, Reply};

use crate::{Args, Binding, CommandError, FromArg, Outcome, PartAt, bind};

pub const HANDLERS: &[Binding] = &[
    bind("blmove", pop::blmove).wants(PartAt::Ends),
    bind("blmpop", pop::blmpop).wants(PartAt::Whole),
    bind("blpop", |db, args, reply| pop::blocking_pop(db, args, reply, End::Front))
        .wants(PartAt::First),
    bind("brpop", |db, args, reply| pop::blocking_pop(db, args, reply, End::Back))
        .wants(PartAt::Last),
    bind("brpoplpush", pop::brpoplpush).wants(PartAt::Ends),
    bind("lindex", lindex).wants(PartAt::Rank(2)),
    bind("linsert", search::linsert).wants(PartAt::Whole),
    bind("llen", llen).wants(PartAt::Size),
    bind("lmove", pop::lmove).wants(PartAt::Ends),
    bind("lmpop", pop::lmpop).wants(PartAt::Whole),
    bind("lpop", |db, args, reply| pop::pop(db, args, reply, End::Front)).wants(PartAt::First),
    bind("lpos", search::lpos).wants(PartAt::Whole),
    bind("lpush", |db, args, reply| push(db, args, reply, End::Front))
        .wants(PartAt::Beyond(End::Front)),
    bind("lpushx", |db, args, reply| push_existing(db, args, reply, End::Front))
        .wants(PartAt::Beyond(End::Front)),
    bind("lrange", lrange).wants(PartAt::Rank(2)),
    bind("lrem", search::lrem).wants(PartAt::Whole),
    bind("lset", lset).wants(PartAt::Rank(2)),
    bind("ltrim", ltrim).wants(PartAt::Last),
    bind("rpop", |db, args, reply| pop::pop(db, args, reply, End::Back)).wants(PartAt::Last),
    bind("rpoplpush", pop::rpoplpush).wants(PartAt::Ends),
    bind("rpush", |db, args, reply| push(db, args, reply, End::Back))
        .wants(PartAt::Beyond(End::Back)),
    bind("rpushx", |db, args, reply| push_existing(db, args, reply, End::Back))
        .wants(PartAt::Beyond(End::Back)),
];

const ENDS: [(&str, End); 2] = [("LEFT", End::Front), ("RIGHT", End::Back)];

impl FromArg for End {
    fn from_arg(arg: &[u8]) -> Result<Self, CommandError> {
        let named = ENDS.into_iter().find(|(word, _)| arg.eq_ignore_ascii_case(word.as_bytes()));
        named.map(|(_, end)| end).ok_or(CommandError::SYNTAX)
    }
}

#[inline]
fn limit(edit: &Edit) -> Limit {
    Limit::new(edit.config().list_max_listpack_size.into())
}

#[inline(always)]
fn write_item(reply: &mut Reply, item: Item) -> Replied {
    item.with_bytes(|bytes| reply.bulk(bytes))
}

/// The part of a list from `start` to `stop`, both included and both from the back if negative.
fn clamp(start: i64, stop: i64, len: usize) -> Range<usize> {
    let from_front = |index: i64| if index < 0 { index + len as i64 } else { index };
    let (start, end) = (from_front(start).max(0), from_front(stop).min(len as i64 - 1) + 1);
    if start < end { start as usize..end as usize } else { 0..0 }
}

#[inline(always)]
fn push_items(mut list: ListMut, edit: &mut Edit, end: End, items: &[&[u8]]) -> usize {
    list.push(end, items, limit(edit));
    edit.changed(Event::list(if end == End::Front { "lpush" } else { "rpush" }), items.len());
    list.get().len()
}

/// Returns the list's new length.
#[inline(always)]
fn push_or_create(db: &mut Db, key: &[u8], end: End, items: &[&[u8]]) -> Result<usize, WrongType> {
    db.upsert::<LargeList, _, _>(key, |list, edit| Ok(push_items(list, edit, end, items)))
}

#[inline(always)]
fn push(db: &mut Db, mut args: Args, reply: &mut Reply, end: End) -> Outcome {
    Ok(reply.count(push_or_create(db, args.bytes()?, end, args.rest())?))
}

fn push_existing(db: &mut Db, mut args: Args, reply: &mut Reply, end: End) -> Outcome {
    let len = db.update::<LargeList, _, WrongType>(args.bytes()?, |list, edit| {
        Ok(push_items(list, edit, end, args.rest()))
    })?;
    Ok(reply.count(len.unwrap_or(0)))
}

fn llen(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.count(db.find::<LargeList>(args.bytes()?)?.map_or(0, |list| list.len())))
}

fn lindex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let Some(list) = db.find::<LargeList>(args.bytes()?)? else { return Ok(reply.null()) };
    Ok(match resolve(args.parse()?, list.len()) {
        Some(index) => write_item(reply, list.get(index)),
        None => reply.null(),
    })
}

fn lrange(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, start, stop) = (args.bytes()?, args.parse()?, args.parse()?);
    let Some(list) = db.find::<LargeList>(key)? else { return Ok(reply.array(0)) };
    let range = clamp(start, stop, list.len());
    let header = reply.array(range.len());
    Ok(list.range(range).fold(header, |_, item| write_item(reply, item)))
}

fn lset(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    db.update::<LargeList, _, CommandError>(args.bytes()?, |mut list, edit| {
        let index = resolve(args.parse()?, list.get().len());
        let index = index.ok_or(CommandError::fixed("ERR index out of range"))?;
        list.set(index, args.bytes()?, limit(edit));
        edit.changed(Event::list("lset"), 1);
        Ok(reply.ok())
    })?
    .ok_or(CommandError::NO_SUCH_KEY)
}

fn ltrim(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, start, stop) = (args.bytes()?, args.parse()?, args.parse()?);
    db.update::<LargeList, _, WrongType>(key, |mut list, edit| {
        let len = list.get().len();
        let kept = clamp(start, stop, len);
        for (end, count) in [(End::Back, len - kept.end), (End::Front, kept.start)] {
            if count > 0 {
                list.remove(end, count, limit(edit));
            }
        }
        // Redis tells watchers and subscribers even when nothing was removed.
        edit.changed(Event::list("ltrim"), len - kept.len());
        Ok(())
    })?;
    Ok(reply.ok())
}
