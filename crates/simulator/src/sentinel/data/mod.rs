//! The simulated driver of a data node: its disk, its clients' writes and its replication links.

mod commands;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use resp::Value;
use topology::Address;
use topology::replication::{
    Action, Boot, LinkEnd, LinkId, Node, Record, Restored, Settings, Step, Writes,
};

use self::commands::Client;
use super::deployment::{Layout, Machine};
use super::{Message, Write};
use crate::tokens::Issuer;
use crate::{Disk, Event, Sabotage, Socket, Stop};

type Io<'a> = crate::Io<'a, Machine>;

const TICK: Duration = Duration::from_millis(50);
const SAVE_PERIOD: Duration = Duration::from_secs(7);
/// In writes. Short, so that full syncs are common.
const BACKLOG: u64 = 60;
/// Stands for a PING in the stream.
const PING: Write = 0;

pub struct DataNode {
    settings: Settings,
    saves_data: bool,
    has_config_file: bool,
    /// `replicaof`, as first configured and as last rewritten.
    first_primary: Option<Address>,
    pub configured_primary: Option<Address>,
    /// Clients are sent elsewhere, or made to wait.
    pub is_bypassed: bool,
    /// It has no replica, and syncs every write to its AOF instead.
    pub is_alone: bool,
    /// It has an AOF, which outlives a kill but not a power cut, and tells no place in the stream.
    pub has_journal: bool,
    journal: Option<Vec<Write>>,
    pub(crate) issuer: Issuer,
    record: Disk<Record>,
    snapshot: Option<(Option<Restored>, Vec<Write>)>,
    process: Option<Process>,
}

struct Process {
    node: Node,
    run_id: u64,
    priority: u32,
    data: Vec<Write>,
    /// The offset at which the data was last loaded. The backlog begins no earlier.
    loaded_at: u64,
    has_written: bool,
    /// Writes whose clients await `min-replicas-to-ack`, each with the offset of its end.
    held: VecDeque<(u64, Write)>,
    clients: BTreeMap<Socket, Client>,
    upstream: Option<(Socket, LinkId)>,
    /// The last offset that it sent to its primary.
    acked: Option<u64>,
    wants_rewrite: bool,
}

impl DataNode {
    pub fn new(layout: &Layout, settings: Settings, primary: Option<Address>) -> Self {
        Self {
            settings,
            saves_data: layout.saves_data,
            has_config_file: layout.has_config_file,
            first_primary: primary.clone(),
            configured_primary: primary,
            is_bypassed: false,
            is_alone: false,
            has_journal: false,
            journal: None,
            issuer: Issuer::default(),
            record: Disk::holding(Record::default()),
            snapshot: None,
            process: None,
        }
    }

    pub fn node(&self) -> Option<&Node> {
        self.process.as_ref().map(|process| &process.node)
    }

    pub fn data(&self) -> &[Write] {
        self.process.as_ref().map_or(&[], |process| &process.data)
    }

    /// Without the stream's PINGs.
    pub fn writes(&self) -> BTreeSet<Write> {
        self.data().iter().copied().filter(|write| *write != PING).collect()
    }

    /// The offset from which the data has been written or streamed, and not loaded.
    pub fn loaded_at(&self) -> u64 {
        self.process.as_ref().map_or(0, |process| process.loaded_at)
    }

    /// As far as replication goes.
    pub fn takes_writes(&self) -> bool {
        let service = self.node().map(Node::service);
        service.is_some_and(|service| service.writes == Writes::Allowed && !service.is_guarded)
    }

    /// Clients write to every node that lets them, whatever the sentinels say. `tag` is set in the
    /// write's number.
    pub fn take_write(&mut self, io: &mut Io, tag: Write) -> Option<Write> {
        let is_open = io.ledger.is_writing && !self.is_bypassed && self.takes_writes();
        let process = self.process.as_mut().filter(|_| is_open && io.rng.bool())?;
        io.ledger.last_write += 1;
        let write = io.ledger.last_write | tag;
        process.append(io, &[write]);
        process.has_written = true;
        self.issuer.grant(
            io.ledger.last_write,
            tag != 0,
            process.node.elected_in(),
            io.ledger.sabotage,
        );
        if self.is_alone {
            io.ledger.acknowledged.insert(write);
        } else if process.node.standing().min_replicas_to_ack > 0 {
            process.held.push_back((process.data.len() as u64, write));
        }
        Some(write)
    }

