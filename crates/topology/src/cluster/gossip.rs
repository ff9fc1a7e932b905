//! What nodes tell each other about third nodes: that they exist, answer, or seem dead.

use std::time::Duration;

use super::{At, Beat, Body, Cluster, Extensions, Flags, ME, Member, NodeId, Rumour};
use crate::Moment;

/// A small cluster hears of all its members in every beat, and so forms at once.
const MIN_RUMOURS: usize = 8;
/// A packet counts its rumours and its extensions in 16 bits each.
const MAX_OF_A_KIND: usize = 30_000;
/// A pong that is dated further ahead shows a wrong clock.
const SKEW_MS: u64 = 500;
/// For this long a new member is in every beat. Left to the random share, the last of a million
/// pairs of nodes would take minutes to meet.
const NEWS: Duration = Duration::from_secs(2);

/// How much a beat tells of third nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gossip {
    None,
    /// `cluster-message-gossip-perc` of the members, and those that are new.
    Share,
    /// For a MEET and its answer: the other end may know none of them.
    All,
}

impl Cluster {
    pub(super) fn beat(
        &mut self,
        beat: Beat,
        receiver: Option<At>,
        with_extensions: bool,
        gossip: Gossip,
    ) -> Body {
        let count = self.members.len();
        let share = (count * self.settings.gossip_percent as usize / 100).max(MIN_RUMOURS);
        let rumours = match gossip {
            Gossip::None => Vec::new(),
            Gossip::Share => self.rumours(receiver, share),
            Gossip::All => self.rumours(receiver, count),
        };
        Body::Beat(beat, rumours, with_extensions.then(|| self.extensions()))
    }

    /// Every suspect, so that a majority is found in time, every new member, and a run of the rest.
    fn rumours(&mut self, receiver: Option<At>, wanted: usize) -> Vec<Rumour> {
        let count = self.members.len();
        let first = self.rng.usize(..count);
        let places = (first..count).chain(0..first).filter(|at| *at != ME && Some(*at) != receiver);
        let is_worth_telling = |member: &&Member| {
            !member.is(Flags::HANDSHAKE.union(Flags::NO_ADDRESS).union(Flags::SUSPECTED))
                && (member.is_connected || member.slot_count > 0 || member.is(Flags::FAILED))
        };
        let mut others = places.map(|at| &self.members[at]).filter(is_worth_telling);
        let mut told = Vec::from_iter(others.by_ref().take(wanted));
        if self.now.since(self.stirred_at) < NEWS {
            told.extend(others.filter(|member| self.now.since(member.known_since) < NEWS));
        }
        let told = told.into_iter().take(MAX_OF_A_KIND);
        told.map(|member| self.rumour(member)).chain(self.suspects()).collect()
    }

    pub(super) fn suspects(&self) -> Vec<Rumour> {
        let suspects = self
            .suspected
            .iter()
            .filter_map(|id| self.member(*id))
            .filter(|member| member.is(Flags::SUSPECTED));
        suspects.take(MAX_OF_A_KIND).map(|member| self.rumour(member)).collect()
    }

    fn rumour(&self, member: &Member) -> Rumour {
        let seconds = |moment: Option<Moment>| {
            moment.map_or(0, |moment| (self.on_clock(moment) / 1000) as u32)
        };
        Rumour {
            id: member.id,
            flags: member.flags,
            ping_sent: seconds(member.ping_sent),
            pong_received: seconds(member.pong_at),
            contact: member.contact.clone(),
        }
    }

    pub(super) fn extensions(&self) -> Extensions {
        let forgotten =
            self.banned.iter().map(|(id, until)| (*id, until.since(self.now).as_secs()));
        Extensions {
            shard: Some(self.myself().shard),
            forgotten: forgotten.take(MAX_OF_A_KIND).collect(),
        }
    }

    pub(super) fn hear_rumours(&mut self, teller: Option<At>, rumours: &[Rumour]) {
        let voter = teller
            .map(|at| &self.members[at])
            .filter(|teller| teller.is_voter())
            .map(|teller| teller.id);
        for rumour in rumours {
            match self.members.find(rumour.id) {
                Some(ME) => {}
                Some(at) => self.hear_rumour(at, voter, rumour),
                None => self.add_rumoured(rumour),
            }
        }
    }

    fn hear_rumour(&mut self, at: At, voter: Option<NodeId>, rumour: &Rumour) {
        let member = &mut self.members[at];
        if let Some(voter) = voter {
            member.accusers.retain(|(accuser, _)| *accuser != voter);
        }
        if rumour.flags.intersects(Flags::SUSPECTED.union(Flags::FAILED)) {
            member.accusers.extend(voter.map(|voter| (voter, self.now)));
            return self.review_failure(at);
        }
        // Another's pong saves a ping, so that traffic does not grow with the square of the nodes.
        let (pong_ms, clock_ms) = (u64::from(rumour.pong_received) * 1000, self.clock.as_millis());
        if member.ping_sent.is_none()
            && member.accusers.is_empty()
            && !member.is_failing()
            && pong_ms <= clock_ms + SKEW_MS
        {
            let pong_at = Moment::from_millis(
                self.now.as_millis().saturating_sub(clock_ms.saturating_sub(pong_ms)),
            );
            member.pong_at = member.pong_at.max(Some(pong_at));
        }
        if member.is_failing() && !rumour.flags.contains(Flags::NO_ADDRESS) {
            self.relocate(at, &rumour.contact.ip, &rumour.contact);
        }
    }

    fn add_rumoured(&mut self, rumour: &Rumour) {
        if rumour.flags.intersects(Flags::NO_ADDRESS | Flags::HANDSHAKE)
            || rumour.contact.ip.is_empty()
            || self.banned.contains_key(&rumour.id)
        {
            return;
        }
        let role =
            if rumour.flags.contains(Flags::REPLICA) { Flags::REPLICA } else { Flags::PRIMARY };
        if let Some(at) =
            self.members.add(Member::new(rumour.id, role, rumour.contact.clone(), self.now))
        {
            self.stirred_at = self.now;
            self.touch();
            self.dial(at);
        }
    }

    /// Forgets a member, and refuses it for long enough that the others can forget it too.
    pub(super) fn ban(&mut self, id: NodeId, time: Duration) {
        let Some(at) = self.members.find(id) else { return };
        self.report(format!("Forgot {}", self.members[at].name()));
        self.banned.insert(id, self.now + time);
        self.stirred_at = self.now;
        self.remove_member(at);
    }

    pub(super) fn remove_member(&mut self, at: At) {
        let Member { id, outbound, inbound, .. } = self.members[at];
        [outbound, inbound].into_iter().for_each(|link| self.close(link));
        self.members.slots_of(at).iter().for_each(|slot| self.assign(slot, None));
        self.migrating.retain(|_, target| *target != id);
        self.importing.retain(|_, source| *source != id);
        self.votes_cast.remove(&id);
        self.members.remove(at);
        for other in 1..self.members.len() {
            let member = &mut self.members[other];
            member.primary.take_if(|primary| *primary == id);
            member.accusers.retain(|(accuser, _)| *accuser != id);
        }
        self.touch();
    }
}
