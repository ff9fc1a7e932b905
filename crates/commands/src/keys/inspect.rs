//! TYPE, OBJECT and MEMORY USAGE. None of them counts as a use of the key.

use collections::hash::LargeHash;
use collections::list::LargeList;
use collections::set::LargeSet;
use collections::stream::Stream;
use collections::zset::LargeZSet;
use collections::{Collection, Entry, Kind};
use keyspace::{Db, Usage};
use resp::{Reply, parse_i64};

use crate::{Args, CommandError, Outcome};

/// The most bytes of key and value that Redis keeps in one allocation, and calls `embstr`.
const MAX_EMBEDDED: usize = 41;

pub fn type_of(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.simple(db.peek(args.bytes()?).map_or("none", Entry::type_name)))
}

pub fn help(_: &mut Db, _: Args, reply: &mut Reply) -> Outcome {
    Ok(spec::help(const { spec::id("object") }, |_| true, reply))
}

pub fn encoding(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.bulk_or_null(db.peek_quietly(args.bytes()?).and_then(encoding_of)))
}

/// Redis's name for the form that it would give this value.
pub fn encoding_of(entry: &Entry) -> Option<&'static str> {
    fn of<T: Collection>(entry: &Entry) -> Option<&'static str> {
        entry.stored::<T>().map(T::encoding)
    }
    match entry.kind() {
        kind @ (Kind::String | Kind::FloatString) => {
            entry.as_str().map(|value| match parse_i64(&value) {
                Some(_) if kind == Kind::String => "int",
                _ if entry.key().len() + value.len() <= MAX_EMBEDDED => "embstr",
                _ => "raw",
            })
        }
        Kind::EditedString | Kind::Module | Kind::Compressed => Some("raw"),
        Kind::List => of::<LargeList>(entry),
        Kind::Set => of::<LargeSet>(entry),
        Kind::SortedSet => of::<LargeZSet>(entry),
        Kind::Hash => of::<LargeHash>(entry),
        Kind::Stream => of::<Stream>(entry),
    }
}

pub fn refcount(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(if db.peek_quietly(args.bytes()?).is_some() { reply.count(1) } else { reply.null() })
}

pub fn idletime(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    match usage(db, args.bytes()?) {
        None => Ok(reply.null()),
        Some(Usage::IdleSeconds(seconds)) => Ok(reply.integer(seconds.into())),
        Some(Usage::Frequency(_)) => Err(not_tracked("is selected, idle time")),
    }
}

pub fn freq(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    match usage(db, args.bytes()?) {
        None => Ok(reply.null()),
        Some(Usage::Frequency(count)) => Ok(reply.integer(count.into())),
        Some(Usage::IdleSeconds(_)) => Err(not_tracked("is not selected, access frequency")),
    }
}

fn usage(db: &Db, key: &[u8]) -> Option<Usage> {
    db.peek_quietly(key).and_then(|_| db.usage(key))
}

fn not_tracked(reason: &str) -> CommandError {
    CommandError::new(format!(
        "ERR An LFU maxmemory policy {reason} not tracked. Please note that when switching between \
         policies at runtime LRU and LFU data will take some time to adjust."
    ))
}

/// Every collection knows its own size, so SAMPLES is only checked.
pub fn memory_usage(db: &mut Db, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    while !args.is_empty() {
        if !args.eat("SAMPLES") || args.parse::<i64>()? < 0 {
            return Err(CommandError::SYNTAX);
        }
    }
    Ok(match db.glance(key) {
        Some(entry) => reply.count(size_of::<Entry>() + entry.heap_bytes()),
        None => reply.null(),
    })
}
