//! Where a read finds its rows, so that system tables are queried as all others are.

use std::collections::BTreeMap;

use store::key::{Direction, KeyBuf, Range};
use store::{AnyTable, Snapshot};

use crate::error::Result;

pub enum Source<'a> {
    Stored(Snapshot, &'a AnyTable),
    Made(BTreeMap<KeyBuf, Vec<u8>>),
}

pub enum Record<'a> {
    Stored(store::Row),
    Made(&'a [u8], &'a [u8]),
}

pub type Records<'a> = Box<dyn Iterator<Item = Result<Record<'a>>> + 'a>;

impl Source<'_> {
    pub fn get(&self, key: &[u8]) -> Result<Option<Record<'_>>> {
        Ok(match self {
            Self::Stored(snapshot, table) => snapshot.get(table, key)?.map(Record::Stored),
            Self::Made(rows) => rows.get_key_value(key).map(|(key, data)| Record::Made(key, data)),
        })
    }

    pub fn scan(&self, range: Range, direction: Direction) -> Records<'_> {
        match self {
            _ if range.is_empty() => Box::new(std::iter::empty()),
            Self::Stored(snapshot, table) => Box::new(
                snapshot.scan(table, &range, direction).map(|row| Ok(Record::Stored(row?))),
            ),
            Self::Made(rows) => {
                let rows = rows.iter().filter(move |(key, _)| range.contains(key));
                let records = rows.map(|(key, data)| Ok(Record::Made(key, data)));
                if direction == Direction::Forward {
                    Box::new(records)
                } else {
                    Box::new(records.rev())
                }
            }
        }
    }
}

impl Record<'_> {
    pub fn key(&self) -> &[u8] {
        match self {
            Self::Stored(row) => row.key(),
            Self::Made(key, _) => key,
        }
    }

    pub fn data(&self) -> &[u8] {
        match self {
            Self::Stored(row) => row.data(),
            Self::Made(_, data) => data,
        }
    }
}
