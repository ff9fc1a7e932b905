//! A large sorted set. The tree's leaves hold the only copy of each member and score, and the
//! index says which leaf to search for a member.

use std::ops::Range;

use smallvec::SmallVec;

use super::index::{Index, MemberHash};
use super::leaf::{NO_NODE, NodeId};
use super::record::{Encoded, Records, Scored};
use super::tree::{FIRST_LEAF, Place, Separator, Tree};
use crate::{Kind, Large, Part};

#[derive(Clone)]
pub struct LargeZSet {
    pub(super) tree: Tree,
    /// Absent until the first leaf splits, as it never does in a set of a few long members.
    pub(super) index: Option<Index>,
}

impl LargeZSet {
    /// Takes distinct members, in order.
    pub(super) fn from_sorted(mut items: &[Scored]) -> Self {
        let (mut tree, mut leaf) = (Tree::new(), FIRST_LEAF);
        let mut entries = SmallVec::<[_; 64]>::with_capacity(items.len());
        loop {
            tree.leaf_mut(leaf).fill(items, |hash| entries.push((hash, leaf)));
            let at = tree.leaf(leaf).len();
            tree.count_change(leaf, at as isize);
            let ([.., left], rest @ [right, ..]) = items.split_at(at) else { break };
            leaf = tree.split_leaf(Place { leaf, at }, Separator::between(*left, *right));
            items = rest;
        }
        Self { tree, index: (leaf != FIRST_LEAF).then(|| Index::of(entries.into_iter())) }
    }

    #[inline]
    pub(super) fn score(&self, member: &[u8]) -> Option<f64> {
        Some(self.item_at(self.find(member, MemberHash::of(member))?).score)
    }

