//! One way to read an index for a query: its bounds, its direction, and what it settles.

use std::borrow::Cow;

use documents::filter::Test;
use documents::{Doc, Filter, Sort, SortBy, Value, text};
use smallvec::SmallVec;
use store::key::Direction;

use super::bounds::{Bounds, Interval};
use super::partial;
use super::predicate::{Conjunction, Keying, Place, Predicate};
use super::stage::Meter;
use crate::index::{self, Column, ColumnKind, Coverage, Grid, Index, SHAPES_MARK, wildcard_mark};

/// So many ranges, each in order, can be merged in place of a sort.
const MAX_MERGED: usize = 200;
/// Further tests of one field are left to the filter, since each costs as much as all before it.
const MAX_INTERSECTED: usize = 16;

/// An index that a snapshot can read.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub index: &'a Index,
    /// The primary index has none: it is the order of the rows themselves.
    pub stored: Option<&'a store::Index>,
}

#[derive(Clone)]
pub struct Scan<'a> {
    pub source: Source<'a>,
    pub parts: Vec<KeyPart<'a>>,
    pub direction: Direction,
    /// Set if it gives the query's order: how many leading parts to ignore in merging its ranges.
    pub sorted_after: Option<usize>,
    /// How many of the query's conditions its bounds settle.
    pub settled: usize,
    pub meter: Meter,
}

/// One of the keys that an entry joins.
#[derive(Clone)]
pub struct KeyPart<'a> {
    pub path: Cow<'a, str>,
    pub bounds: Bounds<'a>,
    pub is_descending: bool,
    pub is_multikey: bool,
    /// Whether its order is that of the field's values under the query's collation.
    is_sortable: bool,
}

/// What is asked of every index.
pub struct Question<'a, 'q> {
    pub filter: &'a Filter,
    pub known: &'q Conjunction<'a>,
    pub text: Option<&'a text::Query>,
    pub sort: Option<&'a Sort>,
}

struct Drafter<'a, 'q> {
    question: &'q Question<'a, 'q>,
    index: &'a Index,
    marks: u64,
    parts: Vec<KeyPart<'a>>,
    settled: usize,
    /// Where the predicate on an array came from. Two arrays' bounds need not meet in one entry.
    array_place: Option<Place>,
    /// Whether every match is in the index, if it is sparse, or has derived keys.
    is_complete: bool,
}

impl<'a> Question<'a, '_> {
    /// A scan of the index that finds every match, if there is one. A hint asks for less: it reads
    /// a sparse or partial index even though matches may be missing from it.
    pub fn scans(&self, source: Source<'a>, is_hinted: bool) -> SmallVec<[Scan<'a>; 1]> {
        let index = source.index;
        let is_covered = |condition| partial::is_covered(self.filter, self.known, condition);
        if !is_hinted && !index.partial.as_ref().is_none_or(is_covered) {
            return SmallVec::new();
        }
        if !index.columns.iter().any(|column| matches!(column.kind, ColumnKind::Wildcard(_))) {
            return self.scan(source, None, is_hinted).into_iter().collect();
        }
        let predicates = self.known.predicates.iter().take(index::MAX_COLUMNS);
        predicates.filter_map(|predicate| self.scan(source, Some(predicate), is_hinted)).collect()
    }

    fn scan(
        &self,
        source: Source<'a>,
        wild: Option<&Predicate<'a>>,
        is_hinted: bool,
    ) -> Option<Scan<'a>> {
        let index = source.index;
        let has_derived = index.columns.iter().any(|column| column.kind.is_derived());
        let mut drafter = Drafter {
            question: self,
            index,
            marks: source.stored.map_or(0, store::Index::marks),
            parts: Vec::with_capacity(index.columns.len()),
            settled: 0,
            array_place: None,
            is_complete: !index.is_sparse && !has_derived,
        };
        for (place, column) in index.columns.iter().enumerate() {
            match &column.kind {
                ColumnKind::Ordered | ColumnKind::Hashed => {
                    drafter.add_plain(column, place, has_derived)
                }
                ColumnKind::Geo(grid) => drafter.add_geo(column, grid),
                ColumnKind::Text(_) => drafter.add_text()?,
                ColumnKind::Wildcard(coverage) => drafter.add_wildcard(column, coverage, wild?)?,
            }
        }
        if !drafter.is_complete && !is_hinted {
            return None;
        }
        let Drafter { parts, settled, .. } = drafter;
        let order = self.sort.and_then(|sort| order(&parts, sort));
        let direction = order.map_or(Direction::Forward, |(direction, _)| direction);
        let sorted_after = order.map(|(_, merged)| merged);
        Some(Scan { source, parts, direction, sorted_after, settled, meter: Meter::default() })
    }
}

