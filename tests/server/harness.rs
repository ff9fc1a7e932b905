//! Starts larder for a test, inside the test's process or as a child.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result};
use config::Config;
use keyspace::Clock;
use server::Server;
use tempfile::TempDir;
use testkit::transcript::Subject;
use testkit::{Client, ServerProcess, free_port};

/// `auto` is io_uring wherever the kernel allows it.
pub const BACKENDS: [&str; 2] = ["auto", "mio"];

/// A server in this process. Dropping it stops the server.
pub struct Larder {
    _server: Server,
    port: u16,
    clock: Clock,
    _dir: TempDir,
}

impl Larder {
    /// Starts a server with two workers, unless `options` say otherwise.
    pub fn start(backend: &str, options: &[impl AsRef<str>], clock: Clock) -> Result<Self> {
        let (port, dir) = (free_port()?, TempDir::new()?);
        let defaults = format!(
            "--bind 127.0.0.1 --port {port} --io-threads 2 --io-backend {backend} --dir {}",
            dir.path().display()
        );
        let words = defaults.split(' ').chain(options.iter().map(AsRef::as_ref));
        let config = Config::load(&words.map(OsString::from).collect::<Vec<_>>())?;
        let server = Server::start(config, clock.clone()).context("larder did not start")?;
        Ok(Self { _server: server, port, clock, _dir: dir })
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.port).expect("the server listens")
    }
}

impl Subject for Larder {
    fn port(&self) -> u16 {
        self.port
    }

    fn advance_clock(&self, by: Duration) -> Result<()> {
        self.clock.advance(by);
        Ok(())
    }
}

/// A clock that moves only when told to.
pub fn manual_clock() -> Clock {
    Clock::manual(1_700_000_000_000)
}

/// Runs `test` on a fresh server for each backend. `options` are words separated by spaces.
pub fn on_each_backend(options: &str, test: impl Fn(&Larder)) {
    let options: Vec<_> = options.split_whitespace().collect();
    for backend in BACKENDS {
        println!("backend: {backend}");
        test(&Larder::start(backend, &options, Clock::system()).unwrap());
    }
}

/// Like [`on_each_backend`], for a test that needs a process to itself, as measuring memory does.
pub fn in_a_process_on_each_backend(options: &str, test: impl Fn(&ServerProcess)) {
    for backend in BACKENDS {
        println!("backend: {backend}");
        let options = format!("--io-backend {backend} {options}");
        let options: Vec<_> = options.split_whitespace().collect();
        test(&ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &options).unwrap());
    }
}
