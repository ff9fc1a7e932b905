//! The ends of connections.

use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use super::Reactor;
use super::table::{Conn, Reading, Writing};
use crate::driver::Notice;
use crate::id::{ConnId, Source};
use crate::socket::SEND_FLAGS;

pub(super) const DEFAULT_LINGER: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Close {
    /// Once what is queued has gone, or the peer has taken none of it for the linger time.
    AfterSending,
    /// Discards what is queued.
    Now,
}

pub(super) struct Lingering {
    conn: ConnId,
    deadline: Instant,
    unsent: usize,
}

impl Reactor {
    /// Sets how long `Close::AfterSending` waits for a peer that reads nothing: 30 s at first.
    pub fn set_linger(&mut self, linger: Duration) {
        self.linger = linger;
    }

    /// Closes a connection. No event names it afterwards.
    pub fn close(&mut self, id: ConnId, how: Close) {
        let Some(conn) = self.conns.get_mut(id) else { return };
        let unsent = conn.unsent();
        if how == Close::Now || unsent == 0 {
            self.release(id);
        } else if !conn.closing {
            conn.closing = true;
            self.lingering.push_back(Lingering {
                conn: id,
                deadline: Instant::now() + self.linger,
                unsent,
            });
            // Input is read and dropped from here on: the peer may not read until it has written.
            self.resume_reading(id);
        }
    }

    pub(super) fn release(&mut self, id: ConnId) {
        let Some(mut conn) = self.conns.remove(id) else { return };
        if conn.writing != Writing::Failed {
            self.driver.deregister(Source::Conn(id), conn.socket.as_raw_fd());
            end_tls(&mut conn);
        }
        self.driver.close(conn.socket);
    }

    /// Gives up on a connection, and tells its owner.
    pub(super) fn fail(&mut self, id: ConnId) {
        let Some(conn) = self.conns.get_mut(id).filter(|c| c.writing != Writing::Failed) else {
            return;
        };
        if conn.closing {
            return self.release(id);
        }
        self.driver.deregister(Source::Conn(id), conn.socket.as_raw_fd());
        end_tls(conn);
        (conn.reading, conn.writing, conn.outbox) = (Reading::Ended, Writing::Failed, None);
        self.notices.push_back(Notice::Failed(id));
    }

    /// Drops closed connections that made no progress, and says when to look again.
    pub(super) fn expire_lingering(&mut self, now: Instant) -> Option<Instant> {
        loop {
            let first = self.lingering.front()?;
            let (conn, unsent) = (first.conn, self.unsent(first.conn));
            if unsent > 0 && first.deadline > now {
                return Some(first.deadline);
            }
            if (1..first.unsent).contains(&unsent) {
                self.lingering.push_back(Lingering { conn, deadline: now + self.linger, unsent });
            } else {
                self.release(conn);
            }
            self.lingering.pop_front();
        }
    }
}

/// Sends TLS's closing alert, if that needs no waiting and would not land inside a record.
fn end_tls(conn: &mut Conn) {
    if let Some(session) = &mut conn.tls {
        let alert = session.close();
        if conn.outbox.is_none() {
            let _ = conn.socket.send_with_flags(&alert, SEND_FLAGS);
        }
    }
}
