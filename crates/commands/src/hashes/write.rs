//! The commands that set, count in and remove fields.

use collections::PREFETCH_BATCH;
use collections::hash::{Field, HashMut};
use keyspace::{Db, Edit, Event};
use resp::{Replied, Reply, parse_i64};
use smallvec::SmallVec;

use super::access::{limits, type_first, write};
use super::options::parse_fields_only;
use crate::long_double::LongDouble;
use crate::{Args, CommandError, Outcome};

const NOT_AN_INTEGER: CommandError = CommandError::fixed("ERR hash value is not an integer");
const NOT_A_FLOAT: CommandError = CommandError::fixed("ERR hash value is not a float");
const STEP_NOT_FINITE: CommandError = CommandError::fixed("ERR value is NaN or Infinity");

pub(super) const HSET: Event = Event::hash("hset");
const HDEL: Event = Event::hash("hdel");

/// The names of the fields that a command has changed.
pub(super) type Names<'a> = SmallVec<[&'a [u8]; 16]>;

pub fn hset(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    set(db, args, "hset", |added| reply.count(added))
}

pub fn hmset(db: &mut Db, args: Args, reply: &mut Reply) -> Outcome {
    set(db, args, "hmset", |_| reply.ok())
}

#[inline]
fn set(
    db: &mut Db,
    mut args: Args,
    command: &str,
    mut answer: impl FnMut(usize) -> Replied,
) -> Outcome {
    let key = args.bytes()?;
    let (pairs, []) = args.rest().as_chunks() else { return Err(CommandError::arity(command)) };
    write(db, key, names_of(pairs), |mut hash, edit| {
        Ok(answer(set_fields(&mut hash, edit, pairs, None)))
    })
}

pub(super) fn names_of<'a>(
    pairs: &'a [[&'a [u8]; 2]],
) -> impl Iterator<Item = &'a &'a [u8]> + Clone {
    pairs.iter().map(|[name, _]| name)
}

/// Returns how many of the fields are new.
#[inline]
pub(super) fn set_fields(
    hash: &mut HashMut<'_>,
    edit: &mut Edit<'_>,
    pairs: &[[&[u8]; 2]],
    deadline: Option<i64>,
) -> usize {
    let (limits, mut added) = (limits(edit), 0);
    hash.reserve(pairs.len(), limits);
    for batch in pairs.chunks(PREFETCH_BATCH) {
        hash.view().prefetch(names_of(batch));
        for &[name, value] in batch {
            added += usize::from(hash.insert(Field { name, value, deadline }, limits));
        }
    }
    edit.changed_members(HSET, pairs.len(), names_of(pairs));
    added
}

pub fn hsetnx(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name, value) = (args.bytes()?, args.bytes()?, args.bytes()?);
    write(db, key, [&name], |mut hash, edit| {
        let mut is_new = false;
        hash.update_value(name, limits(edit), |old| {
            is_new = old.is_none();
            is_new.then_some(value)
        });
        if is_new {
            edit.changed_members(HSET, 1, [name]);
        }
        Ok(reply.flag(is_new))
    })
}

pub fn hincrby(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name, step) = (args.bytes()?, args.bytes()?, args.parse::<i64>()?);
    write(db, key, [&name], |mut hash, edit| {
        let (digits, mut sum) = (&mut itoa::Buffer::new(), Ok(0));
        hash.update_value(name, limits(edit), |old| {
            let before = old.map_or(Some(0), parse_i64).ok_or(NOT_AN_INTEGER);
            sum = before.and_then(|before| before.checked_add(step).ok_or(CommandError::OVERFLOW));
            sum.as_ref().ok().map(|&sum| digits.format(sum).as_bytes())
        });
        let replied = reply.integer(sum?);
        edit.changed_members(Event::hash("hincrby"), 1, [name]);
        Ok(replied)
    })
}

pub fn hincrbyfloat(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name, step) = (args.bytes()?, args.bytes()?, args.parse::<LongDouble>()?);
    if !step.is_finite() {
        return Err(STEP_NOT_FINITE);
    }
    write(db, key, [&name], |mut hash, edit| {
        let old = hash.view().get(name);
        let before = old.map_or(Some(LongDouble::ZERO), |old| LongDouble::parse(old.value));
        let text = before.ok_or(NOT_A_FLOAT)?.checked_add(step)?.text();
        // The sum is logged, since another machine may round differently.
        match old.and_then(|old| old.deadline) {
            None => edit.log(&[b"HSET", key, name, &text]),
            Some(_) => edit.log(&[b"HSETEX", key, b"KEEPTTL", b"FIELDS", b"1", name, &text]),
        }
        hash.update_value(name, limits(edit), |_| Some(&text));
        edit.changed_members(Event::hash("hincrbyfloat"), 1, [name]);
        Ok(reply.bulk(text))
    })
}

pub fn hdel(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, names) = (args.bytes()?, args.rest());
    write(db, key, names, |mut hash, edit| {
        let mut removed = Names::new();
        for batch in names.chunks(PREFETCH_BATCH) {
            hash.view().prefetch(batch);
            removed.extend(batch.iter().copied().filter(|name| hash.remove(name)));
        }
        report_removal(edit, key, &removed);
        Ok(reply.count(removed.len()))
    })
}

pub fn hgetdel(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let names = type_first(db, key, parse_fields_only(args))?;
    write(db, key, names, |mut hash, edit| {
        let (replied, mut removed) = (reply.array(names.len()), Names::new());
        for name in names {
            reply.bulk_or_null(hash.view().value(name));
            if hash.remove(name) {
                removed.push(name);
            }
        }
        report_removal(edit, key, &removed);
        Ok(replied)
    })
}

pub(super) fn report_removal(edit: &mut Edit<'_>, key: &[u8], names: &[&[u8]]) {
    if names.is_empty() {
        return;
    }
    edit.changed_members(HDEL, names.len(), names);
    if edit.is_logging() {
        edit.log(&[&[b"HDEL", key], names].concat());
    }
}
