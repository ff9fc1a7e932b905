//! The sections that count what clients do.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use acl::Reason;

use super::{Page, plain};
use crate::observe::LogKind;
use crate::pubsub::Topic;
use crate::stats::CommandStats;
use crate::status::Status;

pub fn clients(page: &mut Page) {
    let shared = page.shared;
    let statuses =
        Vec::from_iter(shared.clients.all().iter().map(|client| client.profile.lock().status));
    let largest = |size: fn(&Status) -> usize| statuses.iter().map(size).max().unwrap_or(0);
    let count = |has: fn(&&Status) -> bool| statuses.iter().filter(has).count();
    page.field(
        "connected_clients",
        shared.clients.count().saturating_sub(shared.replication.replica_count()),
    );
    page.field("maxclients", page.config.maxclients);
    page.field("client_recent_max_input_buffer", largest(|status| status.input_capacity));
    page.field("client_recent_max_output_buffer", largest(|status| status.unsent_bytes));
    page.field("blocked_clients", shared.blocked_clients.load(Relaxed));
    page.field("tracking_clients", shared.tracking.census().clients);
    page.field("pubsub_clients", count(|status| status.subscriptions != [0; 3]));
    page.field("watching_clients", count(|status| status.watched_keys > 0));
    page.field("total_watched_keys", page.survey.interests.watched);
    page.field("total_blocking_keys", page.survey.interests.awaited);
    page.field("total_blocking_keys_on_nokey", page.survey.interests.needed);
}

pub fn threads(page: &mut Page) {
    for (index, worker) in page.shared.workers.iter().enumerate() {
        let clients = worker.connections.load(Relaxed);
        let (reads, writes) = (worker.stats.reads.get(), worker.stats.writes.get());
        page.field(
            format_args!("io_thread_{index}"),
            format_args!("clients={clients},reads={reads},writes={writes}"),
        );
    }
}

pub fn stats(page: &mut Page) {
    let (shared, keyspace) = (page.shared, &page.shared.keyspace);
    let [commands_rate, input_rate, output_rate] = shared.observer.gauges.rates();
    page.field("total_connections_received", shared.total(|stats| &stats.connections_received));
    page.field("total_commands_processed", shared.commands_processed());
    page.field("instantaneous_ops_per_sec", commands_rate.round());
    page.field("total_net_input_bytes", shared.total(|stats| &stats.input_bytes));
    page.field("total_net_output_bytes", shared.total(|stats| &stats.output_bytes));
    page.decimal("instantaneous_input_kbps", input_rate / 1024.0);
    page.decimal("instantaneous_output_kbps", output_rate / 1024.0);
    page.field("rejected_connections", shared.total(|stats| &stats.connections_rejected));

    shared.replication.stats.show(page);
    page.field("expired_subkeys", keyspace.total(|counters| &counters.expired_members));
    page.field("expired_keys", keyspace.total(|counters| &counters.expired_keys));
    page.field("expired_keys_active", keyspace.total(|counters| &counters.expired_keys_active));
    page.field("evicted_keys", keyspace.total(|counters| &counters.evicted_keys));
    page.field("evicted_scripts", shared.total(|stats| &stats.evicted_scripts));
    page.field("migrate_cached_sockets", shared.migrate_links.count());
    page.field("evicted_clients", shared.total(|stats| &stats.evicted_clients));
    page.field("keyspace_hits", keyspace.total(|counters| &counters.hits));
    page.field("keyspace_misses", keyspace.total(|counters| &counters.misses));

    page.field("pubsub_channels", shared.pubsub.count(Topic::Channel));
    page.field("pubsub_patterns", shared.pubsub.count(Topic::Pattern));
    page.field("pubsubshard_channels", shared.pubsub.count(Topic::ShardChannel));
    let tracking = shared.tracking.census();
    page.field("tracking_total_keys", tracking.keys);
    page.field("tracking_total_items", tracking.items);
    page.field("tracking_total_prefixes", tracking.prefixes);

    page.field("total_error_replies", shared.total(|stats| &stats.error_replies));
    page.field("total_reads_processed", shared.total(|stats| &stats.reads));
    page.field("total_writes_processed", shared.total(|stats| &stats.writes));
    page.field(
        "client_query_buffer_limit_disconnections",
        shared.total(|stats| &stats.query_limit_disconnections),
    );
    page.field(
        "client_output_buffer_limit_disconnections",
        shared.total(|stats| &stats.output_limit_disconnections),
    );

    let slow = shared.observer.log(LogKind::Slow).lock().totals;
    page.field("slowlog_commands_count", slow.count);
    page.decimal("slowlog_commands_time_ms_max", slow.max as f64 / 1000.0);
    page.decimal("slowlog_commands_time_ms_sum", slow.sum as f64 / 1000.0);
    for (name, reason) in [
        ("auth", Reason::Auth),
        ("cmd", Reason::Command),
        ("key", Reason::Key),
        ("channel", Reason::Channel),
        ("tls_cert", Reason::TlsCert),
    ] {
        page.field(format_args!("acl_access_denied_{name}"), shared.acl_log.lock().total(reason));
    }
}

pub fn commands(page: &mut Page) {
    let shared = page.shared;
    let slow = shared.observer.log(LogKind::Slow).lock().totals_by_command.clone();
    for id in spec::all() {
        let total =
            |pick: fn(&CommandStats) -> &_| shared.total(|stats| pick(&stats.commands[id.index()]));
        let (calls, rejected, failed) = (
            total(|stats| &stats.calls),
            total(|stats| &stats.rejected),
            total(|stats| &stats.failed),
        );
        if calls + rejected + failed == 0 {
            continue;
        }
        let nanos = shared.ticker.nanos(total(|stats| &stats.ticks));
        let (micros, each) = (nanos / 1000, nanos as f64 / 1000.0 / calls.max(1) as f64);
        let mut line = format!(
            "calls={calls},usec={micros},usec_per_call={each:.2},rejected_calls={rejected},failed_calls={failed}"
        );
        if let Some(slow) = slow.get(&id) {
            let (count, sum, max) =
                (slow.count, slow.sum as f64 / 1000.0, slow.max as f64 / 1000.0);
            line += &format!(
                ",slowlog_count={count},slowlog_time_ms_sum={sum:.2},slowlog_time_ms_max={max:.2}"
            );
        }
        page.field(format_args!("cmdstat_{}", id.command().name), line);
    }
}

pub fn errors(page: &mut Page) {
    let mut counts = BTreeMap::<String, u64>::new();
    for worker in &page.shared.workers {
        for (code, count) in worker.stats.error_codes.lock().iter() {
            *counts.entry(plain(&String::from_utf8_lossy(code))).or_default() += count;
        }
    }
    for (code, count) in counts {
        page.field(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

pub fn latencies(page: &mut Page) {
    let (shared, config) = (page.shared, page.config);
    for id in spec::all().filter(|_| config.latency_tracking) {
        let Some(times) = shared.distribution(id) else { continue };
        let show = |&percentile: &f64| {
            let micros = shared.ticker.nanos(times.ticks_at(percentile)) as f64 / 1000.0;
            format!("p{percentile}={micros:.3}")
        };
        let line =
            Vec::from_iter(config.latency_tracking_info_percentiles.iter().map(show)).join(",");
        page.field(format_args!("latency_percentiles_usec_{}", id.command().name), line);
    }
}
