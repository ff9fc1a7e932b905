//! How an operator is described, and how its body reaches its arguments.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use super::{Expr, Parser, Scope};
use crate::{Collation, Doc, Result, Value, fail};

pub(super) type Body = for<'a> fn(Call<'a>) -> Result<Value<'a>>;
pub(super) type Check = fn(&[Expr]) -> Result<()>;

pub(crate) struct Function {
    pub(super) name: &'static str,
    pub(super) syntax: Syntax,
    pub(super) body: Body,
    /// Looks at the arguments once they are parsed.
    pub(super) check: Option<Check>,
}

pub(super) enum Syntax {
    /// An array of so many arguments at least and at most. A lone one needs no array.
    Positional(usize, usize),
    Named(Named),
    Custom(fn(&mut Parser, &'static str, Value) -> Result<Vec<Expr>>),
}

/// A document of arguments. Every operator has codes of its own for what can be wrong with it.
#[derive(Clone, Copy)]
pub(super) struct Named {
    pub not_object: i32,
    pub unknown: i32,
    /// Each name, with the code for its absence, or [`OPTIONAL`].
    pub fields: &'static [(&'static str, i32)],
}

pub(super) const OPTIONAL: i32 = 0;

impl Function {
    pub(super) const fn new(name: &'static str, syntax: Syntax, body: Body) -> Function {
        Function { name, syntax, body, check: None }
    }

    pub(super) const fn fixed(name: &'static str, count: usize, body: Body) -> Function {
        Function::new(name, Syntax::Positional(count, count), body)
    }

    pub(super) const fn ranged(
        name: &'static str,
        least: usize,
        most: usize,
        body: Body,
    ) -> Function {
        Function::new(name, Syntax::Positional(least, most), body)
    }

    pub(super) const fn variadic(name: &'static str, body: Body) -> Function {
        Function::ranged(name, 0, usize::MAX, body)
    }

    pub(super) const fn named(name: &'static str, named: Named, body: Body) -> Function {
        Function::new(name, Syntax::Named(named), body)
    }

    pub(super) const fn checked(mut self, check: Check) -> Function {
        self.check = Some(check);
        self
    }
}

impl Named {
    pub const fn new(
        not_object: i32,
        unknown: i32,
        fields: &'static [(&'static str, i32)],
    ) -> Named {
        Named { not_object, unknown, fields }
    }

    /// The arguments in the order of `fields`, missing where they are absent.
    pub fn read<'v>(&self, owner: &str, spec: Value<'v>) -> Result<Vec<Value<'v>>> {
        let Value::Document(spec) = spec else {
            fail!(
                self.not_object,
                "{owner} expects an object of named arguments but found: {}",
                spec.type_name()
            );
        };
        let mut values = vec![Value::Missing; self.fields.len()];
        for (name, value) in spec.iter() {
            match self.fields.iter().position(|field| field.0 == name) {
                Some(index) => values[index] = value,
                None => fail!(self.unknown, "{owner} found an unknown argument: {name}"),
            }
        }
        for (&(name, absent), value) in self.fields.iter().zip(&values) {
            if absent != OPTIONAL && value.is_missing() {
                fail!(absent, "Missing '{name}' parameter to {owner}");
            }
        }
        Ok(values)
    }
}

pub(crate) struct Node {
    pub(super) function: &'static Function,
    pub(super) arguments: Vec<Expr>,
    prepared: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Node {
    pub(super) fn new(function: &'static Function, arguments: Vec<Expr>) -> Node {
        Node { function, arguments, prepared: OnceLock::new() }
    }

    #[inline]
    pub(super) fn evaluate<'a>(&'a self, scope: &'a Scope<'a>) -> Result<Value<'a>> {
        (self.function.body)(Call { node: self, scope })
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:?}", self.function.name, self.arguments)
    }
}

/// One evaluation of an operator. An argument is evaluated only when the body asks for it.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    node: &'a Node,
    pub scope: &'a Scope<'a>,
}

impl<'a> Call<'a> {
    pub fn name(self) -> &'static str {
        self.node.function.name
    }

    pub fn arguments(self) -> &'a [Expr] {
        &self.node.arguments
    }

    pub fn collation(self) -> Option<&'a Collation> {
        self.scope.context.collation()
    }

    #[inline]
    pub fn get(self, index: usize) -> Result<Value<'a>> {
        self.arguments().get(index).map_or(Ok(Value::Missing), |expr| expr.evaluate(self.scope))
    }

    /// `None` if it was not given, which differs from given and missing.
    pub fn optional(self, index: usize) -> Result<Option<Value<'a>>> {
        match self.arguments().get(index) {
            None | Some(Expr::Absent) => Ok(None),
            Some(expr) => expr.evaluate(self.scope).map(Some),
        }
    }

    #[inline]
    pub fn first<const N: usize>(self) -> Result<[Value<'a>; N]> {
        let mut values = [Value::Missing; N];
        for (index, value) in values.iter_mut().enumerate() {
            *value = self.get(index)?;
        }
        Ok(values)
    }

    pub fn each(self) -> impl Iterator<Item = Result<Value<'a>>> {
        self.arguments().iter().map(move |expr| expr.evaluate(self.scope))
    }

    /// Does costly work, such as compiling a pattern, only once if its `inputs` are constant.
    pub fn prepared<T: Any + Send + Sync + Clone>(
        self,
        inputs: &[usize],
        prepare: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Some(prepared) = self.node.prepared.get().and_then(|any| any.downcast_ref::<T>()) {
            return Ok(prepared.clone());
        }
        let prepared = prepare()?;
        let mut inputs = inputs.iter().filter_map(|&index| self.arguments().get(index));
        if inputs.all(|input| matches!(input, Expr::Absent | Expr::Constant(_) | Expr::Bound(_))) {
            self.node.prepared.get_or_init(|| Arc::new(prepared.clone()));
        }
        Ok(prepared)
    }

    /// Passes `found` on, or says that `value` is not what the operator needs.
    #[inline]
    pub fn need<T>(self, found: Option<T>, code: i32, wanted: &str, value: Value) -> Result<T> {
        match found {
            Some(found) => Ok(found),
            None => fail!(
                code,
                "{} requires {wanted}, found {}: {value}",
                self.name(),
                value.type_name()
            ),
        }
    }

    pub fn array(self, value: Value<'a>, code: i32) -> Result<Doc<'a>> {
        self.need(value.as_array(), code, "an array", value)
    }

    pub fn text(self, value: Value<'a>, code: i32) -> Result<&'a str> {
        self.need(value.as_str(), code, "a string", value)
    }

    #[inline]
    pub fn number(self, value: Value, code: i32) -> Result<crate::number::Number> {
        self.need(value.as_number(), code, "a numeric value", value)
    }

    /// With one code for what is no number, and one for a number that is no 32-bit integer.
    pub fn int(self, value: Value, not_number: i32, not_int: i32) -> Result<i32> {
        self.number(value, not_number)?;
        self.need(value.exact_i32(), not_int, "a value representable as a 32-bit integer", value)
    }
}

/// The value, unless it is null or missing: then the operator's result is null.
macro_rules! or_null {
    ($value:expr) => {
        match $value {
            value if value.is_nullish() => return Ok($crate::Value::Null),
            value => value,
        }
    };
}
pub(super) use or_null;
