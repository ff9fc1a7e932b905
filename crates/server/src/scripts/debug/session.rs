//! One debugged script, on its own thread.

use std::sync::mpsc::{RecvTimeoutError, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use commands::{Args, CommandError, Outcome};
use resp::Reply;
use scripting::{BadCommand, Console, Debugger, Engine, Failure, Host};
use spec::Flags;

use super::link::Remote;
use super::scratch::Scratch;
use super::{Mode, Place, cannot_start};
use crate::connection::Connection;
use crate::dispatch::Call;
use crate::scripts::host::{Invocation, Run, UNKNOWN_COMMAND};
use crate::scripts::{Access, Kind, refusal};
use crate::shared::Gates;
use crate::worker::Worker;

const MAX_LUA_BYTES: usize = 512 << 20;
/// How often a waiting session looks at the rest of the server.
const POLL: Duration = Duration::from_millis(10);
/// Stands in for a `busy-reply-threshold` of zero.
const DEFAULT_RUN_MS: u64 = 5000;

pub(super) struct Session {
    pub mode: Mode,
    pub access: Access,
    pub request: Vec<Vec<u8>>,
    pub remote: Remote,
    pub is_out_of_memory: bool,
}

impl Mode {
    /// How long the client may take over its next command.
    fn patience_seconds(self) -> i64 {
        match self {
            Self::Scratch => 30 * 60,
            Self::Sync => 60,
        }
    }
}

impl Session {
    pub fn run(self, conn: &mut Connection, place: Place) {
        let shared = &self.remote.shared;
        let (mut debugger, mut reply) =
            (Debugger::new(&self.request[1]), Reply::new(conn.protocol));
        let mut logged_to = None;
        let outcome =
            Worker::detached(shared.clone()).map_err(cannot_start).and_then(|mut worker| {
                let outcome = self.evaluate(&mut worker, conn, &mut debugger, &mut reply);
                if shared.gates().contains(Gates::STOPPING) {
                    // Half a script must not reach the log.
                    worker.db.discard_effects();
                }
                shared.settle(&mut worker.db);
                logged_to = worker.db.take_logged_to();
                outcome
            });
        if let Err(CommandError::Refused(message)) = outcome {
            reply.error_bytes(&message);
        }
        collections::heap::release_thread_cache();
        collections::heap::usage::publish();
        drop(place);
        if !shared.gates().contains(Gates::STOPPING) {
            self.remote.finish(debugger.take_output(), reply.output, logged_to);
        }
    }

    fn evaluate(
        &self,
        worker: &mut Worker,
        conn: &mut Connection,
        debugger: &mut Debugger,
        reply: &mut Reply,
    ) -> Outcome {
        let request = Vec::from_iter(self.request.iter().map(Vec::as_slice));
        let mut args = Args::new(&request, 1);
        let (source, key_count) = (args.bytes()?, args.parse()?);
        let invocation = Invocation::new(Kind::Script, self.access, key_count, args)?;
        let mut scripts = Engine::with_memory_limit(MAX_LUA_BYTES).scripts;
        let (sha, _) = scripts.cache(source).map_err(refusal)?;
        let script = scripts.runnable(&sha).expect("it was just cached").under_debugger();

        let scratch = match self.mode {
            Mode::Scratch => Some(Scratch::take_over(&mut worker.db)),
            Mode::Sync => self.take_token(worker).map(|()| None)?,
        };
        worker.db.refresh();
        worker.db.select(conn.database);
        worker.db.set_touching(conn.touches);
        worker.last_tick = worker.shared.ticker.now();
        let mut call = match self.mode {
            // The gates that count keys or note their deadlines are for real ones only.
            Mode::Scratch => Call::replaying(worker, conn),
            Mode::Sync => Call::new(worker, conn),
        };
        call.is_out_of_memory = self.is_out_of_memory;
        let outcome = invocation.run_with(&mut call, script, reply, |script, run, reply| {
            let resumed_at = Instant::now();
            let mut host =
                Debugged { run, session: self, debugger, scratch, resumed_at, is_abandoned: false };
            let outcome = script.run(invocation.keys, invocation.args, &mut host, reply);
            outcome.map_err(|failure| match host.is_given_up() {
                true => Failure::err("script aborted, since its debugging session was abandoned"),
                false => failure,
            })
        });
        if !conn.unbroadcast.is_empty() {
            worker.shared.broadcast(&conn.unbroadcast, Some(conn.client.id));
        }
        outcome
    }

    /// The gates may have moved since the worker admitted the request and let go of the token.
    fn take_token(&self, worker: &mut Worker) -> Result<(), CommandError> {
        loop {
            worker.db.wait_to_roam();
            let gates = worker.shared.gates();
            if gates.intersects(Gates::LOADING | Gates::STOPPING) {
                return Err(CommandError::LOADING);
            } else if !gates.pause(Flags::MAY_REPLICATE) {
                return Ok(());
            }
            worker.db.unlock();
            thread::sleep(POLL);
        }
    }
}

/// A script's usual host, with the debugger looking on.
struct Debugged<'a, 'r, 'c> {
    run: &'a mut Run<'r, 'c>,
    session: &'a Session,
    debugger: &'a mut Debugger,
    scratch: Option<Scratch>,
    resumed_at: Instant,
    /// The client has gone, or has been silent for too long.
    is_abandoned: bool,
}

