//! The choice of a replica under Redis's rules.

use std::cmp::Reverse;
use std::time::Duration;

use super::context::Context;
use super::failover::Choice;
use super::group::{Group, PRIMARY};
use super::instance::Role;
use super::monitor::Cause;
use super::report::Report;
use crate::Moment;

/// How long the choice waits for a slow replica's latest offset.
const STRAGGLER_WAIT: Duration = Duration::from_millis(500);

impl Group {
    /// Compares what the replicas have reported since `elected_at`.
    pub fn choose_replica(&self, ctx: &Context, elected_at: Moment) -> Choice {
        let is_fresh =
            |at: usize| self.instances[at].info.as_ref().is_some_and(|i| i.at >= elected_at);
        let awaited = self.places_of(Role::Replica).into_iter();
        let mut awaited =
            awaited.filter(|at| self.instances[*at].is_responsive(ctx) && !is_fresh(*at));
        if awaited.next().is_some() && ctx.since(elected_at) < STRAGGLER_WAIT {
            return Choice::NotYet;
        }
        let Some((at, report)) = self.best_replica(ctx) else {
            return if self.has_swapped_roles(ctx) {
                Choice::Node(PRIMARY)
            } else {
                Choice::Nobody
            };
        };
        // If the best replica can still reach the primary, then the primary may not be dead after all.
        let is_forced = self.failover.as_ref().is_some_and(|failover| failover.is_forced);
        if !is_forced
            && self.cause(ctx, PRIMARY) == Some(Cause::Death)
            && !report.says(|standing| standing.master_link_refused)
        {
            return Choice::NotYet;
        }
        Choice::Node(at)
    }

    pub fn best_replica(&self, ctx: &Context) -> Option<(usize, &Report)> {
        let fit = self.places_of(Role::Replica).into_iter().filter(|at| self.is_fit(ctx, *at));
        fit.filter_map(|at| Some((at, self.instances[at].report()?))).min_by_key(|(at, report)| {
            // Offsets compare only within one history, so strays and fresh starts come last.
            let is_behind = (!report.has_whole_history(), !self.follows_primary(ctx, *at));
            (is_behind, report.priority, Reverse(report.offset), report.run_id.to_ascii_lowercase())
        })
    }

    /// Without configuration files, both nodes of a failover can restart in their first roles. The
    /// guarded one then waits for its replica to be promoted, and that is the watched primary.
    fn has_swapped_roles(&self, ctx: &Context) -> bool {
        let primary = self.primary();
        let is_guarded = |at: &usize| {
            self.instances[*at]
                .report()
                .is_some_and(|it| it.says(|standing| standing.restart_guard))
        };
        let has_data = |own: &Report| own.upstream.is_some() && own.offset > 0 && own.priority > 0;
        primary.has_reported_within(ctx, ctx.timings.info_period * 3)
            && primary.report().is_some_and(has_data)
            && self.places_of(Role::Replica).iter().any(is_guarded)
    }

    fn is_fit(&self, ctx: &Context, at: usize) -> bool {
        let (replica, primary) = (&self.instances[at], self.primary());
        let Some(report) = replica.report() else { return false };
        let validity = match primary.down_since {
            Some(_) => ctx.timings.ping_period * 5,
            None => ctx.timings.info_period * 3,
        };
        let outage = primary.down_since.map_or(Duration::ZERO, |since| ctx.since(since));
        let cut_off_for = report.upstream.as_ref().and_then(|upstream| upstream.down_for);
        // Old data is still better than the nothing that a restarted primary has.
        let is_last_hope = self.cause(ctx, PRIMARY) == Some(Cause::Restart);
        let is_outdated =
            cut_off_for > Some(outage + self.options.down_after * 10) && !is_last_hope;
        // A node that has restarted may be empty, or hold only what clients wrote to it since.
        let has_primarys_data = report.upstream.is_some()
            && report.offset > 0
            && (is_last_hope || primary.report().is_some_and(|own| own.history == report.history));
        let is_stranger = report.says(|standing| !standing.history_complete) && !has_primarys_data;
        replica.is_responsive(ctx)
            && replica.has_reported_within(ctx, validity)
            && report.priority > 0
            && !is_outdated
            && !is_stranger
    }
}
