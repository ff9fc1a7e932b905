//! Clients, transcripts and servers for tests. Knows a server only by its socket, so the same test
//! can run on larder, Redis and Valkey.

mod client;
pub mod cluster;
pub mod documents;
pub mod failover;
mod process;
pub mod proxy;
pub mod router;
pub mod tls;
pub mod transcript;

pub use client::{Client, PATIENCE, eventually};
pub use process::{Peer, ServerProcess, free_port};
