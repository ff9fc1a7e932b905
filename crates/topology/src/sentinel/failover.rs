//! The steps of a failover, from the election to the promotion.

use std::ops::Range;
use std::time::Duration;

use super::Level::{Notice, Warning};
use super::context::Context;
use super::election::Tally;
use super::group::{Group, PRIMARY};
use super::instance::{Progress, Role};
use super::link::Request;
use crate::protocol::{Epoch, Fence, Order};
use crate::{Address, Moment};

/// A forced failover has no votes to make its epoch its own, and two primaries of one epoch could
/// never be put in order. So it skips ahead, by chance, to where no election will meet it. Not
/// too far, since [fencing tokens](crate::terms) hold the epoch.
const FORCED_STRIDE: Range<u64> = 1_000..20_000;

pub struct Failover {
    pub epoch: Epoch,
    /// An operator asked for it, so it needs neither a cause nor votes.
    pub is_forced: bool,
    /// How many nodes must be fenced. `None` under Redis's rules.
    pub fence_quorum: Option<usize>,
    pub step: Step,
    pub step_since: Moment,
}

#[derive(Clone)]
pub enum Step {
    Electing,
    Selecting,
    Promoting(Address),
    /// The new primary is in place, and the replicas are being moved to it.
    Reconfiguring,
}

pub enum Choice {
    Node(usize),
    /// More answers are on their way.
    NotYet,
    Nobody,
}

impl Group {
    pub fn start_failover(&mut self, ctx: &mut Context, is_forced: bool) {
        let stride = if is_forced { ctx.rng.u64(FORCED_STRIDE) } else { 1 };
        // Epochs travel as signed integers, and one that cannot be sent cannot be won.
        let epoch =
            ctx.current_epoch.max(self.vote.epoch).saturating_add(stride).min(i64::MAX as u64);
        ctx.raise_epoch(&self.options, epoch);
        self.event(ctx, Warning, "+try-failover", PRIMARY, "");
        self.vote_for(ctx, &ctx.id.clone(), epoch);
        for instance in &mut self.instances {
            (instance.progress, instance.opinion.asked_at) = (Progress::None, None);
        }
        let (step, step_since) = (Step::Electing, ctx.now);
        self.failover = Some(Failover { epoch, is_forced, fence_quorum: None, step, step_since });
        self.candidacy_at = None;
    }

    pub fn advance_failover(&mut self, ctx: &mut Context) {
        // A step that ends at once leads straight into the next.
        while self.take_step(ctx) {}
    }

    /// Returns whether another step has begun.
    fn take_step(&mut self, ctx: &mut Context) -> bool {
        let Some(failover) = &self.failover else { return false };
        let (epoch, waited) = (failover.epoch, ctx.since(failover.step_since));
        let next = match failover.step.clone() {
            Step::Electing => self.elect(ctx, epoch, waited),
            Step::Selecting => self.select(ctx, epoch, waited),
            Step::Promoting(address) => self.await_promotion(ctx, epoch, &address, waited),
            Step::Reconfiguring => {
                self.reconfigure_replicas(ctx, waited);
                None
            }
        };
        let (Some(failover), Some(step)) = (&mut self.failover, next) else { return false };
        (failover.step, failover.step_since) = (step, ctx.now);
        true
    }

    fn elect(&mut self, ctx: &mut Context, epoch: Epoch, waited: Duration) -> Option<Step> {
        let is_forced = self.failover.as_ref()?.is_forced;
        let has_own_vote = self.saved_vote(ctx) == Some((&ctx.id, epoch));
        match self.tally(ctx, epoch) {
            Tally::Won => {}
            _ if is_forced && has_own_vote => {}
            Tally::Split => {
                if self.vote.epoch == epoch {
                    self.plan_revote(ctx);
                }
                return self.abort(ctx, "-failover-abort-not-elected");
            }
            Tally::Open if self.vote.epoch > epoch || waited > self.patience(ctx) => {
                return self.abort(ctx, "-failover-abort-not-elected");
            }
            Tally::Open => return None,
        }
        self.event(ctx, Warning, "+elected-leader", PRIMARY, "");
        self.event(ctx, Warning, "+failover-state-select-slave", PRIMARY, "");
        self.failover.as_mut()?.fence_quorum = self.fence_quorum(ctx);
        for instance in &mut self.instances {
            instance.info_asked_at = None;
        }
        Some(Step::Selecting)
    }

