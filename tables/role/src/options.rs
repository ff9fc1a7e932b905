//! The options of a server, and the files and variables that they name.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use net::{ClientAuth, TlsAcceptor, TlsSettings};
use store::Credentials;

const CREDENTIALS_VARIABLE: &str = "LARDER_TABLES_CREDENTIALS";
const LEAST_MEMORY_BYTES: u64 = 8 << 20;

#[derive(clap::Args)]
pub struct Folder {
    /// The data folder
    #[arg(long, value_name = "FOLDER", default_value = "larder-tables")]
    pub dir: PathBuf,
}

#[derive(clap::Args)]
pub struct ServerOptions {
    #[command(flatten)]
    pub folder: Folder,
    /// Serves DynamoDB's API. With none of these three ports, all are served: on 8000, 27017 and 9042
    #[arg(long, value_name = "PORT")]
    dynamodb_port: Option<u16>,
    /// Serves MongoDB's protocol
    #[arg(long, value_name = "PORT")]
    mongodb_port: Option<u16>,
    /// Serves Cassandra's protocol
    #[arg(long, value_name = "PORT")]
    cql_port: Option<u16>,
    /// Where to listen. Beyond loopback there must be credentials
    #[arg(long, value_name = "IP", value_delimiter = ',', default_value = "127.0.0.1")]
    pub bind: Vec<IpAddr>,
    /// A file of NAME:SECRET lines. Without it, they are read from $LARDER_TABLES_CREDENTIALS
    #[arg(long, value_name = "FILE")]
    credentials_file: Option<PathBuf>,
    /// A certificate chain in PEM, with which every port speaks only TLS
    #[arg(long, value_name = "FILE", requires = "tls_key_file")]
    tls_cert_file: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,
    /// Admits only clients that show a certificate from this authority
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    tls_ca_cert_file: Option<PathBuf>,
    /// The budget for the cache and the write buffers
    #[arg(long, value_name = "SIZE", default_value = "1gb", value_parser = memory)]
    pub memory: u64,
    /// With less than this free on the disk, only deletes are accepted
    #[arg(long, value_name = "SIZE", default_value = "512mb", value_parser = size)]
    pub reserved_disk: u64,
    /// Threads that answer requests [default: one for each core]
    #[arg(long, value_name = "COUNT")]
    pub threads: Option<NonZeroUsize>,
    /// The most connections to each protocol's port
    #[arg(long, value_name = "COUNT", default_value = "10000")]
    pub max_connections: NonZeroUsize,
    /// How the log on standard error is written
    #[arg(long, value_parser = ["text", "json"], default_value = "text")]
    pub log_format: String,

    /// Serves metrics, health checks and the dashboard
    #[arg(long, value_name = "PORT", help_heading = "Monitoring")]
    pub http_port: Option<u16>,
    /// The DNS names by which that port is reached
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "http_port")]
    #[arg(help_heading = "Monitoring")]
    pub http_hosts: Vec<String>,
    /// The dashboard lists requests that take this long
    #[arg(long, value_name = "MILLISECONDS", default_value = "100", help_heading = "Monitoring")]
    pub slow_request_ms: u64,

    #[command(flatten, next_help_heading = "DynamoDB")]
    pub dynamodb: dynamodb::Options,
    #[command(flatten, next_help_heading = "MongoDB")]
    pub mongodb: mongodb::Options,
    #[command(flatten, next_help_heading = "Cassandra")]
    pub cql: cql::Options,
}

#[derive(Clone, Copy)]
pub enum Protocol {
    DynamoDb,
    MongoDb,
    Cql,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::DynamoDb => "dynamodb",
            Self::MongoDb => "mongodb",
            Self::Cql => "cql",
        }
    }
}

impl ServerOptions {
    pub fn ports(&self) -> Vec<(Protocol, u16)> {
        let ports = [
            (Protocol::DynamoDb, self.dynamodb_port, 8000),
            (Protocol::MongoDb, self.mongodb_port, 27017),
            (Protocol::Cql, self.cql_port, 9042),
        ];
        let is_any_named = ports.iter().any(|(_, named, _)| named.is_some());
        let served = ports.into_iter().filter(|(_, named, _)| named.is_some() || !is_any_named);
        served.map(|(protocol, named, usual)| (protocol, named.unwrap_or(usual))).collect()
    }

    pub fn credentials(&self) -> Result<Credentials> {
        let credentials = match &self.credentials_file {
            Some(file) => {
                let read = || {
                    let credentials = parse_credentials(fs::read(file)?)?;
                    ensure!(!credentials.is_empty(), "it has no NAME:SECRET line");
                    Ok(credentials)
                };
                read().with_context(|| format!("cannot use {}", file.display()))?
            }
            None => {
                let text = env::var_os(CREDENTIALS_VARIABLE).unwrap_or_default();
                parse_credentials(text.into_encoded_bytes())
                    .with_context(|| format!("cannot use ${CREDENTIALS_VARIABLE}"))?
            }
        };
        for address in self.bind.iter().filter(|it| !it.to_canonical().is_loopback()) {
            ensure!(
                !credentials.is_empty(),
                "other machines can reach {address}, so credentials are needed: give \
                 --credentials-file, or set ${CREDENTIALS_VARIABLE} to NAME:SECRET"
            );
        }
        Ok(credentials)
    }

    pub fn tls(&self) -> Result<Option<TlsAcceptor>> {
        let has_authority = self.tls_ca_cert_file.is_some();
        let settings = TlsSettings {
            cert_file: self.tls_cert_file.clone(),
            key_file: self.tls_key_file.clone(),
            ca_cert_file: self.tls_ca_cert_file.clone(),
            auth_clients: if has_authority { ClientAuth::Required } else { ClientAuth::Off },
            ..TlsSettings::default()
        };
        Ok(self.tls_cert_file.is_some().then(|| TlsAcceptor::new(&settings)).transpose()?)
    }
}

fn parse_credentials(bytes: Vec<u8>) -> Result<Credentials> {
    let credentials =
        Credentials::parse(&String::from_utf8(bytes).ok().context("it is not UTF-8")?)?;
    // Whether such quotes were meant as part of the secret cannot be told.
    let is_quoted =
        |secret: &str| secret.starts_with(['"', '\'']) && secret.ends_with(&secret[..1]);
    if let Some((name, _)) = credentials.iter().find(|(_, secret)| is_quoted(secret)) {
        bail!("the secret of {name} is in quotes; write it without them");
    }
    Ok(credentials)
}

fn size(text: &str) -> Result<u64> {
    let has_digits = text.starts_with(|first: char| first.is_ascii_digit());
    let size = config::parse_size(text.as_bytes()).filter(|_| has_digits);
    size.context("write a size such as 512mb or 4gb")
}

fn memory(text: &str) -> Result<u64> {
    let bytes = size(text)?;
    ensure!((LEAST_MEMORY_BYTES..=1 << 46).contains(&bytes), "it must be from 8mb to 65536gb");
    Ok(bytes)
}
