//! The hosts of one simulated deployment, and what can be said of them together.

use std::time::Duration;

use topology::Address;
use topology::replication::{LinkState, Settings};
use topology::sentinel::{GroupState, State, Timings};

use super::data::DataNode;
use super::watcher::Watcher;
use super::{DATA_PORT, GROUP, Message};
use crate::{
    Event, Host, HostId, Io, Ledger, Network, Sabotage, Simulation, Socket, Stop, Violation, World,
};

/// The data nodes are the first hosts, and the very first begins as the primary.
#[derive(Clone, Debug)]
pub struct Layout {
    pub nodes: usize,
    pub sentinels: usize,
    pub quorum: usize,
    pub min_replicas_to_ack: u32,
    pub down_after: Duration,
    /// Each node's `replica-priority`; the default for those past the end.
    pub priorities: Vec<u32>,
    /// Whether nodes save snapshots now and then, and when they shut down.
    pub saves_data: bool,
    /// Whether CONFIG REWRITE works, so that a node restarts in its latest role.
    pub has_config_file: bool,
}

impl Layout {
    pub fn random(rng: &mut fastrand::Rng) -> Self {
        let (nodes, sentinels) = (rng.usize(2..=4), [3, 3, 4, 5][rng.usize(..4)]);
        Self {
            nodes,
            sentinels,
            quorum: rng.usize(1..=sentinels / 2 + 1),
            min_replicas_to_ack: rng.u32(..nodes as u32),
            down_after: Duration::from_millis(rng.u64(500..4000)),
            priorities: (0..nodes).map(|_| [100, 100, 100, 10][rng.usize(..4)]).collect(),
            saves_data: rng.bool(),
            has_config_file: rng.u8(..4) > 0,
        }
    }
}

pub enum Machine {
    Data(Box<DataNode>),
    Sentinel(Box<Watcher>),
}

impl Host for Machine {
    type Message = Message;
    type Ledger = Ledger;

    fn start(&mut self, io: &mut Io<Self>) {
        match self {
            Self::Data(node) => node.start(io),
            Self::Sentinel(watcher) => watcher.start(io),
        }
    }

    fn stop(&mut self, io: &mut Io<Self>, how: Stop) {
        match self {
            Self::Data(node) => node.stop(io, how),
            Self::Sentinel(watcher) => watcher.stop(io),
        }
    }

    fn handle(&mut self, io: &mut Io<Self>, socket: Socket, event: Event<Message>) {
        match self {
            Self::Data(node) => node.handle(io, socket, event),
            Self::Sentinel(watcher) => watcher.handle(io, socket, event),
        }
    }

    fn step(&mut self, io: &mut Io<Self>) {
        match self {
            Self::Data(node) => node.step(io),
            Self::Sentinel(watcher) => watcher.step(io),
        }
    }
}

pub struct Deployment {
    pub simulation: Simulation<Machine>,
    layout: Layout,
}

impl Deployment {
    /// Returns once the sentinels have found the replicas and each other, with clients writing.
    pub fn start(
        layout: &Layout,
        mut rng: fastrand::Rng,
        sabotage: Option<Sabotage>,
        is_tracing: bool,
    ) -> Result<Self, Violation> {
        let primary =
            Address::new(Network::<Message>::new(1, rng.fork()).ip(0).to_string(), DATA_PORT);
        let node = |host: HostId| {
            let settings = Settings {
                min_replicas_to_ack: layout.min_replicas_to_ack,
                priority: layout.priorities.get(host).copied().unwrap_or(100),
                ..Settings::default()
            };
            Machine::Data(Box::new(DataNode::new(
                layout,
                settings,
                (host > 0).then(|| primary.clone()),
            )))
        };
        let mut group = GroupState::new(primary.clone(), layout.quorum, &Timings::default());
        group.options.down_after = layout.down_after;
        group.options.failover_timeout = Duration::from_secs(10);
        let state = State { groups: [(GROUP.into(), group)].into(), ..State::default() };
        let watchers =
            (0..layout.sentinels).map(|_| Machine::Sentinel(Box::new(Watcher::new(state.clone()))));
        let hosts = (0..layout.nodes).map(node).chain(watchers).collect();
        let ledger = Ledger { sabotage, is_writing: true, ..Ledger::default() };
        let simulation = Simulation::new(hosts, ledger, rng, is_tracing);
        let mut world = Self { simulation, layout: layout.clone() };
        world.await_calm(Duration::from_secs(30))?;
        // What the sentinels have found reaches their disks.
        world.simulation.run_for(Duration::from_secs(1));
        Ok(world)
    }

