//! Numbers are read and printed as Redis reads and prints them.

use fastrand::Rng;
use resp::{DoubleText, Value, parse_f64, parse_i64};
use testkit::{Client, Peer};

/// Redis's spelling of the score that it reads from `text`, if it accepts it.
fn score_on_redis(client: &mut Client, text: &str) -> Option<String> {
    client.ok("DEL scores");
    client.call(&["ZADD", "scores", "INCR", text, "member"]).as_str().map(str::to_owned)
}

fn score_on_larder(text: &str) -> Option<String> {
    let number = parse_f64(text.as_bytes())?;
    Some(String::from_utf8_lossy(DoubleText::new(number).as_bytes()).into_owned())
}

/// Texts made of a few pieces of numbers, most of which do not add up to one.
fn near_numbers(seed: u64) -> impl Iterator<Item = String> {
    const PIECES: [&str; 24] = [
        "0",
        "1",
        "7",
        "00",
        "-",
        "+",
        ".",
        "e",
        "E",
        "e-",
        "308",
        "324",
        "400",
        " ",
        "\t",
        "\0",
        "inf",
        "INFINITY",
        "nan",
        "0x",
        "p",
        "f",
        "922337203685477580",
        "8",
    ];
    let mut rng = Rng::with_seed(seed);
    (0..20_000)
        .map(move |_| (0..rng.usize(..5)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect())
}

#[track_caller]
fn assert_scores_agree(texts: impl Iterator<Item = String>) {
    let redis = Peer::Redis.start(&[] as &[&str]).unwrap();
    let mut client = redis.client();
    let answers =
        texts.map(|text| (score_on_redis(&mut client, &text), score_on_larder(&text), text));
    let differing: Vec<_> = answers.filter(|(theirs, ours, _)| theirs != ours).collect();
    let some = &differing[..differing.len().min(20)];
    assert!(differing.is_empty(), "{} differ, as (Redis, larder, text): {some:?}", differing.len());
}

#[test]
fn doubles_are_read_alike() {
    assert_scores_agree(near_numbers(1));
}

#[test]
fn short_decimals_of_every_size_are_printed_alike() {
    let mut rng = Rng::with_seed(2);
    let decimal =
        |_| format!("{}e{}", rng.i64(-999_999..999_999) >> rng.u32(..20), rng.i32(-30..30));
    assert_scores_agree((0..20_000).map(decimal));
}

#[test]
fn doubles_with_all_their_digits_are_printed_alike() {
    let mut rng = Rng::with_seed(3);
    let double = |_| match rng.bool() {
        true => f64::from_bits(rng.u64(..)),
        false => rng.f64() * 10f64.powi(rng.i32(-10..25)),
    };
    assert_scores_agree((0..20_000).map(double).map(|number| format!("{number:e}")));
}

#[test]
fn integers_are_read_alike() {
    let redis = Peer::Redis.start(&[] as &[&str]).unwrap();
    let mut client = redis.client();
    for text in near_numbers(4) {
        client.ok("DEL counter");
        let reply: Value = client.call(&["INCRBY", "counter", &text]);
        assert_eq!(parse_i64(text.as_bytes()), reply.as_integer(), "{text:?}");
    }
}
