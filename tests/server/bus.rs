//! The cluster bus, between real processes.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use testkit::cluster::{await_agreement, form, node_options};
use testkit::tls::{Authority, ServerFiles};
use testkit::{PATIENCE, ServerProcess, eventually, free_port};

/// Keys with this tag belong to the first shard.
const TAG: &str = "{b}";

fn start(mut options: Vec<String>, more: &str) -> anyhow::Result<ServerProcess> {
    options.extend(format!("--io-threads 1 {more}").split_whitespace().map(Into::into));
    options.extend(["--save".into(), String::new()]);
    ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &options)
}

fn cluster(shards: usize, replicas: usize, more: &str) -> Vec<ServerProcess> {
    form(shards, replicas, |_, options| start(options, more)).unwrap()
}

fn agree<'a>(nodes: impl IntoIterator<Item = &'a ServerProcess>) {
    await_agreement(&Vec::from_iter(nodes)).unwrap();
}

/// Returns once a replica has the keys too.
fn fill(primary: &ServerProcess) {
    let mut client = primary.client();
    client.pipeline((0..100).map(|key| format!("SET {TAG}{key} value")));
    assert!(client.integer("WAIT 1 15000") >= 1);
}

fn is_primary(node: &ServerProcess) -> bool {
    node.ask(&format!("DEL {TAG}probe")).is_ok()
}

#[test]
fn a_killed_primary_is_replaced_without_the_timeout_and_returns_as_a_replica() {
    let mut nodes = cluster(3, 1, "--cluster-node-timeout 60000");
    fill(&nodes[0]);
    let id = nodes[0].node_id().unwrap();
    nodes[0].kill();
    assert!(eventually(|| is_primary(&nodes[1])), "{}", nodes[1].log());
    agree(&nodes[1..]);
    assert_eq!(nodes[2].view_of_id(&id).unwrap().unwrap().flags, "master,fail");

    nodes[0].restart().unwrap();
    agree(&nodes);
    assert_eq!(nodes[0].node_id().unwrap(), id);
    assert_eq!(nodes[0].view_of(&nodes[0]).unwrap().unwrap().primary, nodes[1].node_id().unwrap());
    assert_eq!(nodes[0].ask("DBSIZE").unwrap(), "100");
}

#[test]
fn a_primary_that_restarts_empty_wipes_nothing() {
    // With one shard, the only vote is the restarted primary's own.
    let mut nodes = cluster(1, 1, "--cluster-replica-no-failover yes");
    fill(&nodes[0]);
    nodes[0].restart().unwrap();
    assert!(eventually(|| nodes[1].says("INFO replication", "RESTARTED")), "{}", nodes[1].log());
    assert!(!is_primary(&nodes[0]));
    assert_eq!(nodes[1].ask("DBSIZE").unwrap(), "100");

    nodes[1].ask("CONFIG SET cluster-replica-no-failover no").unwrap();
    assert!(eventually(|| is_primary(&nodes[1])), "{}", nodes[1].log());
    agree(&nodes);
    assert_eq!(nodes[0].ask("DBSIZE").unwrap(), "100");
}

#[test]
fn an_operator_can_have_a_restarted_primary_serve_as_it_is() {
    let mut nodes = cluster(1, 1, "--cluster-replica-no-failover yes");
    assert!(nodes[0].says("REPLICAOF NO ONE", "not allowed in cluster mode"));
    fill(&nodes[0]);
    nodes[0].restart().unwrap();
    assert!(eventually(|| nodes[0].says("PING", "RESTARTED")));
    nodes[0].ask("REPLICAOF NO ONE").unwrap();
    agree(&nodes);
    assert_eq!(nodes[1].ask("DBSIZE").unwrap(), "0");
}

#[test]
fn each_form_of_manual_failover_swaps_the_roles_under_min_replicas_to_ack() {
    let nodes = cluster(1, 2, "--min-replicas-to-ack 1");
    fill(&nodes[0]);
    for (at, form) in [(1, ""), (2, " FORCE"), (0, " TAKEOVER")] {
        assert!(eventually(|| nodes[at].ask("DBSIZE").unwrap() == "100"));
        nodes[at].ask(&format!("CLUSTER FAILOVER{form}")).unwrap();
        assert!(eventually(|| is_primary(&nodes[at])), "{}", nodes[at].log());
        agree(&nodes);
        fill(&nodes[at]);
    }
}

