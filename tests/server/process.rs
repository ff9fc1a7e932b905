//! The server as a process: its start, its log, its files and its end.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::{Command, Output};

use resp::Value;
use testkit::{Client, PATIENCE, ServerProcess, eventually, free_port};

const LARDER: &str = env!("CARGO_BIN_EXE_larder");

fn start(options: &str) -> ServerProcess {
    ServerProcess::larder(LARDER, &Vec::from_iter(options.split_whitespace())).unwrap()
}

fn signal(pid: u32, name: &str) {
    let status = Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status();
    assert!(status.unwrap().success());
}

fn assert_ends_well(server: &mut ServerProcess) {
    assert!(eventually(|| server.exit_status().is_some()), "{}", server.log());
    assert!(server.exit_status().unwrap().success(), "{}", server.log());
}

/// Runs a larder that is expected to return, in `dir` and on `port`.
fn run(dir: &Path, port: u16, options: &str) -> Output {
    let options = format!("--bind 127.0.0.1 --port {port} {options}");
    Command::new(LARDER).current_dir(dir).args(options.split(' ')).output().unwrap()
}

#[test]
fn signals_end_the_server_and_remove_its_files() {
    for name in ["TERM", "INT"] {
        let mut server = start(
            "--pidfile larder.pid --unixsocket larder.sock --unixsocketperm 660 --shutdown-on-sigint nosave",
        );
        let pidfile = server.dir().join("larder.pid");
        assert_eq!(fs::read_to_string(&pidfile).unwrap(), format!("{}\n", server.pid()));
        let mode = fs::metadata(server.dir().join("larder.sock")).unwrap().mode();
        assert_eq!(mode & 0o777, 0o660);
        signal(server.pid(), "HUP");
        server.client().ok("PING");

        signal(server.pid(), name);
        assert_ends_well(&mut server);
        assert!(!pidfile.exists() && !server.dir().join("larder.sock").exists());
        assert_eq!(server.dir().join("dump.rdb").exists(), name == "TERM");
    }
}

#[test]
fn shutdown_sends_the_replies_before_it_and_runs_nothing_after() {
    let mut server = start("");
    let mut client = server.client();
    client.send_raw(b"INCR a\r\nSHUTDOWN NOSAVE\r\nINCR a\r\n").unwrap();
    assert_eq!(client.read().unwrap(), Value::Integer(1));
    assert_eq!(client.read_or_closed().unwrap(), None);
    assert_ends_well(&mut server);
}

#[test]
fn a_server_that_keeps_nothing_on_disk_says_so_at_its_start() {
    for (options, is_volatile) in
        [(&["--save", ""][..], true), (&["--save", "", "--appendonly", "yes"], false), (&[], false)]
    {
        let server = ServerProcess::larder(LARDER, options).unwrap();
        assert_eq!(server.log().contains("There is no persistence"), is_volatile, "{options:?}");
    }
}

#[test]
fn the_log_follows_its_level_its_format_and_a_rotation() {
    let options = ["--logfile", "larder.log"];
    let mut server = ServerProcess::start(Command::new(LARDER), &options).unwrap();
    let path = server.dir().join("larder.log");
    let log = || fs::read_to_string(&path).unwrap_or_default();
    assert!(eventually(|| log().contains(" * Ready to accept connections")));
    assert!(log().starts_with(&format!("{}:M ", server.pid())));

    let mut client = server.client();
    client.ok("CONFIG SET loglevel nothing");
    fs::remove_file(&path).unwrap();
    client.ok("CONFIG SET maxmemory 1");
    assert_eq!(log(), "");
    client.ok("CONFIG SET loglevel warning log-format json");
    client.send(&["SHUTDOWN", "NOSAVE"]).unwrap();
    assert_ends_well(&mut server);
    assert!(
        log().ends_with("\"level\":\"warning\",\"message\":\"larder has stopped\"}\n"),
        "{}",
        log()
    );
}

