//! Sorted sets. Every query first turns its bounds into ranks, and then works on those, so that
//! counting, listing and removing are the same for scores, members and positions.

mod arena;
mod index;
mod large;
mod leaf;
mod packed;
mod prefetch;
mod range;
mod record;
mod tree;

use std::ops::Range;

use fastrand::Rng;

pub use large::LargeZSet;
use large::Runs;
use packed::Packed;
pub use prefetch::Way;
pub use range::{End, Interval, Lex};
use record::Records;
pub use record::Scored;

use crate::packing::Packing;
use crate::{Collection, Form, Large, PREFETCH_BATCH, Part, Population, Stored, StoredMut};

/// A sorted set in either form.
#[derive(Clone, Copy)]
pub struct ZSet<'a>(Stored<'a, LargeZSet>);

pub struct ZSetMut<'a>(StoredMut<'a, LargeZSet>);

/// How far Redis keeps a set packed: `zset-max-listpack-entries` and `-value`.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub entries: usize,
    pub member_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { entries: 128, member_bytes: 64 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

impl Collection for LargeZSet {
    type Ref<'a> = ZSet<'a>;
    type Mut<'a> = ZSetMut<'a>;

    #[inline]
    fn view(stored: Stored<'_, Self>) -> ZSet<'_> {
        ZSet(stored)
    }

    #[inline]
    fn view_mut(stored: StoredMut<'_, Self>) -> ZSetMut<'_> {
        ZSetMut(stored)
    }

    fn encoding(stored: Stored<'_, Self>) -> &'static str {
        if ZSet(stored).is_listpack() { "listpack" } else { "skiplist" }
    }
}

/// The empty set, which is what a missing key stands for.
impl Default for ZSet<'_> {
    fn default() -> Self {
        Self(Stored::Packed(&[]))
    }
}

impl<'a> ZSet<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            Stored::Packed(bytes) => Packed::new(bytes).len,
            Stored::Large(large) => large.len(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Whether Redis would have it packed.
    #[inline]
    pub fn is_listpack(self) -> bool {
        matches!(self.0, Stored::Packed(bytes) if Packed::new(bytes).packing == Packing::Plain)
    }

    /// Loads what looking up to [`PREFETCH_BATCH`] members will read, so that their cache misses overlap.
    pub fn prefetch(self, members: &[&[u8]]) {
        let Stored::Large(large) = self.0 else { return };
        let mut parts = [Part::Nothing; PREFETCH_BATCH];
        let parts = &mut parts[..members.len().min(PREFETCH_BATCH)];
        // A lone member has nothing to overlap with, and a lone leaf has come with the key.
        if parts.len() < 2 || large.index.is_none() {
            return;
        }
        parts.iter_mut().zip(members).for_each(|(part, member)| *part = Part::Member(member));
        for stage in 0..Part::STAGES as u8 - 1 {
            parts.iter_mut().for_each(|part| *part = large.prefetch(*part, stage));
        }
    }

    #[inline]
    pub fn score(self, member: &[u8]) -> Option<f64> {
        match self.0 {
            Stored::Packed(bytes) => Packed::new(bytes).find(member).map(|found| found.score),
            Stored::Large(large) => large.score(member),
        }
    }

    /// The member's rank from the lowest, and its score.
    #[inline]
    pub fn rank(self, member: &[u8]) -> Option<(usize, f64)> {
        match self.0 {
            Stored::Packed(bytes) => Packed::new(bytes).find(member).map(|it| (it.rank, it.score)),
            Stored::Large(large) => large.rank(member),
        }
    }

    pub fn get(self, rank: usize) -> Option<Scored<'a>> {
        self.range(rank..rank.saturating_add(1)).next()
    }

    pub fn iter(self) -> Iter<'a> {
        self.range(0..self.len())
    }

    /// The items with those of these ranks that exist, in ascending order.
    #[inline]
    pub fn range(self, ranks: Range<usize>) -> Iter<'a> {
        let ranks = self.clamp(ranks);
        let (run, later) = match self.0 {
            _ if ranks.is_empty() => (Records::default(), None),
            Stored::Packed(bytes) => (Packed::new(bytes).records_from(ranks.start), None),
            Stored::Large(large) => (Records::default(), Some(large.runs_from(ranks.start))),
        };
        Iter { left: ranks.len(), run, later }
    }

    #[inline]
    pub fn for_each(self, ranks: Range<usize>, order: Order, visit: impl FnMut(Scored<'a>)) {
        let ranks = self.clamp(ranks);
        match (order, self.0) {
            (Order::Ascending, _) => self.range(ranks).for_each(visit),
            (_, Stored::Packed(bytes)) => Packed::new(bytes).for_each_descending(ranks, visit),
            (_, Stored::Large(large)) => large.for_each_descending(ranks, visit),
        }
    }

    pub fn ranks_of_scores(self, scores: Interval<f64>) -> Range<usize> {
        self.ranks_where(|item| scores.starts_after(item.score), |item| scores.reaches(item.score))
    }

    /// As in Redis, the answer means something only if the members are in order among themselves,
    /// as they are when all scores are equal.
    pub fn ranks_of_members(self, members: Interval<Lex>) -> Range<usize> {
        let is_below = |item: Scored| members.starts_after(Lex::Member(item.member));
        let is_not_above = |item: Scored| members.reaches(Lex::Member(item.member));
        let large = match self.0 {
            Stored::Large(large) if !large.is_empty() => large,
            _ => return self.ranks_where(is_below, is_not_above),
        };
        let score = large.get(0).score;
        if score == large.get(large.len() - 1).score {
            // The tree may still have separators from a time when there were other scores.
            return self.ranks_where(
                |item| item.score < score || (item.score == score && is_below(item)),
                |item| item.score < score || (item.score == score && is_not_above(item)),
            );
        }
        let start = bisect(0..large.len(), |rank| is_below(large.get(rank)));
        start..bisect(start..large.len(), |rank| is_not_above(large.get(rank)))
    }

    /// Visits about `count` items and returns the next cursor, which is 0 at the end. From 0 to the end,
    /// every member that stays in the set is visited. A packed set is visited whole.
    pub fn scan(self, cursor: u64, count: usize, visit: impl FnMut(Scored<'a>)) -> u64 {
        match self.0 {
            Stored::Large(large) => large.scan(cursor, count, visit),
            Stored::Packed(_) => {
                self.iter().for_each(visit);
                0
            }
        }
    }

    /// From the first item that is not below, to the last that is not above.
    #[inline]
    fn ranks_where(
        self,
        is_below: impl Fn(Scored) -> bool,
        is_not_above: impl Fn(Scored) -> bool,
    ) -> Range<usize> {
        match self.0 {
            Stored::Packed(bytes) => Packed::new(bytes).ranks_where(is_below, is_not_above),
            Stored::Large(large) => large.ranks_where(is_below, is_not_above),
        }
    }

    #[inline]
    fn clamp(self, ranks: Range<usize>) -> Range<usize> {
        let end = ranks.end.min(self.len());
        ranks.start.min(end)..end
    }
}

impl<'a> Population for ZSet<'a> {
    type Item = Scored<'a>;

    fn size(self) -> usize {
        self.len()
    }

    fn items(self) -> impl Iterator<Item = Scored<'a>> {
        self.iter()
    }

    fn draw(self, rng: &mut Rng) -> Option<Scored<'a>> {
        match self.0 {
            Stored::Large(large) => rng.choice(0..large.len()).map(|rank| large.get(rank)),
            Stored::Packed(_) => None,
        }
    }

    fn identity<'i>(item: &'i Scored<'a>) -> &'i [u8] {
        item.member
    }
}

