//! Measures what would limit a server on many cores: each lock that all threads can meet, with
//! nothing between its uses. Two threads that only contend show the most that it lets through.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use config::Config;
use larder_keyspace::{Clock, Contended, Db, Expiry, Hint, Keyspace, Lookahead};

const KEYS: usize = 20_000;
const BATCH: usize = 128;
const VALUE: &[u8] = &[b'v'; 32];
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(100);

type Key = [u8; 14];
type Operation = fn(&mut Db, &[u8]) -> Result<(), Contended>;

struct Case {
    name: &'static str,
    operation: Operation,
    keys: usize,
    is_logged: bool,
}

const CASES: [Case; 8] = [
    Case { name: "reads of any key", operation: get, keys: KEYS, is_logged: false },
    Case { name: "writes to any key", operation: set, keys: KEYS, is_logged: false },
    Case { name: "the same, logged one by one", operation: set, keys: KEYS, is_logged: true },
    Case {
        name: "the same, logged in groups",
        operation: set_in_group,
        keys: KEYS,
        is_logged: true,
    },
    Case { name: "the log alone", operation: log, keys: 0, is_logged: true },
    Case { name: "reads of one key", operation: get, keys: 1, is_logged: false },
    Case { name: "writes to one key", operation: set, keys: 1, is_logged: false },
    Case { name: "reads under the token", operation: roam, keys: KEYS, is_logged: false },
];

fn get(db: &mut Db, key: &[u8]) -> Result<(), Contended> {
    db.lock_key(key, false)?;
    read(db, key);
    Ok(())
}

fn roam(db: &mut Db, key: &[u8]) -> Result<(), Contended> {
    db.lock_roaming()?;
    read(db, key);
    Ok(())
}

fn read(db: &mut Db, key: &[u8]) {
    db.begin_command(false);
    black_box(db.string(key).ok().flatten().map(|value| value[0]));
    db.unlock();
}

fn set(db: &mut Db, key: &[u8]) -> Result<(), Contended> {
    write(db, key)?;
    db.unlock();
    Ok(())
}

fn set_in_group(db: &mut Db, key: &[u8]) -> Result<(), Contended> {
    write(db, key)?;
    if !db.extend_group() {
        db.unlock();
    }
    Ok(())
}

fn write(db: &mut Db, key: &[u8]) -> Result<(), Contended> {
    db.lock_key(key, true)?;
    db.begin_command(true);
    db.set_string(key, VALUE, Expiry::Clear);
    db.end_command(&[b"SET", key, VALUE]);
    Ok(())
}

fn log(db: &mut Db, key: &[u8]) -> Result<(), Contended> {
    db.log(&[b"SET", key, VALUE]);
    db.unlock();
    Ok(())
}

impl Case {
    /// Loads ahead as a worker does, and returns how many operations got their locks.
    fn run_batch(&self, db: &mut Db, keys: &[&Key]) -> u64 {
        let (mut lookahead, mut done) = (Lookahead::default(), 0);
        for key in keys.iter().filter(|_| self.keys > 0) {
            lookahead.push(db, 0, Hint::key(*key));
        }
        for (index, &key) in keys.iter().enumerate() {
            lookahead.keep_ahead(db, index + 1);
            lookahead.introduce(db, index, key);
            done += u64::from((self.operation)(db, key).is_ok());
        }
        db.end_group();
        db.forget_key();
        db.renew_patience();
        done
    }

    /// Operations a second, by all threads together.
    fn run(&self, keyspace: &Arc<Keyspace>, keys: &[Key], threads: usize) -> f64 {
        let (start, is_over) = (Barrier::new(threads + 1), AtomicBool::new(false));
        let work = || {
            let (mut db, mut rng, mut done) = (Db::new(keyspace.clone()), fastrand::Rng::new(), 0);
            start.wait();
            while !is_over.load(Relaxed) {
                let batch = [(); BATCH].map(|()| &keys[rng.usize(..self.keys.max(1))]);
                done += self.run_batch(&mut db, &batch);
            }
            done
        };
        thread::scope(|scope| {
            let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
            start.wait();
            let started = Instant::now();
            thread::sleep(ROUND);
            is_over.store(true, Relaxed);
            let seconds = started.elapsed().as_secs_f64();
            let done = workers.into_iter().map(|worker| worker.join().expect("no thread panics"));
            done.sum::<u64>() as f64 / seconds
        })
    }

    fn median(&self, keys: &[Key], threads: usize) -> f64 {
        let keyspace = Keyspace::new(Arc::new(Config::default()), Clock::manual(0));
        let mut db = Db::new(keyspace.clone());
        keys.iter().try_for_each(|key| set(&mut db, key)).expect("no other thread runs");
        keyspace.keep_backlog(self.is_logged.then_some(1 << 20));
        let mut rounds = [(); ROUNDS].map(|()| self.run(&keyspace, keys, threads));
        rounds.sort_by(f64::total_cmp);
        rounds[ROUNDS / 2]
    }
}

fn main() {
    let key = |number| format!("key:{number:010}").into_bytes().try_into().expect("it is a Key");
    let keys = Vec::from_iter((0..KEYS).map(key));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    println!("| Work | Each, alone | One thread | {cores} threads |\n|---|---|---|---|");
    for case in CASES {
        let (alone, together) = (case.median(&keys, 1), case.median(&keys, cores));
        let (nanos, alone, together) = (1e9 / alone, alone / 1e6, together / 1e6);
        println!("| {} | {nanos:.0} ns | {alone:.1}M/s | {together:.1}M/s |", case.name);
    }
}
