//! One thread's way into the keyspace.

mod compaction;
mod compression;
mod door;
mod eviction;
mod grouping;
mod leases;
mod lookahead;
mod modules;
mod read;
mod slots;
mod snapshot;
mod sweep;
mod tags;
mod waiting;
mod whole;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use self::compression::Repacker;
use collections::Entry;
pub use compaction::Compactor;
use config::Config;
pub use door::{Edit, Expiry};
pub use eviction::OutOfMemory;
pub use lookahead::{Hint, Lookahead};
pub(crate) use modules::ModuleUse;
pub use read::Usage;
use smallvec::SmallVec;
pub(crate) use snapshot::{Handover, Unwalked};
pub use snapshot::{Saved, Snapshot, Walk};
pub use sweep::Sweeper;
pub use tags::CacheSweeper;
pub(crate) use tags::{PRESENT, Tags};
pub use whole::{Census, Flush, InterestCounts, Survey};

use crate::locks::{Contended, Held};
use crate::log::Effects;
use crate::reaper::Garbage;
use crate::recency::Moment;
use crate::{ChangedKey, Counters, Event, Hooks, Keyspace, Notice};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongType;

/// The keyspace as one thread sees it: the locks that it holds, the selected database, the time,
/// and what its changes have caused so far.
///
/// A unit of work is a `lock*` call, one or more commands each between [`Db::begin_command`] and
/// [`Db::end_command`], and [`Db::unlock`]. Reads borrow the `Db`, and changes need it whole.
pub struct Db {
    held: Held,
    ledger: Ledger,
}

/// All of a [`Db`] but its locks, so that it can be used while a shard is borrowed.
struct Ledger {
    keyspace: Arc<Keyspace>,
    config: Arc<Config>,
    config_version: u32,
    counters: Arc<Counters>,
    database: u32,
    now: i64,
    /// What deadlines are compared with.
    expiry_time: i64,
    /// The latest that that time may be.
    expiry_ceiling: i64,
    moment: Moment,
    random: Cell<u64>,
    /// The running command only reads, so its lookups count as hits and misses.
    reading: bool,
    /// CLIENT NO-TOUCH.
    touching: bool,
    /// Commands come from a change log, not from a client.
    replaying: bool,
    /// Commands come from a script.
    scripted: bool,
    standing: waiting::Standing,
    /// The running command changed something.
    changed: bool,
    /// The running command gave its own effects, so it is not logged as it came.
    effects_given: bool,
    /// The running command's effects are not wanted: `redis.set_repl`.
    effects_muted: bool,
    effects: Effects,
    offered: Vec<resp::SharedBytes>,
    logged_to: Option<u64>,
    /// One of the lists below may have something in it.
    eventful: Cell<bool>,
    /// Expired keys that a read met, to be removed before the next change.
    stale: RefCell<Vec<read::Stale>>,
    inflated: self::compression::Inflated,
    notices: RefCell<Vec<Notice>>,
    changed_keys: Vec<ChangedKey>,
    /// Keys that changed while commands were blocked on them.
    ready: Vec<(u32, Vec<u8>)>,
    /// Dropped once the locks are released.
    garbage: Vec<Box<dyn Send>>,
}

impl Db {
    pub fn new(keyspace: Arc<Keyspace>) -> Box<Self> {
        let counters = keyspace.lend_counters();
        let ledger = Ledger {
            config_version: keyspace.config_version.load(Ordering::Acquire),
            config: keyspace.config(),
            keyspace: keyspace.clone(),
            counters,
            database: 0,
            now: i64::MIN,
            expiry_time: i64::MIN,
            expiry_ceiling: i64::MAX,
            moment: Moment::default(),
            random: Cell::new(fastrand::u64(..)),
            reading: false,
            touching: true,
            replaying: false,
            scripted: false,
            standing: waiting::Standing::default(),
            changed: false,
            effects_given: false,
            effects_muted: false,
            effects: Effects::default(),
            offered: Vec::new(),
            logged_to: None,
            eventful: Cell::new(false),
            stale: RefCell::default(),
            inflated: Default::default(),
            notices: RefCell::default(),
            changed_keys: Vec::new(),
            ready: Vec::new(),
            garbage: Vec::new(),
        };
        let mut db = Box::new(Self { held: Held::new(keyspace.shards.clone()), ledger });
        db.refresh();
        db
    }

