//! The data side of a simulated cluster node: it serves the moving slots, and follows their owner.

use std::time::Duration;

use topology::cluster::{Cluster, Flags};
use topology::migration::{Claim, Legacy, Mark, Plan, Pledge, Promise, Verdict};

use super::pledges::Tender;
use super::source::Source;
use super::target::Target;
use super::{KEY, SLOT, TRIM, keys, slots};
use crate::cluster::Node;
use crate::sentinel::data::DataNode;
use crate::sentinel::{Message, Write};
use crate::{Event, Sabotage, Socket};

pub type Io<'a> = crate::Io<'a, Node>;

/// Longer than any run of faults.
const PATIENCE: Duration = Duration::from_secs(60);
const WRITE_PERIOD: Duration = Duration::from_millis(50);

/// The rest of the node that a [`Mover`] works in.
pub struct Station<'a, 'b> {
    pub io: &'a mut Io<'b>,
    pub cluster: &'a mut Cluster,
    pub data: &'a mut DataNode,
    /// For a manual failover.
    pub is_paused: bool,
}

impl Station<'_, '_> {
    pub(super) fn log(&mut self, writes: &[Write]) {
        self.data.log(&mut self.io.lend(), writes);
    }

    pub(super) fn log_mark(&mut self, mark: &Mark) {
        let write = self.io.ledger.moves.write_mark(mark);
        self.log(&[write]);
    }

    pub(super) fn is_sabotaged(&self, sabotage: Sabotage) -> bool {
        self.io.ledger.sabotage == Some(sabotage)
    }

    fn log_claims(&mut self) {
        for claim in Claim::all_on(&slots(), self.cluster) {
            self.log_mark(&Mark::Claim(claim));
        }
    }

    fn trim(&mut self) {
        if !keys(self.data).is_empty() {
            self.cluster.revoke_pledges(&slots());
            self.io.trace("drops the keys");
            self.log(&[TRIM]);
        }
    }
}

/// What workers route by.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Routing {
    is_primary: bool,
    /// The slots are this shard's.
    is_ours: bool,
}

#[derive(Default)]
pub struct Mover {
    /// On disk.
    pub(super) promise: Option<(Plan, Promise)>,
    routing: Option<Routing>,
    pub(super) source: Option<Source>,
    pub(super) target: Target,
    pub(super) tender: Tender,
    /// The offset at which the data was loaded, and that to which its marks have been read.
    replayed: (u64, usize),
    whole: Option<Plan>,
    legacy: Option<Legacy>,
    pub(super) has_pledges: bool,
}

impl Mover {
    pub fn start(&mut self, io: &Io) {
        let resume = |(plan, promise)| Source::resume(io, plan, promise);
        self.source = self.promise.clone().map(resume);
    }

    pub fn stop(&mut self) {
        *self = Self { promise: self.promise.take(), ..Self::default() };
    }

