//! What any thread may know of a connected client.

use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use keyspace::Waiter;
use net::{Address, ConnId};
use parking_lot::Mutex;

use crate::shared::Shared;
use crate::status::Status;
use crate::tracking::Tracker;

#[derive(Debug)]
pub struct Client {
    pub id: u64,
    /// Its connection is reached only through this worker's mailbox.
    pub worker: usize,
    pub conn: ConnId,
    pub peer: Address,
    pub local: Address,
    pub fd: RawFd,
    pub connected_at: i64,
    pub profile: Mutex<Profile>,
}

impl Client {
    /// Whether it came by the TLS port, and so must be sent to other nodes' TLS ports.
    pub fn is_tls(&self, config: &config::Config) -> bool {
        matches!(self.local, Address::Tcp(local) if local.port() == config.tls_port)
    }
}

/// The part that changes. Its lock is a leaf: nothing else is locked under it.
#[derive(Debug)]
pub struct Profile {
    pub status: Status,
    pub user: Arc<acl::User>,
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    pub no_evict: bool,
    /// CLIENT CAPA redirect.
    pub follows_redirects: bool,
    pub tracker: Option<Arc<Tracker>>,
    /// The command that it is blocked in.
    pub waiter: Weak<Waiter>,
    /// It is in WAIT or WAITAOF, and nobody has ended that yet.
    pub is_awaiting: bool,
}

impl Profile {
    pub fn new(user: Arc<acl::User>) -> Self {
        Self {
            status: Status { touches: true, ..Status::default() },
            user,
            name: String::new(),
            library_name: String::new(),
            library_version: String::new(),
            no_evict: false,
            follows_redirects: false,
            tracker: None,
            waiter: Weak::new(),
            is_awaiting: false,
        }
    }
}

impl Shared {
    /// Closes a client's connection, and says whether this call was the first to do so.
    pub fn kill(&self, client: &Client) -> bool {
        // First, or its own worker could remove it before this does.
        let was_there = self.clients.remove(client.id);
        self.visit(client, |worker, conn| worker.kill(conn));
        was_there
    }

    /// The memory that all connections hold.
    pub fn client_bytes(&self) -> usize {
        self.workers.iter().map(|worker| worker.client_bytes.load(Relaxed)).sum()
    }
}

#[derive(Default)]
pub struct Clients {
    by_id: Mutex<BTreeMap<u64, Arc<Client>>>,
    last_id: AtomicU64,
    /// Counts from the moment of acceptance, before a worker has registered the client.
    count: AtomicUsize,
}

impl Clients {
    /// Takes one of `max` places, and returns the new client's id.
    pub fn reserve(&self, max: usize) -> Option<u64> {
        self.count
            .fetch_update(Relaxed, Relaxed, |count| (count < max).then_some(count + 1))
            .ok()?;
        Some(self.last_id.fetch_add(1, Relaxed) + 1)
    }

    pub fn register(&self, client: Arc<Client>) {
        self.by_id.lock().insert(client.id, client);
    }

    /// Says whether the client was still there.
    pub fn remove(&self, id: u64) -> bool {
        let removed = self.by_id.lock().remove(&id).is_some();
        self.count.fetch_sub(removed.into(), Relaxed);
        removed
    }

    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    pub fn get(&self, id: u64) -> Option<Arc<Client>> {
        self.by_id.lock().get(&id).cloned()
    }

    /// In the order of their ids.
    pub fn all(&self) -> Vec<Arc<Client>> {
        self.by_id.lock().values().cloned().collect()
    }
}
