//! How a replica comes to take the place of its primary.
//!
//! A primary that owns slots has one vote in each epoch, so an epoch has at most one winner. Under
//! `min-replicas-to-ack` the winner then does what a sentinel would ([`crate::protocol`]): it fences
//! its shard, and takes over only if enough of the fenced nodes hold no more than it does. Fences
//! never lapse, so a shard that is left half fenced holds another election, in which the old
//! primary may stand too.
//!
//! When too many of a shard have restarted, no replica can be vouched for. The restarted primary
//! then stands itself, if its AOF has all that it answered, and needs the whole shard fenced.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use super::{At, Body, Cluster, Duty, Flags, Header, LinkId, ME, Member, NodeId};
use crate::Moment;
use crate::protocol::{Epoch, Fence, Order};

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A larder voter backs no rival of a candidate for this long, which is time enough to hear of a win.
const LOYALTY: Duration = millis(1000);
/// How long the first ballot among larder nodes stays open. Each further one gets twice as long.
const FIRST_BALLOT: Duration = millis(400);
/// Shards that fail together would split the votes of one epoch, so they take turns.
const SHARD_TURN: Duration = millis(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    /// An operator asked for it.
    Handover,
    /// The primary's process has ended, or has restarted and given up its place.
    Death,
    Silence,
    /// An earlier election fenced nodes of this shard, and promoted none.
    Unfinished,
    /// This is a restarted primary, and too few of its shard have their data for another to be elected.
    Resumption,
}

pub(super) struct Election {
    cause: Cause,
    since: Moment,
    jitter: Duration,
    ballots: u32,
    ballot: Option<Ballot>,
}

struct Ballot {
    epoch: Epoch,
    /// How long each stage may take.
    span: Duration,
    closes_at: Moment,
    votes: BTreeSet<NodeId>,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Voting,
    Fencing,
    Promoting,
}

impl Cluster {
    fn cause(&self) -> Option<Cause> {
        let head = &self.members[self.head_of(ME)];
        if !head.is_voter() || !self.data.is_loaded {
            return None;
        } else if self.may_take_over() {
            return Some(Cause::Handover);
        } else if self.must_resume() {
            return Some(Cause::Resumption);
        } else if self.myself().primary.is_some() && self.settings.never_fails_over {
            return None;
        }
        if head.is(Flags::FAILED) && self.has_fresh_data(head.data.is_guarded) {
            let is_gone = head.is(Flags::NO_ADDRESS) || self.data.standing.master_link_refused;
            if head.data.is_guarded || head.has_died && is_gone {
                return Some(Cause::Death);
            }
            // Voters may have hurried on a sign that this node does not see.
            let silent_since =
                head.ping_sent.map_or(head.failed_at, |sent| sent.min(head.failed_at));
            if !head.is_larder() || self.now.since(silent_since) > self.settings.node_timeout {
                return Some(Cause::Silence);
            }
        }
        self.is_half_fenced().then_some(Cause::Unfinished)
    }

    fn must_resume(&self) -> bool {
        let complete = || self.shard_members().filter(|member| member.data.is_complete).count();
        self.data.resumable_epoch.is_some() && self.uses_fences() && complete() < self.vouchers()
    }

    pub fn is_candidate(&self) -> bool {
        self.election.is_some()
    }

    pub(super) fn is_forcing(&self) -> bool {
        self.election
            .as_ref()
            .is_some_and(|election| matches!(election.cause, Cause::Handover | Cause::Unfinished))
    }

    pub(super) fn tick_election(&mut self) {
        if let Some(Election { ballot: Some(ballot), .. }) = &self.election
            && ballot.stage == Stage::Promoting
        {
            // Replication has been told, so only its answer ends this.
            let (epoch, data) = (ballot.epoch, self.myself().data);
            if data.history_epoch == epoch && self.data.primary.is_none() {
                self.take_over(epoch);
            } else if data.fence_epoch != epoch {
                self.election = None;
            }
            return;
        }
        let Some(cause) = self.cause() else { return self.election = None };
        let mut election = match self.election.take() {
            Some(election)
                if election.cause == cause
                    || election.ballot.is_some() && cause != Cause::Handover =>
            {
                Election { cause, ..election }
            }
            _ => self.begin_election(cause, 0),
        };
        // Nothing goes out before the file is saved, so until then the others are not late.
        if let Some(ballot) = election.ballot.as_mut().filter(|_| self.must_save()) {
            ballot.closes_at = self.now + ballot.span;
        }
        match &election.ballot {
            Some(ballot) if self.now >= ballot.closes_at => {
                self.report(format!("The election of epoch {} has lapsed", ballot.epoch));
                election = self.begin_election(cause, election.ballots);
            }
            None if self.now.since(election.since) >= self.delay(&election)
                && self.could_fence()
                && !self.is_in_doubt() =>
            {
                // Only after a death is a quick second try worth the votes of slow disks.
                let patience = if cause == Cause::Death { 0 } else { 2 };
                let ballot = self.open_ballot(election.ballots + patience);
                self.election = Some(Election {
                    ballot: Some(ballot),
                    ballots: election.ballots + 1,
                    ..election
                });
                self.broadcast(&Body::VoteRequest, |member| member.is(Flags::PRIMARY));
                return self.review_ballot();
            }
            _ => {}
        }
        self.election = Some(election);
        self.review_ballot();
    }

