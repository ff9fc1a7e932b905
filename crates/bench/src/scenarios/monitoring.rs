//! What the HTTP port takes from a busy server that has one core for everything.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use testkit::free_port;

use super::Effort;
use super::data::STRINGS;
use super::speed::CONNECTIONS;
use crate::contender::{Contender, Kind, endpoint};
use crate::load::{Load, Until, fill};
use crate::report::{Figure, Target, Unit, median};
use crate::usage::{await_upkeep, cpu_time, thread_cpu_time};

/// Prometheus's request and the dashboard's, each of which comes once in a [`ROUND`].
const PATHS: [&str; 2] = ["/metrics", "/state?seconds=300&width=400"];
const ROUND: Duration = Duration::from_secs(1);
const TARGET: Target = Target::AtMost(2.0);

/// Each watched round is compared with an unwatched one beside it, on one server. The machine's
/// noise is larger than the difference, so the CPU time that the worker did not get is given too.
pub fn scrape_and_watch(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    if contender.kind != Kind::Larder {
        return Ok(Vec::new());
    }
    let http_port = free_port()?;
    let server = contender.start(&["--http-port", &http_port.to_string()])?;
    fill(&endpoint(&server), STRINGS.0, STRINGS.1)?;
    await_upkeep(|| cpu_time(server.pid()))?;
    let read = ["GET key:000<0000000..2000000>"];
    let mut load = Load::connect(&endpoint(&server), &read, CONNECTIONS, 16)?;

    // Operations, the process's CPU seconds and the worker's.
    let mut round = |paths: &[&str]| -> Result<[f64; 3]> {
        let clocks =
            || anyhow::Ok([cpu_time(server.pid())?, thread_cpu_time(server.pid(), "worker-0")?]);
        let before = clocks()?;
        let operations = thread::scope(|scope| {
            let watcher = scope.spawn(|| paths.iter().try_for_each(|path| get(http_port, path)));
            let operations = load.run(Until::Time(ROUND))?.operations;
            watcher.join().ok().context("the watcher panicked")?.map(|()| operations)
        })?;
        let after = clocks()?;
        let [process, worker] = [0, 1].map(|at| (after[at] - before[at]).as_secs_f64());
        Ok([operations as f64, process, worker])
    };
    let rate = |[operations, process, _]: [f64; 3]| operations / process;
    let beside_worker = |[_, process, worker]: [f64; 3]| 1.0 - worker / process;
    let (mut lost, mut taken) = (Vec::new(), Vec::new());
    for pair in 0..2 * effort.timed_rounds {
        let earlier = (pair % 2 == 0).then(|| round(&[])).transpose()?;
        let watched = round(&PATHS)?;
        let unwatched = earlier.map_or_else(|| round(&[]), Ok)?;
        lost.push(1.0 - rate(watched) / rate(unwatched));
        taken.push(beside_worker(watched) - beside_worker(unwatched));
    }
    let figure = |what, shares| {
        let share = median(shares).context("there were no rounds")?;
        anyhow::Ok(Figure::new(what, 100.0 * share, Unit::Percent, TARGET))
    };
    Ok(vec![
        figure("throughput lost to a scrape and a dashboard", lost)?,
        figure("share of the CPU time that they take", taken)?,
    ])
}

fn get(port: u16, path: &str) -> Result<()> {
    let (mut socket, mut reply) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port))?, Vec::new());
    socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    socket.read_to_end(&mut reply)?;
    ensure!(reply.starts_with(b"HTTP/1.0 200"), "{path} was refused");
    Ok(())
}
