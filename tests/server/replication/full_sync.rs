//! Full syncs that are slow, shared or broken.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use resp::Value;
use testkit::{PATIENCE, eventually};

use super::Node;

/// Plays a primary up to its FULLRESYNC.
fn grant_full_sync(listener: &TcpListener) -> TcpStream {
    let (mut socket, _) = listener.accept().unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    for line in BufReader::new(socket.try_clone().unwrap()).lines() {
        match line.unwrap().as_str() {
            "REPLCONF" => socket.write_all(b"+OK\r\n").unwrap(),
            "PSYNC" => break,
            _ => {}
        }
    }
    write!(socket, "\n+FULLRESYNC {} 1000\r\n\n", "a".repeat(40)).unwrap();
    socket
}

/// A replica that holds the key `old`, the played primary that it dials, and a snapshot without it.
fn stage(options: &str) -> (Node, TcpListener, Vec<u8>) {
    let replica = Node::start(options);
    replica.fill("new", 50, 100);
    replica.ok("SAVE");
    let snapshot = fs::read(replica.dir.path().join("dump.rdb")).unwrap();
    replica.client().pipeline(["FLUSHALL", "SET old 1"]);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    replica.follow(listener.local_addr().unwrap().port());
    (replica, listener, snapshot)
}

#[test]
fn a_bad_snapshot_leaves_the_old_data_and_says_why() {
    for is_short_of_memory in [false, true] {
        let (replica, listener, snapshot) = stage("");
        let mut socket = grant_full_sync(&listener);
        if is_short_of_memory {
            replica.ok("CONFIG SET replica-ignore-maxmemory no maxmemory 1");
        }
        let length = format!("${}\r\n", snapshot.len()).into_bytes();
        socket.write_all(&[&length, &snapshot[..snapshot.len() / 2]].concat()).unwrap();
        replica.shows("master_sync_total_bytes", &snapshot.len().to_string());
        assert_eq!(replica.get("old").as_deref(), Some("1"));
        drop(socket);
        replica.shows("master_link_error", "before the sync was over");

        let mut flipped = snapshot.clone();
        flipped[snapshot.len() - 20] ^= 1;
        let mut socket = grant_full_sync(&listener);
        socket.write_all(&[length, flipped].concat()).unwrap();
        replica.shows("master_link_error", "checksum");
        assert_eq!(replica.ok("DBSIZE"), Value::Integer(1));

        let (mut socket, mark) = (grant_full_sync(&listener), "m".repeat(40));
        let stream = "*2\r\n$3\r\nDEL\r\n$4\r\nnew0\r\n";
        let parts = [
            format!("$EOF:{mark}\r\n").into_bytes(),
            snapshot,
            format!("{mark}{stream}").into_bytes(),
        ];
        socket.write_all(&parts.concat()).unwrap();
        replica.shows("master_repl_offset", &(1000 + stream.len()).to_string());
        assert_eq!((replica.get("old"), replica.ok("DBSIZE")), (None, Value::Integer(49)));
    }
}

#[test]
fn only_whole_transactions_that_it_knows_are_applied() {
    let (replica, listener, snapshot) = stage("--repl-diskless-load flushdb");
    let mut socket = grant_full_sync(&listener);
    let mut bytes = [format!("${}\r\n", snapshot.len()).into_bytes(), snapshot].concat();
    for request in [&["MULTI"][..], &["DEL", "new0"], &["MODULE.SET", "new1"], &["EXEC"]] {
        resp::write_request(&mut bytes, request);
    }
    socket.write_all(&bytes).unwrap();
    replica.shows("master_link_error", "larder has no command 'MODULE.SET'");
    assert_eq!(
        (replica.field("master_repl_offset").as_str(), replica.ok("DBSIZE")),
        ("1000", Value::Integer(50))
    );
}

#[test]
fn the_aof_holds_the_old_data_or_the_new_and_never_both() {
    let primary = Node::start("");
    primary.fill("new", 20, 10);
    for finishes_rewrite in [false, true] {
        let mut replica = Node::start("--appendonly yes");
        replica.ok("SET old 1");
        let old = replica.ok("DEBUG DIGEST");
        if !finishes_rewrite {
            replica.ok("CONFIG SET rdb-key-save-delay 100000000");
        }
        replica.follow(primary.port);
        replica.catch_up_with(&primary);
        let mut client = primary.client();
        client.pipeline(["SELECT 1", "INCR n"]);
        replica.catch_up_with(&primary);
        if finishes_rewrite {
            client.pipeline(["INCR n", "WAITAOF 0 1 0"]);
        }
        replica.restart("--appendonly yes");
        assert_eq!(
            replica.ok("DEBUG DIGEST"),
            if finishes_rewrite { primary.ok("DEBUG DIGEST") } else { old }
        );
    }
}

#[test]
fn replicas_share_a_snapshot_and_the_writes_behind_it_spill_to_disk() {
    let primary =
        Node::start("--repl-backlog-size 16kb --client-output-buffer-limit replica 128kb 0 0");
    primary.fill("old", 20, 10);
    // A save in the way keeps the first replica waiting, until the second has come.
    primary.client().pipeline(["CONFIG SET rdb-key-save-delay 100000000", "BGSAVE"]);
    let replicas =
        [(); 2].map(|()| Node::start(&format!("--key-load-delay 50000 {}", primary.as_option())));
    primary.shows("slave1", "wait_bgsave");
    primary.client().pipeline(["CONFIG SET rdb-key-save-delay 50000", "BGSAVE CANCEL"]);
    replicas.iter().for_each(|replica| replica.shows("master_sync_in_progress", "1"));
    assert!(eventually(|| {
        primary.fill("new", 100, 10_000);
        primary.field("repl_spilled_bytes") != "0"
    }));
    replicas.iter().for_each(|replica| replica.catch_up_with(&primary));
    assert_eq!(primary.syncs(), [2, 0]);
    assert!(eventually(|| primary.field("repl_spilled_bytes") == "0"));
}

#[test]
fn a_replica_that_reads_nothing_costs_disk_and_then_gets_every_write() {
    let primary = Node::start("--client-output-buffer-limit replica 1mb 0 0");
    let mut puppet = primary.puppet(1);
    primary.fill("key", 400, 100_000);
    let in_memory = || primary.client().info("mem_not_counted_for_evict");
    assert!(eventually(|| in_memory() < 2 << 20));
    assert!(primary.client().info("repl_spilled_bytes") > 10 << 20);
    let requests = std::iter::repeat_with(|| puppet.read().unwrap());
    let keys = requests.filter_map(|request| match request {
        Value::Array(words) if words.len() == 3 => Some(words[1].as_str()?.to_owned()),
        _ => None,
    });
    assert!(keys.take(400).eq((0..400).map(|key| format!("key{key}"))));
}

#[test]
fn a_huge_transaction_and_a_huge_value_arrive_whole() {
    let primary = Node::start("");
    let replica = primary.replica("");
    primary.ok(
        r#"EVAL "for i = 1, 40000 do redis.call('RPUSH', 'list', string.rep('x', 50) .. i) end" 0"#,
    );
    primary.fill("huge", 1, 3 << 20);
    replica.catch_up_with(&primary);
    assert_eq!(primary.syncs(), [1, 0]);
}
