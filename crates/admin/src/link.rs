//! A blocking connection to one server.

use std::io::{Read, Write};
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use net::{Dialer, Outbound, TlsConnector, TlsSettings};
use resp::{DecodeError, Value, write_request};
use topology::Address;

const READ_SIZE: usize = 64 << 10;
const PASSWORD_VARIABLE: &str = "REDISCLI_AUTH";

/// How to reach every node.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Connecting")]
pub struct Access {
    /// The ACL user to log in as
    #[arg(long, global = true)]
    user: Option<String>,
    /// Defaults to $REDISCLI_AUTH
    #[arg(long, short = 'a', global = true)]
    password: Option<String>,
    /// Connects with TLS, trusting the authorities in this file
    #[arg(long, global = true, value_name = "FILE", requires = "cert")]
    cacert: Option<PathBuf>,
    /// The certificate to show
    #[arg(long, global = true, value_name = "FILE", requires_all = ["cacert", "key"])]
    cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, global = true, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// How long to wait for a reply, or for the nodes to agree
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 60)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

impl Access {
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.into())
    }

    /// The user and password, if there is a password.
    pub fn credentials(&self) -> Option<[String; 2]> {
        let password = self.password.clone().or_else(|| std::env::var(PASSWORD_VARIABLE).ok())?;
        Some([self.user.clone().unwrap_or_else(|| "default".into()), password])
    }

    pub fn connect(&self, address: &Address) -> Result<Link> {
        let tls = self.cacert.is_some().then(|| {
            TlsConnector::new(&TlsSettings {
                ca_cert_file: self.cacert.clone(),
                cert_file: self.cert.clone(),
                key_file: self.key.clone(),
                ..TlsSettings::default()
            })
        });
        let dialer = Dialer { timeout: self.timeout(), source: None, tls: tls.transpose()? };
        let socket = dialer.dial(&address.host, address.port);
        let socket = socket.with_context(|| format!("cannot connect to {address}"))?;
        let mut link = Link { address: address.clone(), socket, input: Vec::new() };
        if let Some([user, password]) = self.credentials()
            && let Value::Error(message) = link.try_call(&["AUTH", &user, &password])?
        {
            bail!("{address} refused the login: {}", String::from_utf8_lossy(&message));
        }
        Ok(link)
    }
}

pub fn parse_address(text: &str) -> Result<Address> {
    let (host, port) = text.rsplit_once(':').context("an address is HOST:PORT")?;
    Ok(Address::new(host.trim_matches(['[', ']']), port.parse().context("the port is no number")?))
}

pub struct Link {
    pub address: Address,
    socket: Outbound,
    input: Vec<u8>,
}

impl Link {
    pub fn ip(&self) -> Result<IpAddr> {
        Ok(self.socket.socket().peer_addr()?.ip())
    }

    /// Runs a command whose arguments hold no spaces. An error reply is an error.
    pub fn run(&mut self, line: &str) -> Result<Value> {
        match self.try_run(line)? {
            Value::Error(message) => {
                bail!("{} refused {line}: {}", self.address, String::from_utf8_lossy(&message))
            }
            reply => Ok(reply),
        }
    }

    pub fn try_run(&mut self, line: &str) -> Result<Value> {
        self.try_call(&Vec::from_iter(line.split(' ')))
    }

    pub fn text(&mut self, line: &str) -> Result<String> {
        let reply = self.run(line)?;
        let text = reply.as_bytes().with_context(|| format!("{line} gave {reply:?}"))?;
        Ok(String::from_utf8_lossy(text).into_owned())
    }

    pub fn integer(&mut self, line: &str) -> Result<i64> {
        let reply = self.run(line)?;
        reply.as_integer().with_context(|| format!("{line} gave {reply:?}"))
    }

    /// One field of a reply in the form of INFO.
    pub fn field(&mut self, line: &str, name: &str) -> Result<Option<String>> {
        let text = self.text(line)?;
        Ok(text.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.into())))
    }

    pub fn try_call(&mut self, args: &[impl AsRef<[u8]>]) -> Result<Value> {
        let mut request = Vec::new();
        write_request(&mut request, args);
        self.exchange(&request).with_context(|| format!("{} did not answer", self.address))
    }

    fn exchange(&mut self, request: &[u8]) -> Result<Value> {
        self.socket.write_all(request)?;
        self.socket.flush()?;
        let mut chunk = [0; READ_SIZE];
        loop {
            match Value::decode(&self.input) {
                Ok((value, len)) => {
                    self.input.drain(..len);
                    return Ok(value);
                }
                Err(DecodeError::Incomplete) => match self.socket.read(&mut chunk)? {
                    0 => bail!("the connection closed"),
                    len => self.input.extend_from_slice(&chunk[..len]),
                },
                Err(error) => return Err(error.into()),
            }
        }
    }
}
