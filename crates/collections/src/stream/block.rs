//! Neighbouring messages in one allocation: the first one's field names, then a record for each.

use std::ops::Range;

use super::StreamId;
use super::node_size::{self, BlockLimits};
use super::record::{Draft, Field, Message, Names, Record};
use crate::{Blob, Splice, prefetch, prefetch_bytes};

/// How far past its likely end a walk is loaded ahead, and how much of it at most.
const WALK_MARGIN: usize = 256;
const MOST_PREFETCHED: usize = 2048;

/// A deleted message keeps its bytes until the whole block goes, as in Redis.
#[derive(Clone)]
pub(super) struct Block {
    base: StreamId,
    /// The last ID appended, even if that message is deleted.
    pub last: StreamId,
    bytes: Blob,
    /// The records from the first live one on. What follows them is room to append.
    records: Range<usize>,
    live: u32,
    deleted: u32,
    node_size: usize,
}

/// What to do with a message while sweeping a block.
pub(super) enum Sweep {
    Delete,
    Keep,
    Stop,
}

impl Block {
    pub fn new(id: StreamId, fields: &[Field], capacity: usize) -> Self {
        let names_size = Names::size(fields);
        let needed = names_size + Draft::new(id, id, fields, false).size();
        let mut bytes = Blob::zeroed(needed.max(capacity));
        Names::write(&mut bytes, fields);
        let (records, node_size) = (names_size..names_size, node_size::of_empty(fields));
        let mut block = Self { base: id, last: id, bytes, records, live: 0, deleted: 0, node_size };
        block.append(id, fields);
        block
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.live as usize
    }

    #[inline]
    pub fn admits(&self, fields: &[Field], limits: BlockLimits) -> bool {
        limits.admit(self.node_size, self.len(), self.deleted as usize, fields)
    }

    #[inline]
    pub fn append(&mut self, id: StreamId, fields: &[Field]) {
        let own_names = !Names::read(&self.bytes).are_those_of(fields);
        let draft = Draft::new(id, self.base, fields, own_names);
        let place = self.records.end..self.records.end + draft.size();
        if place.end > self.bytes.len() {
            let len = self.bytes.len();
            self.bytes.splice(len..len, (place.end - len).max(len / 2));
        }
        self.records.end = place.end;
        draft.write(&mut self.bytes[place]);
        self.node_size += node_size::of_message(id, self.base, fields, own_names);
        self.last = id;
        self.live += 1;
    }

    /// Gives back the room to append, and returns the size that is left. The next block starts at
    /// `next`, so any deleted records from there on are cut off.
    pub fn close(&mut self, next: StreamId) -> usize {
        if next <= self.last {
            self.records.end = self.records.start + self.offset_of(next);
            self.last = Record::last(&self.bytes[self.records.clone()], self.base).id;
        }
        self.bytes.splice(self.records.end..self.bytes.len(), 0);
        self.records.end
    }

    #[inline]
    pub fn cursor(&self) -> Cursor<'_> {
        let records = &self.bytes[self.records.clone()];
        Cursor { base: self.base, names: Names::read(&self.bytes), records }
    }

    /// The messages up to `id`, without it, and those from `id` on.
    #[inline]
    pub fn split_at(&self, id: StreamId) -> (Cursor<'_>, Cursor<'_>) {
        let all = self.cursor();
        let (before, after) = all.records.split_at(self.offset_of(id));
        (Cursor { records: before, ..all }, Cursor { records: after, ..all })
    }

    /// Where among the records the first with at least `id` starts, sought from the nearer end.
    fn offset_of(&self, id: StreamId) -> usize {
        let records = &self.bytes[self.records.clone()];
        if id > self.last {
            return records.len();
        }
        if id <= self.base {
            return 0;
        }
        let [from_base, to_last] =
            [u128::from(id) - u128::from(self.base), u128::from(self.last) - u128::from(id)];
        // Each record leads to the next, so the walk would wait for one cache line after another.
        let guess = records.len() as f32 * (id.ms - self.base.ms) as f32
            / (self.last.ms - self.base.ms).max(1) as f32;
        let guess = records.len().min(guess as usize);
        if from_base <= to_last {
            prefetch_bytes(records, (guess + WALK_MARGIN).min(MOST_PREFETCHED));
            let mut at = 0;
            while let record = Record::first(&records[at..], self.base)
                && record.id < id
            {
                at += record.size;
            }
            return at;
        }
        let start =
            guess.saturating_sub(WALK_MARGIN).max(records.len().saturating_sub(MOST_PREFETCHED));
        prefetch_bytes(&records[start..], MOST_PREFETCHED);
        let mut at = records.len();
        while at > 0
            && let record = Record::last(&records[..at], self.base)
            && record.id >= id
        {
            at -= record.size;
        }
        at
    }

    /// `id` is at most the block's last.
    pub fn delete(&mut self, id: StreamId) -> bool {
        let at = self.records.start + self.offset_of(id);
        let record = Record::first(&self.bytes[at..], self.base);
        let found = record.id == id && record.is_live();
        if found {
            self.delete_at(at);
        }
        found
    }

    /// Judges each message in order. Returns whether the judge saw them all without stopping.
    pub fn sweep(&mut self, mut judge: impl FnMut(StreamId) -> Sweep) -> bool {
        let mut at = self.records.start;
        while at < self.records.end {
            let record = Record::first(&self.bytes[at..], self.base);
            let next = at + record.size;
            match record.is_live().then(|| judge(record.id)) {
                Some(Sweep::Stop) => return false,
                Some(Sweep::Delete) => self.delete_at(at),
                Some(Sweep::Keep) | None => {}
            }
            at = next;
        }
        true
    }

    fn delete_at(&mut self, at: usize) {
        Record::mark_deleted(&mut self.bytes[at..]);
        self.live -= 1;
        self.deleted += 1;
        while !self.records.is_empty()
            && let record = Record::first(&self.bytes[self.records.start..], self.base)
            && !record.is_live()
        {
            self.records.start += record.size;
        }
    }

    /// Loads what an append touches.
    pub fn prefetch_ends(&self) {
        self.bytes.prefetch();
        prefetch(self.bytes.as_ptr().wrapping_add(self.records.end));
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.heap_bytes()
    }

    pub fn compact(&mut self) {
        self.bytes.compact();
    }
}

/// Some of a block's messages, from either end.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor<'a> {
    base: StreamId,
    names: Names<'a>,
    records: &'a [u8],
}

impl<'a> Iterator for Cursor<'a> {
    type Item = Message<'a>;

    #[inline]
    fn next(&mut self) -> Option<Message<'a>> {
        while !self.records.is_empty() {
            let record = Record::first(self.records, self.base);
            self.records = &self.records[record.size..];
            if record.is_live() {
                return Some(record.message(self.names));
            }
        }
        None
    }
}

impl DoubleEndedIterator for Cursor<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        while !self.records.is_empty() {
            let record = Record::last(self.records, self.base);
            self.records = &self.records[..self.records.len() - record.size];
            if record.is_live() {
                return Some(record.message(self.names));
            }
        }
        None
    }
}
