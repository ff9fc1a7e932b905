//! One server behind the proxy: how to reach it, whether it is up, and its counts.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use anyhow::Result;
use health::Latencies;
use net::{Dialer, Outbound, Stream, TlsConnector};
use parking_lot::Mutex;
use resp::Protocol;

use crate::settings::{Access, Endpoint};

const LONGEST_DIAL: Duration = Duration::from_secs(5);

pub struct Node {
    /// A small number that no other node ever has.
    pub id: usize,
    pub address: Endpoint,
    pub reach: Arc<Reach>,
    /// Set by any thread that sees it fail or redirect, to have it checked soon.
    pub is_suspect: AtomicBool,
    /// Set once no back end has it.
    pub is_retired: AtomicBool,
    is_down: AtomicBool,
    outage: Mutex<Option<Outage>>,
    pub counts: NodeCounts,
}

#[derive(Clone)]
pub struct Outage {
    pub since: Instant,
    pub reason: String,
}

#[derive(Default)]
#[repr(align(64))]
pub struct NodeCounts {
    pub requests: AtomicU64,
    /// Requests that a failed connection left without a reply.
    pub failures: AtomicU64,
    pub timeouts: AtomicU64,
    /// The round trip of the latest health check.
    pub ping_micros: AtomicU64,
    /// Of one request at a time on each shared link.
    pub latencies: Latencies,
}

/// What the nodes of one back end have in common.
pub struct Reach {
    pub access: Access,
    /// Whether another node may serve what one of them could not.
    pub fails_over: bool,
    /// Whether connections ask a cluster's replicas to serve reads.
    pub sends_readonly: bool,
    tls: Mutex<Option<TlsConnector>>,
}

/// The state of a connection that requests depend on, and so must share.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Lane {
    pub database: u32,
    pub protocol: Protocol,
}

impl Lane {
    pub const RESP3: Self = Self { database: 0, protocol: Protocol::Resp3 };
}

pub enum Dialed {
    Tcp(Outbound),
    Unix(Stream),
}

impl Reach {
    pub fn new(access: Access, fails_over: bool, sends_readonly: bool) -> Result<Arc<Self>> {
        let reach = Self { access, fails_over, sends_readonly, tls: Mutex::default() };
        reach.load_certificates()?;
        Ok(Arc::new(reach))
    }

    /// For new connections.
    pub fn load_certificates(&self) -> Result<()> {
        let tls = self.access.tls.as_ref().map(TlsConnector::for_client).transpose()?;
        *self.tls.lock() = tls;
        Ok(())
    }
}

impl Node {
    pub fn new(address: Endpoint, reach: Arc<Reach>) -> Arc<Self> {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            address,
            reach,
            is_suspect: AtomicBool::new(false),
            is_retired: AtomicBool::new(false),
            is_down: AtomicBool::new(false),
            outage: Mutex::default(),
            counts: NodeCounts::default(),
        })
    }

    pub fn is_up(&self) -> bool {
        !self.is_down.load(Relaxed)
    }

    pub fn outage(&self) -> Option<Outage> {
        self.is_down.load(Relaxed).then(|| self.outage.lock().clone()).flatten()
    }

    pub fn set_outage(&self, outage: Option<Outage>) {
        let mut current = self.outage.lock();
        self.is_down.store(outage.is_some(), Relaxed);
        *current = outage;
    }

    pub fn suspect(&self) {
        self.is_suspect.store(true, Relaxed);
    }

    /// Blocks.
    pub fn dial(&self) -> io::Result<Dialed> {
        match &self.address {
            Endpoint::Unix(path) => Stream::connect_unix(path).map(Dialed::Unix),
            Endpoint::Tcp { host, port } => {
                let timeout = self.reach.access.timeout.unwrap_or(LONGEST_DIAL).min(LONGEST_DIAL);
                let dialer = Dialer { timeout, source: None, tls: self.reach.tls.lock().clone() };
                dialer.dial(host, *port).map(Dialed::Tcp)
            }
        }
    }

    /// The server's own number for a client's database.
    pub fn database(&self, lane: Lane) -> u32 {
        lane.database.saturating_add(self.reach.access.database)
    }

    /// The requests that prepare a new connection.
    pub fn greeting(&self, lane: Lane) -> Vec<Vec<String>> {
        let (login, mut requests) = (&self.reach.access.login, Vec::new());
        if login.password.is_some() {
            let words = login.user.iter().chain(&login.password).cloned();
            requests.push(["AUTH".into()].into_iter().chain(words).collect());
        }
        requests.extend(self.lane_change(None, lane));
        if self.reach.sends_readonly {
            requests.push(vec!["READONLY".into()]);
        }
        requests
    }

    /// The requests that put a connection, which is new if it has no lane, in lane `to`.
    pub fn lane_change(&self, from: Option<Lane>, to: Lane) -> Vec<Vec<String>> {
        let mut requests = Vec::new();
        if to.protocol != from.unwrap_or_default().protocol {
            requests.push(vec!["HELLO".into(), (to.protocol as u8).to_string()]);
        }
        if self.database(to) != from.map_or(0, |from| self.database(from)) {
            requests.push(vec!["SELECT".into(), self.database(to).to_string()]);
        }
        requests
    }
}
