//! The server's options: one table, from which loading and CONFIG GET, SET and REWRITE derive.

mod access;
mod choices;
mod compound;
mod load;
mod option;
mod rewrite;
mod syntax;
mod table;

pub use access::SetError;
pub use choices::*;
pub use compound::{
    BufferLimit, ClientMemory, KeyspaceEvents, OutputBufferLimits, SavePoint, ShutdownFlags,
    SlotMetrics,
};
pub use load::{LoadError, Place, SentinelLine};
pub use option::{Effect, OptionSpec, is_sensitive, options};
pub use rewrite::{RewriteError, replace_file};
pub use syntax::parse_size;
pub use table::Config;
