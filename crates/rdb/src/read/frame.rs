//! Finds where a record ends, without decoding it. This is the part of loading that one thread
//! must do alone.

use super::layout::{Deadlines, Layout, score};
use super::source::{Source, Spelling};
use crate::Version;
use crate::error::{Problem, Result};
use crate::format::{opcode, tag};
use crate::modules::{self, mark};

const RAW_ID: usize = 16;
const TIME: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framed {
    /// A key or a library. A batch may end here.
    Whole,
    /// It may bear on the next key.
    Preface,
    Select(u32),
    End,
}

#[inline]
pub fn record(input: &mut impl Source, version: Version) -> Result<Framed> {
    let first = input.byte()?;
    if first < opcode::VENDOR {
        strings(input, 1)?;
        let layout = Layout::expect(first, version, input)?;
        return value(input, layout).map(|()| Framed::Whole);
    }
    after_opcode(first, input, version)
}

pub fn after_opcode(opcode: u8, input: &mut impl Source, version: Version) -> Result<Framed> {
    let unsupported = |what: &str| Err(Problem::Unsupported(what.into()));
    match opcode {
        opcode::END => return Ok(Framed::End),
        opcode::SELECT => {
            let database = u32::try_from(input.number()?);
            return database.map(Framed::Select).or(Err(Problem::Damaged("no such database")));
        }
        opcode::FUNCTION => return strings(input, 1).map(|()| Framed::Whole),
        opcode::AUX => strings(input, 2),
        opcode::DEADLINE_MS => bytes(input, TIME),
        opcode::DEADLINE_SECONDS => bytes(input, 4),
        opcode::FREQUENCY => bytes(input, 1),
        opcode::IDLE => numbers(input, 1),
        opcode::DATABASE_SIZES => numbers(input, 2),
        opcode::SLOT_SIZES => numbers(input, 3),
        opcode::MODULE_AUX => {
            unsupported(&format!("the data of module type {}", modules::name_of(input.number()?)))
        }
        opcode::DRAFT_FUNCTION => unsupported("a function from a release candidate of Redis 7.0"),
        _ if version == Version::VALKEY => unsupported("an unfinished import of slots"),
        _ => unsupported("a module's metadata on a key"),
    }?;
    Ok(Framed::Preface)
}

#[inline]
fn value<S: Source>(input: &mut S, layout: Layout) -> Result<()> {
    match layout {
        Layout::String
        | Layout::ListZiplist
        | Layout::PackedSet(_)
        | Layout::PackedSortedSet(_)
        | Layout::PackedHash(_) => strings(input, 1),
        Layout::TimedHashListpack { starts_with_earliest } => {
            bytes(input, if starts_with_earliest { TIME } else { 0 })?;
            strings(input, 1)
        }
        Layout::List | Layout::ListOfZiplists | Layout::Set => {
            counted(input, |input| strings(input, 1))
        }
        Layout::ListOfNodes => counted(input, |input| {
            numbers(input, 1)?;
            strings(input, 1)
        }),
        Layout::SortedSet { text_scores } => counted(input, |input| {
            strings(input, 1)?;
            let len = if text_scores { input.byte()? } else { 8 };
            bytes(input, if len < score::NAN { len.into() } else { 0 })
        }),
        Layout::Hash(deadlines) => {
            bytes(input, if deadlines == Deadlines::BeforeAndRelative { TIME } else { 0 })?;
            let is_before = matches!(deadlines, Deadlines::Before | Deadlines::BeforeAndRelative);
            counted(input, |input| {
                numbers(input, is_before.into())?;
                strings(input, 2)?;
                bytes(input, if deadlines == Deadlines::After { TIME } else { 0 })
            })
        }
        Layout::Stream { tag } => stream(input, tag),
        Layout::Module(_) => module_fields(input),
    }
}

pub fn module_fields(input: &mut impl Source) -> Result<()> {
    loop {
        match input.number()? {
            mark::END => return Ok(()),
            mark::SIGNED | mark::UNSIGNED => numbers(input, 1),
            mark::FLOAT => bytes(input, 4),
            mark::DOUBLE => bytes(input, 8),
            mark::STRING => strings(input, 1),
            _ => Err(Problem::Damaged("a module's value has an unknown kind of field")),
        }?;
    }
}

fn stream<S: Source>(input: &mut S, tag: u8) -> Result<()> {
    let has_counters = tag >= tag::STREAM_COUNTED;
    let raw_ids = |input: &mut S| counted(input, |input| bytes(input, RAW_ID));
    counted(input, |input| strings(input, 2))?;
    numbers(input, if has_counters { 8 } else { 3 })?;
    counted(input, |input| {
        strings(input, 1)?;
        numbers(input, if has_counters { 3 } else { 2 })?;
        counted(input, |input| {
            bytes(input, RAW_ID + TIME)?;
            numbers(input, 1)
        })?;
        counted(input, |input| {
            strings(input, 1)?;
            bytes(input, if tag >= tag::STREAM_ACTIVE { 2 * TIME } else { TIME })?;
            raw_ids(input)
        })?;
        if tag >= tag::STREAM_RELEASED { raw_ids(input) } else { Ok(()) }
    })?;
    if tag < tag::STREAM_PRODUCERS {
        return Ok(());
    }
    numbers(input, 2)?;
    counted(input, |input| {
        strings(input, 1)?;
        counted(input, |input| {
            strings(input, 1)?;
            numbers(input, 2)
        })
    })?;
    numbers(input, 2)
}

/// Each item takes at least a byte, so a corrupt count ends with the input.
#[inline]
fn counted<S: Source>(input: &mut S, item: impl Fn(&mut S) -> Result<()>) -> Result<()> {
    (0..input.number()?).try_for_each(|_| item(input))
}

#[inline]
fn bytes(input: &mut impl Source, len: usize) -> Result<()> {
    input.take(len).map(drop)
}

#[inline]
fn numbers(input: &mut impl Source, count: usize) -> Result<()> {
    (0..count).try_for_each(|_| input.number().map(drop))
}

#[inline]
fn strings(input: &mut impl Source, count: usize) -> Result<()> {
    (0..count).try_for_each(|_| {
        let (Spelling::Plain { len: stored_len }
        | Spelling::Integer { width: stored_len }
        | Spelling::Compressed { stored_len, .. }) = input.spelling()?;
        bytes(input, stored_len)
    })
}
