//! The choice of a primary that has every acknowledged write. [`crate::protocol`] gives the argument.

use std::cmp::Reverse;
use std::time::Duration;

use super::context::Context;
use super::failover::{Choice, Failover, Step};
use super::group::{Group, PRIMARY};
use super::instance::{Instance, Progress, Role};
use super::link::Request;
use super::report::Report;
use super::{Action, Level};
use crate::protocol::{Epoch, Fence, Order};

/// How long a safe choice waits for a node that might be a better one.
const STRAGGLER_WAIT: Duration = Duration::from_millis(200);

impl Group {
    /// How many nodes a failover must fence: R − N + 1. `None` if Redis's rules hold.
    pub fn fence_quorum(&self, ctx: &Context) -> Option<usize> {
        if self.nodes().any(|node| node.report().is_some_and(|report| report.standing.is_none())) {
            return None;
        }
        // Any node may have been the primary, and the lowest setting asks for the most fences.
        let settings = self.nodes().filter_map(|node| Some(node.standing()?.min_replicas_to_ack));
        match settings.filter(|acks| *acks > 0).min() {
            Some(acks) => Some(self.nodes().count().saturating_sub(acks as usize).max(1)),
            // Nothing is promised any more, but only a later epoch lifts a fence.
            None => self.is_stalled(ctx).then_some(1),
        }
    }

    /// Whether some node is fenced against the primary, as an unfinished failover leaves it.
    pub fn is_stalled(&self, ctx: &Context) -> bool {
        let Some(primary) = self.primary().standing() else { return false };
        self.nodes().filter(|node| node.is_responsive(ctx)).any(|node| {
            node.standing().is_some_and(|standing| standing.fence.epoch > primary.history_epoch)
        })
    }

    pub fn fence_and_choose(
        &mut self,
        ctx: &mut Context,
        fence: &Fence,
        quorum: usize,
        is_forced: bool,
        waited: Duration,
    ) -> Choice {
        if self.nodes().filter_map(Instance::standing).any(|s| s.fence.epoch > fence.epoch) {
            return Choice::Nobody;
        }
        let is_feasible = self.can_fence(ctx, quorum);
        // Fences that cannot add up to a failover would only stop a primary that may be well.
        if !is_feasible && !is_forced {
            return Choice::NotYet;
        }
        let mut is_awaiting = false;
        for node in self.instances.iter_mut().filter(|node| node.role != Role::Sentinel) {
            let Progress::None = node.progress else { continue };
            is_awaiting |= node.is_responsive(ctx);
            let requests = [Request::Fence(fence.epoch), Request::FinalInfo(fence.epoch)];
            if node.commands.has_room() && !requests.iter().any(|r| node.commands.awaits(*r)) {
                node.order(ctx, &self.options, requests[0], &Order::Fence(fence.clone()));
            }
        }
        if is_awaiting && (waited < STRAGGLER_WAIT || !is_feasible) {
            return Choice::NotYet;
        }
        let quorum = if is_feasible { quorum } else { 0 };
        let Some(at) = self.best_fenced(ctx, quorum, is_forced) else { return Choice::NotYet };
        if !is_feasible {
            let warning = "too few nodes answer, so this failover may lose acknowledged writes";
            ctx.actions.push_back(Action::Complain(format!("{}: {warning}", self.name)));
        }
        Choice::Node(at)
    }

    fn can_fence(&self, ctx: &Context, quorum: usize) -> bool {
        let is_within_reach = |node: &&Instance| {
            node.is_responsive(ctx) || matches!(node.progress, Progress::Fenced(_))
        };
        let within_reach = self.nodes().filter(is_within_reach);
        let witnesses = within_reach.clone().filter_map(Instance::report);
        witnesses.filter(|report| report.has_whole_history()).count() >= quorum
            || within_reach.count() == self.nodes().count()
    }

    /// With a `quorum` of zero, it takes the furthest node that it has.
    fn best_fenced(&self, ctx: &Context, quorum: usize, is_forced: bool) -> Option<usize> {
        let fenced = Vec::from_iter(self.instances.iter().enumerate().filter_map(|(at, node)| {
            let Progress::Fenced(report) = &node.progress else { return None };
            Some((at, report))
        }));
        // Once every node has answered, what none of them has is lost, and waiting gains nothing.
        let has_heard_all = fenced.len() == self.nodes().count() || quorum == 0;
        let is_safe = |candidate: &Report| {
            let covered =
                fenced.iter().filter(|(_, other)| other.position() <= candidate.position());
            let witnesses = covered.clone().filter(|(_, other)| other.has_whole_history()).count();
            (quorum > 0 && witnesses >= quorum)
                || (has_heard_all && covered.count() == fenced.len())
        };
        let candidates = fenced.iter().filter(|(at, report)| {
            self.instances[*at].is_responsive(ctx)
                && report.priority > 0
                && !(is_forced && *at == PRIMARY)
                && is_safe(report)
        });
        let best = candidates.min_by_key(|(at, report)| {
            // A primary that is well stays, so that finishing another's failover moves no client.
            let is_incumbent = *at == PRIMARY && self.primary().down_since.is_none();
            let doubts = (!report.has_whole_history(), !is_incumbent, *at == PRIMARY);
            (doubts, report.priority, Reverse(report.position()), report.run_id.as_str())
        });
        best.map(|(at, _)| *at)
    }

    fn is_fencing(&self, epoch: Epoch) -> bool {
        matches!(self.failover, Some(Failover { step: Step::Selecting, epoch: own, .. }) if own == epoch)
    }

    pub fn handle_fence_reply(
        &mut self,
        ctx: &mut Context,
        at: usize,
        epoch: Epoch,
        accepted: bool,
    ) {
        match (self.is_fencing(epoch), &mut self.instances[at]) {
            (false, _) => {}
            (true, node) if accepted => {
                node.send(ctx, &self.options, Request::FinalInfo(epoch), &["INFO"])
            }
            (true, node) => node.progress = Progress::Refused,
        }
    }

    pub fn handle_final_report(
        &mut self,
        ctx: &mut Context,
        at: usize,
        epoch: Epoch,
        report: Option<Report>,
    ) {
        if !self.is_fencing(epoch) {
            return;
        }
        let fence = Fence { epoch, leader: ctx.id.clone() };
        self.instances[at].progress = match report {
            Some(report) if report.says(|standing| standing.fence == fence) => {
                self.event(
                    ctx,
                    Level::Notice,
                    "+fenced",
                    at,
                    &format!(" #offset {}", report.offset),
                );
                Progress::Fenced(report)
            }
            _ => Progress::Refused,
        };
    }
}
