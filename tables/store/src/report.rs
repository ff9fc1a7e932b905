//! The store's own figures.

use std::sync::atomic::Ordering::Relaxed;

use fjall::AbstractTree;
use health::Metrics;

use crate::catalog::RECEIPTS;
use crate::engine::Tree;
use crate::{AnyTable, Store};

impl Store {
    /// The tables of every protocol that is served, oldest first.
    pub fn tables(&self) -> Vec<AnyTable> {
        let mut tables = self.core().registry.tables();
        tables.retain(|table| !table.protocol().ends_with(RECEIPTS));
        tables
    }

    pub fn report(&self, metrics: &mut Metrics) {
        let (engine, upkeep) = (&self.core().engine, &self.core().upkeep);
        let (database, tables) = (&engine.database, self.tables());
        let building = tables.iter().flat_map(AnyTable::indexes).filter(|it| it.is_building());
        let buffers =
            Tree::ALL.map(|it| engine.tree(it).tree.get_version_history_lock().memtable_size_sum());
        let free = engine.folder.free_bytes().unwrap_or(0);
        for (name, help, value) in [
            ("larder_tables_count", "Tables of the protocols that are served", tables.len() as u64),
            ("larder_tables_building_indexes", "Indexes being built", building.count() as u64),
            ("larder_tables_writable", "1 if writes are accepted", self.health().is_ok().into()),
            ("larder_tables_memory_budget_bytes", "The --memory option", engine.budget.total_bytes),
            ("larder_tables_cache_bytes", "Blocks in the cache", database.cache_size()),
            ("larder_tables_buffer_bytes", "Write buffers in memory", buffers.iter().sum()),
            ("larder_tables_disk_free_bytes", "Room left on the data folder's disk", free),
        ] {
            metrics.gauge(name, help, &[], value as f64);
        }
        for (name, help, value) in [
            ("larder_tables_commits_total", "Commits applied", engine.commits.load(Relaxed) as f64),
            (
                "larder_tables_due_rows_total",
                "Rows whose deadline came",
                upkeep.expired_rows.load(Relaxed) as f64,
            ),
            (
                "larder_tables_compaction_seconds_total",
                "Time spent merging files",
                engine.merges.busy_micros.load(Relaxed) as f64 / 1e6,
            ),
        ] {
            metrics.counter(name, help, &[], value);
        }
        let syncs = engine.journal.sync_times.histogram();
        metrics.counter(
            "larder_tables_syncs_total",
            "Syncs of the journal",
            &[],
            syncs.count as f64,
        );
        metrics.histogram(
            "larder_tables_sync_duration_seconds",
            "Time to sync the journal",
            &[],
            syncs,
        );
        for tree in Tree::ALL {
            let (labels, files) = ([("tree", tree.name())], engine.tree(tree));
            metrics.gauge(
                "larder_tables_disk_bytes",
                "Size of a tree's files",
                &labels,
                files.disk_space() as f64,
            );
            let help = "Flushes that await compaction; writes wait at 16";
            metrics.gauge(
                "larder_tables_unmerged_runs",
                help,
                &labels,
                files.tree.l0_run_count() as f64,
            );
        }
    }
}
