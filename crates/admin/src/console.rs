//! What the operator sees of a change: its plan, a question, and its progress.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

#[derive(clap::Args, Clone, Copy)]
pub struct Consent {
    /// Goes ahead without asking
    #[arg(long, short)]
    yes: bool,
    /// Shows the plan, and changes nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
}

impl Consent {
    pub const GIVEN: Self = Self { yes: true, dry_run: false };

    /// Shows the plan, and says whether to carry it out.
    pub fn to(self, steps: &[String]) -> Result<bool> {
        if steps.is_empty() {
            println!("There is nothing to do.");
            return Ok(false);
        }
        println!("Plan:");
        steps.iter().for_each(|step| println!("  {step}"));
        if self.yes || self.dry_run {
            return Ok(self.yes);
        }
        ensure!(io::stdin().is_terminal(), "nothing was changed: pass --yes to go ahead");
        print!("Go ahead? [y/N] ");
        io::stdout().flush()?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(matches!(answer.trim(), "y" | "Y" | "yes"), "nothing was changed");
        Ok(true)
    }
}

/// It is drawn only on a terminal.
pub fn progress(len: usize, unit: &str) -> ProgressBar {
    bar(len as u64, &format!("{{bar:40}} {{pos}}/{{len}} {unit}, {{elapsed}}  {{msg}}"))
}

pub fn progress_in_bytes(len: u64) -> ProgressBar {
    bar(len, "{bar:40} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left")
}

fn bar(len: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is well formed");
    let bar = ProgressBar::new(len).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

/// Polls, often at first, until `is_done`.
pub fn wait_for(
    what: &str,
    patience: Duration,
    mut is_done: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let started = Instant::now();
    while !is_done()? {
        let waited = started.elapsed();
        if waited > patience {
            bail!("gave up waiting for {what}; running the same command again is safe");
        }
        std::thread::sleep(
            (waited / 10).clamp(Duration::from_millis(2), Duration::from_millis(200)),
        );
    }
    Ok(())
}
