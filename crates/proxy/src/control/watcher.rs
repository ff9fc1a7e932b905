//! Keeps one back end's picture current: which servers it has, and which of them answer.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use spec::SLOT_COUNT;

use super::Control;
use super::discovery::{self, Topology};
use crate::frame;
use crate::node::{Lane, Node, Outage, Reach};
use crate::routing::{Backend, Member, Picker, Ring, Shard, fingerprint};
use crate::settings::{Access, BackendSettings, Endpoint, Kind, ReadFrom};
use crate::worker::{Handle, LinkKey, Role};

/// How soon a worker's suspicion is acted on.
const POLL: Duration = Duration::from_millis(20);
const CALM_INTERVAL: Duration = Duration::from_secs(1);
const TROUBLED_INTERVAL: Duration = Duration::from_millis(100);

pub struct Watcher {
    pub settings: Arc<BackendSettings>,
    reach: Arc<Reach>,
    /// Whom to ask about the rest: sentinels, or a cluster's seeds.
    guides: Vec<Arc<Node>>,
    patients: RefCell<BTreeMap<Endpoint, Rc<Patient>>>,
    topology: RefCell<Topology>,
    pub backend: RefCell<Arc<Backend>>,
    is_suspect: Cell<bool>,
}

/// A node under health checks. When no watcher has it any more, it is retired.
struct Patient {
    node: Arc<Node>,
    link: Cell<Option<LinkKey>>,
    failures: Cell<u32>,
    /// Nothing while a check is under way.
    due: Cell<Option<Instant>>,
}

impl Patient {
    fn new(address: &Endpoint, reach: &Arc<Reach>) -> Rc<Self> {
        let (node, due) =
            (Node::new(address.clone(), reach.clone()), Cell::new(Some(Instant::now())));
        Rc::new(Self { node, link: Cell::new(None), failures: Cell::new(0), due })
    }
}

impl Drop for Patient {
    fn drop(&mut self) {
        self.node.is_retired.store(true, Relaxed);
    }
}

impl Watcher {
    /// Takes over the nodes of `before` where it can, and with them their connections.
    pub fn new(settings: BackendSettings, before: Option<&Self>) -> Result<Rc<Self>> {
        let uses_replicas = settings.read_from != ReadFrom::Primary;
        let (fails_over, is_cluster) = match settings.kind {
            Kind::Pool { .. } => (uses_replicas, false),
            Kind::Sentinel { .. } => (true, false),
            Kind::Cluster { .. } => (true, true),
        };
        let fresh = Reach::new(settings.access.clone(), fails_over, is_cluster && uses_replicas);
        let fresh = fresh.with_context(|| format!("in back end {:?}", settings.name))?;
        let same = before.filter(|old| {
            let (old, is_pool) = (&old.reach, matches!(old.settings.kind, Kind::Pool { .. }));
            (&old.access, old.fails_over, old.sends_readonly)
                == (&fresh.access, fails_over, fresh.sends_readonly)
                && is_pool == matches!(settings.kind, Kind::Pool { .. })
        });
        let reach = same.map_or(fresh, |old| old.reach.clone());
        reach.load_certificates()?;
        let mut patients = same.map(|old| old.patients.borrow().clone()).unwrap_or_default();
        let mut topology = before
            .filter(|old| old.settings.kind == settings.kind)
            .map(|old| old.topology.borrow().clone());
        let mut guides = Vec::new();
        match &settings.kind {
            Kind::Pool { servers, .. } => {
                topology.get_or_insert_default().servers = servers.clone()
            }
            Kind::Cluster { seeds } => guides.extend(seeds.iter().map(|seed| {
                patients
                    .entry(seed.clone())
                    .or_insert_with(|| Patient::new(seed, &reach))
                    .node
                    .clone()
            })),
            Kind::Sentinel { sentinels, login, .. } => {
                let access =
                    Access { login: login.clone(), database: 0, ..settings.access.clone() };
                let reach = Reach::new(access, false, false)?;
                patients.extend(sentinels.iter().map(|it| (it.clone(), Patient::new(it, &reach))));
                guides.extend(sentinels.iter().map(|address| patients[address].node.clone()));
            }
        }
        let settings = Arc::new(settings);
        let watcher = Self {
            backend: RefCell::new(Arc::new(Backend::unknown(settings.clone()))),
            settings,
            reach,
            guides,
            patients: RefCell::new(patients),
            topology: RefCell::new(topology.unwrap_or_default()),
            is_suspect: Cell::new(false),
        };
        watcher.rebuild();
        Ok(Rc::new(watcher))
    }

