//! The areas that can be searched.

use std::f64::consts::FRAC_PI_2;

use super::{Bounds, EARTH_RADIUS_METERS, MAX_LATITUDE, MAX_LONGITUDE, Origin, Point};

/// Lengths are in meters.
#[derive(Clone, Debug)]
pub enum Shape {
    Circle {
        center: Point,
        radius: f64,
    },
    /// The width is measured at each point's own latitude.
    Box {
        center: Point,
        width: f64,
        height: f64,
    },
    /// The edges are straight in longitude and latitude.
    Polygon(Vec<Point>),
}

impl Shape {
    /// Where distances are measured from. For a polygon, the centroid of its corners.
    pub(super) fn center(&self) -> Point {
        let corners = match self {
            Self::Circle { center, .. } | Self::Box { center, .. } => return *center,
            Self::Polygon(corners) => corners,
        };
        let [x, y, z] = corners.iter().fold([0.0; 3], |[x, y, z], corner| {
            let (around, up) = (corner.longitude.to_radians(), corner.latitude.to_radians());
            [x + up.cos() * around.cos(), y + up.cos() * around.sin(), z + up.sin()]
        });
        Point {
            longitude: y.atan2(x).to_degrees(),
            latitude: z.atan2((x * x + y * y).sqrt()).to_degrees(),
        }
    }

    /// The bounds by which Redis picks cells, and how far the shape reaches from its center.
    pub(super) fn extent(&self, center: Point) -> (Bounds, f64) {
        let (across, along, reach) = match *self {
            Self::Circle { radius, .. } => (radius, radius, radius),
            Self::Box { width, height, .. } => {
                (width / 2.0, height / 2.0, width.hypot(height) / 2.0)
            }
            Self::Polygon(ref corners) => {
                let bounds @ Bounds { west, east, south, north } = bounds_of(corners);
                let reach = [(west, north), (east, north), (west, south), (east, south)]
                    .map(|(longitude, latitude)| center.distance_to(Point { longitude, latitude }));
                return (bounds, reach.into_iter().fold(0.0, f64::max));
            }
        };
        let up = (along / EARTH_RADIUS_METERS).to_degrees();
        let poleward =
            if center.latitude < 0.0 { center.latitude - up } else { center.latitude + up };
        let aside = (across / EARTH_RADIUS_METERS / poleward.to_radians().cos()).to_degrees();
        (Bounds::around(center, aside, up), reach)
    }

    /// Bounds that are sure to hold the shape, even near a pole or when it is huge.
    pub(super) fn hull(&self, center: Point) -> Bounds {
        const ROUNDING_DEGREES: f64 = 1e-9;
        let (across, along) = match *self {
            Self::Circle { radius, .. } => (radius, radius),
            Self::Box { width, height, .. } => (width / 2.0, height / 2.0),
            Self::Polygon(ref corners) => return bounds_of(corners),
        };
        let up = (along / EARTH_RADIUS_METERS).to_degrees();
        let narrowest = (center.latitude.abs() + up).min(MAX_LATITUDE).to_radians().cos();
        let half_sine = (across / EARTH_RADIUS_METERS / 2.0).min(FRAC_PI_2).sin() / narrowest;
        let aside = 2.0 * half_sine.min(1.0).asin().to_degrees();
        Bounds::around(center, aside + ROUNDING_DEGREES, up + ROUNDING_DEGREES)
    }

    /// The distance from the center, if the point is inside.
    #[inline]
    pub(super) fn distance_inside(&self, center: Origin, point: Point) -> Option<f64> {
        let is_inside = match *self {
            Self::Circle { radius, .. } => {
                return Some(center.distance_to(point)).filter(|&distance| distance <= radius);
            }
            Self::Box { width, height, .. } => {
                let abreast = Point { longitude: center.point.longitude, ..point };
                center.distance_along_meridian(point) <= height / 2.0
                    && point.distance_to(abreast) <= width / 2.0
            }
            Self::Polygon(ref corners) => encloses(corners, point),
        };
        is_inside.then(|| center.distance_to(point))
    }
}

impl Bounds {
    fn around(center: Point, aside: f64, up: f64) -> Self {
        Self {
            west: center.longitude - aside,
            east: center.longitude + aside,
            south: center.latitude - up,
            north: center.latitude + up,
        }
    }

    pub(super) fn area(&self) -> f64 {
        (self.east - self.west) * (self.north - self.south)
    }

    /// From the middle, in degrees. Good only for guessing which of some neighbours is nearest.
    pub(super) fn rough_gap_to(&self, point: Point) -> f64 {
        let across = (self.west.midpoint(self.east) - point.longitude).abs();
        across.min(360.0 - across) + (self.south.midpoint(self.north) - point.latitude).abs()
    }

    /// `self` may reach across the date line.
    #[inline]
    pub(super) fn meets(&self, other: Self) -> bool {
        let meets_turned =
            |turn: f64| (self.west <= other.east + turn) & (other.west + turn <= self.east);
        (self.south <= other.north)
            & (other.south <= self.north)
            & (meets_turned(0.0) | meets_turned(360.0) | meets_turned(-360.0))
    }
}

fn bounds_of(corners: &[Point]) -> Bounds {
    let inside_out = Bounds {
        west: MAX_LONGITUDE,
        east: -MAX_LONGITUDE,
        south: MAX_LATITUDE,
        north: -MAX_LATITUDE,
    };
    corners.iter().fold(inside_out, |bounds, corner| Bounds {
        west: bounds.west.min(corner.longitude),
        east: bounds.east.max(corner.longitude),
        south: bounds.south.min(corner.latitude),
        north: bounds.north.max(corner.latitude),
    })
}

/// Whether a ray to the east crosses an odd number of edges.
fn encloses(corners: &[Point], point: Point) -> bool {
    let edges = corners.iter().zip(corners.last().into_iter().chain(corners));
    let crossed = edges.filter(|(from, to)| {
        let (run, rise) = (to.longitude - from.longitude, to.latitude - from.latitude);
        (from.latitude > point.latitude) != (to.latitude > point.latitude)
            && point.longitude < run * (point.latitude - from.latitude) / rise + from.longitude
    });
    crossed.count() % 2 == 1
}
