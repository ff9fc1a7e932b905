//! Atomic moves of slots.

use resp::{Value, write_request};
use testkit::cluster::{await_agreement, form};
use testkit::failover::field;
use testkit::router::{COUNTERS, Router, under_traffic};
use testkit::{Client, ServerProcess, eventually};

use super::{SLOT, redirect, refusal, start, two_shards};
use crate::harness::fill_sketches;

/// Makes the source's snapshot last until the move is interrupted.
const SLOW: &str = "CONFIG SET rdb-key-save-delay 100000000";

/// A field of the node's newest move.
pub fn latest(node: &mut Client, name: &str) -> String {
    let tasks = node.ok("CLUSTER MIGRATION STATUS ALL");
    let latest = tasks.as_items().unwrap().first();
    latest.and_then(|task| field(task, name)).unwrap_or_default().into()
}

#[track_caller]
pub fn await_state_of(node: &mut Client, state: &str) {
    let is_reached = eventually(|| latest(node, "state") == state);
    assert!(is_reached, "{}: {}", latest(node, "state"), latest(node, "last_error"));
}

#[track_caller]
pub fn await_state(node: &ServerProcess, state: &str) {
    await_state_of(&mut node.client(), state);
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
fn filters_and_sketches_move_with_their_slot_and_reach_its_new_replica() {
    let nodes = two_shards(1, "");
    let mut source = nodes[0].client();
    fill_sketches(&mut source, 1);
    source.ok("BF.INSERT {b}huge CAPACITY 5000000 ITEMS a");
    let digest = source.ok("DEBUG DIGEST");
    nodes[2].client().ok(&format!("CLUSTER MIGRATION IMPORT {SLOT} {SLOT}"));
    await_state(&nodes[2], "completed");
    for node in &nodes[2..] {
        assert!(eventually(|| node.client().ok("DEBUG DIGEST") == digest));
    }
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

#[test]
fn a_target_waits_for_as_many_replicas_as_a_write_needs() {
    let nodes = two_shards(0, "--cluster-slot-migration-sync-buffer-drain-timeout 300");
    nodes[0].client().ok("SET b 1");
    nodes[1].client().ok("CONFIG SET min-replicas-to-ack 1");
    let target = nodes[1].node_id().unwrap();
    nodes[0].client().ok(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE 0 4095 NODE {target}"));
    await_state(&nodes[0], "failed");
    assert_eq!(latest(&mut nodes[0].client(), "last_error"), "the target makes no progress");
    assert_eq!(nodes[0].client().integer("INCR b"), 2);
}

/// Plays the first node as it sends the third a slot with `b` in it, up to the end of the stream.
/// Returns what makes the offer, and gives the answer.
fn send_slot(nodes: &[ServerProcess]) -> impl FnMut() -> String + use<> {
    let [source, target] = [&nodes[0], &nodes[2]].map(|node| node.node_id().unwrap());
    let plan = format!("{} {source} {target} {SLOT}", "a".repeat(40));
    let mut stream = b"REDIS0011\x00\x01b\x017\xff\0\0\0\0\0\0\0\0".to_vec();
    write_request(&mut stream, &["ECHO", &format!("larder:whole {plan}")]);
    let (mut link, len) = (nodes[2].client(), stream.len());
    let mut ask = move |request: &str, piece: &[u8]| {
        let words = ["CLUSTER", "SYNCSLOTS", "LARDER", &plan, request].map(str::as_bytes);
        link.call(&[&words[..], &[piece]].concat()).as_str().unwrap().to_owned()
    };
    ask("begin", b"");
    ask(&format!("data 0 {len}"), &stream);
    assert!(eventually(|| ask(&format!("data {len} 0"), b"") == format!("progress {len} {len}")));
    move || ask(&format!("offer {len} 3"), b"")
}

#[test]
fn a_replica_that_replaces_the_target_takes_the_slots_if_the_target_had() {
    let mut nodes = form(3, 1, |_, options| start(options, "")).unwrap();
    let (target, _offer) = (nodes[2].node_id().unwrap(), send_slot(&nodes));

    nodes[2].kill();
    assert!(eventually(|| nodes[3].says("INFO replication", "role:master")));
    assert_eq!(size(&nodes[3]), 0);
    // It has the effect of the news that the target took the slot before it died.
    nodes[3].client().ok(&format!("CLUSTER SETSLOT {SLOT} NODE {target}"));
    assert!(eventually(|| nodes[3].ask("GET b").is_ok_and(|value| value == "7")));
}

/// Needing a second replica holds a node just after it has logged its pledge.
const STALL: &str = "CONFIG SET min-replicas-to-ack 2";

fn await_replica_of(primary: &ServerProcess) {
    let mut client = primary.client();
    let end = client.info("master_repl_offset");
    let acknowledged =
        |line: String| line.split("offset=").nth(1)?.split(',').next()?.parse::<u64>().ok();
    assert!(eventually(|| client.info_text("slave0").ok().and_then(acknowledged) >= Some(end)));
}

#[test]
fn under_min_replicas_to_ack_each_sides_successor_settles_a_handover() {
    let options = "--min-replicas-to-ack 1 --cluster-slot-migration-write-pause-timeout 600000";
    let mut nodes = form(3, 1, |_, given| start(given, options)).unwrap();
    let offset = |node: &ServerProcess| node.client().info("master_repl_offset");

    let mut offer = send_slot(&nodes);
    nodes[2].client().ok(STALL);
    let before = offset(&nodes[2]);
    assert_eq!(offer(), "unsettled");
    // More than a PING has been logged.
    assert!(eventually(|| offset(&nodes[2]) > before + 100));
    await_replica_of(&nodes[2]);
    nodes[2].kill();
    assert!(eventually(|| nodes[3].says("INFO replication", "role:master")));
    nodes[2].restart().unwrap();
    assert!(eventually(|| nodes[3].ask("GET b").is_ok_and(|value| value == "7")));
    await_agreement(&Vec::from_iter(&nodes)).unwrap();
    assert!(eventually(|| nodes[2].is_in_step()));
    assert_eq!(nodes[3].client().integer("INCR b"), 8);

    nodes[3].client().ok(STALL);
    let before = offset(&nodes[3]);
    nodes[4].client().ok(&format!("CLUSTER MIGRATION IMPORT {SLOT} {SLOT}"));
    assert!(eventually(|| offset(&nodes[3]) > before + 100));
    await_replica_of(&nodes[3]);
    nodes[3].kill();
    assert!(eventually(|| nodes[2].ask("GET b").is_ok_and(|value| value == "8")));
    await_state(&nodes[4], "failed");
}

/// Deadlines of fields need a later format than the snapshot's first keys do.
#[test]
fn every_database_moves_in_either_dialect() {
    for dialect in ["redis", "valkey"] {
        let nodes = two_shards(0, &format!("--cluster-databases 2 --rdb-dialect {dialect}"));
        let [mut source, mut target] = [0, 1].map(|at| nodes[at].client());
        source.pipeline(["SET b 1", "SELECT 1", "HSETEX b PXAT 9000000000000 FIELDS 1 field 2"]);
        target.ok("CLUSTER MIGRATION IMPORT 0 4095");
        await_state(&nodes[1], "completed");
        assert_eq!(target.integer("INCR b"), 2);
        target.ok("SELECT 1");
        let deadlines = target.ok("HPEXPIRETIME b FIELDS 1 field");
        assert_eq!(deadlines, Value::Array(vec![Value::Integer(9_000_000_000_000)]));
    }
}
