//! Redis and Valkey as larder's primary and as its replica, under writes of every type.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use fastrand::Rng;
use resp::Value;
use testkit::{Peer, ServerProcess, eventually};

use crate::replay::{HASH_AND_SET_WRITES, LIST_WRITES, STREAM_WRITES, expand};

/// In the notation of [`expand`].
const WRITES: &[&str] = &[
    "SET a|b|c # KEEPTTL|PX,9|EX,900|NX|GET",
    "APPEND|INCRBY|INCRBYFLOAT|GETSET|SETNX a|b|c #",
    "SETRANGE|SETBIT d # 1",
    "GETEX a|b|c PERSIST|PX,9|EX,900",
    "PEXPIRE a|b|set|one|z|hash #|900000",
    "RENAME|COPY a|b b|c",
    "MOVE a|z 0|1",
    "SELECT 0|0|1",
    "DEL|UNLINK|GETDEL a|b|c",
    "ZADD|ZINCRBY z # p|q|r|s|t",
    "ZPOPMIN|ZPOPMAX z",
    "ZUNIONSTORE y 2 z set",
    "GEOADD places # # p|q|r",
    "PFADD visitors # !",
    "XADD timed MAXLEN ~ 20 * a #",
    "PUBLISH news #",
    "EVAL redis.call('SADD',KEYS[1],math.random(99));redis.call('SPOP',KEYS[1]);return(redis.call('SET','now',redis.call('TIME')[2])) 1 set",
    "SET key:many:! # EX 900",
];

const OPTIONS: [&str; 8] = [
    "--enable-debug-command",
    "yes",
    "--repl-diskless-sync-delay",
    "0",
    "--repl-backlog-size",
    "64mb",
    "--repl-ping-replica-period",
    "3600",
];

fn larder() -> ServerProcess {
    ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &OPTIONS).unwrap()
}

/// Writes at random until told to stop, and counts its rounds.
fn write(primary: &ServerProcess, seed: u64, rounds: &AtomicU64, stops: &AtomicBool) {
    let (mut client, mut rng) = (primary.client(), Rng::with_seed(seed));
    let mut last_id = seed << 32;
    let patterns = [WRITES, WRITES, LIST_WRITES, STREAM_WRITES, HASH_AND_SET_WRITES].concat();
    // Redis logs some uses of these options wrongly, so that even its own replicas come to differ.
    let is_larder = field(primary, "server_name") == "larder";
    let avoided: &[&str] = if is_larder { &[] } else { &["DELREF", "ACKED"] };
    while !stops.load(SeqCst) {
        let mut lines = Vec::from_iter((0..20).map(|_| {
            let line = expand(patterns[rng.usize(..patterns.len())], &mut rng, &mut last_id);
            let line = avoided.iter().fold(line, |line, word| line.replace(word, "KEEPREF"));
            line.replace("many:!", &rng.u16(..5000).to_string())
        }));
        // Only inside a transaction can a blocking command not block.
        let blocks = |line: &String| line.starts_with('B');
        let inside = Vec::from_iter(lines.extract_if(.., |line| blocks(line) || rng.u8(..8) == 0));
        for line in lines.into_iter().chain(["MULTI".into()]).chain(inside).chain(["EXEC".into()]) {
            client.call(&Vec::from_iter(line.split(' ')));
        }
        rounds.fetch_add(1, SeqCst);
    }
}

/// Runs each step while `primary` takes writes, with some rounds of them before and after it.
fn under_writes(primary: &ServerProcess, seed: u64, steps: &[&dyn Fn()]) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let (rounds, stops) = (AtomicU64::new(0), AtomicBool::new(false));
    let let_some_pass = || {
        let from = rounds.load(SeqCst);
        assert!(eventually(|| rounds.load(SeqCst) > from + 40));
    };
    thread::scope(|scope| {
        let _stop = Stop(&stops);
        scope.spawn(|| write(primary, seed, &rounds, &stops));
        let_some_pass();
        for step in steps {
            step();
            let_some_pass();
        }
    });
}

fn field(server: &ServerProcess, name: &str) -> String {
    server.client().info_text(name).unwrap_or_default()
}

fn follow(replica: &ServerProcess, primary: &ServerProcess) {
    replica.client().ok(&format!("REPLICAOF 127.0.0.1 {}", primary.port()));
    assert!(eventually(|| field(replica, "master_link_status") == "up"), "{}", replica.log());
}

fn cut_link(primary: &ServerProcess) {
    let before = primary.client().info("sync_partial_ok");
    assert_eq!(primary.client().integer("CLIENT KILL TYPE replica"), 1);
    assert!(eventually(|| primary.client().info("sync_partial_ok") > before));
}

