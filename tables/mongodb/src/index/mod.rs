//! Indexes: what a specification means, and which keys a document gets.
//!
//! Every kind is a list of columns, and an entry is their keys joined. A text, geospatial or
//! wildcard column derives its keys from the document: terms, cells, or paths with their values.

mod grid;
mod keys;
pub mod spec;
mod wildcard;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use documents::{Collation, Context, Doc, Document, Filter, Path, Result, Value, key, text};

pub use grid::Grid;
pub use wildcard::{Coverage, is_within};

pub const ID_INDEX: &str = "_id_";
pub const MAX_COLUMNS: usize = 32;

/// Of an index's marks, bit `n` below [`MAX_COLUMNS`] says that column `n` has met an array. This
/// one says that a geospatial index holds more than points.
pub const SHAPES_MARK: u64 = 1 << 63;

/// The mark of a wildcard index's path that has met an array. Paths share marks, to no harm.
pub fn wildcard_mark(path: &str) -> u64 {
    1 << (MAX_COLUMNS as i64 + store::key::token(path.as_bytes()).rem_euclid(31))
}

pub struct Index {
    spec: Document,
    pub name: String,
    pub columns: Vec<Column>,
    pub is_unique: bool,
    pub is_sparse: bool,
    pub is_hidden: bool,
    /// `prepareUnique`: old duplicates stay, and new ones are refused.
    pub refuses_duplicates: bool,
    pub partial: Option<Filter>,
    pub collation: Option<Collation>,
    pub ttl_seconds: Option<i64>,
    /// The queries that it has served.
    pub uses: AtomicU64,
}

pub struct Column {
    pub path: Path,
    pub is_descending: bool,
    pub kind: ColumnKind,
}

pub enum ColumnKind {
    Ordered,
    Hashed,
    Geo(Grid),
    Text(text::Index),
    Wildcard(Coverage),
}

impl Index {
    /// Reads a specification that [`spec::normalize`] has checked and completed.
    pub fn new(spec: Document) -> Result<Self> {
        let fields = spec.as_doc();
        let collation =
            fields.get("collation").as_document().map(Collation::parse).transpose()?.flatten();
        let context = Context { collation: collation.clone(), ..Context::default() };
        let condition = fields.get("partialFilterExpression").as_document();
        let key = fields.get("key").as_document().unwrap_or(Doc::EMPTY);
        let columns = key.iter().filter(|(path, _)| *path != "_ftsx");
        Ok(Self {
            name: fields.get("name").as_str().unwrap_or_default().to_owned(),
            columns: columns
                .map(|(path, kind)| Column::new(path, kind, fields))
                .collect::<Result<_>>()?,
            is_unique: fields.get("unique").truthy() || spec::is_id_pattern(key),
            is_sparse: fields.get("sparse").truthy(),
            is_hidden: fields.get("hidden").truthy(),
            refuses_duplicates: fields.get("prepareUnique").truthy(),
            partial: condition.map(|condition| Filter::parse(condition, &context)).transpose()?,
            collation,
            ttl_seconds: fields.get("expireAfterSeconds").truncated_i64(),
            uses: AtomicU64::new(0),
            spec,
        })
    }

    /// As `listIndexes` shows it.
    pub fn spec(&self) -> Doc<'_> {
        self.spec.as_doc()
    }

    pub fn key_pattern(&self) -> Doc<'_> {
        self.spec().get("key").as_document().unwrap_or(Doc::EMPTY)
    }

    pub fn has_key_pattern(&self, pattern: Doc) -> bool {
        documents::compare(self.key_pattern().into(), pattern.into(), None).is_eq()
    }

    /// The store rebuilds an index whose name changes, as one that becomes unique must be.
    pub fn stored_name(&self) -> String {
        format!("{}{}", if self.is_unique { '!' } else { '+' }, self.name)
    }

    pub fn note_use(&self) {
        self.uses.fetch_add(1, Relaxed);
    }

    pub fn text(&self) -> Option<&text::Index> {
        self.columns.iter().find_map(|column| match &column.kind {
            ColumnKind::Text(text) => Some(text),
            _ => None,
        })
    }

    /// When the document expires, in milliseconds since the epoch.
    pub fn expiry(&self, doc: Doc) -> Option<i64> {
        let lifetime = self.ttl_seconds?.saturating_mul(1000);
        if self.partial.as_ref().is_some_and(|condition| !condition.matches(doc).unwrap_or(false)) {
            return None;
        }
        let mut earliest: Option<i64> = None;
        self.columns.first()?.path.leaves(doc, &mut |value| {
            if let Value::Date(millis) = value {
                earliest = Some(earliest.map_or(millis, |it| it.min(millis)));
            }
        });
        Some(earliest?.saturating_add(lifetime))
    }
}

impl Column {
    fn new(path: &str, order: Value, spec: Doc) -> Result<Self> {
        let limit = |name, default| spec.get(name).as_f64().unwrap_or(default);
        let kind = match (order.as_str(), path.strip_suffix("$**")) {
            (Some("text"), _) => ColumnKind::Text(text::Index::parse(spec)?),
            (Some("hashed"), _) => ColumnKind::Hashed,
            (Some("2dsphere"), _) => ColumnKind::Geo(Grid::EARTH),
            (Some("2d"), _) => ColumnKind::Geo(Grid {
                is_spherical: false,
                min: limit("min", -180.0),
                max: limit("max", 180.0),
            }),
            (_, Some("")) => {
                let projection = spec.get("wildcardProjection").as_document().unwrap_or(Doc::EMPTY);
                ColumnKind::Wildcard(Coverage::projected(projection)?)
            }
            (_, Some(root)) => ColumnKind::Wildcard(Coverage::under(root.trim_end_matches('.'))),
            (_, None) => ColumnKind::Ordered,
        };
        Ok(Self {
            path: Path::new(path),
            is_descending: order.as_f64().is_some_and(|it| it < 0.0),
            kind,
        })
    }

    /// Appends a value's key as this column stores it.
    pub fn encode(&self, value: Value, collation: Option<&Collation>, out: &mut Vec<u8>) {
        let start = out.len();
        key::encode(value, collation, out);
        if matches!(self.kind, ColumnKind::Hashed) {
            let hash = hash(&out[start..]);
            out.truncate(start);
            key::encode(hash.into(), None, out);
        } else if self.is_descending {
            key::invert(&mut out[start..]);
        }
    }
}

impl ColumnKind {
    pub fn is_derived(&self) -> bool {
        !matches!(self, Self::Ordered | Self::Hashed)
    }
}

/// What a hashed index holds for a key. It fits a double, whose own key is short.
pub fn hash(key: &[u8]) -> i64 {
    store::key::token(key) >> 11
}
