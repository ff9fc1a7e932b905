use std::cmp::Ordering;

use fastrand::Rng;
use store::key::{partition_len, token};
use store::*;

/// Encodings sort as their values do, in both directions and whatever follows, and read back.
fn check_order<T: std::fmt::Debug>(
    make: impl Fn(&mut Rng) -> T,
    compare: impl Fn(&T, &T) -> Ordering,
    write: impl Fn(&mut KeyBuf, &T),
    read: impl Fn(&mut KeyReader) -> T,
) {
    let mut random = Rng::with_seed(1);
    for _ in 0..4000 {
        let (a, b) = (make(&mut random), make(&mut random));
        let (after_a, after_b) = (random.u8(..), random.u8(..));
        for direction in [Direction::Forward, Direction::Backward] {
            let encode = |value: &T, after: u8| {
                let mut key = KeyBuf::new();
                match direction {
                    Direction::Forward => write(&mut key, value),
                    Direction::Backward => _ = key.descending(|key| write(key, value)),
                }
                key.byte(after).clone()
            };
            let order =
                if direction == Direction::Forward { compare(&a, &b) } else { compare(&b, &a) };
            let key = encode(&a, after_a);
            assert_eq!(
                key.cmp(&encode(&b, after_b)),
                order.then(after_a.cmp(&after_b)),
                "{a:?} {b:?}"
            );
            let mut reader = KeyReader::new(&key);
            assert!(compare(&read(reader.direction(direction)), &a).is_eq(), "{a:?}");
            assert_eq!(reader.rest(), [after_a]);
        }
    }
}

fn awkward_bytes(random: &mut Rng) -> Vec<u8> {
    (0..random.usize(..5)).map(|_| random.choice([0, 1, 2, 0xfe, 0xff]).unwrap()).collect()
}

#[test]
fn bytes_keep_their_order() {
    check_order(
        awkward_bytes,
        Ord::cmp,
        |key, it| _ = key.bytes(it),
        |key| key.bytes().unwrap().into(),
    );
}

#[test]
fn text_keeps_its_order() {
    let make = |random: &mut Rng| {
        String::from_iter(
            (0..random.usize(..4)).map(|_| random.choice(['\0', 'a', 'é', '😀']).unwrap()),
        )
    };
    check_order(make, Ord::cmp, |key, it| _ = key.text(it), |key| key.text().unwrap().into());
}

#[test]
fn integers_keep_their_order() {
    let make = |random: &mut Rng| random.i64(..) >> random.u32(..64);
    check_order(make, Ord::cmp, |key, it| _ = key.int(*it), |key| key.int().unwrap());
}

#[test]
fn floats_keep_their_order() {
    let make = |random: &mut Rng| {
        let any = f64::from_bits(random.u64(..));
        random.choice([any, any, 0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, -f64::NAN]).unwrap()
    };
    let compare = |a: &f64, b: &f64| match (a.is_nan(), b.is_nan()) {
        (false, false) => a.total_cmp(b),
        (a, b) => a.cmp(&b),
    };
    check_order(make, compare, |key, it| _ = key.float(*it), |key| key.float().unwrap());
}

#[test]
fn decimals_keep_their_order_however_they_are_spelled() {
    // Near each place where the magnitude's encoding changes, and near the ends.
    for base in [0, 118, -135, i64::MAX - 30, i64::MIN + 30] {
        let make = |random: &mut Rng| {
            let digits =
                (0..random.usize(..7)).map(|_| random.choice(*b"00199").unwrap()).collect();
            OwnedDecimal { negative: random.bool(), digits, exponent: base + random.i64(0..10) }
        };
        let value = |it: &OwnedDecimal| match str::from_utf8(&it.digits).unwrap().parse::<i128>() {
            Ok(0) | Err(_) => 0,
            Ok(digits) => {
                digits * 10i128.pow((it.exponent - base) as u32) * if it.negative { -1 } else { 1 }
            }
        };
        let write = |key: &mut KeyBuf, it: &OwnedDecimal| {
            key.decimal(&Decimal {
                negative: it.negative,
                digits: &it.digits,
                exponent: it.exponent,
            });
        };
        check_order(make, |a, b| value(a).cmp(&value(b)), write, |key| key.decimal().unwrap());
    }
}

#[test]
fn a_prefix_finds_the_strings_that_begin_with_it() {
    let mut random = Rng::with_seed(2);
    for _ in 0..4000 {
        let (whole, start) = (awkward_bytes(&mut random), awkward_bytes(&mut random));
        let range = Range::prefix(KeyBuf::new().bytes_prefix(&start));
        assert_eq!(range.contains(KeyBuf::new().bytes(&whole).int(-1)), whole.starts_with(&start));
    }
}

#[test]
fn ranges_mean_what_they_say() {
    let mut random = Rng::with_seed(3);
    for _ in 0..4000 {
        let (key, edge) = (awkward_bytes(&mut random), awkward_bytes(&mut random));
        let is_under = key.starts_with(&edge);
        assert_eq!(Range::all().from(&edge).contains(&key), key >= edge);
        assert_eq!(Range::all().after(&edge).contains(&key), key > edge);
        assert_eq!(Range::all().before(&edge).contains(&key), key < edge);
        assert_eq!(Range::all().through(&edge).contains(&key), key <= edge);
        assert_eq!(Range::all().after_prefix(&edge).contains(&key), key > edge && !is_under);
        assert_eq!(Range::all().through_prefix(&edge).contains(&key), key < edge || is_under);
    }
}

#[test]
fn each_partition_is_in_one_segment() {
    for count in [1, 2, 7, 100] {
        let edges =
            [i64::MIN, -1, 0, i64::MAX].map(|token| KeyBuf::new().int(token).text("k").clone());
        for key in (0..100u8).map(|byte| KeyBuf::partition(&[byte])).chain(edges) {
            assert_eq!(
                (0..=count).filter(|&it| Range::segment(it, count).contains(&key)).count(),
                1
            );
        }
    }
}

/// The expected values are those of the Python driver's `murmur3`.
#[test]
fn tokens_are_the_drivers() {
    assert_eq!(token(b"123"), -7_468_325_962_851_647_638);
    assert_eq!(token(&[0xfe; 7]), 816_190_504_114_112_265);
    assert_eq!(token(&[0x80; 15]), -5_979_218_241_483_680_930);
    assert_eq!(token(&[0x10; 16]), 3_211_332_651_311_305_906);
    assert_eq!(token(&Vec::from_iter(100..=200)), 4_438_325_742_026_610_556);
    let mut key = KeyBuf::partition(b"a\0b");
    let len = key.len();
    assert_eq!(partition_len(key.text("sort")).unwrap(), len);
}
