//! Every decision that a data node makes about replication, in either role.
//!
//! A driver calls [`Node::observe`] with the time and the stream's offset, then one input. It then
//! performs [`Node::take_actions`], serves clients as [`Node::service`] says, and writes
//! [`Node::unsaved`] to disk. No write may be running during an input that can change the role or
//! start the backlog: [`Node::follow`], [`Node::promote`], [`Node::obey`], [`Node::configure`],
//! [`Node::hear_claim`], [`Node::attach`], [`Node::begin_failover`] and [`Node::snapshot_loaded`].

mod failover;
mod fencing;
mod guard;
mod handshake;
mod history;
mod link;
mod replicas;

use std::collections::BTreeMap;
use std::time::Duration;

use failover::Failover;
pub use failover::{FailoverError, FailoverRequest};
pub use fencing::Stale;
pub use guard::Record;
use guard::Watch;
pub use handshake::{Claim, Framing, Offer, Request};
pub use history::{History, ReplId, Restored};
pub use link::{Link, LinkEnd, LinkId, LinkState, Step};
pub use replicas::{Psync, Refusal, Replica, ReplicaId, ReplicaState, Resync};

use crate::protocol::{Epoch, Fence, Standing};
use crate::{Address, Moment};

/// The options that bear on decisions. The defaults are Redis's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub timeout: Duration,
    pub ping_period: Duration,
    /// How long a primary without replicas keeps its backlog. Zero is for ever.
    pub backlog_ttl: Duration,
    pub min_replicas_to_write: u32,
    pub min_replicas_max_lag: Duration,
    pub min_replicas_to_ack: u32,
    pub priority: u32,
    pub announced_port: u16,
    pub announced_host: Option<String>,
    pub user: Option<String>,
    pub password: Option<Vec<u8>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(60),
            ping_period: Duration::from_secs(10),
            backlog_ttl: Duration::from_secs(3600),
            min_replicas_to_write: 0,
            min_replicas_max_lag: Duration::from_secs(10),
            min_replicas_to_ack: 0,
            priority: 100,
            announced_port: 6379,
            announced_host: None,
            user: None,
            password: None,
        }
    }
}

/// What a process knows once it has loaded its files.
#[derive(Clone, Debug, Default)]
pub struct Boot {
    pub now: Moment,
    pub seed: u64,
    /// The `replicaof` option.
    pub primary: Option<Address>,
    pub record: Record,
    pub restored: Option<Restored>,
    /// The data is from an AOF, of which no power cut can have taken an answered write.
    pub has_whole_journal: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Answered by [`Node::connected`] or [`Node::link_ended`].
    Dial { link: LinkId, primary: Address },
    /// Close the link, and apply nothing more that came over it.
    HangUp(LinkId),
    /// Close a replica's connection. The node has forgotten it.
    Drop(ReplicaId),
    /// Append a PING to the stream.
    Ping,
    /// Something that an operator should be able to read in the log.
    Report(String),
}

/// How clients are to be served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Service {
    pub is_replica: bool,
    /// A replica whose link is not up.
    pub is_stale: bool,
    /// PING and data commands get [`RESTARTED`](crate::protocol::RESTARTED).
    pub is_guarded: bool,
    pub writes: Writes,
    /// The stream must be recorded, and its last part kept.
    pub keeps_backlog: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    Allowed,
    /// They wait, since this node may be about to stop being the primary.
    Held,
    /// A replica, or a fenced primary.
    ReadOnly,
    /// `min-replicas-to-write` is not met.
    TooFewReplicas,
}

pub struct Node {
    settings: Settings,
    rng: fastrand::Rng,
    /// The driver's clock as it was last seen, and a time made of its forward steps alone.
    clock: Moment,
    now: Moment,
    /// How many bytes of the stream the data reflects.
    offset: u64,
    history: History,
    /// Without a backlog, writes are not counted, so the history names no particular data.
    keeps_backlog: bool,
    epoch: Epoch,
    elected_in: Epoch,
    is_complete: bool,
    fence: Fence,
    /// This very process accepted the fence.
    is_fence_fresh: bool,
    /// Present on a replica.
    link: Option<Link>,
    links_made: u64,
    replicas: BTreeMap<ReplicaId, Replica>,
    acknowledged: u64,
    pinged_at: Moment,
    had_replicas_at: Moment,
    failover: Option<Failover>,
    watch: Watch,
    saved: Record,
    actions: Vec<Action>,
}

impl Node {
    pub fn start(settings: Settings, boot: Boot) -> Self {
        let Boot { now, seed, primary, record, restored, has_whole_journal } = boot;
        let mut rng = fastrand::Rng::with_seed(seed);
        let id = restored.map_or_else(|| ReplId::random(&mut rng), |restored| restored.id);
        let mut node = Self {
            settings,
            rng,
            clock: now,
            now,
            offset: restored.map_or(0, |restored| restored.offset),
            history: History::new(id),
            keeps_backlog: restored.is_some(),
            epoch: restored.map_or(0, |restored| restored.epoch),
            elected_in: record.elected_in,
            is_complete: false,
            fence: record.fence.clone(),
            is_fence_fresh: false,
            link: None,
            links_made: 0,
            replicas: BTreeMap::new(),
            acknowledged: 0,
            pinged_at: now,
            had_replicas_at: now,
            failover: None,
            watch: Watch::new(now, &record),
            saved: record,
            actions: Vec::new(),
        };
        match primary {
            Some(primary) => node.link = Some(Link::new(primary, now, restored.is_some())),
            None => {
                node.fork_history();
                node.start_as_primary(has_whole_journal);
            }
        }
        node.tick();
        node
    }

