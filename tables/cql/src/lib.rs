//! Cassandra's native protocol and CQL on the table store.
//!
//! A request goes through `server` (connections, prepared statements), `protocol` (frames),
//! `syntax` (text to a tree), `plan` (the tree against the `schema`, and then running it) and
//! `data` (cells and tombstones in the store's rows). `types` knows what values mean.

mod data;
mod error;
pub mod fuzzing;
mod options;
mod plan;
mod protocol;
mod schema;
mod server;
mod syntax;
mod types;

pub use options::Options;
pub use server::serve;
