//! Power cuts, failing disks and killed processes.

use std::ops::Range;
use std::time::Duration;

use storage::SimulatedDisk;
use tempfile::TempDir;
use testkit::{Client, ServerProcess, eventually};

use super::{read, start, start_at, text, wait_for_jobs};
use crate::harness::manual_clock;

const ALWAYS: &str = "--appendonly yes --appendfsync always";

/// Adds one to two counters in one transaction, and says whether that was acknowledged.
fn count(client: &mut Client) -> bool {
    let sent = client.send_raw(b"MULTI\r\nINCR one\r\nINCR other\r\nEXEC\r\n");
    let replies: Result<Vec<_>, _> = sent.and_then(|()| (0..4).map(|_| client.read()).collect());
    replies.is_ok_and(|replies| replies[3].as_items().is_some())
}

#[track_caller]
fn counted(client: &mut Client) -> i64 {
    let one = client.integer("INCRBY one 0");
    assert_eq!(client.integer("INCRBY other 0"), one, "half a transaction was loaded");
    one
}

/// Counts through a save and a rewrite while `failing` steps of the disk fail, then cuts the power.
/// Returns how many steps there were.
fn survive(failing: Range<usize>) -> usize {
    let disk = SimulatedDisk::default();
    let (mut acknowledged, mut sent) = (0, 0);
    disk.fail_steps(failing.clone());
    let mut running = start(&disk, ALWAYS).ok();
    if let Some((_, client)) = &mut running {
        for job in ["PING", "BGREWRITEAOF", "PING", "BGSAVE", "BGREWRITEAOF", "PING"] {
            if client.try_call(&[job]).is_err() {
                break;
            }
            for _ in 0..2 {
                sent += 1;
                acknowledged += i64::from(count(client));
            }
            if client.try_call(&["PING"]).is_ok() {
                wait_for_jobs(client);
            }
        }
    }
    let (steps, cuts) =
        (disk.steps(), [0, 1].map(|seed| disk.after_power_cut(2 * failing.start as u64 + seed)));
    drop(running);
    for disk in cuts {
        let (_server, mut client) =
            start(&disk, ALWAYS).unwrap_or_else(|error| panic!("{failing:?}: {error}"));
        let loaded = counted(&mut client);
        assert!(
            (acknowledged..=sent).contains(&loaded),
            "{failing:?}: {loaded} of {acknowledged} to {sent}"
        );
    }
    steps
}

#[test]
fn a_power_cut_at_any_step_loses_and_doubles_nothing() {
    for step in 0..survive(0..0) {
        survive(step..usize::MAX);
    }
}

#[test]
fn an_error_at_any_step_loses_and_doubles_nothing() {
    for step in 0..survive(0..0) {
        survive(step..step + 1);
    }
}

#[test]
fn a_save_that_fails_at_any_step_leaves_a_whole_file() {
    for step in 0.. {
        let disk = SimulatedDisk::default();
        let (_server, mut client) = start(&disk, "").unwrap();
        client.pipeline(["SET key old", "SAVE", "SET key new"]);
        disk.fail_steps(disk.steps() + step..usize::MAX);
        let is_saved = text(&mut client, "SAVE") == "OK";
        for seed in 0..3 {
            let (_server, mut client) = start(&disk.after_power_cut(seed), "").unwrap();
            let value = text(&mut client, "GET key");
            assert!(value == "new" || value == "old" && !is_saved, "step {step}: {value}");
        }
        if is_saved {
            break;
        }
    }
}

#[test]
fn a_full_disk_stops_writes_but_not_reads_until_there_is_room() {
    let disk = SimulatedDisk::default();
    let (_server, mut client) = start(&disk, "--appendonly yes").unwrap();
    let port: u16 = client.info("tcp_port").try_into().unwrap();
    client.ok("SET key before");
    disk.set_full(true);
    assert!(client.try_call(&["SET", "unanswered", "1"]).is_err(), "it is not in the file");

    let mut client = Client::connect(port).unwrap();
    assert_eq!(
        text(&mut client, "SET key after"),
        "MISCONF Errors writing to the AOF file: No space left on device"
    );
    assert!(text(&mut client, "EVAL \"return redis.call('del', 'key')\" 0").starts_with("MISCONF"));
    assert_eq!(text(&mut client, "GET key"), "before");
    disk.set_full(false);
    assert!(eventually(|| text(&mut client, "SET key after") == "OK"));
    client.ok("WAITAOF 1 0 0");
    let (_server, mut client) = start(&disk.after_power_cut(0), "--appendonly yes").unwrap();
    assert_eq!(text(&mut client, "GET key"), "after");
}

