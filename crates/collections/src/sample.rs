//! Fair random choices from a collection.

use std::iter;

use either::Either;
use fastrand::Rng;
use foldhash::HashSet;
use smallvec::SmallVec;

/// A collection to choose from. Every item is equally likely in every choice.
pub trait Population: Copy {
    type Item: Copy;

    fn size(self) -> usize;

    fn items(self) -> impl Iterator<Item = Self::Item>;

    /// One item at random, or `None` from a form that finds one no faster than by a walk.
    fn draw(self, rng: &mut Rng) -> Option<Self::Item>;

    /// What tells an item from all others.
    fn identity(item: &Self::Item) -> &[u8];

    fn choose(self, rng: &mut Rng) -> Option<Self::Item> {
        self.draw(rng).or_else(|| self.items().nth(rng.usize(..self.size().max(1))))
    }

    /// Independent choices without end, or none from an empty collection.
    fn choose_repeatedly(self, rng: &mut Rng) -> impl Iterator<Item = Self::Item> {
        let mut all = SmallVec::<[Self::Item; 32]>::new();
        iter::from_fn(move || {
            if all.is_empty() {
                if let Some(item) = self.draw(rng) {
                    return Some(item);
                }
                all.extend(self.items());
            }
            rng.choice(&all).copied()
        })
    }

    /// `count` different items, or all if there are no more.
    fn choose_distinct(self, count: usize, rng: &mut Rng) -> impl Iterator<Item = Self::Item> {
        let mut unseen = self.size();
        let mut wanted = count.min(unseen);
        // A draw costs as much as walking past a few dozen items.
        if wanted < unseen / 32 {
            let mut seen = HashSet::default();
            let is_new = move |item: &Self::Item| {
                seen.insert(SmallVec::<[u8; 24]>::from_slice(Self::identity(item)))
            };
            return Either::Left(self.choose_repeatedly(rng).filter(is_new).take(wanted));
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
