//! Asks a cluster or its sentinels which servers there are.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use topology::cluster::{Contact, Flags, NodeLine};

use crate::frame;
use crate::node::Node;
use crate::settings::{Endpoint, Server};
use crate::worker::Handle;

/// A silent node must not delay the news that others have.
const PATIENCE: Duration = Duration::from_millis(500);
const CLUSTER_NODES_ASKED: usize = 3;

#[derive(Clone, Default, PartialEq)]
pub struct Topology {
    /// One for each shard, in a lasting order.
    pub servers: Vec<Server>,
    /// For a cluster, the slots of each shard.
    pub slots: Vec<Vec<RangeInclusive<usize>>>,
    /// The nodes of a cluster that serve no shard, but may be about to.
    pub spares: Vec<Endpoint>,
    /// Addresses by host name, as redirections may spell them.
    pub aliases: Vec<(String, Endpoint)>,
}

/// Believes the node that has seen the latest change, of a few picked at random.
pub async fn cluster(worker: &Handle, mut nodes: Vec<Arc<Node>>) -> Option<Topology> {
    nodes.retain(|node| node.is_up());
    fastrand::shuffle(&mut nodes);
    for nodes in nodes.chunks(CLUSTER_NODES_ASKED) {
        let views = nodes.iter().map(async |node| {
            parse_cluster_nodes(
                &frame::text(&worker.ask_briefly(node, &["CLUSTER", "NODES"], PATIENCE).await?),
                &node.address,
            )
        });
        let views = join_all(views).await.into_iter().flatten();
        if let Some((_, topology)) = views.max_by_key(|(freshness, _)| *freshness) {
            return Some(topology);
        }
    }
    None
}

/// Also gives how fresh the view is: its latest epoch, and the slots that it knows an owner for.
pub fn parse_cluster_nodes(text: &str, asked: &Endpoint) -> Option<((u64, usize), Topology)> {
    let mut topology = Topology::default();
    let mut lines = Vec::new();
    for line in text.trim_end().lines() {
        let line = NodeLine::parse(line).ok()?;
        let Contact { ip, port, hostname, .. } = &line.contact;
        let address = match ip.as_str() {
            _ if line.is(Flags::HANDSHAKE) => continue,
            // A node that has met no other does not know its own address.
            "" if line.is(Flags::MYSELF) => asked.clone(),
            "" => continue,
            ip => Endpoint::Tcp { host: ip.into(), port: *port },
        };
        if !hostname.is_empty() {
            topology.aliases.push((format!("{hostname}:{port}"), address.clone()));
        }
        lines.push((line, address));
    }
    lines.sort_by_cached_key(|(line, address)| (line.slots.iter().next(), address.clone()));
    topology.aliases.sort();
    let (owners, others): (Vec<_>, Vec<_>) =
        lines.iter().partition(|(line, _)| !line.slots.is_empty());
    for (line, address) in &owners {
        let is_reader = |it: &NodeLine| it.primary == Some(line.id) && !it.is(Flags::FAILED);
        let replicas = lines.iter().filter(|(other, _)| is_reader(other));
        let replicas = replicas.map(|(_, address)| address.clone()).collect();
        let (name, address) = (line.id.to_string(), address.clone());
        topology.servers.push(Server { name, weight: 1, address, replicas });
        let runs = line.slots.ranges().map(|run| usize::from(*run.start())..=(*run.end()).into());
        topology.slots.push(runs.collect());
    }
    let spares = others.iter().filter(|(line, _)| line.is(Flags::PRIMARY));
    topology.spares = spares.map(|(_, address)| address.clone()).collect();
    let served = owners.iter().map(|(line, _)| line.slots.len()).sum();
    let epoch = owners.iter().map(|(line, _)| line.config_epoch).max()?;
    Some(((epoch, served), topology))
}

/// For each group, believes the sentinel with the latest epoch. A group that none reports on keeps
/// its place in `before`.
pub async fn sentinels(
    worker: &Handle,
    sentinels: &[Arc<Node>],
    groups: &[String],
    wants_replicas: bool,
    before: &Topology,
) -> Option<Topology> {
    let servers = groups.iter().map(async |group| {
        let reports = sentinels.iter().map(|it| ask_sentinel(worker, it, group, wants_replicas));
        let latest = join_all(reports).await.into_iter().flatten().max_by_key(|(epoch, _)| *epoch);
        let known = || before.servers.iter().find(|server| server.name == *group).cloned();
        latest.map(|(_, server)| server).or_else(known)
    });
    let servers = join_all(servers).await.into_iter().collect::<Option<_>>()?;
    Some(Topology { servers, ..Topology::default() })
}

async fn ask_sentinel(
    worker: &Handle,
    sentinel: &Arc<Node>,
    group: &str,
    wants_replicas: bool,
) -> Option<(u64, Server)> {
    let ask = async |subcommand| {
        worker.ask_briefly(sentinel, &["SENTINEL", subcommand, group], PATIENCE).await
    };
    let state = ask("MASTER").await?;
    // Only this subcommand names the new primary before the failover has ended.
    let address = ask("GET-MASTER-ADDR-BY-NAME").await?;
    let replicas = if wants_replicas { ask("REPLICAS").await? } else { Vec::new() };
    parse_group(group, &state, &address, &replicas)
}

/// Gives the group's epoch and servers, from a sentinel's three replies.
pub fn parse_group(
    group: &str,
    state: &[u8],
    address: &[u8],
    replicas: &[u8],
) -> Option<(u64, Server)> {
    let epoch = field(state, "config-epoch")?.parse().ok()?;
    let mut pair = frame::items(address).map(frame::text);
    let address = Endpoint::Tcp { host: pair.next()?, port: pair.next()?.parse().ok()? };
    let replicas = frame::items(replicas).filter_map(|replica| {
        let is_well =
            field(replica, "flags")? == "slave" && field(replica, "master-link-status")? == "ok";
        let (host, port) = (field(replica, "ip")?, field(replica, "port")?.parse().ok()?);
        Some(Endpoint::Tcp { host, port }).filter(|replica| is_well && *replica != address)
    });
    let mut replicas = Vec::from_iter(replicas);
    replicas.sort();
    Some((epoch, Server { name: group.into(), weight: 1, address, replicas }))
}

fn field(map: &[u8], name: &str) -> Option<String> {
    frame::field(map, name).map(frame::text)
}
