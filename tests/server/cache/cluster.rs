//! In a cluster, with failovers and both kinds of slot move.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use resp::Value;
use testkit::cluster::{await_agreement, form};
use testkit::router::Router;
use testkit::{Client, ServerProcess, eventually};

use super::{LARDER, assert_refused, exists, fence, fill, get, lease, store, token_of};

/// The slot of the key `b`, which the first of two or three shards has. `a` is in the last's.
const SLOT: u16 = 3300;

fn cluster(shards: usize, replicas: usize) -> Vec<ServerProcess> {
    let start = |_, mut options: Vec<String>| {
        options.extend(["--io-threads", "2", "--save", ""].map(String::from));
        ServerProcess::larder(LARDER, &options)
    };
    form(shards, replicas, start).unwrap()
}

fn await_slot(node: &ServerProcess) {
    assert!(eventually(|| node.ask("EXISTS b").is_ok()), "{}", node.log());
}

fn move_slot(nodes: &[ServerProcess], to: usize) {
    let import = format!("CLUSTER MIGRATION IMPORT {SLOT} {SLOT}");
    assert!(eventually(|| nodes[to].ask(&import).is_ok()));
    await_slot(&nodes[to]);
    await_agreement(&Vec::from_iter(nodes)).unwrap();
}

fn open_slot(source: &ServerProcess, target: &ServerProcess) {
    target.ask(&format!("CLUSTER SETSLOT {SLOT} IMPORTING {}", source.node_id().unwrap())).unwrap();
    source.ask(&format!("CLUSTER SETSLOT {SLOT} MIGRATING {}", target.node_id().unwrap())).unwrap();
}

fn migrate(source: &ServerProcess, key: &str, target: &ServerProcess) {
    source.ask(&format!("MIGRATE 127.0.0.1 {} {key} 0 20000", target.port())).unwrap();
}

#[test]
fn any_node_invalidates_the_whole_cluster_or_says_that_it_could_not() {
    let mut nodes = cluster(2, 1);
    for (at, node) in nodes.iter().enumerate() {
        fill(&mut nodes[0].client(), "b", "VALUE v TAGS 1 t");
        fill(&mut nodes[2].client(), "a", "VALUE v TAGS 1 t");
        let (key, mut filler) = (format!("{{a}}{at}"), nodes[2].client());
        let token = lease(&mut filler, &key);
        let replies = node.client().pipeline(["TAG.INVAL other t", "PING"]);
        assert_eq!(replies, [Value::Simple(b"OK".into()), Value::Simple(b"PONG".into())]);
        assert!(!exists(&mut nodes[0].client(), "b") && !exists(&mut filler, "a"));
        assert!(!store(&mut filler, &key, &token, "VALUE old TAGS 1 t"));
    }
    let script = r#"EVAL "return redis.call('TAG.INVAL', 't')" 0"#;
    assert_refused(nodes[0].client().run(script), "ERR TAG.INVAL is not allowed");

    nodes[2..].iter_mut().for_each(ServerProcess::kill);
    assert_refused(nodes[0].client().run("TAG.INVAL t"), "TRYAGAIN");
}

#[test]
fn nodes_log_in_to_each_other() {
    let nodes = cluster(2, 0);
    fill(&mut nodes[1].client(), "a", "VALUE v TAGS 1 t");
    let (mut client, mut other) = (nodes[0].client(), nodes[1].client());
    other.ok("CONFIG SET requirepass secret");
    assert_refused(client.run("TAG.INVAL t"), "TRYAGAIN");
    client.ok("CONFIG SET masterauth secret");
    client.ok("TAG.INVAL t");
    assert!(!exists(&mut other, "a"));
}

