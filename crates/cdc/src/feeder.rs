//! The reader that feeds one sink, from a position of its own.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::cache::{Client, OWN_PREFIX, accepted};
use crate::change::{Cause, Change, Kind, now_ms};
use crate::config::{self, Redis};
use crate::position::Position;
use crate::problem::{Refusal, review};
use crate::sink::Sink;
use crate::source::{Definitions, IDLE, Job, Source};
use crate::state::{self, StateFile};
use crate::transport::Background;

const SAVE_INTERVAL: Duration = Duration::from_secs(1);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
struct Progress {
    saved_ms: u64,
    position: Position,
    /// As they were at the position, so that rows from before a schema change can be read.
    definitions: Definitions,
    needs_backfill: bool,
}

/// `must_backfill` is cleared once the backfill that it asks for is complete.
pub async fn session(
    job: &Job,
    settings: &config::Sink,
    must_backfill: &AtomicBool,
) -> Result<Infallible> {
    let mut source = Source::connect(job).await?;
    source.take_over().await?;
    let mut ledger = Ledger::open(job).await?;
    review(&source.problems().await?, ledger.progress.is_some())?;
    let mut sink = Sink::new(job, settings);

    let is_new = ledger.progress.is_none();
    let mut needs_backfill = false;
    if must_backfill.load(Ordering::Relaxed) || (is_new && settings.has_backfill) {
        // If it is cut short, the old position no longer goes with a slot that was made anew.
        ledger.progress.iter_mut().for_each(|progress| progress.needs_backfill = true);
        ledger.is_saved = false;
        ledger.save()?;
        backfill(job, &mut source, &mut sink).await?;
        must_backfill.store(false, Ordering::Relaxed);
    } else {
        let stored = ledger.progress.as_ref();
        let from = stored.map(|stored| &stored.position);
        let started = source.start(from, stored.map(|stored| &stored.definitions)).await?;
        needs_backfill =
            stored.is_some_and(|stored| stored.needs_backfill) || started.gap.is_some();
        if let Some(why) = started.gap {
            source.doubt_everything(Cause::Gap(why));
        }
    }
    let (position, definitions) = (source.position(), source.definitions());
    ledger.progress = Some(Progress { saved_ms: 0, position, definitions, needs_backfill });
    ledger.is_saved = false;
    ledger.save()?;
    job.announce("feeding the sink");

    let mut saved_at = Instant::now();
    loop {
        job.stats.needs_backfill.set(needs_backfill);
        let batch = source.next(Instant::now() + IDLE).await?;
        sink.deliver(&batch.changes, &batch.position).await;
        job.stats.finished(&batch);
        needs_backfill |= report_losses(job, &batch.changes);
        let progress = ledger.progress.as_mut().expect("it was set above");
        if progress.position != batch.position || progress.needs_backfill != needs_backfill {
            if progress.position.definitions != batch.position.definitions {
                progress.definitions = source.definitions();
            }
            (progress.position, progress.needs_backfill) = (batch.position.clone(), needs_backfill);
            ledger.is_saved = false;
        }
        if saved_at.elapsed() >= SAVE_INTERVAL {
            ledger.save()?;
            source.confirm(&batch.position);
            saved_at = Instant::now();
        }
    }
}

/// Returns whether some rows changed that the sink will never hear of.
fn report_losses(job: &Job, changes: &[Change]) -> bool {
    let mut is_lossy = false;
    for change in changes {
        let (table, name) = (&change.table.name, &job.stats.reader);
        let cause = match &change.kind {
            Kind::Unknown(Cause::Truncate) => continue,
            Kind::Unknown(cause @ Cause::Schema) => {
                job.stats.warn(&format!("{table}: {cause}; rows that this rewrote are not sent"));
                continue;
            }
            Kind::Unknown(cause) => cause,
            Kind::Cascade(_) => &Cause::Cascade,
            _ => continue,
        };
        job.stats.warn(&format!("{table}: {cause}. The sink needs a backfill: --backfill {name}"));
        is_lossy = true;
    }
    is_lossy
}

