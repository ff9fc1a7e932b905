# Generated from crates/health/src/alerts.rs.
groups:
  - name: larder
    rules:
      - alert: LarderClusterNotOk
        expr: "redis_cluster_state == 0"
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "The cluster's state is not ok"
          description: "Run `larder cluster check` to find the failed nodes or the slots without an owner."
      - alert: LarderSaveFailed
        expr: "redis_rdb_last_bgsave_status == 0 or redis_aof_last_write_status == 0 or redis_aof_last_bgrewrite_status == 0"
        for: 0s
        labels:
          severity: critical
        annotations:
          summary: "A save failed"
          description: "The log names the cause. Check the free space and the permissions of `dir`."
      - alert: LarderMemoryHigh
        expr: "redis_memory_used_bytes / (redis_memory_max_bytes > 0) > 0.8"
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Memory is over 80% of maxmemory"
          description: "Raise `maxmemory`, add a shard or shorten TTLs, unless evictions are intended."
      - alert: LarderThroughputDropped
        expr: "rate(redis_commands_processed_total[60s]) < 0.5 * (rate(redis_commands_processed_total[600s] offset 60s) > 100)"
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Throughput dropped suddenly"
          description: "Look for slow commands, and check that clients can still connect."
      - alert: LarderReplicaBehind
        expr: "redis_master_repl_offset - ignoring (slave_ip, slave_port, slave_state) group_right redis_connected_slave_offset_bytes{slave_state=\"online\"} > 104857600"
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "A replica is over 100 MB behind"
          description: "Check the replica's CPU and disk, and the network between it and its primary."
      - alert: LarderCdcLagging
        expr: "larder_cdc_lag_seconds > 30"
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "CDC is over 30 seconds behind the database"
          description: "The log of `larder cdc` says whether the database, the cache or a sink is failing."
