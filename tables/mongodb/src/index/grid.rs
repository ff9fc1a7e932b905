//! The cells of a geospatial index: a quadtree, numbered along a Z curve.
//!
//! A cell's number is its path from the root and then a one bit, padded with zeros. So the cells
//! within it are the numbers close around its own, and one range of keys holds them all.

use documents::geo::Rect;

/// The smallest cells are about 60 cm across on the Earth. Numbers stay exact as doubles.
const LEVELS: u32 = 26;
/// A stored shape lies in at most this many cells each way, and a query reads at most the other.
const STORED_SPAN: u64 = 2;
const QUERY_SPAN: u64 = 5;

#[derive(Clone, Copy)]
pub struct Grid {
    /// 2dsphere, as opposed to 2d.
    pub is_spherical: bool,
    pub min: f64,
    pub max: f64,
}

#[derive(Clone, Copy)]
struct Cell(i64);

impl Cell {
    fn at(x: u64, y: u64, height: u32) -> Self {
        let path = (0..LEVELS).fold(0u64, |path, bit| {
            path | (x >> bit & 1) << (2 * bit + 1) | (y >> bit & 1) << (2 * bit)
        });
        Self(((path << 1 | 1) << (2 * height)).cast_signed())
    }

    fn marker(self) -> i64 {
        self.0 & -self.0
    }

    fn parent(self) -> Option<Self> {
        let marker = self.marker() << 2;
        (marker <= 1 << (2 * LEVELS)).then_some(Self(self.0 & -marker | marker))
    }
}

impl Grid {
    pub const EARTH: Self = Self { is_spherical: true, min: -180.0, max: 180.0 };

    pub fn holds(&self, rect: &Rect) -> bool {
        rect.min.iter().chain(&rect.max).all(|it| (self.min..=self.max).contains(it))
    }

    /// The cells under which a shape with this bounding box is filed.
    pub fn cells(&self, rect: &Rect) -> impl Iterator<Item = i64> + use<> {
        self.cover(rect, STORED_SPAN).map(|cell| cell.0)
    }

    /// The inclusive ranges of cells in which anything that meets the box is filed. Points are
    /// filed only in the smallest cells, and other shapes also in those around the box.
    pub fn ranges(&self, rect: &Rect, has_shapes: bool) -> Vec<(i64, i64)> {
        let mut ranges = Vec::new();
        for cell in self.cover(rect, QUERY_SPAN) {
            ranges.push((cell.0 - cell.marker() + 1, cell.0 + cell.marker() - 1));
            let around = std::iter::successors(cell.parent(), |cell| cell.parent());
            ranges.extend(around.filter(|_| has_shapes).map(|cell| (cell.0, cell.0)));
        }
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1 + 2;
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        ranges
    }

    /// The smallest cells of which no more than `span` each way cover the box.
    fn cover(&self, rect: &Rect, span: u64) -> impl Iterator<Item = Cell> + use<> {
        let ([left, bottom], [right, top]) =
            (rect.min.map(|it| self.step(it)), rect.max.map(|it| self.step(it)));
        let fits = |low: u64, high: u64, height: u32| {
            (high >> height).saturating_sub(low >> height) < span
        };
        let height =
            (0..LEVELS).find(|&h| fits(left, right, h) && fits(bottom, top, h)).unwrap_or(LEVELS);
        (left >> height..=right >> height).flat_map(move |x| {
            (bottom >> height..=top >> height).map(move |y| Cell::at(x, y, height))
        })
    }

    fn step(&self, coordinate: f64) -> u64 {
        let steps = 1u64 << LEVELS;
        let share = (coordinate - self.min) / (self.max - self.min);
        ((share * steps as f64) as u64).min(steps - 1)
    }
}
