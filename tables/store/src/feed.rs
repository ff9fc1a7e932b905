//! Ordered records of changes.

use std::ops::Range as Span;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use fjall::Slice;
use tokio::sync::Notify;

use crate::engine::{Engine, Pairs, Space, Tree};
use crate::key::{Direction, Range};
use crate::record::{Fields, Reader};
use crate::{AnyTable, Error, Result};

const EXPIRED: u64 = 4;

/// The changes of the tables that name it, in the order of their commits. It outlives them, and
/// shows only what is synced, so a position means the same after a crash.
#[derive(Clone)]
pub struct Feed {
    pub(crate) state: Arc<FeedState>,
    pub(crate) engine: Arc<Engine>,
}

pub(crate) struct FeedState {
    pub name: String,
    pub space: Space,
    pub retention_micros: AtomicU64,
    /// The last commit that wrote to it.
    pub newest: AtomicU64,
    /// The last commit whose changes are gone.
    pub trimmed: AtomicU64,
    pub news: Notify,
}

/// A change's place: its commit, and its order within that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    /// Near the commit's time in microseconds since the epoch, and never before it.
    pub seq: u64,
    pub ordinal: u32,
}

impl Position {
    /// Past every change of that commit.
    pub fn after(seq: u64) -> Self {
        Self { seq, ordinal: u32::MAX }
    }

    pub(crate) fn key(self) -> [u8; 12] {
        let mut key = [0; 12];
        key[..8].copy_from_slice(&self.seq.to_be_bytes());
        key[8..].copy_from_slice(&self.ordinal.to_be_bytes());
        key
    }

    pub(crate) fn decode(stored_key: &[u8]) -> Result<Self> {
        let mut key = Reader(Space::strip(stored_key));
        Ok(Self {
            seq: u64::from_be_bytes(key.array()?),
            ordinal: u32::from_be_bytes(key.array()?),
        })
    }
}

impl Feed {
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// Reading after this gives every change that is kept.
    pub fn oldest(&self) -> Position {
        Position::after(self.state.trimmed.load(Acquire))
    }

    /// Reading after this gives the changes that are committed from now on.
    pub fn latest(&self) -> Position {
        Position::after(self.engine.moment().seq)
    }

    /// Past the last change, even one that is not synced yet.
    pub fn newest(&self) -> Position {
        Position::after(self.state.newest.load(Acquire))
    }

    pub fn read(&self, after: Position) -> Result<Changes> {
        let end = Position::after(self.engine.journal.synced()).max(after);
        let range = Range::all().after(&after.key()).through(&end.key());
        let pairs =
            self.engine.moment().scan(Tree::Log, self.state.space, &range, Direction::Forward);
        // Checked once the scan holds its files, so that nothing can go in between.
        if after < self.oldest() && self.oldest().seq > 0 {
            return Err(Error::Trimmed);
        }
        Ok(Changes { pairs, end })
    }

    /// Returns once a later commit's changes can be read.
    pub async fn wait(&self, after: Position) {
        loop {
            let news = self.state.news.notified();
            let newest = self.state.newest.load(Acquire);
            if newest > after.seq && self.engine.journal.ticket(newest).await.is_ok() {
                return;
            }
            news.await;
        }
    }
}

impl FeedState {
    pub fn new(name: String, space: Space, retention_micros: u64, trimmed: u64) -> Arc<Self> {
        let (retention_micros, trimmed) = (retention_micros.into(), trimmed.into());
        Arc::new(Self {
            name,
            space,
            retention_micros,
            newest: 0.into(),
            trimmed,
            news: Notify::new(),
        })
    }

    pub fn retention_micros(&self) -> u64 {
        self.retention_micros.load(Relaxed)
    }
}

/// The changes that were synced when the read began.
pub struct Changes {
    pairs: Pairs,
    end: Position,
}

impl Changes {
    /// Where to read from next, once these have all been taken.
    pub fn end(&self) -> Position {
        self.end
    }
}

impl Iterator for Changes {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.pairs.next()?.and_then(|(key, stored)| Change::decode(&key, stored)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Insert,
    Update,
    Delete,
    /// Only a front end's note, about no row.
    Announcement,
}

/// A change that is about to be recorded.
pub(crate) struct Draft<'a> {
    pub kind: ChangeKind,
    pub expired: bool,
    pub table: Option<&'a AnyTable>,
    pub key: &'a [u8],
    pub note: &'a [u8],
    pub old: Option<&'a [u8]>,
    pub new: Option<&'a [u8]>,
}

impl Draft<'_> {
    pub fn announcement(note: &[u8]) -> Slice {
        let kind = ChangeKind::Announcement;
        Draft { kind, expired: false, table: None, key: &[], note, old: None, new: None }.encode()
    }

    pub fn encode(&self) -> Slice {
        let images = self.old.map_or(0, <[u8]>::len) + self.new.map_or(0, <[u8]>::len);
        let mut out = Vec::with_capacity(128 + self.key.len() + self.note.len() + images);
        out.number(self.kind as u64 | if self.expired { EXPIRED } else { 0 })
            .number(self.table.map_or(0, AnyTable::id))
            .counted(self.table.map_or("", AnyTable::namespace).as_bytes())
            .counted(self.table.map_or("", AnyTable::name).as_bytes())
            .counted(self.key)
            .counted(self.note)
            .optional(self.old)
            .optional(self.new);
        out.into()
    }
}

/// One write, as a feed recorded it.
#[derive(Clone, Debug)]
pub struct Change {
    position: Position,
    flags: u64,
    table_id: u64,
    stored: Slice,
    namespace: Span<usize>,
    name: Span<usize>,
    key: Span<usize>,
    note: Span<usize>,
    old: Option<Span<usize>>,
    new: Option<Span<usize>>,
}

impl Change {
    pub(crate) fn decode(stored_key: &[u8], stored: Slice) -> Result<Self> {
        let mut fields = Reader(&stored);
        let span = |part: &[u8]| {
            let start = part.as_ptr().addr() - stored.as_ptr().addr();
            start..start + part.len()
        };
        Ok(Self {
            position: Position::decode(stored_key)?,
            flags: fields.number()?,
            table_id: fields.number()?,
            namespace: span(fields.text()?.as_bytes()),
            name: span(fields.text()?.as_bytes()),
            key: span(fields.counted()?),
            note: span(fields.counted()?),
            old: fields.optional()?.map(span),
            new: fields.optional()?.map(span),
            stored: stored.clone(),
        })
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn kind(&self) -> ChangeKind {
        use ChangeKind::*;
        [Insert, Update, Delete, Announcement][self.flags as usize & 3]
    }

    /// Whether a row's deadline caused it.
    pub fn expired(&self) -> bool {
        self.flags & EXPIRED != 0
    }

    pub fn table_id(&self) -> u64 {
        self.table_id
    }

    /// As it was at the time, like the name.
    pub fn namespace(&self) -> &str {
        str::from_utf8(self.part(&self.namespace)).unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        str::from_utf8(self.part(&self.name)).unwrap_or_default()
    }

    pub fn key(&self) -> &[u8] {
        self.part(&self.key)
    }

    pub fn note(&self) -> &[u8] {
        self.part(&self.note)
    }

    pub fn old_data(&self) -> Option<&[u8]> {
        self.old.as_ref().map(|span| self.part(span))
    }

    pub fn new_data(&self) -> Option<&[u8]> {
        self.new.as_ref().map(|span| self.part(span))
    }

    fn part(&self, span: &Span<usize>) -> &[u8] {
        &self.stored[span.clone()]
    }
}