    pub fn keyspace(&self) -> &Arc<Keyspace> {
        &self.ledger.keyspace
    }

    /// Reads the clock and the configuration. Both then stand still until the next call.
    #[inline]
    pub fn refresh(&mut self) {
        let ledger = &mut self.ledger;
        let now = ledger.keyspace.clock.unix_ms();
        let version = ledger.keyspace.config_version.load(Ordering::Acquire);
        if version != ledger.config_version {
            (ledger.config, ledger.config_version) = (ledger.keyspace.config(), version);
        } else if now == ledger.now {
            return;
        }
        ledger.now = now;
        ledger.expiry_time = now.min(ledger.expiry_ceiling);
        ledger.moment = Moment::new(&ledger.config, now);
    }

    /// Takes up a new configuration without moving the time, as a transaction needs.
    pub fn refresh_config(&mut self) {
        let ledger = &mut self.ledger;
        ledger.config_version = ledger.keyspace.config_version.load(Ordering::Acquire);
        ledger.config = ledger.keyspace.config();
        ledger.moment = Moment::new(&ledger.config, ledger.now);
    }

    /// Unix time in milliseconds.
    #[inline]
    pub fn now(&self) -> i64 {
        self.ledger.now
    }

    /// What deadlines are compared with: now, but while a log is replayed, a time before them all.
    /// The log itself says when each key went, and may change a key whose time has passed since.
    #[inline]
    pub fn expiry_time(&self) -> i64 {
        self.ledger.expiry_time
    }

    #[inline]
    pub fn config(&self) -> &Arc<Config> {
        &self.ledger.config
    }

    pub fn counters(&self) -> &Counters {
        &self.ledger.counters
    }

    pub fn rng(&self) -> fastrand::Rng {
        self.ledger.rng()
    }

    #[inline]
    pub fn database(&self) -> u32 {
        self.ledger.database
    }

    #[inline]
    pub fn select(&mut self, database: u32) {
        self.ledger.database = database;
    }

    pub fn in_database<R>(&mut self, database: u32, work: impl FnOnce(&mut Self) -> R) -> R {
        let before = std::mem::replace(&mut self.ledger.database, database);
        let result = work(self);
        self.ledger.database = before;
        result
    }

    /// Whether reads count as uses, for LRU and LFU.
    #[inline]
    pub fn set_touching(&mut self, touching: bool) {
        self.ledger.touching = touching;
    }

    /// A log holds a few forms that clients may not send, such as an idempotent XADD with its ID.
    pub fn set_replaying(&mut self, replaying: bool) {
        self.ledger.replaying = replaying;
        self.cap_expiry_time(if replaying { i64::MIN } else { i64::MAX });
    }

    /// In `import-mode`, no deadline since 1970 has passed for the source of the import.
    pub fn set_import_source(&mut self, is_source: bool) {
        let is_importing = is_source && self.ledger.wants(Hooks::IMPORTING);
        self.cap_expiry_time(if is_importing { 0 } else { i64::MAX });
    }

    fn cap_expiry_time(&mut self, ceiling: i64) {
        self.ledger.expiry_ceiling = ceiling;
        self.ledger.expiry_time = self.ledger.now.min(ceiling);
    }

    #[inline]
    pub fn is_replaying(&self) -> bool {
        self.ledger.replaying
    }

    /// A script gets a fixed order where a client may get any.
    #[inline]
    pub fn set_scripted(&mut self, scripted: bool) {
        self.ledger.scripted = scripted;
    }

    pub fn is_scripted(&self) -> bool {
        self.ledger.scripted
    }

    pub fn is_touching(&self) -> bool {
        self.ledger.touching
    }

