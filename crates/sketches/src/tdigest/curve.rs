//! What a t-digest says of its observations: a rising line of value against rank.
//!
//! A centroid is a point at the middle of its ranks. A single observation is known exactly, so it
//! is a level step one rank long. A digest of few observations therefore gives exact answers.

use super::{Centroid, between};

#[derive(Clone)]
pub struct Curve {
    centroids: Vec<Centroid>,
    /// Neither coordinate ever falls. The first is the minimum, and the last the maximum.
    points: Vec<Point>,
}

#[derive(Clone, Copy)]
struct Point {
    rank: f64,
    value: f64,
}

impl Curve {
    pub(super) fn new(centroids: Vec<Centroid>, (min, max): (f64, f64)) -> Self {
        let (mut points, mut rank) = (vec![Point { rank: 0.0, value: min }], 0.0);
        for &Centroid { mean: value, weight } in &centroids {
            let end = rank + weight as f64;
            match weight {
                1 => points.extend([Point { rank, value }, Point { rank: end, value }]),
                _ => points.push(Point { rank: rank.midpoint(end), value }),
            }
            rank = end;
        }
        points.push(Point { rank, value: max });
        Self { centroids, points }
    }

    /// The value that this fraction of the observations lie below.
    pub fn quantile(&self, fraction: f64) -> f64 {
        self.value_at(fraction * self.last().rank)
    }

    /// Ranks count from zero, and the two extreme ones are exact.
    pub fn value_at(&self, rank: f64) -> f64 {
        if rank < 1.0 {
            return self.points[0].value;
        }
        let next = self.points.partition_point(|point| point.rank <= rank);
        match self.points.get(next - 1..=next) {
            Some([low, high]) if rank < self.last().rank - 1.0 => {
                between(low.value, high.value, (rank - low.rank) / (high.rank - low.rank))
            }
            _ => self.last().value,
        }
    }

    /// The number of observations below `value`, and half of those equal to it.
    pub fn rank_of(&self, value: f64) -> f64 {
        let first_equal = self.points.partition_point(|point| point.value < value);
        let first_above = self.points.partition_point(|point| point.value <= value);
        if first_equal < first_above {
            return self.points[first_equal].rank.midpoint(self.points[first_above - 1].rank);
        }
        let Some(low) = first_above.checked_sub(1).map(|at| self.points[at]) else { return 0.0 };
        let Some(high) = self.points.get(first_above) else { return low.rank };
        let scale = if (high.value - low.value).is_finite() { 1.0 } else { 0.5 };
        let past = |value: f64| value * scale - low.value * scale;
        between(low.rank, high.rank, past(value) / past(high.value))
    }

    /// The mean of the observations between two quantiles, of which `low` is the lower.
    pub fn trimmed_mean(&self, low: f64, high: f64) -> f64 {
        let total = self.last().rank;
        let start = (low * total).floor().min(total - 1.0);
        let end = (high * total).ceil().max(start + 1.0);
        let sum_divided_by = |divisor: f64| {
            let terms = self.centroids.iter().scan(0.0, |rank: &mut f64, centroid| {
                let from = std::mem::replace(rank, *rank + centroid.weight as f64);
                Some(centroid.mean * ((rank.min(end) - from.max(start)).max(0.0) / divisor))
            });
            terms.sum::<f64>()
        };
        // Dividing last is exact for small integers, but the sum may overflow.
        let mean = sum_divided_by(1.0) / (end - start);
        if mean.is_finite() { mean } else { sum_divided_by(end - start) }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&self.centroids[..]) + size_of::<Point>() * self.points.capacity()
    }

    fn last(&self) -> Point {
        self.points[self.points.len() - 1]
    }
}
