//! What a role tells the HTTP port.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use acl::{DEFAULT_USER, User, Users};
use health::Metrics;
use net::TlsAcceptor;

/// One role's view of itself. Methods are called on the port's own threads, and may block briefly.
/// `metrics` is called every few seconds; the rest only for a request.
pub trait Source: Send + Sync + 'static {
    /// What the dashboard calls this process: `primary`, `sentinel`, `proxy`, `cdc`.
    fn role(&self) -> &'static str;

    /// A role that has INFO starts from [`Metrics::from_info`]. Nothing, if the role is stuck.
    fn metrics(&self) -> Option<Metrics>;

    /// Whether it should be sent work, or else why not.
    fn is_ready(&self) -> Result<(), String>;

    /// The user whom these credentials make the caller: see [`Login::among`].
    fn log_in(&self, login: Option<&Login>) -> Option<Arc<User>>;

    /// Whether protected mode now admits only the loopback interface.
    fn is_protected(&self) -> bool;

    /// Asked for each connection. With an acceptor, the port speaks HTTPS.
    fn tls(&self) -> Option<TlsAcceptor> {
        None
    }

    /// The role's own charts. Those of redis_exporter's metrics appear by themselves.
    fn charts(&self) -> &'static [Chart] {
        &[]
    }

    /// The role's own tables, such as back ends or sinks. Anyone who may run INFO sees them.
    fn tables(&self) -> Vec<Table> {
        Vec::new()
    }

    /// Newest first. Nothing, if the role keeps no such log.
    fn slow_commands(&self) -> Option<Vec<SlowCommand>> {
        None
    }

    /// The most used keys, hottest first. Called about once a second while a dashboard is open.
    fn hot_keys(&self) -> Option<Vec<HotKey>> {
        None
    }

    /// Visits keys for about `budget`. A walk starts from 0.
    fn walk_keys(&self, _from: u128, _budget: Duration, _visit: &mut dyn FnMut(KeySize)) -> Walk {
        Walk::NoKeyspace
    }

    /// Empty outside a cluster.
    fn cluster(&self) -> Vec<ClusterNode> {
        Vec::new()
    }
}

/// HTTP's basic credentials.
#[derive(Clone)]
pub struct Login {
    /// `default`, if the request named none.
    pub user: Vec<u8>,
    pub password: Vec<u8>,
}

impl Login {
    /// As on a new connection: without a login, the caller is the default user if that is open.
    pub fn among(login: Option<&Self>, users: &Users) -> Option<Arc<User>> {
        match login {
            Some(Self { user, password }) => users.authenticate(user, password).cloned(),
            None => users.get(DEFAULT_USER).filter(|user| user.is_open()).cloned(),
        }
    }
}

/// A plot over time, which is shown once one of its metrics exists.
pub struct Chart {
    pub title: &'static str,
    pub unit: Unit,
    pub lines: &'static [Line],
}

/// A gauge is plotted as it is, and a counter as its rate.
pub enum Line {
    /// The sum over all of a metric's labels.
    Total { name: &'static str, metric: &'static str },
    /// A line for each value of a label.
    Each { metric: &'static str, label: &'static str },
    /// A histogram's 50th, 99th and 99.9th percentiles. `scale` turns its unit into the chart's.
    Percentiles { metric: &'static str, scale: f64 },
    /// Worked out from the metrics before and now.
    Derived(fn(before: &Metrics, now: &Metrics) -> Readings),
}

/// Each line's name, and its value if it has one now.
pub type Readings = Vec<(String, Option<f64>)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Count,
    PerSecond,
    Bytes,
    BytesPerSecond,
    Seconds,
    Percent,
}

#[derive(serde::Serialize)]
pub struct Table {
    pub title: &'static str,
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
}

#[derive(serde::Serialize)]
pub struct Row {
    pub state: State,
    /// Plain text: `health::show` spells figures.
    pub cells: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Good,
    Doubtful,
    Bad,
}

pub struct SlowCommand {
    pub unix_seconds: i64,
    pub took: Duration,
    /// The whole command, as SLOWLOG GET shows it.
    pub args: Vec<Vec<u8>>,
}

pub struct HotKey {
    pub key: Vec<u8>,
    /// Its share of recent commands, from 0 to 1.
    pub share: f64,
}

pub struct KeySize<'a> {
    pub database: u32,
    pub key: &'a [u8],
    /// As TYPE names it.
    pub kind: &'static str,
    pub bytes: u64,
    pub has_ttl: bool,
}

pub enum Walk {
    PausedAt(u128),
    Ended,
    NoKeyspace,
}

pub struct ClusterNode {
    pub id: String,
    pub address: String,
    /// The ID of its primary, if it is a replica.
    pub primary: Option<String>,
    pub is_myself: bool,
    pub state: State,
    pub slots: Vec<RangeInclusive<u16>>,
}
