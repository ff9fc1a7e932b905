//! What each reader counts, for the metrics and the log.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use health::Latencies;
use parking_lot::Mutex;

use crate::change::{Batch, Cause, Kind, now_ms};

/// A reader that is well finishes a batch, if only an empty one, more often than this.
const STALL_MS: u64 = 2000;
const REPEAT_MS: u64 = 10_000;

#[derive(Default)]
pub struct Number(AtomicU64);

impl Number {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Relaxed);
    }

    pub fn set(&self, value: impl Into<u64>) {
        self.0.store(value.into(), Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Stats {
    /// `cache`, or a sink's name.
    pub reader: String,
    pub is_active: Number,
    pub is_standing_by: Number,
    pub changes: Number,
    pub keys_deleted: Number,
    pub keys_set: Number,
    pub tags_invalidated: Number,
    pub scans: Number,
    pub undecodable: Number,
    pub gaps: Number,
    pub errors: Number,
    pub rejected: Number,
    pub backfilled: Number,
    pub needs_backfill: Number,
    pub retained_bytes: Number,
    /// From each row's commit to its delivery.
    pub delays: Latencies,
    lag_ms: Number,
    last_batch_ms: Number,
    /// When each recent warning was logged.
    warned: Mutex<HashMap<String, u64>>,
}

impl Stats {
    pub fn new(reader: &str) -> Stats {
        Stats { reader: reader.into(), last_batch_ms: Number(now_ms().into()), ..Stats::default() }
    }

    pub fn finished(&self, batch: &Batch) {
        let now = now_ms();
        self.last_batch_ms.set(now);
        self.lag_ms
            .set(batch.changes.last().map_or(0, |last| now.saturating_sub(last.committed_ms)));
        self.changes.add(batch.changes.len());
        for change in &batch.changes {
            match change.kind {
                Kind::Unknown(Cause::Undecodable(_)) => self.undecodable.add(1),
                Kind::Unknown(Cause::Gap(_)) => self.gaps.add(1),
                // It bears the time at which it was noticed, not that of a commit.
                Kind::Unknown(_) => {}
                _ => {
                    let delay_ms = now.saturating_sub(change.committed_ms);
                    self.delays.record(Duration::from_millis(delay_ms));
                }
            }
        }
    }

    pub fn warn_of_unknowns(&self, batch: &Batch) {
        for change in &batch.changes {
            if let Kind::Unknown(cause) = &change.kind {
                self.warn(&format!("invalidating every rule of {}: {cause}", change.table.name));
            }
        }
    }

    /// Keeps growing while the reader is stuck.
    pub fn lag_ms(&self) -> u64 {
        let idle = now_ms().saturating_sub(self.last_batch_ms.get());
        match self.is_standing_by.get() {
            0 => self.lag_ms.get() + if idle > STALL_MS { idle } else { 0 },
            _ => 0,
        }
    }

    /// Logs it, unless it was logged a moment ago.
    pub fn warn(&self, message: &str) {
        let (mut warned, now) = (self.warned.lock(), now_ms());
        warned.retain(|_, at| now.abs_diff(*at) < REPEAT_MS);
        if !warned.contains_key(message) {
            tracing::warn!("{}: {}", self.reader, message.replace(char::is_control, " "));
            // Messages that all differ would make each call slower than the last.
            if warned.len() < 256 {
                warned.insert(message.into(), now);
            }
        }
    }
}
