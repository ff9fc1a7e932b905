//! Runs the readers until a signal comes, or one of them is refused.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Result, ensure};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::backoff::Backoff;
use crate::config::{Config, SourceKind};
use crate::problem::Refusal;
use crate::source::{Job, Role};
use crate::{feeder, invalidator, monitor, runtime};

/// A session that lasted this long was healthy, and the next starts without a long wait.
const HEALTHY_AFTER: Duration = Duration::from_secs(2);
/// For leaving a consumer group, so that a standby need not wait for a timeout.
const FAREWELL: Duration = Duration::from_millis(100);

pub fn run(config: &Arc<Config>, backfills: &[String], http: &monitor::Options) -> Result<()> {
    let is_kafka = matches!(config.source.kind, SourceKind::Kafka(_));
    for name in backfills {
        ensure!(
            config.sinks.iter().any(|sink| sink.name == *name),
            "there is no sink named {name}"
        );
        ensure!(!is_kafka, "a backfill needs a database as the source");
    }
    let cache = config.cache.as_ref().filter(|_| !config.rules.is_empty());
    let cache = cache.map(|cache| (Job::for_rules(config, Role::Cache), cache));
    let sinks = Vec::from_iter(config.sinks.iter().map(|sink| (Job::for_sink(config, sink), sink)));
    let jobs = cache.iter().map(|(job, _)| job).chain(sinks.iter().map(|(job, _)| job));
    let _port = http.open(jobs.map(|job| job.stats.clone()).collect())?;

    let main = runtime()?;
    let signalled = main.block_on(async { signalled() })?;
    let stop = &watch::Sender::new(false);
    thread::scope(|scope| {
        let invalidator = cache.iter().map(|(job, cache)| {
            scope.spawn(move || {
                keep_running(job, stop, async || invalidator::session(job, cache).await)
            })
        });
        let feeders = sinks.iter().map(|(job, sink)| {
            let must_backfill = AtomicBool::new(backfills.contains(&sink.name));
            scope.spawn(move || {
                keep_running(job, stop, async || feeder::session(job, sink, &must_backfill).await)
            })
        });
        let threads = Vec::from_iter(invalidator.chain(feeders));
        main.block_on(async {
            tokio::select! {
                () = signalled => tracing::info!("stopping"),
                () = stopped(stop) => {}
            }
        });
        stop.send_replace(true);
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

/// Listens from now on, and ends at SIGINT or SIGTERM.
pub fn signalled() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

async fn stopped(stop: &watch::Sender<bool>) {
    _ = stop.subscribe().wait_for(|&is_stopped| is_stopped).await;
}

/// Stops the other readers when it ends, however that is.
struct StopAll<'a>(&'a watch::Sender<bool>);

impl Drop for StopAll<'_> {
    fn drop(&mut self) {
        self.0.send_replace(true);
    }
}

fn keep_running(
    job: &Job,
    stop: &watch::Sender<bool>,
    session: impl AsyncFn() -> Result<Infallible>,
) -> Result<()> {
    let (_stop_all, runtime, stats) = (StopAll(stop), runtime()?, &job.stats);
    let sessions = async {
        let (mut backoff, mut has_started) = (Backoff::default(), false);
        loop {
            let began = Instant::now();
            let Err(error) = Box::pin(session()).await;
            let was_active = stats.is_active.get() == 1;
            has_started |= was_active;
            stats.is_active.set(false);
            stats.is_standing_by.set(false);
            if !has_started && error.chain().any(|cause| cause.is::<Refusal>()) {
                return Err(error.context(stats.reader.clone()));
            }
            if was_active && began.elapsed() >= HEALTHY_AFTER {
                backoff = Backoff::default();
            }
            backoff.after(&error, stats).await;
        }
    };
    let outcome = runtime.block_on(async {
        let outcome = tokio::select! {
            outcome = sessions => outcome,
            () = stopped(stop) => Ok(()),
        };
        tokio::time::sleep(FAREWELL).await;
        outcome
    });
    // A request to a sink that hangs must not hold up the exit.
    runtime.shutdown_timeout(FAREWELL);
    outcome
}
