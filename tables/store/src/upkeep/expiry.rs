//! Hands rows to their schema as their deadlines come.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use fjall::Slice;

use super::{STEP_BYTES, STEP_ROWS};
use crate::engine::{Op, Space, Tree};
use crate::key::{Direction, KeyReader, Range};
use crate::store::Core;
use crate::write::deadline_key;
use crate::{AnyTable, Batch, Micros, Result};

/// Takes one step, and says whether another is due.
pub(super) fn expire(core: &Core, table: &AnyTable) -> Result<bool> {
    let (now, next_due) = (core.engine.clock.now(), &table.0.contents.next_due);
    if next_due.load(Acquire) > now || table.0.redating.lock().is_some() {
        return Ok(false);
    }
    // Writers lower this after they commit, so whatever the scan misses is not forgotten. Starting
    // from it also skips the tombstones of the deadlines that are done.
    let from = next_due.swap(Micros::MAX, AcqRel);
    let resume = step(core, table, from, now);
    next_due.fetch_min(*resume.as_ref().unwrap_or(&from), AcqRel);
    resume.map(|_| next_due.load(Acquire) <= now)
}

/// Gives the earliest deadline that it leaves in the queue.
fn step(core: &Core, table: &AnyTable, from: Micros, now: Micros) -> Result<Micros> {
    let range = Range::all().from(&deadline_key(from, &[]));
    let mut queue = core.engine.moment().scan(Tree::Log, table.space(), &range, Direction::Forward);
    // Many rows can share a deadline, so one scan serves for several batches.
    for _ in 0..256 {
        let mut due = Vec::new();
        let mut rest = None;
        while due.len() < STEP_ROWS && rest.is_none() {
            match queue.next().transpose()? {
                None => rest = Some(Micros::MAX),
                Some((key, _)) => match parse(&key)?.0 {
                    deadline if deadline > now => rest = Some(deadline),
                    _ => due.push(key),
                },
            }
        }
        let mut due = &due[..];
        while let Some(first) = due.first() {
            let Some(done) = handle(core, table, due)? else { return Ok(parse(first)?.0) };
            due = &due[done..];
        }
        if let Some(rest) = rest {
            return Ok(rest);
        }
    }
    queue.next().transpose()?.map_or(Ok(Micros::MAX), |(key, _)| Ok(parse(&key)?.0))
}

/// Says how many of the queue's entries it took; nothing, if the table is not to be touched now.
fn handle(core: &Core, table: &AnyTable, due: &[Slice]) -> Result<Option<usize>> {
    let entries = due.iter().map(|key| parse(key)).collect::<Result<Vec<_>>>()?;
    let mut batch = Batch::new(core, entries.iter().map(|(_, key)| table.lock_id(key)));
    if !table.is_current() || core.upkeep.is_stopping() {
        return Ok(None);
    }
    batch.mark_as_expiry();
    let (mut taken, mut handed, mut bytes) = (0, 0, 0);
    for (queued, (deadline, key)) in due.iter().zip(entries) {
        batch.set(Op { tree: Tree::Log, key: queued.clone(), value: None });
        taken += 1;
        if let Some(row) = batch.get(table, key)?.filter(|row| row.deadline() == Some(deadline)) {
            table.0.schema.on_due(&mut batch, table, &row)?;
            handed += 1;
            bytes += row.data().len();
        }
        if bytes > STEP_BYTES {
            break;
        }
    }
    batch.commit()?;
    core.upkeep.expired_rows.fetch_add(handed, Relaxed);
    Ok(Some(taken))
}

fn parse(stored_key: &[u8]) -> Result<(Micros, &[u8])> {
    let mut key = KeyReader::new(Space::strip(stored_key));
    Ok((key.int()?, key.rest()))
}
