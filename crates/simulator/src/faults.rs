//! What can go wrong.

use crate::{HostId, Weather};

#[derive(Clone, Debug)]
pub enum Fault {
    /// The host starts again when the fault ends.
    Stop {
        host: HostId,
        how: Stop,
    },
    /// As by SIGSTOP: the kernel goes on accepting connections and bytes.
    Pause(HostId),
    /// Nothing passes from any host in `from` to any in `to`. The other way is untouched.
    Cut {
        from: Vec<HostId>,
        to: Vec<HostId>,
    },
    /// Nothing passes either way between these hosts and the rest.
    Partition(Vec<HostId>),
    /// Resets the host's connections, and refuses new ones, though it runs on.
    Firewall(HostId),
    /// Lasts for ever.
    ClockJump {
        host: HostId,
        by_ms: i64,
    },
    Weather(Weather),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Shutdown,
    Kill,
    PowerLoss,
    /// It is killed, and comes back with nothing but its first configuration.
    DiskLoss,
}

impl Fault {
    /// Any fault, with `victim` at its centre.
    pub fn random(rng: &mut fastrand::Rng, victim: HostId, hosts: usize) -> Self {
        let kind = rng.u8(..14);
        let others = Vec::from_iter((0..hosts).filter(|host| *host != victim));
        let some = Vec::from_iter(others.iter().copied().filter(|_| rng.bool()));
        let stop = |how| Self::Stop { host: victim, how };
        match kind {
            0 | 1 => stop(Stop::Kill),
            2 => stop(Stop::PowerLoss),
            3 => stop(Stop::DiskLoss),
            4 => stop(Stop::Shutdown),
            5 | 6 => Self::Pause(victim),
            7 => Self::Cut { from: vec![victim], to: some },
            8 => Self::Cut { from: some, to: vec![victim] },
            9 => Self::Partition(vec![victim]),
            10 => Self::Partition([some, vec![victim]].concat()),
            11 => Self::Firewall(victim),
            12 => Self::ClockJump { host: victim, by_ms: rng.i64(-60_000..60_000) },
            _ => Self::Weather(Weather { delay_ms: 0..rng.u64(5..400), loss: rng.f64() * 0.4 }),
        }
    }
}
