//! DynamoDB's subset of PartiQL, parsed into the conditions and updates that expressions give.

mod lexer;
mod literal;
mod parser;
pub mod plan;
mod predicate;

use crate::access::{Change, Returned, Shape};
use crate::expression::{Condition, Name};
use crate::value::ItemBuf;

pub use parser::parse;

/// In characters.
pub const MAX_LENGTH: usize = 8192;

#[derive(Debug)]
pub enum Statement {
    Select(Select),
    Write(WriteStatement),
}

#[derive(Debug)]
pub struct Select {
    pub table: Name,
    index: Option<Name>,
    shape: Shape,
    condition: Option<Condition>,
    /// Each attribute, and whether it descends.
    order: Vec<(Name, bool)>,
}

#[derive(Debug)]
pub struct WriteStatement {
    table: Name,
    change: Change,
    target: Target,
    pub returning: Returned,
}

#[derive(Debug)]
enum Target {
    Item(ItemBuf),
    Where(Option<Condition>),
}

impl Statement {
    pub fn table(&self) -> &str {
        match self {
            Statement::Select(select) => &select.table,
            Statement::Write(write) => &write.table,
        }
    }
}

impl WriteStatement {
    /// Whether it is an `EXISTS`.
    pub fn is_check(&self) -> bool {
        matches!(self.change, Change::Check)
    }
}
