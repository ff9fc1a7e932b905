//! Runs the simulator over many seeds, or replays one.

use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use simulator::{cluster, migration, sentinel};

#[derive(Parser)]
struct Cli {
    world: World,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to run. A single one prints all that happens
    #[arg(long, default_value_t = 1)]
    count: u64,
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(6..=16384))]
    nodes: u16,
}

#[derive(Clone, Copy, ValueEnum)]
enum World {
    /// A few primaries and their replicas, on the Cluster bus
    Cluster,
    /// A cluster of `--nodes` nodes: measures convergence and gossip
    LargeCluster,
    /// A cluster in which slots move atomically
    Migration,
    /// A primary, its replicas, and sentinels
    Sentinel,
}

fn main() -> ExitCode {
    let Cli { world, seed, count, nodes } = Cli::parse();
    let mut failures = 0;
    for seed in (seed..).take(count as usize) {
        let outcome = match world {
            World::Cluster => cluster::run(seed, None, count == 1),
            World::LargeCluster => cluster::measure(nodes.into(), seed, |it| println!("{it}")),
            World::Migration => migration::run(seed, None, count == 1),
            World::Sentinel => sentinel::run(seed, None, count == 1),
        };
        if let Err(violation) = outcome {
            println!("seed {seed}: {violation}");
            failures += 1;
        }
    }
    println!("{failures} of {count} seeds failed");
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