    fn begin_election(&mut self, cause: Cause, ballots: u32) -> Election {
        let shard = self.myself().shard;
        self.notify(|member| member.shard == shard);
        let spread = if cause == Cause::Death && ballots == 0 { 10 } else { 500 };
        Election {
            cause,
            since: self.now,
            jitter: millis(self.rng.u64(..spread)),
            ballots,
            ballot: None,
        }
    }

    /// The replica with the most data goes first.
    fn delay(&self, election: &Election) -> Duration {
        let (myself, head) = (self.myself(), &self.members[self.head_of(ME)]);
        let key = |member: &Member| (member.position(), Reverse(member.id));
        let is_rival = |member: &&Member| !member.is_failing() && !member.is(Flags::NO_FAILOVER);
        let rank = self
            .replicas_of(head.id)
            .filter(is_rival)
            .filter(|rival| key(rival) > key(myself))
            .count() as u32;
        let failed = self.members().filter(|member| member.is_voter() && member.is_failing());
        let turn = SHARD_TURN * failed.filter(|other| other.id < head.id).count() as u32;
        match election.cause {
            Cause::Handover if election.ballots == 0 => Duration::ZERO,
            Cause::Handover | Cause::Resumption => election.jitter,
            Cause::Death => millis(20) + election.jitter + turn + millis(300) * rank,
            Cause::Silence => millis(500) + election.jitter + turn + millis(1000) * rank,
            Cause::Unfinished => millis(1000) + election.jitter + millis(1000) * rank,
        }
    }

    fn open_ballot(&mut self, doublings: u32) -> Ballot {
        // The primary may have taken the next epoch for a move, and died before it told anyone.
        self.current_epoch = self.greatest_epoch() + 1;
        let epoch = self.next_history_epoch();
        let mut votes = BTreeSet::new();
        if self.myself().is_voter() {
            self.last_vote_epoch = epoch;
            votes.insert(self.myself().id);
        }
        self.report(format!(
            "Asking for votes in epoch {epoch}, at offset {}",
            self.myself().offset
        ));
        // Redis gives no second vote for a shard within two timeouts, so asking sooner is no use.
        let slow = self.settings.node_timeout.saturating_mul(2).max(millis(2000));
        let is_quick = self
            .members()
            .all(|member| !member.is_voter() || member.dialect.is_none() || member.is_larder());
        let span = if is_quick { slow.min(FIRST_BALLOT * (1 << doublings.min(4))) } else { slow };
        Ballot { epoch, span, closes_at: self.now + span, votes, stage: Stage::Voting }
    }

    pub(super) fn count_vote(&mut self, voter: At, epoch: Epoch) {
        if let Some(Election { ballot: Some(ballot), .. }) = &mut self.election
            && ballot.epoch == epoch
            && self.members[voter].is_voter()
        {
            ballot.votes.insert(self.members[voter].id);
        }
    }

    fn review_ballot(&mut self) {
        let Some(Election { ballot: Some(ballot), .. }) = &self.election else { return };
        let (epoch, shard) = (ballot.epoch, self.myself().shard);
        let fence = Fence { epoch, leader: self.myself().id.to_string() };
        let stage = match ballot.stage {
            Stage::Voting if ballot.votes.len() < self.quorum() => return,
            Stage::Voting | Stage::Fencing if self.is_in_doubt() => return,
            Stage::Voting if !self.uses_fences() => {
                self.duties.push(Duty::Promote);
                return self.take_over(epoch);
            }
            Stage::Voting => {
                self.duties.push(Duty::Obey(Order::Fence(fence)));
                self.broadcast(&Body::Fence(epoch), |member| {
                    member.shard == shard && member.is_larder()
                });
                Stage::Fencing
            }
            Stage::Fencing
                if self.myself().data.fence_epoch == epoch
                    && self.is_vouched_for(|member| member.data.fence_epoch == epoch) =>
            {
                self.duties.push(Duty::Obey(Order::Promote(fence)));
                Stage::Promoting
            }
            Stage::Fencing | Stage::Promoting => return,
        };
        if let Some(Election { ballot: Some(ballot), .. }) = &mut self.election {
            (ballot.stage, ballot.closes_at) = (stage, self.now + ballot.span);
        }
    }

