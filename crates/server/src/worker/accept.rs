//! New connections: admits them, and shares them out among the workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use net::{ListenerId, Stream};
use parking_lot::Mutex;

use super::Worker;
use crate::client::{Client, Profile};
use crate::connection::Connection;

const PROTECTED_MODE: &[u8] = b"-DENIED larder is running in protected mode: the default user has \
    no password, so only the loopback interface may connect. Set a password with 'requirepass' or \
    an ACL, or, on a network that you trust, set 'protected-mode no'.\r\n";

impl Worker {
    pub(super) fn accept(&mut self, _listener: ListenerId, stream: Stream) {
        self.db.refresh();
        let (shared, config) = (&self.shared, self.db.config());
        let is_open = shared.users.read().default_user().is_nopass();
        if config.protected_mode && is_open && !stream.peer().is_local() {
            self.stats.connections_rejected.add(1);
            return stream.refuse(PROTECTED_MODE);
        }
        let Some(id) = shared.clients.reserve(config.maxclients) else {
            self.stats.connections_rejected.add(1);
            return stream.refuse(b"-ERR max number of clients reached\r\n");
        };
        self.stats.connections_received.add(1);
        if let Err(error) = stream.set_keepalive(config.tcp_keepalive) {
            tracing::debug!("Cannot set keepalive for {}: {error}", stream.peer());
        }
        let load = |index: &usize| shared.workers[*index].connections.load(Relaxed);
        let chosen = (0..shared.workers.len()).min_by_key(load).unwrap_or(self.index);
        shared.workers[chosen].connections.fetch_add(1, Relaxed);
        if chosen == self.index {
            self.adopt(id, stream);
        } else {
            shared.ask(chosen, move |worker| worker.adopt(id, stream));
        }
    }

    fn adopt(&mut self, id: u64, stream: Stream) {
        let (peer, local, fd) = (stream.peer(), stream.local(), stream.raw_fd());
        let conn = self.reactor.adopt(stream);
        let now = self.shared.keyspace.clock().unix_ms();
        let user = self.shared.users.read().default_user().clone();
        let client = Arc::new(Client {
            id,
            worker: self.index,
            conn,
            peer,
            local,
            fd,
            connected_at: now,
            last_active_at: AtomicI64::new(now),
            profile: Mutex::new(Profile { name: Vec::new(), user }),
        });
        self.shared.clients.register(client.clone());
        if self.connections.len() <= conn.index() {
            self.connections.resize_with(conn.index() + 1, || None);
        }
        self.connections[conn.index()] = Some(Connection::new(client));
    }
}
