//! Verifies AWS Signature Version 4. A user's name is the access key id, and its secret the key.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac::{self, HMAC_SHA256, Key};
use hyper::http::request::Parts;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use parking_lot::Mutex;
use store::{Credentials, Micros};

use crate::error::{Error, Fault, Result};
use crate::schema::SECOND;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const MAX_SKEW: Micros = 15 * 60 * SECOND;

/// A request whose headers are in order, but whose body has yet to be checked.
pub struct Signed {
    key: Key,
    /// The string to sign, up to the hash of the canonical request.
    preamble: String,
    /// The canonical request, up to the hash of the body.
    canonical: Vec<u8>,
    signature: Vec<u8>,
}

/// A connection's last credential and its signing key, which takes four HMACs to derive.
#[derive(Default)]
pub struct KeyCache(Mutex<Option<(String, Key)>>);

impl Signed {
    /// Makes the checks that need no body, so that a stranger's is never read.
    pub fn read(head: &Parts, users: &Credentials, keys: &KeyCache, now: Micros) -> Result<Signed> {
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        let authorization = header("authorization").and_then(|it| it.strip_prefix(ALGORITHM));
        let authorization = authorization.ok_or_else(|| {
            Fault::MissingAuthenticationToken.saying("Request is missing Authentication Token")
        })?;
        let parameter = |name: &str| {
            let mut parts = authorization.split([',', ' ']);
            parts.find_map(|part| part.strip_prefix(name)?.strip_prefix('=')).ok_or_else(|| {
                incomplete(format!("Authorization header requires '{name}' parameter."))
            })
        };
        let (credential, signed_headers) = (parameter("Credential")?, parameter("SignedHeaders")?);
        let signature = hex::decode(parameter("Signature")?).map_err(|_| mismatch())?;
        let time = header("x-amz-date")
            .ok_or_else(|| incomplete("Authorization header requires a 'X-Amz-Date' header."))?;
        check_time(time, now)?;
        let (user, scope) = credential.split_once('/').unwrap_or((credential, ""));
        check_scope(scope, time)?;
        let secret = users.secret(user).ok_or_else(|| {
            Fault::UnrecognizedClient
                .saying("The security token included in the request is invalid.")
        })?;
        Ok(Signed {
            key: keys.get(credential, || signing_key(secret, scope)),
            preamble: format!("{ALGORITHM}\n{time}\n{scope}\n"),
            canonical: canonical_head(head, signed_headers)?,
            signature,
        })
    }

    pub fn verify(mut self, body: &[u8]) -> Result<()> {
        self.canonical.extend_from_slice(hex::encode(digest(&SHA256, body)).as_bytes());
        self.preamble.push_str(&hex::encode(digest(&SHA256, &self.canonical)));
        hmac::verify(&self.key, self.preamble.as_bytes(), &self.signature).map_err(|_| mismatch())
    }
}

impl KeyCache {
    fn get(&self, credential: &str, derive: impl FnOnce() -> Key) -> Key {
        let mut last = self.0.lock();
        last.take_if(|(cached, _)| cached != credential);
        last.get_or_insert_with(|| (credential.into(), derive())).1.clone()
    }
}

fn signing_key(secret: &str, scope: &str) -> Key {
    let first = Key::new(HMAC_SHA256, format!("AWS4{secret}").as_bytes());
    let next = |key, part: &str| Key::new(HMAC_SHA256, hmac::sign(&key, part.as_bytes()).as_ref());
    scope.split('/').fold(first, next)
}

fn canonical_head(head: &Parts, signed_headers: &str) -> Result<Vec<u8>> {
    // Unless the operation is signed, a captured GetItem could be replayed as a DeleteItem.
    for required in ["host", "x-amz-target"] {
        if !signed_headers.split(';').any(|name| name == required) {
            let message =
                format!("'{required}' must be a 'SignedHeader' in the AWS Authorization.");
            return Err(Fault::InvalidSignature.saying(message));
        }
    }
    // The order is required, and keeps a long header from being named over and over.
    if !signed_headers.split(';').is_sorted_by(|a, b| a < b && !b.contains(char::is_uppercase)) {
        return Err(incomplete("SignedHeaders must be in lower case and in ascending order."));
    }
    // The protocol has no query, and a path only behind a proxy. That is encoded a second time.
    let path = head.uri.path().replace('%', "%25");
    let mut canonical = format!("{}\n{path}\n\n", head.method).into_bytes();
    for name in signed_headers.split(';') {
        let values = head.headers.get_all(name).iter().map(|value| {
            let words = value.as_bytes().split(u8::is_ascii_whitespace);
            words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(&b' ')
        });
        let values = values.collect::<Vec<_>>().join(&b',');
        [name.as_bytes(), b":", &values, b"\n"]
            .iter()
            .for_each(|it| canonical.extend_from_slice(it));
    }
    canonical.extend_from_slice(format!("\n{signed_headers}\n").as_bytes());
    Ok(canonical)
}

fn check_time(time: &str, now: Micros) -> Result<()> {
    let parsed =
        DateTime::strptime("%Y%m%dT%H%M%SZ", time).and_then(|it| Offset::UTC.to_timestamp(it));
    let signed = parsed.map_err(|_| {
        incomplete(format!("Date must be in ISO-8601 'basic format'. Got '{time}'."))
    })?;
    // SDKs look for these words, and then correct their clocks by the response's `Date`.
    let message = match signed.as_microsecond() - now {
        ahead if ahead > MAX_SKEW => format!("Signature not yet current: {time} is still later"),
        ahead if ahead < -MAX_SKEW => format!("Signature expired: {time} is now earlier"),
        _ => return Ok(()),
    };
    Err(Fault::InvalidSignature.saying(format!("{message} than the server's time by over 15 min.")))
}

/// Any region will do.
fn check_scope(scope: &str, time: &str) -> Result<()> {
    match scope.splitn(5, '/').collect::<Vec<_>>()[..] {
        [date, _, "dynamodb", "aws4_request"] if time.get(..8) == Some(date) => Ok(()),
        _ => Err(Fault::InvalidSignature.saying(format!(
            "Credential should be scoped to the request's date, a region, 'dynamodb' and \
             'aws4_request', not '{scope}'."
        ))),
    }
}

fn incomplete(message: impl Into<String>) -> Error {
    Fault::IncompleteSignature.saying(message)
}

fn mismatch() -> Error {
    Fault::InvalidSignature.saying(
        "The request signature we calculated does not match the signature you provided. Check your \
         AWS Secret Access Key and signing method. Consult the service documentation for details.",
    )
}