    fn nodes(&self) -> impl Iterator<Item = &DataNode> + Clone {
        self.simulation.hosts.iter().filter_map(|host| match host {
            Machine::Data(node) => Some(&**node),
            Machine::Sentinel(_) => None,
        })
    }

    fn watchers(&self) -> impl Iterator<Item = &Watcher> {
        self.simulation.hosts.iter().filter_map(|host| match host {
            Machine::Sentinel(watcher) => Some(&**watcher),
            Machine::Data(_) => None,
        })
    }

    fn host_at(&self, address: &Address) -> Option<HostId> {
        self.simulation.network.host_at(address.host.parse().ok()?)
    }

    /// The primary in the newest configuration that any sentinel has.
    pub fn primary(&self) -> Option<HostId> {
        let newest =
            self.watchers().filter_map(Watcher::group).max_by_key(|group| group.config_epoch())?;
        self.host_at(&newest.primary_address())
    }

    pub fn acknowledged_writes(&self) -> usize {
        self.simulation.ledger.acknowledged.len()
    }

    pub fn takes_writes(&self, host: HostId) -> bool {
        self.nodes().nth(host).is_some_and(DataNode::takes_writes)
    }

    /// Those that are stopped, or have yet to get back what they lost.
    pub fn damaged_nodes(&self) -> usize {
        self.nodes().filter(|node| !node.is_whole()).count()
    }

    pub fn force_failover(&mut self, sentinel: HostId) {
        if self.simulation.is_running(sentinel) {
            self.simulation.with_host(sentinel, |machine, io| {
                if let Machine::Sentinel(watcher) = machine {
                    watcher.force_failover(io);
                }
            });
        }
    }
}

impl World for Deployment {
    type Host = Machine;
    /// Enough for TILT to end, and for a few failovers to time out.
    const RECOVERY: Duration = Duration::from_secs(180);
    const RESPITES_MS: [u64; 4] = [300, 3000, 3000, 15_000];

    fn simulation(&mut self) -> &mut Simulation<Machine> {
        &mut self.simulation
    }

    fn shards(&self) -> Vec<Vec<&DataNode>> {
        vec![self.nodes().collect()]
    }

    fn is_calm(&self) -> bool {
        let Some(primary) = self.primary().filter(|_| !self.simulation.has_faults()) else {
            return false;
        };
        let follows =
            |(host, node): (HostId, &DataNode)| match node.node().and_then(|node| node.link()) {
                Some(link) => {
                    link.state() == LinkState::Connected
                        && self.host_at(&link.primary) == Some(primary)
                }
                None => host == primary && self.takes_writes(host),
            };
        let agrees = |watcher: &Watcher| {
            watcher.group().is_some_and(|group| {
                self.host_at(&group.primary_address()) == Some(primary)
                    && group.status() == "ok"
                    && group.failover_epoch().is_none()
                    && group.replica_count() + 1 == self.nodes().count()
                    && group.usable_sentinels() == self.watchers().count()
            })
        };
        self.nodes().enumerate().all(follows)
            && self.damaged_nodes() == 0
            && self.watchers().all(agrees)
    }

    fn trouble(&mut self, rng: &mut fastrand::Rng) {
        super::trouble(self, &self.layout.clone(), rng);
    }

    fn broken_rule(&self) -> Option<Violation> {
        let mut elections = self.simulation.ledger.leaders.iter();
        elections.find(|(_, all)| all.len() > 1).map(|(epoch, _)| Violation::TwoLeaders(*epoch))
    }
}
