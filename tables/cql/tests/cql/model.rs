//! Writes, deletes and TTLs in any order of timestamps, against a model that only keeps a list of
//! them, and works out each read from that list. Flushes, compactions, purges and restarts come
//! between, and must change no answer.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::client::Client;
use crate::rig::Rig;

const GRACE: u64 = 50;
const KEYS: i32 = 3;
const ELEMENTS: i32 = 3;

/// The values of the clustering columns `a`, which is descending, and `b`.
type Clustering = (i32, i32);

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    Marker,
    Static,
    Value,
    Element(i32),
}

#[derive(Clone, Copy)]
enum Extent {
    Partition,
    /// From and through these, compared as `(a, b) >= …` does.
    Rows(Clustering, Clustering),
    Map(Clustering),
    Cell(Option<Clustering>, Slot),
}

struct Write {
    k: i32,
    row: Option<Clustering>,
    slot: Slot,
    value: i32,
    timestamp: i64,
    expires: Option<i64>,
}

#[derive(Default)]
struct Model {
    writes: Vec<Write>,
    deletions: Vec<(i32, Extent, i64)>,
    now: i64,
}

/// A row of the result: `k`, its clustering, and the other columns as text.
type Row = (i32, Option<Clustering>, Vec<String>);

const COLUMNS: &str = "k, a, b, s, v, writetime(v), ttl(v), m";

fn shown<T: ToString>(value: Option<T>) -> String {
    value.map_or("null".into(), |value| value.to_string())
}

impl Model {
    fn cell(&self, k: i32, row: Option<Clustering>, slot: Slot) -> Option<&Write> {
        let versions = self.writes.iter().filter(|w| (w.k, w.row, w.slot) == (k, row, slot));
        let last = versions.max_by_key(|w| (w.timestamp, w.expires, w.value))?;
        let covers = |extent| match extent {
            Extent::Partition => true,
            Extent::Rows(from, through) => row.is_some_and(|row| (from..=through).contains(&row)),
            Extent::Map(of) => row == Some(of) && matches!(slot, Slot::Element(_)),
            Extent::Cell(of, which) => (of, which) == (row, slot),
        };
        let is_deleted = self
            .deletions
            .iter()
            .any(|&(of, extent, at)| of == k && at >= last.timestamp && covers(extent));
        (!is_deleted && last.expires.is_none_or(|at| self.now < at)).then_some(last)
    }

    fn row(&self, k: i32, row: Option<Clustering>) -> Option<Row> {
        let (shared, v) = (self.cell(k, None, Slot::Static), self.cell(k, row, Slot::Value));
        let entry = |key| Some(format!("{key}: {}", self.cell(k, row, Slot::Element(key))?.value));
        let map: Vec<String> = (0..ELEMENTS).filter_map(entry).collect();
        let has_cells = v.is_some() || !map.is_empty() || self.cell(k, row, Slot::Marker).is_some();
        let columns = vec![
            k.to_string(),
            shown(row.map(|row| row.0)),
            shown(row.map(|row| row.1)),
            shown(shared.map(|s| s.value)),
            shown(v.map(|v| v.value)),
            shown(v.map(|v| v.timestamp)),
            shown(v.and_then(|v| v.expires).map(|at| at - self.now)),
            shown((!map.is_empty()).then(|| format!("{{{}}}", map.join(", ")))),
        ];
        (has_cells || row.is_none() && shared.is_some()).then_some((k, row, columns))
    }

    fn partition(&self, k: i32) -> Vec<Row> {
        let clusterings = (0..KEYS).rev().flat_map(|a| (0..KEYS).map(move |b| (a, b)));
        let rows: Vec<Row> = clusterings.filter_map(|row| self.row(k, Some(row))).collect();
        if rows.is_empty() { self.row(k, None).into_iter().collect() } else { rows }
    }

    /// Makes up a statement, and takes note of what it does.
    fn mutate(&mut self, rng: &mut Rng, timestamp: i64) -> String {
        let [k, a, b, x, y, value] = [(); 6].map(|()| rng.i32(0..KEYS));
        let ttl = if rng.bool() { 0 } else { rng.i64(1..2 * GRACE as i64) };
        let (row, expires) = (Some((a, b)), (ttl > 0).then_some(self.now + ttl));
        let mut write =
            |row, slot, value| self.writes.push(Write { k, row, slot, value, timestamp, expires });
        let (using, key) = (
            format!("USING TIMESTAMP {timestamp} AND TTL {ttl}"),
            format!("k = {k} AND a = {a} AND b = {b}"),
        );
        let (columns, extent, restriction) = match rng.u8(..20) {
            0..=3 => {
                write(row, Slot::Marker, 0);
                write(row, Slot::Value, value);
                return format!(
                    "INSERT INTO t (k, a, b, v) VALUES ({k}, {a}, {b}, {value}) {using}"
                );
            }
            4..=6 => {
                write(row, Slot::Value, value);
                return format!("UPDATE t {using} SET v = {value} WHERE {key}");
            }
            7..=9 => {
                write(row, Slot::Element(x), value);
                return format!("UPDATE t {using} SET m[{x}] = {value} WHERE {key}");
            }
            10 => {
                write(row, Slot::Element(x), value);
                self.deletions.push((k, Extent::Map((a, b)), timestamp - 1));
                return format!("UPDATE t {using} SET m = {{{x}: {value}}} WHERE {key}");
            }
            11 | 12 => {
                write(None, Slot::Static, value);
                return format!("UPDATE t {using} SET s = {value} WHERE k = {k}");
            }
            13 => ("v".into(), Extent::Cell(row, Slot::Value), key),
            14 => (format!("m[{x}]"), Extent::Cell(row, Slot::Element(x)), key),
            15 => ("s".into(), Extent::Cell(None, Slot::Static), format!("k = {k}")),
            16 => (String::new(), Extent::Rows((a, b), (a, b)), key),
            17 => (
                String::new(),
                Extent::Rows((a, y + 1), (a, KEYS)),
                format!("k = {k} AND a = {a} AND b > {y}"),
            ),
            18 => (
                String::new(),
                Extent::Rows((a, b), (x, y)),
                format!("k = {k} AND (a, b) >= ({a}, {b}) AND (a, b) <= ({x}, {y})"),
            ),
            _ => (String::new(), Extent::Partition, format!("k = {k}")),
        };
        self.deletions.push((k, extent, timestamp));
        format!("DELETE {columns} FROM t USING TIMESTAMP {timestamp} WHERE {restriction}")
    }

