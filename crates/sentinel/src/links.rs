//! The connections that a sentinel opens, to data nodes and to other sentinels.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use config::Config;
use health::Latencies;
use net::{Close, ConnId, Dialer, Outbound};
use resp::{DecodeError, Output, Value};
use server::StartError;
use topology::sentinel::{LinkEnd, LinkId};

use crate::driver::{Driver, Mail};

const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
/// INFO, the longest reply that is asked for, is a few kilobytes.
const MAX_REPLY_BYTES: usize = 1 << 20;

pub struct Links {
    dialer: Dialer,
    dialing: HashSet<LinkId>,
    conns: HashMap<LinkId, ConnId>,
    open: HashMap<ConnId, OpenLink>,
    pub round_trips: Latencies,
}

struct OpenLink {
    link: LinkId,
    /// What it has received of its next reply.
    input: Vec<u8>,
    /// When each unanswered request was sent. A subscription's messages find none here.
    sent_at: VecDeque<Instant>,
}

impl Links {
    pub fn new(config: &Config) -> Result<Self, StartError> {
        let source = config.bind_source_addr.as_deref().map(str::parse).transpose();
        let source = source
            .map_err(|_| StartError::Config("bind-source-addr is not an IP address".into()))?;
        let tls = config.tls_replication.then(|| server::role::tls_connector(config)).transpose();
        let tls = tls.map_err(|error| StartError::Config(error.to_string()))?;
        let dialer = Dialer { timeout: DIAL_TIMEOUT, source, tls };
        let (dialing, conns, open, round_trips) = Default::default();
        Ok(Self { dialer, dialing, conns, open, round_trips })
    }

    pub fn owns(&self, conn: ConnId) -> bool {
        self.open.contains_key(&conn)
    }
}

/// Blocks. IPv4 is preferred, so that every sentinel picks the same address of a name.
pub fn look_up(host: &str) -> Option<IpAddr> {
    let all = (host, 0).to_socket_addrs().ok()?;
    all.map(|address| address.ip()).min()
}

impl Driver {
    fn in_background(&self, work: impl FnOnce() -> Mail + Send + 'static) -> io::Result<()> {
        let mailbox = self.mailbox.clone();
        thread::Builder::new().name("dialer".into()).spawn(move || mailbox.post(work())).map(drop)
    }

    pub fn resolve(&mut self, host: String) {
        let name = host.clone();
        if self.in_background(move || Mail::Resolved(look_up(&name), name)).is_err() {
            self.sentinel.handle_resolved(&host, None);
        }
    }

    pub fn dial(&mut self, link: LinkId, address: SocketAddr) {
        let dialer = self.links.dialer.clone();
        self.links.dialing.insert(link);
        let dial = move || {
            Mail::Dialed(link, address, dialer.dial(&address.ip().to_string(), address.port()))
        };
        if let Err(error) = self.in_background(dial) {
            self.dialed(link, address, Err(error));
        }
    }

    pub fn dialed(&mut self, link: LinkId, address: SocketAddr, outcome: io::Result<Outbound>) {
        if !self.links.dialing.remove(&link) {
            return;
        }
        let adopt = |outbound: Outbound| {
            Ok((outbound.socket().local_addr()?.ip(), self.reactor.adopt_outbound(outbound)?))
        };
        match outcome.and_then(adopt) {
            Ok((local_ip, conn)) => {
                self.links.conns.insert(link, conn);
                let open = OpenLink { link, input: Vec::new(), sent_at: VecDeque::new() };
                self.links.open.insert(conn, open);
                self.sentinel.handle_connected(link, local_ip);
            }
            Err(error) => {
                let end = match error.kind() {
                    ErrorKind::ConnectionRefused => LinkEnd::Refused,
                    // A dying process may still accept.
                    ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof => LinkEnd::ClosedByPeer,
                    _ => {
                        self.complain(format!("Cannot connect to {address}: {error}"));
                        LinkEnd::Failed
                    }
                };
                self.sentinel.handle_link_end(link, end);
            }
        }
    }

    pub fn send_command(&mut self, link: LinkId, command: &[Vec<u8>]) {
        if let Some(&conn) = self.links.conns.get(&link)
            && let Some(open) = self.links.open.get_mut(&conn)
        {
            open.sent_at.push_back(Instant::now());
            let mut bytes = Vec::new();
            resp::write_request(&mut bytes, command);
            self.reactor.send(conn, &mut Output::from(bytes));
        }
    }

    pub fn close_link(&mut self, link: LinkId) {
        self.links.dialing.remove(&link);
        if let Some(conn) = self.links.conns.remove(&link) {
            self.links.open.remove(&conn);
            self.reactor.close(conn, Close::Now);
        }
    }

    pub fn end_link(&mut self, conn: ConnId, end: LinkEnd) {
        if let Some(&OpenLink { link, .. }) = self.links.open.get(&conn) {
            if let Some(reason) = self.reactor.tls_failure(conn) {
                self.complain(format!("TLS failed on an outgoing link: {reason}"));
            }
            self.close_link(link);
            self.sentinel.handle_link_end(link, end);
        }
    }

    pub fn read_replies(&mut self, conn: ConnId, data: &[u8]) {
        let Some(OpenLink { link, input, sent_at }) = self.links.open.get_mut(&conn) else {
            return;
        };
        input.extend_from_slice(data);
        let mut used = 0;
        loop {
            match Value::decode(&input[used..]) {
                Ok((reply, len)) => {
                    if let Some(sent_at) = sent_at.pop_front() {
                        self.links.round_trips.record(sent_at.elapsed());
                    }
                    self.sentinel.handle_reply(*link, &reply);
                    used += len;
                }
                Err(DecodeError::Incomplete) if input.len() - used <= MAX_REPLY_BYTES => {
                    return drop(input.drain(..used));
                }
                Err(_) => return self.end_link(conn, LinkEnd::Failed),
            }
        }
    }
}
