//! A table's options: what follows WITH.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::syntax::ast::{Properties, Property};
use crate::types::Type;

/// Twenty years, as in Cassandra.
pub const MAX_TTL: u32 = 630_720_000;
const COMPACTION_PACKAGE: &str = "org.apache.cassandra.db.compaction.";
const COMPRESSION_PACKAGE: &str = "org.apache.cassandra.io.compress.";

type Map = BTreeMap<String, String>;

/// An option's type, and Cassandra's default.
pub enum Kind {
    Text(&'static str),
    Count(u32),
    Chance(f64),
    Flag,
    Map(&'static [(&'static str, &'static str)]),
}

/// In the order in which DESCRIBE gives them.
pub const OPTIONS: [(&str, Kind); 16] = [
    ("additional_write_policy", Kind::Text("99p")),
    ("bloom_filter_fp_chance", Kind::Chance(0.01)),
    ("caching", Kind::Map(&[("keys", "ALL"), ("rows_per_partition", "NONE")])),
    ("cdc", Kind::Flag),
    ("comment", Kind::Text("")),
    (
        "compaction",
        Kind::Map(&[
            ("class", "org.apache.cassandra.db.compaction.SizeTieredCompactionStrategy"),
            ("max_threshold", "32"),
            ("min_threshold", "4"),
        ]),
    ),
    (
        "compression",
        Kind::Map(&[
            ("chunk_length_in_kb", "16"),
            ("class", "org.apache.cassandra.io.compress.LZ4Compressor"),
        ]),
    ),
    ("crc_check_chance", Kind::Chance(1.0)),
    ("default_time_to_live", Kind::Count(0)),
    ("extensions", Kind::Map(&[])),
    ("gc_grace_seconds", Kind::Count(864_000)),
    ("max_index_interval", Kind::Count(2048)),
    ("memtable_flush_period_in_ms", Kind::Count(0)),
    ("min_index_interval", Kind::Count(128)),
    ("read_repair", Kind::Text("BLOCKING")),
    ("speculative_retry", Kind::Text("99p")),
];

/// Schemas dumped from Cassandra 3 and 5 have these, which 4.1 accepts or does not need.
const IGNORED: [&str; 5] = [
    "dclocal_read_repair_chance",
    "read_repair_chance",
    "memtable",
    "allow_auto_snapshot",
    "incremental_backups",
];

const TIERED_OPTIONS: [&str; 3] = ["bucket_high", "bucket_low", "min_sstable_size"];
const LEVELED_OPTIONS: [&str; 3] = ["sstable_size_in_mb", "fanout_size", "single_sstable_uplevel"];
const WINDOW_OPTIONS: [&str; 5] = [
    "compaction_window_size",
    "compaction_window_unit",
    "timestamp_resolution",
    "expired_sstable_check_frequency_seconds",
    "unsafe_aggressive_sstable_expiration",
];
const COMMON_OPTIONS: [&str; 9] = [
    "enabled",
    "log_all",
    "max_threshold",
    "min_threshold",
    "only_purge_repaired_tombstones",
    "provide_overlapping_tombstones",
    "tombstone_compaction_interval",
    "tombstone_threshold",
    "unchecked_tombstone_compaction",
];

#[derive(Clone, Serialize, Deserialize)]
pub struct TableOptions {
    pub default_ttl: u32,
    pub gc_grace_seconds: u32,
    /// Every option, those above too, as DESCRIBE and `system_schema` show it.
    pub shown: Properties,
}

impl Kind {
    pub fn ty(&self) -> Type {
        match self {
            Self::Text(_) => Type::Text,
            Self::Count(_) => Type::Int,
            Self::Chance(_) => Type::Double,
            Self::Flag => Type::Boolean,
            Self::Map(_) => Type::map(Type::Text, Type::Text).frozen(),
        }
    }

    fn default(&self) -> Property {
        match self {
            Self::Text(text) => Property::Simple(text.to_string()),
            Self::Count(count) => Property::Simple(count.to_string()),
            Self::Chance(chance) => Property::Simple(format!("{chance:?}")),
            Self::Flag => Property::Simple("false".into()),
            Self::Map(entries) => Property::Map(with_defaults(Map::new(), entries)),
        }
    }
}

impl TableOptions {
    pub fn new(properties: &Properties) -> Result<Self> {
        let shown = OPTIONS.iter().map(|(name, kind)| (name.to_string(), kind.default())).collect();
        let mut options = Self { default_ttl: 0, gc_grace_seconds: 0, shown };
        options.set(properties).map(|()| options)
    }

    pub fn set(&mut self, properties: &Properties) -> Result<()> {
        for (name, value) in properties.iter().filter(|(name, _)| !IGNORED.contains(&name.as_str()))
        {
            self.shown.insert(name.clone(), checked(name, value)?);
        }
        let count = |name: &str| match &self.shown[name] {
            Property::Simple(text) => number::<u32>(name, text),
            Property::Map(_) => Err(Error::damaged("table option")),
        };
        self.default_ttl = count("default_time_to_live")?;
        self.gc_grace_seconds = count("gc_grace_seconds")?;
        if self.default_ttl > MAX_TTL {
            return Err(Error::Config(format!("default_time_to_live may be at most {MAX_TTL}")));
        }
        Ok(())
    }
}

fn checked(name: &str, value: &Property) -> Result<Property> {
    let Some((_, kind)) = OPTIONS.iter().find(|option| option.0 == name) else {
        return Err(Error::Syntax(format!("Unknown property '{name}'")));
    };
    Ok(match (kind, value) {
        (Kind::Text(_), Property::Simple(_)) => value.clone(),
        (Kind::Count(_), Property::Simple(text)) => match number::<i32>(name, text)? {
            ..0 => return Err(bad_value(name, text)),
            count => Property::Simple(count.to_string()),
        },
        (Kind::Chance(_), Property::Simple(text)) => match number::<f64>(name, text)? {
            chance @ 0.0..=1.0 => Property::Simple(format!("{chance:?}")),
            _ => return Err(bad_value(name, text)),
        },
        (Kind::Flag, Property::Simple(text)) if boolean(name, text)? => {
            return Err(Error::unsupported("change data capture on CQL tables"));
        }
        (Kind::Flag, Property::Simple(_)) => kind.default(),
        (Kind::Map(defaults), Property::Map(map)) => Property::Map(match name {
            "compaction" => with_defaults(compaction(map.clone())?, defaults),
            "compression" => compression(map.clone(), defaults)?,
            "extensions" if !map.is_empty() => return Err(Error::unsupported("table extensions")),
            _ => with_defaults(map.clone(), defaults),
        }),
        _ => return Err(Error::Syntax(format!("Invalid value for property '{name}'"))),
    })
}

fn compaction(mut map: Map) -> Result<Map> {
    let missing =
        || Error::Config("Missing sub-option 'class' for the 'compaction' option.".into());
    let class = map.remove("class").ok_or_else(missing)?;
    let class = class.strip_prefix(COMPACTION_PACKAGE).unwrap_or(&class);
    let own_options = match class {
        "SizeTieredCompactionStrategy" => TIERED_OPTIONS.to_vec(),
        "LeveledCompactionStrategy" => LEVELED_OPTIONS.to_vec(),
        "TimeWindowCompactionStrategy" => [&TIERED_OPTIONS[..], &WINDOW_OPTIONS].concat(),
        _ => {
            return Err(Error::Config(format!(
                "Unable to find compaction strategy class '{class}'"
            )));
        }
    };
    for (name, value) in &map {
        match name.as_str() {
            name if !own_options.contains(&name) && !COMMON_OPTIONS.contains(&name) => {
                let message =
                    format!("Properties specified [{name}] are not understood by {class}");
                return Err(Error::Config(message));
            }
            "compaction_window_unit" if !["MINUTES", "HOURS", "DAYS"].contains(&value.as_str()) => {
                return Err(bad_value(name, value));
            }
            "compaction_window_size" => drop(number::<std::num::NonZeroU32>(name, value)?),
            _ => {}
        }
    }
    map.insert("class".into(), format!("{COMPACTION_PACKAGE}{class}"));
    Ok(map)
}

fn compression(mut map: Map, defaults: &[(&str, &str)]) -> Result<Map> {
    if !map.get("enabled").map_or(Ok(!map.is_empty()), |text| boolean("enabled", text))? {
        return Ok([("enabled".into(), "false".into())].into());
    }
    if let Some(class) = map.get_mut("class").filter(|class| !class.contains('.')) {
        class.insert_str(0, COMPRESSION_PACKAGE);
    }
    Ok(with_defaults(map, defaults))
}

fn with_defaults(mut map: Map, defaults: &[(&str, &str)]) -> Map {
    for (name, value) in defaults {
        map.entry(name.to_string()).or_insert_with(|| value.to_string());
    }
    map
}

pub fn number<T: FromStr>(name: &str, text: &str) -> Result<T> {
    text.parse().map_err(|_| bad_value(name, text))
}

pub fn boolean(name: &str, text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "1" => Ok(true),
        "false" | "no" | "0" => Ok(false),
        _ => Err(bad_value(name, text)),
    }
}

fn bad_value(name: &str, text: &str) -> Error {
    Error::Config(format!("Invalid value '{text}' for '{name}'"))
}
