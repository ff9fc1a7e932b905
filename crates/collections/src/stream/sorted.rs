//! An ordered map that is a plain vector while it is small.
//!
//! Most streams have a few groups, consumers and pending messages. A B-tree's first node has room
//! for eleven of each, and cannot be loaded ahead without being read.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::mem;

use either::Either;

use crate::prefetch;

const MOST_IN_VECTOR: usize = 16;
/// How much of a vector is loaded ahead.
const PREFETCHED_BYTES: usize = 640;

#[derive(Clone, Debug)]
pub struct Sorted<K, V>(Form<K, V>);

#[derive(Clone, Debug)]
enum Form<K, V> {
    Few(Vec<(K, V)>),
    Many(BTreeMap<K, V>),
}

impl<K, V> Default for Sorted<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, V> Sorted<K, V> {
    pub const fn new() -> Self {
        Self(Form::Few(Vec::new()))
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Few(pairs) => pairs.len(),
            Form::Many(tree) => tree.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&K, &V)> {
        match &self.0 {
            Form::Few(pairs) => Either::Left(pairs.iter().map(|(key, value)| (key, value))),
            Form::Many(tree) => Either::Right(tree.iter()),
        }
    }

    #[inline]
    pub fn values(&self) -> impl ExactSizeIterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        match &mut self.0 {
            Form::Few(pairs) => Either::Left(pairs.iter_mut().map(|(_, value)| value)),
            Form::Many(tree) => Either::Right(tree.values_mut()),
        }
    }

    /// The pairs of a small map, which a search reaches without a walk from node to node.
    #[inline]
    pub(super) fn few(&self) -> &[(K, V)] {
        match &self.0 {
            Form::Few(pairs) => pairs,
            Form::Many(_) => &[],
        }
    }

    /// Starts loading a small map, with the place of its next pair.
    #[inline]
    pub(super) fn prefetch(&self) {
        if let Form::Few(pairs) = &self.0 {
            let bytes = pairs.capacity().min(pairs.len() + 1) * size_of::<(K, V)>();
            let (start, end) = (pairs.as_ptr(), bytes.min(PREFETCHED_BYTES));
            let offsets = (0..end).step_by(64).chain(end.checked_sub(1));
            offsets.for_each(|offset| prefetch(start.wrapping_byte_add(offset)));
        }
    }

    /// Makes room for `len` pairs in all, if those would lie in a vector.
    pub(super) fn reserve(&mut self, len: usize) {
        if let (Form::Few(pairs), ..=MOST_IN_VECTOR) = (&mut self.0, len) {
            pairs.reserve_exact(len.saturating_sub(pairs.len()));
        }
    }

    /// A tree's nodes are half full when keys come in order.
    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<(K, V)>()
            * match &self.0 {
                Form::Few(pairs) => pairs.capacity(),
                Form::Many(tree) => 2 * tree.len(),
            }
    }
}

impl<K: Ord, V> Sorted<K, V> {
    #[inline]
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        match &self.0 {
            Form::Few(pairs) => position(pairs, key).map(|at| &pairs[at].1),
            Form::Many(tree) => tree.get(key),
        }
    }

    #[inline]
    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        match &mut self.0 {
            Form::Few(pairs) => position(pairs, key).map(|at| &mut pairs[at].1),
            Form::Many(tree) => tree.get_mut(key),
        }
    }

    #[inline]
    pub fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.get(key).is_some()
    }

    /// The pairs from `start` on.
    #[inline]
    pub fn starting_at(&self, start: K) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        match &self.0 {
            Form::Few(pairs) => {
                let rest = &pairs[pairs.partition_point(|(key, _)| *key < start)..];
                Either::Left(rest.iter().map(|(key, value)| (key, value)))
            }
            Form::Many(tree) => Either::Right(tree.range(start..)),
        }
    }

    /// Returns the value that it replaces.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let pairs = match &mut self.0 {
            Form::Few(pairs) => pairs,
            Form::Many(tree) => return tree.insert(key, value),
        };
        match pairs.binary_search_by(|(known, _)| known.cmp(&key)) {
            Ok(at) => return Some(mem::replace(&mut pairs[at].1, value)),
            Err(_) if pairs.len() == MOST_IN_VECTOR => {
                self.0 = Form::Many(pairs.drain(..).chain([(key, value)]).collect());
            }
            Err(at) => {
                // A vector would start with room for four.
                if pairs.len() == pairs.capacity() {
                    pairs.reserve_exact(pairs.len().max(1));
                }
                pairs.insert(at, (key, value));
            }
        }
        None
    }

    #[inline]
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let removed = match &mut self.0 {
            Form::Few(pairs) => return position(pairs, key).map(|at| pairs.remove(at).1),
            Form::Many(tree) => tree.remove(key),
        };
        self.forget_empty_tree();
        removed
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&mut V) -> bool) {
        match &mut self.0 {
            Form::Few(pairs) => pairs.retain_mut(|(_, value)| keep(value)),
            Form::Many(tree) => tree.retain(|_, value| keep(value)),
        }
        self.forget_empty_tree();
    }

    #[inline]
    fn forget_empty_tree(&mut self) {
        if matches!(&self.0, Form::Many(tree) if tree.is_empty()) {
            *self = Self::new();
        }
    }
}

/// Names mostly differ in length, so looking at each is quicker than halving.
#[inline]
fn position<K: Borrow<Q>, V, Q: Eq + ?Sized>(pairs: &[(K, V)], key: &Q) -> Option<usize> {
    pairs.iter().position(|(known, _)| known.borrow() == key)
}
