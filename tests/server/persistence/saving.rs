//! When files are written, and what they hold.

use std::process::Command;
use std::time::Duration;

use storage::SimulatedDisk;
use tempfile::TempDir;
use testkit::{Client, ServerProcess, eventually};

use super::{read, start, start_at, text, wait_for_jobs};
use crate::harness::manual_clock;

#[test]
fn a_save_holds_the_data_of_the_instant_of_its_command() {
    let disk = SimulatedDisk::default();
    let (_server, mut client) =
        start(&disk, "--rdb-key-save-delay 100 --save 3600 1000000").unwrap();
    client.pipeline((0..1000).map(|number| format!("SET key:{number} before")));
    let members = |from: usize| {
        String::from_iter((from..from + 1000).map(|number| format!(" member:{number:020}")))
    };
    client.pipeline((0..50).map(|batch| format!("SADD huge{}", members(batch * 1000))));
    client.ok("FUNCTION LOAD \"#!lua name=lib\\nredis.register_function('one', function() return 1 end)\"");

    let changes = (0..1000).map(|number| format!("SET key:{number} after"));
    let more = [
        "SADD huge later",
        "RENAME key:1 renamed",
        "SWAPDB 0 1",
        "SELECT 1",
        "FLUSHDB",
        "FUNCTION FLUSH",
    ];
    client.pipeline(["BGSAVE".to_owned()].into_iter().chain(changes).chain(more.map(String::from)));
    wait_for_jobs(&mut client);

    let (_server, mut client) = start(&disk.after_power_cut(0), "").unwrap();
    assert_eq!((client.integer("DBSIZE"), client.integer("SCARD huge")), (1001, 50_000));
    let values = client.pipeline((0..1000).map(|number| format!("GET key:{number}")));
    assert!(values.iter().all(|value| value.as_str() == Some("before")));
    assert_eq!(client.integer("FCALL one 0"), 1);
}

