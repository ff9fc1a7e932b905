//! Servers that run as child processes, on loopback.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{Client, eventually};

/// A loopback port that nothing listens on.
///
/// It is left in TIME_WAIT, so for a minute the kernel offers it to nobody else, while a server
/// that asks for it by number can still bind it.
pub fn free_port() -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let client = TcpStream::connect(address)?;
    drop(listener.accept()?);
    drop((client, listener));
    // A process that another thread is starting shares the listener until it has begun its program.
    await_closed(address.port());
    Ok(address.port())
}

/// A killed server's socket can outlive its process by a moment, and would pass for the next one's.
pub(crate) fn await_closed(port: u16) {
    _ = eventually(|| Client::connect(port).is_err());
}

/// The log of one run of a process, which may follow those of earlier runs in its file.
pub(crate) struct Run {
    log: PathBuf,
    earlier_bytes: usize,
}

impl Run {
    /// What larder, Redis and Valkey log once they have loaded their files.
    const LOADED: &str = "Ready to accept connections";

    /// To be called before the process starts.
    pub fn begin(log: PathBuf) -> Self {
        Self { earlier_bytes: fs::read(&log).map_or(0, |bytes| bytes.len()), log }
    }

    /// Says whether the server has loaded, rather than ended or taken too long.
    ///
    /// Only the log tells. A server listens while it loads, answers NOAUTH or NOPERM rather than
    /// LOADING to a stranger, may speak only TLS, and would count the question in INFO.
    pub fn await_loaded(&self, child: &mut Child) -> bool {
        await_while_running(child, || {
            let log = fs::read(&self.log).unwrap_or_default();
            let own = log.get(self.earlier_bytes..).unwrap_or_default();
            String::from_utf8_lossy(own).contains(Self::LOADED)
        })
    }
}

/// Enough for a sentinel or a proxy, which has no data to load.
pub(crate) fn await_listening(child: &mut Child, port: u16) -> bool {
    await_while_running(child, || Client::connect(port).is_ok())
}

fn await_while_running(child: &mut Child, mut is_done: impl FnMut() -> bool) -> bool {
    let mut runs = || matches!(child.try_wait(), Ok(None));
    eventually(|| !runs() || is_done()) && runs()
}

/// A server that larder is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Redis,
    Valkey,
}

impl Peer {
    /// Starts the peer without snapshots. `options` are words such as `["--maxmemory", "1mb"]`.
    pub fn start(self, options: &[impl AsRef<OsStr>]) -> Result<ServerProcess> {
        let mut command = Command::new(self.program()?);
        command.args(["--save", ""]);
        ServerProcess::start_loaded(command, options)
    }

    pub fn program(self) -> Result<PathBuf> {
        let variable = match self {
            Peer::Redis => "LARDER_REDIS_SERVER",
            Peer::Valkey => "LARDER_VALKEY_SERVER",
        };
        let path = std::env::var_os(variable);
        Ok(path.with_context(|| format!("set {variable} to the path of {self:?}'s server"))?.into())
    }
}

/// A running server with a port and a directory of its own. Dropping it kills the server.
pub struct ServerProcess {
    command: Command,
    child: Child,
    run: Run,
    port: u16,
    dir: TempDir,
}

impl ServerProcess {
    const LOG: &str = "server.log";

    /// Starts `larder server`, given the path of the binary.
    pub fn larder(program: impl AsRef<OsStr>, options: &[impl AsRef<OsStr>]) -> Result<Self> {
        let mut command = Command::new(program);
        command.arg("server");
        Self::start_loaded(command, options)
    }

    /// Runs `command` with an address, a directory and `options`, and waits until it has loaded.
    pub fn start_loaded(command: Command, options: &[impl AsRef<OsStr>]) -> Result<Self> {
        let mut server = Self::spawn_anywhere(command, options)?;
        server.await_loaded()?;
        Ok(server)
    }

    /// Waits only until it listens, for those who watch it load or have it log to a file.
    pub fn start(command: Command, options: &[impl AsRef<OsStr>]) -> Result<Self> {
        Self::spawn_anywhere(command, options)?.listening()
    }

    fn spawn_anywhere(mut command: Command, options: &[impl AsRef<OsStr>]) -> Result<Self> {
        let (port, dir) = (free_port()?, TempDir::new()?);
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--dir"]).arg(dir.path());
        command.args(options);
        Self::spawn(command, port, dir)
    }

    /// Runs a command that already names its port.
    pub(crate) fn spawn(mut command: Command, port: u16, dir: TempDir) -> Result<Self> {
        let run = Run::begin(dir.path().join(Self::LOG));
        let log = File::create(&run.log)?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        Ok(Self { command, child, run, port, dir })
    }

    pub(crate) fn listening(mut self) -> Result<Self> {
        let listens = await_listening(&mut self.child, self.port);
        ensure!(listens, "{:?} did not start:\n{}", self.command, self.log());
        Ok(self)
    }

    pub(crate) fn await_loaded(&mut self) -> Result<()> {
        let has_loaded = self.run.await_loaded(&mut self.child);
        ensure!(has_loaded, "{:?} did not load:\n{}", self.command, self.log());
        Ok(())
    }

    /// As `kill -9` does. The directory stays.
    pub fn kill(&mut self) {
        // Both fail only if the process is already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Kills the server if it runs, and starts it as before, and waits until it has loaded.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        await_closed(self.port);
        self.run = Run::begin(self.dir().join(Self::LOG));
        self.child = self.command.spawn()?;
        self.await_loaded()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.port).expect("the server listens")
    }

    /// What the server has printed so far.
    pub fn log(&self) -> String {
        let bytes = fs::read(self.dir().join(Self::LOG)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// How the server ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child can be asked for its status")
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.kill();
    }
}
