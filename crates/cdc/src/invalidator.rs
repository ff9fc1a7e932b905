//! The reader that keeps the cache right. Any error ends its session, and the next one starts
//! from whatever checkpoint the cache then holds.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::mem;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use crate::cache::{Abilities, Checkpoint, Checkpoints, Client, Frontier};
use crate::change::{Batch, Cause};
use crate::config::{self, SourceKind};
use crate::position::Position;
use crate::problem::review;
use crate::rules::{self, Effects, Rule, Sweep};
use crate::source::{IDLE, Job, Source};
use crate::state::StateFile;
use crate::stats::Stats;

/// The wait before a second delete, where a commit's visibility cannot be tested.
const DEFAULT_SECOND_DELETE: Duration = Duration::from_secs(1);
/// How often the checkpoint moves, at most, while nothing else needs it written.
const SAVE_INTERVAL: Duration = Duration::from_millis(50);
/// How often the cache's topology and checkpoint are checked, at least.
const VERIFY_INTERVAL: Duration = Duration::from_secs(1);
const MAX_DEFERRED_PATTERNS: usize = 100_000;
const MAX_DELAYED_KEYS: usize = 1_000_000;

pub async fn session(job: &Job, settings: &config::Cache) -> Result<Infallible> {
    let (config, stats) = (&*job.config, &*job.stats);
    let abilities = Abilities::of(&settings.server).await?;
    review(&abilities.problems(&config.rules), false)?;
    let mut source = Source::connect(job).await?;
    source.take_over().await?;

    let mut client = Client::connect(&settings.server).await?;
    let (checkpoints, stored) = Checkpoints::load(&mut client, &config.name).await?;
    let fingerprint = rules::fingerprint(&config.rules);
    // The file tells a checkpoint that was lost from one that was never written.
    let file = StateFile::new(config, &stats.reader);
    let filed = file.read::<u32>().ok().flatten();
    let last_rules = stored.as_ref().map(|stored| stored.rules).or(filed);
    review(&source.problems().await?, last_rules == Some(fingerprint))?;

    let (from, frontier) = stored.map_or((None, None), |stored| (stored.position, stored.frontier));
    let started = source.start(from.as_ref(), None).await?;
    let is_filed = filed == Some(fingerprint)
        || file.write(&fingerprint).inspect_err(|error| stats.warn(&format!("{error:#}"))).is_ok();
    let is_first_start = last_rules.is_none() && is_filed && !started.has_run_before;
    let is_lost = from.is_none() && (!is_first_start || settings.invalidates_at_first_start);
    let gap = started.gap.or(is_lost.then(|| "the cache holds no checkpoint".into()));
    let checkpoint = match gap {
        None => Checkpoint { rules: fingerprint, position: Some(source.position()), frontier },
        Some(why) => {
            source.doubt_everything(Cause::Gap(why));
            let frontier = Some(Frontier { place: started.end, is_partial: false });
            Checkpoint { rules: fingerprint, position: None, frontier }
        }
    };

    let second_delete = match settings.second_delete {
        None if !source.tests_visibility() => DEFAULT_SECOND_DELETE,
        chosen => chosen.unwrap_or_default(),
    };
    let is_slot = matches!(config.source.kind, SourceKind::Postgres { .. });
    let mut invalidator = Invalidator {
        rules: &config.rules,
        stats,
        client,
        checkpoints,
        done: checkpoint.position.clone(),
        read: source.position(),
        replay_until: checkpoint.frontier.clone(),
        saved: checkpoint,
        saved_at: Instant::now(),
        verified_at: Instant::now(),
        deferred: Sweep::default(),
        second_deletes: Delayed::new(second_delete),
        has_leases: abilities.has_tags,
        unconfirmed: VecDeque::new(),
        rewind: if is_slot { settings.rewind } else { Duration::ZERO },
    };
    invalidator.save().await?;
    job.announce(&format!("invalidating {}", settings.server.endpoint));
    loop {
        let batch = source.next(invalidator.next_deadline()).await?;
        invalidator.apply(&batch).await?;
        stats.finished(&batch);
        invalidator.run_delayed().await?;
        invalidator.checkpoint(&mut source).await?;
    }
}

struct Invalidator<'a> {
    rules: &'a [Rule],
    stats: &'a Stats,
    client: Client,
    checkpoints: Checkpoints,
    /// Where the next batch starts.
    read: Position,
    /// Everything before it has been invalidated once.
    done: Option<Position>,
    /// An earlier session may have set rows up to here.
    replay_until: Option<Frontier>,
    saved: Checkpoint,
    saved_at: Instant,
    verified_at: Instant,
    /// A large transaction scans the cache once, at its end.
    deferred: Sweep,
    second_deletes: Delayed,
    has_leases: bool,
    /// Checkpoints that a replica of the cache may not have yet, so the source must keep its log.
    unconfirmed: VecDeque<(Instant, Position)>,
    rewind: Duration,
}

