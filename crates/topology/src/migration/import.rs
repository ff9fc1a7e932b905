//! The target's side. It keeps nothing on disk but the keys and, at the end, its claim.

use std::time::Duration;

use super::{Answer, Plan, Pledge, Progress, Request};
use crate::Moment;
use crate::cluster::Cluster;
use crate::protocol::Epoch;

/// A source asks for the progress even while it has nothing to send.
const MAX_SILENCE: Duration = Duration::from_secs(15);

pub struct Import {
    plan: Plan,
    window: u64,
    received: u64,
    heard_at: Moment,
}

/// What the driver must do about a request. Once the import is over, [`Answer::without_import`]
/// is the answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reaction {
    /// Queue the request's piece of the stream, if it has one, and answer.
    Answer(Answer),
    /// Claim the slots under the epoch after this one, and save that. The import is over.
    Take { after: Epoch },
    /// Open this pledge, whose chore takes the slots later.
    Accept(Box<Pledge>),
    /// Drop what has arrived. The import is over.
    Discard(&'static str),
}

impl Import {
    /// The driver then drops any keys that it has in the slots, and hides those that arrive.
    /// `window` is the source's [`Limits::window`](super::Limits::window).
    pub fn begin(
        plan: Plan,
        window: u64,
        now: Moment,
        cluster: &Cluster,
    ) -> Result<Self, &'static str> {
        plan.obstacle(cluster).map_or(Ok(Self { plan, window, received: 0, heard_at: now }), Err)
    }

    /// Why to discard it, if there is a reason. To be asked from time to time.
    pub fn obstacle(&self, now: Moment, cluster: &Cluster) -> Option<&'static str> {
        let is_silent = now.since(self.heard_at) > MAX_SILENCE;
        self.plan.obstacle(cluster).or(is_silent.then_some("the source has fallen silent"))
    }

    pub fn handle(
        &mut self,
        now: Moment,
        cluster: &Cluster,
        request: Request,
        progress: Progress,
    ) -> Reaction {
        if let Some(obstacle) = self.obstacle(now, cluster) {
            return Reaction::Discard(obstacle);
        }
        self.heard_at = now;
        match request {
            Request::Abort | Request::Inquire => Reaction::Discard("the source gave up"),
            Request::Begin if self.received == 0 => Reaction::Answer(Answer::Progress(progress)),
            Request::Data { offset, len }
                if offset == self.received
                    && offset.saturating_sub(progress.consumed).saturating_add(len)
                        <= self.window =>
            {
                self.received += len;
                Reaction::Answer(Answer::Progress(progress))
            }
            Request::Offer(promise)
                if self.received > 0
                    && [progress.safe, promise.stream_len] == [self.received; 2] =>
            {
                match cluster.greatest_epoch() {
                    _ if cluster.uses_fences() => Reaction::Accept(Box::new(Pledge::Accepted(
                        self.plan.clone(),
                        promise.epoch,
                    ))),
                    epoch if epoch > promise.epoch => Reaction::Answer(Answer::Behind { epoch }),
                    _ => Reaction::Take { after: promise.epoch },
                }
            }
            _ => Reaction::Discard("the stream is out of step"),
        }
    }
}

impl Answer {
    /// For a move that has ended here, or that a restart has made this node forget. Slots are taken
    /// all at once, so who owns them says how it ended. The target's successor answers for it.
    pub fn without_import(plan: &Plan, cluster: &Cluster, reason: &str) -> Self {
        let myself = cluster.myself();
        let is_with_source = |slot| {
            cluster.owner(slot).is_some_and(|it| cluster.are_in_one_shard(it.id, plan.source))
        };
        let may_yet_take = cluster.pledges().iter().any(|pledge| pledge.plan() == plan)
            || cluster.uses_fences() && !cluster.is_leading();
        if plan.is_all_owned_by(myself.id, cluster) {
            Self::Taken { epoch: myself.config_epoch, slots: Box::new(cluster.slots_of(myself.id)) }
        } else if !may_yet_take && plan.slots.iter().any(is_with_source) {
            Self::Refused(reason.into())
        } else {
            Self::Unsettled
        }
    }

    /// Whether to log the pledges, and send this answer only once that is acknowledged.
    pub fn is_binding(&self, request: Request, cluster: &Cluster) -> bool {
        matches!((self, request), (Self::Refused(_), Request::Offer(_) | Request::Inquire))
            && cluster.uses_fences()
    }
}
