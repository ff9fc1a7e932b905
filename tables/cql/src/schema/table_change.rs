//! The rules for making and altering tables and their indexes.

use uuid::Uuid;

use super::options::TableOptions;
use super::{Column, ColumnKind, IndexDef, Keyspace, KeyspaceDef, TableDef};
use crate::data::FIRST_COLUMN_ID;
use crate::error::{Error, Result, invalid, require};
use crate::syntax::ast::{Alteration, ColumnDefinition, IndexKind, Property, TableDefinition};
use crate::types::Type;

const MAX_COLUMNS: usize = 4096;

impl TableDef {
    pub fn new(keyspace: &KeyspaceDef, name: &str, definition: &TableDefinition) -> Result<Self> {
        let (partition, clustering) = match &definition.keys[..] {
            [key] => key,
            [] => {
                return Err(invalid!(
                    "No PRIMARY KEY specified for table '{name}' (exactly one required)"
                ));
            }
            _ => {
                return Err(invalid!(
                    "Multiple PRIMARY KEY specified for table '{name}' (exactly one required)"
                ));
            }
        };
        let mut properties = definition.properties.clone();
        let id = match properties.remove("id") {
            Some(Property::Simple(id)) => Uuid::try_parse(&id).ok(),
            Some(Property::Map(_)) => None,
            None => Some(Uuid::new_v4()),
        };
        let mut table = Self {
            keyspace: keyspace.name.clone(),
            name: name.into(),
            id: id.ok_or_else(|| Error::Config("Invalid table id".into()))?.into_bytes(),
            columns: Vec::new(),
            next_column_id: FIRST_COLUMN_ID,
            indexes: Vec::new(),
            has_range_deletions: false,
            options: TableOptions::new(&properties)?,
        };
        for column in &definition.columns {
            table.add_column(keyspace, column)?;
        }
        for (position, name) in partition.iter().enumerate() {
            table.make_key(name, ColumnKind::Partition(position))?;
        }
        for (position, name) in clustering.iter().enumerate() {
            let order = definition.order.get(position);
            require!(
                order.is_none_or(|order| order.column == *name),
                "The order of columns in the CLUSTERING ORDER directive must match that of the \
                 clustering columns"
            );
            table.make_key(name, ColumnKind::Clustering(position))?.descending =
                order.is_some_and(|order| order.descending);
        }
        require!(
            definition.order.len() <= clustering.len(),
            "Only clustering key columns can be defined in CLUSTERING ORDER directive"
        );
        table.settle().map(|()| table)
    }

    fn add_column(&mut self, keyspace: &KeyspaceDef, column: &ColumnDefinition) -> Result<()> {
        let name = column.name.clone();
        require!(self.find(&name).is_none(), "Column with name '{name}' already exists");
        require!(
            self.columns.len() < MAX_COLUMNS,
            "A table may have at most {MAX_COLUMNS} columns"
        );
        let ty = keyspace.resolve(&column.ty)?;
        check_cells(&ty)?;
        let kind = if column.is_static { ColumnKind::Static } else { ColumnKind::Regular };
        self.columns.push(Column { id: self.next_column_id, name, ty, kind, descending: false });
        self.next_column_id += 1;
        Ok(())
    }

    fn make_key(&mut self, name: &str, kind: ColumnKind) -> Result<&mut Column> {
        let column = self.columns.iter_mut().find(|column| column.name == name);
        let column =
            column.ok_or_else(|| invalid!("Unknown column '{name}' referenced in PRIMARY KEY"))?;
        let ty = &column.ty;
        require!(!column.is_key(), "Duplicate column '{name}' in PRIMARY KEY clause");
        require!(!column.is_static(), "Static column '{name}' cannot be part of the PRIMARY KEY");
        require!(
            !ty.is_multi_cell(),
            "Invalid non-frozen type {ty} for PRIMARY KEY column '{name}'"
        );
        require!(
            *ty != Type::Counter && !ty.has_duration(),
            "{ty} type is not supported for PRIMARY KEY column '{name}'"
        );
        column.kind = kind;
        Ok(column)
    }

