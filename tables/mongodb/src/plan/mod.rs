//! Finds the documents that match a filter.
//!
//! An index only narrows the search. Unless its bounds provably settle the filter, every document
//! that it gives is tested again, so a query has the same rows with any index as without.

mod bounds;
mod choice;
mod entries;
mod hint;
mod matches;
mod near;
mod partial;
mod predicate;
mod scan;
mod stage;

use std::sync::Arc;

use documents::geo::Near;
use documents::{
    Context, Doc, Document, Filter, Meta, Path, Query, Result, Rows, Sort, code, doc, fail, text,
};
use store::key::Range;
use store::{Snapshot, Table};

use crate::collection::Collection;
use crate::error::from_store;
use crate::index::{Column, Index};
use choice::{Access, Planner};
use entries::{Entries, Hit, Hits};
pub use hint::{Hint, Span};
pub use matches::Interrupt;
use matches::{Fetcher, Matches};
use near::Nearest;
use predicate::{Conjunction, Predicate};
use scan::{Question, Scan, Source};
pub use stage::{Count, Explanation, Stage};
use stage::{Meter, direction_name, shown_filter};

/// Which documents are wanted.
#[derive(Clone)]
pub struct Selection {
    pub filter: Filter,
    pub sort: Option<Sort>,
    /// No more than these will be read.
    pub limit: Option<u64>,
    pub hint: Hint,
    pub span: Option<Span>,
    /// `$geoNear`'s field and centre. `$near` is in the filter.
    pub near: Option<Box<(Option<Path>, Near)>>,
    pub is_explained: bool,
}

impl Selection {
    pub fn new(filter: Filter) -> Self {
        Self {
            filter,
            sort: None,
            limit: None,
            hint: Hint::None,
            span: None,
            near: None,
            is_explained: false,
        }
    }

    /// For rows that are not in a collection.
    pub fn into_query(self) -> Query {
        Query { filter: self.filter, sort: self.sort, limit: self.limit }
    }
}

impl From<Query> for Selection {
    fn from(query: Query) -> Self {
        Self { sort: query.sort, limit: query.limit, ..Self::new(query.filter) }
    }
}

/// A plan that is ready to run.
pub struct Selected {
    pub matches: Matches,
    /// The sort that is still to do.
    pub unsorted: Option<Sort>,
    /// Whether the work is in proportion to the rows that are taken.
    pub is_direct: bool,
    pub scorer: Scorer,
    pub explanation: Option<Explanation>,
}

/// Works out what `$meta` can ask about a match.
#[derive(Default)]
pub struct Scorer {
    text: Option<Arc<text::Query>>,
    near: Option<Box<(Path, Near)>>,
}

pub fn select(
    table: &Table<Collection>,
    snapshot: &Snapshot,
    selection: &Selection,
    context: &Context,
) -> Result<Selected> {
    let mut filter = selection.filter.clone();
    let text = bind_text(&mut filter, table, snapshot)?;
    let given = selection.near.as_deref().map(|(path, near)| (path.as_ref(), near));
    if let Some(near) = given.or(filter.near().map(|(path, near)| (Some(path), near))) {
        return select_near(table, snapshot, selection, near, context);
    }
    let known = Conjunction::of(filter.root());
    let question = Question {
        filter: &filter,
        known: &known,
        text: text.as_deref(),
        sort: selection.sort.as_ref(),
    };
    let mut planner = Planner { table, snapshot, selection, rejected: Vec::new() };
    let mut access = planner.choose(&question)?;
    let within =
        selection.span.as_ref().map(|span| span.range(&access, &selection.hint)).transpose()?;

    let (settled, is_sorted, can_repeat) = match &access {
        Access::Nothing => (known.conditions, true, false),
        Access::Collection(_) => (0, false, false),
        Access::Index(scan) => (scan.settled, scan.sorted_after.is_some(), scan.can_repeat()),
        Access::Union(_) => (0, false, true),
    };
    let is_settled = settled == known.conditions;
    let unsorted = selection.sort.clone().filter(|_| !is_sorted);
    let is_direct = match &access {
        Access::Index(scan) if scan.finds_at_most_one() => true,
        Access::Index(scan) if scan.skips_entries() => false,
        _ => is_settled && unsorted.is_none(),
    };
    let meter = Meter::new(selection.is_explained);
    access.scans().iter_mut().for_each(|scan| scan.meter = Meter::new(selection.is_explained));
    let explanation = selection.is_explained.then(|| {
        let residual = if is_settled { Doc::EMPTY } else { filter.source() };
        let unused = |scan| Access::Index(scan).stage(filter.source(), &Meter::default());
        Explanation {
            winner: access.stage(residual, &meter),
            rejected: planner.rejected.drain(..).map(unused).collect(),
        }
    });
    let hits = access.open(table, snapshot, within.as_ref());
    let matches = Matches::new(
        hits,
        Fetcher::new(table, snapshot),
        (!is_settled).then(|| filter.clone()),
        context,
        meter,
    );
    let scorer = Scorer { text: text.clone(), near: None };
    Ok(Selected {
        matches: matches.without_repeats(can_repeat),
        unsorted,
        is_direct,
        scorer,
        explanation,
    })
}

