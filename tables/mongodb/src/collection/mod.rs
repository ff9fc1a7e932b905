//! A collection or view, as the store's catalog keeps it.
//!
//! Rows are the documents' own bytes. They are ordered by `_id`, so that index costs nothing, and
//! a lookup by it is one read. A time series is ordered by time, and a capped collection by
//! arrival.

pub mod buckets;
pub mod catalog;
pub mod names;
pub mod options;
mod validator;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use documents::{Builder, Collation, Doc, Document, Result, Value, code, doc, fail, key};
use parking_lot::Mutex;
use store::key::KeyBuf;
use store::{AnyTable, Batch, Entries, FeedSpec, IndexSpec, Layout, Micros, Refusal, Row, Schema};

use crate::fields::as_uuid;
use crate::index::{ID_INDEX, Index};
pub use validator::Validator;

const FORMAT: i32 = 1;
const FEED: &str = "changes";

pub struct Collection {
    pub definition: Definition,
    pub shape: Shape,
    pub collation: Option<Collation>,
    pub validator: Option<Validator>,
    /// The order of the rows, as an index that the planner can use.
    pub primary: Option<Index>,
}

/// What is stored of a collection. All else follows from it.
#[derive(Clone)]
pub struct Definition {
    pub uuid: [u8; 16],
    /// As `listCollections` shows them.
    pub options: Document,
    /// Those that the store keeps, in its order.
    pub indexes: Vec<Arc<Index>>,
    /// For how long change streams can resume. Zero records no changes.
    pub retention: Duration,
}

pub enum Shape {
    Plain,
    Capped(Cap),
    Series(Series),
    View { source: String, pipeline: Document },
}

pub struct Cap {
    pub bytes: u64,
    pub count: u64,
    /// No row is before this. It saves passing over the evicted ones again.
    pub floor: Mutex<KeyBuf>,
}

pub struct Series {
    pub time_field: String,
    pub meta_field: Option<String>,
    lifetime_seconds: Option<i64>,
}

impl Collection {
    pub fn new(definition: Definition) -> Result<Self> {
        let options = definition.options.as_doc();
        let collation =
            options.get("collation").as_document().map(Collation::parse).transpose()?.flatten();
        let shape = Shape::of(options);
        let primary = match &shape {
            Shape::Plain => {
                let name = options
                    .get("clusteredIndex")
                    .as_document()
                    .and_then(|it| it.get("name").as_str());
                Some(id_index(name.unwrap_or(ID_INDEX), collation.as_ref())?)
            }
            Shape::Series(Series { time_field, .. }) => {
                Some(Index::new(doc! { "key": &doc! { time_field: 1 } })?)
            }
            Shape::Capped(_) | Shape::View { .. } => None,
        };
        let validator = Validator::new(options, collation.as_ref())?;
        Ok(Self { definition, shape, collation, validator, primary })
    }

    pub fn options(&self) -> Doc<'_> {
        self.definition.options.as_doc()
    }

    pub fn indexes(&self) -> &[Arc<Index>] {
        &self.definition.indexes
    }

    /// The `_id` index, if it is the order of the rows.
    pub fn id_order(&self) -> Option<&Index> {
        self.primary.as_ref().filter(|_| matches!(self.shape, Shape::Plain))
    }

    /// Those that users see.
    pub fn listed_indexes(&self) -> impl Iterator<Item = &Index> {
        self.id_order().into_iter().chain(self.indexes().iter().map(|index| &**index))
    }

    pub fn is_view(&self) -> bool {
        matches!(self.shape, Shape::View { .. })
    }

    pub fn keeps_images(&self) -> bool {
        self.options()
            .get("changeStreamPreAndPostImages")
            .as_document()
            .is_some_and(|it| it.get("enabled").truthy())
    }

    /// The key of the one row that a filter such as `{_id: 5}` can match.
    pub fn key_of_filter(&self, filter: Doc) -> Option<Vec<u8>> {
        let mut fields = filter.iter();
        let (Some(("_id", id)), None, Shape::Plain) = (fields.next(), fields.next(), &self.shape)
        else {
            return None;
        };
        let is_literal = match id {
            Value::Document(fields) => {
                fields.first().is_none_or(|(name, _)| !name.starts_with('$'))
            }
            Value::Regex(..) | Value::Array(_) | Value::Undefined => false,
            _ => true,
        };
        is_literal.then(|| self.key_of_id(id))
    }

    pub fn key_of_id(&self, id: Value) -> Vec<u8> {
        let mut key = Vec::with_capacity(32);
        key::encode(id, self.collation.as_ref(), &mut key);
        key
    }

    fn expiry(&self, doc: Doc) -> Option<i64> {
        let by_index = self.indexes().iter().filter_map(|index| index.expiry(doc));
        let by_age = match &self.shape {
            Shape::Series(series) => series.lifetime_seconds.zip(series.time(doc).ok()),
            _ => match doc.get("_id") {
                Value::Date(millis) => {
                    self.options().get("expireAfterSeconds").exact_i64().zip(Some(millis))
                }
                _ => None,
            },
        };
        by_index
            .chain(
                by_age.map(|(seconds, millis)| millis.saturating_add(seconds.saturating_mul(1000))),
            )
            .min()
    }
}

