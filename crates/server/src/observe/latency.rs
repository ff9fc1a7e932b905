//! The latency monitor: for each kind of event, the recent seconds in which one took too long.

use std::collections::{BTreeMap, VecDeque};

const SAMPLES_KEPT: usize = 160;

#[derive(Clone, Copy)]
pub struct Sample {
    /// Unix time in seconds.
    pub at: i64,
    pub millis: u64,
}

#[derive(Default)]
pub struct EventHistory {
    /// The worst of each second, the oldest first. Never empty.
    pub samples: VecDeque<Sample>,
    pub worst_millis: u64,
}

#[derive(Default)]
pub struct LatencyMonitor {
    pub events: BTreeMap<&'static str, EventHistory>,
}

impl LatencyMonitor {
    pub(super) fn add(&mut self, event: &'static str, sample: Sample) {
        let history = self.events.entry(event).or_default();
        history.worst_millis = history.worst_millis.max(sample.millis);
        match history.samples.back_mut() {
            Some(last) if last.at == sample.at => last.millis = last.millis.max(sample.millis),
            _ => history.samples.push_back(sample),
        }
        if history.samples.len() > SAMPLES_KEPT {
            history.samples.pop_front();
        }
    }

    pub fn history(&self, event: &[u8]) -> Option<&EventHistory> {
        self.events.get(str::from_utf8(event).ok()?)
    }
}
