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
}

#[derive(Clone, Copy, ValueEnum)]
enum World {
    /// A primary, its replicas, and sentinels
    Sentinel,
}

fn main() -> ExitCode {
    let Cli { world, seed, count } = Cli::parse();
    let mut failures = 0;
    for seed in (seed..).take(count as usize) {
        let outcome = match world {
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
