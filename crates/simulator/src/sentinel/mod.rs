//! A primary, its replicas and their sentinels, under faults.

pub(crate) mod data;
mod deployment;
mod watcher;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use resp::Value;
use topology::protocol::Epoch;

pub use self::deployment::{Deployment, Layout};
use crate::{Fault, HostId, Stop};

const GROUP: &str = "cache";
pub(crate) const DATA_PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;
/// Enough for TILT to end, and for a few failovers to time out.
const RECOVERY: Duration = Duration::from_secs(180);

/// A client's write. Each takes one byte of the stream, so an offset is a count of them.
type Write = u64;

#[derive(Debug)]
pub enum Message {
    Command(Vec<Vec<u8>>),
    Reply(Value),
    Snapshot(Vec<Write>),
    Stream(Vec<Write>),
    Ack(u64),
    /// Between the nodes of a cluster.
    Bus(Box<topology::cluster::Packet>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Violation {
    TwoLeaders(Epoch),
    /// With all faults over, the nodes and sentinels did not come to agree.
    NoConvergence,
    /// A write that every node held is gone.
    Wiped(Write),
    AcknowledgedWriteLost(Write),
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TwoLeaders(epoch) => write!(f, "two sentinels were elected in epoch {epoch}"),
            Self::NoConvergence => f.write_str("the nodes did not converge"),
            Self::Wiped(write) => write!(f, "write {write} was on every node, and is gone"),
            Self::AcknowledgedWriteLost(write) => {
                write!(f, "write {write} was acknowledged, and is gone")
            }
        }
    }
}

/// A bug put into the simulated drivers, to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// Sentinels tell every candidate that it has their vote.
    VoteForAll,
    /// A restarted primary forgets its record, and replicas do not say what they hold.
    NoRestartGuard,
    /// Nodes hide `min-replicas-to-ack`, so that sentinels do not fence them.
    NoFences,
}

#[derive(Default)]
pub struct Ledger {
    pub(crate) sabotage: Option<Sabotage>,
    pub(crate) is_writing: bool,
    last_write: Write,
    pub(crate) acknowledged: BTreeSet<Write>,
    /// Writes that were on every node at once.
    pub(crate) settled: BTreeSet<Write>,
    pub(crate) leaders: BTreeMap<Epoch, BTreeSet<HostId>>,
    /// An operator forced a failover through, and was warned that it might lose writes.
    was_warned: bool,
}

/// Builds a deployment from the seed, troubles it, lets it recover, and checks it.
pub fn run(seed: u64, sabotage: Option<Sabotage>, is_tracing: bool) -> Result<(), Violation> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let layout = Layout::random(&mut rng);
    if is_tracing {
        println!("{layout:?}");
    }
    let mut world = Deployment::start(&layout, rng.fork(), sabotage, is_tracing)?;
    for _ in 0..rng.u8(3..12) {
        world.note_settled();
        trouble(&mut world, &layout, &mut rng);
        // Often so soon that the next fault lands in the middle of a failover.
        let longest = [300, 3000, 3000, 15_000][rng.usize(..4)];
        world.simulation.run_for(Duration::from_millis(rng.u64(..longest)));
    }
    world.check(RECOVERY)
}

fn trouble(world: &mut Deployment, layout: &Layout, rng: &mut fastrand::Rng) {
    let hosts = layout.nodes + layout.sentinels;
    if rng.u8(..25) == 0 {
        return world.force_failover(rng.usize(layout.nodes..hosts));
    }
    let victim = world.primary().filter(|_| rng.u8(..5) < 2).unwrap_or(rng.usize(..hosts));
    let mut fault = Fault::random(rng, victim, hosts);
    if let Fault::Stop { how, .. } = &mut fault {
        let is_data_node = victim < layout.nodes;
        // No protocol keeps a write that every holder has lost.
        if is_data_node && world.damaged_nodes() >= layout.min_replicas_to_ack.max(1) as usize {
            return;
        }
        // A lost disk forgets votes and fences, which is safe only while none is outstanding.
        if *how == Stop::DiskLoss && !(is_data_node && world.is_calm()) {
            *how = Stop::Kill;
        }
    }
    let longest = [200, 4000, 20_000][rng.usize(..3)];
    world.simulation.inflict(fault, Duration::from_millis(rng.u64(10..longest)));
}
