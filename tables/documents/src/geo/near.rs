//! Distances from a point, for `$near`, `$nearSphere` and `$geoNear`.

use super::geometry::{Geometry, on_sphere, pair};
use super::sphere::{Point, cap_bounds};
use super::{Rect, flat_distance, stored};
use crate::code::BAD_VALUE;
use crate::path::Leaf;
use crate::{Doc, Path, Result, Value, fail};

const EARTH_RADIUS_METRES: f64 = 6_378_100.0;

/// Distances are in metres from a GeoJSON point. From a coordinate pair they are in radians on
/// the sphere, and in the coordinates' own unit on the plane.
#[derive(Clone, Debug)]
pub struct Near {
    pub center: [f64; 2],
    pub min_distance: f64,
    pub max_distance: f64,
    pub spherical: bool,
    pub geojson: bool,
}

impl Near {
    /// Around a GeoJSON point or a pair, at any distance.
    pub(crate) fn around(center: Value, spherical: bool) -> Result<Near> {
        let geojson = center.as_document().is_some_and(|center| !center.at(0).is_number());
        let point = match center.as_document().filter(|_| geojson) {
            Some(untyped) if !untyped.has("type") => Some(pair(untyped.get("coordinates"))?),
            Some(_) => Geometry::parse(center)?.point,
            None => Some(pair(center)?),
        };
        let Some(center) = point else {
            fail!(BAD_VALUE, "invalid point in geo near query: {center}")
        };
        if spherical || geojson {
            on_sphere(center)?;
        }
        Ok(Near {
            center,
            min_distance: 0.0,
            max_distance: f64::INFINITY,
            spherical: spherical || geojson,
            geojson,
        })
    }

    /// A field's operators, among which is `$near` or one of its kin.
    pub(crate) fn parse(operators: Doc) -> Result<Near> {
        let is_near = |name: &str| matches!(name, "$near" | "$nearSphere" | "$geoNear");
        let (name, operand) = operators.iter().find(|field| is_near(field.0)).unwrap_or_default();
        let inner = operand
            .as_document()
            .filter(|inner| inner.iter().any(|field| field.0.starts_with('$')));
        let mut near = match (inner, operand) {
            (Some(_), _) if operators.count() > 1 => {
                fail!(
                    if operators.has("$maxDistance") || operators.has("$minDistance") {
                        BAD_VALUE
                    } else {
                        34413
                    },
                    "geo near accepts just one argument when querying for a GeoJSON point. Extra field found in {operators}"
                )
            }
            (Some(inner), _) => {
                Near { geojson: true, ..Near::around(inner.get("$geometry"), true)? }
            }
            (None, Value::Array(triple)) if triple.count() == 3 => {
                let center = crate::doc! { "x": triple.at(0), "y": triple.at(1) };
                let max_distance = distance("$maxDistance", triple.at(2), [BAD_VALUE; 2])?;
                Near { max_distance, ..Near::around((&center).into(), name == "$nearSphere")? }
            }
            (None, _) => Near::around(operand, name == "$nearSphere")?,
        };
        let codes = |legacy| if inner.is_some() { [BAD_VALUE; 2] } else { legacy };
        for (name, value) in inner.unwrap_or(operators).iter() {
            match name {
                "$minDistance" => near.min_distance = distance(name, value, codes([16893, 16894]))?,
                "$maxDistance" => near.max_distance = distance(name, value, codes([16895, 16896]))?,
                "$geometry" if inner.is_some() => {}
                _ if inner.is_none() && (is_near(name) || name == "$uniqueDocs") => {}
                _ => fail!(
                    if inner.is_some() { BAD_VALUE } else { 34413 },
                    "invalid argument in geo near query: {name}"
                ),
            }
        }
        Ok(near)
    }

    fn units_per_radian(&self) -> f64 {
        if self.geojson { EARTH_RADIUS_METRES } else { 1.0 }
    }

    /// A box around everything within `radius`.
    pub fn bounds(&self, radius: f64) -> Rect {
        if self.spherical {
            cap_bounds(self.center, radius / self.units_per_radian())
        } else {
            Rect::square(self.center, radius)
        }
    }

    pub(crate) fn distance_in_range(&self, value: Value) -> Option<f64> {
        let stored = stored(value)?;
        let distance = if self.spherical {
            let radians = stored
                .is_on_sphere()
                .then(|| stored.shape.distance(Point::from_degrees(self.center)))?;
            radians * self.units_per_radian()
        } else {
            flat_distance(self.center, stored.point?)
        };
        (self.min_distance..=self.max_distance).contains(&distance).then_some(distance)
    }

    /// The nearest of the geometries at `path` that are in range, and its distance.
    pub fn nearest<'d>(&self, doc: Doc<'d>, path: &Path) -> Option<(f64, Value<'d>)> {
        let mut best: Option<(f64, Value)> = None;
        path.any(Value::Document(doc), Leaf::Both, &mut |value, _| {
            let distance = self.distance_in_range(value);
            if let Some(distance) =
                distance.filter(|&distance| best.is_none_or(|best| distance < best.0))
            {
                best = Some((distance, value));
            }
            false
        });
        best
    }
}

fn distance(name: &str, value: Value, [not_number, negative]: [i32; 2]) -> Result<f64> {
    match value.as_f64() {
        Some(distance @ 0.0..=f64::MAX) => Ok(distance),
        Some(_) => fail!(negative, "{name} must be non-negative"),
        None => fail!(not_number, "{name} must be a number"),
    }
}
