//! INFO, and what redis_exporter learns from other commands.

use health::{Histogram, Info, Metrics};
use keyspace::Survey;

use crate::info;
use crate::observe::{Distribution, LogKind};
use crate::shared::Shared;

/// The buckets are powers of two, in microseconds. Most commands take less than one.
const BUCKET_POWERS: std::ops::RangeInclusive<i32> = -3..=20;

pub fn measure(shared: &Shared, survey: &Survey) -> Metrics {
    let (config, now) = (shared.keyspace.config(), shared.keyspace.clock().unix_ms());
    let text = info::write(shared, &config, survey, now, |_| true) + &shared.cluster_info(&config);
    let mut metrics = Metrics::from_info(&Info::parse(&text));
    metrics.gauge("redis_config_io_threads", "The option.", &[], config.io_threads as f64);
    add_latencies(shared, &mut metrics);
    add_slow_log(shared, &mut metrics);
    add_spikes(shared, &mut metrics);
    metrics
}

fn add_latencies(shared: &Shared, metrics: &mut Metrics) {
    for id in spec::all() {
        let Some(times) = shared.distribution(id) else { continue };
        let ticks = shared.total(|stats| &stats.commands[id.index()].ticks);
        let histogram = Histogram {
            buckets: buckets(shared, &times),
            sum: shared.ticker.nanos(ticks) as f64 / 1000.0,
            count: times.calls(),
        };
        let (name, help) = ("redis_commands_latencies_usec", "The times of each command's calls.");
        metrics.histogram(name, help, &[("cmd", id.command().name)], histogram);
    }
}

fn buckets(shared: &Shared, times: &Distribution) -> Vec<(f64, u64)> {
    let bucket = |power| {
        let (micros, steps) = (2_f64.powi(power), times.steps());
        let within =
            |&(ticks, _): &(u64, u64)| shared.ticker.nanos(ticks) as f64 <= micros * 1000.0;
        (micros, steps[..steps.partition_point(within)].last().map_or(0, |&(_, calls)| calls))
    };
    BUCKET_POWERS.map(bucket).collect()
}

fn add_slow_log(shared: &Shared, metrics: &mut Metrics) {
    let log = shared.observer.log(LogKind::Slow).lock();
    let (id, micros) = log.entries().next().map_or((0, 0), |(id, entry)| (id, entry.measure));
    metrics.gauge(
        "redis_slowlog_length",
        "Entries in the slow log.",
        &[],
        log.entries().len() as f64,
    );
    metrics.gauge("redis_slowlog_last_id", "The newest entry's ID.", &[], id as f64);
    let name = "redis_last_slow_execution_duration_seconds";
    metrics.gauge(name, "The newest slow command's time.", &[], micros as f64 / 1e6);
}

fn add_spikes(shared: &Shared, metrics: &mut Metrics) {
    for (event, history) in &shared.observer.latency.lock().events {
        let Some(last) = history.samples.back() else { continue };
        let (labels, seconds) = ([("event_name", *event)], last.millis as f64 / 1000.0);
        metrics.gauge(
            "redis_latency_spike_last",
            "The last spike's time.",
            &labels,
            last.at as f64,
        );
        metrics.gauge("redis_latency_spike_duration_seconds", "Its length.", &labels, seconds);
    }
}
