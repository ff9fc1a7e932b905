//! Group commit: one thread syncs the journal for everyone who waits, while others go on writing.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use fjall::PersistMode;
use health::Latencies;
use parking_lot::{Condvar, Mutex};

use super::Engine;
use crate::{Error, Result};

/// The longest that a commit stays unsynced when nobody waits for it.
const UNATTENDED: Duration = Duration::from_millis(100);

/// A commit that is applied and visible. Await it, or [`Ticket::wait`], to know that it and all
/// before it are on disk. If nobody does, it is synced within a tenth of a second.
#[derive(Clone)]
pub struct Ticket {
    seq: u64,
    journal: Arc<Journal>,
}

impl Ticket {
    /// Rises with each commit, also across restarts, and follows the clock in microseconds.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    pub fn is_synced(&self) -> bool {
        self.journal.synced() >= self.seq
    }

    pub fn wait(&self) -> Result<()> {
        let mut waiting = self.journal.waiting.lock();
        loop {
            if let Poll::Ready(outcome) = self.ask(&mut waiting) {
                return outcome;
            }
            self.journal.has_synced.wait(&mut waiting);
        }
    }

    fn ask(&self, waiting: &mut Waiting) -> Poll<Result<()>> {
        if self.is_synced() {
            return Poll::Ready(Ok(()));
        }
        self.journal.check()?;
        waiting.wanted = waiting.wanted.max(self.seq);
        self.journal.is_wanted.notify_one();
        Poll::Pending
    }
}

impl Future for Ticket {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        if self.is_synced() {
            return Poll::Ready(Ok(()));
        }
        let mut waiting = self.journal.waiting.lock();
        let outcome = self.ask(&mut waiting);
        if outcome.is_pending() {
            waiting.wakers.push((self.seq, context.waker().clone()));
        }
        outcome
    }
}

impl std::fmt::Debug for Ticket {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Ticket({})", self.seq)
    }
}

pub(crate) struct Journal {
    applied: AtomicU64,
    synced: AtomicU64,
    failure: OnceLock<Error>,
    waiting: Mutex<Waiting>,
    is_wanted: Condvar,
    has_synced: Condvar,
    pub sync_times: Latencies,
}

#[derive(Default)]
struct Waiting {
    wanted: u64,
    wakers: Vec<(u64, Waker)>,
    is_closing: bool,
}

impl Journal {
    pub fn new(seq: u64) -> Arc<Self> {
        Arc::new(Self {
            applied: seq.into(),
            synced: seq.into(),
            failure: OnceLock::new(),
            waiting: Mutex::default(),
            is_wanted: Condvar::new(),
            has_synced: Condvar::new(),
            sync_times: Latencies::default(),
        })
    }

    pub fn ticket(self: &Arc<Self>, seq: u64) -> Ticket {
        Ticket { seq, journal: self.clone() }
    }

    pub fn applied(&self, seq: u64) {
        self.applied.store(seq, Release);
    }

    pub fn synced(&self) -> u64 {
        self.synced.load(Acquire)
    }

    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Ends all writing. After a failed sync the kernel may have dropped the pages, and would
    /// report the next sync as a success.
    pub fn fail(&self, cause: Error) -> Error {
        let failure = self.failure.get_or_init(|| {
            let failure = match cause {
                Error::Failed(_) => cause,
                cause => Error::Failed(cause.to_string().into()),
            };
            tracing::error!("{failure}");
            failure
        });
        self.wake(u64::MAX, &mut Vec::new());
        failure.clone()
    }

    /// Makes [`Self::run`] sync what is left, and return.
    pub fn close(&self) {
        self.waiting.lock().is_closing = true;
        self.is_wanted.notify_one();
    }

    pub fn run(&self, engine: &Engine) {
        let mut file = None;
        let mut woken = Vec::new();
        loop {
            let mut waiting = self.waiting.lock();
            if waiting.wanted <= self.synced.load(Relaxed) && !waiting.is_closing {
                self.is_wanted.wait_for(&mut waiting, UNATTENDED);
            }
            let is_closing = waiting.is_closing;
            drop(waiting);

            let applied = self.applied.load(Acquire);
            if applied > self.synced.load(Relaxed) {
                let started = Instant::now();
                if let Err(error) = self.check().and_then(|()| sync(engine, &mut file)) {
                    self.fail(error);
                    return;
                }
                self.sync_times.record(started.elapsed());
                self.synced.store(applied, Release);
                self.wake(applied, &mut woken);
            }
            if is_closing {
                return;
            }
        }
    }

    fn wake(&self, through: u64, woken: &mut Vec<Waker>) {
        let mut waiting = self.waiting.lock();
        woken.extend(waiting.wakers.extract_if(.., |(seq, _)| *seq <= through).map(|(_, it)| it));
        drop(waiting);
        self.has_synced.notify_all();
        woken.drain(..).for_each(Waker::wake);
    }
}

/// The engine's own sync would keep writers out of the journal until the disk answered. So it only
/// empties its buffer, and the file is synced through a second descriptor.
fn sync(engine: &Engine, file: &mut Option<ActiveFile>) -> Result<()> {
    engine.database.persist(PersistMode::Buffer)?;
    // The engine syncs a file before it starts the next, so only the newest can have a backlog.
    let file = match file {
        Some(file) if !file.is_replaced()? => file,
        _ => file.insert(ActiveFile::find(&engine.folder.engine())?),
    };
    Ok(file.file.sync_data()?)
}

/// The journal file that is being written: `N.jnl`, with the highest N.
struct ActiveFile {
    file: File,
    path: PathBuf,
    successor: PathBuf,
}

impl ActiveFile {
    fn find(folder: &Path) -> io::Result<Self> {
        let mut newest = 0u64;
        for entry in fs::read_dir(folder)? {
            let name = entry?.file_name();
            let number = name.to_str().and_then(|name| name.strip_suffix(".jnl")?.parse().ok());
            newest = newest.max(number.unwrap_or(0));
        }
        let [path, successor] = [newest, newest + 1].map(|it| folder.join(format!("{it}.jnl")));
        Ok(Self { file: File::open(&path)?, path, successor })
    }

    /// Files are removed oldest first, so if the successor has come and gone, this one has too.
    fn is_replaced(&self) -> io::Result<bool> {
        Ok(self.successor.try_exists()? || !self.path.try_exists()?)
    }
}
