//! The keys that one field of an index can have in a matching document.

use documents::{Collation, Doc, Value, key};

/// Sorted intervals that do not overlap.
#[derive(Clone)]
pub struct Bounds<'a> {
    intervals: Vec<Interval<'a>>,
    /// Whether a field that is no array matches just when its key is within them.
    pub is_exact: bool,
}

/// The keys from `start` up to, but without, `end`.
#[derive(Clone)]
pub struct Interval<'a> {
    start: Edge<'a>,
    end: Edge<'a>,
    /// Then `start` is the one key.
    is_point: bool,
}

#[derive(Clone)]
struct Edge<'a> {
    key: Vec<u8>,
    /// Keys cannot be decoded, so `explain` shows this.
    value: Value<'a>,
    is_closed: bool,
}

impl<'a> Interval<'a> {
    pub fn point(value: Value<'a>, collation: Option<&Collation>) -> Self {
        let key = key::of(value, collation);
        let end = Edge { key: successor(&key), value, is_closed: true };
        Self { start: Edge { key, value, is_closed: true }, end, is_point: true }
    }

    /// A path in a wildcard index.
    pub fn named(path: &str) -> Self {
        let key = key::of(path.into(), None);
        let end = Edge { key: successor(&key), value: Value::Missing, is_closed: true };
        Self { start: Edge { key, value: Value::Missing, is_closed: true }, end, is_point: true }
    }

    pub fn between(low: i64, high: i64) -> Self {
        let (start, end) =
            (Self::point(low.into(), None).start, Self::point(high.into(), None).end);
        Self { start, end, is_point: low == high }
    }

    /// Every value that can be compared with this one.
    pub fn bracket(value: Value) -> Self {
        let (low, high) = match value {
            _ if value.is_number() => (f64::NEG_INFINITY.into(), f64::INFINITY.into()),
            Value::String(_) | Value::Symbol(_) => ("".into(), Doc::EMPTY.into()),
            Value::Document(_) => (Doc::EMPTY.into(), Value::Array(Doc::EMPTY)),
            Value::Date(_) => (Value::Date(i64::MIN), Value::Date(i64::MAX)),
            Value::Timestamp(_) => (Value::Timestamp(0), Value::Timestamp(u64::MAX)),
            Value::ObjectId(_) => (Value::ObjectId([0; 12]), Value::ObjectId([0xff; 12])),
            Value::Bool(_) => (false.into(), true.into()),
            _ => (Value::MinKey, Value::MaxKey),
        };
        let (start, end) = key::bracket(value);
        Self {
            start: Edge { key: start, value: low, is_closed: true },
            end: Edge { key: end, value: high, is_closed: low.rank() == high.rank() },
            is_point: false,
        }
    }

    pub fn above(value: Value<'a>, or_equal: bool, collation: Option<&Collation>) -> Self {
        let point = Self::point(value, collation);
        let start = if or_equal { point.start } else { point.end.flipped() };
        Self { start, ..Self::bracket(value) }
    }

    pub fn below(value: Value<'a>, or_equal: bool, collation: Option<&Collation>) -> Self {
        let point = Self::point(value, collation);
        let end = if or_equal { point.end } else { point.start.flipped() };
        Self { end, ..Self::bracket(value) }
    }

    /// The strings that begin with `prefix`.
    pub fn prefixed(prefix: &str, shown_as: Value<'a>) -> Self {
        let key = key::string_prefix(prefix);
        let end = Edge { key: successor(&key), value: shown_as, is_closed: false };
        Self { start: Edge { key, value: shown_as, is_closed: true }, end, is_point: false }
    }

    fn everything() -> Self {
        let mut all = Self::bracket(Value::MinKey);
        all.end.is_closed = true;
        all
    }

    fn is_empty(&self) -> bool {
        self.start.key >= self.end.key
    }

    /// The start and end as an index stores them. A point's start is still its key.
    pub fn stored(&self, is_descending: bool) -> (Vec<u8>, Vec<u8>) {
        let inverted = |edge: &Edge| edge.key.iter().map(|byte| !byte).collect::<Vec<u8>>();
        if !is_descending {
            return (self.start.key.clone(), self.end.key.clone());
        }
        let first = inverted(&self.start);
        let end = successor(&first);
        (if self.is_point { first } else { successor(&inverted(&self.end)) }, end)
    }