    /// On a primary, adds to the log what no client waits for.
    pub fn log(&mut self, io: &mut Io, writes: &[Write]) {
        if let Some(process) = self.process.as_mut().filter(|it| it.node.link().is_none()) {
            process.append(io, writes);
        }
    }

    /// Whether a primary's replicas have acknowledged this many writes.
    pub fn is_acknowledged(&self, len: u64) -> bool {
        self.node().is_some_and(|node| node.link().is_none() && node.acknowledged() >= len)
    }

    /// Whether it runs, and has caught up or been confirmed as the primary since it started.
    pub fn is_whole(&self) -> bool {
        self.node().is_some_and(|node| {
            let is_confirmed = node.link().is_some() || node.online_replicas().next().is_some();
            self.is_alone || node.standing().history_complete && is_confirmed
        })
    }

    pub fn start(&mut self, io: &mut Io) {
        if io.ledger.sabotage == Some(Sabotage::NoRestartGuard) {
            self.record = Disk::holding(Record::default());
        }
        let journal = self.journal.take().map(|data| (None, data));
        let has_whole_journal = journal.is_some();
        let (restored, data) = journal.or(self.snapshot.clone()).unzip();
        let (restored, data) = (restored.flatten(), data.unwrap_or_default());
        let (primary, record) = (self.configured_primary.clone(), self.record.read().clone());
        let (now, seed) = (io.now, io.rng.u64(..));
        let boot = Boot { now, seed, primary, record, restored, has_whole_journal };
        let node = Node::start(self.settings.clone(), boot);
        // As in the server, a clean stop is struck from the record before any client is served.
        if let Some(record) = node.unsaved() {
            self.record = Disk::holding(record);
        }
        let process = self.process.insert(Process {
            node,
            run_id: io.rng.u64(..),
            priority: self.settings.priority,
            loaded_at: data.len() as u64,
            data,
            has_written: false,
            held: VecDeque::new(),
            clients: BTreeMap::new(),
            upstream: None,
            acked: None,
            wants_rewrite: false,
        });
        process.node.note_saved(self.record.read().clone());
    }

    /// Gives the node an input from within its own process.
    pub fn steer(&mut self, io: &mut Io, input: impl FnOnce(&mut Node)) {
        let Some(process) = &mut self.process else { return };
        process.observe(io);
        input(&mut process.node);
        process.perform(io);
    }

    pub fn stop(&mut self, io: &mut Io, how: Stop) {
        self.record.crash(io.rng);
        self.issuer.end_term();
        if how == Stop::Shutdown || self.is_alone {
            self.save();
        }
        match (how, self.process.take()) {
            (Stop::Shutdown, Some(Process { mut node, .. })) => {
                node.stop(self.saves_data);
                if let Some(record) = node.unsaved() {
                    self.record = Disk::holding(record);
                }
            }
            (Stop::Kill, Some(process)) if self.has_journal => self.journal = Some(process.data),
            (Stop::DiskLoss, _) => {
                (self.record, self.snapshot) = (Disk::holding(Record::default()), None);
                self.configured_primary = self.first_primary.clone();
            }
            _ => {}
        }
    }

    fn save(&mut self) {
        if let Some(process) = self.process.as_ref().filter(|_| self.saves_data || self.is_alone) {
            let restored = process.node.restorable();
            self.snapshot =
                (restored.is_some() || self.is_alone).then(|| (restored, process.data.clone()));
        }
    }

    pub fn handle(&mut self, io: &mut Io, socket: Socket, event: Event<Message>) {
        let Some(process) = &mut self.process else { return };
        process.observe(io);
        match process.upstream {
            Some((upstream, link)) if upstream == socket => {
                process.hear_primary(io, socket, link, event)
            }
            _ => process.hear_client(io, socket, event),
        }
        process.perform(io);
    }

