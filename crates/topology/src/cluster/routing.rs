//! What a worker needs to route a command: an immutable copy of part of the cluster's state.

use std::collections::BTreeMap;

use super::{Cluster, NodeId, SlotSet};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routing {
    pub(super) is_up: bool,
    pub(super) plainly_mine: SlotSet,
    /// This node comes first.
    pub(super) peers: Vec<Peer>,
    /// For each slot, an index into `peers`, or one past them.
    pub(super) owners: Box<[u16]>,
    pub(super) migrating: BTreeMap<u16, NodeId>,
    pub(super) importing: BTreeMap<u16, NodeId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub id: NodeId,
    pub primary: Option<NodeId>,
    pub contact: Contact,
}

/// Where a node says that it can be reached. What is unknown is empty, or zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contact {
    pub ip: String,
    pub hostname: String,
    /// A name for logs, and for nothing else.
    pub nickname: String,
    pub port: u16,
    pub tls_port: u16,
    pub bus_port: u16,
    /// Valkey's four: where clients reach the node, if not where other nodes do.
    pub client_ipv4: String,
    pub client_ipv6: String,
    pub client_port: u16,
    pub client_tls_port: u16,
}

impl Contact {
    /// What a client is told, under `cluster-preferred-endpoint-type`.
    pub fn endpoint(&self, preferred: &str, is_tls: bool) -> (&str, u16) {
        let host = match preferred {
            "ip" => self.client_ip(),
            "hostname" if self.hostname.is_empty() => "?",
            "hostname" => &self.hostname,
            _ => "",
        };
        (host, self.client_port(is_tls))
    }

    pub fn client_ip(&self) -> &str {
        [&self.client_ipv4, &self.client_ipv6]
            .into_iter()
            .find(|ip| !ip.is_empty())
            .unwrap_or(&self.ip)
    }

    pub fn client_port(&self, is_tls: bool) -> u16 {
        match if is_tls { self.client_tls_port } else { self.client_port } {
            0 => self.node_port(is_tls),
            announced => announced,
        }
    }

    /// Where other nodes send it commands.
    pub fn node_port(&self, is_tls: bool) -> u16 {
        if is_tls { self.tls_port } else { self.port }
    }
}

impl Routing {
    /// The cluster is up, this node owns the slot, and the slot is not migrating.
    #[inline]
    pub fn is_plainly_mine(&self, slot: u16) -> bool {
        self.plainly_mine.contains(slot)
    }

    pub fn is_up(&self) -> bool {
        self.is_up
    }

    pub fn myself(&self) -> &Peer {
        &self.peers[0]
    }

    pub fn my_primary(&self) -> Option<&Peer> {
        self.peer(self.myself().primary?)
    }

    pub fn peer_count(&self) -> usize {
        self.peers.len()
    }

    pub fn peer(&self, id: NodeId) -> Option<&Peer> {
        self.peers.iter().find(|peer| peer.id == id)
    }

    pub fn owner(&self, slot: u16) -> Option<&Peer> {
        self.peers.get(usize::from(*self.owners.get(usize::from(slot))?))
    }

    pub fn is_mine(&self, slot: u16) -> bool {
        self.owners.get(usize::from(slot)) == Some(&0)
    }

    /// Whether this node or its primary owns the slot.
    pub fn is_in_my_shard(&self, slot: u16) -> bool {
        let head = self.myself().primary.unwrap_or(self.myself().id);
        self.owner(slot).is_some_and(|owner| owner.id == head)
    }

    pub fn shard_slots(&self) -> SlotSet {
        (0..self.owners.len() as u16).filter(|slot| self.is_in_my_shard(*slot)).collect()
    }

    pub fn migrating_to(&self, slot: u16) -> Option<&Peer> {
        self.peer(*self.migrating.get(&slot)?)
    }

    pub fn importing_from(&self, slot: u16) -> Option<&Peer> {
        self.peer(*self.importing.get(&slot)?)
    }
}

impl Cluster {
    pub fn routing(&self) -> Routing {
        let peers = self.members.iter().map(|member| Peer {
            id: member.id,
            primary: member.primary,
            contact: Contact::clone(&member.contact),
        });
        let mut plainly_mine =
            if self.is_up { self.members.slots_of(super::ME) } else { SlotSet::EMPTY };
        self.migrating.keys().for_each(|slot| plainly_mine.remove(*slot));
        Routing {
            is_up: self.is_up,
            plainly_mine,
            peers: peers.collect(),
            owners: self.members.owners().into(),
            migrating: self.migrating.clone(),
            importing: self.importing.clone(),
        }
    }
}
