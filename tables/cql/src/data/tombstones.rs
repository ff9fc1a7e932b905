//! Tombstones for a range of rows, or for a whole partition.

use std::collections::BinaryHeap;

use aws_lc_rs::digest::{SHA256, digest};
use store::key::{KeyBuf, Range};

use super::Seconds;
use super::keys::{ROWS, STATICS, TOMBSTONES};
use crate::error::{Error, Result};
use crate::protocol::wire::{Reader, Writer};

/// How much of its end a tombstone's key holds. With all of it, the key could be too long.
const END_IN_KEY: usize = 128;

#[derive(Clone)]
pub struct RangeTombstone {
    /// Sort keys. The start is included and the end is not.
    pub start: KeyBuf,
    pub end: KeyBuf,
    pub timestamp: i64,
    pub deleted_at: Seconds,
    pub sweep: Sweep,
    /// How often it has been due. The store calls back only for a deadline that has changed.
    pub steps: u16,
}

/// The rows that a tombstone hides are removed in two passes: at once, to give their space back,
/// and before the tombstone is purged, for older writes that arrived after it.
#[derive(Clone)]
pub enum Sweep {
    /// Each pass has the sort key from which it goes on.
    First(KeyBuf),
    Waiting,
    Last(KeyBuf),
}

impl RangeTombstone {
    /// For `None`, of the whole partition with its static row.
    pub fn new(rows: Option<&Range>, timestamp: i64, deleted_at: Seconds) -> Self {
        let start = KeyBuf::from(rows.map_or(&[STATICS][..], Range::start));
        let end = rows.and_then(Range::end).unwrap_or(&[ROWS + 1]).into();
        Self { sweep: Sweep::First(start.clone()), start, end, timestamp, deleted_at, steps: 0 }
    }

    /// Deleting the same range again meets the same key. They are ordered by their ends, so a
    /// reader of a queue's head never sees those of what was consumed before.
    pub fn sort_key(&self) -> KeyBuf {
        let bounds = digest(&SHA256, KeyBuf::new().bytes(&self.start).raw(&self.end));
        let mut key = Self::reaching(&self.end).start().to_vec();
        key.extend(&bounds.as_ref()[..16]);
        key[..].into()
    }

    /// The sort keys of all tombstones that may cover `sort_key` or a later one.
    pub fn reaching(sort_key: &[u8]) -> Range {
        let mut first = KeyBuf::from(&[TOMBSTONES][..]);
        first.raw(&sort_key[..sort_key.len().min(END_IN_KEY)]);
        Range::prefix(&[TOMBSTONES]).from(&first)
    }

    pub fn encode(&self) -> Vec<u8> {
        let (pass, next) = match &self.sweep {
            Sweep::First(next) => (0, &next[..]),
            Sweep::Waiting => (1, &[][..]),
            Sweep::Last(next) => (2, &next[..]),
        };
        let mut out = vec![pass];
        [self.timestamp, self.deleted_at, self.steps.into()]
            .into_iter()
            .for_each(|n| out.signed_vint(n));
        [&self.start, &self.end, next].into_iter().for_each(|key: &[u8]| out.vint_bytes(key));
        out
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let read = |mut reader: Reader| {
            let pass = reader.byte()?;
            let (timestamp, deleted_at) = (reader.signed_vint()?, reader.signed_vint()?);
            let steps = reader.signed_vint()? as u16;
            let mut key = || reader.vint_bytes().map(KeyBuf::from);
            let (start, end, next) = (key()?, key()?, key()?);
            let sweep = match pass {
                0 => Sweep::First(next),
                1 => Sweep::Waiting,
                _ => Sweep::Last(next),
            };
            Ok(Self { start, end, timestamp, deleted_at, sweep, steps })
        };
        read(Reader(bytes)).map_err(|_: Error| Error::damaged("range tombstone"))
    }
}

/// For any sort key, the latest of a partition's tombstones that covers it.
#[derive(Default)]
pub struct Cover {
    /// From each key up to the next, the timestamp through which writes are deleted.
    steps: Vec<(KeyBuf, Option<i64>)>,
}

impl Cover {
    pub fn new(mut tombstones: Vec<RangeTombstone>) -> Self {
        tombstones.sort_by(|a, b| a.start.cmp(&b.start));
        let mut edges: Vec<&KeyBuf> = tombstones.iter().flat_map(|t| [&t.start, &t.end]).collect();
        edges.sort();
        edges.dedup();
        let (mut unopened, mut open) = (tombstones.iter().peekable(), BinaryHeap::new());
        let steps = edges.into_iter().map(|edge| {
            while let Some(tombstone) = unopened.next_if(|tombstone| tombstone.start <= *edge) {
                open.push((tombstone.timestamp, &tombstone.end));
            }
            while open.peek().is_some_and(|&(_, end)| end <= edge) {
                open.pop();
            }
            (edge.clone(), open.peek().map(|&(timestamp, _)| timestamp))
        });
        Self { steps: steps.collect() }
    }

    #[inline]
    pub fn at(&self, sort_key: &[u8]) -> Option<i64> {
        self.steps[..self.steps.partition_point(|(edge, _)| **edge <= *sort_key)].last()?.1
    }
}
