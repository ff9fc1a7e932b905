//! Geometry on the unit sphere, where an edge is the shorter arc of a great circle.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::Rect;

/// Nearer than this is touching. On Earth it is under a tenth of a millimetre.
const TOUCHING: f64 = 1e-11;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Point([f64; 3]);

impl Point {
    pub fn from_degrees([longitude, latitude]: [f64; 2]) -> Point {
        let ((y, x), (z, radius)) =
            (longitude.to_radians().sin_cos(), latitude.to_radians().sin_cos());
        Point([x * radius, y * radius, z])
    }

    fn to_degrees(self) -> [f64; 2] {
        let [x, y, z] = self.0;
        [y.atan2(x).to_degrees(), z.atan2(x.hypot(y)).to_degrees()]
    }

    fn plus(self, other: Point, factor: f64) -> Point {
        Point(std::array::from_fn(|axis| self.0[axis] + factor * other.0[axis]))
    }

    fn dot(self, other: Point) -> f64 {
        self.0[0] * other.0[0] + self.0[1] * other.0[1] + self.0[2] * other.0[2]
    }

    fn cross(self, other: Point) -> Point {
        let ([a, b, c], [x, y, z]) = (self.0, other.0);
        Point([b * z - c * y, c * x - a * z, a * y - b * x])
    }

    fn length(self) -> f64 {
        self.dot(self).sqrt()
    }

    fn unit(self) -> Point {
        Point(self.0.map(|axis| axis / self.length()))
    }

    pub fn angle(self, other: Point) -> f64 {
        self.cross(other).length().atan2(self.dot(other))
    }
}

#[derive(Clone, Copy)]
struct Edge(Point, Point);

impl Edge {
    /// By the difference of the ends, which stays accurate for short edges.
    fn normal(self) -> Point {
        self.0.cross(self.1.plus(self.0, -1.0)).unit()
    }

    fn distance(self, point: Point) -> f64 {
        let normal = self.normal();
        let is_abreast =
            self.0.cross(point).dot(normal) > 0.0 && point.cross(self.1).dot(normal) > 0.0;
        if is_abreast {
            point.dot(normal).abs().min(1.0).asin()
        } else {
            point.angle(self.0).min(point.angle(self.1))
        }
    }

    /// Whether each passes from one side of the other to its other side.
    fn crosses(self, other: Edge) -> bool {
        let (mine, theirs) = (self.normal(), other.normal());
        let sides =
            [mine.dot(other.0), -mine.dot(other.1), -theirs.dot(self.0), theirs.dot(self.1)];
        sides.iter().all(|&side| side > TOUCHING) || sides.iter().all(|&side| side < -TOUCHING)
    }

    /// Its extent along one axis, with room for the arc's bulge.
    fn span(self) -> (f64, f64) {
        let bulge = 1.0 - self.0.dot(self.1) + TOUCHING;
        (self.0.0[1].min(self.1.0[1]) - bulge, self.0.0[1].max(self.1.0[1]) + bulge)
    }
}

fn edges(chain: &[Point]) -> impl Iterator<Item = Edge> + Clone {
    chain.windows(2).map(|ends| Edge(ends[0], ends[1]))
}

/// Sweeps along an axis, so that only edges near each other are compared.
fn any_crossing(first: impl Iterator<Item = Edge>, second: impl Iterator<Item = Edge>) -> bool {
    let sided = first.map(|edge| (edge, false)).chain(second.map(|edge| (edge, true)));
    let mut all: Vec<_> = sided.map(|(edge, side)| (edge.span(), edge, side)).collect();
    all.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
    all.iter().enumerate().any(|(index, &((_, end), edge, side))| {
        let mut near = all[index + 1..].iter().take_while(|other| other.0.0 <= end);
        near.any(|other| other.2 != side && edge.crosses(other.1))
    })
}

/// The signed area that a closed chain sweeps, seen from the antipode of `point`. It is the area
/// to the chain's left, less that of the whole sphere if `point` lies there.
fn swept_area(ring: &[Point], point: Point) -> f64 {
    let area = |edge: Edge| {
        let (a, b) = (edge.0.plus(point, -1.0), edge.1.plus(point, -1.0));
        -2.0 * point.dot(a.cross(b)).atan2(a.dot(b))
    };
    edges(ring).map(area).sum()
}

fn on_chain(chain: &[Point], point: Point) -> bool {
    edges(chain).any(|edge| edge.distance(point) <= TOUCHING)
}

/// Whether `point` is in the smaller of the two regions that the ring parts.
fn encloses(ring: &[Point], point: Point) -> bool {
    swept_area(ring, point).abs() > TAU
}

/// A shell, and then its holes. Each ring ends where it starts.
#[derive(Debug)]
pub(super) struct Polygon {
    pub rings: Vec<Vec<Point>>,
    /// The interior is the larger side of the shell.
    pub is_inverted: bool,
}

impl Polygon {
    /// Makes the interior what lies to the left of the shell, however large.
    pub fn follow_winding(&mut self) {
        let shell = &self.rings[0];
        let area = swept_area(shell, shell[0].plus(shell[0], -2.0));
        self.is_inverted = area > TAU || (-TAU..0.0).contains(&area);
    }

