//! The catalog's records, each kind in a space of its own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fjall::Slice;

use crate::engine::{Moment, Op, Space, Tree};
use crate::feed::FeedState;
use crate::key::{KeyBuf, KeyReader};
use crate::record::{Fields, Reader, text};
use crate::table::Tally;
use crate::{AnyTable, IndexSpec, Result};

const NEXT_SPACE: Space = Space(1);
const TABLES: Space = Space(2);
/// By the space of the table's rows.
const TALLIES: Space = Space(3);
const SETTINGS: Space = Space(4);
const FEEDS: Space = Space(5);
/// The spaces of indexes that are being built, and of rows that are being given new deadlines.
const UNFINISHED: Space = Space(6);

fn op(space: Space, key: &[u8], value: Option<&[u8]>) -> Op {
    Op { tree: Tree::Catalog, key: space.key(key), value: value.map(Slice::from) }
}

pub(crate) fn save_next_space(next: u64) -> Op {
    op(NEXT_SPACE, &[], Some(Vec::new().number(next)))
}

pub(crate) fn next_space(moment: &Moment) -> Result<u64> {
    moment.get(Tree::Catalog, &NEXT_SPACE.key(&[]))?.map_or(Ok(1), |bytes| Reader(&bytes).number())
}

/// A table as it is saved, which is all that is known of it until its protocol is served.
pub(crate) struct StoredTable {
    pub id: u64,
    pub protocol: String,
    pub namespace: String,
    pub name: String,
    pub schema: Vec<u8>,
    pub space: Space,
    pub is_blind: bool,
    pub deadline_rule: Option<String>,
    pub indexes: Vec<(IndexSpec, Space)>,
}

pub(crate) fn save_table(table: &AnyTable) -> Op {
    let mut out = Vec::new();
    out.counted(table.protocol().as_bytes())
        .counted(table.namespace().as_bytes())
        .counted(table.name().as_bytes())
        .counted(&table.0.schema.encode())
        .number(table.space().0)
        .number(table.is_blind().into())
        .optional(table.0.deadline_rule.as_deref().map(str::as_bytes));
    for index in table.indexes() {
        out.counted(index.name().as_bytes())
            .number(index.is_unique().into())
            .number(index.space().0);
    }
    op(TABLES, &table.id().to_be_bytes(), Some(&out))
}

/// Removes every record that the table may have.
pub(crate) fn forget_table(table: &AnyTable) -> impl Iterator<Item = Op> {
    let own =
        [op(TABLES, &table.id().to_be_bytes(), None), op(TALLIES, &table.space().prefix(), None)];
    own.into_iter().chain(tallies(table).map(|(space, _)| save_unfinished(space, false)))
}

pub(crate) fn tables(moment: &Moment) -> Result<Vec<StoredTable>> {
    let decode = |(key, value): (Slice, Slice)| {
        let mut fields = Reader(&value);
        let mut table = StoredTable {
            id: u64::from_be_bytes(Reader(Space::strip(&key)).array()?),
            protocol: fields.text()?.into(),
            namespace: fields.text()?.into(),
            name: fields.text()?.into(),
            schema: fields.counted()?.into(),
            space: Space(fields.number()?),
            is_blind: fields.flag()?,
            deadline_rule: fields.optional()?.map(text).transpose()?.map(String::from),
            indexes: Vec::new(),
        };
        while !fields.0.is_empty() {
            let spec = IndexSpec { name: fields.text()?.into(), unique: fields.flag()? };
            table.indexes.push((spec, Space(fields.number()?)));
        }
        Ok(table)
    };
    moment.scan_space(Tree::Catalog, TABLES).map(|pair| pair.and_then(decode)).collect()
}

/// That of the rows, and then each index's.
pub(crate) fn tallies(table: &AnyTable) -> impl Iterator<Item = (Space, &Tally)> {
    let indexes = table.indexes().iter().map(|index| (index.space(), &index.0.tally));
    [(table.space(), &table.0.contents.tally)].into_iter().chain(indexes)
}

pub(crate) fn save_tallies(table: &AnyTable) -> Op {
    let mut out = Vec::with_capacity(64);
    for (space, Tally { count, bytes, marks }) in tallies(table) {
        out.number(space.0).number(count.load(Relaxed));
        out.number(bytes.load(Relaxed)).number(marks.load(Relaxed));
    }
    op(TALLIES, &table.space().prefix(), Some(&out))
}

pub(crate) fn load_tallies(moment: &Moment, table: &AnyTable) -> Result<()> {
    let saved = moment.get(Tree::Catalog, &TALLIES.key(&table.space().prefix()))?;
    let mut fields = Reader(saved.as_deref().unwrap_or_default());
    while !fields.0.is_empty() {
        let space = Space(fields.number()?);
        let (count, bytes, marks) = (fields.number()?, fields.number()?, fields.number()?);
        if let Some((_, tally)) = tallies(table).find(|(other, _)| *other == space) {
            tally.count.store(count, Relaxed);
            tally.bytes.store(bytes, Relaxed);
            tally.marks.store(marks, Relaxed);
        }
    }
    Ok(())
}

pub(crate) fn save_unfinished(space: Space, is_unfinished: bool) -> Op {
    op(UNFINISHED, &space.prefix(), is_unfinished.then_some(&[]))
}

pub(crate) fn is_unfinished(moment: &Moment, space: Space) -> Result<bool> {
    Ok(moment.get(Tree::Catalog, &UNFINISHED.key(&space.prefix()))?.is_some())
}

pub(crate) fn save_setting(protocol: &str, key: &str, value: Option<&[u8]>) -> Op {
    op(SETTINGS, KeyBuf::new().text(protocol).raw(key.as_bytes()), value)
}

/// Each with its protocol and key.
pub(crate) fn settings(moment: &Moment) -> Result<Vec<(String, String, Slice)>> {
    named(moment, SETTINGS)
}

pub(crate) fn save_feed(
    protocol: &str,
    feed: &FeedState,
    retention_micros: u64,
    trimmed: u64,
) -> Op {
    let mut out = Vec::new();
    out.number(feed.space.0).number(retention_micros).number(trimmed);
    op(FEEDS, KeyBuf::new().text(protocol).raw(feed.name.as_bytes()), Some(&out))
}

pub(crate) fn forget_feed(protocol: &str, name: &str) -> Op {
    op(FEEDS, KeyBuf::new().text(protocol).raw(name.as_bytes()), None)
}

/// Each with its protocol.
pub(crate) fn feeds(moment: &Moment) -> Result<Vec<(String, Arc<FeedState>)>> {
    let decode = |(protocol, name, value): (String, String, Slice)| {
        let mut fields = Reader(&value);
        let space = Space(fields.number()?);
        Ok((protocol, FeedState::new(name, space, fields.number()?, fields.number()?)))
    };
    named(moment, FEEDS)?.into_iter().map(decode).collect()
}

fn named(moment: &Moment, space: Space) -> Result<Vec<(String, String, Slice)>> {
    let decode = |(key, value): (Slice, Slice)| {
        let mut key = KeyReader::new(Space::strip(&key));
        Ok((key.text()?.into(), text(key.rest())?.into(), value))
    };
    moment.scan_space(Tree::Catalog, space).map(|pair| pair.and_then(decode)).collect()
}
