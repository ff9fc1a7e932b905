//! Builds streams. Each node becomes a block, so that approximate trimming cuts where it did.

use std::collections::BTreeMap;

use collections::stream::{
    BlockLimits, Field, Group, MAX_MESSAGE_BYTES, Messages, Producers, Stream, StreamId, Window,
    message_bytes,
};
use config::Config;
use resp::parse_i64;

use super::layout::Packing;
use super::strings::Strings;
use super::{Cursor, Source};
use crate::error::{Problem, Result, require};
use crate::format::{MAX_EXPANSION, message, tag};

const BAD_NODE: &str = "a stream's node is malformed";

const NEW_BLOCK: BlockLimits = BlockLimits { messages: 1, bytes: 0 };
const SAME_BLOCK: BlockLimits = BlockLimits { messages: 0, bytes: 0 };

pub fn default_window(config: &Config) -> Window {
    Window { seconds: config.stream_idmp_duration, size: config.stream_idmp_maxsize }
}

pub fn read(stream: &mut Stream, tag: u8, input: &mut Cursor) -> Result<()> {
    let messages = &mut stream.messages;
    let (mut buffer, mut node) = (Vec::new(), Strings::default());
    for _ in 0..input.number()? {
        let base = input.string(&mut buffer)?.try_into().or(Err(Problem::Damaged(BAD_NODE)))?;
        node.clear();
        node.unpack(Packing::Listpack, input.string(&mut buffer)?)?;
        read_node(messages, u128::from_be_bytes(base).into(), &node)?;
    }

    let (len, last_id) = (input.number()?, read_id(input)?);
    require(len == messages.len() as u64, "a stream has the wrong length")?;
    require(last_id >= messages.last_id, "a stream's last ID is below its messages")?;
    messages.last_id = last_id;
    if tag >= tag::STREAM_COUNTED {
        let _first_id = read_id(input)?;
        messages.max_deleted_id = read_id(input)?;
        messages.entries_added = input.number()?.max(len);
    }
    read_state(stream, tag, input)
}

fn read_node(messages: &mut Messages, base: StreamId, node: &Strings) -> Result<()> {
    let mut items = Items(node.iter());
    let (live, deleted, name_count) = (items.count()?, items.count()?, items.count()?);
    let names = (0..name_count).map(|_| items.text()).collect::<Result<Vec<_>>>()?;
    require(items.count()? == 0, BAD_NODE)?;

    let (len_before, mut budget) = (messages.len(), node.byte_len().saturating_mul(MAX_EXPANSION));
    let mut fields: Vec<Field> = Vec::new();
    for _ in 0..live.saturating_add(deleted) {
        let flags = items.integer()?;
        let ms = base.ms.wrapping_add_signed(items.integer()?);
        let id = StreamId { ms, seq: base.seq.wrapping_add_signed(items.integer()?) };
        fields.clear();
        let item_count = if flags & message::SHARES_NAMES != 0 {
            for name in &names {
                fields.push([name, items.text()?]);
            }
            3 + fields.len()
        } else {
            for _ in 0..items.count()? {
                fields.push([items.text()?, items.text()?]);
            }
            4 + 2 * fields.len()
        };
        require(items.count()? == item_count, BAD_NODE)?;
        if flags & message::DELETED != 0 {
            continue;
        }
        let size = message_bytes(&fields);
        require(id > messages.last_id, "a stream's IDs are out of order")?;
        require(!fields.is_empty(), "a message has no fields")?;
        require(size <= budget.min(MAX_MESSAGE_BYTES), "a stream's messages are too large")?;
        budget -= size;
        let is_first = messages.len() == len_before;
        messages.append(id, &fields, if is_first { NEW_BLOCK } else { SAME_BLOCK });
    }
    require(items.text().is_err() && messages.len() - len_before == live, BAD_NODE)
}

struct Items<I>(I);

impl<'a, I: Iterator<Item = &'a [u8]>> Items<I> {
    fn text(&mut self) -> Result<&'a [u8]> {
        self.0.next().ok_or(Problem::Damaged(BAD_NODE))
    }

    fn integer(&mut self) -> Result<i64> {
        parse_i64(self.text()?).ok_or(Problem::Damaged(BAD_NODE))
    }

    fn count(&mut self) -> Result<usize> {
        self.integer()?.try_into().or(Err(Problem::Damaged(BAD_NODE)))
    }
}

