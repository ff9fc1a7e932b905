//! Asking instances how they are, and judging by the answers whether they are down.

use std::time::Duration;

use resp::Value;

use super::context::Context;
use super::group::{Group, MAX_INSTANCES, PRIMARY};
use super::instance::{Info, Instance, Progress, Role};
use super::link::Request;
use super::report::Report;
use super::{Action, Level, TICK};

/// Silence is counted from the first unanswered ping, so this is how much later than
/// `down-after-milliseconds` a larder primary's can be noticed.
const CLOSE_PING_PERIOD: Duration = Duration::from_millis(100);
/// INFO's period while the group needs watching.
const ALERT_INFO_PERIOD: Duration = Duration::from_secs(1);
/// For this long after the primary goes down, and during a failover, questions go out every tick.
const URGENCY: Duration = Duration::from_secs(3);

/// Why an instance is subjectively down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It has been of no use for as long as Redis's sentinels wait.
    Timeout,
    /// Its process seems to be gone.
    Death,
    /// It says that it has restarted, and must be replaced.
    Restart,
}

impl Group {
    /// Keeps the links up, and sends the periodic commands.
    pub fn probe(&mut self, ctx: &mut Context) {
        for at in 0..self.instances.len() {
            let (info_period, ping_period) = (self.info_period(ctx, at), self.ping_period(ctx, at));
            let instance = &mut self.instances[at];
            instance.maintain_links(ctx, &self.name, &self.options);
            if !instance.commands.has_room() {
                continue;
            }
            if instance.role != Role::Sentinel
                && ctx.is_due(instance.info_asked_at, info_period)
                && !instance.commands.awaits(Request::Info)
            {
                instance.ask_info(ctx, &self.options);
            }
            instance.ping_if_due(ctx, &self.options, ping_period);
            if ctx.is_due(instance.hello_sent_at, ctx.timings.publish_period) {
                self.send_hello(ctx, at);
            }
        }
    }

    pub fn is_urgent(&self, ctx: &Context) -> bool {
        let since = [self.primary().down_since, self.failover.as_ref().map(|f| f.step_since)];
        since.into_iter().flatten().any(|since| ctx.since(since) < URGENCY)
    }

    fn info_period(&self, ctx: &Context, at: usize) -> Duration {
        if self.is_urgent(ctx) {
            return TICK;
        }
        let instance = &self.instances[at];
        let is_unsettled = instance.report().is_none_or(|report| match &report.upstream {
            Some(upstream) => at == PRIMARY || !upstream.is_up,
            None => at != PRIMARY,
        });
        // A failover counts on knowing every replica that may have acknowledged a write.
        let counts_replicas = instance.standing().is_some_and(|s| s.min_replicas_to_ack > 0);
        let is_alert = is_unsettled
            || counts_replicas
            || self.replicas().next().is_none()
            || self.primary().down_since.is_some()
            || self.failover.is_some();
        ctx.timings.info_period.min(if is_alert { ALERT_INFO_PERIOD } else { Duration::MAX })
    }

    fn ping_period(&self, ctx: &Context, at: usize) -> Duration {
        let instance = &self.instances[at];
        let is_close = at == PRIMARY
            && instance.standing().is_some()
            && !instance.commands.awaits(Request::Ping);
        let usual = ctx.timings.ping_period.min(self.options.down_after);
        usual.min(if is_close { CLOSE_PING_PERIOD } else { Duration::MAX })
    }

    pub fn handle_reply(&mut self, ctx: &mut Context, at: usize, request: Request, reply: &Value) {
        let error = match reply {
            Value::Error(text) => Some(String::from_utf8_lossy(text)),
            _ => None,
        };
        match request {
            Request::Ping => self.instances[at].handle_pong(ctx, &self.options, reply),
            Request::Info => self.handle_info(ctx, at, reply),
            Request::Opinion => self.handle_opinion(ctx, at, reply),
            Request::Fence(epoch) => self.handle_fence_reply(ctx, at, epoch, error.is_none()),
            Request::FinalInfo(epoch) => {
                self.handle_info(ctx, at, reply);
                self.handle_final_report(ctx, at, epoch, reply.as_str().and_then(Report::parse));
            }
            Request::Promote(_) | Request::Follow if error.is_none() => {
                self.instances[at].settle(ctx, &self.options);
            }
            Request::Promote(epoch) => self.handle_refused_promotion(ctx, epoch),
            Request::Follow | Request::Settle | Request::Other(_) => {}
        }
        let command = match request {
            Request::Fence(_) | Request::Promote(_) | Request::Follow => "REPLCONF",
            Request::Other(command) => command,
            _ => return,
        };
        if let Some(error) = error {
            let address = &self.instances[at].address;
            ctx.actions
                .push_back(Action::Complain(format!("{address} refused {command}: {error:.200}")));
        }
    }

