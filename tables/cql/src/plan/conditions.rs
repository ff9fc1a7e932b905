//! IF: testing a write's condition, and the result that says how it went.
//!
//! The partition's lock is held from the test to the commit, which on one node is all that
//! Cassandra's Paxos round achieves.

use smallvec::smallvec;
use store::{Direction, Snapshot};

use super::expr::Scope;
use super::modify::Modify;
use super::predicate::{Form, Predicate};
use super::typing::Typing;
use crate::data::Source;
use crate::data::keys::{Clusterings, Partition};
use crate::data::read::{Flow, Read, Tombstones, View};
use crate::error::{Result, require};
use crate::protocol::Consistency;
use crate::protocol::response::{Metadata, Rows};
use crate::protocol::wire::Writer;
use crate::schema::{Column, TableDef};
use crate::syntax::ast;
use crate::types::Type;

pub enum Condition {
    Exists,
    NotExists,
    Columns(Vec<Predicate>),
}

impl Condition {
    pub fn new(condition: &ast::Condition, typing: &mut Typing) -> Result<Self> {
        let predicate = |relation| {
            let predicate = Predicate::new(relation, typing)?;
            require!(
                matches!(predicate.form, Form::Column | Form::Part) && !predicate.column().is_key(),
                "PRIMARY KEY column '{}' cannot have IF conditions",
                predicate.column().name
            );
            Ok(predicate)
        };
        Ok(match condition {
            ast::Condition::Exists => Self::Exists,
            ast::Condition::NotExists => Self::NotExists,
            ast::Condition::Columns(relations) => {
                Self::Columns(relations.iter().map(predicate).collect::<Result<_>>()?)
            }
        })
    }

    pub fn reads_regular_column(&self) -> bool {
        matches!(self, Self::Columns(predicates) if predicates.iter().any(|p| !p.column().is_static()))
    }

    /// `scope` has the row, or only the partition's static values, or neither.
    fn holds(&self, exists: bool, scope: &Scope) -> Result<bool> {
        let Self::Columns(predicates) = self else {
            return Ok(exists == matches!(self, Self::Exists));
        };
        let mut all_hold = true;
        for predicate in predicates {
            require!(!predicate.operand.is_unset(scope), "Invalid 'unset' value in condition");
            all_hold &= predicate.holds(predicate.operand.eval(scope)?.as_deref(), scope)?;
        }
        Ok(all_hold)
    }
}

/// Tests the conditions of statements on one partition, and appends the result: whether they all
/// hold and, if not, the rows as they are.
pub fn test<'a>(
    statements: &[(&'a Modify, Scope<'a>)],
    partition: &Partition,
    snapshot: &Snapshot,
    is_batch: bool,
    out: &mut Vec<u8>,
) -> Result<bool> {
    let conditional = || {
        statements
            .iter()
            .filter_map(|(modify, scope)| Some((*modify, modify.condition.as_ref()?, scope)))
    };
    let Some((first, ..)) = conditional().next() else { return Ok(true) };
    let table = first.table.schema();
    let shown = shown_columns(table, conditional().map(|(_, condition, _)| condition), is_batch);
    let (mut applies, mut rows) = (true, std::collections::BTreeMap::new());
    for (modify, condition, scope) in conditional() {
        let has_row = modify.restrictions.names_rows(table);
        let clusterings = if has_row {
            modify.restrictions.clusterings(table, scope)?
        } else {
            Clusterings::Rows(smallvec![])
        };
        let read = Read {
            source: Source::Stored(snapshot.clone(), &modify.table),
            table,
            clusterings: &clusterings,
            direction: Direction::Forward,
            lone_statics: true,
            now: scope.seconds(),
            tombstones: Tombstones::up_to(u32::MAX, Consistency::Serial),
        };
        let mut outcome = None;
        read.partition(partition, None, &mut |row: &View| {
            let exists = !has_row || !row.row.cells.is_empty();
            outcome = Some(condition.holds(exists, &scope.with_row(row))?);
            if exists || matches!(condition, Condition::Columns(_)) {
                let mut encoded = Vec::new();
                shown.iter().for_each(|column| encoded.bytes(row.value(column).as_deref()));
                rows.insert((!row.row.cells.is_empty()).then(|| row.sort_key.to_vec()), encoded);
            }
            Ok(Flow::Stop)
        })?;
        applies &= outcome.map_or_else(|| condition.holds(false, scope), Ok)?;
    }
    // Any row shows the static values too.
    if rows.len() > 1 {
        rows.remove(&None);
    }
    let (shown, rows) = if applies || rows.is_empty() {
        (Vec::new(), vec![Vec::new()])
    } else {
        (shown, rows.into_values().collect())
    };
    let columns =
        [("[applied]", &Type::Boolean)].into_iter().chain(shown.iter().map(|c| (&*c.name, &c.ty)));
    let header =
        Rows::begin(&Metadata::of_table(&table.keyspace, &table.name, columns), false, out);
    for row in &rows {
        out.bytes(Some(&[applies.into()]));
        out.extend(row);
    }
    header.finish(rows.len(), None, out);
    Ok(applies)
}

/// Those that the conditions name; all of them, if one is about the whole row.
fn shown_columns<'a>(
    table: &'a TableDef,
    conditions: impl Iterator<Item = &'a Condition>,
    with_key: bool,
) -> Vec<&'a Column> {
    let mut shown: Vec<&Column> =
        if with_key { table.primary_key().iter().collect() } else { Vec::new() };
    for condition in conditions {
        let Condition::Columns(predicates) = condition else {
            return table.columns.iter().collect();
        };
        for column in predicates.iter().map(Predicate::column) {
            if shown.iter().all(|other| other.id != column.id) {
                shown.push(column);
            }
        }
    }
    shown
}
