//! The shared keyspace: shards and their locks, expiry, eviction, and the one door through which
//! data changes. Knows nothing of sockets or files.
//!
//! Each thread works through its own [`Db`]: lock the shards of some keys, read and change them,
//! collect what the changes caused, and unlock.

mod clock;
mod counters;
mod db;
mod event;
mod fencing;
mod interest;
mod lease;
mod local_writes;
mod locks;
mod log;
mod members;
mod reaper;
mod recency;
mod shard;
mod tenure;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

pub use clock::Clock;
use config::Config;
pub use counters::{Counter, Counters};
use crossbeam_utils::CachePadded;
pub use db::{
    CacheSweeper, Census, Compactor, Db, Edit, Expiry, Flush, Hint, InterestCounts, Lookahead,
    OutOfMemory, Repacker, Saved, Snapshot, Survey, Sweeper, Usage, Walk, WrongType,
};
pub use event::{ChangedKey, Event, Notice};
pub use fencing::{Fencing, Lock, NoToken};
pub use interest::{Waiter, Watch};
pub use lease::{Kept, Lease, Record, Token};
pub use locks::Contended;
pub use log::{ChangeLog, LogCursor};
use parking_lot::{Mutex, RwLock};
pub use tenure::Tenure;

bitflags::bitflags! {
    /// Who wants to hear of changes. Read under a shard's lock, so none is missed.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Hooks: u32 {
        /// Effects go to the change log.
        const LOG = 1;
        /// Events are kept for [`Db::take_notices`].
        const EVENTS = 2;
        /// Changed keys are kept for [`Db::take_changed_keys`].
        const CHANGED_KEYS = 4;
        /// Expired keys are hidden but not removed, and nothing is evicted: writes are paused.
        const FROZEN = 8;
        /// A snapshot is running. Only the keyspace sets this.
        const SNAPSHOT = 16;
        const LOADING = 64;
        /// The log is a primary's stream, which also says when each key goes.
        const REPLICA = 128;
        /// A primary that may be about to lose its role.
        const IN_DOUBT = 256;
        /// A replica whose clients may write.
        const WRITABLE = 1 << 15;
        /// Active expiry is off.
        const UNSWEPT = 1 << 16;
        /// `import-mode`: the source of the data says when each key goes.
        const IMPORTING = 1 << 17;
        /// Under any of these, nothing is removed but by a command.
        const KEEPS_KEYS = Self::FROZEN.bits() | Self::LOADING.bits() | Self::REPLICA.bits() | Self::IN_DOUBT.bits() | Self::IMPORTING.bits();
    }
}

/// Every command reads this, so what commands write is padded to cache lines of its own.
pub struct Keyspace {
    shards: locks::Shards,
    clock: Clock,
    hooks: AtomicU32,
    config: RwLock<Arc<Config>>,
    config_version: AtomicU32,
    log: ChangeLog,
    local_writes: local_writes::LocalWrites,
    reaper: reaper::Reaper,
    compactor: Compactor,
    handover: db::Handover,
    modules: db::ModuleUse,
    leases: CachePadded<lease::Leases>,
    tags: db::Tags,
    fencing: CachePadded<Fencing>,
    tenure: CachePadded<Tenure>,
    counters: Mutex<Vec<Arc<Counters>>>,
}

impl Keyspace {
    pub fn new(config: Arc<Config>, clock: Clock) -> Arc<Self> {
        Self::with_modules(config, clock, db::ModuleUse::default(), db::Tags::default())
    }

    fn with_modules(
        config: Arc<Config>,
        clock: Clock,
        modules: db::ModuleUse,
        tags: db::Tags,
    ) -> Arc<Self> {
        let keyspace = Arc::new(Self {
            shards: locks::Shards::new(config.cluster_enabled),
            clock,
            hooks: AtomicU32::new(0),
            config: RwLock::new(config.clone()),
            config_version: AtomicU32::new(0),
            log: ChangeLog::default(),
            local_writes: Default::default(),
            reaper: reaper::Reaper::default(),
            compactor: Compactor::default(),
            handover: db::Handover::default(),
            modules,
            leases: CachePadded::default(),
            tags,
            fencing: CachePadded::default(),
            tenure: CachePadded::default(),
            counters: Mutex::default(),
        });
        keyspace.set_config(config);
        keyspace
    }

    /// An empty keyspace, to be filled and then given to [`Db::replace_all`].
    pub fn understudy(&self) -> Arc<Self> {
        Self::with_modules(
            self.config(),
            self.clock.clone(),
            self.modules.on_same_roll(),
            self.tags.in_same_book(),
        )
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub fn fencing(&self) -> &Fencing {
        &self.fencing
    }

    pub fn tenure(&self) -> &Tenure {
        &self.tenure
    }

    pub fn log(&self) -> &ChangeLog {
        &self.log
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.read().clone()
    }

    /// Each [`Db`] sees it after its next [`Db::refresh`].
    pub fn set_config(&self, config: Arc<Config>) {
        let notifies =
            b"KESTIV".iter().any(|&letter| config.notify_keyspace_events.contains(letter));
        self.set_hooks(Hooks::EVENTS, notifies);
        self.set_hooks(Hooks::IMPORTING, config.import_mode);
        *self.config.write() = config;
        self.config_version.fetch_add(1, Ordering::Release);
    }

    #[inline]
    pub fn hooks(&self) -> Hooks {
        Hooks::from_bits_retain(self.hooks.load(Ordering::Relaxed))
    }

    pub fn set_hooks(&self, hooks: Hooks, on: bool) {
        match on {
            true => self.hooks.fetch_or(hooks.bits(), Ordering::SeqCst),
            false => self.hooks.fetch_and(!hooks.bits(), Ordering::SeqCst),
        };
    }

    /// Memory that must not cause eviction, such as the buffers of logs and snapshots.
    #[inline]
    pub fn exempt_bytes(&self) -> usize {
        self.log.bytes() + self.snapshot_backlog_bytes()
    }

    /// One counter, summed over all threads.
    pub fn total(&self, pick: impl Fn(&Counters) -> &Counter) -> u64 {
        self.counters.lock().iter().map(|counters| pick(counters).get()).sum()
    }

    /// Counters outlive their `Db`, and the next one goes on with them.
    fn lend_counters(&self) -> Arc<Counters> {
        let mut all = self.counters.lock();
        let free = all.iter().position(|counters| Arc::strong_count(counters) == 1);
        let at = free.unwrap_or_else(|| {
            all.push(Arc::default());
            all.len() - 1
        });
        all[at].clone()
    }

    pub fn reset_counters(&self) {
        self.reaper.reset_total();
        self.counters.lock().iter().for_each(|counters| counters.reset());
    }

    /// How many values wait to be freed in the background, and how many have been.
    pub fn lazy_frees(&self) -> (usize, u64) {
        self.reaper.progress()
    }

    /// Frees large values as they are handed over, until [`Keyspace::stop_reaping`].
    pub fn reap(&self) {
        self.reaper.run();
    }

    pub fn stop_reaping(&self) {
        self.reaper.stop();
    }
}
