//! Aggregation pipelines. Each stage wraps the iterator of the one before it, so rows stream, and
//! only sorts, groups and facets hold more than one at a time.

mod bucket;
mod collections;
mod facet;
mod graph;
mod group;
mod lookup;
mod near;
mod output;
mod parse;
mod reshape;
mod unwind;
mod window;

use std::sync::Arc;

use bumpalo::Bump;
pub use collections::{Collections, Namespace, Query};
use near::GeoNear;
use parse::Place;
use reshape::Reshape;

use crate::expression::{Expr, Scope};
use crate::{Context, Doc, Document, Filter, Meta, Result, Row, Rows, Sort, Value, fail};

#[derive(Clone)]
pub struct Pipeline {
    steps: Arc<[Step]>,
    context: Context,
}

struct Step {
    /// The stage as it was written.
    source: Document,
    kind: Kind,
}

/// The stages that planning looks into, and the rest.
enum Kind {
    Match(Filter),
    Sort(Sort),
    Skip(u64),
    Limit(u64),
    Reshape(Reshape),
    Near(GeoNear),
    Documents(Expr),
    Other(Arc<dyn Stage>),
}

trait Stage: Send + Sync {
    fn run(self: Arc<Self>, input: Rows, session: &Session) -> Result<Rows>;
}

/// What a pipeline runs against.
#[derive(Clone)]
struct Session {
    namespace: Namespace,
    collections: Arc<dyn Collections>,
    context: Context,
}

impl Pipeline {
    /// `stages` is an array.
    pub fn parse(stages: Doc, context: &Context) -> Result<Pipeline> {
        parse::pipeline(stages, context, Place::TOP)
    }

    pub(crate) fn for_update(stages: Doc, context: &Context) -> Result<Pipeline> {
        parse::pipeline(stages, context, Place::UPDATE)
    }

    /// Runs a pipeline [`Pipeline::for_update`], whose stages each turn one document into one.
    pub(crate) fn reshape(&self, doc: Doc) -> Result<Document> {
        self.steps.iter().try_fold(doc.to_owned(), |doc, step| match &step.kind {
            Kind::Reshape(reshape) => Ok(reshape
                .apply(&Scope::new(doc.as_doc(), Meta::NONE, &Bump::new(), &self.context))?
                .unwrap_or_default()),
            _ => Ok(doc),
        })
    }

    pub fn writes(&self) -> bool {
        self.steps.last().is_some_and(|step| matches!(step.name(), "$out" | "$merge"))
    }

    pub fn needs_collection(&self) -> bool {
        self.steps.first().is_none_or(|step| !matches!(step.kind, Kind::Documents(_)))
    }

    /// What the collection is asked for.
    pub fn query(&self) -> Query {
        self.split(Filter::everything(&self.context)).0
    }

    /// The stages that [`Pipeline::query`] leaves to do.
    pub fn explain(&self) -> Vec<Document> {
        let (_, rest) = self.split(Filter::everything(&self.context));
        let mut sources: Vec<_> = rest.into_iter().map(|step| step.source.clone()).collect();
        sources.retain(|source| !source.as_doc().is_empty());
        sources
    }

    pub fn run(&self, namespace: &Namespace, collections: Arc<dyn Collections>) -> Result<Rows> {
        self.run_matching(Filter::everything(&self.context), &self.session(namespace, collections))
    }

    /// Runs on rows from elsewhere than a collection.
    pub fn run_on(
        &self,
        rows: Rows,
        namespace: &Namespace,
        collections: Arc<dyn Collections>,
    ) -> Result<Rows> {
        chain(&self.steps.iter().collect::<Vec<_>>(), rows, &self.session(namespace, collections))
    }

    fn session(&self, namespace: &Namespace, collections: Arc<dyn Collections>) -> Session {
        Session { namespace: namespace.clone(), collections, context: self.context.clone() }
    }

    /// Runs on those documents of the source that pass `filter`.
    fn run_matching(&self, filter: Filter, session: &Session) -> Result<Rows> {
        let source = match self.steps.first().map(|step| &step.kind) {
            Some(Kind::Near(near)) => near.run(session)?,
            Some(Kind::Documents(expr)) => literal_rows(expr, &self.context)?,
            _ => {
                let (query, rest) = self.split(filter);
                return chain(&rest, session.collections.find(&session.namespace, query)?, session);
            }
        };
        chain(&self.steps[1..].iter().collect::<Vec<_>>(), filter.retain(source), session)
    }

