//! What the replicas of either side must know, should one be promoted in the middle of a move.
//!
//! The bus and the change log run on different connections, so either may be ahead. A replica
//! therefore finds in the log whatever bears on its keys: that they are on their way in, that they
//! are all there, and who has taken the slots whose keys it is about to drop.

use std::time::Duration;

use super::{Plan, Pledge};
use crate::Moment;
use crate::cluster::{Cluster, Flags, NodeId, SlotSet};
use crate::protocol::Epoch;

/// A line in a primary's change log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The keys of these slots are copies, to be kept hidden.
    Incoming(Plan),
    /// The end of a move's stream. The target may take the slots at any moment.
    Whole(Plan),
    /// Slots have come to this shard, or left it.
    Claim(Claim),
    /// All that are open from here on.
    Pledges(Vec<Pledge>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub owner: NodeId,
    pub epoch: Epoch,
    pub slots: SlotSet,
}

impl Claim {
    /// One for each node that now owns some of these slots.
    pub fn all_on(slots: &SlotSet, cluster: &Cluster) -> Vec<Self> {
        let mut claims = Vec::<Self>::new();
        for (slot, owner) in slots.iter().filter_map(|slot| Some((slot, cluster.owner(slot)?))) {
            match claims.iter_mut().rfind(|claim| claim.owner == owner.id) {
                Some(claim) => _ = claim.slots.insert(slot),
                None => claims.push(Self {
                    owner: owner.id,
                    epoch: owner.config_epoch,
                    slots: SlotSet::from_iter([slot]),
                }),
            }
        }
        claims
    }

    /// For a replica that finds it in its primary's log. Returns false if the replica has just won
    /// an election: it has then claimed these slots, and must not go on to drop their keys.
    #[must_use]
    pub fn apply(&self, cluster: &mut Cluster) -> bool {
        let is_replica = cluster.myself().primary.is_some();
        // A log can be old, and must not make a primary of a node that has stepped down since.
        if is_replica && cluster.member(self.owner).is_some_and(|owner| owner.is(Flags::PRIMARY)) {
            cluster.hear_claim(self.owner, self.epoch, &self.slots);
        }
        is_replica
    }
}

/// A whole import, on a replica that has replaced its target without hearing whether that took the
/// slots. If it did, the source has dropped the keys, and these are the only ones.
pub struct Legacy {
    plan: Plan,
    until: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Wait,
    /// Claim the slots under a new epoch.
    Take,
    /// Drop the keys of the slots that are not this node's.
    Discard,
}

impl Legacy {
    /// Nodes that know of the target's claim pass it on every second. `patience` is how long they
    /// may be out of reach.
    pub fn new(plan: Plan, now: Moment, patience: Duration) -> Self {
        Self { plan, until: now + patience }
    }

    pub fn judge(&self, now: Moment, cluster: &Cluster) -> Verdict {
        let myself = cluster.myself();
        if !myself.is(Flags::PRIMARY) || self.plan.is_all_owned_by(myself.id, cluster) {
            Verdict::Discard
        } else if cluster.pledges().iter().any(|pledge| *pledge.plan() == self.plan) {
            // That sees to them.
            Verdict::Wait
        } else if self.plan.is_all_owned_by(self.plan.target, cluster) {
            Verdict::Take
        } else if now > self.until {
            Verdict::Discard
        } else {
            Verdict::Wait
        }
    }
}

/// How many replicas must have an import's keys before they are safe: any that could be elected,
/// and as many as a write needs.
pub fn copies_needed(cluster: &Cluster, online: usize, min_replicas_to_ack: u32) -> usize {
    let known = cluster.replicas_of(cluster.myself().id);
    let live = known.filter(|replica| !replica.is(Flags::SUSPECTED | Flags::FAILED)).count();
    live.max(online).max(min_replicas_to_ack as usize)
}
