//! Checks the specification of a new index, and completes it as `listIndexes` will show it.

use documents::filter::{Node, Test};
use documents::{Builder, Collation, Doc, Document, Result, Value, code, fail, text};

use super::{ColumnKind, ID_INDEX, Index, MAX_COLUMNS, is_within};

const CANNOT: i32 = code::CANNOT_CREATE_INDEX;
const BAD_OPTION: i32 = code::INVALID_INDEX_SPECIFICATION_OPTION;
const MAX_PARTIAL_DEPTH: usize = 4;
const MAX_WEIGHT: f64 = 100_000.0;
const TEXT_OPTIONS: [&str; 4] =
    ["weights", "default_language", "language_override", "textIndexVersion"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Ordered,
    Hashed,
    Flat,
    Sphere,
    Text,
    Wildcard,
}

/// `inherited` is the collection's collation.
pub fn normalize(spec: Doc, inherited: Option<&Collation>) -> Result<Index> {
    spec.iter().try_for_each(|(name, value)| check_option(name, value))?;
    let Some(key) = spec.get("key").as_document() else {
        fail!(
            code::FAILED_TO_PARSE,
            "The 'key' field is a required property of an index specification"
        );
    };
    let Some(name) = spec.get("name").as_str() else {
        fail!(
            code::FAILED_TO_PARSE,
            "The 'name' field is a required property of an index specification"
        );
    };
    let kind = kind_of(key)?;
    match name {
        "" => fail!(CANNOT, "index name cannot be empty"),
        "*" => fail!(code::BAD_VALUE, "The index name '*' is not valid"),
        _ if name.contains('\0') => fail!(CANNOT, "index name cannot contain NUL bytes"),
        _ => {}
    }
    let collation = match spec.get("collation").as_document() {
        Some(given) if given.is_empty() => {
            fail!(code::BAD_VALUE, "The field 'collation' cannot be an empty object")
        }
        Some(given) => Collation::parse(given)?,
        None => inherited.cloned(),
    };
    if collation.is_some() && matches!(kind, Kind::Text | Kind::Flat) {
        fail!(
            CANNOT,
            "A text or 2d index does not support collation; give it {{locale: 'simple'}}"
        );
    }
    let is_id = is_id_pattern(key);
    if is_id {
        check_id_index(spec, collation.as_ref() == inherited)?;
    } else if name == ID_INDEX {
        fail!(code::BAD_VALUE, "The index name '_id_' is reserved for the _id index");
    }
    check_combination(spec, key, kind)?;

    let mut out = Builder::new();
    out.push("v", spec.get("v").exact_i32().unwrap_or(2));
    match kind {
        Kind::Text => out.push("key", &text_key(key)?),
        _ => out.push("key", key),
    };
    out.push("name", if is_id { ID_INDEX } else { name });
    for (option, value) in spec.iter() {
        match option {
            "v" | "key" | "name" | "ns" | "collation" | "dropDups" => {}
            "hidden" if !value.truthy() => {}
            "unique" | "sparse" | "hidden" | "background" => _ = out.push(option, value.truthy()),
            "min" | "max" => _ = out.push(option, value.as_f64()),
            "expireAfterSeconds" => _ = out.push(option, value.truncated_i64().map(Value::integer)),
            _ if kind == Kind::Text && TEXT_OPTIONS.contains(&option) => {}
            _ => _ = out.push(option, value),
        }
    }
    out.push("collation", collation.as_ref().map(Collation::spec));
    match kind {
        Kind::Text => push_text_options(spec, key, &mut out)?,
        Kind::Sphere if !spec.has("2dsphereIndexVersion") => {
            _ = out.push("2dsphereIndexVersion", 3)
        }
        _ => {}
    }
    let index = Index::new(out.finish())?;
    if let Some(condition) = &index.partial {
        check_partial(condition.root(), 1)?;
    }
    check_wildcard_overlap(&index)?;
    Ok(index)
}

pub fn is_id_pattern(key: Doc) -> bool {
    key.count() == 1 && key.get("_id").is_number()
}

