//! BITFIELD and BITFIELD_RO.

use collections::bitmap::Field;
use keyspace::Db;
use resp::{Reply, parse_u64};
use smallvec::SmallVec;

use super::{SETBIT, find, make_room, parse_offset};
use crate::{Args, CommandError, Outcome};

const BAD_TYPE: CommandError = CommandError::fixed(
    "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.",
);
const BAD_OVERFLOW: CommandError = CommandError::fixed("ERR Invalid OVERFLOW type specified");
const READ_ONLY: CommandError =
    CommandError::fixed("ERR BITFIELD_RO only supports the GET subcommand");

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Get,
    Set(i64),
    Add(i64),
}

struct Step {
    field: Field,
    action: Action,
    overflow: Overflow,
}

type Steps = SmallVec<[Step; 8]>;

impl Step {
    /// What the field should hold afterwards, or `None` if the step fails.
    fn result(&self, old: i64) -> Option<i64> {
        let field = self.field;
        let is_far_below =
            |value: i64| field.width < 64 && (field.max() as i64).checked_sub(value).is_none();
        let wanted = match self.action {
            Action::Get => return Some(old),
            Action::Set(value) if field.is_signed && !is_far_below(value) => value.into(),
            // To Redis, a negative value is then too large rather than too small.
            Action::Set(value) => (value as u64).into(),
            Action::Add(step) => i128::from(old) + i128::from(step),
        };
        match self.overflow {
            Overflow::Wrap => Some(field.wrap(wanted)),
            Overflow::Saturate => Some(wanted.clamp(field.min(), field.max()) as i64),
            Overflow::Fail => {
                (field.min()..=field.max()).contains(&wanted).then_some(wanted as i64)
            }
        }
    }
}

pub fn bitfield(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut steps) = (args.bytes()?, Steps::new());
    let Some(end) = parse_steps(db, args, &mut steps)? else {
        db.count_lookups(true);
        return read(db, key, &steps, reply);
    };
    db.upsert_string(key, |mut value, edit| {
        let grew = make_room(&mut value, end);
        let (replied, mut changes) = (reply.array(steps.len()), 0);
        for step in &steps {
            let old = step.field.get(&value);
            let Some(new) = step.result(old) else {
                reply.null();
                continue;
            };
            if new != old {
                step.field.set(&mut value, new);
                changes += 1;
            }
            reply.integer(if matches!(step.action, Action::Add(_)) { new } else { old });
        }
        if grew || changes > 0 {
            edit.changed(SETBIT, changes.max(1));
        }
        Ok(replied)
    })
}

pub fn bitfield_ro(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut steps) = (args.bytes()?, Steps::new());
    if parse_steps(db, args, &mut steps)?.is_some() {
        return Err(READ_ONLY);
    }
    read(db, key, &steps, reply)
}

fn read(db: &mut Db, key: &[u8], steps: &[Step], reply: &mut Reply) -> Outcome {
    db.expect_partial_reads(key);
    let bytes = find(db, key)?;
    let header = reply.array(steps.len());
    Ok(steps.iter().fold(header, |_, step| reply.integer(step.field.get(bytes))))
}

/// Returns the end of the last field that is written, if any is.
fn parse_steps(db: &Db, mut args: Args, steps: &mut Steps) -> Result<Option<u64>, CommandError> {
    let mut overflow = Overflow::Wrap;
    while let Some(word) = args.keyword() {
        let (field, action) = match (&*word, args.len()) {
            (b"GET", 2..) => (parse_field(db, &mut args)?, Action::Get),
            (b"SET", 3..) => (parse_field(db, &mut args)?, Action::Set(args.parse()?)),
            (b"INCRBY", 3..) => (parse_field(db, &mut args)?, Action::Add(args.parse()?)),
            (b"OVERFLOW", 1..) => {
                overflow = match args.keyword().as_deref() {
                    Some(b"WRAP") => Overflow::Wrap,
                    Some(b"SAT") => Overflow::Saturate,
                    Some(b"FAIL") => Overflow::Fail,
                    _ => return Err(BAD_OVERFLOW),
                };
                continue;
            }
            _ => return Err(CommandError::SYNTAX),
        };
        steps.push(Step { field, action, overflow });
    }
    Ok(steps.iter().filter(|step| step.action != Action::Get).map(|step| step.field.end()).max())
}

fn parse_field(db: &Db, args: &mut Args) -> Result<Field, CommandError> {
    let (sign, digits) = args.bytes()?.split_first().ok_or(BAD_TYPE)?;
    let width = match (sign, parse_u64(digits)) {
        (b'i', Some(width @ 1..=64)) | (b'u', Some(width @ 1..=63)) => width as u32,
        _ => return Err(BAD_TYPE),
    };
    let offset = match args.bytes()? {
        [b'#', index @ ..] => parse_offset(db, index, width)?,
        offset => parse_offset(db, offset, 1)?,
    };
    Ok(Field { offset, width, is_signed: *sign == b'i' })
}
