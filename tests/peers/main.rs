//! Tests that need real Redis and Valkey. `cargo test` runs them only when asked: `--test peers`.

mod bus;
mod commands;
mod files;
mod numbers;
mod patterns;
mod replay;
mod replication;
mod sentinel;
mod slots;
mod transcripts;
mod values;
