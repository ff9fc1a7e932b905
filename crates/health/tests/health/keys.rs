use health::{Biggest, Prefixes, Usage, prefix_of, show};

#[test]
fn a_prefix_ends_before_the_first_identifier() {
    for (key, prefix) in [
        ("user:42:cart", "user:"),
        ("cache:page:home", "cache:page:"),
        ("a1:bb:cc:dd:ee", "a1:bb:"),
        ("api/v2/items", "api/v2/"),
        ("session:9f86d081:data", "session:"),
        ("session:f86d081e:data", "session:"),
        ("inbox:ann@example.com:unread", "inbox:"),
        (":1:views:home", ":1:views:"),
        ("{user:42}:cart", "{user:"),
        ("12345:name", ""),
        ("counter", ""),
        ("", ""),
    ] {
        assert_eq!(prefix_of(key.as_bytes()), prefix.as_bytes(), "{key}");
    }
    assert!(prefix_of(&[b':'; 1000]).len() <= 64);
}

#[test]
fn large_groups_stay_exact_among_endless_small_ones() {
    let mut prefixes = Prefixes::default();
    for number in 0..50_000_u32 {
        let name = number.to_string().bytes().map(|digit| digit + b'a' - b'0').collect::<Vec<_>>();
        prefixes.add(&[&name[..], b"x:key"].concat(), 1, true);
        prefixes.add(format!("user:{number}").as_bytes(), 10, number % 2 == 0);
    }
    let users = Usage { keys: 50_000, bytes: 500_000, keys_without_ttl: 25_000 };
    assert_eq!(prefixes.largest(1), [(b"user:".as_slice(), users)]);
    assert_eq!((prefixes.total().keys, prefixes.total().bytes), (100_000, 550_000));
    assert!(prefixes.largest(usize::MAX).len() <= 4096);
}

#[test]
fn only_the_biggest_are_kept() {
    let mut biggest = Biggest::new(3);
    for size in [5, 1, 9, 7, 2, 7] {
        biggest.offer(size, || size * 10);
    }
    assert_eq!(biggest.items(), [(9, 90), (7, 70), (7, 70)]);
    Biggest::<()>::new(0).offer(1, || panic!("nothing is kept"));
}

#[test]
fn a_key_is_shown_as_one_visible_line() {
    assert_eq!(show::key("café:\u{202e}a\\b".as_bytes()), r"café:\xe2\x80\xaea\\b");
    assert_eq!(show::key(b"\x1b[2J\n\xff"), r"\x1b[2J\x0a\xff");
    assert_eq!(show::key(&[b'x'; 5000]), "x".repeat(200) + "…");
}

#[test]
fn figures_have_three_digits_and_a_unit() {
    assert_eq!([0.0, 1023.0, 1536.0, 3e9].map(show::bytes), ["0 B", "1023 B", "1.5 KB", "2.79 GB"]);
    assert_eq!([0.5, 999.7, 12_345.0].map(show::count), ["0.5", "1k", "12.3k"]);
    assert_eq!(
        [2.5e-7, 0.0123, 59.0, 5400.0].map(show::seconds),
        ["250 ns", "12.3 ms", "59 s", "1.5 h"]
    );
}
