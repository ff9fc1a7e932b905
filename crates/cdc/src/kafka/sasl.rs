//! SASL's PLAIN (RFC 4616) and SCRAM (RFC 5802).

use std::num::NonZeroU32;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::{digest, hmac, pbkdf2, rand};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::broker::Broker;
use super::message::{Code, Message, SASL_AUTHENTICATE, SASL_HANDSHAKE};
use crate::config::Sasl;
use crate::problem::Refusal;
use crate::wire::Reader;

/// Kafka stores credentials of 4,096 to 16,384 iterations.
const MAX_ITERATIONS: u32 = 1 << 20;

pub async fn log_in(
    broker: &mut Broker,
    mechanism: Sasl,
    user: &str,
    password: &str,
) -> Result<()> {
    let (name, algorithms) = match mechanism {
        Sasl::Plain => ("PLAIN", None),
        Sasl::ScramSha256 => {
            ("SCRAM-SHA-256", Some((hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256)))
        }
        Sasl::ScramSha512 => {
            ("SCRAM-SHA-512", Some((hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512)))
        }
    };
    let response = broker.call(SASL_HANDSHAKE, Message::default().string(name)).await?;
    Reader(&response).error_code().map_err(|error| Refusal(error.to_string()))?;
    match algorithms {
        Some(algorithms) => scram(broker, algorithms, user, password).await,
        None => step(broker, &format!("\0{user}\0{password}")).await.map(drop),
    }
}

async fn step(broker: &mut Broker, message: &str) -> Result<String> {
    let response =
        broker.call(SASL_AUTHENTICATE, Message::default().bytes(message.as_bytes())).await?;
    let mut response = Reader(&response);
    let (code, why) = (Code(response.i16()?), response.string()?);
    ensure!(code == Code::NONE, Refusal(format!("Kafka refused the login: {why}")));
    Ok(str::from_utf8(response.sized()?.unwrap_or_default())?.into())
}

async fn scram(
    broker: &mut Broker,
    (signing, stretching): (hmac::Algorithm, pbkdf2::Algorithm),
    user: &str,
    password: &str,
) -> Result<()> {
    let mut nonce = [0; 18];
    rand::fill(&mut nonce).ok().context("the system has no random numbers")?;
    let nonce = hex::encode(nonce);
    let first = format!("n={},r={nonce}", user.replace('=', "=3D").replace(',', "=2C"));
    let challenge = step(broker, &format!("n,,{first}")).await?;
    let joint_nonce = attribute(&challenge, "r=")?;
    let iterations: NonZeroU32 = attribute(&challenge, "i=")?.parse()?;
    ensure!(
        joint_nonce.starts_with(&nonce) && iterations.get() <= MAX_ITERATIONS,
        "the SCRAM challenge is not valid"
    );

    let (salt, hash) =
        (BASE64_STANDARD.decode(attribute(&challenge, "s=")?)?, signing.digest_algorithm());
    let mut salted = vec![0; hash.output_len()];
    pbkdf2::derive(stretching, iterations, &salt, password.as_bytes(), &mut salted);
    let sign = |key: &[u8], text: &str| {
        hmac::sign(&hmac::Key::new(signing, key), text.as_bytes()).as_ref().to_vec()
    };
    let last = format!("c=biws,r={joint_nonce}");
    let transcript = format!("{first},{challenge},{last}");
    let client_key = sign(&salted, "Client Key");
    let signature = sign(digest::digest(hash, &client_key).as_ref(), &transcript);
    let proof =
        Vec::from_iter(client_key.iter().zip(signature).map(|(key, signature)| key ^ signature));

    let outcome = step(broker, &format!("{last},p={}", BASE64_STANDARD.encode(proof))).await?;
    let expected = BASE64_STANDARD.encode(sign(&sign(&salted, "Server Key"), &transcript));
    ensure!(attribute(&outcome, "v=")? == expected, "the broker does not know the password");
    Ok(())
}

fn attribute<'a>(message: &'a str, name: &str) -> Result<&'a str> {
    message
        .split(',')
        .find_map(|part| part.strip_prefix(name))
        .context("a SCRAM message is not valid")
}
