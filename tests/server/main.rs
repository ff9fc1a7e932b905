//! Tests of the whole server, through its sockets.

mod atomicity;
mod harness;
mod limits;
mod memory;
mod migrate;
mod persistence;
mod process;
mod replication;
mod scanning;
mod security;
mod tls;
mod transcripts;
