//! INFO under redis_exporter's names, so that dashboards and alerts written for it work.

mod names;

use crate::info::{Info, Record};
use crate::metrics::{Kind, Metrics, Value};

/// The labels of `redis_instance_info`, which are fields of INFO.
const IDENTITY: [&str; 10] = [
    "master_replid",
    "maxmemory_policy",
    "os",
    "process_id",
    "redis_build_id",
    "redis_mode",
    "redis_version",
    "role",
    "run_id",
    "tcp_port",
];

impl Metrics {
    /// Any field may be missing. For a cluster node, the text should include CLUSTER INFO.
    pub fn from_info(info: &Info) -> Self {
        let mut metrics = Self::default();
        for (field, text) in info.fields() {
            // CLUSTER INFO may repeat a field of INFO, and a repeated series would fail the scrape.
            if let Some((kind, name)) = names::metric_for(field)
                && let Some(number) = number_of(text)
                && metrics.kind(&name).is_none()
            {
                let help = format!("The field {field} of INFO.");
                metrics.add(kind, name.into(), help.into(), &[], Value::Number(number));
            }
        }
        metrics.add_identity(info);
        metrics.add_commands(info);
        metrics.add_databases(info);
        metrics.add_replicas(info);
        metrics.add_primary(info);
        metrics.add_sentinel_groups(info);
        metrics
    }

    fn add_identity(&mut self, info: &Info) {
        self.gauge("redis_up", "Always 1.", &[], 1.0);
        let labels = IDENTITY.map(|field| (field, info.get(field).unwrap_or_default()));
        self.gauge("redis_instance_info", "What this server is.", &labels, 1.0);
        if let (Some(now), Some(uptime)) =
            (info.number("server_time_usec"), info.number("uptime_in_seconds"))
        {
            let started = (now / 1e6).floor() - uptime;
            self.gauge("redis_start_time_seconds", "The Unix time of the start.", &[], started);
        }
        for (field, name) in
            [("maxclients", "redis_config_maxclients"), ("maxmemory", "redis_config_maxmemory")]
        {
            info.number(field).into_iter().for_each(|it| self.gauge(name, "The option.", &[], it));
        }
    }

    fn add_commands(&mut self, info: &Info) {
        const COUNTERS: [(&str, f64, &str, &str); 4] = [
            ("calls", 1.0, "redis_commands_total", "Calls of each command."),
            ("usec", 1e6, "redis_commands_duration_seconds_total", "Time spent in each command."),
            ("rejected_calls", 1.0, "redis_commands_rejected_calls_total", "Calls not started."),
            ("failed_calls", 1.0, "redis_commands_failed_calls_total", "Calls that gave an error."),
        ];
        for (command, stats) in info.records("cmdstat_") {
            let labels = [("cmd", command)];
            for (field, per_unit, name, help) in COUNTERS {
                let number = stats.number(field);
                number.into_iter().for_each(|it| self.counter(name, help, &labels, it / per_unit));
            }
            if let Some(percentiles) = info.get(&format!("latency_percentiles_usec_{command}")) {
                self.add_percentiles(command, stats, Record(percentiles));
            }
        }
        for (code, stats) in info.records("errorstat_") {
            let count = stats.number("count").unwrap_or_default();
            self.counter("redis_errors_total", "Error replies by code.", &[("err", code)], count);
        }
    }

    fn add_percentiles(&mut self, command: &str, stats: Record, percentiles: Record) {
        let parse = |(name, micros): (&str, &str)| {
            Some((name.strip_prefix('p')?.parse().ok()?, micros.parse().ok()?))
        };
        let summary = Value::Summary {
            quantiles: percentiles.fields().filter_map(parse).collect(),
            sum: stats.number("usec").unwrap_or_default(),
            count: stats.number("calls").unwrap_or_default() as u64,
        };
        let (name, help) = ("redis_latency_percentiles_usec", "Each command's percentiles.");
        self.add(Kind::Summary, name.into(), help.into(), &[("cmd", command)], summary);
    }

    fn add_databases(&mut self, info: &Info) {
        let mut databases = Vec::from_iter(info.numbered("db"));
        // INFO leaves out an empty database, which would make a gap in a graph of keys.
        if info.get("used_memory").is_some() && databases.iter().all(|(index, _)| *index != 0) {
            databases.insert(0, (0, Record("")));
        }
        for (index, census) in databases {
            let database = format!("db{index}");
            let (labels, count) = ([("db", &*database)], |it| census.number(it).unwrap_or(0.0));
            self.gauge("redis_db_keys", "Keys in each database.", &labels, count("keys"));
            self.gauge("redis_db_keys_expiring", "Keys with a TTL.", &labels, count("expires"));
            self.gauge(
                "redis_db_avg_ttl_seconds",
                "The mean TTL.",
                &labels,
                count("avg_ttl") / 1e3,
            );
        }
    }

    fn add_replicas(&mut self, info: &Info) {
        let mut seen = Vec::new();
        for (_, replica) in info.numbered("slave") {
            let labels = [("slave_ip", "ip"), ("slave_port", "port"), ("slave_state", "state")]
                .map(|(label, field)| (label, replica.get(field).unwrap_or_default()));
            // A replica that has reconnected is listed twice until its old link times out.
            if seen.contains(&labels) {
                continue;
            }
            seen.push(labels);
            for (field, name, help) in [
                (
                    "offset",
                    "redis_connected_slave_offset_bytes",
                    "What each replica has confirmed.",
                ),
                ("lag", "redis_connected_slave_lag_seconds", "Time since each replica's report."),
            ] {
                replica
                    .number(field)
                    .into_iter()
                    .for_each(|it| self.gauge(name, help, &labels, it));
            }
        }
    }

    fn add_primary(&mut self, info: &Info) {
        let (Some(host), Some(port)) = (info.get("master_host"), info.get("master_port")) else {
            return;
        };
        let read_only = info.get("slave_read_only").unwrap_or_default();
        let labels = [("master_host", host), ("master_port", port), ("read_only", read_only)];
        self.gauge("redis_slave_info", "The primary of this replica.", &labels, 1.0);
        for (field, name) in [
            ("master_link_status", "redis_master_link_up"),
            ("master_last_io_seconds_ago", "redis_master_last_io_seconds_ago"),
            ("master_sync_in_progress", "redis_master_sync_in_progress"),
            ("slave_repl_offset", "redis_slave_repl_offset"),
        ] {
            if let Some(number) = info.get(field).and_then(number_of) {
                self.gauge(name, "The link to the primary.", &labels[..2], number);
            }
        }
    }

    fn add_sentinel_groups(&mut self, info: &Info) {
        for (_, group) in info.numbered("master") {
            let labels = [
                ("master_name", "name"),
                ("master_address", "address"),
                ("master_status", "status"),
            ]
            .map(|(label, field)| (label, group.get(field).unwrap_or_default()));
            let is_ok = f64::from(group.get("status") == Some("ok"));
            self.gauge("redis_sentinel_master_status", "Whether a primary is up.", &labels, is_ok);
            for (field, name, help) in [
                ("slaves", "redis_sentinel_master_slaves", "The replicas of each group."),
                ("sentinels", "redis_sentinel_master_sentinels", "The sentinels of each group."),
            ] {
                let count = group.number(field);
                count.into_iter().for_each(|count| self.gauge(name, help, &labels[..2], count));
            }
        }
    }
}

fn number_of(text: &str) -> Option<f64> {
    match text {
        "ok" | "up" => Some(1.0),
        "err" | "fail" | "down" => Some(0.0),
        _ => text.parse().ok().filter(|number: &f64| number.is_finite()),
    }
}
