//! What a packet teaches about its sender.

use std::sync::Arc;

use super::gossip::Gossip;
use super::{
    Action, At, Beat, Body, Cluster, Contact, Extensions, Flags, Header, Link, LinkId, ME, Member,
    Packet, Rumour, ShardId,
};

impl Cluster {
    pub fn receive(&mut self, link: LinkId, packet: Packet) {
        let Packet { header, body } = packet;
        let Some(known) = self.links.get_mut(&link) else { return };
        known.heard_at = self.now;
        let sender = self
            .members
            .find(header.sender)
            .filter(|at| *at != ME && !self.members[*at].is(Flags::HANDSHAKE));
        if let Some(at) = sender {
            self.adopt_link(link, at);
            self.hear_header(at, &header);
        }
        match (body, sender) {
            (Body::Beat(beat, rumours, extensions), _) => {
                self.hear_beat(link, sender, &header, beat, &rumours, extensions)
            }
            (_, None) | (Body::Other(_), _) => {}
            (Body::Fail(id), Some(at)) => self.hear_failure(at, id),
            (Body::Publish(publication), _) => self.actions.push(Action::Deliver(publication)),
            (Body::VoteRequest, Some(at)) => self.consider_vote(link, at, &header),
            (Body::Vote, Some(at)) => self.count_vote(at, header.current_epoch),
            (Body::Update { owner, epoch, slots }, _) => {
                if self.member(owner).is_some_and(|owner| owner.config_epoch < epoch) {
                    self.hear_claim(owner, epoch, &slots);
                }
            }
            (Body::BeginHandover, Some(at)) => self.begin_yielding(at),
            (Body::Fence(epoch), Some(at)) => self.accept_fence(at, epoch),
        }
    }

    fn hear_header(&mut self, at: At, header: &Header) {
        self.note_epoch(header.current_epoch);
        let member = &mut self.members[at];
        (member.heard_at, member.offset, member.dialect) =
            (self.now, header.offset, Some(header.dialect));
        member.reads_extensions |= header.reads_extensions;
        member.data = header.data.unwrap_or(if member.is_larder() {
            member.data
        } else {
            Default::default()
        });
        if header.is_paused {
            self.hear_final_offset(at, header.offset);
        }
    }

    fn hear_beat(
        &mut self,
        link: LinkId,
        mut sender: Option<At>,
        header: &Header,
        beat: Beat,
        rumours: &[Rumour],
        extensions: Option<Extensions>,
    ) {
        let ends = self.links.get(&link).and_then(|link| link.ends.clone());
        match ends.as_deref() {
            Some([remote_ip, local_ip]) => {
                self.learn_own_ip(local_ip, beat == Beat::Meet);
                let ip = if header.contact.ip.is_empty() { remote_ip } else { &header.contact.ip };
                match sender {
                    Some(at) => self.relocate(at, ip, &header.contact),
                    None if beat == Beat::Meet && header.sender != self.myself().id => {
                        self.begin_handshake(
                            Contact { ip: ip.clone(), ..Contact::clone(&header.contact) },
                            false,
                        );
                        // An operator vouches for the sender, and so for the nodes that it knows.
                        self.hear_rumours(None, rumours);
                    }
                    None => self.note_stranger(link),
                }
            }
            None => {
                sender = self.identify(link, header);
                let Some(at) = sender else { return };
                if beat == Beat::Pong {
                    self.hear_pong(link, at);
                }
            }
        }
        if let Some(at) = sender {
            self.hear_role(at, header);
            self.count_voter(at);
            self.hear_rumours(Some(at), rumours);
        }
        if beat != Beat::Pong {
            let is_first = self.links.get_mut(&link).is_some_and(Link::note_pong);
            // A later ping may be bare too, from a node that knows no other and most needs gossip.
            let gossip = match beat {
                Beat::Meet => Gossip::All,
                _ if is_first && rumours.is_empty() => Gossip::None,
                _ => Gossip::Share,
            };
            let pong = self.beat(Beat::Pong, sender, header.reads_extensions, gossip);
            self.send_on(link, pong, Some(header.dialect));
        }
        // Last, since forgetting a member moves others.
        if let Some((at, extensions)) = sender.zip(extensions) {
            self.hear_extensions(at, &header.contact, extensions);
        }
    }

