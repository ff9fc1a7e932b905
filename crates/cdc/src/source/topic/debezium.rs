//! Debezium's envelope, with or without Kafka Connect's schema around it.

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Logical;
use super::json::{Decoder, Fields, Message};
use crate::change::{Cause, Cell, Column, Kind};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Schema {
    #[serde(rename = "type")]
    kind: String,
    field: String,
    name: Option<String>,
    fields: Vec<Schema>,
    parameters: Option<Parameters>,
}

#[derive(Deserialize)]
struct Parameters {
    scale: Option<String>,
}

impl Schema {
    fn field(&self, name: &str, hint: usize) -> Option<&Schema> {
        let is_named = |own: &&Schema| own.field == name;
        self.fields.get(hint).filter(is_named).or_else(|| self.fields.iter().find(is_named))
    }

    fn logical(&self) -> Logical {
        let scale =
            self.parameters.as_ref().and_then(|own| own.scale.as_ref()?.parse::<u16>().ok());
        Logical::of_schema(
            &self.kind,
            self.name.as_deref().unwrap_or(""),
            scale.unwrap_or(0).into(),
        )
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Envelope<'a> {
    #[serde(borrow)]
    before: Option<Fields<'a>>,
    #[serde(borrow)]
    after: Option<Fields<'a>>,
    op: Option<String>,
    source: Option<Origin>,
    ddl: Option<String>,
    database_name: Option<String>,
    /// Of a transaction's BEGIN or END.
    status: Option<String>,
}

#[derive(Deserialize)]
struct Origin {
    db: Option<String>,
    schema: Option<String>,
    table: Option<String>,
    ts_ms: Option<u64>,
}

/// The schema, or an empty one, and the payload.
fn unwrap(json: &[u8]) -> Result<(Schema, &str)> {
    let fields: Fields = serde_json::from_slice(json)?;
    match (fields.get("schema", 0), fields.get("payload", 1)) {
        (Some(schema), Some(payload)) if fields.0.len() == 2 => Ok((
            serde_json::from_str::<Option<Schema>>(schema.get())?.unwrap_or_default(),
            payload.get(),
        )),
        _ => Ok((Schema::default(), str::from_utf8(json)?)),
    }
}

/// A key that is not JSON says nothing about the row.
fn read_key(key: Option<&[u8]>) -> Option<(Schema, Fields<'_>)> {
    let (schema, payload) = unwrap(key?).ok()?;
    let mut fields: Fields = serde_json::from_str(payload).ok()?;
    fields.0.retain(|(name, _)| !name.starts_with("__dbz__"));
    Some((schema, fields))
}

pub fn read(decoder: &mut Decoder, message: &mut Message, value: Option<&[u8]>) -> Result<()> {
    let (schema, payload) = value.map(unwrap).transpose()?.unwrap_or((Schema::default(), "null"));
    let Some(envelope): Option<Envelope> = serde_json::from_str(payload)? else {
        return tombstone(decoder, message);
    };
    if let Some(ddl) = &envelope.ddl {
        decoder.statement(ddl, envelope.database_name.as_deref().unwrap_or(""), message);
        return Ok(());
    }
    if matches!(envelope.status.as_deref(), Some("BEGIN" | "END"))
        || envelope.op.as_deref() == Some("m")
    {
        return Ok(());
    }
    let origin = envelope.source.context("a message has no source")?;
    let is_postgres = origin.schema.is_some();
    let (namespace, table) =
        origin.schema.or(origin.db).zip(origin.table).context("a message names no table")?;
    if let (Some("d"), Some(key)) = (envelope.op.as_deref(), message.key) {
        decoder.expect_tombstone(key);
    }
    let Some(name) = message.enter(decoder, &namespace, &table) else { return Ok(()) };
    message.committed_ms = origin.ts_ms.filter(|&ms| ms > 0).unwrap_or(message.committed_ms);

    let (key_schema, key) = read_key(message.key).unwrap_or_default();
    let row_schema = schema.field("after", 1).unwrap_or(&key_schema);
    let named = envelope.after.as_ref().or(envelope.before.as_ref()).unwrap_or(&key);
    let (columns, types) = describe(decoder, &name, named, row_schema);
    let table = decoder.shape(&name, columns, &key.names());
    let decode = |index: usize, value: &RawValue| types[index].decode(value);
    let new = envelope.after.map(|after| after.row(&table, decode));
    let mut old = envelope.before.as_ref().unwrap_or(&key).row(&table, decode);
    // Without REPLICA IDENTITY FULL, PostgreSQL's old row has only its key. The other columns are
    // null, or zero or empty if they cannot be null.
    let is_blank = |cell: &Cell| match cell {
        Cell::Number(text) | Cell::Text(text) => {
            text.trim_matches(['0', '.']).is_empty() || text.starts_with("1970-01-01")
        }
        Cell::Binary(bytes) => bytes.is_empty(),
        other => *other != Cell::Boolean(true),
    };
    let others = || (0..table.columns.len()).filter(|index| !table.key.contains(index));
    if is_postgres && (table.key.is_empty() || others().all(|index| is_blank(&old[index]))) {
        for index in others() {
            if is_blank(&old[index]) {
                old[index] = Cell::Unknown;
            }
        }
    }
    let kind = match (envelope.op.as_deref().context("a message has no op")?, new) {
        ("c" | "r", Some(new)) => Kind::Insert(new),
        ("u", Some(new)) => Kind::update(old, new),
        ("d", _) if !old.is_empty() => Kind::Delete(old),
        ("t", _) => Kind::Unknown(Cause::Truncate),
        (op, _) => bail!("a message with op {op:.20} has no row"),
    };
    message.push(&table, kind);
    Ok(())
}

fn describe(
    decoder: &Decoder,
    table: &str,
    fields: &Fields,
    schema: &Schema,
) -> (Vec<Column>, Vec<Logical>) {
    let each = fields.0.iter().enumerate().map(|(index, (name, value))| {
        let logical =
            schema.field(name, index).map(Schema::logical).or(decoder.declared(table, name));
        let logical = logical.unwrap_or(match value.get() {
            text if text.parse::<i128>().is_ok() => Logical::Integer,
            text if text.parse::<f64>().is_ok() => Logical::Float,
            _ => Logical::Plain,
        });
        (Column { name: name.clone(), is_integer: logical == Logical::Integer }, logical)
    });
    each.unzip()
}

/// It follows a delete, unless compaction has removed that. Only its topic, which Debezium calls
/// `prefix.database.table`, or its key's schema can tell its table.
fn tombstone(decoder: &mut Decoder, message: &mut Message) -> Result<()> {
    let Some((schema, key)) = read_key(message.key) else { return Ok(()) };
    if message.key.is_some_and(|key| decoder.expected_tombstones.remove(key)) {
        return Ok(());
    }
    let home =
        schema.name.as_deref().and_then(|name| name.strip_suffix(".Key")).unwrap_or(message.topic);
    let is_home = |name: &&str| {
        home.strip_suffix(name).is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
    };
    let mut names = Vec::from_iter(decoder.interest.names().filter(is_home).map(String::from));
    if names.is_empty() && home.split('.').count() < 3 {
        names.extend(decoder.interest.names().map(String::from));
    }
    for name in names {
        let (columns, types) = describe(decoder, &name, &key, &schema);
        let table = decoder.shape(&name, columns, &key.names());
        message
            .push(&table, Kind::Delete(key.row(&table, |index, value| types[index].decode(value))));
    }
    Ok(())
}
