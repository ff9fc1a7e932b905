//! What an operator can tell a node, with Redis's reasons for refusing.

use std::net::IpAddr;

use super::{At, Cluster, Contact, Duty, Flags, ME, Member, NodeId, SlotSet};
use crate::protocol::Epoch;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("ERR Unknown node {0}")]
    UnknownNode(String),
    #[error("ERR I don't know about node {0}")]
    UnknownEnd(String),
    #[error("ERR Slot {0} is already busy")]
    SlotIsBusy(u16),
    #[error("ERR Slot {0} is already unassigned")]
    SlotIsFree(u16),
    #[error("ERR I'm not the owner of hash slot {0}")]
    NotMine(u16),
    #[error("ERR I'm already the owner of hash slot {0}")]
    AlreadyMine(u16),
    #[error(
        "ERR Can't assign hashslot {0} to a different node while I still hold keys for this hash slot."
    )]
    SlotHasKeys(u16),
    #[error("ERR Please use SETSLOT only with masters.")]
    SetSlotOnReplica,
    #[error("ERR A replica cannot own slots")]
    SlotsOnReplica,
    #[error("ERR Target node is not a master")]
    TargetIsReplica,
    #[error("ERR I tried hard but I can't forget myself...")]
    ForgetMyself,
    #[error("ERR Can't forget my master!")]
    ForgetMyPrimary,
    #[error("ERR Can't replicate myself")]
    ReplicateMyself,
    #[error("ERR I can only replicate a master, not a replica.")]
    ReplicateReplica,
    #[error("ERR To set a master the node must be empty and without assigned slots.")]
    NotEmpty,
    #[error("ERR You should send CLUSTER FAILOVER to a replica")]
    NotAReplica,
    #[error("ERR I'm a replica but my master is unknown to me")]
    UnknownPrimary,
    #[error("ERR Master is down or failed, please use CLUSTER FAILOVER FORCE")]
    PrimaryIsDown,
    #[error(
        "ERR The user can assign a config epoch only when the node does not know any other node."
    )]
    NotAlone,
    #[error("ERR Node config epoch is already non-zero")]
    HasEpoch,
}

