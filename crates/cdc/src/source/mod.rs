//! Readers of a log. A batch is handed over only once its changes can be seen in the database.

pub mod fuzzing;
mod mysql;
mod postgres;
mod topic;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
pub use mysql::Definitions;
use tokio::time::Instant;
pub use topic::Logical;

use crate::change::{Batch, Cause, Change, Interest, MAX_BATCH_BYTES, MAX_BATCH_CHANGES};
use crate::config::{self, Config, SourceKind};
use crate::position::{Place, Position};
use crate::problem::Problem;
use crate::rules::{self, Rule};
use crate::stats::Stats;

/// How long a reader waits for changes before it sees to its other duties.
pub const IDLE: Duration = Duration::from_millis(250);
/// How often a standby asks whether the active instance has gone.
const STANDBY_INTERVAL: Duration = Duration::from_millis(200);

/// One reader of the log. Each has its own connection and position, so none waits for another.
#[derive(Clone)]
pub struct Job {
    pub config: Arc<Config>,
    pub role: Role,
    pub interest: Interest,
    pub stats: Arc<Stats>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Cache,
    Sink,
    DryRun,
}

impl Job {
    pub fn for_rules(config: &Arc<Config>, role: Role) -> Job {
        let name = if role == Role::DryRun { "dry_run" } else { "cache" };
        let interest = rules::interest(&config.rules);
        Job { config: config.clone(), role, interest, stats: Arc::new(Stats::new(name)) }
    }

    pub fn for_sink(config: &Arc<Config>, sink: &config::Sink) -> Job {
        let interest = Interest(sink.tables.iter().map(|table| (table.clone(), None)).collect());
        let stats = Arc::new(Stats::new(&sink.name));
        Job { config: config.clone(), role: Role::Sink, interest, stats }
    }

    /// The name of its lock, slot and publication.
    fn identity(&self) -> String {
        format!("larder_{}_{}", self.config.name, self.stats.reader)
    }

    fn rules(&self) -> &[Rule] {
        if self.role == Role::Sink { &[] } else { &self.config.rules }
    }

    fn replicas(&self) -> &[config::Endpoint] {
        if self.role == Role::Cache { &self.config.source.replicas } else { &[] }
    }

    pub fn announce(&self, activity: &str) {
        self.stats.is_active.set(true);
        let source = &self.config.source.endpoint;
        tracing::info!("{}: reading {source} and {activity}", self.stats.reader);
    }
}

pub struct Started {
    /// Why reading could not resume where it was asked to.
    pub gap: Option<String>,
    /// The end of the log.
    pub end: Place,
    /// The source holds a slot or offsets from an earlier run.
    pub has_run_before: bool,
}

/// The batch that is being filled.
#[derive(Default)]
struct Pending {
    changes: Vec<Change>,
    /// Of the log that was read for it.
    bytes: usize,
}

impl Pending {
    fn is_full(&self) -> bool {
        self.changes.len() >= MAX_BATCH_CHANGES || self.bytes >= MAX_BATCH_BYTES
    }

    fn take(&mut self) -> Vec<Change> {
        mem::take(self).changes
    }
}

pub struct Source {
    job: Job,
    reader: Reader,
    pending: Pending,
}

enum Reader {
    Mysql(Box<mysql::Reader>),
    Postgres(Box<postgres::Reader>),
    Topic(Box<topic::Reader>),
}

macro_rules! on_reader {
    ($any:expr, $reader:ident => $call:expr) => {
        match $any {
            Reader::Mysql($reader) => $call,
            Reader::Postgres($reader) => $call,
            Reader::Topic($reader) => $call,
        }
    };
}

impl Source {
    /// Changes nothing in the source.
    pub async fn connect(job: &Job) -> Result<Source> {
        let reader = match &job.config.source.kind {
            SourceKind::Mysql => Reader::Mysql(mysql::Reader::connect(job).await?.into()),
            SourceKind::Postgres { is_streaming } => {
                Reader::Postgres(postgres::Reader::connect(job, *is_streaming).await?.into())
            }
            SourceKind::Kafka(topics) => {
                Reader::Topic(topic::Reader::connect(job, topics).await?.into())
            }
        };
        Ok(Source { job: job.clone(), reader, pending: Pending::default() })
    }

