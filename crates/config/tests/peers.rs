//! Compares the table of options with running Redis and Valkey.

use std::collections::BTreeMap;

use larder_config::{Config, Effect, options};
use resp::Value;
use testkit::{Client, Peer};

/// The test sets these itself, or larder's default differs on purpose.
const NOT_DEFAULT: [&str; 5] = ["bind", "port", "dir", "save", "io-threads"];

fn get(client: &mut Client, pattern: &str) -> BTreeMap<String, Vec<u8>> {
    let reply = client.call(&["CONFIG", "GET", pattern]);
    let pairs = reply.as_items().unwrap().chunks(2);
    pairs
        .map(|pair| (pair[0].as_str().unwrap().into(), pair[1].as_bytes().unwrap().into()))
        .collect()
}

#[test]
fn every_option_of_the_peers_is_known_and_has_the_default_of_redis() {
    let ours = BTreeMap::from_iter(Config::default().get(["*"]));
    for peer in [Peer::Redis, Peer::Valkey] {
        let server = peer.start(&[""; 0]).unwrap();
        for (name, value) in get(&mut server.client(), "*") {
            let known = Config::default().get([&name]);
            assert_eq!(known.len(), 1, "{name} is unknown");
            if peer == Peer::Redis && !NOT_DEFAULT.contains(&name.as_str()) {
                assert_eq!(ours.get(&name), Some(&value), "{name}");
            }
        }
    }
}

#[test]
fn working_options_take_and_refuse_what_redis_does() {
    let values = [
        "",
        "@",
        "0",
        "1",
        "-1",
        "-2",
        "01",
        "+1",
        "65",
        "101",
        "1001",
        "65536",
        "2147483648",
        "9223372036854775807",
        "9223372036854775808",
        "1KB",
        "3m",
        "2gb",
        "1.5gb",
        "50%",
        "101%",
        "YES",
        "no",
        "optional",
        "always",
        "allkeys-lfu",
        "warning",
        "KEA",
        "Elgn",
        "Anoc",
        "1 2",
        "1 2 3",
        "99.5 50",
        "nosave now",
        "save nosave",
        "pubsub 1mb 1k 5",
        "master 1 1 1",
    ];
    // Redis acts on these at once: it would listen, start a log, evict its client, lock it out, load
    // certificates, or need the tracking of memory that it can only begin at its start.
    let acted_on = [
        "bind",
        "port",
        "tls-port",
        "maxclients",
        "appendonly",
        "maxmemory-clients",
        "requirepass",
        "tls-cluster",
        "tls-replication",
        "cluster-slot-stats-enabled",
    ];
    let server = Peer::Redis.start(&[""; 0]).unwrap();
    let mut client = server.client();
    let mut differences = Vec::new();
    for option in options().iter().filter(|option| option.effect == Effect::Works) {
        let name = option.name.as_str();
        let Some(original) = get(&mut client, name).remove(name) else { continue };
        for value in values.iter().filter(|_| !acted_on.contains(&name)) {
            let theirs = match client.call(&["CONFIG", "SET", name, value]) {
                Value::Error(message) => message,
                _ => get(&mut client, name).remove(name).unwrap(),
            };
            client.call(&[b"CONFIG", &b"SET"[..], name.as_bytes(), &original]);
            let ours = match Config::default().with([(name, value)], false) {
                Ok(config) => option.value(&config),
                // That choice is Valkey's, which larder takes too.
                Err(error) => error.to_string().replace(", flush-before-load", "").into_bytes(),
            };
            if ours != theirs {
                differences.push(format!(
                    "{name} {value:?}: {} | {}",
                    ours.escape_ascii(),
                    theirs.escape_ascii()
                ));
            }
        }
    }
    assert!(differences.is_empty(), "larder | Redis\n{}", differences.join("\n"));
}

/// It is where conda-forge's package puts it. Valkey's package has no such file.
#[test]
fn the_file_that_comes_with_redis_loads() {
    let program = Peer::Redis.program().unwrap();
    let file = program.parent().unwrap().with_file_name("etc/redis.conf");
    let config = Config::load(&[file.clone().into()]).unwrap();
    assert_eq!(config.file.as_deref().and_then(|file| file.file_name()), file.file_name());
    assert!(config.protected_mode && !config.save.is_empty());
}
