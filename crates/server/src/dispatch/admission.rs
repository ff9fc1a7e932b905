//! Whether a command may run, with the checks in the order in which Redis makes them.

use commands::CommandError;
use resp::{Protocol, Reply};
use spec::{CommandId, Flags};

use super::{Call, Flow, Route};
use crate::connection::{Modes, State};
use crate::handlers::transactions;
use crate::shared::Gates;

pub const OUT_OF_MEMORY: CommandError =
    CommandError::fixed("OOM command not allowed when used memory > 'maxmemory'.");

const PING: CommandId = spec::id("ping");

/// What a RESP2 connection may run while it is subscribed, since messages look like replies.
const WHILE_SUBSCRIBED: [CommandId; 9] = [
    PING,
    spec::id("psubscribe"),
    spec::id("punsubscribe"),
    spec::id("quit"),
    spec::id("reset"),
    spec::id("ssubscribe"),
    spec::id("subscribe"),
    spec::id("sunsubscribe"),
    spec::id("unsubscribe"),
];

impl Call<'_> {
    /// Whether every check in [`Call::check`] is sure to pass, as it is for nearly every command.
    #[inline(always)]
    pub(super) fn is_plainly_admitted(&self, route: &Route, args: &[&[u8]]) -> bool {
        self.conn.modes.is_empty()
            && !self.gates.intersects(route.gates)
            && self.is_allowed_outright(route, args)
    }

    /// The same between MULTI and EXEC.
    #[inline(always)]
    fn is_plainly_in_transaction(&self, route: &Route, args: &[&[u8]]) -> bool {
        self.conn.modes == Modes::IN_MULTI
            && self.gates.is_empty()
            && self.worker.view.is_none()
            && !route.flags.intersects(Flags::NO_MULTI | Flags::ROAMS)
            && self.is_allowed_outright(route, args)
    }

    #[inline(always)]
    fn is_allowed_outright(&self, route: &Route, args: &[&[u8]]) -> bool {
        route.command.accepts(args.len())
            && !route.flags.contains(Flags::PROTECTED)
            && !self.worker.db.is_over_limit()
            && self.passes_rules(route, args)
    }

    /// The path of every command that is not plainly admitted, or is unknown.
    #[inline(never)]
    pub(super) fn dispatch_with_care(
        &mut self,
        route: Option<&Route>,
        args: &[&[u8]],
        reply: &mut Reply,
    ) -> Flow {
        if args.is_empty() {
            return Flow::Done;
        }
        let before = self.conn.modes;
        // Evicting first lets a caching client hear of the evicted keys before this reply.
        if before.contains(Modes::TRACKING) && self.worker.db.is_over_limit() {
            self.make_room(args);
        }
        if before.intersects(Modes::SUBSCRIBED | Modes::TRACKING | Modes::MONITORING) {
            self.worker.receive_pushes(self.conn, reply);
        }
        if before.contains(Modes::REPLY_SKIP) {
            self.conn.modes = (before - Modes::REPLY_SKIP) | Modes::SKIPPING;
        }
        if before.contains(Modes::IMPORT_SOURCE) {
            self.db().set_import_source(true);
        }
        let mark = reply.mark();
        let flow = match route {
            Some(route) if self.is_plainly_in_transaction(route, args) => {
                self.queue_or_execute(route, args, reply)
            }
            Some(route) => self.admit(*route, args, reply),
            None => self.refuse_unknown(args, reply),
        };
        if (before | self.conn.modes).contains(Modes::IMPORT_SOURCE) {
            self.db().set_import_source(false);
        }
        let modes = &mut self.conn.modes;
        // Confirmations of subscribing are pushes, which CLIENT REPLY does not silence.
        let confirms = |route: &Route| route.flags.contains(Flags::PUBSUB | Flags::NOSCRIPT);
        if modes.intersects(Modes::REPLY_OFF | Modes::SKIPPING) && !route.is_some_and(confirms)
            || before.contains(Modes::REPLICA)
        {
            reply.rewind(mark);
        }
        if flow == Flow::Done && !matches!(self.conn.state, State::Blocked(_) | State::Awaiting(_))
        {
            modes.remove(Modes::SKIPPING);
        }
        let is_client = |route: &Route| route.id.parent() == Some(const { spec::id("client") });
        if flow == Flow::Done && !modes.contains(Modes::IN_MULTI) && !route.is_some_and(is_client) {
            modes.remove(Modes::CACHING);
        }
        let is_asking = |route: &Route| route.id == const { spec::id("asking") };
        if flow == Flow::Done && !modes.contains(Modes::IN_MULTI) && !route.is_some_and(is_asking) {
            modes.remove(Modes::ASKING);
        }
        flow
    }

    #[inline(never)]
    fn admit(&mut self, route: Route, args: &[&[u8]], reply: &mut Reply) -> Flow {
        let route = self.with_script_flags(route, args);
        if let Err(CommandError::Refused(message)) = self.check(&route, args) {
            if message.starts_with(b"READONLY") && self.saw_half_a_failover() {
                return self.try_again();
            }
            self.worker.stats.commands[route.id.index()].rejected.add(1);
            transactions::reject(self, Some(&route), &message, reply);
            return Flow::Done;
        }
        if self.gates.pause(transactions::effective_flags(self.conn, &route))
            && !self.conn.modes.contains(Modes::REPLICA)
        {
            self.worker.hold_for_pause(self.conn);
            return Flow::Again;
        }
        self.queue_or_execute(&route, args, reply)
    }

    #[inline(never)]
    fn queue_or_execute(&mut self, route: &Route, args: &[&[u8]], reply: &mut Reply) -> Flow {
        if self.conn.modes.contains(Modes::IN_MULTI)
            && transactions::queue(self, route, args, reply)
        {
            return Flow::Done;
        }
        self.execute(route, args, false, reply)
    }

    /// What a connection that listens may not do.
    fn check_listening(&self, route: &Route) -> Result<(), CommandError> {
        let modes = self.conn.modes;
        if modes.contains(Modes::SUBSCRIBED)
            && self.conn.protocol == Protocol::Resp2
            && !WHILE_SUBSCRIBED.contains(&route.id)
        {
            return Err(CommandError::new(identity::only_listening(route.command.name)));
        }
        let uses_data =
            route.flags.intersects(Flags::WRITE | Flags::READONLY | Flags::MAY_REPLICATE);
        if modes.intersects(Modes::MONITORING | Modes::REPLICA) && uses_data {
            return Err(CommandError::fixed("ERR Replica can't interact with the keyspace"));
        }
        Ok(())
    }

    fn check(&mut self, route: &Route, args: &[&[u8]]) -> Result<(), CommandError> {
        if !route.command.accepts(args.len()) {
            return Err(CommandError::arity(route.command.name));
        }
        self.check_login(route)?;
        let in_multi = self.conn.modes.contains(Modes::IN_MULTI);
        if in_multi && route.flags.contains(Flags::NO_MULTI) {
            return Err(CommandError::fixed("ERR Command not allowed inside a transaction"));
        }
        self.check_rules(route, args)?;
        self.check_slots(route, args)?;
        let flags = transactions::effective_flags(self.conn, route);
        if self.worker.db.is_over_limit() && !self.make_room(args) {
            self.is_out_of_memory = true;
            // A queued command takes memory even if running it would not.
            if flags.contains(Flags::DENYOOM) || in_multi && transactions::is_queued(route) {
                return Err(OUT_OF_MEMORY);
            }
        }
        if self.gates.contains(Gates::DISK_FAILING)
            && (flags.contains(Flags::WRITE) || route.id == PING)
        {
            self.shared().disk_refusal().map_or(Ok(()), Err)?;
        }
        self.check_role(self.gates, route, flags)?;
        self.check_listening(route)?;
        let needs_data = !route.flags.contains(Flags::LOADING)
            || transactions::lacks(self.conn, route, Flags::LOADING);
        if self.gates.contains(Gates::LOADING) && needs_data {
            return Err(CommandError::LOADING);
        }
        self.check_not_busy(route, args)
    }

    fn make_room(&mut self, args: &[&[u8]]) -> bool {
        let worker = &mut *self.worker;
        let wanted = args.iter().map(|arg| arg.len()).sum();
        let made = worker.shared.make_room(&mut worker.db, wanted).is_ok();
        let started = std::mem::replace(&mut worker.last_tick, worker.shared.ticker.now());
        let ticks = worker.last_tick.saturating_sub(started);
        worker.shared.note_latency(worker.db.config(), "eviction-cycle", ticks);
        made
    }

    #[cold]
    fn refuse_unknown(&mut self, args: &[&[u8]], reply: &mut Reply) -> Flow {
        if let Err(error) = self.shared().routes.resolve(args) {
            transactions::reject(self, None, error.as_bytes(), reply);
        }
        Flow::Done
    }
}
