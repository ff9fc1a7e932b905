//! Reads a line of CLUSTER NODES or of `nodes.conf`:
//! `id ip:port@bus-port[,hostname[,name=value]…] flags primary ping pong epoch link slot…`.

use std::collections::BTreeMap;

use super::{Contact, Flags, NodeId, SLOT_COUNT, ShardId, SlotSet, is_plain_name};

pub(super) const FLAG_NAMES: [(Flags, &str); 8] = [
    (Flags::MYSELF, "myself"),
    (Flags::PRIMARY, "master"),
    (Flags::REPLICA, "slave"),
    (Flags::SUSPECTED, "fail?"),
    (Flags::FAILED, "fail"),
    (Flags::HANDSHAKE, "handshake"),
    (Flags::NO_ADDRESS, "noaddr"),
    (Flags::NO_FAILOVER, "nofailover"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeLine {
    pub id: NodeId,
    /// Until a node has met another, it does not know its own IP address.
    pub contact: Contact,
    /// Only the file names it. Elsewhere it is the node's ID.
    pub shard: ShardId,
    pub flags: Flags,
    /// A client can do without a newer server's flag, but a node would lose it from its file.
    pub has_unknown_flag: bool,
    pub primary: Option<NodeId>,
    /// A replica's line shows its primary's.
    pub config_epoch: u64,
    pub slots: SlotSet,
    /// Moves that have begun key by key. Only a node's own line has them.
    pub migrating: BTreeMap<u16, NodeId>,
    pub importing: BTreeMap<u16, NodeId>,
}

impl NodeLine {
    /// An error completes "the line has".
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let words = Vec::from_iter(text.split_ascii_whitespace());
        let [id, address, flags, primary, _ping, _pong, epoch, _link, slots @ ..] = &words[..]
        else {
            return Err("too few fields");
        };
        let id = node_id(id)?;
        let (contact, shard) = parse_address(address).ok_or("a bad address")?;
        let mut line = Self {
            id,
            contact,
            shard: shard.unwrap_or(id),
            flags: Flags::empty(),
            has_unknown_flag: false,
            primary: (*primary != "-").then(|| node_id(primary)).transpose()?,
            config_epoch: epoch.parse().or(Err("a bad epoch"))?,
            slots: SlotSet::EMPTY,
            migrating: BTreeMap::new(),
            importing: BTreeMap::new(),
        };
        for name in flags.split(',').filter(|name| *name != "noflags") {
            match FLAG_NAMES.iter().find(|(_, known)| *known == name) {
                Some((flag, _)) => line.flags |= *flag,
                None => line.has_unknown_flag = true,
            }
        }
        slots.iter().try_for_each(|word| line.add_slots(word)).ok_or("a bad slot")?;
        Ok(line)
    }

    pub fn is(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    fn add_slots(&mut self, word: &str) -> Option<()> {
        let slot = |text: &str| text.parse().ok().filter(|slot| usize::from(*slot) < SLOT_COUNT);
        if let Some(inner) = word.strip_prefix('[') {
            let (number, rest) = inner.strip_suffix(']')?.split_once('-')?;
            let (moves, other) = match rest.split_at_checked(2)? {
                (">-", target) => (&mut self.migrating, target),
                ("<-", source) => (&mut self.importing, source),
                _ => return None,
            };
            moves.insert(slot(number)?, node_id(other).ok()?);
        } else {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            (slot(first)?..=slot(last)?).for_each(|slot| _ = self.slots.insert(slot));
        }
        Some(())
    }
}

fn node_id(text: &str) -> Result<NodeId, &'static str> {
    NodeId::parse(text.as_bytes()).ok_or("a bad node ID")
}

fn parse_address(text: &str) -> Option<(Contact, Option<ShardId>)> {
    let name = |text: &str| is_plain_name(text.as_bytes()).then(|| text.to_owned());
    let mut parts = text.split(',');
    let (ip, ports) = parts.next()?.rsplit_once(':')?;
    let (port, bus_port) = match ports.split_once('@') {
        Some((port, bus_port)) => (port.parse().ok()?, bus_port.parse().ok()?),
        None => ports.parse().ok().and_then(|port: u16| Some((port, port.checked_add(10_000)?)))?,
    };
    let hostname = name(parts.next().unwrap_or_default())?;
    let (mut contact, mut shard) =
        (Contact { ip: name(ip)?, port, bus_port, hostname, ..Contact::default() }, None);
    for part in parts {
        match part.split_once('=')? {
            ("shard-id", value) => shard = Some(node_id(value).ok()?),
            ("nodename", value) => contact.nickname = name(value).unwrap_or_default(),
            ("tls-port", value) => contact.tls_port = value.parse().ok()?,
            // Where this is given, the port in the address is the TLS one.
            ("tcp-port", value) => (contact.port, contact.tls_port) = (value.parse().ok()?, port),
            ("client-ipv4", value) => contact.client_ipv4 = name(value)?,
            ("client-ipv6", value) => contact.client_ipv6 = name(value)?,
            ("client-tcp-port", value) => contact.client_port = value.parse().ok()?,
            ("client-tls-port", value) => contact.client_tls_port = value.parse().ok()?,
            _ => {}
        }
    }
    Some((contact, shard))
}
