//! What a command gives to everything that it parses and runs.

use std::path::Path;
use std::sync::Arc;

use crate::{Collation, Document, OwnedValue, Result};

#[derive(Clone)]
pub struct Context {
    pub collation: Option<Collation>,
    /// `$$NOW`.
    pub now_millis: i64,
    /// `$$CLUSTER_TIME`.
    pub cluster_time: Option<u64>,
    /// Where sorts and groups put what outgrows memory. Without it, they fail instead.
    pub spill_dir: Option<Arc<Path>>,
    /// The bytes that one stage may hold.
    pub memory_limit: usize,
    /// Polled during long work, which its error ends.
    pub interrupt: Option<Arc<dyn Fn() -> Result<()> + Send + Sync>>,
    pub variables: Variables,
}

impl Default for Context {
    fn default() -> Context {
        Context {
            collation: None,
            now_millis: 0,
            cluster_time: None,
            spill_dir: None,
            memory_limit: 100 << 20,
            interrupt: None,
            variables: Variables::default(),
        }
    }
}

impl Context {
    #[inline]
    pub(crate) fn collation(&self) -> Option<&Collation> {
        self.collation.as_ref()
    }

    /// For loops: looks for an interruption once in so many steps.
    #[inline]
    pub(crate) fn poll(&self, step: usize) -> Result<()> {
        match &self.interrupt {
            Some(interrupt) if step % 128 == 127 => interrupt(),
            _ => Ok(()),
        }
    }
}

/// The variables of `let`. Parsing replaces each by its value.
#[derive(Clone, Default)]
pub struct Variables(Option<Arc<Variable>>);

struct Variable {
    name: Box<str>,
    /// `None` while a sub-pipeline is checked, before any document gives it a value.
    value: Option<OwnedValue>,
    outer: Variables,
}

impl Variables {
    /// Each variable is a link in a chain that is searched, and dropped, one by one.
    pub(crate) const MAX_PER_LET: usize = 256;

    pub(crate) fn define(&mut self, name: &str, value: Option<OwnedValue>) {
        let outer = std::mem::take(self);
        self.0 = Some(Arc::new(Variable { name: name.into(), value, outer }));
    }

    pub(crate) fn get(&self, name: &str) -> Option<Option<&OwnedValue>> {
        let mut chain = std::iter::successors(self.0.as_deref(), |link| link.outer.0.as_deref());
        chain.find(|link| *link.name == *name).map(|link| link.value.as_ref())
    }
}

/// A document on its way through a query.
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub document: Document,
    pub meta: Meta,
}

pub type Rows = Box<dyn Iterator<Item = Result<Row>> + Send>;

/// What `$meta` reads.
#[derive(Clone, Debug, Default)]
pub struct Meta {
    pub text_score: Option<f64>,
    pub distance: Option<f64>,
    pub location: Option<Box<OwnedValue>>,
}

impl Meta {
    pub const NONE: &'static Meta = &Meta { text_score: None, distance: None, location: None };
}

impl From<Document> for Row {
    #[inline]
    fn from(document: Document) -> Row {
        Row { document, meta: Meta::default() }
    }
}