    pub(super) fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        let place = self.find(member, MemberHash::of(member))?;
        Some((self.tree.rank(place), self.item_at(place).score))
    }

    pub(super) fn get(&self, rank: usize) -> Scored<'_> {
        self.item_at(self.tree.select(rank))
    }

    /// The ranks from the first item that is not below, to the last that is not above. Both tests
    /// are also put to items that are not in the set, so each must split the whole order in two.
    #[inline]
    pub(super) fn ranks_where(
        &self,
        is_below: impl Fn(Scored) -> bool,
        is_not_above: impl Fn(Scored) -> bool,
    ) -> Range<usize> {
        let place = self.tree.seek(is_below);
        let (start, leaf) = (self.tree.rank(place), self.tree.leaf(place.leaf));
        let passes = |at: usize| is_not_above(leaf.record(at).item());
        // A narrow range mostly ends in the leaf where it starts.
        if place.at < leaf.len() && !passes(leaf.len() - 1) {
            return start..start + leaf.count_before(place.at, is_not_above);
        }
        start..self.tree.rank(self.tree.seek(is_not_above)).max(start)
    }

    /// The records from `rank` onwards, leaf by leaf.
    pub(super) fn runs_from(&self, rank: usize) -> Runs<'_> {
        let place = if rank < self.len() { self.tree.select(rank) } else { END };
        Runs { tree: &self.tree, place }
    }

    pub(super) fn for_each_descending<'a>(
        &'a self,
        ranks: Range<usize>,
        mut visit: impl FnMut(Scored<'a>),
    ) {
        let Some(last) = ranks.clone().next_back() else { return };
        let place = self.tree.select(last);
        let (mut leaf, mut end, mut left) = (self.tree.leaf(place.leaf), place.at + 1, ranks.len());
        loop {
            let run = end.saturating_sub(left)..end;
            left -= run.len();
            leaf.prefetch_records(run.clone());
            run.rev().for_each(|at| visit(leaf.record(at).item()));
            if left == 0 {
                return;
            }
            leaf = self.tree.leaf(leaf.previous);
            end = leaf.len();
        }
    }

    pub(super) fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(Scored<'a>),
    ) -> u64 {
        let Some(index) = &self.index else {
            let leaf = self.tree.leaf(FIRST_LEAF);
            Records(leaf.records(0..leaf.len())).for_each(|record| visit(record.item()));
            return 0;
        };
        index.scan(cursor, count, |hash, id| {
            let leaf = self.tree.leaf(id);
            let tagged = leaf.candidates(hash).map(|at| leaf.record(at).item());
            tagged.filter(|item| MemberHash::of(item.member) == hash).for_each(&mut visit);
        })
    }

    /// See [`ZSetMut::update`](super::ZSetMut::update).
    #[inline]
    pub(super) fn update(
        &mut self,
        member: &[u8],
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) {
        let hash = MemberHash::of(member);
        let old = self.find(member, hash).map(|place| (place, self.item_at(place).score));
        let Some(score) = decide(old.map(|(_, score)| score)) else { return };
        match old {
            Some((_, old_score)) if old_score == score => return,
            Some((place, _)) => self.cut(place.leaf, place.at..place.at + 1),
            None => {}
        }
        self.insert(Scored { score, member }, hash, old.map(|(place, _)| place.leaf));
    }

    pub(super) fn remove(&mut self, member: &[u8]) -> bool {
        let hash = MemberHash::of(member);
        let Some(Place { leaf, at }) = self.find(member, hash) else { return false };
        self.record_move(hash, Some(leaf), None);
        self.cut(leaf, at..at + 1);
        true
    }

    pub(super) fn remove_ranks(&mut self, ranks: Range<usize>) {
        let mut left = ranks.len();
        while left > 0 {
            let Place { leaf, at } = self.tree.select(ranks.start);
            let run = at..self.tree.leaf(leaf).len().min(at + left);
            left -= run.len();
            self.prefetch_neighbours(leaf, run.clone());
            self.reindex(leaf, run.clone(), leaf, None);
            self.cut(leaf, run);
        }
    }

    /// Pops and trims come in series, and the next ones will take the neighbours out of the index.
    /// That is two loads each, so the first is started two members ahead.
    #[inline]
    fn prefetch_neighbours(&self, leaf: NodeId, run: Range<usize>) {
        let (Some(index), leaf) = (&self.index, self.tree.leaf(leaf)) else { return };
        let hash_beyond = |skipped: usize| {
            let at = match run.end < leaf.len() {
                true => Some(run.end + skipped).filter(|&at| at < leaf.len()),
                false => run.start.checked_sub(1 + skipped),
            };
            at.map(|at| MemberHash::of(leaf.record(at).member()))
        };
        hash_beyond(1).into_iter().for_each(|hash| index.prefetch_directory(hash));
        hash_beyond(0).into_iter().for_each(|hash| index.prefetch(hash));
    }

    #[inline]
    fn find(&self, member: &[u8], hash: MemberHash) -> Option<Place> {
        let search = |leaf| Some(Place { leaf, at: self.tree.leaf(leaf).find(member, hash)? });
        match &self.index {
            Some(index) => index.leaves(hash).find_map(search),
            None => search(FIRST_LEAF),
        }
    }

    #[inline]
    fn item_at(&self, place: Place) -> Scored<'_> {
        self.tree.leaf(place.leaf).record(place.at).item()
    }

    /// `former_leaf` is where the index still believes the member to be.
    fn insert(&mut self, item: Scored, hash: MemberHash, former_leaf: Option<NodeId>) {
        let record = Encoded::new(item);
        // An index that a split below creates has never heard of the member.
        let former_leaf = former_leaf.filter(|_| self.index.is_some());
        loop {
            let place = self.tree.seek(|other| other <= item);
            let leaf = self.tree.leaf_mut(place.leaf);
            if leaf.has_room_for(&record) {
                leaf.insert(place.at, &record, hash);
                self.tree.count_change(place.leaf, 1);
                return self.record_move(hash, former_leaf, Some(place.leaf));
            }
            self.split(place, item);
        }
    }

    /// Makes room for an item that belongs at `place`.
    #[cold]
    fn split(&mut self, place: Place, item: Scored) {
        let leaf = self.tree.leaf(place.leaf);
        self.index.get_or_insert_with(|| {
            let records = Records(leaf.records(0..leaf.len()));
            Index::of(records.map(|record| (MemberHash::of(record.member()), place.leaf)))
        });
        // Sets often grow at one end. Halving there would leave every leaf half empty.
        let is_at_end = (place.at == 0 && leaf.previous == NO_NODE)
            || (place.at == leaf.len() && leaf.next == NO_NODE);
        let at = if is_at_end || leaf.len() == 1 { place.at } else { leaf.len() / 2 };
        let left = if at == 0 { item } else { leaf.record(at - 1).item() };
        let right = if at == leaf.len() { item } else { leaf.record(at).item() };
        let (moved, floor) = (0..leaf.len() - at, Separator::between(left, right));
        let new_leaf = self.tree.split_leaf(Place { at, ..place }, floor);
        self.reindex(new_leaf, moved, place.leaf, Some(new_leaf));
    }

    /// Takes items out of the tree only.
    fn cut(&mut self, leaf: NodeId, run: Range<usize>) {
        self.tree.count_change(leaf, -(run.len() as isize));
        self.tree.leaf_mut(leaf).remove(run);
        if let Some((from, to, moved)) = self.tree.tidy_leaf(leaf) {
            self.reindex(to, moved, from, Some(to));
        }
    }

    /// Records a move of the members that `leaf` has at `run`.
    fn reindex(&mut self, leaf: NodeId, run: Range<usize>, from: NodeId, to: Option<NodeId>) {
        let Some(index) = &mut self.index else { return };
        let mut hashes = SmallVec::<[MemberHash; 64]>::new();
        for record in Records(self.tree.leaf(leaf).records(run)) {
            hashes.push(MemberHash::of(record.member()));
        }
        // Hashing a run first lets the cache misses in the index overlap.
        if hashes.len() > 1 {
            hashes.iter().for_each(|&hash| index.prefetch(hash));
        }
        hashes.iter().for_each(|&hash| index.record_move(hash, Some(from), to));
    }

    #[inline]
    fn record_move(&mut self, hash: MemberHash, from: Option<NodeId>, to: Option<NodeId>) {
        if let Some(index) = &mut self.index {
            index.record_move(hash, from, to);
        }
    }
}

