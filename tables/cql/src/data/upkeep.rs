//! What the store does for a table in the background: keeping indexes, and purging what is dead.
//!
//! Each row is due when it next has something to shed. So space comes back at that time, and does
//! not wait for a compaction to happen upon the row.

use store::key::{Direction, KeyBuf, Range};
use store::{AnyTable, Batch, Entries, IndexSpec, Layout, Micros, Refusal, SECOND};

use super::keys::{self, HAS_TOMBSTONES, Partition, STATICS, TOMBSTONES};
use super::tombstones::{RangeTombstone, Sweep};
use super::{Cell, Life, Row, Seconds};
use crate::error::Result;
use crate::schema::{self, ColumnKind, IndexDef, TableDef};
use crate::syntax::ast::IndexKind;
use crate::types::{Type, order};

/// How much of a partition a range tombstone sweeps while it holds the lock.
const SWEEP_ROWS: usize = 512;
const SWEEP_BYTES: usize = 1 << 20;
/// An entry holds this much of a value. Readers test the row anyway, so any value can be indexed.
const INDEXED_BYTES: usize = 256;

impl store::Schema for TableDef {
    fn encode(&self) -> Vec<u8> {
        schema::encode(self)
    }

    fn decode(bytes: &[u8]) -> Result<Self, String> {
        schema::decode(bytes)
    }

    fn layout(&self) -> Layout {
        let spec = |index: &IndexDef| IndexSpec { name: index.name.clone(), unique: false };
        Layout {
            indexes: self.indexes.iter().map(spec).collect(),
            deadline_rule: Some(format!("gc_grace_seconds={}", self.options.gc_grace_seconds)),
            blind: true,
            lock_partitions: true,
            ..Layout::default()
        }
    }

    fn index_entries(&self, key: &[u8], data: &[u8], out: &mut Entries) -> Result<(), Refusal> {
        self.add_entries(key, data, out).map_err(Refusal::new)
    }

    fn deadline(&self, key: &[u8], data: &[u8]) -> Option<Micros> {
        let gc_grace = self.options.gc_grace_seconds;
        let due = match *key.get(store::key::partition_len(key).ok()?)? {
            HAS_TOMBSTONES => return None,
            TOMBSTONES => {
                let tombstone = RangeTombstone::decode(data).ok()?;
                let purge_at = (tombstone.deleted_at + i64::from(gc_grace)) * SECOND;
                let just_before = |time: Micros| time - SECOND + Micros::from(tombstone.steps);
                return Some(match tombstone.sweep {
                    Sweep::First(_) => just_before(tombstone.deleted_at * SECOND),
                    Sweep::Waiting => purge_at,
                    Sweep::Last(_) => just_before(purge_at),
                });
            }
            _ => {
                let mut row = Row::default();
                row.decode(data).ok()?;
                let due = row.cells.iter().filter_map(|cell| match cell.stamp.life {
                    Life::Expiring { at, .. } if !cell.value.is_empty() => Some(at),
                    _ => cell.stamp.purge_at(gc_grace),
                });
                // A large row waits a little, so that it is not rewritten for each element.
                due.min()? + (data.len() >> 12) as Seconds
            }
        };
        Some(due.saturating_mul(SECOND))
    }

    fn on_due(&self, batch: &mut Batch, table: &AnyTable, row: &store::Row) -> store::Result<()> {
        let (partition, sort_key) = Partition::split(row.key()).map_err(Refusal::new)?;
        let mut purge = Purge { now: batch.now() / SECOND, batch, table, def: self };
        match sort_key {
            [TOMBSTONES, ..] => purge.under_tombstone(&partition, row),
            _ => purge.row(row, None),
        }
    }
}

struct Purge<'a, 'b> {
    batch: &'a mut Batch<'b>,
    table: &'a AnyTable,
    def: &'a TableDef,
    now: Seconds,
}

impl Purge<'_, '_> {
    /// Sheds the values that have expired, the tombstones whose grace is over, and whatever was
    /// written at the timestamp `deleted` or before.
    fn row(&mut self, stored: &store::Row, deleted: Option<i64>) -> store::Result<()> {
        let mut row = Row::default();
        row.decode(stored.data()).map_err(Refusal::new)?;
        row.forget_dropped(self.def);
        row.cells.retain(|cell| {
            if !cell.stamp.is_live(self.now) {
                cell.value = &[];
            }
            let purge_at = cell.stamp.purge_at(self.def.options.gc_grace_seconds);
            Some(cell.stamp.timestamp) > deleted && purge_at.is_none_or(|at| self.now < at)
        });
        if row.cells.is_empty() {
            return self.batch.delete(self.table, stored.key());
        }
        let data = row.encode();
        if deleted.is_some() && data == stored.data() {
            return Ok(());
        }
        self.batch.put(self.table, stored.key(), &data)
    }

