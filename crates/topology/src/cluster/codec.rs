//! Packets as bytes, in Redis's format. Numbers are big-endian, and texts are padded with zeros.
//!
//! | offset | header field |
//! |---|---|
//! | 0 | `RCmb`, length (4), version (2), port (2), kind (2), count of rumours (2) |
//! | 16 | current epoch (8), config epoch (8), offset (8), sender (40), slots (2048) |
//! | 2128 | primary (40), IP address (46), count of extensions (2) |
//! | 2216 | reserved (30), which Redis and Valkey neither set nor read |
//! | 2246 | other port (2), bus port (2), flags (2), state (1), message flags (3) |
//!
//! larder ends the reserved bytes with a mark. To a node that has shown the mark, it puts a
//! [`DataClaim`] before it. The first port is the TLS one if the bus uses TLS.

use std::sync::Arc;

use super::packet::{
    Beat, Body, DataClaim, Dialect, Extensions, Flags, Header, Packet, Publication, Rumour,
};
use super::{Contact, NodeId, SlotSet};

const SIGNATURE: &[u8; 4] = b"RCmb";
const VERSION: u16 = 1;
const HEADER_LEN: usize = 2256;
const RUMOUR_LEN: usize = 104;
const IP_LEN: usize = 46;
const MARK: &[u8; 4] = b"LRDR";
/// Valkey says by this flag that it reads short headers. Redis has no such flag.
const VALKEY_FLAG: u16 = 1 << 11;

/// Only a published message may be longer.
const MAX_LEN: usize = 8 << 20;
const MAX_NAME_LEN: usize = 255;

const PAUSED: u8 = 1;
const FORCED: u8 = 1 << 1;
const READS_EXTENSIONS: u8 = 1 << 2;

