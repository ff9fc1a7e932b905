//! Statements made ready to run. All names, types and rules are settled once, at PREPARE; running
//! a plan only binds its values and moves bytes.

mod aggregates;
mod assignments;
mod bounds;
mod conditions;
mod expr;
mod functions;
mod modify;
mod page;
mod predicate;
mod restrictions;
mod select;
mod typing;
pub mod writes;

use smallvec::SmallVec;

pub use expr::{Bound, Expr, Scope};
pub use modify::Modify;
pub use select::Select;

use crate::error::{Error, Result, invalid, require};
use crate::protocol::request::{Argument, Call};
use crate::protocol::response::{ColumnSpec, Metadata};
use crate::schema::{Keyspace, Schema, TableDef};
use crate::syntax::ast::{self, BatchKind, Definition, Describe, QualifiedName, Statement};
use crate::syntax::parse;
use crate::types::{Type, value};
use typing::{Rows, Typing};

pub struct Planned {
    pub plan: Plan,
    pub markers: Vec<ColumnSpec>,
    /// Whether it may mean something else with another keyspace in use.
    pub uses_keyspace: bool,
}

pub enum Plan {
    Select(Box<Select>),
    Modify(Box<Modify>),
    Batch(Batch),
    Use(String),
    Truncate(QualifiedName),
    Describe(Describe),
    Define(Definition),
}

pub struct Batch {
    pub kind: BatchKind,
    pub timestamp: Option<Expr>,
    pub statements: Vec<Modify>,
}

pub type Bindings<'a> = SmallVec<[Bound<'a>; 8]>;

impl Plan {
    /// What its requests are counted as.
    pub fn operation(&self) -> &'static str {
        match self {
            Self::Select(_) => "select",
            Self::Modify(_) => "modify",
            Self::Batch(_) => "batch",
            Self::Use(_) => "use",
            Self::Truncate(_) => "truncate",
            Self::Describe(_) => "describe",
            Self::Define(_) => "schema",
        }
    }

    pub fn may_be_slow(&self) -> bool {
        match self {
            Self::Select(select) => select.may_be_slow(),
            Self::Truncate(_) | Self::Define(_) => true,
            _ => false,
        }
    }
}

impl Planned {
    /// `used` is the keyspace of names that give none.
    pub fn new(text: &str, schema: &Schema, used: Option<&str>) -> Result<Self> {
        let (statement, marker_count) = parse(text)?;
        let mut planner = Planner { schema, used, markers: vec![None; marker_count] };
        let is_relative = |name: &QualifiedName| name.keyspace.is_none();
        let uses_keyspace = match &statement {
            Statement::Select(select) => is_relative(&select.table),
            Statement::Modify(statement) => is_relative(&statement.table),
            Statement::Batch(batch) => {
                batch.statements.iter().any(|statement| is_relative(&statement.table))
            }
            _ => true,
        };
        let plan = match statement {
            Statement::Select(select) => Plan::Select(Select::new(&select, &mut planner)?.into()),
            Statement::Modify(statement) => {
                Plan::Modify(Modify::new(&statement, &mut planner)?.into())
            }
            Statement::Batch(batch) => Plan::Batch(planner.batch(&batch)?),
            Statement::Use(keyspace) => Plan::Use(keyspace),
            Statement::Truncate(table) => Plan::Truncate(table),
            Statement::Describe(what) => Plan::Describe(what),
            Statement::Define(definition) => Plan::Define(definition),
        };
        let markers = planner.markers.into_iter().collect::<Option<_>>();
        Ok(Self {
            plan,
            uses_keyspace,
            markers: markers.ok_or_else(|| invalid!("A bind marker has no effect"))?,
        })
    }

    pub fn result(&self) -> Option<&Metadata> {
        if let Plan::Select(select) = &self.plan { Some(&select.metadata) } else { None }
    }

    /// The table that it reads or writes, for the log of slow requests.
    pub fn table(&self) -> String {
        let table = match &self.plan {
            Plan::Select(select) => Some(&*select.table),
            Plan::Modify(modify) => Some(modify.table.schema()),
            Plan::Batch(batch) => batch.statements.first().map(|first| first.table.schema()),
            _ => None,
        };
        table.map(|table| format!("{}.{}", table.keyspace, table.name)).unwrap_or_default()
    }

    /// The markers that give the partition key, by which a driver finds a statement's token.
    pub fn routing(&self) -> Vec<u16> {
        match &self.plan {
            Plan::Select(select) => select.restrictions.routing(),
            Plan::Modify(modify) => modify.restrictions.routing(),
            Plan::Batch(batch) => {
                batch.statements.first().and_then(|first| first.restrictions.routing())
            }
            _ => None,
        }
        .filter(|markers| markers.iter().all(|&marker| usize::from(marker) < self.markers.len()))
        .unwrap_or_default()
    }

    /// Checks a request's values against the markers' types.
    pub fn bind<'a>(&self, call: &Call<'a>) -> Result<Bindings<'a>> {
        let (markers, values) = (self.markers.len(), call.values.len());
        require!(
            markers == values || !call.names.is_empty(),
            "there were {markers} markers(?) in CQL but {values} bound variables"
        );
        let named: foldhash::HashMap<&str, usize> = if call.names.is_empty() {
            Default::default()
        } else {
            call.names.iter().copied().zip(0..).collect()
        };
        let mut bound = Bindings::new();
        for (position, marker) in self.markers.iter().enumerate() {
            let missing = || invalid!("No value was given for the marker named {}", marker.name);
            let position = if named.is_empty() {
                position
            } else {
                *named.get(&*marker.name).ok_or_else(missing)?
            };
            bound.push(match call.values[position] {
                Argument::Unset => Bound::Unset,
                Argument::Null => Bound::Value(None),
                Argument::Bytes(bytes) => {
                    Bound::Value(Some(value::checked(&marker.ty, bytes).map_err(|error| {
                        Error::Invalid(format!("Invalid value for {}: {error}", marker.name))
                    })?))
                }
            });
        }
        Ok(bound)
    }
}

/// What the statements of one text share while they are planned.
struct Planner<'a> {
    schema: &'a Schema,
    used: Option<&'a str>,
    markers: Vec<Option<ColumnSpec>>,
}

impl Planner<'_> {
    fn typing<'t>(&'t mut self, keyspace: &'t Keyspace, table: &'t TableDef) -> Typing<'t> {
        Typing {
            keyspace,
            table,
            markers: &mut self.markers,
            rows: Rows::None,
            aggregates: Vec::new(),
        }
    }

    fn batch(&mut self, batch: &ast::Batch) -> Result<Batch> {
        let statements = batch.statements.iter().map(|statement| Modify::new(statement, self));
        let statements: Vec<Modify> = statements.collect::<Result<_>>()?;
        writes::check_batch(batch.kind, statements.iter())?;
        let mut timestamp = None;
        if let (Some(given), Some(first)) = (&batch.using.timestamp, statements.first()) {
            for statement in &statements {
                statement.check_own_timestamp()?;
                require!(
                    statement.timestamp.is_none(),
                    "Timestamp must be set either on BATCH or individual statements"
                );
            }
            let mut typing = self.typing(&first.keyspace, first.table.schema());
            timestamp = Some(typing.term(given, &Type::BigInt, "[timestamp]")?);
        }
        Ok(Batch { kind: batch.kind, timestamp, statements })
    }
}
