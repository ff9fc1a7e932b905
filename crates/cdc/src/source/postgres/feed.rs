//! A replication connection that has started to stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::{BufMut, Bytes, BytesMut};
use tokio::io::ReadHalf;
use tokio::time::{Instant, timeout_at};

use super::connection::{Connection, buffered_message, next_message};
use super::pgoutput::EPOCH_MS;
use crate::change::now_ms;
use crate::transport::{self, Background, Stream, TIMEOUT};

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// The server sends each row in a packet of its own, and spends longer on waking a reader than on
/// the row. So during a flood, the reader stays away for this long before each read.
const GATHER: Duration = Duration::from_millis(1);
/// A flood is this many messages with no pause of [`GATHER`] among them.
const FLOOD: usize = 2000;
/// A read of fewer messages than this ends a flood.
const TRICKLE: usize = 50;
/// After a read of more messages than this, more are waiting already.
const BACKLOG: usize = 500;

pub struct Feed {
    stream: ReadHalf<Stream>,
    input: BytesMut,
    heard_at: Instant,
    /// Messages since the server last paused, and since the last read.
    in_a_row: usize,
    since_read: usize,
    confirmed: Arc<AtomicU64>,
    /// Keeps the server from hanging up while the reader is busy.
    _reporter: Background,
}

impl Feed {
    pub async fn start(mut connection: Connection, command: &str) -> Result<Feed> {
        connection.begin_query(command).await?;
        while connection.message(TIMEOUT).await?.0 != b'W' {}
        let (stream, mut writer) = tokio::io::split(connection.stream);
        let confirmed = Arc::new(AtomicU64::new(0));
        let reported = confirmed.clone();
        let reporter = Background::spawn(async move {
            loop {
                transport::send(&mut writer, &status(reported.load(Ordering::Relaxed))).await?;
                tokio::time::sleep(REPORT_INTERVAL).await;
            }
        });
        Ok(Feed {
            stream,
            input: connection.input,
            heard_at: Instant::now(),
            in_a_row: 0,
            since_read: 0,
            confirmed,
            _reporter: reporter,
        })
    }

    pub fn confirm(&self, lsn: u64) {
        self.confirmed.fetch_max(lsn, Ordering::Relaxed);
    }

    /// It blocks the job's thread, since an idle runtime would still be woken by every packet.
    fn let_flood_gather(&mut self) {
        let since_read = std::mem::take(&mut self.since_read);
        if self.in_a_row < FLOOD {
            return;
        }
        // A steady trickle of small transactions must not be held up for good.
        if self.in_a_row - since_read >= FLOOD && since_read < TRICKLE {
            self.in_a_row = 0;
        } else if since_read < BACKLOG {
            std::thread::sleep(GATHER);
        }
    }

    /// The next message of the stream. Without a deadline, only one that has already been read.
    pub async fn next(&mut self, deadline: Option<Instant>) -> Result<Option<Bytes>> {
        loop {
            let message = match (buffered_message(&mut self.input)?, deadline) {
                (None, Some(deadline)) => {
                    self.let_flood_gather();
                    let asked_at = Instant::now();
                    let message =
                        timeout_at(deadline, next_message(&mut self.stream, &mut self.input)).await;
                    ensure!(
                        message.is_ok() || self.heard_at.elapsed() < TIMEOUT,
                        "the server has gone silent"
                    );
                    if asked_at.elapsed() >= GATHER {
                        self.in_a_row = 0;
                    }
                    if message.is_ok() {
                        self.heard_at = Instant::now();
                    }
                    message.ok().transpose()?
                }
                (message, _) => message,
            };
            match message {
                Some((b'd', data)) => {
                    self.in_a_row += 1;
                    self.since_read += 1;
                    return Ok(Some(data));
                }
                Some((tag, _)) => {
                    ensure!(matches!(tag, b'N' | b'S'), "the server ended the stream")
                }
                None => return Ok(None),
            }
        }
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
