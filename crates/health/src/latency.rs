//! A histogram of durations that many threads add to.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::Histogram;

/// Bucket n holds what took less than 2ⁿ microseconds; the last holds the rest.
const BUCKETS: usize = 26;

#[derive(Default)]
pub struct Latencies {
    counts: [AtomicU64; BUCKETS],
    nanos: AtomicU64,
}

impl Latencies {
    pub fn record(&self, took: Duration) {
        let nanos = took.as_nanos() as u64;
        let bucket = (u64::BITS - (nanos / 1000).leading_zeros()) as usize;
        self.counts[bucket.min(BUCKETS - 1)].fetch_add(1, Relaxed);
        self.nanos.fetch_add(nanos, Relaxed);
    }

    /// In seconds.
    pub fn histogram(&self) -> Histogram {
        let mut count = 0;
        let mut buckets = Vec::from_iter(self.counts.iter().enumerate().map(|(bucket, added)| {
            count += added.load(Relaxed);
            (f64::from(1u32 << bucket) / 1e6, count)
        }));
        buckets.pop();
        Histogram { buckets, sum: self.nanos.load(Relaxed) as f64 / 1e9, count }
    }
}
