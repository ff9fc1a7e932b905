//! Places in a source's log, as checkpoints store them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Which server the log belongs to: a UUID, an ID, or a system and its timeline.
    pub server: String,
    pub place: Place,
    /// A checksum of each table's definition, which shows a change made while nobody was reading.
    pub definitions: BTreeMap<String, u32>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Binlog(BinlogOffset),
    MysqlGtids(GtidSet),
    /// The last server and sequence number in each domain.
    MariadbGtids(BTreeMap<u32, (u32, u64)>),
    Lsn(u64),
    /// The next offset in each partition of each topic.
    Offsets(Offsets),
}

pub type Offsets = BTreeMap<String, BTreeMap<i32, i64>>;

impl Place {
    /// Whether everything before `other` is also before this.
    pub fn has_reached(&self, other: &Place) -> bool {
        match (self, other) {
            (Place::Binlog(own), Place::Binlog(other)) => own.has_reached(other),
            (Place::MysqlGtids(own), Place::MysqlGtids(other)) => own.contains(other),
            (Place::MariadbGtids(own), Place::MariadbGtids(other)) => other
                .iter()
                .all(|(domain, (_, last))| own.get(domain).is_some_and(|(_, own)| own >= last)),
            (Place::Lsn(own), Place::Lsn(other)) => own >= other,
            (Place::Offsets(own), Place::Offsets(other)) => other.iter().all(|(topic, offsets)| {
                let own = |partition| own.get(topic)?.get(partition);
                offsets.iter().all(|(partition, offset)| own(partition) >= Some(offset))
            }),
            _ => false,
        }
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BinlogOffset {
    pub file: String,
    pub offset: u64,
}

impl BinlogOffset {
    pub fn has_reached(&self, other: &BinlogOffset) -> bool {
        // File numbers grow past their six digits.
        (self.file.len(), &self.file, self.offset) >= (other.file.len(), &other.file, other.offset)
    }
}

/// For each `uuid` or `uuid:tag`, sorted ranges of transactions, ends included, that do not touch.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GtidSet(pub BTreeMap<String, Vec<(u64, u64)>>);

impl GtidSet {
    pub fn parse(text: &str) -> Result<GtidSet> {
        let mut set = GtidSet::default();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let (uuid, parts) = entry.split_once(':').context("a GTID has no number")?;
            let mut origin = uuid.to_owned();
            for part in parts.split(':') {
                if part.starts_with(|letter: char| letter.is_ascii_digit()) {
                    let (first, last) = part.split_once('-').unwrap_or((part, part));
                    set.add(&origin, first.parse()?, last.parse()?);
                } else {
                    origin = format!("{uuid}:{part}");
                }
            }
        }
        Ok(set)
    }

    pub fn add(&mut self, origin: &str, first: u64, last: u64) {
        let ranges = self.0.entry(origin.into()).or_default();
        ranges.insert(ranges.partition_point(|range| range.0 < first), (first, last));
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
    }

    pub fn contains(&self, other: &GtidSet) -> bool {
        other.0.iter().all(|(origin, ranges)| {
            let own = self.0.get(origin).map_or(&[][..], Vec::as_slice);
            ranges.iter().all(|range| own.iter().any(|own| own.0 <= range.0 && range.1 <= own.1))
        })
    }

    pub fn to_sql(&self) -> String {
        let ranges = self.0.iter().flat_map(|(origin, ranges)| {
            ranges.iter().map(move |(first, last)| format!("{origin}:{first}-{last}"))
        });
        Vec::from_iter(ranges).join(",")
    }
}

pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, bytes) as u32
}