    pub fn flaw(&self) -> Option<&'static str> {
        let all = || self.rings.iter().flat_map(|ring| edges(ring));
        let (shell, holes) = self.rings.split_first()?;
        if any_crossing(all(), all()) {
            return Some("its edges cross");
        }
        let is_inside = |&point: &Point| encloses(shell, point) || on_chain(shell, point);
        (!holes.iter().all(|hole| hole.iter().take(2).all(is_inside)))
            .then_some("a hole is outside the first ring")
    }

    fn on_boundary(&self, point: Point) -> bool {
        self.rings.iter().any(|ring| on_chain(ring, point))
    }

    fn contains(&self, point: Point) -> bool {
        let depth = self.rings.iter().filter(|ring| encloses(ring, point)).count();
        (depth % 2 == 1) != self.is_inverted || self.on_boundary(point)
    }

    fn contains_chain(&self, chain: &[Point]) -> bool {
        let middles = edges(chain).map(|edge| edge.0.plus(edge.1, 1.0).unit());
        chain.iter().copied().chain(middles).all(|point| self.contains(point))
            && !any_crossing(self.rings.iter().flat_map(|ring| edges(ring)), edges(chain))
    }

    fn contains_polygon(&self, other: &Polygon) -> bool {
        let mut boundary = self.rings.iter().flatten();
        self.contains_chain(&other.rings[0])
            && !boundary.any(|&point| other.contains(point) && !other.on_boundary(point))
    }
}

/// Any geometry, as the parts that it is made of.
#[derive(Debug, Default)]
pub(super) struct Shape {
    pub points: Vec<Point>,
    pub lines: Vec<Vec<Point>>,
    pub polygons: Vec<Polygon>,
}

impl Shape {
    fn chains(&self) -> impl Iterator<Item = &Vec<Point>> {
        self.lines.iter().chain(self.polygons.iter().flat_map(|polygon| &polygon.rings))
    }

    fn edges(&self) -> impl Iterator<Item = Edge> {
        self.chains().flat_map(|chain| edges(chain))
    }

    fn vertices(&self) -> impl Iterator<Item = Point> {
        self.points.iter().chain(self.chains().flatten()).copied()
    }

    /// In radians, to its nearest part.
    pub fn distance(&self, point: Point) -> f64 {
        if self.polygons.iter().any(|polygon| polygon.contains(point)) {
            return 0.0;
        }
        let to_points = self.points.iter().map(|other| other.angle(point));
        to_points.chain(self.edges().map(|edge| edge.distance(point))).fold(f64::INFINITY, f64::min)
    }

    pub fn is_within(&self, center: Point, radius: f64) -> bool {
        let antipode = center.plus(center, -2.0);
        // A cap of over a hemisphere is not convex, so the vertices do not settle it.
        self.vertices().all(|vertex| vertex.angle(center) <= radius)
            && (radius <= FRAC_PI_2 || self.distance(antipode) >= PI - radius - TOUCHING)
    }

    pub fn contains(&self, other: &Shape) -> bool {
        let in_one = |test: &dyn Fn(&Polygon) -> bool| self.polygons.iter().any(test);
        other.points.iter().all(|&point| self.distance(point) <= TOUCHING)
            && other.lines.iter().all(|line| in_one(&|polygon| polygon.contains_chain(line)))
            && other.polygons.iter().all(|inner| in_one(&|polygon| polygon.contains_polygon(inner)))
    }

    pub fn intersects(&self, other: &Shape) -> bool {
        let touches =
            |a: &Shape, b: &Shape| a.vertices().any(|vertex| b.distance(vertex) <= TOUCHING);
        touches(other, self)
            || other.chains().next().is_some()
                && (touches(self, other) || any_crossing(self.edges(), other.edges()))
    }

    pub fn bounds(&self) -> Rect {
        let center =
            self.vertices().fold(Point([0.0; 3]), |sum, vertex| sum.plus(vertex, 1.0)).unit();
        let radius = self.vertices().map(|vertex| vertex.angle(center)).fold(0.0, f64::max);
        let is_convex = radius < FRAC_PI_2 && center.0[0].is_finite();
        if !is_convex || self.polygons.iter().any(|polygon| polygon.is_inverted) {
            return Rect::WORLD;
        }
        cap_bounds(center.to_degrees(), radius)
    }
}

/// A box around everything within `radius` radians. It spans all longitudes if it would wrap.
pub(super) fn cap_bounds([longitude, latitude]: [f64; 2], radius: f64) -> Rect {
    let radius = radius + 100.0 * TOUCHING;
    let (south, north) = (latitude - radius.to_degrees(), latitude + radius.to_degrees());
    let reach = (radius.sin() / latitude.to_radians().cos()).asin().to_degrees();
    let is_narrow = south > -90.0 && north < 90.0 && longitude.abs() + reach < 180.0;
    let (west, east) =
        if is_narrow { (longitude - reach, longitude + reach) } else { (-180.0, 180.0) };
    Rect { min: [west, south.max(-90.0)], max: [east, north.min(90.0)] }
}
