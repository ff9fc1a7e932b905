//! Writes to locked rows, which commit together.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use fjall::Slice;

use super::evaluation::Evaluation;
use super::locks::{Held, LockId};
use crate::clock::micros;
use crate::engine::{Op, Tree};
use crate::store::Core;
use crate::{AnyTable, Error, Feed, MAX_KEY_BYTES, Micros, Result, Row, Snapshot, Ticket};

/// Holds the locks of the rows that it may write, so it must not be kept across an `await` or an
/// edit of the catalog. Dropping it writes nothing, and a write that fails leaves it as it was.
pub struct Batch<'a> {
    core: &'a Core,
    evaluation: Evaluation,
    held: Held<'a>,
}

/// The details of a write that most leave alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Put<'a> {
    /// Now, by default.
    pub written: Option<Micros>,
    /// By default, what [`crate::Schema::deadline`] says.
    pub deadline: Option<Micros>,
    /// Goes into the change record.
    pub note: &'a [u8],
}

impl Put<'_> {
    pub(super) fn row(
        &self,
        core: &Core,
        table: &AnyTable,
        key: &[u8],
        data: &[u8],
    ) -> Result<Row> {
        if key.len() > MAX_KEY_BYTES {
            return Err(Error::KeyTooLong { bytes: key.len() });
        }
        if data.len() > 1 << 30 {
            return Err(Error::Misuse("a row is over 1 GiB"));
        }
        let by_rule =
            || table.0.deadline_rule.as_ref().and_then(|_| table.0.schema.deadline(key, data));
        let written = self.written.unwrap_or_else(|| core.engine.clock.now());
        Ok(Row::new(table.space().key(key), written, self.deadline.or_else(by_rule), data))
    }

    /// A receipt's `written` is the time at which it lapses. Its deadline is that, rounded up, so
    /// that a session which rewrites its receipt all the time seldom touches the queue of deadlines.
    pub(super) fn kept_for(core: &Core, keep: Duration) -> Self {
        let (lapse, grain) =
            (core.engine.clock.now().saturating_add(micros(keep)), micros(keep / 8).max(1));
        let deadline = lapse.saturating_add(grain - lapse.rem_euclid(grain));
        Self { written: Some(lapse), deadline: Some(deadline), note: &[] }
    }
}

impl<'a> Batch<'a> {
    pub(crate) fn new(core: &'a Core, ids: impl IntoIterator<Item = LockId>) -> Self {
        core.engine.pace();
        Self::holding(core, core.locks.take(ids))
    }

    pub(crate) fn excluding_all(core: &'a Core) -> Self {
        Self::holding(core, core.locks.take_all())
    }

    fn holding(core: &'a Core, held: Held<'a>) -> Self {
        Self { core, evaluation: Evaluation::new(core.snapshot()), held }
    }

    pub fn now(&self) -> Micros {
        self.core.engine.clock.now()
    }

    /// The row as this batch has left it. Reading it first costs a later write nothing.
    pub fn get(&mut self, table: &AnyTable, key: &[u8]) -> Result<Option<Row>> {
        if key.len() > MAX_KEY_BYTES {
            return Ok(None);
        }
        let stored_key = self.core.registry.current(table)?.space().key(key);
        self.evaluation.row(&stored_key)
    }

    /// Every table as it was when the locks were taken, with this batch's writes so far.
    pub fn snapshot(&self) -> Snapshot {
        let ops = &self.evaluation.writes.ops;
        let overlay =
            (!ops.is_empty()).then(|| Arc::new(ops.iter().filter_map(readable).collect()));
        Snapshot { moment: self.evaluation.base.moment.clone(), overlay }
    }

    pub fn put(&mut self, table: &AnyTable, key: &[u8], data: &[u8]) -> Result<()> {
        self.put_with(table, key, data, Put::default())
    }