    pub(super) fn begin(&mut self, io: &Io, plan: Plan) {
        if self.source.is_none() && self.target.is_idle() && !self.has_pledges {
            self.source = Some(Source::new(io, plan));
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.source.is_none() && self.target.is_idle() && self.legacy.is_none() && !self.has_pledges
    }

    pub(super) fn serves(&self) -> bool {
        self.routing == Some(Routing { is_primary: true, is_ours: true })
            && !self.source.as_ref().is_some_and(Source::is_frozen)
    }

    /// Gives back an event that is not a move's.
    pub fn handle(&mut self, socket: Socket, event: Event<Message>) -> Option<Event<Message>> {
        let exports = self.source.iter_mut().flat_map(|source| &mut source.asking);
        let inquiries = self.tender.inquiry.iter_mut().map(|(question, _)| question);
        match (event, exports.chain(inquiries).find(|question| question.socket == socket)) {
            (event, Some(question)) => question.hear(event),
            (Event::Message(Message::Move(request, piece)), _) => {
                self.target.requests.push_back((socket, request, piece));
            }
            (event, _) => return Some(event),
        }
        None
    }

    /// On a replica, acts on the marks that have arrived.
    pub fn replay(&mut self, station: &mut Station) {
        let (loaded_at, log) = (station.data.loaded_at(), station.data.data());
        let (was_loaded_at, read) = std::mem::replace(&mut self.replayed, (loaded_at, log.len()));
        let is_reloaded = loaded_at != was_loaded_at || read > log.len();
        let is_primary = self.routing.is_none_or(|routing| routing.is_primary);
        let unread = &log[if is_reloaded { loaded_at as usize } else { read }..];
        let unread = if is_primary { Vec::new() } else { unread.to_vec() };
        if station.is_sabotaged(Sabotage::IgnoreMarks) {
            return;
        } else if is_reloaded {
            station.cluster.adopt_pledges(Vec::new());
            station.replay_pledges(&Vec::from(&station.data.data()[..loaded_at as usize]));
        }
        if let (None, Some((plan, _))) = (self.routing, &self.promise)
            && station.cluster.uses_fences()
        {
            station.cluster.open_pledge(&Pledge::Offered(plan.clone()));
        }
        station.replay_pledges(&unread);
        for write in unread {
            match station.io.ledger.moves.read_mark(write) {
                Some(Mark::Claim(claim)) => _ = claim.apply(station.cluster),
                Some(Mark::Whole(plan)) if self.routing.is_some_and(|it| !it.is_ours) => {
                    self.whole = Some(plan);
                }
                _ if write == TRIM => self.void_legacy(),
                _ => {}
            }
        }
    }

    pub(super) fn void_legacy(&mut self) {
        (self.whole, self.legacy) = (None, None);
    }

    /// Called only while all that the cluster has promised is on disk.
    pub fn step(&mut self, station: &mut Station) {
        self.reroute(station);
        if std::mem::take(&mut self.target.has_taken) && self.routing.is_some_and(|it| !it.is_ours)
        {
            station.trim();
        }
        if self.serves() && station.io.is_time_for(WRITE_PERIOD) {
            self.take_write(station);
        }
        // Each of these may change the cluster, and what follows must then wait for its file.
        for act in [Self::tend_pledges, Self::settle_legacy, Self::export, Self::import] {
            if !station.cluster.must_save() {
                act(self, station);
            }
        }
        self.has_pledges = !station.cluster.pledges().is_empty() && station.cluster.is_leading();
    }

    fn take_write(&mut self, station: &mut Station) {
        let Some(key) = station.data.take_write(&mut station.io.lend(), KEY) else { return };
        self.source.iter_mut().for_each(|source| source.note_write(key));
        let record = &mut station.io.ledger.moves;
        record.doubtful.extend(record.is_in_doubt.then_some(key));
    }

    fn reroute(&mut self, station: &mut Station) {
        let (myself, owner) = (station.cluster.myself(), station.cluster.owner(SLOT));
        let head = myself.primary.unwrap_or(myself.id);
        let (is_owned, is_ours) = (owner.is_some(), owner.is_some_and(|owner| owner.id == head));
        let new = Routing { is_primary: myself.is(Flags::PRIMARY), is_ours };
        let old = self.routing.replace(new);
        let is_accepted = !station.cluster.accepted_slots().is_empty();
        if old == Some(new) {
            return;
        } else if is_ours {
            self.void_legacy();
        }
        match (old.map(|old| old.is_primary), new.is_primary) {
            (None, true) if is_accepted || is_ours => {}
            (None, true) if is_owned && !keys(station.data).is_empty() => {
                station.log_claims();
                station.trim();
            }
            (Some(true), true) if is_owned => {
                station.log_claims();
                if !is_ours {
                    station.trim();
                }
            }
            (Some(true), false) => {
                self.source.iter_mut().for_each(Source::cancel);
                self.target.cancel();
            }
            (Some(false), true) => {
                station.io.ledger.moves.is_contested = true;
                let inherit = |plan| Legacy::new(plan, station.io.true_time, PATIENCE);
                self.legacy = self.whole.clone().map(inherit);
                if !is_ours && !is_accepted && self.legacy.is_none() {
                    station.trim();
                }
                if station.cluster.uses_fences() {
                    station.log_pledges();
                }
            }
            _ => {}
        }
    }

    fn settle_legacy(&mut self, station: &mut Station) {
        match self.legacy.as_ref().map(|it| it.judge(station.io.true_time, station.cluster)) {
            Some(Verdict::Take) => {
                station.io.trace("takes the slots that its former primary took");
                station.cluster.take_slots(&slots());
            }
            Some(Verdict::Discard) => {
                self.void_legacy();
                station.trim();
            }
            Some(Verdict::Wait) | None => {}
        }
    }
}
