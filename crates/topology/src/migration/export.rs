//! The source's side.

use std::time::Duration;

use super::{Answer, Plan, Progress, Promise, Request, is_live_primary};
use crate::Moment;
use crate::cluster::{Cluster, NodeId, SlotSet};
use crate::protocol::Epoch;

const POLL: Duration = Duration::from_millis(1);
const FROZEN_POLL: Duration = Duration::from_micros(100);
/// About what the target's replicas take to acknowledge its pledge.
const UNSETTLED_POLL: Duration = Duration::from_millis(5);
const RETRY: Duration = Duration::from_millis(50);
/// Whoever says that the target is gone may also know that it took the slots. This is the time
/// that such news has to arrive.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most that one request carries.
    pub piece: u64,
    /// The most that the target may have received and not consumed.
    pub window: u64,
    /// The slots freeze once the target is at most this far behind.
    pub max_lag: u64,
    /// How long they may stay frozen before the promise.
    pub max_freeze: Duration,
    /// How long the target may make no progress.
    pub max_stall: Duration,
}

/// How much of the stream there is so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Supply {
    pub len: u64,
    /// The snapshot is sent while it is still being written.
    pub has_whole_snapshot: bool,
    /// The replicas have acknowledged what [`Step::Pledge`] logged.
    pub is_pledged: bool,
}

/// What the driver must do, wholly, before it asks for the next step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Ask [`Export::addressee`]. Give the answer, or the lack of one, to [`Export::hear`].
    Ask(Request),
    Wait(Duration),
    /// Start to produce the stream.
    Snapshot,
    /// Hold every command for the slots, and end the stream with [`Mark::Whole`](super::Mark::Whole).
    Freeze,
    /// Open a [`Pledge::Offered`](super::Pledge::Offered), and log the pledges.
    Pledge,
    /// Put it on disk. After a restart, freeze the slots and call [`Export::resume`] with it.
    Save(Promise),
    /// Treat this as the claim of the node that answered.
    Yield {
        epoch: Epoch,
        slots: Box<SlotSet>,
    },
    /// Claim the slots that are still this node's under an epoch above this one.
    Reclaim {
        above: Epoch,
    },
    /// Forget the promise, close the pledge, and thaw.
    End(Outcome),
}

pub type Outcome = Result<(), String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    Opening,
    Streaming,
    Frozen { since: Moment },
    Promised { promise: Promise, target_gone_since: Option<Moment> },
    Ending(Outcome),
}

pub struct Export {
    plan: Plan,
    limits: Limits,
    phase: Phase,
    /// What the last input calls for.
    due: Option<Step>,
    sent: u64,
    progress: Progress,
    progress_at: Moment,
    is_polling: bool,
    awaits_pledge: bool,
}

impl Export {
    pub fn new(plan: Plan, limits: Limits, now: Moment) -> Self {
        let (phase, progress) = (Phase::Opening, Progress::default());
        Self {
            plan,
            limits,
            phase,
            due: None,
            sent: 0,
            progress,
            progress_at: now,
            is_polling: false,
            awaits_pledge: false,
        }
    }

