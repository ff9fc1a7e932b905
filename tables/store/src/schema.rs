//! What a front end tells the store about a table.

use std::any::Any;
use std::time::Duration;

use smallvec::SmallVec;

use crate::{
    AnyTable, Batch, Error, Index, IndexEntry, MAX_KEY_BYTES, Micros, Refusal, Result, Row,
};

/// A table's definition in its protocol's terms. The store saves it with the table, keeps it
/// parsed, and asks it what each row means, so indexes and expiry need no setting up at a restart.
pub trait Schema: Any + Send + Sync {
    fn encode(&self) -> Vec<u8>;

    fn decode(bytes: &[u8]) -> Result<Self, String>
    where
        Self: Sized;

    fn layout(&self) -> Layout {
        Layout::default()
    }

    /// Adds a row's entries in all of the indexes. The same row must always give the same entries
    /// for as long as an index keeps its name.
    fn index_entries(&self, _key: &[u8], _data: &[u8], _out: &mut Entries) -> Result<(), Refusal> {
        Ok(())
    }

    /// A row's deadline. Asked at each write, if the layout has a `deadline_rule`.
    fn deadline(&self, _key: &[u8], _data: &[u8]) -> Option<Micros> {
        None
    }

    /// Called once a row's deadline has come, with the row or its partition locked. To be called
    /// again, write the row with another deadline.
    fn on_due(&self, batch: &mut Batch, table: &AnyTable, row: &Row) -> Result<()> {
        batch.delete(table, row.key())
    }
}

/// What the store keeps for a table besides its rows.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Known by name: one that appears is built in the background, and one that goes is dropped.
    pub indexes: Vec<IndexSpec>,
    pub feed: Option<FeedSpec>,
    /// Names the rule of [`Schema::deadline`]. When it changes, every row's deadline is worked out
    /// anew in the background, and none falls due meanwhile.
    pub deadline_rule: Option<String>,
    /// Rows are not counted, so that without an index or a feed a write needs no read. Fixed when
    /// the table is created.
    pub blind: bool,
    /// One lock covers all the keys that have the same token.
    pub lock_partitions: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexSpec {
    pub name: String,
    pub unique: bool,
}

/// The feed that records a table's changes. It is created when it is first named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FeedSpec {
    pub name: String,
    pub retention: Duration,
    /// Whether a change carries the row as it was.
    pub old_rows: bool,
    pub new_rows: bool,
}

/// Collects one row's index entries.
pub struct Entries<'a> {
    indexes: &'a [Index],
    row_key: &'a [u8],
    /// Each with its index's place in the layout.
    pub(crate) entries: SmallVec<[(usize, IndexEntry); 2]>,
    pub(crate) marks: SmallVec<[(usize, u64); 2]>,
    /// Each error, with its index's place unless the schema refused the whole row.
    faults: Vec<(Option<usize>, Error)>,
}

impl<'a> Entries<'a> {
    /// Sorted and distinct. If the schema refuses the row, those that it gave before it did.
    pub(crate) fn of(table: &'a AnyTable, row: Option<&'a Row>) -> Self {
        let mut out = Self {
            indexes: table.indexes(),
            row_key: row.map_or(&[], Row::key),
            entries: SmallVec::new(),
            marks: SmallVec::new(),
            faults: Vec::new(),
        };
        if let Some(row) = row
            && let Err(refusal) = table.0.schema.index_entries(row.key(), row.data(), &mut out)
        {
            out.faults.push((None, refusal.into()));
        }
        out.entries.sort_by(|(_, a), (_, b)| a.stored_key.cmp(&b.stored_key));
        out.entries.dedup_by(|(_, a), (_, b)| a.stored_key == b.stored_key);
        out
    }

    /// Adds an entry to the index at `place` in the layout. No key may be a prefix of another.
    pub fn add(&mut self, place: usize, key: &[u8], payload: &[u8]) {
        let Some(index) = self.indexes.get(place) else {
            return self.faults.push((None, Error::Misuse("an entry names no index")));
        };
        let bytes = key.len() + self.row_key.len();
        if bytes > MAX_KEY_BYTES {
            return self.faults.push((Some(place), Error::KeyTooLong { bytes }));
        }
        let entry = IndexEntry::new(index.space(), index.is_unique(), key, self.row_key, payload);
        self.entries.push((place, entry));
    }

    /// Sets bits of [`Index::marks`] for good, in the same commit as the row.
    pub fn mark(&mut self, place: usize, bits: u64) {
        if self.indexes.get(place).is_some_and(|index| bits & !index.marks() != 0) {
            self.marks.push((place, bits));
        }
    }

    /// Whether the row can be in the indexes at the places that `matters` picks.
    pub(crate) fn check(&self, matters: impl Fn(usize) -> bool) -> Result<()> {
        let fault = self.faults.iter().find(|(place, _)| place.is_none_or(&matters));
        fault.map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    pub(crate) fn find(&self, stored_key: &[u8]) -> Option<&IndexEntry> {
        let place = self.entries.binary_search_by(|(_, entry)| (*entry.stored_key).cmp(stored_key));
        place.ok().map(|place| &self.entries[place].1)
    }
}
