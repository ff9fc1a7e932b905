//! Replies that wait until a write is safe: with `appendfsync always` or `min-replicas-to-ack`,
//! and for WAIT and WAITAOF.
//!
//! With those options only the replies are held. The connection's pipeline runs on, and whatever else
//! it is sent queues behind them.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use commands::{Args, CommandError, Outcome, Timeout};
use config::AppendFsync;
use net::ConnId;
use resp::{Output, Replied, Reply};

use crate::connection::{Connection, State};
use crate::dispatch::{Binding, Call, Context, bind};
use crate::shared::Shared;
use crate::worker::Worker;

pub const HANDLERS: &[Binding] = &[bind("wait", wait), bind("waitaof", waitaof)];

const AOF_IS_OFF: &str =
    "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.";

const WAIT_ON_REPLICA: &str = "ERR WAIT cannot be used with replica instances. Please also note that since \
    Redis 4.0 if a replica is configured to be writable (which is not the default) writes to replicas are \
    just local and are not propagated.";
const WAITAOF_ON_REPLICA: &str = "ERR WAITAOF cannot be used with replica instances. Please also note that \
    writes to replicas are just local and are not propagated.";

#[derive(Default)]
pub struct Durability {
    /// Some WAITAOF waits for the log to be synced this far.
    sync_wanted_to: AtomicU64,
}

impl Durability {
    pub fn wants_sync(&self, synced: u64) -> bool {
        self.sync_wanted_to.load(SeqCst) > synced
    }
}

/// One connection's held output, each piece with the log offset that it waits for.
#[derive(Default)]
pub struct Held {
    pieces: VecDeque<(u64, Output)>,
    pub bytes: usize,
}

/// A WAIT or a WAITAOF.
#[derive(Clone, Copy)]
pub struct Awaited {
    offset: u64,
    replicas: usize,
    /// For WAITAOF: whether the local file counts too.
    local: Option<bool>,
    deadline: Option<i64>,
}

/// One worker's connections that hold replies or wait.
#[derive(Default)]
pub struct Holders {
    conns: Vec<ConnId>,
    pub is_due: bool,
    pub next_deadline: Option<i64>,
    /// Those that wrote since the AOF was last written.
    writers: Vec<ConnId>,
}

impl Shared {
    /// Writes that end at or before this offset of the log may be answered.
    #[inline]
    fn answerable_to(&self, config: &config::Config) -> u64 {
        let journal = &self.persistence.journal;
        let waits = config.appendfsync == AppendFsync::Always && journal.is_promising();
        self.replication.answerable_to().min(if waits { journal.synced() } else { u64::MAX })
    }

    /// Has the workers look at their held replies again.
    pub fn wake_holders(&self) {
        for (index, _) in
            self.workers.iter().enumerate().filter(|(_, worker)| worker.is_holding.load(SeqCst))
        {
            self.ask(index, |worker| worker.holders.is_due = true);
        }
    }
}

impl Awaited {
    fn is_synced(&self, shared: &Shared) -> bool {
        let journal = &shared.persistence.journal;
        journal.is_whole() && journal.synced() >= self.offset
    }

    /// How many replicas have what is awaited.
    fn replica_count(&self, shared: &Shared) -> usize {
        shared.replicas_that_have(self.offset, self.local.is_some())
    }

    fn is_met(&self, shared: &Shared) -> bool {
        (self.local != Some(true) || self.is_synced(shared))
            && self.replica_count(shared) >= self.replicas
    }

    fn answer(&self, shared: &Shared, reply: &mut Reply) -> Replied {
        if self.local.is_some() {
            reply.array(2);
            reply.flag(self.is_synced(shared));
        }
        reply.count(self.replica_count(shared))
    }
}

fn wait(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let replicas = args.parse::<i64>()?.max(0);
    begin_waiting(call, None, replicas, args.bytes()?, reply)
}

fn waitaof(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let local = args.integer_in(0..=1)? == 1;
    let replicas = args.integer_or(0..=i64::MAX, CommandError::NOT_POSITIVE)?;
    begin_waiting(call, Some(local), replicas, args.bytes()?, reply)
}

fn begin_waiting(
    call: &mut Call,
    local: Option<bool>,
    replicas: i64,
    timeout: &[u8],
    reply: &mut Reply,
) -> Outcome {
    let Timeout(deadline) = Timeout::from_millis(timeout, call.db().now())?;
    if call.shared().keyspace.hooks().contains(keyspace::Hooks::REPLICA) {
        return Err(CommandError::fixed(if local.is_some() {
            WAITAOF_ON_REPLICA
        } else {
            WAIT_ON_REPLICA
        }));
    }
    if local == Some(true) && !call.db().config().appendonly {
        return Err(CommandError::fixed(AOF_IS_OFF));
    }
    call.worker.note_writes(call.conn);
    let awaited =
        Awaited { offset: call.conn.logged_to, replicas: replicas as usize, local, deadline };
    if call.context != Context::Alone || awaited.is_met(call.shared()) {
        return Ok(awaited.answer(call.shared(), reply));
    }
    if local == Some(true) && call.db().config().appendfsync != AppendFsync::No {
        call.shared().durability.sync_wanted_to.fetch_max(awaited.offset, SeqCst);
        call.shared().persistence.journal.nudge();
    }
    call.conn.client.profile.lock().is_awaiting = true;
    call.shared().blocked_clients.fetch_add(1, SeqCst);
    call.worker.feeds.wants_acks |= replicas > 0;
    call.worker.enlist(call.conn);
    call.conn.state = State::Awaiting(Box::new(awaited));
    Ok(reply.later())
}

