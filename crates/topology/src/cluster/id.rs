//! The name of a node or of a shard.

use std::fmt;

/// Forty letters and digits, chosen at random when a node first starts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId([u8; Self::LEN]);

/// A primary and its replicas share one, and keep it through failovers.
pub type ShardId = NodeId;

impl NodeId {
    pub const LEN: usize = 40;

    pub fn parse(text: &[u8]) -> Option<Self> {
        let name = <[u8; Self::LEN]>::try_from(text).ok()?;
        name.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z')).then_some(Self(name))
    }

    pub fn random(rng: &mut fastrand::Rng) -> Self {
        Self(std::array::from_fn(|_| rng.digit(16) as u8))
    }

    pub fn as_bytes(&self) -> &[u8; Self::LEN] {
        &self.0
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
