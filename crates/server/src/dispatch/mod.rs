//! One command, from its arguments to its reply: admit it, lock, run it, settle what it caused,
//! and unlock.

mod admission;
mod recent_names;
mod routes;

use std::iter;

pub use admission::OUT_OF_MEMORY;
use commands::{Args, CommandError, Outcome};
use keyspace::{ChangedKey, Contended, Db, Hooks};
pub use recent_names::RecentNames;
use resp::{Replied, Reply};
pub use routes::{Binding, Handler, Locking, Route, Routes, bind};
use smallvec::SmallVec;
use spec::Flags;

use crate::blocking;
use crate::connection::{Connection, Modes};
use crate::shared::{Gates, Shared};
use crate::worker::Worker;

/// After a command this long, the next one must not go by the time that was read before it.
const STALE_CLOCK_TICKS: u64 = 1 << 19;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Done,
    /// Nothing was done. The connection is no longer ready, and runs the request again later.
    Again,
}

/// Where a command runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    /// On its own, so that it may block, or ask to be tried again.
    Alone,
    /// Under the locks of an EXEC.
    Transaction,
    /// Called by a script, which holds the token.
    Script,
}

/// A running command's view of the server.
pub struct Call<'a> {
    pub worker: &'a mut Worker,
    pub conn: &'a mut Connection,
    pub context: Context,
    /// The gates by which the command was admitted.
    gates: Gates,
    /// Eviction could not make room when the command was admitted.
    pub is_out_of_memory: bool,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(worker: &'a mut Worker, conn: &'a mut Connection) -> Self {
        Self {
            gates: worker.shared.gates(),
            worker,
            conn,
            context: Context::Alone,
            is_out_of_memory: false,
        }
    }

    /// For a command from a log, which no gate keeps out.
    #[inline(always)]
    pub fn replaying(worker: &'a mut Worker, conn: &'a mut Connection) -> Self {
        let call = Self::new(worker, conn);
        Self { gates: call.gates & Gates::MONITORED, context: Context::Transaction, ..call }
    }

    #[inline(always)]
    pub fn shared(&self) -> &Shared {
        &self.worker.shared
    }

    #[inline(always)]
    pub fn db(&mut self) -> &mut Db {
        &mut self.worker.db
    }

    /// May leave a group open, which the caller ends unless another command follows at once.
    #[inline(always)]
    pub fn dispatch(&mut self, route: Option<&Route>, args: &[&[u8]], reply: &mut Reply) -> Flow {
        match route {
            Some(route) if self.is_plainly_admitted(route, args) => {
                if !route.is_brief {
                    self.db().end_group();
                }
                self.execute(route, args, route.is_brief, reply)
            }
            route => {
                self.db().end_group();
                self.dispatch_with_care(route, args, reply)
            }
        }
    }

    /// Whether a pause or the like has begun since the command was admitted. Those who begin one
    /// hold every shard, so the answer cannot change while the command holds its own.
    #[inline(always)]
    pub fn gates_have_moved(&self) -> bool {
        self.shared().gates() != self.gates
    }

    #[inline(always)]
    fn execute(
        &mut self,
        route: &Route,
        args: &[&[u8]],
        may_group: bool,
        reply: &mut Reply,
    ) -> Flow {
        if self.lock(route, args).is_err() || self.gates_have_moved() {
            self.db().unlock();
            return self.try_again();
        }
        if !self.is_plainly_routed()
            && let Some(flow) = self.turn_away(route, args, reply)
        {
            return flow;
        }
        let started = self.worker.last_tick;
        let flow = match self.run(route, args, reply) {
            Ok(_) => Flow::Done,
            Err(error) => self.conclude(route, args, error, reply),
        };
        if !(may_group && self.db().extend_group()) {
            self.worker.shared.settle(&mut self.worker.db);
        }
        if self.worker.last_tick.wrapping_sub(started) > STALE_CLOCK_TICKS {
            self.db().refresh();
        }
        flow
    }

    #[inline(always)]
    fn lock(&mut self, route: &Route, args: &[&[u8]]) -> Result<(), Contended> {
        match route.locking {
            Locking::Key(index) => self.db().lock_key(args[usize::from(index)], route.writes()),
            Locking::None => Ok(()),
            _ => self.lock_several(route, args),
        }
    }

    #[inline(never)]
    fn lock_several(&mut self, route: &Route, args: &[&[u8]]) -> Result<(), Contended> {
        if route.locking == Locking::Roam {
            return match is_taking_snapshot(self.db()) && !route.flags.contains(Flags::READONLY) {
                true => lock_for_all(self.db(), iter::once((route, args)), iter::empty()),
                false => self.db().lock_roaming(),
            };
        }
        if let Some(key) = route.sole_key(args) {
            return self.db().lock_key(key, route.writes());
        }
        let mut keys = SmallVec::<[&[u8]; 32]>::new();
        route.keys(args, |key| keys.push(key));
        self.db().lock_keys(keys.iter().copied(), route.writes())
    }

    /// Runs an admitted command whose locks are held, and counts it. An error is not yet written:
    /// the caller decides whether it goes to the client or, say, to a script.
    #[inline(always)]
    pub fn run(&mut self, route: &Route, args: &[&[u8]], reply: &mut Reply) -> Outcome {
        let (mark, started) = (reply.mark(), self.worker.last_tick);
        let arguments = Args::new(args, route.name_len.into());
        self.db().begin_command(route.writes());
        let outcome = match route.handler {
            Handler::Data(handler) => handler(self.db(), arguments, reply),
            Handler::Server(handler) => handler(self, arguments, reply),
            Handler::Help => Ok(self.help(route, reply)),
            Handler::None => Err(CommandError::arity(route.command.name)),
        };
        self.db().end_command(args);
        if self.worker.db.is_eventful()
            | !self.conn.modes.is_empty()
            | self.gates.intersects(route.gates)
        {
            self.follow_up(route, args, &outcome);
            if self.gates.contains(Gates::SLOT_STATS) {
                self.count_slot_use(route, args, started, reply.len_since(mark));
            }
            if self.gates.intersects(Gates::HOT_KEYS | Gates::KEY_SAMPLE) {
                self.count_hot_keys(route, args, &outcome, started, reply.len_since(mark));
            }
        }
        self.worker.last_tick = self.worker.shared.ticker.now();
        let ticks = self.worker.last_tick.saturating_sub(started);
        match &outcome {
            Ok(_) => self.record(route, args, ticks, false),
            Err(error) => {
                reply.rewind(mark);
                match error {
                    CommandError::Refused(_) => self.record(route, args, ticks, true),
                    CommandError::Blocked(_) if self.context != Context::Alone => {
                        self.record(route, args, ticks, false);
                    }
                    CommandError::Blocked(_) | CommandError::Retry => {}
                }
            }
        }
        outcome
    }

    /// Tells those who listen what a command has changed and read.
    #[inline(never)]
    fn follow_up(&mut self, route: &Route, args: &[&[u8]], outcome: &Outcome) {
        if matches!(outcome, Err(CommandError::Retry)) {
            return;
        }
        self.announce_or_hold_changes();
        if let Some(tracker) = &self.conn.tracker
            && tracker.remembers_reads(self.conn.modes.contains(Modes::CACHING))
        {
            self.shared().remember_reads(&self.worker.db, &self.conn.client, route, args);
        }
        if self.gates.contains(Gates::WRITABLE_REPLICA) && route.writes() {
            self.note_local_deadlines(route, args);
        }
        if !route.flags.contains(Flags::SKIP_MONITOR) {
            self.show_to_monitors(route, args);
        }
    }

    /// Broadcasts wait for the end of a transaction or a script, to go out together as in Redis.
    fn announce_or_hold_changes(&mut self) {
        let (Worker { shared, db, .. }, writer) = (&mut *self.worker, Some(self.conn.client.id));
        let changed = shared.tell_listeners(db, writer);
        if !changed.is_empty() && shared.has_broadcasts() {
            // As in Redis, NOLOOP does not hide a script's writes from a client in BCAST mode.
            let is_own = self.context != Context::Script;
            let mark = |it: ChangedKey| ChangedKey { by_command: it.by_command && is_own, ..it };
            self.conn.unbroadcast.extend(changed.into_iter().map(mark));
        }
        let is_last = self.context == Context::Alone || db.is_replaying();
        if is_last && !self.conn.unbroadcast.is_empty() {
            shared.broadcast(&std::mem::take(&mut self.conn.unbroadcast), writer);
        }
    }

    /// Counts a command that has ended.
    #[inline(always)]
    pub fn record(&mut self, route: &Route, args: &[&[u8]], ticks: u64, failed: bool) {
        let stats = &self.worker.stats.commands[route.id.index()];
        self.conn.totals.commands += 1;
        stats.calls.add(1);
        stats.ticks.add(ticks);
        if failed {
            stats.failed.add(1);
        }
        self.observe_time(route, stats, args, ticks);
    }

    /// Runs a command inside another, which holds its locks. It cannot wait.
    pub fn run_nested(
        &mut self,
        route: &Route,
        args: &[&[u8]],
        reply: &mut Reply,
    ) -> Result<Replied, Vec<u8>> {
        let was_nested = self.db().set_nested(true);
        let outcome = self.run(route, args, reply);
        self.db().set_nested(was_nested);
        match outcome {
            Ok(replied) => Ok(replied),
            Err(CommandError::Blocked(block)) => Ok(block.nothing.write(reply)),
            Err(CommandError::Refused(message)) => Err(message.into_owned()),
            Err(CommandError::Retry) => {
                unreachable!("only a command that runs alone asks for locks")
            }
        }
    }

    #[inline(never)]
    fn conclude(
        &mut self,
        route: &Route,
        args: &[&[u8]],
        error: CommandError,
        reply: &mut Reply,
    ) -> Flow {
        match error {
            CommandError::Refused(message) => _ = self.refuse(&message, reply),
            CommandError::Blocked(block) => self.block(route, args, *block),
            CommandError::Retry => return self.try_again(),
        }
        Flow::Done
    }

    #[cold]
    fn help(&self, route: &Route, reply: &mut Reply) -> Replied {
        spec::help(route.id, |id| self.shared().routes.is_implemented(id), reply)
    }

    #[cold]
    fn try_again(&mut self) -> Flow {
        self.worker.queue(self.conn);
        Flow::Again
    }

    /// Writes an error, and counts it.
    #[cold]
    pub fn refuse(&mut self, message: &[u8], reply: &mut Reply) -> Replied {
        self.worker.stats.count_error(message);
        reply.error_bytes(message)
    }
}

