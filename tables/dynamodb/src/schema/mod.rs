//! A table's definition, and what the store derives from it: index entries, deadlines and a feed.

mod keys;
mod stream;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use store::key::KeyBuf;
use store::{Entries, IndexSpec, Layout, Micros, Refusal};

pub use keys::{KeyAttribute, KeySchema};
pub use store::SECOND;
pub use stream::{Stream, View};

use crate::error::{Result, invalid, invalid_parameter};
use crate::expression::Path;
use crate::value::{Item, Kind, number};

pub type Table = store::Table<Definition>;

/// Of the stored definitions.
const FORMAT: u8 = 1;
/// DynamoDB leaves alone an item whose time to live is further in the past than this, since that
/// is more likely a mistake than a date.
const OLDEST_EXPIRY: Micros = 5 * 365 * 24 * 3600 * SECOND;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition {
    pub id: String,
    pub created: Micros,
    pub key: KeySchema,
    pub indexes: Vec<Index>,
    /// None if the table is billed per request.
    pub throughput: Option<Throughput>,
    /// The latest stream, which may be closed.
    pub stream: Option<Stream>,
    pub time_to_live: Option<TimeToLive>,
    pub tags: BTreeMap<String, String>,
    pub deletion_protected: bool,
    pub class: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    pub local: bool,
    pub key: KeySchema,
    pub projected: Projected,
    pub throughput: Option<Throughput>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Projected {
    All,
    /// The table's key, the index's key, and these attributes.
    KeysAnd(Vec<String>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Throughput {
    pub read: i64,
    pub write: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimeToLive {
    pub attribute: String,
    pub enabled_at: Micros,
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    store::definition::encode(FORMAT, value)
}

fn decode<T: for<'a> Deserialize<'a>>(bytes: &[u8]) -> std::result::Result<T, String> {
    store::definition::decode(FORMAT, bytes)
}

impl Definition {
    pub fn index(&self, name: &str) -> Option<&Index> {
        self.indexes.iter().find(|index| index.name == name)
    }

    pub fn open_stream(&self) -> Option<&Stream> {
        self.stream.as_ref().filter(|stream| stream.closed.is_none())
    }

    /// The attributes of the table's key and then of its indexes' keys, some more than once.
    pub fn key_attributes(&self) -> impl Iterator<Item = &KeyAttribute> {
        self.key.attributes().chain(self.indexes.iter().flat_map(|index| index.key.attributes()))
    }

    /// [`Self::key_attributes`], each once, in order of name.
    pub fn defined_attributes(&self) -> Vec<&KeyAttribute> {
        let mut attributes: Vec<_> = self.key_attributes().collect();
        attributes.sort_by_key(|attribute| &attribute.name);
        attributes.dedup();
        attributes
    }

    pub fn projects(&self, index: &Index, attribute: &[u8]) -> bool {
        let Projected::KeysAnd(others) = &index.projected else { return true };
        self.key.has(attribute)
            || index.key.has(attribute)
            || others.iter().any(|other| other.as_bytes() == attribute)
    }

    /// An item's key in an index and what is kept of it there, if it is in that index.
    pub fn entry<'a>(&self, index: &Index, item: Item<'a>) -> Option<(KeyBuf, Cow<'a, [u8]>)> {
        let key = index.key.find(item)?;
        let kept = match index.projected {
            Projected::All => item.as_bytes().into(),
            _ => item.only(|name| self.projects(index, name)).into_bytes().into(),
        };
        Some((key, kept))
    }

    /// Refuses values that an index could not use as its key. One that `before` had already is
    /// from before the index, and only keeps the item out of it.
    pub fn check_index_keys(&self, item: Item, before: Item) -> Result<()> {
        for index in &self.indexes {
            for (attribute, limit) in index.key.with_limits() {
                let KeyAttribute { name, kind } = attribute;
                let Some(value) = item.get(name).filter(|&it| before.get(name) != Some(it)) else {
                    continue;
                };
                let (index, size) = (&index.name, value.body.len());
                if value.kind != *kind {
                    return Err(invalid_parameter!(
                        "Type mismatch for Index Key {name} Expected: {kind} Actual: {} \
                         IndexName: {index}",
                        value.kind
                    )
                    .misfit());
                }
                if size == 0 {
                    return Err(invalid!(
                        "One or more parameter values are not valid. A value specified for a \
                         secondary index key is not supported. {}. IndexName: {index}, \
                         IndexKey: {name}",
                        attribute.cannot_be_empty()
                    ));
                }
                if size > limit {
                    return Err(invalid_parameter!(
                        "Size limit exceeded for Index Key {name} Actual Size: {size} bytes \
                         Max Size: {limit} bytes IndexName: {index}"
                    ));
                }
            }
        }
        Ok(())
    }

    /// Refuses paths that reach inside a key attribute.
    pub fn check_paths<'a>(&self, paths: impl IntoIterator<Item = &'a Path>) -> Result<()> {
        for Path { attribute, .. } in paths.into_iter().filter(|path| !path.steps.is_empty()) {
            if self.key_attributes().any(|key| key.name == **attribute) {
                let role = if self.key.has(attribute.as_bytes()) { "Key" } else { "IndexKey" };
                return Err(invalid!(
                    "Key attributes must be scalars; list random access '[]' and map lookup '.' \
                     are not allowed: {role}: {attribute}"
                ));
            }
        }
        Ok(())
    }
}

impl store::Schema for Definition {
    fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    fn decode(bytes: &[u8]) -> std::result::Result<Self, String> {
        decode(bytes)
    }

    fn layout(&self) -> Layout {
        let spec = |index: &Index| IndexSpec { name: index.name.clone(), unique: false };
        Layout {
            indexes: self.indexes.iter().map(spec).collect(),
            feed: self.open_stream().map(Stream::feed),
            deadline_rule: self.time_to_live.as_ref().map(|rule| rule.attribute.clone()),
            ..Layout::default()
        }
    }

    fn index_entries(
        &self,
        _key: &[u8],
        row: &[u8],
        out: &mut Entries,
    ) -> std::result::Result<(), Refusal> {
        let item = Item::stored(row).map_err(Refusal::new)?;
        for (place, index) in self.indexes.iter().enumerate() {
            if let Some((key, kept)) = self.entry(index, item) {
                out.add(place, &key, &kept);
            }
        }
        Ok(())
    }

    fn deadline(&self, _key: &[u8], row: &[u8]) -> Option<Micros> {
        let rule = self.time_to_live.as_ref()?;
        let value = Item::stored(row).ok()?.get(&rule.attribute).filter(|it| it.kind == Kind::N)?;
        let deadline = Micros::try_from(number::to_whole(value.body)?).ok()?.checked_mul(SECOND)?;
        (deadline >= rule.enabled_at - OLDEST_EXPIRY).then_some(deadline)
    }
}
