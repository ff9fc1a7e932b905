//! A differential fuzzer. Redis turns a seeded sequence of commands into a transcript, which larder
//! must then pass.

mod grammar;
mod oracle;
mod plan;
mod tolerance;
mod trial;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use testkit::Peer;

use crate::grammar::Grammar;
use crate::plan::{Menu, Plan};
use crate::trial::{Difference, Trial};

/// Holds `common.txt`, and a file for each family that defines a rule of the family's name.
const GRAMMAR_DIR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/grammar");

/// Compares larder with the Redis that LARDER_REDIS_SERVER names, and prints each difference as a
/// shrunken transcript.
#[derive(Parser)]
struct Options {
    /// The larder binary.
    larder: PathBuf,
    /// The first sequence's seed. Later ones count up from it.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[arg(long, default_value_t = 200)]
    sequences: u64,
    /// Commands in each sequence.
    #[arg(long, default_value_t = 400)]
    length: usize,
    /// Only these families, such as `lists,keys`.
    #[arg(long, value_delimiter = ',')]
    families: Vec<String>,
    /// Leaves out commands with one of these words, to look past a known difference.
    #[arg(long, value_delimiter = ',')]
    skip: Vec<String>,
    /// Puts `larder proxy` in front of larder.
    #[arg(long)]
    proxy: bool,
    /// Options for larder, such as `-- --io-backend mio`.
    #[arg(last = true)]
    larder_options: Vec<String>,
}

#[derive(Default)]
struct Findings {
    agreed: u64,
    differed: u64,
    /// Sequences on which Redis failed, or which gave a difference only once.
    inconclusive: u64,
    reported: BTreeSet<String>,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    Peer::Redis.program()?;
    let (grammar, all_families) = load_grammar(GRAMMAR_DIR.as_ref())?;
    let families = if options.families.is_empty() { &all_families } else { &options.families };
    let menu = Menu { grammar: &grammar, families, skipped: &options.skip, length: options.length };
    let trial = Trial {
        larder: &options.larder,
        options: &options.larder_options,
        has_proxy: options.proxy,
    };
    let mut findings = Findings::default();
    for seed in (options.seed..).take(options.sequences.try_into()?) {
        if let Err(error) = findings.try_plan(&trial, Plan::draw(&menu, seed)?, seed) {
            println!(
                "# seed {seed} is inconclusive: {}\n",
                format!("{error:#}").replace('\n', "\n# ")
            );
            findings.inconclusive += 1;
        }
    }
    let Findings { agreed, differed, inconclusive, .. } = findings;
    println!("fuzz: {agreed} passed, {differed} failed, {inconclusive} skipped");
    // A few accidents of timing are to be expected; more mean that the comparison is not working.
    let is_sound = differed == 0 && inconclusive <= options.sequences / 50;
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Findings {
    fn try_plan(&mut self, trial: &Trial, plan: Plan, seed: u64) -> Result<()> {
        let Some(first) = trial.compare(&plan)? else {
            self.agreed += 1;
            return Ok(());
        };
        if !self.reported.contains(&first.command) {
            // A damaged argument can become a timeout of milliseconds, which either server may or
            // may not reach.
            let again = trial.compare(&plan)?.filter(|again| again.command == first.command);
            let again =
                again.with_context(|| format!("it differed only once: {}", first.explanation))?;
            let shrunken = trial.compare(&trial.shrink(plan, &first.command))?;
            report(shrunken.unwrap_or(again), seed);
            self.reported.insert(first.command);
        }
        self.differed += 1;
        Ok(())
    }
}

fn report(Difference { mut case, explanation, command }: Difference, seed: u64) {
    // The listeners' earlier PINGs found nothing, and only get in the reader's way.
    let last = case.steps.pop();
    let pings = oracle::LISTENERS.map(|name| format!("{name}> PING"));
    case.steps.retain(|step| !pings.contains(&step.request_line()));
    case.steps.extend(last);
    case.name = format!("{command}, from seed {seed}");
    println!("{case}# {}\n", explanation.trim().replace('\n', "\n# "));
}

/// Returns the grammar and the names of its families.
fn load_grammar(dir: &Path) -> Result<(Grammar, Vec<String>)> {
    let (mut grammar, mut families) = (Grammar::default(), Vec::new());
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        grammar.add(&fs::read_to_string(&path)?).with_context(|| path.display().to_string())?;
        families.push(path.file_stem().unwrap_or_default().display().to_string());
    }
    families.retain(|name| name != "common");
    families.sort();
    Ok((grammar, families))
}
