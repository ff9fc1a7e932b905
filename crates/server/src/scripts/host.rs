//! One run of a script: what it may do, and how its commands reach the dispatcher.

use commands::{Args, CommandError, Outcome};
use resp::{Replied, Reply};
use scripting::{BadCommand, Failure, Host, Runnable, ScriptFlags};
use spec::{CommandId, Flags};

use super::Access;
use super::busy::{Busy, Fate, Kind};
use crate::connection::State;
use crate::dispatch::{Call, Context, OUT_OF_MEMORY, Route};
use crate::shared::Gates;

pub(super) const UNKNOWN_COMMAND: &[u8] = b"ERR Unknown Redis command called from script";

const TIME: CommandId = spec::id("time");
/// How often a busy script lets its worker serve other connections.
const TURN_NANOS: u64 = 1_000_000;

/// Monitors see a script before its commands.
#[inline]
pub fn announce(call: &Call, args: Args) {
    if call.shared().gates().contains(Gates::MONITORED)
        && let Some(id) = call.shared().routes.find(args.all())
    {
        call.show_to_monitors(&call.shared().routes[id], args.all());
    }
}

/// A request to run a script.
pub struct Invocation<'a> {
    kind: Kind,
    access: Access,
    request: &'a [&'a [u8]],
    pub(super) keys: &'a [&'a [u8]],
    pub(super) args: &'a [&'a [u8]],
}

impl<'a> Invocation<'a> {
    /// `args` has been read up to the keys.
    #[inline]
    pub(super) fn new(
        kind: Kind,
        access: Access,
        key_count: i64,
        mut args: Args<'a>,
    ) -> Result<Self, CommandError> {
        const NEGATIVE: CommandError = CommandError::fixed("ERR Number of keys can't be negative");
        const TOO_MANY: CommandError =
            CommandError::fixed("ERR Number of keys can't be greater than number of args");

        let keys = args.take(usize::try_from(key_count).or(Err(NEGATIVE))?).ok_or(TOO_MANY)?;
        Ok(Self { kind, access, request: args.all(), keys, args: args.rest() })
    }

    pub fn run(&self, call: &mut Call, script: Runnable<'_>, reply: &mut Reply) -> Outcome {
        self.run_with(call, script, reply, |script, run, reply| {
            script.run(self.keys, self.args, run, reply)
        })
    }

    /// `execute` runs the script, and may put a host of its own in front of the given one.
    #[inline(always)]
    pub(super) fn run_with(
        &self,
        call: &mut Call,
        script: Runnable<'_>,
        reply: &mut Reply,
        execute: impl FnOnce(Runnable<'_>, &mut Run<'_, '_>, &mut Reply) -> Result<Replied, Failure>,
    ) -> Outcome {
        let flags = script.flags.unwrap_or_default();
        let is_read_only = self.access == Access::ReadOnly;
        if is_read_only && script.flags.is_some() && !flags.contains(ScriptFlags::NO_WRITES) {
            return Err(CommandError::fixed(
                "ERR Can not execute a script with write flag using *_ro command.",
            ));
        }
        if !flags.contains(ScriptFlags::ALLOW_STALE) {
            call.shared().gates().data_refusal()?;
        }
        let slots = call.script_slots(script.flags, self.keys)?;
        let mut forbidden = Flags::NOSCRIPT;
        if is_read_only || flags.contains(ScriptFlags::NO_WRITES) {
            forbidden |= Flags::WRITE | Flags::MAY_REPLICATE;
        }
        if call.is_out_of_memory && !flags.contains(ScriptFlags::ALLOW_OOM) {
            forbidden |= Flags::DENYOOM;
        }

        let (mark, database) = (reply.mark(), call.conn.database);
        let context = std::mem::replace(&mut call.context, Context::Script);
        call.db().set_scripted(true);
        let mut run = Run {
            started_at_tick: call.worker.last_tick,
            call,
            invocation: self,
            name: script.name,
            forbidden,
            slots,
            has_written: false,
            last_turn_tick: None,
            time: None,
        };
        let outcome = execute(script, &mut run, reply);
        let was_busy = run.last_turn_tick.is_some();
        (call.context, call.conn.database) = (context, database);
        call.db().select(database);
        call.db().set_scripted(false);
        call.db().mute_effects(false);
        if was_busy {
            call.shared().end_busy();
        }
        outcome.or_else(|failure| {
            reply.rewind(mark);
            if was_busy && call.shared().gates().contains(Gates::STOPPING) {
                // Half a script must not reach the log.
                call.db().discard_effects();
                call.conn.state = State::Closing;
                return Ok(reply.later());
            }
            if !failure.is_counted {
                return Err(CommandError::new(failure.message));
            }
            let id = call.shared().routes.find(self.request);
            id.inspect(|id| call.worker.stats.commands[id.index()].failed.add(1));
            Ok(reply.error_bytes(&failure.message))
        })
    }
}

pub(super) struct Run<'r, 'c> {
    pub call: &'r mut Call<'c>,
    invocation: &'r Invocation<'r>,
    name: &'r [u8],
    /// A command with any of these flags is refused.
    forbidden: Flags,
    slots: Option<crate::slots::ScriptSlots>,
    has_written: bool,
    started_at_tick: u64,
    /// Once the script is busy: when its worker last served other connections.
    last_turn_tick: Option<u64>,
    /// TIME's reply, since the clock stands still for a script.
    time: Option<Vec<u8>>,
}

impl Run<'_, '_> {
    #[inline(always)]
    pub fn resolve(&self, args: &[&[u8]]) -> Option<Route> {
        let routes = &self.call.shared().routes;
        routes.find(args).map(|id| routes[id])
    }

