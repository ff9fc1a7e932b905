//! Places on the earth, kept in a sorted set whose scores are 52-bit geohashes.
//!
//! The arithmetic follows Redis operation by operation, so that scores, distances and the order of
//! unsorted results are the same.

mod cell;
mod search;
mod shape;

pub use search::{Hit, search};
pub use shape::Shape;

use cell::{Cell, FINEST, Grid};

const EARTH_RADIUS_METERS: f64 = 6_372_797.560_856;
const MAX_LONGITUDE: f64 = 180.0;
/// Where the square Mercator map ends.
const MAX_LATITUDE: f64 = 85.051_128_78;

/// In degrees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    pub fn is_on_map(self) -> bool {
        self.longitude.abs() <= MAX_LONGITUDE && self.latitude.abs() <= MAX_LATITUDE
    }

    pub fn to_score(self) -> f64 {
        Cell::around(self, FINEST, Grid::MERCATOR).bits() as f64
    }

    /// The middle of the cell that a score names. Any score gives some point on the map.
    #[inline]
    pub fn from_score(score: f64) -> Self {
        let bounds = Cell::of_score(score).bounds();
        let middle = |low: f64, high: f64, limit: f64| ((low + high) / 2.0).clamp(-limit, limit);
        Self {
            longitude: middle(bounds.west, bounds.east, MAX_LONGITUDE),
            latitude: middle(bounds.south, bounds.north, MAX_LATITUDE),
        }
    }

    /// The standard geohash. A score has bits for only ten of its eleven characters.
    pub fn geohash(self) -> [u8; 11] {
        const ALPHABET: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let bits = Cell::around(self, FINEST, Grid::STANDARD).bits();
        std::array::from_fn(|nth| match nth {
            10 => b'0',
            _ => ALPHABET[(bits >> (47 - 5 * nth)) as usize % 32],
        })
    }

    /// In meters along a great circle.
    pub fn distance_to(self, other: Self) -> f64 {
        Origin::new(self).distance_to(other)
    }
}

/// A point from which many distances are measured.
#[derive(Clone, Copy)]
struct Origin {
    point: Point,
    latitude_cosine: f64,
}

impl Origin {
    fn new(point: Point) -> Self {
        Self { point, latitude_cosine: point.latitude.to_radians().cos() }
    }

    /// The haversine formula.
    #[inline]
    fn distance_to(self, other: Point) -> f64 {
        let half_sine = |from: f64, to: f64| ((to.to_radians() - from.to_radians()) / 2.0).sin();
        let across = half_sine(self.point.longitude, other.longitude);
        if across == 0.0 {
            return self.distance_along_meridian(other);
        }
        let along = half_sine(self.point.latitude, other.latitude);
        let cosines = self.latitude_cosine * other.latitude.to_radians().cos();
        let haversine = along * along + cosines * across * across;
        2.0 * EARTH_RADIUS_METERS * haversine.sqrt().min(1.0).asin()
    }

    #[inline]
    fn distance_along_meridian(self, other: Point) -> f64 {
        EARTH_RADIUS_METERS * (other.latitude.to_radians() - self.point.latitude.to_radians()).abs()
    }
}

/// In degrees. Around a shape, they may reach off the map.
#[derive(Clone, Copy, Debug)]
struct Bounds {
    west: f64,
    east: f64,
    south: f64,
    north: f64,
}
