//! Decides how many completions are worth waking for.
//!
//! A loop that keeps up with many clients would sleep and wake for nearly every request, and that
//! costs about as much as the request. So, like a network card that moderates its interrupts, it
//! waits briefly for several. It does so only while many connections are taking turns, so that
//! most of them can go on while a few wait; a handful of clients is always answered at once.

use std::time::Duration;

use crate::id::ConnId;

/// The most that gathering delays a request.
pub(super) const LONGEST_GATHER: Duration = Duration::from_micros(100);
/// The crowd is counted afresh after this many receives.
const WINDOW: u32 = 64;
const SMALLEST_CROWD: u32 = 24;
/// A wait is for this fraction of the crowd.
const CROWD_DIVISOR: u32 = 4;
/// A wait that gathers fewer shows that requests are too rare to wait for.
const SMALLEST_YIELD: usize = 3;

#[derive(Default)]
pub(super) struct Pacer {
    /// A bit for each connection heard in this window, by its index modulo 64.
    heard: u64,
    receives: u32,
    batch: Option<u32>,
}

impl Pacer {
    #[inline]
    pub fn note_receive(&mut self, conn: ConnId) {
        self.heard |= 1 << (conn.index % u64::BITS);
        self.receives += 1;
        if self.receives == WINDOW {
            let crowd = self.heard.count_ones();
            let batch = (crowd >= SMALLEST_CROWD).then_some(crowd / CROWD_DIVISOR);
            *self = Self { batch, ..Self::default() };
        }
    }

    /// How many completions the next wait should gather, if more than the first.
    pub fn batch(&self) -> Option<u32> {
        self.batch
    }

    pub fn note_gathered(&mut self, count: usize) {
        if count < SMALLEST_YIELD {
            self.batch = None;
        }
    }
}
