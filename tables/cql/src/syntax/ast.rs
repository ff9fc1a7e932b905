//! Statements as they were written, before any name is looked up.

use std::collections::BTreeMap;
use std::fmt;

use super::Quoted;
use crate::types::Type;
use crate::types::text::joined;

#[derive(Debug)]
pub enum Statement {
    Select(Select),
    Modify(Modification),
    Batch(Batch),
    Use(String),
    Truncate(QualifiedName),
    Describe(Describe),
    Define(Definition),
}

#[derive(Debug, Clone)]
pub struct QualifiedName {
    pub keyspace: Option<String>,
    pub name: String,
}

#[derive(Debug)]
pub struct Select {
    pub table: QualifiedName,
    pub json: bool,
    pub distinct: bool,
    /// Each with its alias. Empty for `*`.
    pub selectors: Vec<(Expr, Option<String>)>,
    pub relations: Vec<Relation>,
    pub group_by: Vec<String>,
    pub order_by: Vec<Ordering>,
    pub per_partition_limit: Option<Expr>,
    pub limit: Option<Expr>,
    pub allow_filtering: bool,
}

#[derive(Debug)]
pub struct Ordering {
    pub column: String,
    pub descending: bool,
}

/// INSERT, UPDATE or DELETE.
#[derive(Debug)]
pub struct Modification {
    pub table: QualifiedName,
    pub action: Action,
    pub using: Using,
    pub relations: Vec<Relation>,
    pub condition: Option<Condition>,
}

#[derive(Debug)]
pub enum Action {
    Insert(Vec<(String, Expr)>),
    InsertJson {
        json: Expr,
        default_unset: bool,
    },
    /// A column, element or field, and what it is set to.
    Update(Vec<(Expr, Expr)>),
    /// Columns, elements or fields. Empty for whole rows.
    Delete(Vec<Expr>),
}

#[derive(Debug, Default)]
pub struct Using {
    pub timestamp: Option<Expr>,
    pub ttl: Option<Expr>,
}

#[derive(Debug)]
pub enum Condition {
    Exists,
    NotExists,
    Columns(Vec<Relation>),
}

#[derive(Debug)]
pub struct Batch {
    pub kind: BatchKind,
    pub using: Using,
    pub statements: Vec<Modification>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BatchKind {
    Logged,
    Unlogged,
    Counter,
}

#[derive(Debug)]
pub struct Relation {
    pub left: Expr,
    pub op: Operator,
    /// For IN, a list or a marker.
    pub right: Expr,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Contains,
    ContainsKey,
}

#[derive(Debug, Clone)]
pub enum Expr {
    Null,
    Literal(LiteralKind, String),
    /// Its position among the statement's markers, and its name.
    Marker(usize, Option<String>),
    Column(String),
    List(Vec<Expr>),
    /// Also `{}`, which may be a map.
    Set(Vec<Expr>),
    /// Also a user type's value, whose keys are [`Expr::Column`]s.
    Map(Vec<(Expr, Expr)>),
    /// With one element, it may also be plain parentheses.
    Tuple(Vec<Expr>),
    Call(String, Vec<Expr>),
    CountRows,
    Cast(Box<Expr>, Type),
    Hinted(TypeName, Box<Expr>),
    Field(Box<Expr>, String),
    Element(Box<Expr>, Box<Expr>),
    Slice(Box<Expr>, Option<Box<Expr>>, Option<Box<Expr>>),
    Negated(Box<Expr>),
    Binary(Box<Expr>, Arithmetic, Box<Expr>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LiteralKind {
    String,
    Integer,
    Float,
    Boolean,
    Uuid,
    Hex,
    Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    pub fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "%"][self as usize]
    }
}

#[derive(Debug, Clone)]
pub enum TypeName {
    Native(Type),
    List(Box<TypeName>),
    Set(Box<TypeName>),
    Map(Box<TypeName>, Box<TypeName>),
    Tuple(Vec<TypeName>),
    Frozen(Box<TypeName>),
    User(QualifiedName),
}

/// A statement that changes the schema.
#[derive(Debug)]
pub struct Definition {
    /// For a keyspace, only its `name` is set.
    pub name: QualifiedName,
    /// IF EXISTS or IF NOT EXISTS.
    pub lenient: bool,
    pub action: Define,
}

#[derive(Debug)]
pub enum Define {
    CreateKeyspace(Properties),
    AlterKeyspace(Properties),
    DropKeyspace,
    CreateTable(TableDefinition),
    AlterTable(Alteration),
    DropTable,
    CreateType(Vec<ColumnDefinition>),
    AlterType(Alteration),
    DropType,
    /// The definition's name is the table's.
    CreateIndex {
        index: Option<String>,
        column: String,
        kind: Option<IndexKind>,
    },
    DropIndex,
}

pub type Properties = BTreeMap<String, Property>;

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Property {
    Simple(String),
    Map(BTreeMap<String, String>),
}

#[derive(Debug, Default)]
pub struct TableDefinition {
    pub columns: Vec<ColumnDefinition>,
    /// Every PRIMARY KEY that was given: the partition key, and the clustering columns.
    pub keys: Vec<(Vec<String>, Vec<String>)>,
    pub order: Vec<Ordering>,
    pub properties: Properties,
}

#[derive(Debug)]
pub struct ColumnDefinition {
    pub name: String,
    pub ty: TypeName,
    pub is_static: bool,
}

/// Each `bool` is IF EXISTS or IF NOT EXISTS.
#[derive(Debug)]
pub enum Alteration {
    Add(Vec<ColumnDefinition>, bool),
    Drop(Vec<String>, bool),
    Rename(Vec<(String, String)>, bool),
    With(Properties),
}

/// What an index holds of its column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum IndexKind {
    Plain,
    Full,
    Values,
    Keys,
    Entries,
}

