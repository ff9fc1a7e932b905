//! Which plain fields of INFO become metrics, and under what names.

use crate::metrics::Kind;

/// The kind and the name of the metric for a field, if it has one.
pub fn metric_for(field: &str) -> Option<(Kind, String)> {
    let in_redis = |kind, name: &str| Some((kind, format!("redis_{name}")));
    if let Some(name) = gauge_name(field) {
        return in_redis(Kind::Gauge, name);
    }
    if let Some(name) = counter_name(field) {
        return in_redis(Kind::Counter, name);
    }
    match field {
        _ if LARDERS_GAUGES.contains(&field) => Some((Kind::Gauge, format!("larder_{field}"))),
        _ if LARDERS_COUNTERS.contains(&field) => {
            Some((Kind::Counter, format!("larder_{field}_total")))
        }
        _ if field.starts_with("cluster_") && field.bytes().all(is_name_byte) => {
            in_redis(Kind::Gauge, &field.replace('-', "_"))
        }
        _ => None,
    }
}

#[rustfmt::skip]
const LARDERS_GAUGES: &[&str] = &[
    "compression_dictionaries", "fence_term", "heap_held_bytes", "heap_wasted_bytes",
    "lease_records", "repl_spilled_bytes", "tag_sweep_pending", "tags_in_use",
];

#[rustfmt::skip]
const LARDERS_COUNTERS: &[&str] = &[
    "fence_locks_granted", "fence_locks_refused", "lease_empty_hits", "lease_fills_refused",
    "lease_fills_stored", "lease_records_evicted", "lease_stale_hits", "lease_waits",
    "leases_granted", "leases_revoked", "rate_allowed", "rate_denied", "tag_keys_freed",
    "tags_invalidated",
];

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

fn gauge_name(field: &str) -> Option<&str> {
    Some(match field {
        "aof_base_size" => "aof_base_size_bytes",
        "aof_current_rewrite_time_sec" => "aof_current_rewrite_duration_sec",
        "aof_current_size" => "aof_current_size_bytes",
        "aof_last_rewrite_time_sec" => "aof_last_rewrite_duration_sec",
        "allocator_active" => "allocator_active_bytes",
        "allocator_allocated" => "allocator_allocated_bytes",
        "allocator_resident" => "allocator_resident_bytes",
        "client_recent_max_input_buffer" => "client_recent_max_input_buffer_bytes",
        "client_recent_max_output_buffer" => "client_recent_max_output_buffer_bytes",
        "cluster_stats_messages_received" => "cluster_messages_received_total",
        "cluster_stats_messages_sent" => "cluster_messages_sent_total",
        "loading" => "loading_dump_file",
        "maxclients" => "max_clients",
        "maxmemory" => "memory_max_bytes",
        "mem_aof_buffer" => "mem_aof_buffer_bytes",
        "mem_not_counted_for_evict" => "mem_not_counted_for_eviction_bytes",
        "mem_replication_backlog" => "mem_replication_backlog_bytes",
        "mem_total_replication_buffers" => "mem_total_replication_buffers_bytes",
        "migrate_cached_sockets" => "migrate_cached_sockets_total",
        "rdb_current_bgsave_time_sec" => "rdb_current_bgsave_duration_sec",
        "rdb_last_bgsave_time_sec" => "rdb_last_bgsave_duration_sec",
        "rdb_last_load_keys_expired" => "rdb_last_load_expired_keys",
        "rdb_last_load_keys_loaded" => "rdb_last_load_loaded_keys",
        "rdb_last_save_time" => "rdb_last_save_timestamp_seconds",
        "rdb_saves" => "rdb_saves_total",
        "repl_backlog_active" => "repl_backlog_is_active",
        "repl_backlog_histlen" => "repl_backlog_history_bytes",
        "repl_backlog_size" => "replication_backlog_bytes",
        "sync_full" => "replica_resyncs_full",
        "sync_partial_err" => "replica_partial_resync_denied",
        "sync_partial_ok" => "replica_partial_resync_accepted",
        "used_memory" => "memory_used_bytes",
        "used_memory_dataset" => "memory_used_dataset_bytes",
        "used_memory_functions" => "memory_used_functions_bytes",
        "used_memory_lua" => "memory_used_lua_bytes",
        "used_memory_overhead" => "memory_used_overhead_bytes",
        "used_memory_peak" => "memory_used_peak_bytes",
        "used_memory_rss" => "memory_used_rss_bytes",
        "used_memory_scripts" => "memory_used_scripts_bytes",
        "used_memory_scripts_eval" => "memory_used_scripts_eval_bytes",
        "used_memory_startup" => "memory_used_startup_bytes",
        "used_memory_vm_eval" => "memory_used_vm_eval_bytes",
        "used_memory_vm_functions" => "memory_used_vm_functions_bytes",
        "used_memory_vm_total" => "memory_used_vm_total",
        _ => return GAUGES_BY_THEIR_OWN_NAME.contains(&field).then_some(field),
    })
}