impl<'a> Drafter<'a, '_> {
    fn keying(&self, is_multikey: bool) -> Keying<'a> {
        let collation = self.index.collation.as_ref();
        Keying {
            collation,
            collation_matches: collation == self.question.filter.collation(),
            is_multikey,
        }
    }

    fn push(
        &mut self,
        path: impl Into<Cow<'a, str>>,
        bounds: Bounds<'a>,
        is_multikey: bool,
    ) -> &mut KeyPart<'a> {
        let part = KeyPart {
            path: path.into(),
            bounds,
            is_descending: false,
            is_multikey,
            is_sortable: false,
        };
        self.parts.push_mut(part)
    }

    fn add_plain(&mut self, column: &'a Column, place: usize, has_derived: bool) {
        let (path, is_multikey) = (column.path.as_str(), self.marks >> place & 1 == 1);
        let keying = self.keying(is_multikey);
        if !self.is_complete && !has_derived {
            self.is_complete = self.question.known.on(path).any(|it| it.needs_field(keying));
        }
        let settled = self.settled;
        let bounds = self.narrow(path, keying);
        if matches!(column.kind, ColumnKind::Hashed) {
            self.settled = settled;
            self.push(
                path,
                bounds.filter(Bounds::is_points).map_or_else(Bounds::all, hashed),
                false,
            );
        } else {
            let part = self.push(path, bounds.unwrap_or_else(Bounds::all), is_multikey);
            part.is_descending = column.is_descending;
            part.is_sortable = keying.collation_matches && !is_multikey;
        }
    }

    /// What the predicates on a path allow together.
    fn narrow(&mut self, path: &str, keying: Keying) -> Option<Bounds<'a>> {
        let known = self.question.known;
        let mut each = known
            .on(path)
            .take(MAX_INTERSECTED)
            .filter_map(|it| Some((it.place, it.bounds(keying)?)));
        if !keying.is_multikey {
            let counted = each.map(|(place, bounds)| {
                self.settled += usize::from(place == Place::Top && bounds.is_exact);
                bounds
            });
            return counted.reduce(|a, b| a.intersect(&b));
        }
        // `{a: {$gt: 5, $lt: 3}}` matches `[1, 9]`, so only tests of one element are intersected.
        let (place, first) = match self.array_place {
            None => each.min_by_key(|(_, bounds)| !bounds.is_points())?,
            Some(shared @ Place::ElementField(_)) => each.find(|(place, _)| *place == shared)?,
            Some(_) => return None,
        };
        self.array_place = Some(place);
        let together = known
            .on(path)
            .filter(|it| it.place == place && matches!(place, Place::Element(_)))
            .take(MAX_INTERSECTED);
        Some(together.filter_map(|it| it.bounds(keying)).fold(first, |a, b| a.intersect(&b)))
    }

    fn add_geo(&mut self, column: &'a Column, grid: &Grid) {
        let path = column.path.as_str();
        let tests = self.question.known.on(path).filter(|it| !it.is_negated());
        let mut regions = tests.filter_map(|predicate| match predicate.test {
            Test::Within(region) => Some(region),
            Test::Intersects(region) if grid.is_spherical => Some(region),
            _ => None,
        });
        let bounds = regions.next().map(|region| cells(grid, &region.bounds(), self.marks));
        self.is_complete |= bounds.is_some();
        self.push(path, bounds.unwrap_or_else(Bounds::all), true);
    }

    fn add_text(&mut self) -> Option<()> {
        let query = self.question.text.filter(|_| self.question.known.has_text)?;
        if !self.parts.iter().all(|part| part.bounds.is_one_point()) {
            return None;
        }
        let terms = query.terms().iter().map(|term| Interval::point(term.into(), None));
        self.push("_fts", Bounds::union(terms.collect(), false), true);
        self.is_complete = true;
        Some(())
    }

    fn add_wildcard(
        &mut self,
        column: &Column,
        coverage: &Coverage,
        predicate: &Predicate<'a>,
    ) -> Option<()> {
        let path = &*predicate.path;
        // Entries leave positions in arrays out of their paths.
        if !coverage.holds(path)
            || path.split('.').skip(1).any(|part| part.parse::<usize>().is_ok())
        {
            return None;
        }
        let is_multikey = predicate.is_exists() || self.marks & wildcard_mark(path) != 0;
        let keying = self.keying(is_multikey);
        let mut paths = vec![Interval::named(path)];
        let settled = self.settled;
        let values = if predicate.is_exists() && coverage.holds_whole(path) {
            paths.push(Interval::prefixed(&format!("{path}."), Value::MinKey));
            Bounds::all()
        } else {
            // Documents are indexed by their fields, and missing fields not at all.
            let bounds = self.narrow(path, keying)?;
            let empty = Bounds::union(vec![Interval::point(Doc::EMPTY.into(), None)], true);
            let misses_documents =
                bounds.admits_type_of(Doc::EMPTY.into()) && !bounds.lie_within(&empty);
            (!bounds.admits_missing() && !misses_documents).then_some(bounds)?
        };
        self.settled = settled;
        self.push("$_path", Bounds::union(paths, false), false);
        let part = self.push(predicate.path.clone(), values, is_multikey);
        part.is_descending = column.is_descending;
        part.is_sortable = keying.collation_matches && !is_multikey;
        self.is_complete = true;
        Some(())
    }
}

