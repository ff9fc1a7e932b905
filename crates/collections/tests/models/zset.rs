use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use larder_collections::zset::{
    End, Interval, LargeZSet, Lex, Limits, Order, Scored, ZSet, ZSetMut,
};
use larder_collections::{Collection, Entry, StoredMut};

/// A sorted set beside a plain model of it. Every change goes to both.
struct Pair {
    entry: Entry,
    model: BTreeMap<Vec<u8>, f64>,
    limits: Limits,
}

impl Pair {
    fn new(limits: Limits) -> Self {
        Self { entry: Entry::empty::<LargeZSet>(b"key"), model: BTreeMap::new(), limits }
    }

    fn set(&self) -> ZSet<'_> {
        LargeZSet::view(self.entry.stored().unwrap())
    }

    fn set_mut(&mut self) -> ZSetMut<'_> {
        LargeZSet::view_mut(StoredMut::new(&mut self.entry).unwrap())
    }

    fn encoding(&self) -> &'static str {
        LargeZSet::encoding(self.entry.stored().unwrap())
    }

    fn sorted(&self) -> Vec<Scored<'_>> {
        let mut items: Vec<_> =
            self.model.iter().map(|(member, &score)| Scored { score, member }).collect();
        items.sort_by(|a, b| a.score.partial_cmp(&b.score).unwrap());
        items
    }

    fn put(&mut self, member: &[u8], score: f64) {
        let (expected, limits) = (self.model.insert(member.to_vec(), score), self.limits);
        self.set_mut().update(member, limits, |old| {
            assert_eq!(old, expected);
            Some(score)
        });
    }

    fn remove(&mut self, member: &[u8]) {
        assert_eq!(self.set_mut().remove(member), self.model.remove(member).is_some());
    }

    fn remove_ranks(&mut self, start: usize, count: usize) {
        let gone: Vec<_> =
            self.sorted().iter().skip(start).take(count).map(|item| item.member.to_vec()).collect();
        assert_eq!(self.set_mut().remove_ranks(start..start + count), gone.len());
        for member in gone {
            self.model.remove(&member);
        }
    }

    fn check(&self, rng: &mut Rng) {
        let (set, items) = (self.set(), self.sorted());
        assert_eq!(set.len(), items.len());
        assert_eq!(set.iter().collect::<Vec<_>>(), items);
        for (rank, item) in items.iter().enumerate() {
            assert_eq!(set.rank(item.member), Some((rank, item.score)));
        }
        assert_eq!(set.score(b"never added"), None);
        for _ in 0..8 {
            let start = rng.usize(..=items.len());
            let ranks = start..rng.usize(start..=items.len().min(start + 200));
            assert_eq!(set.get(start), items.get(start).copied());
            let mut listed = Vec::new();
            set.for_each(ranks.clone(), Order::Descending, |item| listed.push(item));
            listed.reverse();
            assert_eq!(listed, items[ranks]);

            let scores = interval(rng, |rng| rng.choice(&items).map_or(0.0, |item| item.score));
            let inside = items.iter().filter(|item| holds(scores, item.score));
            assert!(set.range(set.ranks_of_scores(scores)).eq(inside.copied()));
        }
    }
}

fn interval<T>(rng: &mut Rng, value: impl Fn(&mut Rng) -> T) -> Interval<T> {
    let mut end = || End { value: value(rng), is_exclusive: rng.bool() };
    Interval { min: end(), max: end() }
}

fn holds<T: PartialOrd>(Interval { min, max }: Interval<T>, value: T) -> bool {
    (min.value < value || (min.value == value && !min.is_exclusive))
        && (value < max.value || (max.value == value && !max.is_exclusive))
}

fn any_score(rng: &mut Rng) -> f64 {
    match rng.u8(..8) {
        0 => [f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN_POSITIVE][rng.usize(..4)],
        1 => (rng.i64(..) >> rng.u32(..64)) as f64,
        2 => (rng.i64(..) >> rng.u32(..64)) as f64 / 1000.0,
        3 => rng.f64(),
        _ => rng.i32(-20..20).into(),
    }
}

/// Members that share prefixes. Every `long_every`th is long, and a few outgrow a leaf.
fn member(number: usize, long_every: usize) -> Vec<u8> {
    let padding = match number % long_every {
        1 => [70, 130, 3000, 9000, 70_000][number / long_every % 5],
        _ => number % 7,
    };
    let name = if number == 0 { String::new() } else { number.to_string() };
    ["m".repeat(padding), name].concat().into_bytes()
}

fn churn(seed: u64, members: usize, long_every: usize, checks: usize) {
    let rng = &mut Rng::with_seed(seed);
    let mut pair = Pair::new(Limits { entries: 200, member_bytes: 64 });
    for removals_in_eight in [1, 4, 8, 0, 8] {
        for _ in 0..checks {
            for _ in 0..members * 2 / checks {
                let member = member(rng.usize(..members), long_every);
                if rng.u8(..8) < removals_in_eight {
                    pair.remove(&member);
                } else {
                    pair.put(&member, any_score(rng));
                }
            }
            let len = pair.model.len();
            pair.remove_ranks(rng.usize(..=len), rng.usize(..=len / 6));
            pair.check(rng);
        }
    }
}

