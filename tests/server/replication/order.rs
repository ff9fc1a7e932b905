//! Pipelines on several workers meet on the same keys, and a replica must see them in one order.

use std::thread;

use fastrand::Rng;

use super::Node;

const WRITERS: u64 = 6;

/// Each write's outcome depends on those before it.
fn any_command(rng: &mut Rng, keys: usize) -> String {
    let (key, other, word) = (rng.usize(..keys), rng.usize(..keys), rng.u16(..));
    match rng.u8(..24) {
        0 => format!("LMOVE list:{key} list:{other} LEFT RIGHT"),
        1 => format!("SELECT {}", word % 2),
        2 => format!("EVAL \"return redis.call('APPEND', ARGV[1], 'x')\" 0 text:{key}"),
        3 => format!("BLMOVE list:{key} list:{other} LEFT RIGHT 0.001"),
        4 => format!("SET text:{key} {word} XX GET"),
        5 => format!("INCRBYFLOAT number:{key} 0.5"),
        6..9 => format!("GET text:{key}"),
        9..12 => format!("LPOP list:{key}"),
        12..18 => format!("RPUSH list:{key} {word}"),
        _ => format!("APPEND text:{key} {word}"),
    }
}

#[test]
fn a_replica_and_the_aof_agree_with_pipelines_that_raced() {
    let options = "--io-threads 4 --appendonly yes";
    let mut primary = Node::start(options);
    let replica = primary.replica("");
    thread::scope(|scope| {
        for seed in 0..WRITERS {
            let (mut client, mut rng) = (primary.client(), Rng::with_seed(seed));
            scope.spawn(move || {
                for keys in [1, 3, 40].repeat(10) {
                    client.pipeline((0..100).map(|_| any_command(&mut rng, keys)));
                }
            });
        }
        // This takes every shard at an instant that must be one offset of the log.
        primary.ok("BGREWRITEAOF");
    });
    replica.catch_up_with(&primary);
    primary.restart(options);
    primary.shows("loading", "0");
    assert_eq!(primary.ok("DEBUG DIGEST"), replica.ok("DEBUG DIGEST"));
}
