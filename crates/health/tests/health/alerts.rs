use health::Metrics;
use health::alerts::{CDC_LAG, Throughput, evaluate, prometheus_rules};

use crate::metrics_of;

fn raised(metrics: &Metrics, throughput: Option<Throughput>) -> Vec<String> {
    let alerts = evaluate(metrics, throughput).into_iter();
    alerts.map(|alert| format!("{}: {}", alert.rule.name, alert.detail)).collect()
}

fn raised_by(fields: &str) -> Vec<String> {
    raised(&metrics_of(fields), None)
}

#[test]
fn missing_and_senseless_fields_raise_nothing() {
    assert!(raised_by("").is_empty());
    assert!(raised_by("used_memory:NaN maxmemory:inf cluster_state: slave0:,=,= : db0").is_empty());
}

#[test]
fn a_cluster_must_be_ok() {
    assert!(raised_by("cluster_state:ok").is_empty());
    assert_eq!(
        raised_by("cluster_state:fail cluster_slots_ok:10922"),
        ["LarderClusterNotOk: 10922 of 16384 slots have a primary that answers."]
    );
}

#[test]
fn memory_counts_only_against_a_limit() {
    assert!(raised_by("used_memory:900 maxmemory:0").is_empty());
    assert!(raised_by("used_memory:800 maxmemory:1000").is_empty());
    assert_eq!(
        raised_by("used_memory:801 maxmemory:1000"),
        ["LarderMemoryHigh: 801 B of 1000 B is in use."]
    );
}

#[test]
fn each_kind_of_save_can_fail() {
    let fields = "rdb_last_bgsave_status:ok aof_last_write_status:ok aof_last_bgrewrite_status:ok";
    assert!(raised_by(fields).is_empty());
    assert_eq!(
        raised_by(&fields.replace(":ok", ":err")),
        [
            "LarderSaveFailed: The last save of the RDB file failed.",
            "LarderSaveFailed: The last write to the AOF failed.",
            "LarderSaveFailed: The last rewrite of the AOF failed.",
        ]
    );
}

#[test]
fn a_replica_is_behind_only_once_it_is_online() {
    let fields = "master_repl_offset:314572800 \
        slave0:ip=10.0.0.1,port=1,state=online,offset=209715200,lag=0 \
        slave1:ip=10.0.0.2,port=2,state=online,offset=157286400,lag=0 \
        slave2:ip=10.0.0.3,port=3,state=send_bulk,offset=0,lag=0";
    assert_eq!(raised_by(fields), ["LarderReplicaBehind: 10.0.0.2:2 is 150 MB behind."]);
}

#[test]
fn throughput_drops_when_a_busy_server_loses_half() {
    let at = |recent, usual| raised(&Metrics::default(), Some(Throughput { recent, usual }));
    assert!(at(500.0, 1000.0).is_empty());
    assert!(at(0.0, 100.0).is_empty());
    assert_eq!(
        at(400.0, 1000.0),
        ["LarderThroughputDropped: 400 commands a second, down from 1k."]
    );
}

#[test]
fn each_sink_lags_on_its_own() {
    let mut metrics = Metrics::default();
    metrics.gauge(CDC_LAG, "", &[("sink", "cache")], 30.0);
    metrics.gauge(CDC_LAG, "", &[("sink", "kafka")], 90.0);
    assert_eq!(raised(&metrics, None), ["LarderCdcLagging: kafka is 1.5 min behind."]);
}

#[test]
fn the_shipped_rules_are_current() {
    let shipped = include_str!("../../../../packaging/prometheus/larder.rules.yml");
    assert_eq!(shipped, prometheus_rules(), "replace the file with a server's /rules.yml");
}
