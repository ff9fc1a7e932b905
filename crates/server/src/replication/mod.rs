//! Carries out what [`topology::replication::Node`] decides.
//!
//! The stream is the change log. A primary's side is `spool` (the stream, in memory or on disk),
//! `snapshot` (full syncs) and `feed` (a worker sends both to a replica). A replica's side is `link`
//! (a thread that connects and applies) and `receive` (full syncs). `record` is what survives a
//! restart, and `rules` is what clients may do in each role.
//!
//! Locks are taken in this order: the token and shards, the node, the spool, the log.

mod feed;
pub mod fuzzing;
mod handlers;
mod info;
mod link;
mod local_expiry;
mod receive;
mod record;
mod rules;
mod snapshot;
mod spool;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use config::Config;
pub use feed::Feeds;
pub use handlers::HANDLERS;
pub use info::{Stats, info};
use keyspace::Db;
use parking_lot::{Condvar, Mutex};
pub use record::Resumption;
pub use rules::READ_ONLY;
use topology::replication::{Action, Boot, LinkId, Node, ReplicaId, Service, Settings};
use topology::{Address, Moment};

use crate::client::Client;
use crate::shared::{Gates, Shared};
use crate::stats::WorkerStats;

/// How often the node is told the time while it has a primary or replicas, and while it has neither.
const TICK: Duration = Duration::from_millis(20);
const IDLE_TICK: Duration = Duration::from_millis(100);

type Job = Box<dyn FnOnce(&Arc<Shared>) + Send>;

pub struct Replication {
    state: Mutex<State>,
    wake: Condvar,
    spool: spool::Spool,
    /// The link whose commands may be applied, or zero.
    current_link: AtomicU64,
    /// Held by the thread of a link, so that one is over before the next reads the offset.
    linking: Mutex<()>,
    /// Held from reading what is to be recorded until it is on disk.
    recording: Mutex<()>,
    /// Writes that end at or before this offset of the log have the acknowledgements they need.
    answerable_to: AtomicU64,
    replica_count: AtomicUsize,
    keeps_backlog: AtomicBool,
    /// The server is shutting down, so the stream must stand still.
    is_ending: AtomicBool,
    local_expiries: Mutex<local_expiry::LocalExpiries>,
    pub stats: Stats,
    pub applier_stats: Arc<WorkerStats>,
}

struct State {
    node: Node,
    /// Added to an offset of the log, gives the stream's. The log's never go back, as the AOF needs.
    shift: i64,
    /// What the gates and the keyspace were last set by.
    service: Option<Service>,
    /// Until the files are loaded, the node is a stand-in whose actions are not performed.
    has_booted: bool,
    voters: usize,
    /// Above zero just after a promotion; see [`keyspace::Tenure`].
    outwaiting: u32,
    replicas: BTreeMap<ReplicaId, Arc<Client>>,
    /// Those that are not larder, and some that have left.
    foreign: BTreeSet<ReplicaId>,
    syncs: snapshot::Syncs,
    /// Work for new threads.
    jobs: Vec<Job>,
}

impl State {
    fn stream_offset(&self, in_log: u64) -> u64 {
        in_log.saturating_add_signed(self.shift)
    }

    fn log_offset(&self, in_stream: u64) -> u64 {
        in_stream.saturating_add_signed(-self.shift)
    }
}

impl Replication {
    pub fn new(config: &Config) -> Self {
        let state = State {
            node: Node::start(
                settings(config),
                Boot { primary: configured_primary(config), ..Boot::default() },
            ),
            shift: 0,
            service: None,
            has_booted: false,
            voters: 0,
            outwaiting: 0,
            replicas: BTreeMap::new(),
            foreign: BTreeSet::new(),
            syncs: snapshot::Syncs::default(),
            jobs: Vec::new(),
        };
        Self {
            state: Mutex::new(state),
            wake: Condvar::new(),
            spool: spool::Spool::default(),
            current_link: AtomicU64::new(0),
            linking: Mutex::default(),
            recording: Mutex::default(),
            answerable_to: AtomicU64::new(u64::MAX),
            replica_count: AtomicUsize::new(0),
            keeps_backlog: AtomicBool::new(false),
            is_ending: AtomicBool::new(false),
            local_expiries: Mutex::default(),
            stats: Stats::default(),
            applier_stats: Arc::new(WorkerStats::new()),
        }
    }

    #[inline]
    pub fn answerable_to(&self) -> u64 {
        self.answerable_to.load(SeqCst)
    }

