//! A row's bytes, and the merging of two rows.
//!
//! ```text
//! row  = count (length value)*  cell*           the clustering values, then the cells in order
//! cell = column flags [timestamp] [at [ttl]] [length path] length value
//! ```
//!
//! Numbers are vints. A cell written together with the one before it does not repeat its stamp.
//! The clustering values are in the key too, but a decimal's or a tuple's exact bytes are not.

use std::borrow::Cow;
use std::cmp::Ordering;

use smallvec::SmallVec;

use super::{Cell, FIRST_COLUMN_ID, Life, ROW_DELETION, Seconds, Stamp};
use crate::error::{Error, Result};
use crate::protocol::wire::{Reader, Writer};
use crate::schema::{Column, ColumnId, TableDef};
use crate::types::value::{self, Value};
use crate::types::{Type, number, order};

const SAME_STAMP: u8 = 0x01;
const EXPIRING: u8 = 0x02;
const DELETED: u8 = 0x04;
const HAS_PATH: u8 = 0x08;
const NO_STAMP: Stamp = Stamp { timestamp: 0, life: Life::Forever };

#[derive(Default, Clone)]
pub struct Row<'a> {
    pub clustering: SmallVec<[&'a [u8]; 4]>,
    /// By column, and then by path.
    pub cells: SmallVec<[Cell<'a>; 8]>,
}

impl<'a> Row<'a> {
    /// Fills an empty row. It is large, so it is not returned by value.
    pub fn decode(&mut self, bytes: &'a [u8]) -> Result<()> {
        self.read(Reader(bytes)).map_err(|_| Error::damaged("row"))
    }

    fn read(&mut self, mut reader: Reader<'a>) -> Result<()> {
        for _ in 0..reader.vint()? {
            self.clustering.push(reader.vint_bytes()?);
        }
        let mut stamp = NO_STAMP;
        while !reader.is_empty() {
            let (column, flags) = (reader.vint()? as ColumnId, reader.byte()?);
            if flags & SAME_STAMP == 0 {
                stamp.timestamp = stamp.timestamp.wrapping_add(reader.signed_vint()?);
                stamp.life = match flags & (EXPIRING | DELETED) {
                    0 => Life::Forever,
                    EXPIRING => {
                        Life::Expiring { at: reader.vint()? as i64, ttl: reader.vint()? as u32 }
                    }
                    _ => Life::Deleted { at: reader.vint()? as i64 },
                };
            }
            let path = if flags & HAS_PATH == 0 { None } else { Some(reader.vint_bytes()?) };
            self.cells.push(Cell { column, path, value: reader.vint_bytes()?, stamp });
        }
        Ok(())
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut writer = RowWriter::new(&self.clustering);
        self.cells.iter().for_each(|cell| writer.push(cell));
        writer.finish()
    }

    /// Keeps only what a reader sees, and returns how many tombstones it passed over.
    /// `deleted` is the timestamp of a range or partition tombstone that covers the row.
    pub fn keep_live(&mut self, table: &TableDef, deleted: Option<i64>, now: Seconds) -> u32 {
        self.forget_dropped(table);
        // Setting a collection deletes what it held, which Cassandra does not count.
        let counts = |cell: &Cell| {
            let is_whole_collection =
                || table.column_by_id(cell.column).is_some_and(|c| c.ty.is_multi_cell());
            cell.column >= FIRST_COLUMN_ID && (cell.path.is_some() || !is_whole_collection())
        };
        let (mut tombstones, mut any_dead) = (0, false);
        self.cells.retain(|cell| {
            if Some(cell.stamp.timestamp) <= deleted {
                return false;
            }
            let is_live = cell.stamp.is_live(now);
            any_dead |= !is_live;
            tombstones += u32::from(!is_live && counts(cell));
            is_live
        });
        tombstones.max((any_dead && self.cells.is_empty()).into())
    }

    /// Cells of dropped columns stay on disk until their row is next written.
    #[inline]
    pub fn forget_dropped(&mut self, table: &TableDef) {
        if table.columns.len() < (table.next_column_id - FIRST_COLUMN_ID) as usize {
            self.cells.retain(|cell| {
                cell.column < FIRST_COLUMN_ID || table.column_by_id(cell.column).is_some()
            });
        }
    }

    /// Makes cells in any order, some of them versions of each other, into a stored row: the last
    /// write to each cell, without those that a row's or a column's tombstone hides.
    pub fn reconcile(&mut self, table: &TableDef) {
        let order = |a: &Cell, b: &Cell| match (a.column.cmp(&b.column), a.path, b.path) {
            (Ordering::Equal, Some(x), Some(y)) => {
                match table.column_by_id(a.column).map(|c| &c.ty) {
                    Some(Type::Set(key) | Type::Map(key, _)) => order::compare(key, x, y),
                    _ => x.cmp(y),
                }
            }
            (by_column, x, y) => by_column.then(x.is_some().cmp(&y.is_some())),
        };
        self.cells.sort_by(order);
        self.cells.dedup_by(|next, kept| {
            let is_version = order(next, kept).is_eq();
            if is_version && next.supersedes(kept) {
                *kept = *next;
            }
            is_version
        });
        let (mut row_deleted, mut column_deleted) = (None, None);
        self.cells.retain(|cell| {
            let timestamp = Some(cell.stamp.timestamp);
            let by_column = column_deleted.filter(|(column, _)| *column == cell.column);
            let is_hidden = timestamp <= row_deleted.max(by_column.map(|(_, deleted)| deleted));
            if cell.column == ROW_DELETION {
                row_deleted = timestamp;
            } else if cell.path.is_none() {
                column_deleted = Some((cell.column, cell.stamp.timestamp));
            }
            !is_hidden
        });
    }

    pub fn borrowed(&self) -> RowRef<'_> {
        RowRef { clustering: &self.clustering, cells: &self.cells }
    }
}