const HOSTNAME: u16 = 0;
const NICKNAME: u16 = 1;
const FORGOTTEN: u16 = 2;
const SHARD: u16 = 3;
/// From here on the numbers are Valkey's. Redis's 4 is a secret that its nodes share.
const CLIENT_IPV4: u16 = 4;
const CLIENT_IPV6: u16 = 5;
const CLIENT_PORT: u16 = 6;
const CLIENT_TLS_PORT: u16 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a packet has a bad {0}")]
pub struct BadPacket(&'static str);

/// The settings that decide how packets are read and written.
#[derive(Clone, Copy, Debug)]
pub struct Codec {
    pub is_tls: bool,
    /// The most that a channel's name and a message may take together.
    pub max_publication: usize,
}

impl Codec {
    /// Reads the packet at the start of `input`, and says how long it was. Nothing if it is not whole.
    pub fn decode(self, input: &[u8]) -> Result<Option<(Packet, usize)>, BadPacket> {
        let Some(start) = input.first_chunk::<16>() else { return Ok(None) };
        let mut start = Reader(start);
        if start.array()? != SIGNATURE {
            return Err(BadPacket("signature"));
        }
        let (len, version, port) = (start.u32()? as usize, start.u16()?, start.u16()?);
        let (kind, rumours) = (start.u16()?, start.u16()?);
        let limit = if matches!(kind, 4 | 9 | 10) {
            self.max_publication.saturating_add(MAX_LEN)
        } else {
            MAX_LEN
        };
        if version != VERSION {
            return Err(BadPacket("version"));
        } else if !(HEADER_LEN..=limit).contains(&len) {
            return Err(BadPacket("length"));
        }
        let Some(rest) = input.get(16..len) else { return Ok(None) };
        let mut reader = Reader(rest);
        let (mut header, extensions) = self.read_header(&mut reader, port)?;
        let body = match kind {
            0..=2 => {
                let rumours = self.read_rumours(&mut reader, rumours)?;
                let beat = [Beat::Ping, Beat::Pong, Beat::Meet][usize::from(kind)];
                Body::Beat(beat, rumours, read_extensions(&mut reader, extensions, &mut header)?)
            }
            3 => Body::Fail(reader.id()?),
            4 | 10 => {
                let (channel, payload) = (reader.u32()? as usize, reader.u32()? as usize);
                let (channel, payload) =
                    (reader.take(channel)?.into(), reader.take(payload)?.into());
                Body::Publish(Publication { is_sharded: kind == 10, channel, payload })
            }
            5 => Body::VoteRequest,
            6 => Body::Vote,
            7 => Body::Update {
                epoch: reader.counter()?,
                owner: reader.id()?,
                slots: reader.slots()?,
            },
            8 => Body::BeginHandover,
            Body::FENCE if header.dialect == Dialect::Larder => Body::Fence(reader.counter()?),
            _ => Body::Other(kind),
        };
        match reader.0.is_empty() || matches!(body, Body::Other(_)) {
            true => Ok(Some((Packet { header, body }, len))),
            false => Err(BadPacket("length")),
        }
    }

    fn contact(self, ip: String, first_port: u16, other_port: u16, bus_port: u16) -> Arc<Contact> {
        let (port, tls_port) =
            if self.is_tls { (other_port, first_port) } else { (first_port, other_port) };
        Arc::new(Contact { ip, port, tls_port, bus_port, ..Contact::default() })
    }

    fn read_header(self, reader: &mut Reader, port: u16) -> Result<(Header, u16), BadPacket> {
        let (current_epoch, config_epoch) = (reader.counter()?, reader.counter()?);
        // A Redis replica that has never synced may say -1.
        let offset = reader.counter().unwrap_or(0);
        let (sender, slots) = (reader.id()?, reader.slots()?);
        let primary = match reader.array::<{ NodeId::LEN }>()? {
            name if *name == [0; NodeId::LEN] => None,
            name => Some(Reader(name).id()?),
        };
        let (ip, extensions) = (text(reader.take(IP_LEN)?)?, reader.u16()?);
        let mut reserved = Reader(reader.take(26)?);
        let is_larder = reader.array()? == MARK;
        let contact = self.contact(ip, port, reader.u16()?, reader.u16()?);
        let (flags, &[state, message_flags, ..]) = (reader.u16()?, reader.array::<4>()?);
        let header = Header {
            sender,
            dialect: match is_larder {
                true => Dialect::Larder,
                false if flags & VALKEY_FLAG != 0 => Dialect::Valkey,
                false => Dialect::Redis,
            },
            flags: Flags::from_bits_truncate(flags),
            primary,
            current_epoch,
            config_epoch,
            slots,
            offset,
            contact,
            is_up: state == 0,
            is_paused: message_flags & PAUSED != 0,
            is_forced: message_flags & FORCED != 0,
            reads_extensions: message_flags & READS_EXTENSIONS != 0,
            data: if is_larder { read_data_claim(&mut reserved)? } else { None },
        };
        Ok((header, if message_flags & READS_EXTENSIONS != 0 { extensions } else { 0 }))
    }

    fn read_rumours(self, reader: &mut Reader, count: u16) -> Result<Vec<Rumour>, BadPacket> {
        let rumours =
            reader.take(usize::from(count) * RUMOUR_LEN)?.chunks(RUMOUR_LEN).map(|bytes| {
                let mut reader = Reader(bytes);
                let (id, ping_sent, pong_received) = (reader.id()?, reader.u32()?, reader.u32()?);
                let (ip, port, bus_port) =
                    (text(reader.take(IP_LEN)?)?, reader.u16()?, reader.u16()?);
                let flags = Flags::from_bits_truncate(reader.u16()?);
                let contact = self.contact(ip, port, reader.u16()?, bus_port);
                Ok(Rumour { id, flags, ping_sent, pong_received, contact })
            });
        rumours.collect()
    }

    /// Appends a packet, leaving out what its receiver would misread.
    pub fn encode(self, packet: &Packet, receiver: Dialect, out: &mut Vec<u8>) {
        let (Packet { header, body }, start) = (packet, out.len());
        let rumours = if let Body::Beat(_, rumours, _) = body { rumours.as_slice() } else { &[] };
        out.extend(SIGNATURE);
        out.extend([0; 4]);
        put_u16s(
            out,
            [VERSION, header.contact.node_port(self.is_tls), body.kind(), rumours.len() as u16],
        );
        self.write_header(header, receiver, out);
        match body {
            Body::Beat(.., extensions) => {
                rumours.iter().for_each(|rumour| self.write_rumour(rumour, out));
                let count = extensions
                    .as_ref()
                    .map_or(0, |all| write_extensions(all, &header.contact, receiver, out));
                out[start + 2214..][..2].copy_from_slice(&count.to_be_bytes());
            }
            Body::Fail(id) => out.extend(id.as_bytes()),
            Body::Publish(Publication { channel, payload, .. }) => {
                [channel, payload]
                    .iter()
                    .for_each(|part| out.extend((part.len() as u32).to_be_bytes()));
                [channel, payload].iter().for_each(|part| out.extend_from_slice(part));
            }
            Body::Update { owner, epoch, slots } => {
                out.extend(epoch.to_be_bytes());
                out.extend(owner.as_bytes());
                slots.write_bitmap(out);
            }
            Body::Fence(epoch) => out.extend(epoch.to_be_bytes()),
            Body::VoteRequest | Body::Vote | Body::BeginHandover | Body::Other(_) => {}
        }
        let len = (out.len() - start) as u32;
        out[start + 4..][..4].copy_from_slice(&len.to_be_bytes());
    }

    fn write_header(self, header: &Header, receiver: Dialect, out: &mut Vec<u8>) {
        out.extend(
            [header.current_epoch, header.config_epoch, header.offset]
                .map(u64::to_be_bytes)
                .as_flattened(),
        );
        out.extend(header.sender.as_bytes());
        header.slots.write_bitmap(out);
        out.extend(header.primary.as_ref().map_or(&[0; NodeId::LEN], NodeId::as_bytes));
        put_ip(out, &header.contact.ip);
        put_u16s(out, [0]);
        let mark_at = out.len() + 26;
        if let Some(claim) = header.data.filter(|_| receiver == Dialect::Larder) {
            out.push(1 | u8::from(claim.is_complete) << 1 | u8::from(claim.is_guarded) << 2);
            out.extend(
                [claim.history_epoch, claim.fence_epoch].map(u64::to_be_bytes).as_flattened(),
            );
        }
        out.resize(mark_at, 0);
        out.extend(MARK);
        put_u16s(
            out,
            [header.contact.node_port(!self.is_tls), header.contact.bus_port, header.flags.bits()],
        );
        let bits = [
            (header.is_paused, PAUSED),
            (header.is_forced, FORCED),
            (header.reads_extensions, READS_EXTENSIONS),
        ];
        let message_flags = bits.iter().map(|(is_set, bit)| u8::from(*is_set) * bit).sum();
        out.extend([u8::from(!header.is_up), message_flags, 0, 0]);
    }

    fn write_rumour(self, rumour: &Rumour, out: &mut Vec<u8>) {
        let contact = &rumour.contact;
        out.extend(rumour.id.as_bytes());
        out.extend([rumour.ping_sent, rumour.pong_received].map(u32::to_be_bytes).as_flattened());
        put_ip(out, &contact.ip);
        let [first, other] = [self.is_tls, !self.is_tls].map(|is_tls| contact.node_port(is_tls));
        put_u16s(out, [first, contact.bus_port, rumour.flags.bits(), other, 0]);
    }
}

fn read_data_claim(reader: &mut Reader) -> Result<Option<DataClaim>, BadPacket> {
    let (&[bits], history_epoch, fence_epoch) =
        (reader.array()?, reader.counter()?, reader.counter()?);
    let claim = DataClaim {
        history_epoch,
        fence_epoch,
        is_complete: bits & 2 != 0,
        is_guarded: bits & 4 != 0,
    };
    Ok((bits & 1 != 0).then_some(claim))
}

fn read_extensions(
    reader: &mut Reader,
    count: u16,
    header: &mut Header,
) -> Result<Option<Extensions>, BadPacket> {
    let (mut extensions, contact) = (Extensions::default(), Arc::make_mut(&mut header.contact));
    for _ in 0..count {
        let (len, kind, _) = (reader.u32()? as usize, reader.u16()?, reader.u16()?);
        if len < 8 || len % 8 != 0 {
            return Err(BadPacket("extension"));
        }
        let mut value = Reader(reader.take(len - 8)?);
        match kind {
            // A name that would break a line of CLUSTER NODES is not worth losing the node for.
            HOSTNAME => contact.hostname = text(value.0).unwrap_or_default(),
            NICKNAME => contact.nickname = text(value.0).unwrap_or_default(),
            FORGOTTEN => extensions.forgotten.push((value.id()?, value.counter().unwrap_or(0))),
            SHARD => extensions.shard = Some(value.id()?),
            _ if header.dialect == Dialect::Redis => {}
            CLIENT_IPV4 => contact.client_ipv4 = text(value.0)?,
            CLIENT_IPV6 => contact.client_ipv6 = text(value.0)?,
            CLIENT_PORT => contact.client_port = value.u16()?,
            CLIENT_TLS_PORT => contact.client_tls_port = value.u16()?,
            _ => {}
        }
    }
    Ok((count > 0).then_some(extensions))
}

/// Returns how many it wrote.
fn write_extensions(
    extensions: &Extensions,
    contact: &Contact,
    receiver: Dialect,
    out: &mut Vec<u8>,
) -> u16 {
    let mut count = 0;
    let mut put = |kind: u16, parts: [&[u8]; 2]| {
        let (start, len) = (out.len(), (8 + parts[0].len() + parts[1].len()).next_multiple_of(8));
        out.extend((len as u32).to_be_bytes());
        put_u16s(out, [kind, 0]);
        parts.iter().for_each(|part| out.extend_from_slice(part));
        out.resize(start + len, 0);
        count += 1;
    };
    let is_understood = |kind| kind < CLIENT_IPV4 || receiver != Dialect::Redis;
    for (kind, name) in [
        (HOSTNAME, &contact.hostname),
        (NICKNAME, &contact.nickname),
        (CLIENT_IPV4, &contact.client_ipv4),
        (CLIENT_IPV6, &contact.client_ipv6),
    ] {
        if !name.is_empty() && is_understood(kind) {
            put(kind, [name.as_bytes(), &[0]]);
        }
    }
    for (kind, port) in
        [(CLIENT_PORT, contact.client_port), (CLIENT_TLS_PORT, contact.client_tls_port)]
    {
        if port != 0 && is_understood(kind) {
            put(kind, [&port.to_be_bytes(), &[]]);
        }
    }
    extensions
        .forgotten
        .iter()
        .for_each(|(id, ttl)| put(FORGOTTEN, [id.as_bytes(), &ttl.to_be_bytes()]));
    extensions.shard.iter().for_each(|shard| put(SHARD, [shard.as_bytes(), &[]]));
    count
}

fn put_u16s<const N: usize>(out: &mut Vec<u8>, numbers: [u16; N]) {
    out.extend(numbers.map(u16::to_be_bytes).as_flattened());
}

fn put_ip(out: &mut Vec<u8>, ip: &str) {
    let end = out.len() + IP_LEN;
    out.extend(ip.bytes().take(IP_LEN - 1));
    out.resize(end, 0);
}

/// Whether an address or a name can stand in a line of `nodes.conf`.
pub fn is_plain_name(name: &[u8]) -> bool {
    name.len() <= MAX_NAME_LEN
        && name.iter().all(|byte| byte.is_ascii_graphic() && !b",=@\"'\\".contains(byte))
}

fn text(padded: &[u8]) -> Result<String, BadPacket> {
    let name = padded.split(|byte| *byte == 0).next().unwrap_or_default();
    is_plain_name(name)
        .then(|| String::from_utf8_lossy(name).into_owned())
        .ok_or(BadPacket("address"))
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8], BadPacket> {
        self.0.split_off(..len).ok_or(BadPacket("length"))
    }

    fn array<const N: usize>(&mut self) -> Result<&'a [u8; N], BadPacket> {
        self.take(N)?.try_into().map_err(|_| BadPacket("length"))
    }

    fn u16(&mut self) -> Result<u16, BadPacket> {
        Ok(u16::from_be_bytes(*self.array()?))
    }

    fn u32(&mut self) -> Result<u32, BadPacket> {
        Ok(u32::from_be_bytes(*self.array()?))
    }

    /// An epoch or an offset, small enough that counting on from it cannot overflow.
    fn counter(&mut self) -> Result<u64, BadPacket> {
        Some(u64::from_be_bytes(*self.array()?))
            .filter(|number| *number < 1 << 63)
            .ok_or(BadPacket("epoch"))
    }

    fn id(&mut self) -> Result<NodeId, BadPacket> {
        NodeId::parse(self.take(NodeId::LEN)?).ok_or(BadPacket("node ID"))
    }

    fn slots(&mut self) -> Result<Arc<SlotSet>, BadPacket> {
        Ok(Arc::new(SlotSet::from_bitmap(self.array()?)))
    }
}
