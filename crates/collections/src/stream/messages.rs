//! A stream's messages in order, and the counters that outlive them.

use std::collections::VecDeque;

use super::block::{Block, Sweep};
use super::{BlockLimits, Field, Message, StreamId};
use crate::prefetch;

/// How many blocks one step of compaction looks at.
const BLOCKS_AT_ONCE: usize = 32;
/// The most that a new block reserves on the evidence of the one before it.
const MAX_RESERVED_BYTES: usize = 8192;

#[derive(Clone)]
pub struct Messages {
    /// None is empty.
    blocks: VecDeque<Block>,
    len: usize,
    block_bytes: usize,
    /// The highest ID ever added. It may be set to anything from the last message's ID upward.
    pub last_id: StreamId,
    /// The highest ID deleted by name. Trimming does not count.
    pub max_deleted_id: StreamId,
    pub entries_added: u64,
}

impl Messages {
    pub(super) const fn new() -> Self {
        Self {
            blocks: VecDeque::new(),
            len: 0,
            block_bytes: 0,
            last_id: StreamId::MIN,
            max_deleted_id: StreamId::MIN,
            entries_added: 0,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// The messages of each block. None is empty.
    pub fn blocks(&self) -> impl Iterator<Item = impl Iterator<Item = Message<'_>>> {
        self.blocks.iter().map(Block::cursor)
    }

    #[inline]
    pub fn first(&self) -> Option<Message<'_>> {
        self.blocks.front()?.cursor().next()
    }

