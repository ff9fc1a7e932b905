//! `http-port`: opens the port, and tells it about the server. With the option off, none of this runs.

mod keys;
mod metrics;

use std::sync::Arc;
use std::time::Duration;

use acl::{Reason, User};
use config::Config;
use health::Metrics;
use net::TlsAcceptor;
use parking_lot::Mutex;
use topology::replication::LinkState;
use web::{ClusterNode, HotKey, KeySize, Login, Port, SlowCommand, Source, Walk};

use self::keys::Visitor;
use crate::StartError;
use crate::listen::bind_port;
use crate::observe::LogKind;
use crate::shared::{Gates, Shared};

/// The newest entries of the slow log that the dashboard chooses from.
const SLOW_COMMANDS: usize = 128;

/// Serves `source` on `http-port` of each address in `bind`, if that option is set.
pub fn open_port(
    config: &Config,
    source: impl FnOnce() -> Arc<dyn Source>,
) -> Result<Option<Port>, StartError> {
    if config.http_port == 0 {
        return Ok(None);
    }
    let listeners = bind_port(config, config.http_port)?;
    let port = Port::open(source(), listeners, config.http_hosts.clone());
    port.map(Some).map_err(|source| StartError::Process { what: "serve HTTP".into(), source })
}

/// The entry of ACL LOG for wrong credentials.
pub fn refusal_of(login: &Login) -> acl::Refusal<'_> {
    acl::Refusal {
        reason: Reason::Auth,
        context: acl::Context::TopLevel,
        object: b"HTTP",
        username: &login.user,
        client_info: b"",
    }
}

impl Shared {
    pub fn open_http(self: &Arc<Self>) -> Result<(), StartError> {
        let source = || -> Arc<dyn Source> {
            Arc::new(Server { shared: self.clone(), visitor: Mutex::new(Visitor::new(self)) })
        };
        *self.http.lock() = open_port(&self.keyspace.config(), source)?;
        Ok(())
    }

    /// Follows a CONFIG SET of `bind`. After a failure the port is closed, not left on an address
    /// that the server has given up.
    pub fn rebind_http(&self, config: &Config) {
        let mut port = self.http.lock();
        let Some(port) = &mut *port else { return };
        port.stop_listening();
        let listeners = bind_port(config, config.http_port).map_err(std::io::Error::other);
        if let Err(error) = listeners.and_then(|listeners| port.listen(listeners)) {
            tracing::warn!("The HTTP port is closed: {error}");
        }
    }
}

struct Server {
    shared: Arc<Shared>,
    visitor: Mutex<Visitor>,
}

impl Source for Server {
    fn role(&self) -> &'static str {
        let is_replica = self.shared.read_replication(|node| node.link().is_some());
        if is_replica { "replica" } else { "primary" }
    }

    fn metrics(&self) -> Option<Metrics> {
        // This is the one call that goes on after the last dashboard has closed.
        self.shared.forget_old_bursts();
        let survey = self.visitor.lock().survey();
        Some(metrics::measure(&self.shared, &survey))
    }

    fn is_ready(&self) -> Result<(), String> {
        let shared = &self.shared;
        // A replica that has only lost its link still serves, and is needed most just then.
        let lacks_data = shared.read_replication(|node| {
            node.link().is_some_and(|link| match link.state() {
                LinkState::Connected => false,
                LinkState::Sync => true,
                _ => link.down_since.is_none(),
            })
        });
        let is_closed = |gate| shared.gates().contains(gate);
        let is_cluster_down = shared.cluster.as_ref().is_some_and(|bus| !bus.routing().is_up());
        let obstacles = [
            (is_closed(Gates::STOPPING), "the server is stopping"),
            (is_closed(Gates::LOADING), "the data is being loaded"),
            (is_closed(Gates::BUSY), "a script is running too long"),
            (is_closed(Gates::GUARDED), "a replica may have newer data"),
            (is_closed(Gates::STALE), "the link to the primary is down"),
            (lacks_data, "the primary's data has not arrived"),
            (is_cluster_down, "the cluster is down"),
        ];
        obstacles.into_iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, why)| Err(why.into()))
    }

    fn log_in(&self, login: Option<&Login>) -> Option<Arc<User>> {
        let (shared, user) = (&self.shared, Login::among(login, &self.shared.users.read()));
        if let (Some(login), None) = (login, &user) {
            let max_len = shared.keyspace.config().acllog_max_len;
            let now = shared.keyspace.clock().unix_ms().cast_unsigned();
            shared.acl_log.lock().record(refusal_of(login), max_len, now);
        }
        user
    }

    fn is_protected(&self) -> bool {
        self.shared.is_protected(&self.shared.keyspace.config())
    }

    fn tls(&self) -> Option<TlsAcceptor> {
        self.shared.listeners.endpoints().acceptor
    }

    fn slow_commands(&self) -> Option<Vec<SlowCommand>> {
        let log = self.shared.observer.log(LogKind::Slow).lock();
        let commands = log.entries().take(SLOW_COMMANDS).map(|(_, entry)| SlowCommand {
            unix_seconds: entry.at,
            took: Duration::from_micros(entry.measure),
            args: entry.args.clone(),
        });
        Some(commands.collect())
    }

    fn hot_keys(&self) -> Option<Vec<HotKey>> {
        Some(self.shared.sample_hot_keys())
    }

    fn walk_keys(&self, from: u128, budget: Duration, visit: &mut dyn FnMut(KeySize)) -> Walk {
        self.visitor.lock().walk(from, budget, visit)
    }

    fn cluster(&self) -> Vec<ClusterNode> {
        self.shared.cluster_nodes()
    }
}
