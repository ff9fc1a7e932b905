//! The commands that look for an item by its value.

use collections::list::{End, Item, LargeList};
use keyspace::{Db, Event, WrongType};
use resp::Reply;

use super::limit;
use crate::{Args, CommandError, Keyword, Outcome};

/// A number of matches, negative to start from the back.
fn parse_directed(args: &mut Args) -> Result<(End, usize), CommandError> {
    let number = args.integer_in(-i64::MAX..=i64::MAX)?;
    Ok((if number < 0 { End::Back } else { End::Front }, number.unsigned_abs() as usize))
}

fn unlimited_if_zero(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}

pub fn linsert(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let offset = match &*Keyword::new(args.bytes()?) {
        b"BEFORE" => 0,
        b"AFTER" => 1,
        _ => return Err(CommandError::SYNTAX),
    };
    let (pivot, item) = (Item::from(args.bytes()?), args.bytes()?);
    let len = db.update::<LargeList, _, WrongType>(key, |mut list, edit| {
        let Some(index) = list.get().iter().position(|item| item == pivot) else { return Ok(-1) };
        list.insert(index + offset, item, limit(edit));
        edit.changed(Event::list("linsert"), 1);
        Ok(list.get().len() as i64)
    })?;
    Ok(reply.integer(len.unwrap_or(0)))
}

pub fn lrem(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, (end, most), item) = (args.bytes()?, parse_directed(&mut args)?, args.bytes()?);
    let removed = db.update::<LargeList, _, WrongType>(key, |mut list, edit| {
        let removed = list.remove_equal(item, end, unlimited_if_zero(most), limit(edit));
        if removed > 0 {
            edit.changed(Event::list("lrem"), removed);
        }
        Ok(removed)
    })?;
    Ok(reply.count(removed.unwrap_or(0)))
}

pub fn lpos(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    const ZERO_RANK: CommandError = CommandError::fixed(
        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use \
         negative to start from the end of the list",
    );
    let parse_bound = |args: &mut Args, error| {
        let bound = args.integer_or(0..=i64::MAX, CommandError::fixed(error))?;
        Ok::<_, CommandError>(unlimited_if_zero(bound as usize))
    };
    let (key, target) = (args.bytes()?, Item::from(args.bytes()?));
    let (mut end, mut skipped, mut count, mut depth) = (End::Front, 0, None, usize::MAX);
    while let Some(option) = args.keyword() {
        match &*option {
            b"RANK" => {
                let (from, rank) = parse_directed(&mut args)?;
                (end, skipped) = (from, rank.checked_sub(1).ok_or(ZERO_RANK)?);
            }
            b"COUNT" => count = Some(parse_bound(&mut args, "ERR COUNT can't be negative")?),
            b"MAXLEN" => depth = parse_bound(&mut args, "ERR MAXLEN can't be negative")?,
            _ => return Err(CommandError::SYNTAX),
        }
    }

    let list = db.find::<LargeList>(key)?;
    let (len, mut items) = list.map(|list| (list.len(), list.iter())).unwrap_or_default();
    let mut matches = (0..len.min(depth))
        .filter_map(|step| match end {
            End::Front => (items.next()? == target).then_some(step),
            End::Back => (items.next_back()? == target).then_some(len - 1 - step),
        })
        .skip(skipped);
    Ok(match count {
        Some(count) => reply.counted(Reply::array, |reply| {
            matches.take(count).map(|index| reply.count(index)).count()
        }),
        None => match matches.next() {
            Some(index) => reply.count(index),
            None => reply.null(),
        },
    })
}
