//! Keyspaces, tables, types and indexes: what they are, and how statements change them.

mod change;
pub mod describe;
mod keyspace;
pub mod options;
mod table;
mod table_change;
mod type_change;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use store::Catalog;
use uuid::Uuid;

pub use change::Editor;
pub use keyspace::{Keyspace, KeyspaceDef, Replication};
pub use table::{Column, ColumnId, ColumnKind, IndexDef, TableDef};

use crate::error::{Error, Result, invalid};
use crate::syntax::ast::QualifiedName;

/// Of the stored definitions, and of the keys and rows of the tables that they define.
const FORMAT: u8 = 1;
const KEYSPACE_SETTING: &str = "keyspace/";

/// Every definition at one moment. A change makes a new one.
pub struct Schema {
    pub version: Uuid,
    pub keyspaces: BTreeMap<String, Arc<Keyspace>>,
}

#[derive(Clone)]
pub enum Table {
    Stored(store::Table<TableDef>),
    /// Its rows are made up for each read.
    System(Arc<TableDef>),
}

impl Schema {
    pub fn load(
        catalog: &Catalog<TableDef>,
        system: &[Arc<Keyspace>],
        datacenter: &str,
    ) -> Result<Self> {
        let mut keyspaces = system.to_vec();
        for (_, stored) in catalog.settings(KEYSPACE_SETTING) {
            let def: KeyspaceDef = decode(&stored).map_err(Error::Server)?;
            let tables = catalog.list(&def.name).into_iter().map(Table::Stored);
            keyspaces.push(Keyspace::new(def, tables, datacenter).into());
        }
        let named = keyspaces.into_iter().map(|keyspace| (keyspace.name.clone(), keyspace));
        Ok(Self { version: Uuid::new_v4(), keyspaces: named.collect() })
    }

    pub fn keyspace(&self, name: &str) -> Result<&Arc<Keyspace>> {
        self.keyspaces.get(name).ok_or_else(|| invalid!("Keyspace '{name}' does not exist"))
    }

    /// The keyspace that a name is in: its own, or else the one in use.
    pub fn keyspace_of(&self, name: &QualifiedName, used: Option<&str>) -> Result<&Arc<Keyspace>> {
        self.keyspace(keyspace_name(name, used)?)
    }
}

fn keyspace_name<'a>(name: &'a QualifiedName, used: Option<&'a str>) -> Result<&'a str> {
    name.keyspace.as_deref().or(used).ok_or_else(|| {
        invalid!(
            "No keyspace has been specified. USE a keyspace, or explicitly specify keyspace.tablename"
        )
    })
}

impl Table {
    pub fn stored(&self) -> Result<&store::Table<TableDef>> {
        match self {
            Self::Stored(table) => Ok(table),
            Self::System(table) => Err(read_only(&table.keyspace)),
        }
    }
}

impl Deref for Table {
    type Target = TableDef;

    fn deref(&self) -> &TableDef {
        match self {
            Self::Stored(table) => table.schema(),
            Self::System(table) => table,
        }
    }
}

fn read_only(keyspace: &str) -> Error {
    Error::Unauthorized(format!("{keyspace} keyspace is not user-modifiable."))
}

pub fn encode(definition: &impl Serialize) -> Vec<u8> {
    store::definition::encode(FORMAT, definition)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    store::definition::decode(FORMAT, bytes)
}
