//! Clients on four workers move values between keys while others read all the keys at once. Every
//! mover must finish its rounds, so a deadlock or a starved client fails by timing out.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use fastrand::Rng;
use resp::Value;
use testkit::Client;

use crate::harness::{Larder, on_each_backend};

const FOUR_WORKERS: &str = "--io-threads 4";
const MOVERS: u64 = 6;
const READERS: usize = 2;
const ROUNDS: usize = 300;
const KEYS: usize = 8;
/// What each key holds at the start: so many items, or that sum.
const SHARE: usize = 10;

/// Calls `shift` with two different keys, many times on several connections, while `check` runs
/// again and again on others, and once more at the end.
fn contend(
    larder: &Larder,
    shift: impl Fn(&mut Client, &mut Rng, &str, &str) + Sync,
    check: impl Fn(&mut Client) + Sync,
) {
    let is_done = AtomicBool::new(false);
    let read = || {
        let mut client = larder.client();
        while !is_done.load(Ordering::Relaxed) {
            check(&mut client);
        }
        check(&mut client);
    };
    let run_mover = |seed| {
        let (mut client, mut rng) = (larder.client(), Rng::with_seed(seed));
        for _ in 0..ROUNDS {
            let from = rng.usize(..KEYS);
            let to = (from + rng.usize(1..KEYS)) % KEYS;
            shift(&mut client, &mut rng, &key(from), &key(to));
        }
    };
    thread::scope(|scope| {
        (0..READERS).for_each(|_| drop(scope.spawn(read)));
        let movers = Vec::from_iter((0..MOVERS).map(|seed| scope.spawn(move || run_mover(seed))));
        let failed = movers.into_iter().filter_map(|mover| mover.join().err()).count();
        is_done.store(true, Ordering::Relaxed);
        assert_eq!(failed, 0, "movers failed");
    });
}

fn key(index: usize) -> String {
    format!("key:{index}")
}

fn all_keys() -> String {
    (0..KEYS).map(key).collect::<Vec<_>>().join(" ")
}

/// EXEC's reply to these lines.
fn transact(client: &mut Client, lines: impl IntoIterator<Item = String>) -> Value {
    let lines = ["MULTI".into()].into_iter().chain(lines).chain(["EXEC".into()]);
    client.pipeline(lines).pop().unwrap()
}

/// Every number in a reply, however nested.
fn numbers(reply: &Value) -> Vec<i64> {
    match reply.as_items() {
        Some(items) => items.iter().flat_map(numbers).collect(),
        None if reply.is_null() => Vec::new(),
        None => vec![reply.as_str().unwrap_or_else(|| panic!("{reply:?}")).parse().unwrap()],
    }
}

fn open_accounts(larder: &Larder) {
    larder.client().pipeline((0..KEYS).map(|index| format!("SET {} {SHARE}", key(index))));
}

fn check_the_total(client: &mut Client) {
    let balances = numbers(&client.ok(&format!("MGET {}", all_keys())));
    assert_eq!(balances.iter().sum::<i64>(), (KEYS * SHARE) as i64, "{balances:?}");
}

/// Deals out the numbers below `KEYS * SHARE` with `add`, such as `SADD`.
fn deal_items(larder: &Larder, add: &str) {
    larder
        .client()
        .pipeline((0..KEYS * SHARE).map(|item| format!("{add} {} {item}", key(item % KEYS))));
}

/// Reads all keys in one transaction, with `{}` in `read` standing for the key.
fn check_each_item_is_there_once(client: &mut Client, read: &str) {
    let mut items =
        numbers(&transact(client, (0..KEYS).map(|index| read.replace("{}", &key(index)))));
    items.sort_unstable();
    assert_eq!(items, Vec::from_iter(0..(KEYS * SHARE) as i64));
}

#[test]
fn watch_loses_no_transfer() {
    on_each_backend(FOUR_WORKERS, |larder| {
        open_accounts(larder);
        let transfer = |client: &mut Client, _: &mut Rng, from: &str, to: &str| loop {
            let replies =
                client.pipeline([format!("WATCH {from} {to}"), format!("MGET {from} {to}")]);
            let before = numbers(&replies[1]);
            let writes =
                [format!("SET {from} {}", before[0] - 1), format!("SET {to} {}", before[1] + 1)];
            if !transact(client, writes).is_null() {
                break;
            }
        };
        contend(larder, transfer, check_the_total);
    });
}

#[test]
fn a_transaction_is_seen_whole_or_not_at_all() {
    on_each_backend(FOUR_WORKERS, |larder| {
        open_accounts(larder);
        let transfer = |client: &mut Client, _: &mut Rng, from: &str, to: &str| {
            transact(client, [format!("DECR {from}"), format!("INCR {to}")]);
        };
        contend(larder, transfer, check_the_total);
    });
}

