//! `$geoNear`. The collection finds the documents in order, and this adds their distances.

use super::Session;
use crate::code::{BAD_VALUE, TYPE_MISMATCH};
use crate::expression::Expr;
use crate::filter::Allowed;
use crate::geo::Near;
use crate::{Context, Doc, Filter, Path, Result, Row, Rows, Value, fail};

const FIELDS: [&str; 10] = [
    "near",
    "distanceField",
    "spherical",
    "maxDistance",
    "minDistance",
    "query",
    "distanceMultiplier",
    "includeLocs",
    "key",
    "uniqueDocs",
];

pub(super) struct GeoNear {
    /// `None` while it depends on variables that have no values yet.
    near: Option<Near>,
    key: Option<Path>,
    filter: Filter,
    multiplier: f64,
    distance_field: Option<Path>,
    location_field: Option<Path>,
}

impl GeoNear {
    pub fn parse(spec: Value, context: &Context) -> Result<GeoNear> {
        let Some(spec) = spec.as_container() else {
            fail!(10065, "invalid parameter: expected an object ($geoNear)")
        };
        if !spec.has("near") {
            fail!(5860400, "$geoNear requires a 'near' argument");
        }
        if let Some((name, _)) = spec.iter().find(|field| !FIELDS.contains(&field.0)) {
            fail!(BAD_VALUE, "Unknown argument to $geoNear: {name}");
        }
        let path = |name, code| match spec.get(name) {
            Value::Missing => Ok(None),
            Value::String("") if name == "key" => {
                fail!(BAD_VALUE, "$geoNear parameter 'key' cannot be the empty string")
            }
            Value::String(path) => Path::checked(path).map(Some),
            other => fail!(
                code,
                "$geoNear requires that '{name}' is a string, but found {}",
                other.type_name()
            ),
        };
        let Value::Document(query) = spec.get("query").or(Doc::EMPTY.into()) else {
            fail!(TYPE_MISMATCH, "$geoNear's query must be an object")
        };
        Ok(GeoNear {
            distance_field: path("distanceField", 16606)?,
            location_field: path("includeLocs", 16607)?,
            key: path("key", TYPE_MISMATCH)?,
            multiplier: nonnegative(
                "distanceMultiplier",
                spec.get("distanceMultiplier").or(Value::Int(1)),
            )?,
            filter: Filter::parse_allowing(
                query,
                context,
                Allowed { expr: true, ..Allowed::NONE },
            )?,
            near: parse_near(spec, context)?,
        })
    }

    pub fn run(&self, session: &Session) -> Result<Rows> {
        let Some(near) = &self.near else {
            fail!(5860402, "$geoNear requires a constant near argument")
        };
        let rows = session.collections.near(
            &session.namespace,
            self.key.as_ref(),
            near,
            self.filter.clone(),
        )?;
        let (multiplier, fields) =
            (self.multiplier, [self.distance_field.clone(), self.location_field.clone()]);
        Ok(Box::new(rows.map(move |row| {
            let Row { mut document, mut meta } = row?;
            meta.distance = meta.distance.map(|distance| distance * multiplier);
            for (path, value) in
                fields.iter().zip([meta.distance.into(), meta.location.as_deref().into()])
            {
                if let Some(path) = path {
                    document = path.set_nested(document.as_doc(), value)?;
                }
            }
            Ok(Row { document, meta })
        })))
    }
}

fn nonnegative(name: &str, value: Value) -> Result<f64> {
    match value.as_f64() {
        Some(number @ 0.0..) => Ok(number),
        Some(_) => fail!(BAD_VALUE, "{name} must be nonnegative"),
        None => fail!(TYPE_MISMATCH, "{name} must be a number"),
    }
}

fn parse_near(spec: Doc, context: &Context) -> Result<Option<Near>> {
    let mut values = Vec::new();
    for (name, default, code) in [
        ("near", 0.0, 5860402),
        ("minDistance", 0.0, 7555701),
        ("maxDistance", f64::INFINITY, 7555702),
    ] {
        let expr = Expr::parse(spec.get(name).or(default.into()), context)?;
        match expr.constant() {
            Some(value) => values.push(value.to_owned()),
            None if expr.contains(&|part| matches!(part, Expr::Unknown)) => return Ok(None),
            None => fail!(code, "$geoNear requires a constant {name} argument"),
        }
    }
    if values[0].get().as_container().is_none() {
        fail!(
            5860401,
            "$geoNear requires near argument to be a GeoJSON object or a legacy point(array)"
        );
    }
    Ok(Some(Near {
        min_distance: nonnegative("minDistance", values[1].get())?,
        max_distance: nonnegative("maxDistance", values[2].get())?,
        ..Near::around(values[0].get(), spec.get("spherical").truthy())?
    }))
}
