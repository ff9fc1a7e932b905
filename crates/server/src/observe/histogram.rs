//! How long each command takes. A library's histogram would need a lock, since one worker writes it
//! while another reads it.

use std::sync::OnceLock;

use keyspace::Counter;

/// Each doubling is split into 2^4 buckets, so a reading is at most 6% too high.
const PRECISION: u32 = 4;
/// Longer times, of many minutes, count as this.
const MAX_TICKS: u64 = (1 << 42) - 1;
const BUCKETS: usize = bucket_of(MAX_TICKS) + 1;

#[inline(always)]
const fn bucket_of(ticks: u64) -> usize {
    let shift = (ticks | 1 << PRECISION).ilog2() - PRECISION;
    (((shift as u64) << PRECISION) + (ticks >> shift)) as usize
}

fn highest_in(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION).saturating_sub(1);
    (((bucket - (shift << PRECISION)) as u64 + 1) << shift) - 1
}

/// One worker's times for one command. It takes no memory until the command is first run.
#[derive(Default)]
pub struct Histogram(OnceLock<Box<[Counter; BUCKETS]>>);

impl Histogram {
    #[inline(always)]
    pub fn add(&self, ticks: u64) {
        self.0.get_or_init(empty_buckets)[bucket_of(ticks.min(MAX_TICKS))].add(1);
    }

    pub fn reset(&self) {
        self.buckets().iter().for_each(Counter::reset);
    }

    fn buckets(&self) -> &[Counter] {
        self.0.get().map_or(&[], |buckets| &buckets[..])
    }
}

#[cold]
fn empty_buckets() -> Box<[Counter; BUCKETS]> {
    Box::new(std::array::from_fn(|_| Counter::default()))
}

/// Several histograms added up: pairs of a time in ticks and how many calls took at most that.
pub struct Distribution(Vec<(u64, u64)>);

impl Distribution {
    /// Nothing if there were no calls.
    pub fn of<'a>(histograms: impl Iterator<Item = &'a Histogram>) -> Option<Self> {
        let used = Vec::from_iter(
            histograms.map(Histogram::buckets).filter(|buckets| !buckets.is_empty()),
        );
        let (mut steps, mut calls) = (Vec::new(), 0);
        for bucket in 0..used.first()?.len() {
            let count: u64 = used.iter().map(|buckets| buckets[bucket].get()).sum();
            calls += count;
            steps.extend((count > 0).then(|| (highest_in(bucket), calls)));
        }
        (calls > 0).then_some(Self(steps))
    }

    pub fn steps(&self) -> &[(u64, u64)] {
        &self.0
    }

    pub fn calls(&self) -> u64 {
        self.0.last().map_or(0, |&(_, calls)| calls)
    }

    pub fn ticks_at(&self, percentile: f64) -> u64 {
        let rank = ((self.calls() as f64 * percentile / 100.0).round() as u64).min(self.calls());
        self.0.iter().find(|&&(_, calls)| calls >= rank).map_or(0, |&(ticks, _)| ticks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_tile_the_range_closely() {
        for bucket in 0..BUCKETS - 1 {
            let highest = highest_in(bucket);
            assert_eq!((bucket_of(highest), bucket_of(highest + 1)), (bucket, bucket + 1));
            assert!(highest_in(bucket + 1) - highest <= 1 + highest / 16);
        }
    }

    #[test]
    fn percentiles_cover_every_worker() {
        let workers: [Histogram; 3] = Default::default();
        (0..98).for_each(|_| workers[0].add(10));
        workers[2].add(1000);
        workers[2].add(u64::MAX);
        let all = Distribution::of(workers.iter()).unwrap();
        assert_eq!([0.0, 50.0, 99.0, 100.0].map(|at| all.ticks_at(at)), [10, 10, 1023, MAX_TICKS]);
    }
}
