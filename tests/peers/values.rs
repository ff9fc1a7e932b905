//! Values of every type, small and large, pass to and from the peers: as payloads, by MIGRATE, in
//! files and as commands.

use std::fs;

use collections::Entry;
use config::Config;
use fastrand::Rng;
use rdb::{Checksum, Reader, Record, Writer, digest};
use resp::Value;
use tempfile::TempDir;
use testkit::{Client, Peer, ServerProcess};

const FAR: i64 = 4_000_000_000_000;

fn options(peer: Peer) -> [&'static str; 2] {
    ["--rdb-dialect", if matches!(peer, Peer::Valkey) { "valkey" } else { "redis" }]
}

fn larder(peer: Peer) -> ServerProcess {
    ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &options(peer)).unwrap()
}

fn run_all(client: &mut Client, lines: &[String]) {
    for (reply, line) in client.pipeline(lines).iter().zip(lines) {
        assert!(!matches!(reply, Value::Error(_)), "{line}: {reply:?}");
    }
}

/// Fills a server with what `peer` can hold.
fn fill(client: &mut Client, peer: Peer) {
    let mut rng = Rng::with_seed(1);
    let mut lines = Vec::new();
    for len in [1, 9, 120, 2500] {
        for at in 1..=len {
            let integer = rng.i64(..) >> rng.u8(..64);
            let word = match at % 3 {
                0 => integer.to_string(),
                _ => format!("word:{}", rng.u32(..)),
            };
            let score =
                [format!("{}", rng.f64()), format!("{integer}"), "3e9".into(), "-inf".into()];
            lines.extend([
                format!("APPEND string{len} {word}"),
                format!("SET integer{} {integer} PXAT {}", at % 40, FAR + at),
                format!("RPUSH list{len} {word}"),
                format!("SADD set{len} {word}"),
                format!("SADD integers{len} {}", integer >> (len % 60)),
                format!("ZADD scores{len} {} {word}", score[at as usize % 4]),
                format!("HSET hash{len} {word} {integer}"),
                format!("HSET timed{len} {word} {integer}"),
                format!("XADD stream{len} {at}-{} name{} {word}", rng.u64(..), at % 7 / 6),
            ]);
            if at % 2 == 1 {
                lines.push(format!("HPEXPIREAT timed{len} {} FIELDS 1 {word}", FAR + at / 3));
            }
        }
        lines.extend([
            format!("XGROUP CREATE stream{len} readers 0"),
            format!("XREADGROUP GROUP readers ann COUNT 4 STREAMS stream{len} >"),
            format!("XREADGROUP GROUP readers bob COUNT 200 STREAMS stream{len} >"),
            format!("XTRIM stream{len} MINID 3"),
            format!("PEXPIREAT hash{len} {FAR}"),
        ]);
    }
    // Around each size at which a listpack's item changes its form.
    for len in [63, 64, 125, 126, 4095, 4096, 8188, 8189, 16_377, 16_378, 16_379, 2_097_146] {
        lines.push(format!("RPUSH long {}", "x".repeat(len)));
        lines.push(format!("XADD wide {len}-0 text {}", "y".repeat(len)));
    }
    let fixed = [
        "SETRANGE huge 5000000 end",
        "PFADD visitors a b c",
        "XGROUP CREATE empty idle $ MKSTREAM",
        "XGROUP CREATECONSUMER empty idle ann",
        "XGROUP CREATE wide readers 0",
        "XREADGROUP GROUP readers ann COUNT 3 STREAMS wide >",
        "XDEL wide 64-0",
    ];
    lines.extend(fixed.map(String::from));
    if matches!(peer, Peer::Redis) {
        let newer = [
            "XADD jobs 1-1 a b",
            "XCFGSET jobs IDMP-DURATION 9000 IDMP-MAXSIZE 9",
            "XADD jobs IDMP producer first * a b",
            "XGROUP CREATE jobs workers 0",
            "XREADGROUP GROUP workers ann STREAMS jobs >",
            "XNACK jobs workers FATAL IDS 1 1-1",
        ];
        lines.extend(newer.map(String::from));
    }
    run_all(client, &lines);
}

fn sorted(reply: Value) -> Vec<Value> {
    let mut items = reply.as_items().expect("an array").to_vec();
    items.sort();
    items
}

fn keys(client: &mut Client) -> Vec<String> {
    sorted(client.run("KEYS *")).iter().map(|key| key.as_str().unwrap().to_owned()).collect()
}

