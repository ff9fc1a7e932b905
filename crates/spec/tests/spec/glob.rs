use larder_spec::glob::{matches, selects};

#[test]
fn patterns_mean_what_they_do_in_redis() {
    let cases = [
        ("h?llo", "hello", true),
        ("h*llo*", "hllo", true),
        ("h[ae]llo", "hillo", false),
        ("h[^e]llo", "hallo", true),
        ("[z-a]", "m", true),
        (r"\*", "a", false),
        (r"[\]]", "]", true),
        (r"a\", r"a\", true),
        ("[ab", "b", true),
        ("[]", "]", false),
        ("[^]", "x", true),
        ("[a-]", "^", true),
        ("a", "A", false),
        ("", "", true),
        ("*", "", false),
    ];
    for (pattern, text, expected) in cases {
        assert_eq!(
            matches(pattern.as_bytes(), text.as_bytes(), false),
            expected,
            "{pattern} {text}"
        );
    }
    assert!(matches(b"a[B-D]*E", b"Acxe", true));
    assert!(selects(b"*", b""));
}

#[test]
fn stars_agree_with_trying_every_split() {
    fn model(pattern: &[u8], text: &[u8]) -> bool {
        match (pattern, text) {
            ([b'*', rest @ ..], _) => (0..=text.len()).any(|skip| model(rest, &text[skip..])),
            ([wanted, rest @ ..], [byte, text @ ..]) => {
                (*wanted == b'?' || wanted == byte) && model(rest, text)
            }
            _ => pattern.is_empty() && text.is_empty(),
        }
    }
    let mut rng = fastrand::Rng::with_seed(3);
    let mut pick = |alphabet: &[u8]| -> Vec<u8> {
        (0..rng.usize(1..8)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
    };
    for _ in 0..20_000 {
        let (pattern, text) = (pick(b"ab*?"), pick(b"ab*"));
        assert_eq!(matches(&pattern, &text, false), model(&pattern, &text), "{pattern:?} {text:?}");
    }
}

#[test]
fn patterns_made_to_backtrack_get_an_answer() {
    let text = vec![b'a'; 50_000];
    assert!(!matches(format!("{}b", "a*".repeat(500)).as_bytes(), &text, false));
    assert!(matches("*?".repeat(1000).as_bytes(), &text, false));
    assert!(!matches("*?".repeat(1001).as_bytes(), &text, false));
}