    #[inline]
    pub fn replica_count(&self) -> usize {
        self.replica_count.load(SeqCst)
    }

    /// Whether replicas may read the log, now or when they come back.
    #[inline]
    pub fn keeps_backlog(&self) -> bool {
        self.keeps_backlog.load(SeqCst)
    }

    /// The answer cannot turn false for a change of role while a shard is held.
    #[inline]
    pub fn is_current(&self, link: LinkId) -> bool {
        self.current_link.load(SeqCst) == link.0
    }

    pub fn wake(&self) {
        self.wake.notify_one();
    }
}

fn configured_primary(config: &Config) -> Option<Address> {
    config.replicaof.as_ref().map(|(host, port)| Address::new(host, *port))
}

fn settings(config: &Config) -> Settings {
    let own_port =
        if config.tls_replication && config.tls_port != 0 { config.tls_port } else { config.port };
    Settings {
        timeout: Duration::from_secs(config.repl_timeout.into()),
        ping_period: Duration::from_secs(config.repl_ping_replica_period.into()),
        backlog_ttl: Duration::from_secs(config.repl_backlog_ttl),
        min_replicas_to_write: config.min_replicas_to_write,
        min_replicas_max_lag: Duration::from_secs(config.min_replicas_max_lag.into()),
        min_replicas_to_ack: config.min_replicas_to_ack,
        priority: config.replica_priority,
        announced_port: if config.replica_announce_port == 0 {
            own_port
        } else {
            config.replica_announce_port
        },
        announced_host: config.replica_announce_ip.clone(),
        user: config.masteruser.clone(),
        password: config.masterauth.clone(),
    }
}

impl Shared {
    /// Gives the node an input that may change its role. `db` holds the token, and afterwards every
    /// shard. What the node has promised is on disk only after [`Shared::save_record`].
    pub fn change_replication<R>(&self, db: &mut Db, input: impl FnOnce(&mut Node) -> R) -> R {
        let (result, is_unplanned) = self.steer_stopped(db, |state| {
            let was_following = state.node.link().is_some() && !state.node.is_failing_over();
            (input(&mut state.node), was_following && state.node.link().is_none())
        });
        // A cluster knows better whether it was planned.
        if is_unplanned && self.cluster.is_none() {
            self.note_unplanned_promotion(db);
        }
        result
    }

    /// Looks at the node as of now. It waits for no command and no disk.
    pub fn read_replication<R>(&self, read: impl FnOnce(&Node) -> R) -> R {
        read(&self.observe().node)
    }

