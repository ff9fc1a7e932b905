//! Chooses among the indexes that could serve a query.
//!
//! There are no statistics to go stale, and no plan cache. Where the shape of the query does not
//! settle it, the candidates race over their first entries: the one that runs out first is the
//! narrowest for these very values.

use documents::filter::Node;
use documents::{Result, code, fail};
use store::key::Direction;
use store::{Snapshot, Table};

use super::entries::Entries;
use super::predicate::Conjunction;
use super::scan::{Question, Scan, Source};
use super::{Hint, Selection, sources};
use crate::collection::Collection;

/// A race stops after so many entries of each candidate, or a few times the query's limit.
const MAX_RACE: u64 = 1000;
const RACE_PER_RESULT: u64 = 32;

pub enum Access<'a> {
    Nothing,
    Collection(Direction),
    Index(Scan<'a>),
    /// One scan for each branch of an `$or`.
    Union(Vec<Scan<'a>>),
}

pub struct Planner<'a> {
    pub table: &'a Table<Collection>,
    pub snapshot: &'a Snapshot,
    pub selection: &'a Selection,
    pub rejected: Vec<Scan<'a>>,
}

impl<'a> Planner<'a> {
    pub fn choose(&mut self, question: &Question<'a, '_>) -> Result<Access<'a>> {
        match &self.selection.hint {
            Hint::None => {}
            _ if question.text.is_some() => {
                fail!(code::BAD_VALUE, "text and hint not allowed in same query")
            }
            Hint::Natural(direction) => return Ok(Access::Collection(*direction)),
            hint => return self.hinted(question, hint).map(Access::Index),
        }
        if question.known.is_never_true {
            return Ok(Access::Nothing);
        }
        match self.indexed(question) {
            Some(access) => Ok(access),
            None if question.text.is_some() => fail!(
                code::NO_QUERY_EXECUTION_PLANS,
                "$text needs an equality on each field before the text in its index, and an index for every branch of an $or"
            ),
            None => Ok(Access::Collection(Direction::Forward)),
        }
    }

    fn hinted(&mut self, question: &Question<'a, '_>, hint: &Hint) -> Result<Scan<'a>> {
        let mut named =
            sources(self.table, self.snapshot).filter(|source| hint.names(source.index));
        let source: Source = match (named.next(), named.next()) {
            (Some(source), None) => source,
            (None, _) => {
                fail!(code::BAD_VALUE, "hint provided does not correspond to an existing index")
            }
            (Some(_), Some(_)) => fail!(
                code::INDEX_NOT_FOUND,
                "Hint matched multiple indexes, must hint by index name"
            ),
        };
        match self.best(question.scans(source, true).into_vec()) {
            Some(scan) => Ok(scan),
            None if source.index.text().is_some() => {
                fail!(code::BAD_VALUE, "a text index serves only $text")
            }
            None => fail!(
                code::NO_QUERY_EXECUTION_PLANS,
                "the hinted wildcard index cannot answer this query"
            ),
        }
    }

    fn indexed(&mut self, question: &Question<'a, '_>) -> Option<Access<'a>> {
        let mut scans = Vec::new();
        for source in sources(self.table, self.snapshot) {
            if question.known.has_text == source.index.text().is_some() {
                let is_useful = |scan: &Scan| narrows(scan) || scan.sorted_after.is_some();
                scans.extend(question.scans(source, false).into_iter().filter(is_useful));
            }
        }
        if !scans.iter().any(narrows) && !question.known.has_text {
            let mut unions = question.known.alternatives.iter();
            if let Some(scans) = unions.find_map(|branches| self.union(question, branches)) {
                return Some(Access::Union(scans));
            }
        }
        self.best(scans).map(Access::Index)
    }

    fn union(&mut self, whole: &Question<'a, '_>, branches: &'a [Node]) -> Option<Vec<Scan<'a>>> {
        let mut scans = Vec::new();
        for branch in branches {
            let known = Conjunction::of(branch);
            match self.indexed(&Question {
                filter: whole.filter,
                known: &known,
                text: whole.text,
                sort: None,
            })? {
                Access::Index(scan) => scans.push(scan),
                Access::Union(inner) => scans.extend(inner),
                Access::Nothing | Access::Collection(_) => return None,
            }
        }
        Some(scans)
    }

    fn best(&mut self, mut scans: Vec<Scan<'a>>) -> Option<Scan<'a>> {
        if scans.len() <= 1 {
            return scans.pop();
        }
        // With a limit, an index in the right order stops early, however much it could read.
        let stops_early = self.selection.limit.is_some();
        scans.sort_by_key(|scan| {
            let is_sorted = scan.sorted_after.is_some();
            let equalities = scan.equalities();
            let merit = (
                scan.finds_at_most_one(),
                is_sorted && stops_early,
                equalities,
                is_sorted,
                scan.narrowed_parts(),
            );
            (std::cmp::Reverse(merit), scan.parts.len())
        });
        let (first, others) = scans.split_first()?;
        // An index that is in order and uses every field that another does cannot be beaten.
        let is_settled =
            first.finds_at_most_one() || others.iter().all(|other| first.outdoes(other));
        let winner = if is_settled { 0 } else { self.race(&scans) };
        let scan = scans.remove(winner);
        if self.selection.is_explained {
            self.rejected.append(&mut scans);
        }
        Some(scan)
    }

    fn race(&self, scans: &[Scan]) -> usize {
        let length = self
            .selection
            .limit
            .map_or(MAX_RACE, |it| it.saturating_mul(RACE_PER_RESULT).min(MAX_RACE));
        let mut runners: Vec<_> =
            scans.iter().map(|scan| Entries::new(scan, self.table, self.snapshot, None)).collect();
        (0..=length)
            .find_map(|_| runners.iter_mut().position(|runner| runner.next().is_none()))
            .unwrap_or(0)
    }
}

/// A partial index is narrower than its collection even when it is read whole.
fn narrows(scan: &Scan) -> bool {
    let index = scan.source.index;
    scan.is_bounded()
        || (index.is_sparse && index.columns.len() == 1)
        || (index.partial.is_some() && scan.narrowed_parts() > 0)
}
