//! What every source produces: changes to rows, in batches that end at a position.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::position::Position;

pub struct Batch {
    pub changes: Vec<Change>,
    /// Where reading resumes: the end of the last whole transaction.
    pub position: Position,
    /// The last changes belong to a transaction whose rest is in later batches.
    pub is_partial: bool,
}

/// A batch ends when it reaches either bound, so memory does not grow with a transaction.
pub const MAX_BATCH_CHANGES: usize = 4096;
pub const MAX_BATCH_BYTES: usize = 4 << 20;

pub struct Change {
    pub table: Arc<Table>,
    pub committed_ms: u64,
    pub kind: Kind,
}

pub enum Kind {
    Insert(Row),
    Update(Row, Row),
    Delete(Row),
    /// A row of a backfill.
    Read(Row),
    /// Any rows that fit one of these may have changed through a foreign key.
    Cascade(Vec<Row>),
    /// Any row may have changed.
    Unknown(Cause),
}

impl Kind {
    /// An update whose new image may leave out the columns that did not change.
    pub fn update(old: Row, mut new: Row) -> Kind {
        for (new, old) in new.iter_mut().zip(&old) {
            if *new == Cell::Unknown {
                new.clone_from(old);
            }
        }
        Kind::Update(old, new)
    }
}

#[derive(Clone, PartialEq)]
pub enum Cause {
    Truncate,
    Schema,
    Statement,
    Cascade,
    Undecodable(String),
    Gap(String),
}

impl Cause {
    pub fn undecodable(error: &anyhow::Error) -> Cause {
        Cause::Undecodable(format!("{error:#}"))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Cause::Truncate => f.write_str("it was truncated"),
            Cause::Schema => f.write_str("its definition changed"),
            Cause::Statement => f.write_str("a change was logged without its rows"),
            Cause::Cascade => f.write_str("a foreign key changed rows that were not logged"),
            Cause::Undecodable(why) => write!(f, "an event cannot be decoded ({why})"),
            Cause::Gap(why) => write!(f, "the log has a gap ({why})"),
        }
    }
}

/// One cell for each of its table's columns.
pub type Row = Vec<Cell>;

/// A value, in the one text form that [`crate::text`] gives its type.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// The log left it out.
    Unknown,
    Null,
    Boolean(bool),
    Number(String),
    Text(String),
    Binary(Vec<u8>),
}

#[derive(Default, PartialEq)]
pub struct Table {
    /// `database.table`, or `schema.table`.
    pub name: String,
    pub columns: Vec<Column>,
    /// The primary key, as indexes of columns.
    pub key: Vec<usize>,
}

#[derive(PartialEq)]
pub struct Column {
    pub name: String,
    pub is_integer: bool,
}

impl Table {
    /// A table of which only the name is known.
    pub fn named(name: &str) -> Arc<Table> {
        Arc::new(Table { name: name.into(), ..Table::default() })
    }

    /// Letter case matters only between columns that differ by nothing else.
    pub fn find(&self, name: &str) -> Option<usize> {
        let names = || self.columns.iter().map(|column| &column.name);
        names()
            .position(|own| own == name)
            .or_else(|| names().position(|own| own.eq_ignore_ascii_case(name)))
    }

    pub fn unknown_row(&self) -> Row {
        vec![Cell::Unknown; self.columns.len()]
    }

    pub fn changed(self: &Arc<Table>, cause: Cause) -> Change {
        Change { table: self.clone(), committed_ms: now_ms(), kind: Kind::Unknown(cause) }
    }
}

/// Splits `database.table`.
pub fn split_name(name: &str) -> (&str, &str) {
    name.split_once('.').unwrap_or(("", name))
}

/// The tables that a reader follows, each with the columns that it needs, or `None` for all.
#[derive(Clone, Default)]
pub struct Interest(pub BTreeMap<String, Option<BTreeSet<String>>>);

impl Interest {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn follows(&self, table: &str) -> bool {
        self.0.contains_key(table)
    }

    pub fn needs(&self, table: &str, column: &str) -> bool {
        match self.0.get(table) {
            Some(Some(columns)) => columns.iter().any(|own| own.eq_ignore_ascii_case(column)),
            _ => true,
        }
    }
}

pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}
