//! Row events, read by the layout that their table map and the catalogue agree on.

use std::io::Read;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use flate2::read::ZlibDecoder;

use super::catalogue::{Definitions, ForeignKey};
use super::value::{Meaning, Storage};
use crate::change::{Cause, Cell, Change, Interest, Kind, Row, Table};
use crate::wire::Reader;

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Insert,
    Update,
    Delete,
}

#[derive(Clone, Copy)]
pub struct RowsFormat {
    pub operation: Operation,
    has_extra_data: bool,
    is_compressed: bool,
}

impl RowsFormat {
    pub fn of(event_type: u8) -> Option<RowsFormat> {
        let (first, has_extra_data, is_compressed) = match event_type {
            23..=25 => (23, false, false),
            30..=32 => (30, true, false),
            166..=168 => (166, false, true),
            169..=171 => (169, true, true),
            _ => return None,
        };
        let operation = [Operation::Insert, Operation::Update, Operation::Delete]
            [usize::from(event_type - first)];
        Some(RowsFormat { operation, has_extra_data, is_compressed })
    }
}

/// MariaDB's compression: a byte that sizes the length, the length, and zlib.
pub fn inflate(mut packed: Reader) -> Result<Vec<u8>> {
    let header = packed.u8()?;
    ensure!(header & 0xf0 == 0x80, "the compression is of an unknown kind");
    let (len, mut plain) = (packed.big(usize::from(header & 7))?, Vec::new());
    ZlibDecoder::new(packed.0).take(len).read_to_end(&mut plain)?;
    ensure!(plain.len() as u64 == len, "compressed data ends early");
    Ok(plain)
}

pub struct Layout {
    table: Arc<Table>,
    /// A column that nobody needs has no meaning, and is not decoded.
    columns: Vec<(Storage, Option<Meaning>)>,
}

impl Layout {
    /// `map` is the table map, from its count of columns on.
    pub fn new(
        name: &str,
        mut map: Reader,
        definitions: &Definitions,
        interest: &Interest,
    ) -> Result<Layout> {
        let definition = &definitions.0[name];
        let count = map.packed()?.try_into()?;
        let codes = map.take(count)?;
        let metadata_len = map.packed()?.try_into()?;
        let mut metadata = Reader(map.take(metadata_len)?);
        let known = definition.columns.len();
        ensure!(
            count == known || (count > known && definition.has_hidden_columns),
            "it has {count} columns, and the catalogue {known}"
        );
        let is_parent = definitions.children(name).next().is_some();
        let columns = codes.iter().enumerate().map(|(index, &code)| {
            let storage = Storage::read(code, &mut metadata)?;
            let Some(column) = definition.columns.get(index) else { return Ok((storage, None)) };
            let meaning = Meaning::new(&column.declared, &column.charset);
            ensure!(
                storage.holds(&meaning.declared),
                "its {} is not a {}",
                column.name,
                column.declared
            );
            Ok((storage, (is_parent || interest.needs(name, &column.name)).then_some(meaning)))
        });
        Ok(Layout { columns: columns.collect::<Result<_>>()?, table: definitions.table(name) })
    }

    /// `event` starts after the table's ID.
    pub fn read(
        &self,
        format: RowsFormat,
        mut event: Reader,
        committed_ms: u64,
    ) -> Result<Vec<Change>> {
        let _flags = event.take(2)?;
        if format.has_extra_data {
            let len = event.little(2)? as usize;
            event.take(len.saturating_sub(2))?;
        }
        ensure!(
            event.packed()? == self.columns.len() as u64,
            "its columns are not its table map's"
        );
        let first = self.present(&mut event)?;
        let second = match format.operation {
            Operation::Update => self.present(&mut event)?,
            _ => Vec::new(),
        };
        let inflated = format.is_compressed.then(|| inflate(event)).transpose()?;
        let mut images = inflated.as_deref().map_or(event, Reader);
        if first.is_empty() && second.is_empty() {
            bail!("it holds no columns");
        }
        let mut changes = Vec::new();
        while !images.is_empty() {
            let row = self.image(&first, &mut images)?;
            let kind = match format.operation {
                Operation::Insert => Kind::Insert(row),
                Operation::Delete => Kind::Delete(row),
                Operation::Update => {
                    let mut new = self.image(&second, &mut images)?;
                    // What the new image leaves out did not change.
                    for index in (0..new.len()).filter(|index| second.binary_search(index).is_err())
                    {
                        new[index].clone_from(&row[index]);
                    }
                    Kind::Update(row, new)
                }
            };
            changes.push(Change { table: self.table.clone(), committed_ms, kind });
        }
        Ok(changes)
    }

    fn present(&self, event: &mut Reader) -> Result<Vec<usize>> {
        let bitmap = event.take(self.columns.len().div_ceil(8))?;
        Ok((0..self.columns.len()).filter(|&index| is_set(bitmap, index)).collect())
    }

    fn image(&self, present: &[usize], images: &mut Reader) -> Result<Row> {
        let nulls = images.take(present.len().div_ceil(8))?;
        let mut row = self.table.unknown_row();
        for (place, &index) in present.iter().enumerate() {
            let (storage, meaning) = &self.columns[index];
            let bytes = (!is_set(nulls, place)).then(|| storage.take(images)).transpose()?;
            if let Some(meaning) = meaning {
                row[index] =
                    bytes.map_or(Ok(Cell::Null), |bytes| meaning.decode(*storage, bytes))?;
            }
        }
        Ok(row)
    }
}

fn is_set(bitmap: &[u8], index: usize) -> bool {
    bitmap[index / 8] >> (index % 8) & 1 == 1
}

/// What foreign keys did to the children of these changed rows, which the log does not say. A
/// child's own key columns are known; of its descendants, nothing is.
pub fn cascades(parents: &[Change], definitions: &Definitions) -> Vec<Change> {
    let Some(Change { table: parent, committed_ms, .. }) = parents.first() else {
        return Vec::new();
    };
    let mut changes = Vec::new();
    for (name, key) in definitions.children(&parent.name) {
        let child = definitions.table(name);
        let child_of = |row: &Row| child_row(&child, key, parent, row);
        let reached = parents.iter().filter_map(|change| match &change.kind {
            Kind::Delete(old) if key.acts_on_delete => Some(vec![child_of(old)]),
            Kind::Update(old, new) if key.acts_on_update => {
                Some(vec![child_of(old), child_of(new)]).filter(|rows| rows[0] != rows[1])
            }
            _ => None,
        });
        let rows = Vec::from_iter(reached.flatten());
        if !rows.is_empty() {
            changes.push(Change {
                table: child,
                committed_ms: *committed_ms,
                kind: Kind::Cascade(rows),
            });
            let further = definitions.descendants(name);
            changes
                .extend(further.iter().map(|name| definitions.table(name).changed(Cause::Cascade)));
        }
    }
    changes
}

fn child_row(child: &Table, key: &ForeignKey, parent: &Table, parent_row: &Row) -> Row {
    let mut row = child.unknown_row();
    for (own, theirs) in key.columns.iter().zip(&key.parent_columns) {
        if let (Some(own), Some(theirs)) = (child.find(own), parent.find(theirs)) {
            row[own].clone_from(&parent_row[theirs]);
        }
    }
    row
}
