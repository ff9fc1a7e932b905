//! A server in this process, with its store and its clock at hand.

use std::net::TcpListener;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use store::{Access, Clock, ManualClock, Service, Store};
use tempfile::TempDir;

use crate::client::Client;

/// 2023-11-14 22:13:20 UTC.
const START_MICROS: i64 = 1_700_000_000_000_000;
pub const KEYSPACE: &str =
    "CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy'} AND durable_writes = false";

pub struct Rig {
    running: Option<(Service, JoinHandle<()>)>,
    clock: Arc<ManualClock>,
    options: cql::Options,
    folder: TempDir,
}

impl Rig {
    /// With the keyspace `ks`.
    pub fn new(options: cql::Options) -> Self {
        let (clock, folder) = (ManualClock::new(START_MICROS), TempDir::new().unwrap());
        let mut rig = Self { running: None, clock, options, folder };
        rig.restart();
        Client::ready(rig.service().address()).rows(KEYSPACE);
        rig
    }

    pub fn restart(&mut self) {
        self.stop();
        let options = store::Options {
            clock: self.clock.clone(),
            reserved_disk_bytes: 0,
            ..Default::default()
        };
        let store = Store::open(self.folder.path(), options).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listeners = vec![TcpListener::bind("127.0.0.1:0").unwrap()];
        let service = runtime
            .block_on(async { Service::new("cql", store, listeners, Access::default()) })
            .unwrap();
        let serving = cql::serve(service.clone(), self.options.clone());
        self.running =
            Some((service, std::thread::spawn(move || runtime.block_on(serving).unwrap())));
    }

    fn stop(&mut self) {
        if let Some((service, thread)) = self.running.take() {
            service.stop();
            thread.join().unwrap();
        }
    }

    pub fn service(&self) -> &Service {
        &self.running.as_ref().unwrap().0
    }

    pub fn store(&self) -> &Store {
        self.service().store()
    }

    pub fn client(&self) -> Client {
        let mut client = Client::ready(self.service().address());
        client.rows("USE ks");
        client
    }

    pub fn seconds(&self) -> i64 {
        self.clock.now() / 1_000_000
    }

    pub fn advance(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    /// Does now what the background would do soon.
    pub fn catch_up(&self) {
        self.store().catch_up().unwrap();
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.stop();
    }
}
