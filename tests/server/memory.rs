//! Eviction, active expiry, and memory that goes back to the system.

use std::ops::Range;
use std::time::Duration;

use testkit::cluster::node_options;
use testkit::{Client, ServerProcess, eventually};

use crate::harness::{Larder, manual_clock};

const VALUE_BYTES: usize = 1000;
/// Room for about this many values.
const ROOM: u64 = 2000;

/// Memory is counted for a whole process, so these tests have one each.
fn start(policy: &str) -> ServerProcess {
    let options = ["--maxmemory-policy", policy, "--io-threads", "2"];
    let server = ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &options).unwrap();
    let mut client = server.client();
    fill(&mut client, "warm", 0..500, "");
    client.ok("FLUSHALL");
    let limit = client.info("used_memory") + ROOM * VALUE_BYTES as u64;
    client.ok(&format!("CONFIG SET maxmemory {limit}"));
    server
}

/// Returns how many writes were refused.
fn fill(client: &mut Client, prefix: &str, numbers: Range<u64>, options: &str) -> usize {
    let value = "v".repeat(VALUE_BYTES);
    let lines =
        Vec::from_iter(numbers.map(|number| format!("SET {prefix}:{number} {value} {options}")));
    let replies = lines.chunks(20).flat_map(|lines| client.pipeline(lines));
    replies.filter(|reply| reply.as_str() != Some("OK")).count()
}

fn count(client: &mut Client, prefix: &str) -> usize {
    client.ok(&format!("KEYS {prefix}:*")).as_items().unwrap().len()
}

#[test]
fn every_policy_keeps_the_limit_and_volatile_ones_spare_keys_without_a_deadline() {
    for scope in ["allkeys", "volatile"] {
        let orders = ["lru", "lfu", "lrm", "random", "ttl"];
        for order in orders.into_iter().filter(|&order| order != "ttl" || scope == "volatile") {
            let server = start(&format!("{scope}-{order}"));
            let mut client = server.client();
            assert_eq!(fill(&mut client, "lasting", 0..300, ""), 0);
            assert_eq!(fill(&mut client, "passing", 0..2 * ROOM, "EX 1000"), 0);
            assert!(client.info("used_memory") < client.info("maxmemory") + 200_000);
            assert!((ROOM / 2..ROOM * 5 / 4).contains(&(client.integer("DBSIZE") as u64)));
            assert!(scope == "allkeys" || count(&mut client, "lasting") == 300, "{scope}-{order}");
        }
    }
}

#[test]
fn with_nothing_to_evict_writes_are_refused_but_reads_and_deletes_go_on() {
    for policy in ["noeviction", "volatile-lru"] {
        let server = start(policy);
        let mut client = server.client();
        assert!(fill(&mut client, "key", 0..2 * ROOM, "") > 0);
        client.ok("CONFIG SET maxmemory 1");
        assert!(
            matches!(client.run("SET another value"), resp::Value::Error(text) if text.starts_with(b"OOM "))
        );
        assert_eq!(client.integer("STRLEN key:0"), VALUE_BYTES as i64);
        assert_eq!(client.integer("DEL key:0"), 1);
        assert_eq!(client.info("evicted_keys"), 0);
    }
}

#[test]
fn lfu_keeps_the_keys_that_are_used() {
    let server = start("allkeys-lfu");
    let mut client = server.client();
    fill(&mut client, "hot", 0..200, "");
    client.pipeline((0..2000).map(|number| format!("STRLEN hot:{}", number % 200)));
    fill(&mut client, "cold", 0..3 * ROOM, "");
    assert_eq!(count(&mut client, "hot"), 200);
}

#[test]
fn volatile_ttl_evicts_the_nearest_deadlines() {
    let server = start("volatile-ttl");
    let mut client = server.client();
    fill(&mut client, "far", 0..200, "EX 100000");
    fill(&mut client, "near", 0..3 * ROOM, "EX 1000");
    assert_eq!(count(&mut client, "far"), 200);
}

#[test]
fn keys_that_nobody_asks_for_expire_in_every_database() {
    let clock = manual_clock();
    let larder = Larder::start("auto", &["--databases", "4"], clock.clone()).unwrap();
    let mut client = larder.client();
    for database in 0..4 {
        client.ok(&format!("SELECT {database}"));
        client.pipeline(
            (0..2000).map(|number| format!("SET {number} v EX {}", 10 + number % 2 * 10)),
        );
    }
    for (expired, left) in [(4000, 1000), (8000, 0)] {
        clock.advance(Duration::from_millis(10_001));
        assert!(eventually(|| client.info("expired_keys") == expired));
        assert_eq!(client.integer("DBSIZE"), left);
    }
}

