//! A node's own replicas: how each one syncs, and what they have acknowledged.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Action, Claim, Node, Offer, ReplId, Writes};
use crate::{Address, Moment};

/// The driver's name for a replica's connection.
pub type ReplicaId = u64;

#[derive(Clone, Debug)]
pub struct Replica {
    /// Where it says that it listens.
    pub address: Address,
    pub state: ReplicaState,
    pub acked: u64,
    /// How far its AOF is synced, if it has one.
    pub synced: Option<u64>,
    pub heard_at: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicaState {
    AwaitingSnapshot,
    ReceivingSnapshot,
    Online,
}

/// A PSYNC. The default asks for everything, as SYNC does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Psync {
    /// What the replica has: one less than the offset that it asks for.
    pub from: Option<(ReplId, u64)>,
    /// The caller is this node's primary, handing over.
    pub is_failover: bool,
}

impl Psync {
    /// Reads the arguments after PSYNC. Nothing if the offset is not a number.
    pub fn parse(args: &[&[u8]]) -> Option<Self> {
        let [id, next, rest @ ..] = args else { return None };
        let offset =
            u64::try_from(resp::parse_i64(next)?).ok().and_then(|next| next.checked_sub(1));
        let is_failover = rest.first().is_some_and(|word| word.eq_ignore_ascii_case(b"failover"));
        Some(Self { from: ReplId::parse(id).zip(offset), is_failover })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resync {
    /// Answer `+CONTINUE <id>`, and send the stream from this offset.
    Partial(u64),
    /// Answer `+FULLRESYNC <id> <offset>` for a snapshot of the present history, and send that.
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "RESTARTED This primary has restarted and may have lost data. It waits for a replica to be \
         promoted; REPLICAOF NO ONE makes it serve as it is."
    )]
    Restarted,
    #[error("NOMASTERLINK Can't SYNC while not connected with my master")]
    NoLink,
    #[error("NOMASTERLINK Can't SYNC while failing over")]
    FailingOver,
    #[error("ERR PSYNC FAILOVER can't be sent to a master.")]
    NotAReplica,
    #[error("ERR PSYNC FAILOVER replid must match my replid.")]
    OtherHistory,
}

impl Node {
    /// `REPLCONF HISTORY`. `has_written` is whether any write has run since the process began.
    pub fn hear_claim(&mut self, claim: Claim, has_written: bool) -> Result<Offer, Refusal> {
        if claim.is_protected && !self.history.includes(claim.id, claim.offset, self.offset) {
            self.note_replica_ahead(has_written);
        }
        if self.watch.is_guarded() {
            return Err(Refusal::Restarted);
        }
        if self.link.is_none() {
            self.start_backlog();
        }
        Ok(Offer {
            id: self.history.id,
            offset: self.offset,
            epoch: self.epoch,
            // A primary that lets a replica sync is confirmed by that replica's first ACK.
            is_complete: self.is_complete || self.link.is_none(),
        })
    }

    /// PSYNC or SYNC. The stream can still be read from `backlog_start` on.
    pub fn attach(
        &mut self,
        id: ReplicaId,
        address: Address,
        psync: Psync,
        backlog_start: u64,
    ) -> Result<Resync, Refusal> {
        if psync.is_failover {
            match psync.from {
                _ if self.link.is_none() => return Err(Refusal::NotAReplica),
                Some((id, _)) if id == self.history.id && !self.is_stopped() => self.promote(),
                _ => return Err(Refusal::OtherHistory),
            }
        }
        let service = self.service();
        if service.is_guarded {
            return Err(Refusal::Restarted);
        } else if self.failover.is_some() {
            return Err(Refusal::FailingOver);
        } else if service.is_stale {
            return Err(Refusal::NoLink);
        }
        self.start_backlog();
        let is_known = |&(id, offset): &_| {
            offset >= backlog_start && self.history.includes(id, offset, self.offset)
        };
        let (resync, state, how) = match psync.from.filter(is_known) {
            Some((_, offset)) => {
                (Resync::Partial(offset), ReplicaState::Online, "goes on from the backlog")
            }
            None => (Resync::Full, ReplicaState::AwaitingSnapshot, "needs a full sync"),
        };
        self.report(format!("The replica {address} {how}"));
        self.replicas
            .insert(id, Replica { address, state, acked: 0, synced: None, heard_at: self.now });
        self.watch.note_replica();
        Ok(resync)
    }

