//! Where commands are served, and where clients are sent.

use std::collections::BTreeSet;

use resp::Value;
use testkit::cluster::{await_agreement, node_options};
use testkit::router::Router;
use testkit::{eventually, free_port};

use super::{SLOT, redirect, refusal, start, two_shards};

#[test]
fn commands_transactions_and_scripts_keep_to_their_slots() {
    let nodes = two_shards(0, "--cluster-slot-stats-enabled yes");
    let (client, moved) = (&mut nodes[0].client(), redirect("MOVED", 15495, &nodes[1]));
    client.ok("MSET b 1 {b}x 2");
    for (line, start) in [
        ("GET a", &*moved),
        ("WATCH a", &moved),
        ("SPUBLISH a news", &moved),
        ("EVAL 'return 1' 1 a", &moved),
        ("MGET b c", "CROSSSLOT"),
        ("SSUBSCRIBE b c", "CROSSSLOT"),
        ("SELECT 1", "ERR SELECT is not allowed in cluster mode"),
        ("MOVE b 0", "ERR MOVE is not allowed in cluster mode"),
        ("SWAPDB 0 0", "ERR SWAPDB is not allowed in cluster mode"),
        ("COPY b {b}y DB 1", "ERR DB index is out of range"),
        ("SORT {b}list BY weight:*", "ERR BY option of SORT denied in Cluster mode"),
        ("SORT {b}list GET x", "ERR GET option of SORT denied in Cluster mode"),
        ("TRIMSLOTS RANGES 1 0 5", "ERR the slot 0 is served by this node"),
        ("CLUSTER COUNTKEYSINSLOT 16384", "ERR Invalid slot"),
        ("CLUSTER GETKEYSINSLOT 1 -1", "ERR Invalid slot or number of keys"),
        ("CLUSTER MIGRATION IMPORT 0 5", "ERR this node is already the owner"),
        ("CLUSTER SYNCSLOTS LARDER nonsense begin ''", "ERR syntax error"),
        (r#"EVAL 'return redis.call("GET", "a")' 0"#, "ERR Script attempted to access a non local"),
        (
            r##"EVAL "#!lua\nreturn redis.call('GET', 'c')" 1 b"##,
            "ERR Script attempted to access keys that do not hash",
        ),
        (r##"EVAL "#!lua flags=no-cluster\nreturn 1" 0"##, "ERR Can not run script on cluster"),
    ] {
        let message = refusal(client, line);
        assert!(message.starts_with(start), "{line}: {message}");
    }
    client.ok("SORT {b}list BY {b}* GET # GET {b}x*");
    client.ok(r#"EVAL 'return redis.call("GET", "c")' 1 b"#);
    client.ok(r##"EVAL "#!lua flags=allow-cross-slot-keys\nreturn redis.call('GET', 'c')" 1 b"##);

    client.pipeline(["MULTI", "SET b 9", "SET c 9"]);
    assert!(refusal(client, "EXEC").starts_with("CROSSSLOT"));
    client.ok("MULTI");
    assert_eq!(refusal(client, "GET a"), moved);
    assert!(refusal(client, "EXEC").starts_with("EXECABORT"));
    assert_eq!(client.ok("GET b").as_str(), Some("1"));

    assert_eq!(client.integer("CLUSTER KEYSLOT {b}x"), i64::from(SLOT));
    assert_eq!(client.integer(&format!("CLUSTER COUNTKEYSINSLOT {SLOT}")), 2);
    assert_eq!(client.ok(&format!("CLUSTER GETKEYSINSLOT {SLOT} 1")).as_items().unwrap().len(), 1);
    for metric in ["key-count", "memory-bytes", "network-bytes-in", "network-bytes-out"] {
        let top = client.ok(&format!("CLUSTER SLOT-STATS ORDERBY {metric} LIMIT 1"));
        assert_eq!(top.as_items().unwrap()[0].as_items().unwrap()[0], Value::Integer(SLOT.into()));
    }
    client.ok(&format!("CLUSTER FLUSHSLOT {SLOT}"));
    assert_eq!(client.integer("DBSIZE"), 0);

    client.ok("CLUSTER DELSLOTS 7365");
    assert_eq!(refusal(client, "GET c"), "CLUSTERDOWN Hash slot not served");
    assert_eq!(refusal(client, "GET b"), "CLUSTERDOWN The cluster is down");
    client.ok("CONFIG SET cluster-allow-reads-when-down yes");
    client.ok("GET b");
    assert!(refusal(client, "SET b 1").ends_with("only accepts read commands"));
}

#[test]
fn a_slot_moves_key_by_key() {
    let nodes = two_shards(0, "");
    let [source, target] = &mut [nodes[0].client(), nodes[1].client()];
    let ids = [&nodes[0], &nodes[1]].map(|node| node.node_id().unwrap());
    let migrate = |key| format!("MIGRATE 127.0.0.1 {} {key} 0 5000", nodes[1].port());
    source.ok("MSET b 1 {b}x 2");
    target.ok(&format!("CLUSTER SETSLOT {SLOT} IMPORTING {}", ids[0]));
    source.ok(&format!("CLUSTER SETSLOT {SLOT} MIGRATING {}", ids[1]));
    source.ok(&migrate("b"));

    assert_eq!(refusal(source, "GET b"), redirect("ASK", SLOT, &nodes[1]));
    assert_eq!(source.ok("GET {b}x").as_str(), Some("2"));
    assert!(refusal(source, "MGET b {b}x").starts_with("TRYAGAIN"));
    assert_eq!(target.pipeline(["ASKING", "GET b"])[1].as_str(), Some("1"));
    assert_eq!(refusal(target, "GET b"), redirect("MOVED", SLOT, &nodes[0]));
    target.ok("ASKING");
    assert!(refusal(target, "MGET b {b}x").starts_with("TRYAGAIN"));
    let replies = target.pipeline(["ASKING", "MULTI", "INCR b", "INCR b", "EXEC"]);
    assert_eq!(replies[4], Value::Array(vec![Value::Integer(2), Value::Integer(3)]));

    let mut late = nodes[0].client();
    late.pipeline(["MULTI", "INCR {b}x"]);
    source.ok(&migrate("{b}x"));
    assert_eq!(refusal(&mut late, "EXEC"), redirect("ASK", SLOT, &nodes[1]));
    for client in [target, source] {
        client.ok(&format!("CLUSTER SETSLOT {SLOT} NODE {}", ids[1]));
    }
    assert_eq!(refusal(&mut late, "GET b"), redirect("MOVED", SLOT, &nodes[1]));
}

#[test]
fn a_replica_serves_reads_after_readonly() {
    let nodes = two_shards(1, "");
    let (replica, moved) = (&mut nodes[1].client(), redirect("MOVED", SLOT, &nodes[0]));
    nodes[0].client().ok("SET b 1");
    assert_eq!(refusal(replica, "GET b"), moved);
    replica.ok("READONLY");
    assert!(eventually(|| replica.ok("GET b").as_str() == Some("1")));
    assert_eq!(refusal(replica, "SET b 2"), moved);
    assert_eq!(refusal(replica, "GET a"), redirect("MOVED", 15495, &nodes[2]));
    replica.ok("READWRITE");
    assert_eq!(refusal(replica, "GET b"), moved);
}

#[test]
fn clusterscan_finds_each_key_of_each_node() {
    let nodes = two_shards(0, "");
    let (mut router, keys) =
        (Router::new(nodes[0].port()), (0..300).map(|n| format!("{{{}}}{n}", n % 7)));
    keys.clone().for_each(|key| _ = router.call(&["SET", &key, "1"]).unwrap());
    let mut scan = |options: &[&str]| {
        let (mut cursor, mut found) = ("0".to_owned(), BTreeSet::new());
        loop {
            let page = router.call(&[&["CLUSTERSCAN", &cursor], options].concat()).unwrap();
            let [next, names] = page.as_items().unwrap() else { panic!("{page:?}") };
            found.extend(
                names.as_items().unwrap().iter().map(|name| name.as_str().unwrap().to_owned()),
            );
            cursor = next.as_str().unwrap().into();
            if cursor == "0" {
                return found;
            }
        }
    };
    assert_eq!(scan(&[]), keys.clone().collect());
    assert_eq!(scan(&["MATCH", "{3}*"]), keys.skip(3).step_by(7).collect());
    assert!(scan(&["TYPE", "list"]).is_empty());
}

#[test]
fn clients_are_sent_to_what_a_node_announces() {
    let nodes = two_shards(0, "");
    let port = free_port().unwrap();
    nodes[1].client().ok(&format!(
        "CONFIG SET cluster-announce-port {port} cluster-announce-hostname node.example"
    ));
    let client = &mut nodes[0].client();
    for (endpoint, host) in
        [("hostname", "node.example"), ("ip", "127.0.0.1"), ("unknown-endpoint", "")]
    {
        client.ok(&format!("CONFIG SET cluster-preferred-endpoint-type {endpoint}"));
        assert!(eventually(|| refusal(client, "GET a") == format!("MOVED 15495 {host}:{port}")));
    }

    client.ok("CONFIG SET cluster-preferred-endpoint-type ip");
    let port = free_port().unwrap();
    nodes[1].client().ok(&format!(
        "CONFIG SET cluster-announce-client-ipv6 ::1 cluster-announce-client-port {port}"
    ));
    assert!(eventually(|| refusal(client, "GET a") == format!("MOVED 15495 ::1:{port}")));
}

#[test]
fn a_node_that_restarts_on_other_ports_is_found_there() {
    let mut nodes = two_shards(0, "");
    nodes[1].client().ok("CLUSTER SAVECONFIG");
    nodes[1].kill();
    let file = format!("--cluster-config-file {}", nodes[1].dir().join("nodes.conf").display());
    let moved = start(node_options().unwrap(), &file).unwrap();
    await_agreement(&[&nodes[0], &moved]).unwrap();
    let client = &mut nodes[0].client();
    assert!(eventually(|| refusal(client, "GET a") == redirect("MOVED", 15495, &moved)));
    // One link each way.
    assert!(eventually(|| client.ok("CLUSTER LINKS").as_items().unwrap().len() == 2));
}
