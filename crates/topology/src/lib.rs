//! Replication and Sentinel as state machines. They are told what happened and when, and hand back
//! actions; they have no sockets, no clock and no randomness of their own.

mod address;
pub mod cluster;
pub mod coverage;
pub mod migration;
pub mod protocol;
pub mod replication;
pub mod sentinel;
pub mod terms;
mod time;

pub use address::Address;
pub use time::Moment;
