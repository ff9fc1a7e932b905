//! Passwords, which are kept only as SHA-256 hashes.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::{AclError, RuleError};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PasswordHash([u8; 32]);

impl PasswordHash {
    pub fn of(password: &[u8]) -> Self {
        Self(Sha256::digest(password).into())
    }

    pub fn from_hex(text: &[u8]) -> Result<Self, RuleError> {
        let mut hash = [0; 32];
        if text.iter().any(u8::is_ascii_uppercase) || hex::decode_to_slice(text, &mut hash).is_err()
        {
            return Err(RuleError::BadHash);
        }
        Ok(Self(hash))
    }

    pub fn to_hex(self) -> String {
        hex::encode(self.0)
    }

    /// Takes the same time whichever hash matches, and however nearly.
    pub fn is_among<'a>(self, hashes: impl IntoIterator<Item = &'a Self>) -> bool {
        let none = subtle::Choice::from(0);
        hashes.into_iter().fold(none, |found, hash| found | hash.0.ct_eq(&self.0)).into()
    }
}

/// ACL GENPASS: enough hexadecimal digits, from the system's generator, to hold `bits`.
pub fn generate_password(bits: i64) -> Result<String, AclError> {
    let Ok(bits @ 1..=4096) = usize::try_from(bits) else { return Err(AclError::PasswordBits) };
    let mut bytes = vec![0; bits.div_ceil(8)];
    getrandom::fill(&mut bytes).map_err(AclError::NoRandomness)?;
    let mut password = hex::encode(bytes);
    password.truncate(bits.div_ceil(4));
    Ok(password)
}
