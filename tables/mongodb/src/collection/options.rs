//! The options of `create` and `collMod`, checked and put as `listCollections` will show them.

use std::ops::RangeInclusive;

use documents::{
    Builder, Collation, Context, Doc, Document, Pipeline, Result, Value, code, doc, fail,
};

use super::{Collection, Shape, names};
use crate::fields::{Fields, whole, wrong_type};
use crate::index::{ID_INDEX, Index, spec};

pub const CAPPED_BYTES: RangeInclusive<i64> = 1..=1 << 50;
pub const CAPPED_COUNT: RangeInclusive<i64> = i64::MIN..=i32::MAX as i64;
const BUCKET_SECONDS: RangeInclusive<i64> = 1..=31_536_000;
const INVALID: i32 = code::INVALID_OPTIONS;

/// Each granularity's bucket span in seconds. Buckets are only described: measurements are rows.
const GRANULARITIES: [(&str, i64); 3] =
    [("seconds", 3600), ("minutes", 86_400), ("hours", 2_592_000)];

/// Options that cannot go together, and the error's code.
const CLASHES: &[(&str, &[&str], i32)] = &[
    ("clusteredIndex", &["size"], 6049200),
    ("clusteredIndex", &["max"], 6049204),
    ("clusteredIndex", &["viewOn"], 6026500),
    ("clusteredIndex", &["idIndex"], INVALID),
    ("viewOn", &["idIndex", "changeStreamPreAndPostImages", "capped", "validator"], INVALID),
    (
        "timeseries",
        &["capped", "clusteredIndex", "idIndex", "viewOn", "changeStreamPreAndPostImages"],
        INVALID,
    ),
    ("timeseries", &["validator", "validationLevel", "validationAction"], INVALID),
];

/// Reads the fields of `create`.
pub fn of_new(fields: &mut Fields, now_millis: i64) -> Result<Document> {
    fields.unsupported(&["encryptedFields", "temp", "flags", "recordIdsReplicated"])?;
    let mut out = Builder::new();
    push_cap(fields, &mut out)?;
    push_validation(fields, &mut out)?;
    let collation = fields.document("collation")?.map(stored_collation).transpose()?.flatten();
    out.push("collation", collation.as_ref().map(Collation::spec));
    push_view(fields, &mut out)?;
    out.push("timeseries", fields.document("timeseries")?.map(series).transpose()?.as_ref());
    out.push("clusteredIndex", clustering(fields.take("clusteredIndex"))?.as_ref());
    let seconds = fields.integer("expireAfterSeconds", i64::MIN..=i64::MAX)?;
    out.push(
        "expireAfterSeconds",
        seconds.map(|seconds| lifetime(seconds, now_millis)).transpose()?,
    );
    out.push(
        "changeStreamPreAndPostImages",
        images(fields)?.filter(|it| it.as_doc().get("enabled").truthy()).as_ref(),
    );
    // These tune WiredTiger, and dumps carry them.
    out.push("storageEngine", fields.document("storageEngine")?.filter(|it| !it.is_empty()));
    let defaults = fields.document("indexOptionDefaults")?;
    if let Some(defaults) = defaults {
        let mut fields = Fields::of("create.indexOptionDefaults", defaults);
        fields.document("storageEngine")?;
        fields.finish()?;
    }
    out.push("indexOptionDefaults", defaults.filter(|it| !it.is_empty()));
    let id_index = fields.document("idIndex")?;
    fields.finish()?;

    let options = out.finish();
    let has = |name| options.as_doc().has(name) || (name == "idIndex" && id_index.is_some());
    for (option, others, code) in CLASHES.iter().filter(|(option, ..)| has(option)) {
        if let Some(other) = others.iter().find(|other| has(other)) {
            fail!(*code, "'{option}' is not allowed with '{other}'");
        }
    }
    if has("expireAfterSeconds") && !has("timeseries") && !has("clusteredIndex") {
        fail!(
            INVALID,
            "'expireAfterSeconds' is only supported on time-series and clustered collections"
        );
    }
    if let Some(given) = id_index
        && !spec::is_id_pattern(spec::normalize(given, collation.as_ref())?.key_pattern())
    {
        fail!(code::BAD_VALUE, "idIndex must have the key {{_id: 1}}");
    }
    Ok(options)
}

fn stored_collation(spec: Doc) -> Result<Option<Collation>> {
    if spec.is_empty() {
        fail!(
            code::IDL_FAILED_TO_PARSE,
            "BSON field 'collation.locale' is missing but a required field"
        );
    }
    Collation::parse(spec)
}

