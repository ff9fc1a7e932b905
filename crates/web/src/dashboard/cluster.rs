//! A cluster's nodes, as shards with their slots.

use serde::Serialize;

use super::plot::color;
use crate::source::{ClusterNode, State};

#[derive(Serialize)]
pub struct Shard {
    color: String,
    /// The first and last slot of each range.
    slots: Vec<(u16, u16)>,
    /// The primary comes first.
    nodes: Vec<Member>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Member {
    address: String,
    role: &'static str,
    is_myself: bool,
    state: State,
}

/// In the order of their slots. A replica of no known primary stands alone.
pub fn shards(mut nodes: Vec<ClusterNode>) -> Vec<Shard> {
    let first_slot = |node: &ClusterNode| node.slots.first().map_or(u16::MAX, |it| *it.start());
    nodes.sort_by(|a, b| (first_slot(a), &a.address).cmp(&(first_slot(b), &b.address)));
    let follows = |node: &ClusterNode, head: &ClusterNode| {
        head.primary.is_none() && node.primary.as_ref() == Some(&head.id)
    };
    let member = |node: &ClusterNode| Member {
        address: node.address.clone(),
        role: if node.primary.is_some() { "replica" } else { "primary" },
        is_myself: node.is_myself,
        state: node.state,
    };
    let shard = |(index, head): (usize, &ClusterNode)| {
        let replicas = nodes.iter().filter(|node| follows(node, head));
        Shard {
            color: color(index),
            slots: head.slots.iter().map(|range| (*range.start(), *range.end())).collect(),
            nodes: [head].into_iter().chain(replicas).map(member).collect(),
        }
    };
    let heads = nodes.iter().filter(|node| !nodes.iter().any(|head| follows(node, head)));
    heads.enumerate().map(shard).collect()
}
