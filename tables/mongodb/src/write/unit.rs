//! Changes to one collection that are applied together, and the rules that each must meet.

use documents::{Doc, Error, Result, code, fail, key};
use store::key::{Direction, KeyBuf, Range};
use store::{AnyTable, Batch, Put, Row, Snapshot, Table, Transaction};

use super::Outcome;
use crate::changes::Note;
use crate::collection::{Cap, Collection, Shape, names};
use crate::error::{duplicate, from_store};
use crate::session::SESSION_LIFETIME;

pub struct Unit<'a> {
    pub table: &'a Table<Collection>,
    pub target: Target<'a>,
    pub note: Note<'a>,
    pub skips_validation: bool,
}

#[expect(clippy::large_enum_variant, reason = "it lives on the stack for one statement")]
pub enum Target<'a> {
    Batch(Batch<'a>, Option<Receipt<'a>>),
    Transaction(&'a mut Transaction),
}

pub struct Receipt<'a> {
    pub receipts: &'a AnyTable,
    pub key: KeyBuf,
    pub number: i64,
}

/// Batches and transactions have the same methods.
macro_rules! either {
    ($unit:expr, $it:ident => $call:expr) => {
        match &mut $unit.target {
            Target::Batch($it, _) => $call,
            Target::Transaction($it) => $call,
        }
    };
}

/// The key to lock before inserting a document. Unless the collection is capped, it is the row's.
pub fn new_key(collection: &Collection, doc: Doc) -> Result<Vec<u8>> {
    Ok(match &collection.shape {
        Shape::Series(series) => {
            let mut key = key::of(documents::Value::Date(series.time(doc)?), None);
            key::encode(documents::Value::ObjectId(documents::new_object_id()), None, &mut key);
            key
        }
        Shape::Capped(_) => KeyBuf::partition(&[]).to_vec(),
        Shape::Plain | Shape::View { .. } => collection.key_of_id(doc.get("_id")),
    })
}

