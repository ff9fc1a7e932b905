//! Everything that a connection is sent passes through here.

use config::BufferLimit;
use resp::{Output, Reply};

use super::Worker;
use crate::connection::{Connection, Modes, State};

/// With this much unsent, a connection's further requests wait. They are still read, since many
/// clients write a whole pipeline before they read any of it.
const BACKLOG: usize = 16 << 20;

impl Worker {
    /// Queues the output, which leaves it empty.
    #[inline]
    pub fn send(&mut self, conn: &mut Connection, output: &mut Output) {
        self.note_writes(conn);
        if output.is_empty() || conn.input.broken {
            return output.clear();
        }
        conn.totals.output_bytes += output.len() as u64;
        self.stats.writes.add(1);
        self.stats.output_bytes.add(output.len() as u64);
        match &mut conn.held {
            None => self.reactor.send(conn.id, output),
            Some(held) => held.push(conn.logged_to, output),
        }
        let limit = self.output_limit(conn);
        if limit.hard | limit.soft != 0 {
            self.enforce_output_limit(conn);
        }
    }

    /// Sends the reply that ends a wait, and goes on with the connection's pipeline.
    pub fn answer_late(&mut self, conn: &mut Connection, mut reply: Reply) {
        if !conn.modes.intersects(Modes::REPLY_OFF | Modes::SKIPPING) {
            self.send(conn, &mut reply.output);
        }
        conn.modes.remove(Modes::SKIPPING);
        if conn.is_ready() {
            self.resume(conn);
        }
    }

    #[inline]
    pub fn unsent(&self, conn: &Connection) -> usize {
        self.reactor.unsent(conn.id) + conn.held.as_ref().map_or(0, |held| held.bytes)
    }

    #[inline]
    pub(super) fn output_limit(&self, conn: &Connection) -> BufferLimit {
        let limits = &self.db.config().client_output_buffer_limit;
        // What a replica lacks waits in the spool, not here.
        if conn.modes.contains(Modes::REPLICA) {
            return BufferLimit { hard: 0, soft: 0, ..limits.replica };
        }
        // A monitor cannot be held back as a client's own requests can, so it needs a limit too.
        let listens = conn.modes.intersects(Modes::SUBSCRIBED | Modes::MONITORING);
        if listens { limits.pubsub } else { limits.normal }
    }

    pub(super) fn enforce_output_limit(&mut self, conn: &mut Connection) {
        let (limit, unsent, now) = (self.output_limit(conn), self.unsent(conn), self.db.now());
        let passes = |limit: usize| limit != 0 && unsent >= limit;
        conn.over_soft_limit_since =
            passes(limit.soft).then(|| conn.over_soft_limit_since.unwrap_or(now));
        let too_long = |since: i64| (now - since) / 1000 > limit.soft_seconds as i64;
        if passes(limit.hard) || conn.over_soft_limit_since.is_some_and(too_long) {
            let client = &conn.client;
            tracing::warn!(
                "Closing client id={} addr={}: its {unsent} unsent bytes pass client-output-buffer-limit",
                client.id,
                client.peer
            );
            self.stats.output_limit_disconnections.add(1);
            self.kill(conn);
        }
    }

    /// Stops running a connection's requests while too many of its replies are unsent.
    #[inline]
    pub(super) fn hold_if_backlogged(&mut self, conn: &mut Connection) {
        if conn.is_ready() && self.unsent(conn) > BACKLOG && !conn.input.broken {
            conn.state = State::Backlogged;
            if self.reactor.unsent(conn.id) > 0 {
                self.reactor.notify_when_drained(conn.id);
            }
        }
    }
}
