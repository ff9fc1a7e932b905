//! One connection to a server that speaks RESP.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::{Buf, BytesMut};
use resp::{DecodeError, Value, write_request};

use crate::config::Endpoint;
use crate::problem::Refusal;
use crate::transport::{self, Address, Stream, within};

/// A primary that hangs is given up after this long, in case it has been replaced.
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Link {
    pub address: Address,
    stream: Stream,
    input: BytesMut,
}

impl Link {
    /// Logs in to `address` as `endpoint` says.
    pub async fn open(endpoint: &Endpoint, address: &Address) -> Result<Link> {
        let stream = address.connect(endpoint.tls_config()).await?;
        let mut link = Link { address: address.clone(), stream, input: BytesMut::new() };
        if let Some(password) = &endpoint.password {
            let user = endpoint.user.iter().map(String::as_str);
            let login = Vec::from_iter(["AUTH"].into_iter().chain(user).chain([password.as_str()]));
            if let Value::Error(message) = link.try_call(&login).await? {
                // An error about an unknown command quotes its arguments.
                let message = String::from_utf8_lossy(&message).replace(password, "…");
                bail!(Refusal(format!("{address} refused the login: {message}")));
            }
        }
        Ok(link)
    }

    pub async fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Result<Value> {
        accepted(self.try_call(args).await?).with_context(|| self.address.to_string())
    }

    pub async fn try_call(&mut self, args: &[impl AsRef<[u8]>]) -> Result<Value> {
        let mut request = Vec::new();
        write_request(&mut request, args);
        self.send(&request).await?;
        self.reply().await
    }

    pub async fn send(&mut self, requests: &[u8]) -> Result<()> {
        transport::send(&mut self.stream, requests).await.with_context(|| self.address.to_string())
    }

    pub async fn reply(&mut self) -> Result<Value> {
        loop {
            match Value::decode(&self.input) {
                Ok((value, len)) => {
                    self.input.advance(len);
                    return Ok(value);
                }
                Err(DecodeError::Incomplete) => {
                    let more =
                        within(TIMEOUT, transport::receive(&mut self.stream, &mut self.input));
                    more.await.with_context(|| self.address.to_string())?;
                }
                Err(error) => bail!("{}: {error}", self.address),
            }
        }
    }
}

/// Turns an error reply into an error.
pub fn accepted(reply: Value) -> Result<Value> {
    let Value::Error(message) = reply else { return Ok(reply) };
    let message = String::from_utf8_lossy(&message).into_owned();
    if message.starts_with("NOAUTH") || message.starts_with("NOPERM") {
        bail!(Refusal(message));
    }
    bail!(message)
}

pub fn is_out_of_memory(reply: &Value) -> bool {
    matches!(reply, Value::Error(message) if message.starts_with(b"OOM"))
}
