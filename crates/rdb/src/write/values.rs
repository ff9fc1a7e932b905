//! Values. A packed collection is written in Redis's packed form, which compresses as a whole.

use std::io;

use collections::Entry;
use collections::hash::{Field, Hash};
use collections::list::{Item, List};
use collections::set::Set;
use collections::zset::ZSet;
use resp::{DoubleText, parse_i64};

use super::{Encoder, streams};
use crate::Version;
use crate::format::{node, tag};
use crate::packed::intset;
use crate::value::Value;

/// Only extreme `*-max-listpack-*` settings leave a larger collection packed.
const MAX_PACKED_BYTES: usize = 1 << 20;
/// The size of a list's nodes under Redis's default settings.
const NODE_BYTES: usize = 8192;

#[inline]
pub fn tag_of(entry: &Entry, value: &Value, dialect: Version) -> u8 {
    let fits = || entry.heap_bytes() <= MAX_PACKED_BYTES;
    match value {
        Value::String(_) => tag::STRING,
        Value::List(_) => tag::LIST_OF_NODES,
        Value::Set(set) if set.integers().is_some() && fits() => tag::SET_INTSET,
        Value::Set(set) if set.is_listpack() && fits() => tag::SET_LISTPACK,
        Value::Set(_) => tag::SET,
        Value::SortedSet(set) if set.is_listpack() && fits() => tag::ZSET_LISTPACK,
        Value::SortedSet(_) => tag::ZSET,
        Value::Hash(hash) => match (hash.next_deadline(), hash.is_listpack() && fits()) {
            (None, true) => tag::HASH_LISTPACK,
            (None, false) => tag::HASH,
            (Some(_), _) if dialect == Version::VALKEY => tag::VALKEY_TIMED_HASH,
            (Some(_), true) => tag::TIMED_HASH_LISTPACK,
            (Some(_), false) => tag::TIMED_HASH,
        },
        Value::Stream(_) => tag::STREAM_ACTIVE,
        Value::Module(_) => tag::MODULE,
    }
}

#[inline]
pub fn write(out: &mut Encoder, value: Value, tag: u8) -> io::Result<()> {
    match value {
        Value::String(string) => out.string(&string),
        Value::List(list) => write_list(out, list),
        Value::Set(set) => write_set(out, set, tag),
        Value::SortedSet(set) => write_sorted_set(out, set, tag),
        Value::Hash(hash) => write_hash(out, hash, tag),
        Value::Stream(stream) => streams::write(out, stream, tag),
        Value::Module(value) => crate::modules::write(out, value),
    }
}

/// Each piece of the list becomes a node. They are about the size of Redis's own.
fn write_list(out: &mut Encoder, list: List) -> io::Result<()> {
    out.count(list.pieces().len());
    for items in list.pieces() {
        if let (1, Some(Item::Text(text))) = (items.len(), { items }.next())
            && text.len() > NODE_BYTES
        {
            out.number(node::ONE_ITEM);
            out.string(text)?;
        } else {
            out.number(node::LISTPACK);
            out.listpack(|pack| pack.push_all(items))?;
        }
    }
    Ok(())
}

fn write_set(out: &mut Encoder, set: Set, tag: u8) -> io::Result<()> {
    match tag {
        tag::SET_INTSET => {
            let integers: Vec<i64> = set.iter().filter_map(|member| parse_i64(&member)).collect();
            let mut bytes = Vec::new();
            intset::write(&integers, &mut bytes);
            out.string(&bytes)
        }
        tag::SET_LISTPACK => out.listpack(|pack| set.iter().for_each(|member| pack.text(&member))),
        _ => {
            out.count(set.len());
            set.iter().try_for_each(|member| out.string(&member))
        }
    }
}

fn write_sorted_set(out: &mut Encoder, set: ZSet, tag: u8) -> io::Result<()> {
    /// How many items are turned around at a time.
    const RUN: usize = 1024;
    if tag == tag::ZSET_LISTPACK {
        return out.listpack(|pack| {
            for item in set.iter() {
                pack.text(item.member);
                match item.score as i32 {
                    whole if f64::from(whole) == item.score => pack.integer(whole.into()),
                    _ => pack.text(DoubleText::new(item.score).as_bytes()),
                }
            }
        });
    }
    out.count(set.len());
    // Redis loads a descending set fastest, since each item then goes to the head of its skiplist.
    let mut run = Vec::new();
    for start in (0..set.len()).step_by(RUN).rev() {
        run.extend(set.range(start..set.len().min(start + RUN)));
        for item in run.drain(..).rev() {
            out.string(item.member)?;
            out.raw(&item.score.to_le_bytes());
        }
    }
    Ok(())
}

fn write_hash(out: &mut Encoder, hash: Hash, tag: u8) -> io::Result<()> {
    // To Redis a deadline of zero is none, and the next millisecond is as long past.
    let deadline = |field: Field| field.deadline.map(|deadline| deadline.max(1));
    let earliest = hash.next_deadline().unwrap_or(0).max(1);
    if matches!(tag, tag::TIMED_HASH | tag::TIMED_HASH_LISTPACK) {
        out.time(earliest);
    }
    if matches!(tag, tag::HASH_LISTPACK | tag::TIMED_HASH_LISTPACK) {
        return out.listpack(|pack| {
            for field in hash.iter() {
                pack.text(field.name);
                pack.text(field.value);
                if tag == tag::TIMED_HASH_LISTPACK {
                    pack.integer(deadline(field).unwrap_or(0));
                }
            }
        });
    }
    out.count(hash.len());
    for field in hash.iter() {
        if tag == tag::TIMED_HASH {
            out.number(deadline(field).map_or(0, |at| (at - earliest + 1).cast_unsigned()));
        }
        out.string(field.name)?;
        out.string(field.value)?;
        if tag == tag::VALKEY_TIMED_HASH {
            out.time(deadline(field).unwrap_or(-1));
        }
    }
    Ok(())
}
