//! What handlers write to the change log, which no reply shows.

use std::sync::Arc;

use config::Config;
use keyspace::{Clock, Db, Keyspace};
use larder_commands::{Args, bindings};
use resp::{Reply, Value};

/// Runs each command in turn, at 1,000,000 ms, and checks what it logs.
fn check_effects(steps: &[(&str, &str)]) {
    let keyspace = Keyspace::new(Arc::new(Config::default()), Clock::manual(1_000_000));
    let (mut db, cursor) = (Db::new(keyspace.clone()), keyspace.open_log());
    for (command, expected) in steps {
        let args = Vec::from_iter(command.split(' ').map(str::as_bytes));
        let id = spec::resolve(&args).unwrap();
        let handler = bindings().find(|binding| binding.id == id).unwrap().handler;
        db.lock_roaming().unwrap();
        db.begin_command(true);
        handler(&mut db, Args::new(&args, 1), &mut Reply::default()).unwrap();
        db.end_command(&args);
        db.unlock();

        let mut logged = Vec::new();
        keyspace.log().read(&cursor, usize::MAX, &mut logged);
        assert_eq!(spell(&logged), *expected, "{command}");
    }
}

fn spell(mut log: &[u8]) -> String {
    let mut commands = Vec::new();
    while let Ok((command, len)) = Value::decode(log) {
        let words = command.as_items().unwrap().iter().flat_map(Value::as_str);
        commands.push(Vec::from_iter(words).join(" "));
        log = &log[len..];
    }
    commands.retain(|command| command != "SELECT 0");
    commands.join("; ")
}

#[test]
fn deadlines_are_logged_as_points_in_time() {
    check_effects(&[
        ("SET k 1 EX 1", "SET k 1 PXAT 1001000"),
        ("SET k 1 XX GET PX 2", "SET k 1 PXAT 1000002"),
        ("SETEX k 3 1", "SET k 1 PXAT 1003000"),
        ("EXPIRE k 4 GT", "PEXPIREAT k 1004000"),
        ("GETEX k PX 5", "PEXPIREAT k 1000005"),
        ("GETEX k PERSIST", "PERSIST k"),
        ("INCREX k EX 6 ENX", "SET k 2 PXAT 1006000"),
        ("INCREX k EX 7 ENX", "SET k 3 KEEPTTL"),
        ("MSETEX 2 a 1 b 2 PX 8", "MULTI; SET a 1 PXAT 1000008; SET b 2 PXAT 1000008; EXEC"),
        ("EXPIRE a 0", "DEL a"),
        ("SET b 1 EXAT 1", "DEL b"),
        ("INCREX k PXAT 1", "DEL k"),
    ]);
}

#[test]
fn conditions_and_sums_are_logged_as_their_outcome() {
    check_effects(&[
        ("SET k 1", "SET k 1"),
        ("SET k 2 NX", ""),
        ("SET k 2 IFEQ 1 KEEPTTL", "SET k 2 KEEPTTL"),
        ("GETSET k 0.1", "SET k 0.1"),
        ("INCRBYFLOAT k 0.2", "SET k 0.3 KEEPTTL"),
        ("INCREX k BYFLOAT 1 UBOUND 1", ""),
        ("COPY k a", "COPY k a"),
        ("RENAME a b", "RENAME a b"),
        ("RENAME b b", ""),
        ("DELIFEQ b 0.3", "DEL b"),
        ("DELEX k IFNE 0.3", ""),
        ("GETDEL k", "DEL k"),
        ("GETDEL k", ""),
    ]);
}
