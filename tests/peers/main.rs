//! Tests that need real Redis and Valkey. `cargo test` runs them only when asked: `--test peers`.

mod commands;
mod numbers;
mod replay;
mod transcripts;