    fn handle_info(&mut self, ctx: &mut Context, at: usize, reply: &Value) {
        let Some(text) = reply.as_bytes().map(String::from_utf8_lossy) else { return };
        let Some(report) = Report::parse(&text) else { return };
        let instance = &mut self.instances[at];
        let has_rebooted = !instance.run_id.is_empty() && instance.run_id != report.run_id;
        let old_role = instance.reported_role();
        let followed = |report: &Report| report.upstream.as_ref().map(|up| up.primary.clone());
        if instance.report().and_then(followed) != followed(&report) {
            instance.upstream_since = ctx.now;
        }
        instance.run_id.clone_from(&report.run_id);
        instance.info = Some(Info { text: text.into_owned(), report: report.clone(), at: ctx.now });
        let (role, new_role) = (instance.role, instance.reported_role());

        if has_rebooted {
            instance.rebooted_at = Some(ctx.now);
            if let Progress::Fenced(_) = instance.progress {
                instance.progress = Progress::None;
            }
            self.event(ctx, Level::Notice, "+reboot", at, "");
        }
        if new_role != old_role {
            self.instances[at].role_since = ctx.now;
            let kind = if new_role == role { "+role-change" } else { "-role-change" };
            self.event(
                ctx,
                Level::Verbose,
                kind,
                at,
                &format!(" new reported role is {}", new_role.name()),
            );
        }
        if let Some(upstream) = &report.upstream {
            ctx.locate(&upstream.primary.host);
        }
        if let Some(standing) = &report.standing {
            // The nodes remember epochs even if every sentinel has lost its file.
            ctx.raise_epoch(&self.options, standing.fence.epoch.min(i64::MAX as u64));
        }
        if at == PRIMARY {
            self.discover_replicas(ctx, report);
        } else if ctx.tilted_since.is_none() && self.failover.is_none() {
            self.correct_replica(ctx, at);
        }
    }

    fn discover_replicas(&mut self, ctx: &mut Context, report: Report) {
        for address in report.replicas.into_iter().take(MAX_INSTANCES) {
            if ctx.locate(&address.host)
                && self.find_node(ctx, &address).is_none()
                && self.replicas().count() < MAX_INSTANCES
            {
                self.instances.push(Instance::new(Role::Replica, address, ctx.now));
                ctx.changed();
                self.event(ctx, Level::Notice, "+slave", self.instances.len() - 1, "");
            }
        }
    }

    pub fn cause(&self, ctx: &Context, at: usize) -> Option<Cause> {
        let (instance, options) = (&self.instances[at], &self.options);
        // A primary that could not rewrite its configuration comes back as the replica that it was.
        let is_back_as_replica =
            instance.report().is_some_and(|report| {
                report.upstream.is_some() && report.says(|standing| !standing.history_complete)
            }) && instance.info.as_ref().is_some_and(|info| info.at >= instance.role_since);
        let has_restarted = instance.pings.is_guarded || is_back_as_replica;
        if at == PRIMARY && has_restarted && instance.commands.is_up() {
            return Some(Cause::Restart);
        }
        if instance.silence(ctx) > options.down_after {
            return Some(Cause::Timeout);
        }
        if at != PRIMARY {
            return None;
        }
        let is_demoted = instance.reported_role() == Role::Replica
            && ctx.since(instance.role_since) > options.down_after + ctx.timings.info_period * 2;
        let loads_too_long = !options.reboot_down_after.is_zero()
            && instance.rebooted_at.is_some_and(|at| ctx.since(at) > options.reboot_down_after);
        if is_demoted || loads_too_long {
            return Some(Cause::Timeout);
        }
        // Only larder holds its writes when it is cut off in a way that looks like death.
        (instance.standing().is_some() && instance.commands.looks_dead()).then_some(Cause::Death)
    }

    /// Decides who is subjectively down, and whether the primary is objectively so.
    pub fn judge(&mut self, ctx: &mut Context) {
        for at in 0..self.instances.len() {
            let is_down = self.cause(ctx, at).is_some();
            if is_down != self.instances[at].down_since.is_some() {
                self.instances[at].down_since = is_down.then_some(ctx.now);
                self.event(ctx, Level::Warning, if is_down { "+sdown" } else { "-sdown" }, at, "");
            }
        }

        let cause = self.cause(ctx, PRIMARY);
        let agreeing = 1 + self.sentinels().filter(|other| other.opinion.is_down).count();
        let needed = match cause {
            Some(Cause::Death) => self.options.quorum.max(self.majority()),
            _ => self.options.quorum,
        };
        let is_down = cause.is_some() && agreeing >= needed;
        if is_down != self.objectively_down_since.is_some() {
            self.objectively_down_since = is_down.then_some(ctx.now);
            let tally = format!(" #quorum {agreeing}/{}", self.options.quorum);
            let (kind, detail) = if is_down { ("+odown", tally.as_str()) } else { ("-odown", "") };
            self.event(ctx, Level::Warning, kind, PRIMARY, detail);
        }
        self.stalled_since = self.is_stalled(ctx).then(|| self.stalled_since.unwrap_or(ctx.now));
    }
}
