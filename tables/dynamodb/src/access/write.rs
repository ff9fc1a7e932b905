//! Writing one item, alone or as a part of a batch or a transaction.

use serde_json::json;
use store::key::KeyBuf;
use store::{Batch, LockId, Row};

use crate::api::Call;
use crate::capacity::{Meter, Site};
use crate::error::{Error, Fault, Result, invalid, invalid_parameter};
use crate::expression::{Condition, Update};
use crate::json::Writer;
use crate::schema::Table;
use crate::value::{Item, ItemBuf, MAX_ITEM_SIZE};

const GIGABYTE: u64 = 1 << 30;

pub struct Write {
    pub table: Table,
    pub key: KeyBuf,
    /// The item to store, or else only its key attributes.
    given: ItemBuf,
    change: Change,
    condition: Option<Condition>,
    wants_item_on_failure: bool,
}

#[derive(Debug)]
pub enum Change {
    Put,
    /// A put that fails if there is an item.
    Insert,
    Update(Update),
    Delete,
    /// Nothing but the condition.
    Check,
}

pub struct Outcome {
    old: Option<Row>,
    updated: Option<ItemBuf>,
}

/// What a write returns of its item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returned {
    Nothing,
    AllOld,
    AllNew,
    UpdatedOld,
    UpdatedNew,
}

impl Write {
    /// Makes every check that needs no stored item.
    pub fn new(table: Table, given: ItemBuf, change: Change) -> Result<Write> {
        let (definition, item) = (table.schema(), given.as_item());
        let key = if matches!(change, Change::Put | Change::Insert) {
            if item.size() > MAX_ITEM_SIZE {
                return Err(invalid!("Item size has exceeded the maximum allowed size"));
            }
            let key = definition.key.of_item(item)?;
            definition.check_index_keys(item, Item::EMPTY)?;
            key
        } else {
            definition.key.of_key(item)?
        };
        if let Change::Update(update) = &change {
            let paths = update.actions.paths();
            let is_updated = |name: &str| paths.iter().any(|path| *path.attribute == *name);
            if let Some(attribute) = definition.key.attributes().find(|it| is_updated(&it.name)) {
                return Err(invalid_parameter!(
                    "Cannot update attribute {}. This attribute is part of the key",
                    attribute.name
                ));
            }
            definition.check_paths(paths)?;
        }
        Ok(Write { table, key, given, change, condition: None, wants_item_on_failure: false })
    }

    pub fn only_if(self, condition: Option<Condition>, wants_item_on_failure: bool) -> Write {
        Write { condition, wants_item_on_failure, ..self }
    }

    pub fn size(&self) -> usize {
        self.given.as_item().size()
    }

    pub fn lock_id(&self) -> LockId {
        self.table.lock_id(&self.key)
    }

    /// Commits this write by itself.
    pub fn perform(&self, call: &mut Call) -> Result<Outcome> {
        let mut batch = call.api.store.lock(&self.table, &self.key);
        let outcome = self.stage(&mut batch, &mut call.meter);
        if outcome.is_ok() {
            batch.commit()?;
        }
        // A failed condition, and a write that changed nothing, also tell of the row.
        call.wait_for_what_was_read();
        outcome
    }

    /// Adds this write to a batch that has locked its row.
    pub fn stage(&self, batch: &mut Batch, meter: &mut Meter) -> Result<Outcome> {
        let site = Site::row(&self.table, &self.key);
        let row = batch.get(&self.table, &self.key)?;
        let old = row.as_ref().map(|row| Item::stored(row.data())).transpose()?;
        if let Some(refusal) = self.refusal(old) {
            meter.write(site, old, old)?;
            return Err(refusal);
        }
        let updated = match &self.change {
            Change::Update(update) => Some(self.updated(update, old)?),
            _ => None,
        };
        let new = match self.change {
            Change::Put | Change::Insert => Some(self.given.as_item()),
            Change::Update(_) => updated.as_ref().map(ItemBuf::as_item),
            Change::Delete => None,
            Change::Check => old,
        };
        meter.write(site, old, new)?;
        match new {
            // A stream has no record of a write that changed nothing.
            _ if new == old => {}
            Some(item) => batch.put(&self.table, &self.key, item.as_bytes())?,
            None => batch.delete(&self.table, &self.key)?,
        }
        Ok(Outcome { old: row, updated })
    }

