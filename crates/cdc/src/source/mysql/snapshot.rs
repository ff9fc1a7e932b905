//! Reads whole tables for a backfill.

use anyhow::Result;
use mysql_async::Value;
use mysql_async::prelude::Queryable;

use super::catalogue::Definitions;
use super::server::{Server, quoted, quoted_table};
use super::sql_type::SqlType;
use crate::change::{Cell, Change, Interest, Kind, now_ms, split_name};
use crate::source::Pending;
use crate::text;
use crate::wire::Reader;

/// Takes no locks. Changes between the position taken just before and this view are sent again.
pub async fn begin(server: &mut Server, interest: &Interest) -> Result<u64> {
    server.rows("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ").await?;
    server.rows("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").await?;
    let mut estimate = 0;
    for (database, table) in interest.names().map(split_name) {
        let sql = format!(
            "SELECT table_rows FROM information_schema.tables
             WHERE table_schema = 0x{} AND table_name = 0x{}",
            hex::encode(database),
            hex::encode(table)
        );
        estimate += server
            .rows(&sql)
            .await?
            .concat()
            .iter()
            .flat_map(|rows| rows.parse::<u64>())
            .sum::<u64>();
    }
    Ok(estimate)
}

pub async fn read(
    server: &mut Server,
    interest: &Interest,
    definitions: &Definitions,
    deliver: &mut impl AsyncFnMut(Vec<Change>),
) -> Result<()> {
    let (mut pending, committed_ms) = (Pending::default(), now_ms());
    for name in interest.names() {
        let (table, columns) = (definitions.table(name), &definitions.0[name].columns);
        let types = Vec::from_iter(columns.iter().map(|column| SqlType::parse(&column.declared)));
        // SELECT rounds a FLOAT to six digits, unless it is made a DOUBLE.
        let selected = columns.iter().zip(&types).map(|(column, declared)| {
            quoted(&column.name) + if *declared == SqlType::Float { " + 0e0" } else { "" }
        });
        let sql =
            format!("SELECT {} FROM {}", Vec::from_iter(selected).join(", "), quoted_table(name));
        let mut rows = server.connection.query_iter(sql).await?;
        while let Some(row) = rows.next().await? {
            let cells = row.unwrap().into_iter().zip(&types).map(|(value, declared)| {
                let Value::Bytes(bytes) = value else { return Ok(Cell::Null) };
                pending.bytes += bytes.len();
                Ok(match declared {
                    SqlType::Binary { .. } => Cell::Binary(bytes),
                    SqlType::Bit => text::whole(Reader(&bytes).big(bytes.len())?),
                    _ => declared.read_text(&String::from_utf8_lossy(&bytes)),
                })
            });
            let kind = Kind::Read(cells.collect::<Result<_>>()?);
            pending.changes.push(Change { table: table.clone(), committed_ms, kind });
            if pending.is_full() {
                deliver(pending.take()).await;
            }
        }
    }
    deliver(pending.take()).await;
    server.rows("COMMIT").await.map(drop)
}
