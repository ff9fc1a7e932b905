//! The names and secrets that all three protocols accept.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Formatter};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};

/// A name is a user's, or a DynamoDB access key's ID. Secrets are kept as they are given, since
/// SigV4 cannot be checked against a hash.
#[derive(Clone, Default)]
pub struct Credentials(BTreeMap<String, String>);

/// Names the line and never quotes it, since it may hold a secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} {fault}")]
pub struct BadCredentials {
    line: usize,
    fault: &'static str,
}

impl Credentials {
    /// One `name:secret` a line. Blank lines are skipped, and so are comments, which start at a `#`
    /// that begins the line or follows a space.
    pub fn parse(text: &str) -> Result<Self, BadCredentials> {
        let mut secrets = BTreeMap::new();
        for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let text = without_comment(text).trim();
            if text.is_empty() {
                continue;
            }
            let bad = |fault| BadCredentials { line, fault };
            let (name, secret) = text.split_once(':').ok_or(bad("is not NAME:SECRET"))?;
            let (name, secret) = (name.trim(), secret.trim());
            if name.is_empty() || secret.is_empty() {
                return Err(bad("has an empty name or secret"));
            }
            if name.contains(char::is_control) || secret.contains(char::is_control) {
                return Err(bad("has a control character; the text must be UTF-8"));
            }
            if secrets.insert(name.into(), secret.into()).is_some() {
                return Err(bad("repeats a name"));
            }
        }
        Ok(Self(secrets))
    }

    /// With none, clients are not asked who they are.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn secret(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Its time tells nothing of the secret.
    pub fn verify(&self, name: &str, secret: &[u8]) -> bool {
        let known = self.secret(name);
        let expected = digest(&SHA256, known.unwrap_or_default().as_bytes());
        verify_slices_are_equal(expected.as_ref(), digest(&SHA256, secret).as_ref()).is_ok()
            && known.is_some()
    }

    /// Each name with its secret.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, secret)| (name.as_str(), secret.as_str()))
    }
}

fn without_comment(line: &str) -> &str {
    let mut starts = line.match_indices('#').map(|(start, _)| &line[..start]);
    starts.find(|before| before.is_empty() || before.ends_with([' ', '\t'])).unwrap_or(line)
}

impl Debug for Credentials {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.debug_list().entries(self.0.keys()).finish()
    }
}