#[test]
fn an_atomic_move_takes_tags_and_locks_along_and_voids_leases() {
    let nodes = cluster(2, 1);
    let (mut source, mut target) = (nodes[0].client(), nodes[2].client());
    fill(&mut source, "{b}tagged", "VALUE v TAGS 1 t");
    fill(&mut source, "{b}absent", "EMPTY");
    let (token, mut tokens) = (lease(&mut source, "b"), vec![fence(&mut source, "{b}lock")]);
    let held = token_of(&source.ok("FENCE.LOCK {b}held me PX 600000"));
    let mut waiter = nodes[0].client();
    waiter.send(&["LEASE.GET", "b", "WAIT", "600000"]).unwrap();
    assert!(eventually(|| source.info("blocked_clients") == 1));

    move_slot(&nodes, 2);
    assert_refused(waiter.read().unwrap(), "MOVED");
    assert!(!store(&mut target, "b", &token, "VALUE old"));
    assert_eq!(token_of(&target.ok("FENCE.LOCK {b}held me PX 600000")), held);
    tokens.push(fence(&mut target, "{b}lock"));
    let mut replica = nodes[3].client();
    replica.ok("READONLY");
    assert_eq!(replica.ok("TAG.LIST {b}tagged").as_items().unwrap().len(), 1);
    target.ok("DEL b {b}absent");

    move_slot(&nodes, 0);
    assert!(!store(&mut source, "b", &token, "VALUE old"));
    assert_eq!(get(&mut source, "{b}absent").status, "fill");
    tokens.push(fence(&mut source, "{b}lock"));
    assert!(tokens.is_sorted_by(|before, after| before < after), "{tokens:?}");
    assert!(exists(&mut source, "{b}tagged"));
    target.ok("TAG.INVAL t");
    assert!(!exists(&mut source, "{b}tagged"));
}

#[test]
fn an_invalidation_during_an_atomic_move_follows_the_keys() {
    let nodes = cluster(2, 0);
    let (mut source, mut target) = (nodes[0].client(), nodes[1].client());
    fill(&mut source, "b", "VALUE old TAGS 1 t");
    source.ok("CONFIG SET rdb-key-save-delay 500000");
    target.ok(&format!("CLUSTER MIGRATION IMPORT {SLOT} {SLOT}"));
    assert!(eventually(
        || nodes[0].says("CLUSTER MIGRATION STATUS ALL", &format!("{:?}", b"send-stream"))
    ));
    // The target has yet to see the key, so only the source's stream can kill it there.
    target.ok("TAG.INVAL t");
    fill(&mut source, "{b}later", "VALUE new TAGS 1 u");
    await_slot(&nodes[1]);
    assert!(!exists(&mut target, "b"));
    assert_eq!(target.ok("TAG.LIST {b}later").as_items().unwrap().len(), 1);
}

#[test]
fn rule_an_invalidation_covers_a_slot_that_moves_to_a_node_that_has_applied_it() {
    let nodes = cluster(2, 0);
    let (mut source, mut target) = (nodes[0].client(), nodes[1].client());
    fill(&mut source, "b", "VALUE old TAGS 1 t");
    open_slot(&nodes[0], &nodes[1]);
    let mut invalidator = nodes[1].client();
    // This holds the source's part back until the key has moved.
    source.ok("ACL SETUSER default -tag.apply");
    invalidator.send(&["TAG.INVAL", "t"]).unwrap();
    assert!(eventually(|| target.info("tags_invalidated") > 0));
    let moving = format!("MIGRATE 127.0.0.1 {} b 0 20000", nodes[1].port());
    source.pipeline([&moving, "ACL SETUSER default +tag.apply"]);

    let mut reply = invalidator.read().unwrap();
    // Only a very slow machine uses up the invalidation's patience.
    while matches!(&reply, Value::Error(text) if text.starts_with(b"TRYAGAIN")) {
        reply = invalidator.run("TAG.INVAL t");
    }
    assert_eq!(reply, Value::Simple(b"OK".into()));
    assert_eq!(target.pipeline(["ASKING", "EXISTS b"])[1], Value::Integer(0));
}

#[test]
fn no_entry_outlives_an_invalidation_while_its_slot_moves_back_and_forth() {
    let (nodes, is_over) = (cluster(3, 0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let (mut router, mut bystander) = (Router::new(nodes[0].port()), nodes[2].client());
            while !is_over.load(SeqCst) {
                router.call(&["SET", "b", "old"]).unwrap();
                router.call(&["TAG.ADD", "b", "t"]).unwrap();
                assert!(eventually(|| bystander.run("TAG.INVAL t") == Value::Simple(b"OK".into())));
                assert_eq!(router.call(&["EXISTS", "b"]).unwrap(), Value::Integer(0));
            }
        });
        let mover = scope.spawn(|| [1, 0, 1, 0].into_iter().for_each(|to| move_slot(&nodes, to)));
        let moved = mover.join();
        is_over.store(true, SeqCst);
        assert!(moved.is_ok() && writer.join().is_ok());
    });
}