    pub fn step(&mut self, io: &mut Io) {
        let Some(process) = &mut self.process else { return };
        process.observe(io);
        if process.node.link().is_some() {
            self.issuer.end_term();
        }
        if self.record.completed(io.true_time).is_some() {
            process.node.note_saved(self.record.read().clone());
        }
        if io.is_time_for(TICK) {
            process.node.tick();
            if let Some(epoch) = process.node.unjournaled_epoch().filter(|_| self.has_journal) {
                process.node.note_journaled(epoch);
            }
            self.take_write(io, 0);
        }
        let Some(process) = &mut self.process else { return };
        if io.is_time_for(Duration::from_secs(1)) {
            process.acked = None;
        }
        if !self.record.is_busy() {
            match process.node.unsaved() {
                Some(record) => self.record.write(record, (), io.true_time, io.rng),
                None => process.answer_orders(io),
            }
        }
        process.perform(io);
        if std::mem::take(&mut process.wants_rewrite) && self.has_config_file {
            self.configured_primary = process.node.link().map(|link| link.primary.clone());
        }
        if io.is_time_for(SAVE_PERIOD) {
            self.save();
        }
    }
}

impl Process {
    fn observe(&mut self, io: &Io) {
        self.node.observe(io.now, self.data.len() as u64);
    }

    fn append(&mut self, io: &mut Io, writes: &[Write]) {
        self.data.extend(writes);
        self.observe(io);
        for replica in self.node.replicas().keys() {
            io.send(Socket(*replica), Message::Stream(writes.to_vec()));
        }
    }

    fn hear_primary(&mut self, io: &mut Io, socket: Socket, link: LinkId, event: Event<Message>) {
        let step = match event {
            Event::Connected => self.node.connected(link, !self.data.is_empty()),
            Event::Refused => return self.node.link_ended(link, LinkEnd::Refused),
            Event::Closed => return self.node.link_ended(link, LinkEnd::Closed),
            Event::Message(Message::Reply(Value::Simple(line))) => {
                self.node.handle_reply(link, &[b"+", &line[..]].concat())
            }
            Event::Message(Message::Reply(Value::Error(line))) => {
                self.node.handle_reply(link, &[b"-", &line[..]].concat())
            }
            Event::Message(Message::Snapshot(data)) => {
                if let Some(offset) = self.node.snapshot_loaded(link) {
                    (self.data, self.loaded_at) = (data, offset);
                    self.observe(io);
                }
                return;
            }
            Event::Message(Message::Stream(writes)) if self.node.is_current(link) => {
                self.node.heard_from_primary(link);
                return self.append(io, &writes);
            }
            _ => return,
        };
        if let Step::Ask(requests) = step {
            requests.into_iter().for_each(|request| io.send(socket, Message::Command(request)));
        }
    }

    fn perform(&mut self, io: &mut Io) {
        for action in self.node.take_actions() {
            match action {
                Action::Dial { link, primary } => {
                    let to = primary.host.parse().ok().and_then(|ip| io.network.host_at(ip));
                    let socket = io.network.connect(io.host, to.expect("only hosts are named"));
                    (self.upstream, self.acked) = (Some((socket, link)), None);
                }
                Action::HangUp(link) => {
                    let upstream = self.upstream.take_if(|(_, current)| *current == link);
                    upstream.into_iter().for_each(|(socket, _)| io.close(socket));
                }
                Action::Drop(replica) => self.close_client(io, Socket(replica), false),
                Action::Ping => self.append(io, &[PING]),
                Action::Report(text) => io.trace(text),
            }
        }
        if let Some((socket, link)) = self.upstream
            && let Some(offset) = self.node.acknowledgement(link)
            && self.acked.replace(offset) != Some(offset)
        {
            io.send(socket, Message::Ack(offset));
        }
        if self.node.service().is_replica {
            self.held.clear();
        }
        while let Some((_, write)) =
            self.held.pop_front_if(|(end, _)| *end <= self.node.acknowledged())
        {
            io.ledger.acknowledged.insert(write);
        }
    }
}
