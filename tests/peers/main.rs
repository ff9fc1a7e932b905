//! Tests that need real Redis and Valkey. `cargo test` runs them only when asked: `--test peers`.

mod commands;
mod files;
mod numbers;
mod replay;
mod transcripts;
mod values;
