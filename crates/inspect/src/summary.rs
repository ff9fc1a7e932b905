//! Adds up what a scan meets, in bounded memory, and writes it as tables.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::SystemTime;

use anyhow::Result;
use collections::Entry;
use health::{Biggest, Prefixes, show};

use crate::json::element_count;
use crate::scan::{Logged, Visitor};

/// Of databases, modules and commands' names, which only damage makes so many.
const MAX_GROUPS: usize = 4096;
const MINUTE_MS: i64 = 60_000;
const DAY_MS: i64 = 1440 * MINUTE_MS;
/// Each with the time to live that it ends before.
const TTL_CLASSES: [(i64, &str); 7] = [
    (0, "expired"),
    (MINUTE_MS, "under a minute"),
    (60 * MINUTE_MS, "under an hour"),
    (DAY_MS, "under a day"),
    (7 * DAY_MS, "under a week"),
    (30 * DAY_MS, "under 30 days"),
    (i64::MAX, "30 days or more"),
];

#[derive(Clone, Copy, Default)]
struct Total {
    count: u64,
    bytes: u64,
}

impl Total {
    fn add(&mut self, bytes: u64) {
        *self = Self { count: self.count + 1, bytes: self.bytes + bytes };
    }

    fn row(self, name: impl ToString, all_bytes: u64) -> Vec<String> {
        let share = format!("{:.1}%", 100.0 * self.bytes as f64 / all_bytes.max(1) as f64);
        vec![self.count.to_string(), show::bytes(self.bytes as f64), share, name.to_string()]
    }
}

pub struct Summary {
    top: usize,
    rdb_version: Option<u16>,
    writer: Option<String>,
    /// Times to live count from when the file was saved, if it says.
    saved_at_ms: Option<i64>,
    now_ms: i64,
    functions: u64,
    types: BTreeMap<&'static str, Total>,
    databases: BTreeMap<u32, Total>,
    /// The last is for keys without a deadline.
    ttls: [Total; TTL_CLASSES.len() + 1],
    prefixes: Prefixes,
    biggest: Biggest<Vec<String>>,
    foreign: BTreeMap<String, Total>,
    logged: Total,
    commands: BTreeMap<Vec<u8>, Total>,
    written: Prefixes,
}

impl Visitor for Summary {
    fn rdb_header(&mut self, version: u16) {
        self.rdb_version = Some(version);
    }

    fn field(&mut self, name: &[u8], value: &[u8]) {
        match name.strip_suffix(b"-ver") {
            // A server may name the Redis that it follows as well as itself.
            Some(b"redis") if self.writer.is_some() => {}
            Some(server) => self.writer = Some(show::key(&[server, b" ", value].concat())),
            None if name == b"ctime" => {
                self.saved_at_ms = resp::parse_i64(value).and_then(|time| time.checked_mul(1000));
            }
            None => {}
        }
    }

    fn function(&mut self, _: &[u8]) -> Result<()> {
        self.functions += 1;
        Ok(())
    }

    fn key(&mut self, database: u32, entry: &Entry) -> Result<()> {
        let (key, bytes) = (entry.key(), entry.heap_bytes() as u64);
        let ttl =
            entry.deadline().map(|at| at.saturating_sub(self.saved_at_ms.unwrap_or(self.now_ms)));
        let class = ttl.map_or(TTL_CLASSES.len(), |ttl| {
            TTL_CLASSES.partition_point(|(end, _)| *end <= ttl).min(TTL_CLASSES.len() - 1)
        });
        self.ttls[class].add(bytes);
        self.types.entry(entry.type_name()).or_default().add(bytes);
        add_bounded(&mut self.databases, database, bytes);
        self.prefixes.add(key, bytes, ttl.is_some());
        self.biggest.offer(bytes, || {
            let ttl = ttl.map_or("none".into(), |ms| show::seconds(ms.max(0) as f64 / 1000.0));
            let elements = element_count(entry).map(|count| count.to_string()).unwrap_or_default();
            let (size, kind) = (show::bytes(bytes as f64), entry.type_name().into());
            vec![size, kind, elements, ttl, database.to_string(), show::key(key)]
        });
        Ok(())
    }

    fn foreign(&mut self, why: &rdb::Problem, bytes: u64) {
        add_bounded(&mut self.foreign, why.to_string(), bytes);
    }

    fn command(&mut self, command: &Logged) -> Result<()> {
        const MAX_NAME: usize = 64;
        let name = command.args[0];
        self.logged.add(command.bytes);
        let name = name[..name.len().min(MAX_NAME)].to_ascii_uppercase();
        add_bounded(&mut self.commands, name, command.bytes);
        command.first_key.inspect(|key| self.written.add(key, command.bytes, false));
        Ok(())
    }
}