#[derive(Debug, Clone)]
pub enum Describe {
    Cluster,
    Schema {
        with_system: bool,
    },
    /// The names of all objects of a kind.
    Names(ObjectKind),
    Keyspace {
        name: Option<String>,
        only: bool,
    },
    Object(Option<ObjectKind>, QualifiedName),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ObjectKind {
    Keyspace,
    Table,
    Type,
    Index,
    /// Functions, aggregates and views, of which there are none.
    Absent,
}

impl Expr {
    /// Shows `visit` this expression, and each one inside it.
    pub fn visit(&self, visit: &mut dyn FnMut(&Self)) {
        visit(self);
        let inside: Vec<&Self> = match self {
            Self::List(items) | Self::Set(items) | Self::Tuple(items) | Self::Call(_, items) => {
                items.iter().collect()
            }
            Self::Map(entries) => entries.iter().flat_map(|(key, value)| [key, value]).collect(),
            Self::Cast(one, _)
            | Self::Hinted(_, one)
            | Self::Field(one, _)
            | Self::Negated(one) => vec![one],
            Self::Element(a, b) | Self::Binary(a, _, b) => vec![a, b],
            Self::Slice(whole, from, to) => {
                [whole].into_iter().chain(from).chain(to).map(|e| &**e).collect()
            }
            _ => Vec::new(),
        };
        inside.into_iter().for_each(|expr| expr.visit(visit));
    }
}

/// As Cassandra names a result's column.
impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Literal(LiteralKind::String, text) => Quoted(text).fmt(f),
            Self::Literal(_, text) | Self::Column(text) => f.write_str(text),
            Self::Marker(..) => f.write_str("?"),
            Self::List(items) => write!(f, "[{}]", joined(items)),
            Self::Set(items) => write!(f, "{{{}}}", joined(items)),
            Self::Map(entries) => {
                write!(f, "{{{}}}", joined(entries.iter().map(|(k, v)| format!("{k}: {v}"))))
            }
            Self::Tuple(items) => write!(f, "({})", joined(items)),
            Self::Call(name, args) if matches!(&**name, "writetime" | "ttl") => {
                write!(f, "{name}({})", joined(args))
            }
            Self::Call(name, args) => write!(f, "system.{name}({})", joined(args)),
            Self::CountRows => f.write_str("count"),
            Self::Cast(value, ty) => write!(f, "cast({value} as {ty})"),
            Self::Hinted(TypeName::Native(ty), value) => write!(f, "({ty}){value}"),
            Self::Hinted(_, value) => value.fmt(f),
            Self::Field(value, field) => write!(f, "{value}.{field}"),
            Self::Element(value, key) => write!(f, "{value}[{key}]"),
            Self::Slice(value, from, to) => write!(f, "{value}[{}..{}]", joined(from), joined(to)),
            Self::Negated(value) => write!(f, "-{value}"),
            Self::Binary(left, op, right) => write!(f, "{left} {} {right}", op.symbol()),
        }
    }
}
