//! DESCRIBE: the statements that would create the schema again.

use std::collections::BTreeMap;

use super::options::{Kind, OPTIONS};
use super::{Column, IndexDef, Keyspace, Schema, TableDef};
use crate::error::{Result, invalid};
use crate::syntax::ast::{Describe, ObjectKind, Property, QualifiedName};
use crate::syntax::{Name, Quoted};
use crate::types::text::joined;
use crate::types::{Type, UserType};

/// The columns of the result. A listing of names lacks the last.
pub const COLUMNS: [&str; 4] = ["keyspace_name", "type", "name", "create_statement"];

pub type Description = [String; 4];

/// Answers all but DESCRIBE CLUSTER, which is not about the schema.
pub fn describe(schema: &Schema, what: &Describe, used: Option<&str>) -> Result<Vec<Description>> {
    let all = schema.keyspaces.values();
    Ok(match what {
        Describe::Cluster | Describe::Names(ObjectKind::Absent) => Vec::new(),
        Describe::Schema { with_system } => all
            .filter(|keyspace| *with_system || !keyspace.is_system())
            .flat_map(|k| whole(k))
            .collect(),
        Describe::Names(ObjectKind::Keyspace) => {
            all.map(|keyspace| of_keyspace(keyspace)).collect()
        }
        Describe::Names(kind) => {
            let wanted = if *kind == ObjectKind::Table { "table" } else { "type" };
            let keyspaces = all.filter(|keyspace| used.is_none_or(|used| keyspace.name == used));
            keyspaces.flat_map(|keyspace| whole(keyspace)).filter(|row| row[1] == wanted).collect()
        }
        Describe::Keyspace { name, only } => {
            let unnamed = || invalid!("No keyspace specified and no current keyspace");
            let keyspace = schema.keyspace(name.as_deref().or(used).ok_or_else(unnamed)?)?;
            if *only { vec![of_keyspace(keyspace)] } else { whole(keyspace) }
        }
        Describe::Object(None, QualifiedName { keyspace: None, name })
            if schema.keyspaces.contains_key(name) =>
        {
            whole(schema.keyspace(name)?)
        }
        Describe::Object(kind, name) => object(schema.keyspace_of(name, used)?, *kind, &name.name)?,
    })
}

fn object(keyspace: &Keyspace, kind: Option<ObjectKind>, name: &str) -> Result<Vec<Description>> {
    let table = || keyspace.tables.get(name).map(|table| with_indexes(table));
    let index = || keyspace.index(name).map(|(table, index)| vec![of_index(table, index)]);
    let found = match kind {
        None => table().or_else(index),
        Some(ObjectKind::Table) => table(),
        Some(ObjectKind::Index) => index(),
        Some(ObjectKind::Type) => keyspace.user_type(name).map(|user| vec![of_type(user)]),
        Some(_) => None,
    };
    found.ok_or_else(|| invalid!("'{name}' not found in keyspace '{}'", keyspace.name))
}

fn whole(keyspace: &Keyspace) -> Vec<Description> {
    // A type is deeper than each one that it uses, so this puts it after them.
    fn depth(ty: &Type) -> usize {
        ty.children().into_iter().map(depth).max().map_or(0, |deepest| deepest + 1)
    }
    let mut types: Vec<&UserType> = keyspace.types.iter().collect();
    types
        .sort_by_cached_key(|user| (user.fields.iter().map(|(_, ty)| depth(ty)).max(), &user.name));
    let tables = keyspace.tables.values().flat_map(|table| with_indexes(table));
    [of_keyspace(keyspace)]
        .into_iter()
        .chain(types.into_iter().map(of_type))
        .chain(tables)
        .collect()
}

fn with_indexes(table: &TableDef) -> Vec<Description> {
    let indexes = table.indexes.iter().map(|index| of_index(table, index));
    [of_table(table)].into_iter().chain(indexes).collect()
}

fn row(keyspace: &str, kind: &str, name: &str, statement: String) -> Description {
    [Name(keyspace).to_string(), kind.into(), Name(name).to_string(), statement]
}

fn of_keyspace(keyspace: &Keyspace) -> Description {
    let name = &keyspace.name;
    let statement = format!(
        "CREATE KEYSPACE {} WITH replication = {}  AND durable_writes = {};",
        Name(name),
        map(&keyspace.replication).replacen("org.apache.cassandra.locator.", "", 1),
        keyspace.durable_writes
    );
    row(name, "keyspace", name, statement)
}

fn of_type(user: &UserType) -> Description {
    let fields: Vec<_> =
        user.fields.iter().map(|(name, ty)| format!("    {} {ty}", Name(name))).collect();
    let (keyspace, name) = (Name(&user.keyspace), Name(&user.name));
    let statement = format!("CREATE TYPE {keyspace}.{name} (\n{}\n);", fields.join(",\n"));
    row(&user.keyspace, "type", &user.name, statement)
}

fn of_index(table: &TableDef, index: &IndexDef) -> Description {
    let [name, keyspace, table_name] = [&index.name, &table.keyspace, &table.name].map(|n| Name(n));
    let target = table.index_target(index);
    let statement = format!("CREATE INDEX {name} ON {keyspace}.{table_name} ({target});");
    row(&table.keyspace, "index", &index.name, statement)
}

fn of_table(table: &TableDef) -> Description {
    let names = |columns: &[Column]| joined(columns.iter().map(|column| Name(&column.name)));
    let mut columns: Vec<&Column> = table.columns.iter().collect();
    columns.sort_by_key(|column| (column.kind, column.ty.is_multi_cell()));
    let definition = |column: &Column| {
        let suffix = if column.is_static() { " static" } else { "" };
        format!("    {} {}{suffix}", Name(&column.name), column.ty)
    };
    let mut lines: Vec<String> = columns.into_iter().map(definition).collect();
    match (table.partition_key(), table.clustering()) {
        ([_], []) => lines[0].push_str(" PRIMARY KEY"),
        ([_], _) => lines.push(format!("    PRIMARY KEY ({})", names(table.primary_key()))),
        (partition, []) => lines.push(format!("    PRIMARY KEY (({}))", names(partition))),
        (partition, clustering) => {
            lines.push(format!("    PRIMARY KEY (({}), {})", names(partition), names(clustering)));
        }
    }
    let (keyspace, name) = (Name(&table.keyspace), Name(&table.name));
    let (lines, options) = (lines.join(",\n"), options(table).join("\n    AND "));
    let statement = format!("CREATE TABLE {keyspace}.{name} (\n{lines}\n) WITH {options};");
    row(&table.keyspace, "table", &table.name, statement)
}

fn options(table: &TableDef) -> Vec<String> {
    let order =
        |c: &Column| format!("{} {}", Name(&c.name), if c.descending { "DESC" } else { "ASC" });
    let order = (!table.clustering().is_empty())
        .then(|| format!("CLUSTERING ORDER BY ({})", joined(table.clustering().iter().map(order))));
    let option = |(name, kind): &(&str, Kind)| match (&table.options.shown[*name], kind) {
        (Property::Map(entries), _) => format!("{name} = {}", map(entries)),
        (Property::Simple(text), Kind::Text(_)) => format!("{name} = {}", Quoted(text)),
        (Property::Simple(text), _) => format!("{name} = {text}"),
    };
    order.into_iter().chain(OPTIONS.iter().map(option)).collect()
}

fn map(entries: &BTreeMap<String, String>) -> String {
    let entry = |(key, value): (&String, &String)| format!("{}: {}", Quoted(key), Quoted(value));
    format!("{{{}}}", joined(entries.iter().map(entry)))
}
