use std::cmp::Reverse;

use larder_sketches::count_min::Overflow;
use larder_sketches::{CountMin, MAX_DEPTH, TopK, top_k};

use crate::{item, skewed};

const DISTINCT: u64 = 20_000;
const EVENTS: usize = 100_000;

/// Feeds a skewed stream to `add`, and gives the true counts.
fn stream(seed: u64, mut add: impl FnMut(&[u8])) -> Vec<u32> {
    let mut counts = vec![0; DISTINCT as usize];
    for number in skewed(seed, DISTINCT).take(EVENTS) {
        counts[number as usize] += 1;
        add(&item(number));
    }
    counts
}

#[test]
fn count_min_is_never_under_and_rarely_over_by_more_than_was_asked() {
    for (error, probability) in [(0.001, 0.01), (0.01, 0.2)] {
        let (width, depth) = CountMin::dimensions(error, probability);
        let mut sketch = CountMin::new(width, depth).unwrap();
        let counts = stream(1, |item| _ = sketch.add(item, 1).unwrap());
        let excess = |(number, count)| sketch.estimate(&item(number)).checked_sub(count).unwrap();
        let excesses = (0..).zip(counts).map(excess);
        let over = excesses.filter(|excess| f64::from(*excess) > error * EVENTS as f64).count();
        assert!(over as f64 <= probability * DISTINCT as f64, "{over}");
    }
}

#[test]
fn count_min_stops_at_the_end_of_its_range() {
    let mut sketch = CountMin::new(10, 2).unwrap();
    assert_eq!(sketch.add(b"a", u32::MAX.into()), Ok(u32::MAX));
    assert_eq!((sketch.add(b"a", u64::MAX), sketch.estimate(b"a")), (Err(Overflow), u32::MAX));
    for weight in [2, -1, i64::MAX, i64::MIN] {
        let mut sum = CountMin::new(10, 2).unwrap();
        assert_eq!(sum.assign_sum(&[(&sketch, weight); 3]), Err(Overflow));
    }
}

#[test]
fn top_k_finds_the_most_frequent_items() {
    let mut top = TopK::new(top_k::Settings { k: 50, width: 400, depth: 5, decay: 0.9 }).unwrap();
    let counts = stream(2, |item| _ = top.add(item, 1));
    let mut truth = Vec::from_iter((0..).map(item).zip(counts));
    truth.sort_by_key(|(_, count)| Reverse(*count));
    let found = truth[..50].iter().filter(|(item, _)| top.contains(item)).count();
    assert!(found >= 48, "{found}");
    for ((listed, estimate), (item, count)) in top.list().into_iter().zip(&truth).take(10) {
        assert!(listed == item && (count * 98 / 100..=*count).contains(&estimate));
    }
}

#[test]
fn a_large_increment_wears_a_count_down_as_single_ones_do() {
    let outcome = |steps: u32, increment| {
        let mut top = TopK::new(top_k::Settings { k: 1, width: 1, depth: 1, decay: 0.99 }).unwrap();
        top.add(b"old", 300);
        (0..steps).for_each(|_| _ = top.add(b"new", increment));
        top.estimate(b"new")
    };
    // The sum of 0.99 to the powers of -1 to -300 is 1,939.
    for count in [outcome(5000, 1), outcome(1, 5000)] {
        assert!((2600..3500).contains(&count), "{count}");
    }
}

/// Step by step, this would take three billion draws.
#[test]
fn the_largest_increments_at_the_slowest_decay_wear_counts_down_rightly() {
    let settings = top_k::Settings { k: 1, width: 1, depth: MAX_DEPTH, decay: 1.0 - 1e-9 };
    let mut top = TopK::new(settings).unwrap();
    (0..30).for_each(|_| _ = top.add(b"old", 100_000));
    (0..29).for_each(|_| _ = top.add(b"new", 100_000));
    // On average a step down takes 1.0015 tries.
    assert!((104_000..105_000).contains(&top.estimate(b"old")), "{}", top.estimate(b"old"));
}