#[test]
fn a_daemon_returns_when_it_is_ready_or_says_why_it_is_not() {
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port().unwrap());
    assert!(run(dir.path(), port, "--daemonize yes --pidfile larder.pid").status.success());
    let mut client = Client::connect(port).unwrap();
    let pid = fs::read_to_string(dir.path().join("larder.pid"));
    let reported_pid = client.info("process_id");
    let second = run(dir.path(), port, "--daemonize yes --pidfile other.pid");
    client.send(&["SHUTDOWN", "NOSAVE"]).unwrap();

    assert_eq!(pid.unwrap(), format!("{reported_pid}\n"));
    assert_eq!(second.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&second.stderr).contains("cannot listen on 127.0.0.1"));
    assert!(eventually(|| !dir.path().join("larder.pid").exists()));
}

#[test]
fn a_mistake_in_the_options_stops_the_start_with_its_cause() {
    let dir = tempfile::tempdir().unwrap();
    for (options, cause) in [
        ("--maxmemroy 1", "the nearest name is 'maxmemory'"),
        ("--unixsocket s --unixsocketgroup no-such", "there is no group 'no-such'"),
        ("--dir missing", "cannot enter dir"),
        ("--logfile missing/log", "cannot open the logfile"),
    ] {
        let output = run(dir.path(), free_port().unwrap(), options);
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}

#[test]
fn systemd_hears_of_the_start_and_the_stop() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let next_message = || {
        let mut bytes = [0; 256];
        let len = systemd.recv(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes[..len]).into_owned()
    };
    let mut command = Command::new(LARDER);
    command.env("NOTIFY_SOCKET", &path);
    let server = ServerProcess::start_loaded(command, &["--supervised", "systemd"]).unwrap();
    assert!(next_message().contains("READY=1"));
    signal(server.pid(), "TERM");
    assert!(next_message().contains("STOPPING=1"));
}

#[test]
fn maxclients_is_lowered_to_fit_the_limit_on_open_files() {
    let server = start("--maxclients 4000000000");
    let mut client = server.client();
    assert!(client.info("maxclients") < 4_000_000_000);
    let Value::Error(message) = client.run("CONFIG SET maxclients 4000000000") else { panic!() };
    assert!(String::from_utf8_lossy(&message).contains("number of clients, try with"));
}

#[test]
fn a_rewritten_file_restores_options_and_users() {
    let dir = tempfile::tempdir().unwrap();
    let (file, users) = (dir.path().join("redis.conf"), dir.path().join("users.conf"));
    let text =
        format!("# Ours\ntimeout 5 # idle\nuser ann on nopass +get\ninclude {}\n", users.display());
    fs::write(&file, &text).unwrap();
    fs::write(&users, "user bob on >secret\n").unwrap();
    let start = || {
        let mut command = Command::new(LARDER);
        command.arg(&file);
        ServerProcess::start_loaded(command, &[""; 0]).unwrap()
    };

    let server = start();
    let mut client = server.client();
    client.ok("CONFIG SET timeout 50");
    client.ok("ACL SETUSER cy on >other ~cache:* +@read");
    client.ok("CONFIG REWRITE");
    assert!(
        fs::read_to_string(&file).unwrap().starts_with(&text.replace("timeout 5", "timeout 50"))
    );
    assert_eq!(start().client().ok("ACL LIST"), client.ok("ACL LIST"));
}

#[test]
fn info_follows_memory_up_and_down() {
    let server = start("");
    let mut client = server.client();
    let empty = client.info("used_memory");
    client.ok("SETRANGE large 20000000 x");
    assert!(client.info("used_memory_dataset") > 20_000_000);
    client.ok("FLUSHALL SYNC");
    assert!(eventually(|| client.info("used_memory") < empty + 2_000_000));
    assert!(client.info("used_memory_peak") > 20_000_000);
}
