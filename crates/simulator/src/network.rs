//! Connections that behave as TCP's do: in order, and late or never rather than with gaps.

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;
use std::time::Duration;

use topology::Moment;

pub type HostId = usize;

const FIRST_IP: u32 = Ipv4Addr::new(10, 0, 0, 1).to_bits();
const RETRANSMISSION: Duration = Duration::from_millis(200);

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Socket(pub u64);

impl Socket {
    fn other_end(self) -> Self {
        Self(self.0 ^ 1)
    }
}

#[derive(Debug)]
pub enum Event<M> {
    Accepted {
        from: HostId,
    },
    Connected,
    Refused,
    Message(M),
    /// The peer has closed or reset the connection.
    Closed,
}

#[derive(Clone, Debug)]
pub struct Weather {
    pub delay_ms: Range<u64>,
    /// The share of packets that must be sent again.
    pub loss: f64,
}

impl Default for Weather {
    fn default() -> Self {
        Self { delay_ms: 0..3, loss: 0.0 }
    }
}

struct Packet<M> {
    due: Moment,
    from: HostId,
    to: HostId,
    event: Event<M>,
}

/// The state of a host's kernel.
struct Stack<M> {
    is_powered: bool,
    is_listening: bool,
    /// Firewalls in front of it that reset and refuse connections, both ways.
    firewalls: u32,
    /// Its open sockets, and the host at the other end of each.
    sockets: BTreeMap<Socket, HostId>,
    inbox: VecDeque<(Socket, Event<M>)>,
}

pub struct Network<M> {
    pub weather: Weather,
    now: Moment,
    rng: fastrand::Rng,
    stacks: Vec<Stack<M>>,
    /// By the socket that they go to. No queue is empty.
    in_flight: BTreeMap<Socket, VecDeque<Packet<M>>>,
    /// How many faults drop everything from one host to another.
    cuts: BTreeMap<(HostId, HostId), u32>,
    sockets_made: u64,
}

impl<M> Network<M> {
    pub fn new(hosts: usize, rng: fastrand::Rng) -> Self {
        let stack = |_| Stack {
            is_powered: true,
            is_listening: false,
            firewalls: 0,
            sockets: BTreeMap::new(),
            inbox: VecDeque::new(),
        };
        Self {
            weather: Weather::default(),
            now: Moment::default(),
            rng,
            stacks: (0..hosts).map(stack).collect(),
            in_flight: BTreeMap::new(),
            cuts: BTreeMap::new(),
            sockets_made: 0,
        }
    }

    pub fn ip(&self, host: HostId) -> IpAddr {
        Ipv4Addr::from_bits(FIRST_IP + host as u32).into()
    }

    pub fn host_at(&self, ip: IpAddr) -> Option<HostId> {
        let IpAddr::V4(ip) = ip else { return None };
        Some(ip.to_bits().checked_sub(FIRST_IP)? as usize).filter(|host| *host < self.stacks.len())
    }

    pub fn connect(&mut self, from: HostId, to: HostId) -> Socket {
        self.sockets_made += 2;
        let socket = Socket(self.sockets_made);
        self.stacks[from].sockets.insert(socket, to);
        self.transmit(from, to, socket.other_end(), Event::Accepted { from });
        socket
    }

    pub fn send(&mut self, from: HostId, socket: Socket, message: M) {
        if let Some(&to) = self.stacks[from].sockets.get(&socket) {
            self.transmit(from, to, socket.other_end(), Event::Message(message));
        }
    }

    /// Nothing more is heard of the socket. What was sent on it still arrives.
    pub fn close(&mut self, from: HostId, socket: Socket) {
        let stack = &mut self.stacks[from];
        stack.inbox.retain(|(to, _)| *to != socket);
        if let Some(to) = stack.sockets.remove(&socket) {
            self.transmit(from, to, socket.other_end(), Event::Closed);
        }
    }

    pub fn receive(&mut self, host: HostId) -> Option<(Socket, Event<M>)> {
        self.stacks[host].inbox.pop_front()
    }

    fn transmit(&mut self, from: HostId, to: HostId, socket: Socket, event: Event<M>) {
        let mut due = self.now + Duration::from_millis(self.rng.u64(self.weather.delay_ms.clone()));
        while self.rng.f64() < self.weather.loss {
            due = due + RETRANSMISSION;
        }
        self.in_flight.entry(socket).or_default().push_back(Packet { due, from, to, event });
    }

    pub(crate) fn advance(&mut self, now: Moment) {
        self.now = now;
        let mut arrivals = Vec::new();
        self.in_flight.retain(|socket, queue| {
            while let Some(packet) = queue.front_mut().filter(|packet| packet.due <= now) {
                if self.cuts.contains_key(&(packet.from, packet.to))
                    || !self.stacks[packet.to].is_powered
                {
                    packet.due = now + RETRANSMISSION;
                } else {
                    arrivals.extend(queue.pop_front().map(|packet| (*socket, packet)));
                }
            }
            !queue.is_empty()
        });
        arrivals.into_iter().for_each(|(socket, packet)| self.arrive(socket, packet));
    }

    fn arrive(&mut self, socket: Socket, Packet { from, to, event, .. }: Packet<M>) {
        let is_blocked = self.stacks[from].firewalls + self.stacks[to].firewalls > 0;
        let stack = &mut self.stacks[to];
        let is_open = stack.sockets.contains_key(&socket);
        let answer = match event {
            Event::Accepted { .. } if is_blocked || !stack.is_listening => Some(Event::Refused),
            Event::Accepted { .. } => {
                stack.sockets.insert(socket, from);
                stack.inbox.push_back((socket, event));
                Some(Event::Connected)
            }
            Event::Refused | Event::Closed => {
                stack.inbox.extend(stack.sockets.remove(&socket).map(|_| (socket, event)));
                None
            }
            Event::Connected | Event::Message(_) if is_open => {
                stack.inbox.push_back((socket, event));
                None
            }
            Event::Connected | Event::Message(_) => Some(Event::Closed),
        };
        if let Some(answer) = answer {
            self.transmit(to, from, socket.other_end(), answer);
        }
    }

    pub(crate) fn start(&mut self, host: HostId) {
        (self.stacks[host].is_powered, self.stacks[host].is_listening) = (true, true);
    }

    /// The kernel closes a dead process's sockets.
    pub(crate) fn kill(&mut self, host: HostId) {
        self.stacks[host].is_listening = false;
        for socket in Vec::from_iter(self.stacks[host].sockets.keys().copied()) {
            self.close(host, socket);
        }
        self.stacks[host].inbox.clear();
    }

    /// The peers are told nothing.
    pub(crate) fn power_off(&mut self, host: HostId) {
        self.kill(host);
        self.stacks[host].is_powered = false;
        self.in_flight.retain(|_, queue| queue[0].from != host);
    }

    pub(crate) fn set_cut(&mut self, from: HostId, to: HostId, is_cut: bool) {
        let count = self.cuts.remove(&(from, to)).unwrap_or(0);
        let count = if is_cut { count + 1 } else { count - 1 };
        self.cuts.extend((count > 0).then_some(((from, to), count)));
    }

    pub(crate) fn raise_firewall(&mut self, host: HostId) {
        self.stacks[host].firewalls += 1;
        for (socket, peer) in self.stacks[host].sockets.clone() {
            self.transmit(host, peer, socket.other_end(), Event::Closed);
            self.transmit(peer, host, socket, Event::Closed);
        }
    }

    pub(crate) fn lower_firewall(&mut self, host: HostId) {
        self.stacks[host].firewalls -= 1;
    }
}
