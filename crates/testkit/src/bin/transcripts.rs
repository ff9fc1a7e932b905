//! Records and checks transcripts against servers that run as processes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use larder_testkit::ServerProcess;
use larder_testkit::transcript::{Case, Suite, record};

/// Records and checks transcripts. LARDER_REDIS_SERVER and LARDER_VALKEY_SERVER name the peers.
#[derive(Parser)]
enum Job {
    /// Fills in the missing replies from the peer that decides each case, then checks the files.
    Record { files: Vec<PathBuf> },
    /// Runs the cases that leave the clock alone, on the peer that decides each.
    Check {
        /// Files, or folders of them.
        paths: Vec<PathBuf>,
        /// Runs them on this larder binary instead.
        #[arg(long)]
        larder: Option<PathBuf>,
    },
}

fn main() -> Result<ExitCode> {
    let tally = match Job::parse() {
        Job::Record { files } => {
            for file in &files {
                record_file(file).with_context(|| file.display().to_string())?;
            }
            Suite::load(&files)?.run_on_peers()
        }
        Job::Check { paths, larder: None } => Suite::load(&paths)?.run_on_peers(),
        Job::Check { paths, larder: Some(program) } => Suite::load(&paths)?.run(|case| {
            let start = || ServerProcess::larder(&program, &case.options);
            (!case.moves_the_clock()).then(start).transpose()
        }),
    };
    println!("{tally}");
    Ok(if tally.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn record_file(file: &Path) -> Result<()> {
    let recorded = record(&fs::read_to_string(file)?, Case::start_peer)?;
    Ok(fs::write(file, recorded)?)
}
