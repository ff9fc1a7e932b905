//! Geospatial predicates and distances, on the plane and on the sphere.

mod geometry;
mod near;
mod sphere;

use std::sync::Arc;

use geometry::{Geometry, on_sphere, pair};
pub use near::Near;

use crate::code::BAD_VALUE;
use crate::{Doc, Result, Value, fail};

/// On the sphere, x is the longitude and y the latitude.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rect {
    pub min: [f64; 2],
    pub max: [f64; 2],
}

impl Rect {
    pub const WORLD: Rect = Rect { min: [-180.0, -90.0], max: [180.0, 90.0] };

    fn around(points: &[[f64; 2]]) -> Rect {
        let extreme = |pick: fn(f64, f64) -> f64| {
            [0, 1].map(|axis| points.iter().map(|point| point[axis]).fold(f64::NAN, pick))
        };
        Rect { min: extreme(f64::min), max: extreme(f64::max) }
    }

    fn square(center: [f64; 2], radius: f64) -> Rect {
        Rect { min: center.map(|axis| axis - radius), max: center.map(|axis| axis + radius) }
    }

    fn contains(self, point: [f64; 2]) -> bool {
        (0..2).all(|axis| (self.min[axis]..=self.max[axis]).contains(&point[axis]))
    }
}

/// A box around each geometry in a field's value, for an index.
pub fn stored_bounds(value: Value, spherical: bool) -> Result<Vec<Rect>> {
    let bounds = |value: Value| match Geometry::parse(value) {
        Ok(geometry)
            if if spherical { geometry.is_on_sphere() } else { geometry.point.is_some() } =>
        {
            Ok(geometry.bounds())
        }
        Ok(_) => fail!(
            16755,
            "Can't extract geo keys: {value} is out of bounds, or of the wrong kind for the index"
        ),
        Err(error) => Err(error.with_code(16755).context("Can't extract geo keys")),
    };
    match value {
        _ if value.is_nullish() => Ok(Vec::new()),
        Value::Array(items) if !items.at(0).is_number() => items.values().map(bounds).collect(),
        _ => Ok(vec![bounds(value)?]),
    }
}

/// What `$geoWithin` and `$geoIntersects` test against.
#[derive(Clone, Debug)]
pub struct Region(Arc<Area>);

#[derive(Debug)]
enum Area {
    Box(Rect),
    Circle([f64; 2], f64),
    Polygon(Vec<[f64; 2]>),
    Cap([f64; 2], f64),
    Shape(Geometry),
}

impl Region {
    pub(crate) fn parse_within(spec: Value) -> Result<Region> {
        match parse_area(spec)? {
            Area::Shape(geometry) if geometry.shape.polygons.is_empty() => {
                fail!(BAD_VALUE, "$within not supported with provided geometry: {spec}")
            }
            area => Ok(Region(Arc::new(area))),
        }
    }

    pub(crate) fn parse_intersects(spec: Value) -> Result<Region> {
        match parse_area(spec)? {
            Area::Shape(geometry) if geometry.is_on_sphere() => {
                Ok(Region(Arc::new(Area::Shape(geometry))))
            }
            _ => fail!(BAD_VALUE, "$geoIntersect not supported with provided geometry: {spec}"),
        }
    }

    pub fn is_spherical(&self) -> bool {
        matches!(*self.0, Area::Cap(..) | Area::Shape(_))
    }

    pub fn bounds(&self) -> Rect {
        match &*self.0 {
            Area::Box(rect) => *rect,
            Area::Circle(center, radius) => Rect::square(*center, *radius),
            Area::Polygon(vertices) => Rect::around(vertices),
            Area::Cap(center, radius) => sphere::cap_bounds(*center, *radius),
            Area::Shape(geometry) => geometry.shape.bounds(),
        }
    }

    pub(crate) fn contains(&self, value: Value) -> bool {
        let Some(stored) = stored(value) else { return false };
        match (&*self.0, stored.point) {
            (Area::Box(rect), Some(point)) => rect.contains(point),
            (Area::Circle(center, radius), Some(point)) => flat_distance(*center, point) <= *radius,
            (Area::Polygon(vertices), Some(point)) => flat_polygon_contains(vertices, point),
            _ if !stored.is_on_sphere() => false,
            (Area::Cap(center, radius), _) => {
                stored.shape.is_within(sphere::Point::from_degrees(*center), *radius)
            }
            (Area::Shape(geometry), _) => geometry.shape.contains(&stored.shape),
            _ => false,
        }
    }

    pub(crate) fn intersects(&self, value: Value) -> bool {
        matches!((&*self.0, stored(value)), (Area::Shape(geometry), Some(stored)) if geometry.shape.intersects(&stored.shape))
    }
}

/// What is no geometry matches nothing.
fn stored(value: Value) -> Option<Geometry> {
    value.as_container().and_then(|_| Geometry::parse(value).ok())
}

fn parse_area(spec: Value) -> Result<Area> {
    let mut area = None;
    for (name, operand) in
        spec.as_document().unwrap_or(Doc::EMPTY).iter().filter(|field| field.0 != "$uniqueDocs")
    {
        let members = operand.as_container().unwrap_or(Doc::EMPTY);
        let radius = || match members.at(1).as_f64() {
            Some(radius @ 0.0..) if members.count() == 2 => Ok(radius),
            _ => {
                fail!(BAD_VALUE, "{name} takes a center and a radius that is a non-negative number")
            }
        };
        area = Some(match name {
            "$box" => Area::Box(Rect::around(&[pair(members.at(0))?, pair(members.at(1))?])),
            "$center" => Area::Circle(pair(members.at(0))?, radius()?),
            "$centerSphere" => Area::Cap(
                pair(members.at(0)).and_then(|center| on_sphere(center).map(|_| center))?,
                radius()?,
            ),
            "$polygon" if members.count() < 3 => {
                fail!(BAD_VALUE, "Polygon must have at least 3 points")
            }
            "$polygon" => Area::Polygon(members.values().map(pair).collect::<Result<_>>()?),
            "$geometry" => Area::Shape(Geometry::parse(operand)?),
            _ => fail!(BAD_VALUE, "unknown geo specifier: {name}: {operand}"),
        });
    }
    match area {
        Some(area) => Ok(area),
        None => fail!(BAD_VALUE, "geo query doesn't have any geometry"),
    }
}

fn flat_distance(a: [f64; 2], b: [f64; 2]) -> f64 {
    ((a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2)).sqrt()
}

/// By the parity of the edges that a ray crosses. The boundary is inside.
fn flat_polygon_contains(vertices: &[[f64; 2]], [x, y]: [f64; 2]) -> bool {
    let mut is_inside = false;
    for (&a, &b) in vertices.iter().zip(vertices.iter().cycle().skip(1)) {
        let side = (b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0]);
        if side == 0.0 && Rect::around(&[a, b]).contains([x, y]) {
            return true;
        }
        is_inside ^= (a[1] > y) != (b[1] > y) && (side > 0.0) == (b[1] > a[1]);
    }
    is_inside
}
