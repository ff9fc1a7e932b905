//! What `--http-port` shows.

use std::net::IpAddr;
use std::sync::Arc;

use acl::{User, Users};
use anyhow::{Context, Result};
use health::alerts::CDC_LAG;
use health::{Metrics, show};
use web::{Chart, Line, Login, Port, Row, State, Table, Unit};

use crate::stats::{Number, Stats};

const PASSWORD_VARIABLE: &str = "LARDER_HTTP_PASSWORD";
const CHANGES: &str = "larder_cdc_changes_total";
const DELAY: &str = "larder_cdc_delivery_delay_seconds";
const RETAINED: &str = "larder_cdc_retained_log_bytes";

type Figure = (&'static str, &'static str, fn(&Stats) -> &Number);

const COUNTERS: [Figure; 9] = [
    (CHANGES, "Changes applied or delivered", |own| &own.changes),
    ("larder_cdc_keys_deleted_total", "Keys named in a DEL", |own| &own.keys_deleted),
    ("larder_cdc_keys_set_total", "Keys set to a row", |own| &own.keys_set),
    ("larder_cdc_tags_invalidated_total", "Tags invalidated", |own| &own.tags_invalidated),
    ("larder_cdc_scans_total", "Scans of the cache", |own| &own.scans),
    ("larder_cdc_undecodable_total", "Events that could not be decoded", |own| &own.undecodable),
    ("larder_cdc_gaps_total", "Gaps in the log, for each table", |own| &own.gaps),
    ("larder_cdc_errors_total", "Attempts that failed and were repeated", |own| &own.errors),
    ("larder_cdc_rejected_total", "Events that a sink refused for good", |own| &own.rejected),
];

const GAUGES: [Figure; 4] = [
    (RETAINED, "The size of the binlog, or the WAL that the slot holds", |own| &own.retained_bytes),
    ("larder_cdc_active", "Whether this instance is reading", |own| &own.is_active),
    ("larder_cdc_needs_backfill", "Whether the sink has missed rows", |own| &own.needs_backfill),
    ("larder_cdc_backfilled_rows", "Rows sent by the latest backfill", |own| &own.backfilled),
];

#[derive(clap::Args)]
#[command(next_help_heading = "Monitoring")]
pub struct Options {
    /// Serves metrics, health checks and the dashboard
    #[arg(long, value_name = "PORT")]
    http_port: Option<u16>,
    /// Other machines are admitted only with the password in $LARDER_HTTP_PASSWORD
    #[arg(long, value_name = "IP", default_value = "127.0.0.1", requires = "http_port")]
    http_bind: IpAddr,
    /// The DNS names by which the port is reached
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "http_port")]
    http_hosts: Vec<String>,
}

impl Options {
    pub fn open(&self, readers: Vec<Arc<Stats>>) -> Result<Option<Port>> {
        let Some(port) = self.http_port else { return Ok(None) };
        let password = std::env::var(PASSWORD_VARIABLE).ok().filter(|own| !own.is_empty());
        let mut users = Users::default();
        users.set_default_password(password.as_deref().map(str::as_bytes));
        let listener = net::Listener::tcp((self.http_bind, port).into(), 128);
        let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        let view = View { readers, users, has_password: password.is_some() };
        Ok(Some(Port::open(Arc::new(view), vec![listener], self.http_hosts.clone())?))
    }
}

struct View {
    readers: Vec<Arc<Stats>>,
    users: Users,
    has_password: bool,
}

fn condition(stats: &Stats) -> (State, &'static str) {
    match (stats.is_active.get(), stats.is_standing_by.get(), stats.needs_backfill.get()) {
        (0, 0, _) => (State::Bad, "starting"),
        (0, _, _) => (State::Good, "standing by"),
        (_, _, 0) => (State::Good, "reading"),
        _ => (State::Doubtful, "needs a backfill"),
    }
}

impl web::Source for View {
    fn role(&self) -> &'static str {
        "cdc"
    }

    fn metrics(&self) -> Option<Metrics> {
        let mut metrics = Metrics::default();
        for stats in &self.readers {
            let labels = &[("sink", stats.reader.as_str())];
            let lag = stats.lag_ms() as f64 / 1000.0;
            metrics.gauge(
                CDC_LAG,
                "From the last commit to its delivery; 0 when caught up",
                labels,
                lag,
            );
            let help = "From each row's commit to its delivery";
            metrics.histogram(DELAY, help, labels, stats.delays.histogram());
            for (name, help, figure) in COUNTERS {
                metrics.counter(name, help, labels, figure(stats).get() as f64);
            }
            for (name, help, figure) in GAUGES {
                metrics.gauge(name, help, labels, figure(stats).get() as f64);
            }
        }
        Some(metrics)
    }

    fn is_ready(&self) -> Result<(), String> {
        let down = self.readers.iter().find(|stats| condition(stats).0 == State::Bad);
        down.map_or(Ok(()), |stats| Err(format!("the reader for {} is not running", stats.reader)))
    }

    fn log_in(&self, login: Option<&Login>) -> Option<Arc<User>> {
        Login::among(login, &self.users)
    }

    fn is_protected(&self) -> bool {
        !self.has_password
    }

    fn charts(&self) -> &'static [Chart] {
        &[
            Chart {
                title: "Lag",
                unit: Unit::Seconds,
                lines: &[Line::Each { metric: CDC_LAG, label: "sink" }],
            },
            Chart {
                title: "From commit to delivery",
                unit: Unit::Seconds,
                lines: &[Line::Percentiles { metric: DELAY, scale: 1.0 }],
            },
            Chart {
                title: "Changes",
                unit: Unit::PerSecond,
                lines: &[Line::Each { metric: CHANGES, label: "sink" }],
            },
            Chart {
                title: "Log retained",
                unit: Unit::Bytes,
                lines: &[Line::Each { metric: RETAINED, label: "sink" }],
            },
        ]
    }

    fn tables(&self) -> Vec<Table> {
        let rows = self.readers.iter().map(|stats| {
            let (state, words) = condition(stats);
            let lag = show::seconds(stats.lag_ms() as f64 / 1000.0);
            let [changes, errors] =
                [&stats.changes, &stats.errors].map(|own| show::count(own.get() as f64));
            Row { state, cells: vec![stats.reader.clone(), words.into(), lag, changes, errors] }
        });
        vec![Table {
            title: "Readers",
            columns: &["sink", "state", "lag", "changes", "errors"],
            rows: rows.collect(),
        }]
    }
}
