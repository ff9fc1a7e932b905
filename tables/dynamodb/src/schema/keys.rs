//! From key attributes to the store's keys and back.

use serde::{Deserialize, Serialize};
use store::key::{KeyBuf, KeyReader, Range};

use crate::error::{Error, Result, invalid, invalid_parameter};
use crate::expression::{Comparator, KeyTest};
use crate::value::{Item, ItemBuf, Kind, Value};

const MAX_HASH_BYTES: usize = 2048;
const MAX_RANGE_BYTES: usize = 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeySchema {
    pub hash: KeyAttribute,
    pub range: Option<KeyAttribute>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyAttribute {
    pub name: String,
    pub kind: Kind,
}

impl KeySchema {
    pub fn attributes(&self) -> impl Iterator<Item = &KeyAttribute> {
        [&self.hash].into_iter().chain(&self.range)
    }

    /// Each attribute, with the most bytes that it may hold.
    pub fn with_limits(&self) -> impl Iterator<Item = (&KeyAttribute, usize)> {
        self.attributes().zip([MAX_HASH_BYTES, MAX_RANGE_BYTES])
    }

    pub fn has(&self, name: &[u8]) -> bool {
        self.attributes().any(|attribute| attribute.name.as_bytes() == name)
    }

    /// The key of an item that is to be stored.
    pub fn of_item(&self, item: Item) -> Result<KeyBuf> {
        self.checked(item, |KeyAttribute { name, kind }, found| match found {
            None => invalid_parameter!("Missing the key {name} in the item"),
            Some(actual) => {
                invalid_parameter!("Type mismatch for key {name} expected: {kind} actual: {actual}")
            }
        })
    }

    /// A `Key` parameter, which has the key attributes and no others.
    pub fn of_key(&self, key: Item) -> Result<KeyBuf> {
        if key.as_map().members().count() != self.attributes().count() {
            return Err(mismatch().misfit());
        }
        self.within(key)
    }

    /// This key among the attributes of a longer one.
    pub fn within(&self, key: Item) -> Result<KeyBuf> {
        self.checked(key, |_, _| mismatch())
    }

    /// The key of an item that may lack one, as in a sparse index.
    pub fn find(&self, item: Item) -> Option<KeyBuf> {
        self.encode(item, |_, _, _| ()).ok()
    }

    /// The key attributes that a key in the store was made from.
    pub fn decode(&self, key: &[u8]) -> Result<ItemBuf> {
        let mut reader = KeyReader::new(key);
        let hash = reader.partition()?.1;
        let range = if self.range.is_some() { reader.bytes()? } else { Default::default() };
        let parts = self.attributes().zip([&*hash, &*range]);
        let parts = parts.map(|(it, body)| (it.name.as_str(), Value { kind: it.kind, body }));
        Ok(ItemBuf::from_attributes(parts))
    }

    /// The keys of one partition whose range attribute passes `test`. Each bound is a prefix, since
    /// in an index the table's key follows.
    pub fn range_of(partition: &KeyBuf, test: Option<&KeyTest>) -> Range {
        let all = Range::prefix(partition);
        let at = |sort: Value| {
            let mut key = partition.clone();
            key.bytes(sort.body);
            key
        };
        match test {
            None => all,
            Some(KeyTest::BeginsWith(prefix)) => {
                Range::prefix(partition.clone().bytes_prefix(prefix.value().body))
            }
            Some(KeyTest::Between(low, high)) => {
                all.from(&at(low.value())).through_prefix(&at(high.value()))
            }
            Some(KeyTest::Compare(comparator, operand)) => {
                let key = at(operand.value());
                match comparator {
                    Comparator::Equal => Range::prefix(&key),
                    Comparator::NotEqual => all,
                    Comparator::Less => all.before(&key),
                    Comparator::AtMost => all.through_prefix(&key),
                    Comparator::Greater => all.after_prefix(&key),
                    Comparator::AtLeast => all.from(&key),
                }
            }
        }
    }

    fn checked(
        &self,
        item: Item,
        unsuitable: impl Fn(&KeyAttribute, Option<Kind>) -> Error,
    ) -> Result<KeyBuf> {
        self.encode(item, |attribute, value, limit| match value {
            Some(value) if value.kind == attribute.kind => attribute.bad_length(value, limit),
            other => unsuitable(attribute, other.map(|value| value.kind)).misfit(),
        })
    }

    fn encode<E>(
        &self,
        item: Item,
        refuse: impl Fn(&KeyAttribute, Option<Value>, usize) -> E,
    ) -> std::result::Result<KeyBuf, E> {
        let body = |attribute: &KeyAttribute, limit| match item.get(&attribute.name) {
            Some(Value { kind, body })
                if kind == attribute.kind && (1..=limit).contains(&body.len()) =>
            {
                Ok(body)
            }
            other => Err(refuse(attribute, other, limit)),
        };
        let mut key = KeyBuf::partition(body(&self.hash, MAX_HASH_BYTES)?);
        if let Some(range) = &self.range {
            key.bytes(body(range, MAX_RANGE_BYTES)?);
        }
        Ok(key)
    }
}

impl KeyAttribute {
    /// Refuses an operand of a key condition that no key could be.
    pub fn check_operand(&self, operand: Value, limit: usize) -> Result<()> {
        match operand.body.len() {
            _ if operand.kind != self.kind => {
                Err(invalid_parameter!("Condition parameter type does not match schema type"))
            }
            length if (1..=limit).contains(&length) => Ok(()),
            _ => Err(self.bad_length(operand, limit)),
        }
    }

    pub(super) fn cannot_be_empty(&self) -> String {
        let kind = if self.kind == Kind::S { "string" } else { "binary" };
        format!("The AttributeValue for a key attribute cannot contain an empty {kind} value")
    }

    fn bad_length(&self, value: Value, limit: usize) -> Error {
        if value.body.is_empty() {
            let why = self.cannot_be_empty();
            invalid!("One or more parameter values are not valid. {why}. Key: {}", self.name)
        } else if limit == MAX_HASH_BYTES {
            // The missing space is DynamoDB's.
            invalid_parameter!(
                "Size of hashkey has exceeded the maximum size limit of{limit} bytes"
            )
        } else {
            invalid_parameter!(
                "Aggregated size of all range keys has exceeded the size limit of {limit} bytes"
            )
        }
    }
}

fn mismatch() -> Error {
    invalid!("The provided key element does not match the schema")
}
