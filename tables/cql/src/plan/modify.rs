//! INSERT, UPDATE and DELETE: their rules. [`super::writes`] runs them.

use std::borrow::Cow;
use std::sync::Arc;

use super::Planner;
use super::assignments::Assignment;
use super::conditions::Condition;
use super::expr::{Bound, Expr, Scope};
use super::predicate::{Form, Predicate};
use super::restrictions::Restrictions;
use super::typing::Typing;
use crate::data::{Life, Stamp};
use crate::error::{Result, invalid, require};
use crate::schema::options::MAX_TTL;
use crate::schema::{Column, Keyspace, TableDef};
use crate::syntax::ast::{self, Action, Operator};
use crate::types::text::joined;
use crate::types::{Type, json, number};

pub struct Modify {
    pub keyspace: Arc<Keyspace>,
    pub table: store::Table<TableDef>,
    pub(super) restrictions: Restrictions,
    pub(super) effect: Effect,
    /// Those of static columns, and those of a row's own.
    pub(super) statics: Vec<Assignment>,
    pub(super) regulars: Vec<Assignment>,
    pub(super) condition: Option<Condition>,
    pub(super) timestamp: Option<Expr>,
    ttl: Option<Expr>,
    json: Option<Json>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    /// Makes the row exist, besides setting cells.
    Insert,
    Cells,
    DeleteRows,
    DeleteRanges,
    DeletePartitions,
}

/// INSERT JSON is planned as if each column had a marker, after those that the statement has.
struct Json {
    document: Expr,
    default_unset: bool,
}

impl Modify {
    pub(super) fn new(statement: &ast::Modification, planner: &mut Planner) -> Result<Self> {
        let keyspace = planner.schema.keyspace_of(&statement.table, planner.used)?.clone();
        let table = keyspace.table(&statement.table.name)?.stored()?.clone();
        let def = table.schema();
        let typing = &mut planner.typing(&keyspace, def);
        let mut json = None;
        let (restrictions, assignments) = match &statement.action {
            Action::Insert(values) => insertion(inserted(values, typing)?, def)?,
            Action::InsertJson { json: document, default_unset } => {
                json = Some(Json {
                    document: typing.term(document, &Type::Text, "[json]")?,
                    default_unset: *default_unset,
                });
                insertion(
                    def.columns.iter().zip((typing.markers.len()..).map(Expr::Marker)).collect(),
                    def,
                )?
            }
            Action::Update(pairs) => {
                let assignments = pairs
                    .iter()
                    .map(|(target, value)| Assignment::new(target, Some(value), typing));
                let assignments = assignments.collect::<Result<Vec<_>>>()?;
                check_compatible(&assignments)?;
                (Restrictions::of(&statement.relations, typing)?, assignments)
            }
            Action::Delete(targets) => {
                let assignments =
                    targets.iter().map(|target| Assignment::new(target, None, typing));
                let assignments = assignments.collect::<Result<_>>()?;
                (Restrictions::of(&statement.relations, typing)?, assignments)
            }
        };
        let mut option = |given: &Option<ast::Expr>, ty, name| {
            given.as_ref().map(|e| typing.term(e, &ty, name)).transpose()
        };
        let timestamp = option(&statement.using.timestamp, Type::BigInt, "[timestamp]")?;
        let ttl = option(&statement.using.ttl, Type::Int, "[ttl]")?;
        let condition =
            statement.condition.as_ref().map(|given| Condition::new(given, typing)).transpose()?;
        let (statics, regulars) =
            assignments.into_iter().partition(|assignment| assignment.column.is_static());
        let effect = Effect::Cells;
        let mut modify = Self {
            keyspace,
            table,
            restrictions,
            effect,
            statics,
            regulars,
            condition,
            timestamp,
            ttl,
            json,
        };
        modify.check_key()?;
        modify.effect = modify.effect_of(&statement.action)?;
        modify.check_options().map(|()| modify)
    }

