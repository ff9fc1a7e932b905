//! FAILOVER: a primary holds writes, waits until a replica has them all, and swaps roles with it.

use std::time::Duration;

use super::{Node, Replica, ReplicaState};
use crate::{Address, Moment};

#[derive(Clone, Debug, Default)]
pub struct FailoverRequest {
    /// Without one, the first replica to catch up.
    pub target: Option<Address>,
    pub timeout: Option<Duration>,
    /// At the timeout, hand over though the target is behind.
    pub is_forced: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FailoverError {
    #[error("ERR FAILOVER already in progress.")]
    InProgress,
    #[error("ERR FAILOVER is not valid when server is a replica.")]
    NotAPrimary,
    #[error("ERR FAILOVER requires connected replicas.")]
    NoReplicas,
    #[error("ERR FAILOVER with force option requires both a timeout and target HOST and IP.")]
    ForceAlone,
    #[error("ERR FAILOVER target HOST and PORT is not a replica.")]
    UnknownTarget,
    #[error("ERR FAILOVER target replica is not online.")]
    TargetOffline,
    #[error("ERR FAILOVER is not valid while a sentinel is failing this server over.")]
    Fenced,
}

/// It waits while the node is a primary, and is handing over once the node has a link.
pub(super) struct Failover {
    request: FailoverRequest,
    began_at: Moment,
}

impl Node {
    pub fn begin_failover(&mut self, request: FailoverRequest) -> Result<(), FailoverError> {
        let is_target = |replica: &&Replica| Some(&replica.address) == request.target.as_ref();
        let target = self.replicas.values().rfind(is_target);
        let checks = [
            (self.failover.is_some(), FailoverError::InProgress),
            (self.link.is_some(), FailoverError::NotAPrimary),
            (self.is_fenced(), FailoverError::Fenced),
            (self.replicas.is_empty(), FailoverError::NoReplicas),
            (
                request.is_forced && (request.target.is_none() || request.timeout.is_none()),
                FailoverError::ForceAlone,
            ),
            (request.target.is_some() && target.is_none(), FailoverError::UnknownTarget),
            (
                target.is_some_and(|target| target.state != ReplicaState::Online),
                FailoverError::TargetOffline,
            ),
        ];
        if let Some((_, error)) = checks.into_iter().find(|(fails, _)| *fails) {
            return Err(error);
        }
        self.failover = Some(Failover { request, began_at: self.now });
        self.report("Holding writes for a FAILOVER");
        Ok(())
    }

    /// Says whether there was one to abort.
    pub fn abort_failover(&mut self, why: &str) -> bool {
        let was_running = self.failover.take().is_some();
        if was_running {
            self.report(format!("The FAILOVER is aborted: {why}"));
            if self.link.is_some() {
                self.become_primary(self.epoch);
            }
        }
        was_running
    }

    pub fn is_failing_over(&self) -> bool {
        self.failover.is_some()
    }

    /// INFO's `master_failover_state`.
    pub fn failover_state(&self) -> &'static str {
        match (&self.failover, &self.link) {
            (None, _) => "no-failover",
            (Some(_), None) => "waiting-for-sync",
            (Some(_), Some(_)) => "failover-in-progress",
        }
    }

    pub(super) fn tick_failover(&mut self) {
        let (Some(Failover { request, began_at }), None) = (&self.failover, &self.link) else {
            return;
        };
        let is_ready = |replica: &&Replica| {
            replica.acked == self.offset
                && request.target.as_ref().is_none_or(|target| *target == replica.address)
        };
        let is_late = request.timeout.is_some_and(|timeout| self.now.since(*began_at) >= timeout);
        let ready = self.online_replicas().find(is_ready).map(|replica| replica.address.clone());
        match ready.or_else(|| request.target.clone().filter(|_| is_late && request.is_forced)) {
            Some(target) => {
                let failover = self.failover.take();
                self.fence.leader.clear();
                self.become_replica(target);
                self.failover = failover;
                self.tick_link();
            }
            None if is_late => _ = self.abort_failover("no replica caught up in time"),
            None => {}
        }
    }
}
