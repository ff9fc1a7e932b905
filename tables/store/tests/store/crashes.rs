//! A real process that is killed, or whose disk fills. Each test runs itself again as that process.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use fastrand::Rng;
use store::*;
use tempfile::TempDir;

use crate::rig::*;

const FOLDER_VARIABLE: &str = "LARDER_CRASH_FOLDER";
const ROUND_VARIABLE: &str = "LARDER_CRASH_ROUND";

/// Makes transfers until writing fails, and prints each one's name once it is synced.
fn write_until_stopped(folder: &str, prepare: fn()) {
    // So small that flushes and compactions are under way at any time.
    let store = Store::open(folder, Options { memory_bytes: 1 << 20, ..options() }).unwrap();
    let bank = store.catalog::<Words>("words").unwrap().get("db", "bank").unwrap();
    let round = env::var(ROUND_VARIABLE).unwrap();
    prepare();
    thread::scope(|scope| {
        for writer in 0..8 {
            let (store, bank, round) = (&store, &bank, &round);
            scope.spawn(move || {
                let mut random = Rng::with_seed(writer);
                for name in (0..).map(|number| format!("{round}/{writer}/{number}")) {
                    match transfer(store, bank, &mut random, &name).and_then(|it| it.wait()) {
                        Ok(()) => println!("\nsynced {name}"),
                        Err(error) => return assert!(matches!(error, Error::Failed(_)), "{error}"),
                    }
                }
            });
        }
    });
    assert!(store.health().is_err());
    assert_eq!(total(&store.snapshot(), &bank), 0);
}

/// In each round the process is killed after so many transfers, or else left to end by itself.
fn survive(test: &str, rounds: &[Option<usize>], prepare: fn()) {
    if let Ok(folder) = env::var(FOLDER_VARIABLE) {
        return write_until_stopped(&folder, prepare);
    }
    let rig = Rig::new();
    rig.define("bank", BANK);
    let mut folder: TempDir = rig.close();
    let mut synced = Vec::new();
    for (round, kill_after) in rounds.iter().enumerate() {
        let mut child = Command::new(env::current_exe().unwrap())
            .args([test, "--exact", "--nocapture"])
            .env(FOLDER_VARIABLE, folder.path())
            .env(ROUND_VARIABLE, round.to_string())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let before = synced.len();
        for name in lines.filter_map(|line| Some(line.strip_prefix("synced ")?.to_owned())) {
            synced.push(name);
            if Some(synced.len() - before) == *kill_after {
                child.kill().unwrap();
            }
        }
        assert_eq!(child.wait().unwrap().success(), kill_after.is_none());
        assert!(synced.len() > before);

        let rig = Rig::open(folder, ManualClock::new(START), options());
        check(&rig, &synced);
        folder = rig.close();
    }
}

fn check(rig: &Rig, synced: &[String]) {
    let (snapshot, bank) = (rig.store.snapshot(), rig.table("bank"));
    let rows = rows(&snapshot, &bank);
    assert!(synced.iter().all(|name| rows.contains_key(name)));
    assert_eq!(total(&snapshot, &bank), 0);
    assert_whole(&rig.store, &bank);
    let transfers = rows.keys().filter(|key| !key.starts_with("account")).count();
    assert_eq!(bank.feed().unwrap().read(Position::default()).unwrap().count(), 3 * transfers);
}

#[test]
fn kill_9_loses_no_synced_write() {
    survive("crashes::kill_9_loses_no_synced_write", &[Some(5), Some(700), Some(333)], || {});
}

#[test]
fn a_full_disk_loses_no_synced_write() {
    // A limit on the size of files makes a write stop short and then fail, as a full disk does.
    survive("crashes::a_full_disk_loses_no_synced_write", &[None], || {
        let limit = libc::rlimit { rlim_cur: 200_001, rlim_max: 200_001 };
        // SAFETY: the pointer is to a live `rlimit`, and ignoring a signal runs no code.
        unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &raw const limit), 0);
        }
    });
}

/// The engine sizes its journal in advance, so zeros follow a write that was cut short.
#[test]
fn a_write_that_is_torn_at_any_byte_is_dropped_alone() {
    let rig = Rig::new();
    let journal = rig.path().join("engine/0.jnl");
    let written = || {
        let mut bytes = fs::read(&journal).unwrap();
        bytes.truncate(1 << 16);
        bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1);
        bytes
    };
    rig.define("notes", "");
    rig.put("notes", "kept", "first").wait().unwrap();
    let start = written().len();
    rig.put("notes", "torn", "second").wait().unwrap();
    let (whole, mut folder) = (written(), rig.close());
    assert!(whole.len() > start);
    for cut in start..whole.len() {
        fs::write(&journal, [&whole[..cut], &[0; 4096]].concat()).unwrap();
        let rig = Rig::open(folder, ManualClock::new(START), options());
        assert_eq!(rig.keys("notes"), ["kept"], "cut at {cut}");
        folder = rig.close();
    }
}
