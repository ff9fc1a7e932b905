//! Runs one modification, or a batch of them, as one commit under the locks of their partitions.

use smallvec::SmallVec;
use store::{Batch, Range, Store, Ticket};

use super::assignments::{Assignment, Cells};
use super::conditions;
use super::expr::{Expr, Scope};
use super::modify::{Effect, Modify, given_timestamp};
use crate::data::keys::{self, Clusterings, Partition, STATICS};
use crate::data::{Cell, Life, ROW_DELETION, ROW_MARKER, Row, RowWriter, Stamp, write};
use crate::error::{Error, Result, require};
use crate::protocol::request::Parameters;
use crate::protocol::{Consistency, response};
use crate::syntax::ast::BatchKind;

/// A commit is built in memory, and IN can repeat a statement's values for many rows.
const MAX_COMMIT_BYTES: usize = 256 << 20;

pub struct Writes<'a> {
    pub statements: &'a [(&'a Modify, Scope<'a>)],
    pub is_batch: bool,
    /// From `BEGIN BATCH USING TIMESTAMP`.
    pub timestamp: Option<&'a Expr>,
    pub parameters: &'a Parameters<'a>,
    /// The server's clock in microseconds, which never gives the same number twice.
    pub next_tick: &'a dyn Fn() -> i64,
}

pub struct Written<'a> {
    pub ticket: Ticket,
    pub bytes: usize,
    /// The first statement's first partition, and whether there were others.
    pub first: Option<(&'a Modify, Partition)>,
    pub spans_partitions: bool,
}

pub fn check_batch<'a>(
    kind: BatchKind,
    statements: impl Iterator<Item = &'a Modify>,
) -> Result<()> {
    let mut counters = (kind == BatchKind::Counter).then_some(true);
    for statement in statements {
        let is_counter = statement.is_counter();
        require!(
            is_counter || kind != BatchKind::Counter,
            "Cannot include non-counter statement in a counter batch"
        );
        require!(
            !is_counter || kind != BatchKind::Logged,
            "Cannot include a counter statement in a logged batch"
        );
        require!(
            *counters.get_or_insert(is_counter) == is_counter,
            "Counter and non-counter mutations cannot exist in the same batch"
        );
    }
    Ok(())
}

impl<'a> Writes<'a> {
    /// Appends the result, which must not be sent before the ticket is done.
    pub fn run(&self, store: &Store, out: &mut Vec<u8>) -> Result<Written<'a>> {
        let is_conditional = self.statements.iter().any(|(modify, _)| modify.condition.is_some());
        let mut targets = SmallVec::<[(&Modify, &Scope, Partition); 1]>::new();
        for (modify, scope) in self.statements {
            self.check_consistency(modify, is_conditional)?;
            let partitions = modify.restrictions.partitions(modify.table.schema(), scope)?;
            targets.extend(partitions.into_iter().map(|partition| (*modify, scope, partition)));
            require!(
                targets.len() <= 1 << 17,
                "A batch may write to at most {} partitions",
                1 << 17
            );
        }
        let spans_partitions = targets
            .windows(2)
            .any(|pair| pair[0].0.table.id() != pair[1].0.table.id() || pair[0].2 != pair[1].2);
        require!(
            !is_conditional || !spans_partitions,
            "Batch with conditions cannot span multiple tables or partitions"
        );

