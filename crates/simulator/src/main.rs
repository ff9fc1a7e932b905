//! Runs the simulator over many seeds, or replays one.

use std::process::ExitCode;

use clap::{Parser, ValueEnum};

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
    /// An atomic move of slots
    Migration,
    /// A primary, its replicas, and sentinels
    Sentinel,
}

fn main() -> ExitCode {
    let Cli { world, seed, count, nodes } = Cli::parse();
    let mut failures = 0;
    for seed in (seed..).take(count as usize) {
        let outcome = match world {
            World::Cluster => {
                simulator::cluster::run(seed, None, count == 1).map_err(|e| e.to_string())
            }
            World::LargeCluster => {
                simulator::cluster::measure(nodes.into(), seed, |figure| println!("{figure}"))
                    .map_err(|e| e.to_string())
            }
            World::Migration => simulator::migration::run(seed, None, count == 1)
                .map(drop)
                .map_err(|e| e.to_string()),
            World::Sentinel => {
                simulator::sentinel::run(seed, None, count == 1).map_err(|e| e.to_string())
            }
        };
        if let Err(violation) = outcome {
            println!("seed {seed}: {violation}");
            failures += 1;
        }
    }
    println!("{failures} of {count} seeds failed");
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
