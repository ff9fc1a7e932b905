//! Pointing replicas at the primary: in turn after a failover, and whenever one strays.

use std::time::Duration;

use super::Level::{Notice, Warning};
use super::context::Context;
use super::group::{Group, PRIMARY};
use super::instance::{Instance, Progress, Role};
use super::link::Request;
use crate::protocol::Order;

impl Group {
    /// The last step of a failover. At most `parallel-syncs` replicas are moving at once.
    pub fn reconfigure_replicas(&mut self, ctx: &mut Context, waited: Duration) {
        let mut replicas = self.places_of(Role::Replica);
        replicas.iter().for_each(|at| self.note_reconf_progress(ctx, *at));
        replicas.retain(|at| {
            let replica = &self.instances[*at];
            // A change of role closes the other sentinels' links, and theirs may have closed ours.
            let may_answer = replica.down_since.is_none() && !replica.commands.looks_dead();
            !matches!(replica.progress, Progress::ReconfDone)
                && (may_answer || replica.is_responsive(ctx))
        });
        // The old primary may need a full sync, so it goes last.
        replicas.sort_by_key(|at| self.instances[*at].reported_role() == Role::Primary);

        let has_timed_out = waited > self.options.failover_timeout;
        let is_waiting = |replica: &Instance| matches!(replica.progress, Progress::None);
        let mut moving = replicas.iter().filter(|at| !is_waiting(&self.instances[**at])).count();
        for &at in &replicas {
            let replica = &self.instances[at];
            // A node that takes writes as a second primary cannot wait for its turn.
            let has_turn = moving < self.options.parallel_syncs
                || has_timed_out
                || replica.reported_role() == Role::Primary;
            if has_turn && is_waiting(replica) && replica.is_responsive(ctx) && self.is_sound(ctx) {
                self.point_at_primary(ctx, at);
                self.instances[at].progress = Progress::ReconfSent(ctx.now);
                let kind =
                    if has_timed_out { "+slave-reconf-sent-be" } else { "+slave-reconf-sent" };
                self.event(ctx, Notice, kind, at, "");
                moving += 1;
            }
        }
        if has_timed_out {
            self.event(ctx, Warning, "+failover-end-for-timeout", PRIMARY, "");
        }
        if has_timed_out || replicas.is_empty() {
            self.event(ctx, Warning, "+failover-end", PRIMARY, "");
            self.end_failover();
        }
    }

    fn note_reconf_progress(&mut self, ctx: &mut Context, at: usize) {
        loop {
            let replica = &self.instances[at];
            let (progress, kind) = match replica.progress {
                Progress::ReconfSent(_) if self.follows_primary(ctx, at) => {
                    (Progress::ReconfUnderway, "+slave-reconf-inprog")
                }
                Progress::ReconfSent(sent_at)
                    if ctx.since(sent_at) > ctx.timings.replica_reconf_timeout =>
                {
                    (Progress::ReconfDone, "-slave-reconf-sent-timeout")
                }
                Progress::ReconfUnderway if is_linked(replica) => {
                    (Progress::ReconfDone, "+slave-reconf-done")
                }
                _ => return,
            };
            self.instances[at].progress = progress;
            self.event(ctx, Notice, kind, at, "");
        }
    }

    /// Brings back a replica that has just reported another role or primary. It first waits, in
    /// case the replica is right and this sentinel has missed a failover.
    pub fn correct_replica(&mut self, ctx: &mut Context, at: usize) {
        if self.follows_primary(ctx, at) || !self.is_sound(ctx) {
            return;
        }
        let replica = &self.instances[at];
        let (kind, since, wait) = if replica.reported_role() == Role::Primary {
            ("+convert-to-slave", replica.role_since, ctx.timings.hearsay())
        } else if self.fence_quorum(ctx).is_some() {
            // The primary acknowledges nothing without replicas, and a stale order is refused.
            ("+fix-slave-config", replica.upstream_since, ctx.timings.hearsay())
        } else {
            // Its turn in another sentinel's failover may be yet to come.
            ("+fix-slave-config", replica.upstream_since, self.options.failover_timeout)
        };
        if ctx.since(since) > wait && replica.is_responsive(ctx) && self.stalled_since.is_none() {
            self.point_at_primary(ctx, at);
            let replica = &mut self.instances[at];
            (replica.role_since, replica.upstream_since) = (ctx.now, ctx.now);
            self.event(ctx, Notice, kind, at, "");
        }
    }

    pub fn follows_primary(&self, ctx: &Context, at: usize) -> bool {
        self.instances[at].report().is_some_and(|report| {
            let is_fenced = report.says(|standing| !standing.fence.leader.is_empty());
            let primary = report.upstream.as_ref().map(|upstream| &upstream.primary);
            !is_fenced
                && primary.is_some_and(|primary| ctx.hosts.same(primary, &self.primary().address))
        })
    }

    /// Whether the primary is fit to be followed. A replica that follows it gives up its own data.
    fn is_sound(&self, ctx: &Context) -> bool {
        let primary = self.primary();
        primary.down_since.is_none()
            && primary.commands.is_up()
            && primary.has_reported_within(ctx, ctx.timings.info_period * 2)
            && primary.reported_role() == Role::Primary
            && !primary.standing().is_some_and(|standing| standing.restart_guard)
    }

    fn point_at_primary(&mut self, ctx: &mut Context, at: usize) {
        let primary = self.primary().address.clone();
        let epoch = self.primary().standing().map(|standing| standing.history_epoch);
        match epoch.filter(|_| self.fence_quorum(ctx).is_some()) {
            Some(epoch) => {
                let order = Order::Follow { epoch, primary: ctx.announced(&primary) };
                self.instances[at].order(ctx, &self.options, Request::Follow, &order);
            }
            None => self.instances[at].repoint(ctx, &self.options, Some(&primary)),
        }
    }
}

fn is_linked(replica: &Instance) -> bool {
    replica
        .report()
        .and_then(|report| report.upstream.as_ref())
        .is_some_and(|upstream| upstream.is_up)
}