    /// Puts the columns in order, and checks what must hold of them all.
    fn settle(&mut self) -> Result<()> {
        self.columns.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
        require!(
            !self.has_statics() || !self.clustering().is_empty(),
            "Static columns are only useful (and thus allowed) if the table has at least one \
             clustering column"
        );
        let (counters, mut values) =
            (self.has_counters(), self.columns.iter().filter(|c| !c.is_key()));
        require!(
            values.all(|column| (column.ty == Type::Counter) == counters),
            "Cannot mix counter and non counter columns in the same table"
        );
        require!(
            !counters || self.options.default_ttl == 0,
            "Cannot set default_time_to_live on a table with counters"
        );
        Ok(())
    }

    pub(super) fn alter(&mut self, keyspace: &KeyspaceDef, alteration: &Alteration) -> Result<()> {
        match alteration {
            Alteration::Add(columns, lenient) => {
                for column in columns {
                    if !lenient || self.find(&column.name).is_none() {
                        self.add_column(keyspace, column)?;
                    }
                }
            }
            Alteration::Drop(names, lenient) => {
                for name in names {
                    if !lenient || self.find(name).is_some() {
                        let column = self.unindexed("drop", name)?;
                        require!(
                            !self.columns[column].is_key(),
                            "Cannot drop PRIMARY KEY column {name}"
                        );
                        self.columns.remove(column);
                    }
                }
            }
            Alteration::Rename(pairs, lenient) => {
                for (old, new) in pairs {
                    if !lenient || self.find(old).is_some() {
                        let column = self.unindexed("rename", old)?;
                        require!(
                            self.columns[column].is_key(),
                            "Cannot rename non PRIMARY KEY column {old}"
                        );
                        require!(
                            self.find(new).is_none(),
                            "Another column named {new} already exists"
                        );
                        self.columns[column].name = new.clone();
                    }
                }
            }
            Alteration::With(properties) => self.options.set(properties)?,
        }
        self.settle()
    }

    /// The position of a column that no index depends on.
    fn unindexed(&self, verb: &str, name: &str) -> Result<usize> {
        let position = self.columns.iter().position(|column| column.name == name);
        let position = position
            .ok_or_else(|| invalid!("Column {name} was not found in table {}", self.name))?;
        let id = self.columns[position].id;
        match self.indexes.iter().find(|index| index.column == id) {
            Some(index) => Err(invalid!(
                "Cannot {verb} column {name} because it has dependent secondary indexes ({})",
                index.name
            )),
            None => Ok(position),
        }
    }

    pub(super) fn new_index(
        &self,
        keyspace: &Keyspace,
        name: Option<&str>,
        column: &str,
        kind: Option<IndexKind>,
    ) -> Result<IndexDef> {
        use IndexKind::{Entries, Full, Keys, Plain, Values};
        let Column { id, name: column_name, ty, .. } = self.column(column)?;
        require!(!self.has_counters(), "Secondary indexes on counter tables aren't supported");
        require!(!ty.has_duration(), "Secondary indexes are not supported on duration columns");
        require!(
            !matches!(self.partition_key(), [only] if only.id == *id),
            "Cannot create secondary index on the only partition key column {column}"
        );
        let kind = match (ty, kind) {
            (Type::User(_), _) => {
                return Err(invalid!("Cannot create index on non-frozen UDT column {column}"));
            }
            (Type::List(_) | Type::Set(_) | Type::Map(..), None | Some(Values)) => Values,
            (Type::Map(..), Some(kind @ (Keys | Entries))) => kind,
            (Type::Frozen(_), Some(Full)) if ty.is_collection() => Full,
            (_, None) if !ty.is_collection() => Plain,
            _ => {
                return Err(invalid!(
                    "Cannot create that kind of index on column {column} of type {ty}: a frozen \
                     collection needs full(), and keys() and entries() need a map"
                ));
            }
        };
        let mut stem = format!("{}_{column_name}_idx", self.name);
        stem.retain(|c| c.is_ascii_alphanumeric() || c == '_');
        let (mut unused, mut number) = (stem.clone(), 0);
        while keyspace.index(&unused).is_some() {
            number += 1;
            unused = format!("{stem}_{number}");
        }
        Ok(IndexDef { name: name.map_or(unused, String::from), column: *id, kind })
    }
}

/// A field of a user type that is not frozen is one cell, and so cannot have cells of its own.
pub(super) fn check_cells(ty: &Type) -> Result<()> {
    require!(
        !matches!(ty, Type::User(user) if user.fields.iter().any(|(_, ty)| ty.is_multi_cell())),
        "Non-frozen UDTs with nested non-frozen collections are not supported"
    );
    Ok(())
}
