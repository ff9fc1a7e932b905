//! Canal's flat messages: several rows each, with every value as text.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{Decoder, Fields, Message, string};
use crate::change::{Cell, Column, Kind};
use crate::source::mysql::SqlType;
use crate::text;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Flat<'a> {
    database: Option<String>,
    table: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    #[serde(borrow)]
    data: Option<Vec<Fields<'a>>>,
    #[serde(borrow)]
    old: Option<Vec<Option<Fields<'a>>>>,
    mysql_type: Option<HashMap<String, String>>,
    pk_names: Option<Vec<String>>,
    sql: Option<String>,
    es: Option<u64>,
}

pub fn read(decoder: &mut Decoder, message: &mut Message, value: &[u8]) -> Result<()> {
    let flat: Flat = serde_json::from_slice(value)?;
    let database = flat.database.as_deref().context("a message names no database")?;
    let name = message.enter(decoder, database, flat.table.as_deref().unwrap_or(""));
    message.committed_ms = flat.es.unwrap_or(message.committed_ms);
    let Some(rows) = flat.data.filter(|rows| !rows.is_empty()) else {
        decoder.statement(flat.sql.as_deref().unwrap_or(""), database, message);
        return Ok(());
    };
    let Some(name) = name else { return Ok(()) };
    let declared = flat.mysql_type.unwrap_or_default();
    let (columns, types): (Vec<_>, Vec<_>) = (rows[0].names().into_iter())
        .map(|name| {
            let declared = declared.get(&name).map_or(SqlType::Text, |own| SqlType::parse(own));
            (Column { name, is_integer: declared.is_integer() }, declared)
        })
        .unzip();
    let table = decoder.shape(&name, columns, &flat.pk_names.unwrap_or_default());
    let decode = |index: usize, value: &RawValue| cell(&types[index], value);
    for (index, fields) in rows.iter().enumerate() {
        let row = fields.row(&table, decode);
        let kind = match flat.kind.as_str() {
            "INSERT" | "INIT" => Kind::Insert(row),
            "DELETE" => Kind::Delete(row),
            "UPDATE" => match flat.old.as_ref().and_then(|old| old.get(index)?.as_ref()) {
                Some(old) => Kind::Update(old.old_row(&table, &row, decode), row),
                None => Kind::Update(table.unknown_row(), row),
            },
            other => bail!("its type, {other:.20}, is unknown"),
        };
        message.push(&table, kind);
    }
    Ok(())
}

fn cell(declared: &SqlType, value: &RawValue) -> Cell {
    let value = string(value).unwrap_or_else(|| value.get().into());
    match (declared, value.parse()) {
        (SqlType::Enum(labels), Ok(number)) => text::label(labels, number),
        (SqlType::Set(labels), Ok(bits)) => text::labels(labels, bits),
        // Each letter is one byte, as in Latin-1.
        (SqlType::Binary { min_len }, _) => {
            let bytes = value.chars().map(u8::try_from).collect::<Result<_, _>>();
            bytes.map_or(Cell::Unknown, |bytes| SqlType::binary(bytes, *min_len))
        }
        _ => declared.read_text(&value),
    }
}
