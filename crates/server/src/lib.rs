//! The server: worker threads that each own an event loop and some connections, and run those
//! connections' commands on the shared keyspace from start to finish.
//!
//! A request's path is `worker` (events) → `worker::batch` (parse, prefetch) → `dispatch` (admit,
//! lock, run, unlock) → `worker::output` (send).

mod allocator;
mod blocking;
mod cache;
mod client;
mod cluster;
mod connection;
mod dispatch;
mod durability;
mod handlers;
mod hotkeys;
mod housekeeping;
mod http;
mod info;
mod listen;
mod memory;
mod migrate;
mod monitor;
mod observe;
mod pause;
mod persistence;
mod process;
mod pubsub;
mod push;
mod replay;
mod replication;
pub mod role;
mod scripts;
mod security;
mod shared;
mod slots;
mod stats;
mod status;
mod tls;
mod tracking;
mod worker;

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use config::{Config, IoBackend};
use keyspace::Clock;
use net::Backend;
use parking_lot::Mutex;
use storage::{Disk, RealDisk};

use crate::persistence::LoadError;
pub use crate::process::run;
pub use crate::replication::fuzzing;
use crate::shared::{Gates, Shared};
use crate::worker::Worker;

/// Scripts and their libraries recurse on a thread's stack. Untouched, it takes no memory.
const STACK_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address}: {source}")]
    Listen { address: String, source: io::Error },
    #[error("there is nowhere to listen: `port` is 0, and no `unixsocket` or `tls-port` is set")]
    NoListener,
    #[error("cannot start the {backend} event loop: {source}")]
    EventLoop { backend: &'static str, source: io::Error },
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("cannot {what}: {source}")]
    Process { what: String, source: io::Error },
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error("{0}")]
    Config(String),
}

/// A running server. Dropping it stops it.
pub struct Server {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
    loaded: Mutex<mpsc::Receiver<Result<(), LoadError>>>,
}

/// A load that ends within this time is over before any client is served.
const QUICK_LOAD: Duration = Duration::from_millis(250);

impl Server {
    /// Returns once the server accepts connections. It may still be loading its files.
    pub fn start(config: Config, clock: Clock) -> Result<Self, StartError> {
        Self::start_on(Arc::new(RealDisk), config, clock)
    }

    pub fn start_on(disk: Arc<dyn Disk>, config: Config, clock: Clock) -> Result<Self, StartError> {
        let backend = match config.io_backend {
            IoBackend::Auto => Backend::detect(),
            IoBackend::IoUring => Backend::Uring,
            IoBackend::Mio => Backend::Mio,
        };
        let shared = Shared::new(config, clock, backend, disk)?;
        shared.keep_terms();
        let load = persistence::start(&shared)?;
        let (report, loaded) = mpsc::channel();
        let mut server = Self { shared, threads: Vec::new(), loaded: Mutex::new(loaded) };
        server.shared.open_http()?;
        server.spawn("reaper", |shared| shared.keyspace.reap())?;
        server.spawn("housekeeper", housekeeping::run)?;
        server.spawn("replicator", replication::run)?;
        if server.shared.cluster.is_some() {
            server.spawn("bus", cluster::run_wire)?;
            server.spawn("cluster-keeper", cluster::keep)?;
        }
        server.spawn("syncer", persistence::sync_forever)?;
        server.spawn("saver", move |shared| {
            let outcome = load();
            let has_failed = outcome.is_err();
            if !shared.gates().contains(Gates::STOPPING) {
                _ = report.send(outcome);
            }
            drop(report);
            if has_failed { shared.stop() } else { persistence::save_forever(shared) }
        })?;
        server.loaded.get_mut().recv_timeout(QUICK_LOAD).unwrap_or(Ok(()))?;

        // The first worker accepts, so it starts when the others are ready for its connections.
        for index in (0..server.shared.workers.len()).rev() {
            let (started, outcome) = mpsc::channel();
            server.spawn(&format!("worker-{index}"), move |shared| {
                match Worker::new(shared, index) {
                    Ok(worker) => {
                        _ = started.send(Ok(()));
                        worker.run();
                    }
                    Err(error) => _ = started.send(Err(error)),
                }
            })?;
            let outcome = outcome.recv().expect("a worker reports its start");
            outcome.map_err(|source| StartError::EventLoop { backend: backend.name(), source })?;
        }
        Ok(server)
    }

    /// Blocks until the files are loaded. If they cannot be, the server has stopped.
    pub fn wait_until_loaded(&self) -> Result<(), StartError> {
        Ok(self.loaded.lock().recv().unwrap_or(Ok(()))?)
    }

    /// Blocks until something, such as SHUTDOWN, asks the server to stop.
    pub fn wait(&self) {
        self.shared.wait_until_stopping(None);
    }

    fn spawn(
        &mut self,
        name: &str,
        body: impl FnOnce(Arc<Shared>) + Send + 'static,
    ) -> Result<(), StartError> {
        let shared = self.shared.clone();
        let builder = thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
        self.threads.push(builder.spawn(move || body(shared)).map_err(StartError::Thread)?);
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stop();
        // The port holds the shared state, which would otherwise never be freed.
        drop(self.shared.http.lock().take());
        for thread in self.threads.drain(..) {
            // A thread that panicked has said so already.
            _ = thread.join();
        }
        self.shared.listeners.close();
    }
}
