//! A comparison that a row must pass: a filter of a SELECT, or a condition after IF.

use std::borrow::Cow;

use store::KeyBuf;

use super::expr::{Expr, Scope, candidates};
use super::typing::{Rows, Typing};
use crate::data::entry_key;
use crate::error::{Result, invalid, require};
use crate::schema::{Column, IndexDef};
use crate::syntax::ast::{self, IndexKind, Operator, Relation};
use crate::types::value::{self, Value};
use crate::types::{Type, order};

#[derive(Clone)]
pub struct Predicate {
    /// The columns that the subject reads. Several only in `(a, b) > …` and `token(a, b)`.
    pub columns: Vec<Column>,
    pub form: Form,
    pub subject: Expr,
    pub ty: Type,
    pub op: Operator,
    pub operand: Expr,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Column,
    /// An element or a field of the column.
    Part,
    Tuple,
    Token,
}

impl Predicate {
    pub fn new(relation: &Relation, typing: &mut Typing) -> Result<Self> {
        let Relation { left, op, right } = relation;
        let (form, names) = match left {
            ast::Expr::Tuple(names) => (Form::Tuple, &names[..]),
            ast::Expr::Call(function, names) if function == "token" => (Form::Token, &names[..]),
            ast::Expr::Element(whole, _) | ast::Expr::Field(whole, _) => {
                (Form::Part, std::slice::from_ref(&**whole))
            }
            _ => (Form::Column, std::slice::from_ref(left)),
        };
        let column = |name: &ast::Expr| match name {
            ast::Expr::Column(name) => typing.table.column(name).cloned(),
            _ => Err(invalid!("Invalid restriction on {left}: expected a column")),
        };
        let columns = names.iter().map(column).collect::<Result<Vec<_>>>()?;
        require!(
            form != Form::Token || columns == typing.table.partition_key(),
            "The token function arguments must be in the partition key order, and all of it"
        );
        let (subject, ty) = if form == Form::Tuple {
            let types = columns.iter().map(|column| column.ty.clone()).collect();
            (Expr::Fields(columns.iter().cloned().map(Expr::Column).collect()), Type::Tuple(types))
        } else {
            typing.rows = Rows::One;
            let typed = typing.typed(left, None, "");
            typing.rows = Rows::None;
            typed?
        };
        let name = match (form, left) {
            (Form::Token, _) => "partition key token".into(),
            (_, ast::Expr::Element(whole, _)) => format!("value({whole})"),
            _ => left.to_string().replace(", ", ","),
        };
        let operand = match op {
            Operator::In => typing.candidates(right, &ty, &name)?,
            Operator::Contains => {
                typing.term(right, contained(&ty, *op, &name)?, &format!("value({name})"))?
            }
            Operator::ContainsKey => {
                typing.term(right, contained(&ty, *op, &name)?, &format!("key({name})"))?
            }
            _ => typing.term(right, &ty, &name)?,
        };
        let predicate = Self { columns, form, subject, ty, op: *op, operand };
        require!(
            !predicate.is_bound() || !predicate.ty.has_duration(),
            "Slice restrictions are not supported on duration columns"
        );
        Ok(predicate)
    }

    pub fn column(&self) -> &Column {
        &self.columns[0]
    }

    pub fn is_lower_bound(&self) -> bool {
        matches!(self.op, Operator::Greater | Operator::GreaterOrEqual)
    }

    pub fn is_bound(&self) -> bool {
        self.is_lower_bound() || matches!(self.op, Operator::Less | Operator::LessOrEqual)
    }

    /// Whether it names whole values of its columns: `=` or IN.
    pub fn is_exact(&self) -> bool {
        self.form != Form::Part && matches!(self.op, Operator::Equal | Operator::In)
    }

    /// The operand of a restriction, which may not be null.
    pub fn required<'a>(&'a self, scope: &Scope<'a>) -> Result<Cow<'a, [u8]>> {
        self.operand.required(scope, "in condition for column", &self.column().name)
    }

    /// Tests the row in `scope` against the operand's value.
    pub fn holds(&self, operand: Option<&[u8]>, scope: &Scope) -> Result<bool> {
        let value: Value = self.subject.eval(scope)?;
        let equals = |other: Option<&[u8]>| {
            // An empty collection that is not frozen has no cells, and so is null.
            let other = other.filter(|other| !(self.ty.is_multi_cell() && *other == [0; 4]));
            match (value.as_deref(), other) {
                (Some(value), Some(other)) => order::equal(&self.ty, value, other),
                (value, other) => value == other,
            }
        };
        let operand = match (self.op, operand) {
            (Operator::Equal, _) => return Ok(equals(operand)),
            (Operator::NotEqual, _) => return Ok(!equals(operand)),
            (_, None) => {
                return Err(invalid!("Invalid comparison with null for {}", self.column().name));
            }
            (Operator::In, Some(list)) => return Ok(candidates(list).any(equals)),
            (_, Some(operand)) => operand,
        };
        let Some(value) = value.as_deref() else { return Ok(false) };
        let compared = || order::compare(&self.ty, value, operand);
        Ok(match (self.op, self.ty.bare()) {
            (Operator::Less, _) => compared().is_lt(),
            (Operator::LessOrEqual, _) => compared().is_le(),
            (Operator::Greater, _) => compared().is_gt(),
            (Operator::GreaterOrEqual, _) => compared().is_ge(),
            (Operator::Contains, Type::Map(_, ty)) => {
                value::entries(value).any(|(_, v)| order::equal(ty, v, operand))
            }
            (Operator::Contains, Type::List(ty)) => {
                value::elements(value).any(|e| order::equal(ty, e, operand))
            }
            _ => value::element(&self.ty, value, operand).is_some(),
        })
    }

    pub fn is_served_by(&self, index: &IndexDef) -> bool {
        use IndexKind::{Entries, Full, Keys, Plain, Values};
        index.column == self.column().id
            && matches!(
                (self.form, self.op, index.kind),
                (Form::Column, Operator::Equal, Plain | Full)
                    | (Form::Column, Operator::Contains, Values)
                    | (Form::Column, Operator::ContainsKey, Keys)
                    | (Form::Part, Operator::Equal, Entries)
            )
    }

    /// What to look up in an index that serves this.
    pub fn index_key(&self, scope: &Scope) -> Result<KeyBuf> {
        let operand = self.required(scope)?;
        Ok(match &self.subject {
            Expr::Element(map, parts) => {
                let key = parts[1].required(scope, "for a key of", &self.column().name)?;
                entry_key(&[(map.children()[0], &key), (&self.ty, &operand)])
            }
            _ if self.op == Operator::Equal => entry_key(&[(&self.ty, &operand)]),
            _ => entry_key(&[(contained(&self.ty, self.op, "")?, &operand)]),
        })
    }
}

/// The type of what CONTAINS or CONTAINS KEY looks for.
fn contained<'t>(ty: &'t Type, op: Operator, name: &str) -> Result<&'t Type> {
    match (op, ty.bare()) {
        (Operator::ContainsKey, Type::Map(key, _)) => Ok(key),
        (Operator::ContainsKey, _) => {
            Err(invalid!("Cannot use CONTAINS KEY on non-map column {name}"))
        }
        (_, Type::List(element) | Type::Set(element) | Type::Map(_, element)) => Ok(element),
        _ => Err(invalid!("Cannot use CONTAINS on non-collection column {name}")),
    }
}
