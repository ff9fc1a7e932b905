//! What is measured.

mod cache;
mod cluster;
mod compression;
mod data;
mod failover;
mod json;
mod memory;
mod mixed;
mod monitoring;
mod persistence;
mod proxy;
mod replication;
mod resharding;
mod scale;
mod sketches;
mod speed;
mod workloads;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use resp::Value;
use testkit::Client;

pub use self::speed::CONNECTIONS;
use crate::contender::Contender;
use crate::report::{Figure, Report};

/// How long and how large the scenarios run.
pub struct Effort {
    pub timed_rounds: usize,
    pub round_time: Duration,
    /// The rounds of a scenario that needs a fresh server for each.
    pub trials: usize,
    /// Divides the data of the slowest scenarios.
    pub divisor: u64,
}

impl Effort {
    pub const FULL: Self =
        Self { timed_rounds: 5, round_time: Duration::from_secs(1), trials: 3, divisor: 1 };
    pub const QUICK: Self =
        Self { timed_rounds: 3, round_time: Duration::from_millis(300), trials: 1, divisor: 8 };
}

pub struct Scenario {
    pub name: &'static str,
    work: Work,
}

enum Work {
    Speed(speed::Workload),
    Overhead(memory::Overhead),
    Proxy(proxy::Work),
    Mixed(mixed::Application),
    Trial(fn(&Contender, &Effort) -> Result<Vec<Figure>>),
}

pub fn all() -> Vec<Scenario> {
    let speeds = workloads::all().into_iter().map(|(name, workload)| (name, Work::Speed(workload)));
    let overheads = memory::OVERHEADS.map(|(name, overhead)| (name, Work::Overhead(overhead)));
    let trials = [
        ("churn", Work::Trial(memory::churn)),
        ("hits-lru", Work::Trial(mixed::lru_hits)),
        ("hits-lfu", Work::Trial(mixed::lfu_hits)),
        ("scale-keys", Work::Trial(scale::keys)),
        ("scale-hash", Work::Trial(scale::hash)),
        ("scale-list", Work::Trial(scale::list)),
        ("scale-set", Work::Trial(scale::set)),
        ("scale-stream", Work::Trial(scale::stream)),
        ("scale-zset", Work::Trial(scale::sorted_set)),
        ("compression", Work::Trial(compression::varied)),
        ("compression-short", Work::Trial(compression::short)),
        ("sketches", Work::Trial(sketches::beside_exact_structures)),
        ("expiry", Work::Trial(memory::expiry)),
        ("failover-kill", Work::Trial(failover::after_kill)),
        ("failover-pause", Work::Trial(failover::after_pause)),
        ("failover-empty", Work::Trial(failover::empty_restart)),
        ("failover-acks", Work::Trial(failover::woken_primary)),
        ("json-speed", Work::Trial(json::speed)),
        ("json-memory", Work::Trial(json::memory)),
        ("idle", Work::Trial(memory::idle_connections)),
        ("monitoring", Work::Trial(monitoring::scrape_and_watch)),
        ("lease-hit", Work::Trial(cache::hit_against_get)),
        ("tag-inval", Work::Trial(cache::invalidate)),
        ("save", Work::Trial(persistence::save_and_load)),
        ("save-huge-set", Work::Trial(persistence::save_huge_set)),
        ("replica-sync", Work::Trial(replication::full_sync)),
        ("replica-apply", Work::Trial(replication::keep_up)),
        ("cluster-kill", Work::Trial(cluster::kill_primary)),
        ("cluster-restart", Work::Trial(cluster::restart_primary)),
        ("cluster-move", Work::Trial(resharding::move_slots)),
    ];
    let proxies = proxy::ALL.map(|(name, work)| (name, Work::Proxy(work)));
    let mixes = mixed::APPLICATIONS.map(|(name, it)| (name, Work::Mixed(it)));
    let all = speeds.chain(mixes).chain(overheads).chain(trials).chain(proxies);
    all.map(|(name, work)| Scenario { name, work }).collect()
}

impl Scenario {
    /// The servers take turns in every round, so that a change in the machine's speed hits them alike.
    pub fn run(
        &self,
        contenders: &[Contender],
        effort: &Effort,
        report: &mut Report,
    ) -> Result<()> {
        let mut take_turns = |rounds, measure: &mut dyn FnMut(usize) -> Result<Vec<Figure>>| {
            for at in (0..rounds).flat_map(|_| 0..contenders.len()) {
                let kind = contenders[at].kind;
                for figure in measure(at).context(kind.name())? {
                    report.add(self.name, kind, figure);
                }
            }
            Ok(())
        };
        match &self.work {
            Work::Speed(workload) => {
                let prepare = |contender: &Contender| {
                    workload.prepare(contender).context(contender.kind.name())
                };
                let mut tracks: Vec<_> = contenders.iter().map(prepare).collect::<Result<_>>()?;
                take_turns(effort.timed_rounds, &mut |at| {
                    Ok(vec![tracks[at].time(effort.round_time)?])
                })
            }
            Work::Overhead(overhead) => {
                take_turns(effort.trials, &mut |at| Ok(vec![overhead.measure(&contenders[at])?]))
            }
            Work::Proxy(work) => {
                work.run(contenders, effort, &mut |kind, it| report.add(self.name, kind, it))
            }
            Work::Mixed(application) => {
                application.run(contenders, effort, &mut |kind, it| report.add(self.name, kind, it))
            }
            Work::Trial(trial) => {
                take_turns(effort.trials, &mut |at| trial(&contenders[at], effort))
            }
        }
    }
}

/// Runs a command whose reply must not be an error.
fn ask(client: &mut Client, args: &[&str]) -> Result<Value> {
    match client.try_call(args)? {
        Value::Error(message) => bail!("{}: {}", args[0], message.escape_ascii()),
        reply => Ok(reply),
    }
}

fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}
