//! A B+ tree of items whose branches count the items below them, so that ranks cost a descent.
//!
//! Leaves are named by stable ids and know their parents. The member index can therefore point
//! straight at a leaf, and a rank is found by climbing, with no comparison of scores.

use std::mem;
use std::ops::Range;

use super::arena::Arena;
use super::leaf::{Leaf, NO_NODE, NodeId};
use super::record::Scored;
use crate::{Blob, Boxed};

const MAX_CHILDREN: usize = 32;
/// The root of a tree that has never split.
pub(super) const FIRST_LEAF: NodeId = 0;

/// Invariants: only a root leaf is empty; a root branch has at least two children.
#[derive(Clone)]
pub(super) struct Tree {
    leaves: Arena<Boxed<Leaf>>,
    branches: Arena<Branch>,
    root: NodeId,
    /// Levels of branches above the leaves. A leaf is at level 0.
    height: u32,
    len: usize,
}

/// A position in a leaf, which may be its end.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub leaf: NodeId,
    pub at: usize,
}

#[derive(Clone)]
struct Branch {
    parent: NodeId,
    children: Vec<Child>,
}

#[derive(Clone)]
struct Child {
    /// Meaningless for a branch's first child, whose floor is the branch's own.
    floor: Separator,
    items: usize,
    id: NodeId,
}

/// Sorts after every item on its left, and not after any on its right.
#[derive(Clone, Default)]
pub(super) struct Separator {
    score: f64,
    prefix: Blob,
}

impl Separator {
    /// The shortest that will do. Between different scores, it allocates nothing.
    pub fn between(left: Scored, right: Scored) -> Self {
        if left.score != right.score {
            return Self { score: right.score, prefix: Blob::default() };
        }
        let shared = left.member.iter().zip(right.member).take_while(|(a, b)| a == b).count();
        Self { score: right.score, prefix: Blob::from(&right.member[..=shared]) }
    }

    #[inline]
    fn item(&self) -> Scored<'_> {
        Scored { score: self.score, member: &self.prefix }
    }
}

impl Branch {
    #[inline]
    fn position(&self, id: NodeId) -> usize {
        self.children.iter().position(|child| child.id == id).expect("a parent lists its child")
    }

    #[inline]
    fn child_towards(&self, is_before: impl Fn(Scored) -> bool) -> usize {
        self.children[1..].partition_point(|child| is_before(child.floor.item()))
    }
}

