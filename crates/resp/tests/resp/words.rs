use fastrand::Rng;
use larder_resp::{UnbalancedQuotes, quote, split_words};

use crate::awkward_bytes;

#[test]
fn quoted_words_read_back() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let words: Vec<_> = (0..rng.usize(..4)).map(|_| awkward_bytes(&mut rng)).collect();
        let line = words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
        assert_eq!(split_words(line.as_bytes()), Ok(words));
    }
}

#[test]
fn single_quotes_know_one_escape() {
    let words = split_words(br#" a	'b\n\'' c"\x41\n" "#).unwrap();
    assert_eq!(words, [&b"a"[..], b"b\\n'", b"cA\n"]);
}

#[test]
fn a_quote_must_close_and_end_its_word() {
    for line in [r#""a"#, "'a", r#""a"b"#, r#""a\""#] {
        assert_eq!(split_words(line.as_bytes()), Err(UnbalancedQuotes), "{line}");
    }
}
