//! One node's view of the cluster, as CLUSTER NODES gives it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use topology::Address;
use topology::cluster::{NodeId, SlotSet};

use crate::link::{Link, parse_address};

#[derive(Clone)]
pub struct Node {
    pub id: NodeId,
    pub address: Address,
    pub bus_port: u16,
    pub primary: Option<NodeId>,
    pub config_epoch: u64,
    pub slots: SlotSet,
    /// Moves that have begun key by key. Only a node's own view has them.
    pub migrating: BTreeMap<u16, NodeId>,
    pub importing: BTreeMap<u16, NodeId>,
}

#[derive(Clone)]
pub struct View {
    pub myself: NodeId,
    /// Without the nodes that it is still getting to know.
    pub nodes: BTreeMap<NodeId, Node>,
}

impl View {
    pub fn of(link: &mut Link) -> Result<Self> {
        let (mut myself, mut nodes) = (None, BTreeMap::new());
        for line in link.text("CLUSTER NODES")?.lines() {
            let unreadable = || format!("{} gave an unreadable node: {line}", link.address);
            let (mut node, flags) = parse_line(line).with_context(unreadable)?;
            if flags.contains(&"myself") {
                // Until a node has met another, it does not know its own address.
                (myself, node.address) = (Some(node.id), link.address.clone());
            }
            if !flags.contains(&"handshake") {
                nodes.insert(node.id, node);
            }
        }
        let myself = myself.filter(|id| nodes.contains_key(id));
        Ok(Self { myself: myself.context("CLUSTER NODES lacks the node itself")?, nodes })
    }

    pub fn own(&self) -> &Node {
        &self.nodes[&self.myself]
    }

    /// Whether both know the same nodes, with the same roles and slots.
    pub fn agrees_with(&self, other: &Self) -> bool {
        fn essence(node: &Node) -> (NodeId, Option<NodeId>, &SlotSet) {
            (node.id, node.primary, &node.slots)
        }
        self.nodes.values().map(essence).eq(other.nodes.values().map(essence))
    }
}

fn parse_line(line: &str) -> Option<(Node, Vec<&str>)> {
    let id = |text: &str| NodeId::parse(text.as_bytes());
    let words = Vec::from_iter(line.split_ascii_whitespace());
    let [name, contact, flags, primary, _ping, _pong, epoch, _link, slots @ ..] = &words[..] else {
        return None;
    };
    let (address, bus_port) = contact.split(',').next()?.split_once('@')?;
    let mut node = Node {
        id: id(name)?,
        address: parse_address(address).ok()?,
        bus_port: bus_port.parse().ok()?,
        primary: id(primary),
        config_epoch: epoch.parse().ok()?,
        slots: SlotSet::EMPTY,
        migrating: BTreeMap::new(),
        importing: BTreeMap::new(),
    };
    for word in slots.iter().map(|word| word.trim_matches(['[', ']'])) {
        if let Some((slot, target)) = word.split_once("->-") {
            node.migrating.insert(slot.parse().ok()?, id(target)?);
        } else if let Some((slot, source)) = word.split_once("-<-") {
            node.importing.insert(slot.parse().ok()?, id(source)?);
        } else {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            (first.parse().ok()?..=last.parse().ok()?).for_each(|slot| _ = node.slots.insert(slot));
        }
    }
    Some((node, flags.split(',').collect()))
}

/// The arguments of ADDSLOTSRANGE and its like.
pub fn range_words(slots: &SlotSet) -> String {
    let ranges = slots.ranges().map(|range| format!("{} {}", range.start(), range.end()));
    Vec::from_iter(ranges).join(" ")
}
