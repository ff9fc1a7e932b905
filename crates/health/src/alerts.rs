//! The alerts. Each is stated twice, side by side: for Prometheus, and as a check of one moment's
//! metrics.

use std::fmt::Write;

use crate::metrics::Metrics;
use crate::show;

/// The gauge by which `larder cdc` reports each sink's lag, with the label `sink`.
pub const CDC_LAG: &str = "larder_cdc_lag_seconds";

const MEMORY_SHARE: f64 = 0.8;
const REPLICA_LAG_BYTES: f64 = (100 << 20) as f64;
const CDC_LAG_SECONDS: f64 = 30.0;
/// Throughput has dropped when it is below this share of the usual.
const DROP_SHARE: f64 = 0.5;
/// Below this many commands a second, halving means nothing.
const BUSY_RATE: f64 = 100.0;

/// The spans of [`Throughput`], in seconds.
pub const RECENT_SECONDS: u64 = 60;
pub const USUAL_SECONDS: u64 = 600;

/// Commands a second: lately, and in the longer span before that.
#[derive(Clone, Copy, Debug)]
pub struct Throughput {
    pub recent: f64,
    pub usual: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Warning,
    Critical,
}

pub struct Rule {
    pub name: &'static str,
    pub severity: Severity,
    pub summary: &'static str,
    /// What to do about it.
    pub advice: &'static str,
    /// How long Prometheus waits before it fires.
    patience: &'static str,
    expression: fn() -> String,
    /// A sentence for each thing that is wrong.
    check: fn(&Metrics, Option<Throughput>) -> Vec<String>,
}

/// A rule whose condition holds.
pub struct Alert {
    pub rule: &'static Rule,
    /// A sentence with the figures.
    pub detail: String,
}

/// Without `throughput`, which takes history, no drop is reported.
pub fn evaluate(metrics: &Metrics, throughput: Option<Throughput>) -> Vec<Alert> {
    let alerts = |rule: &'static Rule| {
        (rule.check)(metrics, throughput).into_iter().map(move |detail| Alert { rule, detail })
    };
    RULES.iter().flat_map(alerts).collect()
}

/// The critical ones come first.
pub static RULES: [Rule; 6] = [
    Rule {
        name: "LarderClusterNotOk",
        severity: Severity::Critical,
        summary: "The cluster's state is not ok",
        advice: "Run `larder cluster check` to find the failed nodes or the slots without an owner.",
        patience: "30s",
        expression: || "redis_cluster_state == 0".into(),
        check: |metrics, _| Vec::from_iter(cluster_state(metrics)),
    },
    Rule {
        name: "LarderSaveFailed",
        severity: Severity::Critical,
        summary: "A save failed",
        advice: "The log names the cause. Check the free space and the permissions of `dir`.",
        patience: "0s",
        expression: || SAVES.map(|(name, _)| format!("{name} == 0")).join(" or "),
        check: |metrics, _| {
            let failed = SAVES.iter().filter(|(name, _)| metrics.total(name) == Some(0.0));
            failed.map(|(_, what)| format!("The last {what} failed.")).collect()
        },
    },
    Rule {
        name: "LarderMemoryHigh",
        severity: Severity::Warning,
        summary: "Memory is over 80% of maxmemory",
        advice: "Raise `maxmemory`, add a shard or shorten TTLs, unless evictions are intended.",
        patience: "2m",
        expression: || {
            format!("redis_memory_used_bytes / (redis_memory_max_bytes > 0) > {MEMORY_SHARE}")
        },
        check: |metrics, _| Vec::from_iter(memory(metrics)),
    },
    Rule {
        name: "LarderThroughputDropped",
        severity: Severity::Warning,
        summary: "Throughput dropped suddenly",
        advice: "Look for slow commands, and check that clients can still connect.",
        patience: "1m",
        expression: || {
            let recent = format!("rate(redis_commands_processed_total[{RECENT_SECONDS}s])");
            let usual = format!(
                "rate(redis_commands_processed_total[{USUAL_SECONDS}s] offset {RECENT_SECONDS}s)"
            );
            format!("{recent} < {DROP_SHARE} * ({usual} > {BUSY_RATE})")
        },
        check: |_, throughput| Vec::from_iter(throughput.and_then(dropped)),
    },
    Rule {
        name: "LarderReplicaBehind",
        severity: Severity::Warning,
        summary: "A replica is over 100 MB behind",
        advice: "Check the replica's CPU and disk, and the network between it and its primary.",
        patience: "1m",
        expression: || {
            format!(
                "redis_master_repl_offset - ignoring (slave_ip, slave_port, slave_state) \
                 group_right redis_connected_slave_offset_bytes{{slave_state=\"online\"}} \
                 > {REPLICA_LAG_BYTES}"
            )
        },
        check: |metrics, _| {
            let behind = replica_lags(metrics).filter(|(_, bytes)| *bytes > REPLICA_LAG_BYTES);
            behind
                .map(|(name, bytes)| format!("{name} is {} behind.", show::bytes(bytes)))
                .collect()
        },
    },
    Rule {
        name: "LarderCdcLagging",
        severity: Severity::Warning,
        summary: "CDC is over 30 seconds behind the database",
        advice: "The log of `larder cdc` says whether the database, the cache or a sink is failing.",
        patience: "1m",
        expression: || format!("{CDC_LAG} > {CDC_LAG_SECONDS}"),
        check: |metrics, _| {
            let late = metrics.samples(CDC_LAG).iter().filter(|it| it.number() > CDC_LAG_SECONDS);
            late.map(|it| format!("{} is {} behind.", it.label("sink"), show::seconds(it.number())))
                .collect()
        },
    },
];

