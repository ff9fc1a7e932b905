//! Fair random choices from a collection.

use std::iter;

use either::Either;
use fastrand::Rng;
use foldhash::HashSet;
use smallvec::SmallVec;

use crate::{PREFETCH_BATCH, hash_bytes};

/// A collection to choose from. Every item is equally likely in every choice.
pub trait Population: Copy {
    type Item: Copy;

    fn size(self) -> usize;

    fn items(self) -> impl Iterator<Item = Self::Item>;

    /// One item at random, or `None` from a form that finds one no faster than by a walk.
    fn draw(self, rng: &mut Rng) -> Option<Self::Item>;

    /// Up to `count` draws, for a form that is quicker at several than at each alone.
    fn draw_batch(self, count: usize, rng: &mut Rng, batch: &mut impl Extend<Self::Item>) {
        batch.extend(iter::from_fn(|| self.draw(rng)).take(count));
    }

    /// What tells an item from all others.
    fn identity(item: &Self::Item) -> &[u8];

    fn choose(self, rng: &mut Rng) -> Option<Self::Item> {
        self.draw(rng).or_else(|| self.items().nth(rng.usize(..self.size().max(1))))
    }

    /// Independent choices without end, or none from an empty collection. The first `expected` are
    /// made ahead of need.
    fn choose_repeatedly(
        self,
        mut expected: usize,
        rng: &mut Rng,
    ) -> impl Iterator<Item = Self::Item> {
        let mut batch = SmallVec::<[Self::Item; PREFETCH_BATCH]>::new();
        // Filled if draws fail, and used from then on.
        let mut all = Vec::new();
        iter::from_fn(move || {
            if all.is_empty() && batch.is_empty() {
                self.draw_batch(expected.clamp(1, PREFETCH_BATCH), rng, &mut batch);
                expected = expected.saturating_sub(batch.len());
                if batch.is_empty() {
                    all.extend(self.items());
                }
            }
            batch.pop().or_else(|| rng.choice(&all).copied())
        })
    }

    /// `count` different items, or all if there are no more.
    fn choose_distinct(self, count: usize, rng: &mut Rng) -> impl Iterator<Item = Self::Item> {
        let mut unseen = self.size();
        let mut wanted = count.min(unseen);
        // A draw costs as much as walking past a few dozen items.
        if wanted < unseen / 32 {
            let mut seen = Seen::default();
            let is_new = move |item: &Self::Item| seen.insert(Self::identity(item));
            return Either::Left(self.choose_repeatedly(wanted, rng).filter(is_new).take(wanted));
        }
        let total = wanted;
        let is_chosen = move |_: &Self::Item| {
            let is_chosen = rng.usize(..unseen) < wanted;
            unseen -= 1;
            wanted -= usize::from(is_chosen);
            is_chosen
        };
        Either::Right(self.items().filter(is_chosen).take(total))
    }
}

/// Remembers items by their hashes. Two that collide only cost another draw.
#[derive(Default)]
struct Seen {
    first: SmallVec<[u64; 16]>,
    rest: Option<HashSet<u64>>,
}

impl Seen {
    #[inline]
    fn insert(&mut self, identity: &[u8]) -> bool {
        let hash = hash_bytes(identity);
        if self.first.contains(&hash) {
            return false;
        }
        if self.first.len() == self.first.inline_size() {
            return self.rest.get_or_insert_default().insert(hash);
        }
        self.first.push(hash);
        true
    }
}
