//! `larder cdc check`. It changes nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::cache::Abilities;
use crate::config::Config;
use crate::problem::Problem;
use crate::source::{Job, Role, Source};

pub async fn run(config: &Arc<Config>) -> Result<()> {
    let unreachable = |error: anyhow::Error| {
        vec![Problem::error(
            format!("{error:#}"),
            "check that server, and its URL, password and tls",
        )]
    };
    let mut problems = Vec::new();
    let rules = (!config.rules.is_empty()).then(|| Job::for_rules(config, Role::Cache));
    for job in rules.into_iter().chain(config.sinks.iter().map(|sink| Job::for_sink(config, sink)))
    {
        let found = async { Source::connect(&job).await?.problems().await };
        problems.extend(found.await.unwrap_or_else(unreachable));
    }
    if let Some(cache) = &config.cache {
        let abilities = Abilities::of(&cache.server).await;
        problems.extend(abilities.map_or_else(unreachable, |own| own.problems(&config.rules)));
    }
    let mut shown = BTreeSet::new();
    problems.retain(|problem| shown.insert(problem.to_string()));
    for problem in &problems {
        println!("{}: {problem}", if problem.is_fatal { "error" } else { "warning" });
    }
    let errors = problems.iter().filter(|problem| problem.is_fatal).count();
    ensure!(errors == 0, "{errors} to fix before larder cdc can start");
    println!("ok: {} is ready", config.source.endpoint);
    Ok(())
}
