//! What all threads of one server share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::time::Duration;

use acl::Users;
use config::Config;
use crossbeam_utils::CachePadded;
use keyspace::{Clock, Keyspace};
use net::{Backend, Mailbox};
use parking_lot::{Condvar, Mutex, RwLock};
use storage::Disk;

use crate::StartError;
use crate::client::Clients;
use crate::dispatch::Routes;
use crate::durability::Durability;
use crate::handlers::shutdown::Shutdown;
use crate::hotkeys::HotKeys;
use crate::listen::Listeners;
use crate::memory::MemoryKeeper;
use crate::monitor::Monitors;
use crate::observe::Observer;
use crate::pause::Pause;
use crate::persistence::Persistence;
use crate::pubsub::PubSub;
use crate::replication::Replication;
use crate::scripts::Scripting;
use crate::stats::{Ticker, WorkerStats};
use crate::tracking::Tracking;
use crate::worker::{Mail, Worker};

bitflags::bitflags! {
    /// Server-wide conditions that commands must check. Normally none is set, and the check is one
    /// load of a line that nobody writes.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Gates: u32 {
        const STOPPING = 1;
        /// A script has passed `busy-reply-threshold`.
        const BUSY = 1 << 1;
        const LOADING = 1 << 2;
        /// The RDB or the AOF cannot be written, so writes are refused.
        const DISK_FAILING = 1 << 3;
        /// HOTKEYS is counting.
        const HOT_KEYS = 1 << 30;
        /// The dashboard is sampling keys.
        const KEY_SAMPLE = 1 << 29;
        /// `cluster-slot-stats-enabled` is counting.
        const SLOT_STATS = 1 << 24;
        const MONITORED = 1 << 8;
        const WRITES_PAUSED = 1 << 9;
        const ALL_PAUSED = 1 << 10;
        /// A replica, or a fenced primary.
        const READ_ONLY = 1 << 16;
        const WRITABLE_REPLICA = 1 << 17;
        const TOO_FEW_REPLICAS = 1 << 18;
        /// Writes wait, as under a pause, until it is known whether this stays a primary.
        const WRITES_HELD = 1 << 19;
        /// A replica without its link, which `replica-serve-stale-data` keeps from answering.
        const STALE = 1 << 20;
        /// A restarted primary waits for a replica to take over.
        const GUARDED = 1 << 21;
        /// These can stay closed for good, so they leave other commands on the plain path.
        const FOR_WRITES = Self::READ_ONLY.bits() | Self::WRITABLE_REPLICA.bits() | Self::TOO_FEW_REPLICAS.bits();
    }
}

/// Every command reads this, so what commands write is padded to cache lines of its own.
pub struct Shared {
    pub keyspace: Arc<Keyspace>,
    pub routes: Routes,
    pub workers: Box<[WorkerHandle]>,
    pub backend: Backend,
    pub ticker: Ticker,
    pub listeners: Listeners,
    pub clients: CachePadded<Clients>,
    /// Present in cluster mode.
    pub cluster: Option<crate::cluster::Bus>,
    pub users: RwLock<Users>,
    pub acl_log: Mutex<acl::Log>,
    pub memory: MemoryKeeper,
    pub pubsub: CachePadded<PubSub>,
    pub tracking: CachePadded<Tracking>,
    pub monitors: Monitors,
    pub hot_keys: HotKeys,
    pub http: Mutex<Option<web::Port>>,
    pub migrate_links: crate::migrate::Links,
    /// To other nodes of the cluster, for TAG.INVAL.
    pub node_links: crate::migrate::Links,
    pub terms: crate::cache::Terms,
    pub moves: crate::slots::Moves,
    pub slot_stats: crate::slots::SlotStats,
    pub pause: Pause,
    pub shutdown: Shutdown,
    pub persistence: CachePadded<Persistence>,
    pub durability: CachePadded<Durability>,
    pub replication: CachePadded<Replication>,
    pub scripting: CachePadded<Scripting>,
    pub observer: Observer,
    /// Held from reading the configuration to replacing or rewriting it.
    pub configuring: Mutex<()>,
    pub blocked_clients: CachePadded<AtomicUsize>,
    gates: CachePadded<AtomicU32>,
    stopping: (Mutex<()>, Condvar),
}

