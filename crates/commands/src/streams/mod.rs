//! Streams and their consumer groups.

mod add;
mod claim;
mod delete;
mod groups;
mod ids;
mod info;
mod pending;
mod producers;
mod range;
mod read;
mod trim;
mod visit;

use collections::stream::{Group, Message, Messages, Stream};
use keyspace::Db;
use resp::{Replied, Reply};

use crate::args::up_to_nul;
use crate::{Binding, CommandError, PartAt, bind};

pub const HANDLERS: &[Binding] = &[
    bind("xack", pending::xack),
    bind("xackdel", delete::xackdel),
    bind("xadd", add::xadd).wants(PartAt::Last),
    bind("xautoclaim", claim::xautoclaim),
    bind("xcfgset", producers::xcfgset).wants(PartAt::Size),
    bind("xclaim", claim::xclaim),
    bind("xdel", delete::xdel).wants(PartAt::Last),
    bind("xdelex", delete::xdelex).wants(PartAt::Last),
    bind("xgroup|create", groups::create).member_at(3),
    bind("xgroup|createconsumer", groups::create_consumer).member_at(3),
    bind("xgroup|delconsumer", groups::delete_consumer).member_at(3),
    bind("xgroup|destroy", groups::destroy).member_at(3),
    bind("xgroup|setid", groups::set_id).member_at(3),
    bind("xidmprecord", producers::xidmprecord).wants(PartAt::Last),
    bind("xinfo|consumers", info::consumers).member_at(3),
    bind("xinfo|groups", info::groups),
    bind("xinfo|stream", info::stream).wants(PartAt::Last),
    bind("xlen", range::xlen).wants(PartAt::Size),
    bind("xnack", pending::xnack),
    bind("xpending", pending::xpending),
    bind("xrange", range::xrange).wants(PartAt::Last),
    bind("xread", read::xread).wants(PartAt::Last),
    bind("xreadgroup", read::xreadgroup),
    bind("xrevrange", range::xrevrange).wants(PartAt::Last),
    bind("xsetid", add::xsetid).wants(PartAt::Last),
    bind("xtrim", trim::xtrim).wants(PartAt::Last),
];

/// Writes a message as a pair of its ID and its fields.
#[inline]
fn write_message(reply: &mut Reply, message: Message) -> Replied {
    reply.array(2);
    write_id_and_fields(reply, message)
}

#[inline]
fn write_id_and_fields(reply: &mut Reply, message: Message) -> Replied {
    reply.bulk(message.id.text());
    let header = reply.array(2 * message.fields.len());
    message.fields.fold(header, |_, [name, value]| {
        reply.bulk(name);
        reply.bulk(value)
    })
}

/// Writes an array of whatever `items` turns out to hold.
#[inline]
fn write_each<T>(
    reply: &mut Reply,
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut Reply, T) -> Replied,
) -> Replied {
    reply.counted(Reply::array, |reply| {
        items.fold(0, |count, item| (write(reply, item), count + 1).1)
    })
}

/// Acknowledging and claiming write to a stream, but Redis counts them as hits and misses.
fn count_as_read(db: &mut Db, key: &[u8]) {
    db.count_lookups(true);
    db.peek(key);
}

/// A group to change, beside the messages that it reads.
fn group_in<'a>(stream: &'a mut Stream, name: &[u8]) -> Option<(&'a mut Group, &'a Messages)> {
    Some((stream.groups.get_mut(name)?, &stream.messages))
}

fn no_key_or_group(key: &[u8], group: &[u8], suffix: &str) -> CommandError {
    let (key, group) = (up_to_nul(key), up_to_nul(group));
    let start = b"NOGROUP No such key '";
    CommandError::new(
        [start, key, b"' or consumer group '", group, b"'", suffix.as_bytes()].concat(),
    )
}

fn no_group(key: &[u8], group: &[u8]) -> CommandError {
    let (key, group) = (up_to_nul(key), up_to_nul(group));
    let start = b"NOGROUP No such consumer group '";
    CommandError::new([start, group, b"' for key name '", key, b"'"].concat())
}
