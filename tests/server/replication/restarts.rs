//! What a restart keeps, and what a restarted primary may not do.

use std::fs;

use testkit::eventually;

use super::Node;

#[test]
fn a_clean_restart_of_either_side_needs_no_full_sync() {
    for (files, how) in [("", "SAVE"), ("--appendonly yes", "NOSAVE")] {
        let mut primary = Node::start(files);
        let mut replica = primary.replica(files);
        let mut client = primary.client();
        client.pipeline(["SELECT 2", "SET a 1"]);
        replica.catch_up_with(&primary);
        replica.shows("aof_rewrite_in_progress", "0");
        replica.shut_down(how);
        client.ok("SET b 2");
        replica.restart(&format!("{files} {}", primary.as_option()));
        replica.catch_up_with(&primary);
        assert_eq!(primary.syncs(), [1, 1], "{files}");

        primary.shut_down(how);
        primary.restart(files);
        primary.ok("SET c 3");
        replica.catch_up_with(&primary);
        assert_eq!(primary.syncs(), [0, 1], "{files}");
    }
}

/// A watched primary with one key, and its replica.
fn watched_pair() -> (Node, Node) {
    let primary = Node::start("");
    primary.ok("SET a 1");
    let replica = primary.replica("");
    [&primary, &replica].iter().for_each(|node| drop(node.sentinel()));
    let record = || {
        fs::read_to_string(primary.dir.path().join(format!("replication-{}.state", primary.port)))
    };
    assert!(eventually(|| record().is_ok_and(|text| text.contains("had-replicas 1"))));
    (primary, replica)
}

#[test]
fn a_primary_that_crashed_waits_to_be_replaced() {
    let (mut primary, replica) = watched_pair();
    primary.restart("");
    ["PING", "GET a", "SET a 2", "SYNC"].iter().for_each(|line| primary.refuses(line, "RESTARTED"));
    replica.shows("master_link_error", "RESTARTED");
    replica.ok("REPLICAOF NO ONE");
    primary.follow(replica.port);
    primary.catch_up_with(&replica);
    assert_eq!(primary.get("a").as_deref(), Some("1"));
}

#[test]
fn a_primary_that_lost_its_disk_wipes_nothing_unless_it_is_told_to() {
    let (mut primary, replica) = watched_pair();
    primary.crash();
    fs::remove_file(primary.dir.path().join(format!("replication-{}.state", primary.port)))
        .unwrap();
    primary.restart("");
    primary.shows("restart_guard", "1");
    assert_eq!(replica.get("a").as_deref(), Some("1"));
    primary.ok("REPLICAOF NO ONE");
    replica.catch_up_with(&primary);
    assert_eq!(replica.get("a"), None);
}

#[test]
fn without_sentinels_a_restarted_primary_is_followed_as_in_redis() {
    let mut primary = Node::start("");
    primary.ok("SET a 1");
    let replica = primary.replica("");
    primary.restart("");
    replica.catch_up_with(&primary);
    assert_eq!(replica.get("a"), None);
}