impl Unit<'_> {
    pub fn get(&mut self, key: &[u8]) -> Result<Option<Row>> {
        either!(self, it => it.get(self.table, key)).map_err(from_store)
    }

    /// The latest rows, and this unit's own.
    pub fn snapshot(&mut self) -> Snapshot {
        either!(self, it => it.snapshot())
    }

    /// `key` is from [`new_key`].
    pub fn insert(&mut self, key: &[u8], doc: Doc) -> Result<()> {
        let collection = self.table.schema();
        self.validate(None, doc)?;
        if let Shape::Capped(cap) = &collection.shape {
            return self.append(cap, key, doc);
        }
        if let Some(index) = collection.id_order()
            && self.get(key)?.is_some()
        {
            return Err(duplicate(&names::of_table(self.table), index, doc, key));
        }
        self.put(key, doc, &self.note.of_insert())
    }

    /// A replacement and an update by operators are different events to a change stream.
    pub fn update(&mut self, old: &Row, new: Doc, is_replacement: bool) -> Result<()> {
        let before = Doc::trusted(old.data());
        self.validate(Some(before), new)?;
        if let Shape::Series(series) = &self.table.schema().shape
            && series.time(new)? != series.time(before)?
        {
            fail!(
                code::INVALID_OPTIONS,
                "An update cannot change '{}', the time of a measurement",
                series.time_field
            );
        }
        let is_described = !is_replacement && self.table.feed().is_some();
        let note =
            if is_described { self.note.of_update(before, new) } else { self.note.of_insert() };
        self.put(old.key(), new, &note)
    }

    pub fn delete(&mut self, old: &Row) -> Result<()> {
        let note = self.note.of_delete(Doc::trusted(old.data()));
        either!(self, it => it.delete_with(self.table, old.key(), &note)).map_err(from_store)
    }

    /// False if another writer has meanwhile taken one of its unique keys. Trying again says which.
    pub fn commit(self, outcome: &Outcome) -> Result<bool> {
        let Target::Batch(mut batch, receipt) = self.target else { return Ok(true) };
        if let Some(Receipt { receipts, key, number }) = receipt {
            batch
                .remember(receipts, &key, &outcome.to_receipt(number), SESSION_LIFETIME)
                .map_err(from_store)?;
        }
        // The write concern waits for the sync, once for the whole command.
        match batch.commit() {
            Ok(_) => Ok(true),
            Err(store::Error::Duplicate { .. }) => Ok(false),
            Err(error) => Err(from_store(error)),
        }
    }

    fn validate(&self, old: Option<Doc>, new: Doc) -> Result<()> {
        let validator = self.table.schema().validator.as_ref().filter(|_| !self.skips_validation);
        validator.map_or(Ok(()), |validator| validator.check(old, new))
    }

    fn put(&mut self, key: &[u8], doc: Doc, note: &[u8]) -> Result<()> {
        self.refuse_new_duplicates(key, doc)?;
        let put = either!(self, it => it.put_with(self.table, key, doc.bytes(), Put { note, ..Put::default() }));
        put.map_err(|error| explain_duplicate(self.table, error, doc))
    }

    /// `prepareUnique` stops duplicates from being added while the old ones are cleared away.
    fn refuse_new_duplicates(&mut self, row_key: &[u8], doc: Doc) -> Result<()> {
        let table = self.table;
        let indexes = table.schema().indexes().iter().zip(table.indexes());
        for (index, stored) in
            indexes.filter(|(index, stored)| index.refuses_duplicates && stored.is_ready())
        {
            let mut keys = Vec::new();
            index.entries(doc, &mut Vec::new(), |key| keys.push(key.to_vec()))?;
            for key in keys {
                let holders =
                    self.snapshot().scan_index(stored, &Range::prefix(&key), Direction::Forward);
                let is_own: Vec<bool> = holders
                    .map(|it| Ok(it?.row_key() == row_key))
                    .collect::<Result<_, _>>()
                    .map_err(from_store)?;
                if !is_own.is_empty() && !is_own.contains(&true) {
                    return Err(duplicate(&names::of_table(table), index, doc, &key));
                }
            }
        }
        Ok(())
    }

    /// Adds the last row of a capped collection, and evicts the first ones to make room.
    fn append(&mut self, cap: &Cap, partition: &[u8], doc: Doc) -> Result<()> {
        // The collection is locked, so each insert sees a later commit than the one before it did.
        let snapshot = self.snapshot();
        let mut key = KeyBuf::from(partition);
        key.raw(&snapshot.seq().to_be_bytes());
        let usage = self.table.usage();
        self.put(&key, doc, &self.note.of_insert())?;

        let (mut count, mut bytes) = (usage.count + 1, usage.bytes + doc.bytes().len() as u64);
        let is_over = |count, bytes| count > cap.count || bytes > cap.bytes;
        if !is_over(count, bytes) {
            return Ok(());
        }
        let mut floor = cap.floor.lock();
        for (place, row) in
            snapshot.scan(self.table, &Range::all().from(&floor), Direction::Forward).enumerate()
        {
            let row = row.map_err(from_store)?;
            if place == 0 {
                *floor = row.key().into();
            }
            self.delete(&row)?;
            (count, bytes) = (count - 1, bytes.saturating_sub(row.data().len() as u64));
            if !is_over(count, bytes) {
                break;
            }
        }
        Ok(())
    }
}

/// The store's error, with the field values that clashed if it is about a unique index.
pub fn explain_duplicate(table: &Table<Collection>, error: store::Error, doc: Doc) -> Error {
    if let store::Error::Duplicate { index: name, key, .. } = &error
        && let Some(index) = table.schema().indexes().iter().find(|it| it.stored_name() == *name)
    {
        return duplicate(&names::of_table(table), index, doc, key);
    }
    from_store(error)
}
