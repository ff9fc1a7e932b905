//! Finding, building and starting the servers that are compared.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use core_affinity::CoreId;
use testkit::failover::Program;
use testkit::{Peer, ServerProcess};

use crate::link::Endpoint;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Kind {
    Larder,
    Redis,
    Valkey,
    /// Only the proxy's scenarios run it.
    #[value(skip)]
    Nutcracker,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Larder => "larder",
            Kind::Redis => "Redis",
            Kind::Valkey => "Valkey",
            Kind::Nutcracker => "nutcracker",
        }
    }
}

/// The cores that this process may use. Servers get the first, and the load the last.
#[derive(Clone)]
pub struct Cores(Vec<CoreId>);

impl Cores {
    pub fn find() -> Result<Self> {
        let cores = core_affinity::get_core_ids().context("cannot list the cores")?;
        ensure!(cores.len() >= 2, "the benchmark needs two cores");
        Ok(Self(cores))
    }

    /// Keeps the calling thread on the load's core.
    pub fn pin_load(&self) -> Result<()> {
        ensure!(core_affinity::set_for_current(self.0[self.0.len() - 1]), "cannot pin the load");
        Ok(())
    }
}

pub struct Contender {
    pub kind: Kind,
    /// The program and its first arguments.
    words: Vec<OsString>,
    cores: Cores,
}

impl Contender {
    /// Without a path for larder, builds its release binary. `larder_options` go to it alone.
    pub fn find(
        kind: Kind,
        larder: Option<&PathBuf>,
        larder_options: &[String],
        cores: &Cores,
    ) -> Result<Self> {
        let words = match kind {
            Kind::Redis => vec![Peer::Redis.program()?.into()],
            Kind::Valkey => vec![Peer::Valkey.program()?.into()],
            Kind::Nutcracker => bail!("nutcracker is not a server"),
            Kind::Larder => {
                let program = larder.cloned().map_or_else(build_larder, Ok)?;
                let options = larder_options.iter().map(|option| format!("--{option}").into());
                [program.into(), "server".into()].into_iter().chain(options).collect()
            }
        };
        Ok(Self { kind, words, cores: cores.clone() })
    }

    /// Starts the server on its one core, with an empty directory and no save points.
    pub fn start(&self, options: &[&str]) -> Result<ServerProcess> {
        self.start_on(&self.cores.0[..1], options)
    }

    /// Starts the server on the load's core, or on one between the two if there is one.
    pub fn start_beside_load(&self, options: &[&str]) -> Result<ServerProcess> {
        self.start_on(&self.cores.0[1..2], options)
    }

    pub fn start_on_all_cores(&self, options: &[&str]) -> Result<ServerProcess> {
        self.start_on(&self.cores.0, options)
    }

    /// The same, without waiting until it has loaded its files.
    pub fn begin_loading(&self, options: &[&str]) -> Result<ServerProcess> {
        ServerProcess::start(self.command_on(&self.cores.0), options)
    }

    pub fn path(&self) -> &OsStr {
        &self.words[0]
    }

    /// A command that runs any program on the server's core.
    pub fn on_first_core(&self, program: &OsStr) -> Command {
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", &self.cores.0[0].id.to_string()]).arg(program);
        command
    }

    /// For scenarios that start their own processes.
    pub fn program(&self) -> Program {
        let path =
            std::path::absolute(&self.words[0]).unwrap_or_else(|_| self.words[0].clone().into());
        if self.kind == Kind::Larder { Program::Larder(path) } else { Program::Peer(path) }
    }

    /// Processes that `start` starts may use every core, and not only the load's.
    pub fn on_all_cores<T>(&self, start: impl FnOnce() -> Result<T>) -> Result<T> {
        let cores = Vec::from_iter(self.cores.0.iter().map(|core| core.id.to_string())).join(",");
        let own = std::process::id().to_string();
        let output =
            Command::new("taskset").args(["--cpu-list", "--pid", &cores, &own]).output()?;
        ensure!(output.status.success(), "cannot leave the load's core");
        let started = start();
        self.cores.pin_load().and(started)
    }

    fn start_on(&self, cores: &[CoreId], options: &[&str]) -> Result<ServerProcess> {
        ServerProcess::start_loaded(self.command_on(cores), options)
    }

    fn command_on(&self, cores: &[CoreId]) -> Command {
        let cores = Vec::from_iter(cores.iter().map(|core| core.id.to_string())).join(",");
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", &cores]).args(&self.words).args(["--save", ""]);
        command
    }
}

pub fn endpoint(server: &ServerProcess) -> Endpoint {
    Endpoint { port: server.port(), tls: None }
}

fn build_larder() -> Result<PathBuf> {
    let status = Command::new(env!("CARGO"))
        .args(["build", "--release", "--package", "larder"])
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
        .status()?;
    ensure!(status.success(), "cannot build larder");
    let this = env::current_exe()?;
    let target = this.ancestors().nth(2).context("cannot find the target folder; pass --larder")?;
    Ok(target.join("release/larder"))
}