    /// Watches until the control has replaced this watcher.
    pub fn start(self: &Rc<Self>, control: &Rc<Control>) {
        let (watcher, held) = (Rc::downgrade(self), control.clone());
        control.worker.spawn(async move {
            while let Some(watcher) = watcher.upgrade() {
                watcher.start_checks(&held);
                drop(watcher);
                held.worker.sleep(POLL).await;
            }
        });
        let (watcher, control) = (Rc::downgrade(self), control.clone());
        control.worker.clone().spawn(async move {
            let mut asked_at = Instant::now();
            while let Some(watcher) = watcher.upgrade().filter(|it| !it.guides.is_empty()) {
                if watcher.is_suspect.take() || asked_at.elapsed() >= watcher.interval() {
                    asked_at = Instant::now();
                    if watcher.discover(&control.worker).await {
                        control.publish();
                    }
                }
                drop(watcher);
                control.worker.sleep(POLL).await;
            }
        });
    }

    /// An old primary that Sentinel has replaced goes on taking writes, and so gives no sign.
    fn interval(&self) -> Duration {
        let backend = self.backend.borrow();
        let is_calm = backend.is_cluster()
            && !backend.shards.is_empty()
            && backend.primaries().all(|it| it.is_up());
        if is_calm { CALM_INTERVAL } else { TROUBLED_INTERVAL }
    }

    /// Returns whether anything has changed.
    pub async fn discover(&self, worker: &Handle) -> bool {
        let found = match &self.settings.kind {
            Kind::Pool { .. } => None,
            Kind::Cluster { .. } => {
                let nodes = self.patients.borrow().values().map(|it| it.node.clone()).collect();
                discovery::cluster(worker, nodes).await
            }
            Kind::Sentinel { groups, .. } => {
                let before = self.topology.borrow().clone();
                let wants_replicas = self.settings.read_from != ReadFrom::Primary;
                discovery::sentinels(worker, &self.guides, groups, wants_replicas, &before).await
            }
        };
        let Some(found) = found.filter(|found| *found != *self.topology.borrow()) else {
            return false;
        };
        let primaries = Vec::from_iter(found.servers.iter().map(|it| it.address.to_string()));
        tracing::info!("Back end {} has the primaries {}", self.settings.name, primaries.join(" "));
        *self.topology.borrow_mut() = found;
        self.rebuild();
        true
    }

    fn rebuild(&self) {
        let (topology, mut patients) = (self.topology.borrow(), self.patients.borrow_mut());
        let listed =
            topology.servers.iter().flat_map(|it| [&it.address].into_iter().chain(&it.replicas));
        let (mut nodes, mut wanted) = (Vec::new(), HashSet::new());
        for address in listed.chain(&topology.spares).filter(|address| wanted.insert(*address)) {
            let patient = patients
                .entry(address.clone())
                .or_insert_with(|| Patient::new(address, &self.reach));
            nodes.push(patient.node.clone());
        }
        wanted.extend(self.guides.iter().map(|guide| &guide.address));
        patients.retain(|address, _| wanted.contains(address));
        let node = |address: &Endpoint| patients[address].node.clone();

        let shards = Vec::from_iter(topology.servers.iter().map(|server| {
            let readers = match self.settings.read_from {
                ReadFrom::Primary => Vec::new(),
                ReadFrom::Replicas => Vec::from_iter(&server.replicas),
                ReadFrom::Any => server.replicas.iter().chain([&server.address]).collect(),
            };
            let readers = readers.into_iter().map(node).filter(|reader| reader.is_up()).collect();
            Shard { primary: node(&server.address), readers }
        }));
        let (picker, picking) = self.picker(&topology, &shards);
        let addresses = Vec::from_iter(topology.servers.iter().map(|server| &server.address));
        let aliases = topology.aliases.iter().filter(|(_, address)| patients.contains_key(address));
        *self.backend.borrow_mut() = Arc::new(Backend {
            settings: self.settings.clone(),
            shards,
            picker,
            nodes,
            aliases: HashMap::from_iter(
                aliases.map(|(name, address)| (name.clone(), node(address))),
            ),
            layout: fingerprint((addresses, picking, self.settings.access.database)),
        });
    }

