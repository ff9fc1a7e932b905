//! What all connections share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use documents::{Collation, Context};
use store::{Service, Store};

use crate::Options;
use crate::collection::catalog::Collections;
use crate::cursor::Cursors;
use crate::operation::{Operation, Operations};
use crate::scram::Users;
use crate::session::{Sessions, Snapshots};

/// The release of MongoDB whose behaviour larder follows, and its wire version.
pub const VERSION: [i32; 4] = [8, 0, 0, 0];
pub const WIRE_VERSION: i32 = 25;

pub fn version() -> String {
    let [major, minor, patch, _] = VERSION;
    format!("{major}.{minor}.{patch}")
}

const TIDY_EVERY: Duration = Duration::from_secs(1);

pub struct Server {
    pub service: Service,
    pub options: Options,
    pub collections: Collections,
    pub cursors: Cursors,
    pub sessions: Sessions,
    pub snapshots: Snapshots,
    pub operations: Operations,
    /// Absent if anyone may connect.
    pub users: Option<Users>,
    pub process_id: [u8; 12],
    pub started: Instant,
    spill_dir: Arc<std::path::Path>,
}

impl Server {
    pub fn open(service: Service, options: Options) -> store::Result<Arc<Self>> {
        let retention = Duration::from_hours(options.mongodb_change_retention.into());
        let credentials = service.credentials();
        let server = Arc::new(Self {
            collections: Collections::open(service.store(), retention)?,
            cursors: Cursors::default(),
            sessions: Sessions::default(),
            snapshots: Snapshots::default(),
            operations: Operations::default(),
            users: (!credentials.is_empty()).then(|| Users::new(credentials.iter())),
            process_id: documents::new_object_id(),
            started: Instant::now(),
            spill_dir: service.store().scratch_dir().into(),
            service,
            options,
        });
        let measured = Arc::downgrade(&server);
        server.service.add_metrics(move |metrics| {
            let Some(server) = measured.upgrade() else { return };
            let (cursors, transactions) =
                (server.cursors.count(), server.sessions.open_transactions());
            metrics.gauge("larder_tables_mongodb_cursors", "Open cursors", &[], cursors as f64);
            metrics.gauge(
                "larder_tables_mongodb_transactions",
                "Open transactions",
                &[],
                transactions as f64,
            );
        });
        Ok(server)
    }

    pub fn store(&self) -> &Store {
        self.service.store()
    }

    pub fn now_millis(&self) -> i64 {
        self.store().now() / 1000
    }

    pub fn context(&self, collation: Option<Collation>, operation: &Arc<Operation>) -> Context {
        let (operation, now) = (Arc::clone(operation), self.store().now());
        Context {
            collation,
            now_millis: now / 1000,
            cluster_time: Some(cluster_time(now.unsigned_abs())),
            spill_dir: Some(Arc::clone(&self.spill_dir)),
            interrupt: Some(Arc::new(move || operation.check())),
            ..Context::default()
        }
    }

    /// Ends whatever has been left idle, for ever. Cursors and transactions hold snapshots, which
    /// keep old rows on disk.
    pub async fn tidy(&self) {
        let seconds = |option: u32| Duration::from_secs(option.into());
        loop {
            if tokio::time::timeout(TIDY_EVERY, self.service.stopping()).await.is_ok() {
                self.operations.kill_all();
                tokio::time::sleep(TIDY_EVERY).await;
            }
            self.cursors.expire(seconds(self.options.mongodb_cursor_timeout));
            self.sessions.expire(seconds(self.options.mongodb_transaction_timeout));
            self.snapshots.expire();
        }
    }
}

const MICROS: u64 = 1_000_000;

/// A commit's number is close to its time in microseconds, and so makes a BSON timestamp.
pub fn cluster_time(seq: u64) -> u64 {
    (seq / MICROS) << 32 | (seq % MICROS)
}

pub fn seq_of(cluster_time: u64) -> u64 {
    (cluster_time >> 32) * MICROS + (cluster_time & u64::from(u32::MAX)).min(MICROS - 1)
}
