//! Random operations, compared with a plain map.

use std::collections::BTreeMap;

use fastrand::Rng;
use store::*;

use crate::rig::*;

type Model = BTreeMap<String, String>;

const LAYOUTS: [&str; 4] = ["index=tag unique=mail", "index=tag", "", "index=size index=tag"];

fn key(random: &mut Rng) -> String {
    format!("k{}", random.u8(..30))
}

fn data(random: &mut Rng, elapsed: u32) -> String {
    let tags =
        String::from_iter((0..random.usize(..4)).map(|_| format!("tag={} ", random.u8(..5))));
    format!(
        "{tags}mail={} size={} at={}",
        random.u8(..60),
        random.u8(..3),
        elapsed + random.u32(1..30)
    )
}

fn clashes(model: &Model, key: &str, data: &str) -> bool {
    let mail = |data: &str| values(data.as_bytes(), "mail").next().map(String::from);
    model.iter().any(|(other, theirs)| other != key && mail(theirs) == mail(data))
}

/// Makes a few writes through `write`, and the same to the model.
fn write_some(
    table: &AnyTable,
    keys: &[String],
    elapsed: u32,
    model: &mut Model,
    random: &mut Rng,
    mut write: impl FnMut(&[u8], Option<&[u8]>) -> (Result<()>, Snapshot),
) {
    let mut last = None;
    for _ in 0..keys.len() * 2 {
        let key = random.choice(keys).unwrap();
        let data = (random.u8(..4) > 0).then(|| data(random, elapsed));
        let (outcome, snapshot) = write(key.as_bytes(), data.as_deref().map(str::as_bytes));
        match data {
            Some(data) if table.index("mail").is_some() && clashes(model, key, &data) => {
                assert!(matches!(outcome, Err(Error::Duplicate { .. })));
            }
            Some(data) => outcome.map(|()| _ = model.insert(key.clone(), data)).unwrap(),
            None => outcome.map(|()| _ = model.remove(key)).unwrap(),
        }
        last = Some(snapshot);
    }
    compare(&last.unwrap(), table, model, random);
}

fn compare(snapshot: &Snapshot, table: &AnyTable, model: &Model, random: &mut Rng) {
    assert_eq!(rows(snapshot, table), *model);
    assert_indexes_agree(snapshot, table);
    let [low, high, probe] = [(); 3].map(|()| key(random));
    let found = snapshot.get(table, probe.as_bytes()).unwrap();
    assert_eq!(found.map(|row| text(row.data())).as_ref(), model.get(&probe));

    let range = Range::all().after(low.as_bytes()).through(high.as_bytes());
    let mut expected =
        Vec::from_iter(model.keys().filter(|key| range.contains(key.as_bytes())).cloned());
    let direction = if random.bool() { Direction::Forward } else { Direction::Backward };
    if direction == Direction::Backward {
        expected.reverse();
    }
    let keys = |rows: Rows| Vec::from_iter(rows.map(|row| text(row.unwrap().key())));
    let mut scan = snapshot.scan(table, &range, direction);
    let Some(first) = scan.next().transpose().unwrap() else { return assert!(expected.is_empty()) };
    assert_eq!(text(first.key()), expected.remove(0));
    assert_eq!(
        keys(snapshot.scan(table, &range.resume(first.key(), direction), direction)),
        expected
    );
    scan.seek(probe.as_bytes());
    expected
        .retain(|key| if direction == Direction::Forward { *key >= probe } else { *key <= probe });
    assert_eq!(keys(scan), expected);
}

fn run(seed: u64, fixed: &str) {
    let (mut rig, mut random) = (Rig::new(), Rng::with_seed(seed));
    let define = |rig: &Rig, layout: &str| rig.define("t", &format!("{layout} {fixed}"));
    define(&rig, LAYOUTS[0]);
    let (mut model, mut elapsed) = (Model::new(), 0);
    let mut earlier: Option<(Snapshot, Table<Words>, Model)> = None;
    for _ in 0..250 {
        let table = rig.table("t");
        let keys = Vec::from_iter((0..random.usize(1..12)).map(|_| key(&mut random)));
        match random.u8(..100) {
            0..50 => {
                let mut batch =
                    rig.store.lock_all(keys.iter().map(|it| table.lock_id(it.as_bytes())));
                write_some(&table, &keys, elapsed, &mut model, &mut random, |key, data| {
                    let outcome = match data {
                        Some(data) => batch.put(&table, key, data),
                        None => batch.delete(&table, key),
                    };
                    (outcome, batch.snapshot())
                });
                batch.commit().unwrap();
            }
            50..75 => {
                let (mut transaction, mut draft) = (rig.store.begin(), model.clone());
                write_some(&table, &keys, elapsed, &mut draft, &mut random, |key, data| {
                    let outcome = match data {
                        Some(data) => transaction.put(&table, key, data),
                        None => transaction.delete(&table, key),
                    };
                    (outcome, transaction.snapshot())
                });
                if random.bool() {
                    transaction.commit().unwrap();
                    model = draft;
                }
            }
            75..85 => {
                let is_possible = model.iter().all(|(key, data)| !clashes(&model, key, data));
                define(&rig, LAYOUTS[random.usize(usize::from(!is_possible)..LAYOUTS.len())]);
            }
            85..93 => earlier = Some((rig.store.snapshot(), table.clone(), model.clone())),
            93..95 => rig.store.flush().unwrap(),
            95 => rig.store.compact().unwrap(),
            96 => {
                let mut edit = rig.catalog.edit();
                edit.truncate(&table).unwrap();
                edit.commit().unwrap();
                model.clear();
            }
            _ => {
                drop((table, earlier.take()));
                rig = rig.reopen();
            }
        }
        rig.store.catch_up().unwrap();
        compare(&rig.store.snapshot(), &rig.table("t"), &model, &mut random);
        assert_whole(&rig.store, &rig.table("t"));
        if let Some((snapshot, table, model)) = &earlier {
            compare(snapshot, table, model, &mut random);
        }
        // No write has a deadline in the past, so nothing falls due while it is checked.
        elapsed += 1;
        rig.pass(1);
        let deadline =
            |data: &str| values(data.as_bytes(), "at").next().unwrap().parse::<u32>().unwrap();
        model.retain(|_, data| deadline(data) > elapsed);
    }
}

#[test]
fn a_table_with_deadlines_and_a_feed_matches_a_map() {
    run(1, "expires=at feed=all");
}

#[test]
fn a_blind_table_matches_a_map() {
    run(2, "expires=at blind=yes");
}
