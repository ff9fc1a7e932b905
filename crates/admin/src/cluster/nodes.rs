//! One node's view of the cluster, as CLUSTER NODES gives it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use topology::Address;
use topology::cluster::{Flags, NodeId, NodeLine, SlotSet};

use crate::link::Link;

#[derive(Clone)]
pub struct Node {
    /// Where this program reaches it, which may not be what it tells others.
    pub address: Address,
    pub line: NodeLine,
}

#[derive(Clone)]
pub struct View {
    pub myself: NodeId,
    /// Without the nodes that it is still getting to know.
    pub nodes: BTreeMap<NodeId, Node>,
}

impl View {
    pub fn of(link: &mut Link) -> Result<Self> {
        Self::parse(&link.text("CLUSTER NODES")?, &link.address)
    }

    pub fn parse(text: &str, asked: &Address) -> Result<Self> {
        let (mut myself, mut nodes) = (None, BTreeMap::new());
        for text in text.lines() {
            let line = NodeLine::parse(text)
                .map_err(|problem| anyhow!("{asked} gave a node with {problem}: {text}"))?;
            if line.is(Flags::HANDSHAKE) {
                continue;
            }
            let address = if line.is(Flags::MYSELF) {
                myself = Some(line.id);
                asked.clone()
            } else {
                Address::new(&line.contact.ip, line.contact.port)
            };
            nodes.insert(line.id, Node { address, line });
        }
        Ok(Self { myself: myself.context("CLUSTER NODES lacks the node itself")?, nodes })
    }

    pub fn own(&self) -> &Node {
        &self.nodes[&self.myself]
    }

    /// Whether both know the same nodes, with the same roles and slots.
    pub fn agrees_with(&self, other: &Self) -> bool {
        fn essence(node: &Node) -> (NodeId, Option<NodeId>, &SlotSet) {
            (node.line.id, node.line.primary, &node.line.slots)
        }
        self.nodes.values().map(essence).eq(other.nodes.values().map(essence))
    }
}

/// The arguments of ADDSLOTSRANGE and its like.
pub fn range_words(slots: &SlotSet) -> String {
    let ranges = slots.ranges().map(|range| format!("{} {}", range.start(), range.end()));
    Vec::from_iter(ranges).join(" ")
}
