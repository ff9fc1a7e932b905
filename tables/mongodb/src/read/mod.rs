//! Reads collections and views on one snapshot, for commands and for the stages of their pipelines.

mod tailable;

use std::sync::Arc;

use documents::geo::Near;
use documents::{
    ArrayBuilder, Collections, Context, Doc, Document, Filter, Namespace, Path, Pipeline, Query,
    Result, Rows, code, fail,
};
use parking_lot::Mutex;
use store::{Snapshot, Table};

use crate::collection::{Collection, Shape, buckets, names, options};
use crate::operation::Operation;
use crate::plan::{self, Explanation, Hint, Selection};
use crate::server::Server;
use crate::write::{Action, Image, Modification, Scope, Writer};
pub use tailable::Tailable;

const MAX_VIEW_DEPTH: usize = 20;
const GATHERED_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Reader {
    shared: Arc<Shared>,
    /// How many views are being read around it. They can reach each other through `$lookup`.
    depth: usize,
}

struct Shared {
    server: Arc<Server>,
    /// A change stream's stages read no collection, and it must not hold one for days.
    snapshot: Option<Snapshot>,
    operation: Arc<Operation>,
    context: Context,
    skips_validation: bool,
    /// For the pipeline's own collection, which is the first that it reads.
    first: Mutex<Option<FirstRead>>,
    explanation: Mutex<Option<Explanation>>,
}

#[derive(Default)]
pub struct FirstRead {
    pub hint: Hint,
    pub is_explained: bool,
}

pub struct Setup {
    pub snapshot: Option<Snapshot>,
    pub context: Context,
    pub skips_validation: bool,
    pub first: FirstRead,
}

/// A name with its views looked through: a collection, and the stages to run on it.
pub struct Resolved {
    pub namespace: Namespace,
    pub views: Vec<String>,
    stages: Vec<Document>,
}

impl Resolved {
    pub fn new(server: &Server, namespace: &Namespace) -> Result<Self> {
        let mut resolved =
            Self { namespace: namespace.clone(), views: Vec::new(), stages: Vec::new() };
        loop {
            resolved.check_depth(0)?;
            let table = server.collections.get(&resolved.namespace);
            let Some(Shape::View { source, pipeline }) =
                table.as_ref().map(|table| &table.schema().shape)
            else {
                return Ok(resolved);
            };
            let stages = pipeline.as_doc().values().filter_map(|stage| stage.as_document());
            resolved.stages.splice(..0, stages.map(Doc::to_owned));
            resolved
                .views
                .push(std::mem::replace(&mut resolved.namespace.collection, source.clone()));
        }
    }

    /// Whether so many more views can stand on it.
    pub fn check_depth(&self, more: usize) -> Result<()> {
        if self.views.len() + more > MAX_VIEW_DEPTH {
            fail!(
                code::VIEW_DEPTH_LIMIT_EXCEEDED,
                "View depth too deep; maximum depth is {MAX_VIEW_DEPTH}"
            );
        }
        Ok(())
    }

    /// The views' stages, and then these.
    pub fn pipeline(&self, more: Doc, context: &Context) -> Result<Pipeline> {
        if self.stages.is_empty() {
            return Pipeline::parse(more, context);
        }
        let mut stages: ArrayBuilder = self.stages.iter().collect();
        stages.extend(more.values());
        Pipeline::parse(stages.finish().as_doc(), context)
    }
}

impl Reader {
    pub fn new(server: &Arc<Server>, operation: &Arc<Operation>, setup: Setup) -> Self {
        let Setup { snapshot, context, skips_validation, first } = setup;
        let (server, operation) = (Arc::clone(server), Arc::clone(operation));
        let (first, explanation) = (Mutex::new(Some(first)), Mutex::default());
        Self {
            shared: Arc::new(Shared {
                server,
                snapshot,
                operation,
                context,
                skips_validation,
                first,
                explanation,
            }),
            depth: 0,
        }
    }

    pub fn server(&self) -> &Server {
        &self.shared.server
    }

    pub fn take_explanation(&self) -> Option<Explanation> {
        self.shared.explanation.lock().take()
    }

    fn snapshot(&self) -> Snapshot {
        self.shared.snapshot.clone().unwrap_or_else(|| self.shared.server.store().snapshot())
    }

