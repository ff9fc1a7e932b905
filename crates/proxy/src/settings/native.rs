//! proxy.toml.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use net::{ClientAuth, TlsSettings};
use serde::Deserialize;
use toml_edit::{DocumentMut, Item};

use super::*;
use crate::routing::{Move, Route};

const VERSION: u32 = 1;
const DEFAULT_MAX_CLIENTS: usize = 10_000;
const DEFAULT_TIMEOUT_MS: u32 = 5000;
const DEFAULT_FAILOVER_WAIT_MS: u32 = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: Option<u32>,
    listen: Option<OneOrMore>,
    threads: Option<usize>,
    max_clients: Option<usize>,
    output_limit_bytes: Option<usize>,
    password: Option<String>,
    #[serde(default)]
    users: Vec<String>,
    acl_file: Option<PathBuf>,
    protected_mode: Option<bool>,
    #[serde(default)]
    trust_scripts: bool,
    tls: Option<ListenerTls>,
    backends: BTreeMap<String, Backend>,
    #[serde(default)]
    routes: Vec<Route>,
    #[serde(rename = "move")]
    last_move: Option<Move>,
    cache: Option<CacheSettings>,
    etcd: Option<EtcdSettings>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an address or a list of addresses, each as \"HOST:PORT\"")]
enum OneOrMore {
    One(Endpoint),
    More(Vec<Endpoint>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListenerTls {
    listen: OneOrMore,
    cert_file: PathBuf,
    key_file: PathBuf,
    /// With it, clients must show a certificate.
    ca_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Backend {
    servers: Option<Vec<ServerEntry>>,
    cluster: Option<Vec<Endpoint>>,
    sentinels: Option<Vec<Endpoint>>,
    groups: Option<Vec<String>>,
    sentinel_user: Option<String>,
    sentinel_password: Option<String>,
    hash: Option<KeyHash>,
    distribution: Option<Distribution>,
    hash_tag: Option<String>,
    user: Option<String>,
    password: Option<String>,
    database: Option<u32>,
    tls: Option<BackendTls>,
    #[serde(default)]
    read_from: ReadFrom,
    mirror: Option<String>,
    #[serde(default)]
    mirror_reads: bool,
    timeout_ms: Option<u32>,
    failover_wait_ms: Option<u32>,
    failure_limit: Option<u32>,
    max_pending: Option<usize>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "\"HOST:PORT\", or a table of address and perhaps name, weight and replicas"
)]
enum ServerEntry {
    Address(Endpoint),
    Full {
        address: Endpoint,
        name: Option<String>,
        weight: Option<u32>,
        replicas: Option<Vec<Endpoint>>,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BackendTls {
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

pub fn parse(text: &str) -> Result<Settings> {
    let file: File = toml_edit::de::from_str(text).map_err(|error| {
        anyhow!("{}", formats::describe_mistake(text, error.span(), error.message()))
    })?;
    let version = file.version.unwrap_or(VERSION);
    ensure!(version == VERSION, "it has version {version}, and this larder reads {VERSION}");
    ensure!(file.threads.is_none_or(|n| (1..=1024).contains(&n)), "threads must be 1 to 1024");
    let mut backends = BTreeMap::new();
    for (name, backend) in file.backends {
        let backend = backend.settings(&name).with_context(|| format!("in back end {name:?}"))?;
        backends.insert(name, backend);
    }
    for BackendSettings { name, mirror, .. } in backends.values() {
        let is_sound = mirror.as_ref().is_none_or(|it| it != name && backends.contains_key(it));
        ensure!(is_sound, "the mirror of back end {name:?} must name another back end");
    }
    let names = Vec::from_iter(backends.keys().cloned());
    let mirrors = Vec::from_iter(backends.values().filter_map(|it| it.mirror.as_ref()));
    let served = Vec::from_iter(names.iter().filter(|name| !mirrors.contains(name)));
    let table = match (&file.routes[..], &served[..]) {
        ([], [only]) => Table::all_to(only),
        ([], []) => bail!("it has no back ends"),
        ([], _) => bail!("with several back ends, [[routes]] must say where keys go"),
        _ => Table { routes: file.routes, last_move: file.last_move },
    };
    table.check(&names)?;

    let mut listen = file.listen.map_or_else(Vec::new, |plain| plain.listeners(false));
    let tls = file.tls.map(|tls| {
        listen.extend(tls.listen.listeners(true));
        TlsSettings {
            auth_clients: tls.ca_file.as_ref().map_or(ClientAuth::Off, |_| ClientAuth::Required),
            cert_file: Some(tls.cert_file),
            key_file: Some(tls.key_file),
            ca_cert_file: tls.ca_file,
            ..TlsSettings::default()
        }
    });
    ensure!(!listen.is_empty(), "it needs `listen`, such as listen = \"127.0.0.1:6379\"");
    ensure!(
        file.acl_file.is_none() || (file.password.is_none() && file.users.is_empty()),
        "acl_file cannot be combined with password or users"
    );
    let frontend = Frontend {
        name: "proxy".into(),
        listen,
        tls,
        backlog: DEFAULT_BACKLOG,
        keepalive_secs: KEEPALIVE_SECS,
        max_clients: file.max_clients.unwrap_or(DEFAULT_MAX_CLIENTS),
        output_limit: file.output_limit_bytes.unwrap_or(DEFAULT_OUTPUT_LIMIT),
        users: parse_users(file.password.as_deref(), &file.users)?,
        acl_file: file.acl_file,
        is_protected: file.protected_mode.unwrap_or(true),
        trust_scripts: file.trust_scripts,
        withholds_admin: false,
        backends: names,
        table,
        cache: file.cache,
    };
    let (threads, etcd) = (file.threads, file.etcd);
    Ok(Settings { threads, frontends: vec![frontend], backends, etcd, is_native: true })
}

fn parse_users(password: Option<&str>, lines: &[String]) -> Result<Vec<Vec<String>>> {
    let words = |line: &String| Vec::from_iter(line.split_whitespace().map(String::from));
    let mut users = Vec::from_iter(lines.iter().map(words).filter(|words| !words.is_empty()));
    if users.iter().any(|words| words[0] == "default") {
        ensure!(password.is_none(), "password cannot be combined with a user named default");
    } else if password.is_none() && !users.is_empty() {
        users.push(vec!["default".into(), "off".into()]);
    } else {
        users.push(default_user(password));
    }
    Ok(users)
}

impl OneOrMore {
    fn listeners(self, is_tls: bool) -> Vec<Listen> {
        let endpoints = match self {
            Self::One(endpoint) => vec![endpoint],
            Self::More(endpoints) => endpoints,
        };
        endpoints.into_iter().map(|endpoint| Listen { endpoint, mode: 0, is_tls }).collect()
    }
}

impl Backend {
    fn settings(self, name: &str) -> Result<BackendSettings> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        ensure!(name.bytes().all(is_plain), "its name may hold only letters, digits and -_.");
        let hashing = Hashing {
            hash: self.hash.unwrap_or(KeyHash::Murmur),
            distribution: self.distribution.unwrap_or_default(),
            tag: parse_tag(self.hash_tag.as_deref().unwrap_or("{}"))?,
        };
        let is_for_sentinel = self.groups.is_some() || self.sentinel_password.is_some();
        ensure!(self.sentinels.is_some() || !is_for_sentinel, "its options need `sentinels`");
        let kind = match (self.servers, self.sentinels, self.cluster) {
            (Some(servers), None, None) => {
                let servers = order_servers(servers.into_iter().map(Server::from).collect())?;
                Kind::Pool { servers, hashing, eject_for: None }
            }
            (None, Some(sentinels), None) => {
                let mut groups = self.groups.unwrap_or_default();
                groups.sort();
                groups.dedup();
                ensure!(!sentinels.is_empty(), "it has no sentinels");
                ensure!(!groups.is_empty(), "it needs `groups`, the names that Sentinel watches");
                let login = Login::checked(self.sentinel_user, self.sentinel_password)?;
                Kind::Sentinel { sentinels, login, groups, hashing }
            }
            (None, None, Some(seeds)) => {
                let hashes =
                    self.hash.is_some() || self.distribution.is_some() || self.hash_tag.is_some();
                ensure!(!seeds.is_empty(), "it names no node of the cluster");
                ensure!(!hashes, "a cluster places keys by slot, so it takes no hash options");
                Kind::Cluster { seeds }
            }
            _ => bail!("it needs exactly one of `servers`, `sentinels` and `cluster`"),
        };
        let millis = |ms: u32| Duration::from_millis(ms.into());
        let timeout_ms = self.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS);
        let failover_wait = match kind {
            Kind::Pool { .. } => Duration::ZERO,
            _ => millis(self.failover_wait_ms.unwrap_or(DEFAULT_FAILOVER_WAIT_MS)),
        };
        ensure!(self.max_pending != Some(0), "max_pending cannot be zero");
        Ok(BackendSettings {
            name: name.into(),
            kind,
            access: Access {
                login: Login::checked(self.user, self.password)?,
                database: self.database.unwrap_or(0),
                tls: self.tls.map(|tls| TlsSettings {
                    ca_cert_file: tls.ca_file,
                    cert_file: tls.cert_file,
                    key_file: tls.key_file,
                    ..TlsSettings::default()
                }),
                timeout: (timeout_ms > 0).then(|| millis(timeout_ms)),
                max_pending: self.max_pending.unwrap_or(DEFAULT_MAX_PENDING),
            },
            read_from: self.read_from,
            mirror: self.mirror,
            mirror_reads: self.mirror_reads,
            failover_wait,
            failure_limit: self.failure_limit.unwrap_or(DEFAULT_FAILURE_LIMIT),
        })
    }
}

impl Login {
    fn checked(user: Option<String>, password: Option<String>) -> Result<Self> {
        ensure!(user.is_none() || password.is_some(), "it has a user without a password");
        Ok(Self { user, password })
    }
}

impl From<ServerEntry> for Server {
    fn from(entry: ServerEntry) -> Self {
        let (address, name, weight, replicas) = match entry {
            ServerEntry::Address(address) => (address, None, None, None),
            ServerEntry::Full { address, name, weight, replicas } => {
                (address, name, weight, replicas)
            }
        };
        let name = name.unwrap_or_else(|| address.to_string());
        Self { name, weight: weight.unwrap_or(1), address, replicas: replicas.unwrap_or_default() }
    }
}

/// Replaces the file's `routes` and `move`, and keeps the rest as it was written.
pub fn rewrite_table(path: &Path, table: &Table) -> Result<()> {
    let mut document: DocumentMut = read_text(path)?.parse()?;
    let mut fresh = toml_edit::ser::to_document(table)?;
    for key in ["routes", "move"] {
        document.remove(key);
        if let Some(item) = fresh.remove(key) {
            let item = item.into_table().map_or_else(|other| other, Item::Table);
            let item = item.into_array_of_tables().map_or_else(|other| other, Item::ArrayOfTables);
            document.insert(key, item);
        }
    }
    document.insert("version", toml_edit::value(i64::from(VERSION)));
    Ok(config::replace_file(path, document.to_string().as_bytes())?)
}
