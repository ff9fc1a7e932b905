use larder_json::{Document, Json, JsonError, Number, Precision};

use crate::{parse, show};

#[test]
fn order_and_integers_survive_both_forms() {
    let small = r#"{"z":9007199254740993,"a":-9223372036854775808,"m":18446744073709551615}"#;
    let members: Vec<_> = (0..500).rev().map(|number| format!(r#""k{number}":{small}"#)).collect();
    for text in [small.to_owned(), format!("{{{}}}", members.join(","))] {
        let mut document = Document::from(parse(&text));
        assert_eq!(document.text(), text.as_bytes());
        assert_eq!(show(document.tree_mut().root()), text);
    }
}

#[test]
fn every_double_survives_printing() {
    let mut rng = fastrand::Rng::with_seed(1);
    for number in (0..20_000).map(|_| f64::from_bits(rng.u64(..))).filter(|it| it.is_finite()) {
        let value = Json::Number(Number::Float(number));
        assert_eq!(parse(&show(&value)), value);
    }
}

#[test]
fn text_as_editors_save_it_is_accepted() {
    assert_eq!(
        show(&parse("\u{feff}{\r\n\t\"a\" : 1, \"b\": 2, \"a\": 3\r\n}\r\n")),
        r#"{"a":3,"b":2}"#
    );
}

#[test]
fn bad_text_is_refused_with_its_place() {
    for text in [&b""[..], b"{a:1}", b"[1,]", b"1 2", b"1e999", b"\"\xff\"", br#""\ud800""#, b"NaN"]
    {
        let error = Json::parse(text).unwrap_err().to_string();
        assert!(error.contains("at line 1 column"), "{error}");
    }
}

#[test]
fn integer_arithmetic_is_exact_or_refused() {
    use Number::{Float, Integer, Unsigned};
    assert_eq!(Integer(i64::MAX).checked_add(Integer(1)), Ok(Unsigned(1 << 63)));
    assert_eq!(Unsigned(1 << 63).checked_add(Integer(-1)), Ok(Integer(i64::MAX)));
    assert_eq!(Integer(i64::MIN).checked_add(Integer(-1)), Err(JsonError::Overflow));
    assert_eq!(Unsigned(u64::MAX).checked_mul(Unsigned(u64::MAX)), Err(JsonError::Overflow));
    assert_eq!(Float(1e308).checked_mul(Integer(10)), Err(JsonError::NotFinite));
}

#[test]
fn precision_rounds_only_arrays_of_numbers() {
    let round = |name: &str, text| {
        let mut value = parse(text);
        Precision::named(name.as_bytes()).unwrap().apply(&mut value).map(|()| show(&value))
    };
    assert_eq!(round("fp16", "[2049,65519,1e-9,0.1]").unwrap(), "[2048.0,65504.0,0.0,0.099975586]");
    assert_eq!(
        round("BF16", r#"{"a":[257],"b":[257,""]}"#).unwrap(),
        r#"{"a":[256.0],"b":[257,""]}"#
    );
    assert_eq!(round("FP32", "[1.1,16777217]").unwrap(), "[1.1,16777216.0]");
    assert_eq!(round("FP64", "[1,1e300]"), Ok(show(&parse("[1.0,1e300]"))));
    assert_eq!(round("FP16", "[65520]"), Err(JsonError::OutOfRange("FP16")));
    assert_eq!(round("FP32", "[-1.7e308]"), Err(JsonError::OutOfRange("FP32")));
}