fn push_cap(fields: &mut Fields, out: &mut Builder) -> Result<()> {
    let is_capped = fields.flag("capped")?.unwrap_or(false);
    let (size, max) = (fields.integer("size", CAPPED_BYTES)?, fields.integer("max", CAPPED_COUNT)?);
    match (is_capped, size) {
        (true, None) => fail!(INVALID, "the 'size' field is required when 'capped' is true"),
        (false, _) if size.or(max).is_some() => {
            fail!(INVALID, "'size' and 'max' need 'capped' to be true")
        }
        _ => {}
    }
    out.push("capped", is_capped.then_some(true))
        .push("size", size.map(Value::integer))
        .push("max", max.map(capped_count));
    Ok(())
}

/// Anything below 1 sets no limit.
pub fn capped_count(max: i64) -> Value<'static> {
    Value::integer(if max > 0 { max } else { i32::MAX.into() })
}

pub fn push_validation(fields: &mut Fields, out: &mut Builder) -> Result<()> {
    out.push("validator", fields.document("validator")?);
    out.push("validationLevel", fields.choice("validationLevel", &["off", "strict", "moderate"])?);
    out.push(
        "validationAction",
        fields.choice("validationAction", &["error", "warn", "errorAndLog"])?,
    );
    Ok(())
}

fn push_view(fields: &mut Fields, out: &mut Builder) -> Result<()> {
    match view(fields)? {
        (None, None) => {}
        (None, Some(_)) => fail!(INVALID, "'pipeline' requires 'viewOn' to also be specified"),
        (source, pipeline) => {
            _ = out
                .push("viewOn", source)
                .push("pipeline", Value::Array(pipeline.unwrap_or(Doc::EMPTY)))
        }
    }
    Ok(())
}

/// `viewOn` and `pipeline`.
pub fn view<'a>(fields: &mut Fields<'a>) -> Result<(Option<&'a str>, Option<Doc<'a>>)> {
    let (source, stages) = (fields.string("viewOn")?, fields.documents("pipeline")?);
    match source {
        Some("") => fail!(code::BAD_VALUE, "'viewOn' cannot be empty"),
        Some(name) if name.contains('$') => {
            fail!(code::INVALID_NAMESPACE, "invalid name for 'viewOn': {name}")
        }
        Some(name) => _ = names::collection_name(name.into())?,
        None => {}
    }
    if let Some(stages) = stages {
        let is_stream = stages.at(0).as_document().is_some_and(|stage| stage.has("$changeStream"));
        let pipeline =
            (!is_stream).then(|| Pipeline::parse(stages, &Context::default())).transpose()?;
        match pipeline.filter(|pipeline| !pipeline.writes()) {
            None => fail!(
                code::OPTION_NOT_SUPPORTED_ON_VIEW,
                "A view cannot have $changeStream, $out or $merge"
            ),
            Some(pipeline) if !pipeline.needs_collection() => {
                fail!(code::INVALID_NAMESPACE, "A view must read its collection")
            }
            Some(_) => {}
        }
    }
    Ok((source, stages))
}

pub fn images(fields: &mut Fields) -> Result<Option<Document>> {
    let Some(given) = fields.document("changeStreamPreAndPostImages")? else { return Ok(None) };
    let mut fields = Fields::of("changeStreamPreAndPostImages", given);
    let is_enabled = fields.boolean("enabled")?;
    fields.finish()?;
    Ok(Some(doc! { "enabled": fields.required("enabled", |_, _| Ok(is_enabled))? }))
}

pub fn lifetime(seconds: i64, now_millis: i64) -> Result<i64> {
    if !(0..=now_millis / 1000).contains(&seconds) {
        fail!(INVALID, "'expireAfterSeconds' cannot be negative, or reach back before 1970");
    }
    Ok(seconds)
}

/// Every collection is clustered by `_id`, so this only names the index.
fn clustering(given: Value) -> Result<Option<Document>> {
    let mut fields = match given {
        Value::Document(fields) => Fields::of("create.clusteredIndex", fields),
        _ if !given.is_nullish() && !given.is_number() && given.as_bool().is_none() => {
            return Err(wrong_type("create", "clusteredIndex", given, "[bool, object]"));
        }
        _ if given.truthy() => fail!(5979703, "'clusteredIndex' must be a document with a key"),
        _ => return Ok(None),
    };
    let (key, is_unique) =
        (fields.required("key", Fields::document)?, fields.required("unique", Fields::flag)?);
    let (name, version) = (fields.string("name")?, fields.typed("v", "number", whole)?);
    fields.finish()?;
    match () {
        () if !spec::is_id_pattern(key) || key.get("_id").exact_i64() != Some(1) => {
            fail!(
                code::INVALID_INDEX_SPECIFICATION_OPTION,
                "The clusteredIndex option is only supported for key: {{_id: 1}}"
            );
        }
        () if !is_unique => {
            fail!(5979700, "The clusteredIndex option requires unique: true to be specified")
        }
        () if version.is_some_and(|it| it != 2) => {
            fail!(5979704, "A clusteredIndex must have the version 2")
        }
        () => {
            Ok(Some(doc! { "v": 2, "key": key, "name": name.unwrap_or(ID_INDEX), "unique": true }))
        }
    }
}

