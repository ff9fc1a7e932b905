//! OpenSSL's names for protocol versions and cipher suites, mapped to what rustls has.

use rustls::crypto::aws_lc_rs::cipher_suite as suite;
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

use super::TlsError;

struct Cipher {
    suite: SupportedCipherSuite,
    name: &'static str,
    /// The keywords that select it, beside `COMMON_KEYWORDS`.
    keywords: [&'static [&'static str]; 2],
}

const COMMON_KEYWORDS: &[&str] =
    &["ALL", "DEFAULT", "HIGH", "TLSv1.2", "ECDH", "ECDHE", "EECDH", "kECDHE", "kEECDH"];
const ECDSA: &[&str] = &["ECDSA", "aECDSA"];
// Plain "RSA" means RSA key exchange, which none of these uses.
const RSA: &[&str] = &["aRSA"];
const AES256: &[&str] = &["AES", "AESGCM", "AES256"];
const AES128: &[&str] = &["AES", "AESGCM", "AES128"];
const CHACHA20: &[&str] = &["CHACHA20"];

/// TLS 1.2's ciphers, in OpenSSL's default order.
static CIPHERS: [Cipher; 6] = [
    Cipher {
        suite: suite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
        name: "ECDHE-ECDSA-AES256-GCM-SHA384",
        keywords: [ECDSA, AES256],
    },
    Cipher {
        suite: suite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
        name: "ECDHE-RSA-AES256-GCM-SHA384",
        keywords: [RSA, AES256],
    },
    Cipher {
        suite: suite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
        name: "ECDHE-ECDSA-CHACHA20-POLY1305",
        keywords: [ECDSA, CHACHA20],
    },
    Cipher {
        suite: suite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
        name: "ECDHE-RSA-CHACHA20-POLY1305",
        keywords: [RSA, CHACHA20],
    },
    Cipher {
        suite: suite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        name: "ECDHE-ECDSA-AES128-GCM-SHA256",
        keywords: [ECDSA, AES128],
    },
    Cipher {
        suite: suite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
        name: "ECDHE-RSA-AES128-GCM-SHA256",
        keywords: [RSA, AES128],
    },
];

/// TLS 1.3's suites, in OpenSSL's default order.
static SUITES: [(&str, SupportedCipherSuite); 3] = [
    ("TLS_AES_256_GCM_SHA384", suite::TLS13_AES_256_GCM_SHA384),
    ("TLS_CHACHA20_POLY1305_SHA256", suite::TLS13_CHACHA20_POLY1305_SHA256),
    ("TLS_AES_128_GCM_SHA256", suite::TLS13_AES_128_GCM_SHA256),
];

impl Cipher {
    /// A selector is a name, or keywords joined by `+` that must all apply.
    fn matches(&self, selector: &str) -> bool {
        let applies = |word| {
            COMMON_KEYWORDS.contains(&word) || self.keywords.iter().any(|set| set.contains(&word))
        };
        selector == self.name || selector.split('+').all(applies)
    }
}

/// Reads `tls-protocols`. Versions before 1.2 may be named, but are never spoken.
pub(super) fn protocols(
    list: Option<&str>,
) -> Result<Vec<&'static SupportedProtocolVersion>, TlsError> {
    let Some(list) = list else { return Ok(vec![&TLS13, &TLS12]) };
    let mut versions = Vec::new();
    for name in list.split_whitespace() {
        match name.to_ascii_lowercase().as_str() {
            "tlsv1" | "tlsv1.1" => {}
            "tlsv1.2" => versions.push(&TLS12),
            "tlsv1.3" => versions.push(&TLS13),
            _ => return Err(TlsError::Protocols(list.to_owned())),
        }
    }
    if versions.is_empty() { Err(TlsError::Protocols(list.to_owned())) } else { Ok(versions) }
}

/// Reads `tls-ciphers`, an OpenSSL cipher list. As there, unknown names select nothing.
pub(super) fn ciphers(list: Option<&str>) -> Result<Vec<SupportedCipherSuite>, TlsError> {
    let list = list.unwrap_or("DEFAULT");
    let mut available: Vec<&Cipher> = CIPHERS.iter().collect();
    let mut chosen: Vec<&Cipher> = Vec::new();
    for rule in list.split([':', ',', ' ', ';']) {
        let (rule, command) = rule.split_once('@').unwrap_or((rule, ""));
        if let Some(selector) = rule.strip_prefix(['!', '-']) {
            chosen.retain(|cipher| !cipher.matches(selector));
            available.retain(|cipher| rule.starts_with('-') || !cipher.matches(selector));
        } else if let Some(selector) = rule.strip_prefix('+') {
            chosen.sort_by_key(|cipher| cipher.matches(selector));
        } else {
            for &cipher in available.iter().filter(|cipher| cipher.matches(rule)) {
                if !chosen.iter().any(|other| other.name == cipher.name) {
                    chosen.push(cipher);
                }
            }
        }
        if command == "STRENGTH" {
            chosen.sort_by_key(|cipher| cipher.matches("AES128"));
        }
    }
    if chosen.is_empty() {
        return Err(TlsError::Ciphers { option: "tls-ciphers", list: list.to_owned() });
    }
    Ok(chosen.iter().map(|cipher| cipher.suite).collect())
}

/// Reads `tls-ciphersuites`, names separated by colons.
pub(super) fn ciphersuites(list: Option<&str>) -> Result<Vec<SupportedCipherSuite>, TlsError> {
    let Some(list) = list else { return Ok(SUITES.iter().map(|(_, suite)| *suite).collect()) };
    let find = |name: &str| SUITES.iter().find(|(known, _)| *known == name.trim());
    let chosen: Vec<_> = list.split(':').filter_map(find).map(|(_, suite)| *suite).collect();
    if chosen.is_empty() {
        return Err(TlsError::Ciphers { option: "tls-ciphersuites", list: list.to_owned() });
    }
    Ok(chosen)
}
