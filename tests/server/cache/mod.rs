//! Leases, tags and fenced locks where a transcript cannot go: under races, memory limits,
//! restarts, failovers and slot moves.

mod cluster;
mod failover;
mod memory;
mod races;
mod restarts;

use resp::Value;
use testkit::{Client, ServerProcess};

const LARDER: &str = env!("CARGO_BIN_EXE_larder");

/// `options` are words separated by spaces.
fn start(options: &str) -> ServerProcess {
    let words = Vec::from_iter(["--io-threads", "2"].into_iter().chain(options.split_whitespace()));
    ServerProcess::larder(LARDER, &words).unwrap()
}

/// A reply of LEASE.GET.
#[derive(Debug)]
struct Got {
    status: String,
    value: Option<String>,
    token: Option<String>,
}

#[track_caller]
fn get(client: &mut Client, key_and_options: &str) -> Got {
    let reply = client.ok(&format!("LEASE.GET {key_and_options}"));
    let text = |at: usize| reply.as_items().unwrap()[at].as_str().map(str::to_owned);
    Got { status: text(0).unwrap(), value: text(1), token: text(2) }
}

#[track_caller]
fn lease(client: &mut Client, key: &str) -> String {
    get(client, &format!("{key} PX 600000")).token.expect("the key is free to be filled")
}

/// Says whether it was stored. `what` is `VALUE v` or `EMPTY`, and any tags.
#[track_caller]
fn store(client: &mut Client, key: &str, token: &str, what: &str) -> bool {
    client.integer(&format!("LEASE.SET {key} {token} PX 600000 {what}")) == 1
}

#[track_caller]
fn fill(client: &mut Client, key: &str, what: &str) {
    let token = lease(client, key);
    assert!(store(client, key, &token, what));
}

#[track_caller]
fn exists(client: &mut Client, key: &str) -> bool {
    client.integer(&format!("EXISTS {key}")) == 1
}

fn token_of(reply: &Value) -> Option<i64> {
    reply.as_items()?.first()?.as_integer()
}

/// Takes a free lock, frees it again, and gives its token.
#[track_caller]
fn fence(client: &mut Client, key: &str) -> i64 {
    let token = token_of(&client.ok(&format!("FENCE.LOCK {key} me PX 600000"))).unwrap();
    assert_eq!(client.integer(&format!("FENCE.UNLOCK {key} {token}")), 1);
    token
}

#[track_caller]
fn assert_refused(reply: Value, start: &str) {
    assert!(
        matches!(&reply, Value::Error(text) if text.starts_with(start.as_bytes())),
        "{reply:?}"
    );
}
