//! Runs the real state machines of `topology` on an invented network, clock and disk.
//!
//! All chance comes from one seed, so a failure replays exactly. [`Simulation`] knows nothing of
//! what its hosts run; a [`World`], such as [`sentinel`], supplies them, picks faults and checks promises.

mod clock;
pub mod cluster;
mod disk;
mod faults;
pub mod migration;
mod network;
pub mod sentinel;
mod simulation;
mod tokens;
mod world;

pub use disk::Disk;
pub use faults::{Fault, Stop};
pub use network::{Event, HostId, Network, Socket, Weather};
pub use simulation::{Host, Io, STEP, Simulation};
pub use world::{Ledger, Sabotage, Violation, World};
