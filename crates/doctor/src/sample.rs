//! Looks at some of a node's keys, by commands that read no value and count as no use of a key.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result};
use health::{Biggest, Prefixes, show};
use resp::Value;

use crate::node::{Node, refusal};
use crate::report::Report;

const BATCH: u64 = 100;
/// How many keys a finding names.
pub const NAMED: usize = 5;

pub struct Sample {
    pub without_ttl: Prefixes,
    /// By their memory, apart since their limits differ.
    pub strings: Biggest<String>,
    pub collections: Biggest<String>,
    /// By their LFU counter, under such a policy.
    pub frequent: Biggest<String>,
    /// Each type, with a key that has it.
    pub types: BTreeMap<String, String>,
}

/// Shares `wanted` among the databases by their sizes.
pub fn keys(node: &mut Node, wanted: u64, report: &mut Report) -> Result<Sample> {
    let mut sample = Sample::default();
    let (total, mut selected) = (node.keys(), 0);
    for database in node.databases().into_iter().filter(|it| wanted > 0 && it.keys > 0) {
        let share = (wanted as f64 * database.keys as f64 / total as f64).ceil() as u64;
        let mut refused = None;
        if database.number != selected {
            refused = refusal(&node.link.try_run(&format!("SELECT {}", database.number))?);
            selected = if refused.is_none() { database.number } else { selected };
        }
        if refused.is_none() {
            refused = sample.scan(node, database.number, share)?;
        }
        refused.into_iter().for_each(|why| report.gap("some keys", node, why));
    }
    if (1..total).contains(&wanted) {
        let why = format!("the sample is {wanted} keys; --all-keys looks at all");
        report.gap("the sizes and types of the other keys", node, why);
    }
    Ok(sample)
}

impl Default for Sample {
    fn default() -> Self {
        Self {
            without_ttl: Prefixes::default(),
            strings: Biggest::new(NAMED),
            collections: Biggest::new(NAMED),
            frequent: Biggest::new(NAMED),
            types: BTreeMap::new(),
        }
    }
}

impl Sample {
    /// Gives the first refusal, if any command met one.
    fn scan(&mut self, node: &mut Node, database: u32, wanted: u64) -> Result<Option<String>> {
        let (mut cursor, mut seen, mut refused) = ("0".to_owned(), 0, None);
        let is_lfu = node.eviction_policy().ends_with("lfu");
        while seen < wanted {
            let started = Instant::now();
            let reply = node.link.try_run(&format!("SCAN {cursor} COUNT {BATCH}"))?;
            let Some([next, Value::Array(keys)]) = reply.as_items() else {
                return Ok(Some(refusal(&reply).context("SCAN gave no keys")?));
            };
            let keys = Vec::from_iter(keys.iter().filter_map(Value::as_bytes));
            let asked = if is_lfu { 4 } else { 3 };
            let questions = keys.iter().flat_map(|&key| {
                let questions: [&[&[u8]]; 4] =
                    [&[b"TYPE"], &[b"PTTL"], &[b"MEMORY", b"USAGE"], &[b"OBJECT", b"FREQ"]];
                questions.into_iter().take(asked).map(move |words| [words, &[key]].concat())
            });
            let replies = node.link.pipeline(questions)?;
            refused = refused.or_else(|| replies.iter().find_map(refusal));
            keys.iter()
                .zip(replies.chunks(asked))
                .for_each(|(key, it)| self.add(database, key, it));
            seen += keys.len() as u64;
            cursor = next.as_str().context("SCAN gave no cursor")?.into();
            if cursor == "0" {
                break;
            }
            // The busier the server, the longer the rest.
            std::thread::sleep(started.elapsed());
        }
        Ok(refused)
    }

    /// Takes the replies to TYPE, PTTL and MEMORY USAGE, and perhaps to OBJECT FREQ.
    pub fn add(&mut self, database: u32, key: &[u8], replies: &[Value]) {
        const MAX_TYPES: usize = 100;
        let Some(kind) = replies[0].as_str().filter(|kind| *kind != "none") else { return };
        let count = |index: usize| u64::try_from(replies.get(index)?.as_integer()?).ok();
        let name = || match database {
            0 => show::key(key),
            _ => format!("{} in database {database}", show::key(key)),
        };
        let bytes = count(2).unwrap_or_default();
        if replies[1] == Value::Integer(-1) {
            self.without_ttl.add(key, bytes, false);
        }
        let biggest = if kind == "string" { &mut self.strings } else { &mut self.collections };
        biggest.offer(bytes, name);
        count(3).into_iter().for_each(|frequency| self.frequent.offer(frequency, name));
        if !self.types.contains_key(kind) && self.types.len() < MAX_TYPES {
            self.types.insert(kind.into(), name());
        }
    }
}