impl ZSetMut<'_> {
    #[inline]
    pub fn view(&self) -> ZSet<'_> {
        ZSet(self.0.get())
    }

    /// Shows `decide` the member's present score, and stores the one it returns, if any. That must
    /// not be NaN.
    #[inline]
    pub fn update(
        &mut self,
        member: &[u8],
        limits: Limits,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) {
        let mut bytes = match self.0.form() {
            Form::Large(large) => return large.update(member, decide),
            Form::Packed(bytes) => bytes,
        };
        let set = Packed::new(&bytes);
        let found = set.find(member);
        let Some(score) = decide(found.as_ref().map(|found| found.score)) else { return };
        let item = Scored { score, member };
        match found {
            Some(old) if old.score == score => {}
            Some(old) => packed::rescore(&mut bytes, old, item),
            None => {
                let is_plain =
                    || member.len() <= limits.member_bytes && set.packing == Packing::Plain;
                let size = || bytes.len() + member.len();
                match Packing::choose(set.len + 1, limits.entries, is_plain, size) {
                    Some(packing) => packed::insert(&mut bytes, item, packing),
                    None => self.unpack(Some(item)),
                }
            }
        }
    }

    /// Takes the large form now if a command brings more members than the packed form may hold.
    #[inline]
    pub fn expect_members(&mut self, count: usize, limits: Limits) {
        if count > limits.entries && self.view().is_listpack() {
            self.unpack(None);
        }
    }

    /// Replaces the contents. The members must be distinct; their order does not matter.
    pub fn assign(&mut self, items: &mut [Scored], limits: Limits) {
        // They mostly come in a few sorted runs, which this sort only merges.
        items.sort();
        let are_short = || items.iter().all(|item| item.member.len() <= limits.member_bytes);
        let bytes = || items.iter().map(|item| item.member.len()).sum();
        match Packing::choose(items.len(), limits.entries, are_short, bytes) {
            Some(packing) => packed::fill(&mut self.0.emptied(), items, packing),
            None => self.0.set_large(LargeZSet::from_sorted(items)),
        }
    }

    pub fn remove(&mut self, member: &[u8]) -> bool {
        match self.0.form() {
            Form::Large(large) => large.remove(member),
            Form::Packed(mut bytes) => {
                let found = Packed::new(&bytes).find(member);
                found.map(|found| packed::remove(&mut bytes, found)).is_some()
            }
        }
    }

    /// Returns how many members that was.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) -> usize {
        let ranks = self.view().clamp(ranks);
        let count = ranks.len();
        if count == self.view().len() {
            self.0.set_packed(&[]);
        } else if count > 0 {
            match self.0.form() {
                Form::Large(large) => large.remove_ranks(ranks),
                Form::Packed(mut bytes) => packed::remove_ranks(&mut bytes, ranks),
            }
        }
        count
    }

    #[cold]
    fn unpack(&mut self, addition: Option<Scored>) {
        let mut items = Vec::from_iter(self.view().iter());
        if let Some(addition) = addition {
            items.insert(items.partition_point(|item| *item < addition), addition);
        }
        let large = LargeZSet::from_sorted(&items);
        self.0.set_large(large);
    }
}

#[derive(Clone)]
pub struct Iter<'a> {
    left: usize,
    run: Records<'a>,
    later: Option<Runs<'a>>,
}

impl<'a> Iterator for Iter<'a> {
    type Item = Scored<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Scored<'a>> {
        if self.left == 0 {
            return None;
        }
        if self.run.0.is_empty() {
            self.run = self.later.as_mut()?.next(self.left)?;
        }
        self.left -= 1;
        Some(self.run.next()?.item())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Iter<'_> {}

/// The first number in the range that is not before, or its end.
fn bisect(mut range: Range<usize>, is_before: impl Fn(usize) -> bool) -> usize {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if is_before(middle) { middle + 1..range.end } else { range.start..middle };
    }
    range.start
}
