//! Reads the entries within a scan's bounds, in order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use documents::{Result, key};
use store::key::{Direction, KeyBuf, Range};
use store::{AnyTable, IndexEntries, IndexEntry, Row, Rows, Snapshot};

use super::scan::{KeyPart, Scan};
use super::stage::{Count, Meter};
use crate::error::from_store;

/// Lists of values are multiplied into ranges up to so many. Later parts are checked in each entry.
const MAX_RANGES: usize = 4096;

/// What an index gave: the primary one gives the row itself.
pub enum Hit {
    Row(Row),
    Entry(IndexEntry),
    /// An entry outside the bounds. Reporting it lets the reader be interrupted.
    Miss,
}

pub type Hits = Box<dyn Iterator<Item = Result<Hit>> + Send>;

impl Hit {
    fn key(&self) -> &[u8] {
        match self {
            Self::Row(row) => row.key(),
            Self::Entry(entry) => entry.key(),
            Self::Miss => &[],
        }
    }

    pub fn row_key(&self) -> &[u8] {
        match self {
            Self::Entry(entry) => entry.row_key(),
            _ => self.key(),
        }
    }
}

/// How to walk an entry's key, and the intervals that each part must be in, if they are not in the
/// range.
struct Check {
    is_descending: bool,
    intervals: Option<Vec<(Vec<u8>, Vec<u8>)>>,
}

#[derive(Clone)]
struct Origin {
    snapshot: Snapshot,
    table: AnyTable,
    index: Option<store::Index>,
    direction: Direction,
    /// Each range is one row's key, which is quicker to get than to scan for.
    is_by_key: bool,
    checks: Option<Arc<[Check]>>,
    meter: Meter,
}

pub struct Entries {
    origin: Origin,
    ranges: std::vec::IntoIter<Range>,
    open: Open,
}

enum Open {
    None,
    Rows(Rows),
    Entries(IndexEntries),
}

impl Entries {
    /// `within` narrows the scan further, as `min` and `max` do.
    pub fn new(scan: &Scan, table: &AnyTable, snapshot: &Snapshot, within: Option<&Range>) -> Self {
        let (mut ranges, used) = ranges(&scan.parts);
        if let Some(within) = within {
            let end = within.end().unwrap_or(&[0xff]);
            ranges =
                ranges.into_iter().map(|range| range.from(within.start()).before(end)).collect();
            ranges.retain(|range| !range.is_empty());
        }
        if scan.direction == Direction::Backward {
            ranges.reverse();
        }
        let source = scan.source;
        let origin = Origin {
            snapshot: snapshot.clone(),
            table: table.clone(),
            index: source.stored.cloned(),
            direction: scan.direction,
            is_by_key: source.stored.is_none() && source.index.is_unique && scan.equalities() > 0,
            checks: checks(&scan.parts, used),
            meter: scan.meter.clone(),
        };
        Self { origin, ranges: ranges.into_iter(), open: Open::None }
    }

    /// In the order of what follows the first `ignored` parts of the key.
    pub fn merged(self, ignored: &[KeyPart]) -> Hits {
        let origin = self.origin;
        let one = |range| Self {
            origin: origin.clone(),
            ranges: vec![range].into_iter(),
            open: Open::None,
        };
        let streams: Vec<_> = self.ranges.map(|range| (one(range), None)).collect();
        Box::new(Merge {
            unread: (0..streams.len()).collect(),
            streams,
            heads: BinaryHeap::new(),
            ignored: ignored.iter().map(|part| part.is_descending).collect(),
            direction: origin.direction,
        })
    }

    fn next_in_ranges(&mut self) -> Option<store::Result<Hit>> {
        let Origin { snapshot, table, index, direction, .. } = &self.origin;
        loop {
            let hit = match &mut self.open {
                Open::None => None,
                Open::Rows(rows) => rows.next().map(|row| row.map(Hit::Row)),
                Open::Entries(entries) => entries.next().map(|entry| entry.map(Hit::Entry)),
            };
            if hit.is_some() {
                return hit;
            }
            self.open = Open::None;
            let range = self.ranges.next()?;
            self.origin.meter.count(Count::Seeks);
            match index {
                Some(index) => {
                    self.open = Open::Entries(snapshot.scan_index(index, &range, *direction))
                }
                None if !self.origin.is_by_key => {
                    self.open = Open::Rows(snapshot.scan(table, &range, *direction))
                }
                None => match snapshot.get(table, range.start()).transpose() {
                    Some(row) => return Some(row.map(Hit::Row)),
                    None => continue,
                },
            }
        }
    }
}

