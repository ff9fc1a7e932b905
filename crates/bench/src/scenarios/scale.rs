//! Ten times the usual size: whether an item costs any more, and whether anyone has to wait.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use testkit::{Client, ServerProcess};

use super::{Effort, ask, millis_since};
use crate::contender::{Contender, Kind, endpoint};
use crate::load::{Load, Until, fill};
use crate::report::{Figure, Target, Unit};
use crate::usage::{cpu_time, resident_bytes};

/// The server has one core, so a request can wait for a few of the scheduler's slices.
const NO_STALL: Target = Target::AtMost(25.0);
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// A server that has been filled in two steps, the first a tenth of the whole.
struct Grown {
    server: ServerProcess,
    client: Client,
    /// Another client, which only reads.
    bystander: Load,
    figures: Vec<Figure>,
}

impl Grown {
    fn by(contender: &Contender, request: &str, items: u64) -> Result<Self> {
        let server = contender.start(&[])?;
        let (door, pid) = (endpoint(&server), server.pid());
        let mut load = Load::connect(&door, &[request], 1, 250)?;
        let (empty, mut worst_wait) = (resident_bytes(pid)?, 0);
        let mut grow = |from: u64, to: u64| {
            worst_wait = worst_wait.max(load.run(Until::Requests(to - from))?.latency.max());
            let costs = [cpu_time(pid)?.as_secs_f64(), resident_bytes(pid)? - empty];
            anyhow::Ok(costs.map(|cost| cost / to as f64))
        };
        let (tenth, whole) = (grow(0, items / 10)?, grow(items / 10, items)?);
        let growth = |what, at: usize, bound| {
            Figure::new(what, 100.0 * whole[at] / tenth[at], Unit::Percent, Target::AtMost(bound))
        };
        let figures = vec![
            growth("CPU time for each item, against a tenth as many", 0, 200.0),
            growth("memory for each item, against a tenth as many", 1, 110.0),
            Figure::new(
                "worst wait while it grows",
                worst_wait as f64 / 1e6,
                Unit::Millis,
                NO_STALL,
            ),
        ];
        let bystander = Load::connect(&door, &["GET other:<000000..100000>"], 1, 4)?;
        Ok(Self { client: server.client(), server, bystander, figures })
    }

    /// Sends `command`, and notes the longest wait until this field of INFO is zero.
    fn watch(&mut self, what: &'static str, command: &[&str], field: &str) -> Result<()> {
        self.watch_until(what, command, |client| Ok(client.try_info(field)? == 0))
    }

    fn watch_until(
        &mut self,
        what: &'static str,
        command: &[&str],
        mut is_over: impl FnMut(&mut Client) -> Result<bool>,
    ) -> Result<()> {
        let started = Instant::now();
        ask(&mut self.client, command)?;
        let mut worst = millis_since(started);
        loop {
            let tally = self.bystander.run_paced(2000, Duration::from_millis(50))?;
            let asked_at = Instant::now();
            let is_over = is_over(&mut self.client)?;
            worst = worst.max(tally.latency.max() as f64 / 1e6).max(millis_since(asked_at));
            if is_over {
                self.figures.push(Figure::new(what, worst, Unit::Millis, NO_STALL));
                return Ok(());
            }
            ensure!(started.elapsed() < TIME_LIMIT, "{command:?} does not end");
        }
    }

    fn watch_save(&mut self) -> Result<()> {
        self.watch("worst wait while it is saved", &["BGSAVE"], "rdb_bgsave_in_progress")
    }
}

pub fn keys(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    if contender.kind != Kind::Larder {
        return Ok(Vec::new());
    }
    let keys = 50_000_000 / effort.divisor;
    let mut grown = Grown::by(contender, "SET key:<#> <32b>", keys)?;
    grown.watch_save()?;

    // Every tenth key gets the same deadline.
    let deadline = SystemTime::now() + Duration::from_micros(keys / 8);
    let millis = deadline.duration_since(SystemTime::UNIX_EPOCH)?.as_millis();
    fill(&endpoint(&grown.server), &format!("PEXPIREAT key:<#9>0 {millis}"), keys / 10)?;
    let left = resp::Value::Integer((keys - keys / 10).try_into()?);
    grown.watch_until("worst wait while a tenth expires", &["PING"], |client| {
        Ok(ask(client, &["DBSIZE"])? == left)
    })?;
    grown.watch(
        "worst wait while it is deleted",
        &["FLUSHALL", "ASYNC"],
        "lazyfree_pending_objects",
    )?;
    Ok(grown.figures)
}

pub fn hash(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    collection(contender, effort, "HSET huge fld:<#> <8b>")
}

pub fn list(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    collection(contender, effort, "RPUSH huge itm:<#>")
}

pub fn set(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    collection(contender, effort, "SADD huge mem:<#>")
}

pub fn sorted_set(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    collection(contender, effort, "ZADD huge <100000000..1000000000> mem:<#>")
}

pub fn stream(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    collection(contender, effort, "XADD huge * item <#>")
}

fn collection(contender: &Contender, effort: &Effort, request: &str) -> Result<Vec<Figure>> {
    if contender.kind != Kind::Larder {
        return Ok(Vec::new());
    }
    let mut grown = Grown::by(contender, request, 20_000_000 / effort.divisor)?;
    grown.watch_save()?;
    grown.watch("worst wait while it is deleted", &["DEL", "huge"], "lazyfree_pending_objects")?;
    Ok(grown.figures)
}
