//! What a simulated data node answers to sentinels and replicas.

use std::collections::VecDeque;
use std::fmt::{Display, Write};

use resp::Value;
use topology::Address;
use topology::protocol::{Order, is_sentinel_name};
use topology::replication::{Claim, LinkState, Psync, Refusal, ReplicaState, Resync};

use super::{BACKLOG, Io, Process};
use crate::sentinel::{DATA_PORT, Message};
use crate::{Event, HostId, Sabotage, Socket};

type Command = Vec<Vec<u8>>;

#[derive(Default)]
pub struct Client {
    host: HostId,
    is_voter: bool,
    is_subscribed: bool,
    /// It has given an order, and hears nothing more until the node's record is on disk.
    awaits_disk: bool,
    unread: VecDeque<Command>,
    transaction: Option<Vec<Command>>,
}

fn simple(text: impl Display) -> Value {
    Value::Simple(text.to_string().into())
}

fn error(text: impl Display) -> Value {
    Value::Error(text.to_string().into())
}

impl Process {
    pub(super) fn hear_client(&mut self, io: &mut Io, socket: Socket, event: Event<Message>) {
        match (event, self.clients.get_mut(&socket)) {
            (Event::Accepted { from }, _) => {
                self.clients.insert(socket, Client { host: from, ..Client::default() });
            }
            (Event::Message(Message::Command(command)), Some(client)) => {
                client.unread.push_back(command);
                self.serve(io, socket);
            }
            (Event::Message(Message::Ack(offset)), _) => {
                self.node.acknowledge(socket.0, offset, None)
            }
            (Event::Closed, _) => self.close_client(io, socket, true),
            _ => {}
        }
    }

    pub(super) fn close_client(&mut self, io: &mut Io, socket: Socket, by_peer: bool) {
        io.close(socket);
        self.node.detach(socket.0, by_peer);
        if self.clients.remove(&socket).is_some_and(|client| client.is_voter) {
            self.node.voter_left(by_peer);
        }
    }

    pub(super) fn answer_orders(&mut self, io: &mut Io) {
        let waiting = self.clients.iter_mut().filter(|(_, client)| client.awaits_disk);
        let release = |(socket, client): (&Socket, &mut Client)| {
            client.awaits_disk = false;
            *socket
        };
        for socket in Vec::from_iter(waiting.map(release)) {
            io.send(socket, Message::Reply(simple("OK")));
            self.serve(io, socket);
        }
    }

    fn serve(&mut self, io: &mut Io, socket: Socket) {
        while let Some(client) = self.clients.get_mut(&socket).filter(|client| !client.awaits_disk)
            && let Some(command) = client.unread.pop_front()
        {
            let reply = match (&command[0][..], &mut client.transaction) {
                (b"MULTI", transaction) => {
                    *transaction = Some(Vec::new());
                    Some(simple("OK"))
                }
                (b"EXEC", transaction) => {
                    let queued = transaction.take().unwrap_or_default();
                    Some(Value::Array(
                        queued.iter().filter_map(|c| self.run(io, socket, c)).collect(),
                    ))
                }
                (_, Some(queued)) => {
                    queued.push(command);
                    Some(simple("QUEUED"))
                }
                (_, None) => self.run(io, socket, &command),
            };
            reply.into_iter().for_each(|reply| io.send(socket, Message::Reply(reply)));
            self.perform(io);
        }
    }

