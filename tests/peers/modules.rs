//! Redis has no modules here, and is never left without such keys in silence.

use std::fs;
use std::process::{Command, Stdio};

use tempfile::TempDir;
use testkit::{Peer, ServerProcess, eventually, free_port};

fn larder(options: &[&str]) -> ServerProcess {
    ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), options).unwrap()
}

#[test]
fn a_replica_is_cut_off_with_the_reason_until_the_keys_are_gone() {
    for peer in [Peer::Redis, Peer::Valkey] {
        let primary = larder(&[]);
        let replica =
            peer.start(&["--replicaof", "127.0.0.1", &primary.port().to_string()]).unwrap();
        let mut client = primary.client();
        client.ok("SET before 1");
        assert!(eventually(
            || replica.says("EXISTS before", "1") && client.integer("WAIT 1 10") == 1
        ));

        client.pipeline(["MULTI", "BF.ADD seen a", "SET beside 1", "EXEC"]);
        assert!(eventually(|| replica.log().contains("keys of JSON or probabilistic types")));
        assert!(replica.says("INFO replication", "master_link_status:down"));
        assert_eq!((client.integer("WAIT 1 10"), replica.client().integer("DBSIZE")), (0, 1));

        client.ok("DEL seen");
        assert!(eventually(|| replica.says("INFO replication", "master_link_status:up")));
        assert_eq!(replica.client().integer("EXISTS before beside"), 2);
    }
}

#[test]
fn migrate_fails_and_keeps_the_key() {
    let (source, target) = (larder(&[]), Peer::Redis.start(&[""; 0]).unwrap());
    let mut client = source.client();
    client.ok("TOPK.RESERVE top 3");
    let reply = client.run(&format!("MIGRATE 127.0.0.1 {} top 0 5000", target.port()));
    assert!(matches!(reply, resp::Value::Error(_)) && client.integer("EXISTS top") == 1);
}

/// What Redis says as it refuses to start on the server's files.
fn refusal(server: &ServerProcess, appendonly: &str) -> String {
    let folder = TempDir::new().unwrap();
    let log = folder.path().join("log");
    let mut redis = Command::new(Peer::Redis.program().unwrap())
        .args(["--bind", "127.0.0.1", "--port", &free_port().unwrap().to_string()])
        .args(["--appendonly", appendonly, "--logfile", log.to_str().unwrap(), "--dir"])
        .arg(server.dir())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    if !eventually(|| redis.try_wait().unwrap().is_some()) {
        redis.kill().unwrap();
    }
    assert!(redis.wait().unwrap().code().is_some(), "Redis started");
    fs::read_to_string(log).unwrap()
}

#[test]
fn redis_stops_at_such_a_key_in_any_file() {
    let server =
        larder(&["--appendonly", "yes", "--appendfsync", "always", "--aof-use-rdb-preamble", "no"]);
    let mut client = server.client();
    let rewrite = |client: &mut testkit::Client| {
        client.ok("BGREWRITEAOF");
        assert!(eventually(|| client.info("aof_rewrite_scheduled")
            + client.info("aof_rewrite_in_progress")
            == 0));
    };
    client.ok("CF.ADD seen a");
    assert!(refusal(&server, "yes").contains("Unknown command 'CF.RESERVE'"));
    client.ok("SAVE");
    assert!(refusal(&server, "no").contains("larder-CF"));
    rewrite(&mut client);
    assert!(refusal(&server, "yes").contains("Unknown command 'RESTORE-MODULE'"));

    let payload = client.ok("DUMP seen");
    client.ok("DEL seen");
    rewrite(&mut client);
    client.call(&[b"RESTORE", &b"seen"[..], b"0", payload.as_bytes().unwrap()]);
    assert!(refusal(&server, "yes").contains("Unknown command 'RESTORE-MODULE'"));
}