    fn check_key(&self) -> Result<()> {
        let (restrictions, def) = (&self.restrictions, self.table.schema());
        require!(
            restrictions.token.is_empty(),
            "The token function cannot be used in WHERE clauses for UPDATE or DELETE statements"
        );
        if restrictions.partition.is_empty() {
            let is_missing = |column: &&Column| {
                !restrictions.filters.iter().any(|filter| filter.column() == *column)
            };
            let missing =
                joined(def.partition_key().iter().filter(is_missing).map(|column| &column.name));
            require!(missing.is_empty(), "Some partition key parts are missing: {missing}");
            return Err(invalid!("Only EQ and IN relation are supported on the partition key"));
        }
        if let Some(fault) = &restrictions.clustering_fault {
            return Err(fault.clone());
        }
        let others = joined(restrictions.filters.iter().map(|filter| &filter.column().name));
        require!(others.is_empty(), "Non PRIMARY KEY columns found in where clause: {others}");
        Ok(())
    }

    fn effect_of(&self, action: &Action) -> Result<Effect> {
        let (restrictions, def) = (&self.restrictions, self.table.schema());
        let is_insert = matches!(action, Action::Insert(_) | Action::InsertJson { .. });
        let reads_row = self.condition.as_ref().is_some_and(Condition::reads_regular_column);
        if !self.statics.is_empty() && self.regulars.is_empty() && !reads_row {
            if !restrictions.restricts_clustering() {
                return Ok(Effect::Cells);
            }
            require!(
                is_insert,
                "Invalid restrictions on clustering columns since the statement modifies only static columns"
            );
        }
        let deletes_rows = matches!(action, Action::Delete(columns) if columns.is_empty());
        if restrictions.names_rows(def) {
            return Ok(if is_insert {
                Effect::Insert
            } else if deletes_rows {
                Effect::DeleteRows
            } else {
                Effect::Cells
            });
        }
        if deletes_rows {
            let on_statics = matches!(self.condition, Some(Condition::Columns(_))) && !reads_row;
            require!(
                self.condition.is_none() || on_statics && !restrictions.restricts_clustering(),
                "DELETE statements must restrict all PRIMARY KEY columns with equality relations in order to use IF conditions"
            );
            return Ok(if restrictions.restricts_clustering() {
                Effect::DeleteRanges
            } else {
                Effect::DeletePartitions
            });
        }
        require!(
            !matches!(action, Action::Delete(_)),
            "Range deletions are not supported for specific columns"
        );
        require!(
            restrictions.slice.is_empty(),
            "Slice restrictions are not supported on the clustering columns in UPDATE statements"
        );
        let missing =
            def.clustering()[restrictions.prefix_len()..].iter().map(|column| &column.name);
        Err(invalid!("Some clustering keys are missing: {}", joined(missing)))
    }

    fn check_options(&self) -> Result<()> {
        if self.timestamp.is_some() {
            self.check_own_timestamp()?;
        }
        if self.is_counter() {
            require!(self.ttl.is_none(), "Cannot provide custom TTL for counter updates");
            require!(
                self.condition.is_none(),
                "Conditional updates are not supported on counter tables"
            );
        }
        let has_in = Restrictions::has_in(&self.restrictions.partition)
            || Restrictions::has_in(&self.restrictions.prefix);
        require!(
            self.condition.is_none() || !has_in,
            "IN on the primary key is not supported with conditional updates"
        );
        Ok(())
    }

    /// Whether USING TIMESTAMP may apply to it.
    pub(super) fn check_own_timestamp(&self) -> Result<()> {
        require!(!self.is_counter(), "Cannot provide custom timestamp for counter updates");
        require!(
            self.condition.is_none(),
            "Cannot provide custom timestamp for conditional updates"
        );
        Ok(())
    }

    pub fn deletes_ranges(&self) -> bool {
        matches!(self.effect, Effect::DeleteRanges | Effect::DeletePartitions)
    }

    pub(super) fn is_counter(&self) -> bool {
        self.table.schema().has_counters()
    }