    /// In the order in which Redis checks.
    #[inline(always)]
    pub fn admit(&mut self, route: &Route, args: &[&[u8]]) -> Result<(), Vec<u8>> {
        if !route.command.accepts(args.len()) {
            return Err(b"ERR Wrong number of args calling Redis command from script".into());
        }
        let offence = route.flags & self.forbidden;
        if offence.contains(Flags::NOSCRIPT) {
            return Err(b"ERR This Redis command is not allowed from script".into());
        }
        self.call.check_nested(route, args)?;
        if offence.intersects(Flags::WRITE | Flags::MAY_REPLICATE) {
            return Err(b"ERR Write commands are not allowed from read-only scripts.".into());
        }
        let is_stale = self.call.shared().gates().intersects(Gates::STALE | Gates::GUARDED);
        if is_stale && !route.flags.contains(Flags::STALE) {
            return Err(b"ERR Can not execute the command on a stale replica".into());
        }
        if offence.contains(Flags::DENYOOM)
            && let CommandError::Refused(message) = OUT_OF_MEMORY
        {
            return Err(message.into_owned());
        }
        if let Some(slots) = &mut self.slots {
            self.call.check_script_slots(slots, route, args)?;
        }
        if route.writes() && !self.has_written { self.begin_writing() } else { Ok(()) }
    }

    /// From its first write on, a script must be able to finish, so neither a lack of memory nor a
    /// kill can stop it.
    #[inline]
    fn begin_writing(&mut self) -> Result<(), Vec<u8>> {
        if self.call.shared().gates().contains(Gates::DISK_FAILING)
            && let Some(CommandError::Refused(message)) = self.call.shared().disk_refusal()
        {
            return Err(message.into_owned());
        }
        if let Err(CommandError::Refused(message)) = self.call.shared().gates().write_refusal() {
            return Err(message.into_owned());
        }
        let is_busy = self.last_turn_tick.is_some();
        if is_busy && self.call.shared().settle_fate(Fate::HasWritten) == Fate::Killed {
            return Err(b"ERR Script killed by user with SCRIPT KILL...".into());
        }
        self.has_written = true;
        self.forbidden -= Flags::DENYOOM;
        Ok(())
    }

    #[inline(always)]
    fn try_call(&mut self, args: &[&[u8]], reply: &mut Reply) -> Result<(), Vec<u8>> {
        let route = self.resolve(args).ok_or(UNKNOWN_COMMAND)?;
        if let Err(message) = self.admit(&route, args) {
            self.call.worker.stats.commands[route.id.index()].rejected.add(1);
            return Err(message);
        }
        self.call.run_nested(&route, args, reply)?;
        if route.id == TIME {
            reply.output = self.time.get_or_insert_with(|| reply.output.to_vec()).clone().into();
        }
        Ok(())
    }

    #[cold]
    fn turn_busy(&self) {
        self.call.shared().begin_busy(Busy {
            kind: self.invocation.kind,
            name: self.name.to_vec(),
            command: self.invocation.request.iter().map(|arg| arg.to_vec()).collect(),
            started_at_tick: self.started_at_tick,
            fate: if self.has_written { Fate::HasWritten } else { Fate::Open },
        });
    }
}

impl Host for Run<'_, '_> {
    fn call(&mut self, args: &[&[u8]], reply: &mut Reply) -> Result<(), Vec<u8>> {
        self.try_call(args, reply).inspect_err(|error| self.call.worker.stats.count_error(error))
    }

    fn is_permitted(&mut self, args: &[&[u8]]) -> Result<bool, BadCommand> {
        let route = self.resolve(args).ok_or(BadCommand::Unknown)?;
        if !route.command.accepts(args.len()) {
            return Err(BadCommand::Arity);
        }
        Ok(self.call.conn.user.check(route.id, args).is_ok())
    }

    fn set_logged(&mut self, logged: bool) {
        self.call.db().mute_effects(!logged);
    }

    fn should_stop(&mut self) -> bool {
        let worker = &mut *self.call.worker;
        let now = worker.shared.ticker.now();
        // Time spent in Lua is not charged to the next command.
        worker.last_tick = now;
        let nanos_since = |tick| worker.shared.ticker.nanos(now.saturating_sub(tick));
        let threshold_ms = worker.db.config().busy_reply_threshold;
        match self.last_turn_tick {
            Some(tick) if nanos_since(tick) < TURN_NANOS => return false,
            Some(_) => {}
            None if (1..=nanos_since(self.started_at_tick) / 1_000_000).contains(&threshold_ms) => {
                self.turn_busy();
            }
            None => return false,
        }
        if !self.call.conn.is_detached() {
            self.call.worker.turn_while_busy();
        }
        (self.last_turn_tick, self.time) = (Some(now), None);
        let shared = self.call.shared();
        shared.gates().contains(Gates::STOPPING) || shared.is_script_killed()
    }
}