    /// Locks one key's shard. With `writes`, also takes the token if waking a waiter may need it.
    #[inline(always)]
    pub fn lock_key(&mut self, key: &[u8], writes: bool) -> Result<(), Contended> {
        let shard = self.held.shard_for(key);
        self.join_group(shard);
        self.lock_shards(&[key], &[shard], writes)
    }

    pub fn lock_keys<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k [u8]>,
        writes: bool,
    ) -> Result<(), Contended> {
        debug_assert!(self.held.is_empty());
        let (mut all, mut shards) = (SmallVec::<[_; 32]>::new(), SmallVec::<[_; 32]>::new());
        for key in keys {
            all.push(key);
            shards.push(self.held.shard_for(key));
        }
        self.lock_shards(&all, &shards, writes)
    }

    #[inline(always)]
    fn lock_shards(
        &mut self,
        keys: &[&[u8]],
        shards: &[u16],
        writes: bool,
    ) -> Result<(), Contended> {
        debug_assert!(self.held.is_empty() || self.held.is_keeping());
        self.held.lock(shards)?;
        if !writes {
            return Ok(());
        }
        if self.ledger.wants(Hooks::SNAPSHOT)
            && keys.iter().any(|key| self.must_wait_for_snapshot(key))
        {
            self.let_go();
            return Err(Contended);
        }
        let has_roamers = |&at: &u16| self.held.shard(at.into()).roaming_waiters > 0;
        if shards.iter().any(has_roamers) && !self.held.has_token() {
            self.end_group();
            return self.held.lock_with_token(shards);
        }
        Ok(())
    }

    /// Takes the token. Shards are then locked as their keys are met.
    pub fn lock_roaming(&mut self) -> Result<(), Contended> {
        self.held.lock_with_token(&[])
    }

    /// Like [`Db::lock_roaming`], but waits. For threads that serve no connections.
    pub fn wait_to_roam(&mut self) {
        self.held.wait_for_token();
    }

    pub fn is_unlocked(&self) -> bool {
        self.held.is_empty()
    }

    pub fn is_roaming(&self) -> bool {
        self.held.has_token()
    }

    /// With the token: locks every shard, so that nothing else runs until [`Db::unlock`].
    pub fn stop_the_world(&self) {
        (0..self.held.shard_count()).for_each(|index| _ = self.held.shard(index));
    }

    /// Lets the next contended lock be waited for briefly. A worker calls this once for each turn
    /// of its loop, so that its parked connections together cost it one wait.
    pub fn renew_patience(&mut self) {
        self.held.renew_patience();
    }

    #[inline(always)]
    pub fn begin_command(&mut self, writes: bool) {
        self.ledger.reading = !writes;
        self.ledger.changed = false;
        self.ledger.effects_given = false;
    }

    /// Logs the command as it came, if it changed something and gave no effects of its own.
    #[inline(always)]
    pub fn end_command(&mut self, args: &[&[u8]]) {
        if std::mem::take(&mut self.ledger.changed) && !self.ledger.effects_given {
            self.ledger.log(args);
        }
        self.remove_stale();
    }

    /// Gives an effect to log in place of the running command. May be called several times.
    #[inline]
    pub fn log(&mut self, args: &[impl AsRef<[u8]>]) {
        self.ledger.log(args);
    }

    /// Logs something that is no write, such as a message for a replica's subscribers.
    pub fn log_aside(&mut self, args: &[impl AsRef<[u8]>]) {
        if self.is_logging() {
            self.ledger.effects.push(self.ledger.database, args);
        }
    }

    /// Whether effects are wanted, for those that are costly to build.
    #[inline]
    pub fn is_logging(&self) -> bool {
        self.ledger.is_logging()
    }

    /// Keeps the effects of the following commands out of the log, or lets them in again.
    pub fn mute_effects(&mut self, muted: bool) {
        self.ledger.effects_muted = muted;
    }

    /// Makes changes that are not the running command's: they count as no use of a key, and do not
    /// get the command logged.
    pub(crate) fn on_the_side<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let before = (self.ledger.changed, std::mem::take(&mut self.ledger.touching));
        let result = work(self);
        (self.ledger.changed, self.ledger.touching) = before;
        result
    }

    /// Forgets the effects that are not yet committed, when the server stops in the middle of them.
    pub fn discard_effects(&mut self) {
        self.ledger.effects.clear();
    }

    /// Counts a change that concerns no key, such as a new function library.
    pub fn note_change(&mut self) {
        self.ledger.changed = true;
        self.ledger.counters.changes.add(1);
    }

    /// Appends the effects so far to the log, as one transaction.
    #[inline(always)]
    pub fn commit(&mut self) {
        self.ledger.commit(true);
    }

    /// The log's offset just after this thread's latest write, if it has made one since the last call.
    #[inline]
    pub fn take_logged_to(&mut self) -> Option<u64> {
        self.ledger.logged_to.take()
    }

    pub fn set_logged_to(&mut self, offset: u64) {
        self.ledger.logged_to = Some(offset);
    }

    /// Whether there may be notices, changed keys or ready keys to take.
    #[inline(always)]
    pub fn is_eventful(&self) -> bool {
        self.ledger.eventful.get()
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.ledger.notices.take()
    }

    pub fn take_changed_keys(&mut self) -> Vec<ChangedKey> {
        std::mem::take(&mut self.ledger.changed_keys)
    }

    /// Commits, and releases every lock.
    #[inline(always)]
    pub fn unlock(&mut self) {
        self.remove_stale();
        self.commit();
        self.held.release_with_kept();
        if self.ledger.eventful.replace(false) {
            self.ledger.ready.clear();
            self.ledger.garbage.clear();
        }
    }
}