    /// Fences stop a shard, so none is raised unless the promotion looks likely to follow.
    fn could_fence(&self) -> bool {
        !self.uses_fences() || self.is_vouched_for(|member| !member.is_failing())
    }

    /// Whether the nodes that pass the test, and hold no more than this one, are too many to have
    /// all missed an acknowledged write.
    fn is_vouched_for(&self, test: impl Fn(&Member) -> bool) -> bool {
        let myself = self.myself();
        if let Some(epoch) = self.data.resumable_epoch {
            // Its data has no position, so any node that might have succeeded it must say that it has not.
            let has_stayed = |member: &Member| {
                member.primary == Some(myself.id) && member.data.history_epoch <= epoch
            };
            let vouches =
                |member: &Member| member.is_larder() && has_stayed(member) && test(member);
            return self.shard_members().skip(1).all(vouches);
        }
        let vouches = |member: &&Member| {
            member.data.is_complete && member.position() <= myself.position() && test(member)
        };
        !self.steering.is_foreign && self.shard_members().filter(vouches).count() >= self.vouchers()
    }

    /// How many nodes must vouch for a candidate.
    fn vouchers(&self) -> usize {
        let acknowledgers = self.data.standing.min_replicas_to_ack as usize;
        self.shard_members().count().saturating_sub(acknowledgers).max(1)
    }

    /// Claims the shard's slots. Replication has been told to promote this node.
    pub(super) fn take_over(&mut self, epoch: Epoch) {
        self.was_handed_its_slots = self.has_final_offset();
        let head = self.head_of(ME);
        self.members
            .slots_of(head)
            .without(&self.disowned)
            .iter()
            .for_each(|slot| self.assign(slot, Some(ME)));
        let myself = &mut self.members[ME];
        myself.set_role(None);
        myself.flags.insert(Flags::WANTS_REPLICAS);
        myself.config_epoch = myself.config_epoch.max(epoch);
        (self.election, self.minority_at, self.steering.has_restarted) = (None, None, false);
        self.end_handover();
        self.report(format!("Now the primary of its shard, in epoch {epoch}"));
        self.proclaim();
    }

    pub(super) fn consider_vote(&mut self, link: LinkId, candidate: At, request: &Header) {
        if !self.myself().is_voter() {
            return;
        }
        let (name, epoch) = (self.members[candidate].name(), request.current_epoch);
        let head = request.primary.unwrap_or(request.sender);
        if let Some(objection) = self.objection(&self.members[candidate], head, request) {
            return self.report(format!("No vote for {name} in epoch {epoch}: {objection}"));
        }
        self.last_vote_epoch = epoch;
        self.votes_cast.insert(head, (request.sender, self.now));
        self.promise();
        self.report(format!("Voted for {name} in epoch {epoch}"));
        let member = &self.members[candidate];
        self.send_on(
            member.outbound.filter(|_| member.is_connected).unwrap_or(link),
            Body::Vote,
            member.dialect,
        );
    }

    fn objection(
        &self,
        candidate: &Member,
        head: NodeId,
        request: &Header,
    ) -> Option<&'static str> {
        let has_failed = |head: &Member| head.is(Flags::FAILED) || head.data.is_guarded;
        let backs_another = |&(backed, at): &(NodeId, Moment)| match candidate.is_larder() {
            true => backed != candidate.id && self.now.since(at) < LOYALTY,
            false => self.now.since(at) < self.settings.node_timeout.saturating_mul(2),
        };
        let mut owners = request
            .slots
            .iter()
            .filter(|slot| !self.disowned.contains(*slot))
            .filter_map(|slot| self.owner(slot));
        if request.current_epoch < self.current_epoch {
            Some("a later epoch has begun")
        } else if self.last_vote_epoch >= request.current_epoch {
            Some("this node has voted in it")
        } else if !self.member(head).is_some_and(|head| request.is_forced || has_failed(head)) {
            Some("its primary has not failed")
        } else if self.votes_cast.get(&head).is_some_and(backs_another) {
            Some("this node has just voted for its shard")
        } else if owners.any(|owner| owner.config_epoch > request.config_epoch) {
            Some("its slots have a later owner")
        } else {
            None
        }
    }
}
