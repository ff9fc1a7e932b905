//! A primary, its replicas and their sentinels, as processes that can be killed, paused and restarted.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result, ensure};
use resp::Value;
use tempfile::TempDir;

use crate::process::{Run, await_closed, await_listening};
use crate::{Client, eventually, free_port};

/// The name under which the sentinels watch the primary.
pub const GROUP: &str = "cache";

#[derive(Clone, Debug)]
pub enum Program {
    Larder(PathBuf),
    /// Redis's or Valkey's server.
    Peer(PathBuf),
}

/// A process with a port, a directory and a configuration file. Dropping it kills the process.
pub struct Member {
    words: Vec<OsString>,
    has_data: bool,
    child: Option<Child>,
    port: u16,
    dir: TempDir,
}

impl Member {
    /// A data node that saves nothing. `lines` go at the end of its file.
    pub fn server(program: &Program, lines: &str) -> Result<Self> {
        let words = match program {
            Program::Larder(path) => vec![path.into(), "server".into(), "main.conf".into()],
            Program::Peer(path) => vec![path.into(), "main.conf".into()],
        };
        Self::start(words, true, &format!("save \"\"\nrepl-diskless-sync-delay 0\n{lines}"))
    }

    pub fn sentinel(program: &Program, lines: &str) -> Result<Self> {
        let words = match program {
            Program::Larder(path) => vec![path.into(), "sentinel".into(), "main.conf".into()],
            Program::Peer(path) => vec![path.into(), "main.conf".into(), "--sentinel".into()],
        };
        Self::start(words, false, lines)
    }

    /// `{port}` in the lines stands for the member's own port.
    fn start(words: Vec<OsString>, has_data: bool, lines: &str) -> Result<Self> {
        let mut member =
            Self { words, has_data, child: None, port: free_port()?, dir: TempDir::new()? };
        let text = format!("bind 127.0.0.1\nport {{port}}\n{lines}\n");
        fs::write(member.file(), text.replace("{port}", &member.port.to_string()))?;
        member.restart()?;
        Ok(member)
    }

    /// Kills the process if it runs, and starts it again on the same port and files.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        await_closed(self.port);
        let run = Run::begin(self.dir().join("log"));
        let log = File::options().append(true).create(true).open(self.dir().join("log"))?;
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).current_dir(self.dir()).stdin(Stdio::null());
        let child = self.child.insert(command.stdout(log.try_clone()?).stderr(log).spawn()?);
        let is_up =
            if self.has_data { run.await_loaded(child) } else { await_listening(child, self.port) };
        ensure!(is_up, "{command:?} did not start:\n{}", self.log());
        Ok(())
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            // Both fail only if the process is already gone.
            _ = (child.kill(), child.wait());
        }
    }

    /// `name` is such as `STOP` or `CONT`.
    pub fn signal(&self, name: &str) -> Result<()> {
        let pid = self.child.as_ref().context("the process has been killed")?.id();
        let status = Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status()?;
        ensure!(status.success(), "cannot send SIG{name}");
        Ok(())
    }

    /// Removes every file but the configuration and the log.
    pub fn lose_disk(&self) -> Result<()> {
        for entry in fs::read_dir(self.dir())? {
            let path = entry?.path();
            if path != self.file() && !path.ends_with("log") {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn file(&self) -> PathBuf {
        self.dir().join("main.conf")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir().join("log")).unwrap_or_default()
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.port).expect("the process listens")
    }

    /// Asks on a connection of its own, since a change of role closes a node's clients.
    pub fn ask(&self, command: &[&str]) -> Option<Value> {
        Client::connect(self.port).ok()?.try_call(command).ok()
    }

    /// Whether the text of INFO has this in it.
    pub fn shows(&self, text: &str) -> bool {
        self.ask(&["INFO"])
            .is_some_and(|info| info.as_str().is_some_and(|info| info.contains(text)))
    }

    /// Of a sentinel.
    pub fn primary_port(&self) -> Option<u16> {
        primary_port(self.port)
    }

    pub fn follows(&self, primary: u16) -> bool {
        self.shows(&format!("master_port:{primary}\r\nmaster_link_status:up"))
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("The log of port {}:\n{}", self.port, self.log());
        }
    }
}

fn primary_port(sentinel: u16) -> Option<u16> {
    let reply = Client::connect(sentinel)
        .ok()?
        .try_call(&["SENTINEL", "get-master-addr-by-name", GROUP])
        .ok()?;
    reply.as_items()?.get(1)?.as_str()?.parse().ok()
}

/// The first node begins as the primary of the other two.
pub struct Deployment {
    pub nodes: Vec<Member>,
    pub sentinels: Vec<Member>,
}