    /// Takes the leading matches and one sort for the query. A later limit only bounds it.
    fn split(&self, filter: Filter) -> (Query, Vec<&Step>) {
        let mut query = Query::from(filter);
        let mut rest: Vec<_> = self.steps.iter().collect();
        let mut taken = 0;
        for step in &rest {
            match &step.kind {
                Kind::Match(filter) => query.filter = query.filter.and(filter),
                Kind::Sort(sort) if query.sort.is_none() => query.sort = Some(sort.clone()),
                _ => break,
            }
            taken += 1;
        }
        rest.drain(..taken);
        query.limit = rows_needed(&rest);
        if let Some(Kind::Limit(_)) = rest.first().map(|step| &step.kind) {
            rest.remove(0);
        }
        (query, rest)
    }
}

impl Step {
    fn name(&self) -> &str {
        self.source.as_doc().first().map_or("", |first| first.0)
    }
}

/// How many rows these steps can use at most.
fn rows_needed(steps: &[&Step]) -> Option<u64> {
    let mut skipped = 0_u64;
    for step in steps {
        match &step.kind {
            Kind::Limit(limit) => return skipped.checked_add(*limit),
            Kind::Skip(skip) => skipped = skipped.checked_add(*skip)?,
            Kind::Reshape(reshape) if reshape.keeps_every_row() => {}
            _ => break,
        }
    }
    None
}

fn chain(steps: &[&Step], mut rows: Rows, session: &Session) -> Result<Rows> {
    for (index, step) in steps.iter().enumerate() {
        rows = match &step.kind {
            Kind::Match(filter) => filter.clone().retain(rows),
            Kind::Sort(sort) => sort.run(rows, rows_needed(&steps[index + 1..])),
            Kind::Limit(limit) => Box::new(rows.take(*limit as usize)),
            &Kind::Skip(skip) => Box::new(
                rows.zip(0..)
                    .filter(move |(row, index)| *index >= skip || row.is_err())
                    .map(|row| row.0),
            ),
            Kind::Reshape(reshape) => reshape.clone().run(rows, session.context.clone()),
            Kind::Near(_) | Kind::Documents(_) => {
                fail!(40602, "{} is only valid as the first stage in a pipeline", step.name())
            }
            Kind::Other(stage) => stage.clone().run(rows, session)?,
        };
        if index % 8 == 7 {
            rows = on_ample_stack(rows);
        }
    }
    Ok(rows)
}

/// Asking for a row calls through every stage, and a thousand of them outgrow a thread's stack.
fn on_ample_stack(mut rows: Rows) -> Rows {
    const LEAST_BYTES: usize = 1 << 20;
    Box::new(std::iter::from_fn(move || {
        stacker::maybe_grow(LEAST_BYTES, 4 * LEAST_BYTES, || rows.next())
    }))
}

fn literal_rows(expr: &Expr, context: &Context) -> Result<Rows> {
    let rows = expr.with_value(Doc::EMPTY, context, |value| {
        let Value::Array(items) = value else {
            fail!(
                5858203,
                "error during aggregation :: caused by :: an array is expected by $documents"
            )
        };
        let rows = items.values().map(|item| match item {
            Value::Document(doc) => Ok(Row::from(doc.to_owned())),
            _ => {
                fail!(40228, "$documents needs an array of objects, but found {}", item.type_name())
            }
        });
        Ok(rows.collect::<Vec<_>>())
    })??;
    Ok(Box::new(rows.into_iter()))
}

/// Rows that take work to start on, which waits until the first is asked for.
pub(crate) fn deferred(start: impl FnOnce() -> Result<Rows> + Send + 'static) -> Rows {
    Box::new(
        std::iter::once_with(start)
            .flat_map(|rows| rows.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))),
    )
}

/// Replaces each row's document, or with `None` drops the row.
fn map_rows(
    rows: Rows,
    context: Context,
    mut change: impl FnMut(&Scope) -> Result<Option<Document>> + Send + 'static,
) -> Rows {
    let mut arena = Bump::new();
    Box::new(rows.enumerate().filter_map(move |(step, row)| {
        let changed = row.and_then(|row| {
            context.poll(step)?;
            arena.reset();
            let document = change(&Scope::new(row.document.as_doc(), &row.meta, &arena, &context))?;
            Ok(document.map(|document| Row { document, meta: row.meta }))
        });
        changed.transpose()
    }))
}
