//! Failovers. A `down-after-milliseconds` longer than a test waits shows that none was needed.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use resp::Value;
use testkit::eventually;
use testkit::failover::{Deployment, GROUP, Member};
use testkit::tls::Authority;

use super::larder;

const NEVER: Duration = Duration::from_secs(600);

fn deploy(node_lines: &str, down_after: Duration) -> Deployment {
    let program = larder();
    let all = Deployment::start(
        &program,
        &format!("io-threads 2\n{node_lines}"),
        &[&program; 3],
        down_after,
    )
    .unwrap();
    all.nodes[0].client().ok("SET kept yes");
    assert!(eventually(|| all.nodes.iter().all(has_the_key)));
    all
}

fn has_the_key(node: &Member) -> bool {
    node.ask(&["GET", "kept"]) == Some(Value::Bulk(b"yes".into()))
}

/// Waits until the other two nodes follow a new primary, and checks that all have the data.
fn assert_recovers(all: &Deployment) {
    let new = all.await_failover().unwrap();
    assert!(eventually(|| all.nodes.iter().filter(|node| node.follows(new.port())).count() == 2));
    assert!(all.nodes.iter().all(has_the_key));
}

#[test]
fn a_killed_primary_is_replaced_at_once_and_a_restarted_sentinel_remembers() {
    let mut all = deploy("", NEVER);
    let mut events = all.sentinels[0].client();
    events.run("SUBSCRIBE +switch-master");
    all.nodes[0].kill();
    let (old, new) = (all.nodes[0].port(), all.await_failover().unwrap().port());
    let event = events.read().unwrap();
    let expected = format!("{GROUP} 127.0.0.1 {old} 127.0.0.1 {new}");
    assert_eq!(event.as_items().unwrap()[2].as_str(), Some(&*expected));
    assert!(eventually(|| all.nodes[1..].iter().any(|node| node.follows(new))));

    let id = all.sentinels[0].ask(&["SENTINEL", "MYID"]);
    all.sentinels[0].client().ok("SENTINEL FLUSHCONFIG");
    all.sentinels.iter_mut().for_each(Member::kill);
    all.sentinels[0].restart().unwrap();
    assert_eq!(all.sentinels[0].ask(&["SENTINEL", "MYID"]), id);
    assert!(all.sentinels[0].shows(&format!("address=127.0.0.1:{new},slaves=2,sentinels=3")));
}

#[test]
fn a_primary_that_restarts_empty_wipes_nobody() {
    for loses_disk in [false, true] {
        let mut all = deploy("", NEVER);
        // The restart is over before any sentinel can see the primary dead.
        all.sentinels.iter_mut().for_each(Member::kill);
        all.nodes[0].kill();
        if loses_disk {
            all.nodes[0].lose_disk().unwrap();
        }
        all.nodes[0].restart().unwrap();
        assert!(eventually(|| all.nodes[0].shows("restart_guard:1")));
        all.sentinels.iter_mut().for_each(|sentinel| sentinel.restart().unwrap());
        assert_recovers(&all);
    }
}

#[test]
fn a_paused_primary_acknowledges_nothing_that_its_successor_lacks() {
    let all = deploy("min-replicas-to-ack 1", Duration::from_millis(1500));
    let (acknowledged, lost) = all.wake_a_replaced_primary().unwrap();
    assert_eq!(lost, 0, "of {acknowledged}");
    assert!(all.sentinels.iter().any(|sentinel| sentinel.log().contains("+fenced")));
    assert_recovers(&all);
}

#[test]
fn the_next_leader_finishes_the_failover_of_one_that_crashed() {
    let all = deploy("min-replicas-to-ack 1", NEVER);
    for sentinel in &all.sentinels {
        sentinel.client().ok("SENTINEL DEBUG publish-period 200");
    }
    // As a leader leaves them that fenced both replicas and was never heard of again.
    all.nodes[1..].iter().for_each(|node| _ = node.client().ok("REPLCONF FENCE 1 gone"));
    let primary = all.nodes[0].port();
    assert!(eventually(|| all.nodes[1..]
        .iter()
        .all(|node| node.shows("fence_leader:\r\n") && node.follows(primary))));
    all.nodes[0].client().ok("SET again yes");
}

#[test]
fn a_forced_failover_runs_the_scripts() {
    let all = deploy("", NEVER);
    let [script, output] = ["script", "output"].map(|name| all.sentinels[0].dir().join(name));
    fs::write(&script, format!("#!/bin/sh\necho \"$@\" >> {}\n", output.display())).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    let (old, script) = (all.nodes[0].port(), script.display());
    let lines = format!(
        "sentinel monitor {GROUP} localhost {old} 2\nsentinel resolve-hostnames yes\n\
         sentinel notification-script {GROUP} {script}\nsentinel client-reconfig-script {GROUP} {script}"
    );
    let fourth = Member::sentinel(&larder(), &lines).unwrap();
    assert!(eventually(
        || fourth.ask(&["SENTINEL", "FAILOVER", GROUP]) == Some(Value::Simple(b"OK".into()))
    ));
    assert_recovers(&all);
    let change = format!("127.0.0.1 {old} 127.0.0.1 {}", all.await_failover().unwrap().port());
    for line in
        [format!("{GROUP} leader start {change}"), format!("+switch-master {GROUP} {change}")]
    {
        assert!(
            eventually(|| fs::read_to_string(&output).is_ok_and(|text| text.contains(&line))),
            "{line}"
        );
    }
}

#[test]
fn it_all_works_over_tls_with_passwords() {
    let authority = Authority::generate();
    let files = authority.server_files();
    let [cert, key, ca] = [&files.cert, &files.key, &files.ca].map(|path| path.display());
    let tls = format!(
        "port 0\ntls-port {{port}}\ntls-replication yes\ntls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {ca}"
    );
    let node = |more: &str| {
        Member::server(
            &larder(),
            &format!("{tls}\nio-threads 1\nrequirepass data\nmasterauth data\n{more}"),
        )
        .unwrap()
    };
    let mut primary = node("");
    let replica = node(&format!("replicaof 127.0.0.1 {}", primary.port()));
    let lines = format!(
        "{tls}\nrequirepass votes\nsentinel monitor {GROUP} 127.0.0.1 {} 2\nsentinel auth-pass {GROUP} data",
        primary.port()
    );
    let sentinels = [(); 2].map(|()| Member::sentinel(&larder(), &lines).unwrap());
    let all_log =
        |text: &str| eventually(|| sentinels.iter().all(|sentinel| sentinel.log().contains(text)));
    assert!(all_log("+sentinel ") && all_log("+slave "));
    assert!(eventually(|| replica.log().contains("In step with")));
    primary.kill();
    assert!(all_log(&format!(
        "+switch-master {GROUP} 127.0.0.1 {} 127.0.0.1 {}",
        primary.port(),
        replica.port()
    )));
}