#[test]
fn a_script_is_atomic_on_keys_that_it_did_not_declare() {
    const SCRIPT: &str = "redis.call('DECR', ARGV[1]) redis.call('INCR', ARGV[2])";
    on_each_backend(FOUR_WORKERS, |larder| {
        open_accounts(larder);
        let transfer = |client: &mut Client, rng: &mut Rng, from: &str, to: &str| {
            if rng.bool() {
                client.ok(&format!("EVAL \"{SCRIPT}\" 0 {from} {to}"));
            } else {
                transact(client, [format!("DECR {from}"), format!("INCR {to}")]);
            }
        };
        contend(larder, transfer, check_the_total);
    });
}

#[test]
fn mset_and_flushall_are_never_torn() {
    on_each_backend(FOUR_WORKERS, |larder| {
        let write = |client: &mut Client, rng: &mut Rng, _: &str, _: &str| {
            let value = rng.u32(..);
            let mut pairs: Vec<_> =
                (0..KEYS).map(|index| format!("{} {value}", key(index))).collect();
            rng.shuffle(&mut pairs);
            match rng.u8(..10) {
                0 => client.ok("FLUSHALL"),
                1 => client.ok("SWAPDB 0 1"),
                2 => client.ok(&format!("DEL {}", all_keys())),
                _ => client.ok(&format!("MSET {}", pairs.join(" "))),
            };
        };
        contend(larder, write, |client| {
            let values = numbers(&client.ok(&format!("MGET {}", all_keys())));
            assert!(values.is_empty() || values == [values[0]; KEYS], "{values:?}");
            let size = client.integer("DBSIZE");
            assert!(size == 0 || size == KEYS as i64, "{size} keys");
        });
    });
}

#[test]
fn lmove_loses_and_doubles_nothing() {
    on_each_backend(FOUR_WORKERS, |larder| {
        deal_items(larder, "RPUSH");
        contend(
            larder,
            |client, _, from, to| drop(client.ok(&format!("LMOVE {from} {to} LEFT RIGHT"))),
            |client| check_each_item_is_there_once(client, "LRANGE {} 0 -1"),
        );
    });
}

#[test]
fn smove_loses_and_doubles_nothing() {
    on_each_backend(FOUR_WORKERS, |larder| {
        deal_items(larder, "SADD");
        let shift = |client: &mut Client, _: &mut Rng, from: &str, to: &str| {
            for member in numbers(&client.ok(&format!("SRANDMEMBER {from}"))) {
                client.ok(&format!("SMOVE {from} {to} {member}"));
            }
        };
        contend(larder, shift, |client| {
            check_each_item_is_there_once(client, "SMEMBERS {}");
            let union = client.ok(&format!("SUNION {}", all_keys()));
            assert_eq!(numbers(&union).len(), KEYS * SHARE);
        });
    });
}

#[test]
fn a_renamed_value_is_always_in_exactly_one_place() {
    on_each_backend(FOUR_WORKERS, |larder| {
        larder.client().ok(&format!("SET {} 7", key(0)));
        contend(
            larder,
            |client, _, from, to| drop(client.run(&format!("RENAME {from} {to}"))),
            |client| {
                assert_eq!(numbers(&client.ok(&format!("MGET {}", all_keys()))), [7]);
                assert_eq!(client.ok("KEYS *").as_items().unwrap().len(), 1);
            },
        );
    });
}

#[test]
fn each_job_reaches_one_blocked_client_through_a_chain_of_blmoves() {
    const JOBS: i64 = 900;
    const CLIENTS_PER_STAGE: i64 = 3;
    on_each_backend(FOUR_WORKERS, |larder| {
        let stage = |line: fn(i64) -> String, lane: i64| {
            let mut client = larder.client();
            let jobs = (lane..JOBS).step_by(CLIENTS_PER_STAGE as usize);
            jobs.for_each(|job| drop(client.ok(&line(job))));
        };
        let stages: [fn(i64) -> String; 3] = [
            |_| "BLMOVE middle last LEFT RIGHT 0".into(),
            |_| "BLMOVE first middle LEFT RIGHT 0".into(),
            |job| format!("RPUSH first {job}"),
        ];
        thread::scope(|scope| {
            for line in stages {
                (0..CLIENTS_PER_STAGE)
                    .for_each(|lane| drop(scope.spawn(move || stage(line, lane))));
            }
        });
        let mut client = larder.client();
        let mut done = numbers(&client.ok("LRANGE last 0 -1"));
        done.sort_unstable();
        assert_eq!(done, Vec::from_iter(0..JOBS));
        assert_eq!(client.integer("EXISTS first middle"), 0);
    });
}