    pub fn describe(&self, is_reversed: bool) -> String {
        let (from, to) =
            if is_reversed { (&self.end, &self.start) } else { (&self.start, &self.end) };
        let (open, close) =
            (if from.is_closed { '[' } else { '(' }, if to.is_closed { ']' } else { ')' });
        format!("{open}{}, {}{close}", from.value, to.value)
    }
}

impl Edge<'_> {
    /// The same place, as the edge of the interval on its other side.
    fn flipped(self) -> Self {
        Self { is_closed: !self.is_closed, ..self }
    }
}

impl<'a> Bounds<'a> {
    pub fn all() -> Self {
        Self { intervals: vec![Interval::everything()], is_exact: false }
    }

    pub fn union(mut parts: Vec<Interval<'a>>, is_exact: bool) -> Self {
        parts.retain(|part| !part.is_empty());
        parts.sort_by(|a, b| a.start.key.cmp(&b.start.key));
        parts.dedup_by(|next, kept| {
            let overlaps = next.start.key < kept.end.key;
            if overlaps && next.end.key > kept.end.key {
                kept.end = next.end.clone();
                kept.is_point = false;
            }
            overlaps
        });
        Self { intervals: parts, is_exact }
    }

    pub fn intersect(&self, other: &Self) -> Self {
        let mut intervals = Vec::new();
        let (mut left, mut right) = (self.intervals.as_slice(), other.intervals.as_slice());
        while let ([a, after_a @ ..], [b, after_b @ ..]) = (left, right) {
            let start = if a.start.key >= b.start.key { &a.start } else { &b.start };
            let end = if a.end.key <= b.end.key { &a.end } else { &b.end };
            if start.key < end.key {
                let is_point = a.is_point || b.is_point;
                intervals.push(Interval { start: start.clone(), end: end.clone(), is_point });
            }
            if a.end.key <= b.end.key { left = after_a } else { right = after_b }
        }
        Self { intervals, is_exact: self.is_exact && other.is_exact }
    }

    pub fn complement(self) -> Self {
        let Interval { mut start, end, .. } = Interval::everything();
        let mut gaps = Vec::new();
        for interval in self.intervals {
            gaps.push(Interval { start, end: interval.start.flipped(), is_point: false });
            start = interval.end.flipped();
        }
        gaps.push(Interval { start, end, is_point: false });
        Self::union(gaps, false)
    }

    pub fn intervals(&self) -> &[Interval<'a>] {
        &self.intervals
    }

    /// Each point's key, which is all of them if [`Self::is_points`].
    pub fn points(&self) -> impl Iterator<Item = &[u8]> {
        self.intervals.iter().filter(|it| it.is_point).map(|it| it.start.key.as_slice())
    }

    pub fn is_points(&self) -> bool {
        self.intervals.iter().all(|interval| interval.is_point)
    }

    pub fn is_one_point(&self) -> bool {
        matches!(&*self.intervals, [only] if only.is_point)
    }

    pub fn is_all(&self) -> bool {
        matches!(&*self.intervals, [only]
            if only.start.key == [Value::MinKey.rank()] && only.end.key == [Value::MaxKey.rank() + 1])
    }

    /// Whether a document that lacks the field can be within them.
    pub fn admits_missing(&self) -> bool {
        self.admits_type_of(Value::Null)
    }

    pub fn admits_type_of(&self, value: Value) -> bool {
        let (start, end) = ([value.rank()], [value.rank() + 1]);
        self.intervals.iter().any(|it| *it.start.key < end[..] && start[..] < *it.end.key)
    }

    pub fn lie_within(&self, outer: &Self) -> bool {
        self.intervals.iter().all(|inner| {
            let after = outer.intervals.partition_point(|it| it.start.key <= inner.start.key);
            outer.intervals[..after].last().is_some_and(|it| inner.end.key <= it.end.key)
        })
    }
}

/// The least bytes after all that begin with `prefix`. No key begins with 0xff.
pub fn successor(prefix: &[u8]) -> Vec<u8> {
    let Some(last) = prefix.iter().rposition(|&byte| byte != 0xff) else { return vec![0xff] };
    let mut next = prefix[..=last].to_vec();
    next[last] += 1;
    next
}
