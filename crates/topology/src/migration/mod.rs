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
//! target fails without a word, the source outbids the only epoch that the offer allowed. That, or a
//! failover, can undo a claim that had begun to be served, so `min-replicas-to-ack` adds [`Pledge`]s.

mod export;
mod import;
mod pledges;
mod succession;
mod wire;

pub use export::{Export, Limits, Outcome, Phase, Step, Supply};
pub use import::{Import, Reaction};
pub use pledges::{Chore, Pledge};
pub use succession::{Claim, Legacy, Mark, Verdict, copies_needed};

use crate::cluster::{Cluster, Flags, Member, NodeId, SlotSet};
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
    /// Ends the import as [`Request::Abort`] does, for a node that must know whether it was too late.
    Inquire,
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
    /// It cannot say yet, or the slots are now neither shard's, as the source is about to hear.
    Unsettled,
}

/// Whether the node is known, is a primary, and has neither failed nor restarted without its data.
fn is_live_primary(node: NodeId, cluster: &Cluster) -> bool {
    let is_sound = |member: &Member| !member.is(Flags::FAILED) && !member.is_guarded();
    cluster.member(node).is_some_and(|member| member.is(Flags::PRIMARY) && is_sound(member))
}

impl Plan {
    fn is_all_owned_by(&self, node: NodeId, cluster: &Cluster) -> bool {
        cluster.count_owned(node, &self.slots) == self.slots.len()
    }

    fn is_partly_owned_by(&self, node: NodeId, cluster: &Cluster) -> bool {
        cluster.count_owned(node, &self.slots) > 0
    }

    /// Why the move cannot begin or go on, if the cluster has changed under it.
    pub fn obstacle(&self, cluster: &Cluster) -> Option<&'static str> {
        if !self.is_all_owned_by(self.source, cluster) {
            Some("the source does not own all the slots")
        } else if !is_live_primary(self.source, cluster) {
            Some("the source is not a working primary")
        } else if cluster.myself().id == self.source && cluster.may_have_lost_data() {
            Some("the source has restarted, and no replica has confirmed its data yet")
        } else if !is_live_primary(self.target, cluster) {
            Some("the target is not a working primary")
        } else {
            None
        }
    }
}
