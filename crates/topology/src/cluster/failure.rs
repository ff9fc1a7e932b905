//! Suspicion, agreement that a node has failed, and whether the cluster is up.

use std::time::Duration;

use super::{At, Body, Cluster, Flags, LinkId, Member, NodeId, SLOT_COUNT};

/// A primary that restarts waits this long before it serves, to hear whether it has been replaced.
const START_DELAY: Duration = Duration::from_secs(2);
/// So does one that was cut off: for the node timeout, within these bounds.
const REJOIN_DELAY: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(5)];

impl Cluster {
    /// The process of a member has ended, as far as can be told from here.
    pub(super) fn note_death(&mut self, at: At) {
        let member = &mut self.members[at];
        // Only larder stops taking writes when a firewall makes it look dead.
        if member.has_died || !member.is_larder() {
            return;
        }
        member.has_died = true;
        let (id, is_voter) = (member.id, member.is_voter());
        // With no replica to promote, haste would only take the cluster down during a restart.
        if !is_voter || self.replicas_of(id).any(|replica| !replica.is_failing()) {
            self.suspect(at);
        }
    }

    pub(super) fn review_suspicions(&mut self) {
        let (now, timeout) = (self.now, self.settings.node_timeout);
        self.suspected.retain(|id| {
            self.members.find(*id).is_some_and(|at| self.members[at].is(Flags::SUSPECTED))
        });
        for at in 1..self.members.len() {
            let member = &self.members[at];
            // Any packet shows it alive: its pongs may be queued behind published messages.
            if member.ping_sent.is_some_and(|sent| now.since(sent.max(member.heard_at)) > timeout) {
                self.suspect(at);
            }
        }
        if self.is_abdicating() && self.rounds.is_multiple_of(10) {
            self.broadcast(&Body::Fail(self.myself().id), |_| true);
        }
    }

    /// A restarted primary that may have lost data declares itself failed, to be replaced.
    pub(super) fn is_abdicating(&self) -> bool {
        let myself = self.myself();
        // After a failover, the file may be too old to show the former primary as a replica.
        let is_heir =
            |other: &Member| other.primary == Some(myself.id) || other.shard == myself.shard;
        myself.data.is_guarded && myself.is_voter() && self.members().skip(1).any(is_heir)
    }

    fn suspect(&mut self, at: At) {
        let member = &mut self.members[at];
        if member.is_failing() || member.is(Flags::HANDSHAKE) {
            return;
        }
        member.flags.insert(Flags::SUSPECTED);
        let id = member.id;
        self.suspected.insert(id);
        self.touch();
        // Its replicas need the voters' word, and each other's offsets, sooner than gossip goes.
        if self.myself().is_voter() || self.myself().primary == Some(id) {
            self.notify(|other| other.primary == Some(id));
        }
        self.review_failure(at);
    }

    /// How many voters have said of late that a member is failing.
    pub fn accusations(&self, member: &Member) -> usize {
        let is_fresh = |at| self.now.since(at) <= self.settings.node_timeout.saturating_mul(2);
        let counts = |id| self.member(id).is_some_and(Member::is_voter);
        member.accusers.iter().filter(|(id, at)| is_fresh(*at) && counts(*id)).count()
    }

    pub(super) fn review_failure(&mut self, at: At) {
        let member = &self.members[at];
        if member.is(Flags::SUSPECTED)
            && self.accusations(member) + usize::from(self.myself().is_voter()) >= self.quorum()
        {
            let (id, text) =
                (member.id, format!("{} has failed, as most primaries agree", member.name()));
            self.mark_failed(at, text);
            self.broadcast(&Body::Fail(id), |other| other.id != id);
        }
    }

    pub(super) fn hear_failure(&mut self, teller: At, id: NodeId) {
        if let Some(at) =
            self.members.find(id).filter(|at| !self.members[*at].is(Flags::FAILED | Flags::MYSELF))
        {
            let text = format!(
                "{} has failed, says {}",
                self.members[at].name(),
                self.members[teller].name()
            );
            self.mark_failed(at, text);
            // Only a node that has restarted says so of itself, and it is back once it stops saying so.
            self.members[at].has_died |= at == teller;
        }
    }

    fn mark_failed(&mut self, at: At, text: String) {
        let member = &mut self.members[at];
        member.flags = (member.flags - Flags::SUSPECTED) | Flags::FAILED;
        member.failed_at = self.now;
        self.report(text);
        self.touch();
    }

    pub(super) fn hear_pong(&mut self, link: LinkId, at: At) {
        if let Some(link) = self.links.get_mut(&link) {
            link.has_ponged = true;
        }
        let member = &mut self.members[at];
        (member.ping_sent, member.pong_at) = (None, Some(self.now));
        (member.must_meet, member.has_hung_up) = (false, false);
        let has_restarted = std::mem::take(&mut member.has_died);
        // A primary that was silent may be so again, so its replicas get the time to replace it.
        let has_waited =
            self.now.since(member.failed_at) > self.settings.node_timeout.saturating_mul(2);
        let is_back =
            !member.is_voter() || !member.data.is_guarded && (has_restarted || has_waited);
        if member.is(Flags::SUSPECTED) {
            member.flags.remove(Flags::SUSPECTED);
            self.touch();
        } else if member.is(Flags::FAILED) && is_back {
            member.flags.remove(Flags::FAILED);
            self.report(format!("{} answers again", self.members[at].name()));
            self.touch();
        } else {
            member.has_died = member.is(Flags::FAILED) && member.data.is_guarded;
        }
    }

    pub(super) fn review_state(&mut self) {
        let (mut served, mut voters, mut reachable) = (0, 0, 0);
        for voter in self.members().filter(|member| member.is_voter()) {
            served += if voter.is(Flags::FAILED) { 0 } else { voter.slot_count() };
            voters += 1;
            reachable += usize::from(!voter.is_failing());
        }
        let has_majority = reachable > voters / 2;
        if !has_majority && voters > 0 {
            self.minority_at = Some(self.now);
        }
        let rejoin_delay = self.settings.node_timeout.clamp(REJOIN_DELAY[0], REJOIN_DELAY[1]);
        let may_be_replaced = self.myself().is_voter()
            && (self.steering.has_restarted && self.now.since(self.started_at) < START_DELAY
                || self.minority_at.is_some_and(|at| self.now.since(at) < rejoin_delay));
        let is_covered = served == SLOT_COUNT || !self.settings.requires_full_coverage;
        let is_up = has_majority && is_covered && (self.is_up || !may_be_replaced);
        if is_up != self.is_up {
            self.is_up = is_up;
            self.report(match is_up {
                true => "The cluster is up",
                false if has_majority => "The cluster is down: some slots are not served",
                false => "The cluster is down: most primaries are out of reach",
            });
            self.touch();
        }
    }
}
