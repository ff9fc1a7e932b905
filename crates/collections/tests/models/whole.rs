//! Collections that are built whole, and prefetching that meets another value than it set out for.

use fastrand::Rng;
use larder_collections::hash::{Field, HashLimits, LargeHash};
use larder_collections::list::{End, LargeList, Limit};
use larder_collections::set::{LargeSet, SetLimits};
use larder_collections::stream::Stream;
use larder_collections::zset::{LargeZSet, Limits, Scored};
use larder_collections::{Collection, Entry, Part, StoredMut};

fn edit<T: Collection>(entry: &mut Entry) -> T::Mut<'_> {
    T::view_mut(StoredMut::new(entry).unwrap())
}

fn view<T: Collection>(entry: &Entry) -> T::Ref<'_> {
    T::view(entry.stored().unwrap())
}

fn built<T: Collection>(fill: impl FnOnce(T::Mut<'_>)) -> Entry {
    let mut entry = Entry::empty::<T>(b"key");
    fill(edit::<T>(&mut entry));
    entry
}

/// Every third is too long to lie in a bucket.
fn members(count: usize) -> Vec<Vec<u8>> {
    let width = |number| if number % 3 == 0 { 200 } else { 8 };
    (0..count).map(|number| format!("{number:x>0$}", width(number)).into_bytes()).collect()
}

fn slices(members: &[Vec<u8>]) -> Vec<&[u8]> {
    members.iter().map(Vec::as_slice).collect()
}

/// Each field's deadline is its place in the order.
fn hash_of(names: &[&[u8]]) -> Entry {
    let timed = |(name, at)| Field { name, value: b"value", deadline: Some(at) };
    let mut fields = Vec::from_iter(names.iter().copied().zip(0..).map(timed));
    built::<LargeHash>(|mut hash| hash.assign(&mut fields, HashLimits::default()))
}

fn sorted_set_of(members: &[&[u8]]) -> Entry {
    let scored = |(member, score)| Scored { score: f64::from(score), member };
    let mut items = Vec::from_iter(members.iter().copied().zip(0..).map(scored));
    built::<LargeZSet>(|mut set| set.assign(&mut items, Limits::default()))
}

#[test]
fn a_filled_set_has_the_form_and_order_of_one_that_grew() {
    let (limits, mut rng) =
        (SetLimits { integers: 6, entries: 4, member_len: 3 }, Rng::with_seed(1));
    for _ in 0..500 {
        let mut pool =
            ["5", "-3", "70", "8", "1", "900", "2", "4", "a", "b", "long"].map(str::as_bytes);
        let pool = &mut pool[..rng.usize(6..12)];
        rng.shuffle(pool);
        let members = &pool[..rng.usize(..=pool.len())];
        let filled = built::<LargeSet>(|mut set| set.fill(members, limits));
        let grown =
            built::<LargeSet>(|mut set| members.iter().for_each(|it| _ = set.insert(it, limits)));
        let describe = |entry: &Entry| {
            let mut listed = Vec::from_iter(view::<LargeSet>(entry).iter().map(|it| it.to_vec()));
            let encoding = LargeSet::encoding(entry.stored().unwrap());
            if encoding == "hashtable" {
                listed.sort();
            }
            (encoding, listed)
        };
        assert_eq!(describe(&filled), describe(&grown), "{members:?}");
    }
}

#[test]
fn collections_that_were_built_whole_can_be_taken_apart() {
    for count in [1, 10, 17, 64, 65, 3000] {
        let members = members(count);
        let members = slices(&members);
        let (mut hash, mut sorted) = (hash_of(&members), sorted_set_of(&members));
        let mut set = built::<LargeSet>(|mut set| set.assign(&members, SetLimits::default()));
        for (member, at) in members.iter().zip(0..) {
            assert_eq!(view::<LargeHash>(&hash).next_deadline(), Some(at));
            assert_eq!(view::<LargeZSet>(&sorted).rank(member), Some((0, at as f64)));
            assert!(edit::<LargeHash>(&mut hash).remove(member));
            assert!(edit::<LargeZSet>(&mut sorted).remove(member));
            assert!(edit::<LargeSet>(&mut set).remove(member));
        }
        assert!(LargeHash::is_void(hash.stored().unwrap()));
        assert!(LargeZSet::is_void(sorted.stored().unwrap()));
        assert!(LargeSet::is_void(set.stored().unwrap()));
        let large_len = (count > 16).then_some(0);
        assert_eq!([&hash, &sorted, &set].map(Entry::large_len), [large_len; 3]);
    }
}

#[test]
fn a_few_long_members_stay_in_their_entry_under_the_large_forms_name() {
    for (count, width, is_large) in
        [(1, 65, false), (16, 100, false), (17, 65, true), (3, 900, true)]
    {
        let members = Vec::from_iter((0..count).map(|nth| format!("{nth:x>width$}").into_bytes()));
        let members = slices(&members);
        let grown_hash = built::<LargeHash>(|mut hash| {
            let fields = members.iter().map(|name| Field::new(name, b"value"));
            fields.for_each(|field| _ = hash.insert(field, HashLimits::default()));
        });
        let grown_sorted = built::<LargeZSet>(|mut set| {
            members.iter().for_each(|member| set.update(member, Limits::default(), |_| Some(1.0)));
        });
        let grown_set = built::<LargeSet>(|mut set| {
            members.iter().for_each(|member| _ = set.insert(member, SetLimits::default()));
        });
        let set = built::<LargeSet>(|mut set| set.assign(&members, SetLimits::default()));
        let check = |entry: &Entry, encoding, expected| {
            assert_eq!((entry.is_large(), encoding), (is_large, expected), "{count} of {width}");
            assert!(is_large || entry.heap_bytes() < count * (width + 16) + 64);
        };
        for hash in [hash_of(&members), grown_hash] {
            check(&hash, LargeHash::encoding(hash.stored().unwrap()), "hashtable");
        }
        for sorted in [sorted_set_of(&members), grown_sorted] {
            check(&sorted, LargeZSet::encoding(sorted.stored().unwrap()), "skiplist");
        }
        for set in [set, grown_set] {
            check(&set, LargeSet::encoding(set.stored().unwrap()), "hashtable");
        }
    }
}

#[test]
fn prefetching_ends_whatever_values_its_stages_meet() {
    let members = members(2000);
    let mut values = vec![built::<Stream>(|_| {})];
    for members in [&members[..1], &members[..17], &members[..60], &members].map(slices) {
        values.extend([hash_of(&members), sorted_set_of(&members)]);
        values.push(built::<LargeSet>(|mut set| set.assign(&members, SetLimits::default())));
        values.push(built::<LargeList>(|mut list| list.push(End::Back, &members, Limit::new(1))));
    }
    let mut rng = Rng::with_seed(1);
    for _ in 0..20_000 {
        let (member, number) = (&members[rng.usize(..members.len())][..], rng.i64(-2100..2100));
        let parts = [
            Part::Size,
            Part::Whole,
            Part::Member(member),
            Part::Rank(number),
            Part::Rank(i64::MIN),
            Part::Beyond(End::Front),
            Part::Beyond(End::Back),
            Part::Score(number as f64),
            Part::Scored(member, number as f32),
        ];
        let (mut part, mut value) = (parts[rng.usize(..parts.len())], &values[0]);
        for stage in 0..Part::STAGES as u8 {
            if stage == 0 || rng.usize(..3) == 0 {
                value = &values[rng.usize(..values.len())];
            }
            value.prefetch_value(&mut part, stage);
        }
        assert!(!value.is_large() || matches!(part, Part::Nothing | Part::Found(_)));
    }
}
