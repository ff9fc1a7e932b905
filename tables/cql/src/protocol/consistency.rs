//! Consistency levels, and whether this one node can meet them.

use std::fmt;

use crate::error::{Error, Result, require};
use crate::schema::Replication;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Consistency {
    Any,
    #[default]
    One,
    Two,
    Three,
    Quorum,
    All,
    LocalQuorum,
    EachQuorum,
    Serial,
    LocalSerial,
    LocalOne,
}

/// In the order of their codes.
const LEVELS: [(Consistency, &str); 11] = [
    (Consistency::Any, "ANY"),
    (Consistency::One, "ONE"),
    (Consistency::Two, "TWO"),
    (Consistency::Three, "THREE"),
    (Consistency::Quorum, "QUORUM"),
    (Consistency::All, "ALL"),
    (Consistency::LocalQuorum, "LOCAL_QUORUM"),
    (Consistency::EachQuorum, "EACH_QUORUM"),
    (Consistency::Serial, "SERIAL"),
    (Consistency::LocalSerial, "LOCAL_SERIAL"),
    (Consistency::LocalOne, "LOCAL_ONE"),
];

impl Consistency {
    pub(crate) fn from_code(code: u16) -> Result<Self> {
        let level = LEVELS.get(usize::from(code)).map(|(level, _)| *level);
        level.ok_or_else(|| Error::Protocol(format!("Unknown code {code} for a consistency level")))
    }

    pub(crate) fn is_serial(self) -> bool {
        matches!(self, Self::Serial | Self::LocalSerial)
    }

    pub(crate) fn check_read(self, replication: &Replication) -> Result<()> {
        require!(self != Self::Any, "ANY ConsistencyLevel is only supported for writes");
        self.check_available(replication)
    }

    pub(crate) fn check_write(self, replication: &Replication) -> Result<()> {
        require!(!self.is_serial(), "You must use conditional updates for serializable writes");
        self.check_available(replication)
    }

    /// This node is the only live replica, and none at all if its data center has no copies.
    pub(crate) fn check_available(self, replication: &Replication) -> Result<()> {
        let quorum = |replicas: u32| replicas / 2 + 1;
        let required = match self {
            Self::Any | Self::One | Self::LocalOne => 1,
            Self::Two => 2,
            Self::Three => 3,
            Self::Quorum | Self::Serial => quorum(replication.total()),
            Self::LocalQuorum | Self::LocalSerial => quorum(replication.local),
            Self::EachQuorum => {
                let others = replication.remote.iter().copied().map(quorum);
                others.fold(quorum(replication.local), u32::saturating_add)
            }
            Self::All => replication.total().max(1),
        };
        let alive = replication.local.min(1);
        if alive < required {
            return Err(Error::Unavailable { consistency: self, required, alive });
        }
        Ok(())
    }
}

impl fmt::Display for Consistency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(LEVELS[*self as usize].1)
    }
}
