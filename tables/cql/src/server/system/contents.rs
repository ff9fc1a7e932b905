//! What each system table holds.

use std::time::Duration;

use super::{Fields, PARTITIONER};
use crate::error::Result;
use crate::protocol::response::CQL_VERSION;
use crate::schema::options::OPTIONS;
use crate::schema::{Column, ColumnKind, IndexDef, Keyspace, TableDef};
use crate::server::session::Session;
use crate::server::traces::Trace;
use crate::syntax::ast::Property;
use crate::types::{UserType, temporal, text, value};

/// Drivers choose by this which system tables to read, and cqlsh whether DESCRIBE is the server's.
const RELEASE_VERSION: &str = "4.1.0";
const VIRTUAL_SCHEMA: &str = "system_virtual_schema";

pub(super) fn of(session: &Session, table: &TableDef) -> Result<Vec<Fields>> {
    let schema = session.node.schema();
    // Each of the two schema keyspaces lists its own kind, and their tables have the same names.
    let is_virtual = table.keyspace == VIRTUAL_SCHEMA;
    let keyspaces = schema
        .keyspaces
        .values()
        .filter(|keyspace| (keyspace.name == VIRTUAL_SCHEMA) == is_virtual);
    let tables = keyspaces.clone().flat_map(|keyspace| keyspace.tables.values());
    Ok(match (table.keyspace.as_str(), table.name.as_str()) {
        ("system", "local") => vec![local(session)],
        (_, "keyspaces") => keyspaces.map(|keyspace| of_keyspace(keyspace)).collect(),
        ("system_schema", "types") => {
            keyspaces.flat_map(|keyspace| &keyspace.types).map(of_type).collect()
        }
        (_, "tables") => tables.map(|table| of_table(table)).collect::<Result<_>>()?,
        (_, "columns") => tables
            .flat_map(|table| table.columns.iter().map(|column| of_column(table, column)))
            .collect(),
        ("system_schema", "indexes") => tables
            .flat_map(|table| table.indexes.iter().map(|index| of_index(table, index)))
            .collect(),
        ("system_traces", "sessions") => {
            session.node.traces.all().iter().map(|trace| of_trace(session, trace)).collect()
        }
        ("system_traces", "events") => {
            session.node.traces.all().iter().flat_map(|trace| events(session, trace)).collect()
        }
        _ => Vec::new(),
    })
}

fn int(n: impl TryInto<i32>) -> Vec<u8> {
    n.try_into().unwrap_or(i32::MAX).to_be_bytes().into()
}

fn local(session: &Session) -> Fields {
    let (node, address) = (&session.node, text::address(session.local.ip()));
    vec![
        ("key", "local".into()),
        ("bootstrapped", "COMPLETED".into()),
        ("broadcast_address", address.clone()),
        ("cluster_name", node.options.cql_cluster_name.clone().into()),
        ("cql_version", CQL_VERSION.into()),
        ("data_center", node.options.cql_datacenter.clone().into()),
        ("host_id", node.host_id.into_bytes().into()),
        ("listen_address", address.clone()),
        ("native_protocol_version", "4".into()),
        ("partitioner", format!("org.apache.cassandra.dht.{PARTITIONER}").into()),
        ("rack", "rack1".into()),
        ("release_version", RELEASE_VERSION.into()),
        ("rpc_address", address),
        ("rpc_port", int(session.local.port())),
        ("schema_version", node.schema().version.into_bytes().into()),
        // One token is enough to own the whole ring.
        ("tokens", value::list_of(["0"])),
    ]
}

fn of_keyspace(keyspace: &Keyspace) -> Fields {
    vec![
        ("keyspace_name", keyspace.name.clone().into()),
        ("durable_writes", vec![keyspace.durable_writes.into()]),
        ("replication", value::map_of(&keyspace.replication)),
    ]
}

fn of_type(user: &UserType) -> Fields {
    vec![
        ("keyspace_name", user.keyspace.clone().into()),
        ("type_name", user.name.clone().into()),
        ("field_names", value::list_of(user.fields.iter().map(|(name, _)| name))),
        ("field_types", value::list_of(user.fields.iter().map(|(_, ty)| ty.to_string()))),
    ]
}

fn in_table<const N: usize>(table: &TableDef, fields: [(&'static str, Vec<u8>); N]) -> Fields {
    let names = [
        ("keyspace_name", table.keyspace.clone().into()),
        ("table_name", table.name.clone().into()),
    ];
    names.into_iter().chain(fields).collect()
}

fn of_table(table: &TableDef) -> Result<Fields> {
    let flags = ["compound"].into_iter().chain(table.has_counters().then_some("counter"));
    let mut fields = in_table(table, [("id", table.id.into()), ("flags", value::list_of(flags))]);
    for (name, kind) in &OPTIONS {
        fields.push(match &table.options.shown[*name] {
            Property::Simple(value) => (name, text::parse(&kind.ty(), value)?),
            Property::Map(entries) => (name, value::map_of(entries)),
        });
    }
    Ok(fields)
}

fn of_column(table: &TableDef, column: &Column) -> Fields {
    let (kind, position, order) = match column.kind {
        ColumnKind::Partition(position) => ("partition_key", int(position), "none"),
        ColumnKind::Clustering(position) => {
            ("clustering", int(position), if column.descending { "desc" } else { "asc" })
        }
        ColumnKind::Static => ("static", int(-1), "none"),
        ColumnKind::Regular => ("regular", int(-1), "none"),
    };
    let fields = [
        ("column_name", column.name.clone().into()),
        ("column_name_bytes", column.name.clone().into()),
        ("clustering_order", order.into()),
        ("kind", kind.into()),
        ("position", position),
        ("type", column.ty.to_string().into()),
    ];
    in_table(table, fields)
}

fn of_index(table: &TableDef, index: &IndexDef) -> Fields {
    let options = value::map_of([("target", table.index_target(index))]);
    in_table(
        table,
        [
            ("index_name", index.name.clone().into()),
            ("kind", "COMPOSITES".into()),
            ("options", options),
        ],
    )
}

fn of_trace(session: &Session, trace: &Trace) -> Fields {
    vec![
        ("session_id", trace.id.clone()),
        ("client", text::address(trace.client)),
        ("command", "QUERY".into()),
        ("coordinator", text::address(session.local.ip())),
        ("coordinator_port", int(session.local.port())),
        ("duration", int(trace.events.last().map_or(0, |(elapsed, _)| elapsed.as_micros()))),
        ("parameters", value::map_of(trace.parameters.iter().map(|(name, value)| (name, value)))),
        ("request", trace.request.into()),
        ("started_at", (trace.started / 1000).to_be_bytes().into()),
    ]
}

fn events(session: &Session, trace: &Trace) -> Vec<Fields> {
    let event = |((elapsed, activity), number): (&(Duration, String), u8)| {
        let at = trace.started + elapsed.as_micros() as i64;
        vec![
            ("session_id", trace.id.clone()),
            ("event_id", temporal::time_uuid_at(at, [0x80, 0, 0, 0, 0, 0, 0, number])),
            ("activity", activity.clone().into()),
            ("source", text::address(session.local.ip())),
            ("source_elapsed", int(elapsed.as_micros())),
            ("source_port", int(session.local.port())),
            ("thread", "larder".into()),
        ]
    };
    trace.events.iter().zip(0..=u8::MAX).map(event).collect()
}
