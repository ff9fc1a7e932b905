//! A lone sentinel's commands and its file.

use std::fs;

use resp::Value;
use testkit::failover::{Member, field};
use testkit::free_port;

use super::larder;

/// Watches a port on which nothing listens.
fn start(lines: &str) -> (Member, u16) {
    let port = free_port().unwrap();
    let lines = format!("# The cache\nsentinel monitor cache 127.0.0.1 {port} 2\n{lines}");
    (Member::sentinel(&larder(), &lines).unwrap(), port)
}

fn refusal(reply: Value) -> String {
    let Value::Error(text) = reply else { panic!("{reply:?} is not an error") };
    String::from_utf8(text).unwrap()
}

#[test]
fn a_vote_is_given_once_in_an_epoch_even_across_a_crash() {
    let (mut sentinel, port) = start("");
    let ask = |sentinel: &Member, epoch: u8, candidate: &str| {
        let reply = sentinel
            .client()
            .run(&format!("SENTINEL is-master-down-by-addr 127.0.0.1 {port} {epoch} {candidate}"));
        reply.as_items().unwrap()[1].as_str().unwrap().to_owned()
    };
    assert_eq!([ask(&sentinel, 5, "first"), ask(&sentinel, 5, "second")], ["first", "first"]);
    sentinel.restart().unwrap();
    assert_eq!([ask(&sentinel, 5, "second"), ask(&sentinel, 6, "second")], ["*", "second"]);

    fs::remove_dir_all(sentinel.dir()).unwrap();
    assert_eq!(ask(&sentinel, 7, "third"), "*", "a vote that cannot be saved is not given");
}

#[test]
fn changes_outlive_a_restart_and_comments_stay_in_place() {
    let (mut sentinel, port) = start("# Patience\nsentinel down-after-milliseconds cache 9000");
    let mut client = sentinel.client();
    client.ok("SENTINEL SET cache down-after-milliseconds 7000 auth-pass \"a #b\\n\" quorum 3");
    client.ok(&format!("SENTINEL MONITOR \"two words\" 127.0.0.1 {port} 1"));
    client.ok("SENTINEL CONFIG SET announce-port 7 loglevel warning");
    refusal(client.run("SENTINEL SET cache quorum 1 parallel-syncs 0"));
    let before = fs::read_to_string(sentinel.file()).unwrap();
    assert!(
        before.contains("# Patience\nsentinel down-after-milliseconds cache 7000\n"),
        "{before}"
    );

    sentinel.restart().unwrap();
    assert_eq!(fs::read_to_string(sentinel.file()).unwrap(), before);
    let mut client = sentinel.client();
    assert_eq!(field(&client.run("SENTINEL MASTER cache"), "quorum"), Some("3"));
    assert_eq!(field(&client.run("SENTINEL MASTER \"two words\""), "quorum"), Some("1"));
    assert_eq!(field(&client.run("SENTINEL CONFIG GET *"), "loglevel"), Some("warning"));
}

#[test]
fn a_wrong_line_stops_the_start_and_is_named() {
    let cases = [
        (
            "sentinel auth-pass nobody hunter2",
            "line 3: 'sentinel auth-pass': no 'sentinel monitor' line",
        ),
        ("sentinel monitor cache localhost 1 2", "needs 'sentinel resolve-hostnames yes'"),
        ("sentinel monitor cache 127.0.0.1 1 0", "the quorum must be 1 or greater"),
        ("sentinel frobnicate yes", "no such directive"),
    ];
    for (line, expected) in cases {
        let error = Member::sentinel(&larder(), line).err().unwrap().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn users_are_held_to_their_rules() {
    let (sentinel, _) =
        start("user default off\nuser app on >secret +sentinel|get-master-addr-by-name");
    let mut client = sentinel.client();
    assert!(refusal(client.run("SENTINEL MASTERS")).starts_with("NOAUTH"));
    assert!(refusal(client.run("AUTH app wrong")).starts_with("WRONGPASS"));
    client.ok("AUTH app secret");
    client.ok("SENTINEL GET-MASTER-ADDR-BY-NAME cache");
    assert!(refusal(client.run("SENTINEL REMOVE cache")).starts_with("NOPERM"));
}

#[test]
fn bad_hellos_and_bad_requests_harm_nobody() {
    let (sentinel, port) = start("");
    let mut client = sentinel.client();
    let hello =
        |epoch: &str, host: &str| format!("{host},{port},other,{epoch},cache,127.0.0.1,{port},0");
    for message in ["", ",,,,,,,", &hello("-1", "127.0.0.1"), &hello("1", "127.0.0.1\nport 1")] {
        assert_eq!(client.call(&["PUBLISH", "__sentinel__:hello", message]), Value::Integer(1));
    }
    assert!(sentinel.shows("sentinels=1"));
    client.call(&["PUBLISH", "__sentinel__:hello", &hello(&i64::MAX.to_string(), "127.0.0.1")]);
    client.ok(&format!(
        "SENTINEL SET cache failover-timeout {0} down-after-milliseconds {0}",
        i64::MAX
    ));
    client.ok(&format!("SENTINEL is-master-down-by-addr 127.0.0.1 {port} {} other", i64::MAX));
    client.send_raw(b"*1\r\n$999999999\r\n").unwrap();
    assert!(refusal(client.read().unwrap()).starts_with("ERR Protocol error"));
    assert!(sentinel.shows("sentinels=2"));
}

#[test]
fn a_web_page_cannot_post_commands() {
    let (sentinel, _) = start("");
    let mut browser = sentinel.client();
    browser.send_raw(b"POST / HTTP/1.1\r\nHost: a\r\n\r\nSENTINEL REMOVE cache\r\n").unwrap();
    assert_eq!(browser.read_or_closed().unwrap(), None);
    sentinel.client().ok("SENTINEL MASTER cache");
}
