//! Redis and Valkey beside tagged keys: as replicas, and reading larder's files and payloads.

use std::fs;

use resp::Value;
use testkit::{Client, Peer, ServerProcess, eventually};

fn larder(options: &[&str]) -> ServerProcess {
    ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), options).unwrap()
}

fn fill(client: &mut Client, key: &str, tag: &str) {
    let reply = client.ok(&format!("LEASE.GET {key}"));
    let token = reply.as_items().unwrap()[2].as_str().unwrap();
    client.ok(&format!("LEASE.SET {key} {token} VALUE v PX 600000 TAGS 1 {tag}"));
}

#[test]
fn a_peer_as_replica_has_the_values_and_its_dels_precede_the_answer() {
    for peer in [Peer::Redis, Peer::Valkey] {
        // The background sweep then comes too seldom to hide a missing DEL.
        let primary = larder(&["--hz", "1"]);
        let mut client = primary.client();
        fill(&mut client, "early", "t");
        let replica =
            peer.start(&["--replicaof", "127.0.0.1", &primary.port().to_string()]).unwrap();
        assert!(eventually(|| replica.is_in_step()));
        fill(&mut client, "late", "t");
        fill(&mut client, "other", "u");
        client.pipeline(["FENCE.LOCK lock me PX 600000", "RATE.TAKE rate 5 1 600000"]);
        let mut size_after = |lines: &[&str]| {
            client.pipeline(lines.iter().chain(&["WAIT 1 0"]));
            replica.client().integer("DBSIZE")
        };
        assert_eq!(size_after(&[]), 5);
        assert_eq!(size_after(&["TAG.INVAL t"]), 3);
        assert_eq!(size_after(&["MULTI", "TAG.INVAL u", "EXEC"]), 2);
    }
}

#[test]
fn a_peer_reads_files_and_payloads_with_tags() {
    let ours = larder(&["--appendonly", "yes", "--appendfsync", "always"]);
    let mut client = ours.client();
    fill(&mut client, "k", "t");
    client.pipeline(["FENCE.LOCK lock me PX 600000", "TAG.INVAL other", "SAVE"]);
    let Value::Bulk(payload) = client.ok("DUMP k") else { panic!("the key exists") };
    for (peer, appends) in
        [(Peer::Redis, "no"), (Peer::Redis, "yes"), (Peer::Valkey, "no"), (Peer::Valkey, "yes")]
    {
        let dir = tempfile::TempDir::new().unwrap();
        fs::create_dir(dir.path().join("appendonlydir")).unwrap();
        let parts =
            fs::read_dir(ours.dir().join("appendonlydir")).unwrap().map(|it| it.unwrap().path());
        for path in parts.chain([ours.dir().join("dump.rdb")]) {
            fs::copy(&path, dir.path().join(path.strip_prefix(ours.dir()).unwrap())).unwrap();
        }
        let theirs =
            peer.start(&["--dir", dir.path().to_str().unwrap(), "--appendonly", appends]).unwrap();
        let mut client = theirs.client();
        client.call(&[b"RESTORE", &b"copy"[..], b"0", &payload]);
        assert_eq!(client.integer("EXISTS k lock copy"), 3, "{peer:?}");
    }
}
