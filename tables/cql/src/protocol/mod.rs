//! Version 4 of Cassandra's native protocol, without I/O.
//!
//! The `cassandra-protocol` crate is written for clients: it copies every value, allocates an
//! announced length before checking it, and panics on a short slice. This borrows and checks.

mod consistency;
pub mod frame;
pub mod request;
pub mod response;
pub mod wire;

pub use consistency::Consistency;

/// Names a prepared statement.
pub type StatementId = Vec<u8>;
