//! Compressed strings: nothing but their memory tells them from plain ones.

use fastrand::Rng;
use keyspace::Clock;
use resp::Value;
use testkit::documents::Documents;
use testkit::{Client, ServerProcess, eventually};

use crate::harness::{Larder, manual_clock};

const ON: [&str; 2] = ["--compress-strings-above", "64"];

/// Dictionaries belong to the process, so a test of them needs its own.
fn process(more: &[&str]) -> ServerProcess {
    let options = [&["--enable-debug-command", "yes", "--io-threads", "2"], more].concat();
    ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &options).unwrap()
}

fn store(client: &mut Client, prefix: &str, count: usize, mut value: impl FnMut() -> String) {
    (0..count).for_each(|at| client.send(&["SET", &format!("{prefix}{at}"), &value()]).unwrap());
    (0..count).for_each(|_| assert_eq!(client.read().unwrap().as_str(), Some("OK")));
}

/// Of the first hundred keys.
fn usage(client: &mut Client, prefix: &str) -> i64 {
    (0..100).map(|at| client.integer(&format!("MEMORY USAGE {prefix}{at}"))).sum()
}

/// `K` is a key, `V` a value, `N` a number, and `=` the value that the first key has.
const COMMANDS: &[&str] = &[
    "SET K V",
    "SET K V",
    "SET K V GET EX 100",
    "SET K V KEEPTTL",
    "SET K V IFEQ =",
    "SETNX K V",
    "GETSET K V",
    "MSET K V K V",
    "MSETEX 1 K V EX 50",
    "GET K",
    "MGET K K K",
    "GETEX K PERSIST",
    "GETDEL K",
    "STRLEN K",
    "GETRANGE K N 90000",
    "APPEND K V",
    "SETRANGE K N x",
    "DIGEST K",
    "DELEX K IFEQ =",
    "INCR K",
    "INCRBYFLOAT K 1",
    "INCREX K",
    "GETBIT K N",
    "SETBIT K N 1",
    "BITCOUNT K",
    "BITPOS K 0",
    "BITOP XOR K K K",
    "BITFIELD_RO K GET u8 N",
    "BITFIELD K SET u8 N 7",
    "PFADD K a",
    "PFCOUNT K",
    "TYPE K",
    "OBJECT ENCODING K",
    "DUMP K",
    "RENAME K K",
    "COPY K K REPLACE",
    "EXPIRE K 10",
    "TTL K",
    "LLEN K",
    "BF.CARD K",
    "SORT names BY nosort GET *",
    "EVAL return{redis.call('GET',KEYS[1]),redis.call('SET',KEYS[1],ARGV[1]),redis.call('GET',KEYS[1])} 1 K V",
];

#[test]
fn every_string_command_answers_the_same_with_and_without_it() {
    let servers = [&[][..], &ON].map(|more| {
        let options = [&["--enable-debug-command", "yes"], more].concat();
        Larder::start("auto", &options, manual_clock()).unwrap()
    });
    let [mut plain, mut compressed] = servers.each_ref().map(Larder::client);
    let (mut rng, mut documents) = (Rng::with_seed(1), Documents::with_seed(1));
    let mut both = |args: &[Vec<u8>]| {
        let reply = plain.call(args);
        assert!(compressed.call(args) == reply, "{}", args[0].escape_ascii());
        reply
    };
    both(&["RPUSH", "names", "a", "b", "c"].map(Vec::from));
    for _ in 0..4000 {
        let mut args: Vec<Vec<u8>> = Vec::new();
        for word in COMMANDS[rng.usize(..COMMANDS.len())].split(' ') {
            args.push(match (word, rng.u8(..40)) {
                ("K", _) => vec![rng.u8(b'a'..b'f')],
                ("N", _) => rng.u32(..3000).to_string().into(),
                ("V", 0) => String::from_iter((0..25).map(|_| documents.varied())).into(),
                ("V", 1..4) => format!("1.{}", "0".repeat(200)).into(),
                ("V", 4..8) => documents.session().into(),
                ("V", _) => documents.varied().into(),
                ("=", _) => {
                    both(&[b"GET".into(), args[1].clone()]).as_bytes().unwrap_or(b"").into()
                }
                _ => word.into(),
            });
        }
        both(&args);
    }
    both(&["DEBUG", "DIGEST"].map(Vec::from));
}

