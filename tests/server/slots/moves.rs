//! Atomic moves of slots.

use resp::Value;
use testkit::cluster::await_agreement;
use testkit::failover::field;
use testkit::router::{COUNTERS, Router, under_traffic};
use testkit::{Client, ServerProcess, eventually};

use super::{SLOT, redirect, refusal, two_shards};

/// Makes the source's snapshot last until the move is interrupted.
const SLOW: &str = "CONFIG SET rdb-key-save-delay 100000000";

fn latest_state(node: &ServerProcess) -> String {
    let tasks = node.client().ok("CLUSTER MIGRATION STATUS ALL");
    let latest = tasks.as_items().unwrap().first();
    latest.and_then(|task| field(task, "state")).unwrap_or_default().into()
}

#[track_caller]
fn await_state(node: &ServerProcess, state: &str) {
    assert!(eventually(|| latest_state(node) == state), "{}: {}", latest_state(node), node.log());
}

fn size(node: &ServerProcess) -> usize {
    node.client().integer("DBSIZE") as usize
}

fn fill_huge_set(client: &mut Client) -> Value {
    client.ok(r#"EVAL 'for n = 1, 1200 do redis.call("SADD", KEYS[1], string.rep("x", 1000) .. n) end' 1 {b}set"#);
    client.ok("PEXPIREAT {b}set 9000000000000");
    client.ok("DEBUG DIGEST-VALUE {b}set")
}

#[test]
fn slots_move_there_and_back_under_traffic_with_their_replicas_and_files() {
    let mut nodes = two_shards(1, "--appendonly yes");
    let digest = fill_huge_set(&mut nodes[0].client());
    under_traffic(nodes[0].port(), 2, || {
        nodes[2].client().ok("CLUSTER MIGRATION IMPORT 0 4095");
        [2, 0].into_iter().for_each(|at| await_state(&nodes[at], "completed"));
        let source = nodes[0].node_id().unwrap();
        nodes[2]
            .client()
            .ok(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE 0 999 9000 9999 NODE {source}"));
        [2, 0].into_iter().for_each(|at| await_state(&nodes[at], "completed"));
    })
    .unwrap();
    assert!(
        nodes[2]
            .says("CLUSTER GETSLOTMIGRATIONS", &format!("{:?}", Value::Bulk(b"success".into())))
    );
    await_agreement(&Vec::from_iter(&nodes)).unwrap();
    assert_eq!(nodes[0].view_of(&nodes[0]).unwrap().unwrap().slots, "0-999 4096-8191 9000-9999");
    assert_eq!(size(&nodes[0]) + size(&nodes[2]), 2 * COUNTERS + 1);
    assert_eq!(nodes[2].client().ok("DEBUG DIGEST-VALUE {b}set"), digest);

    let digest = |node: &ServerProcess| node.ask("DEBUG DIGEST").ok();
    for primary in [0, 2] {
        assert!(eventually(|| digest(&nodes[primary]) == digest(&nodes[primary + 1])));
    }
    let before = [0, 2].map(|at| digest(&nodes[at]));
    nodes.iter_mut().for_each(ServerProcess::kill);
    [0, 2].into_iter().for_each(|at| nodes[at].restart().unwrap());
    assert!(eventually(|| [0, 2].map(|at| digest(&nodes[at])) == before));
}

#[test]
fn blocked_clients_and_subscribers_follow_a_slot() {
    let nodes = two_shards(0, "");
    let mut blocked = nodes[0].client();
    blocked.send(&["BLPOP", "b", "0"]).unwrap();
    assert!(eventually(|| nodes[0].client().info("blocked_clients") == 1));
    // These are all its slots, so the source becomes a replica.
    nodes[1].client().ok("CLUSTER MIGRATION IMPORT 0 8191");
    assert_eq!(blocked.read().unwrap(), Value::Error(redirect("MOVED", SLOT, &nodes[1]).into()));
    await_agreement(&Vec::from_iter(&nodes)).unwrap();

    let nodes = two_shards(0, "");
    let mut subscriber = nodes[0].client();
    subscriber.ok("SSUBSCRIBE b");
    nodes[1].client().ok(&format!("CLUSTER MIGRATION IMPORT {SLOT} {SLOT}"));
    assert_eq!(subscriber.read().unwrap().as_items().unwrap()[0].as_str(), Some("sunsubscribe"));
}

#[test]
fn an_interrupted_move_leaves_the_slots_where_they_were() {
    let mut nodes = two_shards(0, "--appendonly yes --cluster-require-full-coverage no");
    nodes[0].client().pipeline(["SET b 1", SLOW]);
    let begin = |nodes: &[ServerProcess]| {
        nodes[1].client().ok("CLUSTER MIGRATION IMPORT 0 4095");
        await_state(&nodes[0], "send-stream");
    };

    begin(&nodes);
    let busy = refusal(&mut nodes[0].client(), &format!("CLUSTER SETSLOT {SLOT} STABLE"));
    assert!(busy.contains("active atomic slot migration"), "{busy}");
    assert_eq!(nodes[1].client().integer("CLUSTER MIGRATION CANCEL ALL"), 1);
    await_state(&nodes[1], "canceled");
    await_state(&nodes[0], "failed");

    begin(&nodes);
    nodes[0].client().ok("CLUSTER CANCELSLOTMIGRATIONS");
    await_state(&nodes[0], "canceled");
    await_state(&nodes[1], "failed");

    begin(&nodes);
    nodes[1].restart().unwrap();
    await_state(&nodes[0], "failed");
    await_agreement(&Vec::from_iter(&nodes)).unwrap();
    assert_eq!(Router::new(nodes[1].port()).call(&["INCR", "b"]).unwrap(), Value::Integer(2));
    assert_eq!([size(&nodes[0]), size(&nodes[1])], [1, 0]);
}

#[test]
fn a_source_that_restarts_after_its_offer_asks_before_it_serves() {
    let mut nodes = two_shards(0, "--appendonly yes");
    nodes[0].client().ok("SET b 1");
    let [source, target] = [&nodes[0], &nodes[1]].map(|node| node.node_id().unwrap());
    let promise = format!("{} {source} {target} 0-4095\noffer 100 2\n", "a".repeat(40));
    let file = nodes[0].dir().join("nodes.conf.handover");
    std::fs::write(&file, promise).unwrap();
    nodes[0].restart().unwrap();
    await_agreement(&Vec::from_iter(&nodes)).unwrap();
    await_state(&nodes[0], "failed");
    assert_eq!(nodes[0].client().integer("INCR b"), 2);
    assert!(eventually(|| std::fs::read(&file).unwrap().is_empty()));
}
