//! A file that is replaced whole, and takes time to reach the disk.

use std::time::Duration;

use topology::Moment;

/// `Receipt` comes back when a write is durable.
pub struct Disk<T, Receipt = ()> {
    durable: T,
    in_flight: Option<(Moment, T, Receipt)>,
}

impl<T, Receipt> Disk<T, Receipt> {
    pub fn holding(durable: T) -> Self {
        Self { durable, in_flight: None }
    }

    pub fn read(&self) -> &T {
        &self.durable
    }

    pub fn is_busy(&self) -> bool {
        self.in_flight.is_some()
    }

    pub fn write(&mut self, value: T, receipt: Receipt, now: Moment, rng: &mut fastrand::Rng) {
        let longest = if rng.u8(..20) == 0 { 400 } else { 15 };
        self.in_flight = Some((now + Duration::from_millis(rng.u64(1..longest)), value, receipt));
    }

    pub fn completed(&mut self, now: Moment) -> Option<Receipt> {
        let (_, value, receipt) = self.in_flight.take_if(|(due, ..)| *due <= now)?;
        self.durable = value;
        Some(receipt)
    }

    /// A write in flight may or may not have landed.
    pub fn crash(&mut self, rng: &mut fastrand::Rng) {
        if let Some((_, value, _)) = self.in_flight.take().filter(|_| rng.bool()) {
            self.durable = value;
        }
    }
}
