//! How long a quarter of the slots takes to move to a new node, under reads and writes.

use std::time::Instant;

use anyhow::{Result, ensure};
use testkit::router::{COUNTERS, under_traffic};
use testkit::{ServerProcess, cluster};

use super::data::STRINGS;
use super::replication::wait_until;
use super::{Effort, millis_since};
use crate::contender::{Contender, Kind, endpoint};
use crate::load::fill;
use crate::report::{Figure, Target, Unit};

const CLIENTS: usize = 4;

/// A cluster of one node, which has every slot.
pub fn lone_node(start: impl Fn(&[&str]) -> Result<ServerProcess>) -> Result<ServerProcess> {
    let start =
        |_, options: Vec<String>| start(&Vec::from_iter(options.iter().map(String::as_str)));
    Ok(cluster::form(1, 0, start)?.remove(0))
}

pub fn move_slots(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    let (keys, options) = (STRINGS.1 / effort.divisor, cluster::node_options()?);
    let source = lone_node(|options| contender.start_on_all_cores(options))?;
    let target =
        contender.start_on_all_cores(&Vec::from_iter(options.iter().map(String::as_str)))?;
    fill(&endpoint(&source), STRINGS.0, keys)?;
    target.meet(&source)?;
    cluster::await_agreement(&[&source, &target])?;

    let (source_id, target_id) = (source.node_id()?, target.node_id()?);
    let millis = under_traffic(source.port(), CLIENTS, || {
        let started = Instant::now();
        match contender.kind {
            Kind::Valkey => {
                source.ask(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE 0 4095 NODE {target_id}"))?
            }
            _ => target.ask("CLUSTER MIGRATION IMPORT 0 4095")?,
        };
        wait_until(|| {
            Ok(source.view_of_id(&source_id)?.is_some_and(|view| view.slots == "4096-16383"))
        })?;
        anyhow::Ok(millis_since(started))
    })??;

    let total = || {
        anyhow::Ok(source.ask("DBSIZE")?.parse::<u64>()? + target.ask("DBSIZE")?.parse::<u64>()?)
    };
    let expected = keys + (CLIENTS * COUNTERS) as u64;
    // The peers drop the moved keys in the background.
    wait_until(|| Ok(total()? <= expected))?;
    ensure!(total()? == expected, "keys were lost");
    Ok(vec![Figure::new(
        "moving 4,096 slots to a new node",
        millis,
        Unit::Millis,
        Target::Under(0.5),
    )])
}
