//! What the proxy tells the HTTP port: metrics, readiness and its servers' state.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use acl::User;
use health::{Info, Metrics, show};
use web::{Chart, HotKey, Line, Login, Row, Source, State, Table, Unit};

use crate::commands::own_info;
use crate::routing::Site;
use crate::shared::Shared;

const REQUESTS: &str = "larder_proxy_server_requests_total";
const FAILURES: &str = "larder_proxy_server_failures_total";
const LATENCY: &str = "larder_proxy_server_request_duration_seconds";
const HOT_KEYS: usize = 20;

const CHARTS: &[Chart] = &[
    Chart {
        title: "Requests to each back end",
        unit: Unit::PerSecond,
        lines: &[Line::Each { metric: REQUESTS, label: "backend" }],
    },
    Chart {
        title: "Latency",
        unit: Unit::Seconds,
        lines: &[Line::Percentiles { metric: LATENCY, scale: 1.0 }],
    },
    Chart {
        title: "Requests left without a reply",
        unit: Unit::PerSecond,
        lines: &[Line::Each { metric: FAILURES, label: "backend" }],
    },
];

impl Shared {
    fn open_sites(&self) -> Vec<Arc<Site>> {
        self.sites.read().iter().flatten().cloned().collect()
    }
}

impl Source for Shared {
    fn role(&self) -> &'static str {
        "proxy"
    }

    fn metrics(&self) -> Option<Metrics> {
        let (sites, counts) = (self.open_sites(), &self.counts);
        let info = own_info(self, &Vec::from_iter(sites.iter().map(|site| &**site)));
        let mut metrics = Metrics::from_info(&Info::parse(&info));
        for (name, help, count) in [
            (
                "larder_proxy_redirections_total",
                "MOVED and ASK replies followed.",
                &counts.redirections,
            ),
            (
                "larder_proxy_cache_hits_total",
                "Reads served by the local cache.",
                &counts.cache_hits,
            ),
            ("larder_proxy_mirrored_total", "Requests copied to a mirror.", &counts.mirrored),
            (
                "larder_proxy_mirror_drops_total",
                "Copies that a mirror could not take.",
                &counts.mirror_drops,
            ),
            ("larder_proxy_moved_keys_total", "Keys moved between back ends.", &counts.moved_keys),
        ] {
            metrics.counter(name, help, &[], count.load(Relaxed) as f64);
        }
        let is_moving = sites.iter().any(|site| site.table.unfinished_move().is_some());
        metrics.gauge(
            "larder_proxy_moving",
            "Whether a move is under way.",
            &[],
            u8::from(is_moving).into(),
        );
        let is_fenced = u8::from(self.is_fenced(Instant::now()));
        metrics.gauge(
            "larder_proxy_fenced",
            "Whether it has lost touch with etcd.",
            &[],
            is_fenced.into(),
        );
        for (backend, node) in sites.iter().flat_map(|site| site.servers()) {
            let address = node.address.to_string();
            let (labels, counts) =
                (&[("backend", backend.name()), ("server", &address)], &node.counts);
            let ping = counts.ping_micros.load(Relaxed) as f64 / 1e6;
            metrics.gauge(
                "larder_proxy_server_up",
                "Whether it passes health checks.",
                labels,
                u8::from(node.is_up()).into(),
            );
            metrics.gauge(
                "larder_proxy_server_ping_seconds",
                "The latest check's round trip.",
                labels,
                ping,
            );
            let help = "The round trips of a sample of its requests.";
            metrics.histogram(LATENCY, help, labels, counts.latencies.histogram());
            for (name, help, count) in [
                (REQUESTS, "Requests sent to it.", &counts.requests),
                (FAILURES, "Requests that it left without a reply.", &counts.failures),
                (
                    "larder_proxy_server_timeouts_total",
                    "Connections closed for silence.",
                    &counts.timeouts,
                ),
            ] {
                metrics.counter(name, help, labels, count.load(Relaxed) as f64);
            }
        }
        Some(metrics)
    }

    /// One dead server fails only its own keys, and other proxies could do no better.
    fn is_ready(&self) -> Result<(), String> {
        let has_server = self.open_sites().iter().any(|site| site.primaries().any(|it| it.is_up()));
        if has_server { Ok(()) } else { Err("it reaches no server".into()) }
    }

    fn log_in(&self, login: Option<&Login>) -> Option<Arc<User>> {
        Login::among(login, &self.open_sites().first()?.accounts.users.read())
    }

    fn is_protected(&self) -> bool {
        self.log_in(None).is_some()
    }

    fn charts(&self) -> &'static [Chart] {
        CHARTS
    }

    fn tables(&self) -> Vec<Table> {
        let sites = self.open_sites();
        let rows = sites.iter().flat_map(|site| site.servers()).map(|(backend, node)| Row {
            state: if node.is_up() { State::Good } else { State::Bad },
            cells: vec![
                backend.name().into(),
                node.address.to_string(),
                backend.role_of(node).into(),
                show::count(node.counts.requests.load(Relaxed) as _),
                node.outage().map_or("up".into(), |outage| outage.reason),
            ],
        });
        let columns = &["Back end", "Server", "Role", "Requests", "State"];
        vec![Table { title: "Servers", columns, rows: rows.collect() }]
    }

    /// With several pools, a login to one is no right to the others' keys.
    fn hot_keys(&self) -> Option<Vec<HotKey>> {
        let [site] = &self.open_sites()[..] else { return None };
        let (mut hot_keys, now) = (site.accounts.hot_keys.lock(), Instant::now());
        let (top, all) = (hot_keys.top(HOT_KEYS, now), hot_keys.total_rate(now).max(1) as f64);
        Some(
            top.into_iter()
                .map(|(key, rate)| HotKey { key: key.into(), share: rate as f64 / all })
                .collect(),
        )
    }
}
