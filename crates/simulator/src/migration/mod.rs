//! Atomic moves of slots under writes and faults, between shards of the [`cluster`](crate::cluster)
//! world: the bus, replication and both sides of the move are the real state machines.
//!
//! A node's data is its change log, so the keys of the moving slots are those since the last
//! [`TRIM`].

mod mover;
mod pledges;
mod source;
mod target;

use std::collections::BTreeSet;
use std::time::Duration;

use topology::cluster::{NodeId, SlotSet};
use topology::migration::{Mark, Plan};

pub(crate) use self::mover::{Mover, Station};
use crate::cluster::{Deployment, Layout, Node};
use crate::sentinel::Write;
use crate::sentinel::data::DataNode;
use crate::{HostId, Sabotage, Simulation, Violation, World};

/// The first shard has it at the start, and the second is the other party.
const SLOT: u16 = 8;
/// Set in a write to the moving slots.
const KEY: Write = 1 << 62;
/// Set in the number of a [`Mark`].
const MARK: Write = 1 << 61;
/// Drops the keys of the moving slots.
const TRIM: Write = 1 << 60;

fn slots() -> SlotSet {
    SlotSet::from_iter([SLOT - 1, SLOT])
}

fn keys(node: &DataNode) -> Vec<Write> {
    let latest = node.data().rsplit(|write| *write == TRIM).next().unwrap_or_default();
    latest.iter().copied().filter(|write| write & KEY != 0).collect()
}

/// The moves' part of the ledger.
#[derive(Default)]
pub(crate) struct Record {
    /// As text, which is how a log has them.
    marks: Vec<String>,
    /// Clients write to the moving slots.
    pub is_on: bool,
    /// Slots have been offered, and the cluster has not been calm since.
    is_in_doubt: bool,
    /// A failover, or a source that took its slots back, may have overruled a claim.
    is_contested: bool,
    /// Keys that were written while in doubt. Without pledges, an overruled claim loses them.
    doubtful: BTreeSet<Write>,
    /// Keys that were on every node of their owner's shard at once.
    settled: BTreeSet<Write>,
    /// How many steps the sources have taken, other than to poll.
    steps: usize,
}

impl Record {
    fn write_mark(&mut self, mark: &Mark) -> Write {
        self.marks.push(mark.to_string());
        MARK | (self.marks.len() as Write - 1)
    }

    fn read_mark(&self, write: Write) -> Option<Mark> {
        let text = (write & MARK != 0).then(|| &self.marks[(write - MARK) as usize])?;
        Some(Mark::parse(text).expect("it was written so"))
    }
}

pub struct Move {
    pub cluster: Deployment,
}

impl Move {
    /// Returns with a move just begun.
    pub fn start(
        layout: &Layout,
        rng: fastrand::Rng,
        sabotage: Option<Sabotage>,
        is_tracing: bool,
    ) -> Result<Self, Violation> {
        let mut world = Self { cluster: Deployment::introduce(layout, rng, sabotage, is_tracing) };
        let ledger = &mut world.simulation().ledger;
        (ledger.is_writing, ledger.moves.is_on) = (true, true);
        world.await_calm(Duration::from_secs(30))?;
        for host in 0..layout.hosts() {
            world.cluster.command(host, |cluster| cluster.want_saving());
        }
        world.simulation().run_for(Duration::from_millis(500));
        world.note_settled_keys();
        world.begin();
        Ok(world)
    }

    fn hosts(&self) -> &[Node] {
        &self.cluster.simulation.hosts
    }

    /// The primary with the best claim to the slots.
    pub fn owner(&self) -> Option<HostId> {
        let claim = |(host, node): (HostId, &Node)| {
            let (cluster, id) = (node.cluster()?, self.cluster.id(host));
            cluster.owner(SLOT).filter(|owner| owner.id == id).map(|me| (me.config_epoch, host))
        };
        self.hosts().iter().enumerate().filter_map(claim).max().map(|(_, host)| host)
    }

    pub fn has_moved(&self) -> bool {
        self.owner().is_some_and(|owner| self.cluster.layout.shard_of(owner) == 1)
    }

    /// Has the owner send the slots to the other shard, unless it is busy.
    pub fn begin(&mut self) {
        let other = self.cluster.primary(usize::from(!self.has_moved()));
        let (Some(source), Some(target)) = (self.owner(), other) else { return };
        let id = NodeId::random(&mut self.simulation().rng);
        let (from, to) = (self.cluster.id(source), self.cluster.id(target));
        let plan = Plan { id, source: from, target: to, slots: slots() };
        if self.simulation().is_running(source) {
            self.simulation().with_host(source, |node, io| node.mover.begin(io, plan));
        }
    }

