//! Shows a cluster, and finds what is wrong with it.

use anyhow::{Result, ensure};
use topology::Address;
use topology::cluster::{NodeId, SLOT_COUNT, SlotSet};

use super::survey::Cluster;
use crate::link::{Access, parse_address};

#[derive(clap::Args)]
pub struct Check {
    /// Any node of the cluster
    #[arg(value_name = "HOST:PORT", value_parser = parse_address)]
    cluster: Address,
}

impl Check {
    pub fn run(self, access: &Access) -> Result<()> {
        let mut cluster = Cluster::survey(access, &self.cluster)?;
        for id in Vec::from_iter(cluster.primaries().map(|node| node.line.id)) {
            show_shard(&mut cluster, id)?;
        }
        let problems = problems(&mut cluster)?;
        problems.iter().for_each(|problem| println!("Problem: {problem}."));
        ensure!(problems.is_empty(), "the cluster is not sound");
        println!("All {SLOT_COUNT} slots are served, and all nodes agree.");
        Ok(())
    }
}

/// What a survey of a cluster finds.
pub struct Examination {
    /// Those that answer, each with its slots.
    pub nodes: Vec<(Address, SlotSet)>,
    pub problems: Vec<String>,
}

pub fn examine(access: &Access, seed: &Address) -> Result<Examination> {
    let mut cluster = Cluster::survey(access, seed)?;
    let nodes =
        cluster.nodes().into_iter().map(|node| (node.address.clone(), node.line.slots.clone()));
    Ok(Examination { nodes: nodes.collect(), problems: problems(&mut cluster)? })
}

fn show_shard(cluster: &mut Cluster, id: NodeId) -> Result<()> {
    let member = cluster.member(id)?;
    let keys = member.link.integer("DBSIZE")?;
    let (address, slots) = (&member.node().address, &member.node().line.slots);
    println!("{address} {id}: {keys} keys in {} slots {slots:?}", slots.len());
    for replica in cluster.replicas_of(id) {
        println!("  replica {} {}", replica.address, replica.line.id);
    }
    Ok(())
}

fn problems(cluster: &mut Cluster) -> Result<Vec<String>> {
    let absent = cluster.absent.values();
    let mut problems = Vec::from_iter(
        absent.map(|(node, error)| format!("{} is missing: {error:#}", node.line.id)),
    );
    let differs = cluster.dissenters().map(|member| &member.link.address);
    let first = cluster.members.keys().next().map(|&id| cluster.name(id)).unwrap_or_default();
    problems
        .extend(differs.map(|address| format!("{address} and {first} disagree on nodes or slots")));

    let mut unserved = SlotSet::from_iter(0..SLOT_COUNT as u16);
    for node in cluster.primaries() {
        let (address, contested) = (&node.address, node.line.slots.without(&unserved));
        if !contested.is_empty() {
            problems.push(format!("{address} and another node both claim slots {contested}"));
        }
        unserved = unserved.without(&node.line.slots);
        let open = SlotSet::from_iter(
            node.line.migrating.keys().chain(node.line.importing.keys()).copied(),
        );
        if !open.is_empty() {
            problems.push(format!(
                "{address} is halfway through moving slots {open}, which `rebalance` finishes"
            ));
        }
    }
    if !unserved.is_empty() {
        problems.push(format!("no node serves slots {unserved}"));
    }
    for member in cluster.members.values_mut() {
        if !member.is_up()? {
            problems.push(format!("{} says that the cluster is down", member.link.address));
        }
    }
    Ok(problems)
}
