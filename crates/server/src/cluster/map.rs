//! The cluster's nodes, for the dashboard's map.

use std::collections::BTreeMap;

use topology::cluster::{Cluster, Flags, Member};
use web::{ClusterNode, State};

use crate::shared::Shared;

impl Shared {
    /// Empty outside a cluster.
    pub fn cluster_nodes(&self) -> Vec<ClusterNode> {
        let is_tls = self.keyspace.config().tls_cluster;
        let nodes = |_| self.read_cluster(|cluster| nodes_of(cluster, is_tls));
        self.cluster.as_ref().map(nodes).unwrap_or_default()
    }
}

fn nodes_of(cluster: &Cluster, is_tls: bool) -> Vec<ClusterNode> {
    let mut slots = BTreeMap::<_, Vec<_>>::new();
    cluster.ranges().for_each(|(range, owner)| slots.entry(owner.id).or_default().push(range));
    let node = |member: &Member| ClusterNode {
        id: member.id.to_string(),
        address: format!("{}:{}", member.contact.client_ip(), member.contact.client_port(is_tls)),
        primary: member.primary.map(|id| id.to_string()),
        is_myself: member.id == cluster.myself().id,
        state: match (member.is(Flags::FAILED), member.is(Flags::SUSPECTED)) {
            (true, _) => State::Bad,
            (false, true) => State::Doubtful,
            (false, false) => State::Good,
        },
        slots: slots.remove(&member.id).unwrap_or_default(),
    };
    cluster.members().filter(|member| !member.is(Flags::HANDSHAKE)).map(node).collect()
}
