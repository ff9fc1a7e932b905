//! `--dry-run`: prints what the rules would do, from now on.

use std::convert::Infallible;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Result, ensure};
use resp::quote;
use tokio::time::Instant;

use crate::config::Config;
use crate::problem::review;
use crate::rules::{Action, Effects};
use crate::source::{IDLE, Job, Role, Source};
use crate::supervisor::signalled;

pub async fn run(config: &Arc<Config>) -> Result<()> {
    ensure!(!config.rules.is_empty(), "a dry run shows what rules would do, and there are none");
    let (job, signalled) = (Job::for_rules(config, Role::DryRun), signalled()?);
    let outcome = tokio::select! {
        Err(error) = print_effects(&job) => Err(error),
        () = signalled => Ok(()),
    };
    let cleaned = async { Source::connect(&job).await?.clean_up().await }.await;
    outcome.and(cleaned)
}

async fn print_effects(job: &Job) -> Result<Infallible> {
    let mut source = Source::connect(job).await?;
    review(&source.problems().await?, false)?;
    source.start(None, None).await?;
    job.announce("changing nothing");
    loop {
        let batch = source.next(Instant::now() + IDLE).await?;
        job.stats.warn_of_unknowns(&batch);
        let Effects { keys, tags, sweep } = Effects::of(&job.config.rules, &batch.changes);
        let keys = keys.iter().map(|(key, action)| match action {
            Action::Delete => format!("delete {}\n", quote(key)),
            Action::Set { json, .. } => {
                format!("set {} {}\n", quote(key), String::from_utf8_lossy(json))
            }
        });
        let mut lines = Vec::from_iter(keys);
        lines.extend(tags.iter().map(|tag| format!("invalidate tag {}\n", quote(tag))));
        lines.extend(
            sweep.keys.iter().map(|reach| format!("delete matching {}\n", quote(&reach.glob()))),
        );
        lines.extend(
            sweep
                .tags
                .iter()
                .map(|reach| format!("invalidate tags matching {}\n", quote(&reach.glob()))),
        );
        lines.sort();
        io::stdout().write_all(lines.concat().as_bytes())?;
    }
}
