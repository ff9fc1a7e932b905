//! Notices partitions that have grown too large.
//!
//! No size is kept for each partition, which would cost every write a second row. Instead a write
//! has its partition measured, in the background, with a chance in proportion to its bytes. So a
//! partition is measured a few times on its way to the threshold, and small ones hardly ever.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use store::{Direction, Range, Store, Table};

use crate::data::keys::{self, Partition};
use crate::error::Result;
use crate::schema::TableDef;
use crate::types::text;

const SAMPLES_PER_THRESHOLD: u64 = 4;

pub struct LargePartitions {
    threshold: u64,
    is_measuring: AtomicBool,
    /// The last one found, by table, with its warning for the next client that writes to it.
    found: Mutex<Option<(u64, Partition, String)>>,
    has_found: AtomicBool,
    pub warnings: AtomicU64,
}

impl LargePartitions {
    pub fn new(threshold_mb: u32) -> Self {
        Self {
            threshold: u64::from(threshold_mb) << 20,
            is_measuring: false.into(),
            found: Mutex::new(None),
            has_found: false.into(),
            warnings: 0.into(),
        }
    }

    /// Takes note of a write, and gives a warning for its client if there is one.
    pub fn wrote(
        self: &Arc<Self>,
        store: &Store,
        table: &Table<TableDef>,
        partition: Partition,
        bytes: usize,
    ) -> Option<String> {
        let mut warning = None;
        if self.has_found.load(Relaxed) {
            let mut found = self.found.lock();
            warning = found
                .take_if(|(id, large, _)| *id == table.id() && *large == partition)
                .map(|found| found.2);
            self.has_found.store(found.is_some(), Relaxed);
        }
        let is_sampled = fastrand::u64(..self.threshold / SAMPLES_PER_THRESHOLD) < bytes as u64;
        if is_sampled && !self.is_measuring.swap(true, Relaxed) {
            let (this, store, table) = (self.clone(), store.clone(), table.clone());
            tokio::task::spawn_blocking(move || {
                if let Err(error) = this.measure(&store, &table, partition) {
                    tracing::debug!("Cannot measure a partition: {error}");
                }
                this.is_measuring.store(false, Relaxed);
            });
        }
        warning
    }

    fn measure(&self, store: &Store, table: &Table<TableDef>, partition: Partition) -> Result<()> {
        let mut rows =
            store.snapshot().scan(table, &Range::prefix(partition.prefix()), Direction::Forward);
        let mut bytes = 0;
        while bytes <= self.threshold {
            let Some(row) = rows.next().transpose()? else { return Ok(()) };
            bytes += (row.key().len() + row.data().len()) as u64;
        }
        let (def, serialized) = (table.schema(), partition.serialized()?);
        let values = def.partition_key().iter().zip(keys::deserialize(def, &serialized));
        let key: Vec<String> =
            values.map(|(column, value)| text::format(&column.ty, value)).collect();
        let (key, megabytes) = (key.join(":"), self.threshold >> 20);
        let warning = format!(
            "Writing large partition {}/{}:{key:?} (over {megabytes} MB)",
            def.keyspace, def.name
        );
        tracing::warn!("{warning}");
        self.warnings.fetch_add(1, Relaxed);
        let mut found = self.found.lock();
        *found = Some((table.id(), partition.clone(), warning));
        self.has_found.store(true, Relaxed);
        Ok(())
    }
}