#[test]
fn scattered_survivors_do_not_pin_the_memory_of_deleted_keys() {
    let options = ["--io-threads", "2", "--hz", "100"];
    let server = ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &options).unwrap();
    let mut client = server.client();
    fill(&mut client, "key", 0..40_000, "");
    let full = client.info("used_memory_rss");
    client.pipeline(
        (0..40_000).filter(|number| number % 20 > 0).map(|number| format!("DEL key:{number}")),
    );
    assert!(eventually(|| client.info("used_memory_rss") < full - 25_000_000));
    let survivors =
        client.pipeline((0..40_000).step_by(20).map(|number| format!("GET key:{number}")));
    assert!(survivors.iter().all(|value| value.as_bytes() == Some(&[b'v'; VALUE_BYTES])));
}

#[test]
fn evicted_long_values_of_mixed_sizes_leave_no_resident_holes() {
    const LIMIT: u64 = 64 << 20;
    let options = ["--maxmemory", &LIMIT.to_string(), "--maxmemory-policy", "allkeys-random"];
    let server = ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &options).unwrap();
    let mut client = server.client();
    let (empty, mut rng) = (client.info("used_memory_rss"), fastrand::Rng::with_seed(1));
    let text = vec![b'v'; 1 << 20];
    for number in 0..1000 {
        let (key, value) = (format!("key:{number}"), &text[rng.usize(..700_000)..]);
        assert_eq!(client.call(&[b"SET", key.as_bytes(), value]).as_str(), Some("OK"));
        assert!(client.info("used_memory_rss") < empty + LIMIT + LIMIT / 7, "after {number}");
    }
}

#[test]
fn empty_pages_scattered_among_full_ones_go_back_to_the_system() {
    let options = ["--io-threads", "1", "--hz", "100"];
    let server = ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &options).unwrap();
    let mut client = server.client();
    fill(&mut client, "key", 0..60_000, "");
    let full = client.info("used_memory_rss");
    // Runs of 640 keys fill about ten pages, so every huge page stays half in use.
    let (doomed, kept): (Vec<_>, Vec<_>) = (0..60_000).partition(|number| number / 640 % 2 == 0);
    client.pipeline(doomed.iter().map(|number| format!("DEL key:{number}")));
    assert!(eventually(|| client.info("used_memory_rss") < full - 22_000_000));
    let values = client.pipeline(kept.iter().map(|number| format!("GET key:{number}")));
    assert!(values.iter().all(|value| value.as_bytes() == Some(&[b'v'; VALUE_BYTES])));
}

#[test]
fn a_cache_leaves_room_under_its_limit_for_the_program_itself() {
    let options = ["--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru", "--io-threads", "1"];
    let server = ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &options).unwrap();
    let mut client = server.client();
    assert_eq!(fill(&mut client, "key", 0..70_000, ""), 0);
    assert_eq!((client.info("used_memory") + (1 << 19)) >> 20, 62);
}

#[test]
fn a_cluster_nodes_empty_slots_count_as_startup_memory() {
    let measure = |options: &[String]| {
        let options = [options, &["--io-threads".into(), "1".into()]].concat();
        let server = ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &options).unwrap();
        server.client().info("used_memory_startup")
    };
    assert!(measure(&node_options().unwrap()) > measure(&[]) + (2 << 20));
}

#[cfg(target_os = "linux")]
#[test]
fn zeroed_buffers_reuse_freed_pages_and_show_nothing_of_them() {
    const ROUNDS: u64 = 300;
    let server = ServerProcess::larder(env!("CARGO_BIN_EXE_larder"), &["--save", ""]).unwrap();
    let page_faults = || {
        let figures = std::fs::read_to_string(format!("/proc/{}/stat", server.pid())).unwrap();
        figures.rsplit(") ").next().unwrap().split(' ').nth(7).unwrap().parse::<u64>().unwrap()
    };
    let mut client = server.client();
    let round = ["SETBIT k 400000 1", "BITCOUNT k", "BITOP NOT ones k", "DEL k ones"];
    client.pipeline(round);
    let before = page_faults();
    for _ in 0..ROUNDS {
        assert_eq!(client.pipeline(round)[1], resp::Value::Integer(1));
    }
    // Fresh pages would be 26 faults in each round.
    assert!(page_faults() - before < ROUNDS * 8);
}