#[derive(Default, Clone, Copy)]
pub struct RowRef<'a> {
    pub clustering: &'a [&'a [u8]],
    pub cells: &'a [Cell<'a>],
}

impl<'a> RowRef<'a> {
    #[inline]
    pub fn cells_of(&self, column: ColumnId) -> &'a [Cell<'a>] {
        let cells = &self.cells[self.cells.partition_point(|cell| cell.column < column)..];
        &cells[..cells.iter().take_while(|cell| cell.column == column).count()]
    }

    /// A column's value, from cells that are all live.
    #[inline]
    pub fn value(&self, column: &Column) -> Value<'a> {
        let cells = self.cells_of(column.id);
        let first = cells.first()?;
        Some(if first.path.is_none() { first.value.into() } else { assembled(&column.ty, cells) })
    }
}

fn assembled<'a>(ty: &Type, cells: &[Cell]) -> Cow<'a, [u8]> {
    let entries = cells.iter().map(|cell| (cell.path.unwrap_or_default(), cell.value));
    Cow::Owned(match ty {
        Type::Set(_) => value::list_of(entries.map(|(element, _)| element)),
        Type::Map(..) => value::map_of(entries),
        Type::User(user) => {
            let mut entries = entries.peekable();
            value::tuple_of((0..user.fields.len() as i64).map(|position| {
                entries
                    .next_if(|(path, _)| number::integer(path) == position)
                    .map(|(_, field)| field)
            }))
        }
        _ => value::list_of(entries.map(|(_, element)| element)),
    })
}

/// Encodes cells as they come, so that their values need not outlive the call.
pub struct RowWriter {
    bytes: Vec<u8>,
    last: Stamp,
}

impl RowWriter {
    pub fn new(clustering: &[impl AsRef<[u8]>]) -> Self {
        let mut bytes = Vec::with_capacity(256);
        bytes.vint(clustering.len() as u64);
        clustering.iter().for_each(|value| bytes.vint_bytes(value.as_ref()));
        Self { bytes, last: NO_STAMP }
    }

    pub fn push(&mut self, cell: &Cell) {
        let out = &mut self.bytes;
        let has_path = if cell.path.is_some() { HAS_PATH } else { 0 };
        out.vint(cell.column.into());
        if cell.stamp == self.last {
            out.push(has_path | SAME_STAMP);
        } else {
            let (flag, at, ttl) = match cell.stamp.life {
                Life::Forever => (0, None, None),
                Life::Expiring { at, ttl } => (EXPIRING, Some(at as u64), Some(ttl.into())),
                Life::Deleted { at } => (DELETED, Some(at as u64), None),
            };
            out.push(has_path | flag);
            out.signed_vint(cell.stamp.timestamp.wrapping_sub(self.last.timestamp));
            at.into_iter().chain(ttl).for_each(|n| out.vint(n));
            self.last = cell.stamp;
        }
        cell.path.into_iter().chain([cell.value]).for_each(|bytes| out.vint_bytes(bytes));
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }
}
