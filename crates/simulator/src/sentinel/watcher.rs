//! The simulated driver of a sentinel.

use std::collections::BTreeMap;

use resp::Value;
use topology::Address;
use topology::protocol::Epoch;
use topology::sentinel::{Action, GroupView, LinkEnd, LinkId, Sentinel, State, TICK, Version};

use super::deployment::Machine;
use super::{GROUP, Message, SENTINEL_PORT};
use crate::{Disk, Event, Sabotage, Socket};

type Io<'a> = crate::Io<'a, Machine>;

pub struct Watcher {
    disk: Disk<State, Version>,
    process: Option<Process>,
}

struct Process {
    sentinel: Sentinel,
    links: BTreeMap<Socket, LinkId>,
    /// The epoch of its last vote, and of its last forced failover.
    voted_in: Epoch,
    forced_in: Option<Epoch>,
}

impl Watcher {
    pub fn new(state: State) -> Self {
        Self { disk: Disk::holding(state), process: None }
    }

    pub fn group(&self) -> Option<GroupView<'_>> {
        self.process.as_ref()?.sentinel.group(GROUP).ok()
    }

    pub fn start(&mut self, io: &mut Io) {
        let sentinel =
            Sentinel::new(self.disk.read().clone(), SENTINEL_PORT, io.now, io.rng.fork());
        self.process =
            Some(Process { sentinel, links: BTreeMap::new(), voted_in: 0, forced_in: None });
    }

    pub fn stop(&mut self, io: &mut Io) {
        self.disk.crash(io.rng);
        self.process = None;
    }

    pub fn force_failover(&mut self, io: &mut Io) {
        let Some(process) = &mut self.process else { return };
        process.sentinel.set_time(io.now);
        if process.sentinel.force_failover(GROUP).is_ok() {
            io.trace("==== an operator forces a failover");
            process.forced_in =
                process.sentinel.group(GROUP).ok().and_then(GroupView::failover_epoch);
        }
    }

    pub fn handle(&mut self, io: &mut Io, socket: Socket, event: Event<Message>) {
        let Some(process) = &mut self.process else { return };
        let sentinel = &mut process.sentinel;
        sentinel.set_time(io.now);
        match (process.links.get(&socket).copied(), event) {
            (Some(link), Event::Connected) => {
                sentinel.handle_connected(link, io.network.ip(io.host))
            }
            (Some(link), Event::Message(Message::Reply(reply))) => {
                sentinel.handle_reply(link, &reply)
            }
            (Some(link), event) => {
                process.links.remove(&socket);
                let end = if let Event::Refused = event {
                    LinkEnd::Refused
                } else {
                    LinkEnd::ClosedByPeer
                };
                sentinel.handle_link_end(link, end);
            }
            (None, Event::Message(Message::Command(words))) => {
                let reply = answer(sentinel, io, &words);
                io.send(socket, Message::Reply(reply));
            }
            (None, _) => {}
        }
        process.perform(io);
    }

    pub fn step(&mut self, io: &mut Io) {
        let Some(process) = &mut self.process else { return };
        let sentinel = &mut process.sentinel;
        sentinel.set_time(io.now);
        if let Some(version) = self.disk.completed(io.true_time) {
            sentinel.handle_saved(version);
        }
        if io.is_time_for(TICK) {
            sentinel.tick();
        }
        if let Some(version) = sentinel.unsaved().filter(|_| !self.disk.is_busy()) {
            self.disk.write(sentinel.state(), version, io.true_time, io.rng);
        }
        process.perform(io);
    }
}

impl Process {
    fn perform(&mut self, io: &mut Io) {
        while let Some(action) = self.sentinel.next_action() {
            let socket_of =
                |link| self.links.iter().find(|(_, id)| **id == link).map(|(socket, _)| *socket);
            match action {
                Action::Connect { link, address } => {
                    let to = io.network.host_at(address.ip()).expect("only hosts are announced");
                    self.links.insert(io.network.connect(io.host, to), link);
                }
                Action::Send { link, command } => {
                    socket_of(link)
                        .into_iter()
                        .for_each(|to| io.send(to, Message::Command(command.clone())));
                }
                Action::Close { link } => {
                    if let Some(socket) = socket_of(link) {
                        self.links.remove(&socket);
                        io.close(socket);
                    }
                }
                Action::Announce { kind, text, .. } => {
                    io.trace(format_args!("{kind} {text}"));
                    self.note_event(io, kind, &text);
                }
                Action::Complain(text) => {
                    io.ledger.was_warned |= text.contains("may lose acknowledged writes");
                    io.trace(text);
                }
                Action::Resolve { .. } | Action::RunScript { .. } => {
                    unreachable!("none is configured")
                }
            }
        }
    }

    fn note_event(&mut self, io: &mut Io, kind: &str, text: &str) {
        match (kind, text.split_once(' ')) {
            ("+vote-for-leader", Some((id, epoch))) if id == self.sentinel.id() => {
                self.voted_in = epoch.parse().expect("a vote names its epoch");
            }
            ("+elected-leader", _) if self.forced_in != Some(self.voted_in) => {
                io.ledger.leaders.entry(self.voted_in).or_default().insert(io.host);
            }
            _ => {}
        }
    }
}

/// Answers another sentinel at once, so that a vote which is not yet on disk would show.
fn answer(sentinel: &mut Sentinel, io: &Io, words: &[Vec<u8>]) -> Value {
    let words =
        Vec::from_iter(words.iter().map(|word| str::from_utf8(word).expect("sentinels send text")));
    match words[..] {
        ["PING"] => Value::Simple(b"PONG".into()),
        ["CLIENT", "SETNAME", _] => Value::Simple(b"OK".into()),
        ["PUBLISH", _, hello] => {
            sentinel.handle_hello(hello.as_bytes());
            Value::Integer(1)
        }
        ["SENTINEL", "is-master-down-by-addr", host, port, epoch, candidate] => {
            let primary = Address::new(host, port.parse().expect("a port"));
            let epoch = epoch.parse().expect("an epoch");
            if candidate != "*" {
                sentinel.handle_candidacy(&primary, candidate, epoch);
            }
            let mut verdict = sentinel.verdict(&primary);
            if io.ledger.sabotage == Some(Sabotage::VoteForAll) {
                verdict.vote = Some((candidate.into(), epoch));
            }
            let (leader, epoch) = verdict.vote.unwrap_or(("*".into(), 0));
            let leader = Value::Bulk(leader.into());
            Value::Array(vec![
                Value::Integer(verdict.is_down.into()),
                leader,
                Value::Integer(epoch as i64),
            ])
        }
        _ => unreachable!("a sentinel was sent {words:?}"),
    }
}
