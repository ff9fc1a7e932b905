//! The thread that saves in the background, and when it does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use config::{Config, ShutdownFlags};
use keyspace::Db;
use parking_lot::{Condvar, Mutex, MutexGuard};
use storage::{BaseFormat, Draft};

use super::SaveError;
use super::dump::{Dump, Purpose};
use crate::shared::{Gates, Shared};

/// After a failure, nothing starts by itself for this long.
const RETRY_MS: i64 = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Job {
    Save,
    Rewrite,
}

pub(super) struct Saver {
    pub state: Mutex<State>,
    changed: Condvar,
    cancelled: AtomicBool,
    failed: AtomicBool,
}

#[derive(Default)]
pub(super) struct State {
    /// With its start, as Unix time in milliseconds.
    pub running: Option<(Job, i64)>,
    /// A BGSAVE's snapshot, which the command itself began.
    handed: Option<Dump>,
    pub save: History,
    pub rewrite: History,
    pub saved_at: i64,
    pub saved_changes: u64,
    /// The AOF's size after the last rewrite or load, from which its growth is measured.
    pub aof_base_size: u64,
}

#[derive(Default)]
pub(super) struct History {
    pub is_scheduled: bool,
    pub count: u64,
    pub failures_in_a_row: u64,
    pub last_ms: Option<i64>,
    retry_at: i64,
}

impl State {
    pub fn is_doing(&self, job: Job) -> bool {
        self.running.is_some_and(|(running, _)| running == job)
    }

    /// One that is about to start counts, so that BGREWRITEAOF is seen at once.
    pub fn is_rewriting(&self) -> bool {
        self.is_doing(Job::Rewrite) || self.rewrite.is_scheduled && self.running.is_none()
    }

    fn history(&mut self, job: Job) -> &mut History {
        if job == Job::Save { &mut self.save } else { &mut self.rewrite }
    }
}

impl Saver {
    pub fn new(now: i64) -> Self {
        Self {
            state: Mutex::new(State { saved_at: now, ..State::default() }),
            changed: Condvar::new(),
            cancelled: AtomicBool::new(false),
            failed: AtomicBool::new(false),
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(SeqCst)
    }

    pub fn is_running(&self) -> bool {
        self.state.lock().running.is_some()
    }

    pub fn schedule(&self, job: Job) {
        self.state.lock().history(job).is_scheduled = true;
        self.changed.notify_all();
    }

    /// Says whether the job was running or scheduled.
    pub fn cancel(&self, job: Job) -> bool {
        let mut state = self.state.lock();
        self.cancelled.fetch_or(state.is_doing(job), SeqCst);
        std::mem::take(&mut state.history(job).is_scheduled) || state.is_doing(job)
    }

    /// Takes the one place for a job, if it is free.
    fn start(&self, job: Job, now: i64) -> bool {
        let mut state = self.state.lock();
        let is_free = state.running.is_none();
        if is_free {
            state.running = Some((job, now));
            state.history(job).is_scheduled = false;
            self.cancelled.store(false, SeqCst);
        }
        is_free
    }

    /// Frees the place of a job that could not begin.
    fn step_back(&self) {
        self.state.lock().running = None;
        self.changed.notify_all();
    }
}

impl Shared {
    /// Begins a save, unless one or another snapshot is running. `db` holds the token.
    pub(super) fn begin_save(&self, db: &mut Db) -> Option<Dump> {
        let saver = &self.persistence.saver;
        if !saver.start(Job::Save, db.now()) {
            return None;
        }
        self.begin_dump(db).or_else(|| {
            saver.step_back();
            None
        })
    }

    pub(super) fn save_in_background(&self, dump: Dump) {
        self.persistence.saver.state.lock().handed = Some(dump);
        self.persistence.saver.changed.notify_all();
    }

    /// Ends a save that has begun, on this thread, which holds no lock. Says whether it worked.
    pub(super) fn finish_save(&self, mut dump: Dump) -> bool {
        let (config, changes, saver) =
            (self.keyspace.config(), dump.changes, &self.persistence.saver);
        dump.fields.push(("aof-base", "0".into()));
        let outcome = self.write_rdb(dump, &config);
        if outcome.is_ok() {
            let mut state = saver.state.lock();
            (state.saved_at, state.saved_changes) = (self.keyspace.clock().unix_ms(), changes);
        }
        if !matches!(outcome, Err(SaveError::Cancelled)) {
            saver.failed.store(outcome.is_err(), SeqCst);
            self.review_disk_gate();
        }
        self.end_job(outcome)
    }

    fn write_rdb(&self, dump: Dump, config: &Config) -> Result<(), SaveError> {
        let path = self.persistence.claim_rdb(config)?;
        let mut draft = Draft::new(&self.persistence.disk, &path)?;
        let (writes_back, is_cancelled) =
            (config.rdb_save_incremental_fsync, &|| self.is_job_cancelled());
        dump.write(
            self,
            &mut draft,
            Purpose { format: BaseFormat::Rdb, writes_back, is_cancelled },
        )?;
        Ok(draft.publish(&path)?)
    }

    fn is_job_cancelled(&self) -> bool {
        self.persistence.saver.cancelled.load(SeqCst) || self.gates().contains(Gates::STOPPING)
    }

    /// Rewrites the AOF on this thread, as a job that has its place. Says whether it worked.
    fn finish_rewrite(&self, db: &mut Db) -> bool {
        let saver = &self.persistence.saver;
        match self.rewrite_aof(db, &|| self.is_job_cancelled()).transpose() {
            Some(outcome) => {
                self.end_job(outcome.map(|size| saver.state.lock().aof_base_size = size))
            }
            None => {
                saver.schedule(Job::Rewrite);
                saver.step_back();
                false
            }
        }
    }

