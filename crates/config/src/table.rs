//! Every option: its type, its default, its spelling and what it does here.

use std::path::PathBuf;

use crate::choices::*;
use crate::compound::*;
use crate::option::{Effect, OptionSpec, TypedField, table};
use crate::syntax::*;

const I32: i128 = i32::MAX as i128;
const U32: i128 = u32::MAX as i128;
const I64: i128 = i64::MAX as i128;
const U64: i128 = u64::MAX as i128;
const PORT: Int = Int(0, 65535);
const MAX_WORKERS: usize = 128;

/// The cores that the process may use, by its affinity and its cgroup's quota.
fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_WORKERS))
}

table! {
    Effect::Works => {
        // Network
        bind: Vec<String> = vec!["*".into(), "-::*".into()], Addresses;
        port: u16 = 6379, PORT;
        protected_mode: bool = true, YesNo;
        tcp_backlog: u32 = 511, Int(0, I32), fixed;
        /// Seconds.
        tcp_keepalive: u32 = 300, Int(0, I32);
        /// Seconds for which a client may be idle; zero is for ever.
        timeout: u64 = 0, Int(0, I32);
        unixsocket: Option<PathBuf> = None, Text, fixed;
        unixsocketperm: u32 = 0, Octal, fixed;
        unixsocketgroup: Option<String> = None, Text, fixed;
        io_threads: usize = usable_cores(), Int(1, MAX_WORKERS as i128), fixed;
        io_backend: IoBackend = IoBackend::Auto, Named, fixed;

        // Limits
        maxclients: usize = 10_000, Int(1, U32);
        client_query_buffer_limit: usize = 1 << 30, Bytes(1 << 20, I64);
        client_output_buffer_limit: OutputBufferLimits = OutputBufferLimits::default(), Compound;
        proto_max_bulk_len: usize = 512 << 20, Bytes(1 << 20, I64);
        maxmemory_clients: ClientMemory = ClientMemory::Bytes(0), Compound;
        databases: usize = 16, Int(1, I32), fixed;

        // Memory
        maxmemory: u64 = 0, Bytes(0, U64);
        maxmemory_policy: MaxmemoryPolicy = MaxmemoryPolicy::NoEviction, Named;
        maxmemory_samples: usize = 5, Int(1, 64);
        maxmemory_eviction_tenacity: u32 = 10, Int(0, 100);
        lfu_log_factor: u32 = 10, Int(0, I32);
        /// Minutes.
        lfu_decay_time: u32 = 1, Int(0, I32);
        active_expire_effort: u32 = 1, Int(1, 10);
        hz: u32 = 10, Hertz;
        lazyfree_lazy_user_flush: bool = false, YesNo;

        // Encodings
        hash_max_listpack_entries: usize = 512, Int(0, I64), alias "hash-max-ziplist-entries";
        hash_max_listpack_value: usize = 64, Bytes(0, I64), alias "hash-max-ziplist-value";
        list_max_listpack_size: i32 = -2, Int(-I32 - 1, I32), alias "list-max-ziplist-size";
        set_max_intset_entries: usize = 512, Int(0, I64);
        set_max_listpack_entries: usize = 128, Int(0, I64);
        set_max_listpack_value: usize = 64, Int(0, I64);
        zset_max_listpack_entries: usize = 128, Int(0, I64), alias "zset-max-ziplist-entries";
        zset_max_listpack_value: usize = 64, Bytes(0, I64), alias "zset-max-ziplist-value";
        hll_sparse_max_bytes: usize = 3000, Bytes(0, I64);
        stream_node_max_bytes: usize = 4096, Bytes(0, I64);
        stream_node_max_entries: usize = 100, Int(0, I64);
        /// Seconds.
        stream_idmp_duration: u64 = 100, Int(1, 86_400);
        stream_idmp_maxsize: usize = 100, Int(1, 10_000);

        // The process
        dir: PathBuf = ".".into(), Text, protected;
        daemonize: bool = false, YesNo, fixed;
        supervised: Supervised = Supervised::No, Named, fixed;
        pidfile: Option<PathBuf> = None, Text, fixed;
        shutdown_on_sigint: ShutdownFlags = ShutdownFlags::default(), Compound;
        shutdown_on_sigterm: ShutdownFlags = ShutdownFlags::default(), Compound;
        availability_zone: String = String::new(), Text;

        // Logging
        loglevel: LogLevel = LogLevel::Notice, Named;
        /// `None` is standard output.
        logfile: Option<PathBuf> = None, Text, fixed;
        log_format: LogFormat = LogFormat::Legacy, Named;
        log_timestamp_format: LogTimestampFormat = LogTimestampFormat::Legacy, Named;
        syslog_enabled: bool = false, YesNo, fixed;
        syslog_ident: String = "redis".into(), Text, fixed;
        syslog_facility: SyslogFacility = SyslogFacility::Local0, Named, fixed;

        // Slow commands and latency
        /// Microseconds; a negative number turns the log off.
        slowlog_log_slower_than: i64 = 10_000, Int(-1, I64), alias "commandlog-execution-slower-than";
        slowlog_max_len: usize = 128, Int(0, I64), alias "commandlog-slow-execution-max-len";
        slowlog_entry_max_argc: usize = 32, Int(2, I32);
        slowlog_entry_max_string_len: usize = 128, Int(1, I64);
        commandlog_request_larger_than: i64 = 1 << 20, Int(-1, I64);
        commandlog_large_request_max_len: usize = 128, Int(0, I64);
        commandlog_reply_larger_than: i64 = 1 << 20, Int(-1, I64);
        commandlog_large_reply_max_len: usize = 128, Int(0, I64);
        /// Milliseconds; zero turns the monitor off.
        latency_monitor_threshold: u64 = 0, Int(0, I64);
        latency_tracking: bool = true, YesNo;
        latency_tracking_info_percentiles: Vec<f64> = vec![50.0, 99.0, 99.9], Percentiles;

        // Security
        requirepass: Option<Vec<u8>> = None, Text, sensitive;
        aclfile: Option<PathBuf> = None, Text, fixed;
        acllog_max_len: usize = 128, Int(0, I64);
        acl_pubsub_default: AclPubsubDefault = AclPubsubDefault::ResetChannels, Named;
        enable_protected_configs: Access = Access::No, Named, fixed;
        enable_debug_command: Access = Access::No, Named, fixed;

        // TLS
        tls_port: u16 = 0, PORT;
        tls_cert_file: Option<PathBuf> = None, Text;
        tls_key_file: Option<PathBuf> = None, Text;
        tls_key_file_pass: Option<Vec<u8>> = None, Text, sensitive;
        tls_ca_cert_file: Option<PathBuf> = None, Text;
        tls_ca_cert_dir: Option<PathBuf> = None, Text;
        tls_auth_clients: TlsAuthClients = TlsAuthClients::Yes, Named;
        tls_auth_clients_user: TlsAuthClientsUser = TlsAuthClientsUser::Off, Named;
        tls_protocols: Option<String> = None, Text;
        tls_ciphers: Option<String> = None, Text;
        tls_ciphersuites: Option<String> = None, Text;
        tls_prefer_server_ciphers: bool = false, YesNo;
        tls_session_caching: bool = true, YesNo;
        tls_session_cache_size: usize = 20_480, Int(0, I32);
        /// Seconds.
        tls_session_cache_timeout: u64 = 300, Int(0, I32);

        // Scripts, tracking and notifications
        /// Milliseconds.
        busy_reply_threshold: u64 = 5000, Int(0, I64), alias "lua-time-limit";
        tracking_table_max_keys: usize = 1_000_000, Int(0, I64);
        notify_keyspace_events: KeyspaceEvents = KeyspaceEvents::default(), Compound;

        // RDB
        save: Vec<SavePoint> = SavePoint::defaults(), Compound;
        dbfilename: PathBuf = "dump.rdb".into(), FileName("dbfilename", "filename"), protected;
        stop_writes_on_bgsave_error: bool = true, YesNo;
        rdbcompression: bool = true, YesNo;
        rdbchecksum: bool = true, YesNo, fixed;
        rdb_save_incremental_fsync: bool = true, YesNo;
        rdb_dialect: RdbDialect = RdbDialect::Redis, Named;
        /// Microseconds to wait after each key; for tests.
        rdb_key_save_delay: i32 = 0, Int(-I32 - 1, I32), hidden;
        key_load_delay: i32 = 0, Int(-I32 - 1, I32), hidden;

        // Cluster
        cluster_enabled: bool = false, YesNo, fixed;
        cluster_allow_replica_migration: bool = true, YesNo;
        cluster_allow_pubsubshard_when_down: bool = true, YesNo;
        cluster_allow_reads_when_down: bool = false, YesNo;
        cluster_databases: usize = 1, Int(1, I32), fixed;
        cluster_slot_migration_handoff_max_lag_bytes: u64 = 1 << 20, Bytes(0, I64);
        cluster_slot_migration_log_max_len: u64 = 1000, Int(0, I64);
        cluster_slot_migration_max_archived_tasks: u32 = 32, Int(1, I32), hidden;
        cluster_slot_migration_sync_buffer_drain_timeout: u64 = 60_000, Int(0, I64), hidden;
        cluster_slot_migration_write_pause_timeout: u64 = 10_000, Int(0, I64);
        cluster_slot_stats_enabled: SlotMetrics = SlotMetrics::default(), Compound;
        cluster_announce_bus_port: u16 = 0, PORT;
        cluster_announce_client_ipv4: Option<String> = None, NodeName::Address;
        cluster_announce_client_ipv6: Option<String> = None, NodeName::Address;
        cluster_announce_client_port: u16 = 0, PORT;
        cluster_announce_client_tls_port: u16 = 0, PORT;
        cluster_announce_hostname: Option<String> = None, NodeName::Host;
        cluster_announce_human_nodename: Option<String> = None, NodeName::Nickname;
        cluster_announce_ip: Option<String> = None, NodeName::Address;
        cluster_announce_port: u16 = 0, PORT;
        cluster_announce_tls_port: u16 = 0, PORT;
        cluster_blacklist_ttl: u64 = 60, Int(0, I64);
        cluster_config_file: PathBuf = "nodes.conf".into(), Text, fixed;
        cluster_link_sendbuf_limit: u64 = 0, Bytes(0, U64);
        cluster_manual_failover_timeout: u32 = 5000, Int(1, I32);
        cluster_message_gossip_perc: u32 = 10, Int(1, 100), hidden;
        cluster_migration_barrier: u32 = 1, Int(0, I32);
        cluster_node_timeout: u64 = 15_000, Int(0, I64);
        cluster_ping_interval: u64 = 0, Int(0, I64), hidden;
        cluster_port: u16 = 0, PORT, fixed;
        cluster_preferred_endpoint_type: &'static str = "ip", OneOf(&["ip", "hostname", "unknown-endpoint"]);
        cluster_replica_no_failover: bool = false, YesNo, alias "cluster-slave-no-failover";
        cluster_replica_validity_factor: u32 = 10, Int(0, I32), alias "cluster-slave-validity-factor";
        cluster_require_full_coverage: bool = true, YesNo;
        tls_cluster: bool = false, YesNo;

        // AOF
        appendonly: bool = false, YesNo;
        appendfilename: PathBuf = "appendonly.aof".into(), FileName("appendfilename", "filename"), fixed;
        appenddirname: PathBuf = "appendonlydir".into(), FileName("appenddirname", "dirname"), fixed;
        appendfsync: AppendFsync = AppendFsync::EverySec, Named;
        no_appendfsync_on_rewrite: bool = false, YesNo;
        auto_aof_rewrite_percentage: u64 = 100, Int(0, I32);
        auto_aof_rewrite_min_size: u64 = 64 << 20, Bytes(0, I64);
        aof_load_truncated: bool = true, YesNo;
        aof_load_corrupt_tail_max_size: u64 = 0, Int(0, I64);
        aof_use_rdb_preamble: bool = true, YesNo;
        aof_timestamp_enabled: bool = false, YesNo;
        aof_rewrite_incremental_fsync: bool = true, YesNo;
        aof_disable_auto_gc: bool = false, YesNo, hidden;

        replicaof: Option<(String, u16)> = None, Primary, fixed, alias "slaveof";
        masterauth: Option<Vec<u8>> = None, Text, sensitive, alias "primaryauth";
        masteruser: Option<String> = None, Text, sensitive, alias "primaryuser";
        bind_source_addr: Option<String> = None, Text;
        replica_read_only: bool = true, YesNo, alias "slave-read-only";
        replica_serve_stale_data: bool = true, YesNo, alias "slave-serve-stale-data";
        replica_ignore_maxmemory: bool = true, YesNo, alias "slave-ignore-maxmemory";
        replica_priority: u32 = 100, Int(0, I32), alias "slave-priority";
        replica_announced: bool = true, YesNo;
        replica_announce_ip: Option<String> = None, Text, alias "slave-announce-ip";
        replica_announce_port: u16 = 0, PORT, alias "slave-announce-port";
        repl_backlog_size: u64 = 1 << 20, BacklogBytes;
        repl_backlog_ttl: u64 = 3600, Int(0, I64);
        repl_diskless_load: &'static str = "disabled",
            OneOf(&["disabled", "on-empty-db", "swapdb", "flushdb", "flush-before-load"]);
        repl_ping_replica_period: u32 = 10, Int(1, I32), alias "repl-ping-slave-period";
        repl_timeout: u32 = 60, Int(1, I32);
        shutdown_timeout: u32 = 10, Int(0, I32);
        tls_replication: bool = false, YesNo;
        tls_client_cert_file: Option<PathBuf> = None, Text;
        tls_client_key_file: Option<PathBuf> = None, Text;
        tls_client_key_file_pass: Option<Vec<u8>> = None, Text, sensitive;
        min_replicas_to_write: u32 = 0, Int(0, I32), alias "min-slaves-to-write";
        min_replicas_max_lag: u32 = 10, Int(0, I32), alias "min-slaves-max-lag";
        min_replicas_to_ack: u32 = 0, Int(0, I32);
    }

    Effect::DefaultOnly("larder has no import mode") => {
        import_mode: bool = false, YesNo;
    }

    Effect::DefaultOnly("larder has no RDMA transport") => {
        rdma_port: u16 = 0, PORT;
    }

    Effect::DefaultOnly("larder does not mark its packets for a firewall") => {
        socket_mark_id: u32 = 0, Int(0, U32), fixed;
    }

    Effect::None("a replica logs an error, and goes on following its primary") => {
        propagation_error_behavior: &'static str = "ignore", OneOf(&["ignore", "panic", "panic-on-replicas"]);
        replica_ignore_disk_write_errors: bool = false, YesNo;
    }

    Effect::None("larder sends replicas each batch of writes at once") => {
        repl_disable_tcp_nodelay: bool = false, YesNo;
    }

    Effect::None("a full sync starts at once, from a nameless file, and what follows it spills to disk") => {
        dual_channel_replication_enabled: bool = false, YesNo;
        rdb_del_sync_files: bool = false, YesNo;
        repl_diskless_sync: bool = true, YesNo;
        repl_diskless_sync_delay: u32 = 5, Int(0, I32);
        repl_diskless_sync_max_replicas: u32 = 0, Int(0, I32);
        repl_rdb_channel: bool = true, YesNo, hidden;
        replica_full_sync_buffer_limit: u64 = 0, Bytes(0, I64);
    }

    Effect::None("a node that cannot save its votes always stops") => {
        cluster_config_save_behavior: &'static str = "sync", OneOf(&["sync", "best-effort"]);
    }

    Effect::None("larder does not sample commands for their fitness for a cluster") => {
        cluster_compatibility_sample_ratio: u32 = 0, Int(0, 100);
    }
    Effect::None("`cluster-slot-migration-handoff-max-lag-bytes` decides when slots are handed over") => {
        slot_migration_max_failover_repl_bytes: u64 = 0, Bytes(0, U64);
    }

    Effect::None("larder always frees large values off the request path") => {
        replica_lazy_flush: bool = false, YesNo, alias "slave-lazy-flush";
        lazyfree_lazy_eviction: bool = false, YesNo;
        lazyfree_lazy_expire: bool = false, YesNo;
        lazyfree_lazy_server_del: bool = false, YesNo;
        lazyfree_lazy_user_del: bool = false, YesNo;
    }

    Effect::None("larder's heap compacts itself and returns free pages without tuning") => {
        activedefrag: bool = false, YesNo;
        active_defrag_cycle_max: u32 = 25, Int(1, 99);
        active_defrag_cycle_min: u32 = 1, Int(1, 99);
        active_defrag_cycle_us: u32 = 500, Int(0, 100_000);
        active_defrag_ignore_bytes: u64 = 100 << 20, Bytes(1, I64);
        active_defrag_max_scan_fields: u64 = 1000, Int(1, I64);
        active_defrag_threshold_lower: u32 = 10, Int(0, 1000);
        active_defrag_threshold_upper: u32 = 100, Int(0, 1000);
        jemalloc_bg_thread: bool = true, YesNo;
    }

    Effect::None("larder's tables grow a segment at a time, and are always seeded at random") => {
        activerehashing: bool = true, YesNo;
        hash_seed: Option<Vec<u8>> = None, Text, fixed;
    }

    Effect::None("larder packs lists tightly, and keeps their middle quick to index") => {
        list_compress_depth: u32 = 0, Int(0, I32);
    }

    Effect::None("it tunes an event loop that larder does not have") => {
        dynamic_hz: bool = true, YesNo;
        io_threads_always_active: bool = false, YesNo, hidden;
        loading_process_events_interval_bytes: u32 = 512 << 10, Int(1024, I32), hidden;
        lookahead: u32 = 16, Int(1, I32);
        max_new_connections_per_cycle: u32 = 10, Int(1, 1000);
        max_new_tls_connections_per_cycle: u32 = 1, Int(1, 1000);
        min_io_threads_avoid_copy_reply: u32 = 7, Int(0, I32), hidden;
        min_string_size_avoid_copy_reply: u32 = 16 << 10, Int(0, I32), hidden;
        min_string_size_avoid_copy_reply_threaded: u32 = 64 << 10, Int(0, I32), hidden;
        prefetch_batch_max_size: u32 = 16, Int(0, 128), hidden;
    }

    Effect::None("larder never forks to save") => {
        disable_thp: bool = true, YesNo, fixed;
    }

    Effect::None("larder leaves its cores, its OOM score and its title to whatever starts it") => {
        server_cpulist: Option<String> = None, Text, fixed, alias "server_cpulist";
        bio_cpulist: Option<String> = None, Text, fixed, alias "bio_cpulist";
        aof_rewrite_cpulist: Option<String> = None, Text, fixed, alias "aof_rewrite_cpulist";
        bgsave_cpulist: Option<String> = None, Text, fixed, alias "bgsave_cpulist";
        oom_score_adj: &'static str = "no", OneOf(&["no", "yes", "relative", "absolute"]);
        oom_score_adj_values: [i32; 3] = [0, 200, 800], OomScores;
        set_proc_title: bool = true, YesNo, fixed;
        proc_title_template: String = "{title} {listen-addr} {server-mode}".into(), Text;
    }

    Effect::None("larder's log has no logo, crash report, system checks or stored values") => {
        always_show_logo: bool = false, YesNo, fixed;
        crash_log_enabled: bool = true, YesNo;
        crash_memcheck_enabled: bool = true, YesNo;
        debug_context: String = String::new(), Text, hidden;
        enable_debug_assert: bool = false, YesNo, fixed, hidden;
        hide_user_data_from_log: bool = false, YesNo;
        ignore_warnings: String = String::new(), Text;
        use_exit_on_panic: bool = false, YesNo, hidden;
        watchdog_period: u32 = 0, Int(0, I32), hidden;
    }

    Effect::None("larder has no modules, arrays, vector sets or histograms of key sizes") => {
        enable_module_command: Access = Access::No, Named, fixed;
        array_slice_size: u32 = 4096, Int(256, 65_536);
        array_sparse_kmax: u32 = 10, Int(0, 256);
        array_sparse_kmin: u32 = 5, Int(0, 256);
        vset_force_single_threaded_execution: bool = false, YesNo;
        key_memory_histograms: bool = false, YesNo;
    }

    Effect::None("larder has no RDMA or multipath transport") => {
        repl_mptcp: bool = false, YesNo, fixed;
        mptcp: bool = false, YesNo, fixed;
        rdma_bind: Vec<Vec<u8>> = Vec::new(), AnyWords;
        rdma_completion_vector: i32 = -1, Int(-1, 1024), fixed;
        rdma_rx_size: u32 = 1 << 20, Int(64 << 10, 16 << 20), fixed;
    }

    Effect::None("larder's TLS uses elliptic curves only, and reloads its files on CONFIG SET") => {
        tls_dh_params_file: Option<PathBuf> = None, Text;
        tls_auto_reload_interval: u32 = 0, Int(0, I32);
    }

    Effect::None("larder checks every payload and file in full") => {
        sanitize_dump_payload: &'static str = "no", OneOf(&["no", "yes", "clients"]);
        rdb_version_check: &'static str = "strict", OneOf(&["strict", "relaxed"]);
    }

    Effect::None("larder's Lua sandbox cannot be opened") => {
        lua_enable_deprecated_api: bool = false, YesNo, fixed, hidden;
        lua_enable_insecure_api: bool = false, YesNo, protected, hidden;
    }

    Effect::None("larder always answers as Redis does by default in the C locale") => {
        extended_redis_compatibility: bool = false, YesNo;
        lazyexpire_nested_arbitrary_keys: bool = true, YesNo, hidden;
        locale_collate: String = String::new(), Text;
    }

    Effect::None("it is retired in Redis and Valkey too") => {
        events_per_io_thread: String = String::new(), Text, fixed, hidden;
        io_threads_do_reads: String = String::new(), Text, fixed, hidden;
        list_max_ziplist_entries: String = String::new(), Text, fixed, hidden;
        list_max_ziplist_value: String = String::new(), Text, fixed, hidden;
        lua_replicate_commands: String = String::new(), Text, fixed, hidden;
    }
}

impl Config {
    /// How many databases a command can select.
    pub fn database_count(&self) -> usize {
        if self.cluster_enabled { self.cluster_databases } else { self.databases }
    }

    /// Like Redis, a cluster node with one database refuses the commands that name others.
    pub fn is_single_database_cluster(&self) -> bool {
        self.cluster_enabled && self.cluster_databases == 1
    }
}