#[test]
fn packed_sets_match_the_model() {
    (0..6).for_each(|seed| churn(seed, 190, 1, 20));
}

#[test]
fn large_sets_match_the_model() {
    churn(1, 8000, 1, 4);
}

#[test]
fn long_members_make_deep_trees_that_match_the_model() {
    churn(2, 3000, 2, 3);
    churn(3, 40, 2, 40);
}

#[test]
fn sets_grow_and_drain_at_either_end() {
    let rng = &mut Rng::with_seed(4);
    for direction in [1.0, -1.0] {
        let mut pair = Pair::new(Limits::default());
        (0..20_000).for_each(|nth| pair.put(&member(nth, 1), direction * nth as f64));
        while pair.model.len() > 1 {
            pair.check(rng);
            let count = pair.model.len() * 2 / 3;
            pair.remove_ranks(if direction > 0.0 { 0 } else { pair.model.len() - count }, count);
        }
        pair.check(rng);
    }
}

#[test]
fn member_ranges_hold_after_the_scores_become_equal() {
    let rng = &mut Rng::with_seed(5);
    for count in [20, 2000] {
        let mut pair = Pair::new(Limits::default());
        (0..count).for_each(|nth| pair.put(&member(nth, 1), any_score(rng)));
        (0..count).for_each(|nth| pair.put(&member(nth, 1), 1.0));
        let probes: Vec<_> = (0..count * 2).map(|nth| member(nth, 1)).collect();
        let mut ends: Vec<_> = probes.iter().map(|probe| Lex::Member(probe)).collect();
        ends.extend([Lex::Lowest, Lex::Highest].repeat(count / 4));
        let (set, items) = (pair.set(), pair.sorted());
        for _ in 0..100 {
            let members = interval(rng, |rng| ends[rng.usize(..ends.len())]);
            let inside = items.iter().filter(|item| holds(members, Lex::Member(item.member)));
            assert!(set.range(set.ranks_of_members(members)).eq(inside.copied()));
        }
    }
}

#[test]
fn member_ranges_hold_when_scores_rise_with_the_members() {
    let mut pair = Pair::new(Limits::default());
    (1000..2000).for_each(|nth| pair.put(nth.to_string().as_bytes(), nth.into()));
    let (min, max) = (End::inclusive(Lex::Member(b"1200")), End::exclusive(Lex::Member(b"17")));
    assert_eq!(pair.set().ranks_of_members(Interval { min, max }), 200..700);
}

#[test]
fn a_scan_meets_every_member_that_stays() {
    let rng = &mut Rng::with_seed(6);
    let mut pair = Pair::new(Limits::default());
    (0..500).for_each(|nth| pair.put(&member(nth, 1), 0.0));
    let (mut cursor, mut seen) = (0, BTreeSet::new());
    for round in 0.. {
        cursor = pair.set().scan(cursor, 40, |item| {
            assert_eq!(pair.model.get(item.member), Some(&item.score));
            seen.insert(item.member.to_vec());
        });
        if cursor == 0 {
            break;
        }
        for nth in 500..1500 {
            let member = member(nth, 1);
            if round % 2 == 0 { pair.put(&member, any_score(rng)) } else { pair.remove(&member) }
        }
        pair.put(&member(rng.usize(..500), 1), any_score(rng));
    }
    assert!((0..500).all(|nth| seen.contains(&member(nth, 1))));
}

#[test]
fn members_with_equal_short_hashes_stay_apart() {
    // Among this many, about ten pairs agree in the 32 bits that the index keeps.
    let members: Vec<_> = (0..300_000u32).map(u32::to_be_bytes).collect();
    let mut items: Vec<_> = members.iter().map(|member| Scored { score: 0.0, member }).collect();
    let mut pair = Pair::new(Limits::default());
    pair.set_mut().assign(&mut items, Limits::default());
    let mut scanned = 0;
    assert_eq!(pair.set().scan(0, usize::MAX, |_| scanned += 1), 0);
    assert_eq!(scanned, members.len());
    assert!(members.iter().all(|member| pair.set_mut().remove(member)));
}

#[test]
fn the_limits_decide_the_form() {
    let limits = Limits { entries: 3, member_bytes: 4 };
    let mut by_count = Pair::new(limits);
    [b"a", b"b", b"c", b"c"].iter().for_each(|member| by_count.put(*member, 1.0));
    assert_eq!(by_count.encoding(), "listpack");
    by_count.put(b"d", 1.0);
    assert_eq!(by_count.encoding(), "skiplist");

    let mut by_length = Pair::new(limits);
    by_length.put(b"four", 1.0);
    assert_eq!(by_length.encoding(), "listpack");
    by_length.put(b"five!", 1.0);
    assert_eq!(by_length.encoding(), "skiplist");
}

#[test]
fn copies_and_compacted_sets_keep_their_items() {
    let rng = &mut Rng::with_seed(7);
    let mut pair = Pair::new(Limits::default());
    (0..5000).for_each(|nth| pair.put(&member(nth, 1), any_score(rng)));
    pair.entry = pair.entry.duplicate(b"copy");
    let mut cursor = Some(0);
    while let Some(at) = cursor {
        cursor = pair.entry.compact_large(at);
    }
    pair.check(rng);
}
