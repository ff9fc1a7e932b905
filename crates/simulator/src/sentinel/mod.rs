//! A primary, its replicas and their sentinels, under faults.

pub(crate) mod data;
mod deployment;
mod watcher;

use std::time::Duration;

use resp::Value;

pub use self::deployment::{Deployment, Layout};
use crate::{Fault, Sabotage, Stop, Violation, World};

const GROUP: &str = "cache";
pub(crate) const DATA_PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;

/// A client's write. Each takes one byte of the stream, so an offset is a count of them.
pub(crate) type Write = u64;

#[derive(Debug)]
pub enum Message {
    Command(Vec<Vec<u8>>),
    Reply(Value),
    Snapshot(Vec<Write>),
    Stream(Vec<Write>),
    Ack(u64),
    /// Between the nodes of a cluster.
    Bus(Box<topology::cluster::Packet>),
    /// Between the two sides of a move of slots: a request with its piece, or an answer.
    Move(String, Vec<Write>),
}

/// Builds a deployment from the seed, troubles it, lets it recover, and checks it.
pub fn run(seed: u64, sabotage: Option<Sabotage>, is_tracing: bool) -> Result<(), Violation> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let layout = Layout::random(&mut rng);
    if is_tracing {
        println!("{layout:?}");
    }
    Deployment::start(&layout, rng.fork(), sabotage, is_tracing)?.endure(&mut rng)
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
