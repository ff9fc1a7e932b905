//! Walks a table's rows, a few at a time and under their locks, to bring them up to its definition.
//! Writers follow the new definition from the start, so a row needs only to be visited once.

use super::{STEP_BYTES, STEP_ROWS};
use crate::catalog::stored;
use crate::engine::Space;
use crate::key::{Direction, KeyBuf, Range};
use crate::store::Core;
use crate::table::Progress;
use crate::{AnyTable, Batch, Error, Result, Row};

/// Each of these takes one step, and says whether there was any to take.
pub(super) fn build_indexes(core: &Core, table: &AnyTable) -> Result<bool> {
    let mut has_worked = false;
    for (place, index) in table.indexes().iter().enumerate().filter(|(_, it)| it.is_building()) {
        let walk = Walk { core, table, space: index.space(), progress: &index.0.progress };
        let outcome = core.engine.check_room().and_then(|()| {
            walk.step(|batch, row| batch.backfill(table, place, row), |seq| index.settle(Ok(seq)))
        });
        match outcome {
            Ok(()) => has_worked = true,
            Err(Error::DiskFull) => {}
            Err(error) => index.settle(Err(error)),
        }
    }
    Ok(has_worked)
}

pub(super) fn redate(core: &Core, table: &AnyTable) -> Result<bool> {
    if table.0.redating.lock().is_none() {
        return Ok(false);
    }
    let visit = |batch: &mut Batch, row: &Row| {
        let rule = table.0.deadline_rule.as_ref();
        let deadline = rule.and_then(|_| table.0.schema.deadline(row.key(), row.data()));
        if deadline != row.deadline() {
            batch.redate(table, row, deadline);
        }
        Ok(())
    };
    Walk { core, table, space: table.space(), progress: &table.0.redating }.step(visit, |_| {})?;
    Ok(true)
}

struct Walk<'a> {
    core: &'a Core,
    table: &'a AnyTable,
    /// What the catalog lists as unfinished.
    space: Space,
    progress: &'a Progress,
}

impl Walk<'_> {
    fn step(
        &self,
        visit: impl Fn(&mut Batch, &Row) -> Result<()>,
        finish: impl FnOnce(u64),
    ) -> Result<()> {
        let Self { core, table, .. } = *self;
        let Some(from) = self.progress.lock().clone() else { return Ok(()) };
        let (mut keys, mut bytes) = (Vec::new(), 0);
        let mut next = None;
        for row in core.snapshot().scan(table, &Range::all().from(&from), Direction::Forward) {
            let row = row?;
            if keys.len() == STEP_ROWS || bytes > STEP_BYTES {
                next = Some(KeyBuf::from(row.key()));
                break;
            }
            bytes += row.data().len();
            keys.push(KeyBuf::from(row.key()));
        }
        // With no row left, some lock is still needed to keep the definition as it is.
        let mut batch = Batch::new(core, keys.iter().chain([&from]).map(|key| table.lock_id(key)));
        if !table.is_current() {
            return Ok(());
        }
        for key in &keys {
            if let Some(row) = batch.get(table, key)? {
                visit(&mut batch, &row)?;
            }
        }
        if next.is_none() {
            batch.set(stored::save_unfinished(self.space, false));
        }
        batch.commit_then(|ticket| {
            if next.is_none() {
                finish(ticket.seq());
            }
            *self.progress.lock() = next;
        })?;
        Ok(())
    }
}
