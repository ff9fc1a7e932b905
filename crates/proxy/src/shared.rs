//! What the proxy's threads have in common, and the mail between them.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use acl::{Log, Users};
use net::{Address, Backend, Mailbox, Stream, TlsAcceptor};
use parking_lot::{Mutex, RwLock};

use crate::control::{Order, Receipt};
use crate::hot_keys::HotKeys;
use crate::monitors::Monitors;
use crate::node::{Dialed, Lane};
use crate::routing::Site;
use crate::worker::{ClientKey, LinkKey};

/// By their numbers, which are never reused. A front end that a reload removed leaves a gap.
pub type Sites = Vec<Option<Arc<Site>>>;

pub struct Shared {
    pub workers: Vec<Arc<Mailbox<Mail>>>,
    pub control: Arc<Mailbox<Mail>>,
    pub io_backend: Backend,
    pub started: Instant,
    /// Tells this process from other proxies, and from itself before a restart.
    pub run_id: String,
    pub sites: RwLock<Sites>,
    pub clients: Mutex<BTreeMap<u64, Arc<Profile>>>,
    pub counts: Counts,
    /// Until when the routing table can be trusted, in milliseconds since `started`.
    trusted_until_ms: AtomicU64,
}

#[derive(Default)]
pub struct Counts {
    pub connections: AtomicU64,
    pub rejected_connections: AtomicU64,
    pub commands: AtomicU64,
    pub input_bytes: AtomicU64,
    pub output_bytes: AtomicU64,
    pub redirections: AtomicU64,
    pub cache_hits: AtomicU64,
    pub mirrored: AtomicU64,
    pub mirror_drops: AtomicU64,
    pub moved_keys: AtomicU64,
}

/// The part of a front end that outlives reloads.
#[derive(Default)]
pub struct Accounts {
    pub users: RwLock<Users>,
    pub refusals: Mutex<Log>,
    pub client_count: AtomicUsize,
    pub hot_keys: Mutex<HotKeys>,
    pub monitors: Monitors,
}

pub enum Mail {
    Routing(Sites),
    Adopt {
        stream: Stream,
        site: usize,
        tls: Option<TlsAcceptor>,
    },
    Dialed(LinkKey, Box<io::Result<Dialed>>),
    Kill(ClientKey),
    Unblock {
        client: ClientKey,
        with_error: bool,
    },
    /// Holds the keys, as RESP3.
    Invalidate(ClientKey, Vec<u8>),
    Monitored(ClientKey, Vec<u8>),
    UsersChanged,
    Order(Order, Receipt),
    /// Another thread has finished something that a task waits for.
    Wake,
}

/// A client, as other threads see it.
pub struct Profile {
    pub id: u64,
    pub site: usize,
    pub mailbox: Arc<Mailbox<Mail>>,
    pub key: ClientKey,
    pub peer: Address,
    pub local: Address,
    pub connected_at: Instant,
    /// In seconds since the proxy started.
    pub active_at: AtomicU64,
    pub details: Mutex<Details>,
}

#[derive(Default)]
pub struct Details {
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub user: Vec<u8>,
    pub lane: Lane,
    pub subscriptions: [usize; 3],
    pub queued: Option<usize>,
    pub is_tracking: bool,
    pub is_blocked: bool,
}

impl Shared {
    pub fn new(threads: usize, io_backend: Backend) -> Self {
        Self {
            workers: (0..threads).map(|_| Arc::default()).collect(),
            control: Arc::default(),
            io_backend,
            started: Instant::now(),
            run_id: (0..40).map(|_| fastrand::digit(16)).collect(),
            sites: RwLock::default(),
            clients: Mutex::default(),
            counts: Counts::default(),
            trusted_until_ms: AtomicU64::new(u64::MAX),
        }
    }

    pub fn tell_workers(&self, mail: impl Fn() -> Mail) {
        self.workers.iter().for_each(|mailbox| mailbox.post(mail()));
    }

    pub fn trust_table_until(&self, deadline: Instant) {
        self.trusted_until_ms.store(self.millis(deadline), SeqCst);
    }

    /// Whether other proxies may have given this one up, and be finishing a move without it.
    pub fn is_fenced(&self, now: Instant) -> bool {
        let deadline = self.trusted_until_ms.load(SeqCst);
        deadline != u64::MAX && self.millis(now) >= deadline
    }

    fn millis(&self, instant: Instant) -> u64 {
        (instant - self.started).as_millis() as u64
    }

    /// Clients of different front ends do not see each other.
    pub fn find_client(&self, site: usize, id: u64) -> Option<Arc<Profile>> {
        self.clients.lock().get(&id).filter(|profile| profile.site == site).cloned()
    }

    pub fn clients_of(&self, site: usize) -> Vec<Arc<Profile>> {
        self.clients.lock().values().filter(|profile| profile.site == site).cloned().collect()
    }
}

pub fn add(counter: &AtomicU64, amount: u64) {
    if amount > 0 {
        counter.fetch_add(amount, Relaxed);
    }
}
