//! Finds the busiest keys from a sample of requests, in bounded memory.
//!
//! This is the summary of Misra and Gries: when no counter is free, every count drops by one, so
//! only keys with a real share of the traffic keep theirs.

use std::cmp::Reverse;
use std::mem;
use std::time::{Duration, Instant};

use foldhash::HashMap;

/// One request in this many is looked at.
pub const SAMPLING: u32 = 128;
const COUNTERS: usize = 512;
const LONGEST_KEY: usize = 1024;
const WINDOW: Duration = Duration::from_secs(5);
/// Fewer samples than this could be chance.
const FEWEST_SAMPLES: u32 = 3;

pub struct HotKeys {
    current: Window,
    previous: Window,
}

struct Window {
    since: Instant,
    samples: u32,
    counts: HashMap<Box<[u8]>, u32>,
}

impl Window {
    fn new(since: Instant) -> Self {
        Self { since, samples: 0, counts: HashMap::default() }
    }
}

impl Default for HotKeys {
    fn default() -> Self {
        Self { current: Window::new(Instant::now()), previous: Window::new(Instant::now()) }
    }
}

impl HotKeys {
    /// Counts a sample, and returns the key's requests a second.
    pub fn note(&mut self, key: &[u8], now: Instant) -> u64 {
        self.age(now);
        self.current.samples += 1;
        let counts = &mut self.current.counts;
        if let Some(count) = counts.get_mut(key) {
            *count += 1;
            return self.rate(key, now);
        }
        if counts.len() == COUNTERS {
            counts.retain(|_, count| mem::replace(count, *count - 1) > 1);
        } else if key.len() <= LONGEST_KEY {
            counts.insert(key.into(), 1);
        }
        0
    }

    /// The busiest keys first, each with its requests a second.
    pub fn top(&mut self, count: usize, now: Instant) -> Vec<(Box<[u8]>, u64)> {
        self.age(now);
        let keys = self.current.counts.keys().chain(self.previous.counts.keys());
        let rated = keys.map(|key| (key.clone(), self.rate(key, now)));
        let mut top = Vec::from_iter(rated.filter(|(_, rate)| *rate > 0));
        top.sort_by_cached_key(|(key, rate)| (Reverse(*rate), key.clone()));
        top.dedup();
        top.truncate(count);
        top
    }

    fn rate(&self, key: &[u8], now: Instant) -> u64 {
        let windows = [&self.current, &self.previous];
        let samples: u32 = windows.iter().filter_map(|window| window.counts.get(key)).sum();
        self.rate_of(samples, now)
    }

    /// Requests a second for all keys.
    pub fn total_rate(&self, now: Instant) -> u64 {
        self.rate_of(self.current.samples + self.previous.samples, now)
    }

    fn rate_of(&self, samples: u32, now: Instant) -> u64 {
        let seconds = (now - self.previous.since).as_secs_f64().max(1.0);
        let requests = f64::from(samples) * f64::from(SAMPLING);
        if samples < FEWEST_SAMPLES { 0 } else { (requests / seconds) as u64 }
    }

    fn age(&mut self, now: Instant) {
        let age = now - self.current.since;
        if age >= WINDOW {
            let ended = mem::replace(&mut self.current, Window::new(now));
            self.previous = if age < 2 * WINDOW { ended } else { Window::new(now) };
        }
    }
}
