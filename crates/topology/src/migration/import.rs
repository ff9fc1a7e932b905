//! The target's side. It keeps nothing on disk but the keys and, at the end, its claim.

use std::time::Duration;

use super::{Answer, Plan, Progress, Request};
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
            Request::Abort => Reaction::Discard("the source gave up"),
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
    /// all at once, so who owns them says how it ended.
    pub fn without_import(plan: &Plan, cluster: &Cluster, reason: &str) -> Self {
        if plan.is_all_owned_by(plan.target, cluster) {
            let slots = Box::new(cluster.slots_of(plan.target));
            Self::Taken { epoch: cluster.myself().config_epoch, slots }
        } else if plan.is_partly_owned_by(plan.source, cluster) {
            Self::Refused(reason.into())
        } else {
            Self::Unsettled
        }
    }
}
