//! Reads GeoJSON and the older coordinate pairs.

use super::Rect;
use super::sphere::{Point, Polygon, Shape};
use crate::code::BAD_VALUE;
use crate::{Doc, Result, Value, fail};

const STRICT_WINDING: &str = "urn:x-mongodb:crs:strictwinding:EPSG:4326";
const LONGITUDE_LATITUDE: [&str; 2] = ["EPSG:4326", "urn:ogc:def:crs:OGC:1.3:CRS84"];

#[derive(Debug)]
pub(super) struct Geometry {
    /// Set for a single point, which alone has a place on the plane too.
    pub point: Option<[f64; 2]>,
    /// Empty for a pair that is no longitude and latitude.
    pub shape: Shape,
}

impl Geometry {
    pub fn parse(value: Value) -> Result<Geometry> {
        let Some(doc) = value.as_container() else {
            fail!(BAD_VALUE, "geo element must be an array or object: {value}")
        };
        if value.as_array().is_some() || doc.at(0).is_number() {
            let point = leading_pair(value)?;
            let points = Rect::WORLD.contains(point).then(|| Point::from_degrees(point));
            return Ok(Geometry {
                point: Some(point),
                shape: Shape { points: points.into_iter().collect(), ..Shape::default() },
            });
        }
        let mut shape = Shape::default();
        add_geojson(doc, &mut shape)?;
        let is_point = doc.get("type").as_str() == Some("Point");
        Ok(Geometry {
            point: leading_pair(doc.get("coordinates")).ok().filter(|_| is_point),
            shape,
        })
    }

    pub fn is_on_sphere(&self) -> bool {
        self.point.is_none() || !self.shape.points.is_empty()
    }

    pub fn bounds(&self) -> Rect {
        self.point.map_or_else(|| self.shape.bounds(), |point| Rect { min: point, max: point })
    }
}

/// The first two members, which are finite numbers.
fn leading_pair(value: Value) -> Result<[f64; 2]> {
    let mut numbers = value.as_container().unwrap_or(Doc::EMPTY).values().map(Value::as_f64);
    match (numbers.next().flatten(), numbers.next().flatten()) {
        (Some(x), Some(y)) if x.is_finite() && y.is_finite() => Ok([x, y]),
        _ => fail!(BAD_VALUE, "Point must be an array or object of two finite numbers: {value}"),
    }
}

pub(super) fn pair(value: Value) -> Result<[f64; 2]> {
    if value.as_container().is_some_and(|members| members.count() > 2) {
        fail!(BAD_VALUE, "Point must only contain two numeric elements");
    }
    leading_pair(value)
}

pub(super) fn on_sphere(point: [f64; 2]) -> Result<Point> {
    if !Rect::WORLD.contains(point) {
        fail!(
            BAD_VALUE,
            "longitude/latitude is out of bounds, lng: {} lat: {}",
            point[0],
            point[1]
        );
    }
    Ok(Point::from_degrees(point))
}

fn each<T>(list: Value, parse: impl FnMut(Value) -> Result<T>) -> Result<Vec<T>> {
    match list {
        Value::Array(items) if !items.is_empty() => items.values().map(parse).collect(),
        _ => fail!(BAD_VALUE, "GeoJSON coordinates must be a non-empty array, but are {list}"),
    }
}

fn position(value: Value) -> Result<Point> {
    on_sphere(leading_pair(value)?)
}

fn chain(value: Value, least: usize) -> Result<Vec<Point>> {
    let mut points = each(value, position)?;
    points.dedup();
    if points.len() < least {
        fail!(BAD_VALUE, "GeoJSON line or loop has too few different vertices: {value}");
    }
    Ok(points)
}

fn polygon(value: Value) -> Result<Polygon> {
    let rings = each(value, |ring| match chain(ring, 4)? {
        points if points.first() == points.last() => Ok(points),
        _ => {
            fail!(BAD_VALUE, "Loop is not closed, first vertex does not equal last vertex: {ring}")
        }
    })?;
    let polygon = Polygon { rings, is_inverted: false };
    match polygon.flaw() {
        Some(flaw) => fail!(BAD_VALUE, "Polygon is not valid, since {flaw}: {value}"),
        None => Ok(polygon),
    }
}

fn add_geojson(doc: Doc, shape: &mut Shape) -> Result<()> {
    let (kind, coordinates) = (doc.get("type").as_str(), doc.get("coordinates"));
    match (kind, is_strictly_wound(doc.get("crs"))?) {
        (Some("Polygon"), true) => {
            let mut polygon = polygon(coordinates)?;
            if polygon.rings.len() > 1 {
                fail!(BAD_VALUE, "Only one simple loop is allowed in a big polygon");
            }
            polygon.follow_winding();
            shape.polygons.push(polygon);
        }
        (_, true) => fail!(BAD_VALUE, "Strict winding order is only supported by polygon"),
        (Some("Point"), _) => shape.points.push(position(coordinates)?),
        (Some("MultiPoint"), _) => shape.points.extend(each(coordinates, position)?),
        (Some("LineString"), _) => shape.lines.push(chain(coordinates, 2)?),
        (Some("MultiLineString"), _) => {
            shape.lines.extend(each(coordinates, |line| chain(line, 2))?)
        }
        (Some("Polygon"), _) => shape.polygons.push(polygon(coordinates)?),
        (Some("MultiPolygon"), _) => shape.polygons.extend(each(coordinates, polygon)?),
        (Some("GeometryCollection"), _) => {
            _ = each(doc.get("geometries"), |member| match member {
                Value::Document(member) if !member.has("geometries") => add_geojson(member, shape),
                _ => fail!(
                    BAD_VALUE,
                    "A GeometryCollection holds only objects that are no collections: {member}"
                ),
            })?
        }
        _ => fail!(BAD_VALUE, "unknown GeoJSON type: {doc}"),
    }
    Ok(())
}

fn is_strictly_wound(crs: Value) -> Result<bool> {
    let named = crs.as_document().filter(|crs| crs.get("type").as_str() == Some("name"));
    match named.and_then(|crs| crs.get("properties").as_document()?.get("name").as_str()) {
        Some(STRICT_WINDING) => Ok(true),
        Some(name) if LONGITUDE_LATITUDE.contains(&name) => Ok(false),
        None if crs.is_missing() => Ok(false),
        _ => fail!(BAD_VALUE, "Unknown or malformed GeoJSON CRS: {crs}"),
    }
}
