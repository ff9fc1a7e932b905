//! A merging t-digest: observations gather in a buffer, and are then merged into centroids that
//! are small near the ends of the distribution and larger in its middle.

mod curve;

use std::f64::consts::PI;
use std::io;
use std::sync::OnceLock;

use collections::module::{Damaged, Field, Fields, Module, Sink};
pub use curve::Curve;

use crate::table::{self, TooLarge};

pub const MAX_COMPRESSION: usize = 100_000;
/// The most centroids that a union gathers before it merges them.
const MAX_UNMERGED: usize = 10 * MAX_COMPRESSION;
const MAX_OBSERVATIONS: u64 = i64::MAX as u64;

#[derive(Clone)]
pub struct TDigest {
    compression: usize,
    /// In the order of their means.
    centroids: Vec<Centroid>,
    buffer: Vec<f64>,
    observations: u64,
    /// The least and the greatest observation, or infinities the wrong way round.
    range: (f64, f64),
    compressions: u64,
    /// Queries work on a merged copy, for a query must not make a primary differ from its replicas.
    curve: OnceLock<Curve>,
}

#[derive(Clone, Copy)]
struct Centroid {
    mean: f64,
    weight: u64,
}

impl TDigest {
    /// `compression` is from one to [`MAX_COMPRESSION`].
    pub fn new(compression: usize) -> Self {
        let (centroids, buffer, curve) = Default::default();
        let range = (f64::INFINITY, f64::NEG_INFINITY);
        Self { compression, centroids, buffer, observations: 0, range, compressions: 0, curve }
    }

    /// The values are finite. Adds all of them or none.
    pub fn add(&mut self, values: &[f64]) -> Result<(), TooLarge> {
        self.total_with(values.len() as u64)?;
        self.curve.take();
        for &value in values {
            if self.centroids.len() + self.buffer.len() >= self.capacity() {
                self.compress();
            }
            self.buffer.push(value);
            self.observations += 1;
            self.widen((value, value));
        }
        Ok(())
    }

    /// A digest of all the sources' observations.
    pub fn union(compression: usize, sources: &[&Self]) -> Result<Self, TooLarge> {
        let mut union = Self::new(compression);
        for source in sources {
            union.observations = union.total_with(source.observations)?;
            union.centroids.extend(source.all_centroids());
            union.widen(source.range);
            // The same large source may be named any number of times.
            if union.centroids.len() > (64 * union.capacity()).min(MAX_UNMERGED) {
                union.compress();
            }
        }
        union.compress();
        Ok(union)
    }

    /// None while it is empty.
    pub fn curve(&self) -> Option<&Curve> {
        let range = self.range()?;
        Some(self.curve.get_or_init(|| Curve::new(self.merged(), range)))
    }

    /// The least and the greatest observation.
    pub fn range(&self) -> Option<(f64, f64)> {
        (self.observations > 0).then_some(self.range)
    }

    pub fn compression(&self) -> usize {
        self.compression
    }

    /// How many centroids and buffered observations it holds before it merges them.
    pub fn capacity(&self) -> usize {
        6 * self.compression + 10
    }

    pub fn centroid_count(&self) -> usize {
        self.centroids.len()
    }

    pub fn buffered(&self) -> usize {
        self.buffer.len()
    }

    pub fn observations(&self) -> u64 {
        self.observations
    }

    pub fn compressions(&self) -> u64 {
        self.compressions
    }

    fn total_with(&self, more: u64) -> Result<u64, TooLarge> {
        self.observations.checked_add(more).filter(|sum| *sum <= MAX_OBSERVATIONS).ok_or(TooLarge)
    }

    /// `f64::min` may pick either zero, and so differ between machines.
    fn widen(&mut self, (min, max): (f64, f64)) {
        self.range.0 = std::cmp::min_by(self.range.0, min, f64::total_cmp);
        self.range.1 = std::cmp::max_by(self.range.1, max, f64::total_cmp);
    }

