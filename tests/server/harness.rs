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
        // On a busy machine, even an empty folder can take longer than a start waits for.
        server.wait_until_loaded()?;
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

/// Seeded writes of every kind to a filter or sketch of each type, all in the slot of `b`.
pub fn fill_sketches(client: &mut Client, seed: u64) {
    for line in [
        "CMS.INITBYDIM {b}cms 100 4",
        "CMS.INITBYPROB {b}sum 0.02 0.1",
        "TOPK.RESERVE {b}top 10",
        "TDIGEST.CREATE {b}td COMPRESSION 20",
        "CF.RESERVE {b}small 8",
        "BF.RESERVE {b}fixed 0.001 50 NONSCALING",
    ] {
        client.run(line);
    }
    let writes = [
        "BF.MADD {b}bf # #",
        "BF.INSERT {b}fixed ITEMS # #",
        "CF.ADD {b}cf #",
        "CF.INSERT {b}small ITEMS # #",
        "CF.INSERTNX {b}cf ITEMS # #",
        "CF.DEL {b}small #",
        "CMS.INCRBY {b}cms # #",
        "TOPK.ADD {b}top # #",
        "TOPK.INCRBY {b}top # #",
        "TDIGEST.ADD {b}td # #.5 -#",
        "TDIGEST.CDF {b}td #",
    ];
    let mut rng = fastrand::Rng::with_seed(seed);
    client.pipeline(writes.iter().cycle().take(2000).map(|write| {
        let mut pieces = write.split('#');
        let start = pieces.next().unwrap().to_owned();
        pieces.fold(start, |line, piece| format!("{line}{}{piece}", rng.u32(1..1000)))
    }));
    client.ok("CF.COMPACT {b}small");
    client.ok("CMS.MERGE {b}sum 2 {b}sum {b}cms WEIGHTS 1 3");
    client.ok("TDIGEST.MERGE {b}all 1 {b}td");
    client.ok("PEXPIREAT {b}cms 9000000000000");
    let payload = client.ok("DUMP {b}top");
    client.call(&[b"RESTORE", &b"{b}again"[..], b"0", payload.as_bytes().unwrap(), b"REPLACE"]);
}
