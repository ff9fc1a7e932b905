//! Large partitions, and the space of what has expired or been deleted.

use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::client::{Client, ONE, QUERY, query};
use crate::rig::Rig;

/// Rows that do not compress, in batches of a hundred.
fn fill(client: &mut Client, rows: usize, bytes: usize) {
    let mut rng = Rng::with_seed(1);
    let mut value = vec![0; bytes];
    for first in (0..rows).step_by(100) {
        let inserts = (first..first + 100).map(|c| {
            rng.fill(&mut value);
            format!("INSERT INTO t (k, c, v) VALUES (1, {c}, 0x{});", hex::encode(&value))
        });
        client.rows(&format!("BEGIN BATCH {} APPLY BATCH", inserts.collect::<String>()));
    }
}

fn settled_bytes(rig: &Rig) -> u64 {
    rig.catch_up();
    rig.store().flush().unwrap();
    rig.store().compact().unwrap();
    rig.store().disk_bytes()
}

#[test]
fn expired_and_deleted_rows_give_their_space_back_before_their_grace_is_over() {
    for (ttl, deletion) in
        [(60, "DELETE FROM t WHERE k = 2"), (0, "DELETE FROM t WHERE k = 1 AND c >= 0")]
    {
        let rig = Rig::new(cql::Options::default());
        let mut client = rig.client();
        client.rows(&format!("CREATE TABLE t (k int, c int, v blob, PRIMARY KEY (k, c)) WITH default_time_to_live = {ttl}"));
        fill(&mut client, 1200, 500);
        let full = settled_bytes(&rig);
        client.rows(deletion);
        rig.advance(60);
        let left = settled_bytes(&rig);
        assert!(full > 600_000 && left < full / 5, "{left} of {full} bytes are left");

        rig.advance(864_000);
        rig.catch_up();
        let read = client.query("SELECT * FROM t WHERE k = 1");
        assert_eq!((read.rows.len(), read.warnings.len()), (0, 0));
    }
}

#[test]
fn inserting_collections_is_not_counted_as_tombstones() {
    let rig = Rig::new(cql::Options { cql_tombstone_failure_threshold: 0, ..Default::default() });
    let mut client = rig.client();
    client.rows("CREATE TABLE t (k int PRIMARY KEY, l list<int>, s set<int>)");
    client.rows("INSERT INTO t (k, l, s) VALUES (1, [1], null)");
    assert_eq!(client.rows("SELECT * FROM t"), [["1", "[1]", "null"]]);
}

#[test]
fn a_large_partition_is_warned_of_and_its_pages_are_cut_short() {
    let rig = Rig::new(cql::Options { cql_partition_warn_mb: 1, ..Default::default() });
    let mut client = rig.client();
    client.rows("CREATE TABLE t (k int, c int, v text, PRIMARY KEY (k, c))");
    let rows = (0..20).map(|c| c.to_string()).collect::<Vec<_>>().join(", ");
    // Each of these is a quarter of the threshold, and so is sure to have the partition measured.
    let update = |rows: &str| {
        format!("UPDATE t SET v = '{}' WHERE k = 1 AND c IN ({rows})", "x".repeat(1 << 18))
    };
    client.rows(&update(&rows));
    let deadline = Instant::now() + Duration::from_secs(120);
    while !client.query(&update("0")).warnings.concat().contains("Writing large partition ks/t") {
        assert!(Instant::now() < deadline);
    }
    let page = client.call(QUERY, &query("SELECT v FROM t WHERE k = 1", ONE, 5000, None));
    assert_eq!((page.rows.len(), page.paging_state.is_some()), (16, true));
}
