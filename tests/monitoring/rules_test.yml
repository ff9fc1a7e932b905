# For `promtool test rules`. Each case has series on both sides of its rule's threshold.
rule_files:
  - ../../packaging/prometheus/larder.rules.yml
evaluation_interval: 15s

tests:
  - name: a cluster that stays down, but not one that fails over
    interval: 15s
    input_series:
      - { series: 'redis_cluster_state{instance="down"}', values: 1 0 0 0 0 }
      - { series: 'redis_cluster_state{instance="brief"}', values: 1 0 1 1 0 }
    promql_expr_test:
      - expr: &firing sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - { labels: '{alertname="LarderClusterNotOk", severity="critical", instance="down"}', value: 1 }

  - name: any kind of save, once for each server
    interval: 15s
    input_series:
      - { series: 'redis_rdb_last_bgsave_status{instance="fine"}', values: 1 1 }
      - { series: 'redis_rdb_last_bgsave_status{instance="rdb"}', values: 1 0 }
      - { series: 'redis_aof_last_write_status{instance="aof"}', values: 1 0 }
      - { series: 'redis_aof_last_bgrewrite_status{instance="aof"}', values: 1 0 }
      - { series: 'redis_aof_last_bgrewrite_status{instance="rewrite"}', values: 1 0 }
    promql_expr_test:
      - expr: *firing
        eval_time: 15s
        exp_samples:
          - { labels: '{alertname="LarderSaveFailed", severity="critical", instance="rdb"}', value: 1 }
          - { labels: '{alertname="LarderSaveFailed", severity="critical", instance="aof"}', value: 1 }
          - { labels: '{alertname="LarderSaveFailed", severity="critical", instance="rewrite"}', value: 1 }

  - name: memory, only against a limit
    interval: 15s
    input_series:
      - { series: 'redis_memory_used_bytes{instance="over"}', values: 801+0x12 }
      - { series: 'redis_memory_max_bytes{instance="over"}', values: 1000+0x12 }
      - { series: 'redis_memory_used_bytes{instance="at"}', values: 800+0x12 }
      - { series: 'redis_memory_max_bytes{instance="at"}', values: 1000+0x12 }
      - { series: 'redis_memory_used_bytes{instance="unlimited"}', values: 900+0x12 }
      - { series: 'redis_memory_max_bytes{instance="unlimited"}', values: 0+0x12 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m, exp_samples: [] }
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="LarderMemoryHigh", severity="warning", instance="over"}', value: 1 }

  - name: throughput that falls by more than half on a busy server
    interval: 15s
    input_series:
      - { series: 'redis_commands_processed_total{instance="fell"}', values: 0+15000x48 723000+3000x12 }
      - { series: 'redis_commands_processed_total{instance="dipped"}', values: 0+15000x48 729000+9000x12 }
      - { series: 'redis_commands_processed_total{instance="quiet"}', values: 0+750x48 36000+0x12 }
      - { series: 'redis_commands_processed_total{instance="reset"}', values: 0+15000x48 15000+15000x12 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [] }
      - expr: *firing
        eval_time: 14m30s
        exp_samples:
          - { labels: '{alertname="LarderThroughputDropped", severity="warning", instance="fell"}', value: 1 }

  - name: a replica that is online and far behind its own primary
    interval: 15s
    input_series:
      - { series: 'redis_master_repl_offset{instance="a"}', values: 314572800+0x8 }
      - { series: 'redis_master_repl_offset{instance="b"}', values: 10+0x8 }
      - series: 'redis_connected_slave_offset_bytes{instance="a", slave_ip="at", slave_port="1", slave_state="online"}'
        values: 209715200+0x8
      - series: 'redis_connected_slave_offset_bytes{instance="a", slave_ip="over", slave_port="1", slave_state="online"}'
        values: 209715199+0x8
      - series: 'redis_connected_slave_offset_bytes{instance="a", slave_ip="new", slave_port="1", slave_state="send_bulk"}'
        values: 0+0x8
      - series: 'redis_connected_slave_offset_bytes{instance="b", slave_ip="level", slave_port="1", slave_state="online"}'
        values: 10+0x8
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - labels: '{alertname="LarderReplicaBehind", severity="warning", instance="a", slave_ip="over", slave_port="1", slave_state="online"}'
            value: 1

  - name: each sink of CDC on its own
    interval: 15s
    input_series:
      - { series: 'larder_cdc_lag_seconds{sink="cache"}', values: 30+0x8 }
      - { series: 'larder_cdc_lag_seconds{sink="kafka"}', values: 31+15x8 }
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="LarderCdcLagging", severity="warning", sink="kafka"}', value: 1 }
