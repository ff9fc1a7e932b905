//! Keeps the in-process level right, with a connection to each primary that only listens.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::RwLock;
use redis::{Connection, ConnectionInfo, Msg, ProtocolVersion, RedisResult, cmd};

use crate::local::Store;
use crate::server::{Layout, Server, connect_to};

const HEARTBEAT: Duration = Duration::from_secs(1);

/// Its threads end within a heartbeat of its being dropped.
pub(crate) struct Tracker {
    server: Server,
    store: RwLock<Arc<Store>>,
}

impl Tracker {
    /// The first attempt is the caller's, who then learns of a refusal, such as an ACL's.
    pub fn start(
        server: Server,
        prefix: &str,
        max_entries: NonZeroUsize,
    ) -> RedisResult<Arc<Self>> {
        let store = RwLock::new(Arc::new(Store::new(prefix, max_entries)));
        let tracker = Arc::new(Self { server, store });
        let mut layout = tracker.connect()?;
        let watched = Arc::downgrade(&tracker);
        thread::Builder::new().spawn(move || {
            loop {
                thread::sleep(HEARTBEAT);
                let Some(tracker) = watched.upgrade() else { return };
                if tracker.check(&mut layout).is_err() {
                    tracker.store().end();
                }
            }
        })?;
        Ok(tracker)
    }

    pub fn store(&self) -> Arc<Store> {
        Arc::clone(&self.store.read())
    }

    /// Starts listening for the current store. Returns the layout that this holds for.
    fn connect(&self) -> RedisResult<Layout> {
        let layout = self.server.layout()?;
        for node in self.server.primaries(&layout) {
            let store = self.store();
            let link = subscribe(node, &store.prefix)?;
            thread::Builder::new().spawn(move || {
                // Whatever the failure, the next check reconnects.
                let _ = listen(link, &store);
                store.end();
            })?;
        }
        self.store().renew_trust();
        Ok(layout)
    }

    fn check(&self, layout: &mut Layout) -> RedisResult<()> {
        let store = self.store();
        // A key that has moved is announced by its new owner, which we may not be listening to.
        if !store.has_ended() && self.server.layout()? == *layout {
            store.renew_trust();
        } else {
            store.end();
            // A former primary must not fill the new store, which listens to its successor.
            self.server.close_idle();
            *self.store.write() = Arc::new(store.successor());
            *layout = self.connect()?;
        }
        Ok(())
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.store().end();
    }
}

fn subscribe(node: ConnectionInfo, prefix: &str) -> RedisResult<Connection> {
    // In RESP2, invalidations are plain messages, which redis-rs hands over without a callback.
    let settings = node.redis_settings().clone().set_protocol(ProtocolVersion::RESP2);
    let mut link = connect_to(node.set_redis_settings(settings))?;
    let own_id: i64 = cmd("CLIENT").arg("ID").query(&mut link)?;
    let tracking = ("TRACKING", "ON", "REDIRECT", own_id, "BCAST", "PREFIX", prefix);
    cmd("CLIENT").arg(tracking).exec(&mut link)?;
    cmd("SUBSCRIBE").arg("__redis__:invalidate").exec(&mut link)?;
    link.set_read_timeout(Some(HEARTBEAT))?;
    Ok(link)
}

fn listen(mut link: Connection, store: &Store) -> RedisResult<()> {
    let mut awaits_pong = false;
    while !store.has_ended() {
        let received = link.recv_response();
        if !awaits_pong && received.as_ref().is_err_and(|error| error.is_timeout()) {
            link.send_packed_command(&cmd("PING").get_packed_command())?;
            awaits_pong = true;
            continue;
        }
        awaits_pong = false;
        let Some(message) = Msg::from_owned_value(received?) else { continue };
        match message.get_payload::<Option<Vec<Vec<u8>>>>()? {
            Some(keys) => keys.iter().for_each(|key| store.forget(key)),
            None => store.clear(),
        }
    }
    Ok(())
}