fn hashed<'a>(points: Bounds) -> Bounds<'a> {
    let hashes = points.points().map(|key| Interval::point(index::hash(key).into(), None));
    Bounds::union(hashes.collect(), false)
}

pub fn cells<'a>(grid: &Grid, rect: &documents::geo::Rect, marks: u64) -> Bounds<'a> {
    let ranges = grid.ranges(rect, marks & SHAPES_MARK != 0);
    Bounds::union(
        ranges.into_iter().map(|(low, high)| Interval::between(low, high)).collect(),
        false,
    )
}

/// The direction in which these parts give the sort's order, and how many of them to merge over.
fn order(parts: &[KeyPart], sort: &Sort) -> Option<(Direction, usize)> {
    let (mut direction, mut merged) = (None, 0);
    let mut unread = parts.iter().enumerate();
    for key in sort.keys() {
        let SortBy::Field(path) = &key.by else { return None };
        let is_key = |part: &KeyPart| part.is_sortable && part.path == path.as_str();
        if parts.iter().any(|part| is_key(part) && part.bounds.is_one_point()) {
            continue;
        }
        let part = loop {
            let (place, part) = unread.next()?;
            match () {
                () if is_key(part) => break part,
                () if part.bounds.is_one_point() => {}
                () if part.bounds.is_points() && direction.is_none() => merged = place + 1,
                () => return None,
            }
        };
        let needed = if part.is_descending == key.descending {
            Direction::Forward
        } else {
            Direction::Backward
        };
        if *direction.get_or_insert(needed) != needed {
            return None;
        }
    }
    let counts = parts.iter().take(merged.max(1) + 1).map(|part| part.bounds.intervals().len());
    let is_mergeable = merged == 0 || counts.fold(1, usize::saturating_mul) <= MAX_MERGED;
    is_mergeable.then_some((direction.unwrap_or_default(), merged))
}

impl Scan<'_> {
    /// Whether it reads less than the whole index.
    pub fn is_bounded(&self) -> bool {
        self.parts.first().is_some_and(|part| !part.bounds.is_all())
    }

    pub fn equalities(&self) -> usize {
        self.parts
            .iter()
            .take_while(|part| part.bounds.is_points())
            .filter(|part| part.path != "$_path")
            .count()
    }

    pub fn narrowed_parts(&self) -> usize {
        self.parts.iter().filter(|part| !part.bounds.is_all() && part.path != "$_path").count()
    }

    /// Whether it seeks on every field that the other narrows, and is in order if that is.
    pub fn outdoes(&self, other: &Self) -> bool {
        let points = self.parts.iter().take_while(|part| part.bounds.is_points()).count();
        let sought = || self.parts.iter().take(points + 1).filter(|part| !part.bounds.is_all());
        let mut narrowed = other.parts.iter().filter(|part| !part.bounds.is_all());
        narrowed.all(|part| sought().any(|own| own.path == part.path))
            && (self.sorted_after.is_some() || other.sorted_after.is_none())
    }

    /// Whether it may read many entries for each that it gives.
    pub fn skips_entries(&self) -> bool {
        let points = self.parts.iter().take_while(|part| part.bounds.is_points()).count();
        self.parts.iter().skip(points + 1).any(|part| !part.bounds.is_all())
    }

    pub fn finds_at_most_one(&self) -> bool {
        self.source.index.is_unique && self.parts.iter().all(|part| part.bounds.is_one_point())
    }

    /// Whether one document can have several of its entries.
    pub fn can_repeat(&self) -> bool {
        self.parts.iter().any(|part| part.is_multikey)
    }
}
