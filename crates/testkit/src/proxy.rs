//! A proxy that runs as a child process, on loopback.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::{ServerProcess, free_port};

/// Starts `larder proxy` or nutcracker on a nutcracker.yml with one pool of `servers`. `command`
/// makes the command line for the file.
pub fn start(
    servers: &[ServerProcess],
    command: impl FnOnce(&Path) -> Command,
) -> Result<ServerProcess> {
    let (port, dir) = (free_port()?, TempDir::new()?);
    let lines = servers
        .iter()
        .enumerate()
        .map(|(at, it)| format!("   - 127.0.0.1:{}:1 s{at}\n", it.port()));
    let pool =
        format!("pool:\n  listen: 127.0.0.1:{port}\n  redis: true\n  timeout: 5000\n  servers:\n");
    let path = dir.path().join("nutcracker.yml");
    fs::write(&path, pool + &String::from_iter(lines))?;
    ServerProcess::spawn(command(&path), port, dir)?.listening()
}

/// Starts `larder proxy` in front of one server, so that it can be sent any command.
pub fn in_front_of(server: &ServerProcess, larder: &Path) -> Result<ServerProcess> {
    let (port, dir) = (free_port()?, TempDir::new()?);
    let (path, behind) = (dir.path().join("proxy.toml"), server.port());
    fs::write(
        &path,
        format!(
            "listen = '127.0.0.1:{port}'\nthreads = 2\nbackends.main.servers = ['127.0.0.1:{behind}']"
        ),
    )?;
    let mut command = Command::new(larder);
    command.arg("proxy").arg(path);
    ServerProcess::spawn(command, port, dir)?.listening()
}
