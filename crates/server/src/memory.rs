//! Keeps the process's memory close to what its data needs, and that under `maxmemory`.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use collections::heap::{self, Release};
use keyspace::{Db, OutOfMemory};

use crate::shared::Shared;

/// Empty pages that are kept for reuse.
const KEEP_IDLE: usize = 512 * 1024;
/// Waste below this is never worth a pass over the keyspace.
const MIN_WASTE: usize = 1 << 20;
/// Each writer looks at the waste after evicting this many bytes.
const CHECK_EVERY: usize = 256 * 1024;

#[derive(Default)]
pub struct MemoryKeeper {
    /// Waste that the last compaction could not remove.
    stubborn_bytes: AtomicUsize,
    /// The least that the heap has held since jemalloc last gave its free pages back.
    low_water: AtomicUsize,
    /// What has been evicted since then.
    evicted_bytes: AtomicUsize,
}

impl MemoryKeeper {
    /// Whether holes, but for `spare` bytes, make up more than one part in `parts` of the memory
    /// in use.
    pub fn is_wasteful(&self, parts: usize, spare: usize) -> bool {
        let wasted = heap::wasted_bytes();
        let stubborn = self.stubborn_bytes.fetch_min(wasted, Relaxed).min(wasted);
        wasted - stubborn > spare + MIN_WASTE + heap::usage::used_bytes() / parts
    }

    /// Holes that were made while a pass ran may have been taken for ones that it cannot remove.
    pub fn forget_stubborn_waste(&self) {
        self.stubborn_bytes.store(0, Relaxed);
    }

    /// Whether idle pages, but for `spare` bytes, make up a huge page and one part in `parts` of
    /// the memory in use.
    pub fn has_idle_pages(&self, parts: usize, spare: usize) -> bool {
        heap::idle_bytes() >= spare + heap::HUGE_PAGE.max(heap::usage::used_bytes() / parts)
    }

    pub fn release_idle_pages(&self, which: Release, spare: usize) {
        heap::release_idle_pages(which, spare + KEEP_IDLE + heap::usage::used_bytes() / 256);
    }
}

impl Shared {
    /// Evicts until memory is under the limit. Far above it, as after lowering `maxmemory`, this
    /// stops once its time is up and twice `wanted` bytes are free, and the housekeeper goes on.
    pub fn make_room(&self, db: &mut Db, wanted: usize) -> Result<(), OutOfMemory> {
        let before = self.keyspace.counted_bytes();
        let freed = || before.saturating_sub(self.keyspace.counted_bytes());
        let mut started = None;
        for round in 1_usize.. {
            if !db.is_over_limit() {
                break;
            }
            db.evict_one()?;
            self.settle(db);
            if round % 16 == 0 {
                let spent = started.get_or_insert_with(Instant::now).elapsed();
                let limit = time_limit(db.config().maxmemory_eviction_tenacity);
                // Shards that stay busy, as under a long script, must not hold this thread.
                if spent > limit
                    && (freed() >= 2 * wanted || spent > 20 * limit.max(Duration::from_micros(500)))
                {
                    break;
                }
            }
        }
        self.keep_footprint(db, freed());
        Ok(())
    }

    /// Runs a whole compaction, calling `between` after each step.
    pub fn compact(&self, db: &mut Db, mut between: impl FnMut()) {
        let before = heap::wasted_bytes();
        if db.begin_compaction() {
            // One free object in a worker's cache would keep its whole page.
            self.ask_all(|_| heap::release_thread_cache());
            while db.compact_step() {
                between();
            }
        }
        // What a fruitful pass leaves is mostly new, and the next one can remove it.
        let left = heap::wasted_bytes();
        self.memory
            .stubborn_bytes
            .store(if left > before - before / 4 { left.min(before) } else { 0 }, Relaxed);
    }

    /// Evicted keys leave holes, which values of another size cannot use. Writers that outrun the
    /// background compaction therefore do it themselves.
    fn keep_footprint(&self, db: &mut Db, evicted: usize) {
        thread_local!(static SINCE_CHECK: Cell<usize> = const { Cell::new(0) });
        let since_check = SINCE_CHECK.take() + evicted;
        if since_check < CHECK_EVERY {
            return SINCE_CHECK.set(since_check);
        }
        if self.memory.is_wasteful(64, 0) {
            self.compact(db, || {});
        }
        self.memory.release_idle_pages(Release::All, 0);
        // A growing heap means that long values are making way for short ones. Long values of
        // mixed sizes leave holes too, faster than jemalloc gives them back by itself.
        let held = heap::held_bytes();
        let evicted = self.memory.evicted_bytes.fetch_add(since_check, Relaxed) + since_check;
        if held > self.memory.low_water.fetch_min(held, Relaxed) + MIN_WASTE
            || evicted > 4 * MIN_WASTE + db.config().maxmemory as usize / 32
        {
            self.memory.low_water.store(held, Relaxed);
            self.memory.evicted_bytes.store(0, Relaxed);
            crate::allocator::purge();
        }
    }
}

/// What `maxmemory-eviction-tenacity` means: 500 µs at its default of 10, and no limit at 100.
fn time_limit(tenacity: u32) -> Duration {
    match tenacity {
        ..=10 => Duration::from_micros(50) * tenacity,
        100.. => Duration::from_secs(3600),
        _ => Duration::from_micros(500).mul_f64(1.15_f64.powi(tenacity as i32 - 10)),
    }
}
