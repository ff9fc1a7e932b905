//! larder on the cluster bus with Redis and Valkey, and under Redis's tools.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use testkit::cluster::{await_agreement, form, node_options};
use testkit::{Peer, ServerProcess, eventually};

/// larder, if there is no peer.
pub fn start(
    peer: Option<Peer>,
    mut options: Vec<String>,
    more: &str,
) -> anyhow::Result<ServerProcess> {
    options
        .extend(format!("--repl-diskless-sync-delay 0 {more}").split_whitespace().map(Into::into));
    options.extend(["--save".into(), String::new()]);
    match peer {
        Some(peer) => peer.start(&options),
        None => ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &options),
    }
}

fn agree<'a>(nodes: impl IntoIterator<Item = &'a ServerProcess>) {
    await_agreement(&Vec::from_iter(nodes)).unwrap();
}

pub fn redis_cli_cluster(args: &[String]) -> String {
    let program = Peer::Redis.program().unwrap().with_file_name("redis-cli");
    let output =
        Command::new(program).arg("--cluster").args(args).arg("--cluster-yes").output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
    text
}

#[test]
fn redis_cli_creates_and_checks_a_cluster_of_larder_nodes() {
    let nodes = [(); 6].map(|()| start(None, node_options().unwrap(), "").unwrap());
    let addresses = nodes.each_ref().map(|node| format!("127.0.0.1:{}", node.port()));
    redis_cli_cluster(
        &[&["create".into()], &addresses[..], &["--cluster-replicas".into(), "1".into()]].concat(),
    );
    agree(&nodes);
    let report = redis_cli_cluster(&["check".into(), addresses[5].clone()]);
    assert!(
        report.contains("All nodes agree") && report.contains("All 16384 slots covered"),
        "{report}"
    );
    assert_eq!(report.matches("1 additional replica").count(), 3, "{report}");
}

/// Adds to a set on whichever of two nodes takes the write, counting those that are acknowledged.
fn write_until(is_over: &AtomicBool, written: &AtomicU64, nodes: [&ServerProcess; 2]) {
    let mut clients = nodes.map(ServerProcess::client);
    while !is_over.load(SeqCst) {
        let reply = clients[0].run(&format!("SADD {{b}}set {}", written.load(SeqCst)));
        match reply.as_integer() {
            Some(_) => _ = written.fetch_add(1, SeqCst),
            None => {
                assert!(
                    matches!(&reply, resp::Value::Error(text) if text.starts_with(b"MOVED")),
                    "{reply:?}"
                );
                clients.reverse();
            }
        }
    }
}

/// Sets the flag even if the test fails, so that the writer's thread ends.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

fn take_over_and_hand_back(peer: Peer) {
    // Redis votes for a shard at most once in two timeouts.
    let options = "--cluster-node-timeout 5000";
    let theirs = form(3, 0, |_, words| start(Some(peer), words, options)).unwrap();
    let ours = start(None, node_options().unwrap(), options).unwrap();
    theirs.iter().for_each(|node| ours.meet(node).unwrap());
    ours.replicate(&theirs[0]).unwrap();
    let everyone = || theirs.iter().chain([&ours]);
    agree(everyone());

    let (is_over, written) = (AtomicBool::new(false), AtomicU64::new(0));
    let await_writes = || {
        let goal = written.load(SeqCst) + 200;
        assert!(eventually(|| written.load(SeqCst) >= goal));
    };
    std::thread::scope(|scope| {
        let _finish = Finish(&is_over);
        scope.spawn(|| write_until(&is_over, &written, [&theirs[0], &ours]));
        for (next, last) in [(&ours, &theirs[0]), (&theirs[0], &ours)] {
            await_writes();
            next.ask("CLUSTER FAILOVER").unwrap();
            assert!(eventually(|| next.says("INFO replication", "role:master")), "{}", next.log());
            agree(everyone());
            assert_eq!(last.view_of(last).unwrap().unwrap().primary, next.node_id().unwrap());
            assert_eq!(
                last.ask("CLUSTER MYSHARDID").unwrap(),
                next.ask("CLUSTER MYSHARDID").unwrap()
            );
        }
        await_writes();
    });
    for node in [&theirs[0], &ours] {
        let mut client = node.client();
        client.ok("READONLY");
        assert!(eventually(|| client.integer("SCARD {b}set") as u64 == written.load(SeqCst)));
    }
}

#[test]
fn larder_takes_over_from_redis_under_writes_and_hands_back() {
    take_over_and_hand_back(Peer::Redis);
}

#[test]
fn larder_takes_over_from_valkey_under_writes_and_hands_back() {
    take_over_and_hand_back(Peer::Valkey);
}

#[test]
fn a_redis_replica_is_not_wiped_by_a_larder_primary_that_restarts_empty() {
    let kinds = [None, Some(Peer::Redis), Some(Peer::Redis), None, Some(Peer::Redis), None];
    let mut nodes = form(3, 1, |at, words| start(kinds[at], words, "")).unwrap();
    let mut client = nodes[0].client();
    client.ok("SET {b}key value");
    assert_eq!(client.integer("WAIT 1 15000"), 1);
    nodes[0].restart().unwrap();
    assert!(eventually(|| nodes[1].says("GET {b}key", "value")), "{}", nodes[1].log());
    agree(&nodes);
    assert_eq!(nodes[0].ask("DBSIZE").unwrap(), "1");
}

