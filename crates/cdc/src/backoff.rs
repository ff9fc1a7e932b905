//! The wait between attempts.

use std::time::Duration;

use crate::stats::Stats;

const FIRST: Duration = Duration::from_millis(20);
const LONGEST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Backoff(Duration);

impl Backoff {
    /// Reports the error, and waits twice as long as last time.
    pub async fn after(&mut self, error: &anyhow::Error, stats: &Stats) {
        stats.errors.add(1);
        stats.warn(&format!("{error:#}; retrying"));
        self.0 = (self.0 * 2).clamp(FIRST, LONGEST);
        tokio::time::sleep(self.0).await;
    }
}