fn check_option(name: &str, value: Value) -> Result<()> {
    let (is_right, wanted) = match name {
        "key"
        | "collation"
        | "partialFilterExpression"
        | "wildcardProjection"
        | "storageEngine" => (value.as_document().is_some(), "an object"),
        "name" | "ns" | "default_language" | "language_override" => {
            (value.as_str().is_some(), "a string")
        }
        "unique" | "sparse" | "background" | "dropDups" | "prepareUnique" => {
            (value.is_number() || value.as_bool().is_some(), "a boolean")
        }
        "hidden" => (value.as_bool().is_some(), "a boolean"),
        "v"
        | "textIndexVersion"
        | "2dsphereIndexVersion"
        | "bits"
        | "min"
        | "max"
        | "finestIndexedLevel"
        | "coarsestIndexedLevel" => (value.is_number(), "a number"),
        "weights" => (matches!(value, Value::Document(_) | Value::String(_)), "an object"),
        "expireAfterSeconds" if (0..=i32::MAX.into()).contains(&lifetime(value)) => return Ok(()),
        "expireAfterSeconds" => {
            fail!(
                CANNOT,
                "TTL index 'expireAfterSeconds' option must be a number from 0 to {}",
                i32::MAX
            );
        }
        _ => fail!(BAD_OPTION, "The field '{name}' is not valid for an index specification"),
    };
    if !is_right {
        fail!(
            code::TYPE_MISMATCH,
            "The field '{name}' must be {wanted}, but got {}",
            value.type_name()
        );
    }
    let known_versions = match name {
        "v" => 1..=2,
        "textIndexVersion" | "2dsphereIndexVersion" => 1..=3,
        _ => return Ok(()),
    };
    match value.exact_i32() {
        Some(version) if known_versions.contains(&version) => Ok(()),
        None if name == "v" => {
            fail!(code::BAD_VALUE, "Index version must be a 32-bit integer, but got {value}")
        }
        _ => fail!(CANNOT, "cannot create an index with {name}: {value}"),
    }
}

fn lifetime(seconds: Value) -> i64 {
    seconds.truncated_i64().filter(|_| !seconds.is_nan()).unwrap_or(-1)
}

fn kind_of(key: Doc) -> Result<Kind> {
    match key.count() {
        0 => fail!(CANNOT, "Index keys cannot be empty."),
        1..=MAX_COLUMNS => {}
        _ => fail!(13103, "too many compound keys"),
    }
    let mut special = Kind::Ordered;
    for (place, (path, value)) in key.iter().enumerate() {
        let is_wildcard = path == "$**" || path.ends_with(".$**");
        let kind = match value {
            Value::String("text") if path == "$**" || !is_wildcard => Kind::Text,
            Value::String("hashed" | "2d" | "2dsphere" | "text") if is_wildcard => {
                fail!(CANNOT, "The value of the wildcard key {path} must be a number");
            }
            Value::String("hashed") => Kind::Hashed,
            Value::String("2d") => Kind::Flat,
            Value::String("2dsphere") => Kind::Sphere,
            Value::String(other) => fail!(CANNOT, "Unknown index plugin '{other}'"),
            _ if !value.is_number() || value.is_nan() || !value.truthy() => {
                fail!(
                    CANNOT,
                    "Values in an index key pattern must be strings or nonzero numbers, not {value}"
                );
            }
            _ if is_wildcard => Kind::Wildcard,
            _ => Kind::Ordered,
        };
        check_path(path)?;
        if key.iter().take(place).any(|(earlier, _)| earlier == path) {
            fail!(CANNOT, "The index key repeats the field {path}");
        }
        special = match (special, kind) {
            (_, Kind::Ordered) => special,
            (Kind::Ordered, Kind::Flat) if place > 0 => fail!(16801, "2d has to be first in index"),
            (Kind::Ordered, _) | (Kind::Text, Kind::Text) | (Kind::Sphere, Kind::Sphere) => kind,
            (Kind::Hashed, Kind::Hashed) => fail!(31303, "An index can have only one hashed field"),
            (Kind::Flat, Kind::Flat) => fail!(16800, "can't have 2 geo fields"),
            (Kind::Wildcard, Kind::Wildcard) => {
                fail!(7246201, "An index can have only one wildcard field")
            }
            _ => fail!(CANNOT, "Can't use more than one index plugin for a single index."),
        };
    }
    Ok(special)
}