/// Every key with its value and deadlines, in forms that all three servers share.
fn contents(server: &ServerProcess) -> Vec<(String, Vec<Value>)> {
    let (mut client, mut all) = (server.client(), Vec::new());
    for database in 0..2 {
        client.ok(&format!("SELECT {database}"));
        let Value::Array(keys) = client.ok("KEYS *") else { panic!("KEYS gives an array") };
        for key in keys.iter().filter_map(Value::as_str) {
            let probes: &[&str] = match client.ok(&format!("TYPE {key}")).as_str() {
                Some("string") if key == "visitors" => &["PFCOUNT $"],
                Some("string") => &["GET $"],
                Some("list") => &["LRANGE $ 0 -1"],
                Some("set") => &["SORT_RO $ ALPHA"],
                Some("zset") => &["ZRANGE $ 0 -1 WITHSCORES"],
                Some("hash") => &["HMGET $ a b c", "HPEXPIRETIME $ FIELDS 3 a b c"],
                _ => &["XRANGE $ - +", "XPENDING $ g", "XPENDING $ h"],
            };
            let lines =
                probes.iter().chain(&["PEXPIRETIME $"]).map(|probe| probe.replace('$', key));
            all.push((format!("{database} {key}"), client.pipeline(lines)));
        }
    }
    all.sort_by(|one, other| one.0.cmp(&other.0));
    all
}

#[track_caller]
fn assert_same(primary: &ServerProcess, replica: &ServerProcess) {
    let mut difference = None;
    // The short deadlines have yet to pass, and the last writes to arrive.
    let is_same = eventually(|| {
        if field(primary, "master_repl_offset") != field(replica, "master_repl_offset") {
            return false;
        }
        let (theirs, ours) = (contents(primary), contents(replica));
        difference = theirs
            .iter()
            .zip(&ours)
            .find(|(one, other)| one != other)
            .map(|pair| format!("{pair:?}"));
        theirs == ours && theirs.len() > 20
    });
    assert!(is_same, "{difference:?}\n{}", replica.log());
    // Redis cannot recognise the retry of an IDMPAUTO that larder first saw, and refuses its old ID.
    let retries = replica.log().matches("'The ID specified in XADD is equal or smaller").count();
    assert_eq!(
        replica.client().info("unexpected_error_replies"),
        retries as u64,
        "{}",
        replica.log()
    );
}

fn syncs(server: &ServerProcess) -> [u64; 2] {
    ["sync_full", "sync_partial_ok"].map(|name| server.client().info(name))
}

fn larder_follows(peer: Peer, diskless: &str) -> (ServerProcess, ServerProcess) {
    let (primary, replica) = (peer.start(&OPTIONS).unwrap(), larder());
    primary.client().ok(&format!("CONFIG SET repl-diskless-sync {diskless}"));
    under_writes(&primary, 1, &[&|| follow(&replica, &primary), &|| cut_link(&primary)]);
    assert_same(&primary, &replica);
    assert_eq!(syncs(&primary), [1, 1]);
    (primary, replica)
}

#[test]
fn larder_takes_over_from_redis_and_hands_back() {
    let (redis, larder) = larder_follows(Peer::Redis, "yes");
    redis.client().ok("FAILOVER");
    assert!(eventually(|| field(&redis, "master_link_status") == "up"), "{}", redis.log());
    under_writes(&larder, 2, &[&|| cut_link(&larder)]);
    assert_same(&larder, &redis);
    assert_eq!(syncs(&larder), [0, 2]);

    larder.client().ok("FAILOVER");
    assert!(eventually(|| field(&larder, "master_link_status") == "up"), "{}", larder.log());
    under_writes(&redis, 3, &[]);
    assert_same(&redis, &larder);
    assert_eq!(syncs(&redis), [1, 2]);
}

#[test]
fn larder_follows_valkey() {
    larder_follows(Peer::Valkey, "no");
}

#[test]
fn redis_follows_larder_through_a_larder_replica() {
    let (primary, middle, redis) = (larder(), larder(), Peer::Redis.start(&OPTIONS).unwrap());
    let steps: [&dyn Fn(); 4] = [
        &|| follow(&middle, &primary),
        &|| follow(&redis, &middle),
        &|| cut_link(&middle),
        &|| cut_link(&primary),
    ];
    under_writes(&primary, 4, &steps);
    assert_same(&primary, &middle);
    assert_same(&primary, &redis);
    assert_eq!([syncs(&primary), syncs(&middle)], [[1, 1]; 2]);
}

#[test]
fn valkey_follows_larder_and_acknowledges() {
    let (primary, valkey) = (larder(), Peer::Valkey.start(&OPTIONS).unwrap());
    let mut client = primary.client();
    client.pipeline((0..30).map(|key| format!("ZADD z{key} {key} member")));
    follow(&valkey, &primary);
    client.pipeline([
        "CONFIG SET min-replicas-to-ack 1",
        "SET a 1 EX 900",
        "HSET h a 1",
        "HEXPIRE h 900 FIELDS 1 a",
    ]);
    assert_eq!(contents(&primary), contents(&valkey));
}

#[test]
fn redis_cli_downloads_a_snapshot() {
    let server = larder();
    server.client().pipeline((0..100).map(|key| format!("SET key{key} value")));
    let dir = tempfile::tempdir().unwrap();
    let mut cli = Command::new(Peer::Redis.program().unwrap().with_file_name("redis-cli"));
    cli.args(["-h", "127.0.0.1", "-p", &server.port().to_string(), "--rdb"])
        .arg(dir.path().join("dump.rdb"));
    assert!(cli.output().unwrap().status.success());
    let redis = Peer::Redis.start(&["--dir", dir.path().to_str().unwrap()]).unwrap();
    assert!(eventually(|| redis.client().run("DBSIZE") == Value::Integer(100)));
}
