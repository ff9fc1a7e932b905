//! Builds streams. Each node becomes a block, so that approximate trimming cuts where it did.

use std::slice;

use collections::list::Item;
use collections::set::Member as Text;
use collections::stream::{
    BlockLimits, Field, Group, MAX_MESSAGE_BYTES, Messages, Producers, Stream, StreamId, Window,
    message_bytes,
};
use config::Config;
use resp::parse_i64;
use smallvec::SmallVec;

use super::strings::Few;
use super::{Cursor, Source};
use crate::error::{Problem, Result, require};
use crate::format::{MAX_EXPANSION, message, tag};
use crate::packed::listpack;

const BAD_NODE: &str = "a stream's node is malformed";
const USUAL_NODE_BYTES: usize = 4096;

const NEW_BLOCK: BlockLimits = BlockLimits { messages: 1, bytes: 0 };
const SAME_BLOCK: BlockLimits = BlockLimits { messages: 0, bytes: 0 };

pub fn default_window(config: &Config) -> Window {
    Window { seconds: config.stream_idmp_duration, size: config.stream_idmp_maxsize }
}

pub fn read(stream: &mut Stream, tag: u8, input: &mut Cursor) -> Result<()> {
    let messages = &mut stream.messages;
    let mut buffer = Vec::new();
    for _ in 0..input.number()? {
        let base = input.string(&mut buffer)?.try_into().or(Err(Problem::Damaged(BAD_NODE)))?;
        read_node(messages, u128::from_be_bytes(base).into(), input.string(&mut buffer)?)?;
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

fn read_node(messages: &mut Messages, base: StreamId, node: &[u8]) -> Result<()> {
    let mut all = Vec::with_capacity(node.len().min(USUAL_NODE_BYTES) / 2);
    listpack::read(node, |item| all.push(item))?;
    let mut items = Items(all.iter());
    let (live, deleted, name_count) = (items.count()?, items.count()?, items.count()?);
    let names = (0..name_count).map(|_| items.text()).collect::<Result<SmallVec<[_; 8]>>>()?;
    require(items.count()? == 0, BAD_NODE)?;

    let (len_before, mut budget) = (messages.len(), node.len().saturating_mul(MAX_EXPANSION));
    let mut fields = SmallVec::<[[Text; 2]; 8]>::new();
    for _ in 0..live.saturating_add(deleted) {
        let flags = items.integer()?;
        let ms = base.ms.wrapping_add_signed(items.integer()?);
        let id = StreamId { ms, seq: base.seq.wrapping_add_signed(items.integer()?) };
        fields.clear();
        let item_count = if flags & message::SHARES_NAMES != 0 {
            for name in &names {
                fields.push([*name, items.text()?]);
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
        let fields: SmallVec<[Field; 8]> =
            fields.iter().map(|[name, value]| [&**name, value]).collect();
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

struct Items<'a>(slice::Iter<'a, Item<'a>>);

impl<'a> Items<'a> {
    fn text(&mut self) -> Result<Text<'a>> {
        match self.0.next() {
            Some(&Item::Text(text)) => Ok(text.into()),
            Some(&Item::Integer(integer)) => Ok(integer.into()),
            None => Err(Problem::Damaged(BAD_NODE)),
        }
    }

    fn integer(&mut self) -> Result<i64> {
        match self.0.next() {
            Some(&Item::Integer(integer)) => Ok(integer),
            Some(Item::Text(text)) => parse_i64(text).ok_or(Problem::Damaged(BAD_NODE)),
            None => Err(Problem::Damaged(BAD_NODE)),
        }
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
    id: StreamId,
    at: i64,
    count: i64,
    owner: Option<Owner>,
}

#[derive(Clone, Copy)]
enum Owner {
    /// An index into the consumers' names.
    Consumer(usize),
    Released,
}

const STRAY: Problem = Problem::Damaged("a pending message does not have exactly one owner");

/// The pending messages come first. Each must then be named once, by a consumer or as released.
fn read_pending(group: &mut Group, tag: u8, input: &mut Cursor) -> Result<()> {
    let mut deliveries = Few::new();
    for _ in 0..input.number()? {
        let (id, at) = (read_raw_id(input)?, input.time()?.max(0));
        let count = input.number()?.try_into().unwrap_or(i64::MAX);
        deliveries.push(Delivery { id, at, count, owner: None });
    }
    deliveries.sort_unstable_by_key(|delivery| delivery.id);
    let are_distinct = deliveries.is_sorted_by(|one, next| one.id < next.id);
    require(are_distinct, "a message is pending twice")?;

    let mut names = Vec::new();
    for _ in 0..input.number()? {
        let (name, seen_at) = (input.owned_string()?, input.time()?.max(0));
        let active_at = if tag >= tag::STREAM_ACTIVE { input.time()? } else { seen_at };
        require(group.see_consumer(&name, seen_at), "a consumer is there twice")?;
        let count = input.number()?;
        for _ in 0..count {
            hand_over(&mut deliveries, read_raw_id(input)?, Owner::Consumer(names.len()))?;
        }
        let consumer = group.consumer_mut(&name).expect("it was just seen");
        consumer.active_at = (active_at >= 0).then_some(active_at);
        consumer.expect_pending(count as usize);
        names.push(name);
    }

    group.expect_pending(deliveries.len());
    for _ in 0..if tag >= tag::STREAM_RELEASED { input.number()? } else { 0 } {
        let delivery = hand_over(&mut deliveries, read_raw_id(input)?, Owner::Released)?;
        group.release(delivery.id, delivery.count);
    }
    for &Delivery { id, at, count, owner } in &deliveries {
        match owner {
            Some(Owner::Consumer(index)) => group.assign(id, &names[index], at, count),
            Some(Owner::Released) => {}
            None => return Err(STRAY),
        }
    }
    Ok(())
}

fn hand_over(deliveries: &mut [Delivery], id: StreamId, owner: Owner) -> Result<&Delivery> {
    match deliveries.binary_search_by_key(&id, |delivery| delivery.id) {
        Ok(at) if deliveries[at].owner.replace(owner).is_none() => Ok(&deliveries[at]),
        _ => Err(STRAY),
    }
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
