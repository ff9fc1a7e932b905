//! Output. Bytes reach a socket only in an exchange, which only `poll` and `flush` start.

use std::os::fd::AsRawFd;
use std::time::Duration;
use std::{io, mem};

use resp::Output;

use super::Reactor;
use super::table::Writing;
use crate::driver::{Notice, Outcome, Transfer};
use crate::id::ConnId;

/// Once this much is encrypted for one exchange, other long outputs wait for the next. The
/// ciphertext then stays in cache, and its buffers in the pool.
const SEALED_BYTES_PER_EXCHANGE: usize = 512 * 1024;
const LONG_OUTPUT_BYTES: usize = 16 * 1024;

impl Reactor {
    /// Queues everything in `output`, and leaves it empty, usually with a buffer from a pool.
    /// None of it reaches the socket before the next `poll` or `flush`.
    #[inline]
    pub fn send(&mut self, id: ConnId, output: &mut Output) {
        let conn = self.conns.get_mut(id).filter(|c| !c.closing && c.writing != Writing::Failed);
        let Some(conn) = conn.filter(|_| !output.is_empty()) else { return output.clear() };
        let outbox = conn.tls.as_mut().map_or(&mut conn.outbox, |session| &mut session.plaintext);
        outbox.get_or_insert_with(|| self.outboxes.take()).push(output);
        if conn.writing == Writing::Idle {
            conn.writing = Writing::Due;
            self.due.push(id);
        }
    }

    /// Sends as much of what is queued as the sockets take without waiting.
    pub fn flush(&mut self) -> io::Result<()> {
        loop {
            self.prepare_transfers();
            self.exchange(Some(Duration::ZERO))?;
            if self.due.is_empty() {
                return Ok(());
            }
        }
    }

    /// The bytes queued for `conn` that the kernel has not taken.
    #[inline]
    pub fn unsent(&self, conn: ConnId) -> usize {
        self.conns.get(conn).map_or(0, |conn| conn.unsent())
    }

    /// Asks for one `Drained` event, from the first poll that leaves nothing unsent.
    pub fn notify_when_drained(&mut self, id: ConnId) {
        let Some(conn) = self.conns.get_mut(id) else { return };
        conn.wants_drained = true;
        if conn.writing == Writing::Idle {
            conn.writing = Writing::Due;
            self.due.push(id);
        }
    }

    /// Returns whether there will be more to do as soon as the transfers succeed.
    pub(super) fn prepare_transfers(&mut self) -> bool {
        let (mut more_to_do, mut sealed) = (false, 0);
        let mut due = mem::take(&mut self.due);
        for id in due.drain(..) {
            let Some(conn) = self.conns.get_mut(id).filter(|c| c.writing == Writing::Due) else {
                continue;
            };
            if sealed >= SEALED_BYTES_PER_EXCHANGE && conn.unsent() >= LONG_OUTPUT_BYTES {
                self.due.push(id);
                more_to_do = true;
                continue;
            }
            if let Some(session) = &mut conn.tls {
                if conn.outbox.is_none() && session.has_more_to_seal() {
                    let wire = conn.outbox.insert(self.sealed_outboxes.take());
                    session.seal(wire, &mut self.outboxes);
                    sealed += wire.len();
                }
                more_to_do |= session.has_more_to_seal();
            }
            more_to_do |= conn.closing || conn.wants_drained;
            match conn.outbox.take() {
                Some(outbox) => {
                    let fd = conn.socket.as_raw_fd();
                    self.transfers.push(Transfer { conn: id, fd, outbox, outcome: Outcome::Taken });
                }
                None => self.finish_writing(id),
            }
        }
        due.append(&mut self.due);
        self.due = due;
        more_to_do
    }

    pub(super) fn exchange(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let mut transfers = mem::take(&mut self.transfers);
        let result = self.driver.exchange(&mut transfers, timeout, &mut self.notices);
        for transfer in transfers.drain(..) {
            self.settle(transfer);
        }
        self.transfers = transfers;
        result
    }

    #[inline]
    fn settle(&mut self, Transfer { conn: id, fd, outbox, outcome }: Transfer) {
        let Some(conn) = self.conns.get_mut(id) else { return };
        if outbox.is_empty() {
            let pool =
                if conn.tls.is_some() { &mut self.sealed_outboxes } else { &mut self.outboxes };
            pool.give(outbox);
            return self.finish_writing(id);
        }
        conn.outbox = Some(outbox);
        match outcome {
            Outcome::Taken => self.due.push(id),
            Outcome::Blocked if self.driver.await_writable(id, fd).is_ok() => {
                conn.writing = Writing::Blocked;
            }
            Outcome::Blocked | Outcome::Failed => self.fail(id),
        }
    }

    /// Moves on from a connection whose outbox has gone.
    #[inline]
    fn finish_writing(&mut self, id: ConnId) {
        let Some(conn) = self.conns.get_mut(id) else { return };
        match &conn.tls {
            Some(session) if session.failure().is_some() => return self.fail(id),
            Some(session) if session.has_more_to_seal() => return self.due.push(id),
            _ => {}
        }
        conn.writing = Writing::Idle;
        if conn.unsent() > 0 {
            // It waits for the handshake.
        } else if conn.closing {
            self.release(id);
        } else if mem::take(&mut conn.wants_drained) {
            self.notices.push_back(Notice::Drained(id));
        }
    }

    pub(super) fn handle_writable(&mut self, id: ConnId) {
        let Some(conn) = self.conns.get_mut(id).filter(|c| c.writing == Writing::Blocked) else {
            return;
        };
        conn.writing = Writing::Due;
        self.due.push(id);
        if self.driver.stop_awaiting_writable(id, conn.socket.as_raw_fd()).is_err() {
            self.fail(id);
        }
    }
}
