//! From one node to all those that belong with it.

use std::collections::{BTreeSet, VecDeque};

use admin::link::{Access, parse_address};
use anyhow::Result;
use resp::Value;
use topology::Address;

use crate::checks::{Check, balance};
use crate::node::{Node, lookup, name_of};
use crate::report::Report;

/// Each node gets a thread and a connection.
const MAX_NODES: usize = 1000;

/// `servers` is for the data nodes that a sentinel or a proxy names.
pub fn deployment(seed: Node, servers: &Access, report: &mut Report) -> Vec<Node> {
    let mut tried = BTreeSet::from([seed.link.address.clone()]);
    let (mut nodes, mut waiting) = (Vec::<Node>::new(), VecDeque::new());
    let mut next = Some(seed);
    loop {
        // One node may go by several addresses.
        let is_new = |node: &Node| {
            let id = node.field("run_id");
            id.is_none() || nodes.iter().all(|known| known.field("run_id") != id)
        };
        match next.take().filter(is_new) {
            Some(node) if node.is_clustered() => nodes.extend(cluster(node, report)),
            Some(mut node) => {
                waiting.extend(neighbours(&mut node, servers, report));
                nodes.push(node);
            }
            None => {}
        }
        let Some((address, access)) = waiting.pop_front() else { return nodes };
        if tried.len().max(nodes.len()) >= MAX_NODES {
            report.gap("nodes", &nodes[0], format!("only the first {MAX_NODES} are examined"));
            return nodes;
        }
        if tried.insert(address.clone()) {
            next = reach(&access, &address, report);
        }
    }
}

fn reach(access: &Access, address: &Address, report: &mut Report) -> Option<Node> {
    Node::reach(access, address).inspect_err(|it| report.unreachable(&name_of(address), it)).ok()
}

fn cluster(seed: Node, report: &mut Report) -> Vec<Node> {
    let examination = match admin::cluster::examine(&seed.access, &seed.link.address) {
        Ok(examination) => examination,
        Err(error) => {
            report.gap("the other nodes", &seed, format!("{error:#}"));
            return vec![seed];
        }
    };
    for problem in examination.problems {
        let advice = "Restart a node that is down, or drop it with `larder cluster remove-node`. \
            `larder cluster rebalance` finishes moves of slots.";
        report.critical(Check::Cluster, &seed, format!("In this cluster, {problem}."), advice);
    }
    let members = examination.nodes.into_iter().take(MAX_NODES).filter_map(|(address, slots)| {
        let mut node = reach(&seed.access, &address, report)?;
        node.slots = Some(slots);
        Some(node)
    });
    let members = Vec::from_iter(members);
    balance::primaries(&members, report);
    if members.is_empty() { vec![seed] } else { members }
}

fn neighbours(node: &mut Node, servers: &Access, report: &mut Report) -> Vec<(Address, Access)> {
    if !node.has_data() {
        let ask = if node.is_sentinel() { watched } else { behind_proxy };
        return ask(node, servers).unwrap_or_else(|error| {
            report.gap("the other nodes", node, format!("{error:#}"));
            Vec::new()
        });
    }
    let info = node.info();
    let replicas =
        info.numbered("slave").filter_map(|(_, it)| address(it.get("ip"), it.get("port")));
    let primary = address(info.get("master_host"), info.get("master_port"));
    primary.into_iter().chain(replicas).map(|address| (address, node.access.clone())).collect()
}

fn behind_proxy(proxy: &mut Node, servers: &Access) -> Result<Vec<(Address, Access)>> {
    let list = proxy.link.run("PROXY BACKENDS")?;
    Ok(proxied(&list).map(|address| (address, servers.clone())).collect())
}

/// The servers in a reply to PROXY BACKENDS.
pub fn proxied(list: &Value) -> impl Iterator<Item = Address> {
    let servers = list.as_items().unwrap_or_default().iter();
    servers.filter_map(|server| parse_address(lookup(server, "address")?.as_str()?).ok())
}

fn watched(sentinel: &mut Node, servers: &Access) -> Result<Vec<(Address, Access)>> {
    let mut found = Vec::new();
    let mut add = |list: &Value, access: &Access| {
        found.extend(instances(list).map(|address| (address, access.clone())));
    };
    let primaries = sentinel.link.run("SENTINEL MASTERS")?;
    add(&primaries, servers);
    for name in names(&primaries) {
        add(&sentinel.link.try_call(&["SENTINEL", "REPLICAS", name])?, servers);
        add(&sentinel.link.try_call(&["SENTINEL", "SENTINELS", name])?, &sentinel.access);
    }
    Ok(found)
}

/// The nodes in a reply to SENTINEL MASTERS, REPLICAS or SENTINELS.
pub fn instances(list: &Value) -> impl Iterator<Item = Address> {
    list.as_items().unwrap_or_default().iter().filter_map(|instance| {
        let text = |name| lookup(instance, name)?.as_str();
        address(text("ip"), text("port"))
    })
}

/// Of the primaries in a reply to SENTINEL MASTERS.
pub fn names(primaries: &Value) -> impl Iterator<Item = &str> {
    let primaries = primaries.as_items().unwrap_or_default().iter();
    primaries.filter_map(|primary| lookup(primary, "name")?.as_str())
}

/// A tool that follows the replication stream gives no port.
fn address(host: Option<&str>, port: Option<&str>) -> Option<Address> {
    Some(Address::new(host?, port?.parse().ok().filter(|port| *port > 0)?))
}
