//! Hashes against a `BTreeMap`.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use larder_collections::hash::{Field, Hash, HashLimits, HashMut, LargeHash};
use larder_collections::{Collection, Entry, Population, StoredMut};

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<i64>)>;

fn view(entry: &Entry) -> Hash<'_> {
    LargeHash::view(entry.stored().unwrap())
}

fn edit(entry: &mut Entry) -> HashMut<'_> {
    LargeHash::view_mut(StoredMut::new(entry).unwrap())
}

fn encoding(entry: &Entry) -> &'static str {
    LargeHash::encoding(entry.stored().unwrap())
}

fn is_live(deadline: Option<i64>, now: i64) -> bool {
    deadline.is_none_or(|deadline| deadline >= now)
}

fn assert_same(hash: Hash<'_>, model: &Model, now: i64) {
    let owned = |field: Field<'_>| (field.name.to_vec(), (field.value.to_vec(), field.deadline));
    let (live, expired): (Model, Model) =
        model.clone().into_iter().partition(|(_, (_, deadline))| is_live(*deadline, now));
    let hash = hash.at(now);
    assert_eq!(hash.len(), live.len());
    assert_eq!(hash.iter().count(), live.len());
    assert_eq!(hash.iter().map(owned).collect::<Model>(), live);
    assert_eq!(hash.expired().map(owned).collect::<Model>(), expired);
    assert_eq!(hash.next_deadline(), model.values().filter_map(|(_, deadline)| *deadline).min());
    assert!(expired.keys().all(|name| hash.get(name).is_none()));
    let chosen = hash.choose(&mut Rng::with_seed(now as u64));
    assert_eq!(chosen.map(|field| live.contains_key(field.name)), live.keys().next().map(|_| true));
}

/// Grows the hash for a while, then shrinks it, twice over.
fn exercise(seed: u64, names: usize, longest_value: usize, limits: HashLimits) {
    let rng = &mut Rng::with_seed(seed);
    let (mut entry, mut model) = (Entry::empty::<LargeHash>(b"key"), Model::new());
    let steps = names * 12;
    for step in 0..steps {
        let now = step as i64;
        let number = rng.usize(..names);
        let name = if number == 0 { Vec::new() } else { format!("f{number}").into_bytes() };
        let value = vec![rng.u8(..); rng.usize(..=longest_value)];
        let deadline = rng.bool().then(|| now + rng.i64(0..names as i64 * 4));
        let is_shrinking = step * 4 / steps % 2 == 1;
        let mut hash = edit(&mut entry);
        match if is_shrinking { rng.u8(4..60) } else { rng.u8(..9) } {
            0..=4 => {
                let is_new = hash.insert(Field { name: &name, value: &value, deadline }, limits);
                assert_eq!(is_new, model.insert(name.clone(), (value, deadline)).is_none());
            }
            5 => {
                hash.update_value(&name, limits, |old| {
                    assert_eq!(old, model.get(&name).map(|(value, _)| &value[..]));
                    Some(&value)
                });
                model.entry(name.clone()).or_default().0 = value;
            }
            6 => {
                let existed = model.get_mut(&name).map(|field| field.1 = deadline).is_some();
                assert_eq!(hash.set_deadline(&name, deadline), existed);
            }
            7 => {
                let due = model.values().filter(|(_, deadline)| !is_live(*deadline, now)).count();
                let removed = hash.remove_expired(now, 2);
                assert_eq!(removed.len(), due.min(2));
                assert!(removed.iter().all(|name| !is_live(model.remove(&**name).unwrap().1, now)));
            }
            _ => assert_eq!(hash.remove(&name), model.remove(&name).is_some()),
        }
        assert_eq!(view(&entry).value(&name), model.get(&name).map(|(value, _)| &value[..]));
        if step % (names / 4) == 0 {
            entry = entry.duplicate(b"copy");
            assert_same(view(&entry), &model, now);
        }
    }
    for name in model.keys() {
        assert!(edit(&mut entry).remove(name));
    }
    assert!(LargeHash::is_void(entry.stored().unwrap()));
    assert_eq!(view(&entry).next_deadline(), None);
}

#[test]
fn a_packed_hash_matches_the_model() {
    for seed in 0..20 {
        exercise(seed, 4 + seed as usize * 8, 64, HashLimits::default());
    }
}

#[test]
fn a_hash_that_outgrows_its_limits_matches_the_model() {
    for seed in 0..20 {
        exercise(seed, 60, 20 + seed as usize, HashLimits { entries: 30, value_len: 32 });
    }
}

#[test]
fn a_hash_of_a_few_long_values_matches_the_model() {
    for seed in 0..40 {
        exercise(seed, 4 + seed as usize / 2, 100 + 20 * seed as usize, HashLimits::default());
    }
}

#[test]
fn a_large_hash_with_short_and_long_values_matches_the_model() {
    exercise(1, 1500, 10, HashLimits::default());
    exercise(2, 1000, 300, HashLimits::default());
    exercise(3, 20, 100_000, HashLimits::default());
}

#[test]
fn a_packed_hash_lists_deadlines_first_and_then_keeps_insertion_order() {
    let mut entry = Entry::empty::<LargeHash>(b"key");
    for name in [b"e", b"d", b"c", b"b", b"a"] {
        edit(&mut entry).insert(Field::new(name, b"value"), HashLimits::default());
    }
    assert_eq!(encoding(&entry), "listpack");
    edit(&mut entry).set_deadline(b"b", Some(20));
    edit(&mut entry).set_deadline(b"a", Some(10));
    edit(&mut entry).set_deadline(b"d", Some(20));
    assert_eq!(view(&entry).iter().map(|field| field.name[0]).collect::<Vec<_>>(), b"adbec");
    assert_eq!(encoding(&entry), "listpackex");
}

#[test]
fn a_scan_skips_expired_fields() {
    let mut entry = Entry::empty::<LargeHash>(b"key");
    for number in 0..1000u16 {
        let field =
            Field { name: &number.to_be_bytes(), value: b"", deadline: Some(number.into()) };
        edit(&mut entry).insert(field, HashLimits::default());
    }
    assert_eq!(encoding(&entry), "hashtable");
    let mut seen = BTreeSet::new();
    let cursor = view(&entry).at(990).scan(0, usize::MAX, |field| _ = seen.insert(field.deadline));
    assert_eq!((cursor, seen), (0, (990..1000).map(Some).collect()));
}
