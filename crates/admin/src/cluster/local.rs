//! A cluster of child processes on this machine, for development.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use topology::Address;

use super::create::Create;
use super::survey::Cluster;
use crate::console::{Consent, wait_for};
use crate::link::{Access, Link};

const HOST: &str = "127.0.0.1";
const LOG: &str = "server.log";
/// It is there once the cluster has been formed. From then on, roles and slots may change.
const FORMED: &str = "formed";

#[derive(clap::Args)]
pub struct Local {
    /// The first node's port. The others follow it, and each bus port is 10000 higher
    #[arg(long, default_value_t = 7000)]
    port: u16,
    /// Where the nodes keep their files. A cluster that is there already is started again
    #[arg(long, default_value = "larder-cluster")]
    dir: PathBuf,
    /// How many primaries share the slots
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    primaries: u8,
    /// How many replicas each primary gets
    #[arg(long, default_value_t = 1)]
    replicas: u8,
    /// Options for every server, such as `-- --maxmemory 100mb`
    #[arg(last = true)]
    options: Vec<OsString>,
}

impl Local {
    pub fn run(self, access: &Access) -> Result<()> {
        let count = u16::from(self.primaries) * (u16::from(self.replicas) + 1);
        let end = self
            .port
            .checked_add(count)
            .filter(|_| self.port > 0)
            .context("there are no such ports")?;
        let is_interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, is_interrupted.clone())?;
        }
        let nodes = (self.port..end).map(|port| self.start(port, access));
        let mut nodes = nodes.collect::<Result<Vec<_>>>()?;
        for node in &mut nodes {
            wait_for("a node to start", access.timeout(), || node.has_started())?;
        }
        let addresses = Vec::from_iter(nodes.iter().map(|node| node.address.clone()));
        let formed = self.dir.join(FORMED);
        if formed.exists() {
            Cluster::survey(access, &addresses[0])?.wait_until_up()?;
        } else {
            Create { nodes: addresses, replicas: self.replicas.into(), consent: Consent::GIVEN }
                .run(access)?;
            File::create(formed)?;
        }
        println!("Ready. Try `larder cli -p {}`. Ctrl-C stops all {count} nodes.", self.port);

        while !is_interrupted.load(Relaxed) {
            for node in nodes.extract_if(.., |node| !node.is_running()) {
                println!("{} has stopped; see {}.", node.address, node.log.display());
            }
            ensure!(!nodes.is_empty() || is_interrupted.load(Relaxed), "all nodes have stopped");
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    fn start<'a>(&self, port: u16, access: &'a Access) -> Result<LocalNode<'a>> {
        let dir = self.dir.join(port.to_string());
        let log = open_log(&dir).with_context(|| format!("cannot write in {}", dir.display()))?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args([
            "server",
            "--bind",
            HOST,
            "--port",
            &port.to_string(),
            "--cluster-enabled",
            "yes",
        ]);
        command.args(["--io-threads", "1", "--dir"]).arg(&dir).args(&self.options);
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
        Ok(LocalNode { child, address: Address::new(HOST, port), log: dir.join(LOG), access })
    }
}

fn open_log(dir: &Path) -> std::io::Result<File> {
    fs::create_dir_all(dir)?;
    File::options().create(true).append(true).open(dir.join(LOG))
}

/// Dropping it stops the server.
struct LocalNode<'a> {
    child: Child,
    address: Address,
    log: PathBuf,
    access: &'a Access,
}

impl LocalNode<'_> {
    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    fn has_started(&mut self) -> Result<bool> {
        if !self.is_running() {
            let log = fs::read_to_string(&self.log)?;
            bail!("{} did not start: {}", self.address, log.lines().last().unwrap_or_default());
        }
        Ok(self.link().is_some())
    }

    /// Nothing if some other server has the port, since that one must be left alone.
    fn link(&self) -> Option<Link> {
        let mut link = self.access.connect(&self.address).ok()?;
        let pid = link.field("INFO server", "process_id").ok()??;
        (pid == self.child.id().to_string()).then_some(link)
    }
}

impl Drop for LocalNode<'_> {
    fn drop(&mut self) {
        // On a terminal, Ctrl-C has reached the server too, and it may be saving already.
        if self.is_running() {
            _ = self.link().map(|mut link| link.try_run("SHUTDOWN NOW"));
            _ = wait_for("a node to stop", Duration::from_secs(10), || Ok(!self.is_running()));
        }
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
