//! The Cluster bus: who is in the cluster, who is alive, and who owns each slot.
//!
//! A driver calls [`Cluster::observe`], then any inputs, then [`Cluster::tick`]. It writes
//! [`Cluster::file_text`] to disk while [`Cluster::unsaved`] says so, and performs
//! [`Cluster::take_actions`], which holds everything back until the promises in it are saved. With
//! no command running, it performs [`Cluster::take_duties`] and publishes [`Cluster::routing`].
//!
//! A slot belongs to whichever primary claims it under the greatest config epoch. A replica gets a
//! new epoch by the votes of most primaries; the target of a slot's move simply takes one.

mod admin;
mod claims;
mod codec;
mod duties;
mod election;
mod failure;
mod file;
mod gossip;
mod handover;
mod id;
mod line;
mod links;
mod members;
mod packet;
mod receive;
mod routing;
mod slots;
mod spares;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub use admin::{Refusal, SlotChange};
pub use codec::{BadPacket, Codec, is_plain_name};
use duties::Steering;
pub use duties::{DataState, Duty};
use election::Election;
pub use file::BadFile;
use foldhash::HashMap;
use handover::Handover;
pub use handover::Insistence;
pub use id::{NodeId, ShardId};
pub use line::NodeLine;
use links::Link;
pub use links::{LinkId, LinkSummary};
pub use members::Member;
use members::{At, ME, Members};
pub use packet::{
    Beat, Body, DataClaim, Dialect, Extensions, Flags, Header, Packet, Publication, Rumour,
};
pub use routing::{Contact, Peer, Routing};
pub use slots::{SLOT_COUNT, SlotSet};

use crate::migration::Pledge;
use crate::protocol::Epoch;
use crate::{Address, Moment};

/// How often every member is looked at.
const ROUND: Duration = Duration::from_millis(100);
/// How often [`Cluster::tick`] is due during a failover.
const HASTE: Duration = Duration::from_millis(5);

/// The options that bear on decisions. The defaults are Redis's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// What this node announces. Without an IP address, it learns one from its peers.
    pub contact: Contact,
    pub node_timeout: Duration,
    /// Half the timeout, if absent.
    pub ping_interval: Option<Duration>,
    pub gossip_percent: u32,
    pub requires_full_coverage: bool,
    pub never_fails_over: bool,
    /// A replica's data may be this many timeouts old, plus one period of its primary's pings.
    pub validity_factor: u32,
    pub replication_ping_period: Duration,
    pub replicates_over_tls: bool,
    pub allows_replica_migration: bool,
    pub migration_barrier: u32,
    pub handover_timeout: Duration,
    /// For how long a forgotten node is refused.
    pub ban: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            contact: Contact::default(),
            node_timeout: Duration::from_secs(15),
            ping_interval: None,
            gossip_percent: 10,
            requires_full_coverage: true,
            never_fails_over: false,
            validity_factor: 10,
            replication_ping_period: Duration::from_secs(10),
            replicates_over_tls: false,
            allows_replica_migration: true,
            migration_barrier: 1,
            handover_timeout: Duration::from_secs(5),
            ban: Duration::from_secs(60),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Answered by [`Cluster::connected`] or [`Cluster::link_ended`].
    Dial(LinkId, Address),
    /// The dialect is the receiver's.
    Send(LinkId, Box<Packet>, Dialect),
    Close(LinkId),
    /// Give another node's message to this node's subscribers.
    Deliver(Publication),
    /// Something that an operator should be able to read in the log.
    Report(String),
}

/// Counts the changes to what is saved and routed by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(u64);

pub struct Cluster {
    settings: Settings,
    rng: fastrand::Rng,
    /// The driver's clock as it was last seen, and a time made of its forward steps alone.
    clock: Moment,
    now: Moment,
    started_at: Moment,
    round_at: Moment,
    rounds: u64,
    members: Members,
    /// When a member last came or went.
    stirred_at: Moment,
    banned: BTreeMap<NodeId, Moment>,
    /// The members that may be [`Flags::SUSPECTED`], so that a beat need not look at all.
    suspected: BTreeSet<NodeId>,
    links: HashMap<LinkId, Link>,
    links_made: u64,
    current_epoch: Epoch,
    last_vote_epoch: Epoch,
    /// For each primary, which of its replicas last got this node's vote, and when.
    votes_cast: BTreeMap<NodeId, (NodeId, Moment)>,
    migrating: BTreeMap<u16, NodeId>,
    importing: BTreeMap<u16, NodeId>,
    /// Slots that their owners have stopped claiming, and that any claim therefore wins.
    disowned: SlotSet,
    /// What this node's packets claim, and whose slots those are.
    claimed: Option<(NodeId, Arc<SlotSet>)>,
    is_up: bool,
    minority_at: Option<Moment>,
    election: Option<Election>,
    handover: Option<Handover>,
    was_handed_its_slots: bool,
    pub(crate) pledges: Vec<Pledge>,
    data: DataState,
    steering: Steering,
    revision: Revision,
    /// The last revision that holds a promise, the last that was saved, and the last reviewed.
    binding: Revision,
    saved: Revision,
    reviewed: Revision,
    must_announce: bool,
    actions: Vec<Action>,
    duties: Vec<Duty>,
}