    fn end_job(&self, outcome: Result<(), SaveError>) -> bool {
        let (saver, now) = (&self.persistence.saver, self.keyspace.clock().unix_ms());
        let mut state = saver.state.lock();
        let (job, started) = state.running.take().expect("the job had its place");
        let what = if job == Job::Save { "Saving the RDB file" } else { "Rewriting the AOF" };
        let history = state.history(job);
        match &outcome {
            Ok(()) => {
                tracing::info!("{what} took {} ms", now - started);
                (history.count, history.failures_in_a_row) = (history.count + 1, 0);
            }
            Err(SaveError::Cancelled) => tracing::info!("{what} was cancelled"),
            Err(error) => {
                tracing::warn!("{what} failed: {error}");
                history.failures_in_a_row += 1;
                history.retry_at = now + RETRY_MS;
            }
        }
        history.last_ms = Some(now - started);
        saver.changed.notify_all();
        outcome.is_ok()
    }

    /// Does a job on this thread, after cancelling whatever is running. Says whether it worked.
    pub(super) fn do_now(&self, job: Job) -> bool {
        let (saver, mut db) = (&self.persistence.saver, Db::new(self.keyspace.clone()));
        while !self.gates().contains(Gates::STOPPING) {
            saver.cancelled.store(true, SeqCst);
            db.refresh();
            if job == Job::Rewrite && saver.start(job, db.now()) {
                return self.finish_rewrite(&mut db);
            }
            db.wait_to_roam();
            let dump = (job == Job::Save).then(|| self.begin_save(&mut db)).flatten();
            self.settle(&mut db);
            match dump {
                Some(dump) => return self.finish_save(dump),
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        }
        false
    }

    /// Makes the files hold all that has been written. Writes must have been stopped.
    pub fn save_for_shutdown(&self, flags: ShutdownFlags) -> bool {
        let (config, journal) = (self.keyspace.config(), &self.persistence.journal);
        if self.gates().contains(Gates::LOADING) {
            return true;
        }
        let aof_is_whole = !config.appendonly
            || journal.is_whole() && self.sync_journal()
            || !flags.nosave && self.do_now(Job::Rewrite);
        let saves = flags.save || !flags.nosave && !config.save.is_empty();
        (!saves || self.do_now(Job::Save)) && (aof_is_whole || flags.nosave)
    }

    pub fn wake_persistence(&self) {
        let _state = self.persistence.saver.state.lock();
        self.persistence.saver.changed.notify_all();
        self.persistence.journal.nudge();
    }

    /// Follows a change of configuration.
    pub fn reconfigure_persistence(&self, old: &Config, new: &Config) {
        let saver = &self.persistence.saver;
        if new.appendonly && !old.appendonly {
            saver.schedule(Job::Rewrite);
        } else if old.appendonly && !new.appendonly {
            saver.cancel(Job::Rewrite);
            self.stop_journal();
        }
        self.review_disk_gate();
        self.persistence.journal.nudge();
        self.wake_holders();
    }

    /// The job that is asked for or due, if any.
    fn next_job(&self, state: &State, config: &Config, now: i64) -> Option<Job> {
        let journal = &self.persistence.journal;
        let changes =
            self.keyspace.total(|counters| &counters.changes).saturating_sub(state.saved_changes);
        let save_is_due = config.save.iter().any(|point| {
            changes >= point.changes && (now - state.saved_at) / 1000 > point.seconds as i64
        });
        // Without this, a server that refuses writes might never have the changes to try again.
        let save_is_owed = self.persistence.saver.has_failed() && !config.save.is_empty();
        let size = journal.size.load(SeqCst);
        let grown_to = u128::from(state.aof_base_size.max(1))
            * u128::from(100 + config.auto_aof_rewrite_percentage)
            / 100;
        let has_grown = config.auto_aof_rewrite_percentage > 0
            && size > config.auto_aof_rewrite_min_size
            && u128::from(size) >= grown_to;
        let rewrite_is_due = config.appendonly && (has_grown || !journal.is_whole());
        if state.rewrite.is_scheduled || rewrite_is_due && now >= state.rewrite.retry_at {
            Some(Job::Rewrite)
        } else {
            (state.save.is_scheduled || (save_is_due || save_is_owed) && now >= state.save.retry_at)
                .then_some(Job::Save)
        }
    }
}

/// The body of the saving thread.
pub fn save_forever(shared: Arc<Shared>) {
    let (saver, mut db) = (&shared.persistence.saver, Db::new(shared.keyspace.clone()));
    let nap = Duration::from_millis(if shared.keyspace.clock().is_manual() { 5 } else { 100 });
    let mut state = saver.state.lock();
    while !shared.gates().contains(Gates::STOPPING) || state.handed.is_some() {
        db.refresh();
        let is_free = state.running.is_none() && !shared.gates().contains(Gates::LOADING);
        let job = shared.next_job(&state, db.config(), db.now()).filter(|_| is_free);
        let handed = state.handed.take();
        let worked = MutexGuard::unlocked(&mut state, || match (handed, job) {
            (Some(dump), _) => shared.finish_save(dump),
            (None, Some(Job::Save)) => {
                db.wait_to_roam();
                let dump = shared.begin_save(&mut db);
                shared.settle(&mut db);
                dump.is_some_and(|dump| shared.finish_save(dump))
            }
            (None, Some(Job::Rewrite)) => {
                saver.start(Job::Rewrite, db.now()) && shared.finish_rewrite(&mut db)
            }
            (None, None) => false,
        });
        collections::heap::release_thread_cache();
        if !worked && state.handed.is_none() {
            saver.changed.wait_for(&mut state, nap);
        }
    }
}
