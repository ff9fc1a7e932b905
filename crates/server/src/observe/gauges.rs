//! Figures that need looking at now and then: the peak of memory, and the rates of the last seconds.

use std::collections::VecDeque;

use collections::heap::usage::used_bytes;
use parking_lot::Mutex;

use crate::shared::Shared;

const READING_EVERY_MS: i64 = 100;
const READINGS_KEPT: usize = 17;

/// The totals of commands, input bytes and output bytes at a Unix time in milliseconds.
type Reading = (i64, [u64; 3]);

pub struct Gauges {
    /// Unix time in milliseconds.
    pub started_at: i64,
    pub startup_bytes: usize,
    /// Tells this run of the server from any other: 40 hexadecimal digits.
    pub run_id: String,
    peak: Mutex<Peak>,
    readings: Mutex<VecDeque<Reading>>,
}

#[derive(Clone, Copy, Default)]
pub struct Peak {
    pub bytes: usize,
    /// Unix time in milliseconds.
    pub at: i64,
}

impl Gauges {
    pub(super) fn new(now: i64) -> Self {
        Self {
            started_at: now,
            startup_bytes: 0,
            run_id: (0..40).map(|_| fastrand::digit(16)).collect(),
            peak: Mutex::default(),
            readings: Mutex::default(),
        }
    }

    /// For when the empty keyspace and the cluster's tables exist, and nothing is loaded yet.
    pub fn note_startup(&mut self) {
        self.startup_bytes = used_bytes();
    }

    /// The peak, now that `bytes` are in use.
    pub fn note_memory(&self, bytes: usize, now: i64) -> Peak {
        let mut peak = self.peak.lock();
        if bytes > peak.bytes {
            *peak = Peak { bytes, at: now };
        }
        *peak
    }

    /// Commands, input bytes and output bytes a second.
    pub fn rates(&self) -> [f64; 3] {
        let readings = self.readings.lock();
        match readings.front().zip(readings.back()) {
            Some(((start, first), (end, last))) if end > start => std::array::from_fn(|at| {
                last[at].saturating_sub(first[at]) as f64 * 1000.0 / (end - start) as f64
            }),
            _ => [0.0; 3],
        }
    }

    pub fn reset(&self) {
        *self.peak.lock() = Peak::default();
        self.readings.lock().clear();
    }
}

impl Shared {
    pub fn read_gauges(&self, now: i64) {
        let gauges = &self.observer.gauges;
        gauges.note_memory(used_bytes(), now);
        let mut readings = gauges.readings.lock();
        if readings.back().is_none_or(|(at, _)| (now - at).abs() >= READING_EVERY_MS) {
            let traffic =
                [self.total(|stats| &stats.input_bytes), self.total(|stats| &stats.output_bytes)];
            readings.push_back((now, [self.commands_processed(), traffic[0], traffic[1]]));
        }
        if readings.len() > READINGS_KEPT {
            readings.pop_front();
        }
    }
}