/// CLUSTER SETSLOT. Nodes are named as the operator typed them.
#[derive(Clone, Copy, Debug)]
pub enum SlotChange<'a> {
    Migrating(&'a [u8]),
    Importing(&'a [u8]),
    Stable,
    Owner { name: &'a [u8], has_keys: bool },
}

/// Enough of a name to recognise it in an error.
fn shown(name: &[u8]) -> String {
    String::from_utf8_lossy(&name[..name.len().min(128)]).into_owned()
}

impl Cluster {
    pub fn named(&self, name: &[u8]) -> Result<&Member, Refusal> {
        self.place_of(name).map(|at| &self.members[at])
    }

    fn place_of(&self, name: &[u8]) -> Result<At, Refusal> {
        NodeId::parse(name)
            .and_then(|id| self.members.find(id))
            .ok_or_else(|| Refusal::UnknownNode(shown(name)))
    }

    /// A node in a handshake has no role yet, and its ID is made up.
    fn primary_named(&self, name: &[u8], otherwise: Refusal) -> Result<At, Refusal> {
        Some(self.place_of(name)?)
            .filter(|at| self.members[*at].is(Flags::PRIMARY))
            .ok_or(otherwise)
    }

    pub fn meet(&mut self, ip: IpAddr, port: u16, bus_port: u16, is_tls: bool) {
        let (port, tls_port) = if is_tls { (0, port) } else { (port, 0) };
        self.begin_handshake(
            Contact { ip: ip.to_string(), port, tls_port, bus_port, ..Contact::default() },
            true,
        );
    }

    pub fn forget(&mut self, name: &[u8]) -> Result<(), Refusal> {
        if NodeId::parse(name)
            .is_some_and(|id| self.banned.contains_key(&id) && self.member(id).is_none())
        {
            // Gossip was quicker than the operator.
            return Ok(());
        }
        match self.place_of(name)? {
            ME => return Err(Refusal::ForgetMyself),
            at if at == self.head_of(ME) => return Err(Refusal::ForgetMyPrimary),
            at => self.ban(self.members[at].id, self.settings.ban),
        }
        self.proclaim();
        Ok(())
    }

    pub fn add_slots(&mut self, slots: &SlotSet) -> Result<(), Refusal> {
        if let Some(slot) = slots.iter().find(|slot| self.owner(*slot).is_some()) {
            return Err(Refusal::SlotIsBusy(slot));
        } else if self.myself().is(Flags::REPLICA) {
            return Err(Refusal::SlotsOnReplica);
        }
        for slot in slots.iter() {
            self.importing.remove(&slot);
            self.assign(slot, Some(ME));
        }
        self.proclaim();
        Ok(())
    }

    pub fn delete_slots(&mut self, slots: &SlotSet) -> Result<(), Refusal> {
        if let Some(slot) = slots.iter().find(|slot| self.owner(*slot).is_none()) {
            return Err(Refusal::SlotIsFree(slot));
        }
        for slot in slots.iter() {
            self.importing.remove(&slot);
            self.assign(slot, None);
        }
        self.proclaim();
        Ok(())
    }

    pub fn slots_of(&self, id: NodeId) -> SlotSet {
        self.members.find(id).map_or(SlotSet::EMPTY, |at| self.members.slots_of(at))
    }

    /// `slot` must be below [`SLOT_COUNT`](super::SLOT_COUNT).
    pub fn set_slot(&mut self, slot: u16, change: SlotChange) -> Result<(), Refusal> {
        let is_mine = self.members.owner(slot) == Some(ME);
        let other_end = |name| {
            self.place_of(name).map_err(|_| Refusal::UnknownEnd(shown(name)))?;
            self.primary_named(name, Refusal::TargetIsReplica).map(|at| self.members[at].id)
        };
        match change {
            _ if self.myself().is(Flags::REPLICA) => return Err(Refusal::SetSlotOnReplica),
            SlotChange::Migrating(_) if !is_mine => return Err(Refusal::NotMine(slot)),
            SlotChange::Importing(_) if is_mine => return Err(Refusal::AlreadyMine(slot)),
            SlotChange::Migrating(name) => _ = self.migrating.insert(slot, other_end(name)?),
            SlotChange::Importing(name) => _ = self.importing.insert(slot, other_end(name)?),
            SlotChange::Stable => _ = (self.migrating.remove(&slot), self.importing.remove(&slot)),
            SlotChange::Owner { name, has_keys } => {
                let owner = self.primary_named(name, Refusal::TargetIsReplica)?;
                if is_mine && owner != ME && has_keys {
                    return Err(Refusal::SlotHasKeys(slot));
                }
                self.give_slot(slot, owner, has_keys);
                if is_mine && owner != ME {
                    self.yield_to(owner, ME);
                }
            }
        }
        self.promise();
        Ok(())
    }

    fn give_slot(&mut self, slot: u16, owner: At, has_keys: bool) {
        if !has_keys {
            self.migrating.remove(&slot);
        }
        self.assign(slot, Some(owner));
        if owner == ME && self.importing.remove(&slot).is_some() {
            self.bump_epoch();
            self.proclaim();
        }
    }

    /// Takes a new config epoch unless this node's is the greatest. Returns whether it did.
    pub fn bump_epoch(&mut self) -> bool {
        let epoch = self.myself().config_epoch;
        let is_needed = epoch == 0 || epoch != self.greatest_epoch();
        if is_needed {
            self.take_new_epoch();
        }
        is_needed
    }

    pub fn set_config_epoch(&mut self, epoch: Epoch) -> Result<(), Refusal> {
        if self.members.len() > 1 {
            return Err(Refusal::NotAlone);
        } else if self.myself().config_epoch != 0 {
            return Err(Refusal::HasEpoch);
        }
        self.members[ME].config_epoch = epoch;
        self.note_epoch(epoch);
        self.promise();
        Ok(())
    }

    pub fn replicate(&mut self, name: &[u8], has_keys: bool) -> Result<(), Refusal> {
        if self.place_of(name)? == ME {
            return Err(Refusal::ReplicateMyself);
        }
        let primary = self.primary_named(name, Refusal::ReplicateReplica)?;
        if self.myself().is(Flags::PRIMARY) && (has_keys || self.myself().is_voter()) {
            return Err(Refusal::NotEmpty);
        }
        if self.head_of(ME) != primary {
            self.replicate_at(primary);
        }
        Ok(())
    }

    /// Leaves the cluster. The driver drops a replica's data. A hard reset makes it a new node.
    pub fn reset(&mut self, is_hard: bool) {
        self.end_handover();
        self.election = None;
        self.duties.push(Duty::Promote);
        self.members[ME].set_role(None);
        self.members[ME].flags.remove(Flags::WANTS_REPLICAS);
        self.members[ME].shard = NodeId::random(&mut self.rng);
        (1..self.members.len()).rev().for_each(|at| self.remove_member(at));
        self.members.slots_of(ME).iter().for_each(|slot| self.assign(slot, None));
        self.importing.clear();
        self.banned.clear();
        if is_hard {
            (self.current_epoch, self.last_vote_epoch, self.members[ME].config_epoch) = (0, 0, 0);
            self.members.rename(ME, NodeId::random(&mut self.rng));
        }
        self.report(format!("Left the cluster; this node's ID is {}", self.myself().id));
        self.promise();
    }

    /// CLUSTER SAVECONFIG.
    pub fn want_saving(&mut self) {
        self.promise();
    }
}
