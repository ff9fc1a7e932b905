//! The change log brings Redis, and a second larder keyspace, to the state that wrote it.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use commands::Args;
use config::Config;
use fastrand::Rng;
use keyspace::{Clock, Db, Keyspace};
use resp::{Reply, Value};
use testkit::Peer;

/// `#` is a small number, `@` a recent stream ID, and `!` a new one. `a|b` is either word, and
/// `a,b` is both.
pub const LIST_WRITES: &[&str] = &[
    "LPUSH|RPUSH one|two # # #",
    "RPUSH one|two # # #",
    "BLPOP|BRPOP one two 0",
    "LMPOP|BLMPOP,0 2 two one LEFT|RIGHT COUNT #",
    "BLMOVE one|two one|two LEFT|RIGHT LEFT|RIGHT 0",
    "BRPOPLPUSH one|two one|two 0",
];
pub const STREAM_WRITES: &[&str] = &[
    "XADD s ! a #",
    "XADD s ! a #",
    "XADD s ! b #",
    "XADD s KEEPREF|DELREF|ACKED MAXLEN,~,15|MINID,~,@ ! a #",
    "XTRIM s MAXLEN,~,#|MINID,~,@ LIMIT # KEEPREF|DELREF|ACKED",
    "XDEL s @",
    "XACKDEL s g|h KEEPREF|DELREF|ACKED IDS 2 @ @",
    "XDELEX s KEEPREF|DELREF|ACKED IDS 1 @",
    "XGROUP CREATE s g|h 0|$|@",
    "XREADGROUP GROUP g|h ann|bob COUNT # STREAMS s >|>|0",
    "XREADGROUP GROUP g|h ann|bob NOACK|CLAIM,# COUNT # STREAMS s >",
    "XCLAIM s g|h ann|bob # @ @ JUSTID|FORCE|IDLE,#|LASTID,@",
    "XAUTOCLAIM s g|h ann|bob # @ COUNT #",
    "XNACK s g|h SILENT|FAIL|FATAL IDS 2 @ @",
    "XADD retried IDMP,p,#|IDMPAUTO,q * a #",
];
pub const HASH_AND_SET_WRITES: &[&str] = &[
    "HSET|HSETNX|HINCRBY|HINCRBYFLOAT hash a|b|c #",
    "HSETEX hash FNX|FXX|KEEPTTL|PX,#|EX,900 FIELDS 2 a|b # b|c #",
    "HPEXPIRE hash #|900000|#,GT|#,NX FIELDS 2 a|b b|c",
    "HGETEX hash PERSIST|PX,#|EX,900 FIELDS 1 a|b|c",
    "HPERSIST|HPERSIST|HGETDEL hash FIELDS 1 a|b|c",
    "HGET hash a",
    "SADD set # # #",
    "SPOP set|set,#",
    "SORT set DESC LIMIT 0 # STORE sorted",
];
const PROBES: &[&str] = &[
    "HMGET hash a b c",
    "HPEXPIRETIME hash FIELDS 3 a b c",
    "SORT set",
    "LRANGE sorted 0 -1",
    "LRANGE one 0 -1",
    "LRANGE two 0 -1",
    "XINFO STREAM s FULL COUNT 0",
    "XINFO STREAM retried FULL COUNT 0",
];
/// These are a server's own affair, and differ between Redis and its replicas too.
const LOCAL_FIELDS: [&str; 4] = ["radix-tree-keys", "radix-tree-nodes", "seen-time", "active-time"];

fn new_db(clock: Clock, messages_per_block: usize) -> Box<Db> {
    let config = Config { stream_node_max_entries: messages_per_block, ..Config::default() };
    Db::new(Keyspace::new(Arc::new(config), clock))
}

