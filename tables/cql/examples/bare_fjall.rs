//! The baseline for CQL's speed: the operations of `cql-load` on fjall alone, with no server.
//!
//! `bare_fjall FOLDER CACHE_BYTES PARTITIONS READS` prints each one's microseconds of CPU.

use std::error::Error;
use std::time::Duration;

use fjall::{Database, KeyspaceCreateOptions, PersistMode};

const ROWS_PER_PARTITION: u64 = 50;
/// As many writes as the load generator has in flight share a sync.
const WRITES_PER_SYNC: u64 = 256;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [folder, cache_bytes, partitions, reads] = &args[..] else {
        return Err("usage: bare_fjall FOLDER CACHE_BYTES PARTITIONS READS".into());
    };
    let (partitions, reads): (u64, u64) = (partitions.parse()?, reads.parse()?);
    let database = Database::builder(folder)
        .cache_size(cache_bytes.parse()?)
        .manual_journal_persist(true)
        .open()?;
    let rows = database.keyspace("rows", KeyspaceCreateOptions::default)?;
    let key = |k: u64, c: u64| {
        let k = k.to_be_bytes();
        [store::key::token(&k).to_be_bytes(), k, c.to_be_bytes()].concat()
    };
    let mut rng = fastrand::Rng::with_seed(1);
    measure("write", partitions * ROWS_PER_PARTITION, |i| {
        let mut value = [b'-'; 100];
        rng.fill(&mut value[..48]);
        rows.insert(key(i % partitions, i / partitions), value)?;
        if (i + 1) % WRITES_PER_SYNC == 0 {
            database.persist(PersistMode::SyncData)?;
        }
        Ok(())
    })?;
    measure("read", reads, |_| {
        assert!(rows.get(key(rng.u64(..partitions), rng.u64(..ROWS_PER_PARTITION)))?.is_some());
        Ok(())
    })?;
    measure("slice", reads / 4, |_| {
        let slice = rows.prefix(&key(rng.u64(..partitions), 0)[..16]);
        slice
            .take(ROWS_PER_PARTITION as usize)
            .try_for_each(|row| Ok(row.into_inner().map(drop)?))
    })
}

fn measure(name: &str, count: u64, operation: impl FnMut(u64) -> Result) -> Result {
    let before = cpu_time()?;
    (0..count).try_for_each(operation)?;
    // Lets the compactions that it started finish, so that they count.
    std::thread::sleep(Duration::from_secs(2));
    println!("{name} {:.2}", (cpu_time()? - before).as_secs_f64() * 1e6 / count as f64);
    Ok(())
}

/// Of all this process's threads, in the kernel's ticks of 10 ms.
fn cpu_time() -> Result<Duration> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let ticks = stat
        .split(' ')
        .skip(13)
        .take(2)
        .map(str::parse::<u64>)
        .sum::<std::result::Result<u64, _>>()?;
    Ok(Duration::from_millis(ticks * 10))
}