/// Drops the fields of XINFO whose names start with any of `prefixes`.
fn without(value: &Value, prefixes: &[&str]) -> Value {
    let Some(items) = value.as_items() else { return value.clone() };
    let is_named =
        |item: &Value| item.as_str().is_some_and(|it| prefixes.iter().any(|p| it.starts_with(p)));
    let is_dropped = |at: usize| is_named(&items[at]) || (at > 0 && is_named(&items[at - 1]));
    let kept = (0..items.len()).filter(|&at| !is_dropped(at));
    Value::Array(kept.map(|at| without(&items[at], prefixes)).collect())
}

fn describe(client: &mut Client, key: &str, ignored: &[&str]) -> Vec<Value> {
    let kind = client.run(&format!("TYPE {key}"));
    let mut parts = match kind.as_str().unwrap() {
        "string" => vec![client.run(&format!("GET {key}"))],
        "list" => vec![client.run(&format!("LRANGE {key} 0 -1"))],
        "zset" => vec![client.run(&format!("ZRANGE {key} 0 -1 WITHSCORES"))],
        "set" => {
            let members = sorted(client.run(&format!("SMEMBERS {key}")));
            let words = Vec::from_iter(members.iter().map(|it| it.as_str().unwrap())).join(" ");
            vec![client.run(&format!("SMISMEMBER {key} {words}")), Value::Array(members)]
        }
        "hash" => {
            let names = sorted(client.run(&format!("HKEYS {key}")));
            let words = Vec::from_iter(names.iter().map(|it| it.as_str().unwrap())).join(" ");
            let deadlines =
                client.run(&format!("HPEXPIRETIME {key} FIELDS {} {words}", names.len()));
            vec![client.run(&format!("HMGET {key} {words}")), deadlines, Value::Array(names)]
        }
        "stream" => vec![
            without(&client.run(&format!("XINFO STREAM {key} FULL COUNT 0")), ignored),
            client.run(&format!("XREVRANGE {key} + -")),
        ],
        other => panic!("{key} is of type {other}"),
    };
    parts.push(kind);
    parts
}

#[track_caller]
fn assert_same(from: &mut Client, to: &mut Client, ignored: &[&str]) {
    assert_eq!(keys(from), keys(to));
    for key in keys(from) {
        let [left, right] = [&mut *from, &mut *to].map(|it| describe(it, &key, ignored));
        assert!(left == right, "{key} differs:\n{:.3000}\n{:.3000}", show(&left), show(&right));
        let [left, right] =
            [&mut *from, &mut *to].map(|it| it.integer(&format!("PEXPIRETIME {key}")));
        // MIGRATE sends the time that is left.
        assert!(left.abs_diff(right) < 600_000, "{key} expires at {left} and at {right}");
    }
}

fn show(values: &[Value]) -> String {
    let one = |value: &Value| match (value.as_items(), value.as_bytes()) {
        (Some(items), _) => show(items),
        (_, Some(bytes)) => format!("{:.40}", bytes.escape_ascii().to_string()),
        _ => format!("{value:?}"),
    };
    format!("[{}]", Vec::from_iter(values.iter().map(one)).join(" "))
}

/// Fields of XINFO that differ between larder and the peer whatever the data.
fn own_fields(peer: Peer) -> &'static [&'static str] {
    match peer {
        Peer::Redis => &["radix-tree-"],
        Peer::Valkey => &["radix-tree-", "idmp-", "pids-", "iids-", "nacked-"],
    }
}

fn migrate(from: &mut Client, to: &ServerProcess) {
    let keys = keys(from).join(" ");
    from.ok(&format!("MIGRATE 127.0.0.1 {} \"\" 0 60000 COPY REPLACE KEYS {keys}", to.port()));
}

#[test]
fn payloads_pass_both_ways() {
    const LIBRARY: &str = "#!lua name=lib\nredis.register_function('f', function() return 7 end)";
    for peer in [Peer::Redis, Peer::Valkey] {
        let servers = [larder(peer), peer.start(&["--sanitize-dump-payload", "yes"]).unwrap()];
        for [from, to] in [[&servers[0], &servers[1]], [&servers[1], &servers[0]]] {
            let (mut source, mut target) = (from.client(), to.client());
            for client in [&mut source, &mut target] {
                run_all(client, &["FLUSHALL".into(), "FUNCTION FLUSH".into()]);
            }
            fill(&mut source, peer);
            migrate(&mut source, to);
            assert_same(&mut source, &mut target, own_fields(peer));

            source.call(&["FUNCTION", "LOAD", LIBRARY]);
            let libraries = source.run("FUNCTION DUMP");
            target.call(&[b"FUNCTION", &b"RESTORE"[..], libraries.as_bytes().unwrap()]);
            assert_eq!(target.integer("FCALL f 0"), 7);
        }
    }
}

