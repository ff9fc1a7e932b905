//! A worker's loop: wait for events, run what has arrived, and send.

mod accept;
mod agenda;
mod arrivals;
mod batch;
mod long_args;
mod mail;
mod output;

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use accept::PROTECTED_MODE;
use keyspace::Db;
pub use long_args::LongArgs;
pub use mail::Mail;
use net::{Backend, Close, ConnId, Event, Mailbox, Reactor};
use resp::Reply;

use crate::connection::{Connection, Modes, State};
use crate::dispatch::RecentNames;
use crate::durability::Holders;
use crate::handlers::transactions::Transaction;
use crate::replication::Feeds;
use crate::shared::{Gates, Shared};
use crate::stats::WorkerStats;

/// How often idle connections are looked at.
const PATROL_MS: i64 = 1000;
/// The longest sleep. A manual clock can jump at any time, so it is looked at more often.
const NAP: Duration = Duration::from_millis(250);
const MANUAL_CLOCK_NAP: Duration = Duration::from_millis(2);

/// Tidying that needs locks. It says whether it got them, and is tried again if not.
type Chore = Box<dyn FnMut(&mut Db) -> bool>;

pub struct Worker {
    pub shared: Arc<Shared>,
    pub index: usize,
    pub reactor: Reactor,
    pub db: Box<Db>,
    db_while_busy: Option<Box<Db>>,
    pub stats: Arc<WorkerStats>,
    /// Nothing outside a cluster.
    pub view: Option<crate::slots::View>,
    /// The CPU's counter when the previous command ended, which is when the next one begins.
    pub last_tick: u64,
    /// By the index of their ids. A connection is taken out while its commands run.
    connections: Vec<Option<Box<Connection>>>,
    /// The connections that are taken out. There are two only while a script is busy.
    running: Vec<ConnId>,
    /// Events for a running connection.
    postponed: Vec<Event>,
    queued: VecDeque<ConnId>,
    /// Turns in a row in which the queued connections could run nothing.
    stalled_turns: u32,
    /// When blocked connections need attention, as Unix time in milliseconds, and their indexes.
    pub alarms: BTreeSet<(i64, usize)>,
    chores: Vec<Chore>,
    mail: VecDeque<Mail>,
    /// How much of the mail has been searched for a running connection's pushes.
    mail_searched: Option<(ConnId, usize)>,
    paused: Vec<ConnId>,
    pub client_bytes: usize,
    pub holders: Holders,
    pub feeds: Feeds,
    next_patrol: i64,
    doors: Vec<accept::Door>,
    /// Buffers that the running connection borrows.
    reply: Reply,
    spare_args: Vec<Vec<&'static [u8]>>,
    spare_input: Vec<u8>,
    recent_names: RecentNames,
    pub spare_transaction: Option<Box<Transaction>>,
}

impl Worker {
    pub fn new(shared: Arc<Shared>, index: usize) -> io::Result<Self> {
        let reactor = Reactor::new(shared.backend, &shared.workers[index].mailbox)?;
        let stats = shared.workers[index].stats.clone();
        Ok(Self::with(shared, index, reactor, stats))
    }

    /// One that serves no connections and gets no mail, for a thread that replays a log.
    pub fn detached(shared: Arc<Shared>) -> io::Result<Self> {
        let reactor = Reactor::new(Backend::Mio, &Mailbox::<Mail>::new())?;
        Ok(Self::with(shared, 0, reactor, Arc::new(WorkerStats::new())))
    }

    fn with(shared: Arc<Shared>, index: usize, reactor: Reactor, stats: Arc<WorkerStats>) -> Self {
        Self {
            index,
            reactor,
            db: Db::new(shared.keyspace.clone()),
            db_while_busy: None,
            view: crate::slots::View::of(&shared),
            stats,
            last_tick: 0,
            connections: Vec::new(),
            running: Vec::new(),
            postponed: Vec::new(),
            queued: VecDeque::new(),
            stalled_turns: 0,
            alarms: BTreeSet::new(),
            chores: Vec::new(),
            mail: VecDeque::new(),
            mail_searched: None,
            paused: Vec::new(),
            client_bytes: 0,
            holders: Holders::default(),
            feeds: Feeds::default(),
            next_patrol: 0,
            doors: Vec::new(),
            reply: Reply::default(),
            spare_args: Vec::new(),
            spare_input: Vec::new(),
            recent_names: RecentNames::default(),
            spare_transaction: None,
            shared,
        }
    }