fn select_near(
    table: &Table<Collection>,
    snapshot: &Snapshot,
    selection: &Selection,
    near: (Option<&Path>, &Near),
    context: &Context,
) -> Result<Selected> {
    if let Hint::Natural(_) = selection.hint {
        fail!(code::BAD_VALUE, "a search by distance is not allowed with a $natural hint or sort");
    }
    let meter = || Meter::new(selection.is_explained);
    let (nearest, fetched) =
        (Nearest::new(table, snapshot, near, selection, context, meter())?, meter());
    let explanation = selection.is_explained.then(|| {
        let fetch = Stage::new(
            "FETCH",
            doc! { "filter": shown_filter(selection.filter.source()) },
            &fetched,
        );
        Explanation { winner: fetch.over(nearest.stage()), rejected: Vec::new() }
    });
    let scorer =
        Scorer { text: None, near: Some(Box::new((nearest.path().clone(), near.1.clone()))) };
    let matches =
        Matches::new(Box::new(nearest), Fetcher::new(table, snapshot), None, context, fetched);
    Ok(Selected {
        matches,
        unsorted: selection.sort.clone(),
        is_direct: false,
        scorer,
        explanation,
    })
}

/// Tells `$text` which index gives it its fields and language.
pub fn bind_text(
    filter: &mut Filter,
    table: &Table<Collection>,
    snapshot: &Snapshot,
) -> Result<Option<Arc<text::Query>>> {
    if filter.text().is_none() {
        return Ok(None);
    }
    match sources(table, snapshot).find_map(|source| source.index.text()) {
        Some(index) => filter.bind_text(index),
        None => fail!(code::INDEX_NOT_FOUND, "text index required for $text query"),
    }
}

/// The indexes that queries may use.
fn sources<'a>(
    table: &'a Table<Collection>,
    snapshot: &Snapshot,
) -> impl Iterator<Item = Source<'a>> {
    let collection = table.schema();
    let secondary = collection.indexes().iter().zip(table.indexes());
    let usable = secondary.filter(|(index, stored)| !index.is_hidden && snapshot.can_use(stored));
    let primary = collection.primary.iter().map(|index| Source { index, stored: None });
    primary.chain(usable.map(|(index, stored)| Source { index, stored: Some(stored) }))
}

/// Whether an equality on this path can be looked up.
pub fn is_indexed(table: &Table<Collection>, snapshot: &Snapshot, path: &Path) -> bool {
    sources(table, snapshot).map(|source| source.index).any(|index| {
        let leads = index.columns.first().is_some_and(|it| it.path.as_str() == path.as_str());
        leads && index.partial.is_none() && !index.columns.iter().any(|it| it.kind.is_derived())
    })
}

/// Whether the search for one match is short: an index has at most one entry for the filter's
/// values, or each of its entries for them is a match.
pub fn is_lookup(table: &Table<Collection>, selection: &Selection) -> bool {
    let known = Conjunction::of(selection.filter.root());
    let is_given = |column: &&Column| known.on(column.path.as_str()).any(Predicate::is_equality);
    let is_usable = |index: &&Index| !index.is_hidden && index.partial.is_none();
    let settles = |index: &Index| {
        let given = index.columns.iter().take_while(is_given).count();
        (index.is_unique && given == index.columns.len())
            || (given == known.conditions && selection.sort.is_none())
    };
    selection.hint.is_none() && table.schema().listed_indexes().filter(is_usable).any(settles)
}

