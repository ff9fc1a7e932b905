//! How a handover loses no write under `min-replicas-to-ack`, whoever fails over during it.
//!
//! Epochs cannot decide it, since an election in either shard takes a greater one. So each shard
//! first binds itself by a [`Pledge`], in its log. What the replicas have acknowledged, every later
//! primary has.
//!
//! - The source offers the slots only once its pledge is acknowledged. From then on, no node of its
//!   shard serves them or takes a new epoch until the target's shard has said what it did.
//! - The target claims the slots only once its own pledge is acknowledged. Any later primary of its
//!   shard then takes them too.
//! - The target's shard refuses only once the replicas have acknowledged that it has no such pledge.
//!
//! A shard's open pledges are part of its data: each change is logged, and snapshots carry them.

use super::{Answer, Plan, is_live_primary};
use crate::cluster::{Cluster, Member, NodeId, SlotSet};
use crate::protocol::Epoch;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pledge {
    Offered(Plan),
    /// With the epoch that the claim must exceed.
    Accepted(Plan, Epoch),
}

/// What a driver must do about a pledge. It asks again and again, until that is [`Chore::Done`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chore {
    Wait,
    /// Send that node [`Request::Inquire`](super::Request::Inquire), and give the answer to
    /// [`Pledge::hear`].
    Inquire(NodeId),
    /// Claim the slots under an epoch above this one. Unless the pledge `is_acknowledged`, first log
    /// the pledges, and wait until that is.
    Take {
        after: Epoch,
        is_acknowledged: bool,
    },
    /// Call [`Cluster::close_pledge`]. A primary then logs the pledges.
    Close,
    Done,
}

impl Pledge {
    pub fn plan(&self) -> &Plan {
        let (Self::Offered(plan) | Self::Accepted(plan, _)) = self;
        plan
    }

    /// While this node `is_exporting` those slots, the export finds out what became of them.
    pub fn chore(&self, cluster: &Cluster, is_exporting: bool) -> Chore {
        let myself = cluster.myself();
        let is_primary = myself.primary.is_none();
        match self {
            _ if !cluster.pledges.contains(self) => Chore::Done,
            Self::Offered(_) if is_exporting => Chore::Wait,
            Self::Offered(plan) if cluster.doubts(plan) => {
                let must_know = is_primary || cluster.is_candidate();
                if must_know { Chore::Inquire(plan.answerer(cluster)) } else { Chore::Wait }
            }
            _ if !cluster.is_leading() => Chore::Wait,
            Self::Offered(_) => Chore::Close,
            Self::Accepted(plan, _) if plan.is_all_owned_by(myself.id, cluster) => Chore::Close,
            Self::Accepted(..) if cluster.is_in_doubt() => Chore::Wait,
            // A former primary that has claimed them had it acknowledged. It will not become a
            // replica, and so acknowledge anything itself, until it has lost them.
            Self::Accepted(plan, after) => {
                let is_ours = |owner: &Member| owner.shard == myself.shard;
                let is_claimed = plan.slots.iter().any(|it| cluster.owner(it).is_some_and(is_ours));
                Chore::Take { after: *after, is_acknowledged: is_claimed }
            }
        }
    }

    /// Returns true if the slots stay, and the pledge is to be closed.
    pub fn hear(answerer: NodeId, answer: &Answer, cluster: &mut Cluster) -> bool {
        if let Answer::Taken { epoch, slots } = answer {
            cluster.hear_claim(answerer, *epoch, slots);
        }
        matches!(answer, Answer::Refused(_))
    }
}

impl Plan {
    /// Who can say what has become of an offer: the target, or else its successor.
    pub fn answerer(&self, cluster: &Cluster) -> NodeId {
        let may_answer = |member: &&Member| {
            cluster.are_in_one_shard(member.id, self.target) && is_live_primary(member.id, cluster)
        };
        let latest = cluster.members().filter(may_answer).max_by_key(|member| member.config_epoch);
        latest.filter(|_| cluster.uses_fences()).map_or(self.target, |member| member.id)
    }
}

impl Cluster {
    pub fn pledges(&self) -> &[Pledge] {
        &self.pledges
    }

    /// Takes the pledges that came with this node's data. Returns those that are new to it.
    pub fn adopt_pledges(&mut self, pledges: Vec<Pledge>) -> Vec<Pledge> {
        let old = std::mem::replace(&mut self.pledges, pledges);
        self.pledges.iter().filter(|pledge| !old.contains(pledge)).cloned().collect()
    }

    /// Says whether it is new.
    pub fn open_pledge(&mut self, pledge: &Pledge) -> bool {
        let is_new = self.pledges.iter().all(|open| open.plan() != pledge.plan());
        self.pledges.extend(is_new.then(|| pledge.clone()));
        is_new
    }

    /// Says whether there was one.
    pub fn close_pledge(&mut self, plan: &Plan) -> bool {
        self.pledges.extract_if(.., |pledge| pledge.plan() == plan).count() > 0
    }

    /// The keys of these slots have been dropped, so they can no longer be taken.
    pub fn revoke_pledges(&mut self, slots: &SlotSet) {
        let is_emptied = |plan: &Plan| plan.slots.iter().any(|slot| slots.contains(slot));
        self.pledges.retain(|it| !matches!(it, Pledge::Accepted(plan, _) if is_emptied(plan)));
    }

    /// The slots that this shard has pledged to take, and whose keys it must keep.
    pub fn accepted_slots(&self) -> SlotSet {
        let accepted = self.pledges.iter().filter(|it| matches!(it, Pledge::Accepted(..)));
        accepted.flat_map(|pledge| pledge.plan().slots.iter()).collect()
    }

    pub fn offered_slots(&self) -> SlotSet {
        let offered = self.pledges.iter().filter(|it| matches!(it, Pledge::Offered(_)));
        offered.flat_map(|pledge| pledge.plan().slots.iter()).collect()
    }

    /// Whether a claim under a new epoch might take back slots that another shard already serves.
    pub fn is_in_doubt(&self) -> bool {
        self.pledges.iter().any(|it| matches!(it, Pledge::Offered(plan) if self.doubts(plan)))
    }

    /// Forgetting the target is how an operator ends the wait for a shard that is gone for good.
    fn doubts(&self, plan: &Plan) -> bool {
        let head = self.myself().primary.unwrap_or(self.myself().id);
        plan.is_partly_owned_by(head, self) && self.member(plan.target).is_some()
    }

    pub fn are_in_one_shard(&self, one: NodeId, other: NodeId) -> bool {
        let shard = |id| self.member(id).map(|member| member.shard);
        one == other || shard(one).is_some_and(|own| Some(own) == shard(other))
    }
}
