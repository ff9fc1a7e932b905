//! Adds nodes to a cluster, and takes them out.

use anyhow::{Context, Result, bail, ensure};
use resp::Value;
use topology::Address;
use topology::cluster::NodeId;

use super::moving::Reshard;
use super::survey::{Cluster, Member};
use crate::console::{Consent, progress, wait_for};
use crate::link::{Access, parse_address};

#[derive(clap::Args)]
pub struct AddNode {
    /// Any node of the cluster
    #[arg(value_name = "CLUSTER", value_parser = parse_address)]
    cluster: Address,
    /// The new node, as HOST:PORT
    #[arg(value_parser = parse_address)]
    node: Address,
    /// Makes it a replica of this primary, named by its address or its id
    #[arg(long, value_name = "PRIMARY")]
    replica_of: Option<String>,
    /// Makes it a replica of the primary that has the fewest
    #[arg(long, conflicts_with = "replica_of")]
    replica: bool,
    #[command(flatten)]
    consent: Consent,
}

impl AddNode {
    pub fn run(self, access: &Access) -> Result<()> {
        let mut cluster = Cluster::survey(access, &self.cluster)?;
        let (mut new, address) = (Member::reach(access, &self.node)?, &self.node);
        let (id, has_keys) = (new.view.myself, new.link.integer("DBSIZE")? > 0);
        let is_foreign =
            |id: &NodeId| !cluster.members.contains_key(id) && !cluster.absent.contains_key(id);
        let is_empty = !has_keys && new.node().line.slots.is_empty();
        ensure!(
            !new.view.nodes.keys().filter(|known| **known != id).any(is_foreign),
            "{address} is in another cluster"
        );
        ensure!(is_empty || !is_foreign(&id), "{address} has keys or slots");

        let primary = match &self.replica_of {
            Some(name) => Some(cluster.find_primary(name)?),
            None if self.replica && new.node().line.primary.is_none() => {
                Some(neediest(&cluster, id)?)
            }
            None => None,
        };
        let primary = primary.filter(|&primary| new.node().line.primary != Some(primary));
        let is_known = cluster.members.values().all(|member| member.view.nodes.contains_key(&id));
        let mut steps = Vec::new();
        steps.extend((!is_known).then(|| format!("{address} joins the cluster")));
        steps.extend(
            primary.map(|primary| format!("{address} replicates {}", cluster.name(primary))),
        );
        if !self.consent.to(&steps)? {
            return Ok(());
        }

        let bar = progress(cluster.members.len() + 1, "steps");
        // Meeting each node is quicker than waiting for gossip.
        for member in bar.wrap_iter(cluster.members.values()) {
            if !new.view.nodes.contains_key(&member.view.myself) {
                new.link.run(&member.invitation()?)?;
            }
        }
        cluster.members.insert(id, new);
        primary.map_or(Ok(()), |primary| cluster.attach(id, primary))?;
        bar.set_message("waiting for the nodes to agree");
        cluster.wait_for_agreement()?;
        drop(bar);
        match cluster.member(id)?.node().line.primary {
            Some(_) => println!("{address} is in the cluster."),
            None => println!("{address} is in the cluster. `rebalance` gives it slots."),
        }
        Ok(())
    }
}

/// The primary with slots that has the fewest replicas.
fn neediest(cluster: &Cluster, except: NodeId) -> Result<NodeId> {
    let serving =
        cluster.primaries().filter(|node| node.line.id != except && !node.line.slots.is_empty());
    let fewest = serving.map(|node| node.line.id).min_by_key(|&id| cluster.replicas_of(id).count());
    fewest.context("no other primary has slots")
}

#[derive(clap::Args)]
pub struct RemoveNode {
    /// Any other node of the cluster
    #[arg(value_name = "CLUSTER", value_parser = parse_address)]
    cluster: Address,
    /// The node to remove, named by its address or its id
    node: String,
    #[command(flatten)]
    consent: Consent,
}

impl RemoveNode {
    pub fn run(self, access: &Access) -> Result<()> {
        let mut cluster = Cluster::survey(access, &self.cluster)?;
        let Some(node) = cluster.find(&self.node).cloned() else {
            println!("The cluster has no node {}.", self.node);
            return Ok(());
        };
        let (id, address) = (node.line.id, &node.address);
        ensure!(cluster.members.keys().any(|other| *other != id), "{address} is the only node");
        let is_serving = !node.line.slots.is_empty() || !node.line.importing.is_empty();
        let reshard = is_serving.then(|| {
            Reshard::plan(&mut cluster, |other| {
                u32::from(other.line.id != id && !other.line.slots.is_empty())
            })
        });
        let reshard = reshard.transpose()?;
        let orphans = Vec::from_iter(cluster.replicas_of(id).map(|replica| replica.line.id));
        let mut steps = reshard.as_ref().map_or_else(Vec::new, |reshard| reshard.steps(&cluster));
        steps.extend(
            orphans.iter().map(|&id| format!("{} replicates another primary", cluster.name(id))),
        );
        steps.push(format!("{address} leaves the cluster"));
        if !self.consent.to(&steps)? {
            return Ok(());
        }

        reshard.map_or(Ok(()), |reshard| reshard.carry_out(&mut cluster))?;
        for orphan in orphans {
            cluster.attach(orphan, neediest(&cluster, id)?)?;
            cluster.member(orphan)?.refresh()?;
        }
        // Being forgotten comes last, since until then a second run can still find the node.
        if let Some(Member { mut link, .. }) = cluster.members.remove(&id) {
            wait_for("the node to drop its keys", access.timeout(), || {
                Ok(link.integer("DBSIZE")? == 0
                    || link.field("INFO replication", "role")?.is_some_and(|role| role == "slave"))
            })?;
            link.run("CLUSTER RESET SOFT")?;
        }
        for Member { link, .. } in
            progress(cluster.members.len(), "nodes").wrap_iter(cluster.members.values_mut())
        {
            match link.try_run(&format!("CLUSTER FORGET {id}"))? {
                // Nodes also tell each other what to forget.
                Value::Error(message) if !message.starts_with(b"ERR Unknown node") => {
                    bail!(
                        "{} cannot forget it: {}",
                        link.address,
                        String::from_utf8_lossy(&message)
                    )
                }
                _ => {}
            }
        }
        println!("{address} has left the cluster.");
        Ok(())
    }
}
