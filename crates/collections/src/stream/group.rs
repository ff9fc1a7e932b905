//! A consumer group: how far it has read, and which messages its consumers still owe an answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Messages, Sorted, StreamId};
use crate::prefetch;

/// Roughly what a consumer's name takes, and a pending ID in its consumer's own map.
const BYTES_PER_NAME: usize = 32;
const BYTES_PER_OWNED_ID: usize = 2 * size_of::<StreamId>();
/// How many consumers are loaded ahead of a search among them.
const FEW_CONSUMERS: usize = 4;

const IS_PENDING: &str = "the indexes hold only pending IDs";

#[derive(Clone)]
pub struct Group {
    /// The last ID delivered.
    pub last_id: StreamId,
    /// How many messages were ever added up to `last_id`, if that is known.
    pub entries_read: Option<u64>,
    consumers: Sorted<Arc<[u8]>, Consumer>,
    pending: Sorted<StreamId, Pending>,
    /// The pending IDs by age. Few groups ask for that order, so it is kept only once one has.
    by_age: Option<BTreeMap<Age, StreamId>>,
    turns: u64,
}

/// A message that was delivered and not yet acknowledged.
#[derive(Clone, Debug)]
pub struct Pending {
    owner: Option<Arc<[u8]>>,
    /// Unix time in milliseconds, or zero if it was released.
    pub delivered_at: i64,
    pub deliveries: i64,
    turn: u64,
}

/// Released messages come first, then the rest by time, and ties in the order of their changes.
type Age = (bool, i64, u64);

impl Pending {
    /// Its consumer, unless it was released for any to claim.
    pub fn owner(&self) -> Option<&[u8]> {
        self.owner.as_deref()
    }

    /// Whether it has waited `millis` by `now`. One that was released always has.
    #[inline]
    pub fn has_idled(&self, millis: i64, now: i64) -> bool {
        self.owner.is_none() || millis == 0 || now.saturating_sub(self.delivered_at) >= millis
    }

    fn age(&self) -> Age {
        (self.owner.is_some(), self.delivered_at, self.turn)
    }
}

#[derive(Clone, Debug)]
pub struct Consumer {
    name: Arc<[u8]>,
    /// When it last tried to read or claim, in Unix milliseconds.
    pub seen_at: i64,
    /// When that last gave it a message.
    pub active_at: Option<i64>,
    pending: Sorted<StreamId, ()>,
}

impl Consumer {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    pub fn expect_pending(&mut self, len: usize) {
        self.pending.reserve(len);
    }

    pub fn pending_from(&self, start: StreamId) -> impl Iterator<Item = StreamId> {
        self.pending.starting_at(start).map(|(&id, ())| id)
    }
}

impl Group {
    pub fn new(last_id: StreamId, entries_read: Option<u64>) -> Self {
        let (consumers, pending) = Default::default();
        Self { last_id, entries_read, consumers, pending, by_age: None, turns: 0 }
    }

    /// Moves past `id`, the next of `messages` after [`Group::last_id`].
    #[inline]
    pub fn advance(&mut self, id: StreamId, messages: &Messages) {
        self.entries_read = match self.entries_read {
            Some(read)
                if self.last_id >= messages.first_id() && !messages.has_gap_from(self.last_id) =>
            {
                Some(read.wrapping_add(1))
            }
            _ => messages.added_up_to(id),
        };
        self.last_id = id;
    }

    /// How many of `messages` are still to be delivered, if the counters can tell.
    pub fn lag(&self, messages: &Messages) -> Option<i64> {
        if messages.entries_added == 0 || messages.is_empty() {
            return Some(0);
        }
        if self.last_id.max(messages.max_deleted_id) < messages.first_id() {
            return Some(messages.len() as i64);
        }
        let counted = self.entries_read.filter(|_| !messages.has_gap_from(self.last_id));
        let read = counted.or_else(|| messages.added_up_to(self.last_id))?;
        Some(messages.entries_added.wrapping_sub(read).cast_signed())
    }

    /// Whether it has yet to read or to acknowledge `id`.
    pub fn refers_to(&self, id: StreamId) -> bool {
        self.last_id < id || self.pending.contains_key(&id)
    }

