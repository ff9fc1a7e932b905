//! Transactions with snapshot isolation, which may last across requests.

use std::sync::Arc;
use std::time::Duration;

use fjall::Slice;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::batch::readable;
use super::evaluation::Evaluation;
use crate::engine::{Space, Tree};
use crate::{AnyTable, Batch, Error, MAX_KEY_BYTES, Put, Result, Row, Snapshot, Store, Ticket};

/// About what each key takes in memory, besides its bytes.
const WRITE_OVERHEAD: usize = 128;

/// The rows that open transactions have written, by their stored keys.
#[derive(Default)]
pub(crate) struct Claims(pub Mutex<HashSet<Slice>>);

/// Reads one snapshot and its own writes, and holds no lock. Writing a row that has changed since
/// the snapshot, or that another transaction has written, is an [`Error::Conflict`]; so is
/// committing after a batch has changed such a row. Dropping it writes nothing.
pub struct Transaction {
    store: Store,
    view: Snapshot,
    writes: Vec<Write>,
    bytes: u64,
    /// Each claimed row as the snapshot has it.
    claimed: HashMap<Slice, Option<Slice>>,
}

struct Write {
    table: AnyTable,
    stored_key: Slice,
    row: Option<Row>,
    note: Box<[u8]>,
}

impl Transaction {
    pub(crate) fn new(store: Store) -> Self {
        Self {
            view: store.snapshot(),
            store,
            writes: Vec::new(),
            bytes: 0,
            claimed: HashMap::default(),
        }
    }

    /// With the writes so far. Later ones do not show in it.
    pub fn snapshot(&self) -> Snapshot {
        self.view.clone()
    }

    pub fn has_writes(&self) -> bool {
        !self.writes.is_empty()
    }

    pub fn get(&self, table: &AnyTable, key: &[u8]) -> Result<Option<Row>> {
        self.view.get(table, key)
    }

    pub fn put(&mut self, table: &AnyTable, key: &[u8], data: &[u8]) -> Result<()> {
        self.put_with(table, key, data, Put::default())
    }

    pub fn put_with(&mut self, table: &AnyTable, key: &[u8], data: &[u8], put: Put) -> Result<()> {
        let core = self.store.core();
        core.engine.check_room()?;
        let row = put.row(core, table, key, data)?;
        self.write(table, row.stored_key.clone(), Some(row), put.note)
    }

    pub fn delete(&mut self, table: &AnyTable, key: &[u8]) -> Result<()> {
        self.delete_with(table, key, &[])
    }

    pub fn delete_with(&mut self, table: &AnyTable, key: &[u8], note: &[u8]) -> Result<()> {
        if key.len() > MAX_KEY_BYTES {
            return Ok(());
        }
        self.write(table, table.space().key(key), None, note)
    }

    /// As [`Batch::remember`]. It conflicts with nothing, and shows only once it is committed.
    pub fn remember(
        &mut self,
        receipts: &AnyTable,
        id: &[u8],
        data: &[u8],
        keep: Duration,
    ) -> Result<()> {
        let core = self.store.core();
        let row = Put::kept_for(core, keep).row(core, receipts, id, data)?;
        let (table, stored_key) = (receipts.clone(), row.stored_key.clone());
        self.writes.push(Write { table, stored_key, row: Some(row), note: Box::default() });
        Ok(())
    }

    fn write(
        &mut self,
        table: &AnyTable,
        stored_key: Slice,
        row: Option<Row>,
        note: &[u8],
    ) -> Result<()> {
        let limit = self.store.memory_budget() / 4;
        if self.bytes > limit {
            return Err(Error::TransactionTooLarge { limit });
        }
        self.claim(&stored_key)?;
        let mut evaluation = Evaluation::new(self.view.clone());
        evaluation.write(table, stored_key.clone(), row.clone(), note)?;
        let ops = std::mem::take(&mut evaluation.writes.ops);
        // Its share of the overlay would make the next line copy that.
        drop(evaluation);
        let bytes = ops
            .iter()
            .map(|op| WRITE_OVERHEAD + op.key.len() + op.value.as_ref().map_or(0, |it| it.len()));
        self.bytes += (bytes.sum::<usize>() + note.len()) as u64;
        Arc::make_mut(self.view.overlay.get_or_insert_default())
            .extend(ops.iter().filter_map(readable));
        self.writes.push(Write { table: table.clone(), stored_key, row, note: note.into() });
        Ok(())
    }

    fn claim(&mut self, stored_key: &Slice) -> Result<()> {
        if self.claimed.contains_key(stored_key) {
            return Ok(());
        }
        let core = self.store.core();
        let seen = self.view.moment.get(Tree::Rows, stored_key)?;
        let latest = core.engine.moment();
        let has_changed =
            latest.seq != self.view.seq() && latest.get(Tree::Rows, stored_key)? != seen;
        if has_changed || !core.claims.0.lock().insert(stored_key.clone()) {
            return Err(Error::Conflict);
        }
        self.claimed.insert(stored_key.clone(), seen);
        Ok(())
    }

    pub fn commit(mut self) -> Result<Ticket> {
        let (core, writes) = (self.store.core(), std::mem::take(&mut self.writes));
        let ids = writes.iter().map(|write| write.table.lock_id(Space::strip(&write.stored_key)));
        let mut batch = Batch::new(core, ids);
        let latest = core.engine.moment();
        for (stored_key, seen) in self.claimed.iter().filter(|_| latest.seq != self.view.seq()) {
            if latest.get(Tree::Rows, stored_key)? != *seen {
                return Err(Error::Conflict);
            }
        }
        let replayed = writes.into_iter().try_for_each(|Write { table, stored_key, row, note }| {
            let current = core.registry.current(&table)?;
            if current.space() != table.space() || current.0.deadline_rule != table.0.deadline_rule
            {
                return Err(Error::Conflict);
            }
            batch.replay(&current, stored_key, row, &note)
        });
        // These passed against the snapshot, so they are another writer's doing.
        replayed.and_then(|()| batch.commit()).map_err(|error| match error {
            Error::Duplicate { .. } | Error::Dropped => Error::Conflict,
            error => error,
        })
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let mut claims = self.store.core().claims.0.lock();
        for stored_key in self.claimed.keys() {
            claims.remove(stored_key);
        }
    }
}
