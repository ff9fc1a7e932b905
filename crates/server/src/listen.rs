//! Opens the sockets that the configuration names.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use config::Config;
use net::Listener;

use crate::StartError;

pub fn open(config: &Config) -> Result<Vec<Listener>, StartError> {
    let mut listeners = open_tcp(config, config.port)?;
    if let Some(path) = &config.unixsocket {
        let listener = Listener::unix(path, config.unixsocketperm, config.tcp_backlog);
        let address = path.display().to_string();
        listeners.push(listener.map_err(|source| StartError::Listen { address, source })?);
    }
    if listeners.is_empty() { Err(StartError::NoListener) } else { Ok(listeners) }
}

/// One listener for each `bind` address. An address marked with `-` may be absent from the machine.
pub fn open_tcp(config: &Config, port: u16) -> Result<Vec<Listener>, StartError> {
    let mut listeners = Vec::new();
    for bind in config.bind.iter().filter(|_| port != 0) {
        let host = bind.trim_start_matches('-');
        match resolve(host, port).and_then(|address| Listener::tcp(address, config.tcp_backlog)) {
            Ok(listener) => listeners.push(listener),
            Err(error) if bind.starts_with('-') && error.kind() != ErrorKind::AddrInUse => {
                tracing::debug!("Not listening on {host}:{port}: {error}");
            }
            Err(source) => {
                return Err(StartError::Listen { address: format!("{host}:{port}"), source });
            }
        }
    }
    Ok(listeners)
}

fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    match host {
        "*" => Ok((Ipv4Addr::UNSPECIFIED, port).into()),
        "::*" => Ok((Ipv6Addr::UNSPECIFIED, port).into()),
        _ => (host, port).to_socket_addrs()?.next().ok_or(ErrorKind::AddrNotAvailable.into()),
    }
}
