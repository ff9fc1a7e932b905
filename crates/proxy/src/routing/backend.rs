//! A back end as it was last seen: its shards, and which of them has a key.

use std::collections::HashMap;
use std::sync::Arc;

use super::Ring;
use crate::node::Node;
use crate::settings::{BackendSettings, Kind};

pub struct Backend {
    pub settings: Arc<BackendSettings>,
    pub shards: Vec<Shard>,
    pub picker: Picker,
    /// Every server that holds data or could come to, so also the only ones worth a redirection.
    pub nodes: Vec<Arc<Node>>,
    /// The other spellings of addresses that a cluster's redirections may use.
    pub aliases: HashMap<String, Arc<Node>>,
    /// Changes whenever some key gets another primary.
    pub layout: u64,
}

pub struct Shard {
    pub primary: Arc<Node>,
    /// The working servers that take reads, if the primary is not to take them all.
    pub readers: Vec<Arc<Node>>,
}

pub enum Picker {
    /// There is one shard, or none.
    First,
    Ring(Ring),
    /// Each slot's shard. A slot that nobody serves has a number past the last.
    Slots(Box<[u16]>),
}

/// Where a key is. Keys with equal spots can be named in one request.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Spot {
    pub shard: u16,
    /// Zero outside a cluster.
    pub slot: u16,
}

impl Backend {
    /// A back end of which nothing is known yet.
    pub fn unknown(settings: Arc<BackendSettings>) -> Self {
        let (shards, nodes, aliases) = Default::default();
        Self { settings, shards, picker: Picker::First, nodes, aliases, layout: 0 }
    }

    pub fn name(&self) -> &str {
        &self.settings.name
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.settings.kind, Kind::Cluster { .. })
    }

    #[inline]
    pub fn spot(&self, key: &[u8]) -> Spot {
        match &self.picker {
            Picker::First => Spot { shard: 0, slot: 0 },
            Picker::Ring(ring) => Spot { shard: ring.shard(key), slot: 0 },
            Picker::Slots(shards) => {
                let slot = spec::slot(key);
                Spot { shard: shards[usize::from(slot)], slot }
            }
        }
    }

    #[inline]
    pub fn shard(&self, spot: Spot) -> Option<&Shard> {
        self.shards.get(usize::from(spot.shard))
    }

    pub fn primary(&self, key: &[u8]) -> Option<&Arc<Node>> {
        self.shard(self.spot(key)).map(|shard| &shard.primary)
    }

    pub fn primaries(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.shards.iter().map(|shard| &shard.primary)
    }

    pub fn role_of(&self, node: &Node) -> &'static str {
        if self.primaries().any(|primary| primary.id == node.id) { "primary" } else { "replica" }
    }

    /// Whether any server would do for any key.
    pub fn is_random(&self) -> bool {
        matches!(&self.picker, Picker::Ring(ring) if ring.is_random())
    }

    /// The part of a key that picks its shard.
    pub fn tag<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        match &self.picker {
            Picker::Ring(ring) => ring.tag(key),
            _ => spec::hash_tag(key),
        }
    }

    /// A primary for what any of them could do.
    pub fn spokesman(&self) -> Option<&Arc<Node>> {
        self.primaries().find(|node| node.is_up()).or_else(|| self.primaries().next())
    }
}

impl Shard {
    /// A client keeps to one reader, so that its reads do not go back in time.
    #[inline]
    pub fn server(&self, reader: Option<u64>) -> &Arc<Node> {
        match reader {
            Some(client_id) if !self.readers.is_empty() => {
                &self.readers[(client_id % self.readers.len() as u64) as usize]
            }
            _ => &self.primary,
        }
    }
}