/// A copy of the value would hold up every other script, and the keys of its shard.
#[test]
fn a_command_that_roams_waits_for_a_huge_value_to_be_saved_and_holds_up_nobody() {
    const SCRIPT: &str = r#"EVAL 'return redis.call("SADD", KEYS[1], "later")' 1 huge"#;
    for lines in [&[SCRIPT][..], &["MULTI", "SADD huge later", "EVAL 'return 1' 0", "EXEC"]] {
        let disk = SimulatedDisk::default();
        let (_server, mut writer) = start(&disk, "--io-threads 1").unwrap();
        let mut other = Client::connect(writer.info("tcp_port") as u16).unwrap();
        writer.ok(r#"EVAL 'for n = 1, 1200 do redis.call("SADD", "huge", string.rep("x", 1000) .. n) end' 0"#);

        disk.while_stalled(|| {
            other.ok("BGSAVE");
            writer
                .send_raw(format!("SET sent 1\r\n{}\r\n", lines.join("\r\n")).as_bytes())
                .unwrap();
            assert!(eventually(|| other.integer("EXISTS sent") == 1));
            assert_eq!(other.integer(r#"EVAL 'return redis.call("INCR", KEYS[1])' 1 small"#), 1);
            assert_eq!(
                other.integer(r#"EVAL_RO 'return redis.call("SCARD", KEYS[1])' 1 huge"#),
                1200
            );
        });
        (0..=lines.len()).for_each(|_| _ = writer.read().unwrap());
        assert_eq!(other.integer("SCARD huge"), 1201);
        wait_for_jobs(&mut other);
        let (_server, mut client) = start(&disk.after_power_cut(0), "").unwrap();
        assert_eq!(client.integer("SCARD huge"), 1200);
    }
}

#[test]
fn a_save_point_needs_both_its_time_and_its_changes() {
    let (disk, clock) = (SimulatedDisk::default(), manual_clock());
    let (_server, mut client) = start_at(&disk, "--save 60 3", clock.clone()).unwrap();
    let started = client.integer("LASTSAVE");
    client.ok("MSET a 1 b 2");
    clock.advance(Duration::from_secs(61));
    assert_eq!(client.info("rdb_changes_since_last_save"), 2);
    client.ok("SET c 3");
    assert!(eventually(|| client.info("rdb_saves") == 1));
    assert_eq!(
        (client.integer("LASTSAVE"), client.info("rdb_changes_since_last_save")),
        (started + 61, 0)
    );
    assert_eq!(start(&disk.after_power_cut(0), "").unwrap().1.integer("DBSIZE"), 3);
}

#[test]
fn what_flushall_removed_does_not_come_back() {
    for options in ["", "--appendonly yes --appendfsync always"] {
        let disk = SimulatedDisk::default();
        let (_server, mut client) = start(&disk, options).unwrap();
        client.pipeline(["SET key value", "SAVE", "FLUSHALL"]);
        assert_eq!(start(&disk.after_power_cut(0), options).unwrap().1.integer("DBSIZE"), 0);
    }
}

#[test]
fn the_aof_is_turned_on_and_off_while_running() {
    let disk = SimulatedDisk::default();
    let (_server, mut client) = start(&disk, "").unwrap();
    assert!(text(&mut client, "WAITAOF 1 0 0").contains("appendonly is disabled"));
    for round in 1..=2 {
        client.pipeline(["SELECT 3", "INCR n", "CONFIG SET appendonly yes", "INCR n"]);
        assert_eq!(client.ok("WAITAOF 1 0 0").as_items().unwrap()[0].as_integer(), Some(1));
        let (_copy, mut reader) = start(&disk.after_power_cut(0), "--appendonly yes").unwrap();
        reader.ok("SELECT 3");
        assert_eq!(reader.integer("INCRBY n 0"), 2 * round);
        client.ok("CONFIG SET appendonly no");
    }
}

#[test]
fn a_grown_aof_is_rewritten_and_its_old_files_go() {
    let disk = SimulatedDisk::default();
    let (_server, mut client) =
        start(&disk, "--appendonly yes --auto-aof-rewrite-min-size 10kb").unwrap();
    client.pipeline(["INCR n"; 1000]);
    assert!(eventually(|| client.info("aof_rewrites") == 2));
    assert!(client.info("aof_current_size") < 10_240);
    assert_eq!(disk.paths().len(), 3);
    client.ok("WAITAOF 1 0 0");
    assert_eq!(
        start(&disk.after_power_cut(0), "--appendonly yes").unwrap().1.integer("INCR n"),
        1001
    );
}

#[test]
fn an_aof_with_other_names_and_timestamps_loads_again() {
    let disk = SimulatedDisk::default();
    let names =
        "--appendonly yes --appendfsync always --appenddirname logs --appendfilename shop.aof";
    let (_server, mut client) =
        start(&disk, &format!("{names} --aof-timestamp-enabled yes")).unwrap();
    client.ok("INCR n");
    let increment = String::from_utf8(read(&disk, "/data/logs/shop.aof.1.incr.aof")).unwrap();
    assert!(increment.contains("#TS:"), "{increment}");
    assert_eq!(start(&disk.after_power_cut(0), names).unwrap().1.integer("INCR n"), 2);
}

#[test]
fn a_served_waiter_is_replayed_as_the_pop_that_it_was() {
    let (disk, options) = (SimulatedDisk::default(), "--appendonly yes --appendfsync always");
    let (_server, mut client) = start(&disk, options).unwrap();
    let mut worker = testkit::Client::connect(client.info("tcp_port") as u16).unwrap();
    worker.send(&["BLMOVE", "queue", "taken", "LEFT", "LEFT", "0"]).unwrap();
    assert!(eventually(|| client.info("blocked_clients") == 1));
    client.send(&["RPUSH", "queue", "first", "second"]).unwrap();
    assert_eq!(worker.read().unwrap().as_str(), Some("first"));
    let (_server, mut client) = start(&disk.after_power_cut(0), options).unwrap();
    assert_eq!(
        ["LPOP taken", "LPOP queue"].map(|line| text(&mut client, line)),
        ["first", "second"]
    );
}

#[test]
fn stopping_saves_unless_told_not_to_and_loading_is_announced() {
    let dir = TempDir::new().unwrap();
    let (larder, place) = (env!("CARGO_BIN_EXE_larder"), ["--dir", dir.path().to_str().unwrap()]);
    for (how, expected) in
        [("SHUTDOWN", 1), ("SIGTERM", 2), ("SHUTDOWN NOSAVE", 3), ("SHUTDOWN", 3)]
    {
        let mut server = ServerProcess::larder(larder, &place).unwrap();
        let mut client = server.client();
        assert_eq!(client.integer("INCR n"), expected);
        client.pipeline((0..2000).map(|number| format!("SET key:{number} value")));
        match how {
            "SIGTERM" => _ = Command::new("kill").arg(server.pid().to_string()).status(),
            _ => client.send(&Vec::from_iter(how.split(' '))).unwrap(),
        }
        assert!(eventually(|| server.exit_status().is_some_and(|status| status.success())));
    }

    let slowly = [place, ["--key-load-delay", "100000"]].concat();
    let server = ServerProcess::start(Command::new(larder), &slowly).unwrap();
    let mut client = server.client();
    assert_eq!(text(&mut client, "GET n"), "LOADING Redis is loading the dataset in memory");
    assert!(client.info("loading_total_bytes") > 20_000);
}
