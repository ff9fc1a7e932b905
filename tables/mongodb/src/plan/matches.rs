//! Turns what indexes give into the rows that match.

use std::cmp::Ordering;
use std::iter::Peekable;

use documents::{Context, Doc, Filter, Result};
use foldhash::HashSet;
use store::key::{Direction, KeyBuf, Range};
use store::{AnyTable, Row, Snapshot};

use super::entries::{Hit, Hits};
use super::stage::{Count, Meter};
use crate::error::from_store;

const HITS_BETWEEN_INTERRUPTS: u32 = 128;

pub struct Matches {
    hits: Hits,
    /// The rows met so far, if one can be hit twice.
    seen: Option<HashSet<Box<[u8]>>>,
    fetcher: Fetcher,
    /// Absent if every hit matches.
    filter: Option<Filter>,
    interrupt: Interrupt,
    meter: Meter,
}

impl Matches {
    pub fn new(
        hits: Hits,
        fetcher: Fetcher,
        filter: Option<Filter>,
        context: &Context,
        meter: Meter,
    ) -> Self {
        Self { hits, seen: None, fetcher, filter, interrupt: Interrupt::new(context), meter }
    }

    pub fn without_repeats(self, can_repeat: bool) -> Self {
        Self { seen: can_repeat.then(HashSet::default), ..self }
    }

    /// Counts up to `most`, from the index alone if it settles the filter.
    pub fn count_up_to(mut self, most: u64) -> Result<u64> {
        let mut count = 0;
        while count < most {
            let is_found = match self.filter {
                None => self.next_hit()?.inspect(|_| self.meter.count(Count::Returned)).is_some(),
                Some(_) => self.next_match()?.is_some(),
            };
            if !is_found {
                break;
            }
            count += 1;
        }
        Ok(count)
    }

    fn next_hit(&mut self) -> Result<Option<Hit>> {
        while let Some(hit) = self.hits.next().transpose()? {
            self.interrupt.poll()?;
            let is_new = |seen: &mut HashSet<_>| seen.insert(hit.row_key().into());
            if !matches!(hit, Hit::Miss) && self.seen.as_mut().is_none_or(is_new) {
                return Ok(Some(hit));
            }
        }
        Ok(None)
    }

    fn next_match(&mut self) -> Result<Option<Row>> {
        while let Some(hit) = self.next_hit()? {
            let row = self.fetcher.row(hit)?;
            self.meter.count(Count::Documents);
            let Some(row) = row else { continue };
            if self
                .filter
                .as_ref()
                .map_or(Ok(true), |filter| filter.matches(Doc::trusted(row.data())))?
            {
                self.meter.count(Count::Returned);
                return Ok(Some(row));
            }
        }
        Ok(None)
    }
}

impl Iterator for Matches {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        self.next_match().transpose()
    }
}

/// Asks now and then whether the operation has been killed, or is out of time.
pub struct Interrupt {
    check: Option<std::sync::Arc<dyn Fn() -> Result<()> + Send + Sync>>,
    polls: u32,
}

impl Interrupt {
    pub fn new(context: &Context) -> Self {
        Self { check: context.interrupt.clone(), polls: 0 }
    }

    #[inline]
    pub fn poll(&mut self) -> Result<()> {
        self.polls = self.polls.wrapping_add(1);
        match &self.check {
            Some(check) if self.polls.is_multiple_of(HITS_BETWEEN_INTERRUPTS) => check(),
            _ => Ok(()),
        }
    }
}

/// Gets the rows that index entries point to.
///
/// An index on time often lists rows in the order of their ObjectIds. Stepping to the next row is
/// several times cheaper than looking it up, so a long ascending run starts a walk over the table.
pub struct Fetcher {
    snapshot: Snapshot,
    table: AnyTable,
    walk: Option<Box<Peekable<store::Rows>>>,
    last_key: KeyBuf,
    ascents: u32,
    /// The ascents that start a walk. It grows with each walk that did not pay.
    patience: u32,
    /// What the walk has saved lately, in steps.
    credit: i32,
}

const MAX_STEPS: i32 = 4;
const MAX_CREDIT: i32 = 16 * MAX_STEPS;

impl Fetcher {
    pub fn new(table: &AnyTable, snapshot: &Snapshot) -> Self {
        let (snapshot, table) = (snapshot.clone(), table.clone());
        Self {
            snapshot,
            table,
            walk: None,
            last_key: KeyBuf::new(),
            ascents: 0,
            patience: 128,
            credit: 0,
        }
    }

    pub fn row(&mut self, hit: Hit) -> Result<Option<Row>> {
        match hit {
            Hit::Row(row) => Ok(Some(row)),
            Hit::Entry(entry) => self.fetch(entry.row_key()).map_err(from_store),
            Hit::Miss => Ok(None),
        }
    }

    fn fetch(&mut self, key: &[u8]) -> store::Result<Option<Row>> {
        let Some(walk) = &mut self.walk else {
            self.note_order(key);
            return self.snapshot.get(&self.table, key);
        };
        for steps in 0..MAX_STEPS {
            match walk
                .peek()
                .map(|row| row.as_ref().map_or(Ordering::Equal, |row| row.key().cmp(key)))
            {
                Some(Ordering::Less) => _ = walk.next(),
                Some(Ordering::Equal) => {
                    self.credit = MAX_CREDIT.min(self.credit + MAX_STEPS - steps);
                    return walk.next().transpose();
                }
                Some(Ordering::Greater) | None => break,
            }
        }
        if self.credit == MAX_CREDIT {
            self.patience = 128;
        }
        self.credit -= MAX_STEPS;
        if self.credit < 0 {
            (self.walk, self.ascents, self.patience) = (None, 0, self.patience.saturating_mul(2));
        }
        self.snapshot.get(&self.table, key)
    }

    fn note_order(&mut self, key: &[u8]) {
        // Several writers interleave their ids, so a descent only sets the count back.
        self.ascents =
            if *key > *self.last_key { self.ascents + 1 } else { self.ascents.saturating_sub(4) };
        self.last_key = key.into();
        if self.ascents >= self.patience {
            let rows =
                self.snapshot.scan(&self.table, &Range::all().after(key), Direction::Forward);
            (self.walk, self.credit) = (Some(Box::new(rows.peekable())), MAX_STEPS);
        }
    }
}
