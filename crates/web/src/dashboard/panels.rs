//! The dashboard's lists and tables.

use acl::User;
use health::{Metrics, show};
use serde::Serialize;

use crate::source::{HotKey, Row, SlowCommand, State, Table};

/// The length of each list.
pub const ROWS: usize = 8;
const MAX_ARGS_SHOWN: usize = 8;

/// Keys or groups of keys, largest first.
#[derive(Serialize)]
pub struct Ranking {
    pub title: &'static str,
    pub note: String,
    pub ranks: Vec<Rank>,
}

#[derive(Serialize)]
pub struct Rank {
    pub name: String,
    pub detail: String,
    pub figure: String,
    /// For the length of its bar.
    pub size: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SlowRow {
    unix_seconds: i64,
    took: String,
    seconds: f64,
    command: String,
}

/// A few words each, for the top of the page.
pub fn facts(metrics: &Metrics) -> Vec<String> {
    let identity = metrics.samples("redis_instance_info").first();
    let label = |name| identity.map(|it| it.label(name)).filter(|text| !text.is_empty());
    let uptime = metrics.total("redis_uptime_in_seconds");
    let facts = [
        label("tcp_port").map(|port| format!("port {port}")),
        Some(format!("version {}", env!("CARGO_PKG_VERSION"))),
        uptime.map(|seconds| format!("up {}", show::seconds(in_whole_units(seconds)))),
        label("maxmemory_policy").map(String::from),
    ];
    facts.into_iter().flatten().collect()
}

fn in_whole_units(seconds: f64) -> f64 {
    let unit = [86_400.0, 3600.0, 60.0].into_iter().find(|unit| seconds >= *unit).unwrap_or(1.0);
    seconds - seconds % unit
}

pub fn hot_keys(keys: &[HotKey], user: &User) -> Ranking {
    let rank = |HotKey { key, share }: &HotKey| Rank {
        name: show::key(key),
        detail: String::new(),
        figure: format!("{:.1}%", 100.0 * share),
        size: *share,
    };
    let ranks = keys.iter().filter(|hot| user.may_read_key(&hot.key)).take(ROWS).map(rank);
    Ranking { title: "Hot keys", note: "share of recent commands".into(), ranks: ranks.collect() }
}

pub fn slow_commands(commands: &[SlowCommand], user: &User) -> Vec<SlowRow> {
    let row = |SlowCommand { unix_seconds, took, args }: &SlowCommand| {
        let mut words = Vec::from_iter(args.iter().take(MAX_ARGS_SHOWN).map(|arg| show::key(arg)));
        words.extend((args.len() > MAX_ARGS_SHOWN).then(|| "…".into()));
        let (seconds, command) = (took.as_secs_f64(), words.join(" "));
        SlowRow { unix_seconds: *unix_seconds, took: show::seconds(seconds), seconds, command }
    };
    commands.iter().filter(|it| may_see(user, &it.args)).take(ROWS).map(row).collect()
}

/// A command without keys, such as KEYS or a script that declares none, could name any of them.
fn may_see(user: &User, args: &[Vec<u8>]) -> bool {
    if user.may_read_every_key() {
        return true;
    }
    let args = Vec::from_iter(args.iter().map(Vec::as_slice));
    let Ok(id) = spec::resolve(&args) else { return false };
    let (mut has_keys, mut may_read_all) = (false, true);
    id.command().for_each_key(&args, |index, _| {
        has_keys = true;
        may_read_all &= user.may_read_key(args[index]);
    });
    has_keys && may_read_all
}

/// This server's primary and replicas, if it has any.
pub fn replication(metrics: &Metrics) -> Option<Table> {
    let primary = metrics.samples("redis_master_link_up").iter().map(|link| {
        let is_syncing = metrics.total("redis_master_sync_in_progress") == Some(1.0);
        let (state, status) = match link.number() {
            1.0 => (State::Good, "online"),
            _ if is_syncing => (State::Doubtful, "syncing"),
            _ => (State::Bad, "down"),
        };
        let address = format!("{}:{}", link.label("master_host"), link.label("master_port"));
        let silence = metrics.total("redis_master_last_io_seconds_ago").filter(|it| *it >= 0.0);
        let heard = silence.map_or("–".into(), ago);
        Row { state, cells: vec![address, "primary".into(), status.into(), "–".into(), heard] }
    });
    let lags = Vec::from_iter(health::alerts::replica_lags(metrics));
    let replicas = metrics.samples("redis_connected_slave_lag_seconds").iter().map(|replica| {
        let address = format!("{}:{}", replica.label("slave_ip"), replica.label("slave_port"));
        let (state, status, behind) = match lags.iter().find(|(name, _)| *name == address) {
            Some((_, bytes)) => (State::Good, "online", show::bytes(*bytes)),
            None => (State::Doubtful, "syncing", "–".into()),
        };
        let heard = ago(replica.number());
        Row { state, cells: vec![address, "replica".into(), status.into(), behind, heard] }
    });
    let rows = Vec::from_iter(primary.chain(replicas));
    let columns = &["Node", "Role", "Link", "Behind", "Heard"];
    (!rows.is_empty()).then_some(Table { title: "Replication", columns, rows })
}

fn ago(seconds: f64) -> String {
    format!("{} ago", show::seconds(seconds))
}
