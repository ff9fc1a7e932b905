//! A table's definition.

use serde::{Deserialize, Serialize};

use super::options::TableOptions;
use crate::error::{Result, invalid};
use crate::syntax::Name;
use crate::syntax::ast::IndexKind;
use crate::types::Type;

/// Stored cells name their column by this. It is never reused, so a dropped column's cells do
/// not come back when its name does.
pub type ColumnId = u32;

#[derive(Clone, Serialize, Deserialize)]
pub struct TableDef {
    pub keyspace: String,
    pub name: String,
    pub id: [u8; 16],
    /// In the order of `SELECT *`: the primary key, and then static and other columns by name.
    pub columns: Vec<Column>,
    pub next_column_id: ColumnId,
    pub indexes: Vec<IndexDef>,
    pub options: TableOptions,
    /// Set before its first range or partition tombstone. Until then reads need not look for any.
    pub has_range_deletions: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnId,
    pub name: String,
    pub ty: Type,
    pub kind: ColumnKind,
    pub descending: bool,
}

/// A key column has its position in its part of the key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ColumnKind {
    Partition(usize),
    Clustering(usize),
    Static,
    Regular,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct IndexDef {
    pub name: String,
    pub column: ColumnId,
    pub kind: IndexKind,
}

impl Column {
    pub fn is_key(&self) -> bool {
        self.kind < ColumnKind::Static
    }

    pub fn is_static(&self) -> bool {
        self.kind == ColumnKind::Static
    }

    pub fn is_partition_key(&self) -> bool {
        matches!(self.kind, ColumnKind::Partition(_))
    }

    pub fn is_clustering(&self) -> bool {
        matches!(self.kind, ColumnKind::Clustering(_))
    }
}

impl TableDef {
    pub fn partition_key(&self) -> &[Column] {
        &self.columns[..self.columns.partition_point(Column::is_partition_key)]
    }

    pub fn primary_key(&self) -> &[Column] {
        &self.columns[..self.columns.partition_point(Column::is_key)]
    }

    pub fn clustering(&self) -> &[Column] {
        &self.primary_key()[self.partition_key().len()..]
    }

    pub fn has_statics(&self) -> bool {
        self.columns.get(self.primary_key().len()).is_some_and(Column::is_static)
    }

    pub fn has_counters(&self) -> bool {
        self.columns.last().is_some_and(|column| column.ty == Type::Counter)
    }

    pub fn find(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn column(&self, name: &str) -> Result<&Column> {
        self.find(name).ok_or_else(|| {
            invalid!(
                "Undefined column name {} in table {}.{}",
                Name(name),
                self.keyspace,
                self.name
            )
        })
    }

    pub fn column_by_id(&self, id: ColumnId) -> Option<&Column> {
        self.columns.iter().find(|column| column.id == id)
    }

    /// What stands between the parentheses of CREATE INDEX.
    pub fn index_target(&self, index: &IndexDef) -> String {
        let column = Name(self.column_by_id(index.column).map_or("", |column| &column.name));
        match index.kind {
            IndexKind::Plain => column.to_string(),
            IndexKind::Full => format!("full({column})"),
            IndexKind::Values => format!("values({column})"),
            IndexKind::Keys => format!("keys({column})"),
            IndexKind::Entries => format!("entries({column})"),
        }
    }
}
