use std::collections::BTreeMap;
use std::time::Duration;

use collections::set::{LargeSet, SetLimits};
use collections::{Collection, Entry};
use config::Config;
use fastrand::Rng;
use larder_keyspace::{Contended, Db, Event, Expiry, Flush, Sweeper, Walk, WrongType};

use crate::roaming_db;

const DATABASES: u32 = 3;

/// By database and key: the deadline, and the string or the sorted members.
type Data = BTreeMap<(u32, Vec<u8>), (Option<i64>, Vec<Vec<u8>>)>;

fn record(data: &mut Data, database: u32, entry: &Entry) {
    let mut items = match entry.stored::<LargeSet>() {
        Some(set) => LargeSet::view(set).iter().map(|member| member.as_ref().to_vec()).collect(),
        None => vec![entry.as_str().unwrap().to_vec()],
    };
    items.sort();
    let earlier = data.insert((database, entry.key().to_vec()), (entry.deadline(), items));
    assert!(earlier.is_none(), "a key was saved twice");
}

fn add_members(db: &mut Db, key: &[u8], members: std::ops::Range<u32>) {
    let _: Result<_, WrongType> = db.upsert::<LargeSet, _, _>(key, |mut set, edit| {
        members.for_each(|number| {
            _ = set.insert(format!("member {number}").as_bytes(), SetLimits::default())
        });
        edit.changed(Event::set("sadd"), 1);
        Ok(())
    });
}

fn change_something(db: &mut Db, rng: &mut Rng, sweeping: bool) {
    db.select(rng.u32(..DATABASES));
    let [key, other] = [(); 2].map(|()| rng.u32(..1500).to_string().into_bytes());
    let soon = db.now() + rng.i64(1..500);
    match rng.u32(..1000) {
        0 if sweeping => db.flush(rng.u8(..4) == 0, Flush::Sync),
        1..5 if sweeping => db.swap_databases(rng.u32(..DATABASES), rng.u32(..DATABASES)),
        ..400 => db.set_string(&key, &other, Expiry::Clear),
        400..420 => db.set_string(&key, &other.repeat(9000), Expiry::Keep),
        420..550 => _ = db.set_deadline(&key, Some(soon)),
        550..700 => _ = db.remove(&key),
        700..850 => _ = db.relocate(&key, (rng.u32(..DATABASES), &other), [Event::DEL; 2]),
        850..990 => add_members(db, &key, rng.u32(..5)..5),
        _ => add_members(db, &key, rng.u32(..50)..rng.u32(200..300)),
    }
}

#[test]
fn a_snapshot_equals_the_data_at_its_start_whatever_happens_meanwhile() {
    let (mut db, clock) = roaming_db(Config::default());
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        (0..3000).for_each(|_| change_something(&mut db, &mut rng, false));
        let mut expected = Data::new();
        for database in 0..DATABASES {
            db.select(database);
            db.entries().for_each(|entry| record(&mut expected, database, entry));
        }
        let mut snapshot = db.begin_snapshot().unwrap();
        assert!(db.begin_snapshot().is_none(), "one runs at a time");
        db.unlock();

        let mut saved = Data::new();
        // Some are given up half way, which must not spoil the next.
        let gives_up = seed % 4 == 1;
        for step in 0.. {
            let walk = snapshot.walk(|database, entry, _| record(&mut saved, database, entry));
            snapshot.collect().for_each(|found| record(&mut saved, found.database, &found.entry));
            if walk == Walk::Done || gives_up && step == 300 {
                break;
            }
            db.lock_roaming().unwrap();
            change_something(&mut db, &mut rng, true);
            db.unlock();
            if step % 200 == 0 {
                clock.advance(Duration::from_millis(40));
                db.refresh();
                let mut sweeper = Sweeper::default();
                while sweeper.step(&mut db) {
                    db.unlock();
                }
            }
        }
        assert!(gives_up || saved == expected, "seed {seed}");
        drop(snapshot);
        db.lock_roaming().unwrap();
    }
}

#[test]
fn only_the_writers_of_a_huge_value_wait_for_it_to_be_read() {
    let (mut db, _) = roaming_db(Config::default());
    add_members(&mut db, b"huge", 0..100_000);
    let mut snapshot = db.begin_snapshot().unwrap();
    let mut try_lock = |key: &[u8], writes| {
        db.unlock();
        db.lock_key(key, writes)
    };
    assert_eq!(try_lock(b"huge", true), Err(Contended));
    let mut aside = Vec::from_iter(snapshot.collect());
    assert!(aside[0].is_huge());
    assert_eq!(try_lock(b"huge", true), Err(Contended));
    assert_eq!(try_lock(b"huge", false), Ok(()));
    assert_eq!(try_lock(b"other", true), Ok(()));
    aside.clear();
    assert_eq!(try_lock(b"huge", true), Ok(()));
    db.unlock();
}

#[test]
fn writers_that_outrun_the_reader_go_on_at_its_pace() {
    let (mut db, _) = roaming_db(Config::default());
    let keys = || (0..4000).map(|number: u32| number.to_string().into_bytes());
    keys().for_each(|key| db.set_string(&key, &[0; 10_000], Expiry::Clear));
    let mut snapshot = db.begin_snapshot().unwrap();
    db.unlock();
    let mut unwritten = keys().peekable();
    let mut write_until_stopped = || {
        let mut written = 0;
        while let Some(key) = unwritten.next_if(|key| db.lock_key(key, true).is_ok()) {
            db.set_string(&key, b"new", Expiry::Clear);
            db.unlock();
            written += 1;
        }
        written
    };
    assert!((2000..2600).contains(&write_until_stopped()));
    let mut backlog = snapshot.collect();
    for _ in 0..5 {
        assert_eq!(backlog.by_ref().take(100).count(), 100);
        assert!((70..130).contains(&write_until_stopped()));
    }
}

#[test]
fn a_snapshot_of_some_slots_has_just_those_and_spoils_no_later_one() {
    let (mut db, _) = roaming_db(Config { cluster_enabled: true, ..Config::default() });
    let mut rng = Rng::with_seed(1);
    (0..2000).for_each(|_| change_something(&mut db, &mut rng, false));
    for slots in [0..4096, 2000..9000, 0..16384] {
        let mut expected = Data::new();
        let wanted = db.all_stored().filter(|(_, entry)| slots.contains(&spec::slot(entry.key())));
        wanted.for_each(|(database, entry)| record(&mut expected, database, entry));
        let mut snapshot = db.begin_snapshot_of(slots).unwrap();
        (0..500).for_each(|_| change_something(&mut db, &mut rng, false));
        let doomed = (3000..3500).map(|slot| db.slot_size(slot)).sum();
        assert_eq!(db.drop_slots(3000..3500, Flush::Sync), doomed);
        db.unlock();

        let mut saved = Data::new();
        while snapshot.walk(|database, entry, _| record(&mut saved, database, entry)) != Walk::Done
        {
        }
        snapshot.collect().for_each(|it| record(&mut saved, it.database, &it.entry));
        assert!(saved == expected && !saved.is_empty());
        drop(snapshot);
        db.lock_roaming().unwrap();
    }
}
