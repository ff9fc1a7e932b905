//! The store's own threads. Each has one pace, so that slow work holds up nothing urgent:
//! the journal's syncs, `buffers`, merges, the chores (`backfill` and `expiry`), and `reclaim`.

mod backfill;
mod buffers;
mod expiry;
mod reclaim;

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use parking_lot::Mutex;

use crate::engine::Tree;
use crate::store::Core;
use crate::{Error, Result};
use buffers::Buffers;
use reclaim::Reclaimer;

/// How many rows a chore locks at a time, and how many bytes of them it reads.
const STEP_ROWS: usize = 128;
const STEP_BYTES: usize = 1 << 20;

/// What a thread does after each pause.
type Work = Box<dyn FnMut(&Core) -> Result<()> + Send>;

pub(crate) struct Upkeep {
    reserved_disk_bytes: u64,
    is_stopping: AtomicBool,
    chores_thread: OnceLock<Thread>,
    mergers: OnceLock<Vec<Thread>>,
    doing_chores: Mutex<()>,
    reclaimer: Mutex<Reclaimer>,
    pub expired_rows: AtomicU64,
}

impl Upkeep {
    pub fn new(reserved_disk_bytes: u64) -> Self {
        Self {
            reserved_disk_bytes,
            is_stopping: false.into(),
            chores_thread: OnceLock::new(),
            mergers: OnceLock::new(),
            doing_chores: Mutex::new(()),
            reclaimer: Mutex::default(),
            expired_rows: 0.into(),
        }
    }

    pub fn wake_chores(&self) {
        self.chores_thread.get().map(Thread::unpark);
    }

    pub fn stop(&self) {
        self.is_stopping.store(true, Release);
    }

    fn is_stopping(&self) -> bool {
        self.is_stopping.load(Acquire)
    }
}

pub(crate) fn start(core: &Arc<Core>, threads: &mut Vec<JoinHandle<()>>) -> Result<()> {
    buffers::watch_disk(core)?;
    let engine = core.engine.clone();
    let syncer = thread::Builder::new().name("store-sync".into());
    threads.push(syncer.spawn(move || engine.journal.run(&engine))?);

    let mut spawn = |name: &str, pause: Duration, mut work: Work| {
        let (core, label) = (core.clone(), name.to_owned());
        let handle = thread::Builder::new().name(name.into()).spawn(move || {
            let mut last_complaint = None;
            while !core.upkeep.is_stopping() {
                thread::park_timeout(pause);
                if core.engine.journal.check().is_err() {
                    continue;
                }
                let complaint = work(&core).err().map(|error| error.to_string());
                if let Some(complaint) = complaint.as_ref().filter(|_| complaint != last_complaint)
                {
                    tracing::warn!("{label}: {complaint}");
                }
                last_complaint = complaint;
            }
        })?;
        let thread = handle.thread().clone();
        threads.push(handle);
        Ok::<_, Error>(thread)
    };
    let mut buffers = Buffers::default();
    let keeper = spawn("store-buffers", buffers::PAUSE, Box::new(move |core| buffers.tend(core)))?;
    core.engine.keeper.get_or_init(|| keeper);
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mergers =
        (0..(cores / 2).clamp(2, 6)).map(|_| spawn("store-merge", buffers::PAUSE, Box::new(merge)));
    let mergers = mergers.collect::<Result<_>>()?;
    core.upkeep.mergers.get_or_init(|| mergers);
    let chores = spawn("store-chores", Duration::from_millis(500), Box::new(do_chores))?;
    core.upkeep.chores_thread.get_or_init(|| chores);
    spawn(
        "store-reclaim",
        reclaim::PAUSE,
        Box::new(|core| core.upkeep.reclaimer.lock().tick(core)),
    )?;
    Ok(())
}

/// Gives each tree a merge in turn, until none needs one.
fn merge(core: &Core) -> Result<()> {
    let mut is_busy = true;
    while std::mem::take(&mut is_busy) {
        for tree in Tree::ALL.into_iter().take_while(|_| !core.upkeep.is_stopping()) {
            is_busy |= core.engine.merge(tree)?;
        }
    }
    Ok(())
}

/// Gives each table a step in turn, until none has anything left. One table's error does not
/// stop the others' chores.
fn do_chores(core: &Core) -> Result<()> {
    let _alone = core.upkeep.doing_chores.lock();
    let (mut outcome, mut is_busy) = (Ok(()), true);
    while std::mem::take(&mut is_busy) && !core.upkeep.is_stopping() {
        for table in core.registry.tables() {
            for step in [backfill::build_indexes, backfill::redate, expiry::expire] {
                match step(core, &table) {
                    Ok(has_worked) => is_busy |= has_worked,
                    Err(Error::Dropped) => {}
                    Err(error) => outcome = Err(error),
                }
            }
        }
    }
    outcome
}

pub(crate) fn catch_up(core: &Core) -> Result<()> {
    do_chores(core)?;
    core.upkeep.reclaimer.lock().catch_up(core)
}

pub(crate) fn compact_all(core: &Core) -> Result<()> {
    core.upkeep.reclaimer.lock().compact_all(core)
}
