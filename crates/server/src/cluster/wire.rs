//! The bus's thread: its sockets, and the packets on them.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use config::Config;
use foldhash::HashMap;
use net::{
    Close, ConnId, Dialer, Event, Listener, Outbound, Reactor, Stream, TlsAcceptor, TlsConnector,
    TlsError,
};
use resp::Output;
use topology::Address;
use topology::cluster::{Action, Body, Cluster, Codec, Dialect, LinkId, Packet, Publication};
use topology::replication::LinkEnd;

use crate::shared::{Gates, Shared};
use crate::{StartError, listen, tls};

const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
/// How often CLUSTER LINKS learns what is queued.
const SURVEY: Duration = Duration::from_millis(100);

pub enum Mail {
    Wake,
    Reconfigure,
    Publish(Publication),
    Dialed(LinkId, io::Result<Outbound>),
}

/// What CLUSTER INFO and CLUSTER LINKS show of the wire.
#[derive(Default)]
pub struct Traffic {
    /// By [`Body::kind`].
    pub sent: [u64; Body::KINDS.len()],
    pub received: [u64; Body::KINDS.len()],
    pub overflows: u64,
    /// For the links that have any.
    pub unsent: HashMap<LinkId, usize>,
}

/// What must work for the server to start.
pub struct Sockets {
    listeners: Vec<Listener>,
    tls: Option<(TlsAcceptor, TlsConnector)>,
}

impl Sockets {
    pub fn open(config: &Config, port: u16) -> Result<Self, StartError> {
        let tls = load_tls(config)
            .map_err(|error| StartError::Config(format!("tls-cluster: {error}")))?;
        Ok(Self { listeners: listen::bind_port(config, port)?, tls })
    }
}

fn load_tls(config: &Config) -> Result<Option<(TlsAcceptor, TlsConnector)>, TlsError> {
    config
        .tls_cluster
        .then(|| Ok((tls::mutual_acceptor(config)?, tls::connector(config)?)))
        .transpose()
}

struct Wire<'a> {
    shared: &'a Shared,
    config: Arc<Config>,
    reactor: Reactor,
    tls: Option<(TlsAcceptor, TlsConnector)>,
    /// Each connection's link, and the start of a packet that is not yet whole.
    conns: HashMap<ConnId, (LinkId, Vec<u8>)>,
    /// A link that is being dialed has no connection yet.
    links: HashMap<LinkId, Option<ConnId>>,
    /// Links that ended while the cluster was not locked.
    lost: Vec<LinkId>,
    surveyed_at: Instant,
}

pub fn run(shared: Arc<Shared>) {
    if let Err(error) = serve(&shared) {
        tracing::error!("Stopping, since the cluster bus has failed: {error}");
        shared.stop();
    }
}

fn serve(shared: &Shared) -> io::Result<()> {
    let bus = shared.bus();
    let Some(Sockets { listeners, tls }) = bus.sockets.lock().take() else { return Ok(()) };
    let mut reactor = Reactor::new(shared.backend, &bus.mailbox)?;
    listeners.into_iter().for_each(|listener| _ = reactor.listen(listener));
    let mut wire = Wire {
        shared,
        config: shared.keyspace.config(),
        reactor,
        tls,
        conns: HashMap::default(),
        links: HashMap::default(),
        lost: Vec::new(),
        surveyed_at: Instant::now(),
    };
    while !shared.gates().contains(Gates::STOPPING) {
        let wait = wire.take_inputs();
        shared.save_cluster(Cluster::must_save);
        let actions = bus.cluster.lock().take_actions();
        actions.into_iter().for_each(|action| wire.perform(action));
        wire.survey();
        wire.reactor.poll(Some(if wire.lost.is_empty() { wait } else { Duration::ZERO }))?;
    }
    Ok(())
}

