//! What each worker counts. INFO adds the workers up.

use std::collections::BTreeMap;

use keyspace::Counter;
use parking_lot::Mutex;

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

pub struct WorkerStats {
    /// By command id.
    pub commands: Box<[CommandStats]>,
    pub connections_received: Counter,
    pub connections_rejected: Counter,
    pub input_bytes: Counter,
    pub output_bytes: Counter,
    pub reads: Counter,
    pub writes: Counter,
    pub query_limit_disconnections: Counter,
    pub output_limit_disconnections: Counter,
    pub evicted_clients: Counter,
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
}

impl Default for WorkerStats {
    fn default() -> Self {
        Self {
            commands: (0..spec::count()).map(|_| CommandStats::default()).collect(),
            connections_received: Counter::default(),
            connections_rejected: Counter::default(),
            input_bytes: Counter::default(),
            output_bytes: Counter::default(),
            reads: Counter::default(),
            writes: Counter::default(),
            query_limit_disconnections: Counter::default(),
            output_limit_disconnections: Counter::default(),
            evicted_clients: Counter::default(),
            error_replies: Counter::default(),
            error_codes: Mutex::default(),
        }
    }
}

impl WorkerStats {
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