    /// Tells the time, and how far the stream has been written or applied.
    pub fn observe(&mut self, now: Moment, offset: u64) {
        self.now = self.now + now.since(self.clock);
        (self.clock, self.offset) = (now, offset);
        self.note_catching_up();
    }

    /// To be called at least every 100 ms.
    pub fn tick(&mut self) {
        self.tick_failover();
        self.tick_link();
        self.tick_replicas();
        self.tick_watch();
    }

    pub fn configure(&mut self, settings: Settings) {
        self.settings = settings;
        if self.link.is_none() && self.settings.min_replicas_to_ack > 0 {
            self.start_backlog();
        }
        self.review_acknowledged();
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    /// `REPLICAOF host port`. Returns false if that is its primary already.
    pub fn follow(&mut self, primary: Address) -> bool {
        self.fence = Fence::default();
        let is_new = self.link.as_ref().is_none_or(|link| !link.leads_to(&primary));
        match &mut self.link {
            Some(link) if !is_new => link.is_protected = false,
            _ => self.become_replica(primary),
        }
        self.tick_link();
        is_new
    }

    /// `REPLICAOF NO ONE`. On a primary it lifts the guard and the fence.
    pub fn promote(&mut self) {
        self.fence.leader.clear();
        self.become_primary(self.epoch.max(self.fence.epoch));
    }

    fn become_replica(&mut self, primary: Address) {
        self.report(format!("Now a replica of {primary}"));
        self.hang_up();
        if self.link.is_none() {
            self.drop_replicas();
        }
        self.failover = None;
        self.watch.stand_down();
        self.link = Some(Link::new(primary, self.now, false));
    }

    fn become_primary(&mut self, epoch: Epoch) {
        self.hang_up();
        if self.link.take().is_some() {
            self.report(format!("Now a primary, from offset {}", self.offset));
            self.fork_history();
            (self.acknowledged, self.had_replicas_at, self.failover) = (0, self.now, None);
        } else if epoch != self.epoch {
            // They learn of the epoch by connecting again.
            self.drop_replicas();
        }
        (self.epoch, self.is_complete) = (epoch, true);
        self.watch.stand_down();
        if self.settings.min_replicas_to_ack > 0 {
            self.start_backlog();
        }
    }

    /// Goes on under a new ID, since another node may go on under the old one.
    fn fork_history(&mut self) {
        let id = ReplId::random(&mut self.rng);
        match self.keeps_backlog {
            true => self.history.rename(id, self.offset),
            false => self.history = History::new(id),
        }
        self.drop_replicas();
    }

    fn start_backlog(&mut self) {
        if !self.keeps_backlog {
            self.fork_history();
            (self.keeps_backlog, self.had_replicas_at) = (true, self.now);
        }
    }

    fn report(&mut self, text: impl Into<String>) {
        self.actions.push(Action::Report(text.into()));
    }

    pub fn service(&self) -> Service {
        let wanted = self.settings.min_replicas_to_write as usize;
        let writes = if self.failover.is_some() || self.watch.holds_writes() {
            Writes::Held
        } else if self.link.is_some() || self.is_fenced() {
            Writes::ReadOnly
        } else if self.good_replicas().is_some_and(|good| good < wanted) {
            Writes::TooFewReplicas
        } else {
            Writes::Allowed
        };
        Service {
            is_replica: self.link.is_some(),
            is_stale: self.link.as_ref().is_some_and(|link| link.state() != LinkState::Connected),
            is_guarded: self.watch.is_guarded(),
            writes,
            keeps_backlog: self.keeps_backlog,
        }
    }

    pub fn standing(&self) -> Standing {
        Standing {
            min_replicas_to_ack: self.settings.min_replicas_to_ack,
            history_epoch: self.epoch,
            history_complete: self.is_complete,
            fence: self.fence.clone(),
            restart_guard: self.watch.is_guarded(),
            master_link_refused: self.link.as_ref().is_some_and(Link::is_refused),
        }
    }

    /// What to store with a snapshot of the data as it is now.
    pub fn restorable(&self) -> Option<Restored> {
        let restored = Restored { id: self.history.id, offset: self.offset, epoch: self.epoch };
        self.keeps_backlog.then_some(restored)
    }

    /// The clock of the moments in [`Link`] and [`Replica`].
    pub fn now(&self) -> Moment {
        self.now
    }

    pub fn min_replicas_to_ack(&self) -> u32 {
        self.settings.min_replicas_to_ack
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// Nothing on a primary.
    pub fn link(&self) -> Option<&Link> {
        self.link.as_ref()
    }
}
