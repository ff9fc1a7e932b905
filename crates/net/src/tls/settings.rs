//! Redis's `tls-*` options, turned into a rustls configuration.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::SingleCertAndKey;

use super::resumption::SessionCache;
use super::{files, suites};

/// Each field is the `tls-*` option of the same name, and has its default.
#[derive(Clone, PartialEq, Eq)]
pub struct TlsSettings {
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub key_file_pass: Option<Vec<u8>>,
    pub ca_cert_file: Option<PathBuf>,
    pub ca_cert_dir: Option<PathBuf>,
    pub auth_clients: ClientAuth,
    pub protocols: Option<String>,
    pub ciphers: Option<String>,
    pub ciphersuites: Option<String>,
    pub prefer_server_ciphers: bool,
    pub session_caching: bool,
    /// Zero asks for the largest cache.
    pub session_cache_size: usize,
    pub session_cache_timeout: Duration,
}

impl Default for TlsSettings {
    fn default() -> Self {
        Self {
            cert_file: None,
            key_file: None,
            key_file_pass: None,
            ca_cert_file: None,
            ca_cert_dir: None,
            auth_clients: ClientAuth::Required,
            protocols: None,
            ciphers: None,
            ciphersuites: None,
            prefer_server_ciphers: false,
            session_caching: true,
            session_cache_size: 20_480,
            session_cache_timeout: Duration::from_secs(300),
        }
    }
}

/// Whether clients show a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    Off,
    /// A certificate that is shown must still be valid.
    Optional,
    Required,
}

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("TLS needs {0}")]
    Missing(&'static str),
    #[error("cannot use {option} {}: {reason}", path.display())]
    File { option: &'static str, path: PathBuf, reason: String },
    #[error("tls-protocols \"{0}\" must name TLSv1.2, TLSv1.3 or both")]
    Protocols(String),
    #[error("{option} \"{list}\" selects no supported cipher")]
    Ciphers { option: &'static str, list: String },
    #[error(transparent)]
    Library(#[from] rustls::Error),
}

/// Loaded certificates and settings. Clones share one session cache, across threads too.
#[derive(Clone)]
pub struct TlsAcceptor {
    pub(super) config: Arc<ServerConfig>,
}

impl From<ServerConfig> for TlsAcceptor {
    fn from(config: ServerConfig) -> Self {
        Self { config: Arc::new(config) }
    }
}

impl TlsAcceptor {
    /// For connections that no reactor owns.
    pub fn config(&self) -> Arc<ServerConfig> {
        self.config.clone()
    }

    /// Reads the files that `settings` names.
    pub fn new(settings: &TlsSettings) -> Result<Self, TlsError> {
        let provider = provider(settings)?;
        let identity = files::identity(settings, &provider)?;

        let mut config = ServerConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&suites::protocols(settings.protocols.as_deref())?)?
            .with_client_cert_verifier(client_verifier(settings, provider)?)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        config.ignore_client_order = settings.prefer_server_ciphers;
        if settings.session_caching {
            let cache =
                SessionCache::new(settings.session_cache_size, settings.session_cache_timeout);
            config.session_storage = Arc::new(cache);
        } else {
            config.session_storage = Arc::new(NoServerSessionStorage {});
            config.send_tls13_tickets = 0;
        }
        Ok(config.into())
    }
}

pub(super) fn provider(settings: &TlsSettings) -> Result<Arc<CryptoProvider>, TlsError> {
    let mut cipher_suites = suites::ciphersuites(settings.ciphersuites.as_deref())?;
    cipher_suites.extend(suites::ciphers(settings.ciphers.as_deref())?);
    Ok(Arc::new(CryptoProvider { cipher_suites, ..aws_lc_rs::default_provider() }))
}

fn client_verifier(
    settings: &TlsSettings,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
    let authorities = Arc::new(files::authorities(settings)?);
    // A long list of authorities' names would overflow the certificate request.
    let builder = WebPkiClientVerifier::builder_with_provider(authorities, provider)
        .clear_root_hint_subjects();
    let builder = match settings.auth_clients {
        ClientAuth::Off => return Ok(WebPkiClientVerifier::no_client_auth()),
        ClientAuth::Optional => builder.allow_unauthenticated(),
        ClientAuth::Required => builder,
    };
    builder.build().map_err(|_| {
        TlsError::Missing("tls-ca-cert-file or tls-ca-cert-dir, unless tls-auth-clients is no")
    })
}
