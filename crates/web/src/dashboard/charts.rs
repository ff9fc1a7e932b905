//! The charts of redis_exporter's metrics, and how any chart's lines are read from metrics.

use std::collections::BTreeMap;

use health::{Kind, Metrics, Value, alerts};

use crate::source::{Chart, Line, Readings, Unit};

pub const COMMANDS: &str = "redis_commands_processed_total";
/// More could not be told apart.
const MAX_LINES: usize = 8;

const fn total(name: &'static str, metric: &'static str) -> Line {
    Line::Total { name, metric }
}

pub static STANDARD: [Chart; 9] = [
    Chart {
        title: "Throughput",
        unit: Unit::PerSecond,
        lines: &[total("commands", COMMANDS), total("errors", "redis_total_error_replies")],
    },
    Chart {
        title: "Latency",
        unit: Unit::Seconds,
        lines: &[Line::Percentiles { metric: "redis_commands_latencies_usec", scale: 1e-6 }],
    },
    Chart { title: "Hit rate", unit: Unit::Percent, lines: &[Line::Derived(hit_rate)] },
    Chart {
        title: "Memory",
        unit: Unit::Bytes,
        lines: &[
            total("used", "redis_memory_used_bytes"),
            total("resident", "redis_memory_used_rss_bytes"),
            Line::Derived(memory_limit),
        ],
    },
    Chart {
        title: "Evictions",
        unit: Unit::PerSecond,
        lines: &[
            total("evicted", "redis_evicted_keys_total"),
            total("expired", "redis_expired_keys_total"),
        ],
    },
    Chart {
        title: "Clients",
        unit: Unit::Count,
        lines: &[
            total("connected", "redis_connected_clients"),
            total("blocked", "redis_blocked_clients"),
        ],
    },
    Chart {
        title: "Network",
        unit: Unit::BytesPerSecond,
        lines: &[
            total("out", "redis_net_output_bytes_total"),
            total("in", "redis_net_input_bytes_total"),
        ],
    },
    Chart { title: "Replication lag", unit: Unit::Bytes, lines: &[Line::Derived(replica_lag)] },
    Chart {
        title: "Keys",
        unit: Unit::Count,
        lines: &[total("all", "redis_db_keys"), total("with a TTL", "redis_db_keys_expiring")],
    },
];

fn hit_rate(before: &Metrics, now: &Metrics) -> Readings {
    const HITS: &str = "redis_keyspace_hits_total";
    let rate = || {
        let hits = growth(before, now, HITS)?;
        let lookups = hits + growth(before, now, "redis_keyspace_misses_total")?;
        (lookups > 0.0).then(|| 100.0 * hits / lookups)
    };
    Vec::from_iter(now.kind(HITS).map(|_| ("of lookups".into(), rate())))
}

fn memory_limit(_: &Metrics, now: &Metrics) -> Readings {
    let limit = now.total("redis_memory_max_bytes").filter(|limit| *limit > 0.0);
    Vec::from_iter(limit.map(|limit| ("limit".into(), Some(limit))))
}

fn replica_lag(_: &Metrics, now: &Metrics) -> Readings {
    alerts::replica_lags(now).map(|(replica, bytes)| (replica, Some(bytes))).collect()
}

/// Nothing if the counter was reset in between.
pub fn growth(before: &Metrics, now: &Metrics, metric: &str) -> Option<f64> {
    Some(now.total(metric)? - before.total(metric)?).filter(|growth| *growth >= 0.0)
}

/// `seconds` passed between the two.
pub fn read(chart: &Chart, before: &Metrics, now: &Metrics, seconds: f64) -> Readings {
    let reading = |metric, before: Option<f64>, value: f64| match now.kind(metric) {
        Some(Kind::Gauge) => Some(value),
        _ => Some((value - before?) / seconds).filter(|rate| *rate >= 0.0),
    };
    let mut readings = Readings::new();
    for line in chart.lines {
        match *line {
            Line::Total { name, metric } => readings.extend(
                now.total(metric)
                    .map(|it| (name.into(), reading(metric, before.total(metric), it))),
            ),
            Line::Each { metric, label } => {
                let before = totals_by(before, metric, label);
                readings.extend(totals_by(now, metric, label).into_iter().map(|(name, it)| {
                    (name.into(), reading(metric, before.get(name).copied(), it))
                }));
            }
            Line::Percentiles { metric, scale } if now.kind(metric).is_some() => {
                let buckets = new_observations(before, now, metric);
                for (name, share) in [("p50", 0.5), ("p99", 0.99), ("p99.9", 0.999)] {
                    readings.push((name.into(), quantile(&buckets, share).map(|it| it * scale)));
                }
            }
            Line::Percentiles { .. } => {}
            Line::Derived(derive) => readings.extend(derive(before, now)),
        }
    }
    readings.truncate(MAX_LINES);
    readings
}

fn totals_by<'a>(metrics: &'a Metrics, metric: &str, label: &str) -> BTreeMap<&'a str, f64> {
    let mut totals = BTreeMap::new();
    for sample in metrics.samples(metric) {
        *totals.entry(sample.label(label)).or_default() += sample.number();
    }
    totals
}

/// Each bound, and how many observations of all labels fell just below it since `before`. Those
/// past the last bound count as at it.
fn new_observations(before: &Metrics, now: &Metrics, metric: &str) -> Vec<(f64, f64)> {
    // The bits of positive floats sort as the floats do.
    let mut counts = BTreeMap::<u64, f64>::new();
    for (metrics, sign) in [(now, 1.0), (before, -1.0)] {
        for sample in metrics.samples(metric) {
            let Value::Histogram(histogram) = &sample.value else { continue };
            let overflow = histogram.buckets.last().map(|&(bound, _)| (bound, histogram.count));
            let mut below = 0.0;
            for (bound, count) in histogram.buckets.iter().copied().chain(overflow) {
                *counts.entry(bound.to_bits()).or_default() += sign * (count as f64 - below);
                below = count as f64;
            }
        }
    }
    counts.into_iter().map(|(bound, count)| (f64::from_bits(bound), count.max(0.0))).collect()
}

/// Interpolates within a bucket, as Prometheus's `histogram_quantile` does.
fn quantile(buckets: &[(f64, f64)], share: f64) -> Option<f64> {
    let mut rank = share * buckets.iter().map(|(_, count)| count).sum::<f64>();
    let mut lower = 0.0;
    for &(upper, count) in buckets {
        if count > 0.0 && rank <= count {
            return Some(lower + (upper - lower) * rank / count);
        }
        (rank, lower) = (rank - count, upper);
    }
    None
}