    fn observe(&self) -> parking_lot::MutexGuard<'_, State> {
        let mut state = self.replication.state.lock();
        let offset = state.stream_offset(self.keyspace.log().end());
        state.node.observe(self.moment(), offset);
        state
    }

    pub fn moment(&self) -> Moment {
        Moment::from_millis(self.keyspace.clock().unix_ms().max(0) as u64)
    }

    fn steer_stopped<R>(&self, db: &mut Db, input: impl FnOnce(&mut State) -> R) -> R {
        db.stop_the_world();
        // The earlier commands of a transaction belong to the role that is ending.
        db.commit();
        // A primary can be elected again before it has learnt that it was replaced.
        let reign = || self.read_replication(|node| (node.link().is_some(), node.elected_in()));
        let (before, result) = (reign(), self.steer(input));
        if reign() != before {
            self.keyspace.fencing().end_term();
        }
        result
    }

    /// Gives the node an input, and does what follows from it.
    fn steer<R>(&self, input: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.observe();
        let result = input(&mut state);
        if state.has_booted {
            self.follow_service(&mut state);
            for action in state.node.take_actions() {
                self.perform(&mut state, action);
            }
            self.replication.replica_count.store(state.replicas.len(), SeqCst);
        }
        if !state.jobs.is_empty() {
            self.replication.wake();
        }
        result
    }

    fn perform(&self, state: &mut State, action: Action) {
        let replication = &self.replication;
        match action {
            Action::Dial { link, primary } => {
                replication.current_link.store(link.0, SeqCst);
                state.jobs.push(Box::new(move |shared| link::run(shared, link, &primary)));
            }
            Action::HangUp(link) => {
                _ = replication.current_link.compare_exchange(link.0, 0, SeqCst, SeqCst)
            }
            Action::Drop(id) => {
                // At once, since the log may go on with another history.
                replication.spool.close(&self.keyspace, id);
                state.replicas.remove(&id).inspect(|client| _ = self.kill(client));
            }
            Action::Ping => self.remark(&["PING"]),
            Action::Report(text) => tracing::info!("{text}"),
        }
    }

    /// Adds a command that changes nothing to the stream, unless its offset must stand still.
    fn remark(&self, args: &[&str]) {
        if self.cluster.as_ref().is_some_and(|bus| bus.is_handing_over()) {
            return;
        }
        if !self.replication.is_ending.load(SeqCst) && !self.gates().contains(Gates::WRITES_HELD) {
            self.keyspace.log().append_remark(args);
        }
    }

    /// Follows a change of configuration. `db` holds the token.
    pub fn reconfigure_replication(&self, db: &mut Db) {
        self.steer_stopped(db, |state| {
            state.node.configure(settings(&self.keyspace.config()));
            // What the record says of the AOF rests on the options.
            state.node.distrust_journal();
            if state.has_booted {
                self.set_rules(state.node.service());
            }
        });
        // A failure is logged, and tried again.
        _ = self.save_record();
        self.wake_holders();
    }

    /// The configuration, with the primary that is followed now.
    pub fn live_config(&self) -> Config {
        let primary = self.read_replication(|node| node.link().map(|link| link.primary.clone()));
        let mut config = Config::clone(&self.keyspace.config());
        config.replicaof =
            primary.filter(|_| self.cluster.is_none()).map(|Address { host, port }| (host, port));
        config
    }

    /// How many replicas have the log up to `offset`: at all, or else in their synced AOF.
    pub fn replicas_that_have(&self, offset: u64, in_aof: bool) -> usize {
        let state = self.replication.state.lock();
        let reached = state
            .node
            .online_replicas()
            .filter_map(|it| if in_aof { it.synced } else { Some(it.acked) });
        reached.filter(|reached| *reached >= state.stream_offset(offset)).count()
    }

    pub fn has_foreign_replica(&self) -> bool {
        let state = self.replication.state.lock();
        state.foreign.iter().any(|id| state.replicas.contains_key(id))
    }

    pub fn online_replica_count(&self) -> usize {
        self.replication.state.lock().node.online_replicas().count()
    }

    /// Someone who could vote for a failover has connected.
    pub fn voter_joined(&self) {
        self.steer(|state| {
            state.voters += 1;
            state.node.voter_joined();
        });
    }

    pub fn voter_left(&self, by_peer: bool) {
        self.steer(|state| {
            state.voters = state.voters.saturating_sub(1);
            state.node.voter_left(by_peer);
        });
    }

    /// Runs `job` on a thread of its own, which the server waits for when it stops.
    pub fn in_background(&self, job: impl FnOnce(&Arc<Shared>) + Send + 'static) {
        self.steer(|state| state.jobs.push(Box::new(job)));
    }
}

/// The body of the thread that keeps time for the node, and starts the threads that do its I/O.
pub fn run(shared: Arc<Shared>) {
    let (shared, replication) = (&shared, &shared.replication);
    let (mut db, mut announced) = (Db::new(shared.keyspace.clone()), 0);
    let mut record_failed_at = None::<std::time::Instant>;
    std::thread::scope(|scope| {
        while !shared.gates().contains(Gates::STOPPING) {
            let jobs = shared.steer(|state| {
                state.node.tick();
                std::mem::take(&mut state.jobs)
            });
            for job in jobs.into_iter().chain(shared.spill_job()) {
                // Loading runs the scripts of function libraries.
                let builder =
                    std::thread::Builder::new().name("replication".into()).stack_size(8 << 20);
                let body = move || {
                    job(shared);
                    collections::heap::release_thread_cache();
                };
                if let Err(error) = builder.spawn_scoped(scope, body) {
                    tracing::warn!("Cannot start a thread for replication: {error}");
                }
            }
            shared.announce_log(&mut announced, None);
            shared.expire_local_keys(&mut db);
            replication.spool.free_files();
            shared.review_journal();
            if record_failed_at.is_none_or(|at| at.elapsed() > Duration::from_secs(10)) {
                record_failed_at = shared.save_record().is_err().then(std::time::Instant::now);
            }

            let mut state = replication.state.lock();
            let is_active = state.node.link().is_some() || !state.replicas.is_empty();
            if state.jobs.is_empty() && !shared.gates().contains(Gates::STOPPING) {
                replication.wake.wait_for(&mut state, if is_active { TICK } else { IDLE_TICK });
            }
        }
    });
}