fn add_bounded<K: Ord>(totals: &mut BTreeMap<K, Total>, name: K, bytes: u64) {
    if totals.len() < MAX_GROUPS || totals.contains_key(&name) {
        totals.entry(name).or_default().add(bytes);
    }
}

impl Summary {
    pub fn new(top: usize) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            top,
            rdb_version: None,
            writer: None,
            saved_at_ms: None,
            now_ms: now.as_millis() as i64,
            functions: 0,
            types: BTreeMap::new(),
            databases: BTreeMap::new(),
            ttls: Default::default(),
            prefixes: Prefixes::default(),
            biggest: Biggest::new(top),
            foreign: BTreeMap::new(),
            logged: Total::default(),
            commands: BTreeMap::new(),
            written: Prefixes::default(),
        }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if let Some(version) = self.rdb_version {
            self.write_keys(version, out)?;
        }
        if self.logged.count > 0 {
            self.write_log(out)?;
        }
        Ok(())
    }

    fn write_keys(&self, version: u16, out: &mut dyn Write) -> io::Result<()> {
        let all = self.prefixes.total();
        write!(out, "RDB version {version}")?;
        if let Some(writer) = &self.writer {
            write!(out, ", from {writer}")?;
        }
        if let Some(time) = self.saved_at_ms {
            let age = self.now_ms.saturating_sub(time).max(0) / 1000;
            write!(out, ", saved {} ago", show::seconds(age as f64))?;
        }
        let (keys, memory, functions) = (all.keys, show::bytes(all.bytes as f64), self.functions);
        writeln!(out, "\nKeys: {keys}. Memory in larder: {memory}. Libraries: {functions}.\n")?;

        let heads = |name| ["keys", "memory", "share", name];
        table(out, &heads("type"), self.largest(&self.types, all.bytes, |name| name.to_string()))?;
        let databases = self.largest(&self.databases, all.bytes, u32::to_string);
        table(out, &heads("database"), databases.filter(|_| self.databases.len() > 1))?;
        let names = TTL_CLASSES.iter().map(|(_, name)| *name).chain(["none"]);
        let classes = self.ttls.iter().zip(names).filter(|(total, _)| total.count > 0);
        table(out, &heads("TTL"), classes.map(|(total, name)| total.row(name, all.bytes)))?;
        table(out, &heads("prefix"), self.prefix_rows(&self.prefixes, all.bytes))?;
        let heads = ["memory", "type", "elements", "TTL", "database", "biggest keys"];
        table(out, &heads, self.biggest.items().iter().map(|(_, row)| row.clone()))?;
        let bytes = self.foreign.values().map(|total| total.bytes).sum();
        let heads = ["records", "size", "share", "not counted above"];
        table(out, &heads, self.largest(&self.foreign, bytes, String::clone))
    }

    fn write_log(&self, out: &mut dyn Write) -> io::Result<()> {
        let Total { count, bytes } = self.logged;
        writeln!(out, "Logged commands: {count}, in {}.\n", show::bytes(bytes as f64))?;
        let heads = |name| ["commands", "size", "share", name];
        table(out, &heads("name"), self.largest(&self.commands, bytes, |name| show::key(name)))?;
        table(out, &heads("prefix of the first key"), self.prefix_rows(&self.written, bytes))
    }

    fn largest<K>(
        &self,
        totals: &BTreeMap<K, Total>,
        all_bytes: u64,
        name: impl Fn(&K) -> String,
    ) -> impl Iterator<Item = Vec<String>> {
        let mut totals = Vec::from_iter(totals);
        totals.sort_by_key(|(_, total)| Reverse(total.bytes));
        // The types always fit.
        totals.truncate(self.top.max(self.types.len()));
        totals.into_iter().map(move |(key, total)| total.row(name(key), all_bytes))
    }

    fn prefix_rows(
        &self,
        prefixes: &Prefixes,
        all_bytes: u64,
    ) -> impl Iterator<Item = Vec<String>> {
        prefixes.largest(self.top).into_iter().map(move |(prefix, usage)| {
            let name = if prefix.is_empty() { "(none)".into() } else { show::key(prefix) };
            Total { count: usage.keys, bytes: usage.bytes }.row(name, all_bytes)
        })
    }
}

/// The last column is a name of any width, and the others are aligned to the right.
fn table(
    out: &mut dyn Write,
    heads: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> io::Result<()> {
    let heads = Vec::from_iter(heads.iter().map(ToString::to_string));
    let rows = Vec::from_iter([heads].into_iter().chain(rows));
    if rows.len() == 1 {
        return Ok(());
    }
    for row in &rows {
        let (name, figures) = row.split_last().expect("a table has columns");
        figures.iter().try_for_each(|figure| write!(out, "{figure:>10} "))?;
        writeln!(out, " {name}")?;
    }
    writeln!(out)
}
