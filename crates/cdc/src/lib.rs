//! `larder cdc`: follows a database's log, invalidates a cache by rules, and feeds sinks.
//!
//! A `source` gives batches of changes. The `invalidator` turns them into effects by the `rules`
//! and applies those to the `cache`; a `feeder` hands them to a `sink`. The `supervisor` runs each
//! of these readers on a thread of its own, and starts it again after any error.

mod backoff;
mod cache;
mod change;
mod check;
mod config;
mod dry_run;
mod feeder;
mod invalidator;
mod kafka;
mod monitor;
mod position;
mod problem;
mod rules;
mod sink;
mod source;
mod state;
mod stats;
mod supervisor;
mod text;
mod transport;
mod wire;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use config::Config;
pub use source::fuzzing;
use tokio::runtime::{Builder, Runtime};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// A cdc.toml
    #[arg(required = true)]
    file: Option<PathBuf>,
    /// Prints what changes would do to the cache, and leaves it and the sinks alone
    #[arg(long, conflicts_with_all = ["backfill", "http_port"])]
    dry_run: bool,
    /// Sends this sink its tables again, and then goes on
    #[arg(long, value_name = "SINK")]
    backfill: Vec<String>,
    /// How the log on standard error is written
    #[arg(long, default_value = "text")]
    log_format: LogFormat,
    #[command(flatten)]
    http: monitor::Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Tests the source's settings and grants, the rules and the cache, and says how to fix them
    Check {
        /// A cdc.toml
        file: PathBuf,
    },
}

pub fn run(arguments: Arguments) -> Result<()> {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false);
    match arguments.log_format {
        LogFormat::Text => log.init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    if let Some(Command::Check { file }) = &arguments.command {
        return runtime()?.block_on(check::run(&Arc::new(Config::load(file)?)));
    }
    let config = Arc::new(Config::load(&arguments.file.context("name a cdc.toml")?)?);
    if arguments.dry_run {
        runtime()?.block_on(dry_run::run(&config))
    } else {
        supervisor::run(&config, &arguments.backfill, &arguments.http)
    }
}

/// One thread, so that a change crosses none on its way to the cache.
fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}