#[test]
fn only_values_that_are_long_enough_and_shrink_are_touched() {
    let server =
        Larder::start("auto", &["--compress-strings-above", "1kb"], Clock::system()).unwrap();
    let (mut client, mut rng) = (server.client(), Rng::with_seed(1));
    let mut usage_of = |value: &[u8], then: &str| {
        client.call(&[b"SET", &b"key"[..], value]);
        client.ok(then);
        client.integer("MEMORY USAGE key") as usize
    };
    let noise = Vec::from_iter((0..4000).map(|_| rng.u8(..)));
    assert!((4000..4200).contains(&usage_of(&noise, "PING")));
    assert!(usage_of(&[7; 1024], "PING") > 1024);
    assert!(usage_of(&[7; 1025], "GETBIT key 9") < 100);
    assert!(usage_of(&[7; 100_000], "GET key") < 100);
    assert!(usage_of(&[7; 100_000], "GETBIT key 9") > 100_000);
    assert!(usage_of(&[7; 2000], "APPEND key more") > 2000);

    client.ok(&format!("FENCE.LOCK lock {} PX 100000", "owner".repeat(20)));
    client.ok("CONFIG SET compress-strings-above 1");
    client.ok("RENAME lock renamed");
    assert!(matches!(client.ok("FENCE.INFO renamed"), Value::Array(_)));
}

#[test]
fn varied_json_takes_at_most_half_and_stays_so_on_a_replica_and_after_a_reload() {
    let (server, mut documents) = (process(&[]), Documents::with_seed(2));
    let mut client = server.client();
    store(&mut client, "doc", 1200, || documents.varied());
    let (plain, digest) = (usage(&mut client, "doc"), client.ok("DEBUG DIGEST"));

    client.ok("CONFIG SET compress-strings-above 256");
    let replica =
        process(&[&ON[..], &["--replicaof", "127.0.0.1", &server.port().to_string()]].concat());
    assert!(eventually(|| replica.says("INFO replication", "master_link_status:up")));
    let is_small_and_same = |client: &mut Client| {
        assert!(
            eventually(|| 2 * usage(client, "doc") <= plain),
            "{} of {plain}",
            usage(client, "doc")
        );
        assert_eq!(client.ok("DEBUG DIGEST"), digest);
    };
    is_small_and_same(&mut client);
    is_small_and_same(&mut replica.client());
    client.ok("DEBUG RELOAD");
    is_small_and_same(&mut client);

    client.ok("CONFIG SET compress-strings-above 0");
    assert_eq!(client.ok("DEBUG DIGEST"), digest);
    client.ok("DEBUG RELOAD");
    assert_eq!((usage(&mut client, "doc"), client.ok("DEBUG DIGEST")), (plain, digest));
}

#[test]
fn short_values_get_a_dictionary_and_another_when_the_data_changes() {
    let (server, mut documents) = (process(&ON), Documents::with_seed(3));
    let mut client = server.client();
    store(&mut client, "session", 100, || documents.session());
    let (before, first) = (usage(&mut client, "session"), client.ok("GET session0"));
    store(&mut client, "more", 4200, || documents.session());
    assert!(eventually(|| 10 * usage(&mut client, "session") <= 6 * before));
    assert_eq!(client.info("compression_dictionaries"), 1);

    let mut rng = Rng::with_seed(3);
    let page = String::from_iter((0..4000).map(|_| rng.alphanumeric()));
    assert!(eventually(|| {
        store(&mut client, "page", 1000, || format!("{}{page}", rng.u64(..)));
        usage(&mut client, "page") < 100 * 400
    }));
    assert_eq!(client.ok("GET session0"), first);
}
