//! An atomic move of slots between two primaries.
//!
//! The source sends a stream, made of a snapshot of the slots and then their changes, as requests
//! that the target answers at once. When the target has nearly caught up, the source freezes the
//! slots, sends the rest, and waits until the target has made all of it safe. It then saves a
//! [`Promise`] and offers the slots. The target takes them under a new epoch, which is the one step
//! at which the owner changes.
//!
//! Before the promise, either side may give up, and the source just goes on serving. After it, the
//! source keeps the slots frozen, through restarts too, until it knows what the target did. If the
//! target fails without a word, the source outbids the only epoch that the offer allowed.

mod export;
mod import;
mod wire;

pub use export::{Export, Limits, Outcome, Phase, Step};
pub use import::{Import, Reaction};

use crate::cluster::{Cluster, Flags, NodeId, SlotSet};
use crate::protocol::Epoch;

pub type MoveId = NodeId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub id: MoveId,
    pub source: NodeId,
    pub target: NodeId,
    pub slots: SlotSet,
}

/// An offer of the slots. The target may take them only under the epoch after this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Promise {
    pub stream_len: u64,
    pub epoch: Epoch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Begin,
    /// A piece of the stream, which travels beside it. An empty one only asks for the progress.
    Data {
        offset: u64,
        len: u64,
    },
    /// It may be repeated.
    Offer(Promise),
    Abort,
}

/// How far the target has come in the stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub consumed: u64,
    /// What the target's file and replicas have. Zero until that includes the whole snapshot.
    pub safe: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Progress(Progress),
    /// The target owns the slots. This is its whole claim.
    Taken {
        epoch: Epoch,
        slots: Box<SlotSet>,
    },
    /// The offer's epoch is too low for a claim to win.
    Behind {
        epoch: Epoch,
    },
    /// The target has not taken the slots, and never will.
    Refused(String),
    /// The slots are now neither node's, as the source is about to hear.
    Unsettled,
}

/// What a move needs to know of the cluster.
pub trait Chart {
    fn owner(&self, slot: u16) -> Option<NodeId>;
    /// Whether the node is known, is a primary, and has not been found to have failed.
    fn is_live_primary(&self, node: NodeId) -> bool;
    fn greatest_epoch(&self) -> Epoch;
    /// This node's config epoch and slots.
    fn claim(&self) -> (Epoch, SlotSet);
}

impl Chart for Cluster {
    fn owner(&self, slot: u16) -> Option<NodeId> {
        self.owner(slot).map(|owner| owner.id)
    }

    fn is_live_primary(&self, node: NodeId) -> bool {
        self.member(node)
            .is_some_and(|member| member.is(Flags::PRIMARY) && !member.is(Flags::FAILED))
    }

    fn greatest_epoch(&self) -> Epoch {
        self.greatest_epoch()
    }

    fn claim(&self) -> (Epoch, SlotSet) {
        (self.myself().config_epoch, self.slots_of(self.myself().id))
    }
}

impl Plan {
    fn is_all_owned_by(&self, node: NodeId, chart: &impl Chart) -> bool {
        self.slots.iter().all(|slot| chart.owner(slot) == Some(node))
    }

    fn is_partly_owned_by(&self, node: NodeId, chart: &impl Chart) -> bool {
        self.slots.iter().any(|slot| chart.owner(slot) == Some(node))
    }

    /// Why the move cannot begin or go on, if the cluster has changed under it.
    pub fn obstacle(&self, chart: &impl Chart) -> Option<&'static str> {
        if !self.is_all_owned_by(self.source, chart) {
            Some("the source does not own all the slots")
        } else if !chart.is_live_primary(self.target) {
            Some("the target is not a working primary")
        } else {
            None
        }
    }
}
