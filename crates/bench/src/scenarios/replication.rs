//! How long a full sync takes, and whether a replica keeps up.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use resp::Value;
use testkit::ServerProcess;

use super::speed::CONNECTIONS;
use super::{Effort, ask, millis_since};
use crate::contender::{Contender, endpoint};
use crate::load::{Load, Until, fill};
use crate::report::{Figure, Target, Unit};
use crate::usage::cpu_time;

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The peers would otherwise wait five seconds before a sync, and drop a replica that lags.
pub const PRIMARY: &[&str] =
    &["--repl-diskless-sync-delay", "0", "--client-output-buffer-limit", "replica", "0", "0", "0"];

pub fn wait_until(mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !is_done()? {
        ensure!(started.elapsed() < TIME_LIMIT, "the replica does not catch up");
        sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// Returns once the replica has the primary's data.
pub fn attach(replica: &ServerProcess, primary: &ServerProcess) -> Result<()> {
    let mut client = replica.client();
    ask(&mut client, &["REPLICAOF", "127.0.0.1", &primary.port().to_string()])?;
    wait_until(|| {
        let info = ask(&mut client, &["INFO", "replication"])?;
        Ok(info.as_str().is_some_and(|text| text.contains("master_link_status:up")))
    })
}

pub fn catch_up(replica: &ServerProcess, primary: &ServerProcess) -> Result<()> {
    let (end, mut client) = (primary.client().try_info("master_repl_offset")?, replica.client());
    wait_until(|| Ok(client.try_info("master_repl_offset")? >= end))
}

pub fn full_sync(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    let keys = 3_000_000 / effort.divisor;
    let (primary, replica) =
        (contender.start_on_all_cores(PRIMARY)?, contender.start_on_all_cores(&[])?);
    fill(&endpoint(&primary), "SET key:<#> <100b>", keys)?;
    let started = Instant::now();
    attach(&replica, &primary)?;
    let millis = millis_since(started);
    ensure!(
        ask(&mut replica.client(), &["DBSIZE"])? == Value::Integer(keys.try_into()?),
        "the sync lost keys"
    );
    Ok(vec![Figure::new("time for a full sync", millis, Unit::Millis, Target::Under(0.5))])
}

/// With a core each, a replica keeps up if it needs no more CPU time than its primary.
pub fn keep_up(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    let (primary, replica) = (contender.start(PRIMARY)?, contender.start_beside_load(&[])?);
    fill(&endpoint(&primary), "SET key:<#> <32b>", 2_000_000)?;
    attach(&replica, &primary)?;
    let write = ["SET key:000<0000000..2000000> <32b>"];
    let mut load = Load::connect(&endpoint(&primary), &write, CONNECTIONS, 64)?;
    let before = [cpu_time(primary.pid())?, cpu_time(replica.pid())?];
    load.run(Until::Time(effort.round_time * 2))?;
    catch_up(&replica, &primary)?;
    let share = (cpu_time(replica.pid())? - before[1])
        .div_duration_f64(cpu_time(primary.pid())? - before[0]);
    let what = "a replica's CPU time, as a share of its primary's";
    Ok(vec![Figure::new(what, 100.0 * share, Unit::Percent, Target::AtMost(100.0))])
}