const SAVES: [(&str, &str); 3] = [
    ("redis_rdb_last_bgsave_status", "save of the RDB file"),
    ("redis_aof_last_write_status", "write to the AOF"),
    ("redis_aof_last_bgrewrite_status", "rewrite of the AOF"),
];

fn cluster_state(metrics: &Metrics) -> Option<String> {
    let served = metrics.total("redis_cluster_slots_ok").unwrap_or_default();
    let detail = format!("{served} of 16384 slots have a primary that answers.");
    (metrics.total("redis_cluster_state")? == 0.0).then_some(detail)
}

fn memory(metrics: &Metrics) -> Option<String> {
    let used = metrics.total("redis_memory_used_bytes")?;
    let limit = metrics.total("redis_memory_max_bytes").filter(|limit| *limit > 0.0)?;
    let detail = format!("{} of {} is in use.", show::bytes(used), show::bytes(limit));
    (used / limit > MEMORY_SHARE).then_some(detail)
}

fn dropped(Throughput { recent, usual }: Throughput) -> Option<String> {
    let detail =
        format!("{} commands a second, down from {}.", show::count(recent), show::count(usual));
    (usual > BUSY_RATE && recent < DROP_SHARE * usual).then_some(detail)
}

/// Each replica's address and the bytes that it lacks. One that is still syncing has no offset.
pub fn replica_lags(metrics: &Metrics) -> impl Iterator<Item = (String, f64)> {
    let offset = metrics.total("redis_master_repl_offset").unwrap_or_default();
    let replicas = metrics.samples("redis_connected_slave_offset_bytes").iter();
    replicas.filter(|replica| replica.label("slave_state") == "online").map(move |replica| {
        let address = format!("{}:{}", replica.label("slave_ip"), replica.label("slave_port"));
        (address, (offset - replica.number()).max(0.0))
    })
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }
}

/// All the rules, as a file for Prometheus's `rule_files`.
pub fn prometheus_rules() -> String {
    let mut text = String::from(
        "# Generated from crates/health/src/alerts.rs.\ngroups:\n  - name: larder\n    rules:\n",
    );
    for Rule { name, severity, summary, advice, patience, expression, .. } in &RULES {
        _ = write!(
            text,
            "      - alert: {name}
        expr: {:?}
        for: {patience}
        labels:
          severity: {}
        annotations:
          summary: {summary:?}
          description: {advice:?}
",
            expression(),
            severity.name(),
        );
    }
    text
}