    /// Makes up the end of a SELECT, and gives its rows. `ring` has the keys in token order.
    fn read(&self, rng: &mut Rng, ring: &[i32]) -> (String, Vec<Row>) {
        let [k, a, b, n] = [(); 4].map(|()| rng.i32(0..KEYS));
        let each = |keys: &[i32], limit| {
            keys.iter().flat_map(|&k| self.partition(k).into_iter().take(limit)).collect::<Vec<_>>()
        };
        let slice = |keep: &dyn Fn(Clustering) -> bool| {
            self.partition(k).into_iter().filter(|row| row.1.is_some_and(keep)).collect::<Vec<_>>()
        };
        let (all, limit) = (each(ring, usize::MAX).into_iter(), n as usize + 1);
        let (clause, mut rows) = match rng.u8(..10) {
            0 => (String::new(), all.collect()),
            1 => (format!("PER PARTITION LIMIT {limit}"), each(ring, limit)),
            2 => (format!("WHERE k IN (2, 0) PER PARTITION LIMIT {limit}"), each(&[0, 2], limit)),
            3 => (
                format!("WHERE k = {k} ORDER BY a ASC"),
                self.partition(k).into_iter().rev().collect(),
            ),
            4 => (format!("WHERE k = {k} AND a <= {a}"), slice(&|row| row.0 <= a)),
            5 => (
                format!("WHERE k = {k} AND (a, b) > ({a}, {b}) ORDER BY a ASC"),
                slice(&|row| row > (a, b)).into_iter().rev().collect(),
            ),
            6 => (
                format!("WHERE k = {k} AND a IN ({a}, {n}) AND b = {b}"),
                slice(&|row| row == (a, b) || row == (n, b)),
            ),
            7 => (format!("WHERE v = {n}"), all.filter(|row| row.2[4] == n.to_string()).collect()),
            8 => (format!("WHERE s = {n}"), all.filter(|row| row.2[3] == n.to_string()).collect()),
            _ => {
                let mut seen = BTreeSet::new();
                (
                    "GROUP BY k, a".into(),
                    all.filter(|row| seen.insert((row.0, row.1.map(|row| row.0)))).collect(),
                )
            }
        };
        let limit = rng.usize(1..30);
        rows.truncate(limit);
        (format!("{clause} LIMIT {limit}"), rows)
    }
}

fn compare(model: &Model, client: &mut Client, rng: &mut Rng, seed: u64) {
    // The tokens of 1, 0 and 2 rise in that order.
    let (clause, rows) = model.read(rng, &[1, 0, 2]);
    let expected: Vec<Vec<String>> = rows.into_iter().map(|row| row.2).collect();
    let select = format!("SELECT {COLUMNS} FROM t {clause}");
    for page_size in [-1, 1, rng.i32(2..6)] {
        assert_eq!(
            client.paged(&select, page_size),
            expected,
            "seed {seed}, pages of {page_size}: {select}"
        );
    }
}

/// Timestamps are in any order within an era, which is shorter than the grace. A write that is
/// later than the grace may come back to life, in Cassandra too.
fn run(seed: u64) {
    let (mut rng, mut rig) = (Rng::with_seed(seed), Rig::new(cql::Options::default()));
    let (mut client, mut model) = (rig.client(), Model::default());
    client.rows(&format!(
        "CREATE TABLE t (k int, a int, b int, s int STATIC, v int, m map<int, int>, PRIMARY KEY (k, a, b))
         WITH CLUSTERING ORDER BY (a DESC, b ASC) AND gc_grace_seconds = {GRACE}"
    ));
    client.rows("CREATE INDEX ON t (v)");
    client.rows("CREATE INDEX ON t (s)");
    for era in 0..4 {
        for step in 0..GRACE as i64 - 1 {
            model.now = rig.seconds();
            let mutate = |_| {
                let timestamp = era * 100 + step / 2 + rng.i64(1..12);
                model.mutate(&mut rng, timestamp)
            };
            let statements: Vec<String> = (0..1 + step % 3).map(mutate).collect();
            client.rows(&format!("BEGIN BATCH {} APPLY BATCH", statements.join("; ")));
            match rng.u8(..80) {
                0 => {
                    rig.restart();
                    client = rig.client();
                }
                1 => rig.store().compact().unwrap(),
                2 | 3 => rig.store().flush().unwrap(),
                4..20 => rig.catch_up(),
                _ => {}
            }
            compare(&model, &mut client, &mut rng, seed);
            rig.advance(rng.u64(..2));
        }
        rig.advance(rng.u64(..2 * GRACE));
    }
}

#[test]
fn every_read_and_every_paging_of_it_agrees_with_the_model() {
    let seeds = std::env::var("LARDER_CQL_SEEDS").map_or(3, |count| count.parse().unwrap());
    (0..seeds).for_each(run);
}
