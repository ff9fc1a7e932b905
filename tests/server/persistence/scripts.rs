//! What a script leaves in the change log, as the AOF shows it.

use resp::Value;
use storage::SimulatedDisk;

use super::{INCREMENT, read, start};

/// Runs the requests on a new server, and gives the logged commands with `; ` between them.
fn log_of(requests: &[&[&str]]) -> String {
    let disk = SimulatedDisk::default();
    let (_server, mut client) = start(&disk, "--appendonly yes --appendfsync always").unwrap();
    requests.iter().for_each(|request| _ = client.call(request));
    let (bytes, mut at, mut commands) = (read(&disk, INCREMENT), 0, Vec::new());
    while let Ok((Value::Array(words), len)) = Value::decode(&bytes[at..]) {
        let command = Vec::from_iter(words.iter().filter_map(Value::as_str)).join(" ");
        commands.extend(Some(command.to_lowercase()).filter(|command| command != "select 0"));
        at += len;
    }
    assert_eq!(at, bytes.len());
    commands.join("; ")
}

fn log_of_script(source: &str) -> String {
    log_of(&[&["EVAL", source, "0"]])
}

#[test]
fn only_several_writes_are_wrapped_in_a_transaction() {
    assert_eq!(log_of_script("redis.call('get', 'a')"), "");
    assert_eq!(log_of_script("redis.call('get', 'a') redis.call('incr', 'a')"), "incr a");
    assert_eq!(
        log_of_script(
            "redis.call('sadd', 's', 'x', 'y') redis.call('srem', 's', 'y') redis.call('spop', 's')"
        ),
        "multi; sadd s x y; srem s y; srem s x; exec"
    );
}

#[test]
fn the_writes_before_an_error_are_logged() {
    let source = "redis.call('incr', 'a') redis.call('incr', 'b') error('spoilt')";
    assert_eq!(log_of_script(source), "multi; incr a; incr b; exec");
}

#[test]
fn a_script_in_a_transaction_adds_no_second_wrapping() {
    let script = ["EVAL", "redis.call('incr', 'b') redis.call('incr', 'c')", "0"];
    let log = log_of(&[&["MULTI"], &["INCR", "a"], &script, &["EXEC"]]);
    assert_eq!(log, "multi; incr a; incr b; incr c; exec");
}

#[test]
fn set_repl_keeps_writes_out_of_the_log_until_it_is_undone() {
    let source = "redis.call('incr', 'a')
                  redis.set_repl(redis.REPL_NONE) redis.call('incr', 'hidden')
                  redis.set_repl(redis.REPL_ALL) redis.call('incr', 'b')";
    assert_eq!(log_of_script(source), "multi; incr a; incr b; exec");
}

#[test]
fn set_repl_ends_with_its_script() {
    let source = "redis.set_repl(redis.REPL_NONE) redis.call('incr', 'hidden') error('spoilt')";
    let script: &[&str] = &["EVAL", source, "0"];
    assert_eq!(log_of(&[script, &["INCR", "a"]]), "incr a");
    assert_eq!(log_of(&[&["MULTI"], script, &["INCR", "a"], &["EXEC"]]), "incr a");
}
