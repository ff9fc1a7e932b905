//! A borrowed run of neighbouring items: the one way in which both forms of a list are read.
//!
//! Tags are kept apart from payloads. One byte per item then serves to walk in both directions,
//! and an index is a sum over a few cache lines instead of a hop per item.

use std::slice::ChunksExact;

use super::End;
use super::item::{FIRST_INTEGER_TAG, Item, LONG_TAG, first_width, last_width, short_width};

#[derive(Clone, Copy, Debug, Default)]
pub struct Run<'a> {
    /// One for each item, or a single one that they all share.
    pub(super) tags: &'a [u8],
    pub(super) len: usize,
    pub(super) payloads: &'a [u8],
}

impl<'a> Run<'a> {
    /// The items, if they are known to be texts of one length, as IDs tend to be. Those need no
    /// tags, and no walk from each to the next.
    #[inline]
    pub fn alike_texts(self) -> Option<(u8, ChunksExact<'a, u8>)> {
        let [len @ 1..FIRST_INTEGER_TAG] = *self.tags else { return None };
        Some((len, self.payloads.chunks_exact(len.into())))
    }

    #[inline]
    pub(super) fn split_at(self, index: usize) -> (Self, Self) {
        let (front, back) = self.payloads.split_at(self.offset_of(index));
        let tags =
            if self.shares_tag() { (self.tags, self.tags) } else { self.tags.split_at(index) };
        (
            Self { tags: tags.0, len: index, payloads: front },
            Self { tags: tags.1, len: self.len - index, payloads: back },
        )
    }

    /// Where the payload of item `index` starts, measured from the nearer end.
    #[inline]
    pub(super) fn offset_of(self, index: usize) -> usize {
        if index == 0 {
            0
        } else if index == self.len {
            self.payloads.len()
        } else {
            self.inner_offset(index).unwrap_or_else(|| self.walk_to(index))
        }
    }

    /// The pieces around the first `most` items from `end` that equal `target`: one more than there
    /// were matches, or none if nothing matches.
    pub(super) fn without(mut self, target: Item, end: End, most: usize) -> Vec<Self> {
        let mut pieces = Vec::new();
        while pieces.len() < most
            && let Some(index) = self.index_of(target, end)
        {
            let (before, rest) = self.split_at(index);
            let after = rest.split_at(1).1;
            let passed;
            (passed, self) = if end == End::Front { (before, after) } else { (after, before) };
            pieces.push(passed);
        }
        if !pieces.is_empty() {
            pieces.push(self);
        }
        if end == End::Back {
            pieces.reverse();
        }
        pieces
    }

    pub(super) fn index_of(mut self, target: Item, end: End) -> Option<usize> {
        match end {
            End::Front => self.position(|item| item == target),
            End::Back => self.rfind(|&item| item == target).map(|_| self.len),
        }
    }

    /// The tag that every item has, if there is one.
    pub(super) fn common_tag(self) -> Option<u8> {
        let &first = self.tags.first()?;
        // With no early exit, the loop is vectorized.
        (self.tags.iter().fold(0, |differences, tag| differences | tag ^ first) == 0)
            .then_some(first)
    }

    /// Writes the tags of all `runs`, one for each item.
    pub(super) fn copy_tags(runs: &[Self], mut to: &mut [u8]) {
        for run in runs {
            let tags;
            (tags, to) = to.split_at_mut(run.len);
            if run.shares_tag() { tags.fill(run.tags[0]) } else { tags.copy_from_slice(run.tags) }
        }
    }

    pub(super) fn copy_payloads(runs: &[Self], mut to: &mut [u8]) {
        for run in runs {
            let payloads;
            (payloads, to) = to.split_at_mut(run.payloads.len());
            payloads.copy_from_slice(run.payloads);
        }
    }

    #[inline]
    fn shares_tag(self) -> bool {
        self.tags.len() != self.len
    }

    /// Gives up if a long item is in the way.
    #[inline]
    fn inner_offset(self, index: usize) -> Option<usize> {
        if self.shares_tag() {
            Some(total_width(self.tags)? * index)
        } else if index <= self.len / 2 {
            total_width(&self.tags[..index])
        } else {
            Some(self.payloads.len() - total_width(&self.tags[index..])?)
        }
    }

    fn walk_to(mut self, index: usize) -> usize {
        let total = self.payloads.len();
        if index <= self.len / 2 {
            self.nth(index - 1);
            total - self.payloads.len()
        } else {
            self.nth_back(self.len - index - 1);
            self.payloads.len()
        }
    }
}

#[inline]
fn total_width(tags: &[u8]) -> Option<usize> {
    let (mut total, mut highest) = (0u32, 0);
    for &tag in tags {
        total += u32::from(short_width(tag));
        highest = highest.max(tag);
    }
    (highest != LONG_TAG).then_some(total as usize)
}

impl<'a> Iterator for Run<'a> {
    type Item = Item<'a>;

    #[inline]
    fn next(&mut self) -> Option<Item<'a>> {
        self.len = self.len.checked_sub(1)?;
        let tag = self.tags[0];
        self.tags = &self.tags[usize::from(self.tags.len() > self.len)..];
        let payload;
        (payload, self.payloads) = self.payloads.split_at(first_width(tag, self.payloads));
        Some(Item::read(tag, payload))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }

    #[inline]
    fn fold<B, F: FnMut(B, Item<'a>) -> B>(mut self, mut sum: B, mut add: F) -> B {
        if let Some((_, texts)) = self.alike_texts() {
            return texts.map(Item::Text).fold(sum, add);
        }
        for item in self.by_ref() {
            sum = add(sum, item);
        }
        sum
    }
}

impl ExactSizeIterator for Run<'_> {}

impl DoubleEndedIterator for Run<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.len = self.len.checked_sub(1)?;
        let tag = self.tags[self.tags.len() - 1];
        self.tags = &self.tags[..self.tags.len().min(self.len)];
        let start = self.payloads.len() - last_width(tag, self.payloads);
        let payload;
        (self.payloads, payload) = self.payloads.split_at(start);
        Some(Item::read(tag, payload))
    }
}
