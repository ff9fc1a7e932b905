//! Carries out what [`topology::cluster::Cluster`] decides.
//!
//! Two threads serve it. `wire` owns the bus's sockets and never waits for a command, so a slow
//! script does not look like a dead node. The keeper stops the world to change the node's role and
//! the routing view that workers go by.
//!
//! Locks are taken in this order: the token and shards, the file, the cluster, replication's node.

mod handlers;
mod map;
mod reports;
mod wire;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use commands::CommandError;
use config::Config;
use keyspace::{Clock, Db};
use net::Mailbox;
use parking_lot::{Condvar, Mutex, MutexGuard};
use topology::cluster::{
    Cluster, Contact, DataState, Duty, Publication, Revision, Routing, Settings,
};
use topology::{Address, Moment};
pub use wire::run as run_wire;

pub(crate) use self::handlers::in_cluster;
pub use self::handlers::{HANDLERS, parse_ranges, parse_slot, replicaof};
pub use self::reports::HANDLERS as REPORTS;
use self::wire::{Mail, Sockets, Traffic};
use crate::StartError;
use crate::shared::{Gates, Shared};

pub const DISABLED: CommandError =
    CommandError::fixed("ERR This instance has cluster support disabled");

/// The bus's port is this far above the clients', unless `cluster-port` is set.
const BUS_PORT_OFFSET: u16 = 10_000;
/// How often changes that gossip could restore are saved.
const LAZY_SAVE: Duration = Duration::from_secs(1);

pub struct Bus {
    cluster: Mutex<Cluster>,
    /// Wakes the keeper.
    wake: Condvar,
    routing: Mutex<Arc<Routing>>,
    routing_version: AtomicU64,
    /// The revision that `routing` is known to match.
    published: Mutex<Revision>,
    /// Held from reading what is to be saved until it is on disk.
    file: Mutex<PathBuf>,
    /// Keeps a second process from using the file, and so the node's ID.
    _claim: File,
    /// Whom replication follows when it starts.
    pub first_primary: Option<Address>,
    /// Replication has its real node, and may be steered.
    is_loaded: AtomicBool,
    /// The end of the pause for a manual failover, in Unix milliseconds.
    paused_until: Mutex<Option<i64>>,
    port: u16,
    sockets: Mutex<Option<Sockets>>,
    mailbox: Arc<Mailbox<Mail>>,
    traffic: Mutex<Traffic>,
}

impl Bus {
    /// Reads or creates `nodes.conf`, and binds the bus's port. Nothing outside cluster mode.
    pub fn open(config: &Config, clock: &Clock) -> Result<Option<Self>, StartError> {
        if !config.cluster_enabled {
            return Ok(None);
        } else if config.replicaof.is_some() {
            return Err(StartError::Config("replicaof is not allowed in cluster mode".into()));
        }
        let path = config.dir.join(&config.cluster_config_file);
        let failed = |what: &str, source| StartError::Process {
            what: format!("{what} {}", path.display()),
            source,
        };
        let claim = File::create(path.with_added_extension("lock"))
            .map_err(|error| failed("lock", error))?;
        claim.try_lock().map_err(|_| {
            failed("lock", io::Error::other("another node uses it; give each its own"))
        })?;
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            text => text.map_err(|error| failed("read", error))?,
        };
        let port = bus_port(config)?;
        let sockets = Sockets::open(config, port)?;
        let mut cluster = Cluster::start(
            settings(config, port),
            moment(clock),
            fastrand::u64(..),
            &String::from_utf8_lossy(&text),
        )
        .map_err(|problem| failed("use", io::Error::other(problem)))?;
        config::replace_file(&path, cluster.file_text().as_bytes())
            .map_err(|error| failed("write", error))?;
        cluster.note_saved(cluster.revision());
        tracing::info!(
            "This is the cluster node {}, with its bus on port {port}",
            cluster.myself().id
        );
        Ok(Some(Self {
            wake: Condvar::new(),
            routing: Mutex::new(Arc::new(cluster.routing())),
            routing_version: AtomicU64::new(1),
            published: Mutex::new(cluster.revision()),
            file: Mutex::new(path),
            _claim: claim,
            first_primary: cluster.primary_address(),
            is_loaded: AtomicBool::new(false),
            paused_until: Mutex::default(),
            port,
            sockets: Mutex::new(Some(sockets)),
            mailbox: Arc::new(Mailbox::new()),
            traffic: Mutex::default(),
            cluster: Mutex::new(cluster),
        }))
    }

    pub fn routing(&self) -> Arc<Routing> {
        self.routing.lock().clone()
    }

    /// It changes only while the world is stopped.
    #[inline]
    pub fn routing_version(&self) -> u64 {
        self.routing_version.load(Ordering::Relaxed)
    }

    /// Sends a message to the other nodes, or to those of this shard.
    pub fn publish(&self, channel: &[u8], payload: &[u8], is_sharded: bool) {
        // A packet's length has 32 bits.
        if channel.len() + payload.len() < 1 << 31 {
            self.mailbox.post(Mail::Publish(Publication {
                is_sharded,
                channel: channel.into(),
                payload: payload.into(),
            }));
        }
    }

    /// A replica is waiting to reach this primary's last offset, which must therefore stand still.
    pub fn is_handing_over(&self) -> bool {
        self.paused_until.lock().is_some()
    }

    /// The data is loaded, and replication has started.
    pub fn note_loaded(&self) {
        self.is_loaded.store(true, Ordering::SeqCst);
        self.wake();
    }

    pub fn wake(&self) {
        self.mailbox.post(Mail::Wake);
        self.wake.notify_one();
    }

    fn needs_keeper(&self, cluster: &Cluster) -> bool {
        self.is_loaded.load(Ordering::SeqCst)
            && (cluster.has_duties() || cluster.revision() != *self.published.lock())
    }

    /// The cluster's routing, unless workers have it already.
    fn new_routing(&self, cluster: &Cluster) -> Option<Routing> {
        let routing = Some(cluster.routing()).filter(|routing| *routing != *self.routing());
        if routing.is_none() {
            *self.published.lock() = cluster.revision();
        }
        routing
    }
}

