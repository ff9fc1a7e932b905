//! Reading at one moment.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;

use fjall::Slice;

use crate::engine::{Moment, Pairs, Space, Tree};
use crate::key::{Direction, Range};
use crate::{AnyTable, Error, Index, IndexEntry, MAX_KEY_BYTES, Result, Row};

/// Rows and index entries that are not committed yet; `None` deletes. No two trees' spaces clash.
pub(crate) type Overlay = BTreeMap<Slice, Option<Slice>>;

/// Every table as of one commit, and the writes of the batch or transaction that it came from.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) moment: Arc<Moment>,
    pub(crate) overlay: Option<Arc<Overlay>>,
}

impl Snapshot {
    /// The last commit that it includes.
    pub fn seq(&self) -> u64 {
        self.moment.seq
    }

    pub fn get(&self, table: &AnyTable, key: &[u8]) -> Result<Option<Row>> {
        if key.len() > MAX_KEY_BYTES {
            return Ok(None);
        }
        let stored_key = table.space().key(key);
        let stored = self.stored(Tree::Rows, &stored_key)?;
        stored.map(|stored| Row::decode(stored_key, stored)).transpose()
    }

    pub fn scan(&self, table: &AnyTable, range: &Range, direction: Direction) -> Rows {
        Rows(Scan::new(self.clone(), Tree::Rows, table.space(), range, direction))
    }

    /// Whether the index was complete by this snapshot's commit.
    pub fn can_use(&self, index: &Index) -> bool {
        index.ready_at().is_some_and(|seq| seq <= self.seq())
    }

    /// The range is one of [`IndexEntry::position`]s.
    pub fn scan_index(&self, index: &Index, range: &Range, direction: Direction) -> IndexEntries {
        let mut scan = Scan::new(self.clone(), Tree::Indexes, index.space(), range, direction);
        if !self.can_use(index) {
            scan.ahead = Some(Err(Error::IndexNotReady));
            scan.pairs = None;
            scan.snapshot.overlay = None;
        }
        IndexEntries { scan, is_unique: index.is_unique() }
    }

    pub(crate) fn stored(&self, tree: Tree, stored_key: &[u8]) -> Result<Option<Slice>> {
        match self.overlay.as_ref().and_then(|overlay| overlay.get(stored_key)) {
            Some(pending) => Ok(pending.clone()),
            None => self.moment.get(tree, stored_key),
        }
    }
}

/// A table's rows, read as they are asked for.
pub struct Rows(Scan);

impl Rows {
    /// Skips ahead to `key`, or to the first row past it.
    pub fn seek(&mut self, key: &[u8]) {
        self.0.seek(key);
    }
}

impl Iterator for Rows {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.0.next()?.and_then(|(key, stored)| Row::decode(key, stored)))
    }
}

/// An index's entries, read as they are asked for.
pub struct IndexEntries {
    scan: Scan,
    is_unique: bool,
}

impl IndexEntries {
    /// Skips ahead to `position`, or to the first entry past it.
    pub fn seek(&mut self, position: &[u8]) {
        self.scan.seek(position);
    }
}

impl Iterator for IndexEntries {
    type Item = Result<IndexEntry>;

    fn next(&mut self) -> Option<Self::Item> {
        let pair = self.scan.next()?;
        Some(pair.and_then(|(key, stored)| IndexEntry::decode(key, stored, self.is_unique)))
    }
}

/// The engine's pairs merged with the overlay's.
struct Scan {
    snapshot: Snapshot,
    tree: Tree,
    space: Space,
    direction: Direction,
    /// What is left, but for `last`.
    range: Range,
    last: Option<Slice>,
    pairs: Option<Pairs>,
    /// Taken from `pairs`, and not yet returned.
    ahead: Option<Result<(Slice, Slice)>>,
}

impl Scan {
    fn new(
        snapshot: Snapshot,
        tree: Tree,
        space: Space,
        range: &Range,
        direction: Direction,
    ) -> Self {
        let pairs = Some(snapshot.moment.scan(tree, space, range, direction));
        let range = range.clone();
        Self { snapshot, tree, space, direction, range, last: None, pairs, ahead: None }
    }

    fn seek(&mut self, key: &[u8]) {
        if self.pairs.is_none() {
            return;
        }
        self.catch_up();
        let range = std::mem::take(&mut self.range);
        self.range = match self.direction {
            Direction::Forward => range.from(key),
            Direction::Backward => range.through(key),
        };
        self.ahead = None;
        self.pairs =
            Some(self.snapshot.moment.scan(self.tree, self.space, &self.range, self.direction));
    }

    fn catch_up(&mut self) {
        if let Some(last) = self.last.take() {
            self.range =
                std::mem::take(&mut self.range).resume(Space::strip(&last), self.direction);
        }
    }

    fn next(&mut self) -> Option<Result<(Slice, Slice)>> {
        loop {
            let stored = match self.ahead.take().or_else(|| self.pairs.as_mut()?.next()).transpose()
            {
                Ok(stored) => stored,
                Err(error) => return Some(Err(error)),
            };
            let pending =
                self.next_pending().filter(|(pending, _)| match (&stored, self.direction) {
                    (None, _) => true,
                    (Some((key, _)), Direction::Forward) => pending <= key,
                    (Some((key, _)), Direction::Backward) => pending >= key,
                });
            let Some((key, value)) = pending else {
                self.last = Some(stored.as_ref()?.0.clone());
                return stored.map(Ok);
            };
            self.ahead = stored.filter(|(stored_key, _)| *stored_key != key).map(Ok);
            self.last = Some(key.clone());
            if let Some(value) = value {
                return Some(Ok((key, value)));
            }
        }
    }

    fn next_pending(&mut self) -> Option<(Slice, Option<Slice>)> {
        self.snapshot.overlay.as_ref()?;
        self.catch_up();
        let (start, end) = self.space.bounds(&self.range)?;
        let overlay = self.snapshot.overlay.as_ref()?;
        let mut pending = overlay.range::<[u8], _>((Included(&*start), Excluded(&*end)));
        let (key, value) = match self.direction {
            Direction::Forward => pending.next()?,
            Direction::Backward => pending.next_back()?,
        };
        Some((key.clone(), value.clone()))
    }
}
