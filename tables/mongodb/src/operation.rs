//! Work that can run out of time or be killed, and the list of it that `currentOp` shows.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::{Duration, Instant};

use documents::{Document, Result, code, doc, fail};
use parking_lot::Mutex;

/// A command, and the `getMore`s that go on with it.
pub struct Operation {
    is_killed: AtomicBool,
    /// Only with `maxTimeMS`.
    budget: Option<Mutex<Budget>>,
}

struct Budget {
    left: Duration,
    /// The clock stands still while a cursor waits for its client.
    running_since: Option<Instant>,
}

impl Operation {
    pub fn new(max_time: Option<Duration>) -> Arc<Self> {
        let budget =
            max_time.map(|left| Mutex::new(Budget { left, running_since: Some(Instant::now()) }));
        Arc::new(Self { is_killed: AtomicBool::new(false), budget })
    }

    pub fn check(&self) -> Result<()> {
        if self.is_killed.load(Relaxed) {
            fail!(code::INTERRUPTED, "operation was interrupted");
        }
        let budget = self.budget.as_ref().map(Mutex::lock);
        if budget.is_some_and(|it| it.running_since.is_some_and(|since| since.elapsed() >= it.left))
        {
            fail!(code::MAX_TIME_MS_EXPIRED, "operation exceeded time limit");
        }
        Ok(())
    }

    pub fn kill(&self) {
        self.is_killed.store(true, Relaxed);
    }

    pub fn set_running(&self, is_running: bool) {
        let Some(mut budget) = self.budget.as_ref().map(Mutex::lock) else { return };
        let spent = budget.running_since.map_or(Duration::ZERO, |since| since.elapsed());
        *budget = Budget {
            left: budget.left.saturating_sub(spent),
            running_since: is_running.then(Instant::now),
        };
    }
}

/// The operations that may take long. Short ones are over before anyone could see them.
#[derive(Default)]
pub struct Operations {
    running: Mutex<BTreeMap<i32, Listing>>,
    last_id: AtomicI32,
}

pub struct Listing {
    pub operation: Arc<Operation>,
    pub command: Document,
    pub namespace: String,
    pub connection: u64,
    pub peer: SocketAddr,
    pub started: Instant,
}

impl Operations {
    /// Runs `work` on this thread, and hands the thread's other connections to another meanwhile.
    pub fn run<T>(&self, listing: Listing, work: impl FnOnce() -> T) -> T {
        let id = self.last_id.fetch_add(1, Relaxed) & i32::MAX;
        self.running.lock().insert(id, listing);
        let result = tokio::task::block_in_place(work);
        self.running.lock().remove(&id);
        result
    }

    pub fn kill(&self, id: i32) {
        self.running.lock().get(&id).inspect(|listing| listing.operation.kill());
    }

    pub fn kill_all(&self) {
        self.running.lock().values().for_each(|listing| listing.operation.kill());
    }

    pub fn describe(&self) -> Vec<Document> {
        let describe = |(id, listing): (&i32, &Listing)| {
            let age = listing.started.elapsed();
            doc! {
                "type": "op",
                "connectionId": listing.connection.cast_signed(),
                "client": &listing.peer.to_string(),
                "active": true,
                "opid": *id,
                "secs_running": age.as_secs().cast_signed(),
                "microsecs_running": age.as_micros() as i64,
                "op": "command",
                "ns": &listing.namespace,
                "command": &listing.command,
            }
        };
        self.running.lock().iter().map(describe).collect()
    }
}
