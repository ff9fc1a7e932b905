use crate::{users, words};

/// Each case is a request and what the refusal names, or nothing if it is allowed.
fn check(rules: &str, cases: &[(&str, &str)]) {
    let users = users(rules);
    for (request, expected) in cases {
        let refusal = users.dry_run(b"u", &words(request), |_| true).unwrap().unwrap_or_default();
        let refusal = String::from_utf8(refusal).unwrap();
        assert_eq!(refusal.split_once(" the ").unwrap_or_default().1, *expected, "{request}");
    }
}

#[test]
fn later_command_rules_win() {
    check(
        "~* +@read -hget +config -config|set +select|1",
        &[
            ("get k", ""),
            ("hget k f", "'hget' command"),
            ("set k v", "'set' command"),
            ("config get x", ""),
            ("config set x y", "'config|set' command"),
            ("select 1", ""),
            ("select 2", "'select' command"),
            ("auth password", ""),
        ],
    );
    check("+select|1 -@connection", &[("select 1", "'select' command")]);
}

#[test]
fn keys_need_the_access_that_the_command_uses() {
    check(
        "+@all %R~r* %W~w* ~rw*",
        &[
            ("get r", ""),
            ("get w", "'w' key"),
            ("set w v", ""),
            ("set w v get", "'w' key"),
            ("set rw v get", ""),
            ("copy r w", ""),
            ("mget r x y", "'x' key"),
            ("strlen w", ""),
            ("strlen x", "'x' key"),
            ("georadius r 0 0 1 km store w store x", "'x' key"),
        ],
    );
}

#[test]
fn a_pattern_subscription_needs_that_very_pattern() {
    check(
        "+@all &news.*",
        &[
            ("publish news.a hi", ""),
            ("ssubscribe news.a other", "'other' channel"),
            ("psubscribe news.*", ""),
            ("psubscribe news.a*", "'news.a*' channel"),
            ("unsubscribe other", ""),
        ],
    );
}

#[test]
fn a_request_must_fit_one_selector_and_the_nearest_miss_is_reported() {
    check(
        "+get ~z (+mget ~a) (+mget ~b)",
        &[("mget a", ""), ("mget b", ""), ("mget a b", "'b' key"), ("get a", "'a' key")],
    );
}

#[test]
fn sorting_by_pattern_needs_every_key_in_the_same_selector() {
    let may = |rules| {
        let request = words("sort k by w*");
        let id = spec::resolve(&request).unwrap();
        users(rules).get(b"u").unwrap().may_read_any_key_in(id, &request)
    };
    assert!(may("+sort %R~*"));
    assert!(!may("+sort ~k (+get ~*)"));
    assert!(!may("+sort ~k %W~*"));
}
