//! MIGRATE's connections, which are kept for a while since resharding sends many in a row.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::time::Duration;

use config::Config;
use net::{Dialer, Outbound};
use parking_lot::Mutex;

const MAX_IDLE_LINKS: usize = 64;
const MAX_IDLE_MS: i64 = 10_000;
const MAX_REPLY_BYTES: u64 = 128 << 10;

/// A link stays logged in, so it serves only a command that brings the same credentials.
#[derive(Clone, PartialEq, Eq)]
pub struct Target {
    host: String,
    port: u16,
    credentials: Vec<Vec<u8>>,
}

impl Target {
    /// Another node of the cluster, to which this one logs in as a replica would.
    pub fn of_node(contact: &topology::cluster::Contact, config: &Config) -> Self {
        let password = config.masterauth.as_deref().or(config.requirepass.as_deref());
        let user =
            config.masteruser.as_ref().filter(|_| password.is_some()).map(AsRef::<[u8]>::as_ref);
        let credentials = Vec::from_iter(user.into_iter().chain(password));
        let port = contact.node_port(config.tls_cluster).to_string();
        Self::new(contact.ip.as_bytes(), port.as_bytes(), &credentials)
    }

    /// A port that is no port counts as zero, where nothing listens.
    pub fn new(host: &[u8], port: &[u8], credentials: &[&[u8]]) -> Self {
        Self {
            host: String::from_utf8_lossy(host).into_owned(),
            port: resp::parse_i64(port).and_then(|port| port.try_into().ok()).unwrap_or(0),
            credentials: credentials.iter().map(|word| word.to_vec()).collect(),
        }
    }

    pub fn auth_request(&self) -> Option<Vec<&[u8]>> {
        let words = [&b"AUTH"[..]].into_iter().chain(self.credentials.iter().map(Vec::as_slice));
        (!self.credentials.is_empty()).then(|| words.collect())
    }

    pub fn connect(&self, timeout: Duration, config: &Config) -> io::Result<Link> {
        let tls = config.tls_cluster.then(|| crate::tls::connector(config)).transpose();
        let source = config.bind_source_addr.as_ref().and_then(|source| source.parse().ok());
        let dialer = Dialer { timeout, source, tls: tls.map_err(io::Error::other)? };
        Ok(Link(BufReader::new(dialer.dial(&self.host, self.port)?)))
    }
}

pub struct Link(BufReader<Outbound>);

impl Link {
    /// The longest that the target may leave a read or a write waiting.
    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.0.get_ref().socket().set_read_timeout(Some(timeout))?;
        self.0.get_ref().socket().set_write_timeout(Some(timeout))
    }

    /// Sends `bytes`, and empties them.
    pub fn send(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)?;
        bytes.clear();
        self.0.get_mut().flush()
    }

    /// Reads one reply, and gives its text. Only a status counts as success, so
    /// that no key is deleted on the word of something that is not a Redis.
    pub fn read_status(&mut self) -> io::Result<Result<Vec<u8>, Vec<u8>>> {
        let mut line = Vec::new();
        self.0.by_ref().take(MAX_REPLY_BYTES).read_until(b'\n', &mut line)?;
        match line.strip_suffix(b"\r\n") {
            Some([b'+', text @ ..]) => Ok(Ok(text.to_vec())),
            Some([b'-', text @ ..]) => Ok(Err(text.to_vec())),
            None if line.is_empty() => Err(ErrorKind::UnexpectedEof.into()),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    }
}

pub fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock)
}

/// The idle links, from the one that has lain longest.
#[derive(Default)]
pub struct Links(Mutex<Vec<Idle>>);

struct Idle {
    target: Target,
    link: Link,
    since: i64,
}

impl Links {
    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub fn close_unused(&self, now: i64) {
        self.0.lock().retain(|idle| now - idle.since <= MAX_IDLE_MS);
    }

    pub fn take(&self, target: &Target) -> Option<Link> {
        let mut all = self.0.lock();
        let at = all.iter().rposition(|idle| idle.target == *target)?;
        Some(all.remove(at).link)
    }

    pub fn keep(&self, target: Target, link: Link, now: i64) {
        let mut all = self.0.lock();
        if all.len() == MAX_IDLE_LINKS {
            all.remove(0);
        }
        all.push(Idle { target, link, since: now });
    }
}
