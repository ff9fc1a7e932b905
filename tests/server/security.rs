//! Users in files, and changes to users that race with commands on other workers.

use std::fs;
use std::path::Path;

use anyhow::Result;
use keyspace::Clock;
use resp::Value;

use crate::harness::{Larder, on_each_backend};

fn start_with(file: &Path, options: &[&str]) -> Result<Larder> {
    let options = [&["--aclfile", file.to_str().unwrap()], options].concat();
    Larder::start("auto", &options, Clock::system())
}

fn is_error(reply: &Value, start: &str) -> bool {
    matches!(reply, Value::Error(text) if text.starts_with(start.as_bytes()))
}

#[test]
fn saved_users_outlive_the_server() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let before = {
        let server = start_with(file.path(), &[]).unwrap();
        let mut admin = server.client();
        admin.ok("ACL SETUSER ann on >secret ~a* +get (+set ~b*)");
        admin.ok("ACL SAVE");
        admin.ok("ACL LIST")
    };
    assert!(!fs::read_to_string(&file).unwrap().contains("secret"));

    let server = start_with(file.path(), &[]).unwrap();
    let mut client = server.client();
    assert_eq!(client.ok("ACL LIST"), before);
    client.ok("AUTH ann secret");
    client.ok("SET b 1");
}

#[test]
fn loading_changes_or_closes_live_connections() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "user ann on nopass +ping\nuser bob on nopass +ping\n").unwrap();
    let server = start_with(file.path(), &[]).unwrap();
    let [mut admin, mut ann, mut bob] = [(); 3].map(|()| server.client());
    ann.ok("AUTH ann x");
    bob.ok("AUTH bob x");

    fs::write(&file, "user ann on nopass +nosuch\n").unwrap();
    assert!(is_error(&admin.run("ACL LOAD"), "ERR"));
    bob.ok("PING");

    fs::write(&file, "user ann on nopass +echo\n").unwrap();
    admin.ok("ACL LOAD");
    assert!(is_error(&ann.run("PING"), "NOPERM"));
    ann.ok("ECHO hi");
    assert_eq!(bob.read_or_closed().unwrap(), None);
}

#[test]
fn faulty_users_stop_the_start_without_showing_passwords() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let failure =
        |options: &[&str]| format!("{:#}", start_with(file.path(), options).err().unwrap());
    assert!(failure(&["--user", "ann", "on"]).contains("both"));

    fs::write(&file, "\nuser ann on >top secret\n").unwrap();
    let message = failure(&[]);
    assert!(message.contains(":2: Syntax error") && !message.contains("secret"), "{message}");
}

#[test]
fn a_change_holds_on_every_worker_once_it_is_answered() {
    on_each_backend("--io-threads 4", |server| {
        let mut admin = server.client();
        for keys in ["~*", "~k*"] {
            admin.ok(&format!("ACL SETUSER ann reset on nopass +@all &* {keys}"));
            let mut clients = [(); 4].map(|()| server.client());
            clients.iter_mut().for_each(|client| _ = client.ok("AUTH ann x"));
            for allowed in [false, true].repeat(100) {
                admin.ok(if allowed { "ACL SETUSER ann +get" } else { "ACL SETUSER ann -get" });
                for client in &mut clients {
                    assert_eq!(is_error(&client.run("GET k"), "NOPERM"), !allowed);
                }
            }
        }
    });
}

#[test]
fn a_refusal_amid_logged_writes_stops_only_its_own_command() {
    on_each_backend("--appendonly yes --enable-debug-command yes", |server| {
        let [mut admin, mut ann] = [(); 2].map(|()| server.client());
        admin.ok("ACL SETUSER ann on nopass +incr ~mine:*");
        ann.ok("AUTH ann x");
        let is_own = |number: &usize| !number.is_multiple_of(5);
        let mut pipeline = Vec::new();
        for number in 0..100 {
            let owner = if is_own(&number) { "mine" } else { "theirs" };
            resp::write_request(&mut pipeline, &["INCR", &format!("{owner}:{number}")]);
        }
        ann.send_raw(&pipeline).unwrap();
        for number in 0..100 {
            assert_eq!(is_error(&ann.read().unwrap(), "NOPERM"), !is_own(&number));
        }
        assert!(matches!(admin.ok("ACL LOG 100"), Value::Array(entries) if entries.len() == 20));
        admin.ok("DEBUG LOADAOF");
        assert_eq!(admin.integer("DBSIZE"), 80);
    });
}
