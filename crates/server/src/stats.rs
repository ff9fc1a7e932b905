//! What each worker counts. INFO adds the workers up.

use std::collections::BTreeMap;

use keyspace::Counter;
use parking_lot::Mutex;
use spec::CommandId;

use crate::observe::{Distribution, Histogram, LogKind};
use crate::shared::Shared;

/// Scripts can invent error codes, so only this many are told apart.
const MAX_ERROR_CODES: usize = 128;

/// The CPU's own counter, which is cheap enough to read after every command.
#[derive(Clone, Default)]
pub struct Ticker(quanta::Clock);

impl Ticker {
    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.0.raw()
    }

    #[inline]
    pub fn nanos(&self, ticks: u64) -> u64 {
        self.0.delta_as_nanos(0, ticks)
    }

    pub fn ticks_in_micros(&self, micros: u64) -> u64 {
        const SAMPLE: u64 = 1 << 30;
        let ticks = u128::from(micros) * 1000 * u128::from(SAMPLE) / u128::from(self.nanos(SAMPLE));
        ticks.try_into().unwrap_or(u64::MAX)
    }
}

#[derive(Default)]
pub struct WorkerStats {
    /// By command id.
    pub commands: Box<[CommandStats]>,
    pub connections_received: Counter,
    pub connections_rejected: Counter,
    pub input_bytes: Counter,
    pub output_bytes: Counter,
    pub replication_bytes: Counter,
    pub reads: Counter,
    pub writes: Counter,
    pub query_limit_disconnections: Counter,
    pub output_limit_disconnections: Counter,
    pub evicted_clients: Counter,
    pub evicted_scripts: Counter,
    pub error_replies: Counter,
    pub error_codes: Mutex<BTreeMap<Vec<u8>, u64>>,
}

#[derive(Default)]
#[repr(align(64))]
pub struct CommandStats {
    pub calls: Counter,
    pub ticks: Counter,
    pub rejected: Counter,
    pub failed: Counter,
    pub histogram: Histogram,
}

impl WorkerStats {
    pub fn new() -> Self {
        let commands = (0..spec::count()).map(|_| CommandStats::default()).collect();
        Self { commands, ..Self::default() }
    }

    fn reset(&self) {
        let counters = [
            &self.connections_received,
            &self.connections_rejected,
            &self.input_bytes,
            &self.output_bytes,
            &self.replication_bytes,
            &self.reads,
            &self.writes,
            &self.query_limit_disconnections,
            &self.output_limit_disconnections,
            &self.evicted_clients,
            &self.evicted_scripts,
            &self.error_replies,
        ];
        counters.into_iter().for_each(Counter::reset);
        for CommandStats { calls, ticks, rejected, failed, histogram } in &self.commands {
            [calls, ticks, rejected, failed].into_iter().for_each(Counter::reset);
            histogram.reset();
        }
        self.error_codes.lock().clear();
    }

    pub fn count_error(&self, message: &[u8]) {
        self.error_replies.add(1);
        let code = message.split(|&byte| byte == b' ').next().filter(|code| code.len() < 32);
        let code = code.filter(|code| code.len() < message.len()).unwrap_or(b"ERR");
        let mut codes = self.error_codes.lock();
        if let Some(count) = codes.get_mut(code) {
            *count += 1;
        } else if codes.len() < MAX_ERROR_CODES {
            codes.insert(code.to_vec(), 1);
        }
    }
}

impl Shared {
    /// Each worker's, and those of the commands that came from a primary.
    fn all_stats(&self) -> impl Iterator<Item = &WorkerStats> {
        self.workers.iter().map(|worker| &*worker.stats).chain([&*self.replication.applier_stats])
    }

    /// One counter, summed over all workers.
    pub fn total(&self, pick: impl Fn(&WorkerStats) -> &Counter) -> u64 {
        self.all_stats().map(|stats| pick(stats).get()).sum()
    }

    pub fn commands_processed(&self) -> u64 {
        let commands = self.all_stats().flat_map(|stats| &stats.commands);
        commands.map(|command| command.calls.get()).sum()
    }

    /// How long a command's calls took, if it has had any.
    pub fn distribution(&self, id: CommandId) -> Option<Distribution> {
        Distribution::of(
            self.workers.iter().map(|worker| &worker.stats.commands[id.index()].histogram),
        )
    }

    /// CONFIG RESETSTAT.
    pub fn reset_stats(&self) {
        self.all_stats().for_each(WorkerStats::reset);
        self.replication.stats.reset();
        self.keyspace.reset_counters();
        self.acl_log.lock().reset_totals();
        self.observer.gauges.reset();
        self.observer.log(LogKind::Slow).lock().reset_totals();
    }
}
