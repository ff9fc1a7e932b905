//! Streams: messages in packed blocks, with consumer groups and idempotent producers.

mod block;
mod group;
mod id;
mod messages;
mod node_size;
mod producers;
mod record;
mod sorted;
mod trim;

pub use group::{Consumer, Group, Pending};
pub use id::{IdText, StreamId};
pub use messages::Messages;
pub use node_size::{BlockLimits, MAX_MESSAGE_BYTES, message_bytes};
pub use producers::{Producers, Window};
pub use record::{Field, Fields, Message};
pub use sorted::Sorted;
pub use trim::{References, Threshold, Trim, Trimmed};

use crate::{Collection, Kind, Large, Part, Stored, StoredMut};

/// How many groups an estimate of the size looks at.
const SAMPLED_GROUPS: usize = 16;
/// Among more groups, a search ahead of time would cost what it saves.
const FEW_GROUPS: usize = 4;

/// Of a group or a producer. A short one lies in its map, so finding it loads nothing else.
pub type Name = smallvec::SmallVec<[u8; 16]>;

/// The parts are public so that a group can change while messages are being read.
#[derive(Clone)]
pub struct Stream {
    pub messages: Messages,
    pub groups: Sorted<Name, Group>,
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
        Self { messages: Messages::new(), groups: Sorted::new(), producers: Producers::new() }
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
        let sizes = sample.map(|(name, group)| name.len() + group.heap_bytes());
        let groups = self.groups.heap_bytes() + sizes.sum::<usize>() / sampled * self.groups.len();
        self.messages.heap_bytes() + groups + self.producers.heap_bytes()
    }

    fn compact(&mut self, cursor: usize) -> Option<usize> {
        self.messages.compact(cursor)
    }

    /// A member is the name of a group.
    fn prefetch<'a>(&self, part: Part<'a>, stage: u8) -> Part<'a> {
        self.messages.prefetch_tail(stage);
        let Part::Member(name) = part else {
            self.producers.prefetch(stage);
            return if stage == 0 { part } else { Part::Nothing };
        };
        if stage == 0 {
            self.groups.prefetch();
        } else if self.groups.len() > FEW_GROUPS {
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
