//! Expressions whose names and types are settled, and their evaluation.

use std::borrow::Cow;

use smallvec::SmallVec;
use store::Micros;

use super::functions::Function;
use crate::data::Life;
use crate::data::read::View;
use crate::error::{Result, invalid, require};
use crate::schema::Column;
use crate::types::value::{self, Value};
use crate::types::{Type, order};

#[derive(Clone)]
pub enum Expr {
    Constant(Option<Vec<u8>>),
    Marker(usize),
    Column(Column),
    WriteTime(Column),
    Ttl(Column),
    /// The result of one of the statement's aggregates.
    Aggregate(usize),
    /// For a map, keys and values in turn.
    Collection(Type, Vec<Expr>),
    /// A tuple, or a user type's value.
    Fields(Vec<Expr>),
    /// What follows IN. Unlike a list, it may hold null.
    Candidates(Vec<Expr>),
    Field(Box<Expr>, usize),
    /// A collection of this type, and a key or position in it.
    Element(Type, Box<[Expr; 2]>),
    /// A set or map of this type, and the least and the greatest key to keep; null for no bound.
    Slice(Type, Box<[Expr; 3]>),
    Call(Function, Vec<Expr>),
}

/// The value of a marker, checked against its type.
#[derive(Clone)]
pub enum Bound<'a> {
    Unset,
    Value(Value<'a>),
}

/// All that an expression can refer to.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub bound: &'a [Bound<'a>],
    pub now: Micros,
    pub row: Option<&'a View<'a>>,
    pub aggregates: &'a [Option<Vec<u8>>],
}

impl<'a> Scope<'a> {
    pub fn new(bound: &'a [Bound<'a>], now: Micros) -> Self {
        Self { bound, now, row: None, aggregates: &[] }
    }

    pub fn with_row(self, row: &'a View<'a>) -> Self {
        Self { row: Some(row), ..self }
    }

    pub fn seconds(&self) -> i64 {
        self.now / 1_000_000
    }
}

impl Expr {
    pub const NULL: Self = Self::Constant(None);

    /// A client leaves a marker unset to say that this part of the statement does not apply.
    pub fn is_unset(&self, scope: &Scope) -> bool {
        matches!(self, Self::Marker(i) if matches!(scope.bound[*i], Bound::Unset))
    }

    #[inline]
    pub fn eval<'a>(&'a self, scope: &Scope<'a>) -> Result<Value<'a>> {
        match self {
            Self::Column(column) => Ok(scope.row.and_then(|row| row.value(column))),
            Self::Constant(value) => Ok(value.as_deref().map(Cow::Borrowed)),
            Self::Marker(i) => match &scope.bound[*i] {
                Bound::Value(value) => Ok(value.as_deref().map(Cow::Borrowed)),
                Bound::Unset => Err(invalid!("Invalid unset value for bind marker {i}")),
            },
            _ => self.compute(scope).map(|value| value.map(Cow::Owned)),
        }
    }

    /// The value, which must be given. `what` completes "Invalid null value ...".
    pub fn required<'a>(
        &'a self,
        scope: &Scope<'a>,
        what: &str,
        name: &str,
    ) -> Result<Cow<'a, [u8]>> {
        require!(!self.is_unset(scope), "Invalid unset value {what} {name}");
        self.eval(scope)?.ok_or_else(|| invalid!("Invalid null value {what} {name}"))
    }

    fn compute<'a>(&'a self, scope: &Scope<'a>) -> Result<Option<Vec<u8>>> {
        let all = |exprs: &'a [Expr]| -> Result<SmallVec<[Value<'a>; 4]>> {
            exprs.iter().map(|expr| expr.eval(scope)).collect()
        };
        let stamp =
            |column: &Column| Some(scope.row?.holder(column).cells_of(column.id).first()?.stamp);
        Ok(match self {
            Self::Column(_) | Self::Constant(_) | Self::Marker(_) => {
                self.eval(scope)?.map(Cow::into_owned)
            }
            Self::WriteTime(column) => {
                stamp(column).map(|stamp| stamp.timestamp.to_be_bytes().into())
            }
            Self::Ttl(column) => match stamp(column).map(|stamp| stamp.life) {
                Some(Life::Expiring { at, .. }) => {
                    Some(((at - scope.seconds()) as i32).to_be_bytes().into())
                }
                _ => None,
            },
            Self::Aggregate(i) => scope.aggregates[*i].clone(),
            Self::Collection(ty, elements) => {
                let elements = all(elements)?.into_iter().map(value::not_null_element);
                Some(value::collection_of(ty, &elements.collect::<Result<Vec<_>>>()?))
            }
            Self::Fields(fields) => Some(value::tuple_of(all(fields)?)),
            Self::Candidates(items) => Some(
                [&(items.len() as i32).to_be_bytes()[..], &value::tuple_of(all(items)?)].concat(),
            ),
            Self::Field(whole, position) => whole
                .eval(scope)?
                .and_then(|whole| Some(value::fields(&whole).nth(*position)??.to_vec())),
            Self::Element(ty, parts) => {
                let key = parts[1].required(scope, "for an element of", "a collection")?;
                parts[0]
                    .eval(scope)?
                    .and_then(|whole| Some(value::element(ty, &whole, &key)?.to_vec()))
            }
            Self::Slice(ty, parts) => {
                let [whole, from, to] = &all(&parts[..])?[..] else { return Ok(None) };
                whole.as_ref().and_then(|whole| slice(ty, whole, from.as_deref(), to.as_deref()))
            }
            Self::Call(function, args) => function.call(&all(args)?, scope.now)?,
        })
    }
}

fn slice(ty: &Type, whole: &[u8], from: Option<&[u8]>, to: Option<&[u8]>) -> Option<Vec<u8>> {
    let types = ty.children();
    let is_within = |key: &[u8]| {
        from.is_none_or(|from| order::compare(types[0], from, key).is_le())
            && to.is_none_or(|to| order::compare(types[0], key, to).is_le())
    };
    let elements: Vec<&[u8]> = value::elements(whole).collect();
    let kept: Vec<&[u8]> = elements
        .chunks_exact(types.len())
        .filter(|item| is_within(item[0]))
        .flatten()
        .copied()
        .collect();
    (!kept.is_empty()).then(|| value::collection_of(ty, &kept))
}

/// The items of a value that follows IN.
pub fn candidates(list: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    value::fields(list.get(4..).unwrap_or_default())
}
