//! A replication connection that has started to stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::{BufMut, Bytes, BytesMut};
use futures_util::FutureExt;
use tokio::io::{AsyncWriteExt, ReadHalf};
use tokio::time::{Instant, timeout_at};

use super::connection::{Connection, buffered_message, next_message};
use super::pgoutput::EPOCH_MS;
use crate::change::now_ms;
use crate::transport::{self, Background, Stream, TIMEOUT};

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// To a reader that keeps up, the server sends each row in a packet of its own, which takes most of
/// its time. Left unread for this long, rows queue on its side and leave together.
const GATHERING_TIME: Duration = Duration::from_millis(10);

pub struct Feed {
    stream: ReadHalf<Stream>,
    input: BytesMut,
    heard_at: Instant,
    confirmed: Arc<AtomicU64>,
    /// Keeps the server from hanging up while the reader is busy.
    _reporter: Background,
}

impl Feed {
    /// A server that shuts down waits until all it sent is confirmed, which behind a failing sink is
    /// never. It ends `witness`, an ordinary session, first, and the feed then hangs up.
    pub async fn start(
        mut connection: Connection,
        command: &str,
        mut witness: Connection,
    ) -> Result<Feed> {
        connection.begin_query(command).await?;
        while connection.message(TIMEOUT).await?.0 != b'W' {}
        let (stream, mut writer) = tokio::io::split(connection.stream);
        let confirmed = Arc::new(AtomicU64::new(0));
        let reported = confirmed.clone();
        let reporter = Background::spawn(async move {
            loop {
                transport::send(&mut writer, &status(reported.load(Ordering::Relaxed))).await?;
                tokio::time::sleep(REPORT_INTERVAL).await;
                if let Err(error) = witness.query("").await {
                    writer.shutdown().await?;
                    return Err(error);
                }
            }
        });
        Ok(Feed {
            stream,
            input: connection.input,
            heard_at: Instant::now(),
            confirmed,
            _reporter: reporter,
        })
    }

    pub fn confirm(&self, lsn: u64) {
        self.confirmed.fetch_max(lsn, Ordering::Relaxed);
    }

    /// The next message of the stream. Without a deadline, only one that has already been read.
    pub async fn next(
        &mut self,
        deadline: Option<Instant>,
        may_gather: bool,
    ) -> Result<Option<Bytes>> {
        loop {
            let message = match (buffered_message(&mut self.input)?, deadline) {
                (None, Some(deadline)) => {
                    let message = timeout_at(deadline, self.receive(may_gather)).await;
                    ensure!(
                        message.is_ok() || self.heard_at.elapsed() < TIMEOUT,
                        "the server has gone silent"
                    );
                    if message.is_ok() {
                        self.heard_at = Instant::now();
                    }
                    message.ok().transpose()?
                }
                (message, _) => message,
            };
            match message {
                Some((b'd', data)) => return Ok(Some(data)),
                Some((tag, _)) => {
                    ensure!(matches!(tag, b'N' | b'S'), "the server ended the stream")
                }
                None => return Ok(None),
            }
        }
    }

    /// Lets rows gather only once it has read all there is, so a backlog is never held up.
    async fn receive(&mut self, may_gather: bool) -> Result<(u8, Bytes)> {
        if may_gather {
            if let Some(message) = next_message(&mut self.stream, &mut self.input).now_or_never() {
                return message;
            }
            // On the runtime's timer, each packet would still wake this thread.
            std::thread::sleep(GATHERING_TIME);
        }
        next_message(&mut self.stream, &mut self.input).await
    }
}

/// It asks for a reply, so that silence means a dead server.
fn status(lsn: u64) -> Vec<u8> {
    let mut message = b"d\0\0\0\x26r".to_vec();
    for field in [lsn, lsn, lsn, now_ms().saturating_sub(EPOCH_MS) * 1000] {
        message.put_u64(field);
    }
    message.push(1);
    message
}
