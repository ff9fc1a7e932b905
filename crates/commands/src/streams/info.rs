//! XINFO.

use collections::stream::{Consumer, Group, Messages, Pending, Stream, StreamId};
use keyspace::Db;
use resp::{Replied, Reply};

use super::{no_group, write_each, write_message};
use crate::{Args, CommandError, Outcome};

/// How many items of each list XINFO STREAM FULL shows unless told.
const DEFAULT_COUNT: usize = 10;

/// Writes a name in a map, and lends the reply for its value.
fn named<'a>(reply: &'a mut Reply, name: &str) -> &'a mut Reply {
    reply.bulk(name);
    reply
}

fn write_optional<T>(
    reply: &mut Reply,
    value: Option<T>,
    write: impl FnOnce(&mut Reply, T) -> Replied,
) -> Replied {
    match value {
        Some(value) => write(reply, value),
        None => reply.null(),
    }
}

fn find<'a>(db: &'a Db, key: &[u8]) -> Result<&'a Stream, CommandError> {
    db.find::<Stream>(key)?.ok_or(CommandError::NO_SUCH_KEY)
}

pub fn consumers(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let group = find(db, key)?.groups.get(name).ok_or_else(|| no_group(key, name))?;
    Ok(write_each(reply, group.consumers(), |reply, consumer| {
        reply.map(4);
        named(reply, "name").bulk(consumer.name());
        named(reply, "pending").count(consumer.pending_len());
        named(reply, "idle").integer((db.now() - consumer.seen_at).max(0));
        named(reply, "inactive").integer(consumer.active_at.map_or(-1, |at| db.now() - at))
    }))
}

pub fn groups(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let stream = find(db, args.bytes()?)?;
    Ok(write_each(reply, stream.groups.iter(), |reply, (name, group)| {
        reply.map(6);
        named(reply, "name").bulk(name);
        named(reply, "consumers").count(group.consumers().len());
        named(reply, "pending").count(group.pending_len());
        write_progress(reply, group, &stream.messages)
    }))
}

/// Three pairs of a map.
fn write_progress(reply: &mut Reply, group: &Group, messages: &Messages) -> Replied {
    named(reply, "last-delivered-id").bulk(group.last_id.text());
    let entries_read = group.entries_read.map(u64::cast_signed);
    write_optional(named(reply, "entries-read"), entries_read, Reply::integer);
    write_optional(named(reply, "lag"), group.lag(messages), Reply::integer)
}

pub fn stream(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let stream = find(db, args.bytes()?)?;
    let messages = &stream.messages;
    if args.is_empty() {
        reply.map(COUNTERS + 3);
        write_counters(reply, stream, db.now());
        named(reply, "groups").count(stream.groups.len());
        write_optional(named(reply, "first-entry"), messages.first(), write_message);
        return Ok(write_optional(named(reply, "last-entry"), messages.last(), write_message));
    }
    let count = match (args.eat("FULL"), args.len()) {
        (true, 0) => DEFAULT_COUNT,
        (true, 2) if args.eat("COUNT") => match args.parse::<i64>()? {
            ..0 => DEFAULT_COUNT,
            0 => usize::MAX,
            count => count as usize,
        },
        _ => return Err(CommandError::subcommand_syntax(args.all())),
    };
    reply.map(COUNTERS + 2);
    write_counters(reply, stream, db.now());
    let entries = messages.ascending(StreamId::MIN).take(count);
    write_each(named(reply, "entries"), entries, write_message);
    Ok(write_each(named(reply, "groups"), stream.groups.iter(), |reply, (name, group)| {
        reply.map(8);
        named(reply, "name").bulk(name);
        write_progress(reply, group, messages);
        named(reply, "pel-count").count(group.pending_len());
        named(reply, "nacked-count").count(group.released_len());
        let pending = group.pending_from(StreamId::MIN).take(count);
        write_each(named(reply, "pending"), pending, |reply, (id, pending)| {
            reply.array(4);
            reply.bulk(id.text());
            reply.bulk(pending.owner().unwrap_or_default());
            write_delivery(reply, pending)
        });
        write_each(named(reply, "consumers"), group.consumers(), |reply, consumer| {
            write_consumer(reply, group, consumer, count)
        })
    }))
}

/// How many pairs [`write_counters`] writes.
const COUNTERS: usize = 13;

fn write_counters(reply: &mut Reply, stream: &Stream, now: i64) {
    let Stream { messages, producers, .. } = stream;
    named(reply, "length").count(messages.len());
    // Blocks stand for Redis's tree's keys, and their flat directory for its one further node.
    named(reply, "radix-tree-keys").count(messages.block_count());
    named(reply, "radix-tree-nodes").count(messages.block_count() + 1);
    named(reply, "last-generated-id").bulk(messages.last_id.text());
    named(reply, "max-deleted-entry-id").bulk(messages.max_deleted_id.text());
    named(reply, "entries-added").integer(messages.entries_added.cast_signed());
    named(reply, "recorded-first-entry-id").bulk(messages.first_id().text());
    named(reply, "idmp-duration").integer(producers.window().seconds.cast_signed());
    named(reply, "idmp-maxsize").count(producers.window().size);
    named(reply, "pids-tracked").count(producers.iter(now).count());
    named(reply, "iids-tracked").count(producers.iter(now).map(|(_, tokens)| tokens.len()).sum());
    named(reply, "iids-added").integer(producers.added.cast_signed());
    named(reply, "iids-duplicates").integer(producers.duplicates.cast_signed());
}

fn write_consumer(reply: &mut Reply, group: &Group, consumer: &Consumer, count: usize) -> Replied {
    reply.map(5);
    named(reply, "name").bulk(consumer.name());
    named(reply, "seen-time").integer(consumer.seen_at);
    named(reply, "active-time").integer(consumer.active_at.unwrap_or(-1));
    named(reply, "pel-count").count(consumer.pending_len());
    let pending = group.pending_of(consumer, StreamId::MIN).take(count);
    write_each(named(reply, "pending"), pending, |reply, (id, pending)| {
        reply.array(3);
        reply.bulk(id.text());
        write_delivery(reply, pending)
    })
}

fn write_delivery(reply: &mut Reply, pending: &Pending) -> Replied {
    reply.integer(pending.delivered_at);
    reply.integer(pending.deliveries)
}