/// What other threads may know of a worker.
#[repr(align(128))]
pub struct WorkerHandle {
    pub mailbox: Mailbox<Mail>,
    pub connections: AtomicUsize,
    /// The memory that its connections hold.
    pub client_bytes: CachePadded<AtomicUsize>,
    /// Some of its connections wait for writes to become safe.
    pub is_holding: AtomicBool,
    /// Some of its connections are replicas.
    pub is_feeding: AtomicBool,
    pub stats: Arc<WorkerStats>,
}

impl Shared {
    pub fn new(
        config: Config,
        clock: Clock,
        backend: Backend,
        disk: Arc<dyn Disk>,
    ) -> Result<Arc<Self>, StartError> {
        let worker = |_| WorkerHandle {
            mailbox: Mailbox::new(),
            connections: AtomicUsize::new(0),
            client_bytes: CachePadded::default(),
            is_holding: AtomicBool::new(false),
            is_feeding: AtomicBool::new(false),
            stats: Arc::new(WorkerStats::new()),
        };
        let ticker = Ticker::default();
        let mut shared = Self {
            routes: Routes::new(&config)?,
            workers: (0..config.io_threads).map(worker).collect(),
            backend,
            observer: Observer::new(&config, &ticker, clock.unix_ms()),
            configuring: Mutex::default(),
            ticker,
            clients: CachePadded::default(),
            cluster: crate::cluster::Bus::open(&config, &clock)?,
            users: RwLock::new(crate::security::load_users(&config)?),
            // After what else can fail, so that a server that will not start takes no connections.
            listeners: Listeners::open(&config)?,
            acl_log: Mutex::default(),
            memory: MemoryKeeper::default(),
            pubsub: CachePadded::default(),
            tracking: CachePadded::default(),
            monitors: Monitors::default(),
            hot_keys: HotKeys::new(config.io_threads),
            http: Mutex::default(),
            migrate_links: Default::default(),
            node_links: Default::default(),
            terms: Default::default(),
            moves: Default::default(),
            slot_stats: Default::default(),
            pause: Pause::default(),
            shutdown: Shutdown::default(),
            persistence: Persistence::new(disk, clock.unix_ms()).into(),
            durability: CachePadded::default(),
            replication: Replication::new(&config).into(),
            scripting: CachePadded::default(),
            blocked_clients: CachePadded::default(),
            gates: CachePadded::default(),
            stopping: Default::default(),
            keyspace: Keyspace::new(Arc::new(config), clock),
        };
        shared.observer.gauges.note_startup();
        Ok(Arc::new(shared))
    }

    #[inline(always)]
    pub fn gates(&self) -> Gates {
        Gates::from_bits_retain(self.gates.load(Ordering::Relaxed))
    }

    pub fn set_gates(&self, gates: Gates, closed: bool) {
        match closed {
            true => self.gates.fetch_or(gates.bits(), Ordering::SeqCst),
            false => self.gates.fetch_and(!gates.bits(), Ordering::SeqCst),
        };
    }

    /// Whether protected mode now admits only this machine.
    pub fn is_protected(&self, config: &Config) -> bool {
        config.protected_mode && self.users.read().default_user().is_nopass()
    }

    /// Has a worker run `task` between two commands.
    pub fn ask(&self, worker: usize, task: impl FnOnce(&mut Worker) + Send + 'static) {
        self.workers[worker].mailbox.post(Mail::Task(Box::new(task)));
    }

    pub fn ask_all(&self, task: impl FnOnce(&mut Worker) + Clone + Send + 'static) {
        (0..self.workers.len()).for_each(|worker| self.ask(worker, task.clone()));
    }

    /// Tells every thread to end.
    pub fn stop(&self) {
        let guard = self.stopping.0.lock();
        self.set_gates(Gates::STOPPING, true);
        self.stopping.1.notify_all();
        drop(guard);
        self.keyspace.stop_reaping();
        self.wake_persistence();
        self.cluster.iter().for_each(|bus| bus.wake());
        self.replication.wake();
        self.ask_all(|_| {});
    }

    /// Sleeps, and says whether the server is stopping.
    pub fn wait_until_stopping(&self, timeout: Option<Duration>) -> bool {
        let (lock, signal) = &self.stopping;
        let running = |_: &mut ()| !self.gates().contains(Gates::STOPPING);
        match timeout {
            Some(timeout) => _ = signal.wait_while_for(&mut lock.lock(), running, timeout),
            None => signal.wait_while(&mut lock.lock(), running),
        }
        self.gates().contains(Gates::STOPPING)
    }
}
