//! Readers and writers on threads of their own, around a slow database.

use std::sync::Barrier;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use testkit::{Client, eventually};

use super::{get, start, store, token_of};

const ROWS: usize = 8;
/// Each row is cached under this many keys, which share its tag.
const VIEWS: usize = 3;
const WRITERS: u64 = 2;
const WRITES_EACH: u64 = 150;

/// A row is its version.
#[derive(Default)]
struct Database {
    rows: [AtomicU64; ROWS],
    /// For each row, the latest version whose invalidation has been acknowledged.
    invalidated: [AtomicU64; ROWS],
    reads: AtomicU64,
}

impl Database {
    /// The answer is on its way for a while, which is when a write can outdate it.
    fn read_slowly(&self, row: usize, rng: &mut fastrand::Rng) -> u64 {
        self.reads.fetch_add(1, SeqCst);
        let version = self.rows[row].load(SeqCst);
        thread::sleep(Duration::from_micros(rng.u64(..2000)));
        version
    }

    /// Leases last longer than a client's patience, so a forgotten waiter fails the test.
    fn read_through(&self, client: &mut Client, row: usize, view: usize, rng: &mut fastrand::Rng) {
        let (key, floor) = (format!("{row}:{view}"), self.invalidated[row].load(SeqCst));
        let got = get(client, &format!("{key} PX 600000 WAIT 600000"));
        if let Some(token) = got.token {
            let version = self.read_slowly(row, rng);
            store(client, &key, &token, &format!("VALUE {version} TAGS 1 row:{row}"));
        } else {
            let version: u64 = got.value.expect("a wait ends in a hit").parse().unwrap();
            assert!(version >= floor, "{key} is {version}, after {floor} was acknowledged");
        }
    }
}

fn race(invalidation: fn(usize) -> String) {
    let (server, database, is_over) = (start(""), &Database::default(), &AtomicBool::new(false));
    thread::scope(|scope| {
        for seed in 0..16 {
            let (mut client, mut rng) = (server.client(), fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                while !is_over.load(SeqCst) {
                    database.read_through(
                        &mut client,
                        rng.usize(..ROWS),
                        rng.usize(..VIEWS),
                        &mut rng,
                    );
                }
            });
        }
        let write = |seed| {
            let (mut client, mut rng) = (server.client(), fastrand::Rng::with_seed(100 + seed));
            scope.spawn(move || {
                for _ in 0..WRITES_EACH {
                    let row = rng.usize(..ROWS);
                    let version = database.rows[row].fetch_add(1, SeqCst) + 1;
                    client.ok(&invalidation(row));
                    database.invalidated[row].fetch_max(version, SeqCst);
                    thread::sleep(Duration::from_micros(rng.u64(..4000)));
                }
            })
        };
        let outcomes =
            Vec::from_iter(Vec::from_iter((0..WRITERS).map(write)).into_iter().map(|it| it.join()));
        is_over.store(true, SeqCst);
        assert!(outcomes.iter().all(Result::is_ok));
    });

    let mut client = server.client();
    for (row, view) in (0..ROWS).flat_map(|row| (0..VIEWS).map(move |view| (row, view))) {
        let left = client.ok(&format!("GET {row}:{view}"));
        let version = database.rows[row].load(SeqCst).to_string();
        assert!(left.as_str().is_none_or(|left| left == version), "{row}:{view} is left stale");
    }
    let (reads, refused) = (database.reads.load(SeqCst), client.info("lease_fills_refused"));
    let invalidated = (WRITERS * WRITES_EACH + ROWS as u64) * VIEWS as u64;
    println!("{reads} database reads for {invalidated} invalidated keys; {refused} fills refused");
    assert!(refused > 0, "no write met a fill in flight, so nothing was tested");
    // Two tags may share a mark.
    assert!(reads <= invalidated + invalidated / 10);
}

#[test]
fn no_read_is_stale_after_an_acknowledged_del() {
    race(|row| {
        format!("DEL {}", Vec::from_iter((0..VIEWS).map(|view| format!("{row}:{view}"))).join(" "))
    });
}

#[test]
fn no_read_is_stale_after_an_acknowledged_tag_inval() {
    race(|row| format!("TAG.INVAL row:{row}"));
}

#[test]
fn a_thousand_clients_that_miss_one_key_read_the_database_once() {
    const CLIENTS: usize = 1000;
    net::raise_open_files_limit(4 * CLIENTS);
    let (server, reads, together) = (&start(""), &AtomicU64::new(0), &Barrier::new(CLIENTS));
    thread::scope(|scope| {
        for mut client in Vec::from_iter((0..CLIENTS).map(|_| server.client())) {
            let miss = move || {
                together.wait();
                let got = get(&mut client, "hot PX 600000 WAIT 600000");
                let Some(token) = got.token else { return assert_eq!(got.value.unwrap(), "row") };
                reads.fetch_add(1, SeqCst);
                assert!(eventually(|| client.info("blocked_clients") == CLIENTS as u64 - 1));
                assert!(store(&mut client, "hot", &token, "VALUE row"));
            };
            thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, miss).unwrap();
        }
    });
    assert_eq!(reads.load(SeqCst), 1);
}

#[test]
fn a_contended_lock_has_one_holder_and_rising_tokens() {
    let (server, is_held, highest) = (start(""), &AtomicBool::new(false), &AtomicU64::new(0));
    thread::scope(|scope| {
        for (owner, mut client) in (0..8).map(|owner| (owner, server.client())) {
            scope.spawn(move || {
                for _ in 0..100 {
                    let reply = client.ok(&format!("FENCE.LOCK k {owner} PX 600000 WAIT 600000"));
                    let token = token_of(&reply).unwrap() as u64;
                    assert!(!is_held.swap(true, SeqCst) && highest.swap(token, SeqCst) < token);
                    assert_eq!(client.integer(&format!("FENCE.EXTEND k {token} PX 600000")), 1);
                    is_held.store(false, SeqCst);
                    assert_eq!(client.integer(&format!("FENCE.UNLOCK k {token}")), 1);
                }
            });
        }
    });
}

/// The server cannot enforce this rule, so this shows what it protects against.
#[test]
fn rule_an_invalidation_is_sent_only_once_its_commit_is_visible() {
    let server = start("");
    let cached_after = |key: &str, invalidates_early: bool| {
        let (mut reader, mut writer) = (server.client(), server.client());
        let mut invalidate = |now: bool| now.then(|| writer.ok(&format!("DEL {key}")));
        invalidate(invalidates_early);
        let token = super::lease(&mut reader, key);
        // The reader reads the old row here, and then the commit becomes visible.
        invalidate(!invalidates_early);
        store(&mut reader, key, &token, "VALUE old");
        get(&mut reader, key).value
    };
    assert_eq!(cached_after("early", true).as_deref(), Some("old"));
    assert_eq!(cached_after("in-order", false), None);
}
