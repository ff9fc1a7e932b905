//! Handles to tables and indexes.

use std::any::Any;
use std::fmt::{self, Debug, Formatter};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::{Arc, OnceLock};

use tokio::sync::Notify;

use crate::engine::Space;
use crate::key::KeyBuf;
use crate::{Error, Feed, FeedSpec, IndexSpec, LockId, Micros, Result, Schema};

/// A table whose schema is an `S`.
pub struct Table<S>(AnyTable, PhantomData<fn() -> S>);

impl<S: Schema> Table<S> {
    pub(crate) fn new(table: AnyTable) -> Self {
        Self(table, PhantomData)
    }

    pub fn schema(&self) -> &S {
        let schema: &dyn Any = &*self.0.0.schema;
        schema.downcast_ref().expect("a protocol has one type of schema")
    }
}

impl<S> Deref for Table<S> {
    type Target = AnyTable;

    fn deref(&self) -> &AnyTable {
        &self.0
    }
}

impl<S> Clone for Table<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<S> Debug for Table<S> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// A table as one edit of the catalog left it. Reads through an outdated handle see that
/// definition's rows; writes follow the current one.
#[derive(Clone)]
pub struct AnyTable(pub(crate) Arc<Definition>);

pub(crate) struct Definition {
    pub id: u64,
    pub protocol: Arc<str>,
    pub namespace: String,
    pub name: String,
    pub schema: Arc<dyn Schema>,
    pub contents: Arc<Contents>,
    pub indexes: Vec<Index>,
    pub feed: Option<(Feed, FeedSpec)>,
    pub deadline_rule: Option<String>,
    /// Where working out the deadlines has got to, while that goes on.
    pub redating: Arc<Progress>,
    pub is_blind: bool,
    pub locks_partitions: bool,
    pub is_current: AtomicBool,
}

/// What lasts until the table is truncated.
pub(crate) struct Contents {
    /// Of the rows in one tree, and of their deadlines in another.
    pub space: Space,
    pub tally: Tally,
    /// No deadline in the queue is earlier.
    pub next_due: AtomicI64,
}

impl Contents {
    pub fn new(space: Space, next_due: Micros) -> Arc<Self> {
        Arc::new(Self { space, tally: Tally::default(), next_due: next_due.into() })
    }
}

/// The key from which a walk over the rows goes on; nothing, once it is done.
pub(crate) type Progress = parking_lot::Mutex<Option<KeyBuf>>;

impl AnyTable {
    /// Stays the same through renaming and truncation, and is never used again.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    pub fn protocol(&self) -> &str {
        &self.0.protocol
    }

    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// False once the table has been altered, renamed, truncated or dropped.
    pub fn is_current(&self) -> bool {
        self.0.is_current.load(Acquire)
    }

    pub fn is_blind(&self) -> bool {
        self.0.is_blind
    }

    /// The rows and the bytes of their data. Zero for a blind table.
    pub fn usage(&self) -> Usage {
        self.0.contents.tally.usage()
    }

    /// In the layout's order.
    pub fn indexes(&self) -> &[Index] {
        &self.0.indexes
    }

    pub fn index(&self, name: &str) -> Option<&Index> {
        self.0.indexes.iter().find(|index| index.name() == name)
    }

    pub fn feed(&self) -> Option<&Feed> {
        self.0.feed.as_ref().map(|(feed, _)| feed)
    }

    /// The lock that a write to this key needs.
    pub fn lock_id(&self, key: &[u8]) -> LockId {
        let token = key.get(..8).filter(|_| self.0.locks_partitions);
        LockId::new(self.0.id, token.unwrap_or(key))
    }

    pub(crate) fn space(&self) -> Space {
        self.0.contents.space
    }
}

impl Debug for AnyTable {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{}:{}.{}", self.0.protocol, self.0.namespace, self.0.name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub count: u64,
    /// Before compression.
    pub bytes: u64,
}

/// Changed only while committing, and saved in the same commit.
#[derive(Default)]
pub(crate) struct Tally {
    pub count: AtomicU64,
    pub bytes: AtomicU64,
    pub marks: AtomicU64,
}

impl Tally {
    fn usage(&self) -> Usage {
        Usage { count: self.count.load(Relaxed), bytes: self.bytes.load(Relaxed) }
    }
}

/// A secondary index.
#[derive(Clone)]
pub struct Index(pub(crate) Arc<IndexInner>);

pub(crate) struct IndexInner {
    spec: IndexSpec,
    space: Space,
    pub tally: Tally,
    pub progress: Progress,
    /// The commit that completed it, or why none will.
    outcome: OnceLock<Result<u64>>,
    settled: Notify,
}

#[derive(Clone, Debug)]
pub enum IndexState {
    Building,
    Ready,
    /// It is no longer kept up, and should be altered away.
    Failed(Error),
}

impl Index {
    pub(crate) fn new(spec: IndexSpec, space: Space) -> Self {
        Self(Arc::new(IndexInner {
            spec,
            space,
            tally: Tally::default(),
            progress: Progress::new(Some(KeyBuf::new())),
            outcome: OnceLock::new(),
            settled: Notify::new(),
        }))
    }

    pub fn name(&self) -> &str {
        &self.0.spec.name
    }

    pub fn is_unique(&self) -> bool {
        self.0.spec.unique
    }

    pub fn is_ready(&self) -> bool {
        self.ready_at().is_some()
    }

    pub fn state(&self) -> IndexState {
        match self.0.outcome.get() {
            None => IndexState::Building,
            Some(Ok(_)) => IndexState::Ready,
            Some(Err(error)) => IndexState::Failed(error.clone()),
        }
    }

    pub fn usage(&self) -> Usage {
        self.0.tally.usage()
    }

    /// Every bit that [`crate::Entries::mark`] has set. Read them after taking the snapshot.
    pub fn marks(&self) -> u64 {
        self.0.tally.marks.load(Acquire)
    }

    /// Waits until the index is complete, has failed or is dropped.
    pub async fn built(&self) -> Result<()> {
        let settled = self.0.settled.notified();
        if self.is_building() {
            settled.await;
        }
        self.wait_built()
    }

    /// [`Self::built`], for a thread.
    pub fn wait_built(&self) -> Result<()> {
        self.0.outcome.wait().clone().map(drop)
    }

    pub(crate) fn spec(&self) -> &IndexSpec {
        &self.0.spec
    }

    pub(crate) fn space(&self) -> Space {
        self.0.space
    }

    pub(crate) fn is_building(&self) -> bool {
        self.0.outcome.get().is_none()
    }

    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.0.outcome.get(), Some(Err(_)))
    }

    pub(crate) fn ready_at(&self) -> Option<u64> {
        self.0.outcome.get()?.as_ref().ok().copied()
    }

    /// Only the first outcome counts.
    pub(crate) fn settle(&self, outcome: Result<u64>) {
        _ = self.0.outcome.set(outcome);
        self.0.settled.notify_waiters();
    }
}

impl Debug for Index {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.0.spec.fmt(out)
    }
}

impl Definition {
    pub fn retire(&self) {
        self.is_current.store(false, Release);
    }
}