    pub fn resume(plan: Plan, limits: Limits, now: Moment, promise: Promise) -> Self {
        let phase = Phase::Promised { promise, target_gone_since: None };
        Self { phase, ..Self::new(plan, limits, now) }
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn addressee(&self, cluster: &Cluster) -> NodeId {
        match self.phase {
            Phase::Promised { .. } => self.plan.answerer(cluster),
            _ => self.plan.target,
        }
    }

    /// Gives up, unless the promise has been made.
    pub fn fail(&mut self, reason: &str) {
        if matches!(self.phase, Phase::Opening | Phase::Streaming | Phase::Frozen { .. }) {
            self.withdraw(reason);
        }
    }

    /// Gives up because a [`Step::Save`] has failed. No offer that could be taken has been made.
    pub fn withdraw(&mut self, reason: &str) {
        (self.phase, self.due) = (Phase::Ending(Err(reason.into())), None);
    }

    pub fn next(&mut self, now: Moment, cluster: &Cluster, supply: Supply) -> Step {
        self.plan.obstacle(cluster).into_iter().for_each(|obstacle| self.fail(obstacle));
        if let Some(step) = self.due.take() {
            return step;
        }
        match self.phase {
            Phase::Opening => Step::Ask(Request::Begin),
            Phase::Streaming | Phase::Frozen { .. } => self.stream(now, cluster, supply),
            Phase::Promised { promise, target_gone_since } => {
                self.offer(now, cluster, promise, target_gone_since)
            }
            Phase::Ending(ref outcome) => Step::End(outcome.clone()),
        }
    }

    fn stream(&mut self, now: Moment, cluster: &Cluster, supply: Supply) -> Step {
        let Supply { len, has_whole_snapshot, is_pledged } = supply;
        let (Progress { consumed, safe }, limits) = (self.progress, self.limits);
        // The target is not to blame while it waits for this side.
        if len == if has_whole_snapshot { safe } else { consumed } {
            self.progress_at = now;
        }
        let problem = match self.phase {
            Phase::Frozen { .. } if safe == len && (is_pledged || !self.awaits_pledge) => {
                return self.promise(len, cluster.greatest_epoch());
            }
            Phase::Frozen { since } if now.since(since) > limits.max_freeze => {
                "the slots were frozen for too long"
            }
            Phase::Streaming
                if has_whole_snapshot && safe > 0 && len.saturating_sub(safe) <= limits.max_lag =>
            {
                self.phase = Phase::Frozen { since: now };
                self.awaits_pledge = cluster.uses_fences();
                self.due = self.awaits_pledge.then_some(Step::Pledge);
                return Step::Freeze;
            }
            _ if now.since(self.progress_at) > limits.max_stall => "the target makes no progress",
            _ => {
                let room = limits.window.saturating_sub(self.sent.saturating_sub(consumed));
                let (offset, len) = (self.sent, (len - self.sent).min(limits.piece).min(room));
                (self.sent, self.is_polling) = (offset + len, len == 0);
                return Step::Ask(Request::Data { offset, len });
            }
        };
        self.fail(problem);
        Step::End(Err(problem.into()))
    }

    fn promise(&mut self, stream_len: u64, epoch: Epoch) -> Step {
        let promise = Promise { stream_len, epoch };
        self.phase = Phase::Promised { promise, target_gone_since: None };
        Step::Save(promise)
    }

    fn offer(
        &mut self,
        now: Moment,
        cluster: &Cluster,
        promise: Promise,
        gone_since: Option<Moment>,
    ) -> Step {
        let Plan { source, target, .. } = self.plan;
        if !self.plan.is_partly_owned_by(source, cluster) {
            let has_arrived = self.plan.is_all_owned_by(self.plan.answerer(cluster), cluster);
            let outcome = if has_arrived {
                Ok(())
            } else {
                Err("the slots have gone to another node".into())
            };
            self.phase = Phase::Ending(outcome.clone());
            return Step::End(outcome);
        }
        let is_gone = !is_live_primary(target, cluster) && !cluster.is_in_doubt();
        let target_gone_since = is_gone.then(|| gone_since.unwrap_or(now));
        // A new epoch would put a source that has restarted ahead of the replica that replaces it.
        if target_gone_since.is_some_and(|since| now.since(since) >= GRACE)
            && is_live_primary(source, cluster)
        {
            self.phase = Phase::Ending(Err("the target failed during the handover".into()));
            return Step::Reclaim { above: promise.epoch.saturating_add(1) };
        }
        self.phase = Phase::Promised { promise, target_gone_since };
        Step::Ask(Request::Offer(promise))
    }

    /// `Err` says why no answer came. The request may or may not have arrived.
    pub fn hear(&mut self, now: Moment, answer: Result<Answer, String>) {
        self.due = match (&self.phase, answer) {
            (Phase::Ending(_), _) => None,
            (_, Ok(Answer::Refused(reason))) => {
                self.phase = Phase::Ending(Err(format!("the target refused: {reason}")));
                None
            }
            (Phase::Promised { .. }, Ok(Answer::Taken { epoch, slots })) => {
                Some(Step::Yield { epoch, slots })
            }
            (Phase::Promised { promise, .. }, Ok(Answer::Behind { epoch }))
                if epoch > promise.epoch =>
            {
                Some(self.promise(promise.stream_len, epoch))
            }
            (Phase::Promised { .. }, Ok(Answer::Unsettled)) => Some(Step::Wait(UNSETTLED_POLL)),
            (Phase::Promised { .. }, _) => Some(Step::Wait(RETRY)),
            (Phase::Opening, Ok(Answer::Progress(_))) => {
                self.phase = Phase::Streaming;
                Some(Step::Snapshot)
            }
            (_, Ok(Answer::Progress(progress))) if progress != self.progress => {
                (self.progress, self.progress_at) = (progress, now);
                None
            }
            (Phase::Streaming, Ok(Answer::Progress(_))) => {
                self.is_polling.then_some(Step::Wait(POLL))
            }
            (_, Ok(Answer::Progress(_))) => self.is_polling.then_some(Step::Wait(FROZEN_POLL)),
            (_, Ok(_)) => return self.fail("the target sees another owner, or has been replaced"),
            (_, Err(reason)) => return self.fail(&reason),
        };
    }
}
