//! What a primary does because sentinels watch it: after a restart it keeps from wiping its
//! replicas, and when it looks dead to everyone it stops taking writes.

use std::time::Duration;

use super::Node;
use crate::Moment;
use crate::protocol::{Epoch, Fence};

/// The guard ends when no replica that is ahead has called for this long.
const GUARD: Duration = Duration::from_secs(30);
/// Until this age, a primary gives up even the writes that it has taken to a replica that is ahead.
const YOUTH: Duration = Duration::from_secs(60);
/// A node counts as watched for this long after its last sentinel left.
const WATCH_LAPSE: Duration = Duration::from_secs(600);
/// Resets this close together are taken for one event.
const TOGETHER: Duration = Duration::from_secs(2);
/// Everything else may simply have been shut down, so writes are not held for ever.
const HOLD: Duration = Duration::from_secs(10);

/// What a node keeps on disk apart from its data.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// Sentinels watch it.
    pub is_watched: bool,
    pub had_replicas: bool,
    pub stopped_cleanly: bool,
    pub fence: Fence,
    pub elected_in: Epoch,
    /// It is the primary of this epoch, and writes all to its AOF before it answers.
    pub journaled_in: Option<Epoch>,
}

pub(super) struct Watch {
    started_at: Moment,
    voters: usize,
    watched_at: Option<Moment>,
    had_replicas: bool,
    is_stopping_cleanly: bool,
    /// It started as a primary, and neither a replica nor an order has confirmed it as one.
    is_unconfirmed: bool,
    /// While the guard is up: when it was raised, or a replica that is ahead last called.
    guarded_at: Option<Moment>,
    replica_reset_at: Option<Moment>,
    voter_resets: Vec<Moment>,
    holding_since: Option<Moment>,
    journaled_in: Option<Epoch>,
}

impl Watch {
    pub fn new(now: Moment, record: &Record) -> Self {
        Self {
            started_at: now,
            voters: 0,
            watched_at: record.is_watched.then_some(now),
            had_replicas: record.had_replicas,
            is_stopping_cleanly: false,
            is_unconfirmed: false,
            guarded_at: None,
            replica_reset_at: None,
            voter_resets: Vec::new(),
            holding_since: None,
            journaled_in: None,
        }
    }

    pub fn is_guarded(&self) -> bool {
        self.guarded_at.is_some()
    }

    pub fn is_trusted(&self) -> bool {
        !self.is_unconfirmed && !self.is_guarded()
    }

    pub fn holds_writes(&self) -> bool {
        self.holding_since.is_some()
    }

    /// Someone with authority has given the node its role. Its former peers may be its replicas next.
    pub fn stand_down(&mut self) {
        (self.is_unconfirmed, self.guarded_at, self.holding_since) = (false, None, None);
        self.had_replicas |= self.watched_at.is_some();
        self.journaled_in = None;
    }

    pub fn note_replica(&mut self) {
        (self.had_replicas, self.is_unconfirmed) = (true, false);
        (self.holding_since, self.replica_reset_at) = (None, None);
    }
}

impl Node {
    pub(super) fn start_as_primary(&mut self, has_whole_journal: bool) {
        let Record { is_watched, had_replicas, stopped_cleanly, journaled_in, .. } = self.saved;
        let promises_acks = self.settings.min_replicas_to_ack > 0;
        self.watch.is_unconfirmed = true;
        // With no record, it cannot tell a first start from the loss of its disk.
        self.is_complete = stopped_cleanly && self.keeps_backlog;
        if is_watched && had_replicas && !stopped_cleanly {
            self.raise_guard("it did not stop cleanly");
            self.watch.journaled_in = journaled_in.filter(|_| has_whole_journal);
        }
        if promises_acks {
            self.start_backlog();
        }
    }

    pub(super) fn note_replica_ahead(&mut self, has_written: bool) {
        let is_young = self.now.since(self.watch.started_at) < YOUTH;
        if self.watch.is_guarded() || self.watch.is_unconfirmed && (is_young || !has_written) {
            self.raise_guard("a replica has data that it lacks");
        }
    }

    /// The epoch to give [`Node::note_journaled`], once all that the log holds is in a whole AOF.
    pub fn unjournaled_epoch(&self) -> Option<Epoch> {
        let is_wanted = self.settings.min_replicas_to_ack > 0 && self.is_watched();
        let has_all = self.link.is_none() && self.is_complete && !self.watch.is_guarded();
        (is_wanted && has_all && self.watch.journaled_in.is_none()).then_some(self.epoch)
    }