    pub fn put_with(&mut self, table: &AnyTable, key: &[u8], data: &[u8], put: Put) -> Result<()> {
        if !self.evaluation.is_expiry {
            self.core.engine.check_room()?;
        }
        let table = self.locked(table, key)?;
        let row = put.row(self.core, &table, key, data)?;
        self.evaluation.write(&table, row.stored_key.clone(), Some(row), put.note)
    }

    pub fn delete(&mut self, table: &AnyTable, key: &[u8]) -> Result<()> {
        self.delete_with(table, key, &[])
    }

    pub fn delete_with(&mut self, table: &AnyTable, key: &[u8], note: &[u8]) -> Result<()> {
        if key.len() > MAX_KEY_BYTES {
            return Ok(());
        }
        let table = self.locked(table, key)?;
        self.evaluation.write(&table, table.space().key(key), None, note)
    }

    /// Adds a change that is only a note.
    pub fn announce(&mut self, feed: &Feed, note: &[u8]) {
        self.evaluation.announce(&feed.state, note);
    }

    /// What [`Self::remember`] saved under `id`, unless its time is up.
    pub fn recall(&mut self, receipts: &AnyTable, id: &[u8]) -> Result<Option<Row>> {
        Ok(self.get(receipts, id)?.filter(|row| row.written() > self.now()))
    }

    /// Saves the outcome of a request in the same commit as its writes, so that a retry can be
    /// answered without being applied again. `receipts` is [`crate::Catalog::receipts`].
    pub fn remember(
        &mut self,
        receipts: &AnyTable,
        id: &[u8],
        data: &[u8],
        keep: Duration,
    ) -> Result<()> {
        // Not refused on a full disk, since the request may have been a delete.
        let receipts = self.locked(receipts, id)?;
        let row = Put::kept_for(self.core, keep).row(self.core, &receipts, id, data)?;
        self.evaluation.row(&row.stored_key)?;
        self.evaluation.write(&receipts, row.stored_key.clone(), Some(row), &[])
    }

    /// Applies the writes and lets the locks go. With no writes, the ticket covers what was read.
    pub fn commit(self) -> Result<Ticket> {
        self.commit_then(|_| {})
    }

    /// `then` runs before the locks are let go.
    pub(crate) fn commit_then(self, then: impl FnOnce(&Ticket)) -> Result<Ticket> {
        let Self { core, evaluation, held } = self;
        let ticket = evaluation.commit(&core.engine).inspect(then);
        drop(held);
        ticket
    }

    /// The table's definition, which cannot change while any lock is held.
    fn locked<'t>(&self, table: &'t AnyTable, key: &[u8]) -> Result<Cow<'t, AnyTable>> {
        let table = self.core.registry.current(table)?;
        if !self.held.has(table.lock_id(key)) {
            return Err(Error::Misuse("a batch wrote a row that it had not locked"));
        }
        Ok(table)
    }

    pub(crate) fn set(&mut self, Op { tree, key, value }: Op) {
        self.evaluation.writes.set(tree, key, value);
    }

    pub(crate) fn mark_as_expiry(&mut self) {
        self.evaluation.is_expiry = true;
    }

    pub(crate) fn redate(&mut self, table: &AnyTable, row: &Row, deadline: Option<Micros>) {
        self.evaluation.redate(table, row, deadline);
    }

    /// Gives a row its entries in the index at `place`, if it lacks them.
    pub(crate) fn backfill(&mut self, table: &AnyTable, place: usize, row: &Row) -> Result<()> {
        self.evaluation.reindex(table, None, Some(row), |other| other == place)
    }

    pub(super) fn replay(
        &mut self,
        table: &AnyTable,
        key: Slice,
        row: Option<Row>,
        note: &[u8],
    ) -> Result<()> {
        self.evaluation.write(table, key, row, note)
    }
}

/// The write as an entry of an overlay, if a snapshot can read it.
pub(super) fn readable(op: &Op) -> Option<(Slice, Option<Slice>)> {
    matches!(op.tree, Tree::Rows | Tree::Indexes).then(|| (op.key.clone(), op.value.clone()))
}
