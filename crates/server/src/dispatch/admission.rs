//! Whether a command may run, with the checks in the order in which Redis makes them.

use commands::CommandError;
use resp::Reply;
use spec::Flags;

use super::{Call, Flow, Route};
use crate::connection::Modes;
use crate::handlers::transactions;

pub const OUT_OF_MEMORY: CommandError =
    CommandError::fixed("OOM command not allowed when used memory > 'maxmemory'.");

pub(super) enum Verdict {
    Run,
    /// It was refused, or queued in a transaction.
    Answered,
}

impl Call<'_> {
    /// Whether every check in [`Call::admit`] is sure to pass, as it is for nearly every command.
    #[inline(always)]
    pub(super) fn is_plainly_admitted(&self, route: &Route, args: &[&[u8]]) -> bool {
        route.command.accepts(args.len())
            && self.conn.modes.is_empty()
            && self.shared().gates().is_empty()
            && !route.flags.contains(Flags::PROTECTED)
            && self.conn.user.is_unrestricted()
            && !self.worker.db.is_over_limit()
    }

    #[inline(never)]
    pub(super) fn admit(&mut self, route: &Route, args: &[&[u8]], reply: &mut Reply) -> Verdict {
        if let Err(CommandError::Refused(message)) = self.check(route, args) {
            self.worker.stats.commands[route.id.index()].rejected.add(1);
            transactions::reject(self, Some(route), &message, reply);
            return Verdict::Answered;
        }
        if self.conn.modes.contains(Modes::IN_MULTI)
            && transactions::queue(self, route, args, reply)
        {
            return Verdict::Answered;
        }
        Verdict::Run
    }

    fn check(&mut self, route: &Route, args: &[&[u8]]) -> Result<(), CommandError> {
        if !route.command.accepts(args.len()) {
            return Err(CommandError::arity(route.command.name));
        }
        if self.conn.modes.contains(Modes::STRANGER) && !route.flags.contains(Flags::NO_AUTH) {
            return Err(CommandError::fixed("NOAUTH Authentication required."));
        }
        let in_multi = self.conn.modes.contains(Modes::IN_MULTI);
        if in_multi && route.flags.contains(Flags::NO_MULTI) {
            return Err(CommandError::fixed("ERR Command not allowed inside a transaction"));
        }
        let flags = transactions::effective_flags(self.conn, route);
        if self.worker.db.is_over_limit() && !self.make_room(args) {
            // A queued command takes memory even if running it would not.
            if flags.contains(Flags::DENYOOM) || in_multi && transactions::is_queued(route) {
                return Err(OUT_OF_MEMORY);
            }
        }
        Ok(())
    }

    fn make_room(&mut self, args: &[&[u8]]) -> bool {
        let worker = &mut *self.worker;
        let wanted = args.iter().map(|arg| arg.len()).sum();
        let made = worker.shared.make_room(&mut worker.db, wanted).is_ok();
        worker.last_tick = worker.shared.ticker.now();
        made
    }

    #[cold]
    pub(super) fn refuse_unknown(&mut self, args: &[&[u8]], reply: &mut Reply) -> Flow {
        if !args.is_empty()
            && let Err(error) = self.shared().routes.resolve(args)
        {
            transactions::reject(self, None, error.as_bytes(), reply);
        }
        Flow::Done
    }
}