    /// Runs until the first host has taken another step of its export. False once that is over.
    pub fn step(&mut self) -> bool {
        let before = self.simulation().ledger.moves.steps;
        self.simulation().run_until(Self::RECOVERY, |all| all.ledger.moves.steps > before);
        !self.hosts()[0].mover.is_idle()
    }

    pub fn has_promised(&self) -> bool {
        self.cluster.simulation.ledger.moves.is_in_doubt
    }

    /// Whether this host owns the slots, and does not hold their commands.
    pub fn has_thawed(&self, host: HostId) -> bool {
        self.hosts()[host].mover.serves()
    }

    fn note_settled_keys(&mut self) {
        if self.is_calm() {
            self.simulation().ledger.moves.is_in_doubt = false;
        }
        let Some(owner) = self.owner() else { return };
        let layout = &self.cluster.layout;
        let copies = layout.hosts_of(layout.shard_of(owner));
        let everywhere = copies
            .map(|host| BTreeSet::from_iter(keys(&self.hosts()[host].data)))
            .reduce(|one, other| &one & &other);
        let record = &mut self.simulation().ledger.moves;
        record.settled.extend(everywhere.filter(|_| !record.is_in_doubt).into_iter().flatten());
    }
}

impl World for Move {
    type Host = Node;
    const RECOVERY: Duration = Duration::from_secs(150);
    const RESPITES_MS: [u64; 4] = [60, 300, 3000, 10_000];

    fn simulation(&mut self) -> &mut Simulation<Node> {
        &mut self.cluster.simulation
    }

    fn shards(&self) -> Vec<Vec<&DataNode>> {
        self.cluster.shards()
    }

    fn is_calm(&self) -> bool {
        let Some(owner) = self.owner().filter(|owner| self.has_thawed(*owner)) else {
            return false;
        };
        let agrees = |node: &Node| {
            let seen = node.cluster().and_then(|cluster| cluster.owner(SLOT));
            node.mover.is_idle() && seen.is_some_and(|seen| seen.id == self.cluster.id(owner))
        };
        self.cluster.is_calm() && self.hosts().iter().all(agrees)
    }

    /// It falls on one of the two shards, most often in the middle of a move.
    fn trouble(&mut self, rng: &mut fastrand::Rng) {
        self.note_settled_keys();
        if rng.u8(..4) > 0 {
            self.begin();
            self.simulation().run_for(Duration::from_millis(rng.u64(..400)));
        }
        self.cluster.trouble_shard(rng.usize(..2), rng);
    }

    fn broken_rule(&self) -> Option<Violation> {
        let ledger = &self.cluster.simulation.ledger;
        let Record { is_contested, doubtful, settled, .. } = &ledger.moves;
        // A move takes its epoch without a vote, so an election beside it may get the same one.
        if let Some(violation) = self.cluster.broken_rule().filter(|_| !is_contested) {
            return Some(violation);
        }
        let (owner, layout) = (self.owner().filter(|_| self.is_calm())?, &self.cluster.layout);
        let mut kept = BTreeSet::new();
        let doubled = keys(&self.hosts()[owner].data).into_iter().find(|key| !kept.insert(*key));
        let may_be_undone = *is_contested && layout.min_replicas_to_ack == 0;
        let is_promised =
            |key: &&Write| **key & KEY != 0 && !(may_be_undone && doubtful.contains(key));
        let mut promised = ledger.acknowledged.iter().filter(is_promised).chain(settled);
        let mut others =
            (0..layout.hosts()).filter(|host| layout.shard_of(*host) != layout.shard_of(owner));
        let hoarder = others.find(|host| !keys(&self.hosts()[*host].data).is_empty());
        let lost = promised.find(|key| !kept.contains(key)).copied().map(Violation::KeyLost);
        lost.or(doubled.map(Violation::KeyDoubled)).or(hoarder.map(Violation::KeysLeftBehind))
    }
}

/// Builds a cluster from the seed, and troubles it while slots go back and forth.
pub fn run(seed: u64, sabotage: Option<Sabotage>, is_tracing: bool) -> Result<(), Violation> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let layout = match Layout::random(&mut rng) {
        // Among five, an election can do without the vote of the move's other side.
        layout if rng.u8(..5) > 0 => Layout { shards: if rng.bool() { 3 } else { 5 }, ..layout },
        Layout { node_timeout, .. } => Layout { node_timeout, ..Layout::plain(3, 0) },
    };
    if is_tracing {
        println!("{layout:?}");
    }
    let mut world = Move::start(&layout, rng.fork(), sabotage, is_tracing)?;
    let outcome = world.endure(&mut rng);
    if is_tracing {
        world.cluster.print_views();
    }
    outcome
}
