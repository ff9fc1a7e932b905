//! The running server: what its connections share, and how each is served.

mod connection;
mod execution;
mod large_partitions;
mod prepared;
mod session;
pub(crate) mod system;
mod traces;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU64};

use parking_lot::{Mutex, RwLock};
use store::{Catalog, Edit, Refusal, Service, Store, Ticket};
use tokio::sync::broadcast;
use uuid::Uuid;

use crate::Options;
use crate::error::Result;
use crate::protocol::response::SchemaChange;
use crate::schema::{Keyspace, Schema, TableDef};
use large_partitions::LargePartitions;
use prepared::Statements;
use traces::Traces;

const HOST_ID_SETTING: &str = "host-id";
/// How many schema changes a registered connection may be behind before it is closed.
const EVENT_BACKLOG: usize = 1024;

/// Serves CQL clients until the service is stopped.
pub async fn serve(service: Service, options: Options) -> store::Result<()> {
    let node = Arc::new(Node::open(service.clone(), options).map_err(Refusal::new)?);
    let reported = node.clone();
    service.add_metrics(move |metrics| reported.report(metrics));
    service.accept(move |stream| connection::serve(node.clone(), stream)).await;
    Ok(())
}

struct Node {
    service: Service,
    options: Options,
    host_id: Uuid,
    catalog: Catalog<TableDef>,
    system: Vec<Arc<Keyspace>>,
    schema: RwLock<Arc<Schema>>,
    /// Rises with each new schema, so that a plan can tell cheaply whether it is still good.
    epoch: AtomicU64,
    /// Held from before an edit of the catalog until `schema` shows it.
    editing: Mutex<()>,
    events: broadcast::Sender<SchemaChange>,
    last_tick: AtomicI64,
    statements: Statements,
    traces: Traces,
    large_partitions: Arc<LargePartitions>,
    tombstone_warnings: AtomicU64,
    tombstone_failures: AtomicU64,
}

impl Node {
    fn open(service: Service, options: Options) -> Result<Self> {
        let catalog: Catalog<TableDef> = service.store().catalog("cql")?;
        let saved = catalog.setting(HOST_ID_SETTING).and_then(|id| Uuid::from_slice(&id).ok());
        let host_id = saved.unwrap_or_else(Uuid::new_v4);
        if saved.is_none() {
            let mut edit = catalog.edit();
            edit.set(HOST_ID_SETTING, host_id);
            drop(edit.commit()?);
        }
        let system = system::keyspaces()?;
        Ok(Self {
            schema: RwLock::new(Schema::load(&catalog, &system, &options.cql_datacenter)?.into()),
            large_partitions: LargePartitions::new(options.cql_partition_warn_mb).into(),
            last_tick: service.store().now().into(),
            service,
            options,
            host_id,
            catalog,
            system,
            epoch: 0.into(),
            editing: Mutex::new(()),
            events: broadcast::Sender::new(EVENT_BACKLOG),
            statements: Statements::default(),
            traces: Traces::default(),
            tombstone_warnings: 0.into(),
            tombstone_failures: 0.into(),
        })
    }

    fn store(&self) -> &Store {
        self.service.store()
    }

    fn epoch(&self) -> u64 {
        self.epoch.load(Acquire)
    }

    fn schema(&self) -> Arc<Schema> {
        self.schema.read().clone()
    }

    /// Commits an edit of the catalog, and makes the schema that it gives the current one.
    fn edit<T>(
        &self,
        change: impl FnOnce(&Schema, &mut Edit<TableDef>) -> Result<T>,
    ) -> Result<(T, Ticket)> {
        let _editing = self.editing.lock();
        let (version, mut edit) = (self.catalog.version(), self.catalog.edit());
        let outcome = change(&self.schema(), &mut edit)?;
        let ticket = edit.commit()?;
        if self.catalog.version() != version {
            let schema = Schema::load(&self.catalog, &self.system, &self.options.cql_datacenter)?;
            *self.schema.write() = schema.into();
            self.epoch.fetch_add(1, Release);
        }
        Ok((outcome, ticket))
    }

    /// Has reads of the table look for range tombstones from now on. Its plans become stale.
    fn allow_range_deletions(&self, table: &TableDef) -> Result<()> {
        let allow = |schema: &Schema, edit: &mut Edit<TableDef>| {
            let table = schema.keyspace(&table.keyspace)?.table(&table.name)?;
            if !table.has_range_deletions {
                edit.alter(
                    table.stored()?,
                    TableDef { has_range_deletions: true, ..TableDef::clone(table) },
                )?;
            }
            Ok(())
        };
        self.edit(allow).map(drop)
    }

    /// The clock in microseconds, made to rise with every call.
    fn next_tick(&self) -> i64 {
        self.last_tick.fetch_max(self.store().now() - 1, Relaxed);
        self.last_tick.fetch_add(1, Relaxed) + 1
    }

    fn report(&self, metrics: &mut health::Metrics) {
        let counters = [
            (
                "larder_tables_cql_tombstone_warnings_total",
                "Reads that passed the tombstone warning threshold",
                &self.tombstone_warnings,
            ),
            (
                "larder_tables_cql_tombstone_failures_total",
                "Reads that failed at the tombstone failure threshold",
                &self.tombstone_failures,
            ),
            (
                "larder_tables_cql_large_partition_warnings_total",
                "Times that a partition was found too large",
                &self.large_partitions.warnings,
            ),
        ];
        for (name, help, count) in counters {
            metrics.counter(name, help, Default::default(), count.load(Relaxed) as f64);
        }
        let prepared = self.statements.len() as f64;
        metrics.gauge(
            "larder_tables_cql_prepared_statements",
            "Prepared statements in the cache",
            Default::default(),
            prepared,
        );
    }
}
