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

/// Mostly valid, and near every spelling that a tree would print otherwise.
fn write_any(text: &mut String, rng: &mut fastrand::Rng, levels: usize) {
    const NAMES: [&str; 6] =
        [r#""a""#, r#""b""#, r#""\u0061""#, r#""\n""#, r#""""#, r#""long name""#];
    const PIECES: [&str; 12] = [
        "a",
        "plain words",
        "é",
        "\\n",
        "\\\"",
        "\\\\",
        "\\/",
        "\\u00e9",
        "\\b",
        "\u{7f}",
        "\t",
        " ",
    ];
    let space = |rng: &mut fastrand::Rng| ["", "", "", " ", "\r\n\t"][rng.usize(..5)];
    let digits = |rng: &mut fastrand::Rng| {
        let most = rng.usize(1..22);
        let len = rng.usize(1..=most);
        String::from_iter((0..len).map(|_| if rng.bool() { '0' } else { rng.digit(10) }))
    };
    text.push_str(space(rng));
    match rng.usize(..if levels == 0 { 4 } else { 6 }) {
        0 => text.push_str(["true", "false", "null", "nul", "-0.0"][rng.usize(..5)]),
        1 => {
            text.push('"');
            (0..rng.usize(..4)).for_each(|_| text.push_str(PIECES[rng.usize(..PIECES.len())]));
            text.push('"');
        }
        2 | 3 => {
            text.push_str(["", "", "-"][rng.usize(..3)]);
            text.push_str(&digits(rng));
            if rng.bool() {
                text.push_str(&format!(".{}{}", digits(rng), ["", "", "", "e2"][rng.usize(..4)]));
            }
        }
        kind => {
            text.push(if kind == 4 { '[' } else { '{' });
            for at in 0..rng.usize(..4) {
                text.push_str(if at > 0 { "," } else { "" });
                if kind == 5 {
                    text.extend([space(rng), NAMES[rng.usize(..NAMES.len())], space(rng), ":"]);
                }
                write_any(text, rng, levels - 1);
            }
            text.push(if kind == 4 { ']' } else { '}' });
        }
    }
    text.push_str(space(rng));
}

#[test]
fn a_document_from_text_is_the_one_that_its_tree_gives() {
    let mut rng = fastrand::Rng::with_seed(1);
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let random = (0..30_000).map(|_| {
        let mut text = String::new();
        write_any(&mut text, &mut rng, 2);
        let mut text = text.into_bytes();
        if rng.usize(..4) == 0 {
            text.remove(rng.usize(..text.len()));
        }
        text
    });
    for text in random.chain([128, 129].map(|depth| nested(depth).into_bytes())) {
        let direct = Document::parse(&text).ok().map(|document| document.text().into_owned());
        assert_eq!(
            direct,
            Json::parse(&text).ok().map(|it| it.to_text()),
            "{}",
            text.escape_ascii()
        );
    }
}