impl Invalidator<'_> {
    async fn apply(&mut self, batch: &Batch) -> Result<()> {
        self.stats.warn_of_unknowns(batch);
        let mut effects = Effects::of(self.rules, &batch.changes);
        self.replay_until.take_if(|frontier| !frontier.is_ahead_of(&self.read.place));
        let has_sets = effects.has_sets();
        if has_sets && !self.may_set(batch).await? {
            effects.delete_instead_of_setting();
        }
        self.client.apply(&effects, self.stats).await?;

        self.deferred.absorb(mem::take(&mut effects.sweep));
        if !batch.is_partial || self.deferred.len() > MAX_DEFERRED_PATTERNS {
            effects.sweep = mem::take(&mut self.deferred);
            self.client.sweep(&effects.sweep, self.has_leases, self.stats).await?;
        }
        effects.forget_sets();
        self.second_deletes.push(effects, &self.done);

        self.read.clone_from(&batch.position);
        if self.deferred.is_empty() {
            self.done = Some(batch.position.clone());
        }
        // Otherwise a restart would delete these rows, and a proxy could hide a failover.
        if has_sets || (self.client.is_proxy() && !batch.changes.is_empty()) {
            self.save().await?;
        }
        Ok(())
    }

    async fn may_set(&mut self, batch: &Batch) -> Result<bool> {
        if self.replay_until.is_some() {
            return Ok(false);
        }
        let place = batch.position.place.clone();
        self.saved.frontier = Some(Frontier { place, is_partial: batch.is_partial });
        self.save().await
    }

    fn next_deadline(&self) -> Instant {
        let is_saved = self.safe_position() == &self.saved.position;
        let wait = Instant::now() + if is_saved { IDLE } else { SAVE_INTERVAL };
        self.second_deletes.due().map_or(wait, |due| due.min(wait))
    }

    async fn run_delayed(&mut self) -> Result<()> {
        if let Some(effects) = self.second_deletes.take_due().await {
            self.client.apply(&effects, self.stats).await?;
            self.client.sweep(&effects.sweep, self.has_leases, self.stats).await?;
        }
        Ok(())
    }

    /// Delayed work lives only in memory, so the checkpoint stays before it.
    fn safe_position(&self) -> &Option<Position> {
        self.second_deletes.queue.front().map_or(&self.done, |work| &work.before)
    }

    async fn checkpoint(&mut self, source: &mut Source) -> Result<()> {
        if self.verified_at.elapsed() >= VERIFY_INTERVAL {
            self.client.refresh().await?;
            self.checkpoints.follow(&self.client);
            self.verified_at = Instant::now();
            if self.save().await? {
                self.unconfirmed.extend(self.saved.position.clone().map(|at| (Instant::now(), at)));
            }
            while let Some((_, position)) =
                self.unconfirmed.pop_front_if(|(saved_at, _)| saved_at.elapsed() >= self.rewind)
            {
                source.confirm(&position);
            }
        } else if self.checkpoints.follow(&self.client)
            || self.saved_at.elapsed() >= SAVE_INTERVAL
                && self.safe_position() != &self.saved.position
        {
            self.save().await?;
        }
        Ok(())
    }

    async fn save(&mut self) -> Result<bool> {
        self.saved.position = self.safe_position().clone();
        self.saved_at = Instant::now();
        let is_saved = self.checkpoints.save(&mut self.client, &self.saved).await?;
        if !is_saved {
            self.stats.warn("the cache is out of memory, so the checkpoint cannot move");
        }
        Ok(is_saved)
    }
}

/// Effects to repeat after a fixed delay. With no delay, they are not repeated.
struct Delayed {
    delay: Duration,
    queue: VecDeque<Work>,
    size: usize,
}

struct Work {
    queued_at: Instant,
    /// A checkpoint from which a replay would queue it again.
    before: Option<Position>,
    effects: Effects,
}

impl Delayed {
    fn new(delay: Duration) -> Delayed {
        Delayed { delay, queue: VecDeque::new(), size: 0 }
    }

    fn push(&mut self, effects: Effects, before: &Option<Position>) {
        if !self.delay.is_zero() && !effects.is_empty() {
            self.size += effects.len();
            self.queue.push_back(Work {
                queued_at: Instant::now(),
                before: before.clone(),
                effects,
            });
        }
    }

    fn due(&self) -> Option<Instant> {
        self.queue.front().map(|work| work.queued_at + self.delay)
    }

    /// Waits only if the queue is full.
    async fn take_due(&mut self) -> Option<Effects> {
        if self.size > MAX_DELAYED_KEYS {
            tokio::time::sleep_until(self.due()?).await;
        }
        let mut due = Effects::default();
        while let Some(work) =
            self.queue.pop_front_if(|work| work.queued_at.elapsed() >= self.delay)
        {
            self.size -= work.effects.len();
            due.keys.extend(work.effects.keys);
            due.tags.extend(work.effects.tags);
            due.sweep.absorb(work.effects.sweep);
        }
        (!due.is_empty()).then_some(due)
    }
}
