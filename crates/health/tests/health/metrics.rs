use std::collections::HashSet;

use health::{Histogram, Metrics};

use crate::metrics_of;

#[test]
fn info_takes_the_exporters_names() {
    let page = metrics_of(
        "used_memory:1048576 total_commands_processed:7 rdb_last_bgsave_status:err \
         cluster_state:ok cluster_stats_messages_auth-req_sent:2 db3:keys=5,expires=2,avg_ttl=1500 \
         cmdstat_client|list:calls=4,usec=2000 latency_percentiles_usec_client|list:p50=1.5,p99.9=9 \
         master_host:::1 master_port:6379 master_link_status:down",
    )
    .to_string();
    for line in [
        "redis_up 1",
        "redis_memory_used_bytes 1048576",
        "# TYPE redis_commands_processed_total counter",
        "redis_rdb_last_bgsave_status 0",
        "redis_cluster_state 1",
        "redis_cluster_stats_messages_auth_req_sent 2",
        r#"redis_db_keys{db="db0"} 0"#,
        r#"redis_db_avg_ttl_seconds{db="db3"} 1.5"#,
        r#"redis_commands_duration_seconds_total{cmd="client|list"} 0.002"#,
        r#"redis_latency_percentiles_usec{cmd="client|list",quantile="99.9"} 9"#,
        r#"redis_master_link_up{master_host="::1",master_port="6379"} 0"#,
    ] {
        assert!(page.lines().any(|it| it == line), "{line} is not in\n{page}");
    }
}

#[test]
fn no_series_is_repeated() {
    let page = metrics_of(
        "cluster_enabled:1 cluster_enabled:1 \
         slave0:ip=a,port=1,state=online,offset=1,lag=9 slave1:ip=a,port=1,state=online,offset=2,lag=0",
    )
    .to_string();
    let mut seen = HashSet::new();
    for line in page.lines().filter(|line| !line.starts_with('#')) {
        assert!(seen.insert(line.rsplit_once(' ').unwrap().0), "{line}");
    }
}

#[test]
fn labels_stay_text_and_histograms_end_at_infinity() {
    let mut metrics = Metrics::default();
    let histogram = Histogram { buckets: vec![(0.5, 1)], sum: 3.5, count: 2 };
    metrics.histogram("took", "Times.", &[("name", "a\"}\\\nup 0")], histogram);
    assert_eq!(
        metrics.to_string(),
        r#"# HELP took Times.
# TYPE took histogram
took_bucket{name="a\"}\\\nup 0",le="0.5"} 1
took_bucket{name="a\"}\\\nup 0",le="+Inf"} 2
took_sum{name="a\"}\\\nup 0"} 3.5
took_count{name="a\"}\\\nup 0"} 2
"#
    );
}
