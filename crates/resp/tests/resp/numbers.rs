use fastrand::Rng;
use larder_resp::{DoubleText, parse_f64, parse_i64, parse_u64};

#[test]
fn integers_have_one_spelling() {
    for number in [0, 1, -1, 10, i64::MAX, i64::MIN] {
        assert_eq!(parse_i64(number.to_string().as_bytes()), Some(number));
    }
    let overflowing = ["9223372036854775808", "-9223372036854775809", "18446744073709551616"];
    for text in
        ["", "-", "+1", "-0", "01", " 1", "1 ", "1.0", "1e3", "--1"].iter().chain(&overflowing)
    {
        assert_eq!(parse_i64(text.as_bytes()), None, "{text:?}");
    }
    assert_eq!(parse_u64(b"18446744073709551615"), Some(u64::MAX));
    assert_eq!(parse_u64(b"18446744073709551616"), None);
}

#[test]
fn doubles_out_of_range_are_refused() {
    for text in ["", "nan", "1e400", "-1e400", "1e-400", " 1", "1 ", "1e", "."] {
        assert_eq!(parse_f64(text.as_bytes()), None, "{text:?}");
    }
    assert_eq!(parse_f64(b"-inf"), Some(f64::NEG_INFINITY));
    assert_eq!(parse_f64(b"0e400"), Some(0.0));
}

#[test]
fn doubles_are_laid_out_as_redis_does() {
    let cases = [
        (3.0, "3"),
        (-0.0, "-0"),
        (0.1, "0.1"),
        (1e-7, "1e-7"),
        (1e30, "1e+30"),
        (1e23, "99999999999999990000000"),
        (5e-324, "5e-324"),
    ];
    for (number, text) in cases {
        assert_eq!(DoubleText::new(number).as_bytes(), text.as_bytes());
    }
}

#[test]
fn every_double_reads_back_as_itself() {
    let mut rng = Rng::with_seed(1);
    for number in (0..50_000).map(|_| f64::from_bits(rng.u64(..))).filter(|it| !it.is_nan()) {
        let read = parse_f64(DoubleText::new(number).as_bytes());
        assert_eq!(read.map(f64::to_bits), Some(number.to_bits()), "{number:e}");
    }
}
