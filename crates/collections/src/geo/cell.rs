//! Cells of the grid. A cell's geohash interleaves the bits of its column and row, so everything
//! inside a cell has one interval of scores.

use super::{Bounds, MAX_LATITUDE, MAX_LONGITUDE, Point};
use crate::zset::{End, Interval};

/// The bits of each coordinate in a score.
pub const FINEST: u32 = 26;

/// How far north and south the rows reach.
#[derive(Clone, Copy)]
pub struct Grid(f64);

impl Grid {
    pub const MERCATOR: Self = Self(MAX_LATITUDE);
    pub const STANDARD: Self = Self(90.0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    column: u32,
    row: u32,
    /// The grid has 2^level columns and rows.
    level: u32,
}

impl Cell {
    pub fn around(point: Point, level: u32, grid: Grid) -> Self {
        let line = |degrees: f64, limit: f64| {
            ((degrees + limit) / (2.0 * limit) * f64::from(1u32 << level)) as u32
        };
        Self {
            column: line(point.longitude, MAX_LONGITUDE),
            row: line(point.latitude, grid.0),
            level,
        }
    }

    #[inline]
    pub fn of_score(score: f64) -> Self {
        // ZADD can store any score. These are the bits that Redis takes from it on x86.
        let bits = match score {
            ..0.0 => score as i64 as u64,
            _ if score >= u64::MAX as f64 => 0,
            _ => score as u64,
        };
        Self { column: gather(bits >> 1), row: gather(bits), level: FINEST }
    }

    pub fn bits(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }

    pub fn scores(self) -> Interval<f64> {
        let score = |bits: u64| (bits << (2 * (FINEST - self.level))) as f64;
        Interval {
            min: End::inclusive(score(self.bits())),
            max: End::exclusive(score(self.bits() + 1)),
        }
    }

    #[inline]
    pub fn bounds(self) -> Bounds {
        let share = 1.0 / f64::from(1u32 << self.level);
        let degrees = |line: u32, limit: f64| -limit + f64::from(line) * share * (2.0 * limit);
        Bounds {
            west: degrees(self.column, MAX_LONGITUDE),
            east: degrees(self.column.wrapping_add(1), MAX_LONGITUDE),
            south: degrees(self.row, MAX_LATITUDE),
            north: degrees(self.row.wrapping_add(1), MAX_LATITUDE),
        }
    }

    /// Steps wrap around the map's edges.
    pub fn neighbour(self, east: i32, north: i32) -> Self {
        // A place exactly on the northern or eastern edge is in a line beyond the grid's last.
        let step = |line: u32, by: i32| match by {
            0 => line,
            _ => line.wrapping_add_signed(by) % (1 << self.level),
        };
        Self { column: step(self.column, east), row: step(self.row, north), ..self }
    }

    /// In the order of their scores. A cell of the finest level has none.
    pub fn quarters(self) -> Option<[Self; 4]> {
        let quarter = |nth: u32| Self {
            column: self.column * 2 + nth / 2,
            row: self.row * 2 + nth % 2,
            level: self.level + 1,
        };
        (self.level < FINEST).then(|| [0, 1, 2, 3].map(quarter))
    }
}

/// The finest cells that some bounds touch, and a narrow rim. It wraps around the map's edges.
pub struct Window {
    columns: Lines,
    rows: Lines,
}

impl Window {
    pub fn over(bounds: Bounds) -> Self {
        Self {
            columns: Lines::over(bounds.west, bounds.east, MAX_LONGITUDE),
            rows: Lines::over(bounds.south, bounds.north, MAX_LATITUDE),
        }
    }

    /// `score` is that of some cell. One beyond the grid's last lines is not ruled out.
    #[inline]
    pub fn may_hold(&self, score: f64) -> bool {
        let bits = score as i64 as u64;
        (self.columns.hold(bits >> 1) & self.rows.hold(bits)) | (bits >> (2 * FINEST) != 0)
    }
}

/// A run of columns or rows. Its numbers are spread, as they are in a score: they subtract and
/// compare just as well, and gathering the bits of every score would take most of a search.
struct Lines {
    first: u64,
    more: u64,
}

impl Lines {
    const COUNT: f64 = (1 << FINEST) as f64;
    const MASK: u64 = STRIPES[0] >> (u64::BITS - 2 * FINEST);

    fn over(low: f64, high: f64, limit: f64) -> Self {
        let line = |degrees: f64| (degrees + limit) / (2.0 * limit) * Self::COUNT;
        let first = (line(low) as i64).saturating_sub(2);
        let more = (line(high) + 1.0 - first as f64).min(Self::COUNT - 1.0);
        Self { first: spread(first as u32) & Self::MASK, more: spread(more as u32) }
    }

    #[inline]
    fn hold(&self, bits: u64) -> bool {
        (bits & Self::MASK).wrapping_sub(self.first) & Self::MASK <= self.more
    }
}

/// Alternate groups of 1, 2, 4, 8, 16 and 32 bits.
const STRIPES: [u64; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];

/// Moves bit n to bit 2n.
fn spread(line: u32) -> u64 {
    (0..5).rev().fold(line.into(), |bits, step| (bits | bits << (1 << step)) & STRIPES[step])
}

/// Moves bit 2n to bit n.
#[inline]
fn gather(bits: u64) -> u32 {
    let even = bits & STRIPES[0];
    (0..5).fold(even, |bits, step| (bits | bits >> (1 << step)) & STRIPES[step + 1]) as u32
}