fn moment(clock: &Clock) -> Moment {
    Moment::from_millis(clock.unix_ms().max(0) as u64)
}

fn bus_port(config: &Config) -> Result<u16, StartError> {
    let port = match (config.cluster_port, if config.tls_cluster { config.tls_port } else { config.port }) {
        (0, 0) => Err("the bus needs `cluster-port`, or else `port` (`tls-port` under `tls-cluster`)"),
        (0, port) => port.checked_add(BUS_PORT_OFFSET).ok_or("the bus's port is 10000 above `port`, which must be 55535 or less unless `cluster-port` is set"),
        (port, _) => Ok(port),
    };
    port.map_err(|problem| StartError::Config(problem.into()))
}

fn settings(config: &Config, bus_port: u16) -> Settings {
    let announced = |announced, real| if announced == 0 { real } else { announced };
    let text = |text: &Option<String>| text.clone().unwrap_or_default();
    // Before `cluster-announce-tls-port` existed, the other option named whichever port the bus went by.
    let names_tls_port = config.tls_cluster && config.cluster_announce_tls_port == 0;
    let (port, tls_port) = if names_tls_port {
        (0, config.cluster_announce_port)
    } else {
        (config.cluster_announce_port, config.cluster_announce_tls_port)
    };
    Settings {
        contact: Contact {
            ip: text(&config.cluster_announce_ip),
            hostname: text(&config.cluster_announce_hostname),
            nickname: text(&config.cluster_announce_human_nodename),
            port: announced(port, config.port),
            tls_port: announced(tls_port, config.tls_port),
            bus_port: announced(config.cluster_announce_bus_port, bus_port),
            client_ipv4: text(&config.cluster_announce_client_ipv4),
            client_ipv6: text(&config.cluster_announce_client_ipv6),
            client_port: config.cluster_announce_client_port,
            client_tls_port: config.cluster_announce_client_tls_port,
        },
        node_timeout: Duration::from_millis(config.cluster_node_timeout),
        ping_interval: (config.cluster_ping_interval > 0)
            .then(|| Duration::from_millis(config.cluster_ping_interval)),
        gossip_percent: config.cluster_message_gossip_perc,
        requires_full_coverage: config.cluster_require_full_coverage,
        never_fails_over: config.cluster_replica_no_failover,
        validity_factor: config.cluster_replica_validity_factor,
        replication_ping_period: Duration::from_secs(config.repl_ping_replica_period.into()),
        replicates_over_tls: config.tls_replication,
        allows_replica_migration: config.cluster_allow_replica_migration,
        migration_barrier: config.cluster_migration_barrier,
        handover_timeout: Duration::from_millis(config.cluster_manual_failover_timeout.into()),
        ban: Duration::from_secs(config.cluster_blacklist_ttl),
    }
}