/// The groups and, if `tag` has them, the producers.
pub fn read_state(stream: &mut Stream, tag: u8, input: &mut Cursor) -> Result<()> {
    for _ in 0..input.number()? {
        let (name, last_id) = (input.owned_string()?, read_id(input)?);
        let entries_read = match tag {
            tag::STREAM => stream.messages.added_up_to(last_id),
            // It is -1 if unknown.
            _ => Some(input.number()?).filter(|read| read.cast_signed() >= 0),
        };
        let mut group = Group::new(last_id, entries_read);
        read_pending(&mut group, tag, input)?;
        require(stream.groups.insert(name.into(), group).is_none(), "a group is there twice")?;
    }
    if tag >= tag::STREAM_PRODUCERS { read_producers(&mut stream.producers, input) } else { Ok(()) }
}

struct Delivery {
    at: i64,
    count: i64,
    /// An index into the consumers' names.
    owner: Option<usize>,
}

/// The pending messages come first. Each must then be named once, by a consumer or as released.
fn read_pending(group: &mut Group, tag: u8, input: &mut Cursor) -> Result<()> {
    const STRAY: Problem = Problem::Damaged("a pending message does not have exactly one owner");
    let mut deliveries = BTreeMap::new();
    for _ in 0..input.number()? {
        let (id, at) = (read_raw_id(input)?, input.time()?.max(0));
        let count = input.number()?.try_into().unwrap_or(i64::MAX);
        let is_new = deliveries.insert(id, Delivery { at, count, owner: None }).is_none();
        require(is_new, "a message is pending twice")?;
    }

    let mut names = Vec::new();
    for _ in 0..input.number()? {
        let (name, seen_at) = (input.owned_string()?, input.time()?.max(0));
        let active_at = if tag >= tag::STREAM_ACTIVE { input.time()? } else { seen_at };
        require(group.see_consumer(&name, seen_at), "a consumer is there twice")?;
        let consumer = group.consumer_mut(&name).expect("it was just seen");
        consumer.active_at = (active_at >= 0).then_some(active_at);
        for _ in 0..input.number()? {
            let delivery = deliveries.get_mut(&read_raw_id(input)?);
            delivery.filter(|delivery| delivery.owner.is_none()).ok_or(STRAY)?.owner =
                Some(names.len());
        }
        names.push(name);
    }

    for _ in 0..if tag >= tag::STREAM_RELEASED { input.number()? } else { 0 } {
        let id = read_raw_id(input)?;
        let delivery = deliveries.remove(&id).filter(|delivery| delivery.owner.is_none());
        group.release(id, delivery.ok_or(STRAY)?.count);
    }
    for (id, Delivery { at, count, owner }) in deliveries {
        group.assign(id, &names[owner.ok_or(STRAY)?], at, count);
    }
    Ok(())
}

fn read_producers(producers: &mut Producers, input: &mut Cursor) -> Result<()> {
    /// Tokens that are too old by now are ignored when they are looked up.
    const BEFORE_ALL: i64 = 0;
    let (seconds, size) = (input.number()?, input.number()?);
    let is_allowed = (1..=86_400).contains(&seconds) && (1..=10_000).contains(&size);
    require(is_allowed, "a stream's IDMP settings are out of range")?;
    producers.set_window(Window { seconds, size: size as usize });
    let mut buffer = Vec::new();
    for _ in 0..input.number()? {
        let (name, tokens) = (input.owned_string()?, input.number()?);
        require(tokens <= size, "a producer has too many idempotent IDs")?;
        for _ in 0..tokens {
            let (token, id) = (input.string(&mut buffer)?, read_id(input)?);
            require(!name.is_empty() && !token.is_empty(), "an idempotent ID is empty")?;
            let is_new = producers.find(&name, token, BEFORE_ALL).is_none();
            require(is_new, "an idempotent ID is there twice")?;
            producers.record(&name, token, id, BEFORE_ALL);
        }
    }
    producers.added = input.number()?;
    producers.duplicates = input.number()?;
    Ok(())
}

fn read_id(input: &mut Cursor) -> Result<StreamId> {
    Ok(StreamId { ms: input.number()?, seq: input.number()? })
}

fn read_raw_id(input: &mut Cursor) -> Result<StreamId> {
    Ok(u128::from_be_bytes(input.array()?).into())
}
