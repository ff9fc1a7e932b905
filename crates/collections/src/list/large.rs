//! The large form of a list: a deque of chunks that know their positions.
//!
//! A push at the front lowers the first chunk's position rather than raising all the others, so
//! both ends cost O(1) while an index is a search over positions.

use std::collections::VecDeque;
use std::iter;
use std::ops::Range;

use super::chunk::{Chunk, MAX_BYTES, MAX_ITEMS};
use super::item::Item;
use super::run::Run;
use super::{End, Items};
use crate::{Kind, Large, Part, Span, prefetch};

/// How many chunks one step of compaction, or one estimate of the size, looks at.
const CHUNKS_AT_ONCE: usize = 16;
/// A list of this many, which is large only for its long items, is loaded ahead whole.
const FEW_ITEMS: usize = 16;

#[derive(Clone, Default)]
pub struct LargeList {
    /// None is empty, and each starts where the one before it ends.
    chunks: VecDeque<Chunk>,
    len: usize,
    payload_bytes: usize,
}

impl LargeList {
    #[inline]
    pub(super) fn payload_bytes(&self) -> usize {
        self.payload_bytes
    }

    pub(super) fn runs(&self) -> impl ExactSizeIterator<Item = Run<'_>> {
        self.chunks.iter().map(Chunk::run)
    }

    #[inline]
    pub(super) fn outermost_run(&self, end: End) -> Run<'_> {
        self.outer_chunk(end).map(Chunk::run).unwrap_or_default()
    }

    #[inline]
    fn outer_chunk(&self, end: End) -> Option<&Chunk> {
        if end == End::Front { self.chunks.front() } else { self.chunks.back() }
    }

    /// The chunk that holds item `index`, and its items from that one on.
    #[inline]
    pub(super) fn rest_of_chunk(&self, index: usize) -> (usize, Run<'_>) {
        let (at, within) = self.locate(index);
        (at, self.chunks[at].run().split_at(within).1)
    }

    #[inline]
    pub(super) fn range(&self, range: Range<usize>) -> Items<'_> {
        if range.is_empty() {
            return Items::default();
        }
        let (first, front) = self.rest_of_chunk(range.start);
        if range.len() <= front.len {
            return Items::of(front.split_at(range.len()).0);
        }
        let (last, index) = self.locate(range.end - 1);
        let back = self.chunks[last].run().split_at(index + 1).0;
        Items { front, middle: self.chunks.range(first + 1..last), back }
    }

    #[inline]
    pub(super) fn push_all<'a>(&mut self, end: End, items: impl Iterator<Item = Item<'a>> + Clone) {
        let mut rest = items;
        while let Some(item) = rest.next() {
            if !self.outermost(end).is_some_and(|chunk| chunk.push(end, item)) {
                self.push_without_room(end, item, Chunk::room_for(item, rest.clone()));
            }
            self.len += 1;
            self.payload_bytes += item.width();
        }
    }

    /// Adds items at the back, a whole chunk at a time while they go far towards filling one.
    pub(super) fn append(&mut self, mut items: Run) {
        while items.payloads.len() >= MAX_BYTES / 2 || items.len >= MAX_ITEMS / 2 {
            let chunk = Chunk::of_first(items);
            items = items.split_at(chunk.len()).1;
            self.len += chunk.len();
            self.payload_bytes += chunk.run().payloads.len();
            self.chunks.back_mut().into_iter().for_each(Chunk::close);
            self.attach(End::Back, chunk);
        }
        self.push_all(End::Back, items);
    }

    /// A new chunk gets at least `wanted` bytes.
    fn push_without_room(&mut self, end: End, item: Item, wanted: usize) {
        if let Some(chunk) = self.outermost(end) {
            match chunk.grown(end, item) {
                Some(grown) => return *chunk = grown,
                None => chunk.close(),
            }
        }
        // The longer the list, the surer that a new chunk will fill, and the less its room matters.
        self.attach(end, Chunk::new(item, end, wanted.max(self.payload_bytes / 8)));
    }

    #[inline]
    pub(super) fn remove(&mut self, end: End, mut count: usize) {
        self.len -= count;
        while count > 0 {
            let chunk = self.outermost(end).expect("no more are removed than there are");
            if count < chunk.len() {
                self.payload_bytes -= chunk.remove(end, count);
                return;
            }
            count -= chunk.len();
            self.payload_bytes -= chunk.run().payloads.len();
            self.detach(end);
        }
        self.shrink_directory();
    }

    pub(super) fn set(&mut self, index: usize, item: Item) {
        let (at, within) = self.locate(index);
        if !self.chunks[at].overwrite(within, item) {
            self.put(index, 1, item);
        }
    }

    pub(super) fn insert(&mut self, index: usize, item: Item) {
        match index {
            0 => self.push_all(End::Front, iter::once(item)),
            _ if index == self.len => self.push_all(End::Back, iter::once(item)),
            _ => self.put(index, 0, item),
        }
    }

    /// Removes the first `limit` items from `end` that equal `target`, and says how many it found.
    pub(super) fn remove_equal(&mut self, target: Item, end: End, limit: usize) -> usize {
        let mut removed = 0;
        let mut passed: Vec<Chunk> = Vec::new();
        while removed < limit
            && let Some(mut chunk) = self.detach(end)
        {
            let kept = chunk.run().without(target, end, limit - removed);
            if kept.is_empty() {
                passed.push(chunk);
                continue;
            }
            removed += kept.len() - 1;
            let (is_one, index) = (kept.len() == 2, kept[0].len);
            if !is_one {
                chunk = Chunk::joined(&kept).expect("fewer items fit where more did");
            } else if chunk.cut(index) {
                passed.push(chunk);
                continue;
            } else {
                let (before, rest) = chunk.run().split_at(index);
                chunk = Chunk::joined(&[before, rest.split_at(1).1]).expect("fewer items fit");
            }
            if chunk.len() == 0 {
                continue;
            }
            match passed.last_mut().and_then(|outer| Some((merged(outer, &chunk, end)?, outer))) {
                Some((both, outer)) => *outer = both,
                None => passed.push(chunk),
            }
        }
        passed.into_iter().rev().for_each(|chunk| self.attach(end, chunk));
        self.len -= removed;
        self.payload_bytes -= removed * target.width();
        self.shrink_directory();
        removed
    }

    /// Puts `item` at `index`, in the place of `replaced` items: one or none.
    fn put(&mut self, index: usize, replaced: usize, item: Item) {
        let at = loop {
            let (at, within) = self.locate(index);
            if replaced == 0 && self.chunks[at].insert(within, item) {
                break at;
            }
            let (chunk, single) = (&self.chunks[at], Chunk::new(item, End::Back, 0));
            let (before, rest) = chunk.run().split_at(within);
            let (old, after) = rest.split_at(replaced);
            if let Some(mut joined) = Chunk::joined(&[before, single.run(), after]) {
                joined.position = chunk.position;
                self.payload_bytes -= old.payloads.len();
                self.chunks[at] = joined;
                break at;
            }
            if chunk.len() == 1 {
                break self.put_before_chunk(at, single);
            }
            self.halve(at);
        };
        self.payload_bytes += item.width();
        if replaced == 0 {
            self.len += 1;
            self.make_way_for_one(at);
        }
    }

    /// Returns the chunk that took the item. It is never the first, which takes pushes instead.
    fn put_before_chunk(&mut self, at: usize, mut single: Chunk) -> usize {
        let previous = &mut self.chunks[at - 1];
        if let Some(mut joined) = Chunk::joined(&[previous.run(), single.run()]) {
            joined.position = previous.position;
            *previous = joined;
            return at - 1;
        }
        single.position = previous.end_position();
        self.chunks.insert(at, single);
        at
    }

    fn halve(&mut self, at: usize) {
        let chunk = &self.chunks[at];
        let halves: [Run; 2] = chunk.run().split_at(chunk.len() / 2).into();
        let [mut front, mut back] = halves.map(|run| Chunk::joined(&[run]).expect("a half fits"));
        front.position = chunk.position;
        back.position = front.end_position();
        self.chunks[at] = front;
        self.chunks.insert(at + 1, back);
    }

    /// Shifts the positions on the shorter side of a chunk that has gained an item.
    fn make_way_for_one(&mut self, at: usize) {
        if at < self.chunks.len() / 2 {
            self.chunks.range_mut(..=at).for_each(|chunk| chunk.position -= 1);
        } else {
            self.chunks.range_mut(at + 1..).for_each(|chunk| chunk.position += 1);
        }
    }

    /// The chunk that holds item `index`, and the item's index in it.
    #[inline]
    fn locate(&self, index: usize) -> (usize, usize) {
        let first = &self.chunks[0];
        if index < first.len() {
            return (0, index);
        }
        let position = first.position + index as i64;
        let guess = self.guess_chunk(index);
        let mut nearby = [guess, guess + 1, guess.saturating_sub(1)].into_iter();
        let holds = |chunk: &Chunk| (chunk.position..chunk.end_position()).contains(&position);
        let at = nearby.find(|&at| self.chunks.get(at).is_some_and(holds)).unwrap_or_else(|| {
            self.chunks.partition_point(|chunk| chunk.end_position() <= position)
        });
        (at, (position - self.chunks[at].position) as usize)
    }

    /// Right to within one chunk when items are of much the same size.
    #[inline]
    fn guess_chunk(&self, index: usize) -> usize {
        (index as f32 / self.len as f32 * self.chunks.len() as f32) as usize
    }

    #[inline]
    fn outermost(&mut self, end: End) -> Option<&mut Chunk> {
        match end {
            End::Front => self.chunks.front_mut(),
            End::Back => self.chunks.back_mut(),
        }
    }

    fn attach(&mut self, end: End, mut chunk: Chunk) {
        match end {
            End::Front => {
                let next = self.chunks.front().map_or(0, |next| next.position);
                chunk.position = next - chunk.len() as i64;
                self.chunks.push_front(chunk);
            }
            End::Back => {
                chunk.position = self.chunks.back().map_or(0, Chunk::end_position);
                self.chunks.push_back(chunk);
            }
        }
    }

    fn detach(&mut self, end: End) -> Option<Chunk> {
        match end {
            End::Front => self.chunks.pop_front(),
            End::Back => self.chunks.pop_back(),
        }
    }

    fn shrink_directory(&mut self) {
        if self.chunks.len() < self.chunks.capacity() / 4 {
            self.chunks.shrink_to(self.chunks.len() * 2);
        }
    }
}

