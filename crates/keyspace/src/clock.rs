//! The time that deadlines are measured by.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The system's clock, or one that a test moves by hand.
#[derive(Clone, Debug, Default)]
pub struct Clock(Option<Arc<AtomicI64>>);

impl Clock {
    pub fn system() -> Self {
        Self(None)
    }

    pub fn manual(unix_ms: i64) -> Self {
        Self(Some(Arc::new(AtomicI64::new(unix_ms * 1000))))
    }

    pub fn is_manual(&self) -> bool {
        self.0.is_some()
    }

    /// # Panics
    /// If this is the system's clock.
    pub fn advance(&self, step: Duration) {
        let micros = self.0.as_ref().expect("only a manual clock can be moved");
        micros.fetch_add(step.as_micros() as i64, SeqCst);
    }

    #[inline]
    pub fn unix_micros(&self) -> i64 {
        match &self.0 {
            Some(micros) => micros.load(SeqCst),
            None => {
                let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                since.as_secs() as i64 * 1_000_000 + i64::from(since.subsec_micros())
            }
        }
    }

    #[inline]
    pub fn unix_ms(&self) -> i64 {
        self.unix_micros() / 1000
    }
}