impl Worker {
    /// Credits the running connection with what this thread has logged since the last call.
    #[inline(always)]
    pub fn note_writes(&mut self, conn: &mut Connection) {
        if let Some(offset) = self.db.take_logged_to() {
            self.note_write(conn, offset);
        }
    }

    pub fn note_write(&mut self, conn: &mut Connection, offset: u64) {
        conn.logged_to = offset;
        self.holders.writers.push(conn.id);
        self.feeds.wants_acks |= offset > self.shared.replication.answerable_to();
        if conn.held.is_none() && offset > self.shared.answerable_to(self.db.config()) {
            self.enlist(conn);
            conn.held = Some(Box::default());
        }
    }

    fn enlist(&mut self, conn: &Connection) {
        if conn.held.is_none() && !matches!(conn.state, State::Awaiting(_)) {
            self.holders.conns.push(conn.id);
        }
        self.holders.is_due = true;
        self.shared.workers[self.index].is_holding.store(true, SeqCst);
    }

    /// Writes the AOF, before the event loop lets any reply go. If that fails, those whose writes
    /// are not in it get no answer at all: they have happened, but may not last.
    #[inline]
    pub fn write_before_answering(&mut self) {
        if !self.shared.write_journal() {
            for id in std::mem::take(&mut self.holders.writers) {
                self.with_connection(id, |worker, conn| worker.kill(conn));
            }
        }
        self.holders.writers.clear();
    }

    /// The same for replies that wait for a sync that will not come.
    pub fn drop_unsynced(&mut self) {
        let is_off = self.db.config().appendfsync != AppendFsync::Always;
        let synced = self.shared.persistence.journal.synced();
        for id in self.holders.conns.clone().into_iter().filter(|_| !is_off) {
            self.with_connection(id, |worker, conn| {
                if conn.held.is_some() && conn.logged_to > synced {
                    worker.kill(conn);
                }
            });
        }
    }

    /// And for those that wait for the replicas of what is no longer a primary.
    pub fn drop_unacknowledged(&mut self) {
        let acknowledged = self.shared.replication.answerable_to();
        for id in self.holders.conns.clone() {
            self.with_connection(id, |worker, conn| {
                if conn.held.is_some() && conn.logged_to > acknowledged {
                    worker.kill(conn);
                }
            });
        }
    }

    /// Sends the replies whose writes have become safe, and ends the waits that are over.
    #[inline]
    pub fn review_holders(&mut self) {
        let now = self.db.now();
        if std::mem::take(&mut self.holders.is_due)
            || self.holders.next_deadline.is_some_and(|at| at <= now)
        {
            self.review_each_holder();
        }
    }

    fn review_each_holder(&mut self) {
        self.holders.next_deadline = None;
        let answerable_to = self.shared.answerable_to(self.db.config());
        for id in std::mem::take(&mut self.holders.conns) {
            let stays = self.with_connection(id, |worker, conn| {
                worker.release(conn, answerable_to);
                worker.review_wait(conn);
                conn.held.is_some() || matches!(conn.state, State::Awaiting(_))
            });
            if stays.unwrap_or_else(|| self.is_running(id)) {
                self.holders.conns.push(id);
            }
        }
        // One whose wait ended may have begun another.
        self.holders.conns.sort_unstable();
        self.holders.conns.dedup();
        self.shared.workers[self.index].is_holding.store(!self.holders.conns.is_empty(), SeqCst);
    }

    fn release(&mut self, conn: &mut Connection, answerable_to: u64) {
        let Some(held) = &mut conn.held else { return };
        while let Some((_, mut output)) =
            held.pieces.pop_front_if(|(offset, _)| *offset <= answerable_to)
        {
            held.bytes -= output.len();
            self.reactor.send(conn.id, &mut output);
            if matches!(conn.state, State::Backlogged) {
                self.reactor.notify_when_drained(conn.id);
            }
        }
        if held.pieces.is_empty() && conn.logged_to <= answerable_to {
            conn.held = None;
        }
    }

    fn review_wait(&mut self, conn: &mut Connection) {
        let State::Awaiting(awaited) = &conn.state else { return };
        if awaited.local == Some(true) && !self.db.config().appendonly {
            self.end_wait(conn, Some(AOF_IS_OFF.as_bytes()));
        } else if awaited.is_met(&self.shared)
            || awaited.deadline.is_some_and(|at| at <= self.db.now())
        {
            self.end_wait(conn, None);
        } else {
            self.holders.next_deadline =
                self.holders.next_deadline.into_iter().chain(awaited.deadline).min();
        }
    }

    /// Answers a WAIT or WAITAOF as things stand, or with an error.
    pub fn end_wait(&mut self, conn: &mut Connection, error: Option<&[u8]>) {
        let State::Awaiting(awaited) = &conn.state else { return };
        let mut reply = Reply::new(conn.protocol);
        match error {
            None => awaited.answer(&self.shared, &mut reply),
            Some(message) => Call::new(self, conn).refuse(message, &mut reply),
        };
        self.abandon_wait(conn);
        self.answer_late(conn, reply);
    }
}

impl Held {
    pub fn push(&mut self, offset: u64, output: &mut Output) {
        self.bytes += output.len();
        if self.pieces.back().is_none_or(|(last, _)| *last != offset) {
            self.pieces.push_back((offset, Output::default()));
        }
        self.pieces.back_mut().expect("there is a piece").1.append(output);
    }
}
