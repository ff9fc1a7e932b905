//! How a primary knows, without asking for each read, that no successor has answered a write.
//!
//! Under `min-replicas-to-ack`, a successor is promoted only after it has stopped a node of every
//! set that could acknowledge. So if something that was logged after an instant is acknowledged, no
//! successor had been promoted at that instant. A successor in turn answers no write in its first
//! [`Tenure::SPAN`]. This needs the two machines' clocks to run at nearly one rate, but not to agree.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const SPAN_MICROS: u64 = Tenure::SPAN.as_micros() as u64;

pub struct Tenure {
    /// Times are microseconds since this. The time of day could be set back.
    origin: Instant,
    sure_until: AtomicU64,
    probe: Mutex<Option<Probe>>,
}

/// An instant, and where the log ended just after it.
struct Probe {
    at: u64,
    log_end: u64,
}

impl Default for Tenure {
    fn default() -> Self {
        Self { origin: Instant::now(), sure_until: AtomicU64::new(0), probe: Mutex::default() }
    }
}

impl Tenure {
    pub const SPAN: Duration = Duration::from_millis(40);

    /// Whether the caller must log something, so that its answer waits for the replicas. One caller
    /// does so early, which spares the others.
    pub fn needs_proof(&self, log_end: impl FnOnce() -> u64) -> bool {
        let (now, sure_until) =
            (self.origin.elapsed().as_micros() as u64, self.sure_until.load(SeqCst));
        if now + SPAN_MICROS / 2 < sure_until {
            return false;
        }
        let log_end = log_end();
        let mut probe = self.probe.lock();
        let is_first = probe.is_none();
        probe.get_or_insert(Probe { at: now, log_end });
        is_first || now >= sure_until
    }

    /// Enough replicas have the log up to here.
    pub fn note_acknowledged(&self, offset: u64) {
        if let Some(probe) = self.probe.lock().take_if(|probe| offset > probe.log_end) {
            self.sure_until.fetch_max(probe.at + SPAN_MICROS, SeqCst);
        }
    }
}
