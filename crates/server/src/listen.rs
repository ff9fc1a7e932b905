//! The sockets that the configuration names. Any thread may change them; the first worker accepts.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::time::{Duration, Instant};

use config::Config;
use net::{Address, Listener, TlsAcceptor};
use parking_lot::Mutex;

use crate::shared::Shared;
use crate::{StartError, tls};

/// The kernel takes down a killed server's io_uring after its process has ended, and only then
/// closes its sockets. A supervisor may have started the next one by that time.
const PREDECESSOR_LINGERS: Duration = Duration::from_secs(2);

pub struct Listeners(Mutex<Endpoints>);

#[derive(Clone)]
pub struct Endpoints {
    pub sockets: Vec<Endpoint>,
    pub acceptor: Option<TlsAcceptor>,
}

#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub listener: Listener,
    pub is_tls: bool,
}

/// Why CONFIG SET changed nothing, in Redis's words. The log has the details.
pub struct Refusal {
    pub option: String,
    pub reason: &'static str,
}

/// A TCP socket that the configuration asks for.
struct Wanted {
    address: SocketAddr,
    is_tls: bool,
    /// `bind` marks it with `-`: the machine need not have the address.
    is_optional: bool,
}

impl Listeners {
    pub fn open(config: &Config) -> Result<Self, StartError> {
        let acceptor = tls::load(config).map_err(|error| StartError::Config(error.to_string()))?;
        let mut endpoints = Endpoints { sockets: Vec::new(), acceptor };
        let started = Instant::now();
        while let Err(error) = endpoints.bind_tcp(config) {
            let is_taken = matches!(&error, StartError::Listen { source, .. } if source.kind() == ErrorKind::AddrInUse);
            if !is_taken || started.elapsed() > PREDECESSOR_LINGERS {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        if let Some(path) = &config.unixsocket {
            let listener = Listener::unix(path, config.unixsocketperm, config.tcp_backlog)
                .and_then(|listener| give_to_group(path, config).map(|()| listener));
            let address = path.display().to_string();
            let listener = listener.map_err(|source| StartError::Listen { address, source })?;
            endpoints.sockets.push(Endpoint { listener, is_tls: false });
        }
        if endpoints.sockets.is_empty() {
            return Err(StartError::NoListener);
        }
        Ok(Self(Mutex::new(endpoints)))
    }

    pub fn endpoints(&self) -> Endpoints {
        self.0.lock().clone()
    }

    /// Each address that the server listens on, and whether it speaks TLS.
    pub fn addresses(&self) -> Vec<(Address, bool)> {
        let describe = |socket: &Endpoint| (socket.listener.local_address(), socket.is_tls);
        self.0.lock().sockets.iter().map(describe).collect()
    }

    pub fn close(&self) {
        self.0.lock().sockets.clear();
    }
}

/// Listens on another port of each address in `bind`.
pub fn bind_port(config: &Config, port: u16) -> Result<Vec<Listener>, StartError> {
    let (mut config, mut endpoints) =
        (config.clone(), Endpoints { sockets: Vec::new(), acceptor: None });
    (config.port, config.tls_port) = (port, 0);
    endpoints.bind_tcp(&config)?;
    Ok(endpoints.sockets.into_iter().map(|socket| socket.listener).collect())
}

/// Applies the options in `names` that concern listening, before `new` becomes the live
/// configuration. Setting a TLS option reloads the files, even if its value stays the same.
pub fn reconfigure(
    shared: &Shared,
    new: &Config,
    names: &[impl AsRef<[u8]>],
) -> Result<(), Refusal> {
    let lowercase = |name: &[u8]| String::from_utf8_lossy(name).to_ascii_lowercase();
    let names = || names.iter().map(|name| lowercase(name.as_ref()));
    let about_tls = names().find(|name| name.starts_with("tls-"));
    let about_tcp = names().find(|name| matches!(name.as_str(), "bind" | "port" | "tls-port"));

    let mut endpoints = shared.listeners.0.lock();
    let acceptor = match about_tls {
        Some(option) => tls::load(new).map_err(|error| {
            tracing::warn!("TLS keeps its settings: {error}");
            Refusal { option, reason: "Unable to update TLS configuration. Check server logs." }
        })?,
        None if about_tcp.is_none() => return Ok(()),
        None => endpoints.acceptor.clone(),
    };
    let outcome = about_tcp.map_or(Ok(()), |option| {
        let reason = match option.as_str() {
            "bind" => "Failed to bind to specified addresses.",
            _ => "Unable to listen on this port. Check server logs.",
        };
        endpoints
            .rebind_tcp(new, &shared.keyspace.config())
            .then_some(())
            .ok_or(Refusal { option, reason })
    });
    if outcome.is_ok() {
        endpoints.acceptor = acceptor;
    }
    shared.ask(0, |worker| worker.follow_listeners());
    outcome
}

impl Endpoints {
    /// Returns whether the sockets of `new` are open. If not, those of `old` are.
    fn rebind_tcp(&mut self, new: &Config, old: &Config) -> bool {
        let Err(error) = self.bind_tcp(new) else { return true };
        tracing::warn!("The server keeps its addresses: {error}");
        if let Err(error) = self.bind_tcp(old) {
            tracing::warn!("The server has lost an address: {error}");
        }
        false
    }

    /// Closes and opens TCP sockets to match `config`, leaving alone those that already do.
    fn bind_tcp(&mut self, config: &Config) -> Result<(), StartError> {
        let mut missing = wanted(config)?;
        // Closing comes first, since `*` and a single address cannot share a port.
        self.sockets.retain(|Endpoint { listener, is_tls }| {
            let Address::Tcp(address) = listener.local_address() else { return true };
            let place = missing.iter().position(|w| (w.address, w.is_tls) == (address, *is_tls));
            match place {
                Some(place) => drop(missing.remove(place)),
                None => listener.stop(),
            }
            place.is_some()
        });
        for Wanted { address, is_tls, is_optional } in missing {
            match Listener::tcp(address, config.tcp_backlog) {
                Ok(listener) => self.sockets.push(Endpoint { listener, is_tls }),
                Err(error) if is_optional && error.kind() != ErrorKind::AddrInUse => {
                    tracing::debug!("Not listening on {address}: {error}");
                }
                Err(source) => {
                    return Err(StartError::Listen { address: address.to_string(), source });
                }
            }
        }
        Ok(())
    }
}

fn give_to_group(socket: &Path, config: &Config) -> io::Result<()> {
    let Some(name) = &config.unixsocketgroup else { return Ok(()) };
    let unknown = || io::Error::other(format!("unixsocketgroup: there is no group '{name}'"));
    let group = nix::unistd::Group::from_name(name)?.ok_or_else(unknown)?;
    std::os::unix::fs::chown(socket, None, Some(group.gid.as_raw()))
}

fn wanted(config: &Config) -> Result<Vec<Wanted>, StartError> {
    let mut wanted = Vec::new();
    for (port, is_tls) in [(config.port, false), (config.tls_port, true)] {
        for bind in config.bind.iter().filter(|_| port != 0) {
            let (host, is_optional) = (bind.trim_start_matches('-'), bind.starts_with('-'));
            match resolve(host, port) {
                Ok(address) => wanted.push(Wanted { address, is_tls, is_optional }),
                Err(error) if is_optional => tracing::debug!("Not listening on {host}: {error}"),
                Err(source) => {
                    return Err(StartError::Listen { address: format!("{host}:{port}"), source });
                }
            }
        }
    }
    Ok(wanted)
}

fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    match host {
        "*" => Ok((Ipv4Addr::UNSPECIFIED, port).into()),
        "::*" => Ok((Ipv6Addr::UNSPECIFIED, port).into()),
        _ => (host, port).to_socket_addrs()?.next().ok_or(ErrorKind::AddrNotAvailable.into()),
    }
}
