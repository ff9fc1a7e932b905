//! A script that has passed `busy-reply-threshold`, as other clients see it.

use commands::{Args, CommandError, Outcome};
use resp::Reply;
use spec::Flags;

use crate::dispatch::{Call, Context, Route};
use crate::shared::{Gates, Shared};

const NOT_BUSY: CommandError = CommandError::fixed("NOTBUSY No scripts in execution right now.");
const UNKILLABLE: CommandError = CommandError::fixed(
    "UNKILLABLE Sorry the script already executed write commands against the dataset. You can \
     either wait the script termination or kill the server in a hard way using the SHUTDOWN \
     NOSAVE command.",
);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Script,
    Function,
}

impl Kind {
    fn kill_command(self) -> &'static str {
        match self {
            Self::Script => "SCRIPT KILL",
            Self::Function => "FUNCTION KILL",
        }
    }

    fn busy_error(self) -> CommandError {
        let kill = self.kill_command();
        CommandError::new(format!(
            "BUSY Redis is busy running a script. You can only call {kill} or SHUTDOWN NOSAVE."
        ))
    }
}

pub struct Busy {
    pub kind: Kind,
    pub name: Vec<u8>,
    pub command: Vec<Vec<u8>>,
    pub started_at_tick: u64,
    pub fate: Fate,
}

/// A script is killed or it writes, never both, and this settles which came first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Open,
    HasWritten,
    Killed,
}

impl Shared {
    pub(super) fn begin_busy(&self, busy: Busy) {
        let (name, kill) = (String::from_utf8_lossy(&busy.name), busy.kind.kill_command());
        tracing::warn!("The script {name} has passed busy-reply-threshold; {kill} may stop it");
        *self.scripting.busy.lock() = Some(busy);
        self.set_gates(Gates::BUSY, true);
    }

    pub(super) fn end_busy(&self) {
        self.set_gates(Gates::BUSY, false);
        *self.scripting.busy.lock() = None;
    }

    pub(super) fn is_script_killed(&self) -> bool {
        self.settle_fate(Fate::Open) == Fate::Killed
    }

    /// Proposes a fate for the busy script, and gives the one that holds.
    pub(super) fn settle_fate(&self, proposed: Fate) -> Fate {
        self.scripting.busy.lock().as_mut().map_or(proposed, |busy| busy.settle(proposed))
    }
}

impl Busy {
    fn settle(&mut self, proposed: Fate) -> Fate {
        if self.fate == Fate::Open {
            self.fate = proposed;
        }
        self.fate
    }
}

impl Call<'_> {
    pub fn check_not_busy(&self, route: &Route, args: &[&[u8]]) -> Result<(), CommandError> {
        if !self.shared().gates().contains(Gates::BUSY) {
            return Ok(());
        }
        let would_save = route.id == const { spec::id("shutdown") }
            && !args.iter().any(|arg| arg.eq_ignore_ascii_case(b"NOSAVE"));
        let is_allowed = route.flags.contains(Flags::ALLOW_BUSY) && !would_save;
        let kind = self.shared().scripting.busy.lock().as_ref().map(|busy| busy.kind);
        kind.filter(|_| !is_allowed).map_or(Ok(()), |kind| Err(kind.busy_error()))
    }

    /// As on one thread, a command about the running script waits until that ends or turns busy.
    fn await_script(&mut self) -> Result<(), CommandError> {
        if self.context == Context::Alone && !self.shared().gates().contains(Gates::BUSY) {
            self.db().lock_roaming()?;
        }
        Ok(())
    }
}

pub fn kill(call: &mut Call, kind: Kind, reply: &mut Reply) -> Outcome {
    call.await_script()?;
    let mut busy = call.shared().scripting.busy.lock();
    let busy = busy.as_mut().ok_or(NOT_BUSY)?;
    match busy.settle(if busy.kind == kind { Fate::Killed } else { Fate::Open }) {
        Fate::HasWritten => Err(UNKILLABLE),
        Fate::Killed if busy.kind == kind => Ok(reply.ok()),
        _ => Err(busy.kind.busy_error()),
    }
}

pub fn function_stats(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    call.await_script()?;
    let Shared { scripting, ticker, .. } = call.shared();
    reply.map(2);
    reply.bulk("running_script");
    match &*scripting.busy.lock() {
        None => reply.null(),
        Some(Busy { kind: Kind::Script, .. }) => return Err(Kind::Script.busy_error()),
        Some(busy) => {
            reply.map(3);
            reply.bulk("name");
            reply.bulk(&busy.name);
            reply.bulk("command");
            reply.bulks(&busy.command);
            reply.bulk("duration_ms");
            let nanos = ticker.nanos(ticker.now().saturating_sub(busy.started_at_tick));
            reply.integer((nanos / 1_000_000) as i64)
        }
    };
    let figures = scripting.figures();
    reply.bulk("engines");
    reply.map(1);
    reply.bulk("LUA");
    reply.map(2);
    reply.bulk("libraries_count");
    reply.count(figures.libraries);
    reply.bulk("functions_count");
    Ok(reply.count(figures.functions))
}
