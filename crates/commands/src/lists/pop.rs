//! Taking items off a list's ends, at once or when they come.

use collections::list::{End, LargeList, ListMut};
use collections::{Blob, Kind};
use keyspace::{Db, Edit, Event, WrongType};
use resp::{Replied, Reply};

use super::{ENDS, limit, push_or_create, write_item};
use crate::multi_pop::MultiPop;
use crate::{Args, Block, CommandError, Nothing, Outcome, Timeout};

#[inline(always)]
fn remove(list: &mut ListMut, edit: &mut Edit, end: End, count: usize) {
    list.remove(end, count, limit(edit));
    edit.changed(pop_event(end), count);
}

#[inline(always)]
fn pop_event(end: End) -> Event {
    Event::list(if end == End::Front { "lpop" } else { "rpop" })
}

#[inline(always)]
fn pop_one(mut list: ListMut, edit: &mut Edit, reply: &mut Reply, end: End) -> Replied {
    let replied = write_item(reply, list.get().peek(end));
    remove(&mut list, edit, end, 1);
    replied
}

/// Pops `count` items, which the list must have, as an array.
fn pop_many(
    mut list: ListMut,
    edit: &mut Edit,
    reply: &mut Reply,
    end: End,
    count: usize,
) -> Replied {
    let (header, items) = (reply.array(count), list.get());
    let write = |_, item| write_item(reply, item);
    let replied = match end {
        End::Front => items.range(0..count).fold(header, write),
        End::Back => items.range(items.len() - count..items.len()).rfold(header, write),
    };
    if count > 0 {
        remove(&mut list, edit, end, count);
    }
    replied
}

fn pop_command(end: End) -> &'static [u8] {
    if end == End::Front { b"LPOP" } else { b"RPOP" }
}

#[inline(always)]
pub fn pop(db: &mut Db, mut args: Args, reply: &mut Reply, end: End) -> Outcome {
    let key = args.bytes()?;
    if args.is_empty() {
        let pop = |list: ListMut, edit: &mut Edit| Ok(pop_one(list, edit, reply, end));
        return Ok(db.update::<LargeList, _, WrongType>(key, pop)?.unwrap_or_else(|| reply.null()));
    }
    if args.len() > 1 {
        return Err(CommandError::arity(if end == End::Front { "lpop" } else { "rpop" }));
    }
    let most = args.integer_or(0..=i64::MAX, CommandError::NOT_POSITIVE)? as usize;
    let replied = db.update::<LargeList, _, WrongType>(key, |list, edit| {
        let count = most.min(list.get().len());
        Ok(pop_many(list, edit, reply, end, count))
    })?;
    Ok(replied.unwrap_or_else(|| reply.null_array()))
}

/// Pops from the first of `keys` that exists, and answers with its name and what was popped: one
/// item, or an array of at most `most`.
fn pop_first(
    db: &mut Db,
    keys: &[&[u8]],
    reply: &mut Reply,
    end: End,
    most: Option<usize>,
) -> Result<Option<Replied>, WrongType> {
    let mut pop_from = |key: &[u8]| {
        db.update::<LargeList, _, _>(key, |list, edit| {
            reply.array(2);
            reply.bulk(key);
            let Some(count) = most.map(|most| most.min(list.get().len())) else {
                edit.log(&[pop_command(end), key]);
                return Ok(pop_one(list, edit, reply, end));
            };
            edit.log(&[pop_command(end), key, itoa::Buffer::new().format(count).as_bytes()]);
            Ok(pop_many(list, edit, reply, end, count))
        })
    };
    keys.iter().find_map(|key| pop_from(key).transpose()).transpose()
}

pub fn blocking_pop(db: &mut Db, args: Args, reply: &mut Reply, end: End) -> Outcome {
    let (timeout, keys) = args.rest().split_last().ok_or(CommandError::SYNTAX)?;
    let timeout = Timeout::from_seconds(timeout, db.now())?;
    pop_first(db, keys, reply, end, None)?
        .ok_or_else(|| Block::on(keys, Kind::List, timeout).into())
}

pub fn lmpop(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    let MultiPop { keys, side, count } = MultiPop::parse(args, ENDS)?;
    Ok(pop_first(db, keys, reply, side, Some(count))?.unwrap_or_else(|| reply.null_array()))
}

pub fn blmpop(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let timeout = args.bytes()?;
    let MultiPop { keys, side, count } = MultiPop::parse(args, ENDS)?;
    let timeout = Timeout::from_seconds(timeout, db.now())?;
    let replied = pop_first(db, keys, reply, side, Some(count))?;
    replied.ok_or_else(|| Block::on(keys, Kind::List, timeout).into())
}

/// Moves an item, if the source exists. Pushing before popping keeps a list of one that is rotated
/// onto itself alive, with its deadline.
fn move_item(
    db: &mut Db,
    [source, destination]: [&[u8]; 2],
    [from, to]: [End; 2],
    reply: &mut Reply,
) -> Result<Option<Replied>, WrongType> {
    let Some(list) = db.find::<LargeList>(source)? else { return Ok(None) };
    let item = list.peek(from).with_bytes(|bytes| Blob::from(bytes));
    push_or_create(db, destination, to, &[&item])?;
    db.update::<LargeList, _, _>(source, |mut list, edit| {
        list.remove(from, 1, limit(edit));
        // A move is one change, which the push has counted.
        edit.changed(pop_event(from), 0);
        Ok(reply.bulk(&item))
    })
}

pub fn lmove(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (keys, ends) = ([args.bytes()?, args.bytes()?], [args.parse()?, args.parse()?]);
    Ok(move_item(db, keys, ends, reply)?.unwrap_or_else(|| reply.null()))
}

pub fn rpoplpush(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let keys = [args.bytes()?, args.bytes()?];
    Ok(move_item(db, keys, [End::Back, End::Front], reply)?.unwrap_or_else(|| reply.null()))
}

pub fn blmove(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (keys, ends) = ([args.bytes()?, args.bytes()?], [args.parse()?, args.parse()?]);
    let replied = move_or_block(db, keys, ends, args.bytes()?, reply)?;
    db.log(&[b"LMOVE", keys[0], keys[1], args.all()[3], args.all()[4]]);
    Ok(replied)
}

pub fn brpoplpush(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let keys = [args.bytes()?, args.bytes()?];
    let replied = move_or_block(db, keys, [End::Back, End::Front], args.bytes()?, reply)?;
    db.log(&[b"RPOPLPUSH", keys[0], keys[1]]);
    Ok(replied)
}

fn move_or_block(
    db: &mut Db,
    keys: [&[u8]; 2],
    ends: [End; 2],
    timeout: &[u8],
    reply: &mut Reply,
) -> Outcome {
    let timeout = Timeout::from_seconds(timeout, db.now())?;
    move_item(db, keys, ends, reply)?.ok_or_else(|| {
        Block { nothing: Nothing::Null, ..Block::on(&keys[..1], Kind::List, timeout) }.into()
    })
}