impl Tree {
    pub fn new() -> Self {
        let mut leaves = Arena::default();
        let root = leaves.add(Boxed::new(Leaf::new()));
        Self { leaves, branches: Arena::default(), root, height: 0, len: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn leaf(&self, id: NodeId) -> &Leaf {
        &self.leaves[id]
    }

    /// For an id that may have gone out of use.
    #[inline]
    pub fn leaf_if_any(&self, id: NodeId) -> Option<&Leaf> {
        self.leaves.get(id).map(|leaf| &**leaf)
    }

    #[inline]
    pub fn prefetch_link_to(&self, leaf: NodeId) {
        self.leaves.prefetch(leaf);
    }

    /// A change in the number of its items must be reported to [`Tree::count_change`].
    #[inline]
    pub fn leaf_mut(&mut self, id: NodeId) -> &mut Leaf {
        &mut self.leaves[id]
    }

    /// The place just after the items that satisfy `is_before`, which must be the first ones.
    #[inline]
    pub fn seek(&self, is_before: impl Fn(Scored) -> bool) -> Place {
        let id = self.leaf_towards(&is_before);
        let leaf = self.leaf(id);
        leaf.prefetch_directory();
        leaf.prefetch_records(0..leaf.len());
        Place { leaf: id, at: leaf.count_before(0, is_before) }
    }

    /// The leaf of [`Tree::seek`], found without reading it.
    #[inline]
    pub fn leaf_towards(&self, is_before: impl Fn(Scored) -> bool) -> NodeId {
        let mut id = self.root;
        for _ in 0..self.height {
            let branch = &self.branches[id];
            id = branch.children[branch.child_towards(&is_before)].id;
        }
        id
    }

    /// The place of the item with this rank, which must exist.
    pub fn select(&self, rank: usize) -> Place {
        let place = self.place_of(rank);
        self.leaf(place.leaf).prefetch_directory();
        place
    }

    /// The same, without a look at the leaf.
    #[inline]
    pub fn place_of(&self, rank: usize) -> Place {
        // Pops and top ranks are at either end, so the count is from the nearer one.
        let from_back = rank > self.len / 2;
        let (mut id, mut items) = (self.root, self.len);
        let mut passing = if from_back { self.len - 1 - rank } else { rank };
        for _ in 0..self.height {
            let mut children = self.branches[id].children.iter();
            let holds = |child: &&Child| match passing.checked_sub(child.items) {
                Some(rest) => {
                    passing = rest;
                    false
                }
                None => true,
            };
            let child = if from_back { children.rfind(holds) } else { children.find(holds) };
            Child { id, items, .. } = *child.expect("the rank exists");
        }
        Place { leaf: id, at: if from_back { items - 1 - passing } else { passing } }
    }

    pub fn rank(&self, place: Place) -> usize {
        let (mut id, mut parent, mut rank) = (place.leaf, self.leaf(place.leaf).parent, place.at);
        while parent != NO_NODE {
            let branch = &self.branches[parent];
            let earlier = branch.children.iter().take_while(|child| child.id != id);
            rank += earlier.map(|child| child.items).sum::<usize>();
            (id, parent) = (parent, branch.parent);
        }
        rank
    }

    pub fn count_change(&mut self, leaf: NodeId, change: isize) {
        self.len = self.len.wrapping_add_signed(change);
        let (mut id, mut parent) = (leaf, self.leaf(leaf).parent);
        while parent != NO_NODE {
            let branch = &mut self.branches[parent];
            let at = branch.position(id);
            branch.children[at].items = branch.children[at].items.wrapping_add_signed(change);
            (id, parent) = (parent, branch.parent);
        }
    }

    /// Moves the items from `place` onwards to a new leaf, and returns that.
    pub fn split_leaf(&mut self, place: Place, floor: Separator) -> NodeId {
        let left = self.leaf_mut(place.leaf);
        let mut right = Leaf::new();
        right.take_tail(left, place.at);
        let (items, next) = (right.len(), left.next);
        let id = self.leaves.add(Boxed::new(right));
        self.link(place.leaf, id);
        self.link(id, next);
        self.add_sibling(0, place.leaf, Child { floor, items, id });
        id
    }

    /// To be called after removing items from a leaf. If it is merged with a neighbour, returns
    /// the leaf that is gone, the leaf that took its items, and where they now are in that.
    pub fn tidy_leaf(&mut self, id: NodeId) -> Option<(NodeId, NodeId, Range<usize>)> {
        let leaf = self.leaf(id);
        let parent = leaf.parent;
        if parent == NO_NODE || !leaf.is_sparse() {
            return None;
        }
        let branch = &self.branches[parent];
        let at = branch.position(id);
        if leaf.len() == 0 {
            self.drop_child(0, parent, at);
            return None;
        }
        let can_merge = |left, right| self.leaf(left).can_merge_with(self.leaf(right));
        let right_at = mergeable_pair(&branch.children, at, can_merge)?;
        let (left, right) = (branch.children[right_at - 1].id, branch.children[right_at].id);
        let (left_leaf, right_leaf) = self.leaves.pair_mut(left, right);
        let moved = left_leaf.len()..left_leaf.len() + right_leaf.len();
        left_leaf.take_tail(right_leaf, 0);
        self.drop_child(0, parent, right_at);
        Some((right, left, moved))
    }

    /// Judges the leaves by a sample of them.
    pub fn heap_bytes(&self) -> usize {
        const SAMPLES: usize = 16;
        let samples = if self.len == 0 { 0 } else { SAMPLES };
        let sampled = (0..samples).map(|nth| self.leaf(self.select(self.len / SAMPLES * nth).leaf));
        let bytes_per_item = |leaf: &Leaf| leaf.heap_bytes() as f64 / leaf.len() as f64;
        let leaves = sampled.map(bytes_per_item).sum::<f64>() / SAMPLES as f64 * self.len as f64;
        let branches = self.branches.len() * MAX_CHILDREN * size_of::<Child>();
        leaves as usize + branches + self.leaves.heap_bytes() + self.branches.heap_bytes()
    }

    /// The leaves and branches are numbered from 0 up to this.
    pub fn id_limit(&self) -> usize {
        self.leaves.id_limit().max(self.branches.id_limit())
    }

    pub fn compact_node(&mut self, id: NodeId) {
        if let Some(leaf) = self.leaves.get_mut(id) {
            Boxed::compact(leaf);
            Leaf::compact(leaf);
        }
        for child in self.branches.get_mut(id).into_iter().flat_map(|branch| &mut branch.children) {
            child.floor.prefix.compact();
        }
    }

    fn parent_mut(&mut self, level: u32, id: NodeId) -> &mut NodeId {
        if level == 0 { &mut self.leaves[id].parent } else { &mut self.branches[id].parent }
    }

    fn link(&mut self, left: NodeId, right: NodeId) {
        if left != NO_NODE {
            self.leaves[left].next = right;
        }
        if right != NO_NODE {
            self.leaves[right].previous = left;
        }
    }

    /// Appends nodes of `level` to a branch.
    fn adopt(&mut self, level: u32, parent: NodeId, children: impl IntoIterator<Item = Child>) {
        for child in children {
            *self.parent_mut(level, child.id) = parent;
            self.branches[parent].children.push(child);
        }
    }

    fn add_branch(&mut self) -> NodeId {
        self.branches.add(Branch { parent: NO_NODE, children: Vec::new() })
    }

    /// Enters a node that was split off from `left`.
    fn add_sibling(&mut self, level: u32, left: NodeId, right: Child) {
        if level == self.height {
            self.root = self.add_branch();
            self.height += 1;
            let only = Child { floor: Separator::default(), items: self.len, id: left };
            self.adopt(level, self.root, [only]);
        }
        let parent = *self.parent_mut(level, left);
        *self.parent_mut(level, right.id) = parent;
        let branch = &mut self.branches[parent];
        let at = branch.position(left);
        branch.children[at].items -= right.items;
        branch.children.insert(at + 1, right);
        if branch.children.len() == MAX_CHILDREN {
            let mut upper = branch.children.split_off(MAX_CHILDREN / 2);
            let floor = mem::take(&mut upper[0].floor);
            let items = upper.iter().map(|child| child.items).sum();
            let id = self.add_branch();
            self.adopt(level, id, upper);
            self.add_sibling(level + 1, parent, Child { floor, items, id });
        }
    }

    /// Frees a node of `level` that is empty, or whose contents went to its left sibling.
    fn drop_child(&mut self, level: u32, parent: NodeId, at: usize) {
        let siblings = &mut self.branches[parent].children;
        let child = siblings.remove(at);
        if at > 0 {
            siblings[at - 1].items += child.items;
        }
        if level == 0 {
            let leaf = self.leaves.remove(child.id);
            self.link(leaf.previous, leaf.next);
        } else {
            self.branches.remove(child.id);
        }
        self.tidy_branch(level + 1, parent);
    }

    fn tidy_branch(&mut self, level: u32, id: NodeId) {
        let Branch { parent, ref children } = self.branches[id];
        if parent == NO_NODE {
            return self.lower_root();
        }
        if children.len() >= MAX_CHILDREN / 4 {
            return;
        }
        let at = self.branches[parent].position(id);
        if children.is_empty() {
            return self.drop_child(level, parent, at);
        }
        let width = |id| self.branches[id].children.len();
        let can_merge = |left, right| width(left) + width(right) <= MAX_CHILDREN * 3 / 4;
        let Some(right_at) = mergeable_pair(&self.branches[parent].children, at, can_merge) else {
            return;
        };
        let siblings = &mut self.branches[parent].children;
        let (left, right) = (siblings[right_at - 1].id, siblings[right_at].id);
        let floor = mem::take(&mut siblings[right_at].floor);
        let mut moved = mem::take(&mut self.branches[right].children);
        moved[0].floor = floor;
        self.adopt(level - 1, left, moved);
        self.drop_child(level, parent, right_at);
    }

    fn lower_root(&mut self) {
        while self.height > 0 && self.branches[self.root].children.len() == 1 {
            self.root = self.branches.remove(self.root).children[0].id;
            self.height -= 1;
            *self.parent_mut(self.height, self.root) = NO_NODE;
        }
    }
}

/// Finds a neighbour for the child at `at`, and returns the position of the right one of the two.
fn mergeable_pair(
    children: &[Child],
    at: usize,
    can_merge: impl Fn(NodeId, NodeId) -> bool,
) -> Option<usize> {
    (at.max(1)..children.len().min(at + 2))
        .find(|&right| can_merge(children[right - 1].id, children[right].id))
}
