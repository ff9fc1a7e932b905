use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use fastrand::Rng;
use store::*;

use crate::rig::*;

#[test]
fn no_snapshot_shows_half_a_batch_while_buffers_are_flushed() {
    let rig = Rig::with(Options { memory_bytes: 2 << 20, ..options() });
    let bank = rig.define("bank", BANK);
    thread::scope(|scope| {
        let writers = [1, 2].map(|seed| {
            let (rig, bank, mut random) = (&rig, &bank, Rng::with_seed(seed));
            scope.spawn(move || {
                (0..1000).for_each(|_| _ = transfer(&rig.store, bank, &mut random, "x").unwrap())
            })
        });
        while !writers.iter().all(|writer| writer.is_finished()) {
            let snapshot = rig.store.snapshot();
            assert_eq!(total(&snapshot, &bank), 0);
            assert_indexes_agree(&snapshot, &bank);
        }
    });
    assert_whole(&rig.store, &bank);
}

#[test]
fn a_held_lock_stops_no_writer_of_another_row() {
    let rig = Rig::new();
    let table = rig.define("t", "index=tag feed=all");
    let mut held = rig.store.lock(&table, b"held");
    held.put(&table, b"held", b"tag=a").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| rig.put("t", "free", "tag=a").wait().unwrap()).join().unwrap()
    });
    held.commit().unwrap();
    assert_whole(&rig.store, &table);
}

#[test]
fn of_two_batches_that_claim_a_unique_key_the_second_fails() {
    let rig = Rig::new();
    let table = rig.define("t", "unique=mail");
    let mut slow = rig.store.lock(&table, b"slow");
    slow.put(&table, b"slow", b"mail=x").unwrap();
    thread::scope(|scope| _ = scope.spawn(|| rig.put("t", "quick", "mail=x")));
    assert!(matches!(slow.commit(), Err(Error::Duplicate { holder, .. }) if holder == b"quick"));
    assert_whole(&rig.store, &table);
}

#[test]
fn indexes_build_under_writes_through_outdated_handles() {
    let rig = Rig::new();
    let outdated = rig.define("t", "");
    let data = |number: u32, tag: u32| format!("mail={number} tag={tag}");
    (0..1500).for_each(|number| _ = rig.put("t", &number.to_string(), data(number, 0)));
    let is_built = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = Rng::with_seed(1);
            while !is_built.load(Relaxed) {
                let number = random.u32(..2000);
                let key = number.to_string().into_bytes();
                let mut batch = rig.store.lock(&outdated, &key);
                match random.u32(..4) {
                    0 => batch.delete(&outdated, &key).unwrap(),
                    tag => batch.put(&outdated, &key, data(number, tag).as_bytes()).unwrap(),
                }
                batch.commit().unwrap();
            }
        });
        let table = rig.define("t", "index=tag unique=mail");
        let outcome = table.indexes().iter().try_for_each(Index::wait_built);
        is_built.store(true, Relaxed);
        outcome.unwrap();
    });
    assert_whole(&rig.store, &rig.table("t"));
}

#[tokio::test]
async fn many_waiters_share_their_syncs() {
    let rig = Rig::new();
    rig.define("t", "");
    let tickets = Vec::from_iter((0..200).map(|number| rig.put("t", &number.to_string(), "")));
    assert!(tickets.is_sorted_by(|a, b| a.seq() < b.seq()));
    tickets[199].clone().await.unwrap();
    assert!(tickets.iter().all(Ticket::is_synced));
    let unattended = rig.put("t", "k", "");
    wait_until(|| unattended.is_synced());
}

#[test]
fn commit_numbers_rise_across_a_restart_though_the_clock_went_back() {
    let rig = Rig::new();
    rig.define("t", "");
    let before = rig.put("t", "k", "").seq();
    rig.clock.set(START / 2);
    assert!(rig.reopen().put("t", "k", "").seq() > before);
}
