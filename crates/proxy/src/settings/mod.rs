//! What the proxy is told to do, in one form for both kinds of file.

mod native;
mod nutcracker;

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use net::TlsSettings;
use serde::Deserialize;

pub use self::native::rewrite_table;
use crate::routing::{Distribution, KeyHash, Table};

pub struct Settings {
    pub threads: Option<usize>,
    pub frontends: Vec<Frontend>,
    pub backends: BTreeMap<String, BackendSettings>,
    pub etcd: Option<EtcdSettings>,
    /// Whether the file is a proxy.toml, which alone can record a move.
    pub is_native: bool,
}

/// What clients see as one server. A proxy.toml has one, and a nutcracker.yml one for each pool.
#[derive(Clone)]
pub struct Frontend {
    pub name: String,
    pub listen: Vec<Listen>,
    pub tls: Option<TlsSettings>,
    pub backlog: u32,
    pub keepalive_secs: u32,
    pub max_clients: usize,
    /// The most bytes that may wait for one client to read them.
    pub output_limit: usize,
    /// Each user's name, and then its rules.
    pub users: Vec<Vec<String>>,
    pub acl_file: Option<PathBuf>,
    /// Clients who need not log in may come only from this machine.
    pub is_protected: bool,
    pub trust_scripts: bool,
    /// Twemproxy passes on no administration, so a pool's clients do not gain it by the change.
    pub withholds_admin: bool,
    pub backends: Vec<String>,
    pub table: Table,
    pub cache: Option<CacheSettings>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Listen {
    pub endpoint: Endpoint,
    /// The permissions of a Unix socket. Zero leaves them to the umask.
    pub mode: u32,
    pub is_tls: bool,
}

#[derive(Clone, PartialEq)]
pub struct BackendSettings {
    pub name: String,
    pub kind: Kind,
    pub access: Access,
    pub read_from: ReadFrom,
    pub mirror: Option<String>,
    pub mirror_reads: bool,
    /// How long a request waits for a failover before it fails.
    pub failover_wait: Duration,
    /// The failed health checks in a row that mark a server down.
    pub failure_limit: u32,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    Pool { servers: Vec<Server>, hashing: Hashing, eject_for: Option<Duration> },
    Sentinel { sentinels: Vec<Endpoint>, login: Login, groups: Vec<String>, hashing: Hashing },
    Cluster { seeds: Vec<Endpoint> },
}

#[derive(Clone, PartialEq)]
pub struct Server {
    /// Decides the server's place among the others.
    pub name: String,
    pub weight: u32,
    pub address: Endpoint,
    pub replicas: Vec<Endpoint>,
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Hashing {
    pub hash: KeyHash,
    pub distribution: Distribution,
    pub tag: Option<[u8; 2]>,
}

/// How to reach a back end's servers.
#[derive(Clone, PartialEq)]
pub struct Access {
    pub login: Login,
    pub database: u32,
    pub tls: Option<TlsSettings>,
    /// How long a server may stay silent while it owes a reply.
    pub timeout: Option<Duration>,
    /// The most requests that may wait on one connection.
    pub max_pending: usize,
}

#[derive(Clone, Default, PartialEq)]
pub struct Login {
    pub user: Option<String>,
    pub password: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReadFrom {
    #[default]
    Primary,
    Replicas,
    Any,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheSettings {
    /// For each thread.
    pub max_keys: usize,
    pub max_value_bytes: usize,
    pub max_age_ms: u32,
    /// The requests a second that make a key hot.
    pub min_rate: u32,
}

impl Default for CacheSettings {
    fn default() -> Self {
        Self { max_keys: 1024, max_value_bytes: 64 << 10, max_age_ms: 2000, min_rate: 1000 }
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EtcdSettings {
    pub endpoints: Vec<String>,
    pub prefix: Option<String>,
    pub lease_seconds: Option<u32>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub enum Endpoint {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

impl TryFrom<String> for Endpoint {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        if text.starts_with('/') {
            return Ok(Self::Unix(text.into()));
        }
        let parts = text.rsplit_once(':').filter(|(host, _)| !host.is_empty());
        let (host, port) = parts.with_context(|| format!("{text:?} is not HOST:PORT or /PATH"))?;
        let port = port.parse().with_context(|| format!("{text:?} has no valid port"))?;
        Ok(Self::Tcp { host: host.trim_matches(['[', ']']).into(), port })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

const DEFAULT_MAX_PENDING: usize = 100_000;
const DEFAULT_OUTPUT_LIMIT: usize = 1 << 30;
const DEFAULT_FAILURE_LIMIT: u32 = 2;
const DEFAULT_BACKLOG: u32 = 512;
const KEEPALIVE_SECS: u32 = 300;

impl Settings {
    /// A name that ends in `.yml` or `.yaml` is Twemproxy's file.
    pub fn load(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_yaml = extension == "yml" || extension == "yaml";
        let settings = read_text(path).and_then(|text| Self::parse(&text, is_yaml));
        settings.with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn parse(text: &str, is_yaml: bool) -> Result<Self> {
        if is_yaml { nutcracker::parse(text) } else { native::parse(text) }
    }
}

fn read_text(path: &Path) -> Result<String> {
    let text =
        String::from_utf8(fs::read(path)?).context("it is not UTF-8 text; save it as that")?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn parse_tag(text: &str) -> Result<Option<[u8; 2]>> {
    let tag = text.as_bytes().try_into().ok();
    ensure!(tag.is_some() || text.is_empty(), "hash_tag must be two characters, such as \"{{}}\"");
    Ok(tag)
}

/// Puts servers in the order of their names, as Twemproxy does, so that the file's order is free.
fn order_servers(mut servers: Vec<Server>) -> Result<Vec<Server>> {
    ensure!(!servers.is_empty(), "it has no servers");
    ensure!(servers.len() < u16::MAX.into(), "it has too many servers");
    // Twemproxy compares lengths first.
    servers.sort_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));
    for pair in servers.windows(2) {
        ensure!(pair[0].name != pair[1].name, "two servers are named {:?}", pair[0].name);
    }
    ensure!(servers.iter().all(|server| server.weight > 0), "a server has a weight of zero");
    let total: u64 = servers.iter().map(|server| u64::from(server.weight)).sum();
    ensure!(total <= u32::MAX.into(), "the weights add up to more than {}", u32::MAX);
    Ok(servers)
}

/// The rules of the default user, who may do everything.
fn default_user(password: Option<&str>) -> Vec<String> {
    let password = password.map_or("nopass".into(), |password| format!(">{password}"));
    ["default", "on", &password, "~*", "&*", "+@all"].map(String::from).into()
}
