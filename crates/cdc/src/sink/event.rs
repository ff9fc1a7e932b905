//! A change as sinks see it, and Debezium's envelope for it.

use std::rc::Rc;

use serde_json::json;

use crate::change::{Cause, Cell, Change, Kind, Row, Table, now_ms, split_name};
use crate::config::{Config, SourceKind};
use crate::position::Position;
use crate::text::{Gaps, write_json_row, write_key_part};

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Op {
    Create = b'c',
    Update = b'u',
    Delete = b'd',
    Read = b'r',
    Truncate = b't',
}

pub struct Event<'a> {
    pub table: &'a Table,
    pub op: Op,
    pub before: Option<&'a Row>,
    pub after: Option<&'a Row>,
    /// The envelope's `source`, as JSON.
    source: Rc<str>,
}

impl<'a> Event<'a> {
    pub fn list(changes: &'a [Change], config: &Config, position: &Position) -> Vec<Event<'a>> {
        let mut events = Vec::with_capacity(changes.len());
        let same_source = |one: &Change, other: &Change| {
            one.committed_ms == other.committed_ms && one.table.name == other.table.name
        };
        for run in changes.chunk_by(same_source) {
            let source: Rc<str> = describe_source(&run[0], config, position).into();
            for Change { table, kind, .. } in run {
                let mut add = |op, before, after| {
                    events.push(Event { table, op, before, after, source: source.clone() });
                };
                match kind {
                    Kind::Insert(new) => add(Op::Create, None, Some(new)),
                    Kind::Read(new) => add(Op::Read, None, Some(new)),
                    Kind::Delete(old) => add(Op::Delete, Some(old), None),
                    // The two keys may go to different partitions or documents.
                    Kind::Update(old, new) if has_new_key(table, old, new) => {
                        add(Op::Delete, Some(old), None);
                        add(Op::Create, None, Some(new));
                    }
                    Kind::Update(old, new) => add(Op::Update, Some(old), Some(new)),
                    Kind::Unknown(Cause::Truncate) => add(Op::Truncate, None, None),
                    Kind::Unknown(_) | Kind::Cascade(_) => {}
                }
            }
        }
        events
    }

    /// The new row, or the old one if it was deleted.
    pub fn row(&self) -> Option<&'a Row> {
        self.after.or(self.before)
    }

    /// The key's values, joined by dots. Where there are several, a backslash escapes their own.
    pub fn primary_key(&self) -> Option<String> {
        let row = self.row().filter(|_| !self.table.key.is_empty())?;
        let parts = self.table.key.iter().map(|&index| {
            let mut part = Vec::new();
            write_key_part(row.get(index).filter(|cell| **cell != Cell::Unknown)?, &mut part);
            let part = String::from_utf8_lossy(&part).into_owned();
            let is_alone = self.table.key.len() == 1;
            Some(if is_alone { part } else { part.replace('\\', r"\\").replace('.', r"\.") })
        });
        Some(parts.collect::<Option<Vec<_>>>()?.join("."))
    }

    /// Without a primary key it is the table's name, which keeps all its events in order.
    pub fn key(&self) -> String {
        let name = &self.table.name;
        self.primary_key().map_or_else(|| name.clone(), |key| format!("{name}.{key}"))
    }

    pub fn envelope(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(256 + self.source.len());
        for (field, row) in [(r#"{"before":"#, self.before), (r#","after":"#, self.after)] {
            out.extend_from_slice(field.as_bytes());
            match row {
                Some(row) => write_json_row(self.table, row, Gaps::Marked, &mut out),
                None => out.extend_from_slice(b"null"),
            }
        }
        let (source, op) = (&self.source, char::from(self.op as u8));
        out.extend(format!(r#","source":{source},"op":"{op}","ts_ms":{}}}"#, now_ms()).bytes());
        out
    }
}

fn has_new_key(table: &Table, old: &Row, new: &Row) -> bool {
    table.key.iter().any(|&index| old[index] != new[index] && old[index] != Cell::Unknown)
}

fn describe_source(change: &Change, config: &Config, position: &Position) -> String {
    let (namespace, table) = split_name(&change.table.name);
    let mut source = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "connector": "mysql",
        "name": config.name,
        "ts_ms": change.committed_ms,
        "snapshot": matches!(change.kind, Kind::Read(_)).to_string(),
        "db": namespace,
        "table": table,
        "server": position.server,
    });
    match config.source.kind {
        SourceKind::Mysql => {}
        SourceKind::Kafka(_) => source["connector"] = "kafka".into(),
        SourceKind::Postgres { .. } => {
            source["connector"] = "postgresql".into();
            source["db"] = config.source.endpoint.path.as_str().into();
            source["schema"] = namespace.into();
        }
    }
    source.to_string()
}