    /// Returns the reply, unless it has been sent or must wait.
    fn run(&mut self, io: &mut Io, socket: Socket, command: &Command) -> Option<Value> {
        let args = Vec::from_iter(command.iter().map(Vec::as_slice));
        let client = self.clients.get_mut(&socket)?;
        match args[..] {
            [b"PING"] if self.node.service().is_guarded => return Some(error(Refusal::Restarted)),
            [b"PING"] => return Some(simple("PONG")),
            [b"INFO"] => return Some(Value::Bulk(self.info(io).into())),
            [b"PSYNC", ..] => return self.psync(io, socket, Psync::parse(&args[1..])?),
            [b"REPLCONF", ..] => return self.replconf(io, socket, &args[1..]),
            [b"SLAVEOF", b"NO", b"ONE"] => self.node.promote(),
            [b"SLAVEOF", host, _] => {
                self.node.follow(Address::new(String::from_utf8_lossy(host), DATA_PORT));
            }
            [b"CONFIG", b"REWRITE"] => self.wants_rewrite = true,
            [b"CLIENT", b"SETNAME", name] if is_sentinel_name(name) => {
                client.is_voter = true;
                self.node.voter_joined();
            }
            [b"CLIENT", b"SETNAME", _] => {}
            [b"CLIENT", b"KILL", b"TYPE", kind] => {
                let is_doomed = |(other, client): &(&Socket, &Client)| {
                    **other != socket
                        && client.is_subscribed == (kind == b"pubsub")
                        && !self.node.replicas().contains_key(&other.0)
                };
                for other in
                    Vec::from_iter(self.clients.iter().filter(is_doomed).map(|(other, _)| *other))
                {
                    self.close_client(io, other, false);
                }
            }
            [b"SUBSCRIBE", _] => client.is_subscribed = true,
            [b"PUBLISH", channel, message] => {
                let words = [b"message", channel, message].map(|word| Value::Bulk(word.into()));
                for (subscriber, _) in
                    self.clients.iter().filter(|(_, client)| client.is_subscribed)
                {
                    io.send(*subscriber, Message::Reply(Value::Array(words.to_vec())));
                }
            }
            _ => unreachable!("a data node was sent {command:?}"),
        }
        Some(simple("OK"))
    }

    fn replconf(&mut self, io: &Io, socket: Socket, args: &[&[u8]]) -> Option<Value> {
        if let Some(mut claim) = Claim::parse(args) {
            claim.is_protected &= io.ledger.sabotage != Some(Sabotage::NoRestartGuard);
            return Some(self.node.hear_claim(claim, self.has_written).map_or_else(error, simple));
        }
        let Some(order) = Order::parse(args) else { return Some(simple("OK")) };
        let refusal = self.node.obey(order).err();
        self.clients.get_mut(&socket)?.awaits_disk = refusal.is_none();
        refusal.map(error)
    }

    fn psync(&mut self, io: &mut Io, socket: Socket, psync: Psync) -> Option<Value> {
        let address =
            Address::new(io.network.ip(self.clients.get(&socket)?.host).to_string(), DATA_PORT);
        let end = self.data.len() as u64;
        let backlog_start = self.loaded_at.max(end.saturating_sub(BACKLOG));
        let resync = match self.node.attach(socket.0, address, psync, backlog_start) {
            Ok(resync) => resync,
            Err(refusal) => return Some(error(refusal)),
        };
        let id = self.node.history().id;
        let (grant, data) = match resync {
            Resync::Partial(from) => {
                (format!("CONTINUE {id}"), Message::Stream(self.data[from as usize..].to_vec()))
            }
            Resync::Full => {
                (format!("FULLRESYNC {id} {end}"), Message::Snapshot(self.data.clone()))
            }
        };
        io.send(socket, Message::Reply(simple(grant)));
        io.send(socket, data);
        self.node.set_replica_state(socket.0, ReplicaState::Online);
        None
    }

    fn info(&self, io: &Io) -> String {
        let (node, mut text) = (&self.node, String::new());
        let mut field = |name: &str, value: &dyn Display| _ = write!(text, "{name}:{value}\r\n");
        field("run_id", &self.run_id);
        field("role", &if node.link().is_some() { "slave" } else { "master" });
        field("master_replid", &node.history().id);
        field("master_repl_offset", &node.offset());
        if let Some(link) = node.link() {
            let is_up = link.state() == LinkState::Connected;
            field("master_host", &link.primary.host);
            field("master_port", &link.primary.port);
            field("master_link_status", &if is_up { "up" } else { "down" });
            field("slave_priority", &self.priority);
            if !is_up {
                let seconds =
                    link.down_since.map_or(-1, |since| node.now().since(since).as_secs() as i64);
                field("master_link_down_since_seconds", &seconds);
            }
        }
        for (index, replica) in node.replicas().values().enumerate() {
            let Address { host, port } = &replica.address;
            field(&format!("slave{index}"), &format_args!("ip={host},port={port}"));
        }
        let mut standing = node.standing();
        if io.ledger.sabotage == Some(Sabotage::NoFences) {
            standing.min_replicas_to_ack = 0;
        }
        standing.write_info(&mut text);
        text
    }
}
