//! The costliest keys of an endless series, in bounded memory: a weighted Misra-Gries summary.

use foldhash::HashMap;

/// With no more keys than this, every figure is exact.
const CAPACITY: usize = 2048;
/// Longer keys are not ranked, which bounds the summary's size.
const MAX_KEY_BYTES: usize = 4096;

#[derive(Default)]
pub struct Ranking(HashMap<Box<[u8]>, Score>);

struct Score {
    /// All that the key has cost since it last entered.
    cost: u64,
    /// The same, less what each thinning has taken. A key leaves when it has none.
    credit: u64,
}

impl Ranking {
    pub fn add(&mut self, key: &[u8], cost: u64) {
        if let Some(score) = self.0.get_mut(key) {
            score.cost += cost;
            score.credit += cost;
        } else if key.len() <= MAX_KEY_BYTES {
            if self.0.len() == CAPACITY {
                self.thin();
            }
            self.0.insert(key.into(), Score { cost, credit: cost });
        }
    }

    /// Takes the median credit from every key. At least half of them leave, so this is rare, and
    /// a key with more than 2/CAPACITY of all cost cannot be among them for good.
    fn thin(&mut self) {
        let mut credits = Vec::from_iter(self.0.values().map(|score| score.credit));
        let median = *credits.select_nth_unstable(CAPACITY / 2).1;
        self.0.retain(|_, score| {
            score.credit = score.credit.saturating_sub(median);
            score.credit > 0
        });
    }

    /// The `count` keys that cost the most in all the rankings together, costliest first.
    pub fn top<'a>(all: impl Iterator<Item = &'a Self>, count: usize) -> Vec<(&'a [u8], u64)> {
        let mut costs = HashMap::<&[u8], u64>::default();
        for (key, score) in all.flat_map(|ranking| &ranking.0) {
            *costs.entry(key).or_default() += score.cost;
        }
        let mut top = Vec::from_iter(costs);
        top.sort_unstable_by_key(|&(key, cost)| (std::cmp::Reverse(cost), key));
        top.truncate(count);
        top
    }
}
