//! A matcher that accepted too much would let every transcript pass.

use larder_testkit::transcript::{Pattern, Variables, parse_cases};
use resp::Value;

/// A pattern, a reply that it matches, and replies that it does not. `|` ends a line of RESP.
const CASES: &[(&str, &str, &[&str])] = &[
    ("OK", "+OK|", &["$2|OK|", "-OK|", "+OKAY|"]),
    (r#""1""#, "$1|1|", &[":1|", "+1|", ",1|"]),
    ("(nil)", "$-1|", &["*-1|", "_|", "$0||"]),
    ("(double) 1.5", ",1.5|", &[",1.50|", "$3|1.5|"]),
    ("(integer) 2..3", ":3|", &[":1|", ":4|", "$1|2|"]),
    ("(error) ERR no", "-ERR no|", &["-ERR not|", "+ERR no|"]),
    (r#"(error) "ERR no...""#, "-ERR not|", &["-ERR n|"]),
    (r#"(like) "a*b*b""#, "+a-bb|", &["+ab|", "+-abb|", "+abb-|", "-abb|"]),
    ("[1, 2]", "*2|:1|:2|", &["*2|:2|:1|", "*1|:1|", "*3|:1|:2|:3|", "~2|:1|:2|", ">2|:1|:2|"]),
    ("[1, ...]", "*2|:1|:2|", &["*0|", "*2|:2|:1|"]),
    ("(unordered) [1, 1, 2]", "*3|:2|:1|:1|", &["*3|:1|:2|:2|"]),
    ("(unordered pairs) [1, 2, 3, 4]", "*4|:3|:4|:1|:2|", &["*4|:1|:4|:3|:2|"]),
    ("{1: 2, 3: 4}", "%2|:1|:2|:3|:4|", &["%2|:3|:4|:1|:2|", "*4|:1|:2|:3|:4|"]),
    ("(either) [1, (true)]", "#t|", &["#f|", ":2|"]),
    ("[${id}, ${id}]", "*2|:7|$1|7|", &["*2|:7|:8|"]),
];

fn value(wire: &str) -> Value {
    Value::decode(wire.replace('|', "\r\n").as_bytes()).unwrap().0
}

#[test]
fn patterns_match_only_what_they_say() {
    for (text, right, wrong) in CASES {
        let pattern: Pattern = text.parse().unwrap();
        let matches = |wire: &&str| pattern.matches(&value(wire), &mut Variables::new());
        assert!(matches(right), "{text} should match {right}");
        assert_eq!(wrong.iter().copied().find(matches), None, "{text}");
        assert_eq!(pattern.to_string(), *text);
    }
}

#[test]
fn a_case_prints_as_it_was_written() {
    let text = r#"== every step
~ decided by valkey
~ server --save ""
> SET key "two words"
OK
worker>> BLPOP jobs 0
~ blocked 1
~ repeat 2 RPUSH jobs ${i}
worker<
["jobs", "1"]
raw!> "PING\r\n"
~ close raw
~ advance 5ms
?> EXISTS key
(integer) 1
"#;
    assert_eq!(parse_cases(text).unwrap()[0].to_string(), text);
}

#[test]
fn a_mistake_names_its_line() {
    for text in ["> PING\n> GET key\n[1, 2", "> PING\n~ advance soon", ">> PING\nPONG"] {
        assert_eq!(parse_cases(text).unwrap_err().to_string(), "line 2", "{text}");
    }
}
