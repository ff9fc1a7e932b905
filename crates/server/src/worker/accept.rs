//! New connections: admits them, and shares them out among the workers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use net::{Address, ListenerId, Stream, TlsAcceptor};
use parking_lot::Mutex;

use super::Worker;
use crate::client::{Client, Profile};
use crate::connection::{Connection, Modes};
use crate::listen::{Endpoint, Endpoints};

pub const PROTECTED_MODE: &[u8] =
    b"-DENIED larder is running in protected mode: the default user has \
    no password, so only the loopback interface may connect. Set a password with 'requirepass' or \
    an ACL, or, on a network that you trust, set 'protected-mode no'.\r\n";

/// A listener that this worker accepts from.
pub(super) struct Door {
    id: ListenerId,
    endpoint: Endpoint,
    tls: Option<TlsAcceptor>,
}

impl Worker {
    /// Catches up with the server's listeners and certificates.
    pub fn follow_listeners(&mut self) {
        let Endpoints { sockets, acceptor } = self.shared.listeners.endpoints();
        let mut old = std::mem::take(&mut self.doors);
        for endpoint in sockets {
            let tls = acceptor.clone().filter(|_| endpoint.is_tls);
            let id = match old.iter().position(|door| door.endpoint == endpoint) {
                Some(place) => old.swap_remove(place).id,
                None => self.reactor.listen(endpoint.listener.clone()),
            };
            self.doors.push(Door { id, endpoint, tls });
        }
        old.into_iter().for_each(|door| self.reactor.unlisten(door.id));
    }

    pub fn is_protected_from(&self, peer: &Address) -> bool {
        !peer.is_local() && self.shared.is_protected(self.db.config())
    }

    pub(super) fn accept(&mut self, listener: ListenerId, stream: Stream) {
        // Its listener may have been closed since, and then nothing says whether it speaks TLS.
        let Some(door) = self.doors.iter().find(|door| door.id == listener) else { return };
        let tls = door.tls.clone();
        self.db.refresh();
        let (shared, config) = (&self.shared, self.db.config());
        if tls.is_none() && self.is_protected_from(&stream.peer()) {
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
            self.adopt(id, stream, tls);
        } else {
            shared.ask(chosen, move |worker| worker.adopt(id, stream, tls));
        }
    }

    fn adopt(&mut self, id: u64, stream: Stream, tls: Option<TlsAcceptor>) {
        let (peer, local, fd) = (stream.peer(), stream.local(), stream.raw_fd());
        let conn = match &tls {
            Some(acceptor) => self.reactor.adopt_tls(stream, acceptor),
            None => self.reactor.adopt(stream),
        };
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
            profile: Mutex::new(Profile::new(user)),
        });
        self.shared.clients.register(client.clone());
        if self.connections.len() <= conn.index() {
            self.connections.resize_with(conn.index() + 1, || None);
        }
        let connection = self.connections[conn.index()].insert(Connection::new(client));
        connection.modes.set(Modes::TLS_UNGREETED, tls.is_some());
    }
}
