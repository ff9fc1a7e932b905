//! Tests that need real Redis and Valkey. `cargo test` runs them only when asked: `--test peers`.

mod commands;
mod files;
mod numbers;
mod patterns;
mod replay;
mod replication;
mod transcripts;
mod values;
