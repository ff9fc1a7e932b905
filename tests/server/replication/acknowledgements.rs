//! What waits for replicas: WAIT, WAITAOF, the two `min-replicas-*` rules, and SHUTDOWN.

use std::time::Duration;

use resp::Value;
use testkit::{eventually, free_port};

use super::{Node, assert_error};
use crate::harness::manual_clock;

#[test]
fn wait_counts_the_replicas_that_have_the_write() {
    let primary = Node::start("");
    let (_replica, mut puppet) = (primary.replica(""), primary.puppet(1));
    let mut client = primary.client();
    client.ok("SET a 1");
    assert_eq!(client.integer("WAIT 1 0"), 1);
    assert_eq!(client.integer("WAIT 2 20"), 1);
    client.send(&["WAIT", "2", "0"]).unwrap();
    primary.shows("blocked_clients", "1");
    primary.acknowledge_as(&mut puppet);
    assert_eq!(client.read().unwrap(), Value::Integer(2));
}

#[test]
fn waitaof_counts_only_replicas_that_have_synced_an_aof() {
    let primary = Node::start("");
    let (_plain, mut durable) =
        (primary.replica(""), primary.replica("--appendonly yes --appendfsync always"));
    let mut client = primary.client();
    client.ok("SET a 1");
    let counts = |replicas| Value::Array(vec![Value::Integer(0), Value::Integer(replicas)]);
    assert_eq!(client.ok("WAITAOF 0 1 0"), counts(1));
    assert_eq!(client.ok("WAITAOF 0 2 20"), counts(1));
    durable.restart("--appendonly yes");
    assert_eq!(durable.get("a").as_deref(), Some("1"));
}

#[test]
fn writes_need_enough_replicas_that_were_heard_lately() {
    let primary = Node::start_with("auto", "--min-replicas-to-write 1", manual_clock());
    primary.refuses("SET a 1", "NOREPLICAS");
    primary.refuses(r#"EVAL "return redis.call('SET', 'a', 1)" 0"#, "NOREPLICAS");
    assert_eq!(primary.get("a"), None);
    let mut puppet = primary.puppet(1);
    primary.ok("SET a 1");
    primary.clock.advance(Duration::from_secs(11));
    assert!(eventually(|| matches!(primary.client().run("SET a 2"), Value::Error(_))));
    primary.acknowledge_as(&mut puppet);
    assert!(eventually(|| primary.client().run("SET a 3").as_str() == Some("OK")));

    primary.clock.advance(Duration::from_secs(61));
    primary.shows("connected_slaves", "0");
}

#[test]
fn a_reply_waits_for_its_acknowledgement_while_the_pipeline_runs_on() {
    let primary = Node::start("--min-replicas-to-ack 1");
    let (mut puppet, mut client) = (primary.puppet(1), primary.client());
    client.send_raw(b"INCR n\r\nINCR n\r\n").unwrap();
    assert!(eventually(|| primary.get("n").as_deref() == Some("2")));
    primary.acknowledge_as(&mut puppet);
    assert_eq!([client.read().unwrap(), client.read().unwrap()], [1, 2].map(Value::Integer));

    // This write is never acknowledged, so it is never answered.
    client.send(&["INCR", "n"]).unwrap();
    assert!(eventually(|| primary.get("n").as_deref() == Some("3")));
    primary.follow(free_port().unwrap());
    assert_eq!(client.read_or_closed().unwrap(), None);
}

#[test]
fn real_replicas_acknowledge_each_write() {
    let primary = Node::start("");
    let replicas = [primary.replica(""), primary.replica("")];
    let mut client = primary.client();
    client.ok("CONFIG SET min-replicas-to-ack 2");
    for count in 1..=50 {
        assert_eq!(client.integer("INCR n"), count);
        replicas.iter().for_each(|replica| assert_eq!(replica.get("n"), Some(count.to_string())));
    }
}

#[test]
fn shutdown_waits_for_a_lagging_replica_and_can_be_aborted() {
    let primary = Node::start("--shutdown-timeout 600");
    let (mut puppet, mut client) = (primary.puppet(1), primary.client());
    client.ok("SET a 1");
    client.send(&["SHUTDOWN"]).unwrap();
    assert!(eventually(|| primary.client().run("SHUTDOWN ABORT").as_str() == Some("OK")));
    assert_error(client.read().unwrap(), "ERR Errors trying to SHUTDOWN");

    client.ok("SET a 2");
    client.send(&["SHUTDOWN"]).unwrap();
    primary.shows("blocked_clients", "1");
    primary.acknowledge_as(&mut puppet);
    assert_eq!(client.read_or_closed().unwrap(), None);
}
