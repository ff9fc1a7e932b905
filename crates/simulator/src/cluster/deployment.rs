//! The hosts of one simulated cluster, and what can be said of them together.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use topology::cluster::{Cluster, Contact, Flags, Member, NodeId, SLOT_COUNT, Settings};
use topology::replication::{self, LinkState};

use super::node::Node;
use crate::sentinel::data::DataNode;
use crate::sentinel::{self, DATA_PORT, Message};
use crate::{HostId, Ledger, Network, Sabotage, Simulation, Violation, World};

const BUS_PORT: u16 = 16379;

/// The hosts come shard by shard, each shard's first primary first.
#[derive(Clone, Debug)]
pub struct Layout {
    pub shards: usize,
    /// In each shard.
    pub replicas: usize,
    pub min_replicas_to_ack: u32,
    pub node_timeout: Duration,
    pub saves_data: bool,
    pub migrates_replicas: bool,
}

impl Layout {
    /// With the default options, and no data on disk.
    pub fn plain(shards: usize, replicas: usize) -> Self {
        let node_timeout = Settings::default().node_timeout;
        Self {
            shards,
            replicas,
            min_replicas_to_ack: 0,
            node_timeout,
            saves_data: false,
            migrates_replicas: false,
        }
    }

    pub fn random(rng: &mut fastrand::Rng) -> Self {
        let (shards, replicas) = ([1, 3, 3, 3, 4][rng.usize(..5)], rng.usize(1..=2));
        Self {
            min_replicas_to_ack: rng.u32(..=replicas as u32),
            node_timeout: Duration::from_millis(rng.u64(500..4000)),
            saves_data: rng.bool(),
            ..Self::plain(shards, replicas)
        }
    }

    pub fn hosts(&self) -> usize {
        self.shards * (self.replicas + 1)
    }

    pub fn hosts_of(&self, shard: usize) -> Range<HostId> {
        shard * (self.replicas + 1)..(shard + 1) * (self.replicas + 1)
    }

    pub fn shard_of(&self, host: HostId) -> usize {
        host / (self.replicas + 1)
    }

    fn first_slot(&self, shard: usize) -> u16 {
        (shard * SLOT_COUNT / self.shards) as u16
    }
}

pub struct Deployment {
    pub simulation: Simulation<Node>,
    pub layout: Layout,
    ids: Vec<NodeId>,
}

impl Deployment {
    /// Each node knows only its own primary, and has just been told to meet the first host.
    pub fn introduce(
        layout: &Layout,
        mut rng: fastrand::Rng,
        sabotage: Option<Sabotage>,
        is_tracing: bool,
    ) -> Self {
        let ids = Vec::from_iter((0..layout.hosts()).map(|_| NodeId::random(&mut rng)));
        let shard_ids = Vec::from_iter((0..layout.shards).map(|_| NodeId::random(&mut rng)));
        let network = Network::<Message>::new(1, rng.fork());
        let line = |host: HostId, myself: &str| {
            let shard = layout.shard_of(host);
            let start = format!(
                "{} {}:{DATA_PORT}@{BUS_PORT},,shard-id={} {myself}",
                ids[host],
                network.ip(host),
                shard_ids[shard]
            );
            let (first, last) = (layout.first_slot(shard), layout.first_slot(shard + 1) - 1);
            match layout.hosts_of(shard).start {
                primary if primary == host => {
                    format!("{start}master - 0 0 {} connected {first}-{last}\n", shard + 1)
                }
                primary => format!("{start}slave {} 0 0 0 connected\n", ids[primary]),
            }
        };
        let data_layout = sentinel::Layout {
            saves_data: layout.saves_data,
            has_config_file: false,
            ..sentinel::Layout::random(&mut rng)
        };
        let node = |host: HostId| {
            let primary = layout.hosts_of(layout.shard_of(host)).start;
            let file = line(host, "myself,")
                + &if primary == host { String::new() } else { line(primary, "") };
            let settings = Settings {
                contact: Contact {
                    ip: network.ip(host).to_string(),
                    port: DATA_PORT,
                    bus_port: BUS_PORT,
                    ..Contact::default()
                },
                node_timeout: layout.node_timeout,
                allows_replica_migration: layout.migrates_replicas,
                ..Settings::default()
            };
            let data = replication::Settings {
                min_replicas_to_ack: layout.min_replicas_to_ack,
                ..Default::default()
            };
            let mut data = DataNode::new(&data_layout, data, None);
            data.is_alone = layout.replicas == 0;
            Node::new(data, settings, file)
        };
        let hosts = (0..layout.hosts()).map(node).collect();
        let ledger = Ledger { sabotage, ..Ledger::default() };
        let mut world = Self {
            simulation: Simulation::new(hosts, ledger, rng, is_tracing),
            layout: layout.clone(),
            ids,
        };
        for host in 1..layout.hosts() {
            world.command(host, |cluster| cluster.meet(network.ip(0), DATA_PORT, BUS_PORT, false));
        }
        world
    }

    /// Returns once the cluster has formed, with clients writing.
    pub fn start(
        layout: &Layout,
        rng: fastrand::Rng,
        sabotage: Option<Sabotage>,
        is_tracing: bool,
    ) -> Result<Self, Violation> {
        let mut world = Self::introduce(layout, rng, sabotage, is_tracing);
        world.simulation.ledger.is_writing = true;
        world.await_calm(Duration::from_secs(30))?;
        // What the nodes have learnt reaches their disks.
        world.simulation.run_for(Duration::from_secs(6));
        Ok(world)
    }

