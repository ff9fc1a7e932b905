//! Deleting messages by their IDs.

use collections::stream::{Deletion, References, Stream};
use keyspace::{Db, Edit, Event};
use resp::{Replied, Reply};

use super::count_as_read;
use super::ids::parse_ids;
use super::trim::parse_references;
use crate::{Args, CommandError, Outcome};

const XDEL: Event = Event::stream("xdel");

/// The answers of XDELEX and XACKDEL for each ID.
const NOT_FOUND: i64 = -1;
const DONE: i64 = 1;
const STILL_REFERENCED: i64 = 2;

pub fn xdel(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let deleted = delete_from(db, args.bytes()?, |stream, edit| {
        let ids = parse_ids(args.rest())?;
        let deleted = ids.into_iter().filter(|&id| stream.messages.delete(id)).count();
        report(edit, deleted, 0);
        Ok(deleted)
    })?;
    Ok(reply.count(deleted.unwrap_or(0)))
}

pub fn xdelex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let replied = delete_from(db, args.bytes()?, |stream, edit| {
        let (references, ids) = parse_options(args)?;
        let (mut deleted, mut unreferenced) = (0, 0);
        let replied = reply.array(ids.len());
        for id in parse_ids(ids)? {
            let deletion = stream.delete(id, references);
            deleted += usize::from(deletion == Deletion::Deleted);
            unreferenced += usize::from(deletion == Deletion::Unreferenced);
            reply.integer(match deletion {
                Deletion::Deleted => DONE,
                Deletion::Refused => STILL_REFERENCED,
                Deletion::Missing | Deletion::Unreferenced => NOT_FOUND,
            });
        }
        report(edit, deleted, unreferenced);
        Ok(replied)
    })?;
    replied.map_or_else(|| none_found(args, reply), Ok)
}

pub fn xackdel(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    count_as_read(db, key);
    let replied = delete_from(db, key, |stream, edit| {
        if !stream.groups.contains_key(name) {
            return none_found(args, reply);
        }
        let (references, ids) = parse_options(args)?;
        let (mut deleted, mut acknowledged) = (0, 0);
        let replied = reply.array(ids.len());
        for id in parse_ids(ids)? {
            if !stream.groups.get_mut(name).is_some_and(|group| group.acknowledge(id)) {
                reply.integer(NOT_FOUND);
                continue;
            }
            let deletion = stream.delete(id, references);
            acknowledged += 1;
            deleted += usize::from(deletion == Deletion::Deleted);
            reply.integer(if deletion == Deletion::Refused { STILL_REFERENCED } else { DONE });
        }
        report(edit, deleted, acknowledged);
        Ok(replied)
    })?;
    replied.map_or_else(|| none_found(args, reply), Ok)
}

/// As in Redis, losing messages wakes no reader, which would make its consumer again if that had
/// been deleted.
pub(super) fn delete_from<R>(
    db: &mut Db,
    key: &[u8],
    work: impl FnOnce(&mut Stream, &mut Edit<'_>) -> Result<R, CommandError>,
) -> Result<Option<R>, CommandError> {
    db.update::<Stream, _, _>(key, |stream, edit| {
        edit.wake_nobody();
        work(stream, edit)
    })
}

fn report(edit: &mut Edit, deleted: usize, acknowledged: usize) {
    if deleted > 0 {
        edit.changed(XDEL, deleted);
    }
    if acknowledged > 0 {
        edit.changed_unseen(acknowledged);
    }
}

fn none_found(args: Args, reply: &mut Reply) -> Result<Replied, CommandError> {
    let (_, ids) = parse_options(args)?;
    Ok(ids.iter().fold(reply.array(ids.len()), |_, _| reply.integer(NOT_FOUND)))
}

/// Leaves the IDs as text, since Redis reads them only if the stream exists.
fn parse_options<'a>(mut args: Args<'a>) -> Result<(References, &'a [&'a [u8]]), CommandError> {
    let (mut references, mut ids) = (None, None);
    while let Some(word) = args.keyword() {
        if &*word == b"IDS" {
            let not_positive = CommandError::fixed("ERR Number of IDs must be a positive integer");
            let count = args.integer_or(1..=i64::MAX, not_positive)?;
            ids = Some(args.take(count as usize).ok_or(CommandError::fixed(
                "ERR The `numids` parameter must match the number of arguments",
            ))?);
        } else if references.replace(parse_references(&word).ok_or(CommandError::SYNTAX)?).is_some()
        {
            return Err(CommandError::SYNTAX);
        }
    }
    Ok((references.unwrap_or_default(), ids.ok_or(CommandError::SYNTAX)?))
}