    fn learn_own_ip(&mut self, ip: &str, is_meeting: bool) {
        let known = &self.myself().contact.ip;
        if self.settings.contact.ip.is_empty() && known != ip && (is_meeting || known.is_empty()) {
            Arc::make_mut(&mut self.members[ME].contact).ip = ip.to_owned();
            self.touch();
        }
    }

    /// Checks who answers on a link that this node dialed. Nothing if the link is over.
    fn identify(&mut self, link: LinkId, header: &Header) -> Option<At> {
        let at = self.member_on(link)?;
        if self.members[at].is(Flags::HANDSHAKE) {
            return self.end_handshake(link, at, header);
        } else if self.members[at].id == header.sender {
            return Some(at);
        }
        self.report(format!("Another node answers at the address of {}", self.members[at].name()));
        self.close(Some(link));
        let member = &mut self.members[at];
        member.flags.insert(Flags::NO_ADDRESS);
        member.contact = Arc::default();
        self.touch();
        self.note_death(at);
        None
    }

    fn end_handshake(&mut self, link: LinkId, at: At, header: &Header) -> Option<At> {
        let contact = self.members[at].contact.clone();
        if let Some(known) = self.members.find(header.sender) {
            if known != ME {
                self.relocate(
                    known,
                    if header.contact.ip.is_empty() { &contact.ip } else { &header.contact.ip },
                    &header.contact,
                );
            }
            self.remove_member(at);
            return None;
        }
        self.members.rename(at, header.sender);
        self.links.get_mut(&link)?.node = Some(header.sender);
        self.members[at].flags = Flags::empty();
        self.banned.remove(&header.sender);
        self.hear_header(at, header);
        self.report(format!("Met {}", self.members[at].name()));
        self.stirred_at = self.now;
        self.promise();
        Some(at)
    }

    /// Starts talking to an address. The node there goes by a made-up ID until it answers.
    pub(super) fn begin_handshake(&mut self, contact: Contact, must_meet: bool) {
        let is_same =
            |other: &Contact| (&other.ip, other.bus_port) == (&contact.ip, contact.bus_port);
        if self.members().any(|member| member.is(Flags::HANDSHAKE) && is_same(&member.contact)) {
            return;
        }
        let id = super::NodeId::random(&mut self.rng);
        let member =
            Member { must_meet, ..Member::new(id, Flags::HANDSHAKE, Arc::new(contact), self.now) };
        if let Some(at) = self.members.add(member) {
            self.dial(at);
        }
    }

    /// Takes a member's IP address, and its ports from `ports`.
    pub(super) fn relocate(&mut self, at: At, ip: &str, ports: &Contact) {
        let member = &mut self.members[at];
        let old = &member.contact;
        let has_moved = old.ip != ip || old.bus_port != ports.bus_port;
        if ip.is_empty() || !has_moved && (old.port, old.tls_port) == (ports.port, ports.tls_port) {
            return;
        }
        let contact = Arc::make_mut(&mut member.contact);
        (contact.ip, contact.port, contact.tls_port, contact.bus_port) =
            (ip.to_owned(), ports.port, ports.tls_port, ports.bus_port);
        member.flags.remove(Flags::NO_ADDRESS);
        self.touch();
        if has_moved {
            self.report(format!("{} has a new address", self.members[at].name()));
            self.close(self.members[at].outbound);
        }
    }

    /// A replica is in its primary's shard, and speaks for that only until the primary has.
    fn hear_shard(&mut self, at: At, shard: ShardId) {
        let head = self.head_of(at);
        if head == at {
            self.set_shard(at, shard);
        } else if self.members[head].shard == self.members[head].id && head != self.head_of(ME) {
            (self.members[head].shard, self.members[at].shard) = (shard, shard);
        }
    }

    fn hear_extensions(&mut self, at: At, names: &Contact, extensions: Extensions) {
        let old = &self.members[at].contact;
        if **old != *names {
            let Contact { ip, port, tls_port, bus_port, .. } = Contact::clone(old);
            let contact = Contact { ip, port, tls_port, bus_port, ..names.clone() };
            if **old != contact {
                self.members[at].contact = Arc::new(contact);
                self.touch();
            }
        }
        if let Some(shard) = extensions.shard {
            self.hear_shard(at, shard);
        }
        for (id, seconds) in extensions.forgotten {
            if id != self.myself().id
                && Some(id) != self.myself().primary
                && self.member(id).is_some()
            {
                self.ban(id, std::time::Duration::from_secs(seconds));
            }
        }
    }
}
