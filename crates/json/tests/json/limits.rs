use larder_json::{Budget, Condition, Json, JsonError, Layout, MAX_DEPTH, Path, Printer, Tree};

use crate::{parse, select};

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

fn repeated(item: &str, count: usize) -> Json {
    parse(&format!("[{}]", vec![item; count].join(",")))
}

#[test]
fn text_may_nest_up_to_the_limit() {
    assert_eq!(parse(&nested(MAX_DEPTH)).depth(), MAX_DEPTH);
    for text in [nested(MAX_DEPTH + 1), "{\"a\":".repeat(1_000_000)] {
        let error = Json::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with("JSON may nest at most 128 levels deep"), "{error}");
    }
}

#[test]
fn repeated_writes_stop_at_the_limit() {
    let (mut tree, child) = (Tree::from(parse("[]")), [parse("[]")]);
    let innermost = Path::parse(b"$..[?length(@)==0]").unwrap();
    let mut path = Path::parse(b"$").unwrap();
    let error = loop {
        match Budget::default().query(tree.root()).targets_to_insert(&path, None, &child) {
            Ok(targets) => tree.insert(&targets, None, &child),
            Err(error) => break error,
        };
        path = innermost.clone();
    };
    assert_eq!((error, tree.root().depth()), (JsonError::TooDeep, MAX_DEPTH));

    let place = |text| {
        let mut budget = Budget::default();
        budget.query(tree.root()).placement(&innermost, &parse(text), Condition::Always).err()
    };
    assert_eq!((place(r#"{"a":1}"#), place(r#"{"a":{}}"#)), (None, Some(JsonError::TooDeep)));
}

#[test]
fn paths_past_a_limit_are_refused() {
    let filters = |levels| format!("${}{}", "[?@".repeat(levels), "]".repeat(levels));
    let calls = |levels| format!("$[?{}@{}==1]", "length (".repeat(levels), ")".repeat(levels));
    let groups = |levels| format!("$[?{}@{}]", "(".repeat(levels), ")".repeat(levels));
    for path in [filters(4), groups(31), "[0]".repeat(128), "a".repeat(4096)] {
        assert!(Path::parse(path.as_bytes()).is_ok(), "{path}");
    }
    let long = [".a".repeat(129), "a".repeat(4097)];
    let searches = [
        format!("$[?{}@{}]", "1=~(".repeat(4), ")".repeat(4)),
        format!("$[?{}@{}]", "(".repeat(4), "=~1)".repeat(4)),
    ];
    for path in [filters(5), calls(4), groups(32)].into_iter().chain(long).chain(searches) {
        assert!(matches!(Path::parse(path.as_bytes()), Err(JsonError::PathPastLimit { .. })));
    }
}

#[test]
fn paths_that_multiply_their_work_run_out_of_steps() {
    let (deep, wide) = (parse(&nested(MAX_DEPTH)), repeated("0", 5000));
    let long_text = repeated(&format!("\"{}\"", "a".repeat(100_000)), 1);
    for (document, path) in [
        (&deep, format!("${}", "..*".repeat(20))),
        (&deep, format!("${}.missing", "[0,0]".repeat(60))),
        (&deep, "$..[?$..[?$..[?$..[?@==1]]]]".to_owned()),
        (&wide, "$[?$[?@==1]]".to_owned()),
        (&wide, "$[?$==$]".to_owned()),
        (&long_text, "$[?@=~'(a{50}){50}b']".to_owned()),
    ] {
        assert_eq!(select(document, &path).err(), Some(JsonError::TooCostly), "{path}");
    }
    assert!(select(&long_text, "$[?@=~'((a{99}){99}){99}']").is_err());
}

#[test]
fn copies_and_white_space_are_paid_for() {
    let (wide, every) = (repeated(r#""""#, 5000), Path::parse(b"$[*]").unwrap());
    let long = "x".repeat(10_000);
    let placed = Budget::default().query(&wide).placement(&every, &wide, Condition::Always);
    assert_eq!(placed.err(), Some(JsonError::TooCostly));
    let extended = Budget::default().query(&wide).targets_to_extend(&every, &long);
    assert_eq!(extended.err(), Some(JsonError::TooCostly));
    let mut printer = Printer::new(Layout { indent: long.as_bytes(), ..Layout::default() });
    assert_eq!(
        printer.value(&wide, &mut Budget::default().query(&wide)),
        Err(JsonError::TooCostly)
    );
}

#[test]
fn a_large_document_allows_more_steps() {
    let large = repeated(r#"{"a":1,"b":[2]}"#, 100_000);
    assert_eq!(select(&large, "$..[?@.a==2 || @.b[0]==1]").unwrap(), "[]");
}
