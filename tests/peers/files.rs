//! RDB and AOF files, passed to and from real Redis and Valkey.

use std::path::Path;

use tempfile::TempDir;
use testkit::{Client, Peer, ServerProcess, eventually};

/// Nothing stands for larder.
type Server = Option<Peer>;

fn start(server: Server, dir: &Path, options: &str) -> (ServerProcess, Client) {
    let options = format!("--dir {} --enable-debug-command yes {options}", dir.display());
    let mut options = Vec::from_iter(options.split_whitespace());
    if server.is_none() {
        options.extend(["--io-threads", "2"]);
    }
    let process = match server {
        Some(peer) => peer.start(&options),
        None => ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &options),
    };
    let process = process.unwrap();
    let client = process.client();
    (process, client)
}

/// Every type, in its small and its large form, and commands whose effects differ from themselves.
fn write_everything(client: &mut Client, round: u32) {
    let mut lines = vec![format!("SELECT {round}")];
    for size in [3, 1500] {
        let key = |kind: &str| format!("{kind}:{size}");
        for number in 0..size {
            let long = "text ".repeat(number % 30);
            lines.extend([
                format!("APPEND {} {number}", key("string")),
                format!("RPUSH {} {number} \"{long}\"", key("list")),
                format!("SADD {} {number}", key("integers")),
                format!("SADD {} m{number}", key("set")),
                format!("HSET {} f{number} \"{long}\"", key("hash")),
                format!("ZADD {} {number}.5 m{number}", key("zset")),
                format!("XADD {} * f {number}", key("stream")),
                format!("PFADD {} {number}", key("hll")),
            ]);
        }
        lines.extend([
            format!("SETBIT {} {} 1", key("bits"), size * 1000),
            format!("XGROUP CREATE {} group 0", key("stream")),
            format!("XREADGROUP GROUP group reader COUNT 2 STREAMS {} >", key("stream")),
            format!("EXPIRE {} 100000", key("list")),
            format!("SPOP {}", key("set")),
            format!("HINCRBYFLOAT {} float 0.1", key("hash")),
            format!(
                "EVAL \"redis.call('lpop', KEYS[1]) redis.call('incr', 'n')\" 1 {}",
                key("list")
            ),
        ]);
    }
    lines.push(format!("FUNCTION LOAD \"#!lua name=l{round}\\nredis.register_function('f{round}', function() return 7 end)\""));
    lines.chunks(500).for_each(|lines| _ = client.pipeline(lines));
    assert_eq!(client.integer("DBSIZE"), 19);
}

/// All that a file must carry.
fn contents(client: &mut Client) -> Vec<resp::Value> {
    let lines = [
        "DEBUG DIGEST",
        "FCALL f0 0",
        "SELECT 0",
        "PEXPIRETIME list:3",
        "XPENDING stream:1500 group",
    ];
    let more = [
        "HPEXPIRETIME timed:3 FIELDS 2 f1 f2",
        "HPEXPIRETIME timed:1500 FIELDS 2 f1 f2",
        "HLEN timed:1500",
    ];
    lines.iter().chain(&more).map(|line| client.ok(line)).collect()
}

fn wait_for_rewrite(client: &mut Client) {
    assert!(eventually(|| client.info("aof_rewrite_in_progress")
        + client.info("aof_rewrite_scheduled")
        == 0));
}

#[test]
fn an_rdb_passes_from_each_peer_through_larder_and_back() {
    for (peer, dialect) in [(Peer::Redis, "redis"), (Peer::Valkey, "valkey")] {
        let dir = TempDir::new().unwrap();
        let (process, mut client) = start(Some(peer), dir.path(), "");
        write_everything(&mut client, 0);
        for size in [3, 1500] {
            client.ok(&format!("COPY hash:{size} timed:{size}"));
            client.ok(&format!("HEXPIRE timed:{size} 100000 FIELDS 1 f1"));
        }
        client.ok("SAVE");
        let expected = contents(&mut client);
        drop(process);

        let (process, mut client) = start(None, dir.path(), &format!("--rdb-dialect {dialect}"));
        // The peers' digests differ from each other where fields have deadlines.
        assert_eq!(contents(&mut client)[1..], expected[1..]);
        std::fs::remove_file(dir.path().join("dump.rdb")).unwrap();
        client.ok("SAVE");
        drop(process);
        assert_eq!(contents(&mut start(Some(peer), dir.path(), "").1), expected);
    }
}

#[test]
fn one_rdb_of_larders_loads_in_both_peers() {
    let dir = TempDir::new().unwrap();
    let (_process, mut client) = start(None, dir.path(), "");
    (0..2).for_each(|round| write_everything(&mut client, round));
    client.ok("SAVE");
    for peer in [Peer::Redis, Peer::Valkey] {
        assert_eq!(contents(&mut start(Some(peer), dir.path(), "").1), contents(&mut client));
    }
}

#[test]
fn an_aof_passes_both_ways_with_and_without_a_preamble() {
    let pairs = [Peer::Redis, Peer::Valkey]
        .into_iter()
        .flat_map(|peer| [(Some(peer), None), (None, Some(peer))]);
    for (writer, reader) in pairs {
        for preamble in ["yes", "no"] {
            let (dir, options) = (
                TempDir::new().unwrap(),
                format!("--appendonly yes --aof-use-rdb-preamble {preamble}"),
            );
            let (process, mut client) = start(writer, dir.path(), &options);
            write_everything(&mut client, 1);
            client.ok("BGREWRITEAOF");
            wait_for_rewrite(&mut client);
            write_everything(&mut client, 0);
            let expected = contents(&mut client);
            drop(process);
            let (_process, mut client) = start(reader, dir.path(), &options);
            assert_eq!(
                contents(&mut client),
                expected,
                "from {writer:?} to {reader:?}, preamble {preamble}"
            );
        }
    }
}
