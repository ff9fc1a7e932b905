//! Where things are within a partition.
//!
//! A key is the token and the partition key, and then a sort key that starts with a section.

use std::borrow::Cow;

use smallvec::SmallVec;
use store::key::{KeyBuf, KeyReader, Range};

use crate::error::{Result, require};
use crate::protocol::wire::{Reader, Writer};
use crate::schema::{Column, TableDef};
use crate::types::{Type, order};

/// One empty row, which is there if the next section has any. Looking it up costs a reader only a
/// Bloom filter's answer, where looking for the tombstones themselves would cost a seek.
pub const HAS_TOMBSTONES: u8 = 0;
pub const TOMBSTONES: u8 = 1;
pub const STATICS: u8 = 2;
pub const ROWS: u8 = 3;

/// What the keys of one partition start with.
#[derive(Clone, PartialEq, Eq)]
pub struct Partition(KeyBuf);

impl Partition {
    pub fn new(table: &TableDef, values: &[impl AsRef<[u8]>]) -> Result<Self> {
        let canonical: SmallVec<[Cow<[u8]>; 4]> = (table.partition_key().iter().zip(values))
            .map(|(column, value)| with_all_fields(&column.ty, value.as_ref()))
            .collect();
        let serialized = serialize(&canonical)?;
        require!(!serialized.is_empty(), "Key may not be empty");
        Ok(Self(KeyBuf::partition(&serialized)))
    }

    /// The partition of a stored key, and its sort key.
    pub fn split(key: &[u8]) -> Result<(Self, &[u8])> {
        let (prefix, sort_key) = key.split_at(store::key::partition_len(key)?);
        Ok((Self(prefix.into()), sort_key))
    }

    pub fn prefix(&self) -> &[u8] {
        &self.0
    }

    pub fn key(&self, sort_key: &[u8]) -> KeyBuf {
        let mut key = self.0.clone();
        key.raw(sort_key);
        key
    }

    /// The stored keys for a range of sort keys.
    pub fn range(&self, sort_keys: &Range) -> Range {
        let end = sort_keys.end().unwrap_or(&[ROWS + 1]);
        Range::all().from(&self.key(sort_keys.start())).before(&self.key(end))
    }

    /// The partition key, as [`serialize`] made it.
    pub fn serialized(&self) -> Result<Cow<'_, [u8]>> {
        Ok(KeyReader::new(&self.0).partition()?.1)
    }
}

/// The token comes from the bytes, so a user type must have the same ones however it was written.
fn with_all_fields<'a>(ty: &Type, bytes: &'a [u8]) -> Cow<'a, [u8]> {
    let Type::User(user) = ty.bare() else { return bytes.into() };
    let fields = crate::types::value::fields(bytes).chain(std::iter::repeat(None));
    crate::types::value::tuple_of(fields.take(user.fields.len())).into()
}

/// A partition key as Cassandra and its drivers hash it.
pub fn serialize<T: AsRef<[u8]>>(values: &[T]) -> Result<Cow<'_, [u8]>> {
    let len: usize = values.iter().map(|value| value.as_ref().len()).sum();
    require!(len <= u16::MAX.into(), "Key length of {len} is longer than maximum of 65535");
    if let [only] = values {
        return Ok(only.as_ref().into());
    }
    let mut out = Vec::with_capacity(len + 3 * values.len());
    for value in values {
        out.short_bytes(value.as_ref());
        out.push(0);
    }
    Ok(out.into())
}

pub fn deserialize<'a>(table: &TableDef, serialized: &'a [u8]) -> SmallVec<[&'a [u8]; 4]> {
    if table.partition_key().len() == 1 {
        return SmallVec::from_slice(&[serialized]);
    }
    let mut reader = Reader(serialized);
    std::iter::from_fn(|| reader.short_bytes().ok().filter(|_| reader.byte().is_ok())).collect()
}

/// The sort key of a row, or what those of all rows with these first values start with.
pub fn sort_key(table: &TableDef, clustering: &[impl AsRef<[u8]>]) -> KeyBuf {
    let mut key = KeyBuf::from(&[ROWS][..]);
    for (column, value) in table.clustering().iter().zip(clustering) {
        append(column, value.as_ref(), &mut key);
    }
    key
}

pub fn append(column: &Column, value: &[u8], key: &mut KeyBuf) {
    if column.descending {
        key.descending(|key| order::append(&column.ty, value, key));
    } else {
        order::append(&column.ty, value, key);
    }
}

/// Which rows of each partition a statement is about.
pub enum Clusterings {
    /// Whole sort keys, in order.
    Rows(SmallVec<[KeyBuf; 1]>),
    /// Ranges of sort keys, in order and apart.
    Slices(SmallVec<[Range; 1]>),
}

impl Clusterings {
    pub fn contains(&self, sort_key: &[u8]) -> bool {
        match self {
            Self::Rows(keys) => keys.binary_search_by(|key| (**key).cmp(sort_key)).is_ok(),
            Self::Slices(slices) => {
                let started = &slices[..slices.partition_point(|slice| slice.start() <= sort_key)];
                started.last().is_some_and(|slice| slice.contains(sort_key))
            }
        }
    }

    /// No row has a lesser sort key.
    pub fn start(&self) -> &[u8] {
        match self {
            Self::Rows(keys) => keys.first().map_or(&[], |key| key),
            Self::Slices(slices) => slices.first().map_or(&[], Range::start),
        }
    }
}
