//! Tests of the whole server, through its sockets.

mod atomicity;
mod bus;
mod cache;
mod compression;
mod harness;
mod limits;
mod linearizability;
mod memory;
mod migrate;
mod persistence;
mod pipelines;
mod process;
mod replication;
mod scanning;
mod security;
mod sentinel;
mod slots;
mod stated_limits;
mod tls;
mod transcripts;
