//! Parts of a string.

use collections::{Splice, Str};
use keyspace::{Db, Edit, Event};
use resp::Reply;

use crate::{Args, CommandError, Outcome};

pub fn strlen(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.count(db.string_len(args.bytes()?)?))
}

pub fn getrange(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, start, end): (_, i64, i64) = (args.bytes()?, args.parse()?, args.parse()?);
    db.expect_partial_reads(key);
    let value = db.string(key)?.map_or(&[][..], Str::bytes);
    if end < start && start < 0 {
        return Ok(reply.bulk(b""));
    }
    // Unlike with lists, an end before the first byte still includes that byte.
    let position = |at: i64| if at < 0 { (at + value.len() as i64).max(0) } else { at } as usize;
    let range = position(start)..(position(end) + 1).min(value.len());
    Ok(reply.bulk(value.get(range).unwrap_or_default()))
}

pub fn append(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, tail) = (args.bytes()?, args.bytes()?);
    db.upsert_string(key, |mut value, edit| {
        if edit.is_new() {
            value.set(tail);
        } else {
            checked_len(edit, value.len(), tail)?;
            value.mark_edited();
            value.append_bytes(tail);
        }
        edit.changed(Event::string("append"), 1);
        Ok(reply.count(value.len()))
    })
}

pub fn setrange(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, offset, patch) = (args.bytes()?, args.parse::<i64>()?, args.bytes()?);
    let offset =
        usize::try_from(offset).or(Err(CommandError::fixed("ERR offset is out of range")))?;
    db.upsert_string(key, |mut value, edit| {
        if !patch.is_empty() {
            let end = checked_len(edit, offset, patch)?;
            value.mark_edited();
            if end > value.len() {
                value.resize(end);
            }
            value[offset..end].copy_from_slice(patch);
            edit.changed(Event::string("setrange"), 1);
        }
        Ok(reply.count(value.len()))
    })
}

/// Where `bytes` end if they are written at `offset`.
fn checked_len(edit: &Edit, offset: usize, bytes: &[u8]) -> Result<usize, CommandError> {
    let end = offset.checked_add(bytes.len());
    end.filter(|&end| end <= edit.config().proto_max_bulk_len).ok_or(CommandError::STRING_TOO_LONG)
}
