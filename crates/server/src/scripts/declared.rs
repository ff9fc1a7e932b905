//! A script that declares flags is admitted by those, and not by its command's.

use std::time::Duration;

use scripting::{ScriptFlags, Sha};
use spec::{CommandId, Flags, id};

use crate::connection::Modes;
use crate::dispatch::{Call, Route};
use crate::shared::Gates;

const EVALS: [CommandId; 2] = [id("eval"), id("eval_ro")];
const EVALSHAS: [CommandId; 2] = [id("evalsha"), id("evalsha_ro")];
const FCALLS: [CommandId; 2] = [id("fcall"), id("fcall_ro")];

const GO_BY_FLAGS: Gates = Gates::all().difference(Gates::MONITORED);

/// How long admission waits for a running script to let go of the engine.
const PATIENCE: Duration = Duration::from_millis(1);

impl Call<'_> {
    /// The route with the flags that its script implies, if it runs one that declares any.
    pub fn with_script_flags(&self, mut route: Route, args: &[&[u8]]) -> Route {
        let can_matter = self.shared().gates().intersects(GO_BY_FLAGS)
            || self.conn.modes.contains(Modes::IN_MULTI)
            || self.worker.db.is_over_limit();
        let script = args.get(1).filter(|_| can_matter && route.flags.contains(Flags::ROAMS));
        let Some(declared) = script.and_then(|script| self.declared(route.id, script)) else {
            return route;
        };
        let mut flags = route.flags - Flags::MAY_REPLICATE;
        let may_grow = !declared.intersects(ScriptFlags::NO_WRITES | ScriptFlags::ALLOW_OOM);
        flags.set(Flags::DENYOOM, may_grow);
        flags.set(Flags::WRITE, !declared.contains(ScriptFlags::NO_WRITES));
        flags.set(Flags::STALE, declared.contains(ScriptFlags::ALLOW_STALE));
        route.flags = flags;
        route
    }

    fn declared(&self, id: CommandId, script: &[u8]) -> Option<ScriptFlags> {
        let engine = || self.shared().scripting.engine.try_lock_for(PATIENCE);
        match id {
            _ if EVALS.contains(&id) => ScriptFlags::of_source(script),
            _ if EVALSHAS.contains(&id) => engine()?.scripts.flags(&Sha::parse(script)?),
            _ if FCALLS.contains(&id) => engine()?.libraries.runnable(script)?.flags,
            _ => None,
        }
    }
}
