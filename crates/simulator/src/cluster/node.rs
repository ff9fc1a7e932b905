//! The simulated driver of a cluster node: the bus, steering a data node of the sentinels' world.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use topology::Moment;
use topology::cluster::{
    Action, Body, Cluster, Codec, DataState, Duty, Header, LinkId, Packet, Revision, Settings,
};
use topology::protocol::Epoch;
use topology::replication::LinkEnd;

use crate::migration::{Mover, Station};
use crate::sentinel::Message;
use crate::sentinel::data::DataNode;
use crate::{Disk, Event, Host, HostId, Io, Ledger, Sabotage, Socket, Stop};

/// How often changes that gossip could restore are saved.
const LAZY_SAVE: Duration = Duration::from_secs(5);

pub struct Node {
    pub data: DataNode,
    pub(crate) mover: Mover,
    settings: Settings,
    file: Disk<String, Revision>,
    process: Option<Process>,
    /// Every first slot of a range that it has served, with the config epoch.
    pub reigns: BTreeSet<(u16, Epoch)>,
    /// The bytes that it has sent on the bus, while they are counted.
    pub bytes_sent: Option<usize>,
}

struct Process {
    cluster: Cluster,
    links: BTreeMap<Socket, LinkId>,
    sockets: BTreeMap<LinkId, Socket>,
    /// Accepted, and yet to show whether they are for the bus.
    callers: BTreeMap<Socket, HostId>,
    /// By the true time.
    observed_at: Moment,
    due_at: Moment,
    paused_until: Moment,
    serves: bool,
    reign: Option<(Epoch, usize)>,
    last_header: Option<Header>,
}

impl Node {
    pub fn new(data: DataNode, settings: Settings, file: String) -> Self {
        Self {
            data,
            mover: Mover::default(),
            settings,
            file: Disk::holding(file),
            process: None,
            reigns: BTreeSet::new(),
            bytes_sent: None,
        }
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        self.process.as_ref().map(|process| &process.cluster)
    }

    /// Whether clients are routed to it, and it takes their writes.
    pub fn takes_writes(&self) -> bool {
        !self.data.is_bypassed && self.data.takes_writes()
    }

    /// An operator's command.
    pub fn command<R>(
        &mut self,
        io: &mut Io<Self>,
        input: impl FnOnce(&mut Cluster) -> R,
    ) -> Option<R> {
        let process = self.process.as_mut()?;
        process.observe(io, &self.data);
        process.due_at = io.true_time;
        Some(input(&mut process.cluster))
    }

    /// Nothing unless slots move in this world.
    fn with_mover(&mut self, io: &mut Io<Self>, act: fn(&mut Mover, &mut Station)) {
        let Some(process) = self.process.as_mut().filter(|_| io.ledger.moves.is_on) else { return };
        process.observe(io, &self.data);
        let (cluster, is_paused) = (&mut process.cluster, io.true_time < process.paused_until);
        let revision = cluster.revision();
        act(&mut self.mover, &mut Station { io, cluster, data: &mut self.data, is_paused });
        if process.cluster.revision() != revision {
            process.due_at = io.true_time;
        }
    }

    fn do_duties(&mut self, io: &mut Io<Self>) {
        let Some(process) = &mut self.process else { return };
        for duty in process.cluster.take_duties() {
            process.due_at = io.true_time;
            match duty {
                Duty::Pause(span) => {
                    process.paused_until = io.true_time + span;
                    process.observe(io, &self.data);
                    process.cluster.note_paused();
                }
                Duty::Resume => process.paused_until = io.true_time,
                duty => self.data.steer(&mut io.lend(), |node| duty.apply(node)),
            }
        }
        let (cluster, myself) = (&process.cluster, process.cluster.myself());
        process.serves = cluster.is_up() && myself.is_voter();
        let reign = myself.is_voter().then(|| (myself.config_epoch, myself.slot_count()));
        if std::mem::replace(&mut process.reign, reign) != reign {
            self.data.issuer.cluster_epoch = Some(myself.config_epoch);
            self.data.issuer.end_term();
            let slots = cluster.slots_of(myself.id);
            self.reigns.extend(slots.ranges().map(|range| (*range.start(), myself.config_epoch)));
        }
    }
}

impl Host for Node {
    type Message = Message;
    type Ledger = Ledger;

    fn start(&mut self, io: &mut Io<Self>) {
        let cluster =
            Cluster::start(self.settings.clone(), io.now, io.rng.u64(..), self.file.read());
        let cluster = cluster.expect("a node reads the file that it wrote");
        (self.data.configured_primary, self.data.is_bypassed) = (cluster.primary_address(), true);
        self.data.start(&mut io.lend());
        self.mover.start(io);
        self.process = Some(Process {
            cluster,
            links: BTreeMap::new(),
            sockets: BTreeMap::new(),
            callers: BTreeMap::new(),
            observed_at: Moment::default(),
            due_at: io.true_time,
            paused_until: io.true_time,
            serves: false,
            reign: None,
            last_header: None,
        });
    }

