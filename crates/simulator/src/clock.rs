//! One host's clock.

use topology::Moment;

/// Far enough from zero that a clock can jump back.
const ORIGIN_MS: u64 = 1 << 32;

#[derive(Clone, Copy, Default)]
pub struct Clock {
    ahead_ms: i64,
}

impl Clock {
    pub fn read(self, true_time: Moment) -> Moment {
        Moment::from_millis(
            (ORIGIN_MS + true_time.as_millis()).saturating_add_signed(self.ahead_ms),
        )
    }

    pub fn jump(&mut self, by_ms: i64) {
        self.ahead_ms += by_ms;
    }
}