    /// How long a step may take that needs nothing but answers.
    pub fn patience(&self, ctx: &Context) -> Duration {
        ctx.timings.election_timeout.min(self.options.failover_timeout)
    }

    fn select(&mut self, ctx: &mut Context, epoch: Epoch, waited: Duration) -> Option<Step> {
        let Failover { is_forced, fence_quorum, step_since, .. } = *self.failover.as_ref()?;
        let fence = Fence { epoch, leader: ctx.id.clone() };
        let choice = match fence_quorum {
            Some(quorum) => self.fence_and_choose(ctx, &fence, quorum, is_forced, waited),
            None => self.choose_replica(ctx, step_since),
        };
        let at = match choice {
            Choice::Node(at) => at,
            Choice::NotYet if waited <= self.patience(ctx) => return None,
            Choice::NotYet | Choice::Nobody => {
                return self.abort(ctx, "-failover-abort-no-good-slave");
            }
        };
        self.event(ctx, Warning, "+selected-slave", at, "");
        self.event(ctx, Notice, "+failover-state-send-slaveof-noone", at, "");
        let node = &mut self.instances[at];
        match fence_quorum {
            Some(_) => {
                node.order(ctx, &self.options, Request::Promote(epoch), &Order::Promote(fence))
            }
            None => {
                if node.standing().is_some() {
                    node.order(
                        ctx,
                        &self.options,
                        Request::Other("REPLCONF"),
                        &Order::Elected(epoch),
                    );
                }
                node.repoint(ctx, &self.options, None)
            }
        }
        self.event(ctx, Notice, "+failover-state-wait-promotion", at, "");
        Some(Step::Promoting(self.instances[at].address.clone()))
    }

    fn await_promotion(
        &mut self,
        ctx: &mut Context,
        epoch: Epoch,
        address: &Address,
        waited: Duration,
    ) -> Option<Step> {
        let is_fenced = self.failover.as_ref()?.fence_quorum.is_some();
        let is_promoted = |at: &usize| {
            let node = &self.instances[*at];
            node.reported_role() == Role::Primary
                && node.report().is_some_and(|report| {
                    !report.says(|standing| standing.restart_guard)
                        && (!is_fenced || report.position().epoch == epoch)
                })
        };
        let Some(at) = self.find_node(ctx, address).filter(is_promoted) else {
            let limit = if is_fenced { self.patience(ctx) } else { self.options.failover_timeout };
            return if waited > limit {
                self.abort(ctx, "-failover-abort-slave-timeout")
            } else {
                None
            };
        };
        self.event(ctx, Warning, "+promoted-slave", at, "");
        self.event(ctx, Warning, "+failover-state-reconf-slaves", PRIMARY, "");
        self.switch_primary(ctx, address, epoch, "leader");
        Some(Step::Reconfiguring)
    }

    pub fn handle_refused_promotion(&mut self, ctx: &mut Context, epoch: Epoch) {
        if self.failover.as_ref().is_some_and(|failover| failover.epoch == epoch) {
            self.abort(ctx, "-failover-abort-no-good-slave");
        }
    }

    fn abort(&mut self, ctx: &mut Context, why: &'static str) -> Option<Step> {
        self.event(ctx, Warning, why, PRIMARY, "");
        self.end_failover();
        None
    }

    pub fn end_failover(&mut self) {
        self.failover = None;
        self.instances.iter_mut().for_each(|instance| instance.progress = Progress::None);
    }
}
