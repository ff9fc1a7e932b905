//! Taking over another consumer's pending messages.

use collections::stream::{Message, Messages, Stream, StreamId};
use keyspace::Db;
use resp::{Replied, Reply, parse_i64};

use super::ids::{Ids, parse_start};
use super::visit::{Names, Visit};
use super::{count_as_read, group_in, no_key_or_group, up_to_nul, write_each, write_message};
use crate::{Args, CommandError, Keyword, Outcome};

/// XAUTOCLAIM looks at this many pending messages for each that it is asked for.
const ATTEMPTS_PER_CLAIM: usize = 10;
/// Redis's bound on XAUTOCLAIM's COUNT.
const MAX_AUTOCLAIM_COUNT: i64 = i64::MAX / 16;

#[derive(Default)]
struct Claim {
    min_idle: i64,
    delivered_at: i64,
    deliveries: Option<i64>,
    forces: bool,
    ids_only: bool,
    last_id: StreamId,
}

enum Attempt<'a> {
    Claimed(Message<'a>),
    Deleted,
    Passed,
}

impl Claim {
    fn new(args: &mut Args, command: &str, now: i64) -> Result<Self, CommandError> {
        let min_idle = parse_i64(args.bytes()?).ok_or_else(|| {
            CommandError::new(format!("ERR Invalid min-idle-time argument for {command}"))
        })?;
        Ok(Self { min_idle: min_idle.max(0), delivered_at: now, ..Self::default() })
    }

    fn read_xclaim_options(&mut self, mut args: Args, now: i64) -> Result<(), CommandError> {
        let number = |args: &mut Args, option: &str| {
            parse_i64(args.bytes()?).ok_or_else(|| {
                CommandError::new(format!("ERR Invalid {option} option argument for XCLAIM"))
            })
        };
        while let Some(option) = args.optional() {
            match (&*Keyword::new(option), args.len()) {
                (b"FORCE", _) => self.forces = true,
                (b"JUSTID", _) => self.ids_only = true,
                (b"IDLE", 1..) => self.delivered_at = now.wrapping_sub(number(&mut args, "IDLE")?),
                (b"TIME", 1..) => self.delivered_at = number(&mut args, "TIME")?,
                (b"RETRYCOUNT", 1..) => {
                    self.deliveries = Some(number(&mut args, "RETRYCOUNT")?).filter(|&n| n >= 0);
                }
                (b"LASTID", 1..) => self.last_id = args.parse()?,
                _ => {
                    let start = b"ERR Unrecognized XCLAIM option '";
                    return Err(CommandError::new([start, up_to_nul(option), b"'"].concat()));
                }
            }
        }
        // The time may come from a client's clock, which is no reason to fail.
        if !(0..=now).contains(&self.delivered_at) {
            self.delivered_at = now;
        }
        Ok(())
    }

    fn attempt<'a>(&self, visit: &mut Visit, messages: &'a Messages, id: StreamId) -> Attempt<'a> {
        let Some(message) = messages.get(id) else {
            visit.forget(id);
            return Attempt::Deleted;
        };
        let before = match visit.group.pending(id) {
            Some(pending) if pending.has_idled(self.min_idle, visit.now()) => pending.deliveries,
            None if self.forces => 1,
            _ => return Attempt::Passed,
        };
        let deliveries = self.deliveries.unwrap_or(before.saturating_add((!self.ids_only).into()));
        visit.assign(id, self.delivered_at, deliveries);
        visit.mark_active();
        Attempt::Claimed(message)
    }

    fn write(&self, reply: &mut Reply, message: Message) -> Replied {
        if self.ids_only { reply.bulk(message.id.text()) } else { write_message(reply, message) }
    }
}

fn parse_names<'a>(args: &mut Args<'a>) -> Result<Names<'a>, CommandError> {
    Ok(Names { key: args.bytes()?, group: args.bytes()?, consumer: args.bytes()? })
}

pub fn xclaim(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let names = parse_names(&mut args)?;
    count_as_read(db, names.key);
    let missing = || no_key_or_group(names.key, names.group, "");
    let replied = db.update::<Stream, _, _>(names.key, |stream, edit| {
        let (group, messages) = group_in(stream, names.group).ok_or_else(missing)?;
        let mut claim = Claim::new(&mut args, "XCLAIM", edit.now())?;
        let ids: Ids = args.rest().iter().map_while(|arg| StreamId::parse(arg, 0)).collect();
        args.take(ids.len());
        claim.read_xclaim_options(args, edit.now())?;

        let mut visit = Visit::begin(group, edit, names);
        if claim.last_id > visit.group.last_id {
            visit.group.last_id = claim.last_id;
            visit.save_position();
        }
        let claimed = ids.iter().filter_map(|&id| match claim.attempt(&mut visit, messages, id) {
            Attempt::Claimed(message) => Some(message),
            Attempt::Deleted | Attempt::Passed => None,
        });
        // One large message may be named any number of times.
        let replied = write_each(reply, claimed, |reply, message| {
            if reply.is_full() { reply.null() } else { claim.write(reply, message) }
        });
        if reply.is_full() { Err(CommandError::REPLY_TOO_LARGE) } else { Ok(replied) }
    })?;
    // An earlier delivery time may be what a blocked XREADGROUP CLAIM is waiting for.
    db.wake(names.key);
    replied.ok_or_else(missing)
}

pub fn xautoclaim(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let names = parse_names(&mut args)?;
    count_as_read(db, names.key);
    let mut claim = Claim::new(&mut args, "XAUTOCLAIM", db.now())?;
    let start = parse_start(args.bytes()?)?;
    let mut count = 100;
    while let Some(option) = args.keyword() {
        match &*option {
            b"COUNT" => {
                let not_positive = CommandError::fixed("ERR COUNT must be > 0");
                count = args.integer_or(1..=MAX_AUTOCLAIM_COUNT, not_positive)? as usize;
            }
            b"JUSTID" => claim.ids_only = true,
            _ => return Err(CommandError::SYNTAX),
        }
    }
    let missing = || no_key_or_group(names.key, names.group, "");
    db.update::<Stream, _, CommandError>(names.key, |stream, edit| {
        let (group, messages) = group_in(stream, names.group).ok_or_else(missing)?;
        let mut visit = Visit::begin(group, edit, names);
        let first_from = |visit: &Visit, start| Some(visit.group.pending_from(start).next()?.0);
        let (mut claimed, mut deleted) = (Vec::new(), Ids::new());
        let mut cursor = first_from(&visit, start);
        for _ in 0..count * ATTEMPTS_PER_CLAIM {
            let Some(id) = cursor.filter(|_| claimed.len() + deleted.len() < count) else { break };
            match claim.attempt(&mut visit, messages, id) {
                Attempt::Claimed(message) => claimed.push(message),
                Attempt::Deleted => deleted.push(id),
                Attempt::Passed => {}
            }
            cursor = id.next().and_then(|next| first_from(&visit, next));
        }
        reply.array(3);
        reply.bulk(cursor.unwrap_or_default().text());
        write_each(reply, claimed.into_iter(), |reply, message| claim.write(reply, message));
        Ok(reply.bulks(deleted.iter().map(|id| id.text())))
    })?
    .ok_or_else(missing)
}
