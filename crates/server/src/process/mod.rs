//! The server as a whole process: its directory, log, pid file, supervisor and signals.

mod daemon;
pub mod log;
mod supervisor;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{env, fs, io, process, thread};

use config::Config;
use keyspace::Clock;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use self::daemon::Parent;
pub(crate) use self::supervisor::Supervisor;
use crate::listen::Listeners;
use crate::shared::Shared;
use crate::{Server, StartError};

/// How long the exit waits for workers to send their last replies. One may be stuck in a script.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// Runs a server until it is told to stop, and then ends the process. Must be called before any
/// other thread starts.
pub fn run(config: Config) -> ! {
    let (mut process, server) = Process::launch(config, start);
    let config = server.shared.keyspace.config();
    if config.save.is_empty() && !config.appendonly {
        tracing::info!("There is no persistence: `save` is empty and `appendonly` is no");
    }
    let workers = if config.io_threads == 1 { "worker" } else { "workers" };
    let manner =
        format!("with {} {workers} on {}", config.io_threads, server.shared.backend.name());
    process.announce_ready(&config, &server.shared.listeners, &manner);

    server.wait();
    process.announce_stopping();
    let stopped_at = Instant::now();
    while !server.threads.iter().all(|thread| thread.is_finished())
        && stopped_at.elapsed() < LAST_WORDS
    {
        thread::sleep(Duration::from_millis(1));
    }
    process.clean_up(&config);
    // Freeing the data key by key would only delay the exit.
    process::exit(0)
}

/// What a process owes to whoever started it, in any role.
pub struct Process {
    supervisor: Supervisor,
    parent: Option<Parent>,
    pidfile: Option<PathBuf>,
}

impl Process {
    /// Enters the directory, opens the log, detaches if asked to, and then calls `start`. A failure
    /// is reported, and ends the process. Must be called before any other thread starts.
    pub fn launch<T>(
        config: Config,
        start: impl FnOnce(Config) -> Result<T, StartError>,
    ) -> (Self, T) {
        let (supervisor, mut parent) = (Supervisor::detect(config.supervised), None);
        let started = prepare(config, supervisor, &mut parent).and_then(start);
        let started = started.unwrap_or_else(|error| {
            if !log::is_on_stdout() {
                tracing::error!("{error}");
            }
            match parent.take() {
                Some(parent) => parent.report(Err(&error)),
                None => eprintln!("larder: {error}"),
            }
            process::exit(1)
        });
        (Self { supervisor, parent, pidfile: None }, started)
    }

    pub fn announce_ready(&mut self, config: &Config, listeners: &Listeners, manner: &str) {
        self.pidfile = write_pidfile(config, self.parent.is_some());
        let addresses = listeners.addresses().into_iter().map(|(address, _)| address.to_string());
        tracing::info!(
            "Ready to accept connections on {}, {manner}",
            Vec::from_iter(addresses).join(", ")
        );
        self.supervisor.announce_ready();
        if let Some(parent) = self.parent.take() {
            parent.report(Ok(()));
        }
    }

    pub fn announce_stopping(&self) {
        self.supervisor.announce_stopping();
    }

    pub fn clean_up(self, config: &Config) {
        for file in [&self.pidfile, &config.unixsocket].into_iter().flatten() {
            _ = fs::remove_file(file);
        }
        tracing::warn!("larder has stopped");
    }
}

fn failed(what: String) -> impl FnOnce(io::Error) -> StartError {
    move |source| StartError::Process { what, source }
}

fn prepare(
    mut config: Config,
    supervisor: Supervisor,
    parent: &mut Option<Parent>,
) -> Result<Config, StartError> {
    env::set_current_dir(&config.dir)
        .map_err(failed(format!("enter dir {}", config.dir.display())))?;
    log::install(&config).map_err(failed("open the logfile".into()))?;
    if config.daemonize && supervisor == Supervisor::None {
        *parent = Some(daemon::detach().map_err(failed("become a daemon".into()))?);
    }
    tracing::info!("larder {} is starting, as pid {}", env!("CARGO_PKG_VERSION"), process::id());
    match &config.file {
        Some(file) => tracing::info!("Configuration loaded from {}", file.display()),
        None => tracing::info!("No configuration file was given"),
    }

    let possible = fit_open_files(&config);
    if possible == 0 {
        return Err(StartError::Config(
            "the limit on open files leaves none for clients; raise `ulimit -n`".into(),
        ));
    }
    if possible < config.maxclients {
        tracing::warn!(
            "maxclients is lowered from {} to {possible} to fit the limit on open files; raise `ulimit -n` for more",
            config.maxclients
        );
        config.maxclients = possible;
    }
    Ok(config)
}

fn start(config: Config) -> Result<Server, StartError> {
    // Registered first, so that a signal during the start is not lost.
    let is_stopping = Arc::new(AtomicBool::new(false));
    // This must look at the flag before the thread below is woken and sets it, or a first SIGINT
    // could pass for a second, and end the process without saving.
    signal_hook::flag::register_conditional_shutdown(SIGINT, 1, is_stopping.clone())
        .map_err(failed("handle signals".into()))?;
    let signals =
        Signals::new([SIGINT, SIGTERM, SIGHUP]).map_err(failed("handle signals".into()))?;
    let server = Server::start(config, Clock::system())?;
    let shared = server.shared.clone();
    let listener = move || obey_signals(signals, &shared, &is_stopping);
    thread::Builder::new().name("signals".into()).spawn(listener).map_err(StartError::Thread)?;
    server.wait_until_loaded().map(|()| server)
}

/// While `is_stopping` is set, a further SIGINT ends the process at once. SIGHUP is ignored.
fn obey_signals(mut signals: Signals, shared: &Shared, is_stopping: &AtomicBool) {
    for signal in signals.forever() {
        let config = shared.keyspace.config();
        let (name, flags) = match signal {
            SIGINT => ("SIGINT", config.shutdown_on_sigint),
            SIGTERM => ("SIGTERM", config.shutdown_on_sigterm),
            _ => continue,
        };
        tracing::warn!("Received {name}, shutting down");
        is_stopping.store(true, SeqCst);
        is_stopping.store(shared.shut_down(flags).is_ok(), SeqCst);
    }
}

/// Raises the limit on open files to fit `maxclients`, and returns how many clients do fit.
pub(crate) fn fit_open_files(config: &Config) -> usize {
    // Listeners, logs and data files, and each worker's event loop.
    let reserved = 32 + 4 * config.io_threads;
    net::raise_open_files_limit(config.maxclients + reserved).saturating_sub(reserved)
}

/// As in Redis, a daemon always has a pid file, and failing to write one does not stop the server.
fn write_pidfile(config: &Config, is_daemon: bool) -> Option<PathBuf> {
    let path = config.pidfile.clone().or_else(|| is_daemon.then(|| "/var/run/redis.pid".into()))?;
    let written = fs::write(&path, format!("{}\n", process::id()));
    written
        .inspect_err(|error| {
            tracing::warn!("Cannot write the pid file {}: {error}", path.display())
        })
        .ok()?;
    Some(path)
}