/// A walk over long items hops from one's length to the next, which is a cache miss each time.
fn prefetch_boundaries(run: Run<'_>) {
    let width = run.payloads.len() / run.len;
    (0..=run.len).for_each(|nth| prefetch(run.payloads.as_ptr().wrapping_add(nth * width)));
}

/// Both neighbours in one chunk, if they fit. `outer` is the one nearer to `end`.
fn merged(outer: &Chunk, inner: &Chunk, end: End) -> Option<Chunk> {
    match end {
        End::Front => Chunk::joined(&[outer.run(), inner.run()]),
        End::Back => Chunk::joined(&[inner.run(), outer.run()]),
    }
}

impl Large for LargeList {
    const KIND: Kind = Kind::List;

    #[inline]
    fn len(&self) -> usize {
        self.len
    }

    fn pieces(&self) -> usize {
        self.chunks.len()
    }

    fn heap_bytes(&self) -> usize {
        let overhead = |chunk: &Chunk| chunk.heap_bytes() - chunk.run().payloads.len();
        // The outer chunks have room for pushes, so they would skew a sample.
        let mut inner = self.chunks.iter();
        let outer: usize =
            [inner.next(), inner.next_back()].into_iter().flatten().map(overhead).sum();
        let step = inner.len() / CHUNKS_AT_ONCE + 1;
        let inner = inner.step_by(step).map(overhead).sum::<usize>() * step;
        self.chunks.capacity() * size_of::<Chunk>() + self.payload_bytes + outer + inner
    }

