//! PostgreSQL's simple query protocol, which is also what starts replication.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::config::Endpoint;
use crate::problem::Refusal;
use crate::transport::{self, Stream, TIMEOUT, within};
use crate::wire::Reader;

/// For what waits on other sessions, such as making a slot.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// The first six fix how values are printed, and the last four free the lock and the slot of an
/// instance whose machine has died.
const SETTINGS: [(&str, &str); 15] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("TimeZone", "UTC"),
    ("bytea_output", "hex"),
    ("extra_float_digits", "3"),
    ("IntervalStyle", "postgres"),
    // A policy then fails a backfill, where it would silently leave rows out.
    ("row_security", "off"),
    ("application_name", "larder_cdc"),
    ("statement_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    ("idle_session_timeout", "0"),
    ("tcp_keepalives_idle", "6"),
    ("tcp_keepalives_interval", "3"),
    ("tcp_keepalives_count", "3"),
    ("wal_sender_timeout", "15s"),
];

/// Before version 17 there is no such setting, and a login that names it is refused.
const NO_TRANSACTION_TIMEOUT: &str =
    "SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'transaction_timeout'";

pub struct Connection {
    pub stream: Stream,
    pub input: BytesMut,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Queries,
    Replication,
}

impl Connection {
    pub async fn open(endpoint: &Endpoint, purpose: Purpose) -> Result<Connection> {
        let stream = endpoint.address.connect(None).await?;
        let mut connection = Connection { stream, input: BytesMut::new() };
        if let Some(tls) = endpoint.tls_config() {
            connection
                .send(|out| {
                    frontend::ssl_request(out);
                    Ok(())
                })
                .await?;
            let answer = within(TIMEOUT, connection.stream.read_u8()).await?;
            ensure!(answer == b'S', Refusal(format!("{endpoint} does not offer TLS")));
            connection.stream = endpoint.address.secure(connection.stream, tls).await?;
        }
        connection
            .log_in(endpoint, purpose)
            .await
            .with_context(|| format!("cannot connect to {endpoint}"))?;
        connection.query(NO_TRANSACTION_TIMEOUT).await?;
        Ok(connection)
    }

    async fn log_in(&mut self, endpoint: &Endpoint, purpose: Purpose) -> Result<()> {
        let user = endpoint.user.as_deref().unwrap_or_default();
        let replication = (purpose == Purpose::Replication).then_some(("replication", "database"));
        let parameters = [("user", user), ("database", &endpoint.path)]
            .into_iter()
            .chain(SETTINGS)
            .chain(replication);
        self.send(|out| frontend::startup_message(parameters, out)).await?;
        let password = || {
            let password = endpoint.password.as_deref().map(str::as_bytes);
            password.ok_or_else(|| Refusal("the server wants a password".into()))
        };
        let mut scram = None;
        loop {
            let (tag, body) = self.message(TIMEOUT).await?;
            let mut body = Reader(&body);
            if tag == b'Z' {
                ensure!(scram.is_none(), "the server did not prove that it knows the password");
                return Ok(());
            } else if tag != b'R' {
                continue;
            }
            match (body.i32()?, &mut scram) {
                (0, None) => {}
                (3, None) => {
                    let password = password()?;
                    self.send(|out| frontend::password_message(password, out)).await?;
                }
                (5, None) => {
                    let hash = md5_hash(user.as_bytes(), password()?, body.take(4)?.try_into()?);
                    self.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                (10, None) => {
                    let scram =
                        scram.insert(ScramSha256::new(password()?, ChannelBinding::unsupported()));
                    self.send(|out| {
                        frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out)
                    })
                    .await?;
                }
                (11, Some(scram)) => {
                    scram.update(body.0)?;
                    self.send(|out| frontend::sasl_response(scram.message(), out)).await?;
                }
                (12, Some(exchange)) => {
                    exchange.finish(body.0)?;
                    scram = None;
                }
                (method, _) => {
                    bail!(Refusal(format!("authentication method {method} is not supported")))
                }
            }
        }
    }

