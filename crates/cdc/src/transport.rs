//! TCP connections, with or without TLS.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::BytesMut;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

/// How long a peer may stay silent while it owes an answer.
pub const TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_SIZE: usize = 64 << 10;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn new(host: &str, port: u16) -> Address {
        Address { host: host.trim_matches(['[', ']']).into(), port }
    }

    pub fn parse(text: &str) -> Result<Address> {
        let (host, port) = text.rsplit_once(':').context("an address is HOST:PORT")?;
        Ok(Address::new(host, port.parse().context("an address is HOST:PORT")?))
    }

    pub async fn connect(&self, tls: Option<&Arc<ClientConfig>>) -> Result<Stream> {
        let connecting = TcpStream::connect((self.host.as_str(), self.port));
        let socket = within(CONNECT_TIMEOUT, connecting).await;
        let socket = socket.with_context(|| format!("cannot connect to {self}"))?;
        socket.set_nodelay(true)?;
        match tls {
            Some(tls) => self.secure(Box::new(socket), tls).await,
            None => Ok(Box::new(socket)),
        }
    }

    pub async fn secure(&self, stream: Stream, tls: &Arc<ClientConfig>) -> Result<Stream> {
        let name = ServerName::try_from(self.host.clone())?;
        let handshake = TlsConnector::from(tls.clone()).connect(name, stream);
        let stream = within(CONNECT_TIMEOUT, handshake).await;
        Ok(Box::new(stream.with_context(|| format!("TLS with {self} failed"))?))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

pub async fn within<T, E: Into<anyhow::Error>>(
    limit: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    match tokio::time::timeout(limit, work).await {
        Ok(result) => result.map_err(Into::into),
        Err(_) => Err(anyhow!("no answer in {limit:?}")),
    }
}

pub async fn send(stream: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> Result<()> {
    within(TIMEOUT, async {
        stream.write_all(bytes).await?;
        stream.flush().await
    })
    .await
}

/// Appends what arrives next. Cancelling it loses nothing.
pub async fn receive(stream: &mut (impl AsyncRead + Unpin), input: &mut BytesMut) -> Result<()> {
    input.reserve(READ_SIZE);
    ensure!(stream.read_buf(input).await? > 0, "the connection closed");
    Ok(())
}

/// A task that ends when this is dropped.
pub struct Background(tokio::task::JoinHandle<anyhow::Error>);

impl Background {
    /// The task runs until it fails.
    pub fn spawn(
        task: impl Future<Output = Result<std::convert::Infallible>> + Send + 'static,
    ) -> Background {
        Background(tokio::spawn(async {
            let Err(error) = task.await;
            error
        }))
    }

    /// Returns the task's error, if it has failed. It must not be asked again after that.
    pub async fn check(&mut self) -> Result<()> {
        if self.0.is_finished() { Err((&mut self.0).await?) } else { Ok(()) }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.abort();
    }
}
