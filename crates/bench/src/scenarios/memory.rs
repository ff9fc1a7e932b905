//! Memory: overhead, the limit, expiry and idle connections.

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use resp::Value;
use testkit::{Client, ServerProcess};

use super::data::*;
use super::{Effort, ask, millis_since};
use crate::contender::{Contender, endpoint};
use crate::load::{Load, Until, fill};
use crate::report::{Figure, Section, Target, Unit};
use crate::usage::{peak_resident_bytes, resident_bytes};

const KEY_BYTES: u64 = 14;

/// Data whose every request adds one item of `payload` bytes.
#[derive(Clone, Copy)]
pub struct Overhead {
    pub what: &'static str,
    pub data: Data,
    pub payload: u64,
}

#[rustfmt::skip]
pub const OVERHEADS: [(&str, Overhead); 8] = [
    ("memory-strings", Overhead { what: "a string, 46 B", data: STRINGS, payload: 46 }),
    ("memory-ttl", Overhead { what: "a string with a TTL, 46 B", data: EXPIRING_STRINGS, payload: 46 }),
    ("memory-small-hashes", Overhead { what: "a hash of 10 fields, 244 B", data: SMALL_HASHES, payload: 244 }),
    ("memory-sessions", Overhead { what: "a hash of 5 fields, one of them long, 298 B", data: SESSIONS, payload: 298 }),
    ("memory-hash", Overhead { what: "a field of a large hash, 46 B", data: LARGE_HASH, payload: 46 }),
    ("memory-set", Overhead { what: "a member of a large set, 14 B", data: LARGE_SET, payload: 14 }),
    ("memory-zset", Overhead { what: "a member and score of a large sorted set, 22 B", data: LARGE_ZSET, payload: 22 }),
    ("memory-list", Overhead { what: "an item of a large list, 14 B", data: LONG_LIST, payload: 14 }),
];

/// The resident bytes once the server has had time for its background work, such as rehashing.
fn settled_bytes(server: &ServerProcess, time: Duration) -> Result<f64> {
    sleep(time);
    resident_bytes(server.pid())
}

impl Overhead {
    pub fn measure(&self, contender: &Contender) -> Result<Figure> {
        let (template, items) = self.data;
        let server = contender.start(&[])?;
        // The first requests page in code and buffers, which are no item's overhead.
        fill(&endpoint(&server), template, 2000)?;
        ask(&mut server.client(), &["FLUSHALL"])?;
        let before = settled_bytes(&server, Duration::from_millis(200))?;
        fill(&endpoint(&server), template, items)?;
        let grown = settled_bytes(&server, Duration::from_secs(1))? - before;
        let overhead = grown / items as f64 - self.payload as f64;
        let figure = Figure::new(self.what, overhead, Unit::Bytes, Target::Under(2.0 / 3.0));
        Ok(Figure { section: Section::Overhead, ..figure })
    }
}

/// Overfills `maxmemory` with values of one size after another, while every hundredth old key
/// stays in use and so pins the memory around it.
pub fn churn(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    const VALUE_SIZES: [u64; 6] = [40, 20_000, 300, 4000, 40, 1000];
    const STEPS: u64 = 12;
    // With less, the empty server's own few megabytes would decide the result.
    let limit = (256 << 20) / effort.divisor.min(2);
    let server = contender.start(&[
        "--maxmemory",
        &limit.to_string(),
        "--maxmemory-policy",
        "allkeys-lru",
    ])?;
    let door = endpoint(&server);

    let mut written = Vec::new();
    let (mut least_data, mut refusals) = (u64::MAX, 0);
    for (phase, size) in VALUE_SIZES.into_iter().enumerate() {
        let mut writes = Load::connect(&door, &[&format!("SET {phase}-k:<#> <{size}b>")], 4, 16)?;
        let per_step = limit / (KEY_BYTES + size) / STEPS;
        written.push(0);
        for _ in 0..STEPS {
            written[phase] += writes.run(Until::Requests(per_step))?.operations;
            for (old_phase, count) in written.iter().enumerate() {
                fill(&door, &format!("TOUCH {old_phase}-k:<#8>00"), count / 100)?;
            }
        }
        refusals += writes.total(|replies| replies.refusals);
        let counts = count_by_phase(&mut server.client())?;
        let data = VALUE_SIZES.iter().zip(counts).map(|(size, count)| (KEY_BYTES + size) * count);
        least_data = least_data.min(data.sum());
    }
    let share = |bytes: f64| 100.0 * bytes / limit as f64;
    let peak = share(peak_resident_bytes(server.pid())?);
    Ok(vec![
        Figure::new(
            "peak resident memory, of `maxmemory`",
            peak,
            Unit::Percent,
            Target::AtMost(110.0),
        ),
        Figure::new(
            "the least data held, of `maxmemory`",
            share(least_data as f64),
            Unit::Percent,
            Target::AtLeast(50.0),
        ),
        Figure::new("writes refused", refusals as f64, Unit::Count, Target::AtMost(0.0)),
    ])
}