impl Shared {
    /// Ends a unit of work: serves the commands that were blocked on its keys, and unlocks.
    #[inline(always)]
    pub fn settle(&self, db: &mut Db) {
        if db.is_eventful() {
            self.announce_changes(db, None);
            blocking::serve_waiters(self, db);
        }
        db.unlock();
    }

    /// Tells subscribers and caching clients what has changed. The shards are still locked, so
    /// they hear of each key's changes in the order in which those happened.
    #[inline(never)]
    pub fn announce_changes(&self, db: &mut Db, writer: Option<u64>) {
        let changed = self.tell_listeners(db, writer);
        if !changed.is_empty() {
            self.broadcast(&changed, writer);
        }
    }

    /// All of that but the broadcasts. Returns the keys for those.
    fn tell_listeners(&self, db: &mut Db, writer: Option<u64>) -> Vec<ChangedKey> {
        if !db.is_eventful() {
            return Vec::new();
        }
        for notice in db.take_notices() {
            self.publish_notice(&notice, db.config().notify_keyspace_events);
        }
        let changed = db.take_changed_keys();
        if !changed.is_empty() {
            self.invalidate(&changed, writer);
        }
        changed
    }
}

/// Takes at once all the locks that some commands need, and those of `more` keys.
#[inline]
pub fn lock_for_all<'a>(
    db: &mut Db,
    commands: impl Iterator<Item = (&'a Route, &'a [&'a [u8]])>,
    more: impl Iterator<Item = &'a [u8]>,
) -> Result<(), Contended> {
    let mut keys = SmallVec::<[&[u8]; 32]>::new();
    more.for_each(|key| keys.push(key));
    let mut roams = false;
    for (route, args) in commands {
        match route.locking {
            Locking::None => {}
            Locking::Key(index) => keys.push(args[usize::from(index)]),
            Locking::Keys => route.keys(args, |key| keys.push(key)),
            Locking::Roam => {
                roams = true;
                route.keys(args, |key| keys.push(key));
            }
        }
    }
    if !roams {
        return db.lock_keys(keys.iter().copied(), true);
    }
    // With the token in hand it is too late to wait for a huge value to be saved, and a write would
    // copy it while others stand still. So the keys that are known take their turn beforehand.
    if is_taking_snapshot(db) && !keys.is_empty() {
        db.lock_keys(keys.iter().copied(), true)?;
        db.unlock();
    }
    db.lock_roaming()
}

#[inline]
fn is_taking_snapshot(db: &Db) -> bool {
    db.keyspace().hooks().contains(Hooks::SNAPSHOT)
}
