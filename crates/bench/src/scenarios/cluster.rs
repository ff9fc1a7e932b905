//! What a cluster loses when a primary dies: time, and keys.

use std::time::Instant;

use anyhow::Result;
use testkit::{ServerProcess, cluster};

use super::replication::{catch_up, wait_until};
use super::{Effort, millis_since};
use crate::contender::{Contender, endpoint};
use crate::load::fill;
use crate::report::{Figure, Target, Unit};

const KEYS: u64 = 10_000;

/// Three primaries with a replica each. The first two nodes hold the keys, whose tag is theirs.
fn filled_cluster(contender: &Contender) -> Result<Vec<ServerProcess>> {
    let nodes = cluster::form(3, 1, |_, options| {
        contender.start_on_all_cores(&Vec::from_iter(options.iter().map(String::as_str)))
    })?;
    fill(&endpoint(&nodes[0]), "SET {b}:<#> <32b>", KEYS)?;
    catch_up(&nodes[1], &nodes[0])?;
    Ok(nodes)
}

pub fn kill_primary(contender: &Contender, _: &Effort) -> Result<Vec<Figure>> {
    let mut nodes = filled_cluster(contender)?;
    let started = Instant::now();
    nodes[0].kill();
    wait_until(|| Ok(nodes[1].ask("SET {b}:probe 1").is_ok()))?;
    let what = "write outage after kill -9 of a primary";
    Ok(vec![Figure::new(what, millis_since(started), Unit::Millis, Target::AtMost(1000.0))])
}

pub fn restart_primary(contender: &Contender, _: &Effort) -> Result<Vec<Figure>> {
    let mut nodes = filled_cluster(contender)?;
    nodes[0].restart()?;
    let shard = &nodes[..2];
    wait_until(|| {
        Ok(shard.iter().any(|node| node.says("INFO replication", "state=online"))
            && shard.iter().any(ServerProcess::is_in_step))
    })?;
    let mut lost = 0;
    for node in shard {
        lost = lost.max(KEYS.saturating_sub(node.ask("DBSIZE")?.parse()?));
    }
    let what = "keys lost after a primary restarts empty";
    Ok(vec![Figure::new(what, lost as f64, Unit::Count, Target::AtMost(0.0))])
}
