//! What any thread may know of a connected client.

use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering::Relaxed};

use net::{Address, ConnId};
use parking_lot::Mutex;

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
    pub last_active_at: AtomicI64,
    pub profile: Mutex<Profile>,
}

/// What a client says about itself.
#[derive(Debug)]
pub struct Profile {
    pub name: Vec<u8>,
    pub user: Arc<acl::User>,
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

    pub fn remove(&self, id: u64) {
        self.by_id.lock().remove(&id);
        self.count.fetch_sub(1, Relaxed);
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
