//! Sets against a `BTreeSet`, and the promises of the table behind the large forms.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use larder_collections::set::{LargeSet, Set, SetLimits, SetMut};
use larder_collections::{Collection, Entry, Population, StoredMut};

fn view(entry: &Entry) -> Set<'_> {
    LargeSet::view(entry.stored().unwrap())
}

fn edit(entry: &mut Entry) -> SetMut<'_> {
    LargeSet::view_mut(StoredMut::new(entry).unwrap())
}

fn set_of(members: impl IntoIterator<Item: ToString>) -> Entry {
    let mut entry = Entry::empty::<LargeSet>(b"key");
    for member in members {
        edit(&mut entry).insert(member.to_string().as_bytes(), SetLimits::default());
    }
    entry
}

fn encoding(entry: &Entry) -> &'static str {
    LargeSet::encoding(entry.stored().unwrap())
}

fn spelled(entry: &Entry) -> Vec<String> {
    view(entry).iter().map(|member| String::from_utf8(member.to_vec()).unwrap()).collect()
}

fn named(number: usize) -> String {
    format!("member:{number:07}")
}

fn exercise(seed: u64, pool: &[String]) {
    let rng = &mut Rng::with_seed(seed);
    let (mut entry, mut model) = (Entry::empty::<LargeSet>(b"key"), BTreeSet::new());
    for insert_percent in [90, 10, 60, 0] {
        for _ in 0..pool.len() * 3 {
            let member = rng.choice(pool).unwrap();
            assert_eq!(view(&entry).contains(member.as_bytes()), model.contains(member));
            if rng.u8(..100) < insert_percent {
                let is_new = edit(&mut entry).insert(member.as_bytes(), SetLimits::default());
                assert_eq!(is_new, model.insert(member.clone()));
            } else {
                assert_eq!(edit(&mut entry).remove(member.as_bytes()), model.remove(member));
            }
            assert_eq!(view(&entry).len(), model.len());
            assert_eq!(LargeSet::is_void(entry.stored().unwrap()), model.is_empty());
        }
        entry = entry.duplicate(b"copy");
        let mut members = spelled(&entry);
        members.sort();
        assert!(members.iter().eq(&model));
    }
}

#[test]
fn sets_of_every_form_match_the_model() {
    for seed in 0..12 {
        let rng = &mut Rng::with_seed(seed);
        let size = 1 << seed;
        let mut pool: Vec<_> =
            (0..size).map(|_| (rng.i64(..) >> rng.u8(..64)).to_string()).collect();
        exercise(seed, &pool);
        pool.extend(["", "-0", "007", "+1", "9223372036854775808"].map(String::from));
        exercise(seed, &pool);
        pool.extend((0..size).map(|_| "x".repeat(rng.usize(..300))));
        exercise(seed, &pool);
    }
}

#[test]
fn integers_are_sorted_and_other_members_keep_their_order() {
    let integers = [127, -128, 128, -129, 0, i64::MAX, 1 << 23, i64::MIN];
    let mut sorted = integers;
    sorted.sort_unstable();
    assert_eq!(spelled(&set_of(integers)), sorted.map(|integer| integer.to_string()));
    assert_eq!(spelled(&set_of(["3", "1", "b", "a", "2"])), ["1", "3", "b", "a", "2"]);
}

#[test]
fn forms_change_at_the_limits() {
    assert_eq!(encoding(&set_of(0..512)), "intset");
    assert_eq!(encoding(&set_of(0..513)), "hashtable");
    assert_eq!(encoding(&set_of((0..128).map(named))), "listpack");
    assert_eq!(encoding(&set_of((0..129).map(named))), "hashtable");
    assert_eq!(encoding(&set_of(["x".repeat(64)])), "listpack");
    assert_eq!(encoding(&set_of(["x".repeat(65)])), "hashtable");
}

#[test]
fn a_scan_meets_each_lasting_member_once_while_the_set_grows_and_shrinks() {
    let (lasting, passing) = (0..600, 600..2600);
    let mut entry = set_of(lasting.clone().map(named));
    let (mut cursor, mut seen) = (0, Vec::new());
    for round in 0.. {
        cursor = view(&entry).scan(cursor, 40, |member| seen.push(member.to_vec()));
        assert!(cursor < 1 << 53);
        if cursor == 0 {
            break;
        }
        for member in passing.clone().map(named) {
            match round % 2 {
                0 => edit(&mut entry).insert(member.as_bytes(), SetLimits::default()),
                _ => edit(&mut entry).remove(member.as_bytes()),
            };
        }
    }
    seen.retain(|member| member[..] < *named(lasting.end).as_bytes());
    seen.sort();
    assert!(seen.into_iter().eq(lasting.map(|number| named(number).into_bytes())));
}

#[test]
fn random_choices_are_fair() {
    const EACH: usize = 200;
    let rng = &mut Rng::with_seed(7);
    for entry in [set_of(0..40), set_of((0..40).map(named)), set_of((0..200).map(named))] {
        let set = view(&entry);
        for count in [1, 2, 20] {
            let mut tally = BTreeMap::new();
            for _ in 0..set.len() * EACH / count {
                let chosen: BTreeSet<_> =
                    set.choose_distinct(count, rng).map(|member| member.to_vec()).collect();
                assert_eq!(chosen.len(), count);
                chosen.into_iter().for_each(|member| *tally.entry(member).or_insert(0) += 1);
            }
            // Seven standard deviations either way.
            assert_eq!(tally.len(), set.len());
            assert!(tally.values().all(|hits| (EACH / 2..EACH * 3 / 2).contains(hits)));
        }
    }
}

#[test]
fn a_large_set_spends_few_bytes_on_each_member_and_gives_them_back() {
    const MEMBERS: usize = 60_000;
    let mut entry = set_of((0..MEMBERS).map(named));
    assert!(entry.heap_bytes() < MEMBERS * (named(0).len() + 4));
    for number in 10..MEMBERS {
        assert!(edit(&mut entry).remove(named(number).as_bytes()));
    }
    assert!(entry.heap_bytes() < 1000);
}

#[test]
fn every_member_can_be_drawn_from_a_set_that_was_filled_in_scan_order_or_has_shrunk() {
    let rng = &mut Rng::with_seed(3);
    let (source, mut entry) = (set_of((0..2000).map(named)), Entry::empty::<LargeSet>(b"key"));
    view(&source).scan(0, usize::MAX, |member| {
        edit(&mut entry).insert(&member, SetLimits::default());
    });
    for len in [2000, 700, 90, 3] {
        edit(&mut entry).remove_all(&(len..2000).map(named).collect::<Vec<_>>());
        let draws = view(&entry).choose_repeatedly(len, rng).take(len * 30);
        assert_eq!(draws.map(|member| member.to_vec()).collect::<BTreeSet<_>>().len(), len);
    }
}