/// The reply, unless the command was refused or would block.
fn run(db: &mut Db, args: &[&[u8]]) -> Option<Value> {
    let id = spec::resolve(args).ok()?;
    let binding = commands::bindings().find(|binding| binding.id == id)?;
    let mut reply = Reply::default();
    db.wait_to_roam();
    db.refresh();
    db.begin_command(true);
    let args_read = Args::new(args, 1 + usize::from(id.parent().is_some()));
    let outcome = (binding.handler)(db, args_read, &mut reply);
    db.end_command(args);
    db.unlock();
    outcome.ok().map(|_| Value::decode(&reply.output.to_vec()).unwrap().0)
}

fn run_line(db: &mut Db, line: &str) -> Option<Value> {
    run(db, &line.split(' ').map(str::as_bytes).collect::<Vec<_>>())
}

pub fn expand(pattern: &str, rng: &mut Rng, last_id: &mut u64) -> String {
    let mut words = Vec::new();
    for choices in pattern.split(' ') {
        let chosen = rng.choice(choices.split('|').collect::<Vec<_>>()).unwrap();
        words.extend(chosen.split(',').map(|word| match word {
            "#" => rng.u8(..8).to_string(),
            "@" => last_id.saturating_sub(rng.u64(..12)).to_string(),
            "!" => {
                *last_id += 1;
                last_id.to_string()
            }
            _ => word.to_owned(),
        }));
    }
    words.join(" ")
}

fn without_local_fields(value: Value) -> Value {
    let Value::Array(items) = value else { return value };
    let mut kept = Vec::new();
    let mut items = items.into_iter();
    while let Some(item) = items.next() {
        if item.as_str().is_some_and(|name| LOCAL_FIELDS.contains(&name)) {
            items.next();
        } else {
            kept.push(without_local_fields(item));
        }
    }
    Value::Array(kept)
}

/// Runs seeded writes, and returns their log.
fn write_at_random(db: &mut Db, seed: u64) -> Vec<u8> {
    let keyspace = db.keyspace().clone();
    let cursor = keyspace.open_log();
    let (mut rng, mut last_id) = (Rng::with_seed(seed), 0);
    let patterns = [LIST_WRITES, STREAM_WRITES, HASH_AND_SET_WRITES].concat();
    for _ in 0..900 {
        keyspace.clock().advance(Duration::from_millis(rng.u64(..2)));
        run_line(db, &expand(patterns[rng.usize(..patterns.len())], &mut rng, &mut last_id));
    }
    let mut log = Vec::new();
    keyspace.log().read(&cursor, usize::MAX, &mut log);
    keyspace.close_log(cursor);
    log
}

fn replay(db: &mut Db, mut log: &[u8]) {
    db.set_replaying(true);
    while let Ok((Value::Array(words), len)) = Value::decode(log) {
        run(db, &words.iter().filter_map(Value::as_bytes).collect::<Vec<_>>());
        log = &log[len..];
    }
    db.set_replaying(false);
}

#[test]
fn collections_replay_to_the_same_state() {
    for seed in 0..12 {
        // Redis caps a delivery time at its own clock, and forgets a producer's token by it.
        let now = Clock::system().unix_ms();
        let mut primary = new_db(Clock::manual(now - 1000), 3);
        let log = write_at_random(&mut primary, seed);
        // The fields with short deadlines are now past them on every side.
        primary.keyspace().clock().advance(Duration::from_millis(10));

        let mut replica = new_db(Clock::manual(now), 5);
        replay(&mut replica, &log);
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("appendonly.aof"), &log).unwrap();
        let options = ["--appendonly", "yes", "--dir", dir.path().to_str().unwrap()];
        let redis = Peer::Redis.start(&options).unwrap();

        for probe in PROBES {
            let [expected, on_larder] = [&mut primary, &mut replica]
                .map(|db| without_local_fields(run_line(db, probe).unwrap()));
            let on_redis = without_local_fields(redis.client().ok(probe));
            assert_eq!(on_larder, expected, "{probe} on larder, seed {seed}");
            assert_eq!(on_redis, expected, "{probe} on Redis, seed {seed}");
        }
    }
}
