//! The commands that set and read the deadlines of fields. Deadlines are logged as Unix times, and
//! without their conditions.

use collections::hash::{Field, HashMut};
use keyspace::{Db, Edit, Event};
use resp::Reply;

use super::access::{expiry_time, limits, read, type_first, write};
use super::options::{ExCommand, ExOptions, ExpireOptions, Lifetime, parse_fields_only};
use super::read::write_value;
use super::write::{HSET, Names, names_of, report_removal, set_fields};
use crate::deadline::TimeForm;
use crate::{Args, Outcome};

const HEXPIRE: Event = Event::hash("hexpire");

// What the commands answer for each field.
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const CONDITION_UNMET: i64 = 0;
const CHANGED: i64 = 1;
const REMOVED: i64 = 2;

/// HEXPIRE and its relatives.
pub fn expire(db: &mut Db, mut args: Args, reply: &mut Reply, form: TimeForm) -> Outcome {
    let key = args.bytes()?;
    let ExpireOptions { deadline, condition, names } =
        type_first(db, key, ExpireOptions::parse(args, form, db.now()))?;
    let fate = Fate::of(Some(deadline), db);
    let done = if fate == Fate::Remove { REMOVED } else { CHANGED };
    write(db, key, names, |mut hash, edit| {
        let replied = reply.array(names.len());
        retime(&mut hash, edit, key, names, fate, |field| {
            let code = match (field, condition) {
                (None, _) => NO_FIELD,
                (Some(old), Some(only)) if !only.allows(old.deadline, deadline) => CONDITION_UNMET,
                _ => done,
            };
            reply.integer(code);
            code == done
        });
        Ok(replied)
    })
}

pub fn hpersist(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let names = type_first(db, key, parse_fields_only(args))?;
    write(db, key, names, |mut hash, edit| {
        let replied = reply.array(names.len());
        retime(&mut hash, edit, key, names, Fate::Persist, |field| {
            let code =
                field.map_or(NO_FIELD, |field| field.deadline.map_or(NO_DEADLINE, |_| CHANGED));
            reply.integer(code);
            code == CHANGED
        });
        Ok(replied)
    })
}

/// HTTL and its relatives.
pub fn tell(db: &mut Db, mut args: Args, reply: &mut Reply, form: TimeForm) -> Outcome {
    let key = args.bytes()?;
    let now = db.now();
    // Unlike TTL, these round up.
    let in_form = |deadline: i64| match form {
        TimeForm::Seconds => ((deadline - now).max(0) + 999) / 1000,
        TimeForm::Millis => (deadline - now).max(0),
        TimeForm::UnixSeconds => (deadline + 999) / 1000,
        TimeForm::UnixMillis => deadline,
    };
    read(db, key, |hash| {
        let names = parse_fields_only(args)?;
        let header = reply.array(names.len());
        Ok(names.iter().fold(header, |_, name| match hash.get(name) {
            Some(field) => reply.integer(field.deadline.map_or(NO_DEADLINE, in_form)),
            None => reply.integer(NO_FIELD),
        }))
    })
}

pub fn hgetex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let ExOptions { lifetime, fields: names, .. } =
        type_first(db, key, ExOptions::parse(args, ExCommand::Get, db.now()))?;
    let fate = Fate::of(deadline_of(lifetime), db);
    write(db, key, names, |mut hash, edit| {
        let mut outcome = Ok(reply.array(names.len()));
        retime(&mut hash, edit, key, names, fate, |field| {
            if let Ok(replied) = outcome {
                outcome = write_value(reply, field.map(|field| field.value)).map(|()| replied);
            }
            lifetime.is_some()
                && field.is_some_and(|field| field.deadline.is_some() || fate != Fate::Persist)
        });
        outcome
    })
}

pub fn hsetex(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let options = ExOptions::parse(args, ExCommand::Set, db.now())?;
    let (pairs, _) = options.fields.as_chunks();
    let fate = Fate::of(deadline_of(options.lifetime), db);
    write(db, key, names_of(pairs), |mut hash, edit| {
        let view = hash.view();
        let all_are = |present| names_of(pairs).all(|name| view.get(name).is_some() == present);
        let key_is_fit = options.key_must_exist.is_none_or(|must| must != edit.is_new());
        if !key_is_fit || !options.fields_must_exist.is_none_or(all_are) {
            return Ok(reply.flag(false));
        }
        match options.lifetime {
            Some(Lifetime::Keep) => set_keeping_deadlines(&mut hash, edit, key, pairs),
            Some(Lifetime::Until(deadline)) => {
                set_until(&mut hash, edit, key, pairs, deadline, fate)
            }
            _ => {
                set_fields(&mut hash, edit, pairs, None);
                if edit.is_logging() {
                    edit.log(&[&[b"HSET", key], options.fields].concat());
                }
            }
        }
        Ok(reply.flag(true))
    })
}

