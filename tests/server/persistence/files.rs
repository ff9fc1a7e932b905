//! What a start makes of the files that it finds.

use std::time::Duration;

use storage::SimulatedDisk;

use super::{INCREMENT, read, refusal, start, start_at, text, wait_for_jobs, write};
use crate::harness::manual_clock;

const AOF: &str = "--appendonly yes";
const MANIFEST: &str = "/data/appendonlydir/appendonly.aof.manifest";

fn commands(lines: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    lines.iter().for_each(|line| resp::write_request(&mut bytes, &Vec::from_iter(line.split(' '))));
    bytes
}

fn disk_with_increment(bytes: &[u8]) -> SimulatedDisk {
    let disk = SimulatedDisk::default();
    write(&disk, MANIFEST, b"file appendonly.aof.1.incr.aof seq 1 type i\n");
    write(&disk, INCREMENT, bytes);
    disk
}

#[test]
fn a_torn_end_is_cut_back_to_the_last_whole_command_or_transaction() {
    let (whole, torn) = (commands(&["INCR n"]), commands(&["MULTI", "INCR n", "EXEC"]));
    for len in (1..torn.len()).step_by(3) {
        let zeros = vec![0; len % 2 * 100];
        let bytes = [&whole, &torn[..len], &zeros].concat();
        let disk = disk_with_increment(&bytes);
        assert!(
            refusal(&disk, "--appendonly yes --aof-load-truncated no").contains("at offset 21,")
        );
        assert_eq!(read(&disk, INCREMENT), bytes);
        let (_server, mut client) = start(&disk, AOF).unwrap();
        assert_eq!(read(&disk, INCREMENT), whole);
        assert_eq!(client.integer("INCR n"), 2);
    }
}

#[test]
fn damage_stops_the_start_with_the_file_and_the_offset() {
    let good = commands(&["INCR n"]);
    let damages: [(&[u8], &str); 5] = [
        (b"garbage\r\n", "expected '*', found 'g'"),
        (b"*1\r\n$6\r\nNOSUCH\r\n", "larder has no command 'NOSUCH'"),
        (b"*1\r\n$4\r\nINCR\r\n", "wrong number of arguments"),
        (b"*2\r\n$4\r\nINCR\r\n$99999999999\r\nn\r\n", "a length runs past the end"),
        (b"*2\r\n$4\r\nINCR\r\n$3\r\nn\r\n", "does not end where its lengths say"),
    ];
    for (damage, problem) in damages {
        let bytes = [&good, damage, &good].concat();
        let disk = disk_with_increment(&bytes);
        let error = refusal(&disk, AOF);
        assert!(
            error.contains(INCREMENT) && error.contains("at offset 21,") && error.contains(problem),
            "{error}"
        );
        assert_eq!(read(&disk, INCREMENT), bytes);
        let (_server, mut client) =
            start(&disk, "--appendonly yes --aof-load-corrupt-tail-max-size 100").unwrap();
        assert_eq!(text(&mut client, "GET n"), "1");
    }
}

#[test]
fn no_change_to_an_aof_crashes_the_start() {
    let lines = [
        "SELECT 1",
        "SET k v PXAT 5",
        "MULTI",
        "RPUSH l a b",
        "XADD s 1-1 f v",
        "EXEC",
        "HSET h f v",
        "ZADD z 1 m",
    ];
    let (mut rng, mut started) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..60 {
        let mut bytes = commands(&lines);
        let at = rng.usize(..bytes.len());
        bytes.splice(
            at..at + rng.usize(..2),
            std::iter::repeat_n(*rng.choice(b"0919*$\r\n#\0-x").unwrap(), rng.usize(..12)),
        );
        let disk = disk_with_increment(&bytes);
        match start(&disk, AOF) {
            Ok(_) => started += 1,
            Err(error) => {
                assert!(read(&disk, INCREMENT) == bytes && error.to_string().contains("at offset"))
            }
        }
    }
    assert!((1..60).contains(&started));
}

