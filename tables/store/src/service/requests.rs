//! Counts and times of one protocol's requests, and its slowest ones.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use health::{Latencies, Metrics};
use parking_lot::{Mutex, RwLock};

use crate::Micros;

const SLOW_REQUESTS_KEPT: usize = 128;
const DETAIL_BYTES: usize = 512;

#[derive(Clone, Debug)]
pub struct SlowRequest {
    pub at: Micros,
    pub took: Duration,
    pub operation: &'static str,
    pub detail: String,
}

#[derive(Default)]
pub(super) struct Requests {
    operations: RwLock<HashMap<&'static str, Operation>>,
    slow: Mutex<VecDeque<SlowRequest>>,
}

#[derive(Default)]
struct Operation {
    times: Latencies,
    errors: AtomicU64,
}

impl Requests {
    pub fn record(&self, name: &'static str, took: Duration, succeeded: bool) {
        let record = |operation: &Operation| {
            operation.times.record(took);
            if !succeeded {
                operation.errors.fetch_add(1, Relaxed);
            }
        };
        let is_recorded = self.operations.read().get(name).map(record).is_some();
        if !is_recorded {
            record(self.operations.write().entry(name).or_default());
        }
    }

    pub fn add_slow(&self, mut request: SlowRequest) {
        request.detail = request.detail[..request.detail.floor_char_boundary(DETAIL_BYTES)].into();
        let mut slow = self.slow.lock();
        slow.push_front(request);
        slow.truncate(SLOW_REQUESTS_KEPT);
    }

    pub fn slow(&self) -> Vec<SlowRequest> {
        self.slow.lock().iter().cloned().collect()
    }

    pub fn report(&self, protocol: &str, metrics: &mut Metrics) {
        let operations = self.operations.read();
        let mut operations = Vec::from_iter(operations.iter());
        operations.sort_by_key(|(name, _)| *name);
        for (name, operation) in operations {
            let labels = [("protocol", protocol), ("operation", *name)];
            let times = operation.times.histogram();
            let (count, errors) = (times.count as f64, operation.errors.load(Relaxed) as f64);
            metrics.counter("larder_tables_requests_total", "Requests answered", &labels, count);
            metrics.counter(
                "larder_tables_request_errors_total",
                "Requests that failed",
                &labels,
                errors,
            );
            let help = "Time to answer a request, with any wait for the disk";
            metrics.histogram("larder_tables_request_duration_seconds", help, &labels, times);
        }
    }
}
