//! Two shards, each a primary and a replica, and the slot of the key.

use crate::{Protocol, Row, Rule, Safeguard};

/// Enough for the slot to go away and come back.
const MOVES: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Token {
    epoch: u8,
    serial: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Lease {
    token: Token,
    /// The tag's mark is newer than the lease.
    is_marked: bool,
}

/// What is replicated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Data {
    entry: Option<Row>,
    /// CDC's checkpoint is past the write.
    has_checkpoint: bool,
}

/// A replica may have any earlier state of its primary, and catches up in one step. That covers a
/// log, since the step can come between any two changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Shard {
    primary: Data,
    replica: Data,
    /// Something is logged that the replica lacks, even if it changed nothing on the primary.
    is_ahead: bool,
    lease: Option<Lease>,
    epoch: u8,
    granted: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Move {
    /// The source serves. `unsent` is what its stream has yet to make of the target's entry.
    Streaming { unsent: Option<Option<Row>> },
    /// Nobody serves, and the stream has ended.
    Frozen { unsent: Option<Option<Row>> },
    /// The source serves the key while it has it, and the target otherwise.
    KeyByKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cluster {
    shards: [Shard; 2],
    owner: usize,
    moving: Option<Move>,
    moves: u8,
    has_failed_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterStep {
    LeaseExpires,
    EntryIsEvicted,
    Replicate(usize),
    FailOver(usize),
    BeginAtomicMove,
    Stream,
    Freeze,
    BeginMoveByKey,
    MigrateKey,
    EndMove,
}

impl ClusterStep {
    pub(crate) const ALL: [Self; 12] = [
        Self::LeaseExpires,
        Self::EntryIsEvicted,
        Self::Replicate(0),
        Self::Replicate(1),
        Self::FailOver(0),
        Self::FailOver(1),
        Self::BeginAtomicMove,
        Self::Stream,
        Self::Freeze,
        Self::BeginMoveByKey,
        Self::MigrateKey,
        Self::EndMove,
    ];
}

/// What a primary says of the slot as it applies an invalidation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Claim {
    Nothing,
    Settled,
    Leaving,
    Arriving,
}

impl Cluster {
    pub fn holding(entry: Option<Row>) -> Self {
        let data = Data { entry, has_checkpoint: false };
        let first = Shard { primary: data, replica: data, ..Shard::default() };
        let shards = [first, Shard { epoch: 1, ..Shard::default() }];
        Self { shards, owner: 0, moving: None, moves: 0, has_failed_over: false }
    }

    /// The shard at which a command for the key ends up, unless it must wait.
    pub fn server(&self) -> Option<usize> {
        match self.moving {
            Some(Move::Frozen { .. }) => None,
            Some(Move::KeyByKey) if self.shards[self.owner].primary.entry.is_none() => {
                Some(1 - self.owner)
            }
            _ => Some(self.owner),
        }
    }

    pub fn cached(&self) -> Option<Row> {
        self.shards[self.server()?].primary.entry
    }

    pub fn has_seen_it_all(&self) -> bool {
        self.has_failed_over && self.owner == 1
    }

    pub fn is_replicated(&self, shard: usize) -> bool {
        !self.shards[shard].is_ahead
    }

    pub fn has_checkpoint(&self, shard: usize) -> bool {
        self.shards[shard].primary.has_checkpoint
    }

    pub fn write_checkpoint(&mut self, shard: usize) {
        (self.shards[shard].primary.has_checkpoint, self.shards[shard].is_ahead) = (true, true);
    }

    /// On a miss, or as a refresh.
    pub fn grant(&mut self, protocol: &Protocol) -> Option<Token> {
        let shard = Some(&mut self.shards[self.server()?]).filter(|shard| shard.lease.is_none())?;
        shard.granted += 1;
        let epoch = if protocol.keeps(Rule::EpochInToken) { shard.epoch } else { 0 };
        let token = Token { epoch, serial: shard.granted };
        shard.lease = Some(Lease { token, is_marked: false });
        Some(token)
    }

    pub fn fill(&mut self, protocol: &Protocol, token: Token, row: Row) -> Option<()> {
        let at = self.server()?;
        let lease = self.shards[at].lease.take_if(|lease| lease.token == token);
        if lease
            .is_some_and(|lease| !lease.is_marked || !protocol.keeps(Rule::MarksForFillsInFlight))
        {
            self.write(at, Some(row));
        }
        Some(())
    }

    /// Says whether it found the key.
    pub fn delete(&mut self, protocol: &Protocol, at: usize) -> bool {
        let exists = self.shards[at].primary.entry.is_some();
        if exists || protocol.keeps(Rule::MissingKeyRevokes) {
            self.shards[at].lease = None;
        }
        if exists || protocol.safeguard == Safeguard::MinReplicasToAck {
            self.write(at, None);
        }
        exists
    }

    pub fn invalidate_tag(&mut self, protocol: &Protocol, at: usize) -> Claim {
        let moving = self.moving;
        self.shards[at].lease.iter_mut().for_each(|lease| lease.is_marked = true);
        self.write(at, None);
        if !protocol.keeps(Rule::InvalidationFollowsMove) {
            self.moving = moving;
        }
        match (self.moving, at == self.owner) {
            (Some(Move::KeyByKey), true) => Claim::Leaving,
            (Some(Move::KeyByKey), false) => Claim::Arriving,
            (None | Some(Move::Streaming { .. }), true) => Claim::Settled,
            _ => Claim::Nothing,
        }
    }

    fn write(&mut self, at: usize, entry: Option<Row>) {
        (self.shards[at].primary.entry, self.shards[at].is_ahead) = (entry, true);
        if let Some(Move::Streaming { unsent }) = self.moving.as_mut().filter(|_| at == self.owner)
        {
            *unsent = Some(entry);
        }
    }

    fn void_leases(&mut self, protocol: &Protocol) {
        if protocol.keeps(Rule::MoveVoidsLeases) {
            self.shards.iter_mut().for_each(|shard| shard.lease = None);
        }
    }

    pub fn take(&mut self, protocol: &Protocol, step: ClusterStep) -> Option<()> {
        let (source, target) = (self.owner, 1 - self.owner);
        let may_move = self.moving.is_none() && self.moves < MOVES;
        match (step, self.moving) {
            (ClusterStep::LeaseExpires, _) => self.shards[self.server()?].lease = None,
            (ClusterStep::EntryIsEvicted, _) if self.cached().is_some() => {
                self.write(self.server()?, None)
            }
            (ClusterStep::Replicate(at), _) => {
                (self.shards[at].replica, self.shards[at].is_ahead) =
                    (self.shards[at].primary, false);
            }
            // A promoted replica does not know that its slot was open, which strands the keys that
            // have moved. The guarantee does not cover that.
            (ClusterStep::FailOver(at), moving)
                if !self.has_failed_over && moving != Some(Move::KeyByKey) =>
            {
                self.fail_over(protocol, at);
            }
            (ClusterStep::BeginAtomicMove, _) if may_move => {
                self.moving =
                    Some(Move::Streaming { unsent: Some(self.shards[source].primary.entry) });
            }
            (ClusterStep::Stream, Some(Move::Streaming { .. } | Move::Frozen { .. })) => {
                let (Move::Streaming { unsent } | Move::Frozen { unsent }) =
                    self.moving.as_mut()?
                else {
                    return None;
                };
                let entry = unsent.take()?;
                self.write(target, entry);
            }
            (ClusterStep::Freeze, Some(Move::Streaming { unsent })) => {
                self.moving = Some(Move::Frozen { unsent })
            }
            (ClusterStep::BeginMoveByKey, _) if may_move => {
                let awaits = protocol.safeguard == Safeguard::MinReplicasToAck
                    && protocol.keeps(Rule::ImportAwaitsReplica);
                (!awaits || self.is_replicated(target)).then_some(())?;
                self.moving = Some(Move::KeyByKey);
                self.void_leases(protocol);
            }
            (ClusterStep::MigrateKey, Some(Move::KeyByKey)) => {
                self.write(target, Some(self.shards[source].primary.entry?));
                self.delete(protocol, source);
            }
            (ClusterStep::EndMove, Some(Move::Frozen { unsent: None }))
                if self.is_replicated(target) =>
            {
                self.end_move(protocol);
            }
            (ClusterStep::EndMove, Some(Move::KeyByKey)) if self.server() == Some(target) => {
                self.end_move(protocol)
            }
            _ => return None,
        }
        Some(())
    }

    /// Merges states that have the same futures, which keeps the search short. A replica's lag shows
    /// only in a failover that keeps its entry.
    pub fn forget_what_cannot_matter(&mut self, protocol: &Protocol, has_granted_all: bool) {
        for shard in &mut self.shards {
            if self.has_failed_over || protocol.drops_entries() {
                (shard.replica, shard.is_ahead) = (Data::default(), false);
            }
            if has_granted_all {
                (shard.granted, shard.epoch) = (0, 0);
            }
            shard.primary.has_checkpoint &= !self.has_failed_over;
        }
    }

    fn end_move(&mut self, protocol: &Protocol) {
        (self.moving, self.moves) = (None, self.moves + 1);
        self.write(self.owner, None);
        self.void_leases(protocol);
        self.owner = 1 - self.owner;
    }

    /// It ends an atomic move, whose target then drops its copy.
    fn fail_over(&mut self, protocol: &Protocol, at: usize) {
        let data = self.shards[at].replica;
        self.shards[at] = Shard { primary: data, replica: data, epoch: 2, ..Shard::default() };
        (self.moving, self.has_failed_over) = (None, true);
        self.write(1 - self.owner, None);
        if protocol.drops_entries() {
            self.write(at, None);
        }
    }
}
