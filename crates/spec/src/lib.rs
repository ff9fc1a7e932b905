//! One description for each command: its arity, flags, keys, ACL categories and arguments.
//! Routing, access checks, COMMAND and HELP all derive from it. Knows nothing of handlers.

mod command;
pub mod describe;
mod flags;
pub mod glob;
mod help;
mod keys;
mod lookup;
mod slot;
mod table;
mod usage;

pub use command::Command;
pub use flags::{Categories, Flags, KeyFlags};
pub use help::help;
pub use lookup::{ResolveError, find, id, resolve};
pub use slot::{SLOT_COUNT, hash_tag, slot, slot_of_pattern};
pub use table::{CommandId, all, count};

/// The Redis whose behaviour larder follows. Clients choose their features by it.
pub const REDIS_VERSION: &str = "8.8.0";
