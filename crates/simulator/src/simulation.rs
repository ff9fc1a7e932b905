//! Hosts, the network between them, and the faults in force.

use std::fmt::Display;
use std::time::Duration;

use topology::Moment;

use crate::clock::Clock;
use crate::{Event, Fault, HostId, Network, Socket, Stop, Weather};

/// The grain of simulated time.
pub const STEP: Duration = Duration::from_millis(5);

/// A machine, and the driver of the state machine that runs on it.
pub trait Host: Sized {
    type Message;
    /// What the hosts record for the world's checks.
    type Ledger;

    fn start(&mut self, io: &mut Io<Self>);
    /// Only what is on its disk may outlive this.
    fn stop(&mut self, io: &mut Io<Self>, how: Stop);
    fn handle(&mut self, io: &mut Io<Self>, socket: Socket, event: Event<Self::Message>);
    /// Called in every step in which the host runs, after its events.
    fn step(&mut self, io: &mut Io<Self>);
}

/// The world as one host sees it.
pub struct Io<'a, H: Host> {
    pub host: HostId,
    /// By the host's own clock.
    pub now: Moment,
    /// For the driver's timers and its disk, which no clock fault touches.
    pub true_time: Moment,
    pub network: &'a mut Network<H::Message>,
    pub rng: &'a mut fastrand::Rng,
    pub ledger: &'a mut H::Ledger,
    is_tracing: bool,
}

impl<H: Host> Io<'_, H> {
    pub fn send(&mut self, socket: Socket, message: H::Message) {
        self.network.send(self.host, socket, message);
    }

    /// For a host that runs another kind inside it.
    pub fn lend<G: Host<Message = H::Message, Ledger = H::Ledger>>(&mut self) -> Io<'_, G> {
        let Self { host, now, true_time, is_tracing, .. } = *self;
        Io {
            host,
            now,
            true_time,
            network: self.network,
            rng: self.rng,
            ledger: self.ledger,
            is_tracing,
        }
    }

    pub fn close(&mut self, socket: Socket) {
        self.network.close(self.host, socket);
    }

    /// Whether a timer of this period fires in this step. Hosts are out of phase with each other.
    pub fn is_time_for(&self, period: Duration) -> bool {
        let steps =
            u128::from(self.true_time.as_millis()) / STEP.as_millis() + self.host as u128 * 3;
        steps.is_multiple_of(period.as_millis() / STEP.as_millis())
    }

    pub fn trace(&self, what: impl Display) {
        if self.is_tracing {
            println!("{:>8} {}: {what}", self.true_time.as_millis(), self.network.ip(self.host));
        }
    }
}

pub struct Simulation<H: Host> {
    pub hosts: Vec<H>,
    pub ledger: H::Ledger,
    pub network: Network<H::Message>,
    pub rng: fastrand::Rng,
    now: Moment,
    conditions: Vec<Condition>,
    /// Each with the time at which it ends.
    faults: Vec<(Moment, Fault)>,
    is_tracing: bool,
}

#[derive(Clone, Copy, Default)]
struct Condition {
    clock: Clock,
    is_stopped: bool,
    pauses: u32,
}

impl<H: Host> Simulation<H> {
    /// Starts every host. With `is_tracing`, it prints what happens.
    pub fn new(hosts: Vec<H>, ledger: H::Ledger, mut rng: fastrand::Rng, is_tracing: bool) -> Self {
        let (count, now) = (hosts.len(), Moment::default());
        let network = Network::new(count, rng.fork());
        let conditions = vec![Condition::default(); count];
        let mut all =
            Self { hosts, ledger, network, rng, now, conditions, faults: Vec::new(), is_tracing };
        (0..count).for_each(|host| all.start(host));
        all
    }

    pub fn now(&self) -> Moment {
        self.now
    }

    pub fn has_faults(&self) -> bool {
        !self.faults.is_empty()
    }

