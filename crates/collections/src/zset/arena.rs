//! Nodes under small ids that stay the same for as long as the node lives.

use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use super::leaf::{NO_NODE, NodeId};

const LIVE: &str = "an id in use names a node";

#[derive(Clone)]
pub(super) struct Arena<T> {
    /// A set of a few long members has one leaf, and reaches it with a cache miss less this way.
    nodes: SmallVec<[Option<T>; 1]>,
    free: Vec<NodeId>,
}

impl<T> Default for Arena<T> {
    fn default() -> Self {
        Self { nodes: SmallVec::new(), free: Vec::new() }
    }
}

impl<T> Arena<T> {
    pub fn len(&self) -> usize {
        self.nodes.len() - self.free.len()
    }

    pub fn id_limit(&self) -> usize {
        self.nodes.len()
    }

    pub fn add(&mut self, node: T) -> NodeId {
        if let Some(id) = self.free.pop() {
            self.nodes[id as usize] = Some(node);
            return id;
        }
        assert!(self.nodes.len() < NO_NODE as usize, "memory runs out before ids do");
        self.nodes.push(Some(node));
        (self.nodes.len() - 1) as NodeId
    }

    pub fn remove(&mut self, id: NodeId) -> T {
        self.free.push(id);
        self.nodes[id as usize].take().expect(LIVE)
    }

    #[inline]
    pub fn prefetch(&self, id: NodeId) {
        crate::prefetch(self.nodes.as_ptr().wrapping_add(id as usize));
    }

    #[inline]
    pub fn get(&self, id: NodeId) -> Option<&T> {
        self.nodes.get(id as usize)?.as_ref()
    }

    pub fn get_mut(&mut self, id: NodeId) -> Option<&mut T> {
        self.nodes.get_mut(id as usize)?.as_mut()
    }

    pub fn pair_mut(&mut self, first: NodeId, second: NodeId) -> (&mut T, &mut T) {
        let [first, second] =
            self.nodes.get_disjoint_mut([first as usize, second as usize]).expect(LIVE);
        (first.as_mut().expect(LIVE), second.as_mut().expect(LIVE))
    }

    /// Without what the nodes own.
    pub fn heap_bytes(&self) -> usize {
        self.nodes.capacity() * size_of::<Option<T>>() + self.free.capacity() * size_of::<NodeId>()
    }
}

impl<T> Index<NodeId> for Arena<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: NodeId) -> &T {
        self.nodes[id as usize].as_ref().expect(LIVE)
    }
}

impl<T> IndexMut<NodeId> for Arena<T> {
    #[inline]
    fn index_mut(&mut self, id: NodeId) -> &mut T {
        self.get_mut(id).expect(LIVE)
    }
}
