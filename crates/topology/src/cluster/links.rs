//! Connections. A node dials every other and pings over that link; the other answers on it.

use std::sync::Arc;
use std::time::Duration;

use super::gossip::Gossip;
use super::{
    Action, At, Beat, Body, Cluster, Contact, Dialect, Flags, Header, ME, Member, NodeId, Packet,
    Publication, ROUND,
};
use crate::replication::LinkEnd;
use crate::{Address, Moment};

/// For this long after a member came or went, gossip runs every round instead of every second.
const STIR: Duration = Duration::from_secs(3);
const MIN_PATIENCE: Duration = Duration::from_secs(1);
/// The kernel's own retries soon grow too far apart to notice that a partition has healed.
const DIAL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

pub(super) struct Link {
    /// On an inbound link, unknown until a member has spoken.
    pub node: Option<NodeId>,
    pub made_at: Moment,
    pub heard_at: Moment,
    /// On an inbound link, the IP addresses of the far end and of this one.
    pub ends: Option<Box<[String; 2]>>,
    /// A pong has come over an outbound link, or gone over an inbound one.
    pub has_ponged: bool,
}

impl Link {
    /// Returns whether it is the first.
    pub fn note_pong(&mut self) -> bool {
        !std::mem::replace(&mut self.has_ponged, true)
    }
}

/// A row of CLUSTER LINKS.
#[derive(Clone, Copy, Debug)]
pub struct LinkSummary {
    pub id: LinkId,
    pub node: NodeId,
    pub is_inbound: bool,
    pub made_at_ms: u64,
}

impl Cluster {
    pub fn accepted(&mut self, remote_ip: String, local_ip: String) -> LinkId {
        self.add_link(None, Some(Box::new([remote_ip, local_ip])))
    }

    fn add_link(&mut self, node: Option<NodeId>, ends: Option<Box<[String; 2]>>) -> LinkId {
        self.links_made += 1;
        let link = Link { node, made_at: self.now, heard_at: self.now, ends, has_ponged: false };
        self.links.insert(LinkId(self.links_made), link);
        LinkId(self.links_made)
    }

    pub(super) fn member_on(&self, link: LinkId) -> Option<At> {
        self.members.find(self.links.get(&link)?.node?)
    }

    pub fn connected(&mut self, link: LinkId) {
        let Some(at) = self.member_on(link) else { return };
        self.members[at].is_connected = true;
        self.ping(at);
        if self.is_abdicating() {
            self.send(at, Body::Fail(self.myself().id));
        }
    }

    pub fn link_ended(&mut self, id: LinkId, end: LinkEnd) {
        let at = self.member_on(id);
        let (Some(link), Some(at)) = (self.links.remove(&id), at) else { return };
        let (member, by_peer) = (&mut self.members[at], end == LinkEnd::Closed);
        if member.inbound.take_if(|inbound| *inbound == id).is_some() {
            self.uncount_voter(at, by_peer);
        } else if member.outbound.take_if(|outbound| *outbound == id).is_some() {
            member.is_connected = false;
            if by_peer && link.has_ponged {
                member.has_hung_up = true;
                self.dial(at);
            } else if end == LinkEnd::Refused && member.has_hung_up {
                self.note_death(at);
            }
        }
    }

    pub(super) fn close(&mut self, link: Option<LinkId>) {
        if let Some(link) = link.filter(|link| self.links.contains_key(link)) {
            self.link_ended(link, LinkEnd::Failed(String::new()));
            self.actions.push(Action::Close(link));
        }
    }

    /// A member has spoken on a link that it dialed.
    pub(super) fn adopt_link(&mut self, id: LinkId, at: At) {
        let Some(link) = self.links.get_mut(&id).filter(|link| link.node.is_none()) else { return };
        link.node = Some(self.members[at].id);
        let older = self.members[at].inbound.replace(id);
        self.close(older);
    }

    /// A node that calls, and is unknown, may be a member that gossip has yet to bring.
    pub(super) fn note_stranger(&mut self, link: LinkId) {
        // A forgotten node calls for ever.
        if self.links.get(&link).is_some_and(|link| self.now.since(link.made_at) < STIR * 3) {
            self.stirred_at = self.now;
        }
    }

    pub(super) fn dial(&mut self, at: At) {
        let member = &mut self.members[at];
        // A node that cannot even be dialed is as late as one that does not answer.
        member.ping_sent.get_or_insert(self.now);
        if !member.is(Flags::NO_ADDRESS) {
            let (id, address) =
                (member.id, Address::new(&member.contact.ip, member.contact.bus_port));
            let link = self.add_link(Some(id), None);
            self.members[at].outbound = Some(link);
            self.actions.push(Action::Dial(link, address));
        }
    }

    pub(super) fn ping(&mut self, at: At) {
        let member = &mut self.members[at];
        let Some(link) = member.outbound.filter(|_| member.is_connected) else { return };
        member.ping_sent.get_or_insert(self.now);
        let beat = if member.must_meet { Beat::Meet } else { Beat::Ping };
        let (reads_extensions, dialect) = (member.reads_extensions, member.dialect);
        // The first ping on a link is bare, or a large cluster would flood itself as it starts.
        let gossip = match beat {
            Beat::Meet => Gossip::All,
            _ if self.links.get(&link).is_some_and(|link| link.has_ponged) => Gossip::Share,
            _ => Gossip::None,
        };
        let body = self.beat(beat, Some(at), reads_extensions, gossip);
        self.send_on(link, body, dialect);
    }

