//! Removing a stream's oldest messages.

use super::block::Sweep;
use super::{Stream, StreamId};

#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub threshold: Threshold,
    /// Leaves a block alone unless all of it can go. Has no effect if references matter, since
    /// each message must then be visited anyway.
    pub approximate: bool,
    /// Stops before a block that could take the number removed above this.
    pub most: usize,
    pub references: References,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threshold {
    MaxLen(usize),
    MinId(StreamId),
}

/// What removing a message does about consumer groups that still refer to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// It stays in their pending lists.
    #[default]
    Keep,
    /// It leaves their pending lists too.
    Delete,
    /// It is not removed until every group has read and acknowledged it.
    Respect,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trimmed {
    pub count: usize,
    /// An exact trim of everything up to this ID would have removed the same messages.
    pub up_to: StreamId,
}

impl Threshold {
    /// Whether messages up to `last` are beyond the threshold, if `left` would remain without them.
    #[inline]
    fn excludes(self, last: StreamId, left: usize) -> bool {
        match self {
            Self::MaxLen(len) => left >= len,
            Self::MinId(id) => last < id,
        }
    }
}

impl Stream {
    #[inline]
    pub fn trim(&mut self, trim: Trim) -> Trimmed {
        let mut trimmed = Trimmed::default();
        let mut next = Some(0);
        while let Some(at) = next
            && let Some((len, last)) = self.messages.block_extent(at)
            && trimmed.count + len <= trim.most
        {
            let plain = trim.references == References::Keep;
            if plain && trim.threshold.excludes(last, self.messages.len() - len) {
                self.messages.drop_block(at);
                trimmed = Trimmed { count: trimmed.count + len, up_to: last };
            } else if plain && trim.approximate {
                break;
            } else {
                next = self.trim_within_block(at, trim, &mut trimmed);
            }
        }
        trimmed
    }

    fn trim_within_block(&mut self, at: usize, trim: Trim, trimmed: &mut Trimmed) -> Option<usize> {
        let mut len = self.messages.len();
        let groups = &mut self.groups;
        self.messages.sweep_block(at, |id| {
            if !trim.threshold.excludes(id, len - 1) {
                return Sweep::Stop;
            }
            match trim.references {
                References::Keep => {}
                References::Delete => {
                    groups.values_mut().for_each(|group| _ = group.acknowledge(id))
                }
                References::Respect if groups.values().any(|group| group.last_id < id) => {
                    return Sweep::Stop;
                }
                References::Respect if groups.values().any(|group| group.refers_to(id)) => {
                    return Sweep::Keep;
                }
                References::Respect => {}
            }
            len -= 1;
            *trimmed = Trimmed { count: trimmed.count + 1, up_to: id };
            Sweep::Delete
        })
    }
}