    pub fn note_journaled(&mut self, epoch: Epoch) {
        if self.unjournaled_epoch() == Some(epoch) {
            self.watch.journaled_in = Some(epoch);
        }
    }

    /// The AOF may come to lack writes that are answered. A guarded primary answers none.
    pub fn distrust_journal(&mut self) {
        self.watch.journaled_in = self.resumable_epoch();
    }

    /// On a guarded primary: the epoch in which it ended, if it still has all that it answered.
    pub fn resumable_epoch(&self) -> Option<Epoch> {
        self.watch.journaled_in.filter(|_| self.watch.is_guarded())
    }

    fn raise_guard(&mut self, why: &str) {
        self.is_complete = false;
        // An AOF that lacks what a replica has is not whole.
        self.distrust_journal();
        if self.watch.guarded_at.replace(self.now).is_none() {
            self.report(format!(
                "This primary refuses to serve until a replica is promoted, since {why}. \
                 REPLICAOF NO ONE makes it serve as it is"
            ));
        }
    }

    pub(super) fn is_watched(&self) -> bool {
        self.watch.watched_at.is_some()
    }

    /// A sentinel's command link has named itself.
    pub fn voter_joined(&mut self) {
        self.watch.voters += 1;
        (self.watch.watched_at, self.watch.holding_since) = (Some(self.now), None);
        self.watch.voter_resets.clear();
    }

    pub fn voter_left(&mut self, by_peer: bool) {
        self.watch.voters = self.watch.voters.saturating_sub(1);
        if by_peer {
            self.watch.voter_resets.push(self.now);
            self.review_isolation();
        }
    }

    pub(super) fn note_replica_reset(&mut self) {
        self.watch.replica_reset_at = Some(self.now);
        self.review_isolation();
    }

    /// A firewall that resets connections looks to the others just as a dead process does.
    fn review_isolation(&mut self) {
        let (now, watch) = (self.now, &mut self.watch);
        watch.voter_resets.retain(|at| now.since(*at) <= TOGETHER);
        let lost_replicas = self.replicas.is_empty()
            && watch.replica_reset_at.is_some_and(|at| now.since(at) <= TOGETHER);
        let lost_voters = watch.voter_resets.len() > watch.voters;
        if lost_replicas
            && lost_voters
            && self.link.is_none()
            && watch.holding_since.replace(now).is_none()
        {
            self.report("Holding writes: the replicas and most sentinels were all cut off at once");
        }
    }

    pub(super) fn tick_watch(&mut self) {
        let (now, watch) = (self.now, &mut self.watch);
        if watch.voters > 0 {
            watch.watched_at = Some(now);
        }
        if !watch.is_guarded() {
            watch.watched_at.take_if(|at| now.since(*at) > WATCH_LAPSE);
        }
        watch.holding_since.take_if(|since| now.since(*since) > HOLD);
        let may_lapse = self.settings.min_replicas_to_ack == 0;
        if watch.guarded_at.take_if(|at| may_lapse && now.since(*at) > GUARD).is_some() {
            self.report("No replica with newer data has called, so this primary serves again");
        }
    }

    /// The process is about to end, and takes no more writes.
    pub fn stop(&mut self, has_saved_data: bool) {
        let keeps_promises =
            has_saved_data && self.is_complete || self.settings.min_replicas_to_ack == 0;
        self.watch.is_stopping_cleanly = keeps_promises && !self.watch.is_guarded();
    }

    /// The record, if the one on disk differs. Answered by [`Node::note_saved`].
    pub fn unsaved(&self) -> Option<Record> {
        Some(self.record()).filter(|record| *record != self.saved)
    }

    pub fn record(&self) -> Record {
        let is_watched = self.is_watched();
        // A node that no sentinel knows has nothing to record.
        Record {
            is_watched,
            had_replicas: is_watched && self.watch.had_replicas,
            stopped_cleanly: is_watched && self.watch.is_stopping_cleanly,
            fence: self.fence.clone(),
            elected_in: self.elected_in,
            journaled_in: self.watch.journaled_in,
        }
    }

    pub fn note_saved(&mut self, record: Record) {
        self.saved = record;
    }
}
