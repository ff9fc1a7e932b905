//! Writes CLUSTER NODES, and writes and loads `nodes.conf`, which adds to it.

use std::fmt::Write;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::line::FLAG_NAMES;
use super::{Cluster, Contact, Flags, ME, Member, NodeId, NodeLine};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} has {problem}")]
pub struct BadFile {
    pub line: usize,
    pub problem: &'static str,
}

/// Who reads a line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Audience {
    Client { is_tls: bool },
    File,
}

impl Cluster {
    /// The lines of CLUSTER NODES for the members that pass a test, without their endings.
    pub fn describe(&self, is_tls: bool, test: impl Fn(&Member) -> bool) -> Vec<String> {
        self.lines(Audience::Client { is_tls }, test)
    }

    pub fn file_text(&self) -> String {
        let mut lines = self.lines(Audience::File, |member| !member.is(Flags::HANDSHAKE));
        lines.push(format!(
            "vars currentEpoch {} lastVoteEpoch {}\n",
            self.current_epoch, self.last_vote_epoch
        ));
        lines.join("\n")
    }

    /// Every run of slots with one owner, in order.
    pub fn ranges(&self) -> impl Iterator<Item = (RangeInclusive<u16>, &Member)> {
        let mut next = 0;
        self.members.owners().chunk_by(|one, other| one == other).filter_map(move |run| {
            let first = next;
            next += run.len() as u16;
            Some((first..=next - 1, self.owner(first)?))
        })
    }

    fn lines(&self, audience: Audience, test: impl Fn(&Member) -> bool) -> Vec<String> {
        let mut lines = Vec::from_iter(
            self.members().map(|member| test(member).then(|| self.line(member, audience))),
        );
        for (range, owner) in self.ranges() {
            let Some(line) = self.members.find(owner.id).and_then(|at| lines[at].as_mut()) else {
                continue;
            };
            _ = match range.into_inner() {
                (first, last) if first == last => write!(line, " {first}"),
                (first, last) => write!(line, " {first}-{last}"),
            };
        }
        if let Some(line) = &mut lines[ME] {
            self.migrating
                .iter()
                .for_each(|(slot, target)| _ = write!(line, " [{slot}->-{target}]"));
            self.importing
                .iter()
                .for_each(|(slot, source)| _ = write!(line, " [{slot}-<-{source}]"));
        }
        lines.into_iter().flatten().collect()
    }

    fn line(&self, member: &Member, audience: Audience) -> String {
        let (contact, id) = (&member.contact, member.id);
        let address = match audience {
            Audience::File => saved_address(contact, member.shard),
            Audience::Client { is_tls } => {
                let comma = if contact.hostname.is_empty() { "" } else { "," };
                format!(
                    "{}:{}@{}{comma}{}",
                    contact.client_ip(),
                    contact.client_port(is_tls),
                    contact.bus_port,
                    contact.hostname
                )
            }
        };
        let names = Vec::from_iter(
            FLAG_NAMES.iter().filter(|(flag, _)| member.is(*flag)).map(|(_, name)| *name),
        );
        let flags = if names.is_empty() { "noflags".to_owned() } else { names.join(",") };
        let primary = member.primary.map_or("-".to_owned(), |id| id.to_string());
        let [ping, pong] =
            [member.ping_sent, member.pong_at].map(|at| at.map_or(0, |at| self.on_clock(at)));
        let link = if member.is_connected || member.is(Flags::MYSELF) {
            "connected"
        } else {
            "disconnected"
        };
        format!("{id} {address} {flags} {primary} {ping} {pong} {} {link}", self.epoch_of(member))
    }

    pub(super) fn load(&mut self, text: &str) -> Result<(), BadFile> {
        let (mut has_myself, mut last) = (false, 0);
        let text = text.trim_start_matches('\u{feff}');
        for (line, text) in (1..).zip(text.lines()) {
            let outcome = match Vec::from_iter(text.split_ascii_whitespace()).as_slice() {
                [] => continue,
                [first, ..] if first.starts_with('#') => continue,
                ["vars", pairs @ ..] => self.load_vars(pairs),
                _ => NodeLine::parse(text).and_then(|it| self.load_member(it, &mut has_myself)),
            };
            outcome.map_err(|problem| BadFile { line, problem })?;
            last = line;
        }
        if last > 0 && !has_myself {
            return Err(BadFile {
                line: last,
                problem: "been reached, and no node is marked `myself`",
            });
        }
        for at in 0..self.members.len() {
            let head = self.head_of(at);
            if head != at {
                self.members[at].shard = self.members[head].shard;
                self.members[head].flags.insert(Flags::WANTS_REPLICAS);
            }
        }
        self.current_epoch = self.greatest_epoch();
        Ok(())
    }

    fn load_vars(&mut self, pairs: &[&str]) -> Result<(), &'static str> {
        for pair in pairs.chunks(2) {
            match pair {
                ["currentEpoch", value] => self.current_epoch = epoch(value)?,
                ["lastVoteEpoch", value] => self.last_vote_epoch = epoch(value)?,
                [_, _] => {}
                _ => return Err("a variable without a value"),
            }
        }
        Ok(())
    }

    fn load_member(&mut self, line: NodeLine, has_myself: &mut bool) -> Result<(), &'static str> {
        if line.has_unknown_flag {
            return Err("an unknown flag");
        }
        let (flags, contact) = (line.flags - Flags::SUSPECTED, Arc::new(line.contact));
        let mut member =
            Member { shard: line.shard, ..Member::new(line.id, flags, contact, self.now) };
        if line.primary.is_some() {
            member.set_role(line.primary);
        }
        member.config_epoch =
            if member.is(Flags::REPLICA) { 0 } else { bounded(line.config_epoch)? };
        let at = match member.is(Flags::MYSELF) {
            true if std::mem::replace(has_myself, true) || self.member(member.id).is_some() => {
                return Err("a node that came before");
            }
            true => {
                self.members.rename(ME, member.id);
                self.members[ME] = member;
                ME
            }
            false => self.members.add(member).ok_or("a node that came before")?,
        };
        line.slots.iter().for_each(|slot| self.members.set_owner(slot, Some(at)));
        self.migrating.extend(line.migrating);
        self.importing.extend(line.importing);
        Ok(())
    }
}

fn epoch(text: &str) -> Result<u64, &'static str> {
    bounded(text.parse().or(Err("a bad epoch"))?)
}

fn bounded(epoch: u64) -> Result<u64, &'static str> {
    i64::try_from(epoch).map(|_| epoch).or(Err("a bad epoch"))
}

/// Redis refuses a field that it does not know, so Valkey's are written only when they are set.
fn saved_address(contact: &Contact, shard: NodeId) -> String {
    let Contact { ip, port, bus_port, hostname, tls_port, .. } = contact;
    let mut text = format!("{ip}:{port}@{bus_port},{hostname},tls-port={tls_port}");
    for (name, value) in [
        ("nodename", &contact.nickname),
        ("client-ipv4", &contact.client_ipv4),
        ("client-ipv6", &contact.client_ipv6),
    ] {
        if !value.is_empty() {
            _ = write!(text, ",{name}={value}");
        }
    }
    for (name, port) in
        [("client-tcp-port", contact.client_port), ("client-tls-port", contact.client_tls_port)]
    {
        if port != 0 {
            _ = write!(text, ",{name}={port}");
        }
    }
    format!("{text},shard-id={shard}")
}