impl Deployment {
    /// Returns once every sentinel has heard from both replicas, and knows the other sentinels.
    pub fn start(
        nodes: &Program,
        node_lines: &str,
        sentinels: &[&Program],
        down_after: Duration,
    ) -> Result<Self> {
        let first = Member::server(nodes, node_lines)?;
        let port = first.port;
        let replica =
            || Member::server(nodes, &format!("{node_lines}\nreplicaof 127.0.0.1 {port}"));
        let nodes = vec![first, replica()?, replica()?];
        ensure!(eventually(|| nodes[1..].iter().all(|node| node.follows(port))), "no sync");
        let lines = format!(
            "sentinel monitor {GROUP} 127.0.0.1 {port} {}\nsentinel down-after-milliseconds {GROUP} {}\n\
             sentinel failover-timeout {GROUP} 4000",
            sentinels.len() / 2 + 1,
            down_after.as_millis()
        );
        let sentinels: Vec<_> = sentinels
            .iter()
            .map(|program| Member::sentinel(program, &lines))
            .collect::<Result<_>>()?;
        let is_ready = |sentinel: &Member| {
            let replicas = sentinel.ask(&["SENTINEL", "replicas", GROUP]);
            let is_linked = |replica: &&Value| field(replica, "master-link-status") == Some("ok");
            sentinel.shows(&format!("slaves=2,sentinels={}", sentinels.len()))
                && replicas.is_some_and(|all| {
                    all.as_items().unwrap_or(&[]).iter().filter(is_linked).count() == 2
                })
        };
        ensure!(
            eventually(|| sentinels.iter().all(is_ready)),
            "the sentinels did not find everyone"
        );
        // What they have found must outlive a kill that comes at once.
        for sentinel in &sentinels {
            sentinel.ask(&["SENTINEL", "FLUSHCONFIG"]).context("a sentinel has gone")?;
        }
        Ok(Self { nodes, sentinels })
    }

    /// Waits until every sentinel names the same node, other than the first.
    pub fn await_failover(&self) -> Result<&Member> {
        let chosen = || {
            let is_named =
                |node: &&Member| self.sentinels.iter().all(|s| s.primary_port() == Some(node.port));
            self.nodes[1..].iter().find(is_named)
        };
        _ = eventually(|| chosen().is_some());
        chosen().context("there was no failover")
    }

    /// Writes as an application does, asking a sentinel before each try. Returns the time from `since`
    /// to the first write that a node other than the first acknowledges.
    pub fn write_outage(&self, since: Instant) -> Result<Duration> {
        for sentinel in self.sentinels.iter().cycle().take_while(|_| since.elapsed().as_secs() < 60)
        {
            let port = sentinel.primary_port().filter(|port| *port != self.nodes[0].port);
            let write = |port| Client::connect(port)?.try_call(&["SET", "probe", "1"]);
            if port.is_some_and(|port| matches!(write(port), Ok(Value::Simple(_)))) {
                return Ok(since.elapsed());
            }
            thread::sleep(Duration::from_millis(5));
        }
        anyhow::bail!("writes never resumed")
    }

    /// Pauses the primary under a writer that never asks the sentinels, and wakes it after the
    /// failover. Returns how many writes were acknowledged, and how many of those are lost.
    pub fn wake_a_replaced_primary(&self) -> Result<(u64, u64)> {
        let (old, key) = (&self.nodes[0], |n: u64| format!("write:{n}"));
        let mut client = Client::connect_with_patience(old.port, Duration::from_secs(60))?;
        let mut write = move |n| {
            io::Result::Ok(client.try_call(&["SET", &key(n), "1"])? == Value::Simple(b"OK".into()))
        };
        ensure!(write(0)?, "the primary takes no writes");
        let (acknowledged, new) = thread::scope(|scope| {
            // It ends when the old primary is demoted, which refuses a write or closes the connection.
            let writer =
                scope.spawn(move || (1..).find(|n| !write(*n).unwrap_or(false)).unwrap_or(0));
            let new = old.signal("STOP").and_then(|()| self.await_failover());
            let woken = old.signal("CONT").and(new);
            if woken.is_err() {
                _ = old.signal("KILL");
            }
            anyhow::Ok((writer.join().expect("the writer does not panic"), woken?))
        })?;
        ensure!(eventually(|| old.follows(new.port)), "the old primary did not become a replica");
        let replies =
            new.client().pipeline((0..acknowledged).map(|n| format!("EXISTS {}", key(n))));
        Ok((
            acknowledged,
            replies.iter().filter(|reply| **reply != Value::Integer(1)).count() as u64,
        ))
    }
}

/// A value in a RESP2 reply of names and values.
pub fn field<'a>(reply: &'a Value, name: &str) -> Option<&'a str> {
    reply.as_items()?.chunks_exact(2).find(|pair| pair[0].as_str() == Some(name))?[1].as_str()
}