    /// Also gives a fingerprint of its choices.
    fn picker(&self, topology: &Topology, shards: &[Shard]) -> (Picker, u64) {
        let (hashing, ejects) = match &self.settings.kind {
            Kind::Cluster { .. } => {
                let mut owners = vec![u16::MAX; SLOT_COUNT];
                for (shard, runs) in (0..u16::MAX).zip(&topology.slots) {
                    runs.iter().for_each(|run| owners[run.clone()].fill(shard));
                }
                return (Picker::Slots(owners.into()), fingerprint(&topology.slots));
            }
            _ if shards.len() <= 1 => return (Picker::First, 0),
            Kind::Pool { hashing, eject_for, .. } => (*hashing, eject_for.is_some()),
            Kind::Sentinel { hashing, .. } => (*hashing, false),
        };
        let ejects = ejects && shards.iter().any(|shard| shard.primary.is_up());
        let members = (0..u16::MAX).zip(&topology.servers).zip(shards);
        let members = members.filter(|(_, shard)| !ejects || shard.primary.is_up());
        let members =
            members.map(|((shard, it), _)| Member { shard, name: &it.name, weight: it.weight });
        let members = Vec::from_iter(members);
        (Picker::Ring(Ring::new(hashing, &members)), fingerprint((hashing, &members)))
    }

    fn start_checks(self: &Rc<Self>, control: &Rc<Control>) {
        let now = Instant::now();
        for patient in self.patients.borrow().values() {
            let is_suspect = patient.node.is_suspect.swap(false, Relaxed);
            self.is_suspect
                .set(self.is_suspect.get() || is_suspect && !self.is_guide_only(patient));
            let is_urgent = is_suspect && patient.node.is_up();
            if patient.due.get().is_some_and(|due| is_urgent || due <= now) {
                patient.due.set(None);
                let (patient, control, name) =
                    (patient.clone(), control.clone(), self.settings.clone());
                control.worker.clone().spawn(async move {
                    if patient.check(&control.worker, &name).await {
                        control.watcher(&name.name).inspect(|watcher| watcher.rebuild());
                        control.publish();
                    }
                });
            }
        }
    }

    fn is_guide_only(&self, patient: &Patient) -> bool {
        self.backend.borrow().nodes.iter().all(|node| node.id != patient.node.id)
    }
}

impl Patient {
    /// Returns whether the node has gone down or come up.
    async fn check(&self, worker: &Handle, settings: &BackendSettings) -> bool {
        let (node, began) = (&self.node, Instant::now());
        let known = self.link.get().filter(|link| worker.core().links.all.contains_key(*link));
        let link =
            known.map_or_else(|| worker.core().links.open(node, Lane::default(), Role::Probe), Ok);
        self.link.set(link.clone().ok());
        // A server that is loading or busy is alive, and tells its clients so itself.
        let problem = match worker.send(link, &["PING"]).await {
            Ok(reply) if reply.starts_with(b"-NOAUTH") => Some(frame::text(&reply)),
            Ok(_) => None,
            Err(fault) => Some(fault.reason().to_owned()),
        };
        let (was_up, mut pause) = (node.is_up(), TROUBLED_INTERVAL);
        match problem {
            None => {
                node.counts.ping_micros.store(began.elapsed().as_micros() as u64, Relaxed);
                self.failures.set(0);
                pause = CALM_INTERVAL;
                if !was_up {
                    tracing::info!("Server {} of {} is up again", node.address, settings.name);
                    node.set_outage(None);
                }
            }
            Some(reason) => {
                self.failures.set(self.failures.get().saturating_add(1));
                if was_up && self.failures.get() >= settings.failure_limit {
                    tracing::warn!(
                        "Server {} of {} is down: {reason}",
                        node.address,
                        settings.name
                    );
                    node.set_outage(Some(Outage { since: Instant::now(), reason }));
                    if let Kind::Pool { eject_for: Some(time), .. } = settings.kind {
                        pause = time;
                    }
                }
            }
        }
        self.due.set(Some(Instant::now() + pause));
        was_up != node.is_up()
    }
}