impl Shared {
    /// As INFO and HELLO name it.
    pub fn mode(&self) -> &'static str {
        if self.cluster.is_some() { "cluster" } else { "standalone" }
    }

    /// Only in cluster mode, as is all that follows.
    fn bus(&self) -> &Bus {
        self.cluster.as_ref().expect("the caller has checked for cluster mode")
    }

    /// Locks the cluster, and tells it the time and how replication stands.
    fn observe_cluster(&self) -> MutexGuard<'_, Cluster> {
        let bus = self.bus();
        let mut cluster = bus.cluster.lock();
        let data =
            bus.is_loaded.load(Ordering::SeqCst).then(|| self.read_replication(DataState::of));
        cluster.observe(moment(self.keyspace.clock()), data.unwrap_or_default());
        cluster
    }

    /// It waits for no command and no disk. Workers may not yet route by what it shows.
    pub fn read_cluster<R>(&self, read: impl FnOnce(&Cluster) -> R) -> R {
        read(&self.observe_cluster())
    }

    /// Gives the cluster an input, and leaves it to the bus's threads to act on it.
    pub fn tell_cluster<R>(&self, input: impl FnOnce(&mut Cluster) -> R) -> R {
        let result = input(&mut self.observe_cluster());
        self.bus().wake();
        result
    }

    /// Gives the cluster an input, saves what it promises, and has workers route by the result.
    /// `db` holds the token, and afterwards perhaps every shard.
    pub fn change_cluster<R>(&self, db: &mut Db, input: impl FnOnce(&mut Cluster) -> R) -> R {
        let mut cluster = self.observe_cluster();
        let (epoch, result) = (cluster.myself().config_epoch, input(&mut cluster));
        cluster.tick();
        let has_new_epoch = cluster.myself().config_epoch != epoch;
        drop(cluster);
        // It may be taking back slots for which another node has given out tokens.
        if has_new_epoch {
            self.keyspace.fencing().end_term();
        }
        self.save_cluster(Cluster::must_save);
        self.enact_cluster(db);
        self.bus().wake();
        result
    }

    /// Follows a change of configuration. `db` holds the token.
    pub fn reconfigure_cluster(&self, db: &mut Db) {
        if let Some(bus) = &self.cluster {
            bus.mailbox.post(Mail::Reconfigure);
            self.change_cluster(db, |cluster| {
                cluster.configure(settings(&self.keyspace.config(), bus.port))
            });
        }
    }

    /// Writes `nodes.conf` if it is behind and `is_due`. A node that cannot must stop: it could
    /// neither vote nor learn that it has been replaced.
    fn save_cluster(&self, is_due: impl Fn(&Cluster) -> bool) {
        let bus = self.bus();
        if !is_due(&bus.cluster.lock()) {
            return;
        }
        let path = bus.file.lock();
        let cluster = bus.cluster.lock();
        let Some(revision) = cluster.unsaved().filter(|_| is_due(&cluster)) else { return };
        let (text, is_binding) = (cluster.file_text(), cluster.must_save());
        drop(cluster);
        match config::replace_file(&path, text.as_bytes()) {
            Ok(()) => bus.cluster.lock().note_saved(revision),
            Err(error) if is_binding => {
                tracing::error!("Stopping, since {} cannot be written: {error}", path.display());
                self.stop();
            }
            Err(error) => tracing::warn!("Cannot write {}: {error}", path.display()),
        }
    }

    /// Changes the node's role and its routing in one step. `db` holds the token.
    fn enact_cluster(&self, db: &mut Db) {
        let bus = self.bus();
        if !bus.is_loaded.load(Ordering::SeqCst) {
            return;
        }
        let mut cluster = self.observe_cluster();
        // The duties that follow from a change must not lag behind its routing.
        cluster.tick();
        let (duties, routing) = (cluster.take_duties(), bus.new_routing(&cluster));
        drop(cluster);
        duties.iter().for_each(|duty| self.do_duty(db, duty));
        if let Some(routing) = routing.map(Arc::new) {
            db.stop_the_world();
            let old = std::mem::replace(&mut *bus.routing.lock(), routing.clone());
            bus.routing_version.fetch_add(1, Ordering::Relaxed);
            crate::slots::routing_changed(self, db, &old, &routing);
        }
    }

    fn do_duty(&self, db: &mut Db, duty: &Duty) {
        let paused_until = &self.bus().paused_until;
        match duty {
            Duty::Pause(span) => {
                let until = self.keyspace.clock().unix_ms() + span.as_millis() as i64;
                *paused_until.lock() = Some(until);
                self.pause(db, until, false);
                self.observe_cluster().note_paused();
            }
            Duty::Resume => {
                // Paused writes must not run before the routing that turns them away.
                db.stop_the_world();
                paused_until.lock().take().into_iter().for_each(|until| self.unpause_by(until));
            }
            duty => self.change_replication(db, |node| duty.apply(node)),
        }
    }
}

/// The body of the keeper's thread.
pub fn keep(shared: Arc<Shared>) {
    let (bus, mut db, mut saved_at) =
        (shared.bus(), Db::new(shared.keyspace.clone()), Instant::now());
    let is_stopping = || shared.gates().contains(Gates::STOPPING);
    while !is_stopping() {
        let mut cluster = bus.cluster.lock();
        if !bus.needs_keeper(&cluster) && !is_stopping() {
            bus.wake.wait_for(&mut cluster, LAZY_SAVE);
        }
        let has_work = bus.needs_keeper(&cluster)
            && (cluster.has_duties() || bus.new_routing(&cluster).is_some());
        drop(cluster);
        if has_work {
            shared.save_cluster(Cluster::must_save);
            db.wait_to_roam();
            db.refresh();
            shared.enact_cluster(&mut db);
            shared.settle(&mut db);
            // A failure is logged, and the fence is not shown to others until a retry succeeds.
            _ = shared.save_record();
            bus.mailbox.post(Mail::Wake);
        } else if saved_at.elapsed() >= LAZY_SAVE {
            shared.save_cluster(|_| true);
            saved_at = Instant::now();
        }
    }
    shared.save_cluster(|_| true);
}