#[test]
fn a_failed_sync_is_mended_by_a_rewrite_and_never_by_another_sync() {
    let disk = SimulatedDisk::default();
    let (_server, mut client) = start(&disk, ALWAYS).unwrap();
    let port: u16 = client.info("tcp_port").try_into().unwrap();
    assert!(count(&mut client));
    disk.fail_steps(disk.steps() + 1..disk.steps() + 2);
    assert!(!count(&mut client));

    let mut client = Client::connect(port).unwrap();
    assert!(eventually(|| count(&mut client)));
    assert_eq!(client.info("aof_rewrites"), 2);
    let (_server, mut client) = start(&disk.after_power_cut(0), ALWAYS).unwrap();
    assert_eq!(counted(&mut client), 3);
}

#[test]
fn a_failed_save_stops_writes_and_keeps_the_last_file() {
    let (disk, clock) = (SimulatedDisk::default(), manual_clock());
    let (_server, mut client) = start_at(&disk, "", clock.clone()).unwrap();
    client.pipeline(["SET key old", "SAVE", "SET key new"]);
    let good = read(&disk, "/data/dump.rdb");
    disk.set_full(true);
    client.ok("BGSAVE");
    wait_for_jobs(&mut client);
    assert!(
        text(&mut client, "SET key newer")
            .starts_with("MISCONF Redis is configured to save RDB snapshots")
    );
    assert_eq!(text(&mut client, "GET key"), "new");
    assert_eq!(text(&mut client, "SHUTDOWN"), "ERR Errors trying to SHUTDOWN. Check logs.");
    assert_eq!((disk.paths().len(), read(&disk, "/data/dump.rdb")), (1, good));
    client.ok("CONFIG SET stop-writes-on-bgsave-error no");
    client.ok("SET key newer");
    client.ok("CONFIG SET stop-writes-on-bgsave-error yes");
    assert!(text(&mut client, "SET key newer").starts_with("MISCONF"));

    disk.set_full(false);
    clock.advance(Duration::from_secs(6));
    assert!(eventually(|| text(&mut client, "SET key newer") == "OK"));
}

#[test]
fn a_killed_process_loses_no_acknowledged_write() {
    for (backend, mode) in
        [("auto", "always"), ("mio", "always"), ("auto", "everysec"), ("mio", "everysec")]
    {
        let dir = TempDir::new().unwrap();
        let options = format!(
            "--dir {} --appendonly yes --appendfsync {mode} --io-backend {backend} --io-threads 2",
            dir.path().display()
        );
        let mut possible = 0..=0;
        for round in 0..4 {
            let server = ServerProcess::larder(
                env!("CARGO_BIN_EXE_larder"),
                &Vec::from_iter(options.split(' ')),
            )
            .unwrap();
            let mut client = server.client();
            let before = counted(&mut client);
            assert!(possible.contains(&before), "{before} is not in {possible:?}");
            client.pipeline((0..2000).map(|number| format!("SET filler:{number} {round}")));

            let writer = |mut client: Client| {
                std::thread::spawn(move || (0..).take_while(|_| count(&mut client)).count() as i64)
            };
            let writers = [(); 3].map(|()| writer(server.client()));
            assert!(eventually(|| client.integer("INCRBY one 0") > before + 10 + 7 * round));
            client.run("BGREWRITEAOF");
            (0..round * 5).for_each(|_| _ = client.ok("PING"));
            drop(server);
            let acknowledged =
                before + writers.map(|writer| writer.join().unwrap()).iter().sum::<i64>();
            possible = acknowledged..=acknowledged + 3;
        }
    }
}