    fn writer(&self) -> Writer<'_> {
        let Shared { server, operation, skips_validation, .. } = &*self.shared;
        Writer { server, operation, scope: Scope::Alone, skips_validation: *skips_validation }
    }

    /// What is selected of a collection or view, in order and up to its limit.
    pub fn rows(&self, from: &Namespace, mut selection: Selection) -> Result<Rows> {
        let Some(table) = self.shared.server.collections.get(from) else {
            self.shared.first.lock().take();
            let rows = buckets::read(&self.shared.server, &self.snapshot(), from);
            return Ok(selection.into_query().apply(rows));
        };
        if table.schema().is_view() {
            if selection.near.is_some()
                || selection.filter.near().is_some()
                || selection.filter.text().is_some()
            {
                fail!(
                    code::OPTION_NOT_SUPPORTED_ON_VIEW,
                    "A view cannot be searched by distance or by $text"
                );
            }
            let resolved = Resolved::new(&self.shared.server, from)?;
            resolved.check_depth(self.depth)?;
            let pipeline = resolved.pipeline(Doc::EMPTY, &self.shared.context)?;
            let inner =
                Self { shared: Arc::clone(&self.shared), depth: self.depth + resolved.views.len() };
            return Ok(selection
                .into_query()
                .apply(pipeline.run(&resolved.namespace, Arc::new(inner))?));
        }
        if let Some(FirstRead { hint, is_explained }) = self.shared.first.lock().take() {
            (selection.hint, selection.is_explained) = (hint, is_explained);
        }
        let (rows, explanation) =
            plan::select(&table, &self.snapshot(), &selection, &self.shared.context)?
                .into_rows(selection.limit);
        if explanation.is_some() {
            *self.shared.explanation.lock() = explanation;
        }
        Ok(rows)
    }

    /// Inserts all of the rows, or fails at the first that is refused.
    pub fn insert_all(&self, table: &Table<Collection>, rows: Rows) -> Result<()> {
        let mut rows = rows.fuse();
        loop {
            let (mut waiting, mut bytes) = (Vec::new(), 0);
            while bytes < GATHERED_BYTES
                && let Some(row) = rows.next().transpose()?
            {
                bytes += row.document.bytes().len();
                waiting.push(row.document);
            }
            if waiting.is_empty() {
                return Ok(());
            }
            self.writer().insert_all(table, &waiting)?;
        }
    }
}

impl Collections for Reader {
    fn find(&self, from: &Namespace, query: Query) -> Result<Rows> {
        self.rows(from, query.into())
    }

    fn near(
        &self,
        from: &Namespace,
        key: Option<&Path>,
        near: &Near,
        filter: Filter,
    ) -> Result<Rows> {
        self.rows(
            from,
            Selection {
                near: Some(Box::new((key.cloned(), near.clone()))),
                ..Selection::new(filter)
            },
        )
    }

    fn is_indexed(&self, from: &Namespace, path: &Path) -> bool {
        self.shared
            .server
            .collections
            .get(from)
            .is_some_and(|table| plan::is_indexed(&table, &self.snapshot(), path))
    }

    fn replace_all(&self, into: &Namespace, timeseries: Option<Doc>, rows: Rows) -> Result<()> {
        let collections = &self.shared.server.collections;
        let series = timeseries.map(options::of_series).transpose()?;
        let mut definition = collections.define(series.clone().unwrap_or_default())?;
        if let Some(old) = collections.stored(into)? {
            let old = old.schema();
            let described = |options: Doc| options.get("timeseries").to_owned();
            if matches!(old.shape, Shape::Capped(_)) {
                fail!(
                    17152,
                    "namespace '{}' is capped so it can't be used for $out",
                    names::full(into)
                );
            }
            if series.is_some_and(|series| described(series.as_doc()) != described(old.options())) {
                fail!(
                    7406103,
                    "The time series options of $out are not those of {}",
                    names::full(into)
                );
            }
            (definition.options, definition.indexes) =
                (old.definition.options.clone(), old.definition.indexes.clone());
        }
        collections.replace(into, definition, |table| self.insert_all(table, rows))
    }

    fn is_unique(&self, into: &Namespace, on: &[Path]) -> Result<bool> {
        let Some(table) = self.shared.server.collections.stored(into)? else { return Ok(false) };
        Ok(table.schema().listed_indexes().any(|index| {
            let has = |path: &Path| {
                index.columns.iter().any(|column| column.path.as_str() == path.as_str())
            };
            let is_whole =
                index.partial.is_none() && index.collation == self.shared.context.collation;
            index.is_unique && is_whole && index.columns.len() == on.len() && on.iter().all(has)
        }))
    }

    fn modify(
        &self,
        into: &Namespace,
        filter: &Filter,
        change: &mut dyn FnMut(Option<Doc>) -> Result<Option<Document>>,
    ) -> Result<()> {
        let mut modification = Modification {
            selection: Selection::new(filter.clone()),
            action: Action::Merge(change),
            is_multi: false,
            image: Image::None,
            context: self.shared.context.clone(),
        };
        self.writer().modify(into, &mut modification, 0).map(drop)
    }
}
