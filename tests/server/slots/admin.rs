//! `larder cluster`.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use testkit::cluster::node_options;
use testkit::router::{COUNTERS, Router, under_traffic};
use testkit::{Client, ServerProcess, eventually};

use super::{LARDER, SLOT, start, two_shards};

/// Whether it succeeded, and what it printed.
fn try_admin(line: &str) -> (bool, String) {
    let output = Command::new(LARDER).arg("cluster").args(line.split(' ')).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn admin(line: &str) -> String {
    let (has_succeeded, text) = try_admin(line);
    assert!(has_succeeded, "{line}: {text}");
    text
}

/// A second run must find nothing to do.
#[track_caller]
fn change(line: &str) {
    assert!(admin(&format!("{line} --yes")).contains("Plan:"));
    assert!(!admin(&format!("{line} --yes")).contains("Plan:"));
}

#[test]
fn a_cluster_is_created_grown_and_shrunk_under_traffic() {
    let nodes = [(); 4].map(|()| start(node_options().unwrap(), "").unwrap());
    let [one, two, three, four] = nodes.each_ref().map(|node| format!("127.0.0.1:{}", node.port()));
    let slots = |node: &ServerProcess| node.view_of(node).unwrap().unwrap().slots;
    admin(&format!("create {one} {two} --dry-run"));
    assert!(try_admin(&format!("create {one} {two}")).1.contains("pass --yes"));
    assert_eq!(slots(&nodes[0]), "");
    change(&format!("create {one} {two}"));
    assert!(try_admin(&format!("create {one} {three} --yes")).1.contains("another cluster"));

    under_traffic(nodes[0].port(), 1, || {
        change(&format!("add-node {one} {three}"));
        change(&format!("add-node {one} {four} --replica-of {two}"));
        // As an interrupted move by key leaves it.
        let importing = format!("CLUSTER SETSLOT {SLOT} IMPORTING {}", nodes[0].node_id().unwrap());
        nodes[2].ask(&importing).unwrap();
        let (is_sound, report) = try_admin(&format!("check {one}"));
        assert!(!is_sound && report.contains("halfway"), "{report}");
        change(&format!("rebalance {one}"));
        assert_eq!(admin(&format!("check {three}")).matches("keys in 5461 slots").count(), 2);
    })
    .unwrap();

    change(&format!("remove-node {one} {two}"));
    let report = admin(&format!("check {three}"));
    assert!(report.contains(&format!("replica {four}")) && !report.contains(&two), "{report}");
    let keys = [0, 2].map(|at| nodes[at].client().integer("DBSIZE"));
    assert_eq!(keys.iter().sum::<i64>(), COUNTERS as i64);
}

#[test]
fn a_killed_rebalance_is_finished_by_the_next_and_functions_go_with_the_slots() {
    let nodes = two_shards(0, "");
    let [mut source, mut target] = [0, 1].map(|at| nodes[at].client());
    let [one, two] = [0, 1].map(|at| format!("127.0.0.1:{}", nodes[at].port()));
    let library = |name: &str, answer: u8| {
        format!(
            r##"FUNCTION LOAD "#!lua name={name}\nredis.register_function('{name}', function() return {answer} end)""##
        )
    };
    source.ok(&library("missing", 1));
    source.ok(&library("present", 2));
    target.ok(&library("present", 3));
    source.ok("SET b kept");
    // The move of that key outlasts the command that began it.
    source.ok("CONFIG SET rdb-key-save-delay 300000");
    for node in [&mut source, &mut target] {
        node.ok("CONFIG SET requirepass secret");
    }

    let line = format!("rebalance {two} --weight {one}=0 --password secret --yes");
    let mut command = Command::new(LARDER);
    let mut first =
        command.arg("cluster").args(line.split(' ')).stdout(Stdio::null()).spawn().unwrap();
    let has_begun =
        eventually(|| target.ok("CLUSTER MIGRATION STATUS ALL").as_items().unwrap().len() > 3);
    first.kill().unwrap();
    first.wait().unwrap();
    assert!(has_begun);

    admin(&line);
    assert!(admin(&format!("check {two} --password secret")).contains("in 16384 slots"));
    assert_eq!(target.ok("GET b").as_str(), Some("kept"));
    assert_eq!(
        ["missing", "present"].map(|name| target.integer(&format!("FCALL {name} 1 b"))),
        [1, 3]
    );
}

/// Dropping it stops the cluster as Ctrl-C would.
struct Local(Child);

impl Local {
    fn start(port: u16, dir: &Path) -> Self {
        let mut command = Command::new(LARDER);
        command.args(["cluster", "local", "--port", &port.to_string(), "--dir"]).arg(dir);
        let mut local = Self(command.stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(local.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().starts_with("Ready.")));
        local
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        _ = Command::new("sh").args(["-c", &format!("kill -INT {}", self.0.id())]).status();
        _ = self.0.wait();
    }
}

#[test]
fn local_runs_six_nodes_and_finds_their_data_again() {
    // These ports and their bus ports lie below those that the kernel hands out.
    let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
    let has_room =
        |first: &u16| (*first..first + 6).all(|port| is_free(port) && is_free(port + 10_000));
    let port = std::iter::repeat_with(|| fastrand::u16(11_000..21_000)).find(has_room).unwrap();
    let dir = tempfile::tempdir().unwrap();

    let local = Local::start(port, dir.path());
    assert_eq!(admin(&format!("check 127.0.0.1:{port}")).matches("  replica").count(), 3);
    Router::new(port).call(&["SET", "a", "kept"]).unwrap();
    let pid_at = |port| Client::connect(port).unwrap().info("process_id");
    let pids = Vec::from_iter((port..port + 6).map(pid_at));
    drop(local);
    assert!(pids.iter().all(|pid| !Path::new(&format!("/proc/{pid}")).exists()));
    // The kernel can close an io_uring listener a moment after its process has ended.
    assert!(eventually(|| (port..port + 6).all(|port| Client::connect(port).is_err())));

    let _local = Local::start(port, dir.path());
    assert_eq!(Router::new(port).call(&["GET", "a"]).unwrap().as_str(), Some("kept"));
}
