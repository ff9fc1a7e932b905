//! Tests that need real Redis and Valkey. `cargo test` runs them only when asked: `--test peers`.

mod bus;
mod cache;
mod commands;
mod files;
mod modules;
mod numbers;
mod patterns;
mod replay;
mod replication;
mod sentinel;
mod slots;
mod transcripts;
mod values;
