//! Maxwell's messages: one row each, with no types but JSON's.

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{Decoder, Fields, Message, plain, string};
use crate::change::{Cell, Column, Kind};

#[derive(Deserialize)]
struct Event<'a> {
    database: String,
    table: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    /// In seconds for a row, and in milliseconds for DDL.
    ts: Option<u64>,
    #[serde(borrow)]
    data: Option<Fields<'a>>,
    #[serde(borrow)]
    old: Option<Fields<'a>>,
    sql: Option<String>,
    primary_key_columns: Option<Vec<String>>,
}

pub fn read(decoder: &mut Decoder, message: &mut Message, value: Option<&[u8]>) -> Result<()> {
    let Some(value) = value else { return tombstone(decoder, message) };
    let event: Event = serde_json::from_slice(value)?;
    let name = message.enter(decoder, &event.database, event.table.as_deref().unwrap_or(""));
    if event.kind.starts_with("table-") || event.kind.starts_with("database-") {
        decoder.statement(event.sql.as_deref().unwrap_or(""), &event.database, message);
        return Ok(());
    }
    let is_marker = matches!(event.kind.as_str(), "bootstrap-start" | "bootstrap-complete");
    let Some(name) = name.filter(|_| !is_marker) else { return Ok(()) };
    let seconds = event.ts.map(|seconds| seconds.saturating_mul(1000).saturating_add(999));
    message.committed_ms = message.committed_ms.min(seconds.unwrap_or(u64::MAX));
    let data = event.data.context("a row has no data")?;
    let key = event.primary_key_columns.unwrap_or_else(|| primary_key(message.key).names());
    let table = decoder.shape(&name, columns(&data), &key);
    let decode =
        |index: usize, value: &RawValue| cell(decoder, &name, &table.columns[index].name, value);
    let row = data.row(&table, decode);
    let kind = match (event.kind.as_str(), event.old) {
        ("insert" | "bootstrap-insert", _) => Kind::Insert(row),
        ("delete", _) => Kind::Delete(row),
        ("update", Some(old)) => Kind::Update(old.old_row(&table, &row, decode), row),
        ("update", None) => Kind::Update(table.unknown_row(), row),
        (other, _) => bail!("its type, {other:.20}, is unknown"),
    };
    message.push(&table, kind);
    Ok(())
}

fn tombstone(decoder: &mut Decoder, message: &mut Message) -> Result<()> {
    let fields: Fields = serde_json::from_slice(message.key.context("a message is empty")?)?;
    let part = |name| fields.get(name, 0).and_then(string).context("a tombstone names no table");
    let Some(name) = message.enter(decoder, &part("database")?, &part("table")?) else {
        return Ok(());
    };
    let key = primary_key(message.key);
    let table = decoder.shape(&name, columns(&key), &key.names());
    let row =
        key.row(&table, |index, value| cell(decoder, &name, &table.columns[index].name, value));
    message.push(&table, Kind::Delete(row));
    Ok(())
}

/// From a key such as `{"database":"shop","table":"products","pk.id":7}`.
fn primary_key(key: Option<&[u8]>) -> Fields<'_> {
    let Fields(all) = key.and_then(|key| serde_json::from_slice(key).ok()).unwrap_or_default();
    Fields(
        all.into_iter()
            .filter_map(|(name, value)| Some((name.strip_prefix("pk.")?.into(), value)))
            .collect(),
    )
}

fn columns(fields: &Fields) -> Vec<Column> {
    fields
        .0
        .iter()
        .map(|(name, value)| Column {
            name: name.clone(),
            is_integer: value.get().parse::<i128>().is_ok(),
        })
        .collect()
}

fn cell(decoder: &Decoder, table: &str, column: &str, value: &RawValue) -> Cell {
    decoder.declared(table, column).map_or_else(|| plain(value), |logical| logical.decode(value))
}
