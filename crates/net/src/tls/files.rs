//! Certificates and keys, read from PEM files.

use std::fmt::Display;
use std::path::Path;
use std::{fs, io};

use memchr::memmem;
use pkcs8::{EncryptedPrivateKeyInfoRef, SecretDocument};
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::{TlsError, TlsSettings};

/// A PEM file without byte order marks, each of which would hide the section that it stands before.
/// Files that were joined can have several.
pub fn read_pem(path: &Path) -> io::Result<Vec<u8>> {
    let pem = fs::read(path)?;
    let lines = pem.split_inclusive(|byte| *byte == b'\n');
    Ok(Vec::from_iter(lines.map(|line| line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line)))
        .concat())
}

/// A file, and the option that named it.
#[derive(Clone, Copy)]
struct Named<'a>(&'static str, &'a Path);

impl Named<'_> {
    fn error(self, reason: impl Display) -> TlsError {
        TlsError::File { option: self.0, path: self.1.to_owned(), reason: reason.to_string() }
    }

    fn read(self) -> Result<Vec<u8>, TlsError> {
        read_pem(self.1).map_err(|error| self.error(error))
    }

    fn certificates(self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        match CertificateDer::pem_slice_iter(&self.read()?).collect::<Result<Vec<_>, _>>() {
            Ok(found) if found.is_empty() => Err(self.error("it holds no PEM certificate")),
            found => found.map_err(|error| self.error(error)),
        }
    }

    fn private_key(self, passphrase: Option<&[u8]>) -> Result<PrivateKeyDer<'static>, TlsError> {
        let pem = self.read()?;
        let text = String::from_utf8_lossy(&pem);
        if text.contains("Proc-Type: 4,ENCRYPTED") {
            return Err(
                self.error("its encryption is obsolete; convert it with `openssl pkcs8 -topk8`")
            );
        }
        let Some(encrypted) = encrypted_section(&text) else {
            return PrivateKeyDer::from_pem_slice(&pem)
                .map_err(|_| self.error("it holds no PEM private key"));
        };
        let passphrase = passphrase
            .ok_or_else(|| self.error("it is encrypted, and tls-key-file-pass is not set"))?;
        let (_, document) = SecretDocument::from_pem(encrypted).map_err(|e| self.error(e))?;
        let key = EncryptedPrivateKeyInfoRef::try_from(document.as_bytes())
            .map_err(|error| self.error(error))?
            .decrypt(passphrase)
            .map_err(|_| self.error("tls-key-file-pass does not decrypt it"))?;
        Ok(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()))
    }
}

fn encrypted_section(pem: &str) -> Option<&str> {
    const END: &str = "-----END ENCRYPTED PRIVATE KEY-----";
    let section = &pem[pem.find("-----BEGIN ENCRYPTED PRIVATE KEY-----")?..];
    Some(&section[..section.find(END)? + END.len()])
}

/// The server's certificate chain, with its key.
pub(super) fn identity(
    settings: &TlsSettings,
    provider: &CryptoProvider,
) -> Result<CertifiedKey, TlsError> {
    let named = |option, path| {
        Option::map(path, |path| Named(option, path)).ok_or(TlsError::Missing(option))
    };
    let cert_file = named("tls-cert-file", settings.cert_file.as_deref())?;
    let key_file = named("tls-key-file", settings.key_file.as_deref())?;
    let chain = cert_file.certificates()?;
    let key = key_file.private_key(settings.key_file_pass.as_deref())?;
    let key = provider.key_provider.load_private_key(key).map_err(|error| key_file.error(error))?;
    // rustls's own check refuses X.509 version 1 certificates, which OpenSSL serves.
    if key.public_key().is_some_and(|public| memmem::find(&chain[0], &public).is_none()) {
        return Err(key_file.error(format_args!("it does not match {}", cert_file.1.display())));
    }
    Ok(CertifiedKey::new(chain, key))
}

/// The authorities that vouch for clients.
pub(super) fn authorities(settings: &TlsSettings) -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    if let Some(path) = &settings.ca_cert_file {
        let file = Named("tls-ca-cert-file", path);
        for certificate in file.certificates()? {
            roots.add(certificate).map_err(|error| file.error(error))?;
        }
    }
    if let Some(path) = &settings.ca_cert_dir {
        let dir = Named("tls-ca-cert-dir", path);
        for entry in fs::read_dir(path).map_err(|error| dir.error(error))? {
            let path = entry.map_err(|error| dir.error(error))?.path();
            if has_hashed_name(&path) && path.is_file() {
                roots.add_parsable_certificates(Named(dir.0, &path).certificates()?);
            }
        }
        if roots.is_empty() {
            return Err(dir.error("it holds no certificate named by `openssl rehash`"));
        }
    }
    Ok(roots)
}

/// OpenSSL trusts only the files of a directory that are named like `9d66eef0.0`.
/// Reading the others would let in clients that Redis refuses.
fn has_hashed_name(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
    name.is_some_and(|(hash, number)| {
        hash.len() == 8
            && hash.bytes().all(|b| b.is_ascii_hexdigit())
            && number.parse::<u32>().is_ok()
    })
}
