//! Replication between larder servers in this process, and with peers that a test plays.

mod acknowledgements;
mod failover;
mod full_sync;
mod modules;
mod order;
mod restarts;
mod roles;

use keyspace::Clock;
use resp::Value;
use tempfile::TempDir;
use testkit::{Client, eventually, free_port};

use crate::harness::Larder;

/// A server that can be started again on the same port and files.
struct Node {
    server: Option<Larder>,
    port: u16,
    dir: TempDir,
    clock: Clock,
}

impl Node {
    fn start(options: &str) -> Self {
        Self::start_with("auto", options, Clock::system())
    }

    fn start_with(backend: &str, options: &str, clock: Clock) -> Self {
        let dir = TempDir::new().unwrap();
        let mut node = Self { server: None, port: free_port().unwrap(), dir, clock };
        node.launch(backend, options);
        node
    }

    fn launch(&mut self, backend: &str, options: &str) {
        let (port, dir) = (self.port, self.dir.path().display());
        let options = format!("--port {port} --dir {dir} --enable-debug-command yes {options}");
        let words = Vec::from_iter(["--save", ""].into_iter().chain(options.split_whitespace()));
        self.server = Some(Larder::start(backend, &words, self.clock.clone()).unwrap());
    }

    /// Ends it without the steps of a shutdown.
    fn crash(&mut self) {
        self.server = None;
    }

    fn shut_down(&mut self, how: &str) {
        let mut client = self.client();
        client.send(&["SHUTDOWN", how]).unwrap();
        assert_eq!(client.read_or_closed().unwrap(), None);
        self.crash();
    }

    fn restart(&mut self, options: &str) {
        self.crash();
        self.launch("auto", options);
    }

    /// A new replica of this node, in step with it.
    fn replica(&self, options: &str) -> Self {
        let replica = Self::start(&format!("{} {options}", self.as_option()));
        replica.catch_up_with(self);
        replica
    }

    fn as_option(&self) -> String {
        format!("--replicaof 127.0.0.1 {}", self.port)
    }

    fn follow(&self, port: u16) {
        self.ok(&format!("REPLICAOF 127.0.0.1 {port}"));
    }

    #[track_caller]
    fn client(&self) -> Client {
        Client::connect(self.port).unwrap()
    }

    #[track_caller]
    fn ok(&self, line: &str) -> Value {
        self.client().ok(line)
    }

    #[track_caller]
    fn get(&self, key: &str) -> Option<String> {
        self.ok(&format!("GET {key}")).as_str().map(str::to_owned)
    }

    #[track_caller]
    fn refuses(&self, line: &str, start: &str) {
        assert_error(self.client().run(line), start);
    }

    fn field(&self, name: &str) -> String {
        self.client().info_text(name).unwrap_or_default()
    }

    /// Waits until INFO's field contains `text`.
    #[track_caller]
    fn shows(&self, name: &str, text: &str) {
        assert!(
            eventually(|| self.field(name).contains(text)),
            "{name} is {:?}, not {text:?}",
            self.field(name)
        );
    }

    /// Full and partial syncs that it has served.
    fn syncs(&self) -> [u64; 2] {
        ["sync_full", "sync_partial_ok"].map(|name| self.client().info(name))
    }

    #[track_caller]
    fn catch_up_with(&self, primary: &Self) {
        let place =
            |node: &Self| ["master_replid", "master_repl_offset"].map(|name| node.field(name));
        let is_in_step =
            || self.field("master_link_status") == "up" && place(self) == place(primary);
        assert!(eventually(is_in_step), "{}", self.ok("INFO replication").as_str().unwrap());
        assert_eq!(self.ok("DEBUG DIGEST"), primary.ok("DEBUG DIGEST"));
    }

    fn fill(&self, prefix: &str, keys: usize, bytes: usize) {
        let (mut client, mut rng) = (self.client(), fastrand::Rng::with_seed(1));
        let value = String::from_iter((0..bytes).map(|_| rng.alphanumeric()));
        (0..keys).for_each(|key| client.send(&["SET", &format!("{prefix}{key}"), &value]).unwrap());
        (0..keys).for_each(|_| assert_eq!(client.read().unwrap().as_str(), Some("OK")));
    }

    /// A replica that does only what the test makes it do.
    fn puppet(&self, port: u16) -> Client {
        let (mut client, mut probe) = (self.client(), self.client());
        client.ok(&format!("REPLCONF listening-port {port}"));
        client.ok(&format!("REPLCONF HISTORY {} 0 0", "f".repeat(40)));
        let next = probe.info("master_repl_offset") + 1;
        let answer = client.ok(&format!("PSYNC {} {next}", self.field("master_replid")));
        assert_eq!(answer.as_str(), Some("CONTINUE"));
        client
    }

    fn acknowledge_as(&self, puppet: &mut Client) {
        puppet.send(&["REPLCONF", "ACK", &self.field("master_repl_offset")]).unwrap();
    }

    /// A connection that shows the node to be watched.
    fn sentinel(&self) -> Client {
        let mut client = self.client();
        client.ok("CLIENT SETNAME sentinel-0123abcd-cmd");
        client
    }
}

#[track_caller]
fn assert_error(reply: Value, start: &str) {
    let Value::Error(message) = &reply else { panic!("{reply:?} is no error") };
    assert!(message.starts_with(start.as_bytes()), "{}", message.escape_ascii());
}
