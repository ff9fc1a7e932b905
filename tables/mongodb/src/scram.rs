//! The server's side of SCRAM-SHA-256, as RFC 5802 and RFC 7677 give it.

use std::num::NonZeroU32;

use aws_lc_rs::{constant_time, digest, hmac, pbkdf2};
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use documents::{Error, Result, code};
use foldhash::HashMap;

pub const MECHANISM: &str = "SCRAM-SHA-256";
const ITERATIONS: NonZeroU32 = NonZeroU32::new(15_000).unwrap();
/// Some drivers insist on MongoDB's length.
const SALT_BYTES: usize = 28;

pub struct Users {
    keys: HashMap<String, Keys>,
    /// Gives every name a salt, so that a stranger cannot tell which names exist.
    salter: hmac::Key,
}

struct Keys {
    stored: digest::Digest,
    server: hmac::Tag,
}

/// An exchange that waits for the client's proof.
pub struct Challenge {
    user: String,
    /// What the client's last message must be, up to its proof.
    expected: String,
    /// The first two messages, as they are signed.
    transcript: String,
}

impl Users {
    pub fn new<'a>(passwords: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let mut users = Self {
            keys: HashMap::default(),
            salter: hmac::Key::new(hmac::HMAC_SHA256, &random::<32>()),
        };
        for (name, password) in passwords {
            let Ok(password) = stringprep::saslprep(password) else {
                tracing::warn!(
                    "{name} cannot log in by SCRAM: SASLprep forbids a character of the secret"
                );
                continue;
            };
            let mut salted = [0; digest::SHA256_OUTPUT_LEN];
            pbkdf2::derive(
                pbkdf2::PBKDF2_HMAC_SHA256,
                ITERATIONS,
                &users.salt(name),
                password.as_bytes(),
                &mut salted,
            );
            let stored = digest::digest(&digest::SHA256, sign(&salted, "Client Key").as_ref());
            users
                .keys
                .insert(name.to_owned(), Keys { stored, server: sign(&salted, "Server Key") });
        }
        users
    }

    fn salt(&self, name: &str) -> Vec<u8> {
        hmac::sign(&self.salter, name.as_bytes()).as_ref()[..SALT_BYTES].to_vec()
    }

    /// Answers the client's first message.
    pub fn challenge(&self, first: &[u8]) -> Result<(Challenge, String)> {
        let first = str::from_utf8(first).map_err(|_| failed())?;
        // Neither channel binding nor acting for another user is offered.
        let (header, bare) = first
            .split_at_checked(3)
            .filter(|(header, _)| matches!(*header, "n,," | "y,,"))
            .ok_or_else(failed)?;
        let mut attributes = bare.split(',');
        let mut attribute = |name| {
            attributes.next().and_then(|it| it.strip_prefix(name)).filter(|it| !it.is_empty())
        };
        let (user, nonce) = attribute("n=").zip(attribute("r=")).ok_or_else(failed)?;
        let user = user.replace("=2C", ",").replace("=3D", "=");
        let nonce = format!("{nonce}{}", BASE64.encode(random::<24>()));
        let answer = format!("r={nonce},s={},i={ITERATIONS}", BASE64.encode(self.salt(&user)));
        let expected = format!("c={},r={nonce}", BASE64.encode(header));
        Ok((Challenge { user, expected, transcript: format!("{bare},{answer}") }, answer))
    }

    /// Checks the client's proof. Returns the user, and the server's own proof.
    pub fn verify(&self, challenge: Challenge, last: &[u8]) -> Result<(String, String)> {
        let proof = str::from_utf8(last)
            .ok()
            .and_then(|it| it.strip_prefix(&challenge.expected)?.strip_prefix(",p="));
        let proof = proof
            .and_then(|proof| BASE64.decode(proof).ok())
            .filter(|it| it.len() == digest::SHA256_OUTPUT_LEN);
        let (proof, keys) = proof.zip(self.keys.get(&challenge.user)).ok_or_else(failed)?;
        let signed = format!("{},{}", challenge.transcript, challenge.expected);
        let signature = sign(keys.stored.as_ref(), &signed);
        let client_key: Vec<u8> =
            proof.iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect();
        let stored = digest::digest(&digest::SHA256, &client_key);
        constant_time::verify_slices_are_equal(stored.as_ref(), keys.stored.as_ref())
            .map_err(|_| failed())?;
        Ok((challenge.user, format!("v={}", BASE64.encode(sign(keys.server.as_ref(), &signed)))))
    }
}

fn sign(key: &[u8], text: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes())
}

pub fn failed() -> Error {
    Error::new(code::AUTHENTICATION_FAILED, "Authentication failed.")
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has randomness");
    bytes
}
