//! How long a large cluster takes to form and to fail over, and what its gossip costs.

use std::time::Duration;

use super::{Deployment, Layout};
use crate::{Fault, Stop, Violation};

const LIMIT: Duration = Duration::from_secs(60);

/// Runs primaries with a replica each under the default options, and reports each figure as it comes.
pub fn measure(nodes: usize, seed: u64, mut report: impl FnMut(String)) -> Result<(), Violation> {
    let layout = Layout::plain(nodes / 2, 1);
    let mut world = Deployment::introduce(&layout, fastrand::Rng::with_seed(seed), None, false);
    let formed = time(&mut world, Duration::from_millis(250), Deployment::views_agree)?;
    report(format!("{} nodes agree {formed:?} after CLUSTER MEET", layout.hosts()));

    // Gossip slows down once membership stands still. Then each node is due a ping twice a timeout.
    world.simulation.run_for(Duration::from_secs(4));
    world.simulation.hosts.iter_mut().for_each(|node| node.bytes_sent = Some(0));
    world.simulation.run_for(layout.node_timeout);
    let bytes: usize =
        world.simulation.hosts.iter_mut().filter_map(|node| node.bytes_sent.take()).sum();
    let rate = bytes as f64 / layout.hosts() as f64 / layout.node_timeout.as_secs_f64();
    report(format!("a node at rest sends {:.1} KB a second", rate / 1000.0));

    world.simulation.inflict(Fault::Stop { host: 0, how: Stop::Kill }, LIMIT);
    let replaced =
        time(&mut world, crate::STEP, |world| world.takes_writes(1) && world.all_route_to(0, 1))?;
    report(format!("every node routes to the replica {replaced:?} after its primary is killed"));
    Ok(())
}

fn time(
    world: &mut Deployment,
    grain: Duration,
    is_done: impl Fn(&Deployment) -> bool,
) -> Result<Duration, Violation> {
    let start = world.simulation.now();
    while world.simulation.now().since(start) < LIMIT {
        world.simulation.run_for(grain);
        if is_done(world) {
            return Ok(world.simulation.now().since(start));
        }
    }
    Err(Violation::NoConvergence)
}
