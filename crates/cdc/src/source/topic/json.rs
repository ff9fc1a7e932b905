//! What the three JSON formats share.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Logical, canal, debezium, maxwell};
use crate::change::{Cause, Cell, Change, Column, Interest, Kind, Row, Table, now_ms};
use crate::config::{Format, Topics};
use crate::kafka::Record;
use crate::source::Pending;
use crate::source::mysql::tables_named;
use crate::text;

const MAX_EXPECTED_TOMBSTONES: usize = 4096;

pub struct Decoder {
    format: Format,
    column_types: BTreeMap<String, Logical>,
    pub interest: Interest,
    /// Each followed table, as its last message showed it.
    tables: HashMap<String, Arc<Table>>,
    /// The keys of recent deletes. Their tombstones say less, and would cost a scan of the cache.
    pub expected_tombstones: HashSet<Vec<u8>>,
}

impl Decoder {
    pub fn new(topics: &Topics, interest: Interest) -> Decoder {
        Decoder {
            format: topics.format,
            column_types: topics.column_types.clone(),
            interest,
            tables: HashMap::default(),
            expected_tombstones: HashSet::default(),
        }
    }

    pub fn expect_tombstone(&mut self, key: &[u8]) {
        if self.expected_tombstones.len() >= MAX_EXPECTED_TOMBSTONES {
            self.expected_tombstones.clear();
        }
        self.expected_tombstones.insert(key.into());
    }

    /// What `column_types` says of a column.
    pub fn declared(&self, table: &str, column: &str) -> Option<Logical> {
        if self.column_types.is_empty() {
            return None;
        }
        self.column_types.get(&format!("{table}.{column}")).copied()
    }

    pub(in crate::source) fn read(&mut self, topic: &str, record: &Record, pending: &mut Pending) {
        let (key, value) = (record.key.as_deref(), record.value.as_deref());
        pending.bytes += key.unwrap_or_default().len() + value.unwrap_or_default().len();
        let value = value.filter(|value| !matches!(value.trim_ascii(), b"" | b"null"));
        let mut message =
            Message { topic, key, table: None, committed_ms: now_ms(), out: &mut pending.changes };
        let outcome = match (self.format, value) {
            (Format::Debezium, _) => debezium::read(self, &mut message, value),
            (Format::Canal, Some(value)) => canal::read(self, &mut message, value),
            (Format::Maxwell, _) => maxwell::read(self, &mut message, value),
            (Format::Canal, None) => Err(anyhow::anyhow!("a message is empty")),
        };
        if let Err(error) = outcome {
            // serde's messages may quote a row.
            let cause = match error.downcast_ref::<serde_json::Error>() {
                Some(_) => Cause::Undecodable(format!(
                    "a message in {topic} is not in the configured format"
                )),
                None => Cause::undecodable(&error),
            };
            self.doubt(message.table.as_deref(), &cause, message.out);
        }
    }

    /// Any row of that table may have changed, or without one, of any table.
    pub fn doubt(&self, table: Option<&str>, cause: &Cause, out: &mut Vec<Change>) {
        let names = self.interest.names().filter(|name| table.is_none_or(|table| table == *name));
        out.extend(names.map(|name| self.table(name).changed(cause.clone())));
    }

    /// For DDL, and for DML that came without rows.
    pub fn statement(&self, sql: &str, database: &str, message: &mut Message) {
        let (cause, mut tables) = tables_named(sql, database, self.interest.names());
        tables.extend(message.table.take().filter(|own| !tables.contains(own)));
        tables.iter().for_each(|table| self.doubt(Some(table), &cause, message.out));
    }

    pub fn table(&self, name: &str) -> Arc<Table> {
        self.tables.get(name).cloned().unwrap_or_else(|| Table::named(name))
    }

    /// The table with these columns, shared with earlier messages that had the same.
    pub fn shape(&mut self, name: &str, columns: Vec<Column>, key: &[String]) -> Arc<Table> {
        let mut table = Table { name: name.into(), columns, key: Vec::new() };
        table.key =
            key.iter().map(|column| table.find(column)).collect::<Option<_>>().unwrap_or_default();
        match self.tables.get(name) {
            Some(known) if **known == table => known.clone(),
            _ => self.tables.entry(name.into()).insert_entry(Arc::new(table)).get().clone(),
        }
    }
}

/// One record, as it is being read.
pub struct Message<'a> {
    pub topic: &'a str,
    pub key: Option<&'a [u8]>,
    /// Once it is known, an error is confined to it.
    pub table: Option<String>,
    pub committed_ms: u64,
    pub out: &'a mut Vec<Change>,
}

impl Message<'_> {
    /// Notes the table, and returns its name if it is followed.
    pub fn enter(&mut self, decoder: &Decoder, namespace: &str, table: &str) -> Option<String> {
        let name = self.table.insert(format!("{namespace}.{table}"));
        decoder.interest.follows(name).then(|| name.clone())
    }

    pub fn push(&mut self, table: &Arc<Table>, kind: Kind) {
        self.out.push(Change { table: table.clone(), committed_ms: self.committed_ms, kind });
    }
}

/// A JSON object in its own order, with its values as written, since parsing would round numbers.
#[derive(Default)]
pub struct Fields<'a>(pub Vec<(String, &'a RawValue)>);

impl<'a> Fields<'a> {
    /// `hint` is where the field is if the object has the usual order.
    pub fn get(&self, name: &str, hint: usize) -> Option<&'a RawValue> {
        let is_named = |field: &&(String, &'a RawValue)| field.0 == name;
        self.0
            .get(hint)
            .filter(is_named)
            .or_else(|| self.0.iter().find(is_named))
            .map(|field| field.1)
    }

    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(|(name, _)| name.clone()).collect()
    }

    /// A column that the object lacks is unknown.
    pub fn row(&self, table: &Table, decode: impl Fn(usize, &RawValue) -> Cell) -> Row {
        let cells = table.columns.iter().enumerate().map(|(index, column)| {
            match self.get(&column.name, index) {
                Some(value) if value.get() == "null" => Cell::Null,
                Some(value) => decode(index, value),
                None => Cell::Unknown,
            }
        });
        cells.collect()
    }

    /// The row before an update, where this object holds only the columns that changed.
    pub fn old_row(
        &self,
        table: &Table,
        new: &Row,
        decode: impl Fn(usize, &RawValue) -> Cell,
    ) -> Row {
        let mut old = self.row(table, decode);
        for (index, column) in table.columns.iter().enumerate() {
            if self.get(&column.name, index).is_none() {
                old[index].clone_from(&new[index]);
            }
        }
        old
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct InOrder;
        impl<'de> Visitor<'de> for InOrder {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields<'de>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(Fields)
            }
        }
        deserializer.deserialize_map(InOrder)
    }
}

pub fn string(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).ok()
}

/// A value whose type is only what JSON says.
pub fn plain(value: &RawValue) -> Cell {
    match value.get() {
        "true" => Cell::Boolean(true),
        "false" => Cell::Boolean(false),
        text if text.starts_with('"') => string(value).map_or(Cell::Unknown, Cell::Text),
        text if text.starts_with(['{', '[']) => text::json(text),
        text if text.contains(['e', 'E']) => text::float_from(text),
        text => Cell::Number(text.into()),
    }
}