#[test]
fn messages_reach_the_whole_cluster_once_and_sharded_ones_their_shard() {
    let nodes = cluster(2, 1, "");
    let mut listeners = Vec::from_iter(nodes.iter().map(ServerProcess::client));
    listeners.iter_mut().for_each(|listener| _ = listener.ok("SUBSCRIBE news"));
    listeners[1].ok(&format!("SSUBSCRIBE {TAG}"));
    for line in
        ["PUBLISH news first".into(), format!("SPUBLISH {TAG} local"), "PUBLISH news last".into()]
    {
        nodes[0].ask(&line).unwrap();
    }
    for (at, listener) in listeners.iter_mut().enumerate() {
        let expected: &[&str] =
            if at == 1 { &["first", "local", "last"] } else { &["first", "last"] };
        for payload in expected {
            assert_eq!(listener.read().unwrap().as_items().unwrap()[2].as_str(), Some(*payload));
        }
    }
    assert!(!nodes[2].says("CLUSTER INFO", "publishshard_received"));
}

#[test]
fn names_spread_and_a_forgotten_node_is_forgotten_by_all() {
    let nodes = cluster(2, 1, "");
    nodes[0].ask("CONFIG SET cluster-announce-hostname first.example").unwrap();
    assert!(eventually(|| nodes[3].says("CLUSTER NODES", ",first.example master")));
    let replica_id = nodes[1].node_id().unwrap();
    let replica = resp::Value::Bulk(replica_id.into());
    assert!(eventually(|| nodes[3].says("CLUSTER SLOTS", &format!("{replica:?}"))));
    let slots = nodes[3].client().ok("CLUSTER SLOTS");
    let [_, last, primary, _replica] = slots.as_items().unwrap()[0].as_items().unwrap() else {
        panic!("{slots:?}")
    };
    assert_eq!(last.as_integer(), Some(8191));
    assert_eq!(
        primary.as_items().unwrap()[3].as_items().unwrap()[1].as_str(),
        Some("first.example")
    );

    fill(&nodes[0]);
    let id = nodes[1].node_id().unwrap();
    nodes[1].ask("CLUSTER RESET HARD").unwrap();
    assert_eq!(nodes[1].ask("DBSIZE").unwrap(), "0");
    assert_ne!(nodes[1].node_id().unwrap(), id);
    nodes[2].ask(&format!("CLUSTER FORGET {id}")).unwrap();
    for node in &nodes {
        assert!(eventually(|| node.view_of_id(&id).unwrap().is_none()));
    }
}

#[test]
fn a_bad_packet_closes_its_link_and_nothing_else() {
    let nodes = cluster(2, 0, "");
    let mut stranger =
        TcpStream::connect((Ipv4Addr::LOCALHOST, nodes[0].bus_port().unwrap())).unwrap();
    stranger.set_read_timeout(Some(PATIENCE)).unwrap();
    stranger.write_all(b"RCmb\xff\xff\xff\xff\0\x01\0\0\0\0\0\0").unwrap();
    assert_eq!(stranger.read(&mut [0]).unwrap(), 0);
    agree(&nodes);
}

#[test]
fn a_busy_node_is_not_taken_for_dead() {
    let nodes = cluster(3, 0, "--cluster-node-timeout 1500 --enable-debug-command yes");
    let (mut sleeper, started) = (nodes[0].client(), Instant::now());
    sleeper.send(&["DEBUG", "SLEEP", "4"]).unwrap();
    while started.elapsed() < Duration::from_secs(4) {
        assert!(nodes[1].says("CLUSTER INFO", "cluster_slots_fail:0"));
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn the_bus_and_replication_work_over_tls() {
    let authority = Authority::generate();
    let ServerFiles { cert, key, ca } = authority.server_files();
    let [cert, key, ca] = [cert, key, ca].map(|path| path.display().to_string());
    let mut nodes = form(3, 1, |_, options| {
        let files = format!("--tls-cert-file {cert} --tls-key-file {key} --tls-ca-cert-file {ca}");
        start(
            options,
            &format!("--tls-cluster yes --tls-replication yes --tls-port {} {files}", free_port()?),
        )
    })
    .unwrap();
    let plain = format!("127.0.0.1:{}@", nodes[0].port());
    assert!(nodes[2].view_of(&nodes[0]).unwrap().unwrap().address.starts_with(&plain));
    fill(&nodes[0]);
    nodes[0].kill();
    assert!(eventually(|| is_primary(&nodes[1])), "{}", nodes[1].log());
}

#[test]
fn two_nodes_cannot_share_a_file_and_a_damaged_one_stops_the_start() {
    let mut node = start(node_options().unwrap(), "").unwrap();
    let file = node.dir().join("nodes.conf");
    let twin = start(node_options().unwrap(), &format!("--cluster-config-file {}", file.display()));
    assert!(twin.err().unwrap().to_string().contains("another node uses it"));
    node.kill();
    std::fs::write(&file, "nonsense\n").unwrap();
    assert!(node.restart().unwrap_err().to_string().contains("line 1 has too few fields"));
}
