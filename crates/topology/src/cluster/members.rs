//! The nodes that this one knows, and which of them owns each slot.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;

use super::{Contact, DataClaim, Dialect, Flags, LinkId, NodeId, SLOT_COUNT, ShardId, SlotSet};
use crate::Moment;
use crate::protocol::{Epoch, Position};

/// A place among the members. It holds until one is removed.
pub(super) type At = usize;

pub(super) const ME: At = 0;

/// There is no use for more than a primary and three replicas a slot.
const MAX_MEMBERS: usize = u16::MAX as usize;
const NOBODY: u16 = u16::MAX;

#[derive(Clone, Debug)]
pub struct Member {
    pub id: NodeId,
    pub shard: ShardId,
    pub flags: Flags,
    /// Absent on a replica too, until it has spoken for itself.
    pub primary: Option<NodeId>,
    pub config_epoch: Epoch,
    pub offset: u64,
    pub contact: Arc<Contact>,
    /// Unknown until it has spoken to this process.
    pub dialect: Option<Dialect>,
    pub(super) slot_count: u16,
    pub(super) data: DataClaim,
    pub(super) reads_extensions: bool,
    pub(super) known_since: Moment,
    /// Since when an answer has been due.
    pub(super) ping_sent: Option<Moment>,
    pub(super) pong_at: Option<Moment>,
    pub(super) heard_at: Moment,
    pub(super) failed_at: Moment,
    pub(super) orphaned_at: Option<Moment>,
    pub(super) outbound: Option<LinkId>,
    pub(super) inbound: Option<LinkId>,
    pub(super) is_connected: bool,
    /// It may not know this node yet.
    pub(super) must_meet: bool,
    /// Since its last pong, it has closed a link that worked.
    pub(super) has_hung_up: bool,
    /// Since it hung up, nothing or another node has been found at its address.
    pub(super) has_died: bool,
    /// Replication has been told that this voter is connected.
    pub(super) is_counted: bool,
    /// The voters that suspect it, and when each last said so.
    pub(super) accusers: Vec<(NodeId, Moment)>,
}

impl Member {
    pub(super) fn new(id: NodeId, flags: Flags, contact: Arc<Contact>, now: Moment) -> Self {
        Self {
            id,
            shard: id,
            flags,
            primary: None,
            config_epoch: 0,
            offset: 0,
            contact,
            dialect: None,
            slot_count: 0,
            data: DataClaim::default(),
            reads_extensions: false,
            known_since: now,
            ping_sent: None,
            pong_at: None,
            heard_at: now,
            failed_at: now,
            orphaned_at: None,
            outbound: None,
            inbound: None,
            is_connected: false,
            must_meet: false,
            has_hung_up: false,
            has_died: false,
            is_counted: false,
            accusers: Vec::new(),
        }
    }

    pub fn is(&self, any: Flags) -> bool {
        self.flags.intersects(any)
    }

    pub fn slot_count(&self) -> usize {
        self.slot_count.into()
    }

    /// The primaries that own slots decide failures and elections.
    pub fn is_voter(&self) -> bool {
        self.slot_count > 0 && self.is(Flags::PRIMARY)
    }

    /// A larder replica says that it has all that its primary had when they connected.
    pub fn is_in_step(&self) -> bool {
        self.data.is_complete
    }

    /// A larder node says that it has restarted, and may have lost data.
    pub fn is_guarded(&self) -> bool {
        self.data.is_guarded
    }

    pub(super) fn is_failing(&self) -> bool {
        self.is(Flags::SUSPECTED.union(Flags::FAILED))
    }

    pub(super) fn is_larder(&self) -> bool {
        self.dialect == Some(Dialect::Larder)
    }

    pub(super) fn position(&self) -> Position {
        Position { epoch: self.data.history_epoch, offset: self.offset }
    }

    pub(super) fn set_role(&mut self, primary: Option<NodeId>) {
        self.primary = primary;
        self.flags.set(Flags::PRIMARY, primary.is_none());
        self.flags.set(Flags::REPLICA, primary.is_some());
    }

    /// For the log.
    pub(super) fn name(&self) -> String {
        let Contact { ip, port, tls_port, nickname, .. } = &*self.contact;
        match nickname.is_empty() {
            true => format!("{} ({ip}:{})", self.id, if *port == 0 { tls_port } else { port }),
            false => format!("{} ({nickname})", self.id),
        }
    }
}

pub(super) struct Members {
    all: Vec<Member>,
    places: HashMap<NodeId, u16>,
    owners: Box<[u16]>,
}

impl Members {
    pub fn new(myself: Member) -> Self {
        let places = HashMap::from_iter([(myself.id, 0)]);
        Self { all: vec![myself], places, owners: vec![NOBODY; SLOT_COUNT].into() }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Member> {
        self.all.iter()
    }

    pub fn find(&self, id: NodeId) -> Option<At> {
        self.places.get(&id).map(|at| usize::from(*at))
    }

    /// The places of the other members that pass a test.
    pub fn others(&self, test: impl Fn(&Member) -> bool) -> Vec<At> {
        (1..self.len()).filter(|at| test(&self.all[*at])).collect()
    }

    /// Nothing if the ID is taken, or there is no room.
    pub fn add(&mut self, member: Member) -> Option<At> {
        let at = self.len();
        (at < MAX_MEMBERS && self.find(member.id).is_none()).then(|| {
            self.places.insert(member.id, at as u16);
            self.all.push(member);
            at
        })
    }

    pub fn rename(&mut self, at: At, id: NodeId) {
        self.places.remove(&self.all[at].id);
        self.places.insert(id, at as u16);
        self.all[at].id = id;
    }

    /// The member must own no slot.
    pub fn remove(&mut self, at: At) {
        self.places.remove(&self.all.swap_remove(at).id);
        let (last, Some(moved)) = (self.len() as u16, self.all.get(at)) else { return };
        self.places.insert(moved.id, at as u16);
        if moved.slot_count > 0 {
            self.owners
                .iter_mut()
                .filter(|owner| **owner == last)
                .for_each(|owner| *owner = at as u16);
        }
    }

    pub fn owners(&self) -> &[u16] {
        &self.owners
    }

    pub fn owner(&self, slot: u16) -> Option<At> {
        self.owners.get(usize::from(slot)).filter(|at| **at != NOBODY).map(|at| usize::from(*at))
    }

    pub fn set_owner(&mut self, slot: u16, owner: Option<At>) {
        if let Some(old) = self.owner(slot) {
            self.all[old].slot_count -= 1;
        }
        if let Some(new) = owner {
            self.all[new].slot_count += 1;
        }
        self.owners[usize::from(slot)] = owner.map_or(NOBODY, |at| at as u16);
    }

    pub fn slots_of(&self, at: At) -> SlotSet {
        let slots = (0..).zip(&self.owners).filter(|(_, owner)| usize::from(**owner) == at);
        slots.map(|(slot, _)| slot).take(self.all[at].slot_count()).collect()
    }
}

impl Index<At> for Members {
    type Output = Member;

    fn index(&self, at: At) -> &Member {
        &self.all[at]
    }
}

impl IndexMut<At> for Members {
    fn index_mut(&mut self, at: At) -> &mut Member {
        &mut self.all[at]
    }
}
