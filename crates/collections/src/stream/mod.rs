//! Streams: messages in packed blocks, with consumer groups and idempotent producers.

mod block;
mod group;
mod id;
mod messages;
mod node_size;
mod producers;
mod record;
mod trim;

use std::collections::BTreeMap;

pub use group::{Consumer, Group, Pending};
pub use id::{IdText, StreamId};
pub use messages::Messages;
pub use node_size::{BlockLimits, MAX_MESSAGE_BYTES, message_bytes};
pub use producers::{Producers, Window};
pub use record::{Field, Fields, Message};
pub use trim::{References, Threshold, Trim, Trimmed};

use crate::{Collection, Kind, Large, Part, Stored, StoredMut, prefetch};

/// How many groups an estimate of the size looks at.
const SAMPLED_GROUPS: usize = 16;
/// How many are loaded ahead of a search among them.
const FEW_GROUPS: usize = 4;

/// The parts are public so that a group can change while messages are being read.
#[derive(Clone)]
pub struct Stream {
    pub messages: Messages,
    pub groups: BTreeMap<Box<[u8]>, Group>,
    pub producers: Producers,
}

/// The outcome of deleting a message by its ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Deleted,
    Missing,
    /// It was not there, but some group had it pending and no longer does.
    Unreferenced,
    /// A group has yet to read or acknowledge it.
    Refused,
}

impl Stream {
    pub const fn new() -> Self {
        Self { messages: Messages::new(), groups: BTreeMap::new(), producers: Producers::new() }
    }

    pub fn delete(&mut self, id: StreamId, references: References) -> Deletion {
        let mut was_pending = false;
        match references {
            References::Delete => {
                self.groups.values_mut().for_each(|group| was_pending |= group.acknowledge(id));
            }
            References::Respect if self.groups.values().any(|group| group.refers_to(id)) => {
                return Deletion::Refused;
            }
            References::Respect | References::Keep => {}
        }
        match (self.messages.delete(id), was_pending) {
            (true, _) => Deletion::Deleted,
            (false, true) => Deletion::Unreferenced,
            (false, false) => Deletion::Missing,
        }
    }
}

impl Default for Stream {
    fn default() -> Self {
        Self::new()
    }
}

impl Large for Stream {
    const KIND: Kind = Kind::Stream;

    fn len(&self) -> usize {
        self.messages.len()
    }

    fn heap_bytes(&self) -> usize {
        let sample = self.groups.iter().take(SAMPLED_GROUPS);
        let sampled = sample.len().max(1);
        let sizes =
            sample.map(|(name, group)| name.len() + size_of::<Group>() + group.heap_bytes());
        let groups = sizes.sum::<usize>() / sampled * self.groups.len();
        self.messages.heap_bytes() + groups + self.producers.heap_bytes()
    }

    fn compact(&mut self, cursor: usize) -> Option<usize> {
        self.messages.compact(cursor)
    }

    /// A member is the name of a group.
    fn prefetch<'a>(&self, part: Part<'a>, stage: u8) -> Part<'a> {
        self.messages.prefetch_tail(stage);
        let Part::Member(name) = part else {
            return if stage == 0 { part } else { Part::Nothing };
        };
        if stage == 0 {
            for (name, group) in self.groups.iter().take(FEW_GROUPS) {
                prefetch(name.as_ptr());
                prefetch(group);
                prefetch(std::ptr::from_ref(group).wrapping_add(1).wrapping_byte_sub(1));
            }
        } else if self.groups.len() > FEW_GROUPS {
            // The search would cost what it saves.
            return Part::Nothing;
        } else if let Some(group) = self.groups.get(name) {
            group.prefetch(stage - 1);
        }
        if stage < 2 { part } else { Part::Nothing }
    }
}

/// A stream is packed only between the creation of its key and its first change.
impl Collection for Stream {
    type Ref<'a> = &'a Stream;
    type Mut<'a> = &'a mut Stream;

    #[inline]
    fn view(stored: Stored<'_, Self>) -> &Stream {
        static EMPTY: Stream = Stream::new();
        match stored {
            Stored::Packed(_) => &EMPTY,
            Stored::Large(stream) => stream,
        }
    }

    #[inline]
    fn view_mut(stored: StoredMut<'_, Self>) -> &mut Stream {
        stored.into_large()
    }

    fn encoding(_: Stored<'_, Self>) -> &'static str {
        "stream"
    }

    fn is_void(stored: Stored<'_, Self>) -> bool {
        matches!(stored, Stored::Packed(_))
    }

    #[inline]
    fn next_deadline(stored: Stored<'_, Self>) -> Option<i64> {
        Self::view(stored).producers.next_sweep_at()
    }
}
