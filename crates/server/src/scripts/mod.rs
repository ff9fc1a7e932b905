//! Lua in the server. A script holds the roaming token from start to end, and locks shards as its
//! commands meet them, so scripts run one at a time with ordinary commands beside them.

mod busy;
pub mod debug;
mod declared;
mod eval;
mod functions;
mod host;

use std::sync::atomic::AtomicUsize;

use commands::CommandError;
use parking_lot::Mutex;
use scripting::{Engine, Failure};

use self::busy::{Busy, Kind};
use crate::dispatch::{Binding, bind};

pub const HANDLERS: &[Binding] = &[
    bind("eval", |call, args, reply| eval::eval(call, args, reply, Access::ReadWrite)),
    bind("eval_ro", |call, args, reply| eval::eval(call, args, reply, Access::ReadOnly)),
    bind("evalsha", |call, args, reply| eval::evalsha(call, args, reply, Access::ReadWrite)),
    bind("evalsha_ro", |call, args, reply| eval::evalsha(call, args, reply, Access::ReadOnly)),
    bind("fcall", |call, args, reply| functions::fcall(call, args, reply, Access::ReadWrite)),
    bind("fcall_ro", |call, args, reply| functions::fcall(call, args, reply, Access::ReadOnly)),
    bind("function|delete", functions::delete),
    bind("function|dump", functions::dump),
    bind("function|flush", functions::flush),
    bind("function|kill", |call, _, reply| busy::kill(call, Kind::Function, reply)),
    bind("function|list", functions::list),
    bind("function|load", functions::load),
    bind("function|restore", functions::restore),
    bind("function|stats", busy::function_stats),
    bind("script|debug", debug::choose_mode),
    bind("script|exists", eval::exists),
    bind("script|flush", eval::flush),
    bind("script|kill", |call, _, reply| busy::kill(call, Kind::Script, reply)),
    bind("script|load", eval::load),
    bind("script|show", eval::show),
];

/// Whether the command is one of the `_RO` forms.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    ReadOnly,
    ReadWrite,
}

#[derive(Default)]
pub struct Scripting {
    /// Only the token's holder may wait for this lock: a running script has it, and may itself be
    /// waiting for a shard.
    engine: Mutex<Engine>,
    /// The latest that were read, for when a script has the engine.
    figures: Mutex<Figures>,
    busy: Mutex<Option<Busy>>,
    debug_sessions: AtomicUsize,
}

/// What INFO, MEMORY and FUNCTION STATS show.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub scripts: usize,
    pub libraries: usize,
    pub functions: usize,
    pub script_vm_bytes: usize,
    pub library_vm_bytes: usize,
    pub script_cache_bytes: usize,
    pub library_cache_bytes: usize,
}

impl Scripting {
    pub fn figures(&self) -> Figures {
        if let Some(engine) = self.engine.try_lock() {
            self.note_figures(&engine);
        }
        *self.figures.lock()
    }

    /// The caller holds the token.
    pub fn change<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        let mut engine = self.engine.lock();
        let result = work(&mut engine);
        self.note_figures(&engine);
        result
    }

    fn note_figures(&self, Engine { scripts, libraries }: &Engine) {
        *self.figures.lock() = Figures {
            scripts: scripts.count(),
            libraries: libraries.iter().len(),
            functions: libraries.function_count(),
            script_vm_bytes: scripts.vm_bytes(),
            library_vm_bytes: libraries.vm_bytes(),
            script_cache_bytes: scripts.cache_bytes(),
            library_cache_bytes: libraries.cache_bytes(),
        };
    }
}

fn refusal(failure: Failure) -> CommandError {
    CommandError::new(failure.message)
}

/// The option of both flushes. Either way the work is done at once, since it is brief.
fn is_flush_mode(word: &[u8]) -> bool {
    word.eq_ignore_ascii_case(b"SYNC") || word.eq_ignore_ascii_case(b"ASYNC")
}