    /// In the order of their names.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = &Consumer> {
        self.consumers.values()
    }

    pub fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(name)
    }

    pub fn consumer_mut(&mut self, name: &[u8]) -> Option<&mut Consumer> {
        self.consumers.get_mut(name)
    }

    /// Notes that consumer `name` was seen `now`. Returns whether it had to be created.
    pub fn see_consumer(&mut self, name: &[u8], now: i64) -> bool {
        if let Some(consumer) = self.consumers.get_mut(name) {
            consumer.seen_at = now;
            return false;
        }
        let name = Arc::<[u8]>::from(name);
        let pending = Sorted::new();
        self.consumers
            .insert(name.clone(), Consumer { name, seen_at: now, active_at: None, pending });
        true
    }

    /// Removes a consumer with its pending messages, and returns how many those were.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let consumer = self.consumers.remove(name)?;
        consumer.pending_from(StreamId::MIN).for_each(|id| _ = self.acknowledge(id));
        Some(consumer.pending.len())
    }

    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    pub fn expect_pending(&mut self, len: usize) {
        self.pending.reserve(len);
    }

    /// How many pending messages have no consumer.
    pub fn released_len(&self) -> usize {
        self.pending.len() - self.consumers().map(Consumer::pending_len).sum::<usize>()
    }

    /// The pending messages that have no consumer, in the order of their release.
    pub fn released(&self) -> Vec<StreamId> {
        let all = self.pending.iter().filter(|(_, pending)| pending.owner.is_none());
        let by_turn: BTreeMap<_, _> = all.map(|(&id, pending)| (pending.turn, id)).collect();
        by_turn.into_values().collect()
    }

    pub fn pending(&self, id: StreamId) -> Option<&Pending> {
        self.pending.get(&id)
    }

    pub fn pending_from(
        &self,
        start: StreamId,
    ) -> impl DoubleEndedIterator<Item = (StreamId, &Pending)> {
        self.pending.starting_at(start).map(|(&id, pending)| (id, pending))
    }

    /// What one of its consumers has pending.
    pub fn pending_of(
        &self,
        consumer: &Consumer,
        start: StreamId,
    ) -> impl Iterator<Item = (StreamId, &Pending)> {
        consumer.pending_from(start).map(|id| (id, self.pending.get(&id).expect(IS_PENDING)))
    }

    /// The pending messages, from the one that has waited longest.
    pub fn pending_by_age(&mut self) -> impl Iterator<Item = (StreamId, &Pending)> {
        let pending = &self.pending;
        let index = || pending.iter().map(|(&id, pending)| (pending.age(), id)).collect();
        self.by_age
            .get_or_insert_with(index)
            .values()
            .map(|id| (*id, pending.get(id).expect(IS_PENDING)))
    }

    /// Makes `id` pending for `consumer`, who must exist.
    pub fn assign(&mut self, id: StreamId, consumer: &[u8], delivered_at: i64, deliveries: i64) {
        let consumer = self.consumers.get_mut(consumer).expect("the consumer was seen");
        let is_new_to_owner = consumer.pending.insert(id, ()).is_none();
        let owner = Some(consumer.name.clone());
        let old = self.put(id, Pending { owner, delivered_at, deliveries, turn: self.turns });
        if is_new_to_owner && let Some(old) = old {
            self.disown(id, &old);
        }
    }

    /// Makes `id` pending for nobody, and next in line to be claimed.
    pub fn release(&mut self, id: StreamId, deliveries: i64) {
        let released = Pending { owner: None, delivered_at: 0, deliveries, turn: self.turns };
        if let Some(old) = self.put(id, released) {
            self.disown(id, &old);
        }
    }

    /// Returns whether `id` was pending.
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        let Some(pending) = self.pending.remove(&id) else { return false };
        if let Some(by_age) = &mut self.by_age {
            by_age.remove(&pending.age());
        }
        self.disown(id, &pending);
        true
    }

    fn put(&mut self, id: StreamId, pending: Pending) -> Option<Pending> {
        self.turns += 1;
        let age = pending.age();
        let old = self.pending.insert(id, pending);
        if let Some(by_age) = &mut self.by_age {
            if let Some(old) = &old {
                by_age.remove(&old.age());
            }
            by_age.insert(age, id);
        }
        old
    }

    fn disown(&mut self, id: StreamId, pending: &Pending) {
        if let Some(owner) = pending.owner().and_then(|name| self.consumers.get_mut(name)) {
            owner.pending.remove(&id);
        }
    }

    /// Loads its maps while they are small, and then those of its consumers.
    pub(super) fn prefetch(&self, stage: u8) {
        if stage == 0 {
            self.pending.prefetch();
            return self.consumers.prefetch();
        }
        for (name, consumer) in self.consumers.few().iter().take(FEW_CONSUMERS) {
            prefetch(name.as_ptr());
            consumer.pending.prefetch();
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let indexed = self.by_age.as_ref().map_or(0, BTreeMap::len);
        self.pending.heap_bytes()
            + self.pending.len() * BYTES_PER_OWNED_ID
            + self.consumers.heap_bytes()
            + self.consumers.len() * BYTES_PER_NAME
            + indexed * 2 * size_of::<(Age, StreamId)>()
    }
}
