//! A cluster's primaries and replicas, under faults.

mod deployment;
mod node;
mod scale;

use std::time::Duration;

use topology::cluster::Insistence;

pub use self::deployment::{Deployment, Layout};
pub use self::node::Node;
pub use self::scale::measure;
use crate::{Fault, Sabotage, Stop, Violation, World};

/// Builds a cluster from the seed, troubles it, lets it recover, and checks it.
pub fn run(seed: u64, sabotage: Option<Sabotage>, is_tracing: bool) -> Result<(), Violation> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let layout = Layout::random(&mut rng);
    if is_tracing {
        println!("{layout:?}");
    }
    let mut world = Deployment::start(&layout, rng.fork(), sabotage, is_tracing)?;
    let outcome = world.endure(&mut rng);
    if is_tracing {
        world.print_views();
    }
    outcome
}

impl Deployment {
    pub(crate) fn trouble_shard(&mut self, shard: usize, rng: &mut fastrand::Rng) {
        let (anyone, to_ack) =
            (rng.usize(self.layout.hosts_of(shard)), self.layout.min_replicas_to_ack);
        if rng.u8(..8) == 0 {
            // Without fences, FORCE may promote a replica that has nothing.
            let may_force = to_ack > 0 || self.damaged_nodes(shard) == 0;
            let insistence =
                if may_force && rng.bool() { Insistence::Force } else { Insistence::Plain };
            self.command(anyone, |cluster| cluster.fail_over(insistence));
            return;
        }
        let victim = self.primary(shard).filter(|_| rng.bool()).unwrap_or(anyone);
        let mut fault = Fault::random(rng, victim, self.layout.hosts());
        if let Fault::Stop { how, .. } = &mut fault {
            // No protocol keeps a write that every holder has lost.
            if self.damaged_nodes(shard) >= to_ack.max(1) as usize {
                return;
            }
            // A lost disk forgets fences, which is safe only while none is outstanding.
            if *how == Stop::DiskLoss && (self.layout.replicas == 0 || !self.is_calm()) {
                *how = Stop::Kill;
            }
        }
        let longest = [200, 4000, 15_000][rng.usize(..3)];
        self.simulation.inflict(fault, Duration::from_millis(rng.u64(10..longest)));
    }
}
