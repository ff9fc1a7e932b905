//! Where a server is, and how to log in to it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt, slice};

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use serde::Deserialize;
use url::Url;

use crate::transport::Address;

/// Has no `Debug`, and shows only its scheme and address, so no secret reaches a log.
#[derive(Clone)]
pub struct Endpoint {
    pub scheme: String,
    pub address: Address,
    /// More servers to ask when `address` is down.
    pub seeds: Vec<Address>,
    /// Members that the servers named, kept across connections in case all the seeds fail.
    learned: Arc<Mutex<Vec<Address>>>,
    pub user: Option<String>,
    pub password: Option<String>,
    /// Decoded, and without its first slash.
    pub path: String,
    /// The path and query as written.
    pub target: String,
    pub tls: Option<Tls>,
}

impl Endpoint {
    pub fn parse(text: &str) -> Result<Endpoint> {
        let url = Url::parse(&expand(text)?).map_err(|error| {
            anyhow!("the URL is not valid ({error}); percent-encode any / ? # or @ in a password")
        })?;
        let default_port = match url.scheme() {
            "mysql" | "mariadb" => 3306,
            "postgres" | "postgresql" => 5432,
            "kafka" => 9092,
            "redis" | "rediss" => 6379,
            "elasticsearch" => 9200,
            "clickhouse" => 8123,
            "http" => 80,
            "https" => 443,
            _ => bail!("the URL's scheme is not one that larder knows"),
        };
        ensure!(
            url.fragment().is_none() && (url.query().is_none() || url.scheme().starts_with("http")),
            "the URL takes nothing after ? or #: options are keys beside it, such as tls = {{}}"
        );
        let decode = |text| anyhow::Ok(percent_decode_str(text).decode_utf8()?.into_owned());
        let host = url.host_str().filter(|host| !host.is_empty()).context("the URL has no host")?;
        let implies_tls = matches!(url.scheme(), "rediss" | "https");
        Ok(Endpoint {
            scheme: url.scheme().into(),
            address: Address::new(host, url.port().unwrap_or(default_port)),
            seeds: Vec::new(),
            learned: Arc::default(),
            user: Some(url.username()).filter(|user| !user.is_empty()).map(decode).transpose()?,
            password: url.password().map(decode).transpose()?,
            path: decode(url.path().trim_start_matches('/'))?,
            target: url[url::Position::BeforePath..].into(),
            tls: implies_tls.then(|| TlsFiles::default().load(Path::new(""))).transpose()?,
        })
    }

    /// The configured ones first, since a learned address may since have gone to another server.
    pub fn addresses(&self) -> Vec<Address> {
        let mut all = [slice::from_ref(&self.address), &self.seeds].concat();
        let others =
            Vec::from_iter(self.learned.lock().iter().filter(|one| !all.contains(one)).cloned());
        all.extend(others);
        all
    }

    pub fn learn(&self, members: impl IntoIterator<Item = Address>) {
        *self.learned.lock() = members.into_iter().collect();
    }

    /// The same server, or another of its kind, with another login.
    pub fn with_login(&self, user: Option<String>, password: Option<String>) -> Endpoint {
        Endpoint { user, password, ..self.clone() }
    }

    pub fn tls_config(&self) -> Option<&Arc<ClientConfig>> {
        self.tls.as_ref().map(|tls| &tls.config)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.address)
    }
}

pub fn variable(name: &str) -> Result<String> {
    env::var(name).ok().with_context(|| format!("the environment variable {name} is not set"))
}

/// Replaces each `${NAME}` by that environment variable.
pub fn expand(mut text: &str) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        let (name, after) = rest.split_once('}').context("a ${ has no }")?;
        expanded.extend([before, &variable(name)?]);
        text = after;
    }
    Ok(expanded + text)
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsFiles {
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
}

/// The PEM text is kept for the libraries that build their own configuration.
#[derive(Clone)]
pub struct Tls {
    pub config: Arc<ClientConfig>,
    pub authorities: Option<Vec<u8>>,
    /// A certificate chain and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl TlsFiles {
    pub fn load(&self, folder: &Path) -> Result<Tls> {
        let read = |path: &PathBuf| {
            net::read_pem(&folder.join(path))
                .with_context(|| format!("cannot read {}", path.display()))
        };
        let authorities = self.ca_file.as_ref().map(read).transpose()?;
        let identity = match (&self.cert_file, &self.key_file) {
            (Some(chain), Some(key)) => Some((read(chain)?, read(key)?)),
            (None, None) => None,
            _ => bail!("cert_file and key_file go together"),
        };
        let mut roots = RootCertStore::empty();
        match &authorities {
            Some(pem) => certificates(pem)?.into_iter().try_for_each(|one| roots.add(one))?,
            None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
        }
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let builder = builder.with_root_certificates(roots);
        let config = match &identity {
            Some((chain, key)) => {
                let key = PrivateKeyDer::from_pem_slice(key).context("key_file holds no key")?;
                builder.with_client_auth_cert(certificates(chain)?, key)?
            }
            None => builder.with_no_client_auth(),
        };
        Ok(Tls { config: Arc::new(config), authorities, identity })
    }
}

pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>()?;
    ensure!(!found.is_empty(), "a certificate file holds no certificate in PEM");
    Ok(found)
}