#[test]
fn valkey_takes_a_stream_without_the_state_that_it_lacks() {
    let (ours, valkey) = (larder(Peer::Valkey), Peer::Valkey.start(&[] as &[&str]).unwrap());
    fill(&mut ours.client(), Peer::Redis);
    migrate(&mut ours.client(), &valkey);
    let claimed = valkey.client().run("XCLAIM jobs workers bob 3600000 1-1 JUSTID");
    assert_eq!(claimed, Value::Array(vec![Value::Bulk(b"1-1".to_vec())]));
}

/// A filled peer, and the entries in its file.
fn saved_by(peer: Peer) -> (ServerProcess, Config, Vec<Entry>) {
    let server = peer.start(&["--enable-debug-command", "yes"]).unwrap();
    fill(&mut server.client(), peer);
    server.client().ok("SAVE");
    let config = Config::load(&options(peer).map(Into::into)).unwrap();
    let bytes = fs::read(server.dir().join("dump.rdb")).unwrap();
    let (mut reader, mut entries) = (Reader::new(&bytes[..], true).unwrap(), Vec::new());
    while let Some(batch) = reader.next_batch().unwrap() {
        for record in batch.records(&config) {
            if let Record::Key { entry, .. } = record.unwrap() {
                entries.push(entry);
            }
        }
    }
    (server, config, entries)
}

#[test]
fn a_peer_loads_its_own_file_after_it_was_read_and_written_again() {
    for peer in [Peer::Redis, Peer::Valkey] {
        let (original, config, entries) = saved_by(peer);
        let (mut writer, mut body) = (Writer::new(&config), Vec::new());
        entries.iter().for_each(|entry| writer.entry(&mut body, 0, entry, None));
        let (version, mut checksum) = (writer.version(), Checksum::default());
        checksum.update(&body);
        let file = [&version.header(), &body[..], &rdb::footer(version, Some(&checksum))].concat();
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("dump.rdb"), file).unwrap();

        let dir = dir.path().to_str().unwrap();
        let copy = peer.start(&["--dir", dir, "--sanitize-dump-payload", "yes"]).unwrap();
        assert_same(&mut original.client(), &mut copy.client(), &["radix-tree-nodes"]);
    }
}

#[test]
fn commands_rebuild_each_value() {
    for peer in [Peer::Redis, Peer::Valkey] {
        let (original, _, entries) = saved_by(peer);
        let mut commands = Vec::new();
        for entry in &entries {
            rdb::write_commands(&mut commands, entry, &mut |_| Ok(())).unwrap();
        }
        resp::write_request(&mut commands, &["ECHO", "done"]);
        for copy in [peer.start(&[] as &[&str]).unwrap(), larder(peer)] {
            let mut client = copy.client();
            client.send_raw(&commands).unwrap();
            let replies = std::iter::repeat_with(|| client.read().unwrap());
            for reply in replies.take_while(|reply| reply.as_str() != Some("done")) {
                assert!(!matches!(reply, Value::Error(_)), "{}", show(&[reply]));
            }
            // No command sets a consumer's times.
            let ignored = [own_fields(peer), &["seen-time", "active-time"]].concat();
            assert_same(&mut original.client(), &mut client, &ignored);
        }
    }
}

#[test]
fn digests_equal_those_of_redis() {
    let hex = |digest: [u8; 20]| String::from_iter(digest.map(|byte| format!("{byte:02x}")));
    let (redis, _, entries) = saved_by(Peer::Redis);
    let (mut client, mut all) = (redis.client(), digest::Dataset::default());
    client.ok("SELECT 3");
    client.ok("SET other value");
    client.ok("SELECT 0");
    all.add(3, &Entry::string(b"other", b"value", None));
    for entry in &entries {
        let theirs = client.call(&[b"DEBUG", &b"DIGEST-VALUE"[..], entry.key()]);
        let theirs = theirs.as_items().unwrap()[0].as_str().unwrap();
        assert_eq!(hex(digest::value(entry)), theirs, "{}", entry.key().escape_ascii());
        all.add(0, entry);
    }
    assert_eq!(hex(all.finish()), client.run("DEBUG DIGEST").as_str().unwrap());
}
