//! Roles and slots: whose claim wins, and what the loser becomes.

use std::sync::Arc;

use super::{At, Body, Cluster, Flags, Header, ME, Member, NodeId, ShardId, SlotSet};
use crate::protocol::Epoch;

impl Cluster {
    /// Raises the current epoch to one that another node has seen.
    pub fn note_epoch(&mut self, epoch: Epoch) {
        if epoch > self.current_epoch {
            self.current_epoch = epoch;
            self.touch();
        }
    }

    /// Makes this primary the owner of some slots, under a new config epoch, which it returns.
    pub fn take_slots(&mut self, slots: &SlotSet) -> Epoch {
        for slot in slots.iter() {
            self.importing.remove(&slot);
            self.assign(slot, Some(ME));
        }
        self.take_new_epoch()
    }

    pub(crate) fn greatest_epoch(&self) -> Epoch {
        self.members().map(|member| member.config_epoch).fold(self.current_epoch, Epoch::max)
    }

    /// Without a vote. If another node does the same, the two find it out and one moves on.
    pub(super) fn take_new_epoch(&mut self) -> Epoch {
        self.current_epoch = self.greatest_epoch() + 1;
        self.members[ME].config_epoch = self.current_epoch;
        self.proclaim();
        self.current_epoch
    }

    /// This node's role, slots or epoch have changed.
    pub(super) fn proclaim(&mut self) {
        self.must_announce = true;
        self.promise();
    }

    pub(super) fn assign(&mut self, slot: u16, owner: Option<At>) {
        let old = self.members.owner(slot);
        let ids = [old, owner].map(|at| at.map(|at| self.members[at].id));
        self.claimed.take_if(|(head, _)| ids.contains(&Some(*head)));
        self.members.set_owner(slot, owner);
        self.disowned.remove(slot);
        if old == Some(ME) && owner != old {
            self.migrating.remove(&slot);
        }
        self.touch();
    }

    /// The slots of this node, or of its primary.
    pub(super) fn shard_slots(&mut self) -> Arc<SlotSet> {
        let head = self.head_of(ME);
        let id = self.members[head].id;
        self.claimed.take_if(|(cached, _)| *cached != id);
        self.claimed.get_or_insert_with(|| (id, Arc::new(self.members.slots_of(head)))).1.clone()
    }

    pub(super) fn hear_role(&mut self, at: At, header: &Header) {
        let never_fails_over = header.flags.contains(Flags::NO_FAILOVER);
        if self.members[at].is(Flags::NO_FAILOVER) != never_fails_over {
            self.members[at].flags.toggle(Flags::NO_FAILOVER);
            self.touch();
        }
        match header.primary {
            Some(primary) if primary != header.sender => self.hear_of_replica(at, primary, header),
            // A Redis replica whose primary has been forgotten names none.
            _ if header.flags.contains(Flags::REPLICA) => {}
            _ => {
                self.weigh_claim(header.sender, header.config_epoch, &header.slots, true);
                self.correct(at, header);
                self.resolve_collision(at, header.config_epoch);
            }
        }
    }

    fn hear_of_replica(&mut self, at: At, id: NodeId, header: &Header) {
        let (member, primary) = (&self.members[at], self.members.find(id));
        if member.primary == Some(id) {
            return self.join_shard(at, primary);
        }
        let is_same_shard =
            primary.is_some_and(|primary| self.members[primary].shard == member.shard);
        // Each pair of nodes has two links, so a packet from before a promotion can come after it.
        if member.is_voter() && is_same_shard && header.config_epoch < member.config_epoch {
            return;
        }
        if member.is_voter() {
            // It may be the first to tell of its successor, and its slots must not lie ownerless.
            self.hear_claim(id, header.config_epoch, &header.slots);
            self.members.slots_of(at).iter().for_each(|slot| self.assign(slot, None));
        }
        self.members[at].set_role(Some(id));
        self.members[at].flags.remove(Flags::WANTS_REPLICAS);
        self.join_shard(at, primary);
        self.touch();
        if self.myself().shard == self.members[at].shard {
            self.promise();
        }
        // A replica serves no replicas here, so this node goes where its primary went.
        if let Some(primary) = primary.filter(|primary| *primary != ME && self.head_of(ME) == at) {
            self.replicate_at(primary);
        }
    }

    fn join_shard(&mut self, at: At, primary: Option<At>) {
        if let Some(primary) = primary {
            self.members[primary].flags.insert(Flags::WANTS_REPLICAS);
            self.set_shard(at, self.members[primary].shard);
        }
    }

    pub(super) fn set_shard(&mut self, at: At, shard: ShardId) {
        if self.members[at].shard == shard {
            return;
        }
        self.members[at].shard = shard;
        let id = self.members[at].id;
        if self.members[at].is(Flags::WANTS_REPLICAS) || self.myself().primary == Some(id) {
            for other in 0..self.members.len() {
                if self.members[other].primary == Some(id) {
                    self.members[other].shard = shard;
                }
            }
        }
        self.touch();
    }

    /// A member is a primary with these slots, and perhaps more. Those that others own under an
    /// epoch at least as great stay theirs.
    pub fn hear_claim(&mut self, id: NodeId, epoch: Epoch, slots: &SlotSet) {
        self.weigh_claim(id, epoch, slots, false);
    }