fn check_path(path: &str) -> Result<()> {
    let named =
        if path == "$**" { return Ok(()) } else { path.strip_suffix(".$**").unwrap_or(path) };
    for (depth, part) in named.split('.').enumerate() {
        let is_reference = depth > 0 && matches!(part, "$id" | "$ref" | "$db");
        if part.is_empty() || (part.starts_with('$') && !is_reference) {
            fail!(CANNOT, "Index key '{path}' has a field name that is empty or starts with '$'");
        }
    }
    Ok(())
}

fn check_id_index(spec: Doc, has_default_collation: bool) -> Result<()> {
    let is_allowed =
        |name| matches!(name, "key" | "name" | "v" | "ns" | "collation" | "background");
    if let Some((name, _)) = spec.iter().find(|(name, _)| !is_allowed(name)) {
        fail!(BAD_OPTION, "The field '{name}' is not valid for an _id index specification");
    }
    let key = spec.get("key");
    if key.as_document().and_then(|key| key.get("_id").exact_i64()) != Some(1) {
        fail!(
            code::BAD_VALUE,
            "The field 'key' for an _id index must be {{_id: 1}}, but got {key}"
        );
    }
    if !has_default_collation {
        fail!(code::BAD_VALUE, "The _id index must have the same collation as the collection");
    }
    Ok(())
}

fn check_combination(spec: Doc, key: Doc, kind: Kind) -> Result<()> {
    let (is_unique, is_sparse) = (spec.get("unique").truthy(), spec.get("sparse").truthy());
    let expires = spec.has("expireAfterSeconds");
    if is_sparse && spec.has("partialFilterExpression") {
        fail!(CANNOT, "cannot mix \"partialFilterExpression\" and \"sparse\" options");
    }
    if expires && key.count() > 1 {
        fail!(CANNOT, "TTL indexes are single-field indexes, compound indexes do not support TTL");
    }
    match spec.get("wildcardProjection").as_document() {
        Some(_) if kind != Kind::Wildcard => {
            fail!(
                code::BAD_VALUE,
                "The field 'wildcardProjection' is only allowed in a wildcard index"
            );
        }
        Some(projection) if projection.is_empty() || !key.has("$**") => {
            fail!(
                code::FAILED_TO_PARSE,
                "The field 'wildcardProjection' needs the key '$**', and cannot be empty"
            );
        }
        None if kind == Kind::Wildcard && key.has("$**") && key.count() > 1 => {
            fail!(
                CANNOT,
                "Compound wildcard indexes on all fields must also specify 'wildcardProjection'"
            );
        }
        _ => {}
    }
    let limit = |name, default| spec.get(name).as_f64().unwrap_or(default);
    match kind {
        Kind::Hashed if is_unique => {
            fail!(16764, "Hashed indexes cannot guarantee uniqueness. Use a regular index.")
        }
        Kind::Wildcard if is_unique || is_sparse || expires => {
            fail!(
                CANNOT,
                "A wildcard index does not support the unique, sparse or expireAfterSeconds options"
            );
        }
        Kind::Flat | Kind::Sphere if is_unique => {
            fail!(CANNOT, "A geospatial index cannot be unique in larder")
        }
        Kind::Flat if !(1.0..=32.0).contains(&limit("bits", 26.0)) => {
            fail!(code::INVALID_OPTIONS, "bits for a 2d index must be from 1 to 32");
        }
        Kind::Flat
            if !(f64::MIN_POSITIVE..f64::INFINITY)
                .contains(&(limit("max", 180.0) - limit("min", -180.0))) =>
        {
            fail!(code::INVALID_OPTIONS, "min and max of a 2d index must enclose a finite area");
        }
        _ => Ok(()),
    }
}