    /// The values of the markers and, for INSERT JSON, the document's after them.
    pub fn completed<'b, 'v>(
        &self,
        bound: &'b [Bound<'v>],
        now: store::Micros,
    ) -> Result<Cow<'b, [Bound<'v>]>> {
        let Some(Json { document, default_unset }) = &self.json else { return Ok(bound.into()) };
        let document = document.required(&Scope::new(bound, now), "for", "INSERT JSON")?;
        let mut bound = bound.to_vec();
        let document = String::from_utf8_lossy(&document);
        let mut members = json::members(&document)?;
        for Column { name, ty, .. } in &self.table.schema().columns {
            bound.push(match members.remove(name) {
                None if *default_unset => Bound::Unset,
                given => {
                    let value = json::from_json(ty, given.unwrap_or("null"));
                    let value = value.map_err(|error| {
                        invalid!("Error decoding JSON value for {name}: {error}")
                    })?;
                    Bound::Value(value.map(Into::into))
                }
            });
        }
        members.keys().next().map_or(Ok(bound.into()), |name| {
            Err(invalid!("JSON values map contains unrecognized column: {name}"))
        })
    }

    /// What its cells are stamped with. `timestamp` serves if the statement gives none.
    pub(super) fn stamp(&self, scope: &Scope, timestamp: i64) -> Result<Stamp> {
        let timestamp = given_timestamp(self.timestamp.as_ref(), scope)?.unwrap_or(timestamp);
        require!(
            timestamp != i64::MIN,
            "Out of bound timestamp, must be in [{}, {}]",
            i64::MIN + 1,
            i64::MAX
        );
        let ttl = match self.ttl.as_ref().filter(|ttl| !ttl.is_unset(scope)) {
            Some(ttl) => number::integer(&ttl.eval(scope)?.unwrap_or_default()),
            None => self.table.schema().options.default_ttl.into(),
        };
        require!(ttl >= 0, "A TTL must be greater or equal to 0, but was {ttl}");
        require!(ttl <= MAX_TTL.into(), "ttl is too large. requested ({ttl}) maximum ({MAX_TTL})");
        let life = if ttl == 0 {
            Life::Forever
        } else {
            Life::Expiring { at: scope.seconds() + ttl, ttl: ttl as u32 }
        };
        Ok(Stamp { timestamp, life })
    }
}

pub(super) fn given_timestamp(timestamp: Option<&Expr>, scope: &Scope) -> Result<Option<i64>> {
    let given = timestamp.filter(|timestamp| !timestamp.is_unset(scope));
    given
        .map(|timestamp| Ok(number::integer(&timestamp.required(scope, "of", "timestamp")?)))
        .transpose()
}

fn inserted<'t>(
    values: &[(String, ast::Expr)],
    typing: &mut Typing<'t>,
) -> Result<Vec<(&'t Column, Expr)>> {
    let mut inserted: Vec<(&Column, Expr)> = Vec::new();
    for (name, value) in values {
        let column = typing.table.column(name)?;
        require!(
            inserted.iter().all(|(other, _)| other.id != column.id),
            "The column names contains duplicates"
        );
        inserted.push((column, typing.term(value, &column.ty, name)?));
    }
    Ok(inserted)
}

/// An INSERT is an UPDATE whose WHERE clause is the key's columns among its own.
fn insertion(
    values: Vec<(&Column, Expr)>,
    table: &TableDef,
) -> Result<(Restrictions, Vec<Assignment>)> {
    require!(
        !table.has_counters(),
        "INSERT statements are not allowed on counter tables, use UPDATE instead"
    );
    let (key, cells): (Vec<_>, Vec<_>) =
        values.into_iter().partition(|(column, _)| column.is_key());
    let equality = |(column, operand): (&Column, Expr)| Predicate {
        columns: vec![column.clone()],
        form: Form::Column,
        subject: Expr::Column(column.clone()),
        ty: column.ty.clone(),
        op: Operator::Equal,
        operand,
    };
    let assignments = cells.into_iter().map(|(column, value)| Assignment::set(column, value));
    Ok((
        Restrictions::sorted(key.into_iter().map(equality).collect(), table),
        assignments.collect(),
    ))
}

fn check_compatible(assignments: &[Assignment]) -> Result<()> {
    let mut seen = foldhash::HashMap::default();
    for assignment in assignments {
        let is_alone = assignment.replaces_column() || assignment.column.ty == Type::Counter;
        let earlier = seen.insert(assignment.column.id, is_alone);
        require!(
            earlier.is_none_or(|was_alone| !was_alone && !is_alone),
            "Multiple incompatible setting of column {}",
            assignment.column.name
        );
    }
    Ok(())
}
