//! What the worlds have in common: the course of a run, and the promises about data.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use topology::protocol::Epoch;

use crate::migration::Record;
use crate::sentinel::Write;
use crate::sentinel::data::DataNode;
use crate::{Host, HostId, Simulation};

/// Hosts that keep data, with a rule for who among them takes writes.
pub trait World {
    type Host: Host<Ledger = Ledger>;
    /// How long it may take to come to rest once the last fault has begun.
    const RECOVERY: Duration;
    /// The time between two troubles is below one of these, in milliseconds. Most are so short
    /// that the next lands in the middle of a failover.
    const RESPITES_MS: [u64; 4];

    fn simulation(&mut self) -> &mut Simulation<Self::Host>;
    /// The data nodes, grouped by the data that they should share.
    fn shards(&self) -> Vec<Vec<&DataNode>>;
    /// No fault is in force, and everyone agrees on the primaries, and follows them.
    fn is_calm(&self) -> bool;
    /// Begins one fault, or gives one operator's command.
    fn trouble(&mut self, rng: &mut fastrand::Rng);
    /// A promise of this world's own that has been broken, whether or not it has come to rest.
    fn broken_rule(&self) -> Option<Violation>;

    /// Troubles it a few times, lets it recover, and checks it.
    fn endure(&mut self, rng: &mut fastrand::Rng) -> Result<(), Violation> {
        for _ in 0..rng.u8(3..12) {
            self.note_settled();
            self.trouble(rng);
            let longest = Self::RESPITES_MS[rng.usize(..4)];
            self.simulation().run_for(Duration::from_millis(rng.u64(..longest)));
        }
        self.check(Self::RECOVERY)
    }

    /// Records the writes that are on every node of their shard, and so must never be lost.
    fn note_settled(&mut self) {
        let everywhere = |shard: &Vec<&DataNode>| {
            shard.iter().map(|node| node.writes()).reduce(|one, other| &one & &other)
        };
        let settled = Vec::from_iter(self.shards().iter().filter_map(everywhere).flatten());
        self.simulation().ledger.settled.extend(settled);
    }

    /// Calm has to last for a second, since packets that a fault delayed may still be on their way.
    fn await_calm(&mut self, limit: Duration) -> Result<(), Violation> {
        let (end, mut calm_checks) = (self.simulation().now() + limit, 0);
        while calm_checks < 5 {
            if self.simulation().now() > end {
                return Err(Violation::NoConvergence);
            }
            self.simulation().run_for(Duration::from_millis(250));
            calm_checks = if self.is_calm() { calm_checks + 1 } else { 0 };
            let ledger = &mut self.simulation().ledger;
            ledger.calm_after.extend((calm_checks == 4).then_some(ledger.last_write));
        }
        Ok(())
    }

    /// Waits for the faults to end and the nodes to converge, and checks every promise.
    fn check(&mut self, limit: Duration) -> Result<(), Violation> {
        let convergence = self.await_calm(limit);
        self.broken_rule().map_or(convergence, Err)?;
        self.simulation().ledger.is_writing = false;
        self.simulation().run_for(Duration::from_secs(1));
        let mut kept = BTreeSet::new();
        for shard in self.shards() {
            let copies = BTreeSet::from_iter(shard.iter().map(|node| node.writes()));
            if copies.len() > 1 {
                return Err(Violation::NoConvergence);
            }
            kept.extend(copies.into_iter().flatten());
        }
        let disorder = self.disordered_token();
        let ledger = &self.simulation().ledger;
        let first_lost = |promised: &BTreeSet<Write>| promised.difference(&kept).next().copied();
        match (first_lost(&ledger.settled), first_lost(&ledger.acknowledged)) {
            _ if ledger.was_warned => Ok(()),
            (Some(write), _) => Err(Violation::Wiped(write)),
            (_, Some(write)) => Err(Violation::AcknowledgedWriteLost(write)),
            (None, None) => disorder.map_or(Ok(()), Err),
        }
    }

    /// Each shard has a lock of its own, and one more is in the slots that move.
    fn disordered_token(&mut self) -> Option<Violation> {
        let (calm_after, shards) = (self.simulation().ledger.calm_after.clone(), self.shards());
        let check = |nodes: &[&DataNode], is_moving| {
            let grants = nodes.iter().flat_map(|node| &node.issuer.grants).copied();
            crate::tokens::check(grants.filter(|grant| grant.is_moving == is_moving), &calm_after)
        };
        shards
            .iter()
            .find_map(|shard| check(shard, false))
            .or_else(|| check(&shards.concat(), true))
    }
}

/// What the hosts record for the checks.
#[derive(Default)]
pub struct Ledger {
    pub(crate) sabotage: Option<Sabotage>,
    pub(crate) is_writing: bool,
    pub(crate) last_write: Write,
    pub(crate) acknowledged: BTreeSet<Write>,
    /// Writes that were on every node of their shard at once.
    pub(crate) settled: BTreeSet<Write>,
    pub(crate) leaders: BTreeMap<Epoch, BTreeSet<HostId>>,
    /// An operator forced a failover through, and was warned that it might lose writes.
    pub(crate) was_warned: bool,
    pub(crate) moves: Record,
    /// The last write before each time at which calm had lasted.
    pub(crate) calm_after: Vec<Write>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Violation {
    TwoLeaders(Epoch),
    TwoOwners {
        slot: u16,
        epoch: Epoch,
    },
    /// With all faults over, the hosts did not come to agree.
    NoConvergence,
    /// A write that every node of its shard held is gone.
    Wiped(Write),
    AcknowledgedWriteLost(Write),
    KeyLost(Write),
    KeyDoubled(Write),
    KeysLeftBehind(HostId),
    TokenRepeated(i64),
    TokenFell(i64),
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TwoLeaders(epoch) => write!(f, "two sentinels were elected in epoch {epoch}"),
            Self::TwoOwners { slot, epoch } => {
                write!(f, "two primaries owned slot {slot} in epoch {epoch}")
            }
            Self::TokenRepeated(token) => write!(f, "fencing token {token:x} was given twice"),
            Self::TokenFell(token) => write!(f, "fencing token {token:x} is below an earlier one"),
            Self::NoConvergence => f.write_str("the nodes did not converge"),
            Self::Wiped(write) => write!(f, "write {write} was on its whole shard, and is gone"),
            Self::AcknowledgedWriteLost(write) => {
                write!(f, "write {write} was acknowledged, and is gone")
            }
            Self::KeyLost(key) => write!(f, "the owner of the moving slots lacks key {key:x}"),
            Self::KeyDoubled(key) => write!(f, "the owner of the moving slots has {key:x} twice"),
            Self::KeysLeftBehind(host) => {
                write!(f, "host {host} kept keys of slots that are not its own")
            }
        }
    }
}

/// A bug put into the simulated drivers, to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// A node does not keep the term of its fencing tokens on disk.
    ForgetTerm,
    /// A node that takes over goes on from its own last term.
    TermWithoutEpoch,
    /// Voters tell every candidate that it has their vote.
    VoteForAll,
    /// A restarted primary forgets its record, and replicas do not say what they hold.
    NoRestartGuard,
    /// Nodes hide `min-replicas-to-ack`, so that sentinels do not fence them.
    NoFences,
    /// The source of a move takes a lost answer for a refusal.
    ThawInDoubt,
    /// The source does not save its promise.
    ForgetPromise,
    /// The target calls safe what its replicas lack.
    SkipSync,
    /// Replicas pass over the marks in their primary's log.
    IgnoreMarks,
    /// Replicas pass over the pledges alone.
    IgnorePledges,
}