    /// Neither stopped nor paused.
    pub fn is_running(&self, host: HostId) -> bool {
        !self.conditions[host].is_stopped && self.conditions[host].pauses == 0
    }

    pub fn with_host<R>(&mut self, host: HostId, act: impl FnOnce(&mut H, &mut Io<H>) -> R) -> R {
        let Self { network, rng, ledger, is_tracing, now, .. } = self;
        let (true_time, now) = (*now, self.conditions[host].clock.read(*now));
        let mut io = Io { host, now, true_time, network, rng, ledger, is_tracing: *is_tracing };
        act(&mut self.hosts[host], &mut io)
    }

    pub fn step(&mut self) {
        self.now = self.now + STEP;
        while let Some(at) = self.faults.iter().position(|(end, _)| *end <= self.now) {
            let (_, fault) = self.faults.remove(at);
            self.set_fault(&fault, false);
        }
        self.network.advance(self.now);
        for host in 0..self.hosts.len() {
            if self.is_running(host) {
                self.with_host(host, |host, io| {
                    while let Some((socket, event)) = io.network.receive(io.host) {
                        host.handle(io, socket, event);
                    }
                    host.step(io);
                });
            }
        }
    }

    pub fn run_for(&mut self, span: Duration) {
        self.run_until(span, |_| false);
    }

    /// Returns whether `is_done` came to hold within the limit.
    pub fn run_until(
        &mut self,
        limit: Duration,
        mut is_done: impl FnMut(&mut Self) -> bool,
    ) -> bool {
        let end = self.now + limit;
        while self.now < end {
            self.step();
            if is_done(self) {
                return true;
            }
        }
        false
    }

    /// A host that is stopped already cannot be stopped again.
    pub fn inflict(&mut self, fault: Fault, span: Duration) {
        if !matches!(fault, Fault::Stop { host, .. } if self.conditions[host].is_stopped) {
            self.set_fault(&fault, true);
            self.faults.push((self.now + span, fault));
        }
    }

    fn set_fault(&mut self, fault: &Fault, is_on: bool) {
        if self.is_tracing {
            let change = if is_on { "begins" } else { "ends" };
            println!("{:>8} ==== {change}: {fault:?}", self.now.as_millis());
        }
        match *fault {
            Fault::Stop { host, how } if is_on => self.stop(host, how),
            Fault::Stop { host, .. } => self.start(host),
            Fault::Pause(host) if is_on => self.conditions[host].pauses += 1,
            Fault::Pause(host) => self.conditions[host].pauses -= 1,
            Fault::Cut { ref from, ref to } => self.set_cuts(from, to, is_on),
            Fault::Partition(ref side) => {
                let rest =
                    Vec::from_iter((0..self.hosts.len()).filter(|host| !side.contains(host)));
                self.set_cuts(side, &rest, is_on);
                self.set_cuts(&rest, side, is_on);
            }
            Fault::Firewall(host) if is_on => self.network.raise_firewall(host),
            Fault::Firewall(host) => self.network.lower_firewall(host),
            Fault::ClockJump { host, by_ms } if is_on => self.conditions[host].clock.jump(by_ms),
            Fault::ClockJump { .. } => {}
            Fault::Weather(ref weather) if is_on => self.network.weather = weather.clone(),
            Fault::Weather(_) => self.network.weather = Weather::default(),
        }
    }

    fn set_cuts(&mut self, from: &[HostId], to: &[HostId], is_cut: bool) {
        for &from in from {
            to.iter().for_each(|to| self.network.set_cut(from, *to, is_cut));
        }
    }

    fn start(&mut self, host: HostId) {
        self.conditions[host].is_stopped = false;
        self.network.start(host);
        self.with_host(host, H::start);
    }

    fn stop(&mut self, host: HostId, how: Stop) {
        self.conditions[host].is_stopped = true;
        self.with_host(host, |host, io| host.stop(io, how));
        if how == Stop::PowerLoss { self.network.power_off(host) } else { self.network.kill(host) }
    }
}
