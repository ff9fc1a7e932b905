use jsonpath_rust::JsonPath;
use larder_json::Path;

use crate::{parse, random_document, random_path, select};

#[test]
fn matches_are_those_of_the_librarys_evaluator() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..3000 {
        let (text, path) = (random_document(&mut rng, 3), random_path(&mut rng));
        let theirs: serde_json::Value = serde_json::from_str(&text).unwrap();
        let mut expected: Vec<_> = theirs.query(&path).unwrap().into_iter().cloned().collect();
        let ours = select(&parse(&text), &path).unwrap();
        let mut ours: Vec<serde_json::Value> = serde_json::from_str(&ours).unwrap();
        // The library orders a union's matches by selector, where the RFC orders them by parent.
        if path.contains(",-1]") || path.contains(",'a']") {
            expected.sort_by_key(ToString::to_string);
            ours.sort_by_key(ToString::to_string);
        }
        assert_eq!(ours, expected, "{path} in {text}");
    }
}

#[test]
fn redis_dialect_and_legacy_paths_are_understood() {
    let document = parse(
        r#"{"first-name":1,"2024":2,"a:b":3,"$ref":4,"é":5,"it's":6,"pattern":"^b",
            "list":[{"n":"Al7","x":1.5},{"n":"bo","x":2},{"n":3}]}"#,
    );
    for (path, expected) in [
        ("$.first-name", "[1]"),
        ("$.2024", "[2]"),
        ("a:b", "[3]"),
        ("$ref", "[4]"),
        (".é", "[5]"),
        (r#"["it's"]"#, "[6]"),
        (r"$['it\'s']", "[6]"),
        ("list[-1].n", "[3]"),
        ("$.list.[1].x", "[2]"),
        ("..x", "[1.5,2]"),
        ("$.list[?(@.x==1.5)].n", r#"["Al7"]"#),
        ("$.list[?(@.x == $.2024)].n", r#"["bo"]"#),
        (r#"$.list[?(@.n =~ "(?i)^al\d")].x"#, "[1.5]"),
        ("$.list[?@.n =~ $.pattern].x", "[2]"),
        ("$.list[?(@.x > 1 && @.n =~ 'o' || @['n'] =~ '7$')].x", "[1.5,2]"),
        ("$.list[?!(@.n =~ ']|,')].n", r#"["Al7","bo",3]"#),
        ("$.list[?@.n =~ '('].n", "[]"),
    ] {
        assert_eq!(select(&document, path).as_deref(), Ok(expected), "{path}");
    }
}

#[test]
fn filters_compare_large_integers_exactly() {
    let numbers = parse("[9007199254740992,9007199254740993,9007199254740992.0]");
    assert_eq!(select(&numbers, "$[?@ > $[0]]").unwrap(), "[9007199254740993]");
}

#[test]
fn malformed_paths_are_refused() {
    for path in ["", "$.", "$..", "$[", "$[0]]", "$['a]", "$.a + 1", "$.a=~b", "$[?@=~'a'=~'b']"] {
        let error = Path::parse(path.as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with("invalid path: "), "{path}: {error}");
    }
}

#[test]
fn no_path_panics() {
    let pieces =
        "$ @ . .. [ ] ( ) ? * , : ' \" \\ a é 0 - 1.5 == =~ && || ! length( match( [? \u{a0}";
    let pieces: Vec<_> = pieces.split(' ').chain([" ", "9007199254740991"]).collect();
    let (mut rng, document) = (fastrand::Rng::with_seed(3), parse(r#"{"a":[0,{"a":"é"}]}"#));
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut path = random_path(&mut rng);
        for _ in 0..rng.usize(1..3) {
            let place = path.floor_char_boundary(rng.usize(..=path.len()));
            path.insert_str(place, rng.choice(&pieces).unwrap());
        }
        accepted += usize::from(select(&document, &path).is_ok());
    }
    assert!(accepted > 1000, "only {accepted} paths reached the evaluator");
}
