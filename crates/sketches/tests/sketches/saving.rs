use std::collections::VecDeque;

use collections::module::{Damaged, Field, Fields, Module};
use larder_sketches::{Bloom, Chunked, CountMin, Cuckoo, TDigest, TopK, bloom, cuckoo, top_k};
use twox_hash::XxHash3_64;

use crate::item;

#[derive(Clone, Debug, PartialEq)]
enum Owned {
    Number(u64),
    /// The bits, so that every double equals itself.
    Double(u64),
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq)]
struct Saved(VecDeque<Owned>);

const MISSING: Damaged = Damaged("missing");

impl Fields for Saved {
    fn number(&mut self) -> Result<u64, Damaged> {
        if let Some(Owned::Number(number)) = self.0.pop_front() { Ok(number) } else { Err(MISSING) }
    }

    fn double(&mut self) -> Result<f64, Damaged> {
        let Some(Owned::Double(bits)) = self.0.pop_front() else { return Err(MISSING) };
        Ok(f64::from_bits(bits))
    }

    fn bytes(&mut self) -> Result<Vec<u8>, Damaged> {
        if let Some(Owned::Bytes(bytes)) = self.0.pop_front() { Ok(bytes) } else { Err(MISSING) }
    }
}

fn save(value: &impl Module) -> Saved {
    let mut fields = VecDeque::new();
    let mut keep = |field: Field| {
        fields.push_back(match field {
            Field::Number(number) => Owned::Number(number),
            Field::Double(double) => Owned::Double(double.to_bits()),
            Field::Bytes(bytes) => Owned::Bytes(bytes.to_vec()),
        });
        Ok(())
    };
    value.save(&mut keep).unwrap();
    Saved(fields)
}

fn odd_word(rng: &mut fastrand::Rng, word: u64) -> u64 {
    let doubles = [f64::NAN, f64::INFINITY, -1.0, 5e-324].map(f64::to_bits);
    let others = [0, 1, u64::MAX, i64::MAX as u64, word.wrapping_add(1), word ^ 1 << rng.u32(..64)];
    rng.choice([&doubles[..], &others].concat()).unwrap()
}

/// A loaded copy goes on exactly as the original does, damaged fields never make it panic, and the
/// saved bytes are those that earlier versions wrote.
fn check<T: Module>(mut value: T, step: impl Fn(&mut T, u64), pinned: u64) -> T {
    let run = |value: &mut T, seed, len| {
        let mut rng = fastrand::Rng::with_seed(seed);
        (0..len).for_each(|_| step(value, rng.u64(..5000) >> rng.u32(..10)));
    };
    run(&mut value, 1, 2000);
    let mut copy = T::load(1, &mut save(&value)).unwrap();
    [&mut value, &mut copy].into_iter().for_each(|value| run(value, 2, 2000));
    assert_eq!(save(&value), save(&copy));

    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let mut saved = save(&value);
        let len = saved.0.len();
        let at = if rng.bool() { rng.usize(..len.min(6)) } else { len - 1 - rng.usize(..len) / 8 };
        match &mut saved.0[at] {
            Owned::Number(word) | Owned::Double(word) => *word = odd_word(&mut rng, *word),
            Owned::Bytes(bytes) if rng.bool() => bytes.truncate(rng.usize(..=bytes.len())),
            Owned::Bytes(bytes) => rng.fill(bytes),
        }
        T::load(1, &mut saved).iter_mut().for_each(|value| run(value, 4, 20));
    }

    assert_eq!(
        XxHash3_64::oneshot(format!("{:?}", save(&value)).as_bytes()),
        pinned,
        "{}",
        T::TYPE_NAME
    );
    value
}

/// Chunks rebuild the filter, and no header or chunk makes it panic.
fn check_chunks<T: Chunked>(filter: &T, step: impl Fn(&mut T, u64)) {
    let (mut cursor, header) = filter.chunk(0).unwrap();
    let mut copy = T::from_first_chunk(&header).unwrap();
    while let Some((next, chunk)) = filter.chunk(cursor) {
        copy.load_chunk(next, &chunk).unwrap();
        cursor = next;
    }
    assert_eq!(save(filter), save(&copy));
    for cursor in [0, 2, cursor + 1, u64::MAX] {
        assert!(copy.load_chunk(cursor, b"xy").is_err());
    }
    assert!((0..header.len()).all(|len| T::from_first_chunk(&header[..len]).is_err()));

    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..500 {
        let mut words = filter.header();
        let at = rng.usize(..words.len());
        words[at] = odd_word(&mut rng, words[at]);
        if let Ok(mut odd) = T::from_header(&words, &mut |len| Ok(vec![0; len])) {
            (0..20).for_each(|number| step(&mut odd, number));
        }
    }
}

#[test]
fn bloom() {
    let settings = bloom::Settings { error_rate: 0.01, capacity: 100, expansion: 2 };
    let step = |filter: &mut Bloom, number| _ = filter.insert(&item(number));
    check_chunks(&check(Bloom::new(settings).unwrap(), step, 3026777635402096516), step);
}

#[test]
fn cuckoo() {
    let settings =
        cuckoo::Settings { capacity: 64, bucket_size: 2, max_iterations: 20, expansion: 2 };
    let step = |filter: &mut Cuckoo, number| {
        if !filter.remove(&item(number)) {
            _ = filter.insert(&item(number), 8);
        }
    };
    check_chunks(&check(Cuckoo::new(settings).unwrap(), step, 1980654595034579399), step);
}

#[test]
fn count_min() {
    check(
        CountMin::new(50, 3).unwrap(),
        |it, number| _ = it.add(&item(number), number),
        4192194380108182520,
    );
}

#[test]
fn top_k() {
    let top = TopK::new(top_k::Settings { k: 10, width: 20, depth: 3, decay: 0.9 }).unwrap();
    check(
        top,
        |top, number| _ = top.add(&item(number), 1 + number as u32 % 3),
        15804003945942101010,
    );
}

#[test]
fn tdigest() {
    let step = |digest: &mut TDigest, number| {
        _ = digest.add(&[number as f64]);
        let curve = digest.curve().unwrap();
        assert!(curve.quantile(0.5).is_finite() && curve.rank_of(7.0).is_finite());
    };
    check(TDigest::new(5), step, 16632331756697278569);
}
