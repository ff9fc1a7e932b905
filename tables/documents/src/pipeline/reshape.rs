//! The stages that make each document from one other.

use std::sync::Arc;

use super::map_rows;
use crate::expression::{Expr, MetaField, Scope};
use crate::options::Options;
use crate::{
    ArrayBuilder, Builder, Context, Doc, Document, Path, Projection, Result, Rows, Value, fail,
};

#[derive(Clone)]
pub(super) enum Reshape {
    Project(Projection),
    Replace(Arc<Expr>),
    Redact(Arc<Expr>),
}

impl Reshape {
    pub fn unset(spec: Value, context: &Context) -> Result<Reshape> {
        let paths = match spec {
            Value::String(_) => vec![spec],
            Value::Array(paths) if paths.is_empty() => fail!(
                31119,
                "$unset specification must be a string or an array with at least one field"
            ),
            Value::Array(paths) => paths.values().collect(),
            _ => fail!(31002, "$unset specification must be a string or an array"),
        };
        let mut exclusion = Builder::new();
        for path in paths {
            match path {
                Value::String(path) if path.contains('\0') => {
                    fail!(9527900, "$unset cannot name a field with an embedded null byte")
                }
                Value::String(path) => exclusion.push(Path::checked(path)?.as_str(), 0),
                _ => fail!(
                    31120,
                    "$unset specification must be a string or an array containing only string values"
                ),
            };
        }
        Projection::project(exclusion.finish().as_doc(), context).map(Reshape::Project)
    }

    pub fn replace_root(spec: Doc, context: &Context) -> Result<Reshape> {
        let root =
            Options::new("$replaceRoot", spec, "newRoot")?.required("newRoot", Options::any)?;
        Ok(Reshape::Replace(Arc::new(Expr::parse(root, context)?)))
    }

    pub fn redact(spec: Value, context: &Context) -> Result<Reshape> {
        let mut context = context.clone();
        for (name, verdict) in [("KEEP", "keep"), ("PRUNE", "prune"), ("DESCEND", "descend")] {
            context.variables.define(name, Some(Value::String(verdict).to_owned()));
        }
        Ok(Reshape::Redact(Arc::new(
            crate::expression::Parser::new(&context).within(&["CURRENT"], spec)?,
        )))
    }

    pub fn keeps_every_row(&self) -> bool {
        !matches!(self, Reshape::Redact(_))
    }

    pub fn reads(&self, field: MetaField) -> bool {
        match self {
            Reshape::Project(projection) => projection.reads(field),
            Reshape::Replace(expr) | Reshape::Redact(expr) => expr.reads(field),
        }
    }

    pub fn run(self, rows: Rows, context: Context) -> Rows {
        map_rows(rows, context, move |scope| self.apply(scope))
    }

    pub fn apply(&self, scope: &Scope) -> Result<Option<Document>> {
        match self {
            Reshape::Project(projection) => projection.apply_in(scope).map(Some),
            Reshape::Redact(expr) => redact(expr, scope.root, scope),
            Reshape::Replace(expr) => match expr.evaluate(scope)? {
                Value::Document(doc) => Ok(Some(doc.to_owned())),
                other => fail!(
                    40228,
                    "'newRoot' expression must evaluate to an object, but resulting value was: {other}. Type of resulting value: '{}'.",
                    other.type_name()
                ),
            },
        }
    }
}

fn redact<'a>(expr: &'a Expr, doc: Doc<'a>, scope: &'a Scope<'a>) -> Result<Option<Document>> {
    match expr.evaluate(scope.with(Value::Document(doc)))? {
        Value::String("keep") => return Ok(Some(doc.to_owned())),
        Value::String("prune") => return Ok(None),
        Value::String("descend") => {}
        other => fail!(
            17053,
            "$redact's expression should not return anything aside from the variables $$KEEP, $$DESCEND, and $$PRUNE, but returned {other}"
        ),
    }
    let mut out = Builder::new();
    for (name, value) in doc.iter() {
        match value {
            Value::Document(inner) => _ = out.push(name, redact(expr, inner, scope)?.as_ref()),
            Value::Array(items) => out.array(name, |out| redact_items(expr, items, scope, out))?,
            _ => _ = out.push(name, value),
        }
    }
    Ok(Some(out.finish()))
}

fn redact_items<'a>(
    expr: &'a Expr,
    items: Doc<'a>,
    scope: &'a Scope<'a>,
    out: &mut ArrayBuilder,
) -> Result<()> {
    for item in items.values() {
        match item {
            Value::Document(inner) => out.extend(&redact(expr, inner, scope)?),
            Value::Array(inner) => out.array(|out| redact_items(expr, inner, scope, out))?,
            _ => _ = out.push(item),
        }
    }
    Ok(())
}
