//! MIGRATE between two larders, and to targets that misbehave.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use resp::Value;
use testkit::transcript::Subject;
use testkit::{Client, eventually};

use crate::harness::{Larder, manual_clock};

fn start(options: &[&str]) -> Larder {
    Larder::start("auto", options, manual_clock()).unwrap()
}

fn migrate(client: &mut Client, port: u16, rest: &str) -> String {
    match client.run(&format!("MIGRATE 127.0.0.1 {port} {rest}")) {
        Value::Simple(text) | Value::Error(text) => String::from_utf8(text).unwrap(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn keys_move_with_their_deadlines_unless_the_target_has_them() {
    let (source, target) = (start(&[]), start(&[]));
    let (mut from, mut to, port) = (source.client(), target.client(), target.port());
    from.pipeline(["SET a 1 PX 5000", "RPUSH b x y", "SET taken new"]);
    to.pipeline(["SELECT 2", "SET taken old"]);

    assert_eq!(migrate(&mut from, port, "missing 2 9000"), "NOKEY");
    assert_eq!(
        migrate(&mut from, port, "\"\" 2 9000 KEYS a taken missing b"),
        "ERR Target instance replied with error: BUSYKEY Target key name already exists."
    );
    assert_eq!((from.integer("EXISTS a b"), from.integer("EXISTS taken")), (0, 1));
    assert_eq!((to.integer("PTTL a"), to.integer("LLEN b")), (5000, 2));
    assert_eq!(to.run("GET taken").as_str(), Some("old"));

    assert_eq!(migrate(&mut from, port, "taken 2 9000 COPY REPLACE"), "OK");
    assert_eq!(to.run("GET taken"), from.run("GET taken"));
    assert!(migrate(&mut from, port, "taken 99 9000").ends_with("DB index is out of range"));
    assert_eq!(from.integer("EXISTS taken"), 1);
}

#[test]
fn a_replay_of_the_log_deletes_what_moved_and_keeps_restored_deadlines() {
    let dir = tempfile::TempDir::new().unwrap();
    let options = ["--appendonly", "yes", "--dir", dir.path().to_str().unwrap()];
    let (source, target) = (start(&options), start(&[]));
    let mut from = source.client();
    from.pipeline(["SET moved 1", "SET taken 2"]);
    target.client().ok("SET taken 3");
    assert!(migrate(&mut from, target.port(), "\"\" 0 9000 KEYS moved taken").contains("BUSYKEY"));
    let payload = from.run("DUMP taken");
    source.advance_clock(Duration::from_secs(1)).unwrap();
    from.call(&[&b"RESTORE"[..], b"restored", b"5000", payload.as_bytes().unwrap()]);
    drop(source);

    let restarted = start(&options);
    let mut client = restarted.client();
    assert_eq!((client.integer("EXISTS moved"), client.integer("EXISTS taken")), (0, 1));
    assert_eq!(client.integer("PTTL restored"), 6000);
}

#[test]
fn credentials_serve_only_the_command_that_brought_them() {
    let (source, target) = (start(&[]), start(&["--requirepass", "secret"]));
    let (mut from, port) = (source.client(), target.port());
    from.ok("SET key value");
    assert_eq!(migrate(&mut from, port, "key 0 9000 COPY AUTH secret"), "OK");
    assert!(migrate(&mut from, port, "key 0 9000 REPLACE").contains("NOAUTH"));
    assert!(migrate(&mut from, port, "key 0 9000 REPLACE AUTH wrong").contains("WRONGPASS"));
    assert_eq!(migrate(&mut from, port, "key 0 9000 REPLACE AUTH2 default secret"), "OK");
}

#[test]
fn a_link_is_reused_replaced_when_closed_and_dropped_when_idle() {
    let (source, target) = (start(&[]), start(&[]));
    let (mut from, mut to, port) = (source.client(), target.client(), target.port());
    from.pipeline(["SET a 1", "SET b 2", "SET c 3"]);
    assert_eq!(migrate(&mut from, port, "a 0 9000"), "OK");
    assert_eq!(migrate(&mut from, port, "b 0 9000"), "OK");
    assert_eq!(to.integer("CLIENT KILL TYPE normal"), 1);
    assert!(eventually(|| to.info("connected_clients") == 1));
    assert_eq!(migrate(&mut from, port, "c 0 9000"), "OK");
    assert_eq!(from.info("migrate_cached_sockets"), 1);
    source.advance_clock(Duration::from_secs(11)).unwrap();
    assert!(eventually(|| from.info("migrate_cached_sockets") == 0));
}

#[test]
fn a_key_stays_unless_the_target_has_accepted_it() {
    const UNREAD: &str = "IOERR error or timeout reading to target instance";
    let source = start(&[]);
    let mut from = source.client();
    from.pipeline(["SET a 1", "SET b 2"]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();

    for (answer, left) in [("220 mail\r\n250 ok\r\n250 ok\r\n", 2), ("+OK\r\n+OK\r\n:1\r\n", 1)] {
        thread::scope(|scope| {
            scope.spawn(|| {
                let (mut socket, _) = listener.accept().unwrap();
                socket.write_all(answer.as_bytes()).unwrap();
                _ = socket.read_to_end(&mut Vec::new());
            });
            assert_eq!(migrate(&mut from, port, "\"\" 0 9000 KEYS a b"), UNREAD);
        });
        assert_eq!(from.integer("DBSIZE"), left);
    }
    // Nobody accepts this connection, so nothing ever answers.
    assert_eq!(migrate(&mut from, port, "b 0 20"), UNREAD);
    assert_eq!(from.integer("EXISTS b"), 1);
}