    /// Nothing if the host is not running.
    pub fn command<R>(&mut self, host: HostId, input: impl FnOnce(&mut Cluster) -> R) -> Option<R> {
        self.simulation
            .is_running(host)
            .then(|| self.simulation.with_host(host, |node, io| node.command(io, input)))?
    }

    pub fn id(&self, host: HostId) -> NodeId {
        self.ids[host]
    }

    fn clusters(&self) -> impl Iterator<Item = &Cluster> {
        self.simulation.hosts.iter().filter_map(Node::cluster)
    }

    /// The host that claims a shard's slots under the greatest epoch.
    pub fn primary(&self, shard: usize) -> Option<HostId> {
        let claim = |host: HostId| {
            let myself = self.simulation.hosts[host].cluster()?.myself();
            myself.is_voter().then_some((myself.config_epoch, host))
        };
        self.layout.hosts_of(shard).filter_map(claim).max().map(|(_, host)| host)
    }

    pub fn takes_writes(&self, host: HostId) -> bool {
        self.simulation.hosts[host].takes_writes()
    }

    pub fn acknowledged_writes(&self) -> usize {
        self.simulation.ledger.acknowledged.len()
    }

    /// Those that are stopped, or have yet to get back what they lost.
    pub fn damaged_nodes(&self, shard: usize) -> usize {
        self.layout
            .hosts_of(shard)
            .filter(|host| !self.simulation.hosts[*host].data.is_whole())
            .count()
    }

    /// Every running node says that the cluster is up, and that this host owns the shard's slots.
    pub fn all_route_to(&self, shard: usize, host: HostId) -> bool {
        let slot = self.layout.first_slot(shard);
        self.clusters().all(|cluster| {
            cluster.is_up() && cluster.owner(slot).is_some_and(|owner| owner.id == self.ids[host])
        })
    }

    /// Every node knows every other as healthy, in the role and the shard that it gives itself.
    pub fn views_agree(&self) -> bool {
        self.disagreement().is_none()
    }

    /// The first way in which they do not.
    pub fn disagreement(&self) -> Option<String> {
        let agrees = |seen: &Member, truth: &Member| {
            (seen.primary, seen.shard, seen.slot_count())
                == (truth.primary, truth.shard, truth.slot_count())
                && (truth.primary.is_some() || seen.config_epoch == truth.config_epoch)
                && !seen.is(Flags::SUSPECTED | Flags::FAILED)
        };
        let is_whole = |view: &Cluster| view.is_up() && view.members().len() == self.ids.len();
        if let Some(view) = self.clusters().find(|view| !is_whole(view)) {
            let (id, count) = (view.myself().id, view.members().len());
            return Some(format!("{id} knows {count} nodes; is it up? {}", view.is_up()));
        }
        self.clusters().find_map(|view| {
            let mut pairs = self.clusters().map(|other| (view.member(other.myself().id), other));
            let (seen, other) = pairs
                .find(|(seen, other)| !seen.is_some_and(|seen| agrees(seen, other.myself())))?;
            Some(format!("{} sees {seen:?} for {:?}", view.myself().id, other.myself()))
        })
    }

    pub(crate) fn print_views(&self) {
        for node in &self.simulation.hosts {
            let standing = node.data.node().map(|node| node.standing());
            println!(
                "{standing:?}\n{}",
                node.cluster().map(Cluster::file_text).unwrap_or_default()
            );
        }
    }
}

impl World for Deployment {
    type Host = Node;
    /// Enough for the restart guard to lapse, and for a few elections to fail.
    const RECOVERY: Duration = Duration::from_secs(120);
    const RESPITES_MS: [u64; 4] = [60, 300, 3000, 10_000];

    fn simulation(&mut self) -> &mut Simulation<Node> {
        &mut self.simulation
    }

    fn shards(&self) -> Vec<Vec<&DataNode>> {
        let shards = self.simulation.hosts.chunks(self.layout.replicas + 1);
        shards.map(|shard| shard.iter().map(|node| &node.data).collect()).collect()
    }

    /// No fault is in force, views agree, and each shard's replicas follow its one primary.
    fn is_calm(&self) -> bool {
        let is_served = |shard| {
            let Some(primary) = self.primary(shard) else { return false };
            let follows = |host: HostId| {
                let link = self.simulation.hosts[host].data.node().and_then(|node| node.link());
                link.is_some_and(|link| {
                    link.state() == LinkState::Connected
                        && link.primary.host == self.simulation.network.ip(primary).to_string()
                })
            };
            self.layout
                .hosts_of(shard)
                .all(|host| if host == primary { self.takes_writes(host) } else { follows(host) })
                && self.all_route_to(shard, primary)
                && self.damaged_nodes(shard) == 0
        };
        !self.simulation.has_faults()
            && !self.clusters().any(Cluster::is_candidate)
            && self.views_agree()
            && (0..self.layout.shards).all(is_served)
    }

    fn trouble(&mut self, rng: &mut fastrand::Rng) {
        // Half of all faults fall on one shard, so that they meet.
        let shard = if rng.bool() { 0 } else { rng.usize(..self.layout.shards) };
        self.trouble_shard(shard, rng);
    }

    fn broken_rule(&self) -> Option<Violation> {
        let mut seen = BTreeSet::new();
        let mut reigns = self.simulation.hosts.iter().flat_map(|node| &node.reigns);
        let &(slot, epoch) = reigns.find(|reign| !seen.insert(**reign))?;
        Some(Violation::TwoOwners { slot, epoch })
    }
}
