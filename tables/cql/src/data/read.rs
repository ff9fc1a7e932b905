//! Walks partitions, and hands each row that is live to a visitor. Only one row is held at a time.

use std::cell::Cell;

use store::Index;
use store::key::{Direction, KeyBuf, Range};

use super::keys::{self, Clusterings, HAS_TOMBSTONES, Partition, ROWS, STATICS, TOMBSTONES};
use super::source::Record;
use super::tombstones::{Cover, RangeTombstone};
use super::{Row, RowRef, Seconds, Source};
use crate::error::{Error, Result};
use crate::protocol::Consistency;
use crate::schema::{Column, ColumnKind, TableDef};
use crate::types::value::Value;

/// Stepping over this many rows costs about as much as a seek.
const STEPS_BEFORE_SEEK: usize = 16;

/// A live row, as a statement sees it.
pub struct View<'a> {
    pub partition: &'a Partition,
    pub partition_values: &'a [&'a [u8]],
    pub sort_key: &'a [u8],
    pub statics: RowRef<'a>,
    /// Empty in a partition that has only static values.
    pub row: RowRef<'a>,
}

impl<'a> View<'a> {
    #[inline]
    pub fn value(&self, column: &Column) -> Value<'a> {
        match column.kind {
            ColumnKind::Partition(i) => self.partition_values.get(i).map(|&value| value.into()),
            ColumnKind::Clustering(i) => self.row.clustering.get(i).map(|&value| value.into()),
            _ => self.holder(column).value(column),
        }
    }

    pub fn holder(&self, column: &Column) -> RowRef<'a> {
        if column.is_static() { self.statics } else { self.row }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    NextRow,
    NextPartition,
    Stop,
}

pub type Visitor<'v> = dyn FnMut(&View) -> Result<Flow> + 'v;

/// The row after which a read goes on.
pub struct Position {
    pub partition: Partition,
    pub sort_key: KeyBuf,
}

pub struct Read<'a> {
    pub source: Source<'a>,
    pub table: &'a TableDef,
    pub clusterings: &'a Clusterings,
    pub direction: Direction,
    /// Whether a partition with static values and no rows counts as one row.
    pub lone_statics: bool,
    pub now: Seconds,
    pub tombstones: Tombstones,
}

/// Counts the dead cells, rows and ranges that a read passes.
pub struct Tombstones {
    seen: Cell<u32>,
    limit: u32,
    consistency: Consistency,
}

impl Tombstones {
    pub fn up_to(limit: u32, consistency: Consistency) -> Self {
        Self { seen: Cell::new(0), limit, consistency }
    }

    pub fn seen(&self) -> u32 {
        self.seen.get()
    }

    fn add(&self, count: u32) -> Result<()> {
        self.seen.set(self.seen().saturating_add(count));
        if self.seen() <= self.limit {
            return Ok(());
        }
        let reason = format!("READ_TOO_MANY_TOMBSTONES: scanned over {} tombstones", self.limit);
        Err(Error::ReadFailure { consistency: self.consistency, reason })
    }
}

/// What comes before a partition's rows.
#[derive(Default)]
struct Head<'a> {
    cover: Cover,
    statics: Option<Record<'a>>,
}

