//! What a snapshot costs while writes go on, and how long it takes to load.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use resp::Value;
use testkit::{Client, ServerProcess};

use super::speed::CONNECTIONS;
use super::{Effort, ask, millis_since};
use crate::contender::{Contender, endpoint};
use crate::load::{Load, Until, fill};
use crate::report::{Figure, Target, Unit};
use crate::usage::{copied_bytes, resident_bytes};

/// The load runs in slices of this length, between which the save's state is read.
const SLICE: Duration = Duration::from_millis(50);
/// Reading a child's memory takes tens of milliseconds, in which there is no load.
const SLICES_PER_SAMPLE: usize = 5;
const TIME_LIMIT: Duration = Duration::from_secs(300);

struct SaveCost {
    millis: f64,
    worst_wait_millis: f64,
    extra_memory_percent: f64,
}

fn persistence_has(client: &mut Client, line: &str) -> Result<bool> {
    let info = ask(client, &["INFO", "persistence"])?;
    Ok(info.as_str().context("INFO gave no text")?.lines().any(|found| found == line))
}

fn save_under_load(server: &ServerProcess, write: &str) -> Result<SaveCost> {
    let mut load = Load::connect(&endpoint(server), &[write], CONNECTIONS, 16)?;
    load.run(Until::Time(SLICE * 10))?;
    let (mut client, before) = (server.client(), resident_bytes(server.pid())?);

    let started = Instant::now();
    ask(&mut client, &["BGSAVE"])?;
    let (mut worst_wait_millis, mut peak) = (millis_since(started), before);
    for slice in 0.. {
        let slowest = load.run(Until::Time(SLICE))?.latency.max() as f64 / 1e6;
        let asked_at = Instant::now();
        let is_done = persistence_has(&mut client, "rdb_bgsave_in_progress:0")?;
        worst_wait_millis = worst_wait_millis.max(slowest).max(millis_since(asked_at));
        let copied = if slice % SLICES_PER_SAMPLE == 0 { copied_bytes(server.pid())? } else { 0.0 };
        peak = peak.max(resident_bytes(server.pid())? + copied);
        if is_done {
            break;
        }
        ensure!(started.elapsed() < TIME_LIMIT, "the save does not end");
    }
    let millis = millis_since(started);
    ensure!(
        persistence_has(&mut client, "rdb_last_bgsave_status:ok")?,
        "the save failed:\n{}",
        server.log()
    );
    Ok(SaveCost { millis, worst_wait_millis, extra_memory_percent: 100.0 * (peak / before - 1.0) })
}

pub fn save_and_load(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    let keys = 8_000_000 / effort.divisor;
    let server = contender.start(&[])?;
    fill(&endpoint(&server), "SET key:<#> <100b>", keys)?;
    let cost = save_under_load(&server, &format!("SET key:000<0000000..{keys}> <100b>"))?;

    let folder = tempfile::tempdir()?;
    fs::rename(server.dir().join("dump.rdb"), folder.path().join("dump.rdb"))?;
    drop(server);
    let started = Instant::now();
    let server = contender.begin_loading(&["--dir", &folder.path().to_string_lossy()])?;
    let mut client = server.client();
    while !persistence_has(&mut client, "loading:0")? {
        ensure!(started.elapsed() < TIME_LIMIT, "the load does not end");
        sleep(Duration::from_millis(5));
    }
    let load_millis = millis_since(started);
    ensure!(
        ask(&mut client, &["DBSIZE"])? == Value::Integer(keys.try_into()?),
        "the load lost keys"
    );

    Ok(vec![
        Figure::new(
            "extra memory during a save",
            cost.extra_memory_percent,
            Unit::Percent,
            Target::AtMost(5.0),
        ),
        Figure::new(
            "the worst wait of a request during a save",
            cost.worst_wait_millis,
            Unit::Millis,
            Target::Under(0.5),
        ),
        Figure::new("time to save", cost.millis, Unit::Millis, Target::Under(0.5)),
        Figure::new("time to load", load_millis, Unit::Millis, Target::Under(0.5)),
    ])
}

pub fn save_huge_set(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    let server = contender.start(&[])?;
    fill(&endpoint(&server), "SADD huge mem:<#>", 10_000_000 / effort.divisor)?;
    let cost = save_under_load(&server, "SET key:00000<00000..100000> <100b>")?;
    let what = "the worst wait of another client while one huge set is saved";
    Ok(vec![Figure::new(what, cost.worst_wait_millis, Unit::Millis, Target::Under(1.0))])
}
