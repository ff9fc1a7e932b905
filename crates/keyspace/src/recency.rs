//! How lately or how often each key was used, in the 16 spare bits of its table word.
//!
//! Stamps count from a base time that their table keeps. When the clock runs past the range, the
//! base moves up and the table's stamps are rewritten, which touches no entry. So stamps never
//! wrap: idle times are exact for half an hour at least, and to a quarter of a percent for two years.
//! They stop growing at 776 days, where a stamp's steps become longer than the base's.

use std::cell::Cell;

use collections::{Entry, KeyTable};
use config::{Config, MaxmemoryPolicy};

use crate::Usage;

/// Stamps from here up are seconds after the base. Those below are ages before it.
const SPAN: u32 = 1 << 15;
/// A new key's counter, so that it is not the first to go.
const FIRST_COUNT: u32 = 5;

/// The meaning of stamps under the current policy, and the time in their unit.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moment {
    /// Seconds; or, when counting uses, periods of `lfu-decay-time`.
    time: u32,
    epoch: Epoch,
    log_factor: u32,
    /// Reads leave stamps alone, as the LRM policies ask.
    pub writes_only: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Epoch {
    base: u32,
    counts_uses: bool,
}

impl Moment {
    pub fn new(config: &Config, unix_ms: i64) -> Self {
        use MaxmemoryPolicy::*;
        let policy = config.maxmemory_policy;
        let counts_uses = matches!(policy, AllkeysLfu | VolatileLfu);
        let seconds = (unix_ms / 1000) as u32;
        let (time, span) = match counts_uses {
            true => ((seconds / 60).checked_div(config.lfu_decay_time).unwrap_or(0), 256),
            false => (seconds, SPAN),
        };
        Self {
            time,
            epoch: Epoch { base: time & !(span - 1), counts_uses },
            log_factor: config.lfu_log_factor,
            writes_only: matches!(policy, AllkeysLrm | VolatileLrm),
        }
    }

    pub fn counts_uses(self) -> bool {
        self.epoch.counts_uses
    }

    /// The stamp of a key that is created now.
    #[inline]
    pub fn first_stamp(self) -> u16 {
        self.stamp(if self.counts_uses() { FIRST_COUNT } else { 0 })
    }

    /// The stamp for a count of uses, or for seconds of idleness.
    #[inline]
    pub fn stamp(self, measure: u32) -> u16 {
        let since_base = self.time - self.epoch.base;
        if self.counts_uses() {
            return (since_base << 8 | measure.min(255)) as u16;
        }
        match since_base.checked_sub(measure) {
            Some(after) => (SPAN + after) as u16,
            None => (SPAN - 1 - shorten(measure - since_base - 1)) as u16,
        }
    }

    /// The reverse of [`Moment::stamp`], with counts decayed to now.
    #[inline]
    pub fn measure(self, stamp: u16) -> u32 {
        let (stamp, base) = (u32::from(stamp), self.epoch.base);
        if self.counts_uses() {
            (stamp & 255).saturating_sub(self.time.saturating_sub(base + (stamp >> 8)))
        } else if stamp >= SPAN {
            self.time.saturating_sub(base + (stamp - SPAN))
        } else {
            self.time
                .saturating_sub(base)
                .saturating_add(1)
                .saturating_add(lengthen(SPAN - 1 - stamp))
        }
    }

    #[inline]
    pub fn usage(self, entry: &Entry) -> Usage {
        let measure = self.measure(entry.stamp());
        if self.counts_uses() { Usage::Frequency(measure) } else { Usage::IdleSeconds(measure) }
    }

    /// Nothing if the policy keeps the other kind of figure.
    #[inline]
    pub fn stamp_of(self, usage: Usage) -> Option<u16> {
        match (usage, self.counts_uses()) {
            (Usage::IdleSeconds(measure), false) | (Usage::Frequency(measure), true) => {
                Some(self.stamp(measure))
            }
            _ => None,
        }
    }

    /// Records a use. `random` is asked only when uses are counted.
    #[inline(always)]
    pub fn touch(self, entry: &Entry, random: impl FnOnce() -> u32) {
        let stamp = match self.counts_uses() {
            false => self.stamp(0),
            true => {
                // The counter is logarithmic: the higher it is, the less likely it is to rise.
                let count = self.measure(entry.stamp());
                let odds =
                    u64::from(count.saturating_sub(FIRST_COUNT)) * u64::from(self.log_factor);
                let rises = u64::from(random()).saturating_mul(odds + 1) >> 32 == 0;
                self.stamp(count + u32::from(rises))
            }
        };
        if stamp != entry.stamp() {
            entry.set_stamp(stamp);
        }
    }
}

/// An age as a float with ten bits of mantissa.
fn shorten(age: u32) -> u32 {
    let exponent = (age | 1024).ilog2() - 10;
    (exponent << 10) + (age >> exponent)
}

fn lengthen(code: u32) -> u32 {
    let exponent = (code >> 10).saturating_sub(1);
    u32::try_from(u64::from(code - (exponent << 10)) << exponent).unwrap_or(u32::MAX)
}

/// What one table's stamps count from.
#[derive(Default)]
pub(crate) struct Recency(Cell<Epoch>);

impl Recency {
    /// Makes the table's stamps readable and writable, and returns the moment to do so with.
    #[inline(always)]
    pub fn align(&self, table: &KeyTable, now: Moment) -> Moment {
        if self.0.get() == now.epoch { now } else { self.rebase(table, now) }
    }

    /// [`Recency::align`] and [`Moment::touch`], for a read.
    #[inline(always)]
    pub fn touch(
        &self,
        table: &KeyTable,
        now: &Moment,
        entry: &Entry,
        random: impl FnOnce() -> u32,
    ) {
        match self.0.get() == now.epoch {
            true => now.touch(entry, random),
            false => self.touch_after_rebase(table, now, entry, random()),
        }
    }

    #[cold]
    fn touch_after_rebase(&self, table: &KeyTable, now: &Moment, entry: &Entry, random: u32) {
        self.rebase(table, *now).touch(entry, || random);
    }

    #[cold]
    fn rebase(&self, table: &KeyTable, now: Moment) -> Moment {
        let epoch = self.0.get();
        let comparable = epoch.counts_uses == now.counts_uses();
        if comparable && epoch.base.checked_sub(now.time).is_some_and(|ahead| ahead <= 2) {
            // Another thread, whose clock was read a moment later, has moved the base already.
            return Moment { epoch, time: epoch.base, ..now };
        }
        let before = Moment { epoch, ..now };
        for entry in table.words() {
            entry.set_stamp(match comparable {
                true => now.stamp(before.measure(entry.stamp())),
                false => now.first_stamp(),
            });
        }
        self.0.set(now.epoch);
        now
    }
}
