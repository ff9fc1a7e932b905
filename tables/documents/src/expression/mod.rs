//! Aggregation expressions.
//!
//! Evaluation copies nothing that it only reads: a result borrows from the input document, from
//! the expression, or from an arena that the caller empties between documents.

mod call;
mod date;
mod functions;
mod parse;
mod scope;

use bumpalo::Bump;

pub(crate) use parse::{Parser, check_variable_name, is_operator};
pub(crate) use scope::Scope;

use crate::context::Variables;
use crate::{
    ArrayBuilder, Builder, Context, Doc, Meta, OwnedValue, Path, Result, Value, code, fail,
};

#[derive(Debug)]
pub(crate) enum Expr {
    /// An optional argument that was not given.
    Absent,
    Constant(OwnedValue),
    /// A constant that comes from `let`. An error in folding it waits until it is evaluated,
    /// since a condition may guard against that very value.
    Bound(OwnedValue),
    /// A variable of a sub-pipeline that is only being checked.
    Unknown,
    /// A path in the current document, or with no parts the document itself.
    Field(Path),
    /// A path in the variable that was bound so many variables ago.
    Local(usize, Path),
    Array(Vec<Expr>),
    Object(Vec<(Box<str>, Expr)>),
    Call(Box<call::Node>),
    Meta(MetaField),
    /// The key of `$bucket`: the last boundary that a value reaches, or else the default.
    Bucket(Box<Expr>, Vec<OwnedValue>, Option<Box<OwnedValue>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum MetaField {
    TextScore,
    Distance,
    Location,
    Random,
}

impl Expr {
    pub fn parse(spec: Value, context: &Context) -> Result<Expr> {
        Parser::new(context).expression(spec)
    }

    pub fn constant(&self) -> Option<Value<'_>> {
        match self {
            Expr::Constant(value) | Expr::Bound(value) => Some(value.get()),
            _ => None,
        }
    }

    #[inline]
    pub fn evaluate<'a>(&'a self, scope: &'a Scope<'a>) -> Result<Value<'a>> {
        match self {
            Expr::Constant(value) | Expr::Bound(value) => Ok(value.get()),
            Expr::Field(path) => scope.follow(Value::Document(scope.root), path.parts()),
            Expr::Call(node) => node.evaluate(scope),
            _ => self.construct(scope),
        }
    }

    fn construct<'a>(&'a self, scope: &'a Scope<'a>) -> Result<Value<'a>> {
        match self {
            Expr::Local(age, path) => scope.follow(scope.local(*age), path.parts()),
            Expr::Array(items) => scope.collect(items.iter().map(|item| item.evaluate(scope))),
            Expr::Object(fields) => {
                let mut out = Builder::new();
                for (name, field) in fields {
                    crate::limits::check_size(out.push(name, field.evaluate(scope)?).len())?;
                }
                scope.document(out)
            }
            Expr::Meta(field) => Ok(match field {
                MetaField::TextScore => scope.meta.text_score.into(),
                MetaField::Distance => scope.meta.distance.into(),
                MetaField::Location => scope.meta.location.as_deref().into(),
                MetaField::Random => Value::Missing,
            }),
            Expr::Bucket(input, boundaries, default) => {
                let (value, collation) = (input.evaluate(scope)?, scope.context.collation());
                match (
                    boundaries.partition_point(|bound| {
                        crate::compare(bound.get(), value, collation).is_le()
                    }),
                    default,
                ) {
                    (reached @ 1.., _) if reached < boundaries.len() => {
                        Ok(boundaries[reached - 1].get())
                    }
                    (_, Some(default)) => Ok(default.get()),
                    _ => fail!(
                        7158303,
                        "$bucket could not find a bucket for {value}, and no default was specified."
                    ),
                }
            }
            _ => Ok(Value::Missing),
        }
    }

    /// Evaluates once, for callers that keep no arena.
    pub fn with_value<T>(
        &self,
        doc: Doc,
        context: &Context,
        then: impl FnOnce(Value) -> T,
    ) -> Result<T> {
        let arena = Bump::new();
        self.evaluate(&Scope::new(doc, Meta::NONE, &arena, context)).map(then)
    }

    fn children(&self) -> Vec<&Expr> {
        match self {
            Expr::Array(items) => items.iter().collect(),
            Expr::Object(fields) => fields.iter().map(|field| &field.1).collect(),
            Expr::Call(node) => node.arguments.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// Whether `test` holds here or anywhere inside.
    pub fn contains(&self, test: &dyn Fn(&Expr) -> bool) -> bool {
        test(self) || self.children().into_iter().any(|child| child.contains(test))
    }

    pub fn reads(&self, field: MetaField) -> bool {
        self.contains(&|expr| matches!(expr, Expr::Meta(read) if *read == field))
    }

    /// The operator's name and its arguments.
    pub fn as_call(&self) -> Option<(&'static str, &[Expr])> {
        if let Expr::Call(node) = self { Some((node.function.name, &node.arguments)) } else { None }
    }
}

impl Context {
    /// Defines the variables of a command's `let`. Each may use those before it.
    pub fn bind(&mut self, variables: Doc) -> Result<()> {
        check_variable_count(variables)?;
        for (name, spec) in variables.iter() {
            if matches!(name, "NOW" | "CLUSTER_TIME" | "ROOT" | "REMOVE" | "CURRENT" | "USER_ROLES")
            {
                fail!(4738901, "Attempt to set internal constant: {name}");
            }
            check_variable_name(name)?;
            let expr = Expr::parse(spec, self)?;
            if expr.contains(&|expr| matches!(expr, Expr::Field(_) | Expr::Meta(_))) {
                fail!(
                    4890500,
                    "Command let Expression tried to access a field, but this is not allowed because Command let Expressions run before the query examines any documents."
                );
            }
            let value = expr.with_value(Doc::EMPTY, self, |value| value.to_owned())?;
            self.variables.define(name, Some(value));
        }
        Ok(())
    }
}

pub(crate) fn check_variable_count(variables: Doc) -> Result<()> {
    if variables.count() > Variables::MAX_PER_LET {
        fail!(code::BAD_VALUE, "'let' may define at most {} variables", Variables::MAX_PER_LET);
    }
    Ok(())
}

/// Adds to an array, unless that takes it over the limit on computed values.
pub(crate) fn push_checked(array: &mut ArrayBuilder, value: Value) -> Result<()> {
    crate::limits::check_size(array.push(value).len())
}
