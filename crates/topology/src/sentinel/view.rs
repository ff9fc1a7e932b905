//! A group as clients are shown it.

use std::time::Duration;

use super::Options;
use super::context::Context;
use super::failover::Step;
use super::group::Group;
use super::instance::{Instance, Progress, Role};
use crate::protocol::Epoch;
use crate::{Address, Moment};

/// The names and values of SENTINEL MASTER, REPLICAS and SENTINELS, in Redis's order.
pub type Fields = Vec<(&'static str, String)>;

#[derive(Clone, Copy)]
pub struct GroupView<'a> {
    pub(super) group: &'a Group,
    pub(super) ctx: &'a Context,
}

impl<'a> GroupView<'a> {
    pub fn name(self) -> &'a str {
        &self.group.name
    }

    pub fn options(self) -> &'a Options {
        &self.group.options
    }

    pub fn primary_address(self) -> Address {
        self.ctx.announced(&self.group.primary().address)
    }

    pub fn config_epoch(self) -> Epoch {
        self.group.config_epoch
    }

    /// The epoch of the failover that this sentinel is running, or standing for.
    pub fn failover_epoch(self) -> Option<Epoch> {
        self.group.failover.as_ref().map(|failover| failover.epoch)
    }

    /// `ok`, `sdown` or `odown`.
    pub fn status(self) -> &'static str {
        match (self.group.objectively_down_since, self.group.primary().down_since) {
            (Some(_), _) => "odown",
            (None, Some(_)) => "sdown",
            (None, None) => "ok",
        }
    }

    pub fn replica_count(self) -> usize {
        self.group.replicas().count()
    }

    /// This one included, as in the next two.
    pub fn sentinel_count(self) -> usize {
        1 + self.group.sentinels().count()
    }

    pub fn usable_sentinels(self) -> usize {
        1 + self.group.sentinels().filter(|other| other.down_since.is_none()).count()
    }

    pub fn majority(self) -> usize {
        self.group.majority()
    }

    pub fn primary(self) -> Fields {
        self.describe(self.group.primary())
    }

    /// Without those that have `replica-announced no`.
    pub fn replicas(self) -> Vec<Fields> {
        let is_announced = |replica: &&Instance| replica.report().is_none_or(|r| r.is_announced);
        self.group.replicas().filter(is_announced).map(|replica| self.describe(replica)).collect()
    }

    pub fn sentinels(self) -> Vec<Fields> {
        self.group.sentinels().map(|other| self.describe(other)).collect()
    }

    /// The last INFO of the primary and of each replica, and its age.
    pub fn cached_info(self) -> Vec<Option<(Duration, &'a str)>> {
        let cached = |node: &'a Instance| {
            node.info.as_ref().map(|i| (self.ctx.since(i.at), i.text.as_str()))
        };
        self.group.nodes().map(cached).collect()
    }

    fn age(self, since: impl Into<Option<Moment>>) -> String {
        millis(since.into().map_or(Duration::ZERO, |since| self.ctx.since(since)))
    }

    fn describe(self, instance: &Instance) -> Fields {
        let (group, pings) = (self.group, &instance.pings);
        let address = self.ctx.announced(&instance.address);
        let is_primary = instance.role == Role::Primary;
        let mut fields = vec![
            ("name", group.name_of(self.ctx, instance)),
            ("ip", address.host),
            ("port", address.port.to_string()),
            ("runid", instance.run_id.clone()),
            ("flags", self.flags(instance)),
            ("link-pending-commands", instance.commands.pending().to_string()),
            ("link-refcount", "1".into()),
        ];
        if let Some(failover) = group.failover.as_ref().filter(|_| is_primary) {
            let state = match failover.step {
                Step::Electing => "wait_start",
                Step::Selecting => "select_slave",
                Step::Promoting(_) => "wait_promotion",
                Step::Reconfiguring => "reconf_slaves",
            };
            fields.push(("failover-state", state.into()));
        }
        fields.extend([
            ("last-ping-sent", self.age(pings.unanswered_since)),
            ("last-ok-ping-reply", self.age(pings.alive_at)),
            ("last-ping-reply", self.age(pings.replied_at)),
        ]);
        fields.extend(instance.down_since.map(|since| ("s-down-time", self.age(since))));
        let objectively_down = group.objectively_down_since.filter(|_| is_primary);
        fields.extend(objectively_down.map(|since| ("o-down-time", self.age(since))));
        fields.push(("down-after-milliseconds", millis(group.options.down_after)));
        if instance.role != Role::Sentinel {
            fields.extend([
                ("info-refresh", self.age(instance.info.as_ref().map(|info| info.at))),
                ("role-reported", instance.reported_role().name().into()),
                ("role-reported-time", self.age(instance.role_since)),
            ]);
        }
        fields.extend(match instance.role {
            Role::Primary => self.primary_fields(),
            Role::Replica => replica_fields(instance),
            Role::Sentinel => {
                let (leader, epoch) = instance.opinion.vote.clone().unwrap_or(("?".into(), 0));
                vec![
                    ("last-hello-message", self.age(instance.hello_heard_at)),
                    ("voted-leader", leader),
                    ("voted-leader-epoch", epoch.to_string()),
                ]
            }
        });
        fields
    }

    fn primary_fields(self) -> Fields {
        let options = self.options();
        let mut fields = vec![
            ("config-epoch", self.config_epoch().to_string()),
            ("num-slaves", self.replica_count().to_string()),
            ("num-other-sentinels", (self.sentinel_count() - 1).to_string()),
            ("quorum", options.quorum.to_string()),
            ("failover-timeout", millis(options.failover_timeout)),
            ("parallel-syncs", options.parallel_syncs.to_string()),
        ];
        fields
            .extend(options.notification_script.clone().map(|path| ("notification-script", path)));
        fields.extend(
            options.client_reconfig_script.clone().map(|path| ("client-reconfig-script", path)),
        );
        fields
    }

    fn flags(self, instance: &Instance) -> String {
        let is_primary = instance.role == Role::Primary;
        let failover = self.group.failover.as_ref();
        let is_connected = instance.commands.is_up()
            && (instance.role == Role::Sentinel || instance.hellos.is_up());
        let is_promoted = failover
            .is_some_and(|f| matches!(&f.step, Step::Promoting(node) if *node == instance.address));
        let flags = [
            (instance.down_since.is_some(), "s_down"),
            (is_primary && self.group.objectively_down_since.is_some(), "o_down"),
            (true, instance.role.name()),
            (!is_connected, "disconnected"),
            (instance.opinion.is_down, "master_down"),
            (is_primary && failover.is_some(), "failover_in_progress"),
            (is_promoted, "promoted"),
            (matches!(instance.progress, Progress::ReconfSent(_)), "reconf_sent"),
            (matches!(instance.progress, Progress::ReconfUnderway), "reconf_inprog"),
            (matches!(instance.progress, Progress::ReconfDone), "reconf_done"),
            (is_primary && failover.is_some_and(|failover| failover.is_forced), "force_failover"),
        ];
        Vec::from_iter(flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)))
            .join(",")
    }
}

fn replica_fields(replica: &Instance) -> Fields {
    let report = replica.report();
    let upstream = report.and_then(|report| report.upstream.as_ref());
    let down_for = upstream.map_or(Some(Duration::ZERO), |upstream| upstream.down_for);
    vec![
        // Redis passes on INFO's -1 seconds, which stands for a link that was never up.
        ("master-link-down-time", down_for.map_or("-1000".into(), millis)),
        (
            "master-link-status",
            if upstream.is_some_and(|up| up.is_up) { "ok" } else { "err" }.into(),
        ),
        ("master-host", upstream.map_or("?", |up| &up.primary.host).into()),
        ("master-port", upstream.map_or(0, |up| up.primary.port).to_string()),
        ("slave-priority", report.map_or(100, |report| report.priority).to_string()),
        ("slave-repl-offset", report.map_or(0, |report| report.offset).to_string()),
        (
            "replica-announced",
            u8::from(report.is_none_or(|report| report.is_announced)).to_string(),
        ),
    ]
}

fn millis(span: Duration) -> String {
    span.as_millis().to_string()
}