impl Debugged<'_, '_, '_> {
    /// An abandoned script that works on the data gets some time to finish, to stay atomic.
    fn is_given_up(&self) -> bool {
        self.is_abandoned && (self.scratch.is_some() || self.is_overdue())
    }

    /// A script that holds real locks turns busy like any other, even while it stands still.
    fn is_killed(&mut self) -> bool {
        let shared = &self.session.remote.shared;
        // Time spent waiting is not charged to the next command.
        self.run.call.worker.last_tick = shared.ticker.now();
        self.scratch.is_none() && (self.run.should_stop() || shared.is_script_killed())
    }

    /// The outer error is a refusal, and the inner one the command's own.
    fn try_call(
        &mut self,
        args: &[&[u8]],
        reply: &mut Reply,
    ) -> Result<Result<(), Vec<u8>>, Vec<u8>> {
        let route = self.run.resolve(args).ok_or(UNKNOWN_COMMAND)?;
        // Before admission, which on a cluster node looks for the keys.
        if let Some(scratch) = &mut self.scratch
            && self.run.is_permitted(args) == Ok(true)
            && !route.flags.contains(Flags::NOSCRIPT)
        {
            scratch.prepare(self.run.call.worker, &route, args)?;
        }
        self.run.admit(&route, args)?;
        let db = &mut self.run.call.worker.db;
        let imitated = self.scratch.as_mut().and_then(|it| it.imitate(db, &route, args, reply));
        Ok(imitated.unwrap_or_else(|| self.run.call(args, reply)))
    }
}

impl Host for Debugged<'_, '_, '_> {
    fn call(&mut self, args: &[&[u8]], reply: &mut Reply) -> Result<(), Vec<u8>> {
        self.debugger.note_command(args);
        let outcome = self.try_call(args, reply);
        let outcome = outcome.inspect_err(|refusal| self.debugger.note_refusal(refusal))?;
        self.debugger.note_outcome(outcome.as_ref().map(|()| &*reply).map_err(Vec::as_slice));
        outcome
    }

    fn is_permitted(&mut self, args: &[&[u8]]) -> Result<bool, BadCommand> {
        self.run.is_permitted(args)
    }

    fn set_logged(&mut self, logged: bool) {
        self.run.set_logged(logged);
    }

    fn should_stop(&mut self) -> bool {
        let Remote { shared, commands, .. } = &self.session.remote;
        self.is_abandoned |= commands.try_recv() == Err(TryRecvError::Disconnected);
        self.is_given_up() || self.is_killed() || shared.gates().contains(Gates::STOPPING)
    }

    fn console(&mut self) -> Option<&mut dyn Console> {
        Some(self)
    }
}

impl Console for Debugged<'_, '_, '_> {
    fn debugger(&mut self) -> &mut Debugger {
        self.debugger
    }

    fn prompt(&mut self) -> Option<Vec<Vec<u8>>> {
        let Session { remote, mode, .. } = self.session;
        let (clock, patience) = (remote.shared.keyspace.clock(), mode.patience_seconds());
        let deadline = clock.unix_ms() + patience * 1000;
        remote.prompt(&self.debugger.take_output());
        let command = loop {
            let received = remote.commands.recv_timeout(POLL);
            if self.is_killed() || remote.shared.gates().contains(Gates::STOPPING) {
                return None;
            }
            match received {
                Err(RecvTimeoutError::Timeout) if clock.unix_ms() < deadline => {}
                Err(RecvTimeoutError::Timeout) => {
                    self.debugger.say(format!("<error> No command came for {patience} seconds."));
                    break None;
                }
                received => break received.ok(),
            }
        };
        (self.resumed_at, self.is_abandoned) = (Instant::now(), command.is_none());
        command
    }

    fn is_overdue(&self) -> bool {
        let threshold_ms = self.run.call.worker.db.config().busy_reply_threshold;
        let limit_ms = if threshold_ms == 0 { DEFAULT_RUN_MS } else { threshold_ms };
        self.resumed_at.elapsed() >= Duration::from_millis(limit_ms)
    }
}
