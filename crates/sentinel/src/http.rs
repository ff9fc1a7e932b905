//! What a sentinel tells its HTTP port. Each question goes to the event loop by mail.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use acl::User;
use health::{Info, Metrics};
use net::{Mailbox, TlsAcceptor};
use server::StartError;
use server::role::http::{open_port, refusal_of};
use topology::sentinel::GroupView;
use web::{Chart, Line, Login, Port, Row, Source, State, Table, Unit};

use crate::commands::{info_text, unix_millis};
use crate::driver::{Driver, Mail};

const PATIENCE: Duration = Duration::from_secs(5);
const USABLE_SENTINELS: &str = "redis_sentinel_master_ok_sentinels";
const USABLE_REPLICAS: &str = "redis_sentinel_master_ok_slaves";
const ROUND_TRIPS: &str = "larder_sentinel_request_duration_seconds";

const CHARTS: [Chart; 3] = [
    Chart {
        title: "Round trips",
        unit: Unit::Seconds,
        lines: &[Line::Percentiles { metric: ROUND_TRIPS, scale: 1.0 }],
    },
    Chart {
        title: "Sentinels that answer",
        unit: Unit::Count,
        lines: &[Line::Each { metric: USABLE_SENTINELS, label: "master_name" }],
    },
    Chart {
        title: "Replicas that answer",
        unit: Unit::Count,
        lines: &[Line::Each { metric: USABLE_REPLICAS, label: "master_name" }],
    },
];

pub fn open(driver: &Driver) -> Result<Option<Port>, StartError> {
    let (mailbox, tls) = (driver.mailbox.clone(), driver.listeners.endpoints().acceptor);
    open_port(&driver.config, || Arc::new(Watcher { mailbox, tls }))
}

struct Watcher {
    mailbox: Arc<Mailbox<Mail>>,
    tls: Option<TlsAcceptor>,
}

impl Watcher {
    /// Nothing if the event loop is stuck.
    fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Driver) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = mpsc::channel();
        self.mailbox.post(Mail::Task(Box::new(move |driver| _ = reply.send(question(driver)))));
        answer.recv_timeout(PATIENCE).ok()
    }
}

impl Source for Watcher {
    fn role(&self) -> &'static str {
        "sentinel"
    }

    fn metrics(&self) -> Option<Metrics> {
        self.ask(|driver| {
            let text = info_text(driver, driver.clients.values().collect(), |_| true);
            let mut metrics = Metrics::from_info(&Info::parse(&text));
            driver.sentinel.groups().for_each(|group| measure(group, &mut metrics));
            let help = "The round trips of its requests to nodes and other sentinels.";
            metrics.histogram(ROUND_TRIPS, help, &[], driver.links.round_trips.histogram());
            metrics
        })
    }

    fn is_ready(&self) -> Result<(), String> {
        match self.ask(|driver| driver.sentinel.tilted_for().is_some()) {
            Some(false) => Ok(()),
            Some(true) => Err("the sentinel is in TILT mode".into()),
            None => Err("the sentinel does not answer".into()),
        }
    }

    fn log_in(&self, login: Option<&Login>) -> Option<Arc<User>> {
        let login = login.cloned();
        self.ask(move |driver| {
            let user = Login::among(login.as_ref(), &driver.users);
            if let (Some(login), None) = (&login, &user) {
                driver.acl_log.record(
                    refusal_of(login),
                    driver.config.acllog_max_len,
                    unix_millis(),
                );
            }
            user
        })?
    }

    fn is_protected(&self) -> bool {
        self.ask(|driver| driver.is_protected()).unwrap_or(true)
    }

    fn tls(&self) -> Option<TlsAcceptor> {
        self.tls.clone()
    }

    fn charts(&self) -> &'static [Chart] {
        &CHARTS
    }

    fn tables(&self) -> Vec<Table> {
        let columns = &["Group", "Primary", "Status", "Replicas", "Sentinels", "Quorum", "Epoch"];
        let rows = self.ask(|driver| driver.sentinel.groups().map(describe).collect());
        Vec::from_iter(rows.map(|rows| Table { title: "Groups", columns, rows }))
    }
}

fn measure(group: GroupView, metrics: &mut Metrics) {
    let (primary, options) = (group.primary_address(), group.options());
    let address = format!("{}:{}", primary.host, primary.port);
    let labels = [("master_name", group.name()), ("master_address", &address)];
    let mut gauge = |name, help, value| metrics.gauge(name, help, &labels, value);
    gauge(USABLE_SENTINELS, "Sentinels that answer.", group.usable_sentinels() as f64);
    gauge(USABLE_REPLICAS, "Replicas that answer.", usable_replicas(group) as f64);
    gauge("redis_sentinel_master_config_epoch", "The epoch.", group.config_epoch() as f64);
    for (name, value) in [
        ("redis_sentinel_master_setting_ckquorum", options.quorum as f64),
        ("redis_sentinel_master_setting_parallel_syncs", options.parallel_syncs as f64),
        ("redis_sentinel_master_setting_failover_timeout", millis(options.failover_timeout)),
        ("redis_sentinel_master_setting_down_after_milliseconds", millis(options.down_after)),
    ] {
        gauge(name, "The group's option.", value);
    }
    let (name, help) = ("redis_sentinel_master_ckquorum_status", "Whether it can be failed over.");
    metrics.gauge(name, help, &labels[..1], has_quorum(group).into());
}

fn millis(span: Duration) -> f64 {
    span.as_millis() as f64
}

fn usable_replicas(group: GroupView) -> usize {
    let is_down = |(name, flags): &(&str, String)| *name == "flags" && flags.contains("s_down");
    group.replicas().iter().filter(|fields| !fields.iter().any(is_down)).count()
}

fn has_quorum(group: GroupView) -> bool {
    group.usable_sentinels() >= group.majority().max(group.options().quorum)
}

fn describe(group: GroupView) -> Row {
    let replicas = usable_replicas(group);
    let (state, status) = match group.status() {
        _ if group.failover_epoch().is_some() => (State::Doubtful, "failing over"),
        "odown" => (State::Bad, "down"),
        "sdown" => (State::Doubtful, "not answering"),
        _ if !has_quorum(group) => (State::Doubtful, "up, without a quorum"),
        _ if replicas == 0 => (State::Doubtful, "up, without a replica"),
        _ => (State::Good, "up"),
    };
    let cells = vec![
        group.name().into(),
        group.primary_address().to_string(),
        status.into(),
        format!("{replicas} of {}", group.replica_count()),
        format!("{} of {}", group.usable_sentinels(), group.sentinel_count()),
        group.options().quorum.to_string(),
        group.config_epoch().to_string(),
    ];
    Row { state, cells }
}