#[test]
fn a_manifest_loads_as_editors_save_it() {
    let disk = disk_with_increment(&commands(&["SET key value"]));
    write(
        &disk,
        MANIFEST,
        "\u{FEFF}# by hand\r\n\r\nFILE appendonly.aof.1.incr.aof SEQ 1 TYPE i startoffset 0\r\n"
            .as_bytes(),
    );
    assert_eq!(text(&mut start(&disk, AOF).unwrap().1, "GET key"), "value");
    write(&disk, MANIFEST, b"file ../../etc/passwd seq 1 type i\n");
    assert!(refusal(&disk, AOF).contains("line 1 names a path"));
    write(&disk, MANIFEST, b"file gone.aof seq 1 type i\n");
    assert!(refusal(&disk, AOF).contains("gone.aof"));
}

#[test]
fn the_single_file_of_older_versions_becomes_the_base() {
    let disk = SimulatedDisk::default();
    write(
        &disk,
        "/data/appendonly.aof",
        &[b"#TS:1\r\n", &*commands(&["SELECT 2", "INCR n", "EXPIRE n 1000"])].concat(),
    );
    for expected in [2, 3] {
        let (_server, mut client) = start(&disk, AOF).unwrap();
        client.ok("SELECT 2");
        assert_eq!(client.integer("INCR n"), expected);
        assert!(client.integer("TTL n") > 900);
    }
}

#[test]
fn turning_the_aof_on_beside_an_rdb_keeps_its_data() {
    let disk = SimulatedDisk::default();
    start(&disk, "").unwrap().1.pipeline(["INCR n", "SAVE"]);
    for expected in [2, 3] {
        assert_eq!(start(&disk, AOF).unwrap().1.integer("INCR n"), expected);
    }
}

#[test]
fn two_servers_cannot_share_files() {
    let disk = SimulatedDisk::default();
    let _first = start(&disk, AOF).unwrap();
    assert!(refusal(&disk, "").contains("dump.rdb: another server is using it"));
    assert!(
        refusal(&disk, "--appendonly yes --dbfilename other.rdb")
            .contains("appendonly.aof: another server")
    );
    start(&disk, "--dbfilename other.rdb").unwrap();
}

#[test]
fn a_key_that_outlived_its_first_deadline_is_replayed_whole() {
    for preamble in ["yes", "no"] {
        let (disk, clock) = (SimulatedDisk::default(), manual_clock());
        let options = format!("--appendonly yes --aof-use-rdb-preamble {preamble}");
        let (server, mut client) = start_at(&disk, &options, clock.clone()).unwrap();
        client.pipeline([
            "SET kept a PX 100",
            "HSETEX hash PX 100 FIELDS 1 f 1",
            "SET gone a PX 100",
            "BGREWRITEAOF",
        ]);
        wait_for_jobs(&mut client);
        client.pipeline([
            "APPEND kept b",
            "PERSIST kept",
            "HINCRBY hash f 1",
            "HPERSIST hash FIELDS 1 f",
            "APPEND gone b",
        ]);
        drop(server);
        clock.advance(Duration::from_secs(1));
        let (_server, mut client) = start_at(&disk, &options, clock).unwrap();
        let values = ["GET kept", "HGET hash f", "GET gone"].map(|line| text(&mut client, line));
        assert_eq!(values, ["ab", "2", "(nil)"]);
    }
}

#[test]
fn a_damaged_rdb_stops_the_start() {
    let disk = SimulatedDisk::default();
    start(&disk, "").unwrap().1.pipeline(["SELECT 9", "SET key value", "SAVE"]);
    assert!(refusal(&disk, "--databases 4").contains("keys in database 9"));
    let mut bytes = read(&disk, "/data/dump.rdb");
    let at = bytes.len() - 11;
    bytes[at] ^= 1;
    write(&disk, "/data/dump.rdb", &bytes);
    assert!(refusal(&disk, "").starts_with("cannot load /data/dump.rdb"));
    assert_eq!(read(&disk, "/data/dump.rdb"), bytes);
}

#[test]
fn a_replication_record_of_another_version_stops_the_start() {
    for (text, cause) in [("version 2\n", "another version"), ("version 1\nwatched", "damaged")] {
        let (disk, port) = (SimulatedDisk::default(), testkit::free_port().unwrap());
        let path = format!("/data/replication-{port}.state");
        write(&disk, &path, text.as_bytes());
        let error = refusal(&disk, &format!("--port {port}"));
        assert!(error.contains(&path) && error.contains(cause), "{error}");
    }
}
