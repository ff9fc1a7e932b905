//! The definitions of the followed tables, and of those whose foreign keys cascade into them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::server::{
    NO_SUCH_DATABASE, NO_SUCH_TABLE, Server, TABLE_DENIED, error_code, quoted_table,
};
use super::sql_type::SqlType;
use super::tokens::{Token, tokens};
use crate::change::{Column, Table, split_name};
use crate::position::checksum;
use crate::state;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Definitions(pub(super) BTreeMap<String, Definition>);

/// A table that is missing, or may not be read, has no columns.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub columns: Vec<ColumnDefinition>,
    pub key: Vec<String>,
    /// Only those that change this table's rows.
    pub foreign_keys: Vec<ForeignKey>,
    /// MariaDB logs the hash of a long unique key as a further column.
    pub has_hidden_columns: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ColumnDefinition {
    pub name: String,
    pub declared: String,
    pub charset: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    pub parent: String,
    pub parent_columns: Vec<String>,
    pub acts_on_delete: bool,
    pub acts_on_update: bool,
}

impl Definitions {
    /// Reads these tables again, and any parent that is new.
    pub(super) async fn reload(
        &mut self,
        server: &mut Server,
        mut names: Vec<String>,
    ) -> Result<()> {
        while let Some(name) = names.pop() {
            let definition = match read(server, &name).await {
                Err(error)
                    if matches!(
                        error_code(&error),
                        Some(NO_SUCH_TABLE | NO_SUCH_DATABASE | TABLE_DENIED)
                    ) =>
                {
                    Definition::default()
                }
                read => read?,
            };
            let parents =
                Vec::from_iter(definition.foreign_keys.iter().map(|key| key.parent.clone()));
            self.0.insert(name, definition);
            names.extend(parents.into_iter().filter(|parent| !self.0.contains_key(parent)));
        }
        Ok(())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(super) fn table(&self, name: &str) -> Arc<Table> {
        let Some(definition) = self.0.get(name) else { return Table::named(name) };
        let columns = definition.columns.iter().map(|column| Column {
            name: column.name.clone(),
            is_integer: SqlType::parse(&column.declared).is_integer(),
        });
        let mut table = Table { name: name.into(), columns: columns.collect(), key: Vec::new() };
        table.key = definition.key.iter().filter_map(|column| table.find(column)).collect();
        Arc::new(table)
    }

    pub(super) fn checksums(&self) -> BTreeMap<String, u32> {
        self.0.iter().map(|(name, own)| (name.clone(), checksum(&state::encode(own)))).collect()
    }

    pub(super) fn children(&self, parent: &str) -> impl Iterator<Item = (&str, &ForeignKey)> {
        let keys = self
            .0
            .iter()
            .flat_map(|(name, own)| own.foreign_keys.iter().map(move |key| (name.as_str(), key)));
        keys.filter(move |(_, key)| key.parent == parent)
    }

    /// Every table that a change to this one can reach.
    pub(super) fn descendants(&self, name: &str) -> BTreeSet<String> {
        let (mut found, mut open) = (BTreeSet::new(), vec![name]);
        while let Some(parent) = open.pop() {
            let children = self.children(parent).map(|(child, _)| child);
            open.extend(children.filter(|child| found.insert((*child).to_owned())));
        }
        found
    }
}

/// By SHOW, since MariaDB's information_schema hides foreign keys from a user with only SELECT.
async fn read(server: &mut Server, name: &str) -> Result<Definition> {
    let table = quoted_table(name);
    let columns = server.rows(&format!("SHOW FULL COLUMNS FROM {table}")).await?;
    let columns = columns.iter().filter_map(|row| {
        let [name, declared, collation] = row.first_chunk()?.clone();
        Some(ColumnDefinition { name, declared, charset: collation.split('_').next()?.into() })
    });
    let key = server.rows(&format!("SHOW KEYS FROM {table} WHERE Key_name = 'PRIMARY'")).await?;
    let created = server.pairs(&format!("SHOW CREATE TABLE {table}")).await?;
    let lines = || created.values().flat_map(|sql| sql.lines());
    Ok(Definition {
        columns: columns.collect(),
        key: key.iter().filter_map(|row| row.get(4).cloned()).collect(),
        foreign_keys: lines().filter_map(|line| foreign_key(line, split_name(name).0)).collect(),
        has_hidden_columns: server.is_mariadb && lines().any(|line| line.contains(") USING HASH")),
    })
}

/// From `CONSTRAINT c FOREIGN KEY (a, b) REFERENCES [db.]parent (x, y) [ON DELETE …]`.
fn foreign_key(line: &str, database: &str) -> Option<ForeignKey> {
    let tokens = Vec::from_iter(tokens(line));
    if !(tokens.first()?.is("CONSTRAINT") && tokens.get(2)?.is("FOREIGN")) {
        return None;
    }
    let parts = Vec::from_iter(tokens.split(|token| matches!(token, Token::Sign('(' | ')'))));
    let [_, columns, [_, parent @ ..], parent_columns, actions] = parts[..] else { return None };
    let names =
        |list: &[Token]| Vec::from_iter(list.iter().filter_map(Token::name).map(String::from));
    let acts_on = |event: &str| {
        actions.windows(2).any(|two| two[0].is(event) && (two[1].is("CASCADE") || two[1].is("SET")))
    };
    let key = ForeignKey {
        columns: names(columns),
        parent: match &names(parent)[..] {
            [table] => format!("{database}.{table}"),
            qualified => qualified.join("."),
        },
        parent_columns: names(parent_columns),
        acts_on_delete: acts_on("DELETE"),
        acts_on_update: acts_on("UPDATE"),
    };
    (key.acts_on_delete || key.acts_on_update).then_some(key)
}
