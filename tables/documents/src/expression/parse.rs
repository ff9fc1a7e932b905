//! Turns BSON into expressions, resolving variables and folding constants on the way.

use std::collections::HashSet;

use super::call::{Function, Node, Syntax};
use super::{Expr, MetaField, functions};
use crate::path::check_field_name;
use crate::{Context, Doc, Path, Result, Value, code, fail};

pub(crate) struct Parser<'c> {
    context: &'c Context,
    /// The variables of the enclosing `$let`, `$map`, `$filter` and `$reduce`, outermost first.
    locals: Vec<String>,
}

pub(crate) fn is_operator(name: &str) -> bool {
    functions::find(name).is_some() || matches!(name, "$literal" | "$const" | "$meta")
}

impl<'c> Parser<'c> {
    pub fn new(context: &'c Context) -> Parser<'c> {
        Parser { context, locals: Vec::new() }
    }

    /// Parses `spec` with more variables in scope.
    pub fn within(&mut self, names: &[&str], spec: Value) -> Result<Expr> {
        let outer = self.locals.len();
        self.locals.extend(names.iter().map(|name| name.to_string()));
        let parsed = self.expression(spec);
        self.locals.truncate(outer);
        parsed
    }

    pub fn expression(&mut self, spec: Value) -> Result<Expr> {
        match spec {
            Value::Missing => Ok(Expr::Absent),
            Value::String(text) if text.starts_with('$') => self.reference(&text[1..]),
            Value::Array(items) => {
                let items = self.each(items.values())?;
                self.fold(Expr::Array(items))
            }
            Value::Document(fields) => match fields.first() {
                Some((name, _)) if name.starts_with('$') && fields.count() > 1 => {
                    fail!(
                        15983,
                        "An object representing an expression must have exactly one field: {fields}"
                    )
                }
                Some((name, arguments)) if name.starts_with('$') => self.operator(name, arguments),
                _ => self.object(fields),
            },
            _ => {
                crate::limits::check_string(spec.as_str().map_or(0, str::len))?;
                Ok(Expr::Constant(spec.to_owned()))
            }
        }
    }

    pub fn each<'v>(&mut self, specs: impl IntoIterator<Item = Value<'v>>) -> Result<Vec<Expr>> {
        specs.into_iter().map(|spec| self.expression(spec)).collect()
    }

    /// The elements of an array, or else the lone value.
    pub fn list(&mut self, spec: Value) -> Result<Vec<Expr>> {
        match spec {
            Value::Array(items) => self.each(items.values()),
            _ => self.each([spec]),
        }
    }

    fn object(&mut self, spec: Doc) -> Result<Expr> {
        let (mut fields, mut names) = (Vec::new(), HashSet::new());
        for (name, value) in spec.iter() {
            check_field_name(name)?;
            if !names.insert(name) {
                fail!(16406, "duplicate field name specified in object literal: {spec}");
            }
            fields.push((name.into(), self.expression(value)?));
        }
        self.fold(Expr::Object(fields))
    }

    /// What follows the first dollar of `$path` or `$$variable.path`.
    fn reference(&mut self, text: &str) -> Result<Expr> {
        if text.is_empty() {
            fail!(16872, "'$' by itself is not a valid FieldPath");
        }
        let (name, path) = match text.strip_prefix('$') {
            Some(variable) => {
                variable.split_once('.').map_or((variable, None), |(name, path)| (name, Some(path)))
            }
            None => ("CURRENT", Some(text)),
        };
        check_name(name, |first| first.is_ascii_alphabetic())?;
        let path = match path {
            Some("") => fail!(40353, "FieldPath must not end with a '.'."),
            Some(path) => Path::checked(path)?,
            None => Path::default(),
        };
        if let Some(age) = self.locals.iter().rev().position(|local| local == name) {
            return Ok(Expr::Local(age, path));
        }
        let value = match (name, self.context.variables.get(name)) {
            ("ROOT" | "CURRENT", _) => return Ok(Expr::Field(path)),
            (_, Some(None)) => return Ok(Expr::Unknown),
            (_, Some(Some(value))) => value.get(),
            ("REMOVE" | "SEARCH_META", _) => Value::Missing,
            ("NOW", _) => Value::Date(self.context.now_millis),
            ("USER_ROLES", _) => Value::Array(Doc::EMPTY),
            ("CLUSTER_TIME", _) => match self.context.cluster_time {
                Some(time) => Value::Timestamp(time),
                None => fail!(
                    10071200,
                    "system variable $$CLUSTER_TIME is not available in standalone mode"
                ),
            },
            _ => fail!(17276, "Use of undefined variable: {name}"),
        };
        let arena = bumpalo::Bump::new();
        let scope = super::Scope::new(Doc::EMPTY, crate::Meta::NONE, &arena, self.context);
        Ok(Expr::Bound(scope.follow(value, path.parts())?.to_owned()))
    }

