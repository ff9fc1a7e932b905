//! The thread that does what no client asked for: active expiry, compaction, compression, and the
//! eviction that writers left over. It holds one shard at a time, for microseconds.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use collections::heap::{self, Release};
use keyspace::{Db, Repacker, Sweeper};

use crate::shared::{Gates, Shared};

/// It works for this long before it lets a worker on the same core run.
const SLICE: Duration = Duration::from_micros(250);

/// Memory that rises by more than this between two rounds is growing.
const GROWTH: usize = 64 * 1024;
/// Memory that was needed within this many rounds is left as it is. Data that comes and goes, as
/// in a queue, would otherwise pay each time for compaction and for having its pages faulted in.
const RECENT_ROUNDS: usize = 50;

pub fn run(shared: Arc<Shared>) {
    let mut db = Db::new(shared.keyspace.clone());
    let (mut next_sweep, mut tidier) = (Instant::now(), Tidier::new());
    let mut next_cache_sweep = next_sweep;
    let mut repacker = Repacker::default();
    loop {
        db.refresh();
        db.renew_patience();
        shared.read_gauges(db.now());
        shared.unpause_by(db.now());
        shared.stop_hot_keys_by(db.now());
        shared.migrate_links.close_unused(db.now());
        shared.node_links.close_unused(db.now());
        shared.limit_tracked_keys(db.config().tracking_table_max_keys);
        if Instant::now() >= next_sweep {
            next_sweep = sweep(&shared, &mut db);
        }
        let mut pacer = Pacer::new();
        if let started = Instant::now()
            && started >= next_cache_sweep
        {
            let sweeper = crate::cache::sweep(&shared, &mut db, || pacer.go_on(&shared));
            next_cache_sweep = rest_until(&db, started, sweeper.freed, sweeper.examined);
        }
        while db.is_over_limit() && shared.make_room(&mut db, 0).is_ok() && pacer.go_on(&shared) {
            db.refresh();
        }
        compress(&shared, &mut db, &mut repacker, &mut pacer);
        heap::release_thread_cache();
        tidier.tidy(&shared, &mut db, &mut pacer);
        let hz = if shared.keyspace.clock().is_manual() { 200 } else { db.config().hz.max(1) };
        if shared.wait_until_stopping(Some(Duration::from_secs(1) / hz)) {
            return;
        }
    }
}

/// Has a dictionary trained when there are samples for one, and compresses what waited for it.
fn compress(shared: &Shared, db: &mut Db, repacker: &mut Repacker, pacer: &mut Pacer) {
    const PER_ROUND: Duration = Duration::from_millis(50);
    if let Some(samples) = compression::Samples::take()
        && let Err(error) = thread::Builder::new().name("trainer".into()).spawn(|| samples.train())
    {
        tracing::warn!("Cannot train a dictionary for compression: {error}");
    }
    let started = Instant::now();
    while db.repack_step(repacker) && pacer.go_on(shared) && started.elapsed() < PER_ROUND {}
}

/// Does one pass, and returns when the next may start.
fn sweep(shared: &Shared, db: &mut Db) -> Instant {
    let (mut sweeper, mut pacer, started) = (Sweeper::default(), Pacer::new(), Instant::now());
    while let began = shared.ticker.now()
        && sweeper.step(db)
    {
        shared.settle(db);
        shared.note_latency(db.config(), "expire-cycle", shared.ticker.now().saturating_sub(began));
        if !pacer.go_on(shared) {
            break;
        }
    }
    rest_until(db, started, sweeper.expired, sweeper.examined)
}

/// Where deadlines are spread out, a pass looks at many keys for each that it removes. Resting
/// lets more of them fall due together, and bounds the sweep's share of a core.
fn rest_until(db: &Db, started: Instant, removed: usize, examined: usize) -> Instant {
    let effort = db.config().active_expire_effort;
    let fruitful = removed * 10 * effort as usize >= examined;
    Instant::now() + if fruitful { Duration::ZERO } else { started.elapsed() * 20 / effort }
}

/// Decides when memory is compacted and given back.
struct Tidier {
    used_before: usize,
    was_growing: bool,
    rested_at: Instant,
    /// The most memory that was in use in each of the last rounds.
    peaks: [usize; RECENT_ROUNDS],
}

impl Tidier {
    fn new() -> Self {
        Self { used_before: 0, was_growing: false, rested_at: Instant::now(), peaks: [0; _] }
    }

    /// Begins a round, and returns the most that has lately been in use.
    fn recent_peak(&mut self) -> usize {
        self.peaks.rotate_right(1);
        self.peaks[0] = heap::usage::take_peak_bytes();
        self.peaks.into_iter().max().unwrap_or(0)
    }

    fn tidy(&mut self, shared: &Shared, db: &mut Db, pacer: &mut Pacer) {
        let (used, limit) = (heap::usage::used_bytes(), db.config().maxmemory as usize);
        let is_tight = limit != 0 && used > limit - limit / 8;
        let peak = self.recent_peak();
        // Near the limit, the room is needed for long values, which lie outside the heap.
        let spare = if limit != 0 && peak > limit / 2 { 0 } else { peak.saturating_sub(used) };
        // Growing data soon fills empty pages by itself.
        let is_growing =
            used > std::mem::replace(&mut self.used_before, used) + GROWTH && !is_tight;
        if std::mem::replace(&mut self.was_growing, is_growing) && !is_growing {
            shared.memory.forget_stubborn_waste();
        }
        // A little waste is worth a pass only now and then, for a fiftieth of a core at most.
        let is_fussy = is_tight || !is_growing && Instant::now() >= self.rested_at;
        let (parts, started) = (if is_fussy { 128 } else { 16 }, Instant::now());
        let mut compact = || {
            shared.compact(db, || _ = pacer.go_on(shared));
            self.rested_at = Instant::now() + started.elapsed() * if is_fussy { 50 } else { 0 };
        };
        if shared.memory.is_wasteful(parts, spare) {
            compact();
        }
        if !is_growing {
            let which = if is_tight { Release::All } else { Release::Harmless };
            shared.memory.release_idle_pages(which, spare);
            // A second pass gathers the rest into huge pages. What it cannot gather goes anyway.
            if shared.memory.has_idle_pages(parts, spare) {
                compact();
                shared.memory.release_idle_pages(Release::Harmless, spare);
                if shared.memory.has_idle_pages(16, spare) {
                    shared.memory.release_idle_pages(Release::All, spare);
                }
            }
        }
        heap::mend_huge_pages();
    }
}

struct Pacer(Instant);

impl Pacer {
    fn new() -> Self {
        Self(Instant::now())
    }

    /// Yields the core now and then, and says whether the server is still running.
    fn go_on(&mut self, shared: &Shared) -> bool {
        if self.0.elapsed() > SLICE {
            thread::yield_now();
            self.0 = Instant::now();
        }
        !shared.gates().contains(Gates::STOPPING)
    }
}