    /// A full sync has moved on.
    pub fn set_replica_state(&mut self, id: ReplicaId, state: ReplicaState) {
        if let Some(replica) = self.replicas.get_mut(&id) {
            (replica.state, replica.heard_at) = (state, self.now);
        }
    }

    /// It took more of its snapshot, or showed in another way that it is alive.
    pub fn heard_from_replica(&mut self, id: ReplicaId) {
        if let Some(replica) = self.replicas.get_mut(&id) {
            replica.heard_at = self.now;
        }
    }

    /// `REPLCONF ACK`.
    pub fn acknowledge(&mut self, id: ReplicaId, offset: u64, synced: Option<u64>) {
        let Some(replica) = self.replicas.get_mut(&id) else { return };
        replica.heard_at = self.now;
        replica.acked = replica.acked.max(offset.min(self.offset));
        replica.synced = synced.map(|synced| synced.min(self.offset));
        if self.link.is_none() && self.watch.is_trusted() {
            self.is_complete = true;
        }
        self.review_acknowledged();
        self.tick_failover();
    }

    pub fn detach(&mut self, id: ReplicaId, by_peer: bool) {
        if let Some(replica) = self.replicas.remove(&id) {
            self.report(format!("The replica {} has gone", replica.address));
            if by_peer {
                self.note_replica_reset();
            }
        }
    }

    pub fn replicas(&self) -> &BTreeMap<ReplicaId, Replica> {
        &self.replicas
    }

    pub fn online_replicas(&self) -> impl Iterator<Item = &Replica> {
        self.replicas.values().filter(|replica| replica.state == ReplicaState::Online)
    }

    /// How many count towards `min-replicas-to-write`, if that is in force.
    pub fn good_replicas(&self) -> Option<usize> {
        let max_lag = self.settings.min_replicas_max_lag.as_secs();
        let is_good = |replica: &&Replica| self.now.since(replica.heard_at).as_secs() <= max_lag;
        let is_on = self.settings.min_replicas_to_write > 0 && max_lag > 0;
        is_on.then(|| self.online_replicas().filter(is_good).count())
    }

    /// With `min-replicas-to-ack`: a primary may answer the writes that end at or before this.
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    pub(super) fn review_acknowledged(&mut self) {
        let wanted = self.settings.min_replicas_to_ack as usize;
        if wanted == 0 || self.link.is_some() {
            return;
        }
        // A replica's dead link may linger beside its new one, and must not count as a second copy.
        let copies = self.online_replicas().map(|replica| (&replica.address, replica.acked));
        let mut offsets = Vec::from_iter(BTreeMap::from_iter(copies).into_values());
        offsets.sort_unstable_by(|one, other| other.cmp(one));
        self.acknowledged = self.acknowledged.max(offsets.get(wanted - 1).copied().unwrap_or(0));
    }

    pub(super) fn drop_replicas(&mut self) {
        self.actions.extend(std::mem::take(&mut self.replicas).into_keys().map(Action::Drop));
    }

    pub(super) fn tick_replicas(&mut self) {
        let (now, timeout) = (self.now, self.settings.timeout);
        let is_silent = |_: &ReplicaId, replica: &mut Replica| {
            replica.state != ReplicaState::AwaitingSnapshot && now.since(replica.heard_at) > timeout
        };
        for (id, replica) in self.replicas.extract_if(.., is_silent) {
            let text = format!(
                "Dropping the replica {}, which has been silent for too long",
                replica.address
            );
            self.actions.extend([Action::Report(text), Action::Drop(id)]);
        }
        if self.link.is_some() {
            return;
        }
        if self.replicas.is_empty() {
            self.pinged_at = now;
            return self.expire_backlog();
        }
        self.had_replicas_at = now;
        // A failover waits for the offset to stand still.
        if now.since(self.pinged_at) >= self.settings.ping_period
            && self.service().writes != Writes::Held
        {
            self.pinged_at = now;
            self.actions.push(Action::Ping);
        }
    }

    fn expire_backlog(&mut self) {
        let ttl = self.settings.backlog_ttl;
        let is_needed = ttl == Duration::ZERO || self.settings.min_replicas_to_ack > 0;
        if self.keeps_backlog && !is_needed && self.now.since(self.had_replicas_at) > ttl {
            self.keeps_backlog = false;
            self.fork_history();
        }
    }
}
