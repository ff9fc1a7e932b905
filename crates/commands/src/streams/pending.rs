//! Listing, acknowledging and releasing pending messages.

use collections::stream::{Group, Pending, Stream, StreamId};
use keyspace::Db;
use resp::{Replied, Reply};

use super::ids::{Ids, parse_end, parse_ids, parse_start};
use super::{count_as_read, group_in, no_key_or_group, up_to_nul, write_each};
use crate::{Args, CommandError, Keyword, Outcome};

pub fn xack(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    count_as_read(db, key);
    let count = db.update::<Stream, _, CommandError>(key, |stream, edit| {
        let Some(group) = stream.groups.get_mut(name) else { return Ok(0) };
        let count = parse_ids(args.rest())?.into_iter().filter(|&id| group.acknowledge(id)).count();
        if count > 0 {
            edit.changed_unseen(count);
        }
        Ok(count)
    })?;
    Ok(reply.count(count.unwrap_or(0)))
}

/// What releasing a message does to its count of deliveries.
#[derive(Clone, Copy)]
enum Recount {
    Undo,
    Keep,
    Set(i64),
}

struct Release {
    ids: Ids,
    recount: Recount,
    forces: bool,
}

impl Release {
    fn parse(mut args: Args) -> Result<Self, CommandError> {
        let mut recount = match &*Keyword::new(args.bytes()?) {
            b"SILENT" => Recount::Undo,
            b"FAIL" => Recount::Keep,
            b"FATAL" => Recount::Set(i64::MAX),
            _ => return Err(CommandError::fixed("ERR mode must be SILENT, FAIL, or FATAL")),
        };
        let (mut ids, mut forces) = (None, false);
        while let Some(option) = args.optional() {
            match (&*Keyword::new(option), args.len()) {
                (b"IDS", 1..) => {
                    let not_positive = CommandError::fixed("ERR numids must be a positive integer");
                    let count = args.integer_or(1..=i32::MAX.into(), not_positive)?;
                    let too_few = CommandError::fixed("ERR number of IDs doesn't match numids");
                    ids = Some(args.take(count as usize).ok_or(too_few)?);
                }
                (b"RETRYCOUNT", 1..) => match args.parse()? {
                    deliveries @ 0.. => recount = Recount::Set(deliveries),
                    _ => {
                        return Err(CommandError::fixed(
                            "ERR Invalid RETRYCOUNT value, must be >= 0",
                        ));
                    }
                },
                (b"FORCE", _) => forces = true,
                _ => {
                    let start = b"ERR Unrecognized XNACK option '";
                    return Err(CommandError::new([start, up_to_nul(option), b"'"].concat()));
                }
            }
        }
        let ids = ids.ok_or(CommandError::fixed("ERR syntax error, expected IDS keyword"))?;
        Ok(Self { ids: parse_ids(ids)?, recount, forces })
    }
}

pub fn xnack(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let missing = || no_key_or_group(key, name, "");
    let released = db.update::<Stream, _, CommandError>(key, |stream, edit| {
        let (group, messages) = group_in(stream, name).ok_or_else(missing)?;
        let Release { ids, recount, forces } = Release::parse(args)?;
        let mut released = 0;
        for id in ids {
            let before = match group.pending(id) {
                Some(pending) => pending.deliveries,
                None if forces && messages.get(id).is_some() => 0,
                None => continue,
            };
            group.release(
                id,
                match recount {
                    Recount::Undo => (before - 1).max(0),
                    Recount::Keep => before,
                    Recount::Set(deliveries) => deliveries,
                },
            );
            edit.changed_unseen(1);
            released += 1;
        }
        Ok(released)
    })?;
    db.wake(key);
    Ok(reply.count(released.ok_or_else(missing)?))
}

/// The options of XPENDING's extended form.
struct Listing<'a> {
    min_idle: i64,
    start: StreamId,
    end: StreamId,
    count: usize,
    consumer: Option<&'a [u8]>,
}

impl<'a> Listing<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        if !(3..=6).contains(&args.len()) {
            return Err(CommandError::SYNTAX);
        }
        let min_idle = if args.eat("IDLE") { args.parse()? } else { 0 };
        let (start, end, count) = (args.bytes()?, args.bytes()?, args.parse::<i64>()?);
        let (start, end) = (parse_start(start)?, parse_end(end)?);
        Ok(Self { min_idle, start, end, count: count.max(0) as usize, consumer: args.optional() })
    }

    fn write<'g>(
        &self,
        reply: &mut Reply,
        from_start: impl Iterator<Item = (StreamId, &'g Pending)>,
        now: i64,
    ) -> Replied {
        let in_range = from_start.take_while(|(id, _)| *id <= self.end);
        let listed = in_range.filter(|(_, pending)| pending.has_idled(self.min_idle, now));
        write_each(reply, listed.take(self.count), |reply, (id, pending)| {
            reply.array(4);
            reply.bulk(id.text());
            reply.bulk(pending.owner().unwrap_or_default());
            reply.integer(pending.owner().map_or(-1, |_| (now - pending.delivered_at).max(0)));
            reply.integer(pending.deliveries)
        })
    }
}

pub fn xpending(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let listing = (!args.is_empty()).then(|| Listing::parse(args)).transpose()?;
    let group = db.find::<Stream>(key)?.and_then(|stream| stream.groups.get(name));
    let group = group.ok_or_else(|| no_key_or_group(key, name, ""))?;
    let Some(listing) = listing else { return Ok(write_summary(reply, group)) };
    Ok(match listing.consumer.map(|name| group.consumer(name)) {
        None => listing.write(reply, group.pending_from(listing.start), db.now()),
        Some(Some(consumer)) => {
            listing.write(reply, group.pending_of(consumer, listing.start), db.now())
        }
        Some(None) => reply.array(0),
    })
}

fn write_summary(reply: &mut Reply, group: &Group) -> Replied {
    reply.array(4);
    reply.count(group.pending_len());
    let all = || group.pending_from(StreamId::MIN).map(|(id, _)| id.text());
    reply.bulk_or_null(all().next());
    reply.bulk_or_null(all().next_back());
    if group.pending_len() == 0 {
        return reply.null_array();
    }
    let owners = group.consumers().filter(|consumer| consumer.pending_len() > 0);
    write_each(reply, owners, |reply, consumer| {
        reply.array(2);
        reply.bulk(consumer.name());
        reply.bulk_integer(consumer.pending_len())
    })
}