    pub fn last(&self) -> Option<Message<'_>> {
        self.blocks.back()?.cursor().next_back()
    }

    /// The first message's ID, or 0-0 if there is none.
    #[inline]
    pub fn first_id(&self) -> StreamId {
        self.first().map_or(StreamId::MIN, |message| message.id)
    }

    pub fn get(&self, id: StreamId) -> Option<Message<'_>> {
        self.blocks.get(self.block_of(id))?.split_at(id).1.next().filter(|found| found.id == id)
    }

    /// The messages from `start` on.
    #[inline]
    pub fn ascending(&self, start: StreamId) -> impl Iterator<Item = Message<'_>> {
        let mut blocks = self.blocks.range(self.block_of(start)..);
        let mut cursor = blocks.next().map(|block| block.split_at(start).1).unwrap_or_default();
        std::iter::from_fn(move || {
            loop {
                match cursor.next() {
                    None => cursor = blocks.next()?.cursor(),
                    message => return message,
                }
            }
        })
    }

    /// The messages from `end` back.
    #[inline]
    pub fn descending(&self, end: StreamId) -> impl Iterator<Item = Message<'_>> {
        let at = self.block_of(end);
        let mut blocks = self.blocks.range(..at);
        let mut cursor = self.blocks.get(at).map_or_else(Default::default, |block| {
            end.next().map_or_else(|| block.cursor(), |after| block.split_at(after).0)
        });
        std::iter::from_fn(move || {
            loop {
                match cursor.next_back() {
                    None => cursor = blocks.next_back()?.cursor(),
                    message => return message,
                }
            }
        })
    }

    /// Appends a message, whose ID must be above [`Messages::last_id`].
    #[inline]
    pub fn append(&mut self, id: StreamId, fields: &[Field], limits: BlockLimits) {
        assert!(id > self.last_id, "IDs ascend");
        match self.blocks.back_mut() {
            // A deleted message can be above `last_id`, if that was set back after a trim.
            Some(block) if id > block.last && block.admits(fields, limits) => {
                let before = block.heap_bytes();
                block.append(id, fields);
                self.block_bytes += block.heap_bytes() - before;
            }
            _ => self.open_block(id, fields),
        }
        self.len += 1;
        self.last_id = id;
        self.entries_added = self.entries_added.wrapping_add(1);
    }

    fn open_block(&mut self, id: StreamId, fields: &[Field]) {
        let mut capacity = 0;
        match self.blocks.back_mut() {
            Some(full) => {
                self.block_bytes -= full.heap_bytes();
                capacity = full.close(id).min(MAX_RESERVED_BYTES);
                self.block_bytes += full.heap_bytes();
            }
            // Most streams never need a second block.
            None => self.blocks.reserve_exact(1),
        }
        let block = Block::new(id, fields, capacity);
        self.block_bytes += block.heap_bytes();
        self.blocks.push_back(block);
    }

    pub fn delete(&mut self, id: StreamId) -> bool {
        let at = self.block_of(id);
        if !self.blocks.get_mut(at).is_some_and(|block| block.delete(id)) {
            return false;
        }
        self.len -= 1;
        self.max_deleted_id = self.max_deleted_id.max(id);
        if self.blocks[at].len() == 0 {
            self.drop_block(at);
        }
        true
    }

    /// The number of messages in block `at`, and an ID that none of them is above.
    #[inline]
    pub(super) fn block_extent(&self, at: usize) -> Option<(usize, StreamId)> {
        self.blocks.get(at).map(|block| (block.len(), block.last))
    }

    pub(super) fn drop_block(&mut self, at: usize) {
        let block = self.blocks.remove(at).expect("the block exists");
        self.len -= block.len();
        self.block_bytes -= block.heap_bytes();
        if self.blocks.len() < self.blocks.capacity() / 4 {
            self.blocks.shrink_to(self.blocks.len() * 2);
        }
    }

    /// Judges the messages of block `at`. Returns the next block, unless the judge stopped.
    pub(super) fn sweep_block(
        &mut self,
        at: usize,
        judge: impl FnMut(StreamId) -> Sweep,
    ) -> Option<usize> {
        let block = &mut self.blocks[at];
        let before = block.len();
        let finished = block.sweep(judge);
        self.len -= before - block.len();
        if block.len() > 0 {
            return finished.then_some(at + 1);
        }
        self.drop_block(at);
        Some(at)
    }

    /// The first block that reaches `id`, or their number if none does.
    #[inline]
    fn block_of(&self, id: StreamId) -> usize {
        let reaches = |block: &Block| block.last >= id;
        // Readers mostly follow the tail.
        match self.blocks.len().checked_sub(2) {
            Some(at) if !reaches(&self.blocks[at]) => {
                at + 2 - usize::from(reaches(&self.blocks[at + 1]))
            }
            _ => self.blocks.partition_point(|block| !reaches(block)),
        }
    }

    /// Whether a message from `id` on may have been deleted, which spoils counting by position.
    #[inline]
    pub(super) fn has_gap_from(&self, id: StreamId) -> bool {
        self.max_deleted_id != StreamId::MIN && self.max_deleted_id >= id && !self.is_empty()
    }

    /// How many messages were ever added up to `id`, if the counters can tell.
    pub fn added_up_to(&self, id: StreamId) -> Option<u64> {
        if self.entries_added == 0 || id == self.last_id || (self.is_empty() && id < self.last_id) {
            return Some(self.entries_added);
        }
        if id != StreamId::MIN && id < self.max_deleted_id {
            return None;
        }
        let first = self.first()?.id;
        let gone = self.entries_added.wrapping_sub(self.len as u64);
        (id <= first && self.max_deleted_id < first)
            .then(|| gone.wrapping_add((id == first).into()))
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.blocks.capacity() * size_of::<Block>() + self.block_bytes
    }

    pub(super) fn compact(&mut self, cursor: usize) -> Option<usize> {
        self.blocks.iter_mut().skip(cursor).take(BLOCKS_AT_ONCE).for_each(Block::compact);
        Some(cursor + BLOCKS_AT_ONCE).filter(|&next| next < self.blocks.len())
    }

    pub(super) fn prefetch_tail(&self, stage: u8) {
        match (self.blocks.back(), stage) {
            (Some(block), 0) => prefetch(block),
            (Some(block), 1) => block.prefetch_ends(),
            _ => {}
        }
    }
}