fn set_keeping_deadlines(
    hash: &mut HashMut<'_>,
    edit: &mut Edit<'_>,
    key: &[u8],
    pairs: &[[&[u8]; 2]],
) {
    let limits = limits(edit);
    hash.reserve(pairs.len(), limits);
    for [name, value] in pairs {
        hash.update_value(name, limits, |_| Some(value));
    }
    edit.changed_members(HSET, pairs.len(), names_of(pairs));
    log_fields(edit, &[b"HSETEX", key, b"KEEPTTL"], None, pairs.len(), pairs.as_flattened());
}

fn set_until(
    hash: &mut HashMut<'_>,
    edit: &mut Edit<'_>,
    key: &[u8],
    pairs: &[[&[u8]; 2]],
    deadline: i64,
    fate: Fate,
) {
    set_fields(hash, edit, pairs, Some(deadline));
    if fate != Fate::Remove {
        edit.changed_members(HEXPIRE, 0, names_of(pairs));
        let head = [b"HSETEX", key, b"PXAT"];
        return log_fields(edit, &head, Some(deadline), pairs.len(), pairs.as_flattened());
    }
    let names: Names = names_of(pairs).copied().collect();
    for name in &names {
        hash.remove(name);
    }
    report_removal(edit, key, &names);
    // The key never comes to exist, but subscribers have just heard of it.
    if edit.is_new() {
        edit.notify(Event::DEL);
    }
}

fn deadline_of(lifetime: Option<Lifetime>) -> Option<i64> {
    if let Some(Lifetime::Until(deadline)) = lifetime { Some(deadline) } else { None }
}

/// What a new deadline does to a field.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Persist,
    ExpireAt(i64),
    Remove,
}

impl Fate {
    fn of(deadline: Option<i64>, db: &Db) -> Self {
        match deadline {
            None => Self::Persist,
            Some(deadline) if deadline > expiry_time(db) => Self::ExpireAt(deadline),
            Some(_) => Self::Remove,
        }
    }
}

/// Shows each named field to `admit`, and deals the fate to those that it admits.
fn retime(
    hash: &mut HashMut<'_>,
    edit: &mut Edit<'_>,
    key: &[u8],
    names: &[&[u8]],
    fate: Fate,
    mut admit: impl FnMut(Option<Field<'_>>) -> bool,
) {
    if fate != Fate::Persist {
        hash.expect_deadlines();
    }
    let removes = fate == Fate::Remove;
    let deadline = if let Fate::ExpireAt(deadline) = fate { Some(deadline) } else { None };
    let is_changed = |name: &&[u8]| {
        admit(hash.view().get(name))
            && if removes { hash.remove(name) } else { hash.set_deadline(name, deadline) }
    };
    let changed: Names = names.iter().copied().filter(is_changed).collect();
    if removes {
        report_removal(edit, key, &changed);
    } else if !changed.is_empty() {
        let (event, command): (_, &[u8]) = match deadline {
            Some(_) => (HEXPIRE, b"HPEXPIREAT"),
            None => (Event::hash("hpersist"), b"HPERSIST"),
        };
        edit.changed_members(event, changed.len(), &changed);
        log_fields(edit, &[command, key], deadline, changed.len(), &changed);
    }
}

/// Logs `head [deadline] FIELDS count fields…`.
fn log_fields(
    edit: &mut Edit<'_>,
    head: &[&[u8]],
    deadline: Option<i64>,
    count: usize,
    fields: &[&[u8]],
) {
    if !edit.is_logging() {
        return;
    }
    let (mut deadline_digits, mut count_digits) = (itoa::Buffer::new(), itoa::Buffer::new());
    let mut effect = Names::from_slice(head);
    effect.extend(deadline.map(|deadline| deadline_digits.format(deadline).as_bytes()));
    effect.extend([b"FIELDS", count_digits.format(count).as_bytes()]);
    effect.extend_from_slice(fields);
    edit.log(&effect);
}