#[test]
fn a_move_key_by_key_never_gives_a_lock_or_a_lease_on_both_nodes() {
    let nodes = cluster(2, 0);
    // The source has the later epoch, and so the higher tokens.
    move_slot(&nodes, 1);
    let (mut source, mut target) = (nodes[1].client(), nodes[0].client());
    let token = lease(&mut source, "{b}filling");
    let held = token_of(&source.ok("FENCE.LOCK b first PX 600000")).unwrap();
    let mut waiter = nodes[1].client();
    waiter.send(&["FENCE.LOCK", "b", "second", "PX", "1000", "WAIT", "600000"]).unwrap();
    assert!(eventually(|| source.info("blocked_clients") == 1));

    open_slot(&nodes[1], &nodes[0]);
    assert_eq!(source.info("lease_records"), 0);
    migrate(&nodes[1], "b", &nodes[0]);
    assert_refused(waiter.read().unwrap(), "ASK");
    let mut ask = |line: &str| target.pipeline(["ASKING", line]).remove(1);
    assert_eq!(
        ask(&format!("LEASE.SET {{b}}filling {token} VALUE old PX 9000")),
        Value::Integer(0)
    );
    assert_eq!(ask(&format!("FENCE.UNLOCK b {held}")), Value::Integer(1));
    assert_refused(ask("FENCE.LOCK b second PX 1000"), "TRYAGAIN");

    let close = format!("CLUSTER SETSLOT {SLOT} NODE {}", nodes[0].node_id().unwrap());
    nodes.iter().for_each(|node| _ = node.ask(&close).unwrap());
    assert!(fence(&mut target, "b") > held);
}

#[test]
fn with_min_replicas_to_ack_a_slot_is_opened_only_once_the_replica_has_caught_up() {
    let nodes = cluster(2, 0);
    let (mut writer, mut operator) = (nodes[1].client(), nodes[1].client());
    operator.ok("CONFIG SET min-replicas-to-ack 1");
    writer.send(&["SET", "a", "unreplicated"]).unwrap();
    assert!(eventually(|| exists(&mut operator, "a")));
    let (slot, source) = (SLOT.to_string(), nodes[0].node_id().unwrap());
    let mut hasty =
        Client::connect_with_patience(nodes[1].port(), Duration::from_millis(200)).unwrap();
    assert!(hasty.try_call(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &source]).is_err());
}

#[test]
fn a_handover_keeps_leased_entries_and_an_election_drops_them() {
    let mut nodes = cluster(3, 1);
    let mut client = nodes[0].client();
    fill(&mut client, "b", "VALUE v");
    let mut tokens = vec![fence(&mut client, "{b}lock")];

    nodes[1].ask("CLUSTER FAILOVER").unwrap();
    await_slot(&nodes[1]);
    await_agreement(&Vec::from_iter(&nodes)).unwrap();
    let mut client = nodes[1].client();
    assert_eq!(get(&mut client, "b").status, "hit");
    tokens.push(fence(&mut client, "{b}lock"));
    client.ok("WAIT 1 0");

    nodes[1].kill();
    await_slot(&nodes[0]);
    let mut client = nodes[0].client();
    assert_eq!(get(&mut client, "b").status, "fill");
    tokens.push(fence(&mut client, "{b}lock"));
    assert!(tokens.is_sorted_by(|before, after| before < after), "{tokens:?}");
}

/// Each is spread by a thread of its own.
#[test]
fn invalidations_leave_no_memory_counted_as_used() {
    let node = super::start(&testkit::cluster::node_options().unwrap().join(" "));
    let mut client = node.client();
    client.ok("CLUSTER ADDSLOTSRANGE 0 16383");
    assert!(eventually(|| node.says("CLUSTER INFO", "cluster_state:ok")));
    let mut invalidate = |count| (0..count).for_each(|_| _ = client.ok("TAG.INVAL t"));
    invalidate(20);
    let used = || node.client().info("used_memory");
    let before = used();
    invalidate(1500);
    assert!(eventually(|| used() < before + 100_000), "{before} has become {}", used());
}