impl Cluster {
    /// `now` is Unix time, which nodes compare. `file` is the text of `nodes.conf`, or empty.
    pub fn start(settings: Settings, now: Moment, seed: u64, file: &str) -> Result<Self, BadFile> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut myself = Member::new(
            NodeId::random(&mut rng),
            Flags::MYSELF | Flags::PRIMARY,
            Arc::default(),
            now,
        );
        myself.shard = NodeId::random(&mut rng);
        let mut cluster = Self {
            settings: settings.clone(),
            rng,
            clock: now,
            now,
            started_at: now,
            round_at: Moment::default(),
            rounds: 0,
            members: Members::new(myself),
            stirred_at: Moment::default(),
            banned: BTreeMap::new(),
            suspected: BTreeSet::new(),
            links: HashMap::default(),
            links_made: 0,
            current_epoch: 0,
            last_vote_epoch: 0,
            votes_cast: BTreeMap::new(),
            migrating: BTreeMap::new(),
            importing: BTreeMap::new(),
            disowned: SlotSet::EMPTY,
            claimed: None,
            is_up: false,
            minority_at: None,
            election: None,
            handover: None,
            was_handed_its_slots: false,
            pledges: Vec::new(),
            data: DataState::default(),
            steering: Steering::default(),
            revision: Revision(0),
            binding: Revision(0),
            saved: Revision(0),
            reviewed: Revision(0),
            must_announce: false,
            actions: Vec::new(),
            duties: Vec::new(),
        };
        cluster.load(file)?;
        cluster.members[ME].dialect = Some(Dialect::Larder);
        cluster.configure(settings);
        cluster.start_steering(!file.is_empty());
        cluster.promise();
        Ok(cluster)
    }

    pub fn configure(&mut self, settings: Settings) {
        let myself = &mut self.members[ME];
        let mut contact = settings.contact.clone();
        if contact.ip.is_empty() && self.settings.contact.ip.is_empty() {
            contact.ip.clone_from(&myself.contact.ip);
        }
        self.must_announce |= contact != *myself.contact
            || settings.never_fails_over != myself.is(Flags::NO_FAILOVER);
        myself.contact = Arc::new(contact);
        myself.flags.set(Flags::NO_FAILOVER, settings.never_fails_over);
        self.settings = settings;
        self.touch();
    }

    /// Tells the time, and how replication stands.
    pub fn observe(&mut self, now: Moment, data: DataState) {
        self.now = self.now + now.since(self.clock);
        self.clock = now;
        self.observe_data(data);
    }

    /// Draws the conclusions from the inputs so far. Returns how soon it must be called again.
    pub fn tick(&mut self) -> Duration {
        let is_round = self.now.since(self.round_at) >= ROUND;
        if is_round {
            (self.round_at, self.rounds) = (self.now, self.rounds + 1);
            self.tend_links();
            self.review_suspicions();
            if self.rounds.is_multiple_of(10) {
                self.tend_spares();
                self.remind_heirs();
            }
        }
        self.tick_handover();
        self.tick_election();
        if is_round || self.reviewed != self.revision {
            self.review_state();
            self.steer(is_round);
            self.reviewed = self.revision;
        }
        if std::mem::take(&mut self.must_announce) {
            self.notify(|_| true);
        }
        let is_urgent = self.election.is_some()
            || self.handover.is_some()
            || self.my_primary().is_some_and(Member::is_failing);
        if is_urgent { HASTE } else { ROUND - self.now.since(self.round_at) }
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        if self.must_save() { Vec::new() } else { std::mem::take(&mut self.actions) }
    }

    /// Whether actions wait for the file.
    pub fn must_save(&self) -> bool {
        self.saved < self.binding
    }

    /// The present revision, if the file is behind it. Answered by [`Cluster::note_saved`].
    pub fn unsaved(&self) -> Option<Revision> {
        (self.saved < self.revision).then_some(self.revision)
    }

    pub fn note_saved(&mut self, revision: Revision) {
        self.saved = self.saved.max(revision);
    }

    /// While this stays the same, so does [`Cluster::routing`].
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Notes a change that a crash may lose, since gossip would bring it back.
    fn touch(&mut self) {
        self.revision.0 += 1;
    }

    /// Notes a change that must be on disk before any other node hears from this one.
    fn promise(&mut self) {
        self.touch();
        self.binding = self.revision;
    }

    fn report(&mut self, text: impl Into<String>) {
        self.actions.push(Action::Report(text.into()));
    }

    /// A moment on the driver's clock, in milliseconds.
    fn on_clock(&self, moment: Moment) -> u64 {
        self.clock.as_millis().saturating_sub(self.now.since(moment).as_millis() as u64)
    }

    pub fn is_up(&self) -> bool {
        self.is_up
    }

    pub fn current_epoch(&self) -> Epoch {
        self.current_epoch
    }

    pub fn myself(&self) -> &Member {
        &self.members[ME]
    }

    pub fn my_primary(&self) -> Option<&Member> {
        self.member(self.myself().primary?)
    }

    /// This node comes first.
    pub fn members(&self) -> impl ExactSizeIterator<Item = &Member> + Clone {
        self.members.iter()
    }

    pub fn member(&self, id: NodeId) -> Option<&Member> {
        self.members.find(id).map(|at| &self.members[at])
    }

    pub fn replicas_of(&self, id: NodeId) -> impl Iterator<Item = &Member> + Clone {
        self.members().filter(move |member| member.primary == Some(id))
    }

    pub fn owner(&self, slot: u16) -> Option<&Member> {
        self.members.owner(slot).map(|at| &self.members[at])
    }

    /// A member's primary if that is known, or else the member.
    fn head_of(&self, at: At) -> At {
        self.members[at].primary.and_then(|id| self.members.find(id)).unwrap_or(at)
    }

    /// The config epoch that a member advertises: a replica's is its primary's.
    pub fn epoch_of(&self, member: &Member) -> Epoch {
        member.primary.and_then(|id| self.member(id)).unwrap_or(member).config_epoch
    }

    fn quorum(&self) -> usize {
        self.members().filter(|member| member.is_voter()).count() / 2 + 1
    }
}
