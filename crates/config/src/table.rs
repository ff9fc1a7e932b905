//! Every option: its type, its default, its spelling and what it does here.
//!
//! The comment on a working option is its entry in the manual, under its group's heading.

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
    Effect::Works, "Network" => {
        /// Up to 16 addresses. A leading `-` lets an address be missing.
        bind: Vec<String> = vec!["*".into(), "-::*".into()], Addresses;
        /// 0 turns plain TCP off.
        port: u16 = 6379, PORT;
        /// Serves [metrics and the dashboard](monitoring.md) on this port of each address in `bind`; 0 for
        /// none. Only in larder.
        http_port: u16 = 0, PORT, fixed;
        /// Up to 16 DNS names by which that port may be asked for. Addresses and `localhost` always may.
        /// Only in larder.
        http_hosts: Vec<String> = Vec::new(), Addresses, fixed;
        /// While the default user has no password, only local clients are served.
        protected_mode: bool = true, YesNo;
        /// The length of the listen queue.
        tcp_backlog: u32 = 511, Int(0, I32), fixed;
        /// Seconds between keepalive probes; 0 for none.
        tcp_keepalive: u32 = 300, Int(0, I32);
        /// Seconds after which an idle client is closed; 0 for never.
        timeout: u64 = 0, Int(0, I32);
        /// The path of a Unix socket.
        unixsocket: Option<PathBuf> = None, Text, fixed;
        /// Its mode, in octal; 0 leaves it to the umask.
        unixsocketperm: u32 = 0, Octal, fixed;
        /// Its group.
        unixsocketgroup: Option<String> = None, Text, fixed;
        /// Worker threads, up to 128. Each runs its own clients' commands. The default follows CPU affinity and the
        /// cgroup's quota.
        io_threads: usize = usable_cores(), Int(1, MAX_WORKERS as i128), fixed,
            default_is "the usable cores";
        /// `io_uring`, `mio`, or `auto`: io_uring where the kernel allows it. Only in larder.
        io_backend: IoBackend = IoBackend::Auto, Named, fixed;
    }

    Effect::Works, "Limits" => {
        /// Connections. The limit on open files is raised to fit.
        maxclients: usize = 10_000, Int(1, U32);
        /// A client's unprocessed input.
        client_query_buffer_limit: usize = 1 << 30, Bytes(1 << 20, I64);
        /// For each class: a hard limit, a soft limit, and the seconds allowed above the soft one.
        client_output_buffer_limit: OutputBufferLimits = OutputBufferLimits::default(), Compound;
        /// One argument or string.
        proto_max_bulk_len: usize = 512 << 20, Bytes(1 << 20, I64);
        /// All clients' buffers together, as a size or a percentage of `maxmemory`.
        maxmemory_clients: ClientMemory = ClientMemory::Bytes(0), Compound;
        /// The number of databases.
        databases: usize = 16, Int(1, I32), fixed;
    }

    Effect::Works, "Memory" => {
        /// 0 sets no limit. Above 32 MB, the `allkeys-` policies keep a sixteenth of the excess free, up to
        /// 16 MB, for the program itself.
        maxmemory: u64 = 0, Bytes(0, U64);
        /// Or `allkeys-` or `volatile-` with `lru`, `lfu`, `lrm` or `random`; or `volatile-ttl`.
        maxmemory_policy: MaxmemoryPolicy = MaxmemoryPolicy::NoEviction, Named;
        /// Keys compared for each eviction.
        maxmemory_samples: usize = 5, Int(1, 64);
        /// From 0 to 100: how long a write may spend evicting.
        maxmemory_eviction_tenacity: u32 = 10, Int(0, 100);
        /// How slowly a key's use counter grows.
        lfu_log_factor: u32 = 10, Int(0, I32);
        /// Minutes for the counter to fall by one.
        lfu_decay_time: u32 = 1, Int(0, I32);
        /// From 1 to 10: the CPU budget for removing expired keys.
        active_expire_effort: u32 = 1, Int(1, 10);
        /// Holds expiry and eviction while a tool [imports data](replication.md#import-mode).
        import_mode: bool = false, YesNo;
        /// Strings longer than this are kept [compressed](compression.md); 0 for none. Only in larder.
        compress_strings_above: usize = 0, Bytes(0, I64);
        /// Rounds of background work a second.
        hz: u32 = 10, Hertz;
        /// Whether FLUSHALL and FLUSHDB are ASYNC by default.
        lazyfree_lazy_user_flush: bool = false, YesNo;
    }

    Effect::Works, "Encodings" => {
        /// The fields of a packed hash.
        hash_max_listpack_entries: usize = 512, Int(0, I64), alias "hash-max-ziplist-entries";
        /// Its longest field or value.
        hash_max_listpack_value: usize = 64, Bytes(0, I64), alias "hash-max-ziplist-value";
        /// The items of a packed list; -1 to -5 mean 4 to 64 KB.
        list_max_listpack_size: i32 = -2, Int(-I32 - 1, I32), alias "list-max-ziplist-size";
        /// The members of a packed set of integers.
        set_max_intset_entries: usize = 512, Int(0, I64);
        /// The members of any other packed set.
        set_max_listpack_entries: usize = 128, Int(0, I64);
        /// Its longest member.
        set_max_listpack_value: usize = 64, Int(0, I64);
        /// The members of a packed sorted set.
        zset_max_listpack_entries: usize = 128, Int(0, I64), alias "zset-max-ziplist-entries";
        /// Its longest member.
        zset_max_listpack_value: usize = 64, Bytes(0, I64), alias "zset-max-ziplist-value";
        /// The size at which a HyperLogLog becomes dense.
        hll_sparse_max_bytes: usize = 3000, Bytes(0, I64);
        /// The size of one node of a stream.
        stream_node_max_bytes: usize = 4096, Bytes(0, I64);
        /// Its entries.
        stream_node_max_entries: usize = 100, Int(0, I64);
        /// Seconds for which XADD remembers an idempotent ID.
        stream_idmp_duration: u64 = 100, Int(1, 86_400);
        /// The IDs remembered for each producer.
        stream_idmp_maxsize: usize = 100, Int(1, 10_000);
    }

    Effect::Works, "Filters" => {
        /// The false positive rate of a Bloom filter that is created without one.
        bf_error_rate: f64 = 0.01, Fraction;
        /// Its capacity.
        bf_initial_size: u64 = 100, Int(1, 1 << 20);
        /// How much larger each further layer is; 0 for no further layers.
        bf_expansion_factor: u64 = 2, Int(0, 32_768);
        /// The capacity of a cuckoo filter that is created without one.
        cf_initial_size: u64 = 1024, Int(2, 1 << 20);
        /// The items in each of its buckets.
        cf_bucket_size: u64 = 2, Int(1, 255);
        /// How many items it may move to make room for one.
        cf_max_iterations: u64 = 20, Int(1, 65_535);
        /// How much larger each further layer is; 0 for no further layers.
        cf_expansion_factor: u64 = 1, Int(0, 32_768);
        /// The most layers of any cuckoo filter.
        cf_max_expansions: usize = 32, Int(1, 65_535);
    }

    Effect::Works, "The process" => {
        /// The working directory, which holds the data files.
        dir: PathBuf = ".".into(), Text, protected;
        /// Whether to detach from the terminal. Ignored under a supervisor.
        daemonize: bool = false, YesNo, fixed;
        /// `systemd`, `upstart` or `auto`: whom to tell that the server is ready.
        supervised: Supervised = Supervised::No, Named, fixed;
        /// Written at start, and removed at exit.
        pidfile: Option<PathBuf> = None, Text, fixed;
        /// The SHUTDOWN options for SIGINT: `save`, `nosave`, `now`, `force`.
        shutdown_on_sigint: ShutdownFlags = ShutdownFlags::default(), Compound;
        /// The same for SIGTERM.
        shutdown_on_sigterm: ShutdownFlags = ShutdownFlags::default(), Compound;
        /// A label that INFO shows to clients.
        availability_zone: String = String::new(), Text;
    }

    Effect::Works, "Logging" => {
        /// `debug`, `verbose`, `notice`, `warning` or `nothing`.
        loglevel: LogLevel = LogLevel::Notice, Named;
        /// None means standard output. A file is opened for each line, so it can be rotated without a signal.
        logfile: Option<PathBuf> = None, Text, fixed;
        /// Or `logfmt` or `json`.
        log_format: LogFormat = LogFormat::Legacy, Named;
        /// Or `iso8601` or `milliseconds`.
        log_timestamp_format: LogTimestampFormat = LogTimestampFormat::Legacy, Named;
        /// Whether to log to syslog too.
        syslog_enabled: bool = false, YesNo, fixed;
        /// The name in syslog.
        syslog_ident: String = "redis".into(), Text, fixed;
        /// `user`, or `local0` to `local7`.
        syslog_facility: SyslogFacility = SyslogFacility::Local0, Named, fixed;
    }

    Effect::Works, "Slow commands and latency" => {
        /// Microseconds; -1 turns SLOWLOG off.
        slowlog_log_slower_than: i64 = 10_000, Int(-1, I64), alias "commandlog-execution-slower-than";
        /// The entries kept.
        slowlog_max_len: usize = 128, Int(0, I64), alias "commandlog-slow-execution-max-len";
        /// The arguments kept in an entry.
        slowlog_entry_max_argc: usize = 32, Int(2, I32);
        /// The bytes kept of each.
        slowlog_entry_max_string_len: usize = 128, Int(1, I64);
        /// Bytes, for COMMANDLOG's large requests; -1 for none.
        commandlog_request_larger_than: i64 = 1 << 20, Int(-1, I64);
        /// The entries kept.
        commandlog_large_request_max_len: usize = 128, Int(0, I64);
        /// Bytes, for its large replies; -1 for none.
        commandlog_reply_larger_than: i64 = 1 << 20, Int(-1, I64);
        /// The entries kept.
        commandlog_large_reply_max_len: usize = 128, Int(0, I64);
        /// Milliseconds, for LATENCY's events; 0 for none.
        latency_monitor_threshold: u64 = 0, Int(0, I64);
        /// Whether to keep a histogram for each command.
        latency_tracking: bool = true, YesNo;
        /// What INFO shows of them.
        latency_tracking_info_percentiles: Vec<f64> = vec![50.0, 99.0, 99.9], Percentiles;
    }

    Effect::Works, "Security" => {
        /// The default user's password.
        requirepass: Option<Vec<u8>> = None, Text, sensitive;
        /// A file of users, in place of `user` lines.
        aclfile: Option<PathBuf> = None, Text, fixed;
        /// The entries of ACL LOG.
        acllog_max_len: usize = 128, Int(0, I64);
        /// Or `allchannels`: the channels of a new user.
        acl_pubsub_default: AclPubsubDefault = AclPubsubDefault::ResetChannels, Named;
        /// Or `yes` or `local`: who may set `dir` and `dbfilename`.
        enable_protected_configs: Access = Access::No, Named, fixed;
        /// The same for DEBUG.
        enable_debug_command: Access = Access::No, Named, fixed;
    }

    Effect::Works, "TLS" => {
        /// 0 turns TLS off.
        tls_port: u16 = 0, PORT;
        /// The server's certificate chain, in PEM.
        tls_cert_file: Option<PathBuf> = None, Text;
        /// Its key.
        tls_key_file: Option<PathBuf> = None, Text;
        /// The key's passphrase.
        tls_key_file_pass: Option<Vec<u8>> = None, Text, sensitive;
        /// The authorities that sign clients' certificates.
        tls_ca_cert_file: Option<PathBuf> = None, Text;
        /// A folder of them.
        tls_ca_cert_dir: Option<PathBuf> = None, Text;
        /// Or `no` or `optional`: whether a client needs a certificate.
        tls_auth_clients: TlsAuthClients = TlsAuthClients::Yes, Named;
        /// With `CN`, a certificate's common name logs in as that user.
        tls_auth_clients_user: TlsAuthClientsUser = TlsAuthClientsUser::Off, Named;
        /// TLSv1.2, TLSv1.3 or both. None means both.
        tls_protocols: Option<String> = None, Text;
        /// The ciphers of TLS 1.2. None means rustls's.
        tls_ciphers: Option<String> = None, Text;
        /// The suites of TLS 1.3. None means rustls's.
        tls_ciphersuites: Option<String> = None, Text;
        /// Whether the server's order decides.
        tls_prefer_server_ciphers: bool = false, YesNo;
        /// Whether sessions can be resumed.
        tls_session_caching: bool = true, YesNo;
        /// The sessions kept.
        tls_session_cache_size: usize = 20_480, Int(0, I32);
        /// Their lifetime in seconds.
        tls_session_cache_timeout: u64 = 300, Int(0, I32);
    }

    Effect::Works, "Scripts, tracking and notifications" => {
        /// Milliseconds after which a running script makes others get BUSY.
        busy_reply_threshold: u64 = 5000, Int(0, I64), alias "lua-time-limit";
        /// The keys that client tracking remembers; 0 for no limit.
        tracking_table_max_keys: usize = 1_000_000, Int(0, I64);
        /// The classes of notifications, by Redis's letters.
        notify_keyspace_events: KeyspaceEvents = KeyspaceEvents::default(), Compound;
    }

    Effect::Works, "RDB" => {
        /// Pairs of seconds and changes that start a save.
        save: Vec<SavePoint> = SavePoint::defaults(), Compound;
        /// The snapshot's name in `dir`.
        dbfilename: PathBuf = "dump.rdb".into(), FileName("dbfilename", "filename"), protected;
        /// Whether writes are refused after a failed save.
        stop_writes_on_bgsave_error: bool = true, YesNo;
        /// Whether strings are compressed with LZF.
        rdbcompression: bool = true, YesNo;
        /// Whether a checksum is written and checked.
        rdbchecksum: bool = true, YesNo, fixed;
        /// Whether a save syncs as it goes.
        rdb_save_incremental_fsync: bool = true, YesNo;
        /// Or `valkey`: whose format to write when the data does not fit version 11. Only in larder.
        rdb_dialect: RdbDialect = RdbDialect::Redis, Named;
        /// Microseconds to wait after saving each key, for tests.
        rdb_key_save_delay: i32 = 0, Int(-I32 - 1, I32), hidden;
        /// The same for loading.
        key_load_delay: i32 = 0, Int(-I32 - 1, I32), hidden;
    }

    Effect::Works, "AOF" => {
        /// Whether writes are logged.
        appendonly: bool = false, YesNo;
        /// The stem of the files' names.
        appendfilename: PathBuf = "appendonly.aof".into(), FileName("appendfilename", "filename"), fixed;
        /// Their folder in `dir`.
        appenddirname: PathBuf = "appendonlydir".into(), FileName("appenddirname", "dirname"), fixed;
        /// Or `always` or `no`.
        appendfsync: AppendFsync = AppendFsync::EverySec, Named;
        /// Whether syncs pause during a save or a rewrite.
        no_appendfsync_on_rewrite: bool = false, YesNo;
        /// The growth that starts a rewrite; 0 for never.
        auto_aof_rewrite_percentage: u64 = 100, Int(0, I32);
        /// The size below which none starts.
        auto_aof_rewrite_min_size: u64 = 64 << 20, Bytes(0, I64);
        /// Whether a torn tail is cut at start.
        aof_load_truncated: bool = true, YesNo;
        /// The bytes of a corrupt tail that may be cut.
        aof_load_corrupt_tail_max_size: u64 = 0, Int(0, I64);
        /// Whether the base is in RDB format.
        aof_use_rdb_preamble: bool = true, YesNo;
        /// Whether the log carries timestamps.
        aof_timestamp_enabled: bool = false, YesNo;
        /// Whether a rewrite syncs as it goes.
        aof_rewrite_incremental_fsync: bool = true, YesNo;
        /// Whether replaced files are kept, for tests.
        aof_disable_auto_gc: bool = false, YesNo, hidden;
    }

    Effect::Works, "Replication" => {
        /// The primary's host and port. The REPLICAOF command changes it.
        replicaof: Option<(String, u16)> = None, Primary, fixed, alias "slaveof";
        /// The password with which a replica logs in.
        masterauth: Option<Vec<u8>> = None, Text, sensitive, alias "primaryauth";
        /// Its user, if not the default one.
        masteruser: Option<String> = None, Text, sensitive, alias "primaryuser";
        /// The IP address from which a replica connects.
        bind_source_addr: Option<String> = None, Text;
        /// A replica refuses writes from clients.
        replica_read_only: bool = true, YesNo, alias "slave-read-only";
        /// Replicas that are not larder have Redis's JSON module, so JSON keys do not cut them off. Only in larder.
        replicas_have_json: bool = false, YesNo, fixed;
        /// A replica serves its data while its link is down.
        replica_serve_stale_data: bool = true, YesNo, alias "slave-serve-stale-data";
        /// A replica leaves eviction to its primary.
        replica_ignore_maxmemory: bool = true, YesNo, alias "slave-ignore-maxmemory";
        /// Sentinels promote the lowest, and never 0.
        replica_priority: u32 = 100, Int(0, I32), alias "slave-priority";
        /// Sentinels show this replica to clients.
        replica_announced: bool = true, YesNo;
        /// The host that a replica gives its primary, in place of the one that it connects from.
        replica_announce_ip: Option<String> = None, Text, alias "slave-announce-ip";
        /// The port that it gives, in place of its own.
        replica_announce_port: u16 = 0, PORT, alias "slave-announce-port";
        /// How much of the stream is kept for replicas that come back.
        repl_backlog_size: u64 = 1 << 20, BacklogBytes;
        /// Seconds for which a primary without replicas keeps that; 0 is for ever.
        repl_backlog_ttl: u64 = 3600, Int(0, I64);
        /// Whether a replica keeps its old data during a full sync.
        repl_diskless_load: &'static str = "disabled",
            OneOf(&["disabled", "on-empty-db", "swapdb", "flushdb", "flush-before-load"]);
        /// Seconds between a primary's pings.
        repl_ping_replica_period: u32 = 10, Int(1, I32), alias "repl-ping-slave-period";
        /// Seconds of silence after which either side ends a link.
        repl_timeout: u32 = 60, Int(1, I32);
        /// Seconds for which a shutdown waits for replicas.
        shutdown_timeout: u32 = 10, Int(0, I32);
        /// A replica connects with TLS.
        tls_replication: bool = false, YesNo;
        /// The certificate that it shows, in place of `tls-cert-file`.
        tls_client_cert_file: Option<PathBuf> = None, Text;
        /// That certificate's key.
        tls_client_key_file: Option<PathBuf> = None, Text;
        /// The key's passphrase.
        tls_client_key_file_pass: Option<Vec<u8>> = None, Text, sensitive;
        /// Writes are refused with fewer live replicas than this.
        min_replicas_to_write: u32 = 0, Int(0, I32), alias "min-slaves-to-write";
        /// Seconds of silence after which a replica no longer counts as live.
        min_replicas_max_lag: u32 = 10, Int(0, I32), alias "min-slaves-max-lag";
        /// A write is answered only once this many replicas have it. larder's own.
        min_replicas_to_ack: u32 = 0, Int(0, I32);
        /// Entries that leases filled are dropped where invalidations may have been lost: at an unplanned promotion
        /// without `min-replicas-to-ack`, and at a start from an RDB that was not the final save. Only in larder.
        lease_drop_on_failover: bool = true, YesNo;
    }

    Effect::Works, "Cluster" => {
        /// Makes the server a cluster node.
        cluster_enabled: bool = false, YesNo, fixed;
        /// Where the node keeps its ID and its view, in `dir`.
        cluster_config_file: PathBuf = "nodes.conf".into(), Text, fixed;
        /// The bus's port; 0 is 10,000 above the clients'.
        cluster_port: u16 = 0, PORT, fixed;
        /// The bus uses TLS, and asks every peer for a certificate.
        tls_cluster: bool = false, YesNo;
        /// Milliseconds of silence after which a node is suspected.
        cluster_node_timeout: u64 = 15_000, Int(0, I64);
        /// Milliseconds after which a node is due a ping; 0 is half the timeout.
        cluster_ping_interval: u64 = 0, Int(0, I64), hidden;
        /// The share of the nodes that each ping tells of.
        cluster_message_gossip_perc: u32 = 10, Int(1, 100), hidden;
        /// The cluster is down while any slot is not served.
        cluster_require_full_coverage: bool = true, YesNo;
        /// This replica takes over only on CLUSTER FAILOVER.
        cluster_replica_no_failover: bool = false, YesNo, alias "cluster-slave-no-failover";
        /// A replica that has been cut off for more timeouts than this does not take over; 0 is no limit.
        cluster_replica_validity_factor: u32 = 10, Int(0, I32), alias "cluster-slave-validity-factor";
        /// Milliseconds for which CLUSTER FAILOVER may take.
        cluster_manual_failover_timeout: u32 = 5000, Int(1, I32);
        /// A spare replica moves to a primary that has none, and a primary that loses its last slot becomes the taker's
        /// replica.
        cluster_allow_replica_migration: bool = true, YesNo;
        /// How many replicas must stay behind for one to move.
        cluster_migration_barrier: u32 = 1, Int(0, I32);
        /// Seconds for which a forgotten node is refused.
        cluster_blacklist_ttl: u64 = 60, Int(0, I64);
        /// A link of the bus with more unsent bytes is closed; 0 is no limit.
        cluster_link_sendbuf_limit: u64 = 0, Bytes(0, U64);
        /// The address that this node gives, in place of the one that its peers see.
        cluster_announce_ip: Option<String> = None, NodeName::Address;
        /// The port that it gives, in place of `port`.
        cluster_announce_port: u16 = 0, PORT;
        /// The same for `tls-port`.
        cluster_announce_tls_port: u16 = 0, PORT;
        /// The same for the bus's port.
        cluster_announce_bus_port: u16 = 0, PORT;
        /// A host name for clients.
        cluster_announce_hostname: Option<String> = None, NodeName::Host;
        /// A name for other nodes' logs.
        cluster_announce_human_nodename: Option<String> = None, NodeName::Nickname;
        /// An address for clients alone. Valkey's, as are the next three; Redis nodes do not pass them on.
        cluster_announce_client_ipv4: Option<String> = None, NodeName::Address;
        /// The same, used if no IPv4 address is given.
        cluster_announce_client_ipv6: Option<String> = None, NodeName::Address;
        /// A port for clients alone.
        cluster_announce_client_port: u16 = 0, PORT;
        /// A TLS port for clients alone.
        cluster_announce_client_tls_port: u16 = 0, PORT;
        /// What redirects name: `ip`, `hostname` or `unknown-endpoint`.
        cluster_preferred_endpoint_type: &'static str = "ip", OneOf(&["ip", "hostname", "unknown-endpoint"]);
        /// The node serves reads of its slots while the cluster is down.
        cluster_allow_reads_when_down: bool = false, YesNo;
        /// The same for sharded channels.
        cluster_allow_pubsubshard_when_down: bool = true, YesNo;
        /// How many databases a cluster node has.
        cluster_databases: usize = 1, Int(1, I32), fixed;
        /// What CLUSTER SLOT-STATS reports besides keys: `cpu`, `net`, `mem`, or `yes` for all.
        cluster_slot_stats_enabled: SlotMetrics = SlotMetrics::default(), Compound;
        /// An [atomic move](resharding.md) holds its slots' commands once the target is this close.
        cluster_slot_migration_handoff_max_lag_bytes: u64 = 1 << 20, Bytes(0, I64);
        /// Milliseconds for which it may hold them before it offers the slots.
        cluster_slot_migration_write_pause_timeout: u64 = 10_000, Int(0, I64);
        /// Milliseconds for which its target may make no progress.
        cluster_slot_migration_sync_buffer_drain_timeout: u64 = 60_000, Int(0, I64), hidden;
        /// How many ended moves CLUSTER MIGRATION STATUS lists.
        cluster_slot_migration_max_archived_tasks: u32 = 32, Int(1, I32), hidden;
        /// The same for CLUSTER GETSLOTMIGRATIONS.
        cluster_slot_migration_log_max_len: u64 = 1000, Int(0, I64);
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
