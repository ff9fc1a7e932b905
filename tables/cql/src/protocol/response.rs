//! The bodies of the messages that the server sends.

use bytes::BufMut;

use super::wire::Writer;
use crate::error::Error;
use crate::types::Type;

pub const CQL_VERSION: &str = "3.4.6";

const VOID: i32 = 1;
const ROWS: i32 = 2;
const SET_KEYSPACE: i32 = 3;
const PREPARED: i32 = 4;
const SCHEMA_CHANGE: i32 = 5;

const GLOBAL_TABLE: i32 = 0x01;
const HAS_MORE_PAGES: i32 = 0x02;
const NO_METADATA: i32 = 0x04;

pub fn error(error: &Error, out: &mut Vec<u8>) {
    out.put_i32(match error {
        Error::Server(_) | Error::Stale => 0x0000,
        Error::Protocol(_) => 0x000a,
        Error::BadCredentials(_) => 0x0100,
        Error::Unavailable { .. } => 0x1000,
        Error::ReadFailure { .. } => 0x1300,
        Error::Syntax(_) => 0x2000,
        Error::Unauthorized(_) => 0x2100,
        Error::Invalid(_) => 0x2200,
        Error::Config(_) => 0x2300,
        Error::KeyspaceExists(_) | Error::TableExists(..) => 0x2400,
        Error::Unprepared(_) => 0x2500,
    });
    out.string(&error.to_string());
    match error {
        Error::Unavailable { consistency, required, alive } => {
            out.put_u16(*consistency as u16);
            out.put_u32(*required);
            out.put_u32(*alive);
        }
        Error::ReadFailure { consistency, .. } => {
            let (received, required, failures, data_present) = (0, 1, 1, 0);
            out.put_u16(*consistency as u16);
            [received, required, failures].into_iter().for_each(|count| out.put_i32(count));
            out.put_u8(data_present);
        }
        Error::KeyspaceExists(keyspace) => [keyspace, ""].iter().for_each(|name| out.string(name)),
        Error::TableExists(keyspace, table) => {
            [keyspace, table].iter().for_each(|name| out.string(name));
        }
        Error::Unprepared(id) => out.short_bytes(id),
        _ => {}
    }
}

pub fn supported(out: &mut Vec<u8>) {
    let options: [(&str, &[&str]); 3] = [
        ("CQL_VERSION", &[CQL_VERSION]),
        ("COMPRESSION", &["lz4", "snappy"]),
        ("PROTOCOL_VERSIONS", &["4/v4"]),
    ];
    out.put_u16(options.len() as u16);
    for (name, values) in options {
        out.string(name);
        out.put_u16(values.len() as u16);
        values.iter().for_each(|value| out.string(value));
    }
}

pub fn void(out: &mut Vec<u8>) {
    out.put_i32(VOID);
}

pub fn set_keyspace(keyspace: &str, out: &mut Vec<u8>) {
    out.put_i32(SET_KEYSPACE);
    out.string(keyspace);
}

/// A column of a result, or a marker of a statement.
#[derive(Debug, Clone, PartialEq)]
pub struct ColumnSpec {
    pub keyspace: String,
    pub table: String,
    pub name: String,
    pub ty: Type,
}

/// Columns as the protocol describes them, encoded once.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Metadata {
    flags: i32,
    count: i32,
    specs: Vec<u8>,
}

impl Metadata {
    pub fn new(columns: &[ColumnSpec]) -> Self {
        let one_table = columns.first().filter(|first| {
            columns
                .iter()
                .all(|other| other.keyspace == first.keyspace && other.table == first.table)
        });
        let mut specs = Vec::new();
        for (i, column) in columns.iter().enumerate() {
            if i == 0 || one_table.is_none() {
                specs.string(&column.keyspace);
                specs.string(&column.table);
            }
            specs.string(&column.name);
            column.ty.write_option(&mut specs);
        }
        let flags = if one_table.is_some() { GLOBAL_TABLE } else { 0 };
        Self { flags, count: columns.len() as i32, specs }
    }

    pub fn of_table<'a>(
        keyspace: &str,
        table: &str,
        columns: impl IntoIterator<Item = (&'a str, &'a Type)>,
    ) -> Self {
        let spec = |(name, ty): (&str, &Type)| ColumnSpec {
            keyspace: keyspace.into(),
            table: table.into(),
            name: name.into(),
            ty: ty.clone(),
        };
        Self::new(&columns.into_iter().map(spec).collect::<Vec<_>>())
    }

    fn write(&self, skip: bool, out: &mut Vec<u8>) {
        out.put_i32(if skip { NO_METADATA } else { self.flags });
        out.put_i32(self.count);
        if !skip {
            out.extend_from_slice(&self.specs);
        }
    }
}

/// `routing` gives, for each column of the partition key, the marker that binds it.
pub fn prepared(
    id: &[u8],
    markers: &Metadata,
    routing: &[u16],
    result: Option<&Metadata>,
    out: &mut Vec<u8>,
) {
    out.put_i32(PREPARED);
    out.short_bytes(id);
    out.put_i32(markers.flags);
    out.put_i32(markers.count);
    out.put_i32(routing.len() as i32);
    routing.iter().for_each(|&marker| out.put_u16(marker));
    out.extend_from_slice(&markers.specs);
    result.unwrap_or(&Metadata::default()).write(result.is_none(), out);
}

/// A result whose rows are appended to the output as they are found.
pub struct Rows {
    flags_at: usize,
    count_at: usize,
}

impl Rows {
    pub fn begin(metadata: &Metadata, skip_metadata: bool, out: &mut Vec<u8>) -> Self {
        out.put_i32(ROWS);
        let flags_at = out.len();
        metadata.write(skip_metadata, out);
        let count_at = out.len();
        out.put_i32(0);
        Self { flags_at, count_at }
    }

    pub fn finish(self, count: usize, paging_state: Option<&[u8]>, out: &mut Vec<u8>) {
        out.patch_int(self.count_at, count);
        if paging_state.is_some() {
            out[self.flags_at + 3] |= HAS_MORE_PAGES as u8;
            let mut state = Vec::new();
            state.bytes(paging_state);
            out.splice(self.flags_at + 8..self.flags_at + 8, state);
        }
    }
}

/// Both the result of a schema statement, and the event that tells other clients of it.
#[derive(Debug, Clone)]
pub struct SchemaChange {
    pub change: Change,
    pub keyspace: String,
    pub target: Target,
}

#[derive(Debug, Clone, Copy)]
pub enum Change {
    Created,
    Updated,
    Dropped,
}

#[derive(Debug, Clone)]
pub enum Target {
    Keyspace,
    Table(String),
    Type(String),
}

impl SchemaChange {
    pub const EVENT: &str = "SCHEMA_CHANGE";

    pub fn write_result(&self, out: &mut Vec<u8>) {
        out.put_i32(SCHEMA_CHANGE);
        self.write(out);
    }

    pub fn write_event(&self, out: &mut Vec<u8>) {
        out.string(Self::EVENT);
        self.write(out);
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.string(match self.change {
            Change::Created => "CREATED",
            Change::Updated => "UPDATED",
            Change::Dropped => "DROPPED",
        });
        let (target, name) = match &self.target {
            Target::Keyspace => ("KEYSPACE", None),
            Target::Table(name) => ("TABLE", Some(name)),
            Target::Type(name) => ("TYPE", Some(name)),
        };
        out.string(target);
        out.string(&self.keyspace);
        name.into_iter().for_each(|name| out.string(name));
    }
}
