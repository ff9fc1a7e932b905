//! The slots of a cluster node, each of which is one shard. A slot's shard must be held, or else
//! the token.

use collections::Entry;

use super::whole::estimate_bytes;
use super::{Db, Flush};
use crate::shard::Contents;

impl Db {
    /// The slot that all the running command's keys are in, unless it has none or several, may
    /// roam, or must wait for the slot to thaw.
    #[inline(always)]
    pub fn sole_open_slot(&self) -> Option<u16> {
        self.held.sole().filter(|&slot| !self.is_frozen(slot))
    }

    /// Whether commands wait while the slot is handed to another node.
    #[inline(always)]
    pub fn is_frozen(&self, slot: u16) -> bool {
        self.held.shard(slot.into()).is_frozen
    }

    pub fn set_frozen(&mut self, slot: u16, is_frozen: bool) {
        self.held.shard_mut(slot.into()).is_frozen = is_frozen;
    }

    /// Whether the slot's keys are copies of another node's, on their way here. Walks and counts of
    /// whole databases pass them over, and only that node's stream expires or evicts them.
    pub fn is_incoming(&self, slot: u16) -> bool {
        self.held.shard(slot.into()).is_incoming
    }

    pub fn set_incoming(&mut self, slot: u16, is_incoming: bool) {
        let shard = self.held.shard_mut(slot.into());
        if std::mem::replace(&mut shard.is_incoming, is_incoming) && !is_incoming {
            self.sweep_again(slot);
        }
    }

    fn slot_contents(&self, slot: u16) -> impl Iterator<Item = &Contents> {
        self.held.shard(slot.into()).partitions().map(|(_, partition)| &partition.contents)
    }

    /// In all databases, with the keys that are incoming or have expired.
    pub fn slot_size(&self, slot: u16) -> usize {
        self.slot_contents(slot).map(|contents| contents.table.len()).sum()
    }

    /// The memory of the slot's tables and keys, estimated from a sample.
    pub fn slot_bytes(&self, slot: u16) -> usize {
        let bytes =
            |contents: &Contents| contents.table.heap_bytes() + estimate_bytes(contents, 32);
        self.slot_contents(slot).map(bytes).sum()
    }

    /// In the selected database. Like [`Db::slot_entries`], it has expired keys that have not gone.
    pub fn slot_key_count(&self, slot: u16) -> usize {
        self.visible_contents(slot.into()).map_or(0, |contents| contents.table.len())
    }

    pub fn slot_entries(&self, slot: u16) -> impl Iterator<Item = &Entry> {
        self.visible_contents(slot.into()).into_iter().flat_map(|contents| contents.table.iter())
    }

    /// Removes the slots' keys from every database, in a time that does not depend on how many they
    /// are, which it returns. Logging this is up to the caller.
    pub fn drop_slots(&mut self, slots: impl Iterator<Item = u16>, how: Flush) -> usize {
        let slots = Vec::from_iter(slots);
        slots.iter().for_each(|&slot| self.set_incoming(slot, false));
        self.on_the_side(|db| db.empty_shards(slots.into_iter().map(usize::from), true, how))
    }
}
