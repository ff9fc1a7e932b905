//! `$graphLookup`: a breadth-first search, with one query a level.

use std::sync::Arc;

use foldhash::HashSet;

use super::lookup::{Foreign, any_of, values_at};
use super::{Pipeline, Session, Stage, map_rows};
use crate::expression::{Expr, Scope, push_checked};
use crate::filter::Allowed;
use crate::{
    ArrayBuilder, Context, Doc, Document, Filter, OwnedValue, Path, Result, Rows, Value, fail, key,
};

const FIELDS: [&str; 8] = [
    "from",
    "startWith",
    "as",
    "connectFromField",
    "connectToField",
    "depthField",
    "maxDepth",
    "restrictSearchWithMatch",
];

pub(super) struct GraphLookup {
    from: Foreign,
    start: Expr,
    output: Path,
    connect_from: Path,
    connect_to: Path,
    depth_field: Option<Path>,
    max_depth: i64,
    restriction: Filter,
}

impl GraphLookup {
    pub fn parse(spec: Doc, context: &Context) -> Result<GraphLookup> {
        if let Some((name, _)) = spec.iter().find(|field| !FIELDS.contains(&field.0)) {
            fail!(40104, "Unknown argument to $graphLookup: {name}");
        }
        let from = Foreign::parse(spec.get("from"), &Pipeline::parse(Doc::EMPTY, context)?)?;
        if let Some(name) = FIELDS[1..5].iter().find(|name| !spec.has(name)) {
            fail!(40105, "$graphLookup requires '{name}' to be specified");
        }
        let path = |name| match spec.get(name) {
            Value::String(path) => Path::checked(path),
            other => fail!(40103, "expected string as argument for {name}, found: {other}"),
        };
        let max_depth = spec.get("maxDepth").or(Value::Long(i64::MAX));
        let max_depth = match max_depth.exact_i64() {
            Some(depth @ 0..) => depth,
            Some(_) => fail!(40101, "maxDepth requires a nonnegative argument, found: {max_depth}"),
            None => fail!(
                if max_depth.is_number() { 40102 } else { 40100 },
                "maxDepth must be an integer, found: {max_depth}"
            ),
        };
        let Value::Document(restriction) =
            spec.get("restrictSearchWithMatch").or(Doc::EMPTY.into())
        else {
            fail!(40185, "restrictSearchWithMatch must be an object");
        };
        Ok(GraphLookup {
            from,
            start: Expr::parse(spec.get("startWith"), context)?,
            output: path("as")?,
            connect_from: path("connectFromField")?,
            connect_to: path("connectToField")?,
            depth_field: spec.has("depthField").then(|| path("depthField")).transpose()?,
            max_depth,
            restriction: Filter::parse_allowing(
                restriction,
                context,
                Allowed { expr: true, ..Allowed::NONE },
            )?,
        })
    }

    fn search(&self, scope: &Scope, foreign: &Session) -> Result<Document> {
        let (mut asked, mut visited, mut found) =
            (HashSet::default(), HashSet::default(), ArrayBuilder::new());
        let mut enqueue = |value: Value, path: &Path, frontier: &mut Vec<OwnedValue>| {
            let mut values = Vec::new();
            values_at(value, path.parts(), &mut values);
            values.retain(|&value| asked.insert(key::of(value, scope.context.collation())));
            frontier.extend(values.into_iter().map(Value::to_owned));
        };
        let mut frontier = Vec::new();
        enqueue(self.start.evaluate(scope)?.or(Value::Null), &Path::default(), &mut frontier);
        for depth in 0..=self.max_depth {
            if frontier.is_empty() {
                break;
            }
            let values: Vec<_> = frontier.iter().map(OwnedValue::get).collect();
            let filter = self.restriction.and(&any_of(&self.connect_to, &values, scope.context)?);
            frontier.clear();
            for row in foreign.collections.find(&foreign.namespace, filter.into())? {
                let mut document = row?.document;
                if visited
                    .insert(key::of(document.as_doc().get("_id").or((&document).into()), None))
                {
                    enqueue((&document).into(), &self.connect_from, &mut frontier);
                    if let Some(path) = &self.depth_field {
                        document = path.set_nested(document.as_doc(), Value::Long(depth))?;
                    }
                    push_checked(&mut found, (&document).into())?;
                }
            }
        }
        self.output.set_nested(scope.root, Value::Array(found.finish().as_doc()))
    }
}

impl Stage for GraphLookup {
    fn run(self: Arc<Self>, input: Rows, session: &Session) -> Result<Rows> {
        let foreign = self.from.session(session);
        Ok(map_rows(input, session.context.clone(), move |scope| {
            self.search(scope, &foreign).map(Some)
        }))
    }
}