impl Ledger {
    #[inline(always)]
    fn wants(&self, hook: Hooks) -> bool {
        self.keyspace.hooks().intersects(hook)
    }

    #[inline(always)]
    fn is_logging(&self) -> bool {
        let hooks = self.keyspace.hooks();
        hooks.contains(Hooks::LOG)
            && !self.effects_muted
            && (!hooks.contains(Hooks::REPLICA) || self.writes_locally())
    }

    #[inline(always)]
    fn writes_locally(&self) -> bool {
        self.keyspace.hooks().contains(Hooks::REPLICA | Hooks::WRITABLE) && !self.replaying
    }

    #[inline(always)]
    fn log(&mut self, args: &[impl AsRef<[u8]>]) {
        self.effects_given = true;
        if self.is_logging() {
            self.effects.has_writes = true;
            self.effects.push(self.database, args);
        }
    }

    #[inline(always)]
    fn commit(&mut self, atomic: bool) {
        if !self.effects.is_empty() {
            // A local write has no offset in the log, so no replica is waited for.
            let end = if self.writes_locally() {
                self.keyspace.append_local(&mut self.effects);
                0
            } else {
                self.keyspace.log.append(&mut self.effects, atomic)
            };
            if std::mem::take(&mut self.effects.has_writes) {
                self.logged_to = Some(end);
            }
        }
    }

    #[inline]
    fn rng(&self) -> fastrand::Rng {
        let mut rng = fastrand::Rng::with_seed(self.random.get());
        let fork = rng.fork();
        self.random.set(rng.get_seed());
        fork
    }

    #[inline(always)]
    fn notify(&self, event: Event, key: &[u8]) {
        if self.wants(Hooks::EVENTS) {
            self.keep_notice(event, key, Vec::new());
        }
    }

    #[cold]
    fn keep_notice(&self, event: Event, key: &[u8], members: Vec<Vec<u8>>) {
        if self.config.notify_keyspace_events.contains(event.class) {
            self.eventful.set(true);
            let notice = Notice { event, database: self.database, key: key.to_vec(), members };
            self.notices.borrow_mut().push(notice);
        }
    }

    /// Frees an entry here if that is quick, and otherwise in the background.
    #[inline]
    fn dispose(&self, entry: Entry) {
        if entry.is_slow_to_free() {
            let bytes = entry.heap_bytes();
            self.keyspace.reaper.hand_over(Garbage { data: Box::new(entry), values: 1, bytes });
        }
    }
}
