//! The followed tables and their publication, as the server has them now.

use std::sync::Arc;

use anyhow::Result;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use serde::Deserialize;

use super::connection::Connection;
use super::value::is_integer;
use crate::change::{Column, Table, split_name};
use crate::source::Job;

#[derive(Default, Deserialize)]
pub struct Catalogue {
    may_create: bool,
    /// From version 18, stored generated columns can be published, and in an identity must be.
    publishes_generated: bool,
    pub publication: Option<Publication>,
    /// Those that exist.
    pub tables: Vec<Definition>,
}

#[derive(Deserialize)]
pub struct Publication {
    is_owned: bool,
    is_complete: bool,
    /// Its tables that are not followed, or have a row filter or a column list, quoted.
    strays: Vec<String>,
}

#[derive(Deserialize)]
pub struct Definition {
    pub name: String,
    is_owned: bool,
    pub may_read: bool,
    pub is_published: bool,
    /// The ancestor of a partition under whose name the stream gives its rows, quoted.
    pub published_as: Option<String>,
    pub is_partitioned: bool,
    /// Tables that inherit from it, quoted. Their rows are published under their own names.
    pub unfollowed_heirs: Vec<String>,
    /// Among its members.
    pub unlogged: Vec<String>,
    /// It and its partitions log old rows, all in the same way.
    pub has_identity: bool,
    /// Its identity includes a virtual generated column, which cannot be published.
    pub has_virtual_identity: bool,
    /// It and its partitions, quoted.
    pub members: Vec<String>,
    pub estimated_rows: u64,
    /// Differs after any change that alters rows without logging them.
    pub version: String,
    pub key: Vec<String>,
    /// Without the generated ones that are not replicated.
    pub columns: Vec<ColumnDefinition>,
}

#[derive(Deserialize)]
pub struct ColumnDefinition {
    pub name: String,
    /// For a domain, that of the type beneath it.
    pub type_oid: u32,
    /// Its old value is logged.
    pub is_identity: bool,
}

impl Definition {
    /// Publishing a table without a usable identity would make the application's UPDATEs fail.
    fn is_publishable(&self) -> bool {
        self.has_identity && !self.has_virtual_identity && self.unlogged.is_empty()
    }

    pub fn is_in_stream(&self) -> bool {
        self.is_published && self.published_as.is_none()
    }
}

impl Catalogue {
    pub async fn prepare(connection: &mut Connection) -> Result<()> {
        let prepare =
            concat!("PREPARE catalogue (text, text[]) AS\n", include_str!("catalogue.sql"));
        let settings =
            "SET search_path = pg_catalog; SET jit = off; SET plan_cache_mode = force_generic_plan";
        connection.query(&format!("{settings}; {prepare}")).await.map(drop)
    }

    pub async fn read(connection: &mut Connection, job: &Job) -> Result<Catalogue> {
        let names = Vec::from_iter(job.interest.names().map(escape_literal)).join(", ");
        let sql = format!("EXECUTE catalogue ('{}', ARRAY[{names}]::text[])", job.identity());
        Ok(serde_json::from_str(&connection.value(&sql).await?)?)
    }

    pub fn find(&self, name: &str) -> Option<&Definition> {
        self.tables.iter().find(|table| table.name == name)
    }

    pub fn table(&self, name: &str) -> Arc<Table> {
        let Some(definition) = self.find(name) else { return Table::named(name) };
        let columns =
            definition.columns.iter().map(|column| (column.name.as_str(), column.type_oid));
        build_table(name, columns, &definition.key)
    }

    /// The statements that make the publication hold exactly the tables that it should.
    pub fn repairs(&self, name: &str) -> Vec<String> {
        let options = format!(
            "(publish = 'insert, update, delete, truncate', publish_via_partition_root = true{})",
            if self.publishes_generated { ", publish_generated_columns = stored" } else { "" }
        );
        let (mut statements, mut strays, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        match &self.publication {
            None => statements.push(format!("CREATE PUBLICATION {name} WITH {options};")),
            Some(publication) => {
                strays.clone_from(&publication.strays);
                if !publication.is_complete {
                    statements.push(format!("ALTER PUBLICATION {name} SET {options};"));
                }
            }
        }
        for table in &self.tables {
            let quoted = quoted_table(&table.name);
            match (table.is_published, table.is_publishable()) {
                (false, true) => missing.push(quoted),
                (true, false) => strays.push(quoted),
                _ => {}
            }
        }
        // A filtered table is in both lists.
        for (verb, tables) in [("DROP", strays), ("ADD", missing)] {
            let alter = |table| format!("ALTER PUBLICATION {name} {verb} TABLE ONLY {table};");
            statements.extend(tables.iter().map(alter));
        }
        statements
    }

    pub fn may_repair(&self) -> bool {
        let may_add =
            |table: &Definition| table.is_owned || table.is_published || !table.is_publishable();
        self.publication.as_ref().map_or(self.may_create, |own| own.is_owned)
            && self.tables.iter().all(may_add)
    }
}

pub fn build_table<'a>(
    name: &str,
    columns: impl Iterator<Item = (&'a str, u32)>,
    key: &[String],
) -> Arc<Table> {
    let columns = columns
        .map(|(name, type_oid)| Column { name: name.into(), is_integer: is_integer(type_oid) });
    let mut table = Table { name: name.into(), columns: columns.collect(), key: Vec::new() };
    table.key =
        key.iter().map(|column| table.find(column)).collect::<Option<_>>().unwrap_or_default();
    Arc::new(table)
}

pub fn quoted_table(name: &str) -> String {
    let (schema, table) = split_name(name);
    format!("{}.{}", escape_identifier(schema), escape_identifier(table))
}
