//! What larder's sentinels and data nodes say to each other beyond Redis's protocol.
//!
//! A write that `min-replicas-to-ack N` has acknowledged is on N + 1 of the R + 1 nodes, so any
//! R − N + 1 nodes include one that has it. A failover is therefore a view change, with the data
//! nodes as acceptors: the elected sentinel [fences](Order::Fence) that many under its epoch,
//! [promotes](Order::Promote) one whose [`Position`] none of them exceeds, and has the rest
//! [follow](Order::Follow) it. A fence never times out, because its sentinel may have promoted a
//! node before it fell silent. An unfinished failover is finished by another, in a later epoch.

use std::fmt::Write;

use crate::Address;

/// The number of an election. At most one sentinel wins each.
pub type Epoch = u64;

/// The first word of the error with which a restarted primary answers PING, PSYNC and data commands.
pub const RESTARTED: &str = "RESTARTED";

/// The first word of the error that refuses an [`Order`].
pub const STALE: &str = "STALE";

/// Whether a client's name marks a sentinel's command link, be it Redis's or larder's.
pub fn is_sentinel_name(name: &[u8]) -> bool {
    name.starts_with(b"sentinel-") && name.ends_with(b"-cmd")
}

/// How much of the history a node holds. The greater position has every acknowledged write that
/// the lesser has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub epoch: Epoch,
    pub offset: u64,
}

/// A node's promise to serve no primary of an earlier epoch. It is on disk before it is given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fence {
    pub epoch: Epoch,
    /// The ID of the sentinel that asked for it; empty if it came with [`Order::Follow`].
    pub leader: String,
}

/// A sentinel's command to a data node, sent as arguments of REPLCONF.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// Stop: a replica drops its link, and a primary takes no more writes. Refused under a later
    /// fence, or under another leader's fence of this epoch.
    Fence(Fence),
    /// Become the primary of this epoch. Refused unless this very process accepted this fence, and
    /// no other since.
    Promote(Fence),
    /// Replicate from the primary of this epoch. Refused under a later fence.
    Follow { epoch: Epoch, primary: Address },
    /// Precedes a promotion without fences, which names no epoch. Only fencing tokens go by it.
    Elected(Epoch),
}

impl Order {
    /// Reads the arguments after REPLCONF. `None` if they are not a well-formed order.
    pub fn parse(args: &[&[u8]]) -> Option<Self> {
        let [verb, epoch, rest @ ..] = args else { return None };
        let epoch = Epoch::try_from(resp::parse_i64(epoch)?).ok()?;
        let word = |bytes: &[u8]| {
            let is_plain =
                (1..=255).contains(&bytes.len()) && bytes.iter().all(u8::is_ascii_graphic);
            is_plain.then(|| String::from_utf8_lossy(bytes).into_owned())
        };
        match (verb.to_ascii_lowercase().as_slice(), rest) {
            (b"fence", [leader]) => Some(Self::Fence(Fence { epoch, leader: word(leader)? })),
            (b"promote", [leader]) => Some(Self::Promote(Fence { epoch, leader: word(leader)? })),
            (b"elected", []) => Some(Self::Elected(epoch)),
            (b"follow", [host, port]) => {
                let port = u16::try_from(resp::parse_i64(port)?).ok()?;
                Some(Self::Follow { epoch, primary: Address::new(word(host)?, port) })
            }
            _ => None,
        }
    }

    /// The whole command.
    pub fn words(&self) -> Vec<String> {
        let (verb, epoch, rest) = match self {
            Self::Fence(fence) => ("FENCE", fence.epoch, vec![fence.leader.clone()]),
            Self::Promote(fence) => ("PROMOTE", fence.epoch, vec![fence.leader.clone()]),
            Self::Elected(epoch) => ("ELECTED", *epoch, Vec::new()),
            Self::Follow { epoch, primary } => {
                ("FOLLOW", *epoch, vec![primary.host.clone(), primary.port.to_string()])
            }
        };
        ["REPLCONF".to_owned(), verb.to_owned(), epoch.to_string()]
            .into_iter()
            .chain(rest)
            .collect()
    }
}

/// The fields that a larder node adds to INFO's replication section, in either role. Their presence
/// is how a sentinel knows larder from Redis.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub min_replicas_to_ack: u32,
    /// The epoch in which a primary was promoted. A replica takes its primary's, but only once it
    /// holds all that the primary had when they connected.
    pub history_epoch: Epoch,
    /// Whether the node still has all that it ever acknowledged. False from a restart until it has
    /// caught up with a primary, and while a full sync has emptied it.
    pub history_complete: bool,
    pub fence: Fence,
    /// A restarted primary is refusing to serve, so that a replica can take over.
    pub restart_guard: bool,
    /// The primary closed this replica's link, and refused its last attempt to connect.
    pub master_link_refused: bool,
}

impl Standing {
    pub fn write_info(&self, out: &mut String) {
        let Self { min_replicas_to_ack, history_epoch, fence: Fence { epoch, leader }, .. } = self;
        let [complete, guard, refused] =
            [self.history_complete, self.restart_guard, self.master_link_refused].map(u8::from);
        // Writing to a string cannot fail.
        let _ = write!(
            out,
            "min_replicas_to_ack:{min_replicas_to_ack}\r\nhistory_epoch:{history_epoch}\r\n\
             history_complete:{complete}\r\nfence_epoch:{epoch}\r\nfence_leader:{leader}\r\n\
             restart_guard:{guard}\r\nmaster_link_refused:{refused}\r\n"
        );
    }

    /// Reads the fields back, given a way to look one up.
    pub fn from_info<'a>(field: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        let flag = |name| field(name).map(|value| value == "1");
        Some(Self {
            min_replicas_to_ack: field("min_replicas_to_ack")?.parse().ok()?,
            history_epoch: field("history_epoch")?.parse().ok()?,
            history_complete: flag("history_complete")?,
            fence: Fence {
                epoch: field("fence_epoch")?.parse().ok()?,
                leader: field("fence_leader")?.to_owned(),
            },
            restart_guard: flag("restart_guard")?,
            master_link_refused: flag("master_link_refused")?,
        })
    }
}
