//! Merges changes into stored rows. The caller holds the partition's lock.

use store::key::{Direction, Range};
use store::{AnyTable, Batch};

use super::keys::{HAS_TOMBSTONES, Partition};
use super::tombstones::{Cover, RangeTombstone};
use super::{Row, Seconds};
use crate::error::{Result, require};
use crate::schema::TableDef;

/// Every write to a row rewrites it, so its collections cannot grow without end.
const MAX_ROW_BYTES: usize = 64 << 20;

/// `change` is a row from a [`super::RowWriter`], whose cells may be in any order.
pub fn merge(
    batch: &mut Batch,
    table: &store::Table<TableDef>,
    key: &[u8],
    change: &[u8],
) -> Result<()> {
    require!(
        key.len() <= store::MAX_KEY_BYTES,
        "Key length of {} is longer than maximum of {}",
        key.len(),
        store::MAX_KEY_BYTES
    );
    let stored = batch.get(table, key)?;
    let mut row = Row::default();
    if let Some(stored) = &stored {
        row.decode(stored.data())?;
        row.forget_dropped(table.schema());
        row.clustering.clear();
    }
    row.decode(change)?;
    row.reconcile(table.schema());
    if row.cells.is_empty() {
        return Ok(());
    }
    let data = row.encode();
    let grows = stored.as_ref().is_none_or(|stored| data.len() > stored.data().len());
    require!(!grows || data.len() <= MAX_ROW_BYTES, "A row may take at most {MAX_ROW_BYTES} bytes");
    Ok(batch.put(table, key, &data)?)
}

/// The timestamp of the latest range or partition tombstone that covers a row.
pub fn range_deletion(
    batch: &mut Batch,
    table: &AnyTable,
    partition: &Partition,
    sort_key: &[u8],
) -> Result<Option<i64>> {
    if batch.get(table, &partition.key(&[HAS_TOMBSTONES]))?.is_none() {
        return Ok(None);
    }
    let range = partition.range(&RangeTombstone::reaching(sort_key));
    let stored = batch.snapshot().scan(table, &range, Direction::Forward);
    let tombstones = stored.map(|row| RangeTombstone::decode(row?.data()));
    Ok(Cover::new(tombstones.collect::<Result<_>>()?).at(sort_key))
}

/// Deletes a range of sort keys or, for `None`, the whole partition.
pub fn delete_range(
    batch: &mut Batch,
    table: &AnyTable,
    partition: &Partition,
    rows: Option<&Range>,
    timestamp: i64,
    now: Seconds,
) -> Result<()> {
    let tombstone = RangeTombstone::new(rows, timestamp, now);
    let key = partition.key(&tombstone.sort_key());
    if let Some(stored) = batch.get(table, &key)?
        && RangeTombstone::decode(stored.data())?.timestamp > timestamp
    {
        return Ok(());
    }
    batch.put(table, &key, &tombstone.encode())?;
    Ok(batch.put(table, &partition.key(&[HAS_TOMBSTONES]), &[])?)
}
