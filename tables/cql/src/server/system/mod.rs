//! The tables in which drivers look up the node and the schema, and DESCRIBE's results.

mod contents;

use std::collections::BTreeMap;
use std::sync::Arc;

use store::KeyBuf;
use uuid::Uuid;

use super::session::Session;
use crate::data::keys::{self, Partition};
use crate::data::{Cell, Life, ROW_MARKER, Row, Stamp};
use crate::error::Result;
use crate::protocol::response::{Metadata, Rows};
use crate::protocol::wire::Writer;
use crate::schema::describe::COLUMNS;
use crate::schema::{self, Column, Keyspace, KeyspaceDef, Table, TableDef};
use crate::syntax::ast::{Define, Definition, Describe, Statement};
use crate::syntax::parse;
use crate::types::Type;

const PARTITIONER: &str = "Murmur3Partitioner";

/// Values by the names of their columns. A column that is not named is null.
pub type Fields = Vec<(&'static str, Vec<u8>)>;

pub fn keyspaces() -> Result<Vec<Arc<Keyspace>>> {
    let mut tables = BTreeMap::<String, Vec<Table>>::new();
    for (text, number) in include_str!("tables.cql").trim_end().split_terminator(';').zip(1..) {
        if let (
            Statement::Define(Definition { name, action: Define::CreateTable(definition), .. }),
            _,
        ) = parse(text)?
        {
            let keyspace = KeyspaceDef::system(&name.keyspace.unwrap_or_default());
            let mut table = TableDef::new(&keyspace, &name.name, &definition)?;
            table.id = Uuid::from_u128(number).into_bytes();
            tables.entry(keyspace.name).or_default().push(Table::System(table.into()));
        }
    }
    let keyspace = |(name, tables): (String, Vec<Table>)| {
        Keyspace::new(KeyspaceDef::system(&name), tables.into_iter(), "")
    };
    Ok(tables.into_iter().map(keyspace).map(Arc::new).collect())
}

/// A system table's rows as they would be stored.
pub(super) fn rows(session: &Session, table: &TableDef) -> Result<BTreeMap<KeyBuf, Vec<u8>>> {
    contents::of(session, table)?.iter().map(|fields| stored_row(table, fields)).collect()
}

pub fn stored_row(table: &TableDef, fields: &Fields) -> Result<(KeyBuf, Vec<u8>)> {
    let value = |column: &Column| {
        fields.iter().find(|field| field.0 == column.name).map(|field| &field.1[..])
    };
    let cell = |column, value| Cell {
        column,
        path: None,
        value,
        stamp: Stamp { timestamp: 0, life: Life::Forever },
    };
    let partition: Vec<&[u8]> = table.partition_key().iter().filter_map(value).collect();
    let others = table.columns.iter().filter(|column| !column.is_key());
    let mut row = Row {
        clustering: table.clustering().iter().filter_map(value).collect(),
        cells: others.filter_map(|column| Some(cell(column.id, value(column)?))).collect(),
    };
    row.cells.push(cell(ROW_MARKER, &[]));
    row.cells.sort_by_key(|cell| cell.column);
    Ok((
        Partition::new(table, &partition)?.key(&keys::sort_key(table, &row.clustering)),
        row.encode(),
    ))
}

pub(super) fn describe(
    session: &Session,
    what: &Describe,
    used: Option<&str>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut rows = schema::describe::describe(&session.node.schema(), what, used)?;
    let columns = match what {
        Describe::Cluster => {
            rows.push(
                [&*session.node.options.cql_cluster_name, PARTITIONER, "SimpleSnitch", ""]
                    .map(String::from),
            );
            &["cluster", "partitioner", "snitch"]
        }
        Describe::Names(_) => &COLUMNS[..3],
        _ => &COLUMNS[..],
    };
    let metadata =
        Metadata::of_table("system", "describe", columns.iter().map(|name| (*name, &Type::Text)));
    let header = Rows::begin(&metadata, false, out);
    rows.iter()
        .flat_map(|row| &row[..columns.len()])
        .for_each(|text| out.bytes(Some(text.as_bytes())));
    header.finish(rows.len(), None, out);
    Ok(())
}
