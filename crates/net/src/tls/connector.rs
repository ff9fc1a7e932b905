//! TLS for connections that this process opens.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use webpki::EndEntityCert;

use super::settings::provider;
use super::{TlsError, TlsSettings, files, suites};

/// Loaded certificates and settings for [`Outbound`](crate::Outbound).
#[derive(Clone)]
pub struct TlsConnector {
    pub(crate) config: Arc<ClientConfig>,
}

impl TlsConnector {
    /// Shows the certificate that `settings` names, and trusts its authorities.
    pub fn new(settings: &TlsSettings) -> Result<Self, TlsError> {
        let provider = provider(settings)?;
        let identity = files::identity(settings, &provider)?;
        let authorities = files::authorities(settings)?;
        if authorities.is_empty() {
            return Err(TlsError::Missing("tls-ca-cert-file or tls-ca-cert-dir"));
        }
        Self::build(settings, provider, Some(identity), authorities, Names::Ignored)
    }

    /// For a client, which needs no certificate of its own. If `settings` names no authorities, it
    /// trusts the system's, and then every certificate must name its host.
    pub fn for_client(settings: &TlsSettings) -> Result<Self, TlsError> {
        let provider = provider(settings)?;
        let identity = settings.cert_file.as_ref().map(|_| files::identity(settings, &provider));
        let (identity, authorities) = (identity.transpose()?, files::authorities(settings)?);
        Self::build(settings, provider, identity, authorities, Names::CheckedIfListed)
    }

    fn build(
        settings: &TlsSettings,
        provider: Arc<CryptoProvider>,
        identity: Option<CertifiedKey>,
        mut authorities: RootCertStore,
        names: Names,
    ) -> Result<Self, TlsError> {
        let algorithms = provider.signature_verification_algorithms;
        let config = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&suites::protocols(settings.protocols.as_deref())?)?;
        let config = if authorities.is_empty() {
            authorities.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            config.with_root_certificates(authorities)
        } else {
            let verifier = Arc::new(OwnAuthorities { authorities, algorithms, names });
            config.dangerous().with_custom_certificate_verifier(verifier)
        };
        let config = match identity {
            Some(key) => config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => config.with_no_client_auth(),
        };
        Ok(Self { config: Arc::new(config) })
    }
}

/// After a failover, nodes are known by IP addresses that their certificates do not list, and many
/// private certificates list no name at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Names {
    /// As between Redis's nodes.
    Ignored,
    /// A host that is dialled by its name must be among the names in its certificate, if that has
    /// any. Otherwise a public authority in the file would vouch for each of its customers.
    CheckedIfListed,
}

#[derive(Debug)]
struct OwnAuthorities {
    names: Names,
    authorities: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for OwnAuthorities {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.authorities,
            intermediates,
            now,
            self.algorithms.all,
        )?;
        let lists_names =
            EndEntityCert::try_from(certificate).is_ok_and(|it| it.valid_dns_names().count() > 0);
        if self.names == Names::CheckedIfListed
            && matches!(host, ServerName::DnsName(_))
            && lists_names
        {
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
