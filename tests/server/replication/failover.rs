//! Changes of role: by REPLICAOF, by FAILOVER, and by a sentinel's orders.

use std::thread;

use resp::Value;
use testkit::{eventually, free_port};

use super::{Node, assert_error};

#[test]
fn after_a_promotion_nobody_needs_a_full_sync() {
    let old = Node::start("");
    let (new, other) = (old.replica(""), old.replica(""));
    old.client().pipeline(["SELECT 3", "SET a 1"]);
    [&new, &other].iter().for_each(|node| node.catch_up_with(&old));
    new.ok("REPLICAOF NO ONE");
    new.ok("SET b 2");
    for node in [&other, &old] {
        node.follow(new.port);
        node.catch_up_with(&new);
    }
    assert_eq!(new.syncs(), [0, 2]);
}

#[test]
fn a_primary_that_wrote_on_after_the_promotion_syncs_in_full() {
    let old = Node::start("");
    let new = old.replica("");
    new.ok("REPLICAOF NO ONE");
    new.ok("SET kept 1");
    old.ok("SET lost 1");
    old.follow(new.port);
    old.catch_up_with(&new);
    assert_eq!((old.get("lost"), new.syncs()), (None, [1, 0]));
}

#[test]
fn a_demotion_releases_blocked_clients() {
    let node = Node::start("");
    let mut clients = [["BLPOP", "list", "0"], ["WAIT", "1", "0"]].map(|request| {
        let mut client = node.client();
        client.send(&request).unwrap();
        client
    });
    node.shows("blocked_clients", "2");
    node.client().pipeline([
        "MULTI",
        &format!("SLAVEOF 127.0.0.1 {}", free_port().unwrap()),
        "EXEC",
    ]);
    for client in &mut clients {
        assert_error(client.read().unwrap(), "UNBLOCKED force unblock");
        assert_eq!(client.read_or_closed().unwrap(), None);
    }
}

#[test]
fn failover_swaps_roles_under_writes_and_loses_none() {
    let old = Node::start("");
    let new = old.replica("");
    old.shows("slave0", "online");
    let mut client = old.client();
    let writer =
        thread::spawn(move || std::iter::from_fn(|| client.run("INCR n").as_integer()).last());
    assert!(eventually(|| old.get("n").is_some()));
    old.ok(&format!("FAILOVER TO 127.0.0.1 {}", new.port));
    let answered = writer.join().unwrap();
    assert_eq!(new.get("n"), answered.map(|count| count.to_string()));
    old.catch_up_with(&new);
    assert_eq!((new.field("role").as_str(), new.syncs()), ("master", [0, 1]));
}

#[test]
fn a_failover_that_cannot_finish_leaves_the_primary_in_place() {
    let primary = Node::start("");
    primary.refuses("FAILOVER", "ERR FAILOVER requires connected replicas");
    let port = free_port().unwrap();
    let (_puppet, mut client) = (primary.puppet(port), primary.client());
    client.ok("SET n 1");
    primary.ok("FAILOVER");
    client.send(&["INCR", "n"]).unwrap();
    primary.shows("blocked_clients", "1");
    primary.ok("FAILOVER ABORT");
    assert_eq!(client.read().unwrap(), Value::Integer(2));

    primary.ok("FAILOVER TIMEOUT 1");
    assert_eq!(client.integer("INCR n"), 3);
    // Nothing listens where the target says that it does.
    primary.ok(&format!("FAILOVER TO 127.0.0.1 {port} FORCE TIMEOUT 1"));
    primary.shows("master_failover_state", "no-failover");
    assert_eq!(client.integer("INCR n"), 4);
}

#[test]
fn a_fence_outlasts_a_restart_and_keeps_a_replica_from_an_older_primary() {
    let old = Node::start("");
    let (new, mut other) = (old.replica(""), old.replica(""));
    [&new, &other].iter().for_each(|node| _ = node.ok("REPLCONF FENCE 5 leader"));
    new.refuses("REPLCONF FENCE 5 rival", "STALE");
    new.refuses("REPLCONF PROMOTE 4 leader", "STALE");
    new.ok("REPLCONF PROMOTE 5 leader");
    new.ok("SET a 1");

    other.restart(&old.as_option());
    other.refuses("REPLCONF PROMOTE 5 leader", "STALE");
    other.ok(&format!("REPLCONF FOLLOW 5 127.0.0.1 {}", old.port));
    other.shows("master_link_error", "fenced at 5");
    other.ok(&format!("REPLCONF FOLLOW 5 127.0.0.1 {}", new.port));
    other.catch_up_with(&new);
    assert_eq!(other.field("history_epoch"), "5");

    old.ok("REPLCONF FENCE 5 leader");
    old.refuses("SET a 2", "READONLY");
}

#[test]
fn a_primary_that_everyone_was_cut_off_from_holds_writes_until_one_returns() {
    let primary = Node::start("");
    drop((primary.sentinel(), primary.puppet(1)));
    primary.shows("connected_slaves", "0");
    assert!(eventually(|| primary.client().info("connected_clients") == 1));
    let mut client = primary.client();
    client.send(&["INCR", "n"]).unwrap();
    primary.shows("blocked_clients", "1");
    let _sentinel = primary.sentinel();
    assert_eq!(client.read().unwrap(), Value::Integer(1));
}
