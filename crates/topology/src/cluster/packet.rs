//! What nodes say to each other on the bus.

use std::sync::Arc;

use super::{Contact, NodeId, ShardId, SlotSet};
use crate::protocol::Epoch;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    pub header: Header,
    pub body: Body,
}

/// What every packet says about its sender.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub sender: NodeId,
    pub dialect: Dialect,
    pub flags: Flags,
    pub primary: Option<NodeId>,
    pub current_epoch: Epoch,
    /// A replica gives its primary's config epoch and slots.
    pub config_epoch: Epoch,
    pub slots: Arc<SlotSet>,
    pub offset: u64,
    /// The ports, and the IP address if it is announced. The rest comes with [`Extensions`].
    pub contact: Arc<Contact>,
    pub is_up: bool,
    /// A primary has stopped taking writes for a manual failover, so its offset is final.
    pub is_paused: bool,
    /// Asks for a vote although the primary has not failed.
    pub is_forced: bool,
    pub reads_extensions: bool,
    /// Only between larder nodes.
    pub data: Option<DataClaim>,
}

/// Redis and Valkey give different meanings to the same extension numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Redis,
    Valkey,
    Larder,
}

/// The part of [`Standing`](crate::protocol::Standing) that a shard's other nodes need.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DataClaim {
    pub history_epoch: Epoch,
    pub fence_epoch: Epoch,
    pub is_complete: bool,
    pub is_guarded: bool,
}

bitflags::bitflags! {
    /// The bits on which all dialects agree.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u16 {
        const PRIMARY = 1;
        const REPLICA = 1 << 1;
        /// PFAIL: one node's opinion.
        const SUSPECTED = 1 << 2;
        /// FAIL: a majority's.
        const FAILED = 1 << 3;
        const MYSELF = 1 << 4;
        const HANDSHAKE = 1 << 5;
        const NO_ADDRESS = 1 << 6;
        /// It has had replicas, so it is given another when it has none.
        const WANTS_REPLICAS = 1 << 8;
        const NO_FAILOVER = 1 << 9;
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    Beat(Beat, Vec<Rumour>, Option<Extensions>),
    Fail(NodeId),
    Publish(Publication),
    VoteRequest,
    Vote,
    /// Corrects a node that claims slots under an old epoch.
    Update {
        owner: NodeId,
        epoch: Epoch,
        slots: Arc<SlotSet>,
    },
    /// A replica asks its primary to stop taking writes.
    BeginHandover,
    /// The winner of this epoch's election stops the nodes of its shard. Only larder has it.
    Fence(Epoch),
    /// A module's message, or a kind that a later version added.
    Other(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Beat {
    Ping,
    Pong,
    /// A ping that the receiver trusts although it does not know the sender.
    Meet,
}

/// What the sender believes about a third node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rumour {
    pub id: NodeId,
    pub flags: Flags,
    /// Unix seconds, or zero.
    pub ping_sent: u32,
    pub pong_received: u32,
    /// Only the IP address and the three ports travel.
    pub contact: Arc<Contact>,
}

/// With these come the names in the header's contact.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extensions {
    pub shard: Option<ShardId>,
    /// Nodes to forget, and for how many seconds to refuse them.
    pub forgotten: Vec<(NodeId, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Publication {
    pub is_sharded: bool,
    pub channel: Arc<[u8]>,
    pub payload: Arc<[u8]>,
}

impl Body {
    pub(super) const FENCE: u16 = 0x4c00;

    /// The names that CLUSTER INFO counts by, in the order of their numbers.
    pub const KINDS: [&str; 11] = [
        "ping",
        "pong",
        "meet",
        "fail",
        "publish",
        "auth-req",
        "auth-ack",
        "update",
        "mfstart",
        "module",
        "publishshard",
    ];

    pub fn kind(&self) -> u16 {
        match self {
            Self::Beat(beat, ..) => *beat as u16,
            Self::Fail(_) => 3,
            Self::Publish(Publication { is_sharded: false, .. }) => 4,
            Self::VoteRequest => 5,
            Self::Vote => 6,
            Self::Update { .. } => 7,
            Self::BeginHandover => 8,
            Self::Publish(_) => 10,
            Self::Fence(_) => Self::FENCE,
            Self::Other(kind) => *kind,
        }
    }
}