fn check_partial(node: &Node, depth: usize) -> Result<()> {
    match node {
        _ if depth > MAX_PARTIAL_DEPTH => {
            fail!(CANNOT, "partialFilterExpression depth may not exceed {MAX_PARTIAL_DEPTH}");
        }
        Node::And(nodes) | Node::Or(nodes) => {
            nodes.iter().try_for_each(|it| check_partial(it, depth + 1))
        }
        Node::Always(_)
        | Node::Field(
            _,
            Test::Compare(..)
            | Test::In(_)
            | Test::Exists
            | Test::Type(_)
            | Test::Within(_)
            | Test::Intersects(_),
        ) => Ok(()),
        _ => fail!(
            CANNOT,
            "Expression not supported in partial index: it can use comparisons, $in, $type, \
             $exists: true, $geoWithin, $geoIntersects, $and and $or"
        ),
    }
}

fn check_wildcard_overlap(index: &Index) -> Result<()> {
    for wildcard in &index.columns {
        let ColumnKind::Wildcard(coverage) = &wildcard.kind else { continue };
        let root = wildcard.path.as_str().strip_suffix(".$**");
        for path in
            index.columns.iter().filter(|it| !it.kind.is_derived()).map(|it| it.path.as_str())
        {
            if coverage.holds(path) || root.is_some_and(|root| is_within(root, path)) {
                let code = if root.is_some() { 7246204 } else { 7246209 };
                fail!(
                    code,
                    "The wildcard of a compound index must leave out its other field {path}"
                );
            }
        }
    }
    Ok(())
}

/// The text fields, which must be adjacent, become the one pair `_fts` and `_ftsx`.
fn text_key(key: Doc) -> Result<Document> {
    let mut out = Builder::new();
    let (mut has_text, mut has_suffix) = (false, false);
    for (path, value) in key.iter().filter(|(path, _)| *path != "_ftsx") {
        match (value.as_str(), has_text) {
            (Some(_), _) if has_suffix => {
                fail!(CANNOT, "'text' fields in index must all be adjacent")
            }
            (Some(_), true) => {}
            (Some(_), false) => _ = out.push("_fts", "text").push("_ftsx", 1),
            (None, _) => _ = out.push(path, value),
        }
        has_suffix = has_text && value.is_number();
        has_text |= !value.is_number();
    }
    Ok(out.finish())
}

fn push_text_options(spec: Doc, key: Doc, out: &mut Builder) -> Result<()> {
    let fields = key.iter().filter(|(path, value)| value.as_str().is_some() && *path != "_fts");
    let mut weights: std::collections::BTreeMap<&str, i32> =
        fields.map(|(path, _)| (path, 1)).collect();
    match spec.get("weights") {
        Value::Missing => {}
        Value::String("$**") => _ = weights.insert("$**", 1),
        Value::Document(given) => {
            for (path, weight) in given.iter() {
                check_path(path)?;
                match weight.as_f64() {
                    Some(weight) if (1.0..MAX_WEIGHT).contains(&weight) => {
                        weights.insert(path, weight as i32)
                    }
                    _ => fail!(
                        CANNOT,
                        "text index weight must be a number above 0 and below {MAX_WEIGHT}, not {weight}"
                    ),
                };
            }
        }
        _ => fail!(CANNOT, "text index option 'weights' must be an object"),
    }
    if weights.is_empty() {
        fail!(CANNOT, "text index option 'weights' must specify fields or the wildcard");
    }
    let language = spec.get("default_language").as_str().unwrap_or("english");
    if !text::is_language(language) {
        fail!(CANNOT, "default_language '{language}' is not supported");
    }
    let field = spec.get("language_override").as_str().unwrap_or("language");
    if field.is_empty() || field.starts_with('$') || field.contains('.') {
        fail!(CANNOT, "language_override is not valid");
    }
    out.document("weights", |out| {
        weights.iter().for_each(|(path, weight)| _ = out.push(path, *weight))
    });
    out.push("default_language", language).push("language_override", field);
    out.push("textIndexVersion", spec.get("textIndexVersion").exact_i32().unwrap_or(3));
    Ok(())
}
