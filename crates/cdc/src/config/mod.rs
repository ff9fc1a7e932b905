//! cdc.toml, checked and with its defaults filled in.

mod endpoint;
mod file;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub use endpoint::{Endpoint, certificates};
use serde::Deserialize;

use crate::rules::Rule;
use crate::source::Logical;

pub struct Config {
    /// Tells this pipeline's checkpoints, locks and slots from those of others.
    pub name: String,
    pub state_dir: PathBuf,
    pub source: Source,
    pub cache: Option<Cache>,
    pub rules: Vec<Rule>,
    pub sinks: Vec<Sink>,
}

pub struct Source {
    pub endpoint: Endpoint,
    pub kind: SourceKind,
    /// Read replicas, which must show a change before its keys are invalidated.
    pub replicas: Vec<Endpoint>,
}

pub enum SourceKind {
    Mysql,
    Postgres { is_streaming: bool },
    Kafka(Topics),
}

pub struct Topics {
    pub names: Vec<String>,
    pub format: Format,
    pub group: String,
    pub sasl: Sasl,
    /// By `database.table.column`, for messages that carry no types.
    pub column_types: BTreeMap<String, Logical>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Debezium,
    Canal,
    Maxwell,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub enum Sasl {
    #[default]
    #[serde(rename = "plain", alias = "PLAIN")]
    Plain,
    #[serde(rename = "scram-sha-256", alias = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "scram-sha-512", alias = "SCRAM-SHA-512")]
    ScramSha512,
}

pub struct Cache {
    pub server: Redis,
    pub second_delete: Option<Duration>,
    /// How far behind the checkpoint a PostgreSQL slot is kept.
    pub rewind: Duration,
    pub invalidates_at_first_start: bool,
}

#[derive(Clone)]
pub struct Redis {
    pub endpoint: Endpoint,
    pub database: u32,
    pub access: Access,
}

#[derive(Clone)]
pub enum Access {
    /// One server, or a node of a cluster.
    Direct,
    Sentinel {
        primary: String,
        password: Option<String>,
    },
    /// The servers behind it are named if it cannot SCAN.
    Proxy {
        servers: Vec<Redis>,
    },
}

pub struct Sink {
    pub name: String,
    pub tables: Vec<String>,
    pub has_backfill: bool,
    pub kind: SinkKind,
}

pub enum SinkKind {
    Kafka { endpoint: Endpoint, sasl: Sasl, has_tombstones: bool },
    Stream { server: Redis, key: String, max_length: Option<u64> },
    Elasticsearch(Http),
    ClickHouse(Http),
    Webhook(Http),
    Files(PathBuf),
}

pub struct Http {
    pub endpoint: Endpoint,
    pub headers: Vec<(String, String)>,
}
