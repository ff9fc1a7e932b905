use larder_sketches::{TDigest, TooLarge};

fn digest_of(values: &[f64]) -> TDigest {
    let mut digest = TDigest::new(100);
    digest.add(values).unwrap();
    digest
}

#[test]
fn quantiles_are_close_in_rank_and_closer_at_the_ends() {
    const LEN: usize = 50_000;
    let shapes: [fn(usize, f64) -> f64; 4] =
        [|_, draw| draw, |_, draw| (8.0 * draw).exp(), |at, _| at as f64, |at, _| -(at as f64)];
    for (seed, shape) in (0..).zip(shapes) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut values = Vec::from_iter((0..LEN).map(|at| shape(at, rng.f64())));
        let parts = Vec::from_iter(values.chunks(LEN / 20).map(digest_of));
        let digests = [digest_of(&values), TDigest::union(100, &Vec::from_iter(&parts)).unwrap()];
        values.sort_by(f64::total_cmp);
        for digest in digests {
            let curve = digest.curve().unwrap();
            assert!(digest.centroid_count() <= 200);
            assert_eq!([curve.quantile(0.0), curve.quantile(1.0)], [values[0], values[LEN - 1]]);
            for (fraction, tolerance) in [
                (0.001, 0.0003),
                (0.01, 0.001),
                (0.25, 0.003),
                (0.5, 0.003),
                (0.99, 0.001),
                (0.999, 0.0003),
            ] {
                let rank = values.partition_point(|value| *value < curve.quantile(fraction));
                let estimated = curve.rank_of(values[(fraction * LEN as f64) as usize]);
                for rank in [rank as f64, estimated] {
                    let error = (rank / LEN as f64 - fraction).abs();
                    assert!(error <= tolerance, "shape {seed} at {fraction}: {error}");
                }
            }
        }
    }
}

#[test]
fn the_largest_and_smallest_numbers_give_finite_answers() {
    let values = [f64::MAX, f64::MIN, 5e-324, -0.0, 0.0, f64::MAX, -5e-324].repeat(500);
    for values in [&values[..], &values[..2], &values[..1]] {
        let digest = digest_of(values);
        let curve = digest.curve().unwrap();
        for fraction in (0..100).map(|step| f64::from(step) / 100.0) {
            assert!(curve.quantile(fraction).is_finite());
            assert!(curve.trimmed_mean(fraction, fraction + 0.005).is_finite());
            assert!((0.0..=3500.0).contains(&curve.rank_of((fraction - 0.5) * f64::MAX)));
        }
    }
}

#[test]
fn merging_a_digest_with_itself_ends_before_its_count_overflows() {
    let mut digest = digest_of(&[1.0, 2.0]);
    for _ in 0..61 {
        digest = TDigest::union(100, &[&digest, &digest]).unwrap();
    }
    assert_eq!(TDigest::union(100, &[&digest, &digest]).err(), Some(TooLarge));
    assert_eq!(digest.curve().unwrap().quantile(0.9), 2.0);
}

#[test]
fn a_union_of_many_large_sources_merges_as_it_goes() {
    let mut source = TDigest::new(100_000);
    source.add(&vec![1.0; 300_000]).unwrap();
    let union = TDigest::union(100_000, &[&source; 5]).unwrap();
    assert_eq!((union.observations(), union.compressions()), (1_500_000, 2));
}
