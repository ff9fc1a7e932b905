//! Records what clients on several workers see, and checks that one thread could have shown it.

mod model;
mod search;

use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use fastrand::Rng;
use resp::Value;
use testkit::Client;

use self::model::{Command, Request, ok, text};
use self::search::{Call, History, check};
use crate::harness::on_each_backend;

const CLIENTS: usize = 5;
const BATCHES: usize = 20;

/// Each client sends its requests one, two or three at a time.
fn record(clients: &mut [Client], seed: u64) -> History {
    clients.iter_mut().for_each(|client| _ = client.ok("UNWATCH"));
    clients[0].ok("FLUSHALL");
    let (clock, start, mut seeds) =
        (AtomicU64::new(0), Barrier::new(CLIENTS), Rng::with_seed(seed));
    let play = |client: &mut Client, mut rng: Rng| {
        let mut calls = Vec::new();
        start.wait();
        for _ in 0..BATCHES {
            let requests = Vec::from_iter((0..rng.u8(1..=3)).map(|_| Request::random(&mut rng)));
            let began = clock.fetch_add(1, SeqCst);
            let mut replies = client.pipeline(requests.iter().flat_map(Request::lines)).into_iter();
            let ended = clock.fetch_add(1, SeqCst);
            for request in requests {
                let reply = replies.nth(request.lines().len() - 1).unwrap();
                calls.push(Call { request, reply, began, ended });
            }
        }
        calls
    };
    thread::scope(|scope| {
        let players = Vec::from_iter(clients.iter_mut().map(|client| {
            let (rng, play) = (seeds.fork(), &play);
            scope.spawn(move || play(client, rng))
        }));
        players.into_iter().map(|player| player.join().unwrap()).collect()
    })
}

#[test]
fn histories_of_four_workers_are_linearizable() {
    let count = std::env::var("LARDER_HISTORIES").map_or(20, |count| count.parse().unwrap());
    // With a change log, a pipeline's commands keep their locks until their group ends.
    for options in ["--io-threads 4", "--io-threads 4 --appendonly yes"] {
        on_each_backend(options, |larder| {
            let mut clients = [(); CLIENTS].map(|()| larder.client());
            for seed in 0..count {
                check(&record(&mut clients, seed))
                    .unwrap_or_else(|why| panic!("seed {seed}: {why}"));
            }
        });
    }
}

#[test]
fn one_wrong_reply_in_a_recorded_history_is_found() {
    on_each_backend("--io-threads 4", |larder| {
        let mut history = record(&mut [(); CLIENTS].map(|()| larder.client()), 0);
        let is_count = |call: &&mut Call| matches!(call.reply, Value::Integer(_));
        history.iter_mut().flatten().find(is_count).unwrap().reply = Value::Integer(-1);
        assert!(check(&history).is_err());
    });
}

/// Each case is right as long as its last call begins early enough, and wrong once it begins late.
#[test]
fn the_search_goes_by_the_times_of_calls() {
    use Command::*;
    use Request::{Alone, Transaction, Watch};
    let (one, nil) = (|| text(Some(1)), || Value::NullBulk);
    let stale_read = vec![(0, Alone(Set(0, 1)), ok()), (1, Alone(Get(0)), nil())];
    let missed_wake_up = vec![
        (0, Alone(Push(0, 1)), Value::Integer(1)),
        (1, Alone(BlockingPop(0)), Value::NullArray),
    ];
    let missed_watch = vec![
        (1, Watch(0), ok()),
        (0, Alone(Set(0, 1)), ok()),
        (1, Transaction(vec![Set(1, 1)]), Value::Array(vec![ok()])),
    ];
    let lay_out = |steps: &[(usize, Request, Value)], lead: u64| {
        let mut history = vec![Vec::new(); 2];
        for (at, (client, request, reply)) in steps.iter().cloned().enumerate() {
            let time = 10 * (at as u64 + 1);
            let began = if at + 1 == steps.len() { time - lead } else { time };
            history[client].push(Call { request, reply, began, ended: time + 5 });
        }
        history
    };
    for steps in [stale_read, missed_wake_up, missed_watch] {
        assert_eq!(check(&lay_out(&steps, 8)), Ok(()));
        assert!(check(&lay_out(&steps, 0)).is_err(), "{steps:?}");
    }
    let torn = Value::Array(vec![one(), nil(), nil()]);
    assert!(
        check(&lay_out(&[(0, Alone(SetTwo(0, 1, 1)), ok()), (1, Alone(GetAll), torn)], 8)).is_err()
    );
}
