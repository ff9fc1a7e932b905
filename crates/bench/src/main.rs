//! Runs larder, Redis and Valkey through the same scenarios, and prints their figures side by side.

mod contender;
mod link;
mod load;
mod replies;
mod report;
mod scenarios;
mod sweep;
mod template;
mod usage;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::contender::{Contender, Cores, Kind};
use crate::report::Report;
use crate::scenarios::{Effort, Scenario};
use crate::sweep::Sweep;

/// Times larder beside Redis and Valkey, which LARDER_REDIS_SERVER and LARDER_VALKEY_SERVER name.
#[derive(Parser)]
struct Cli {
    /// Scenarios to run, by name or by the start of it; all by default
    filters: Vec<String>,
    /// Print the scenarios' names, and run none
    #[arg(long)]
    list: bool,
    /// Shorter and fewer rounds, and an eighth of the data for the slowest scenarios
    #[arg(long)]
    quick: bool,
    /// The servers to run
    #[arg(long, value_delimiter = ',', default_value = "larder,redis,valkey")]
    only: Vec<Kind>,
    /// Rounds of each scenario, whose median is reported
    #[arg(long)]
    rounds: Option<usize>,
    /// The length of a timed round
    #[arg(long)]
    seconds: Option<f64>,
    /// A larder binary to use instead of building one
    #[arg(long, value_name = "PATH")]
    larder: Option<PathBuf>,
    /// An option for larder alone, such as io-backend=mio
    #[arg(long, value_name = "NAME=VALUE")]
    option: Vec<String>,
    #[command(flatten)]
    sweep: sweep::Options,
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    let sweep = cli.sweep.commands.then(|| Sweep::select(&cli.filters)).transpose()?;
    let scenarios = if sweep.is_some() { Vec::new() } else { select(&cli.filters)? };
    if cli.list {
        sweep.iter().for_each(Sweep::list);
        scenarios.iter().for_each(|scenario| println!("{}", scenario.name));
        return Ok(());
    }
    let mut effort = if cli.quick { Effort::QUICK } else { Effort::FULL };
    if let Some(rounds) = cli.rounds {
        (effort.timed_rounds, effort.trials) = (rounds, rounds);
    }
    if let Some(seconds) = cli.seconds {
        effort.round_time = Duration::try_from_secs_f64(seconds)?;
    }

    let cores = Cores::find()?;
    let find = |&kind| Contender::find(kind, cli.larder.as_ref(), &cli.option, &cores);
    let contenders: Vec<Contender> = cli.only.iter().map(find).collect::<Result<_>>()?;
    // Only now, since a build would inherit the one core.
    cores.pin_load()?;
    rlimit::increase_nofile_limit(u64::MAX)?;
    if let Some(sweep) = sweep {
        return sweep.run(&contenders, &cli.sweep, cli.rounds, cli.seconds);
    }

    let mut report = Report::new(cli.only);
    let mut failures = 0;
    for scenario in scenarios {
        eprintln!("{}", scenario.name);
        if let Err(error) = scenario.run(&contenders, &effort, &mut report) {
            eprintln!("  failed: {error:#}");
            failures += 1;
        }
    }
    print!("{report}");
    ensure!(failures == 0, "{failures} of the scenarios failed");
    Ok(())
}

/// A filter that is a whole name selects only that scenario.
fn select(filters: &[String]) -> Result<Vec<Scenario>> {
    let mut scenarios = scenarios::all();
    let names: Vec<&str> = scenarios.iter().map(|scenario| scenario.name).collect();
    let selects = |filter: &str, name: &str| {
        if names.contains(&filter) { name == filter } else { name.starts_with(filter) }
    };
    for filter in filters {
        let is_known = names.iter().any(|name| selects(filter, name));
        ensure!(is_known, "no scenario starts with '{filter}'; see --list");
    }
    scenarios.retain(|scenario| {
        filters.is_empty() || filters.iter().any(|filter| selects(filter, scenario.name))
    });
    Ok(scenarios)
}
