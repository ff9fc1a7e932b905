//! A whole cluster: a link to each node, and what each of them believes.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use topology::Address;
use topology::cluster::NodeId;

use super::nodes::{Node, View};
use crate::console::wait_for;
use crate::link::{Access, Link};

pub struct Member {
    pub link: Link,
    pub view: View,
}

impl Member {
    pub fn reach(access: &Access, address: &Address) -> Result<Self> {
        let mut link = access.connect(address)?;
        Ok(Self { view: View::of(&mut link)?, link })
    }

    /// A node knows its own role and slots best.
    pub fn node(&self) -> &Node {
        self.view.own()
    }

    pub fn refresh(&mut self) -> Result<()> {
        View::of(&mut self.link).map(|view| self.view = view)
    }

    /// The command that makes another node meet this one.
    pub fn invitation(&self) -> Result<String> {
        let (ip, port) = (self.link.ip()?, self.link.address.port);
        Ok(format!("CLUSTER MEET {ip} {port} {}", self.node().line.contact.bus_port))
    }

    pub fn is_up(&mut self) -> Result<bool> {
        Ok(self.link.field("CLUSTER INFO", "cluster_state")?.is_some_and(|state| state == "ok"))
    }
}

pub struct Cluster<'a> {
    pub access: &'a Access,
    pub members: BTreeMap<NodeId, Member>,
    /// The nodes that some member knows and that do not answer, with the reason.
    pub absent: BTreeMap<NodeId, (Node, anyhow::Error)>,
}

impl<'a> Cluster<'a> {
    /// Reaches every node that any node knows, starting from one.
    pub fn survey(access: &'a Access, seed: &Address) -> Result<Self> {
        let seed = Member::reach(access, seed)?;
        let mut heard_of = seed.view.nodes.clone();
        let mut cluster = Self::of(access, [seed]);
        while let Some((id, node)) = heard_of.pop_first() {
            if cluster.members.contains_key(&id) || cluster.absent.contains_key(&id) {
                continue;
            }
            let reached = Member::reach(access, &node.address).and_then(|member| {
                ensure!(member.view.myself == node.line.id, "another node is at {}", node.address);
                Ok(member)
            });
            match reached {
                Ok(member) => {
                    heard_of.extend(member.view.nodes.clone());
                    cluster.members.insert(node.line.id, member);
                }
                Err(error) => _ = cluster.absent.insert(node.line.id, (node, error)),
            }
        }
        Ok(cluster)
    }

    pub fn of(access: &'a Access, members: impl IntoIterator<Item = Member>) -> Self {
        let members = members.into_iter().map(|member| (member.view.myself, member)).collect();
        Self { access, members, absent: BTreeMap::new() }
    }

    /// The nodes that answer, in the order of their addresses.
    pub fn nodes(&self) -> Vec<&Node> {
        let mut nodes = Vec::from_iter(self.members.values().map(Member::node));
        nodes.sort_by_key(|node| &node.address);
        nodes
    }

    pub fn primaries(&self) -> impl Iterator<Item = &Node> {
        self.nodes().into_iter().filter(|node| node.line.primary.is_none())
    }

    pub fn replicas_of(&self, primary: NodeId) -> impl Iterator<Item = &Node> {
        self.nodes().into_iter().filter(move |node| node.line.primary == Some(primary))
    }

    fn all_nodes(&self) -> impl Iterator<Item = &Node> {
        self.members.values().map(Member::node).chain(self.absent.values().map(|(node, _)| node))
    }

    /// By its address or its id.
    pub fn find(&self, name: &str) -> Option<&Node> {
        let wanted = crate::link::parse_address(name).ok();
        let is_at = |node: &Node, wanted: &Address| {
            node.address == *wanted
                || resolve(&node.address).any(|ours| resolve(wanted).any(|theirs| ours == theirs))
        };
        self.all_nodes().find(|node| match &wanted {
            Some(wanted) => node.address.port == wanted.port && is_at(node, wanted),
            None => node.line.id.as_bytes() == name.as_bytes(),
        })
    }

    pub fn find_primary(&self, name: &str) -> Result<NodeId> {
        let node = self.find(name).with_context(|| format!("the cluster has no node {name}"))?;
        ensure!(node.line.primary.is_none(), "{name} is a replica");
        Ok(node.line.id)
    }

    pub fn name(&self, id: NodeId) -> String {
        let node = self.all_nodes().find(|node| node.line.id == id);
        node.map_or_else(|| id.to_string(), |node| node.address.to_string())
    }

    pub fn member(&mut self, id: NodeId) -> Result<&mut Member> {
        let name = self.name(id);
        self.members.get_mut(&id).with_context(|| format!("{name} does not answer"))
    }

    pub fn link(&mut self, id: NodeId) -> Result<&mut Link> {
        Ok(&mut self.member(id)?.link)
    }

    /// A primary that does not answer cannot be told of a change, or planned for.
    pub fn require_primaries(&self) -> Result<()> {
        match self.absent.values().find(|(node, _)| !node.line.slots.is_empty()) {
            Some((node, error)) => {
                anyhow::bail!("the primary {} is missing: {error:#}", node.address)
            }
            None => Ok(()),
        }
    }

    pub fn dissenters(&self) -> impl Iterator<Item = &Member> {
        let first = self.members.values().next();
        let agrees =
            move |member: &Member| first.is_some_and(|first| first.view.agrees_with(&member.view));
        self.members.values().filter(move |member| !agrees(member))
    }

    pub fn wait_for_agreement(&mut self) -> Result<()> {
        wait_for("the nodes to agree", self.access.timeout(), || {
            self.members.values_mut().try_for_each(Member::refresh)?;
            Ok(self.dissenters().next().is_none())
        })
    }

    /// A node that has just started or joined refuses commands for a moment.
    pub fn wait_until_up(&mut self) -> Result<()> {
        let patience = self.access.timeout();
        let mut members = self.members.values_mut();
        members.try_for_each(|member| wait_for("the cluster to be up", patience, || member.is_up()))
    }

    /// Makes a node a replica, as soon as it has heard of its primary.
    pub fn attach(&mut self, replica: NodeId, primary: NodeId) -> Result<()> {
        let patience = self.access.timeout();
        let member = self.member(replica)?;
        wait_for("a replica to hear of its primary", patience, || {
            member.refresh().map(|()| member.view.nodes.contains_key(&primary))
        })?;
        if member.node().line.primary != Some(primary) {
            member.link.run(&format!("CLUSTER REPLICATE {primary}"))?;
        }
        Ok(())
    }
}

fn resolve(address: &Address) -> impl Iterator<Item = std::net::SocketAddr> {
    std::net::ToSocketAddrs::to_socket_addrs(&(address.host.as_str(), address.port))
        .into_iter()
        .flatten()
}