    pub fn run(mut self) {
        if self.index == 0 {
            self.follow_listeners();
        }
        while !self.shared.gates().contains(Gates::STOPPING) {
            let timeout = self.time_to_sleep();
            self.turn(timeout);
        }
        self.write_before_answering();
        self.serve_replicas();
        _ = self.reactor.flush();
    }

    /// Serves the other connections once, from inside a command that has run for too long. They
    /// get a `Db` of their own, to which the command's locks are just busy.
    pub fn turn_while_busy(&mut self) {
        let other =
            self.db_while_busy.take().unwrap_or_else(|| Db::new(self.shared.keyspace.clone()));
        let own = std::mem::replace(&mut self.db, other);
        let started = self.last_tick;
        self.turn(Duration::ZERO);
        self.db_while_busy = Some(std::mem::replace(&mut self.db, own));
        self.last_tick = started;
    }

    fn turn(&mut self, timeout: Duration) {
        collections::heap::usage::publish();
        self.write_before_answering();
        self.serve_replicas();
        if let Err(error) = self.reactor.poll(Some(timeout)) {
            tracing::warn!("The event loop failed, so the server stops: {error}");
            self.shared.stop();
        }
        self.db.renew_patience();
        if self.running.is_empty() && !self.postponed.is_empty() {
            std::mem::take(&mut self.postponed)
                .into_iter()
                .for_each(|event| self.handle(event, None));
        }
        self.handle_events();
        self.read_mail();
        self.run_queued();
        self.db.refresh();
        self.ring_alarms();
        self.review_holders();
        self.chores.retain_mut(|chore| !chore(&mut self.db));
        if self.db.now() >= self.next_patrol {
            self.patrol();
        }
    }

    fn run_queued(&mut self) {
        let mut stalled = !self.queued.is_empty();
        for _ in 0..self.queued.len() {
            let Some(id) = self.queued.pop_front() else { break };
            self.with_connection(id, |worker, conn| {
                let waiting = conn.input.len();
                if matches!(conn.state, State::Queued) {
                    worker.resume(conn);
                }
                stalled &= conn.input.len() == waiting;
            });
        }
        self.stalled_turns = if stalled { self.stalled_turns.saturating_add(1) } else { 0 };
    }

    fn time_to_sleep(&self) -> Duration {
        if !self.postponed.is_empty() || !self.mail.is_empty() || self.holders.is_due {
            return Duration::ZERO;
        }
        if !self.queued.is_empty() {
            // What they wait for is taking long, and may need this core.
            return Duration::from_micros(50) * self.stalled_turns.saturating_sub(2).min(20);
        }
        let clock_jumps = self.shared.keyspace.clock().is_manual();
        let nap = if clock_jumps || !self.chores.is_empty() { MANUAL_CLOCK_NAP } else { NAP };
        let alarms =
            self.alarms.first().map(|(at, _)| *at).into_iter().chain(self.holders.next_deadline);
        alarms.fold(nap, |nap, at| {
            nap.min(Duration::from_millis((at - self.db.now()).max(0) as u64 + 1))
        })
    }

    #[inline]
    fn handle(&mut self, event: Event, foreseen: batch::Foreseen<'_, '_>) {
        match event {
            Event::Accepted { listener, stream } => self.accept(listener, stream),
            Event::Received { conn, .. }
            | Event::Drained { conn }
            | Event::Eof { conn }
            | Event::Failed { conn }
                if self.running.contains(&conn) =>
            {
                self.postponed.push(event);
            }
            Event::Received { conn, data } => {
                self.with_connection(conn, |worker, conn| worker.receive(conn, &data, foreseen));
            }
            Event::Drained { conn } => {
                self.resume_if(conn, |state| matches!(state, State::Backlogged));
            }
            Event::Eof { conn } => self.end_input(conn, false),
            Event::Failed { conn } => self.end_input(conn, true),
        }
    }

    /// Requests that arrived whole still run, as they would have had nothing held them up.
    fn end_input(&mut self, id: ConnId, broken: bool) {
        self.with_connection(id, |worker, conn| {
            conn.input.ended = true;
            conn.input.broken |= broken;
            if broken && matches!(conn.state, State::Backlogged) {
                worker.resume(conn);
            }
        });
    }

    fn resume_if(&mut self, id: ConnId, applies: impl FnOnce(&State) -> bool) {
        self.with_connection(id, |worker, conn| {
            if applies(&conn.state) {
                worker.resume(conn);
            }
        });
    }

    /// Gives the connection another turn after the others have had theirs.
    pub fn queue(&mut self, conn: &mut Connection) {
        conn.state = State::Queued;
        self.queued.push_back(conn.id);
    }

