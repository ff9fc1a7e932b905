//! A cursor that stays open at the end of a capped collection.

use std::time::Duration;

use documents::{Context, Doc, Document, Filter, Meta, Projection, Result, code, fail};
use store::key::{Direction, KeyBuf, Range};
use store::{Store, Table};

use crate::collection::Collection;
use crate::cursor::{Pause, Tail};
use crate::error::from_store;
use crate::plan::Interrupt;

/// A waiting cursor looks for new commits this often. It cannot rely on the feed, which may be off.
const LOOK_EVERY: Duration = Duration::from_millis(20);

pub struct Tailable {
    store: Store,
    table: Table<Collection>,
    filter: Filter,
    pub projection: Option<Projection>,
    pub skip: u64,
    /// What is left of the limit.
    pub left: Option<u64>,
    pub is_awaited: bool,
    interrupt: Interrupt,
    rows: Option<store::Rows>,
    /// The commit that `rows` were last read at.
    seq: u64,
    last: Option<KeyBuf>,
    previous: Option<KeyBuf>,
}

impl Tailable {
    pub fn new(store: &Store, table: Table<Collection>, filter: Filter, context: &Context) -> Self {
        Self {
            store: store.clone(),
            table,
            filter,
            projection: None,
            skip: 0,
            left: None,
            is_awaited: false,
            interrupt: Interrupt::new(context),
            rows: None,
            seq: 0,
            last: None,
            previous: None,
        }
    }

    fn open(&mut self) -> Result<store::Rows> {
        let snapshot = self.store.snapshot();
        self.seq = snapshot.seq();
        let Some(last) = &self.last else {
            return Ok(snapshot.scan(&self.table, &Range::all(), Direction::Forward));
        };
        if snapshot.get(&self.table, last).map_err(from_store)?.is_none() {
            fail!(
                code::CAPPED_POSITION_LOST,
                "The cursor's place in the capped collection has been deleted"
            );
        }
        Ok(snapshot.scan(&self.table, &Range::all().after(last), Direction::Forward))
    }
}

impl Tail for Tailable {
    fn next(&mut self) -> Result<Option<Document>> {
        if self.left == Some(0) {
            return Ok(None);
        }
        let mut rows = match self.rows.take() {
            Some(rows) => rows,
            None => self.open()?,
        };
        while let Some(row) = rows.next().transpose().map_err(from_store)? {
            self.interrupt.poll()?;
            self.previous = self.last.replace(row.key().into());
            let doc = Doc::trusted(row.data());
            if !self.filter.matches(doc)? {
                continue;
            }
            if let Some(fewer) = self.skip.checked_sub(1) {
                self.skip = fewer;
                continue;
            }
            (self.rows, self.left) = (Some(rows), self.left.map(|left| left - 1));
            return self
                .projection
                .as_ref()
                .map_or_else(|| Ok(doc.to_owned()), |it| it.apply(doc, Meta::NONE))
                .map(Some);
        }
        Ok(None)
    }

    fn unread(&mut self) {
        (self.last, self.rows) = (self.previous.take(), None);
        self.left = self.left.map(|left| left + 1);
    }

    /// A cursor on an empty collection has no place to keep.
    fn is_closed(&self) -> bool {
        (self.last.is_none() && self.seq > 0) || self.left == Some(0)
    }

    fn more(&self) -> Option<Pause> {
        let (store, seq) = (self.store.clone(), self.seq);
        self.is_awaited.then(|| -> Pause {
            Box::pin(async move {
                tokio::time::sleep(LOOK_EVERY).await;
                while store.snapshot().seq() == seq {
                    tokio::time::sleep(LOOK_EVERY).await;
                }
            })
        })
    }

    fn resume_token(&self) -> Option<Document> {
        None
    }
}
