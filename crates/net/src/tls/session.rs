//! One connection's TLS state. It turns bytes into bytes, and never touches the socket.

use std::io::{self, BufRead, IoSlice, Write};
use std::sync::Arc;

use resp::Output;
use rustls::{Connection, ServerConnection};

use super::{TlsAcceptor, subject};
use crate::outbox::{Outbox, OutboxPool};

const RECORD_BYTES: usize = 16 * 1024;
/// How much is encrypted ahead of the socket. It bounds a slow reader's share of a turn, and
/// leaves the rest of a shared value uncopied.
const RECORDS_PER_SEAL: usize = 8;
const PIECES_PER_RECORD: usize = 16;

pub(crate) struct Session {
    tls: Connection,
    /// Queued by the owner, and not yet encrypted. Never empty.
    pub plaintext: Option<Box<Outbox>>,
    peer_has_closed: bool,
    failure: Option<String>,
}

impl Session {
    pub fn new(acceptor: &TlsAcceptor) -> Result<Self, rustls::Error> {
        Ok(Self::around(ServerConnection::new(Arc::clone(&acceptor.config))?.into()))
    }

    pub fn around(mut tls: Connection) -> Self {
        tls.set_buffer_limit(None);
        Self { tls, plaintext: None, peer_has_closed: false, failure: None }
    }

    pub fn is_handshaking(&self) -> bool {
        self.tls.is_handshaking()
    }

    pub fn peer_has_closed(&self) -> bool {
        self.peer_has_closed
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    pub fn peer_common_name(&self) -> Option<String> {
        subject::common_name(
            self.tls.peer_certificates().filter(|_| !self.is_handshaking())?.first()?,
        )
    }

    /// Takes bytes from the wire, and appends what they decrypt to.
    pub fn open(&mut self, records: &[u8], plaintext: &mut Vec<u8>) {
        if let Err(error) = self.try_open(records, plaintext) {
            self.failure = Some(error.to_string());
        }
    }

    fn try_open(&mut self, mut records: &[u8], plaintext: &mut Vec<u8>) -> io::Result<()> {
        while !records.is_empty() && !self.peer_has_closed {
            self.tls.read_tls(&mut records)?;
            let state = self.tls.process_new_packets().map_err(io::Error::other)?;
            self.peer_has_closed = state.peer_has_closed();
            let end = plaintext.len() + state.plaintext_bytes_to_read();
            let mut reader = self.tls.reader();
            while plaintext.len() < end {
                let bytes = reader.fill_buf()?;
                plaintext.extend_from_slice(bytes);
                let count = bytes.len();
                reader.consume(count);
            }
        }
        Ok(())
    }

    /// Whether `seal` has anything to give.
    pub fn has_more_to_seal(&self) -> bool {
        self.tls.wants_write() || (self.plaintext.is_some() && !self.is_handshaking())
    }

    /// Fills the empty `wire` with TLS's own messages and the next stretch of plaintext.
    /// TLS 1.2 cannot renew its keys: once they are worn out, the closing alert ends `wire` and the
    /// session has failed.
    pub fn seal(&mut self, wire: &mut Outbox, pool: &mut OutboxPool) {
        wire.fill(|output| {
            self.write_records(&mut Appender(output));
            let Some(mut plaintext) = self.plaintext.take_if(|_| !self.tls.is_handshaking()) else {
                return;
            };
            for _ in 0..RECORDS_PER_SEAL {
                if let Err(error) = self.seal_record(&mut plaintext) {
                    self.failure = Some(error.to_string());
                }
                self.write_records(&mut Appender(output));
                if plaintext.is_empty() || self.failure.is_some() {
                    return pool.give(plaintext);
                }
            }
            self.plaintext = Some(plaintext);
        });
    }

    fn seal_record(&mut self, plaintext: &mut Outbox) -> io::Result<()> {
        let mut pieces = [IoSlice::new(&[]); PIECES_PER_RECORD];
        let (mut count, mut len) = (0, 0);
        for piece in plaintext.pieces().take(PIECES_PER_RECORD) {
            pieces[count] = IoSlice::new(&piece[..piece.len().min(RECORD_BYTES - len)]);
            len += pieces[count].len();
            count += 1;
            if len == RECORD_BYTES {
                break;
            }
        }
        let taken = self.tls.writer().write_vectored(&pieces[..count])?;
        plaintext.advance(taken);
        Ok(())
    }

    /// Drops what is queued, and returns the alert that tells the peer why the connection ends.
    pub fn close(&mut self) -> Vec<u8> {
        self.plaintext = None;
        self.tls.send_close_notify();
        let mut alert = Vec::new();
        self.write_records(&mut alert);
        alert
    }

    fn write_records(&mut self, memory: &mut dyn Write) {
        while self.tls.wants_write() && self.tls.write_tls(memory).is_ok() {}
    }
}

struct Appender<'a>(&'a mut Output);

impl Write for Appender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
