//! Both ways of moving slots, between nodes that want TLS or a password.

use testkit::cluster::{await_agreement, form};
use testkit::tls::{Authority, ServerFiles};
use testkit::{Client, ServerProcess, eventually, free_port};

use super::moves::{await_state, await_state_of, latest};
use super::{SLOT, refusal, start, two_shards};

fn logged_in(node: &ServerProcess, password: &str) -> Client {
    let mut client = node.client();
    client.ok(&format!("AUTH {password}"));
    client
}

/// Leaves [`SLOT`] on its way from the first node to the second.
fn open_slot([source, target]: [&mut Client; 2]) {
    let id = |node: &mut Client| node.ok("CLUSTER MYID").as_str().unwrap().to_owned();
    target.ok(&format!("CLUSTER SETSLOT {SLOT} IMPORTING {}", id(source)));
    source.ok(&format!("CLUSTER SETSLOT {SLOT} MIGRATING {}", id(target)));
}

#[test]
fn slots_and_keys_move_over_tls() {
    let authority = Authority::generate();
    let ServerFiles { cert, key, ca } = authority.server_files();
    let [cert, key, ca] = [cert, key, ca].map(|path| path.display().to_string());
    let tls_ports = [(); 2].map(|()| free_port().unwrap());
    let nodes = form(2, 0, |at, options| {
        let files = format!("--tls-cert-file {cert} --tls-key-file {key} --tls-ca-cert-file {ca}");
        start(options, &format!("--tls-cluster yes --tls-port {} {files}", tls_ports[at]))
    })
    .unwrap();
    let [mut first, mut second] = [0, 1].map(|at| nodes[at].client());
    // It takes several pieces of the stream, and many TLS records.
    let mut rng = fastrand::Rng::with_seed(1);
    let value = Vec::from_iter(std::iter::repeat_with(|| rng.u8(..)).take(1 << 20));
    first.call(&[&b"SET"[..], b"b", &value]);

    second.ok(&format!("CLUSTER MIGRATION IMPORT {SLOT} {SLOT}"));
    nodes.iter().for_each(|node| await_state(node, "completed"));
    await_agreement(&Vec::from_iter(&nodes)).unwrap();
    assert!(second.ok("GET b").as_bytes() == Some(&value));

    open_slot([&mut second, &mut first]);
    let migrate = |port| format!("MIGRATE 127.0.0.1 {port} b 0 1000");
    assert!(refusal(&mut second, &migrate(nodes[0].port())).starts_with("IOERR"));
    second.ok(&migrate(tls_ports[0]).replace("1000", "60000"));
    first.ok("ASKING");
    assert!(first.ok("GET b").as_bytes() == Some(&value));
    assert_eq!(second.integer("DBSIZE"), 0);
}

#[test]
fn nodes_log_in_to_move_slots() {
    let nodes = two_shards(0, "");
    nodes[0].client().ok("SET b 1");
    nodes[0].client().ok("CONFIG SET requirepass first");
    nodes[1].client().ok("CONFIG SET requirepass second");
    let [mut first, mut second] = [logged_in(&nodes[0], "first"), logged_in(&nodes[1], "second")];
    let import = format!("CLUSTER MIGRATION IMPORT {SLOT} {SLOT}");
    let mut assert_fails = |second: &mut Client, reason: &str| {
        second.ok(&import);
        await_state_of(second, "failed");
        let error = latest(second, "last_error");
        assert!(error.contains(reason), "{error}");
        assert_eq!(first.integer("EXISTS b"), 1);
    };
    assert_fails(&mut second, "WRONGPASS");

    // A user for moves needs nothing but the one subcommand.
    for (node, password) in nodes.iter().zip(["first", "second"]) {
        let mut admin = logged_in(node, password);
        admin.ok("ACL SETUSER mover on >third");
        admin.ok("CONFIG SET masteruser mover masterauth third");
    }
    assert_fails(&mut second, "NOPERM");
    for admin in [&mut first, &mut second] {
        admin.ok("ACL SETUSER mover +cluster|syncslots");
    }
    second.ok(&import);
    [&mut first, &mut second].into_iter().for_each(|node| await_state_of(node, "completed"));
    assert_eq!(second.integer("INCR b"), 2);

    // With one password for all, no other option is needed.
    for admin in [&mut first, &mut second] {
        admin.ok("CONFIG SET masteruser '' masterauth '' requirepass same");
    }
    first.ok(&import);
    await_state_of(&mut first, "completed");
    assert_eq!(first.integer("INCR b"), 3);

    assert!(eventually(|| latest(&mut second, "state") == "completed"));
    open_slot([&mut first, &mut second]);
    let migrate = format!("MIGRATE 127.0.0.1 {} b 0 60000", nodes[1].port());
    assert!(refusal(&mut first, &migrate).contains("NOAUTH"));
    first.ok(&format!("{migrate} AUTH same"));
    assert_eq!([first.integer("DBSIZE"), second.integer("DBSIZE")], [0, 1]);
    assert!(nodes.iter().all(|node| !node.log().contains("third")));
}