#[test]
fn each_peer_gets_and_gives_the_extensions_that_it_knows() {
    let names = "--cluster-announce-hostname host.example";
    let with_client_address = format!("{names} --cluster-announce-client-ipv4 127.0.0.9");
    for (peer, options, address) in
        [(Peer::Redis, names, "127.0.0.1:"), (Peer::Valkey, &with_client_address, "127.0.0.9:")]
    {
        let nodes = form(2, 0, |at, words| {
            if at == 0 {
                start(Some(peer), words, options)
            } else {
                start(None, words, &with_client_address)
            }
        })
        .unwrap();
        for (node, other) in [(&nodes[0], &nodes[1]), (&nodes[1], &nodes[0])] {
            let seen = || node.view_of(other).unwrap().unwrap().address;
            assert!(
                eventually(|| seen().starts_with(address) && seen().ends_with(",host.example")),
                "{}",
                seen()
            );
            let mut listener = node.client();
            listener.ok("SUBSCRIBE news");
            other.ask("PUBLISH news hello").unwrap();
            assert_eq!(listener.read().unwrap().as_items().unwrap()[2].as_str(), Some("hello"));
        }
        assert!(!nodes[0].log().contains("extension"), "{}", nodes[0].log());
    }
}

#[test]
fn larder_and_each_peer_start_from_the_others_file() {
    for peer in [Peer::Redis, Peer::Valkey] {
        let names =
            "--cluster-announce-hostname host.example --cluster-announce-human-nodename nick";
        let mut nodes =
            form(1, 1, |at, words| start((at == 0).then_some(peer), words, names)).unwrap();
        let ids = Vec::from_iter(nodes.iter().map(|node| node.node_id().unwrap()));
        nodes.iter().for_each(|node| _ = node.ask("CLUSTER SAVECONFIG").unwrap());
        nodes.iter_mut().for_each(ServerProcess::kill);
        for (at, heir) in [(0, None), (1, Some(peer))] {
            let file = nodes[at].dir().join("nodes.conf");
            let heir = start(
                heir,
                node_options().unwrap(),
                &format!("--cluster-config-file {}", file.display()),
            )
            .unwrap();
            assert_eq!(heir.node_id().unwrap(), ids[at]);
            assert_eq!(heir.view_of_id(&ids[0]).unwrap().unwrap().slots, "0-16383");
            assert_eq!(heir.view_of_id(&ids[1]).unwrap().unwrap().primary, ids[0]);
        }
    }
}

#[test]
fn cluster_commands_are_answered_as_redis_answers_them() {
    let nodes =
        [None, Some(Peer::Redis)].map(|peer| start(peer, node_options().unwrap(), "").unwrap());
    let lines = "SET-CONFIG-EPOCH x|SET-CONFIG-EPOCH -1|SET-CONFIG-EPOCH 3|SET-CONFIG-EPOCH 4|BUMPEPOCH|\
        ADDSLOTSRANGE 0 100|ADDSLOTS 5|ADDSLOTS x|ADDSLOTS 16384|ADDSLOTS 200 200|DELSLOTS 300|DELSLOTS 100|\
        ADDSLOTSRANGE 5 1|ADDSLOTSRANGE 1 2 3|DELSLOTSRANGE 90 95|DELSLOTSRANGE 80 99|MEET a 1|MEET 127.0.0.1 x|\
        MEET 127.0.0.1 1 y|MEET 127.0.0.1 70000|MEET 1 2 3 4|SETSLOT 300 MIGRATING ME|SETSLOT 6 MIGRATING nobody|\
        SETSLOT 6 IMPORTING ME|SETSLOT 6 NODE nobody|SETSLOT 6 SIDEWAYS|SETSLOT x STABLE|SETSLOT 6 STABLE|\
        SETSLOT 300 NODE ME|FORGET nobody|FORGET ME|REPLICATE nobody|REPLICATE ME|REPLICAS nobody|REPLICAS ME|\
        FAILOVER|FAILOVER x|FAILOVER FORCE 1|COUNT-FAILURE-REPORTS ME|COUNT-FAILURE-REPORTS nobody|LINKS|\
        SLOTS|SHARDS|NODES|SAVECONFIG|FLUSHSLOTS|SLOTS|RESET x|RESET SOFT 1|RESET";
    for line in lines.split('|') {
        let [ours, theirs] = nodes.each_ref().map(|node| {
            let (id, bus_port) = (node.node_id().unwrap(), node.bus_port().unwrap());
            let mut client = node.client();
            client.ok("HELLO 3");
            let reply = client.run(&format!("CLUSTER {}", line.replace(" ME", &format!(" {id}"))));
            testkit::transcript::Pattern::from(&reply)
                .to_string()
                .replace(&id, "ME")
                .replace(&node.port().to_string(), "PORT")
                .replace(&bus_port.to_string(), "BUS")
        });
        assert_eq!(ours, theirs, "CLUSTER {line}");
    }
}
