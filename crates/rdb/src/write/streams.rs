//! Streams: a node for each block of messages, the counters, the groups and the producers.

use std::io;

use collections::stream::{Consumer, Group, Message, Producers, Stream, StreamId, Window};

use super::Encoder;
use crate::format::{MAX_EXPANSION, message, tag};
use crate::packed::listpack::Builder;

/// Whether [`tag::STREAM_ACTIVE`] would lose something of it.
pub fn has_newer_state(stream: &Stream, default_window: Window) -> bool {
    let producers = &stream.producers;
    // The server that loads it may have this one's settings, or the built-in ones.
    [default_window, Stream::new().producers.window()] != [producers.window(); 2]
        || (producers.added, producers.duplicates) != (0, 0)
        || producers.iter(0).next().is_some()
        || stream.groups.values().any(|group| group.released_len() > 0)
}

pub fn write(out: &mut Encoder, stream: &Stream, tag: u8) -> io::Result<()> {
    let messages = &stream.messages;
    out.count(messages.blocks().map(|block| block.count().div_ceil(MAX_EXPANSION)).sum());
    let mut gathered = Vec::new();
    for block in messages.blocks() {
        gathered.clear();
        gathered.extend(block);
        for node in gathered.chunks(MAX_EXPANSION) {
            out.string(&raw_id(node[0].id))?;
            out.listpack(|pack| fill_node(pack, node))?;
        }
    }
    out.count(messages.len());
    for id in [messages.last_id, messages.first_id(), messages.max_deleted_id] {
        write_id(out, id);
    }
    out.number(messages.entries_added);
    write_state(out, stream, tag)
}

/// A node's IDs are relative to its first, and messages with the first's names leave them out.
fn fill_node(pack: &mut Builder, messages: &[Message]) {
    let first = &messages[0];
    let shared_names = || first.fields.clone().map(|[name, _]| name);
    let deleted = 0;
    for count in [messages.len(), deleted, first.fields.len()] {
        pack.integer(count as i64);
    }
    shared_names().for_each(|name| pack.text(name));
    pack.integer(0);
    for Message { id, fields } in messages {
        let shares_names = fields.clone().map(|[name, _]| name).eq(shared_names());
        let len = fields.len() as i64;
        pack.integer(if shares_names { message::SHARES_NAMES } else { 0 });
        pack.integer(id.ms.wrapping_sub(first.id.ms).cast_signed());
        pack.integer(id.seq.wrapping_sub(first.id.seq).cast_signed());
        if shares_names {
            fields.clone().for_each(|[_, value]| pack.text(value));
            pack.integer(3 + len);
        } else {
            pack.integer(len);
            fields.clone().flatten().for_each(|text| pack.text(text));
            pack.integer(4 + 2 * len);
        }
    }
}

/// The groups and, if `tag` has them, the producers.
pub fn write_state(out: &mut Encoder, stream: &Stream, tag: u8) -> io::Result<()> {
    out.count(stream.groups.len());
    for (name, group) in stream.groups.iter() {
        out.string(name)?;
        write_group(out, group, tag)?;
    }
    if tag >= tag::STREAM_PRODUCERS { write_producers(out, &stream.producers) } else { Ok(()) }
}

fn write_group(out: &mut Encoder, group: &Group, tag: u8) -> io::Result<()> {
    write_id(out, group.last_id);
    out.number(group.entries_read.unwrap_or(u64::MAX));
    out.count(group.pending_len());
    for (id, pending) in group.pending_from(StreamId::MIN) {
        out.raw(&raw_id(id));
        out.time(pending.delivered_at);
        out.number(pending.deliveries.cast_unsigned());
        out.pause()?;
    }

    // Where every pending message needs an owner, a nameless consumer gets the released ones.
    let released = group.released();
    let orphans = if tag < tag::STREAM_RELEASED { &released[..] } else { &[] };
    let needs_stand_in = !orphans.is_empty() && group.consumer(b"").is_none();
    out.count(group.consumers().len() + usize::from(needs_stand_in));
    if needs_stand_in {
        out.string(b"")?;
        out.time(0);
        out.time(-1);
        write_raw_ids(out, orphans.len(), orphans.iter().copied())?;
    }
    for consumer in group.consumers() {
        write_consumer(out, consumer, if consumer.name().is_empty() { orphans } else { &[] })?;
    }
    if tag >= tag::STREAM_RELEASED {
        write_raw_ids(out, released.len(), released.iter().copied())?;
    }
    Ok(())
}

fn write_consumer(out: &mut Encoder, consumer: &Consumer, adopted: &[StreamId]) -> io::Result<()> {
    out.string(consumer.name())?;
    out.time(consumer.seen_at);
    out.time(consumer.active_at.unwrap_or(-1));
    let ids = consumer.pending_from(StreamId::MIN).chain(adopted.iter().copied());
    write_raw_ids(out, consumer.pending_len() + adopted.len(), ids)
}

fn write_producers(out: &mut Encoder, producers: &Producers) -> io::Result<()> {
    out.number(producers.window().seconds);
    out.count(producers.window().size);
    out.count(producers.iter(0).count());
    for (name, tokens) in producers.iter(0) {
        out.string(name)?;
        out.count(tokens.len());
        for (token, id) in tokens {
            out.string(token)?;
            write_id(out, id);
        }
    }
    out.number(producers.added);
    out.number(producers.duplicates);
    Ok(())
}

fn write_raw_ids(
    out: &mut Encoder,
    count: usize,
    mut ids: impl Iterator<Item = StreamId>,
) -> io::Result<()> {
    out.count(count);
    ids.try_for_each(|id| {
        out.raw(&raw_id(id));
        out.pause()
    })
}

fn write_id(out: &mut Encoder, id: StreamId) {
    out.number(id.ms);
    out.number(id.seq);
}

fn raw_id(id: StreamId) -> [u8; 16] {
    u128::from(id).to_be_bytes()
}