impl Wire<'_> {
    fn codec(&self) -> Codec {
        Codec {
            is_tls: self.tls.is_some(),
            max_publication: self.config.proto_max_bulk_len.saturating_mul(2),
        }
    }

    /// Returns how long the cluster can wait for more.
    fn take_inputs(&mut self) -> Duration {
        let (bus, mut mail) = (self.shared.bus(), Vec::new());
        bus.mailbox.take(&mut mail);
        if mail.iter().any(|mail| matches!(mail, Mail::Reconfigure)) {
            self.reconfigure();
        }
        let cluster = &mut *self.shared.observe_cluster();
        for link in self.lost.drain(..) {
            cluster.link_ended(link, LinkEnd::Failed(String::new()));
        }
        for mail in mail {
            match mail {
                Mail::Publish(publication) => cluster.publish(publication),
                Mail::Dialed(link, outcome) => self.dialed(cluster, link, outcome),
                Mail::Wake | Mail::Reconfigure => {}
            }
        }
        while let Some(event) = self.reactor.next_event() {
            match event {
                Event::Accepted { stream, .. } => self.accept(cluster, stream),
                Event::Received { conn, data } => self.receive(cluster, conn, &data),
                Event::Eof { conn } | Event::Failed { conn } => {
                    let problem = self.reactor.tls_failure(conn).map(str::to_owned);
                    problem.iter().for_each(|problem| {
                        tracing::debug!("TLS failed on the cluster bus: {problem}")
                    });
                    self.end(cluster, conn, problem.map_or(LinkEnd::Closed, LinkEnd::Failed));
                }
                Event::Drained { .. } => {}
            }
        }
        let wait = cluster.tick();
        if bus.needs_keeper(cluster) {
            bus.wake.notify_one();
        }
        wait
    }

    fn reconfigure(&mut self) {
        self.config = self.shared.keyspace.config();
        match load_tls(&self.config) {
            Ok(tls) => {
                // The order of the ports in a packet goes by this, so no link may outlive a change.
                if tls.is_some() != self.tls.is_some() {
                    Vec::from_iter(self.links.keys().copied())
                        .into_iter()
                        .for_each(|link| self.lose(link));
                }
                self.tls = tls;
            }
            Err(error) => tracing::warn!("The cluster bus keeps its TLS settings: {error}"),
        }
    }

    fn accept(&mut self, cluster: &mut Cluster, stream: Stream) {
        // The bus asks for no password, and whoever joins by it can become this node's primary.
        if self.tls.is_none() && !stream.peer().is_local() && self.shared.is_protected(&self.config)
        {
            return tracing::debug!("Protected mode keeps {} off the cluster bus", stream.peer());
        }
        let (net::Address::Tcp(remote), net::Address::Tcp(local)) = (stream.peer(), stream.local())
        else {
            return;
        };
        let [remote, local] =
            [remote, local].map(|address| address.ip().to_canonical().to_string());
        // Without probes, the link of a peer that has vanished is closed only when it comes back.
        _ = stream.set_keepalive(self.config.tcp_keepalive);
        let conn = match &self.tls {
            Some((acceptor, _)) => self.reactor.adopt_tls(stream, acceptor),
            None => self.reactor.adopt(stream),
        };
        self.register(cluster.accepted(remote, local), conn);
    }

    fn register(&mut self, link: LinkId, conn: ConnId) {
        self.links.insert(link, Some(conn));
        self.conns.insert(conn, (link, Vec::new()));
    }

    /// Looking up a name blocks, so each dial has a short-lived thread.
    fn dial(&mut self, link: LinkId, address: Address) {
        let source = self.config.bind_source_addr.as_ref().and_then(|source| source.parse().ok());
        let dialer = Dialer {
            timeout: DIAL_TIMEOUT,
            source,
            tls: self.tls.as_ref().map(|(_, connector)| connector.clone()),
        };
        let mailbox = self.shared.bus().mailbox.clone();
        let dial =
            move || mailbox.post(Mail::Dialed(link, dialer.dial(&address.host, address.port)));
        match std::thread::Builder::new().name("bus-dial".into()).stack_size(256 << 10).spawn(dial)
        {
            Ok(_) => _ = self.links.insert(link, None),
            Err(_) => self.lost.push(link),
        }
    }

    fn dialed(&mut self, cluster: &mut Cluster, link: LinkId, outcome: io::Result<Outbound>) {
        if self.links.remove(&link).is_none() {
            return;
        }
        match outcome.and_then(|outbound| self.reactor.adopt_outbound(outbound)) {
            Ok(conn) => {
                self.register(link, conn);
                cluster.connected(link);
            }
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
                cluster.link_ended(link, LinkEnd::Refused)
            }
            Err(error) => {
                tracing::debug!("Cannot reach a node's bus: {error}");
                cluster.link_ended(link, LinkEnd::Failed(error.to_string()));
            }
        }
    }

    fn receive(&mut self, cluster: &mut Cluster, conn: ConnId, data: &[u8]) {
        let (codec, mut used) = (self.codec(), 0);
        let Some((link, input)) = self.conns.get_mut(&conn) else { return };
        input.extend_from_slice(data);
        loop {
            match codec.decode(&input[used..]) {
                Ok(Some((packet, len))) => {
                    count(&mut self.shared.bus().traffic.lock().received, &packet);
                    cluster.receive(*link, packet);
                    used += len;
                }
                Ok(None) if used == 0 => return,
                // A new buffer, so that a long message does not leave a large one behind.
                Ok(None) => return *input = input[used..].to_vec(),
                Err(problem) => {
                    tracing::debug!("Closing a link of the cluster bus, since {problem}");
                    return self.end(cluster, conn, LinkEnd::Failed(problem.to_string()));
                }
            }
        }
    }

    fn end(&mut self, cluster: &mut Cluster, conn: ConnId, end: LinkEnd) {
        if let Some(&(link, _)) = self.conns.get(&conn) {
            self.close(link);
            cluster.link_ended(link, end);
        }
    }

    fn close(&mut self, link: LinkId) {
        if let Some(conn) = self.links.remove(&link).flatten() {
            self.conns.remove(&conn);
            self.reactor.close(conn, Close::Now);
        }
    }

    fn lose(&mut self, link: LinkId) {
        self.close(link);
        self.lost.push(link);
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Dial(link, address) => self.dial(link, address),
            Action::Send(link, packet, dialect) => self.send(link, &packet, dialect),
            Action::Close(link) => self.close(link),
            Action::Deliver(Publication { is_sharded: false, channel, payload }) => {
                _ = self.shared.publish(&channel, &payload)
            }
            Action::Deliver(Publication { channel, payload, .. }) => {
                _ = self.shared.publish_to_shard(&channel, &payload)
            }
            Action::Report(text) => tracing::info!("{text}"),
        }
    }

    fn send(&mut self, link: LinkId, packet: &Packet, dialect: Dialect) {
        let Some(&Some(conn)) = self.links.get(&link) else { return };
        let (traffic, limit) = (&self.shared.bus().traffic, self.config.cluster_link_sendbuf_limit);
        if limit > 0 && self.reactor.unsent(conn) as u64 > limit {
            tracing::warn!(
                "Closing a link of the cluster bus that has passed cluster-link-sendbuf-limit"
            );
            traffic.lock().overflows += 1;
            return self.lose(link);
        }
        let mut bytes = Vec::new();
        self.codec().encode(packet, dialect, &mut bytes);
        self.reactor.send(conn, &mut Output::from(bytes));
        count(&mut traffic.lock().sent, packet);
    }

    fn survey(&mut self) {
        if self.surveyed_at.elapsed() >= SURVEY {
            self.surveyed_at = Instant::now();
            let unsent =
                self.conns.iter().map(|(conn, (link, _))| (*link, self.reactor.unsent(*conn)));
            self.shared.bus().traffic.lock().unsent =
                unsent.filter(|(_, bytes)| *bytes > 0).collect();
        }
    }
}

fn count(counts: &mut [u64], packet: &Packet) {
    if let Some(count) = counts.get_mut(usize::from(packet.body.kind())) {
        *count += 1;
    }
}
