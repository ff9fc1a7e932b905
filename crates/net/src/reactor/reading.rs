//! Input.
//!
//! A light sender's bytes are streamed by the driver, if it can, in small buffers. A connection
//! that fills one is read by the reactor instead, once a turn, into a large buffer. That bounds a
//! flood's share of each turn, and copies a large value in few pieces through memory that stays
//! in cache. It is also how every connection is read when the driver has no buffers or no streams.

use std::io::ErrorKind;
use std::os::fd::AsRawFd;

use super::table::{Reading, Writing};
use super::{Event, Reactor};
use crate::chunk::Chunk;
use crate::driver::{Notice, StreamEnd};
use crate::id::{ConnId, Source};

/// The most that one connection is read for in a turn.
pub(super) const READ_BYTES: usize = 128 * 1024;
const SMALL_READ_BYTES: usize = 4 * 1024;
/// Changing between the two ways of reading has a cost, so one small read is not enough.
const SMALL_READS_TO_STREAM: u8 = 8;

impl Reactor {
    /// Stops reading, so that the peer's writes come to block. Bytes that were already collected
    /// are still delivered, and a disconnect goes unnoticed unless a send meets it.
    pub fn pause_reading(&mut self, id: ConnId) {
        let Some(conn) = self.conns.get_mut(id).filter(|conn| !conn.closing) else { return };
        conn.paused = true;
        if conn.reading == Reading::Streaming {
            conn.reading = Reading::Stopping;
            self.driver.stop_stream(id);
        }
    }

    pub fn resume_reading(&mut self, id: ConnId) {
        let Some(conn) = self.conns.get_mut(id) else { return };
        conn.paused = false;
        if conn.reading == Reading::Stopped {
            conn.reading = Reading::Queued;
            self.next_turn.push(Notice::ReadTurn(Source::Conn(id)));
        }
    }

    /// Arranges to hear of input on a socket that is new or was just read dry.
    pub(super) fn await_input(&mut self, id: ConnId) {
        let Some(conn) = self.conns.get_mut(id) else { return };
        let fd = conn.socket.as_raw_fd();
        if conn.bulk_reads == 0 && self.driver.start_stream(id, fd) {
            conn.reading = Reading::Streaming;
        } else {
            conn.reading = Reading::Waiting;
            self.driver.await_readable(Source::Conn(id), fd);
        }
    }

    #[inline]
    pub(super) fn handle_streamed(&mut self, id: ConnId, data: Chunk) -> Option<Event> {
        let conn = self.conns.get_mut(id).filter(|conn| conn.reading != Reading::Ended)?;
        if data.is_full() && conn.reading == Reading::Streaming {
            conn.reading = Reading::Stopping;
            conn.bulk_reads = SMALL_READS_TO_STREAM;
            self.driver.stop_stream(id);
        }
        self.deliver(id, data)
    }

    pub(super) fn handle_stream_end(&mut self, id: ConnId, end: StreamEnd) -> Option<Event> {
        match end {
            StreamEnd::Interrupted => return self.read(id),
            StreamEnd::Eof => self.end_input(id),
            StreamEnd::Failed => self.fail(id),
        }
        None
    }

    pub(super) fn handle_readable(&mut self, id: ConnId, hung_up: bool) -> Option<Event> {
        let conn = self.conns.get_mut(id)?;
        conn.hung_up |= hung_up;
        if conn.reading == Reading::Waiting { self.read(id) } else { None }
    }

    /// Reads once from a socket that has no stream running.
    pub(super) fn read(&mut self, id: ConnId) -> Option<Event> {
        let conn = self.conns.get_mut(id).filter(|conn| conn.reading != Reading::Ended)?;
        if conn.paused {
            conn.reading = Reading::Stopped;
            return None;
        }
        let mut data = self.read_buffers.take();
        match data.receive(&conn.socket) {
            Ok(0) => self.end_input(id),
            Ok(count) => {
                conn.bulk_reads = match count {
                    ..=SMALL_READ_BYTES => conn.bulk_reads.saturating_sub(1),
                    _ => SMALL_READS_TO_STREAM,
                };
                if data.is_full() || conn.hung_up {
                    conn.reading = Reading::Queued;
                    self.next_turn.push(Notice::ReadTurn(Source::Conn(id)));
                } else {
                    self.await_input(id);
                }
                return self.deliver(id, data);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.await_input(id),
            Err(_) => self.fail(id),
        }
        None
    }

    #[inline]
    fn deliver(&mut self, id: ConnId, data: Chunk) -> Option<Event> {
        let conn = self.conns.get_mut(id)?;
        let owned = !conn.closing;
        let data = if conn.tls.is_some() { self.decrypt(id, &data)? } else { data };
        owned.then_some(Event::Received { conn: id, data })
    }

    fn decrypt(&mut self, id: ConnId, records: &[u8]) -> Option<Chunk> {
        let conn = self.conns.get_mut(id)?;
        let session = conn.tls.as_mut()?;
        let mut plaintext = self.plaintext_buffers.take();
        session.open(records, plaintext.bytes_mut());
        if session.failure().is_some() {
            self.fail(id);
        } else {
            if conn.writing == Writing::Idle && session.has_more_to_seal() {
                conn.writing = Writing::Due;
                self.due.push(id);
            }
            if session.peer_has_closed() {
                self.end_input(id);
            }
        }
        (!plaintext.is_empty()).then_some(plaintext)
    }

    fn end_input(&mut self, id: ConnId) {
        if self.is_handshaking(id) {
            return self.fail(id);
        }
        if let Some(conn) = self.conns.get_mut(id).filter(|conn| conn.reading != Reading::Ended) {
            if std::mem::replace(&mut conn.reading, Reading::Ended) == Reading::Streaming {
                self.driver.stop_stream(id);
            }
            self.notices.push_back(Notice::Eof(id));
        }
    }
}
