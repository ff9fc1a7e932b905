//! A vector in chunks, so that growing it never copies more than one chunk.

use std::ops::{Index, IndexMut};

use smallvec::{SmallVec, smallvec};

const CHUNK: usize = 4096;

/// Invariant: no chunk is empty, and all but the last are full.
#[derive(Clone)]
pub(crate) struct Directory<T> {
    /// Most have one chunk, and reach it with a cache miss less this way.
    chunks: SmallVec<[Chunk<T>; 1]>,
}

/// A table of a few long values has a bucket or two, which then come with its header.
type Chunk<T> = SmallVec<[T; 2]>;

impl<T> Default for Directory<T> {
    fn default() -> Self {
        Self { chunks: SmallVec::new() }
    }
}

impl<T> Directory<T> {
    pub fn len(&self) -> usize {
        self.chunks.last().map_or(0, |last| (self.chunks.len() - 1) * CHUNK + last.len())
    }

    pub fn push(&mut self, item: T) {
        match self.chunks.last_mut() {
            Some(last) if last.len() < CHUNK => last.push(item),
            _ => self.chunks.push(smallvec![item]),
        }
    }

    pub fn pop(&mut self) -> Option<T> {
        let last = self.chunks.last_mut()?;
        let item = last.pop();
        if last.is_empty() {
            self.chunks.pop();
        } else if last.len() <= last.capacity() / 4 {
            last.grow(last.len() * 2);
        }
        item
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.chunks.iter().flatten()
    }

    /// Whether the items lie in the directory itself.
    #[inline]
    pub fn is_inline(&self) -> bool {
        !self.chunks.first().is_some_and(Chunk::spilled)
    }

    pub fn heap_bytes(&self) -> usize {
        if self.is_inline() {
            return 0;
        }
        let spare = self.chunks.last().map_or(0, |last| last.capacity() - last.len());
        let links = if self.chunks.spilled() { self.chunks.capacity() } else { 0 };
        (self.len() + spare) * size_of::<T>() + links * size_of::<Chunk<T>>()
    }

    pub fn of(mut items: impl ExactSizeIterator<Item = T>) -> Self {
        let chunks = 0..items.len().div_ceil(CHUNK);
        Self { chunks: chunks.map(|_| items.by_ref().take(CHUNK).collect()).collect() }
    }
}

impl<T> Index<usize> for Directory<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.chunks[index / CHUNK][index % CHUNK]
    }
}

impl<T> IndexMut<usize> for Directory<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.chunks[index / CHUNK][index % CHUNK]
    }
}