    fn under_tombstone(&mut self, partition: &Partition, stored: &store::Row) -> store::Result<()> {
        let mut tombstone = RangeTombstone::decode(stored.data()).map_err(Refusal::new)?;
        let (from, is_last) = match &tombstone.sweep {
            Sweep::First(from) => (from, false),
            Sweep::Waiting => (&tombstone.start, true),
            Sweep::Last(from) => (from, true),
        };
        let range = partition.range(&Range::all().from(from).before(&tombstone.end));
        let mut rows = self.batch.snapshot().scan(self.table, &range, Direction::Forward);
        let (mut swept, mut bytes) = (Vec::new(), 0);
        while swept.len() < SWEEP_ROWS
            && bytes < SWEEP_BYTES
            && let Some(row) = rows.next().transpose()?
        {
            bytes += row.data().len();
            swept.push(row);
        }
        let next = rows
            .next()
            .transpose()?
            .map(|row| KeyBuf::from(&row.key()[partition.prefix().len()..]));
        drop(rows);
        swept.iter().try_for_each(|row| self.row(row, Some(tombstone.timestamp)))?;
        tombstone.steps = tombstone.steps.wrapping_add(1);
        tombstone.sweep = match (next, is_last) {
            (Some(next), false) => Sweep::First(next),
            (Some(next), true) => Sweep::Last(next),
            (None, false) => Sweep::Waiting,
            (None, true) => return self.remove_tombstone(partition, stored.key()),
        };
        self.batch.put(self.table, stored.key(), &tombstone.encode())
    }

    fn remove_tombstone(&mut self, partition: &Partition, key: &[u8]) -> store::Result<()> {
        self.batch.delete(self.table, key)?;
        // Later ones are looked for first: before this one there may be many that were just deleted.
        let all = partition.range(&Range::prefix(&[TOMBSTONES]));
        for others in [all.clone().after(key), all.before(key)] {
            if self.batch.snapshot().scan(self.table, &others, Direction::Forward).next().is_some()
            {
                return Ok(());
            }
        }
        self.batch.delete(self.table, &partition.key(&[HAS_TOMBSTONES]))
    }
}

/// The key in an index for a value, or for a map's key and value.
pub fn entry_key(parts: &[(&Type, &[u8])]) -> KeyBuf {
    let (mut term, mut key) = (KeyBuf::new(), KeyBuf::new());
    parts.iter().for_each(|(ty, value)| order::append(ty, value, &mut term));
    key.bytes(&term[..term.len().min(INDEXED_BYTES)]);
    key
}

impl TableDef {
    fn add_entries(&self, key: &[u8], data: &[u8], out: &mut Entries) -> Result<()> {
        let (partition, sort_key) = Partition::split(key)?;
        if sort_key < &[STATICS][..] {
            return Ok(());
        }
        let mut row = Row::default();
        row.decode(data)?;
        // Not those that have expired: the entries of a row must not change with the time.
        row.cells.retain(|cell| !matches!(cell.stamp.life, Life::Deleted { .. }));
        let serialized = partition.serialized()?;
        for (place, index) in self.indexes.iter().enumerate() {
            let Some(column) = self.column_by_id(index.column) else { continue };
            let mut add = |parts: &[(&Type, &[u8])]| out.add(place, &entry_key(parts), &[]);
            match column.kind {
                _ if column.is_key() && (row.cells.is_empty() || sort_key == [STATICS]) => {}
                ColumnKind::Partition(i) => {
                    add(&[(&column.ty, keys::deserialize(self, &serialized)[i])])
                }
                ColumnKind::Clustering(i) => add(&[(&column.ty, row.clustering[i])]),
                _ => {
                    for Cell { path, value, .. } in row.borrowed().cells_of(column.id) {
                        let path = path.unwrap_or_default();
                        match (&column.ty, index.kind) {
                            (Type::Map(k, v), IndexKind::Entries) => add(&[(k, path), (v, value)]),
                            (Type::Map(ty, _), IndexKind::Keys) | (Type::Set(ty), _) => {
                                add(&[(ty, path)])
                            }
                            (Type::Map(_, ty) | Type::List(ty), _) => add(&[(ty, value)]),
                            (ty, _) => add(&[(ty, value)]),
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
