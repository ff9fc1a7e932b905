//! Lua 5.1 as Redis offers it: EVAL's scripts, FCALL's libraries, and the sandbox that they run in.
//! Knows nothing of the keyspace or of sockets; a script reaches the server through a [`Host`].

mod api;
mod debugger;
mod failure;
mod interpreter;
mod libraries;
mod registration;
mod sandbox;
mod scripts;
mod session;
mod shebang;
mod stdlib;
mod to_lua;
mod to_resp;
mod vm;

pub use debugger::{Console, Debugger};
pub use failure::Failure;
pub use interpreter::Runnable;
pub use libraries::{Function, Libraries, Library, OnConflict};
use resp::Reply;
pub use scripts::{Scripts, Sha};
pub use shebang::ScriptFlags;

/// The most memory that one Lua state may take.
const MAX_MEMORY: usize = 2 << 30;

/// Scripts and libraries have a Lua state each, made when it is first needed.
pub struct Engine {
    pub scripts: Scripts,
    pub libraries: Libraries,
}

impl Engine {
    /// A limit above the default has no effect.
    pub fn with_memory_limit(bytes: usize) -> Self {
        let bytes = bytes.min(MAX_MEMORY);
        Self { scripts: Scripts::new(bytes), libraries: Libraries::new(bytes) }
    }
}

impl Default for Engine {
    fn default() -> Self {
        Self::with_memory_limit(MAX_MEMORY)
    }
}

/// What a running script needs of the server.
pub trait Host {
    /// Runs a command, or gives the text of its error. `args` is never empty.
    fn call(&mut self, args: &[&[u8]], reply: &mut Reply) -> Result<(), Vec<u8>>;

    /// Whether the script's user may run the command. `args` is never empty.
    fn is_permitted(&mut self, args: &[&[u8]]) -> Result<bool, BadCommand>;

    /// Whether the effects of later commands go to the log.
    fn set_logged(&mut self, logged: bool);

    /// Asked every few microseconds, so that the server can attend to other clients.
    fn should_stop(&mut self) -> bool;

    /// Present for a script that runs [under the debugger](Runnable::under_debugger).
    fn console(&mut self) -> Option<&mut dyn Console> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadCommand {
    Unknown,
    Arity,
}
