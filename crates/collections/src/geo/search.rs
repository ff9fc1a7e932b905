//! Finds the members inside a shape, by reading the cell around its center and the eight beside it.

use std::ops::ControlFlow;

use smallvec::SmallVec;

use super::cell::{Cell, FINEST, Grid, Window};
use super::{Bounds, MAX_LATITUDE, Origin, Point, Shape};
use crate::zset::{Scored, ZSet};

/// Up to here, reading a whole set once is quicker than looking up each cell.
const FEW_MEMBERS: usize = 24;

#[derive(Clone, Copy, Debug)]
pub struct Hit<'a> {
    pub item: Scored<'a>,
    /// From the shape's center.
    pub meters: f64,
}

/// Shows `visit` the members inside the shape, in no useful order, until it breaks. With `nearest`,
/// it may leave out any that are farther than that many others.
pub fn search<'a>(
    set: ZSet<'a>,
    shape: &Shape,
    nearest: Option<usize>,
    visit: impl FnMut(Hit<'a>) -> ControlFlow<()>,
) {
    let (center, nearest) = (shape.center(), nearest.map(Nearest::new));
    let hull = shape.hull(center);
    let (origin, window) = (Origin::new(center), Window::over(hull));
    let mut search = Search { set, shape, center: origin, hull, window, nearest, visit };
    let mut cells = covering_cells(shape, center).into_iter();
    if set.len() > FEW_MEMBERS {
        _ = cells.try_for_each(|cell| search.read(cell));
        return;
    }
    let items = SmallVec::<[Scored; FEW_MEMBERS]>::from_iter(set.iter());
    _ = cells.try_for_each(|cell| {
        let scores = cell.scores();
        let is_in_cell =
            |item: &&Scored| !scores.starts_after(item.score) && scores.reaches(item.score);
        items.iter().filter(is_in_cell).try_for_each(|item| search.offer(*item))
    });
}

struct Search<'a, 's, V> {
    set: ZSet<'a>,
    shape: &'s Shape,
    center: Origin,
    /// Rules out cells.
    hull: Bounds,
    /// Rules out most points without trigonometry.
    window: Window,
    nearest: Option<Nearest>,
    visit: V,
}

impl<'a, V: FnMut(Hit<'a>) -> ControlFlow<()>> Search<'a, '_, V> {
    fn read(&mut self, cell: Cell) -> ControlFlow<()> {
        /// Looking up a cell costs about as much as ruling out this many points.
        const WORTH_SPLITTING: usize = 256;
        if !self.hull.meets(cell.bounds()) {
            return ControlFlow::Continue(());
        }
        let ranks = self.set.ranks_of_scores(cell.scores());
        if ranks.len() > WORTH_SPLITTING
            && let Some(mut quarters) = cell.quarters()
        {
            let may_narrow = self.nearest.as_ref().is_some_and(|it| it.count < ranks.len());
            if may_narrow {
                let gap = |quarter: &Cell| quarter.bounds().rough_gap_to(self.center.point);
                quarters.sort_unstable_by(|a, b| gap(a).total_cmp(&gap(b)));
            }
            if may_narrow || !quarters.iter().all(|quarter| self.hull.meets(quarter.bounds())) {
                return quarters.into_iter().try_for_each(|quarter| self.read(quarter));
            }
        }
        self.set.range(ranks).try_for_each(|item| self.offer(item))?;
        self.narrow();
        ControlFlow::Continue(())
    }

    /// Once enough members are known, only the circle that holds them is of interest.
    fn narrow(&mut self) {
        let Some(radius) = self.nearest.as_mut().and_then(Nearest::renew_reach) else { return };
        let center = self.center.point;
        let hull = Shape::Circle { center, radius }.hull(center);
        if hull.area() < self.hull.area() {
            (self.hull, self.window) = (hull, Window::over(hull));
        }
    }

    #[inline(always)]
    fn offer(&mut self, item: Scored<'a>) -> ControlFlow<()> {
        if self.window.may_hold(item.score) {
            self.measure(item)?;
        }
        ControlFlow::Continue(())
    }

    fn measure(&mut self, item: Scored<'a>) -> ControlFlow<()> {
        let point = Point::from_score(item.score);
        if let Some(meters) = self.shape.distance_inside(self.center, point)
            && self.nearest.as_mut().is_none_or(|nearest| nearest.admits(meters))
        {
            (self.visit)(Hit { item, meters })?;
        }
        ControlFlow::Continue(())
    }
}

/// The distances of the members that may still be among the `count` nearest.
struct Nearest {
    count: usize,
    meters: SmallVec<[f64; 64]>,
    /// At least `count` members are this near.
    reach: f64,
    /// The reach is worked out again at this many distances, so that all of it takes linear time.
    next_renewal: usize,
}

impl Nearest {
    fn new(count: usize) -> Self {
        let count = count.max(1);
        Self { count, meters: SmallVec::new(), reach: f64::INFINITY, next_renewal: count }
    }

    fn admits(&mut self, meters: f64) -> bool {
        let is_near = meters <= self.reach;
        if is_near {
            self.meters.push(meters);
        }
        is_near
    }

    fn renew_reach(&mut self) -> Option<f64> {
        if self.meters.len() < self.next_renewal {
            return None;
        }
        self.reach = *self.meters.select_nth_unstable_by(self.count - 1, f64::total_cmp).1;
        self.meters.truncate(self.count);
        self.next_renewal = self.count + self.count.div_ceil(2);
        Some(self.reach)
    }
}

/// In the order in which Redis reads them, which shows in unsorted replies and with ANY.
fn covering_cells(shape: &Shape, center: Point) -> SmallVec<[Cell; 9]> {
    const STEPS: [(i32, i32); 9] =
        [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];
    let (bounds, reach) = shape.extent(center);
    // A polygon's centroid can lie beyond the map's edge.
    let center = Point { latitude: center.latitude.clamp(-MAX_LATITUDE, MAX_LATITUDE), ..center };
    let level = level_for(reach, center.latitude);
    let mut middle = Cell::around(center, level, Grid::MERCATOR);
    let falls_short = middle.neighbour(0, 1).bounds().north < bounds.north
        || middle.neighbour(0, -1).bounds().south > bounds.south
        || middle.neighbour(1, 0).bounds().east < bounds.east
        || middle.neighbour(-1, 0).bounds().west > bounds.west;
    if falls_short && level > 1 {
        middle = Cell::around(center, level - 1, Grid::MERCATOR);
    }
    let mut cells = SmallVec::new();
    for cell in STEPS.map(|(east, north)| middle.neighbour(east, north)) {
        // On the coarsest grid, opposite neighbours are one cell.
        if !cells.contains(&cell) {
            cells.push(cell);
        }
    }
    cells
}

/// The finest grid whose cells are usually wider than `reach`.
fn level_for(reach_meters: f64, latitude: f64) -> u32 {
    const HALF_EQUATOR_METERS: f64 = 20_037_726.37;
    let doubled = std::iter::successors(Some(reach_meters), |reach| Some(reach * 2.0));
    let doublings = doubled.take(32).take_while(|&reach| reach < HALF_EQUATOR_METERS).count();
    let narrowing = u32::from(latitude.abs() > 66.0) + u32::from(latitude.abs() > 80.0);
    (doublings as u32).saturating_sub(1 + narrowing).clamp(1, FINEST)
}
