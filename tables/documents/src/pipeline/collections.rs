//! How a pipeline reaches stored documents.

use std::fmt;

use crate::{Doc, Document, Filter, Path, Result, Row, Rows, Sort, geo};

/// A collection that does not exist reads as empty.
pub trait Collections: Send + Sync {
    /// Applies all of the query, by an index or by [`Query::apply`].
    fn find(&self, from: &Namespace, query: Query) -> Result<Rows>;

    /// The matches nearest first, each with its distance and location. Without a `key`, the
    /// collection's one geospatial index says which field is meant.
    fn near(
        &self,
        from: &Namespace,
        key: Option<&Path>,
        near: &geo::Near,
        filter: Filter,
    ) -> Result<Rows>;

    /// Whether `find` can look up values at this path without a scan.
    fn is_indexed(&self, from: &Namespace, path: &Path) -> bool;

    /// Makes these rows the collection's contents, all at once or not at all.
    fn replace_all(&self, into: &Namespace, timeseries: Option<Doc>, rows: Rows) -> Result<()>;

    /// Whether a unique index covers exactly these fields.
    fn is_unique(&self, into: &Namespace, on: &[Path]) -> Result<bool>;

    /// Atomically finds one document, and puts what `change` returns in its place, or inserts that.
    fn modify(
        &self,
        into: &Namespace,
        filter: &Filter,
        change: &mut dyn FnMut(Option<Doc>) -> Result<Option<Document>>,
    ) -> Result<()>;
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Namespace {
    pub database: String,
    pub collection: String,
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.collection)
    }
}

/// The start of a pipeline, which an index may be able to do.
#[derive(Clone)]
pub struct Query {
    pub filter: Filter,
    pub sort: Option<Sort>,
    pub limit: Option<u64>,
}

impl Query {
    pub fn apply(self, rows: Rows) -> Rows {
        let rows = self.filter.retain(rows);
        match (self.sort, self.limit) {
            (Some(sort), limit) => sort.run(rows, limit),
            (None, Some(limit)) => Box::new(rows.take(limit as usize)),
            (None, None) => rows,
        }
    }
}

impl From<Filter> for Query {
    fn from(filter: Filter) -> Query {
        Query { filter, sort: None, limit: None }
    }
}

impl Filter {
    pub(super) fn retain(self, rows: Rows) -> Rows {
        if self.is_empty() {
            return rows;
        }
        let test = move |row: Row| Ok(self.matches(row.document.as_doc())?.then_some(row));
        Box::new(rows.filter_map(move |row| row.and_then(&test).transpose()))
    }
}