async fn backfill(job: &Job, source: &mut Source, sink: &mut Sink<'_>) -> Result<()> {
    let name = &job.stats.reader;
    let estimate = source.begin_snapshot().await?;
    let position = source.position();
    tracing::info!("{name}: backfilling about {estimate} rows");
    let (began, mut shown_at, mut rows) = (Instant::now(), Instant::now(), 0);
    job.stats.backfilled.set(0_u64);
    let mut deliver = async |changes: Vec<Change>| {
        sink.deliver(&changes, &position).await;
        job.stats.backfilled.add(changes.len());
        rows += changes.len() as u64;
        if shown_at.elapsed() >= PROGRESS_INTERVAL {
            shown_at = Instant::now();
            let percent = (rows * 100 / estimate.max(1)).min(99);
            tracing::info!("{name}: backfilled {rows} of about {estimate} rows ({percent}%)");
        }
    };
    source.read_snapshot(&mut deliver).await?;
    tracing::info!("{name}: backfilled {rows} rows in {:.1?}", began.elapsed());
    let started = source.start(Some(&position), None).await?;
    started.gap.map_or(Ok(()), |why| Err(anyhow::anyhow!("the log moved past the backfill: {why}")))
}

/// A sink's progress, in a file and, for a standby on another machine, in the cache as well.
struct Ledger {
    file: StateFile,
    progress: Option<Progress>,
    is_saved: bool,
    copy: Option<(watch::Sender<Vec<u8>>, Background)>,
}

impl Ledger {
    async fn open(job: &Job) -> Result<Ledger> {
        let file = StateFile::new(&job.config, &job.stats.reader);
        let mut progress: Option<Progress> =
            file.read().map_err(|error| Refusal(format!("{error:#}")))?;
        let mut copy = None;
        if let Some(cache) = &job.config.cache {
            let key = format!("{OWN_PREFIX}{}:sink:{}", job.config.name, job.stats.reader);
            match read_copy(&cache.server, &key).await {
                Ok(copied) => {
                    progress = progress.into_iter().chain(copied).max_by_key(|one| one.saved_ms)
                }
                Err(_) if progress.is_some() => {}
                Err(error) => return Err(error).context("the cache may hold the sink's position"),
            }
            let (sender, receiver) = watch::channel(Vec::new());
            copy =
                Some((sender, Background::spawn(keep_copy(cache.server.clone(), key, receiver))));
        }
        Ok(Ledger { file, progress, is_saved: true, copy })
    }

    fn save(&mut self) -> Result<()> {
        let Some(progress) = &mut self.progress else { return Ok(()) };
        if !self.is_saved {
            progress.saved_ms = now_ms();
            self.file.write(progress)?;
            self.is_saved = true;
        }
        // Also when unchanged, since the cache may have lost it.
        if let Some((sender, _)) = &self.copy {
            sender.send_replace(state::encode(progress));
        }
        Ok(())
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        // If this fails, the last second is delivered again.
        _ = self.save();
    }
}

async fn read_copy(server: &Redis, key: &str) -> Result<Option<Progress>> {
    let reply = Client::connect(server).await?.execute_one(&[b"GET", key.as_bytes()]).await?;
    accepted(reply)?.as_bytes().map(state::decode).transpose()
}

/// A cache that is down must not hold up the sink, so a failed write waits for the next.
async fn keep_copy(
    server: Redis,
    key: String,
    mut json: watch::Receiver<Vec<u8>>,
) -> Result<Infallible> {
    let mut kept = None;
    loop {
        json.changed().await?;
        let value = json.borrow_and_update().clone();
        let write = async {
            let mut client = match kept.take() {
                Some(client) => client,
                None => Client::connect(&server).await?,
            };
            accepted(client.execute_one(&[b"SET", key.as_bytes(), &value]).await?).map(|_| client)
        };
        kept = write.await.ok();
    }
}