/// Counts the keys by their first character, a digit.
fn count_by_phase(client: &mut Client) -> Result<[u64; 10]> {
    let (mut counts, mut cursor) = ([0; 10], "0".to_owned());
    loop {
        let reply = ask(client, &["SCAN", &cursor, "COUNT", "1000"])?;
        let Some([next, Value::Array(keys)]) = reply.as_items() else {
            bail!("SCAN answered {reply:?}")
        };
        for key in keys.iter().filter_map(Value::as_bytes) {
            counts[usize::from(key[0] - b'0')] += 1;
        }
        cursor = next.as_str().context("SCAN gave no cursor")?.to_owned();
        if cursor == "0" {
            return Ok(counts);
        }
    }
}

/// Gives a million keys one deadline, and watches them go.
pub fn expiry(contender: &Contender, _: &Effort) -> Result<Vec<Figure>> {
    const KEYS: u64 = 1_000_000;
    let server = contender.start(&[])?;
    let started = Instant::now();
    fill(&endpoint(&server), EXPIRING_STRINGS.0, KEYS)?;
    let deadline = SystemTime::now() + started.elapsed() * 2;
    let deadline_millis = deadline.duration_since(SystemTime::UNIX_EPOCH)?.as_millis();
    fill(&endpoint(&server), &format!("PEXPIREAT key:<#> {deadline_millis}"), KEYS)?;
    sleep(
        deadline
            .duration_since(SystemTime::now())
            .context("the deadline passed while it was being set")?,
    );

    let (mut client, expired_at, mut worst_wait) = (server.client(), Instant::now(), 0.0_f64);
    loop {
        let asked_at = Instant::now();
        let left = ask(&mut client, &["DBSIZE"])?;
        worst_wait = worst_wait.max(millis_since(asked_at));
        if left == Value::Integer(0) {
            break;
        }
        ensure!(expired_at.elapsed() < Duration::from_secs(120), "expired keys stay: {left:?}");
        sleep(Duration::from_millis(1));
    }
    Ok(vec![
        Figure::new(
            "time until a million expired keys are gone",
            millis_since(expired_at),
            Unit::Millis,
            Target::Under(0.5),
        ),
        Figure::new(
            "the worst wait of a request meanwhile",
            worst_wait,
            Unit::Millis,
            Target::Under(1.0),
        ),
    ])
}

pub fn idle_connections(contender: &Contender, _: &Effort) -> Result<Vec<Figure>> {
    const CONNECTIONS: usize = 10_000;
    let server = contender.start(&["--maxclients", "10100"])?;
    ask(&mut server.client(), &["PING"])?;
    let before = settled_bytes(&server, Duration::from_millis(200))?;
    let mut load = Load::connect(&endpoint(&server), &["PING"], CONNECTIONS, 1)?;
    load.run(Until::Requests(CONNECTIONS as u64))?;
    // Redis and Valkey shrink a connection's buffers after two idle seconds.
    let each = (settled_bytes(&server, Duration::from_secs(4))? - before) / CONNECTIONS as f64;
    Ok(vec![Figure::new(
        "resident memory for each of 10,000 idle connections",
        each,
        Unit::Bytes,
        Target::Under(1.0),
    )])
}
