//! Writers only copy a few values aside. Another thread trains a dictionary on those.
//!
//! Data changes, so new samples are taken now and then. A dictionary replaces the last only if it
//! does clearly better on samples that it was not trained on, and each that fails doubles the wait.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::dictionaries::{self, Dictionary};

const DICTIONARY_BYTES: usize = 64 << 10;
/// Either of these is enough to train on.
const SAMPLE_BYTES: usize = 2 << 20;
const SAMPLE_COUNT: usize = 4096;
/// How much of one value is kept.
const MAX_SAMPLE: usize = 4096;
/// One sample in this many is kept for the comparison.
const HELD_OUT: usize = 8;
/// In bytes of values.
const FIRST_WAIT: i64 = 16 << 20;
const LONGEST_WAIT: i64 = 4 << 30;

/// Bytes of values to let pass before the next sample.
static TO_PASS: AtomicI64 = AtomicI64::new(0);
static NEXT_WAIT: AtomicI64 = AtomicI64::new(FIRST_WAIT);
static GATHERED: Mutex<Samples> = Mutex::new(Samples::NONE);

pub struct Samples {
    values: Vec<Vec<u8>>,
    bytes: usize,
}

pub fn offer(value: &[u8]) {
    if TO_PASS.fetch_sub(value.len() as i64, Relaxed) <= 0
        && let Some(mut samples) = GATHERED.try_lock()
        && !samples.are_enough()
    {
        let sample = &value[..value.len().min(MAX_SAMPLE)];
        samples.bytes += sample.len();
        samples.values.push(sample.to_vec());
    }
}

impl Samples {
    const NONE: Self = Self { values: Vec::new(), bytes: 0 };

    /// Those that have gathered, once they are enough. No more gather until they have been used.
    pub fn take() -> Option<Self> {
        let mut gathered = GATHERED.lock();
        gathered.are_enough().then(|| {
            TO_PASS.store(i64::MAX, Relaxed);
            std::mem::replace(&mut *gathered, Self::NONE)
        })
    }

    /// Takes some tenths of a second.
    pub fn train(self) {
        let wait = match self.adopt_if_better() {
            Some(()) => FIRST_WAIT,
            None => LONGEST_WAIT.min(2 * NEXT_WAIT.load(Relaxed)),
        };
        NEXT_WAIT.store(wait, Relaxed);
        TO_PASS.store(wait, Relaxed);
    }

    fn are_enough(&self) -> bool {
        self.bytes >= SAMPLE_BYTES || self.values.len() >= SAMPLE_COUNT
    }

    fn adopt_if_better(mut self) -> Option<()> {
        let held_out = Vec::from_iter(self.values.iter_mut().step_by(HELD_OUT).map(std::mem::take));
        self.values.retain(|value| !value.is_empty());
        let size = DICTIONARY_BYTES.min(self.bytes / 16);
        let bytes = zstd::dict::from_samples(&self.values, size).ok()?;
        let candidate = Dictionary::candidate(&bytes)?;
        let size_with = |dictionary: Option<&Dictionary>| -> usize {
            held_out.iter().map(|value| crate::pack(value, dictionary).len().min(value.len())).sum()
        };
        let before = size_with(dictionaries::newest().as_deref());
        (size_with(Some(&candidate)) < before - before / 10).then(|| candidate.adopt(&bytes))
    }
}