    /// What was asked for of the item, unless that is nothing.
    pub fn returned(&self, outcome: Outcome, wanted: Returned) -> Result<Option<ItemBuf>> {
        let old = outcome.old.as_ref().map(|row| Item::stored(row.data())).transpose()?;
        let attributes = match (wanted, &self.change) {
            (Returned::AllOld, _) => old.map(Item::to_buf),
            (Returned::AllNew, _) => outcome.updated,
            (Returned::UpdatedOld, Change::Update(update)) => {
                old.map(|old| update.actions.project(old))
            }
            (Returned::UpdatedNew, Change::Update(update)) => {
                outcome.updated.map(|new| update.written(new.as_item()))
            }
            _ => None,
        };
        Ok(attributes.filter(|attributes| !attributes.as_item().is_empty()))
    }

    /// Whether its table has item collections, which it has if it has a local index.
    pub fn is_in_collection(&self) -> bool {
        self.table.schema().indexes.iter().any(|index| index.local)
    }

    /// Writes the members of an `ItemCollectionMetrics`. Collections are not measured one by one,
    /// so the range reaches up to the size of them all.
    pub fn write_collection(&self, out: &mut Writer) {
        let definition = self.table.schema();
        let local = definition.indexes.iter().filter(|index| index.local);
        let indexed = local.filter_map(|index| self.table.index(&index.name));
        let bytes = indexed.fold(self.table.usage().bytes, |sum, index| sum + index.usage().bytes);
        let hash = self.given.as_item().only(|name| name == definition.key.hash.name.as_bytes());
        out.key("ItemCollectionKey").item(hash.as_item());
        out.key("SizeEstimateRangeGB").tree(&json!([0.0, (bytes / GIGABYTE + 1) as f64]));
    }

    fn refusal(&self, old: Option<Item>) -> Option<Error> {
        if matches!(self.change, Change::Insert) && old.is_some() {
            return Some(Fault::DuplicateItem.saying("Duplicate primary key exists in table"));
        }
        let fails = !self.condition.as_ref()?.holds(old.unwrap_or(Item::EMPTY));
        let shown = old.filter(|_| self.wants_item_on_failure);
        fails.then(|| Error::condition_failed(shown.map(Item::to_buf)))
    }

    fn updated(&self, update: &Update, old: Option<Item>) -> Result<ItemBuf> {
        let updated = update.apply(old.unwrap_or(self.given.as_item()))?;
        self.table.schema().check_index_keys(updated.as_item(), old.unwrap_or(Item::EMPTY))?;
        Ok(updated)
    }
}

/// Writes the `ItemCollectionMetrics` of a batch or a transaction, if they were asked for.
pub fn report_collections<'a>(
    call: &mut Call,
    writes: impl IntoIterator<Item = &'a Write>,
) -> Result<()> {
    if call.request.text("ReturnItemCollectionMetrics")? != Some("SIZE") {
        return Ok(());
    }
    let collection = |write: &&'a Write| {
        (write.table.name(), write.given.as_item().get(&write.table.schema().key.hash.name))
    };
    let mut writes: Vec<_> = writes.into_iter().filter(|write| write.is_in_collection()).collect();
    writes.sort_by_key(|write| (write.table.id(), &write.key));
    writes.dedup_by(|a, b| collection(a) == collection(b));
    call.out.key("ItemCollectionMetrics").object(|out| {
        for table in writes.chunk_by(|a, b| a.table.id() == b.table.id()) {
            out.key(table[0].table.name()).objects(table, |out, it| it.write_collection(out));
        }
    });
    Ok(())
}
