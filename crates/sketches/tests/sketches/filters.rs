use collections::module::Module;
use larder_sketches::bloom::{self, Full};
use larder_sketches::{Bloom, Chunked, Cuckoo, TooLarge, cuckoo};

use crate::item;

const PROBES: u64 = 200_000;

fn false_positives(contains: impl Fn(&[u8]) -> bool) -> f64 {
    let absent = (0..PROBES).map(|number| (1 << 40 | number).to_le_bytes());
    absent.filter(|item| contains(item)).count() as f64 / PROBES as f64
}

/// The rate, and three standard deviations of a measurement of it.
fn allowed(rate: f64) -> f64 {
    rate + 3.0 * (rate / PROBES as f64).sqrt()
}

fn filled_bloom(settings: bloom::Settings, items: u64) -> Bloom {
    let mut filter = Bloom::new(settings).unwrap();
    (0..items).for_each(|number| _ = filter.insert(&item(number)).unwrap());
    assert!((0..items).all(|number| filter.contains(&item(number))));
    filter
}

#[test]
fn a_full_bloom_filter_keeps_its_error_rate_in_the_bits_that_theory_needs() {
    for (error_rate, expansion, max_bits) in
        [(0.01, 0, 9.65), (0.01, 2, 9.9), (0.1, 0, 4.9), (0.001, 0, 14.45)]
    {
        let capacity = 50_000;
        let filter = filled_bloom(bloom::Settings { error_rate, capacity, expansion }, capacity);
        let measured = false_positives(|item| filter.contains(item));
        let bits = 8.0 * filter.heap_bytes() as f64 / capacity as f64;
        println!("asked {error_rate}, expansion {expansion}: {measured} in {bits} bits an item");
        assert!(measured <= allowed(error_rate) && bits <= max_bits);
    }
}

#[test]
fn a_bloom_filter_keeps_its_error_rate_as_it_grows() {
    for (error_rate, capacity, expansion, items) in
        [(0.01, 100, 2, 50_000), (0.01, 2000, 1, 20_000), (0.000_01, 10, 4, 10_000)]
    {
        let filter = filled_bloom(bloom::Settings { error_rate, capacity, expansion }, items);
        let measured = false_positives(|item| filter.contains(item));
        println!("asked {error_rate}: {measured} in {} layers", filter.layers().len());
        assert!(filter.layers().len() > 5 && measured <= allowed(error_rate));
    }
}

#[test]
fn a_bloom_filter_that_cannot_grow_says_so_and_loses_nothing() {
    let settings = bloom::Settings { error_rate: 1e-9, capacity: 20_000, expansion: 0 };
    assert_eq!(filled_bloom(settings, 20_000).insert(b"more"), Err(Full::NotScaling));
    let mut filter = filled_bloom(bloom::Settings { expansion: 32_768, ..settings }, 20_000);
    assert_eq!(filter.insert(b"more"), Err(Full::AtLimit));
    assert_eq!((filter.items(), filter.insert(&item(7))), (20_000, Ok(false)));
}

#[test]
fn extreme_settings_work_or_are_refused() {
    for error_rate in [5e-324, 0.999_999] {
        let settings = bloom::Settings { error_rate, capacity: 1, expansion: 2 };
        filled_bloom(settings, 20);
        assert_eq!(
            Bloom::new(bloom::Settings { capacity: u64::MAX, ..settings }).err(),
            Some(TooLarge)
        );
    }
    assert_eq!(Cuckoo::new(cuckoo_settings(u64::MAX, 1, 1)).err(), Some(TooLarge));
}

fn cuckoo_settings(capacity: u64, bucket_size: u64, expansion: u64) -> cuckoo::Settings {
    cuckoo::Settings { capacity, bucket_size, max_iterations: 100, expansion }
}

#[test]
fn a_cuckoo_filter_fills_up_within_its_error_rate() {
    for (bucket_size, least_fill) in [(1, 0.35), (2, 0.8), (4, 0.92)] {
        let mut filter = Cuckoo::new(cuckoo_settings(1 << 14, bucket_size, 0)).unwrap();
        let held =
            (0..).take_while(|number| filter.insert(&item(*number), 1).is_ok()).count() as u64;
        let measured = false_positives(|item| filter.contains(item));
        println!("buckets of {bucket_size}: {held} items, {measured}");
        assert!(held as f64 >= least_fill * f64::from(1 << 14));
        assert!(measured <= allowed(2.0 * bucket_size as f64 / 255.0));

        let before = filter.chunk(1);
        assert!(filter.insert(&item(held), 1).is_err() && filter.chunk(1) == before);
        assert!((0..held).all(|number| filter.contains(&item(number))));
    }
}

#[test]
fn deleting_from_a_cuckoo_filter_never_loses_another_item() {
    for expansion in [1, 2, 3] {
        let mut rng = fastrand::Rng::with_seed(expansion);
        let mut filter = Cuckoo::new(cuckoo_settings(256, 2, expansion)).unwrap();
        let mut held = Vec::from_iter((0..4000).map(|_| item(rng.u64(..3000))));
        held.iter().for_each(|item| filter.insert(item, 64).unwrap());
        assert!(filter.layer_count() > 2);
        while held.len() > 10 {
            assert!(filter.remove(&held.swap_remove(rng.usize(..held.len()))));
            if held.len() % 500 == 0 {
                filter.compact();
            }
        }
        filter.compact();
        assert!(held.iter().all(|item| filter.count(item) > 0));
        assert_eq!((filter.items(), filter.deletions(), filter.layer_count()), (10, 3990, 1));
    }
}
