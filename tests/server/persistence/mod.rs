//! Saving, appending and loading.

mod crashes;
mod files;
mod saving;
mod scripts;

use std::ffi::OsString;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use config::Config;
use keyspace::Clock;
use server::{Server, StartError};
use storage::{Disk, FileReader, SimulatedDisk};
use testkit::{Client, eventually, free_port};

const INCREMENT: &str = "/data/appendonlydir/appendonly.aof.1.incr.aof";

/// A server whose `dir` is `/data` on a simulated disk, and a client of it.
fn start(disk: &SimulatedDisk, options: &str) -> Result<(Server, Client), StartError> {
    start_at(disk, options, Clock::system())
}

fn start_at(
    disk: &SimulatedDisk,
    options: &str,
    clock: Clock,
) -> Result<(Server, Client), StartError> {
    let port = free_port().unwrap();
    let words = format!("--bind 127.0.0.1 --port {port} --io-threads 2 --io-backend mio {options}");
    let mut config =
        Config::load(&Vec::from_iter(words.split_whitespace().map(OsString::from))).unwrap();
    config.dir = "/data".into();
    let server = Server::start_on(Arc::new(disk.clone()), config, clock)?;
    server.wait_until_loaded()?;
    Ok((server, Client::connect(port).unwrap()))
}

#[track_caller]
fn refusal(disk: &SimulatedDisk, options: &str) -> String {
    start(disk, options).err().expect("the server must not start").to_string()
}

fn read(disk: &SimulatedDisk, path: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    FileReader { file: disk.open(Path::new(path), false).unwrap(), offset: 0 }
        .read_to_end(&mut bytes)
        .unwrap();
    bytes
}

fn write(disk: &SimulatedDisk, path: &str, bytes: &[u8]) {
    disk.create(Path::new(path)).unwrap().write_at(bytes, 0).unwrap();
}

fn text(client: &mut Client, line: &str) -> String {
    match client.run(line) {
        resp::Value::Error(message) => String::from_utf8(message).unwrap(),
        other => other.as_str().unwrap_or("(nil)").to_owned(),
    }
}

#[track_caller]
fn wait_for_jobs(client: &mut Client) {
    let jobs = ["rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled"];
    assert!(eventually(|| {
        let info = text(client, "INFO persistence");
        jobs.iter().all(|job| info.contains(&format!("{job}:0")))
    }));
}
