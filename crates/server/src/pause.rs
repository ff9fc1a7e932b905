//! CLIENT PAUSE: holds writes, or all commands, until a time or until it is lifted.

use commands::{Args, CommandError, Outcome, Timeout};
use keyspace::{Db, Hooks};
use parking_lot::Mutex;
use resp::Reply;
use spec::Flags;

use crate::dispatch::{Binding, Call, Locking, bind};
use crate::shared::{Gates, Shared};

pub const HANDLERS: &[Binding] =
    &[bind("client|pause", pause).locking(Locking::Roam), bind("client|unpause", unpause)];

/// When the pause ends, as Unix time in milliseconds.
#[derive(Default)]
pub struct Pause(Mutex<Option<i64>>);

impl Gates {
    /// Whether a command with these flags must wait.
    pub fn pause(self, flags: Flags) -> bool {
        self.contains(Self::ALL_PAUSED)
            || self.intersects(Self::WRITES_PAUSED | Self::WRITES_HELD)
                && flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE)
    }
}

impl Shared {
    /// `db` must hold the token. Once it unlocks, no write that began earlier is still running.
    /// A pause that is already longer or stricter stays so.
    pub fn pause(&self, db: &Db, until: i64, all: bool) {
        db.stop_the_world();
        let mut ends_at = self.pause.0.lock();
        *ends_at = (*ends_at).max(Some(until));
        self.keyspace.set_hooks(Hooks::FROZEN, true);
        self.set_gates(
            if all { Gates::ALL_PAUSED | Gates::WRITES_PAUSED } else { Gates::WRITES_PAUSED },
            true,
        );
    }

    /// Ends a pause that was to last no longer than `now`.
    pub fn unpause_by(&self, now: i64) {
        let mut ends_at = self.pause.0.lock();
        if ends_at.take_if(|at| *at <= now).is_some() {
            self.set_gates(Gates::ALL_PAUSED | Gates::WRITES_PAUSED, false);
            self.keyspace.set_hooks(Hooks::FROZEN, false);
            self.ask_all(|worker| worker.resume_paused());
        }
    }
}

fn pause(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 2 {
        return Err(CommandError::subcommand_syntax(args.all()));
    }
    let length = args.bytes()?;
    let all = match args.keyword().as_deref() {
        None | Some(b"ALL") => true,
        Some(b"WRITE") => false,
        Some(_) => return Err(CommandError::fixed("ERR CLIENT PAUSE mode must be WRITE or ALL")),
    };
    if let Timeout(Some(until)) = Timeout::from_millis(length, call.db().now())? {
        call.shared().pause(&call.worker.db, until, all);
    }
    Ok(reply.ok())
}

fn unpause(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    call.shared().unpause_by(i64::MAX);
    Ok(reply.ok())
}