impl<'a> Access<'a> {
    fn scans(&mut self) -> &mut [Scan<'a>] {
        match self {
            Self::Nothing | Self::Collection(_) => &mut [],
            Self::Index(scan) => std::slice::from_mut(scan),
            Self::Union(scans) => scans,
        }
    }

    fn open(&self, table: &Table<Collection>, snapshot: &Snapshot, within: Option<&Range>) -> Hits {
        let entries = |scan: &Scan| {
            scan.source.index.note_use();
            Entries::new(scan, table, snapshot, within)
        };
        match self {
            Self::Nothing => Box::new(std::iter::empty()),
            Self::Collection(direction) => {
                let rows = snapshot.scan(table, &Range::all(), *direction);
                Box::new(rows.map(|row| row.map(Hit::Row).map_err(from_store)))
            }
            Self::Index(scan) => match scan.sorted_after {
                Some(ignored @ 1..) => entries(scan).merged(&scan.parts[..ignored]),
                _ => Box::new(entries(scan)),
            },
            Self::Union(scans) => {
                Box::new(scans.iter().map(entries).collect::<Vec<_>>().into_iter().flatten())
            }
        }
    }

    fn stage(&self, filter: Doc, meter: &Meter) -> Stage {
        let filter = shown_filter(filter);
        let scanned = |scan: &Scan| Stage::of_scan(scan, "IXSCAN");
        let joining = |name| Stage::feeding(name, meter);
        let input = match self {
            Self::Nothing => return Stage::new("EOF", Document::default(), meter),
            Self::Collection(direction) => {
                let details = doc! { "filter": filter, "direction": direction_name(*direction) };
                return Stage::new("COLLSCAN", details, meter);
            }
            Self::Index(scan) if scan.source.index.text().is_some() => {
                joining("TEXT_OR").over([scanned(scan)])
            }
            Self::Index(scan) if scan.sorted_after > Some(0) => {
                joining("SORT_MERGE").over([scanned(scan)])
            }
            Self::Index(scan) => scanned(scan),
            Self::Union(scans) => joining("OR").over(scans.iter().map(scanned)),
        };
        Stage::new("FETCH", doc! { "filter": filter }, meter).over([input])
    }
}

impl Scorer {
    pub fn meta(&self, doc: Doc) -> Result<Meta> {
        let nearest = self.near.as_deref().and_then(|(path, near)| near.nearest(doc, path));
        Ok(Meta {
            text_score: self.text.as_ref().map(|query| query.score(doc)).transpose()?,
            distance: nearest.map(|(distance, _)| distance),
            location: nearest.map(|(_, location)| Box::new(location.to_owned())),
        })
    }
}

impl Selected {
    /// The matches in the order asked for, up to the limit.
    pub fn into_rows(self, limit: Option<u64>) -> (Rows, Option<Explanation>) {
        let Self { matches, unsorted, scorer, mut explanation, .. } = self;
        let rows = matches.map(move |row| {
            let row = row?;
            let doc = Doc::trusted(row.data());
            Ok(documents::Row { document: doc.to_owned(), meta: scorer.meta(doc)? })
        });
        let amount = limit.map(|limit| limit.min(i64::MAX as u64) as i64);
        let (rows, name) = match (&unsorted, amount) {
            (Some(sort), _) => (sort.run(Box::new(rows), limit), "SORT"),
            (None, Some(amount)) => (Box::new(rows.take(amount as usize)) as Rows, "LIMIT"),
            (None, None) => return (Box::new(rows), explanation),
        };
        let Some(explained) = &mut explanation else { return (rows, None) };
        let details =
            doc! { "sortPattern": unsorted.as_ref().map(Sort::source), "limitAmount": amount };
        (explained.add_stage(name, details, rows), explanation)
    }

    /// The stored row that comes first in the order asked for.
    pub fn first(mut self) -> Result<Option<store::Row>> {
        let Some(sort) = &self.unsorted else { return self.matches.next().transpose() };
        let (mut best, mut best_key, mut key) = (None, Vec::new(), Vec::new());
        for row in self.matches {
            let row = row?;
            let doc = Doc::trusted(row.data());
            key.clear();
            sort.key(doc, &self.scorer.meta(doc)?, &mut key)?;
            if best.is_none() || key < best_key {
                std::mem::swap(&mut key, &mut best_key);
                best = Some(row);
            }
        }
        Ok(best)
    }
}