    fn compact(&mut self, cursor: usize) -> Option<usize> {
        self.chunks.iter_mut().skip(cursor).take(CHUNKS_AT_ONCE).for_each(Chunk::compact);
        Some(cursor + CHUNKS_AT_ONCE).filter(|&next| next < self.chunks.len())
    }

    #[inline(always)]
    fn prefetch<'a>(&self, part: Part<'a>, stage: u8) -> Part<'a> {
        let rank = match part {
            Part::Rank(rank) => rank,
            Part::Beyond(end) => {
                let Some(chunk) = self.outer_chunk(end) else { return Part::Nothing };
                if stage > 0 {
                    return Part::Found(Span::of(chunk.next_place(end)).begin());
                }
                prefetch(chunk);
                return part;
            }
            _ if self.len <= FEW_ITEMS && stage > 0 => {
                self.runs().for_each(prefetch_boundaries);
                return Part::Nothing;
            }
            _ => 0,
        };
        let Some(index) = super::resolve(rank, self.len) else { return Part::Nothing };
        if stage == 0 {
            let guess = self.guess_chunk(index).min(self.chunks.len() - 1);
            prefetch(&self.chunks[0]);
            prefetch(&self.chunks[guess]);
            return part;
        }
        let (at, within) = self.locate(index);
        let run = self.chunks[at].run();
        prefetch(run.tags.as_ptr());
        prefetch(run.tags[run.tags.len() - 1..].as_ptr());
        let width = (run.payloads.len() / run.len).max(1);
        let guess = &run.payloads[run.payloads.len() * within / run.len..];
        // A long item has its length at its end too.
        prefetch(guess.as_ptr().wrapping_add(width - 1));
        Part::Found(Span::of(&guess[..width.min(guess.len())]).begin())
    }
}