        let locks =
            targets.iter().map(|(modify, _, partition)| modify.table.lock_id(partition.prefix()));
        let mut change =
            Change { batch: store.lock_all(locks), bytes: 0, next_tick: self.next_tick };
        if self.statements.iter().any(|(modify, _)| !modify.table.is_current()) {
            return Err(Error::Stale);
        }
        let applies = match targets.first() {
            Some((.., partition)) if is_conditional => conditions::test(
                self.statements,
                partition,
                &change.batch.snapshot(),
                self.is_batch,
                out,
            )?,
            _ => {
                response::void(out);
                true
            }
        };
        if let Some((_, scope, _)) = targets.first().filter(|_| applies) {
            // A conditional write must come after those that it saw, whatever the client's clock.
            let from_client = given_timestamp(self.timestamp, scope)?.or(self.parameters.timestamp);
            let timestamp = from_client.filter(|_| !is_conditional).unwrap_or_else(self.next_tick);
            for (modify, scope, partition) in &targets {
                change.apply(&Target {
                    modify,
                    scope,
                    partition,
                    stamp: modify.stamp(scope, timestamp)?,
                })?;
            }
        }
        let first = targets.into_iter().next().map(|(modify, _, partition)| (modify, partition));
        Ok(Written { bytes: change.bytes, ticket: change.batch.commit()?, first, spans_partitions })
    }

    fn check_consistency(&self, modify: &Modify, is_conditional: bool) -> Result<()> {
        let Parameters { consistency, serial_consistency, .. } = *self.parameters;
        require!(
            consistency != Consistency::Any || !modify.is_counter(),
            "Consistency level ANY is not yet supported for counter tables"
        );
        if is_conditional {
            require!(
                modify.timestamp.is_none(),
                "Cannot provide custom timestamp for conditional BATCH"
            );
            serial_consistency
                .unwrap_or(Consistency::Serial)
                .check_available(&modify.keyspace.replicas)?;
        }
        consistency.check_write(&modify.keyspace.replicas)
    }
}

/// One statement in one partition.
struct Target<'a> {
    modify: &'a Modify,
    scope: &'a Scope<'a>,
    partition: &'a Partition,
    stamp: Stamp,
}

struct Change<'a> {
    batch: Batch<'a>,
    bytes: usize,
    next_tick: &'a dyn Fn() -> i64,
}

impl Change<'_> {
    fn apply(&mut self, target: &Target) -> Result<()> {
        let Target { modify, scope, partition, stamp } = *target;
        let (table, restrictions) = (modify.table.schema(), &modify.restrictions);
        let mut delete = |rows: Option<&Range>| {
            write::delete_range(
                &mut self.batch,
                &modify.table,
                partition,
                rows,
                stamp.timestamp,
                scope.seconds(),
            )
        };
        let row_cell = match modify.effect {
            Effect::DeletePartitions => return delete(None),
            Effect::DeleteRanges => {
                let Clusterings::Slices(slices) = &restrictions.clusterings(table, scope)? else {
                    return Ok(());
                };
                return slices.iter().try_for_each(|slice| delete(Some(slice)));
            }
            Effect::Insert => Some((ROW_MARKER, stamp)),
            Effect::DeleteRows => {
                Some((ROW_DELETION, Stamp { life: Life::Deleted { at: scope.seconds() }, ..stamp }))
            }
            Effect::Cells => None,
        };
        if !modify.statics.is_empty() {
            self.write_row(target, &[STATICS], RowWriter::new(&[] as &[&[u8]]), &modify.statics)?;
        }
        if row_cell.is_none() && modify.regulars.is_empty() {
            return Ok(());
        }
        for clustering in &restrictions.prefixes(scope)? {
            let mut writer = RowWriter::new(clustering);
            if let Some((column, stamp)) = row_cell {
                writer.push(&Cell { column, path: None, value: &[], stamp });
            }
            self.write_row(target, &keys::sort_key(table, clustering), writer, &modify.regulars)?;
        }
        Ok(())
    }

    fn write_row(
        &mut self,
        target: &Target,
        sort_key: &[u8],
        writer: RowWriter,
        assignments: &[Assignment],
    ) -> Result<()> {
        let Target { modify, scope, partition, stamp } = *target;
        let key = partition.key(sort_key);
        let stored = if assignments.iter().any(Assignment::reads) {
            self.batch.get(&modify.table, &key)?
        } else {
            None
        };
        let mut current = Row::default();
        if let Some(stored) = &stored {
            current.decode(stored.data())?;
            current.keep_live(
                modify.table.schema(),
                write::range_deletion(&mut self.batch, &modify.table, partition, sort_key)?,
                scope.seconds(),
            );
        }
        let mut cells =
            Cells { writer, stamp, scope, current: current.borrowed(), next_tick: self.next_tick };
        assignments.iter().try_for_each(|assignment| assignment.write(&mut cells))?;
        let change = cells.writer.finish();
        self.bytes += key.len() + change.len();
        require!(
            self.bytes <= MAX_COMMIT_BYTES,
            "A request may write at most {MAX_COMMIT_BYTES} bytes"
        );
        write::merge(&mut self.batch, &modify.table, &key, &change)
    }
}
