//! HOTKEYS: finds the keys that cost the most time or traffic. Commands come here only while
//! [`Gates::HOT_KEYS`] or [`Gates::KEY_SAMPLE`] is set. For HOTKEYS, each worker counts on its own.

mod handlers;
mod ranking;
mod sample;

use std::sync::Arc;
use std::time::Duration;

use commands::{CommandError, Outcome};
pub use handlers::{HANDLERS, info};
use nix::sys::resource::UsageWho;
use parking_lot::Mutex;
use smallvec::SmallVec;
use topology::cluster::SlotSet;

use self::ranking::Ranking;
use crate::dispatch::{Call, Context, Route};
use crate::observe::system;
use crate::shared::{Gates, Shared};

/// The session that is running, or else the last one.
pub struct HotKeys {
    session: Mutex<Option<Session>>,
    /// One for each worker.
    desks: Box<[Desk]>,
    bursts: Mutex<sample::Bursts>,
}

#[derive(Default)]
#[repr(align(128))]
struct Desk(Mutex<Tally>);

/// What HOTKEYS START asked for.
struct Plan {
    ranks_time: bool,
    ranks_traffic: bool,
    count: usize,
    duration_ms: Option<i64>,
    /// One command in this many is ranked.
    sample_ratio: u32,
    slots: Option<SlotSet>,
}

struct Session {
    plan: Arc<Plan>,
    start: Reading,
    end: Option<Reading>,
}

/// The server's running totals at one moment.
#[derive(Clone, Copy)]
struct Reading {
    unix_ms: i64,
    /// In the kernel, and outside it.
    cpu: [Duration; 2],
}

/// What one worker has counted.
#[derive(Default)]
struct Tally {
    /// Nothing unless a session is running.
    plan: Option<Arc<Plan>>,
    all: Cost,
    in_slots: Cost,
    sampled: Cost,
    by_ticks: Ranking,
    by_bytes: Ranking,
    /// What the counting itself took.
    own_ticks: u64,
}

#[derive(Clone, Copy, Default)]
struct Cost {
    ticks: u64,
    bytes: u64,
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.ticks += other.ticks;
        self.bytes += other.bytes;
    }
}

impl HotKeys {
    pub fn new(workers: usize) -> Self {
        let desks = (0..workers).map(|_| Desk::default()).collect();
        Self { session: Mutex::default(), desks, bursts: Mutex::default() }
    }

    fn clear(&self, plan: Option<&Arc<Plan>>) {
        for desk in &self.desks {
            *desk.0.lock() = Tally { plan: plan.cloned(), ..Tally::default() };
        }
    }
}

impl Session {
    fn is_running(&self) -> bool {
        self.end.is_none()
    }
}

impl Reading {
    fn take(unix_ms: i64) -> Self {
        Self { unix_ms, cpu: system::cpu_times(UsageWho::RUSAGE_SELF).unwrap_or_default() }
    }
}

impl Shared {
    /// Ends a session whose DURATION is over.
    pub fn stop_hot_keys_by(&self, now: i64) {
        self.stop_hot_keys_if(now, |Session { plan, start, .. }| {
            plan.duration_ms.is_some_and(|duration| now - start.unix_ms >= duration)
        });
    }

    /// Says whether a session was running and has now ended.
    fn stop_hot_keys_if(&self, now: i64, is_due: impl FnOnce(&Session) -> bool) -> bool {
        let mut session = self.hot_keys.session.lock();
        let Some(session) = session.as_mut().filter(|it| it.is_running() && is_due(it)) else {
            return false;
        };
        self.set_gates(Gates::HOT_KEYS, false);
        self.hot_keys.desks.iter().for_each(|desk| desk.0.lock().plan = None);
        session.end = Some(Reading::take(now));
        true
    }
}

impl Call<'_> {
    /// Shares a command's cost evenly among its keys. A script's falls to the keys it declared.
    #[cold]
    pub fn count_hot_keys(
        &self,
        route: &Route,
        args: &[&[u8]],
        outcome: &Outcome,
        started: u64,
        reply_bytes: usize,
    ) {
        let reply_bytes = match outcome {
            _ if self.context == Context::Script => return,
            Ok(_) => reply_bytes,
            Err(CommandError::Refused(message)) => message.len() + "-\r\n".len(),
            Err(CommandError::Blocked(_) | CommandError::Retry) => return,
        };
        let (shared, ended) = (self.shared(), self.shared().ticker.now());
        if self.shared().gates().contains(Gates::KEY_SAMPLE) {
            shared.add_to_burst(route, args);
        }
        let Some(desk) = shared.hot_keys.desks.get(self.worker.index) else { return };
        let tally = &mut *desk.0.lock();
        let Some(plan) = &tally.plan else { return };
        let bytes = (request_bytes(args) + reply_bytes) as u64;
        let cost = Cost { ticks: ended.saturating_sub(started), bytes };
        // An EXEC's own cost covers that of its commands.
        if self.context == Context::Alone {
            tally.all += cost;
        }

        let mut keys = SmallVec::<[&[u8]; 8]>::new();
        route.keys(args, |key| keys.push(key));
        let Some(first) = keys.first() else { return };
        if plan.slots.as_ref().is_some_and(|slots| !slots.contains(spec::slot(first))) {
            return;
        }
        tally.in_slots += cost;
        if self.worker.db.rng().u32(..plan.sample_ratio) == 0 {
            tally.sampled += cost;
            for key in &keys {
                if plan.ranks_time {
                    tally.by_ticks.add(key, cost.ticks / keys.len() as u64);
                }
                if plan.ranks_traffic {
                    tally.by_bytes.add(key, cost.bytes / keys.len() as u64);
                }
            }
        }
        tally.own_ticks += shared.ticker.now().saturating_sub(ended);
    }
}

/// The size of a request as an array of bulk strings.
pub fn request_bytes(args: &[&[u8]]) -> usize {
    let header = |len: usize| "$0\r\n".len() + len.checked_ilog10().unwrap_or(0) as usize;
    header(args.len()) + args.iter().map(|arg| header(arg.len()) + arg.len() + 2).sum::<usize>()
}
