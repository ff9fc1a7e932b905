//! What the server notes about its own running, beyond the counters in `stats`.

mod command_log;
mod gauges;
mod histogram;
mod latency;
pub mod system;

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

pub use command_log::{CommandLog, LogKind};
use config::Config;
pub use gauges::{Gauges, Peak};
pub use histogram::{Distribution, Histogram};
pub use latency::{EventHistory, LatencyMonitor, Sample};
use parking_lot::Mutex;
use spec::Flags;

use crate::dispatch::{Call, Route};
use crate::shared::Shared;
use crate::stats::{CommandStats, Ticker};

pub struct Observer {
    pub triggers: Triggers,
    logs: [Mutex<CommandLog>; 3],
    pub latency: Mutex<LatencyMonitor>,
    pub gauges: Gauges,
}

/// What every command is compared with. Only CONFIG SET writes this cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct Triggers {
    /// A quicker command interests neither the slow log nor the latency monitor.
    ticks: AtomicU64,
    /// A request and a reply up to this size interest no log.
    bytes: AtomicUsize,
    keeps_histograms: AtomicBool,
}

impl Observer {
    pub fn new(config: &Config, ticker: &Ticker, now: i64) -> Self {
        let observer = Self {
            triggers: Triggers::default(),
            logs: Default::default(),
            latency: Mutex::default(),
            gauges: Gauges::new(now),
        };
        observer.reconfigure(config, ticker);
        observer
    }

    pub fn reconfigure(&self, config: &Config, ticker: &Ticker) {
        let monitored = Some(config.latency_monitor_threshold.saturating_mul(1000))
            .filter(|&micros| micros > 0);
        let micros = [LogKind::Slow.threshold(config), monitored].into_iter().flatten().min();
        let sizes = [LogKind::LargeRequest, LogKind::LargeReply].map(|kind| kind.threshold(config));
        let bytes = sizes.into_iter().flatten().min().and_then(|bytes| bytes.try_into().ok());
        self.triggers
            .ticks
            .store(micros.map_or(u64::MAX, |micros| ticker.ticks_in_micros(micros)), Relaxed);
        self.triggers.bytes.store(bytes.unwrap_or(usize::MAX), Relaxed);
        self.triggers.keeps_histograms.store(config.latency_tracking, Relaxed);
    }

    pub fn log(&self, kind: LogKind) -> &Mutex<CommandLog> {
        &self.logs[kind as usize]
    }
}

impl Shared {
    /// Tells the latency monitor of something that held clients up.
    pub fn note_latency(&self, config: &Config, event: &'static str, ticks: u64) {
        let millis = self.ticker.nanos(ticks) / 1_000_000;
        if (1..=millis).contains(&config.latency_monitor_threshold) {
            let at = self.keyspace.clock().unix_ms() / 1000;
            self.observer.latency.lock().add(event, Sample { at, millis });
        }
    }
}

impl Call<'_> {
    /// Notes how long a command took.
    #[inline(always)]
    pub fn observe_time(&self, route: &Route, stats: &CommandStats, args: &[&[u8]], ticks: u64) {
        let triggers = &self.shared().observer.triggers;
        if triggers.keeps_histograms.load(Relaxed) {
            stats.histogram.add(ticks);
        }
        if ticks >= triggers.ticks.load(Relaxed) {
            self.observe_slow(route, args, ticks);
        }
    }

    #[cold]
    fn observe_slow(&self, route: &Route, args: &[&[u8]], ticks: u64) {
        let (shared, config) = (self.shared(), self.worker.db.config());
        let event = if route.flags.contains(Flags::FAST) { "fast-command" } else { "command" };
        shared.note_latency(config, event, ticks);
        if !route.flags.contains(Flags::SKIP_SLOWLOG) {
            self.log_command(LogKind::Slow, route, args, shared.ticker.nanos(ticks) / 1000);
        }
    }

    /// Notes the sizes on the wire of a request and of its reply.
    #[inline(always)]
    pub fn observe_sizes(
        &self,
        route: Option<&Route>,
        args: &[&[u8]],
        request: usize,
        reply: usize,
    ) {
        if request.max(reply) > self.shared().observer.triggers.bytes.load(Relaxed)
            && let Some(route) = route
        {
            self.log_command(LogKind::LargeRequest, route, args, request as u64);
            self.log_command(LogKind::LargeReply, route, args, reply as u64);
        }
    }

    #[cold]
    fn log_command(&self, kind: LogKind, route: &Route, args: &[&[u8]], measure: u64) {
        let (shared, config) = (self.shared(), self.worker.db.config());
        if kind.admits(config, measure) {
            let args = crate::security::redact(route.id, args);
            let at = shared.keyspace.clock().unix_ms() / 1000;
            let entry =
                command_log::Entry::new(config, &self.conn.client, route.id, &args, at, measure);
            shared.observer.log(kind).lock().add(entry, kind.capacity(config));
        }
    }
}
