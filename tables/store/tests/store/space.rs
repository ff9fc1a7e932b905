//! Disk space and memory.

use std::fs;
use std::path::Path;

use health::Metrics;
use store::*;

use crate::rig::*;

const ROWS: u64 = 600;
const ROW_BYTES: u64 = 10_000;

fn fill(rig: &Rig, name: &str) {
    for number in 0..ROWS {
        rig.put(
            name,
            &number.to_string(),
            [b"at=500 ", &*noise(number, ROW_BYTES as usize)].concat(),
        );
    }
}

/// What the trees' files really take, including those that the engine no longer lists.
fn file_bytes(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| file_bytes(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

fn assert_space_comes_back(words: &str, free: impl FnOnce(&Rig)) {
    let rig = Rig::new();
    rig.define("kept", "");
    rig.put("kept", "k", "");
    rig.define("t", words);
    fill(&rig, "t");
    rig.store.flush().unwrap();
    let bytes = || file_bytes(&rig.path().join("engine/keyspaces"));
    assert!(bytes() > ROWS * ROW_BYTES);
    free(&rig);
    // Nothing is called: the store's own threads do it.
    wait_until(|| bytes() < ROWS * ROW_BYTES / 10);
    assert_eq!(rig.keys("kept"), ["k"]);
}

#[test]
fn space_comes_back_after_deletes() {
    assert_space_comes_back("", |rig| {
        (0..ROWS).for_each(|key| _ = rig.delete("t", &key.to_string()))
    });
}

#[test]
fn space_comes_back_after_expiry() {
    assert_space_comes_back("expires=at blind=yes", |rig| rig.clock.advance(500 * ONE_SECOND));
}

#[test]
fn space_comes_back_after_a_drop_and_a_feeds_retention() {
    assert_space_comes_back("feed=all", |rig| {
        let mut edit = rig.catalog.edit();
        edit.remove(&rig.table("t")).unwrap();
        edit.commit().unwrap();
        rig.clock.advance(101 * ONE_SECOND);
    });
}

#[test]
fn ten_times_the_budget_can_be_written_under_an_old_snapshot() {
    const BUDGET: u64 = 2 << 20;
    let rig = Rig::with(Options { memory_bytes: BUDGET, ..options() });
    let table = rig.define("t", "");
    rig.put("t", "0", "as it was");
    let old = rig.store.snapshot();
    (0..4).for_each(|_| fill(&rig, "t"));
    wait_until(|| {
        rig.store.flush().unwrap();
        let mut metrics = Metrics::default();
        rig.store.report(&mut metrics);
        let [buffers, cache] = ["larder_tables_buffer_bytes", "larder_tables_cache_bytes"]
            .map(|it| metrics.total(it).unwrap());
        buffers + cache <= BUDGET as f64
    });
    rig.store.compact().unwrap();
    assert_eq!(old.get(&table, b"0").unwrap().unwrap().data(), b"as it was");
    assert!(old.get(&table, b"1").unwrap().is_none() && rows(&old, &table).len() == 1);
    for number in 0..ROWS {
        let row = rig.store.get(&table, number.to_string().as_bytes()).unwrap().unwrap();
        assert!(row.data().ends_with(&noise(number, ROW_BYTES as usize)));
    }
}

#[test]
fn a_nearly_full_disk_takes_only_deletes() {
    let rig = Rig::new();
    rig.define("t", "");
    ["a", "b"].iter().for_each(|key| _ = rig.put("t", key, ""));
    let rig = rig.reopen_with(Options { reserved_disk_bytes: u64::MAX, ..options() });
    assert!(matches!(rig.try_put("t", "c", ""), Err(Error::DiskFull)));
    assert!(matches!(rig.store.health(), Err(Error::DiskFull)));
    rig.delete("t", "a").wait().unwrap();
    assert_eq!(rig.keys("t"), ["b"]);
}
