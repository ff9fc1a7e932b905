//! What each idempotent producer has lately added, so that a retry adds nothing.

use std::collections::VecDeque;

use hashbrown::HashTable;

use super::{Name, Sorted, StreamId};
use crate::{Blob, hash_bytes, prefetch};

/// A token of typical length, with its places in the queue and the index.
const BYTES_PER_TOKEN: usize = 24 + 2 * size_of::<(Receipt, usize)>();
/// Up to this many receipts are searched one by one.
const FEW_RECEIPTS: usize = 8;
/// How many producers are loaded ahead of a search among them.
const FEW_PRODUCERS: usize = 2;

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
    by_name: Sorted<Name, Producer>,
    tokens: usize,
    /// Nothing while there are no producers.
    next_sweep_at: Option<i64>,
    /// How many tokens were ever recorded.
    pub added: u64,
    /// How many retries were ever recognised.
    pub duplicates: u64,
}

#[derive(Clone)]
struct Receipt {
    token: Blob,
    hash: u64,
    id: StreamId,
}

#[derive(Clone, Default)]
struct Producer {
    oldest_first: VecDeque<Receipt>,
    /// The serial number of the oldest receipt.
    first: usize,
    /// Every receipt's serial number by its token, or none as long as they are few.
    index: HashTable<usize>,
}

impl Producer {
    fn position(&self, token: &[u8], hash: u64) -> Option<usize> {
        let matches = |receipt: &Receipt| receipt.hash == hash && *receipt.token == *token;
        if self.index.is_empty() {
            return self.oldest_first.iter().position(matches);
        }
        let found =
            self.index.find(hash, |serial| matches(&self.oldest_first[serial - self.first]));
        found.map(|serial| serial - self.first)
    }

    /// Returns whether it took the place of an earlier use of the token.
    fn record(&mut self, token: &[u8], id: StreamId) -> bool {
        let hash = hash_bytes(token);
        let earlier = self.position(token, hash);
        if let Some(at) = earlier {
            self.oldest_first.remove(at);
            self.index.clear();
        }
        self.oldest_first.push_back(Receipt { token: token.into(), hash, id });
        if self.oldest_first.len() > FEW_RECEIPTS || !self.index.is_empty() {
            let hash_of = |serial: &usize| self.oldest_first[serial - self.first].hash;
            for serial in self.first + self.index.len()..self.first + self.oldest_first.len() {
                self.index.insert_unique(hash_of(&serial), serial, hash_of);
            }
        }
        earlier.is_some()
    }

    /// Forgets the tokens that are outside `window`, and returns how many.
    fn forget_old(&mut self, window: Window, now: i64) -> usize {
        let before = self.first;
        while let Some(oldest) = self.oldest_first.front()
            && (self.oldest_first.len() > window.size || !window.covers(oldest.id, now))
        {
            if let Ok(indexed) = self.index.find_entry(oldest.hash, |&serial| serial == self.first)
            {
                indexed.remove();
            }
            self.oldest_first.pop_front();
            self.first += 1;
        }
        self.first - before
    }
}

impl Producers {
    pub(super) const fn new() -> Self {
        let window = Window { seconds: 100, size: 100 };
        Self {
            window,
            by_name: Sorted::new(),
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
        producer.position(token, hash_bytes(token)).map(|at| producer.oldest_first[at].id)
    }

    /// Records a token, in the place of any earlier use: a log may repeat one that its writer forgot.
    pub fn record(&mut self, producer: &[u8], token: &[u8], id: StreamId, now: i64) {
        if !self.by_name.contains_key(producer) {
            self.by_name.insert(producer.into(), Producer::default());
        }
        let producer = self.by_name.get_mut(producer).expect("it was just added");
        self.tokens += usize::from(!producer.record(token, id));
        self.tokens -= producer.forget_old(self.window, now);
        self.added = self.added.wrapping_add(1);
        self.plan_sweep(now);
    }

    /// Frees what is outside the window, at most once in its duration.
    #[inline]
    pub fn sweep(&mut self, now: i64) {
        if self.next_sweep_at.take_if(|at| now >= *at).is_some() {
            self.by_name.retain(|producer| {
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
            let start = oldest_first.iter().position(|it| self.window.covers(it.id, now))?;
            Some((&**name, oldest_first.range(start..).map(|it| (&*it.token, it.id))))
        })
    }

    /// Loads the producers while they are few, and then the ends of their queues.
    pub(super) fn prefetch(&self, stage: u8) {
        if stage == 0 {
            return self.by_name.prefetch();
        }
        for (_, Producer { oldest_first, .. }) in self.by_name.few().iter().take(FEW_PRODUCERS) {
            let ends = oldest_first.front().into_iter().chain(oldest_first.back());
            ends.for_each(|receipt| prefetch(receipt));
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.tokens * BYTES_PER_TOKEN + self.by_name.heap_bytes()
    }
}