    /// If the claim `is_whole`, the member has given up the slots that it leaves out.
    fn weigh_claim(&mut self, id: NodeId, epoch: Epoch, slots: &SlotSet, is_whole: bool) {
        let Some(at) = self.members.find(id).filter(|at| *at != ME) else { return };
        let member = &mut self.members[at];
        if epoch < member.config_epoch {
            return;
        }
        if epoch > member.config_epoch || !member.is(Flags::PRIMARY) {
            member.config_epoch = epoch;
            member.set_role(None);
            self.note_epoch(epoch);
            self.touch();
        }
        let (head, mut held, mut has_taken_ours) = (self.head_of(ME), 0, false);
        for slot in slots.iter() {
            let owner = self.members.owner(slot);
            if owner == Some(at) {
                self.disowned.remove(slot);
            } else if owner.is_none_or(|owner| {
                self.members[owner].config_epoch < epoch || self.disowned.contains(slot)
            }) {
                has_taken_ours |= owner == Some(head);
                self.assign(slot, Some(at));
                self.follow_moves(owner, at);
                // A voter that forgot this could elect a replica of the last owner.
                if owner.is_some() && self.myself().is_voter() {
                    self.promise();
                }
            } else {
                continue;
            }
            held += 1;
        }
        if is_whole && held < self.members[at].slot_count {
            self.members
                .slots_of(at)
                .without(slots)
                .iter()
                .for_each(|slot| _ = self.disowned.insert(slot));
        }
        if has_taken_ours {
            self.yield_to(at, head);
        }
    }

    /// A move of slots goes on with whoever has taken over the shard at its other end.
    fn follow_moves(&mut self, old: Option<At>, new: At) {
        let (Some(old), new) = (old.map(|old| &self.members[old]), &self.members[new]) else {
            return;
        };
        if old.slot_count == 0 && old.shard == new.shard {
            let ends = self.migrating.values_mut().chain(self.importing.values_mut());
            ends.filter(|end| **end == old.id).for_each(|end| *end = new.id);
        }
    }

    /// Another node has taken slots from the head of this shard.
    pub(super) fn yield_to(&mut self, taker: At, head: At) {
        self.promise();
        if self.members[head].slot_count > 0 {
            return;
        }
        // The shard may have a new primary already, if the last slots went elsewhere in a move.
        let shard = self.myself().shard;
        let successors = self.members.others(|member| member.shard == shard && member.is_voter());
        let successor = successors.into_iter().max_by_key(|at| self.members[*at].config_epoch);
        if let Some(primary) = successor.or(self.settings.allows_replica_migration.then_some(taker))
        {
            self.replicate_at(primary);
        }
    }

    pub(super) fn replicate_at(&mut self, primary: At) {
        self.report(format!("Now a replica of {}", self.members[primary].name()));
        let (id, shard) = (self.members[primary].id, self.members[primary].shard);
        if shard != self.myself().shard {
            self.note_change_of_shard();
        }
        self.members.slots_of(ME).iter().for_each(|slot| self.assign(slot, None));
        self.members[ME].set_role(Some(id));
        self.members[ME].flags.remove(Flags::WANTS_REPLICAS);
        self.join_shard(ME, Some(primary));
        self.importing.clear();
        self.election = None;
        self.end_handover();
        self.proclaim();
    }

    /// Tells a primary that claims a slot under an old epoch who owns it now.
    fn correct(&mut self, at: At, header: &Header) {
        let owners = header
            .slots
            .iter()
            .filter(|slot| !self.disowned.contains(*slot))
            .filter_map(|slot| self.members.owner(slot));
        let mut later = Vec::from_iter(owners.filter(|owner| {
            *owner != at && self.members[*owner].config_epoch > header.config_epoch
        }));
        later.sort_unstable();
        later.dedup();
        later.into_iter().for_each(|owner| self.send_update(at, owner));
    }

    fn send_update(&mut self, to: At, owner: At) {
        let slots = Arc::new(self.members.slots_of(owner).without(&self.disowned));
        let Member { id, config_epoch, .. } = self.members[owner];
        if !slots.is_empty() {
            self.send(to, Body::Update { owner: id, epoch: config_epoch, slots });
        }
    }

    /// A primary can die having told others of a claim, and not its own shard, which alone can
    /// serve those slots now.
    pub(super) fn remind_heirs(&mut self) {
        for failed in self.members.others(|member| member.is_voter() && member.is(Flags::FAILED)) {
            let shard = self.members[failed].shard;
            let is_heir = |member: &Member| {
                member.shard == shard && member.is_larder() && !member.is_failing()
            };
            for heir in self.members.others(is_heir) {
                self.send_update(heir, failed);
            }
        }
    }

    /// How many of these slots a node owns.
    pub(crate) fn count_owned(&self, id: NodeId, slots: &SlotSet) -> usize {
        let Some(at) = self.members.find(id) else { return 0 };
        slots.iter().filter(|slot| self.members.owner(*slot) == Some(at)).count()
    }

    /// Of two primaries with one epoch, the one with the lesser ID takes another.
    fn resolve_collision(&mut self, at: At, epoch: Epoch) {
        let myself = self.myself();
        if myself.is(Flags::PRIMARY)
            && myself.config_epoch == epoch
            && myself.id < self.members[at].id
            && !self.is_in_doubt()
        {
            self.take_new_epoch();
        }
    }
}