impl Read<'_> {
    /// Reads one partition, from after the given sort key.
    pub fn partition(
        &self,
        partition: &Partition,
        after: Option<&[u8]>,
        visit: &mut Visitor,
    ) -> Result<Flow> {
        let head = self.head(partition, self.clusterings.start())?;
        let lone_statics = self.lone_statics && after.is_none();
        let is_forward = self.direction == Direction::Forward;
        let nth = |i: usize, len: usize| if is_forward { i } else { len - 1 - i };
        match self.clusterings {
            Clusterings::Rows(keys) => {
                let is_left = |key: &&KeyBuf| {
                    after.is_none_or(
                        |after| if is_forward { ***key > *after } else { ***key < *after },
                    )
                };
                let keys = (0..keys.len()).map(|i| &keys[nth(i, keys.len())]).filter(is_left);
                let records =
                    keys.filter_map(|key| self.source.get(&partition.key(key)).transpose());
                self.emit(partition, &head, records, lone_statics, visit)
            }
            Clusterings::Slices(slices) => {
                let records = (0..slices.len()).flat_map(|i| {
                    let slice = slices[nth(i, slices.len())].clone();
                    let left =
                        after.into_iter().fold(slice, |s, after| s.resume(after, self.direction));
                    self.source.scan(partition.range(&left), self.direction)
                });
                self.emit(partition, &head, records, lone_statics, visit)
            }
        }
    }

    /// Reads all the partitions in a range of tokens, in one pass.
    pub fn scan(
        &self,
        mut range: Range,
        after: Option<&Position>,
        visit: &mut Visitor,
    ) -> Result<()> {
        if let Some(Position { partition, sort_key }) = after {
            if self.partition(partition, Some(sort_key), visit)? == Flow::Stop {
                return Ok(());
            }
            range = range.after_prefix(partition.prefix());
        }
        let mut records = self.source.scan(range.clone(), Direction::Forward).peekable();
        while let Some(first) = records.peek() {
            let (partition, _) = Partition::split(first.as_ref().map_err(Error::clone)?.key())?;
            let prefix = partition.prefix();
            let mut next_before = |section: u8| {
                records.next_if(|record| {
                    let sort_key = record.as_ref().map(|record| record.key().strip_prefix(prefix));
                    sort_key.map_or(true, |key| key.is_some_and(|key| key < &[section][..]))
                })
            };
            next_before(TOMBSTONES).transpose()?;
            let cover = self.cover(std::iter::from_fn(|| next_before(STATICS)))?;
            let head = Head { cover, statics: next_before(ROWS).transpose()? };
            let mut rows = std::iter::from_fn(|| next_before(ROWS + 1));
            let wanted = rows.by_ref().filter(|record| {
                record
                    .as_ref()
                    .map_or(true, |row| self.clusterings.contains(&row.key()[prefix.len()..]))
            });
            if self.emit(&partition, &head, wanted, self.lone_statics, visit)? == Flow::Stop {
                break;
            }
            if rows.nth(STEPS_BEFORE_SEEK).is_some() {
                records = self
                    .source
                    .scan(range.clone().after_prefix(prefix), Direction::Forward)
                    .peekable();
            }
        }
        Ok(())
    }

    /// Whether the index is there and was complete when this read began.
    pub fn usable_index(&self, name: &str) -> Option<&Index> {
        let Source::Stored(snapshot, table) = &self.source else { return None };
        table.index(name).filter(|index| snapshot.can_use(index))
    }

    /// Reads the rows in `range` that have an index's entry. They come in the table's own order.
    /// An entry may be for a value that is dead, so the visitor must test each row again.
    pub fn indexed(
        &self,
        (index, entry): (&Index, &[u8]),
        mut range: Range,
        after: Option<&Position>,
        visit: &mut Visitor,
    ) -> Result<()> {
        let Source::Stored(snapshot, _) = &self.source else { return Ok(()) };
        let position = |key: &[u8]| [entry, key].concat();
        let mut entries = Range::prefix(entry);
        if let Some(Position { partition, sort_key }) = after {
            // An index of a static column has one entry for all the rows of a partition.
            let statics = position(&partition.key(&[STATICS]));
            let mut found =
                snapshot.scan_index(index, &Range::prefix(&statics), Direction::Forward);
            if found.next().is_some()
                && self.partition(partition, Some(sort_key), visit)? == Flow::Stop
            {
                return Ok(());
            }
            range = range.after(&partition.key(sort_key));
        }
        entries = entries.from(&position(range.start()));
        entries =
            range.end().into_iter().fold(entries, |entries, end| entries.before(&position(end)));
        for found in snapshot.scan_index(index, &entries, Direction::Forward) {
            let found = found?;
            let (partition, sort_key) = Partition::split(found.row_key())?;
            let flow = match sort_key {
                [STATICS] => self.partition(&partition, None, visit)?,
                _ if !self.clusterings.contains(sort_key) => continue,
                _ => {
                    let record = self.source.get(found.row_key()).transpose().into_iter();
                    self.emit(&partition, &self.head(&partition, sort_key)?, record, false, visit)?
                }
            };
            if flow == Flow::Stop {
                break;
            }
        }
        Ok(())
    }

    /// Loads what is needed to read the rows from the sort key `start` on.
    fn head(&self, partition: &Partition, start: &[u8]) -> Result<Head<'_>> {
        let mut head = Head::default();
        if self.table.has_range_deletions
            && self.source.get(&partition.key(&[HAS_TOMBSTONES]))?.is_some()
        {
            let range = partition.range(&RangeTombstone::reaching(start));
            head.cover = self.cover(self.source.scan(range, Direction::Forward))?;
        }
        if self.table.has_statics() {
            head.statics = self.source.get(&partition.key(&[STATICS]))?;
        }
        Ok(head)
    }

    fn cover<'r>(&self, records: impl Iterator<Item = Result<Record<'r>>>) -> Result<Cover> {
        let tombstones = records.map(|record| {
            self.tombstones.add(1)?;
            RangeTombstone::decode(record?.data())
        });
        tombstones.collect::<Result<_>>().map(Cover::new)
    }

    fn emit<'r>(
        &self,
        partition: &Partition,
        head: &Head,
        records: impl Iterator<Item = Result<Record<'r>>>,
        mut lone_statics: bool,
        visit: &mut Visitor,
    ) -> Result<Flow> {
        let serialized = partition.serialized()?;
        let partition_values = &keys::deserialize(self.table, &serialized);
        let mut statics = Row::default();
        if let Some(record) = &head.statics {
            statics.decode(record.data())?;
            self.tombstones.add(statics.keep_live(
                self.table,
                head.cover.at(&[STATICS]),
                self.now,
            ))?;
        }
        let statics = statics.borrowed();
        for record in records {
            let record = record?;
            let sort_key = &record.key()[partition.prefix().len()..];
            let mut row = Row::default();
            row.decode(record.data())?;
            self.tombstones.add(row.keep_live(self.table, head.cover.at(sort_key), self.now))?;
            if row.cells.is_empty() {
                continue;
            }
            lone_statics = false;
            match visit(&View {
                partition,
                partition_values,
                sort_key,
                statics,
                row: row.borrowed(),
            })? {
                Flow::NextRow => {}
                flow => return Ok(flow),
            }
        }
        if !lone_statics || statics.cells.is_empty() {
            return Ok(Flow::NextPartition);
        }
        // It stands for the whole partition, so a read that goes on from it must find no more here.
        let sort_key = &[if self.direction == Direction::Forward { ROWS + 1 } else { STATICS }];
        visit(&View { partition, partition_values, sort_key, statics, row: RowRef::default() })
    }
}