    fn all_centroids(&self) -> impl Iterator<Item = Centroid> {
        let buffered = self.buffer.iter().map(|&mean| Centroid { mean, weight: 1 });
        self.centroids.iter().copied().chain(buffered)
    }

    fn compress(&mut self) {
        self.centroids = self.merged();
        self.buffer.clear();
        self.compressions = self.compressions.saturating_add(1);
    }

    /// A centroid at the quantile `q` may have `π √(q (1 − q)) / compression` of all the weight.
    /// That is the arcsine scale, which leaves one to two times `compression` centroids.
    fn merged(&self) -> Vec<Centroid> {
        let mut all = Vec::from_iter(self.all_centroids());
        all.sort_by(|a, b| a.mean.total_cmp(&b.mean));
        let (total, scale) = (self.observations, self.compression.pow(2) as f64 / (PI * PI));
        let mut below = 0;
        all.dedup_by(|next, current| {
            let weight = current.weight + next.weight;
            let room_at = |rank: u64| rank as f64 * (total - rank) as f64;
            let fits = weight as f64 * weight as f64 * scale
                <= room_at(below).min(room_at(below + weight));
            if fits {
                let share = next.weight as f64 / weight as f64;
                *current = Centroid { mean: between(current.mean, next.mean, share), weight };
            } else {
                below += current.weight;
            }
            fits
        });
        all.shrink_to_fit();
        all
    }
}

/// The point that is `share` of the way from `low` up to `high`, whose difference may overflow.
fn between(low: f64, high: f64, share: f64) -> f64 {
    (low * (1.0 - share) + high * share).clamp(low, high)
}

impl Module for TDigest {
    const TYPE_NAME: &'static str = "TDIS-TYPE";
    const SAVED_AS: (&'static str, u16) = ("larder-TD", 1);

    fn heap_bytes(&self) -> usize {
        let stored = size_of_val(&self.centroids[..]) + size_of::<f64>() * self.buffer.capacity();
        stored + self.curve.get().map_or(0, Curve::heap_bytes)
    }

    fn save(&self, out: Sink) -> io::Result<()> {
        let lens =
            [self.compression, self.centroids.len(), self.buffer.len()].map(|len| len as u64);
        let numbers = lens.into_iter().chain([self.compressions]).map(Field::Number);
        let centroids = self.centroids.iter();
        let centroids = centroids.flat_map(|it| [Field::Double(it.mean), Field::Number(it.weight)]);
        let doubles = self.buffer.iter().chain([&self.range.0, &self.range.1]);
        numbers.chain(centroids).chain(doubles.copied().map(Field::Double)).try_for_each(out)
    }

    fn load(_version: u16, input: &mut dyn Fields) -> Result<Self, Damaged> {
        const IMPOSSIBLE: Damaged = Damaged("its observations are impossible");
        let mut digest = Self::new(table::read_size(input, MAX_COMPRESSION)?);
        let (centroids, buffered) = (input.number()?, input.number()?);
        digest.compressions = input.number()?;
        for _ in 0..centroids {
            let centroid = Centroid { mean: input.double()?, weight: input.number()? };
            digest.observations = digest.total_with(centroid.weight)?;
            digest.centroids.push(centroid);
        }
        for _ in 0..buffered {
            digest.buffer.push(input.double()?);
        }
        digest.observations = digest.total_with(buffered)?;
        let (min, max) = (input.double()?, input.double()?);
        let is_possible = |it: Centroid| it.weight > 0 && (min..=max).contains(&it.mean);
        if !digest.all_centroids().all(is_possible) {
            return Err(IMPOSSIBLE);
        }
        if digest.observations > 0 {
            digest.range = Some((min, max))
                .filter(|_| min.is_finite() && max.is_finite())
                .ok_or(IMPOSSIBLE)?;
        }
        Ok(digest)
    }
}