    /// Tells some members at once how this node stands, and whom it suspects.
    pub(super) fn notify(&mut self, test: impl Fn(&Member) -> bool) {
        let suspects = self.suspects();
        for at in self.members.others(|member| member.is_connected && test(member)) {
            let extensions = self.members[at].reads_extensions.then(|| self.extensions());
            self.send(at, Body::Beat(Beat::Pong, suspects.clone(), extensions));
        }
    }

    pub(super) fn broadcast(&mut self, body: &Body, test: impl Fn(&Member) -> bool) {
        for at in self.members.others(test) {
            self.send(at, body.clone());
        }
    }

    /// PUBLISH reaches every node, and SPUBLISH those of this shard.
    pub fn publish(&mut self, publication: Publication) {
        let (shard, is_sharded) = (self.myself().shard, publication.is_sharded);
        self.broadcast(&Body::Publish(publication), |member| !is_sharded || member.shard == shard);
    }

    pub(super) fn send(&mut self, at: At, body: Body) {
        let member = &self.members[at];
        if let Some(link) =
            member.outbound.filter(|_| member.is_connected && !member.is(Flags::HANDSHAKE))
        {
            self.send_on(link, body, member.dialect);
        }
    }

    pub(super) fn send_on(&mut self, link: LinkId, body: Body, dialect: Option<Dialect>) {
        let header = self.header(body == Body::VoteRequest && self.is_forcing());
        self.actions.push(Action::Send(
            link,
            Box::new(Packet { header, body }),
            dialect.unwrap_or(Dialect::Redis),
        ));
    }

    fn header(&mut self, is_forced: bool) -> Header {
        let (slots, myself) = (self.shard_slots(), self.myself());
        let mut contact = myself.contact.clone();
        if contact.ip != self.settings.contact.ip {
            // Each peer goes by the address that it sees.
            contact = Arc::new(Contact { ip: String::new(), ..Contact::clone(&contact) });
        }
        Header {
            sender: myself.id,
            dialect: Dialect::Larder,
            flags: myself.flags,
            primary: myself.primary,
            current_epoch: self.current_epoch,
            config_epoch: self.epoch_of(myself),
            slots,
            offset: myself.offset,
            contact,
            is_up: self.is_up,
            is_paused: self.is_paused(),
            is_forced,
            reads_extensions: true,
            data: Some(myself.data),
        }
    }

    pub(super) fn tend_links(&mut self) {
        let (now, timeout) = (self.now, self.settings.node_timeout);
        let patience = timeout.max(MIN_PATIENCE);
        let interval = self.settings.ping_interval.unwrap_or(timeout / 2);
        let mut due = Vec::new();
        self.banned.retain(|_, until| *until > now);
        for at in (1..self.members.len()).rev() {
            let member = &self.members[at];
            if member.is(Flags::HANDSHAKE) && now.since(member.known_since) > patience {
                self.remove_member(at);
                continue;
            }
            match (member.outbound, member.ping_sent) {
                (None, _) => self.dial(at),
                (Some(link), Some(sent)) => {
                    let age =
                        self.links.get(&link).map_or(Duration::MAX, |link| now.since(link.made_at));
                    // The fault may be the link's, so there is time to try another before the timeout.
                    let is_stuck = now.since(sent) > timeout / 2 && age > patience / 2;
                    if is_stuck || !member.is_connected && age > DIAL_TIMEOUT {
                        self.close(Some(link));
                        self.dial(at);
                    }
                }
                (Some(_), None) if member.pong_at.is_none_or(|pong| now.since(pong) > interval) => {
                    due.push(self.members[at].id);
                }
                (Some(_), None) if member.has_died && !member.data.is_guarded => self.ping(at),
                (Some(_), None) => {}
            }
        }
        // A few at a time: the gossip in their pongs will spare most of the other pings.
        let share =
            self.members.len() as u128 * 2 * ROUND.as_millis() / interval.as_millis().max(1);
        for id in self.rng.choose_multiple(due, (share as usize + 4).min(self.members.len())) {
            self.members.find(id).into_iter().for_each(|at| self.ping(at));
        }
        let is_second = self.rounds.is_multiple_of(10);
        if is_second || now.since(self.stirred_at) < STIR {
            self.ping_someone();
        }
        if is_second {
            self.close_strangers(patience * 2);
        }
    }

    /// Of a few members at random, the one that was heard from longest ago.
    fn ping_someone(&mut self) {
        let drawn = [(); 5].map(|()| self.rng.usize(..self.members.len()));
        let idle =
            drawn.into_iter().filter(|at| *at != ME && self.members[*at].ping_sent.is_none());
        if let Some(at) = idle.min_by_key(|at| self.members[*at].pong_at) {
            self.ping(at);
        }
    }

    fn close_strangers(&mut self, patience: Duration) {
        let is_idle = |link: &Link| link.node.is_none() && self.now.since(link.heard_at) > patience;
        let mut idle =
            Vec::from_iter(self.links.iter().filter(|(_, link)| is_idle(link)).map(|(id, _)| *id));
        idle.sort_unstable();
        idle.into_iter().for_each(|link| self.close(Some(link)));
    }

    pub fn links(&self) -> impl Iterator<Item = LinkSummary> {
        let ids = self.members().flat_map(|member| [member.outbound, member.inbound]).flatten();
        ids.filter_map(|id| {
            let link = self.links.get(&id)?;
            Some(LinkSummary {
                id,
                node: link.node?,
                is_inbound: link.ends.is_some(),
                made_at_ms: self.on_clock(link.made_at),
            })
        })
    }
}