/// The options of a collection that is a time series and no more.
pub fn of_series(given: Doc) -> Result<Document> {
    Ok(doc! { "timeseries": &series(given)? })
}

fn series(given: Doc) -> Result<Document> {
    let mut fields = Fields::of("timeseries", given);
    let (time, meta) = (fields.required("timeField", Fields::string)?, fields.string("metaField")?);
    let bucketing = Bucketing::parse(&mut fields)?.unwrap_or(Bucketing::Named(0));
    for name in [time].into_iter().chain(meta) {
        match () {
            () if name.contains('\0') || name.starts_with('$') => {
                fail!(code::BAD_VALUE, "{name:?} cannot be a field of a time series")
            }
            () if name.contains('.') || matches!(name, "" | "_id") => fail!(
                INVALID,
                "'timeField' and 'metaField' must be top-level fields other than _id"
            ),
            () => {}
        }
    }
    if meta == Some(time) {
        fail!(INVALID, "'metaField' cannot be the same as 'timeField'");
    }
    Ok(bucketing.describe(time.into(), meta.into()))
}

/// Reads `collMod`'s `timeseries`. Buckets can only grow.
pub fn changed_series(old: Doc, change: Doc) -> Result<Document> {
    let Some(new) = Bucketing::parse(&mut Fields::of("collMod.timeseries", change))? else {
        return Ok(old.to_owned());
    };
    if old.get("bucketMaxSpanSeconds").exact_i64().is_some_and(|old| new.span() < old) {
        fail!(INVALID, "The granularity of a time series can only become coarser");
    }
    Ok(new.describe(old.get("timeField"), old.get("metaField")))
}

#[derive(Clone, Copy)]
enum Bucketing {
    /// A place in [`GRANULARITIES`].
    Named(usize),
    Seconds(i64),
}

impl Bucketing {
    /// These are the last of the fields.
    fn parse(fields: &mut Fields) -> Result<Option<Self>> {
        let name = fields.choice("granularity", &GRANULARITIES.map(|(name, _)| name))?;
        let named =
            GRANULARITIES.iter().position(|(known, _)| Some(*known) == name).map(Self::Named);
        let span = fields.integer("bucketMaxSpanSeconds", BUCKET_SECONDS)?;
        let rounding = fields.integer("bucketRoundingSeconds", BUCKET_SECONDS)?;
        fields.finish()?;
        match named {
            Some(named) if rounding.is_none() && span.is_none_or(|span| span == named.span()) => {
                Ok(Some(named))
            }
            None if span == rounding => Ok(span.map(Self::Seconds)),
            _ => fail!(
                INVALID,
                "Give either 'granularity', or equal 'bucketMaxSpanSeconds' and 'bucketRoundingSeconds'"
            ),
        }
    }

    fn span(self) -> i64 {
        match self {
            Self::Named(place) => GRANULARITIES[place].1,
            Self::Seconds(seconds) => seconds,
        }
    }

    fn describe(self, time: Value, meta: Value) -> Document {
        let (name, value) = match self {
            Self::Named(place) => ("granularity", GRANULARITIES[place].0.into()),
            Self::Seconds(seconds) => ("bucketRoundingSeconds", Value::integer(seconds)),
        };
        doc! { "timeField": time, "metaField": meta, name: value, "bucketMaxSpanSeconds": Value::integer(self.span()) }
    }
}

/// The index by source and time that a new time series gets.
pub fn series_index(collection: &Collection) -> Result<Option<Index>> {
    let Shape::Series(super::Series { time_field, meta_field: Some(meta_field), .. }) =
        &collection.shape
    else {
        return Ok(None);
    };
    let key = doc! { meta_field: 1, time_field: 1 };
    let spec = doc! { "key": &key, "name": &format!("{meta_field}_1_{time_field}_1") };
    spec::normalize(spec.as_doc(), collection.collation.as_ref()).map(Some)
}

/// `base` with some of its fields replaced or added. A null one is removed.
pub fn overlay(base: Doc, changes: Doc) -> Document {
    let mut out = Builder::new();
    let kept = base.iter().map(|(name, old)| (name, changes.get(name).or(old)));
    let added = changes.iter().filter(|(name, _)| !base.has(name));
    kept.chain(added)
        .filter(|(_, value)| !value.is_nullish())
        .for_each(|(name, value)| _ = out.push(name, value));
    out.finish()
}
