use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;
use larder_collections::{Entry, KeyTable, Verdict, hash_bytes};

fn key(number: u32) -> [u8; 4] {
    number.to_le_bytes()
}

fn number(entry: &Entry) -> u32 {
    u32::from_le_bytes(entry.key().try_into().unwrap())
}

fn insert(table: &mut KeyTable, number: u32, deadline: Option<i64>) {
    let hash = hash_bytes(&key(number));
    table.insert(hash, Entry::string(&key(number), b"", deadline));
    deadline.into_iter().for_each(|deadline| table.note_deadline(hash, deadline));
}

fn remove(table: &mut KeyTable, number: u32) -> bool {
    table.remove(hash_bytes(&key(number)), &key(number)).is_some()
}

#[test]
fn it_holds_what_a_set_holds_while_it_grows_and_shrinks() {
    let mut rng = Rng::with_seed(1);
    let (mut table, mut model) = (KeyTable::default(), BTreeSet::new());
    for odds_of_inserting in [90, 5, 70, 0] {
        for _ in 0..6000 {
            let number = rng.u32(..2500);
            assert_eq!(
                table.get(hash_bytes(&key(number)), &key(number)).is_some(),
                model.contains(&number)
            );
            if rng.u8(..100) >= odds_of_inserting {
                assert_eq!(remove(&mut table, number), model.remove(&number));
            } else if model.insert(number) {
                insert(&mut table, number, None);
            }
        }
        assert_eq!(table.len(), model.len());
        assert_eq!(BTreeSet::from_iter(table.iter().map(number)), model);
        let (random, count) = (rng.u64(..), rng.usize(1..100));
        assert_eq!(table.words_from(random).count(), model.len());
        let odd = table.words_from(random).map(number).filter(|number| number % 2 == 1);
        let best = table.best_from(random, count, |entry| {
            Some(number(entry) as i64).filter(|number| number % 2 == 1)
        });
        assert_eq!(best.map(|(_, entry)| number(entry)), odd.take(count).max());
    }
}

#[test]
fn a_scan_meets_each_lasting_key_once_while_others_come_and_go() {
    const LASTING: u32 = 500;
    let mut table = KeyTable::default();
    (0..LASTING).for_each(|number| insert(&mut table, number, None));
    let (mut met, mut cursor, mut passing) =
        (HashMap::<u32, u32>::new(), Some(0), LASTING..LASTING);
    for round in 0.. {
        let Some(at) = cursor else { break };
        cursor = table.scan(at, |entry| *met.entry(number(entry)).or_default() += 1);
        for _ in 0..100 {
            if round / 30 % 2 == 0 {
                insert(&mut table, passing.end, None);
                passing.end += 1;
            } else {
                assert!(remove(&mut table, passing.next().unwrap()));
            }
        }
    }
    assert!((0..LASTING).all(|number| met[&number] == 1));
}

#[test]
fn a_sweep_removes_exactly_what_is_due() {
    let mut table = KeyTable::default();
    (0..3000)
        .for_each(|number| insert(&mut table, number, (number % 3 > 0).then_some(number.into())));
    for now in [1000, 2000, 4000] {
        let judge = |entry: &mut Entry| match entry.deadline().unwrap() {
            deadline if deadline < now => Verdict::Expired,
            deadline => Verdict::LivesUntil(deadline),
        };
        let mut cursor = Some(0);
        while let Some(at) = cursor {
            cursor = table.sweep(at, now, judge, drop);
        }
        let lasting = (0..3000).filter(|&number| number % 3 == 0 || i64::from(number) >= now);
        assert_eq!(BTreeSet::from_iter(table.iter().map(number)), lasting.collect());
        assert!(table.earliest_deadline() >= now);
    }
}

#[test]
fn a_key_costs_the_table_under_fourteen_bytes() {
    let mut table = KeyTable::default();
    for number in 1..=8000 {
        insert(&mut table, number, None);
        assert!(number < 1000 || table.heap_bytes() < table.len() * 14, "at {number} keys");
    }
}
