//! An atomic move of slots under writes and faults.
//!
//! The move's own state machines are the real ones. The bus is reduced to its rule that the claim
//! with the greatest epoch wins, and the rest of the cluster to one witness, which passes claims on
//! and declares a silent target failed.

mod node;

use std::fmt;
use std::time::Duration;

use self::node::{Node, SOURCE, TARGET};
use crate::{Fault, HostId, STEP, Simulation, Stop};

const HOSTS: usize = 3;
/// Enough for the target to give up on a silent source.
const RECOVERY: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Violation {
    /// A node served the slots without every write that had been acknowledged.
    ServedWithoutAllData(HostId),
    /// With all faults over, the nodes do not agree on an owner that serves.
    NoOwner,
    KeysLeftBehind(HostId),
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ServedWithoutAllData(host) => {
                write!(f, "host {host} served the slots, and lacked a write")
            }
            Self::NoOwner => f.write_str("the slots did not come to have one owner"),
            Self::KeysLeftBehind(host) => {
                write!(f, "host {host} kept keys of slots that are not its own")
            }
        }
    }
}

/// A bug put into the simulated drivers, to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// The source takes a lost answer for a refusal.
    ThawInDoubt,
    /// The source does not save its promise.
    ForgetPromise,
    /// The target calls safe what is only in its memory.
    SkipSync,
}

#[derive(Default)]
pub struct Ledger {
    sabotage: Option<Sabotage>,
    /// Writes are numbered from zero.
    acknowledged: Vec<u64>,
    last_writer: Option<HostId>,
    /// Some other node has heard the target's claim, so clients can be sent there.
    is_target_known: bool,
    violation: Option<Violation>,
}

pub struct Move(Simulation<Node>);

impl Move {
    pub fn start(seed: u64, sabotage: Option<Sabotage>, is_tracing: bool) -> Self {
        let (hosts, ledger) =
            ((0..HOSTS).map(Node::new).collect(), Ledger { sabotage, ..Ledger::default() });
        let mut simulation =
            Simulation::new(hosts, ledger, fastrand::Rng::with_seed(seed), is_tracing);
        simulation.run_until(RECOVERY, |all| all.hosts.iter().all(Node::is_up));
        simulation.with_host(SOURCE, Node::begin_export);
        Self(simulation)
    }

    /// Returns whether the source is still at it.
    pub fn step(&mut self) -> bool {
        self.0.step();
        self.0.hosts[SOURCE].is_exporting()
    }

    pub fn crash_source(&mut self, how: Stop, span: Duration) {
        self.0.inflict(Fault::Stop { host: SOURCE, how }, span);
    }

    pub fn crash_target(&mut self, how: Stop, span: Duration) {
        self.0.inflict(Fault::Stop { host: TARGET, how }, span);
    }

    pub fn pause_target(&mut self, span: Duration) {
        self.0.inflict(Fault::Pause(TARGET), span);
    }

    /// Cuts the two off from each other, but not from the rest.
    pub fn sever(&mut self, span: Duration) {
        self.0.inflict(Fault::Cut { from: vec![SOURCE], to: vec![TARGET] }, span);
        self.0.inflict(Fault::Cut { from: vec![TARGET], to: vec![SOURCE] }, span);
    }

    /// Whether the source serves the slots within this time.
    pub fn source_serves_within(&mut self, limit: Duration) -> bool {
        self.0.ledger.last_writer = None;
        self.0.run_until(limit, |all| all.ledger.last_writer == Some(SOURCE))
    }

    /// Lets the faults end, and checks the outcome. Returns whether the slots have moved.
    pub fn settle(mut self) -> Result<bool, Violation> {
        let all = &mut self.0;
        all.run_until(Duration::MAX, |all| !all.has_faults());
        let is_settled = all.run_until(RECOVERY, |all| {
            let writer = all.ledger.last_writer.take();
            all.hosts.iter().all(|node| node.is_idle() && Some(node.owner()) == writer)
        });
        let owner = all.hosts[SOURCE].owner();
        let hoarder = (0..HOSTS).find(|&host| host != owner && all.hosts[host].has_keys());
        let violation = all.ledger.violation.take().or((!is_settled).then_some(Violation::NoOwner));
        violation.or(hoarder.map(Violation::KeysLeftBehind)).map_or(Ok(owner == TARGET), Err)
    }
}

/// Troubles a move with a few faults, one after another, that the seed picks.
pub fn run(seed: u64, sabotage: Option<Sabotage>, is_tracing: bool) -> Result<bool, Violation> {
    let mut world = Move::start(seed, sabotage, is_tracing);
    let (all, mut rng) = (&mut world.0, fastrand::Rng::with_seed(!seed));
    for _ in 0..rng.u8(1..4) {
        all.run_for(STEP * rng.u32(..60));
        let victim = rng.usize(..HOSTS);
        let fault = match Fault::random(&mut rng, victim, HOSTS) {
            // Without replicas, nothing survives that.
            Fault::Stop { host, how: Stop::DiskLoss } => Fault::Stop { host, how: Stop::PowerLoss },
            fault => fault,
        };
        let longest = [100, 1000, 8000][rng.usize(..3)];
        all.inflict(fault, Duration::from_millis(rng.u64(10..longest)));
        all.run_until(Duration::MAX, |all| !all.has_faults());
    }
    world.settle()
}
