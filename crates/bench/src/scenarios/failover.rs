//! What a failover costs: a primary, two replicas and three sentinels, all of one kind.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use testkit::eventually;
use testkit::failover::{Deployment, Member};

use super::Effort;
use crate::contender::{Contender, Kind};
use crate::report::{Figure, Target, Unit};

const DOWN_AFTER: Duration = Duration::from_secs(5);
const KEYS: i64 = 10_000;

fn deploy(contender: &Contender, node_lines: &str) -> Result<Deployment> {
    let program = contender.program();
    let all = contender
        .on_all_cores(|| Deployment::start(&program, node_lines, &[&program; 3], DOWN_AFTER))?;
    // Otherwise every trial would strike at the same point between two pings.
    sleep(Duration::from_millis(fastrand::u64(..1000)));
    Ok(all)
}

fn outage(contender: &Contender, signal: &str, limit: Duration) -> Result<Vec<Figure>> {
    let all = deploy(contender, "")?;
    let since = Instant::now();
    all.nodes[0].signal(signal)?;
    let [millis, limit] = [all.write_outage(since)?, limit].map(|span| span.as_secs_f64() * 1e3);
    Ok(vec![Figure::new("write outage", millis, Unit::Millis, Target::AtMost(limit))])
}

pub fn after_kill(contender: &Contender, _: &Effort) -> Result<Vec<Figure>> {
    outage(contender, "KILL", Duration::from_secs(1))
}

pub fn after_pause(contender: &Contender, _: &Effort) -> Result<Vec<Figure>> {
    outage(contender, "STOP", DOWN_AFTER + Duration::from_millis(500))
}

pub fn empty_restart(contender: &Contender, _: &Effort) -> Result<Vec<Figure>> {
    let mut all = deploy(contender, "")?;
    let keys = |node: &Member| node.ask(&["DBSIZE"]).and_then(|reply| reply.as_integer());
    all.nodes[0].client().pipeline((0..KEYS).map(|n| format!("SET key:{n} 1")));
    ensure!(eventually(|| all.nodes.iter().all(|node| keys(node) == Some(KEYS))), "no replication");
    all.nodes[0].restart()?;
    // The nodes hold the same again, be it everything or nothing.
    let agree = || {
        keys(&all.nodes[0])
            .is_some_and(|count| all.nodes.iter().all(|node| keys(node) == Some(count)))
    };
    ensure!(eventually(agree), "the nodes did not converge");
    let share = 100.0 * keys(&all.nodes[0]).unwrap_or(0) as f64 / KEYS as f64;
    Ok(vec![Figure::new("keys left on every node", share, Unit::Percent, Target::AtLeast(100.0))])
}

pub fn woken_primary(contender: &Contender, _: &Effort) -> Result<Vec<Figure>> {
    // The nearest option that the peers have.
    let lines = if contender.kind == Kind::Larder {
        "min-replicas-to-ack 1"
    } else {
        "min-replicas-to-write 1"
    };
    let (_, lost) = deploy(contender, lines)?.wake_a_replaced_primary()?;
    Ok(vec![Figure::new("acknowledged writes lost", lost as f64, Unit::Count, Target::AtMost(0.0))])
}
