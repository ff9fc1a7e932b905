//! INFO's section on persistence.

use std::sync::atomic::Ordering::SeqCst;

use super::saver::Job;
use crate::info::Page;
use crate::shared::Gates;

pub fn info(page: &mut Page) {
    let shared = page.shared;
    let (config, now) = (shared.keyspace.config(), shared.keyspace.clock().unix_ms());
    let super::Persistence { saver, journal, loading, .. } = &*shared.persistence;
    let is_loading = shared.gates().contains(Gates::LOADING);
    let status = |has_failed: bool| if has_failed { "err" } else { "ok" };
    let seconds = |millis: Option<i64>| millis.map_or(-1, |millis| millis / 1000);
    let (aof_problem, unwritten) = (journal.problem(), journal.unwritten_bytes(&shared.keyspace));
    let state = saver.state.lock();
    let running_for =
        |job| seconds(state.running.filter(|_| state.is_doing(job)).map(|(_, since)| now - since));
    let changes =
        shared.keyspace.total(|counters| &counters.changes).saturating_sub(state.saved_changes);

    page.field("loading", u8::from(is_loading));
    page.field("async_loading", u8::from(shared.replication.stats.is_loading_beside.load(SeqCst)));
    page.field("current_cow_size", shared.keyspace.snapshot_backlog_bytes());
    page.field("rdb_changes_since_last_save", changes);
    page.field("rdb_bgsave_in_progress", u8::from(state.is_doing(Job::Save)));
    page.field("rdb_last_save_time", state.saved_at / 1000);
    page.field("rdb_last_bgsave_status", status(saver.has_failed()));
    page.field("rdb_last_bgsave_time_sec", seconds(state.save.last_ms));
    page.field("rdb_current_bgsave_time_sec", running_for(Job::Save));
    page.field("rdb_saves", state.save.count);
    page.field("rdb_saves_consecutive_failures", state.save.failures_in_a_row);
    page.field("rdb_last_load_keys_expired", loading.keys_expired.load(SeqCst));
    page.field("rdb_last_load_keys_loaded", loading.keys_loaded.load(SeqCst));
    page.field("aof_enabled", u8::from(config.appendonly));
    page.field("aof_rewrite_in_progress", u8::from(state.is_rewriting()));
    page.field(
        "aof_rewrite_scheduled",
        u8::from(state.rewrite.is_scheduled && !state.is_rewriting()),
    );
    page.field("aof_last_rewrite_time_sec", seconds(state.rewrite.last_ms));
    page.field("aof_current_rewrite_time_sec", running_for(Job::Rewrite));
    page.field("aof_last_bgrewrite_status", status(state.rewrite.failures_in_a_row > 0));
    page.field("aof_rewrites", state.rewrite.count);
    page.field("aof_rewrites_consecutive_failures", state.rewrite.failures_in_a_row);
    page.field("aof_last_write_status", status(aof_problem.is_some()));
    if config.appendonly {
        page.field("aof_current_size", journal.size.load(SeqCst));
        page.field("aof_base_size", state.aof_base_size);
        page.field("aof_pending_rewrite", u8::from(state.rewrite.is_scheduled));
        page.field("aof_buffer_length", unwritten);
    }
    if is_loading {
        let (total, done) = (loading.total_bytes.load(SeqCst), loading.loaded_bytes.load(SeqCst));
        let started = loading.started_at.load(SeqCst);
        page.field("loading_start_time", started / 1000);
        page.field("loading_total_bytes", total);
        page.field("loading_loaded_bytes", done);
        page.field(
            "loading_loaded_perc",
            format_args!("{:.2}", 100.0 * done as f64 / total.max(1) as f64),
        );
        let left = (now - started) as f64 / 1000.0 * total.saturating_sub(done) as f64
            / done.max(1) as f64;
        page.field("loading_eta_seconds", left.ceil());
    }
}