/// Though it is unique, its specification does not say so.
pub fn id_index(name: &str, collation: Option<&Collation>) -> Result<Index> {
    let key = doc! { "_id": 1 };
    Index::new(
        doc! { "v": 2, "key": &key, "name": name, "collation": collation.map(Collation::spec) },
    )
}

pub fn feed_spec(retention: Duration, old_rows: bool) -> FeedSpec {
    FeedSpec { name: FEED.to_owned(), retention, old_rows, new_rows: true }
}

impl Shape {
    fn of(options: Doc) -> Self {
        let positive = |name| {
            options.get(name).exact_i64().filter(|it| *it > 0).map_or(u64::MAX, i64::unsigned_abs)
        };
        if let Some(source) = options.get("viewOn").as_str() {
            let pipeline = options.get("pipeline").as_array().unwrap_or(Doc::EMPTY).to_owned();
            Self::View { source: source.to_owned(), pipeline }
        } else if let Some(series) = options.get("timeseries").as_document() {
            Self::Series(Series {
                time_field: series.get("timeField").as_str().unwrap_or_default().to_owned(),
                meta_field: series.get("metaField").as_str().map(str::to_owned),
                lifetime_seconds: options.get("expireAfterSeconds").exact_i64(),
            })
        } else if options.get("capped").truthy() {
            Self::Capped(Cap {
                bytes: positive("size"),
                count: positive("max"),
                floor: Mutex::default(),
            })
        } else {
            Self::Plain
        }
    }
}

impl Series {
    pub fn time(&self, measurement: Doc) -> Result<i64> {
        match measurement.get(&self.time_field) {
            Value::Date(millis) => Ok(millis),
            _ => fail!(
                code::BAD_VALUE,
                "'{}' must be present and contain a valid BSON UTC datetime value",
                self.time_field
            ),
        }
    }
}

impl Schema for Collection {
    fn encode(&self) -> Vec<u8> {
        let Definition { uuid, options, indexes, retention } = &self.definition;
        let mut out = Builder::new();
        out.push("format", FORMAT).push("uuid", Value::Binary(4, uuid)).push("options", options);
        out.push("retentionSeconds", retention.as_secs().cast_signed());
        out.array("indexes", |out| out.extend(indexes.iter().map(|index| index.spec())));
        out.into_bytes()
    }

    fn decode(bytes: &[u8]) -> Result<Self, String> {
        let stored =
            Doc::validate(bytes, 2 * documents::MAX_DEPTH).map_err(|error| error.to_string())?;
        let (Some(FORMAT), Some(uuid)) =
            (stored.get("format").exact_i32(), as_uuid(stored.get("uuid")))
        else {
            return Err(format!(
                "a collection has format {}, and this version reads {FORMAT}",
                stored.get("format")
            ));
        };
        let specs = stored
            .get("indexes")
            .as_array()
            .unwrap_or(Doc::EMPTY)
            .values()
            .filter_map(Value::as_document);
        let indexes =
            specs.map(|spec| Index::new(spec.to_owned()).map(Arc::new)).collect::<Result<_>>();
        let options = stored.get("options").as_document().unwrap_or(Doc::EMPTY).to_owned();
        let retention = Duration::from_secs(
            stored.get("retentionSeconds").exact_i64().unwrap_or(0).unsigned_abs(),
        );
        let collection =
            indexes.and_then(|indexes| Self::new(Definition { uuid, options, indexes, retention }));
        collection.map_err(|error| error.to_string())
    }

    fn layout(&self) -> Layout {
        let retention = self.definition.retention;
        let is_watched =
            !retention.is_zero() && matches!(self.shape, Shape::Plain | Shape::Capped(_));
        let expiring = self
            .indexes()
            .iter()
            .filter_map(|index| Some(format!("{:?}={} ", index.name, index.ttl_seconds?)));
        let rule: String = expiring
            .chain(self.options().get("expireAfterSeconds").present().map(|it| it.to_string()))
            .collect();
        Layout {
            indexes: self
                .indexes()
                .iter()
                .map(|it| IndexSpec { name: it.stored_name(), unique: it.is_unique })
                .collect(),
            feed: is_watched.then(|| feed_spec(retention, self.keeps_images())),
            deadline_rule: (!rule.is_empty()).then_some(rule),
            // Its keys share one token, so one lock puts its inserts and evictions in order.
            lock_partitions: matches!(self.shape, Shape::Capped(_)),
            ..Layout::default()
        }
    }

    fn index_entries(&self, _key: &[u8], data: &[u8], out: &mut Entries) -> Result<(), Refusal> {
        thread_local!(static KEY: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        KEY.with_borrow_mut(|buffer| {
            for (place, index) in self.indexes().iter().enumerate() {
                let marks =
                    index.entries(Doc::trusted(data), buffer, |key| out.add(place, key, &[]));
                out.mark(place, marks.map_err(Refusal::new)?);
            }
            Ok(())
        })
    }

    fn deadline(&self, _key: &[u8], data: &[u8]) -> Option<Micros> {
        Some(self.expiry(Doc::trusted(data))?.saturating_mul(1000))
    }

    fn on_due(&self, batch: &mut Batch, table: &AnyTable, row: &Row) -> store::Result<()> {
        let note = crate::changes::Note::default().of_delete(Doc::trusted(row.data()));
        batch.delete_with(table, row.key(), &note)
    }
}