#[rustfmt::skip]
const GAUGES_BY_THEIR_OWN_NAME: &[&str] = &[
    "active_defrag_running", "allocator_frag_bytes", "allocator_frag_ratio", "allocator_rss_bytes",
    "allocator_rss_ratio", "aof_buffer_length", "aof_enabled", "aof_last_bgrewrite_status",
    "aof_last_write_status", "aof_pending_rewrite", "aof_rewrite_in_progress",
    "aof_rewrite_scheduled", "async_loading", "blocked_clients", "configured_hz",
    "connected_clients", "connected_slaves", "hz", "io_threads_active", "lazyfree_pending_objects",
    "lazyfreed_objects", "master_repl_offset", "mem_clients_normal", "mem_clients_slaves",
    "mem_fragmentation_bytes", "mem_fragmentation_ratio", "number_of_cached_scripts",
    "number_of_functions", "number_of_libraries", "process_id", "pubsub_channels", "pubsub_clients",
    "pubsub_patterns", "pubsubshard_channels", "rdb_bgsave_in_progress",
    "rdb_changes_since_last_save", "rdb_last_bgsave_status", "repl_backlog_first_byte_offset",
    "second_repl_offset", "sentinel_masters", "sentinel_running_scripts",
    "sentinel_scripts_queue_length", "sentinel_simulate_failure_flags", "sentinel_tilt",
    "slave_expires_tracked_keys", "slave_priority", "total_blocking_keys",
    "total_blocking_keys_on_nokey", "total_watched_keys", "tracking_clients",
    "tracking_total_items", "tracking_total_keys", "tracking_total_prefixes", "uptime_in_seconds",
    "watching_clients",
];

fn counter_name(field: &str) -> Option<&str> {
    Some(match field {
        "acl_access_denied_auth" => "acl_access_denied_auth_total",
        "acl_access_denied_channel" => "acl_access_denied_channel_total",
        "acl_access_denied_cmd" => "acl_access_denied_cmd_total",
        "acl_access_denied_key" => "acl_access_denied_key_total",
        "client_output_buffer_limit_disconnections" => {
            "client_output_buffer_limit_disconnections_total"
        }
        "client_query_buffer_limit_disconnections" => {
            "client_query_buffer_limit_disconnections_total"
        }
        "evicted_clients" => "evicted_clients_total",
        "evicted_keys" => "evicted_keys_total",
        "evicted_scripts" => "evicted_scripts_total",
        "expired_keys" => "expired_keys_total",
        "expired_subkeys" => "expired_subkeys_total",
        "keyspace_hits" => "keyspace_hits_total",
        "keyspace_misses" => "keyspace_misses_total",
        "rejected_connections" => "rejected_connections_total",
        "total_commands_processed" => "commands_processed_total",
        "total_connections_received" => "connections_received_total",
        "total_net_input_bytes" => "net_input_bytes_total",
        "total_net_output_bytes" => "net_output_bytes_total",
        "total_net_repl_input_bytes" => "net_repl_input_bytes_total",
        "total_net_repl_output_bytes" => "net_repl_output_bytes_total",
        "used_cpu_sys" => "cpu_sys_seconds_total",
        "used_cpu_sys_children" => "cpu_sys_children_seconds_total",
        "used_cpu_user" => "cpu_user_seconds_total",
        "used_cpu_user_children" => "cpu_user_children_seconds_total",
        "total_error_replies"
        | "total_reads_processed"
        | "total_writes_processed"
        | "unexpected_error_replies" => field,
        _ => return None,
    })
}