impl Large for LargeZSet {
    const KIND: Kind = Kind::SortedSet;

    #[inline]
    fn len(&self) -> usize {
        self.tree.len()
    }

    fn heap_bytes(&self) -> usize {
        self.tree.heap_bytes() + self.index.as_ref().map_or(0, Index::heap_bytes)
    }

    fn compact(&mut self, cursor: usize) -> Option<usize> {
        const STEP: usize = 64;
        const IN_INDEX: usize = 1 << (usize::BITS - 1);
        if cursor >= IN_INDEX {
            return self.index.as_mut()?.compact(cursor - IN_INDEX).map(|next| next + IN_INDEX);
        }
        let end = self.tree.id_limit().min(cursor + STEP);
        (cursor..end).for_each(|id| self.tree.compact_node(id as NodeId));
        if end < self.tree.id_limit() { Some(end) } else { self.index.as_ref().map(|_| IN_INDEX) }
    }

    #[inline(always)]
    fn prefetch<'a>(&self, part: Part<'a>, stage: u8) -> Part<'a> {
        super::prefetch::advance(self, part, stage).unwrap_or(Part::Nothing)
    }
}

const END: Place = Place { leaf: NO_NODE, at: 0 };

#[derive(Clone)]
pub(super) struct Runs<'a> {
    tree: &'a Tree,
    place: Place,
}

impl<'a> Runs<'a> {
    /// The next run, of at most `wanted` records.
    pub fn next(&mut self, wanted: usize) -> Option<Records<'a>> {
        if self.place.leaf == NO_NODE {
            return None;
        }
        let leaf = self.tree.leaf(self.place.leaf);
        let run = self.place.at..leaf.len().min(self.place.at + wanted);
        leaf.prefetch_records(run.clone());
        if wanted > run.len() && leaf.next != NO_NODE {
            self.tree.leaf(leaf.next).prefetch_directory();
        }
        self.place = Place { leaf: leaf.next, at: 0 };
        Some(Records(leaf.records(run)))
    }
}
