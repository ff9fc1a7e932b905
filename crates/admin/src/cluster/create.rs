//! Makes a cluster of empty nodes.

use anyhow::{Result, ensure};
use topology::Address;
use topology::cluster::{NodeId, SLOT_COUNT, SlotSet};

use super::nodes::range_words;
use super::plan::{Role, lay_out};
use super::survey::{Cluster, Member};
use crate::console::{Consent, progress};
use crate::link::{Access, parse_address};

#[derive(clap::Args)]
pub struct Create {
    /// Every node, each running with `cluster-enabled yes`
    #[arg(required = true, value_name = "HOST:PORT", value_parser = parse_address)]
    pub nodes: Vec<Address>,
    /// How many replicas each primary gets
    #[arg(long, default_value_t = 0)]
    pub replicas: u16,
    #[command(flatten)]
    pub consent: Consent,
}

impl Create {
    pub fn run(self, access: &Access) -> Result<()> {
        let (count, shard_size) = (self.nodes.len(), usize::from(self.replicas) + 1);
        let primaries = count / shard_size;
        ensure!(primaries > 0, "a primary and its replicas are {shard_size} nodes, not {count}");
        ensure!(primaries <= SLOT_COUNT, "there are more primaries than slots");
        let members = self.nodes.iter().map(|address| Member::reach(access, address));
        let members = members.collect::<Result<Vec<_>>>()?;
        let ids = Vec::from_iter(members.iter().map(|member| member.view.myself));
        let mut cluster = Cluster::of(access, members);
        ensure!(cluster.members.len() == count, "a node is named twice");

        let roles = lay_out(&self.nodes, primaries);
        let mut steps = Vec::new();
        for ((&id, role), address) in ids.iter().zip(&roles).zip(&self.nodes) {
            if !has_role(cluster.member(id)?, role, &ids)? {
                steps.push(match role {
                    Role::Primary(slots) => format!("{address} serves slots {slots}"),
                    Role::Replica(at) => format!("{address} replicates {}", self.nodes[*at]),
                });
            }
        }
        if primaries < 3 {
            println!("With fewer than three primaries, no replica can be elected when one fails.");
        }
        if !self.consent.to(&steps)? {
            return Ok(());
        }
        form(&mut cluster, &ids, &roles)?;
        println!("The cluster is up: {primaries} primaries and {} replicas.", count - primaries);
        Ok(())
    }
}

/// Fails unless the node is new, or is where an interrupted run of the same plan has left it.
fn has_role(member: &mut Member, role: &Role, ids: &[NodeId]) -> Result<bool> {
    let keys = member.link.integer("DBSIZE")?;
    let (node, known) = (member.node(), &member.view.nodes);
    let (slots, primary) = match role {
        Role::Primary(slots) => (&**slots, None),
        Role::Replica(at) => (&SlotSet::EMPTY, Some(ids[*at])),
    };
    let is_new = node.line.slots.is_empty() && node.line.primary.is_none();
    let is_done = node.line.slots == *slots && node.line.primary == primary;
    let address = &node.address;
    ensure!(known.keys().all(|id| ids.contains(id)), "{address} is in another cluster");
    ensure!(is_new || is_done, "{address} already has another role than this plan gives it");
    ensure!(is_done || keys == 0, "{address} has keys");
    Ok(is_done && known.len() == ids.len())
}

fn form(cluster: &mut Cluster, ids: &[NodeId], roles: &[Role]) -> Result<()> {
    let bar = progress(ids.len() * 2, "steps");
    bar.set_message("assigning slots");
    for (epoch, (&id, role)) in (1..).zip(ids.iter().zip(roles)) {
        let Member { link, view } = cluster.member(id)?;
        if let Role::Primary(slots) = role
            && view.own().line.slots.is_empty()
        {
            link.run(&format!("CLUSTER ADDSLOTSRANGE {}", range_words(slots)))?;
        }
        // Distinct epochs spare the nodes from settling ties. A node that has been invited since
        // the survey refuses one, and does no harm by that.
        if view.nodes.len() == 1 && view.own().line.config_epoch == 0 {
            link.try_run(&format!("CLUSTER SET-CONFIG-EPOCH {epoch}"))?;
        }
        bar.inc(1);
    }
    bar.set_message("introducing the nodes");
    let invitation = cluster.member(ids[0])?.invitation()?;
    for &id in &ids[1..] {
        cluster.link(id)?.run(&invitation)?;
    }
    for (&id, role) in bar.wrap_iter(ids.iter().zip(roles)) {
        if let Role::Replica(at) = role {
            cluster.attach(id, ids[*at])?;
        }
    }
    bar.set_message("waiting for the nodes to agree");
    cluster.wait_for_agreement()?;
    cluster.wait_until_up()
}
