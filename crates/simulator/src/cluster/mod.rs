//! A cluster's primaries and replicas, under faults.

mod deployment;
mod node;
mod scale;

use std::fmt;
use std::time::Duration;

use topology::cluster::{Cluster, Insistence};
use topology::protocol::Epoch;

pub use self::deployment::{Deployment, Layout};
pub use self::scale::measure;
use crate::sentinel::Sabotage;
use crate::{Fault, Stop};

/// Enough for the restart guard to lapse, and for a few elections to fail.
const RECOVERY: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Violation {
    TwoOwners {
        slot: u16,
        epoch: Epoch,
    },
    /// With all faults over, the nodes did not come to agree.
    NoConvergence,
    /// A write that every node of its shard held is gone.
    Wiped(u64),
    AcknowledgedWriteLost(u64),
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TwoOwners { slot, epoch } => {
                write!(f, "two primaries owned slot {slot} in epoch {epoch}")
            }
            Self::NoConvergence => f.write_str("the nodes did not converge"),
            Self::Wiped(write) => write!(f, "write {write} was on its whole shard, and is gone"),
            Self::AcknowledgedWriteLost(write) => {
                write!(f, "write {write} was acknowledged, and is gone")
            }
        }
    }
}

/// Builds a cluster from the seed, troubles it, lets it recover, and checks it.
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
        let longest = [60, 300, 3000, 10_000][rng.usize(..4)];
        world.simulation.run_for(Duration::from_millis(rng.u64(..longest)));
    }
    let outcome = world.check(RECOVERY);
    for node in world.simulation.hosts.iter().filter(|_| is_tracing) {
        let standing = node.data.node().map(|node| node.standing());
        println!("{standing:?}\n{}", node.cluster().map(Cluster::file_text).unwrap_or_default());
    }
    outcome
}

fn trouble(world: &mut Deployment, layout: &Layout, rng: &mut fastrand::Rng) {
    // Half of all faults fall on one shard, so that they meet.
    let shard = if rng.bool() { 0 } else { rng.usize(..layout.shards) };
    let anyone = rng.usize(layout.hosts_of(shard));
    if rng.u8(..8) == 0 {
        // Without fences, FORCE may promote a replica that has nothing.
        let may_force = layout.min_replicas_to_ack > 0 || world.damaged_nodes(shard) == 0;
        let insistence =
            if may_force && rng.bool() { Insistence::Force } else { Insistence::Plain };
        world.command(anyone, |cluster| cluster.fail_over(insistence));
        return;
    }
    let victim = world.primary(shard).filter(|_| rng.bool()).unwrap_or(anyone);
    let mut fault = Fault::random(rng, victim, layout.hosts());
    if let Fault::Stop { how, .. } = &mut fault {
        // No protocol keeps a write that every holder has lost.
        if world.damaged_nodes(shard) >= layout.min_replicas_to_ack.max(1) as usize {
            return;
        }
        // A lost disk forgets fences, which is safe only while none is outstanding.
        if *how == Stop::DiskLoss && !world.is_calm() {
            *how = Stop::Kill;
        }
    }
    let longest = [200, 4000, 15_000][rng.usize(..3)];
    world.simulation.inflict(fault, Duration::from_millis(rng.u64(10..longest)));
}
