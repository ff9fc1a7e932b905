//! `larder proxy`: one endpoint over many servers and clusters. Knows nothing of the keyspace.
//!
//! Each worker thread has an event loop, some clients, and its own connections to the servers
//! (`worker`). One more thread watches the servers and keeps the routing table (`control`), and
//! mails the workers an immutable picture of both whenever either changes (`routing`).

mod chase;
mod class;
mod commands;
mod control;
mod frame;
pub mod fuzzing;
mod hot_keys;
mod monitors;
mod node;
mod observe;
mod routing;
mod settings;
mod shared;
mod transfer;
mod worker;

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::sync::Arc;
use std::{process, thread};

use anyhow::{Context, Result};
use net::{Backend, Listener};

use crate::settings::Settings;
use crate::shared::Shared;
use crate::worker::Worker;

/// More threads than this would only split the batches that go to the servers.
const MOST_DEFAULT_THREADS: usize = 8;
const OPEN_FILES: usize = 1 << 20;
const HTTP_BACKLOG: u32 = 128;

#[derive(clap::Args)]
pub struct Arguments {
    /// A proxy.toml, or Twemproxy's nutcracker.yml
    file: PathBuf,
    /// Checks the file, and starts nothing
    #[arg(long)]
    check: bool,
    /// Worker threads. Defaults to the file's `threads`, or one for each core up to 8
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Defaults to io_uring where it works
    #[arg(long, value_parser = ["uring", "mio"])]
    io_backend: Option<String>,
    /// Serves metrics, health checks and the dashboard
    #[arg(long, value_name = "PORT")]
    http_port: Option<u16>,
    /// The address of the HTTP port
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    http_bind: IpAddr,
    /// The DNS names by which the HTTP port may be reached
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    http_hosts: Vec<String>,
}

/// Runs the proxy until a signal ends it.
pub fn run(arguments: Arguments) -> Result<()> {
    let settings = Settings::load(&arguments.file)?;
    if arguments.check {
        control::check(settings)?;
        println!("{} is valid", arguments.file.display());
        return Ok(());
    }
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let threads = arguments.threads.map(usize::from).or(settings.threads);
    let io_backend = match arguments.io_backend.as_deref() {
        Some("uring") => Backend::Uring,
        Some(_) => Backend::Mio,
        None => Backend::detect(),
    };
    net::raise_open_files_limit(OPEN_FILES);
    let shared =
        Arc::new(Shared::new(threads.unwrap_or(cores.min(MOST_DEFAULT_THREADS)), io_backend));
    for (number, mailbox) in shared.workers.iter().cloned().enumerate() {
        let shared = shared.clone();
        thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
            let serve = |mut worker: Worker| loop {
                worker.turn()?;
            };
            let Err::<std::convert::Infallible, _>(error) =
                Worker::new(shared, mailbox).and_then(serve);
            tracing::warn!("An event loop has failed: {error}");
            process::exit(1);
        })?;
    }
    let open_port = |port| {
        let listener = Listener::tcp((arguments.http_bind, port).into(), HTTP_BACKLOG)?;
        web::Port::open(shared.clone(), vec![listener], arguments.http_hosts.clone())
    };
    let _port =
        arguments.http_port.map(open_port).transpose().context("cannot open the HTTP port")?;
    control::run(shared, arguments.file, settings)
}