    async fn send(
        &mut self,
        write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>,
    ) -> Result<()> {
        let mut out = BytesMut::new();
        write(&mut out)?;
        transport::send(&mut self.stream, &out).await
    }

    pub async fn message(&mut self, limit: Duration) -> Result<(u8, Bytes)> {
        within(limit, next_message(&mut self.stream, &mut self.input)).await
    }

    pub async fn begin_query(&mut self, sql: &str) -> Result<()> {
        self.send(|out| frontend::query(sql, out)).await
    }

    /// The next row of the query that was begun, as its count and its cells.
    pub async fn next_row(&mut self, limit: Duration) -> Result<Option<Bytes>> {
        loop {
            match self.message(limit).await {
                Ok((b'D', row)) => return Ok(Some(row)),
                Ok((b'Z', _)) => return Ok(None),
                Ok(_) => {}
                Err(error) => {
                    // After the server's own error, the connection can still be used.
                    if error.is::<ServerError>() {
                        while self.message(TIMEOUT).await.is_ok_and(|(tag, _)| tag != b'Z') {}
                    }
                    return Err(error);
                }
            }
        }
    }

    /// The cells of all its rows, in one list. NULL reads as the empty string.
    pub async fn query_within(&mut self, limit: Duration, sql: &str) -> Result<Vec<String>> {
        self.begin_query(sql).await?;
        let mut values = Vec::new();
        while let Some(row) = self.next_row(limit).await? {
            let mut row = Reader(&row);
            for _ in 0..row.i16()? {
                values.push(String::from_utf8_lossy(row.sized()?.unwrap_or_default()).into_owned());
            }
        }
        Ok(values)
    }

    pub async fn query(&mut self, sql: &str) -> Result<Vec<String>> {
        self.query_within(TIMEOUT, sql).await
    }

    pub async fn value(&mut self, sql: &str) -> Result<String> {
        self.query(sql).await?.into_iter().next().with_context(|| format!("{sql} gave nothing"))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct ServerError(String);

/// A message that has all arrived. An error from the server is an error.
pub fn buffered_message(input: &mut BytesMut) -> Result<Option<(u8, Bytes)>> {
    let Some(&[tag, len @ ..]) = input.first_chunk::<5>() else { return Ok(None) };
    let len =
        (u32::from_be_bytes(len) as usize).checked_sub(4).filter(|_| tag.is_ascii_alphanumeric());
    let len = len.context("the server does not speak PostgreSQL's protocol")?;
    if input.len() - 5 < len {
        return Ok(None);
    }
    input.advance(5);
    let body = input.split_to(len).freeze();
    if tag != b'E' {
        return Ok(Some((tag, body)));
    }
    let text = String::from_utf8_lossy(&body);
    let field =
        |code: char| text.split('\0').find_map(|field| field.strip_prefix(code)).unwrap_or("");
    let message = format!("{} {}", field('M'), field('D')).trim_end().to_owned();
    // A refused login, or a database that does not exist.
    if field('C').starts_with("28") || field('C') == "3D000" {
        bail!(Refusal(message));
    }
    bail!(ServerError(message))
}

/// Cancelling it loses nothing.
pub async fn next_message(
    stream: &mut (impl AsyncRead + Unpin),
    input: &mut BytesMut,
) -> Result<(u8, Bytes)> {
    loop {
        match buffered_message(input)? {
            Some(message) => return Ok(message),
            None => transport::receive(stream, input).await?,
        }
    }
}

pub fn parse_lsn(text: &str) -> Result<u64> {
    let (high, low) = text.split_once('/').context("an LSN is not valid")?;
    Ok(u64::from_str_radix(high, 16)? << 32 | u64::from_str_radix(low, 16)?)
}

pub fn lsn_text(lsn: u64) -> String {
    format!("{:X}/{:X}", lsn >> 32, lsn as u32)
}
