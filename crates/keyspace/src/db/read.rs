//! Lookups. An expired key is invisible at once, and is removed before the next change.

pub use collections::Usage;
use collections::{Collection, Entry, Str};

use super::{Db, WrongType};
use crate::locks::shard_of;
use crate::shard::Contents;
use crate::{Event, Hooks};

/// An expired key that a read has met.
pub(super) struct Stale {
    pub database: u32,
    pub key: Vec<u8>,
    /// A `keymiss` event is due, after the `expired` one.
    pub is_missed: bool,
}

impl Db {
    /// The key's entry. This counts as a use, and as a hit or a miss.
    #[inline(always)]
    pub fn entry(&self, key: &[u8]) -> Option<&Entry> {
        let ledger = &self.ledger;
        let found = self.count(key, self.locate(key))?;
        if ledger.touching && !ledger.moment.writes_only {
            found.0.recency.touch(&found.0.table, &ledger.moment, found.1, || ledger.rng().u32(..));
        }
        Some(found.1)
    }

    /// Like [`Db::entry`], but not a use: for TYPE, TTL and EXISTS.
    #[inline]
    pub fn peek(&self, key: &[u8]) -> Option<&Entry> {
        self.count(key, self.locate(key)).map(|(_, entry)| entry)
    }

    /// Like [`Db::peek`], but a miss is counted without a `keymiss` event: for OBJECT.
    pub fn peek_quietly(&self, key: &[u8]) -> Option<&Entry> {
        let (found, counters) = (self.glance(key), &self.ledger.counters);
        if found.is_some() { &counters.hits } else { &counters.misses }.add(1);
        found
    }

    /// Like [`Db::peek`], but leaves no trace in the statistics either.
    #[inline]
    pub fn glance(&self, key: &[u8]) -> Option<&Entry> {
        self.locate(key).map(|(_, entry)| entry)
    }

    #[inline(always)]
    pub fn string(&self, key: &[u8]) -> Result<Option<Str<'_>>, WrongType> {
        self.entry(key).map(|entry| self.string_of(entry)).transpose()
    }

    #[inline(always)]
    pub fn find<T: Collection>(&self, key: &[u8]) -> Result<Option<T::Ref<'_>>, WrongType> {
        self.entry(key).map(|entry| entry.stored::<T>().map(T::view).ok_or(WrongType)).transpose()
    }

    /// Makes the lookups of a command that also writes count as hits and misses, as GETDEL's do.
    pub fn count_lookups(&mut self, counted: bool) {
        self.ledger.reading = counted;
    }

    /// Also of a key that has expired but not yet gone.
    pub fn usage(&self, key: &[u8]) -> Option<Usage> {
        let (contents, entry) = self.locate_stored(key)?;
        Some(contents.recency.align(&contents.table, self.ledger.moment).usage(entry))
    }

    /// The key's entry even if it has expired, without a trace: for DEBUG.
    pub fn stored(&self, key: &[u8]) -> Option<&Entry> {
        self.locate_stored(key).map(|(_, entry)| entry)
    }

    /// Has no effect unless the policy keeps this kind of figure.
    pub fn set_usage(&mut self, key: &[u8], usage: Usage) {
        let Some((contents, entry)) = self.locate(key) else { return };
        let moment = contents.recency.align(&contents.table, self.ledger.moment);
        moment.stamp_of(usage).into_iter().for_each(|stamp| entry.set_stamp(stamp));
    }

    #[inline(always)]
    fn count<T>(&self, key: &[u8], found: Option<T>) -> Option<T> {
        let ledger = &self.ledger;
        if ledger.reading {
            if found.is_some() {
                ledger.counters.hits.add(1);
            } else {
                ledger.counters.misses.add(1);
                if ledger.wants(Hooks::EVENTS) {
                    self.announce_miss(key);
                }
            }
        }
        found
    }

    #[inline(always)]
    fn locate(&self, key: &[u8]) -> Option<(&Contents, &Entry)> {
        let (contents, entry) = self.locate_stored(key)?;
        self.is_live(entry).then_some((contents, entry))
    }

    #[inline(always)]
    fn locate_stored(&self, key: &[u8]) -> Option<(&Contents, &Entry)> {
        let hash = self.held.place(key);
        let contents = &self.held.shard(shard_of(hash)).partition(self.ledger.database)?.contents;
        Some((contents, contents.table.get(hash, key)?))
    }

    #[inline(always)]
    pub(super) fn is_live(&self, entry: &Entry) -> bool {
        let expired = is_expired(entry, self.ledger.expiry_time);
        if expired {
            self.note_stale(entry.key());
        }
        !expired
    }

    #[cold]
    fn note_stale(&self, key: &[u8]) {
        self.ledger.eventful.set(true);
        let stale = Stale { database: self.database(), key: key.to_vec(), is_missed: false };
        self.ledger.stale.borrow_mut().push(stale);
    }

    #[cold]
    fn announce_miss(&self, key: &[u8]) {
        match self.ledger.stale.borrow_mut().last_mut() {
            Some(stale) if stale.key == key && !stale.is_missed => stale.is_missed = true,
            _ => self.ledger.notify(Event::KEY_MISS, key),
        }
    }
}

/// By its deadline or by a tag. While a log is replayed, by neither.
#[inline(always)]
pub(super) fn is_expired(entry: &Entry, now: i64) -> bool {
    entry.is_timed()
        && (entry.deadline().is_some_and(|deadline| deadline < now)
            || entry.was_dead_at(super::PRESENT) && now != i64::MIN)
}
