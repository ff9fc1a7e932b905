//! Filters and sketches on replicas and in files.

use testkit::{Client, eventually};

use super::{Node, assert_error};
use crate::harness::fill_sketches;

#[test]
fn replicas_end_up_identical_whatever_their_own_defaults() {
    let primary = Node::start("--cf-max-expansions 3 --bf-error-rate 0.02");
    let others = "--bf-initial-size 7 --bf-expansion-factor 0 --cf-initial-size 8 \
                  --cf-bucket-size 4 --cf-max-expansions 1 --cf-max-iterations 1";
    let early = primary.replica(others);
    fill_sketches(&mut primary.client(), 1);
    let late = early.replica("");
    // A query must not change what is saved.
    late.ok("TDIGEST.QUANTILE {b}td 0.5");
    fill_sketches(&mut primary.client(), 2);
    early.catch_up_with(&primary);
    late.catch_up_with(&primary);
}

#[test]
fn they_come_back_from_every_kind_of_file() {
    for options in ["", "--appendonly yes", "--appendonly yes --aof-use-rdb-preamble no"] {
        let mut node = Node::start(options);
        fill_sketches(&mut node.client(), 1);
        node.ok("BGREWRITEAOF");
        for field in ["aof_rewrite_scheduled", "aof_rewrite_in_progress"] {
            node.shows(field, "0");
        }
        fill_sketches(&mut node.client(), 2);
        let state = |node: &Node| ["DEBUG DIGEST", "PEXPIRETIME {b}cms"].map(|line| node.ok(line));
        let before = state(&node);
        node.shut_down(if options.is_empty() { "SAVE" } else { "NOSAVE" });
        node.restart(&format!("{options} --bf-initial-size 5 --cf-max-expansions 1"));
        assert_eq!(state(&node), before, "{options}");
    }
}

#[test]
fn a_copy_and_a_restored_dump_equal_the_original_and_are_apart_from_it() {
    let server = Node::start("");
    let mut client = server.client();
    fill_sketches(&mut client, 1);
    let digest = |client: &mut Client, key: &str| client.call(&["DEBUG", "DIGEST-VALUE", key]);
    for key in ["{b}bf", "{b}cf", "{b}cms", "{b}top", "{b}td"] {
        client.ok(&format!("PERSIST {key}"));
        let (before, payload) = (digest(&mut client, key), client.call(&["DUMP", key]));
        client.call(&[b"RESTORE", &b"restored"[..], b"0", payload.as_bytes().unwrap(), b"REPLACE"]);
        client.ok(&format!("COPY {key} copied REPLACE"));
        fill_sketches(&mut client, key.len() as u64 + payload.as_bytes().unwrap().len() as u64);
        assert_ne!(digest(&mut client, key), before);
        assert_eq!(
            [digest(&mut client, "restored"), digest(&mut client, "copied")],
            [before.clone(), before]
        );
    }
}

#[test]
fn a_damaged_payload_is_refused_or_gives_a_value_that_works() {
    let (node, mut rng) = (Node::start(""), fastrand::Rng::with_seed(1));
    let mut client = node.client();
    fill_sketches(&mut client, 1);
    for (key, write, read) in [
        ("{b}bf", "BF.MADD k a b c", "BF.INFO k"),
        ("{b}small", "CF.INSERT k ITEMS a b c", "CF.INFO k"),
        ("{b}cms", "CMS.INCRBY k a 1", "CMS.QUERY k b"),
        ("{b}top", "TOPK.INCRBY k a 500", "TOPK.LIST k"),
        ("{b}td", "TDIGEST.ADD k 1", "TDIGEST.QUANTILE k 0.3"),
    ] {
        let payload = client.call(&["DUMP", key]);
        let (body, _seal) = payload.as_bytes().unwrap().split_last_chunk::<10>().unwrap();
        for _ in 0..100 {
            let mut body = body.to_vec();
            let at = rng.usize(..body.len()) >> rng.u32(..5);
            if rng.u8(..5) == 0 {
                body.truncate(at)
            } else {
                body[at] = rng.u8(..)
            }
            let damaged = rdb::payload::seal(body, rdb::Version::COMMON);
            let reply = client.call(&[b"RESTORE", &b"k"[..], b"0", &damaged, b"REPLACE"]);
            if reply.as_str() == Some("OK") && client.ok("TYPE k") == client.call(&["TYPE", key]) {
                client.ok(write);
                client.ok(read);
            }
        }
    }
}

#[test]
fn json_reaches_a_replica_that_is_said_to_have_the_module() {
    let primary = Node::start("--replicas-have-json yes --repl-ping-replica-period 3600");
    let mut puppet = primary.puppet(1);
    primary.ok("JSON.SET doc $ 1");
    let mut name = || puppet.read().unwrap().as_items().unwrap()[0].as_str().unwrap().to_owned();
    assert_eq!([name(), name()], ["SELECT", "JSON.SET"]);
    primary.ok("BF.ADD seen a");
    assert_eq!(puppet.read_or_closed().unwrap(), None);
}

#[test]
fn a_replica_that_is_not_larder_gets_nothing_past_the_first_such_key() {
    let primary = Node::start("--repl-ping-replica-period 3600");
    let mut puppet = primary.puppet(1);
    let resume = format!(
        "PSYNC {} {}",
        primary.field("master_replid"),
        primary.client().info("master_repl_offset") + 1
    );
    primary.ok("BF.ADD seen a");
    assert_eq!(puppet.read_or_closed().unwrap(), None);
    assert_error(
        primary.client().run(&resume),
        "ERR there are keys of JSON or probabilistic types",
    );

    // The backlog still has the command.
    primary.ok("DEL seen");
    assert!(eventually(|| {
        primary.client().run(&resume).as_str().is_some_and(|line| line.starts_with("FULLRESYNC"))
    }));
}
