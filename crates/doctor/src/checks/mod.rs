//! The judgements. Each finding says what was seen, and what to do.

pub mod access;
pub mod balance;
pub mod keys;
pub mod moving;
pub mod replication;
pub mod settings;

use std::fmt;

use clap::ValueEnum;
use health::Metrics;
use health::alerts::{self, Throughput};

use crate::node::Node;
use crate::report::Report;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    Unreachable,
    Cluster,
    Alerts,
    Access,
    Replication,
    Persistence,
    Eviction,
    NoTtl,
    BigKeys,
    HotKeys,
    Skew,
    Move,
}

impl fmt::Display for Check {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.to_possible_value().expect("none is hidden").get_name())
    }
}

pub fn alerts(node: &Node, throughput: Option<Throughput>, report: &mut Report) {
    for alert in alerts::evaluate(&Metrics::from_info(&node.info()), throughput) {
        let detail = format!("{}. {}", alert.rule.summary, alert.detail);
        report.add(alert.rule.severity, Check::Alerts, &node.name, detail, alert.rule.advice);
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn list(items: impl IntoIterator<Item = String>) -> Option<String> {
    Some(Vec::from_iter(items).join(", ")).filter(|text| !text.is_empty())
}