impl Iterator for Entries {
    type Item = Result<Hit>;

    fn next(&mut self) -> Option<Result<Hit>> {
        Some(self.next_in_ranges()?.map_err(from_store).map(|hit| {
            self.origin.meter.count(Count::Keys);
            if self.origin.checks.as_ref().is_some_and(|checks| !passes(checks, hit.key())) {
                return Hit::Miss;
            }
            self.origin.meter.count(Count::Returned);
            hit
        }))
    }
}

/// The ranges in ascending order, and how many parts they account for.
fn ranges(parts: &[KeyPart]) -> (Vec<Range>, usize) {
    let mut ranges = vec![Range::all()];
    for (place, part) in parts.iter().enumerate() {
        let intervals = part.bounds.intervals();
        let count = ranges.len().saturating_mul(intervals.len());
        if part.bounds.is_all() || (ranges.len() > 1 && intervals.len() > 1 && count > MAX_RANGES) {
            return (ranges, place);
        }
        let stored = stored_intervals(part);
        // So far every range is one prefix, which is its start.
        let narrowed = ranges.iter().flat_map(|range| {
            let joined = |rest: &[u8]| KeyBuf::from(range.start()).raw(rest).clone();
            stored
                .iter()
                .map(move |(start, end)| Range::all().from(&joined(start)).before(&joined(end)))
        });
        ranges = narrowed.collect();
        if !part.bounds.is_points() {
            return (ranges, place + 1);
        }
    }
    (ranges, parts.len())
}

fn stored_intervals(part: &KeyPart) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut stored: Vec<_> =
        part.bounds.intervals().iter().map(|it| it.stored(part.is_descending)).collect();
    if part.is_descending {
        stored.reverse();
    }
    stored
}

fn checks(parts: &[KeyPart], used: usize) -> Option<Arc<[Check]>> {
    let last = parts.iter().rposition(|part| !part.bounds.is_all()).filter(|last| *last >= used)?;
    let check = |(place, part): (usize, &KeyPart)| Check {
        is_descending: part.is_descending,
        intervals: (place >= used).then(|| stored_intervals(part)),
    };
    Some(parts[..=last].iter().enumerate().map(check).collect())
}

fn passes(checks: &[Check], mut rest: &[u8]) -> bool {
    checks.iter().all(|check| {
        let part;
        (part, rest) = rest.split_at(key::length(rest, check.is_descending));
        check.intervals.as_ref().is_none_or(|intervals| {
            let after = intervals.partition_point(|(start, _)| **start <= *part);
            intervals[..after].last().is_some_and(|(_, end)| *part < **end)
        })
    })
}

struct Merge {
    /// Each with the hit that is at its head.
    streams: Vec<(Entries, Option<Hit>)>,
    /// The streams whose next hit is not in `heads`.
    unread: Vec<usize>,
    heads: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
    ignored: Vec<bool>,
    direction: Direction,
}

impl Iterator for Merge {
    type Item = Result<Hit>;

    fn next(&mut self) -> Option<Result<Hit>> {
        while let Some(&number) = self.unread.last() {
            let (stream, head) = &mut self.streams[number];
            match stream.next() {
                None => {}
                Some(Ok(hit @ (Hit::Row(_) | Hit::Entry(_)))) => {
                    let after = |rest: &[u8], is_descending| key::length(rest, is_descending);
                    let start =
                        self.ignored.iter().fold(0, |at, it| at + after(&hit.key()[at..], *it));
                    let mut rank = hit.key()[start..].to_vec();
                    if self.direction == Direction::Backward {
                        key::invert(&mut rank);
                    }
                    self.heads.push(Reverse((rank, number)));
                    *head = Some(hit);
                }
                other => return other,
            }
            self.unread.pop();
        }
        let Reverse((_, number)) = self.heads.pop()?;
        self.unread.push(number);
        self.streams[number].1.take().map(Ok)
    }
}
