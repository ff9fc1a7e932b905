//! What each idempotent producer has lately added, so that a retry adds nothing.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use super::StreamId;

/// A token of typical length, in both of its producer's tables.
const BYTES_PER_TOKEN: usize = 48 + 3 * size_of::<(Arc<[u8]>, StreamId)>();

/// For how long, and for how many messages of each producer, a retry is recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub seconds: u64,
    pub size: usize,
}

impl Window {
    /// A token's age is that of its message's ID.
    fn covers(self, id: StreamId, now: i64) -> bool {
        id.ms.saturating_add(self.seconds * 1000) > now.max(0).cast_unsigned()
    }
}

/// Old tokens are ignored at once, and their memory is freed by [`Producers::sweep`].
#[derive(Clone)]
pub struct Producers {
    window: Window,
    by_name: BTreeMap<Box<[u8]>, Producer>,
    tokens: usize,
    /// Nothing while there are no producers.
    next_sweep_at: Option<i64>,
    /// How many tokens were ever recorded.
    pub added: u64,
    /// How many retries were ever recognised.
    pub duplicates: u64,
}

#[derive(Clone, Default)]
struct Producer {
    oldest_first: VecDeque<(Arc<[u8]>, StreamId)>,
    by_token: HashMap<Arc<[u8]>, StreamId, foldhash::fast::RandomState>,
}

impl Producer {
    /// Forgets the tokens that are outside `window`, and returns how many.
    fn forget_old(&mut self, window: Window, now: i64) -> usize {
        let before = self.oldest_first.len();
        while let Some((token, id)) = self.oldest_first.front()
            && (self.oldest_first.len() > window.size || !window.covers(*id, now))
        {
            self.by_token.remove(token);
            self.oldest_first.pop_front();
        }
        before - self.oldest_first.len()
    }
}

impl Producers {
    pub(super) const fn new() -> Self {
        let window = Window { seconds: 100, size: 100 };
        Self {
            window,
            by_name: BTreeMap::new(),
            tokens: 0,
            next_sweep_at: None,
            added: 0,
            duplicates: 0,
        }
    }

    pub fn window(&self) -> Window {
        self.window
    }

    /// A different window forgets every token. Returns whether it was different.
    pub fn set_window(&mut self, window: Window) -> bool {
        let changed = window != self.window;
        if changed {
            *self = Self { window, added: self.added, duplicates: self.duplicates, ..Self::new() };
        }
        changed
    }

    /// The message that `producer` added with `token`, if that is within the window.
    pub fn find(&mut self, producer: &[u8], token: &[u8], now: i64) -> Option<StreamId> {
        let producer = self.by_name.get_mut(producer)?;
        self.tokens -= producer.forget_old(self.window, now);
        producer.by_token.get(token).copied()
    }

    /// Records a token, in the place of any earlier use: a log may repeat one that its writer forgot.
    pub fn record(&mut self, producer: &[u8], token: &[u8], id: StreamId, now: i64) {
        let producer = match self.by_name.get_mut(producer) {
            Some(known) => known,
            None => self.by_name.entry(producer.into()).or_default(),
        };
        let token = Arc::<[u8]>::from(token);
        if producer.by_token.insert(token.clone(), id).is_some() {
            producer.oldest_first.retain(|(known, _)| *known != token);
            self.tokens -= 1;
        }
        producer.oldest_first.push_back((token, id));
        self.tokens = self.tokens + 1 - producer.forget_old(self.window, now);
        self.added = self.added.wrapping_add(1);
        self.plan_sweep(now);
    }

    /// Frees what is outside the window, at most once in its duration.
    #[inline]
    pub fn sweep(&mut self, now: i64) {
        if self.next_sweep_at.take_if(|at| now >= *at).is_some() {
            self.by_name.retain(|_, producer| {
                self.tokens -= producer.forget_old(self.window, now);
                !producer.oldest_first.is_empty()
            });
            self.plan_sweep(now);
        }
    }

    pub(super) fn next_sweep_at(&self) -> Option<i64> {
        self.next_sweep_at
    }

    fn plan_sweep(&mut self, now: i64) {
        if !self.by_name.is_empty() {
            self.next_sweep_at
                .get_or_insert(now.saturating_add_unsigned(self.window.seconds * 1000));
        }
    }

    /// Each producer that has tokens within the window, with those from the oldest on.
    pub fn iter(
        &self,
        now: i64,
    ) -> impl Iterator<Item = (&[u8], impl ExactSizeIterator<Item = (&[u8], StreamId)>)> {
        self.by_name.iter().filter_map(move |(name, Producer { oldest_first, .. })| {
            let start = oldest_first.iter().position(|&(_, id)| self.window.covers(id, now))?;
            Some((&**name, oldest_first.range(start..).map(|(token, id)| (&**token, *id))))
        })
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.tokens * BYTES_PER_TOKEN + self.by_name.len() * 2 * size_of::<Producer>()
    }
}