    /// Holds the connection until the pause ends. It counts as blocked meanwhile.
    pub fn hold_for_pause(&mut self, conn: &mut Connection) {
        conn.state = State::Paused;
        self.paused.push(conn.id);
        self.shared.blocked_clients.fetch_add(1, Relaxed);
    }

    pub fn resume_paused(&mut self) {
        for id in std::mem::take(&mut self.paused) {
            self.with_connection(id, |worker, conn| {
                if matches!(conn.state, State::Paused) {
                    worker.abandon_wait(conn);
                    worker.resume(conn);
                }
            });
        }
    }

    /// Does `chore` now if nothing is held and its locks are free, and otherwise as soon as so.
    pub fn when_unlocked(&mut self, mut chore: impl FnMut(&mut Db) -> bool + 'static) {
        if !self.db.is_unlocked() || !chore(&mut self.db) {
            self.chores.push(Box::new(chore));
        }
    }

    /// Works on a connection, unless it has closed or is running, and closes it if it is done.
    #[inline(always)]
    pub fn with_connection<R>(
        &mut self,
        id: ConnId,
        work: impl FnOnce(&mut Self, &mut Connection) -> R,
    ) -> Option<R> {
        let mut conn = self.connections.get_mut(id.index())?.take_if(|conn| conn.id == id)?;
        self.running.push(id);
        let result = work(self, &mut conn);
        self.running.pop();
        let owes_replies = conn.held.is_some() && !conn.input.broken;
        match conn.state {
            State::Closing if !owes_replies => self.close(conn),
            State::Ready
            | State::Blocked(_)
            | State::Awaiting(_)
            | State::Paused
            | State::Debugging(_)
                if conn.input.ended && !owes_replies =>
            {
                self.close(conn)
            }
            _ => {
                self.publish_status(&conn);
                self.connections[id.index()] = Some(conn);
            }
        }
        Some(result)
    }

    pub fn is_running(&self, id: ConnId) -> bool {
        self.running.contains(&id)
    }

    /// The connections that are not running.
    pub fn connections(&self) -> impl Iterator<Item = &Connection> {
        self.connections.iter().flatten().map(Box::as_ref)
    }

    pub fn connection_at(&self, index: usize) -> Option<&Connection> {
        self.connections.get(index)?.as_deref()
    }

    /// Ends its transaction, watches, subscriptions, tracking and monitoring.
    pub fn forget_interests(&mut self, conn: &mut Connection) {
        self.end_transaction(conn);
        self.shared.pubsub.unsubscribe_all(conn);
        self.shared.set_tracker(conn, None);
        self.shared.set_monitoring(conn, false);
    }

    /// Closes a connection without sending what is left.
    pub fn kill(&mut self, conn: &mut Connection) {
        self.abandon_wait(conn);
        conn.input.broken = true;
        conn.state = State::Closing;
    }

    #[inline(never)]
    fn close(&mut self, mut conn: Box<Connection>) {
        self.abandon_wait(&mut conn);
        self.forget_interests(&mut conn);
        self.leave_replication(&conn);
        self.client_bytes -= std::mem::take(&mut conn.client.profile.lock().status).memory;
        self.shared.workers[self.index].client_bytes.store(self.client_bytes, Relaxed);
        self.log_tls_failure(&conn);
        self.reactor
            .close(conn.id, if conn.input.broken { Close::Now } else { Close::AfterSending });
        self.shared.clients.remove(conn.client.id);
        self.shared.workers[self.index].connections.fetch_sub(1, Relaxed);
    }

    /// Closes connections that have been idle, or over their soft output limit, for too long.
    fn patrol(&mut self) {
        let now = self.db.now();
        self.next_patrol = now + PATROL_MS;
        self.spare_input = Vec::new();
        self.spare_args.iter_mut().for_each(|args| args.shrink_to(1024));
        self.end_overdue_handshakes();
        self.patrol_feeds();
        let timeout_ms = self.db.config().timeout as i64 * 1000;
        let is_idle = |conn: &Connection| {
            let idle_ms = now - conn.totals.active_at;
            let listens =
                conn.modes.intersects(Modes::SUBSCRIBED | Modes::MONITORING | Modes::REPLICA);
            timeout_ms > 0 && idle_ms > timeout_ms && conn.is_ready() && !listens
        };
        let suspects = self
            .connections()
            .filter(|conn| is_idle(conn) || conn.client.profile.lock().status.unsent_bytes > 0);
        for id in Vec::from_iter(suspects.map(|conn| conn.id)) {
            self.with_connection(id, |worker, conn| match is_idle(conn) {
                true => worker.kill(conn),
                false => worker.enforce_output_limit(conn),
            });
        }
    }
}
