//! Twemproxy's nutcracker.yml.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::*;

/// A server on this port is named without it, as in libmemcached.
const MEMCACHED_PORT: &str = ":11211";
const DEFAULT_RETRY_MS: u32 = 30_000;

/// Every scalar is read as text, since Twemproxy takes `"400"` for 400 and `007` for a password.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pool {
    listen: String,
    servers: Vec<String>,
    hash: Option<KeyHash>,
    hash_tag: Option<String>,
    distribution: Option<Distribution>,
    timeout: Option<String>,
    backlog: Option<String>,
    client_connections: Option<String>,
    redis: Option<String>,
    redis_auth: Option<String>,
    redis_db: Option<String>,
    tcpkeepalive: Option<String>,
    auto_eject_hosts: Option<String>,
    server_retry_timeout: Option<String>,
    server_failure_limit: Option<String>,
    preconnect: Option<String>,
    reuseport: Option<String>,
    server_connections: Option<String>,
}

pub fn parse(text: &str) -> Result<Settings> {
    // Only the untyped form notices a name that is given twice.
    serde_yaml_ng::from_str::<serde_yaml_ng::Value>(text)?;
    let pools: BTreeMap<String, Pool> = serde_yaml_ng::from_str(text)?;
    let (mut frontends, mut backends) = (Vec::new(), BTreeMap::new());
    for (name, pool) in pools {
        let in_pool = || format!("in pool {name:?}");
        if !flag("redis", &pool.redis).with_context(in_pool)? {
            tracing::warn!("Pool {name:?} is for memcached, and is left out");
            continue;
        }
        frontends.push(pool.frontend(&name).with_context(in_pool)?);
        backends.insert(name.clone(), pool.backend(&name).with_context(in_pool)?);
    }
    ensure!(!frontends.is_empty(), "no pool has `redis: true`");
    Ok(Settings { threads: None, frontends, backends, etcd: None, is_native: false })
}

impl Pool {
    fn frontend(&self, name: &str) -> Result<Frontend> {
        let (address, mode) = match self.listen.rsplit_once(' ') {
            Some((path, mode)) if path.starts_with('/') => {
                let mode = u32::from_str_radix(mode, 8).ok().filter(|mode| *mode <= 0o777);
                (path, mode.context("listen has invalid permissions")?)
            }
            _ => (self.listen.as_str(), 0),
        };
        let max_clients = number("client_connections", &self.client_connections)?;
        Ok(Frontend {
            name: name.into(),
            listen: vec![Listen { endpoint: address.to_owned().try_into()?, mode, is_tls: false }],
            tls: None,
            backlog: number("backlog", &self.backlog)?.unwrap_or(DEFAULT_BACKLOG),
            keepalive_secs: KEEPALIVE_SECS * u32::from(flag("tcpkeepalive", &self.tcpkeepalive)?),
            max_clients: max_clients.filter(|max| *max > 0).map_or(usize::MAX, |max| max as usize),
            output_limit: DEFAULT_OUTPUT_LIMIT,
            users: vec![default_user(self.redis_auth.as_deref())],
            acl_file: None,
            is_protected: false,
            trust_scripts: true,
            withholds_admin: true,
            backends: vec![name.into()],
            table: Table::all_to(name),
            cache: None,
        })
    }

    fn backend(&self, name: &str) -> Result<BackendSettings> {
        flag("preconnect", &self.preconnect)?;
        flag("reuseport", &self.reuseport)?;
        number("server_connections", &self.server_connections)?;
        let servers = self
            .servers
            .iter()
            .map(|line| parse_server(line).with_context(|| format!("in server {line:?}")));
        let hashing = Hashing {
            hash: self.hash.unwrap_or(KeyHash::Fnv1a64),
            distribution: self.distribution.unwrap_or_default(),
            tag: parse_tag(self.hash_tag.as_deref().unwrap_or_default())?,
        };
        let millis = |ms: u32| Duration::from_millis(ms.into());
        let retry = number("server_retry_timeout", &self.server_retry_timeout)?;
        let eject_for = flag("auto_eject_hosts", &self.auto_eject_hosts)?
            .then(|| millis(retry.unwrap_or(DEFAULT_RETRY_MS)));
        let failure_limit = number("server_failure_limit", &self.server_failure_limit)?;
        let servers = order_servers(servers.collect::<Result<_>>()?)?;
        Ok(BackendSettings {
            name: name.into(),
            kind: Kind::Pool { servers, hashing, eject_for },
            access: Access {
                login: Login { user: None, password: self.redis_auth.clone() },
                database: number("redis_db", &self.redis_db)?.unwrap_or(0),
                tls: None,
                timeout: number("timeout", &self.timeout)?.filter(|ms| *ms > 0).map(millis),
                max_pending: DEFAULT_MAX_PENDING,
            },
            read_from: ReadFrom::Primary,
            mirror: None,
            mirror_reads: false,
            failover_wait: Duration::ZERO,
            failure_limit: failure_limit.unwrap_or(DEFAULT_FAILURE_LIMIT),
        })
    }
}

/// `host:port:weight [name]` or `/path:weight [name]`.
fn parse_server(line: &str) -> Result<Server> {
    let (place, name) = line.rsplit_once(' ').map_or((line, None), |(a, b)| (a, Some(b)));
    let (address, weight) = place.trim_end().rsplit_once(':').context("it has no weight")?;
    let name = match name {
        Some(name) => name.into(),
        // Twemproxy takes a socket's name as if a port followed, and so keeps the colon.
        None if address.starts_with('/') => format!("{address}:"),
        None => address.strip_suffix(MEMCACHED_PORT).unwrap_or(address).into(),
    };
    Ok(Server {
        name,
        weight: weight.parse().context("its weight is no number")?,
        address: Endpoint::try_from(address.to_owned()).context("it is not HOST:PORT:WEIGHT")?,
        replicas: Vec::new(),
    })
}

fn flag(option: &str, text: &Option<String>) -> Result<bool> {
    match text.as_deref().map(str::to_ascii_lowercase).as_deref() {
        Some("true") => Ok(true),
        Some("false") | None => Ok(false),
        Some(other) => bail!("{option} must be true or false, not {other:?}"),
    }
}

fn number(option: &str, text: &Option<String>) -> Result<Option<u32>> {
    let parse = |text: &String| {
        text.parse().with_context(|| format!("{option} must be a whole number, not {text:?}"))
    };
    text.as_ref().map(parse).transpose()
}