    /// Stands by until no other instance does this job.
    pub async fn take_over(&mut self) -> Result<()> {
        let stats = &self.job.stats;
        while !on_reader!(&mut self.reader, reader => reader.try_lock().await?) {
            if stats.is_standing_by.get() == 0 {
                tracing::info!("{}: standing by for another instance", stats.reader);
                stats.is_standing_by.set(true);
            }
            tokio::time::sleep(STANDBY_INTERVAL).await;
        }
        stats.is_standing_by.set(false);
        Ok(())
    }

    pub async fn problems(&mut self) -> Result<Vec<Problem>> {
        match &mut self.reader {
            Reader::Mysql(reader) => reader.problems().await,
            Reader::Postgres(reader) => reader.problems().await,
            Reader::Topic(_) => Ok(Vec::new()),
        }
    }

    /// `definitions` are the tables as they were at `from`, if they were kept.
    pub async fn start(
        &mut self,
        from: Option<&Position>,
        definitions: Option<&Definitions>,
    ) -> Result<Started> {
        match &mut self.reader {
            Reader::Mysql(reader) => reader.start(from, definitions).await,
            Reader::Postgres(reader) => reader.start(from).await,
            Reader::Topic(reader) => reader.start(from).await,
        }
    }

    /// Makes the next batch say that any row of any table may have changed.
    pub fn doubt_everything(&mut self, cause: Cause) {
        for name in self.job.interest.names() {
            let table = on_reader!(&self.reader, reader => reader.table(name));
            self.pending.changes.push(table.changed(cause.clone()));
        }
    }

    /// Returns as soon as there are changes, or with none at the deadline.
    pub async fn next(&mut self, deadline: Instant) -> Result<Batch> {
        let pending = &mut self.pending;
        let is_partial =
            on_reader!(&mut self.reader, reader => reader.fill(pending, deadline).await?);
        Ok(Batch { changes: self.pending.take(), position: self.position(), is_partial })
    }

    pub fn position(&self) -> Position {
        on_reader!(&self.reader, reader => reader.position())
    }

    pub fn definitions(&self) -> Definitions {
        match &self.reader {
            Reader::Mysql(reader) => reader.definitions(),
            _ => Definitions::default(),
        }
    }

    pub fn tests_visibility(&self) -> bool {
        match &self.reader {
            Reader::Mysql(reader) => reader.tests_visibility(),
            Reader::Postgres(_) => true,
            Reader::Topic(_) => false,
        }
    }

    /// Lets the source forget what came before.
    pub fn confirm(&mut self, position: &Position) {
        match (&mut self.reader, &position.place) {
            (Reader::Postgres(reader), Place::Lsn(lsn)) => reader.confirm(*lsn),
            (Reader::Topic(reader), Place::Offsets(offsets)) => reader.confirm(offsets),
            _ => {}
        }
    }

    /// Fixes one view of all the tables, sets the position to go with it, and estimates its rows.
    pub async fn begin_snapshot(&mut self) -> Result<u64> {
        match &mut self.reader {
            Reader::Mysql(reader) => reader.begin_snapshot().await,
            Reader::Postgres(reader) => reader.begin_snapshot().await,
            Reader::Topic(_) => bail!("a backfill needs a database as the source"),
        }
    }

    pub async fn read_snapshot(
        &mut self,
        deliver: &mut impl AsyncFnMut(Vec<Change>),
    ) -> Result<()> {
        match &mut self.reader {
            Reader::Mysql(reader) => reader.read_snapshot(deliver).await,
            Reader::Postgres(reader) => reader.read_snapshot(deliver).await,
            Reader::Topic(_) => Ok(()),
        }
    }

    /// Removes what a dry run made in the source.
    pub async fn clean_up(&mut self) -> Result<()> {
        match &mut self.reader {
            Reader::Postgres(reader) => reader.drop_publication().await,
            _ => Ok(()),
        }
    }
}

/// Paces the asking whether a commit is visible yet. Nearly all are, by the second question.
#[derive(Default)]
struct Patience(u32);

impl Patience {
    async fn wait(&mut self, stats: &Stats, server: &config::Endpoint) {
        self.0 += 1;
        match self.0 {
            // A timer takes a millisecond at least, which is a third of the whole budget.
            ..=12 => std::thread::sleep(Duration::from_micros(100)),
            13..=100 => tokio::time::sleep(Duration::from_millis(1)).await,
            101..=200 => tokio::time::sleep(Duration::from_millis(10)).await,
            _ => {
                stats.warn(&format!("waiting for a commit to become visible on {server}"));
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
    }
}