    /// The loss of a disk takes the data, and leaves `nodes.conf`: without that it is another node.
    fn stop(&mut self, io: &mut Io<Self>, how: Stop) {
        self.file.crash(io.rng);
        self.data.stop(&mut io.lend(), how);
        self.mover.stop();
        (self.process, self.data.is_bypassed) = (None, true);
    }

    fn handle(&mut self, io: &mut Io<Self>, socket: Socket, event: Event<Message>) {
        let Some(process) = &mut self.process else { return };
        if process.observed_at != io.true_time {
            process.observe(io, &self.data);
        }
        if let Event::Accepted { from } = event {
            process.callers.insert(socket, from);
            return;
        }
        // The server stops at the first claim in the stream once it has won an election.
        let has_won = process.cluster.myself().primary.is_none();
        if has_won && io.ledger.moves.is_on && matches!(event, Event::Message(Message::Stream(_))) {
            return;
        }
        let caller = process.callers.remove(&socket);
        let Some(event) = self.mover.handle(socket, event) else { return };
        match (caller, &event) {
            (Some(from), Event::Message(Message::Bus(_))) => {
                let [remote, local] = [from, io.host].map(|host| io.network.ip(host).to_string());
                let link = process.cluster.accepted(remote, local);
                process.register(link, socket);
            }
            (Some(from), _) => self.data.handle(&mut io.lend(), socket, Event::Accepted { from }),
            (None, _) => {}
        }
        match process.links.get(&socket) {
            Some(&link) => process.hear(io, socket, link, event),
            None => self.data.handle(&mut io.lend(), socket, event),
        }
    }

    fn step(&mut self, io: &mut Io<Self>) {
        self.with_mover(io, Mover::replay);
        let Some(process) = &mut self.process else { return };
        self.data.is_bypassed = !process.serves || io.true_time < process.paused_until;
        self.data.step(&mut io.lend());
        let saved = self.file.completed(io.true_time);
        saved.into_iter().for_each(|revision| process.cluster.note_saved(revision));
        if saved.is_some() || process.due_at <= io.true_time {
            process.observe(io, &self.data);
            process.due_at = io.true_time + process.cluster.tick();
        }
        let cluster = &mut process.cluster;
        if let Some(revision) = cluster
            .unsaved()
            .filter(|_| !self.file.is_busy() && (cluster.must_save() || io.is_time_for(LAZY_SAVE)))
        {
            self.file.write(cluster.file_text(), revision, io.true_time, io.rng);
        }
        if !cluster.must_save() {
            for action in cluster.take_actions() {
                process.perform(io, action, &mut self.bytes_sent);
            }
            self.do_duties(io);
            self.with_mover(io, Mover::step);
        }
    }
}

impl Process {
    fn observe(&mut self, io: &Io<Node>, data: &DataNode) {
        self.observed_at = io.true_time;
        self.cluster.observe(io.now, data.node().map(DataState::of).unwrap_or_default());
    }

    fn register(&mut self, link: LinkId, socket: Socket) {
        self.links.insert(socket, link);
        self.sockets.insert(link, socket);
    }

    fn forget(&mut self, link: LinkId) -> Option<Socket> {
        self.sockets.remove(&link).inspect(|socket| _ = self.links.remove(socket))
    }

    fn hear(&mut self, io: &mut Io<Node>, socket: Socket, link: LinkId, event: Event<Message>) {
        self.due_at = io.true_time;
        match event {
            Event::Connected => self.cluster.connected(link),
            Event::Message(Message::Bus(packet)) => {
                if packet.body == Body::VoteRequest
                    && let Some(header) = self.last_header.clone()
                {
                    let header = Header { current_epoch: packet.header.current_epoch, ..header };
                    io.send(socket, Message::Bus(Box::new(Packet { header, body: Body::Vote })));
                }
                self.cluster.receive(link, *packet);
            }
            Event::Refused | Event::Closed => {
                self.forget(link);
                self.cluster.link_ended(
                    link,
                    if matches!(event, Event::Closed) { LinkEnd::Closed } else { LinkEnd::Refused },
                );
            }
            Event::Accepted { .. } | Event::Message(_) => {}
        }
    }

    fn perform(&mut self, io: &mut Io<Node>, action: Action, bytes_sent: &mut Option<usize>) {
        match action {
            Action::Dial(link, address) => {
                let host = address.host.parse().ok().and_then(|ip| io.network.host_at(ip));
                self.register(
                    link,
                    io.network.connect(io.host, host.expect("only hosts are named")),
                );
            }
            Action::Send(link, packet, dialect) => {
                if let Some(total) = bytes_sent {
                    let mut bytes = Vec::new();
                    Codec { is_tls: false, max_publication: 0 }
                        .encode(&packet, dialect, &mut bytes);
                    *total += bytes.len();
                }
                // The header is kept only to forge votes with.
                if io.ledger.sabotage == Some(Sabotage::VoteForAll) {
                    self.last_header = Some(packet.header.clone());
                }
                if let Some(socket) = self.sockets.get(&link) {
                    io.send(*socket, Message::Bus(packet));
                }
            }
            Action::Close(link) => {
                self.forget(link).into_iter().for_each(|socket| io.close(socket))
            }
            Action::Deliver(_) => {}
            Action::Report(text) => io.trace(text),
        }
    }
}