    fn operator(&mut self, name: &str, spec: Value) -> Result<Expr> {
        match (name, functions::find(name)) {
            (_, Some(function)) => self.call(function, spec),
            ("$literal" | "$const", _) => Ok(Expr::Constant(spec.to_owned())),
            ("$meta", _) => MetaField::parse(spec).map(Expr::Meta),
            ("$function" | "$accumulator" | "$toHashedIndexKey", _) => {
                fail!(code::INVALID_PIPELINE_OPERATOR, "The expression {name} is not supported")
            }
            _ => fail!(code::INVALID_PIPELINE_OPERATOR, "Unrecognized expression '{name}'"),
        }
    }

    fn call(&mut self, function: &'static Function, spec: Value) -> Result<Expr> {
        let name = function.name;
        let arguments = match function.syntax {
            Syntax::Named(named) => self.each(named.read(name, spec)?)?,
            Syntax::Custom(parse) => parse(self, name, spec)?,
            Syntax::Positional(least, most) => match self.list(spec)? {
                arguments if (least..=most).contains(&arguments.len()) => arguments,
                given if least == most => {
                    fail!(
                        16020,
                        "Expression {name} takes exactly {least} arguments. {} were passed in.",
                        given.len()
                    )
                }
                given => fail!(
                    28667,
                    "Expression {name} takes at least {least} arguments, and at most {most}, but {} were passed in.",
                    given.len()
                ),
            },
        };
        function.check.map_or(Ok(()), |check| check(&arguments))?;
        let call = Expr::Call(Box::new(Node::new(function, arguments)));
        if name == "$rand" { Ok(call) } else { self.fold(call) }
    }

    fn fold(&self, expr: Expr) -> Result<Expr> {
        let mut is_bound = false;
        for child in expr.children() {
            match child {
                Expr::Bound(_) => is_bound = true,
                Expr::Constant(_) | Expr::Absent => {}
                _ => return Ok(expr),
            }
        }
        match expr.with_value(Doc::EMPTY, self.context, |value| value.to_owned()) {
            Ok(value) if is_bound => Ok(Expr::Bound(value)),
            Ok(value) => Ok(Expr::Constant(value)),
            Err(_) if is_bound => Ok(expr),
            Err(error) => Err(error.context("Failed to optimize pipeline")),
        }
    }
}

impl MetaField {
    pub fn parse(spec: Value) -> Result<MetaField> {
        match spec {
            Value::String("textScore" | "score") => Ok(MetaField::TextScore),
            Value::String("geoNearDistance") => Ok(MetaField::Distance),
            Value::String("geoNearPoint") => Ok(MetaField::Location),
            Value::String("randVal") => Ok(MetaField::Random),
            Value::String(name) => fail!(17308, "Unsupported argument to $meta: {name}"),
            _ => fail!(17307, "$meta only supports string arguments"),
        }
    }
}

/// A name that a user may define. Capitals start those of the system.
pub(crate) fn check_variable_name(name: &str) -> Result<()> {
    if name == "CURRENT" { Ok(()) } else { check_name(name, |first| first.is_ascii_lowercase()) }
}

fn check_name(name: &str, may_start: fn(char) -> bool) -> Result<()> {
    let Some(first) = name.chars().next() else {
        fail!(code::FAILED_TO_PARSE, "empty variable names are not allowed");
    };
    if first.is_ascii() && !may_start(first) {
        fail!(
            code::FAILED_TO_PARSE,
            "'{name}' starts with an invalid character for a user variable name"
        );
    }
    match name.chars().find(|&next| next.is_ascii() && !next.is_ascii_alphanumeric() && next != '_')
    {
        Some(invalid) => fail!(
            code::FAILED_TO_PARSE,
            "'{name}' contains an invalid character for a variable name: '{invalid}'"
        ),
        None => Ok(()),
    }
}
