//! A replica's connection to its primary. Its reads give up as soon as the node ends the link.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use net::{Dialer, Outbound};
use topology::Address;
use topology::replication::{LinkEnd, LinkId, Request};

use crate::handlers::config::without_code;
use crate::shared::{Gates, Shared};

/// How long a read waits before it looks whether the link is still wanted.
const POLL: Duration = Duration::from_millis(50);
const IO_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE: Duration = Duration::from_secs(1);

pub struct Wire<'a> {
    pub shared: &'a Arc<Shared>,
    pub link: LinkId,
    stream: Outbound,
    /// Why reading failed, for callers that get the failure through a parser.
    pub end: Option<LinkEnd>,
    sent_at: Instant,
}

impl<'a> Wire<'a> {
    pub fn dial(shared: &'a Arc<Shared>, link: LinkId, primary: &Address) -> Result<Self, LinkEnd> {
        let (config, primary, (report, outcome)) =
            (shared.keyspace.config(), primary.clone(), mpsc::channel());
        let source = config.bind_source_addr.as_ref().map(|source| source.parse()).transpose();
        let source =
            source.map_err(|_| LinkEnd::Failed("bind-source-addr is not an IP address".into()))?;
        let tls = config.tls_replication.then(|| crate::tls::connector(&config)).transpose();
        let dialer = Dialer {
            timeout: IO_TIMEOUT,
            source,
            tls: tls.map_err(|error| LinkEnd::Failed(error.to_string()))?,
        };
        // Nothing interrupts a name lookup, so it runs on a thread that nobody waits for.
        let dial = move || _ = report.send(dialer.dial(&primary.host, primary.port));
        std::thread::Builder::new().name("dialer".into()).spawn(dial).map_err(ending)?;
        let stream = loop {
            check(shared, link)?;
            if let Ok(outcome) = outcome.recv_timeout(POLL) {
                break outcome.map_err(ending)?;
            }
        };
        stream.socket().set_read_timeout(Some(POLL)).map_err(ending)?;
        Ok(Self { shared, link, stream, end: None, sent_at: Instant::now() })
    }

    /// The primary's address, and this end's.
    pub fn addresses(&self) -> Result<[net::Address; 2], LinkEnd> {
        let socket = self.stream.socket();
        Ok([socket.peer_addr().map_err(ending)?, socket.local_addr().map_err(ending)?]
            .map(net::Address::Tcp))
    }

    /// Waits briefly for bytes, and returns how many came.
    pub fn receive(&mut self, buffer: &mut [u8]) -> Result<usize, LinkEnd> {
        check(self.shared, self.link)?;
        match self.stream.read(buffer) {
            Ok(0) => Err(LinkEnd::Closed),
            Ok(len) => {
                self.shared.replication.stats.input_bytes.fetch_add(len as u64, SeqCst);
                self.shared.observe().node.heard_from_primary(self.link);
                Ok(len)
            }
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                ) =>
            {
                Ok(0)
            }
            Err(error) => Err(ending(error)),
        }
    }

    pub fn send(&mut self, requests: &[Request]) -> Result<(), LinkEnd> {
        let mut bytes = Vec::new();
        requests.iter().for_each(|request| resp::write_request(&mut bytes, request));
        self.write(&bytes)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), LinkEnd> {
        self.sent_at = Instant::now();
        self.stream.write_all(bytes).and_then(|()| self.stream.flush()).map_err(ending)
    }

    pub fn has_been_quiet(&self) -> bool {
        self.sent_at.elapsed() >= KEEPALIVE
    }

    /// While a snapshot loads, keeps both ends from taking the other for dead.
    pub fn keep_alive(&mut self) -> Result<(), LinkEnd> {
        check(self.shared, self.link)?;
        if self.has_been_quiet() {
            self.shared.observe().node.heard_from_primary(self.link);
            // What has arrived can be loaded even if the primary has gone.
            _ = self.write(b"\n");
        }
        Ok(())
    }

    /// Keeps the reason, and gives an error for a parser to pass on.
    pub fn fail(&mut self, end: LinkEnd) -> io::Error {
        self.end = Some(end);
        ErrorKind::ConnectionAborted.into()
    }
}

/// Waits until there are bytes, or the link is over.
impl Read for Wire<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.receive(buffer) {
                Ok(0) => {}
                Ok(len) => return Ok(len),
                Err(end) => return Err(self.fail(end)),
            }
        }
    }
}

fn check(shared: &Shared, link: LinkId) -> Result<(), LinkEnd> {
    let is_wanted =
        shared.replication.is_current(link) && !shared.gates().contains(Gates::STOPPING);
    if is_wanted { Ok(()) } else { Err(LinkEnd::Failed("this server is stopping".into())) }
}

fn ending(error: io::Error) -> LinkEnd {
    use ErrorKind::*;
    match error.kind() {
        ConnectionRefused => LinkEnd::Refused,
        ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof | NotConnected => {
            LinkEnd::Closed
        }
        _ => LinkEnd::Failed(without_code(&error)),
    }
}
