//! A vector in chunks, so that growing it never copies more than one chunk.

use std::ops::{Index, IndexMut};

const CHUNK: usize = 4096;

/// Invariant: no chunk is empty, and all but the last are full.
#[derive(Clone)]
pub(crate) struct Directory<T> {
    chunks: Vec<Vec<T>>,
}

impl<T> Default for Directory<T> {
    fn default() -> Self {
        Self { chunks: Vec::new() }
    }
}

impl<T> Directory<T> {
    pub fn len(&self) -> usize {
        self.chunks.last().map_or(0, |last| (self.chunks.len() - 1) * CHUNK + last.len())
    }

    pub fn push(&mut self, item: T) {
        match self.chunks.last_mut() {
            Some(last) if last.len() < CHUNK => last.push(item),
            Some(_) => self.chunks.push(vec![item]),
            None => self.chunks = vec![vec![item]],
        }
    }

    pub fn pop(&mut self) -> Option<T> {
        let last = self.chunks.last_mut()?;
        let item = last.pop();
        if last.is_empty() {
            self.chunks.pop();
        } else if last.len() <= last.capacity() / 4 {
            last.shrink_to(last.len() * 2);
        }
        item
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.chunks.iter().flatten()
    }

    pub fn heap_bytes(&self) -> usize {
        let spare = self.chunks.last().map_or(0, |last| last.capacity() - last.len());
        (self.len() + spare) * size_of::<T>() + self.chunks.capacity() * size_of::<Vec<T>>()
    }
}

impl<T: Clone> Directory<T> {
    pub fn filled(item: T, len: usize) -> Self {
        let chunk = |start: usize| vec![item.clone(); CHUNK.min(len - start)];
        Self { chunks: (0..len).step_by(CHUNK).map(chunk).collect() }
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
