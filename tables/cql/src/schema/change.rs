//! Carries out CREATE, ALTER and DROP, each as one edit of the catalog.

use super::{KEYSPACE_SETTING, Keyspace, KeyspaceDef, Schema, TableDef};
use super::{encode, keyspace_name, read_only};
use crate::error::{Error, Result, invalid, require};
use crate::protocol::response::{Change, SchemaChange, Target};
use crate::syntax::ast::{Define, Definition, Properties};

const MAX_NAME_LEN: usize = 222;

pub struct Editor<'a, 'e> {
    pub schema: &'a Schema,
    pub edit: &'a mut store::Edit<'e, TableDef>,
    pub datacenter: &'a str,
    pub warnings: &'a mut Vec<String>,
}

/// What a statement changed, if anything.
type Outcome = Result<Option<(Change, Target)>>;

impl Editor<'_, '_> {
    pub fn apply(
        &mut self,
        statement: &Definition,
        used: Option<&str>,
    ) -> Result<Option<SchemaChange>> {
        use Define::{
            AlterKeyspace, CreateIndex, CreateKeyspace, CreateTable, CreateType, DropKeyspace,
        };
        let Definition { name, lenient, action } = statement;
        let keyspace_name = match action {
            CreateKeyspace(_) | AlterKeyspace(_) | DropKeyspace => &name.name,
            _ => keyspace_name(name, used)?,
        };
        let creates_within = matches!(action, CreateTable(_) | CreateType(_) | CreateIndex { .. });
        let outcome = match (self.schema.keyspace(keyspace_name), action) {
            (Ok(keyspace), _) if keyspace.is_system() => Err(read_only(keyspace_name)),
            (Ok(keyspace), _) => self.apply_within(keyspace, statement),
            (Err(_), CreateKeyspace(properties)) => {
                check_name("Keyspace", keyspace_name)?;
                self.set_keyspace(KeyspaceDef::new(keyspace_name), properties, Change::Created)
            }
            (Err(missing), _) => excused(*lenient && !creates_within, missing),
        };
        let keyspace = keyspace_name.to_string();
        Ok(outcome?.map(|(change, target)| SchemaChange { change, keyspace, target }))
    }

    fn apply_within(&mut self, keyspace: &Keyspace, statement: &Definition) -> Outcome {
        let (name, lenient) = (&statement.name.name, statement.lenient);
        let missing =
            |kind| excused(lenient, invalid!("{kind} '{}.{name}' doesn't exist", keyspace.name));
        let (table, user_type) = (keyspace.tables.get(name), keyspace.user_type(name));
        let (of_table, of_type) = (Target::Table(name.clone()), Target::Type(name.clone()));
        match (&statement.action, table, user_type) {
            (Define::CreateKeyspace(_), ..) => {
                excused(lenient, Error::KeyspaceExists(name.clone()))
            }
            (Define::AlterKeyspace(properties), ..) => {
                self.set_keyspace(KeyspaceDef::clone(keyspace), properties, Change::Updated)
            }
            (Define::DropKeyspace, ..) => {
                for table in keyspace.tables.values() {
                    self.edit.remove(table.stored()?)?;
                }
                self.edit.unset(format!("{KEYSPACE_SETTING}{name}"));
                Ok(Some((Change::Dropped, Target::Keyspace)))
            }
            (Define::CreateTable(_), Some(_), _) => {
                excused(lenient, Error::TableExists(keyspace.name.clone(), name.clone()))
            }
            (Define::CreateTable(definition), None, _) => {
                check_name("Table", name)?;
                self.edit.create(
                    &keyspace.name,
                    name,
                    TableDef::new(keyspace, name, definition)?,
                )?;
                Ok(Some((Change::Created, of_table)))
            }
            (Define::AlterTable(alteration), Some(table), _) => {
                self.alter_table(table, |def| def.alter(keyspace, alteration))
            }
            (Define::DropTable, Some(table), _) => {
                self.edit.remove(table.stored()?)?;
                Ok(Some((Change::Dropped, of_table)))
            }
            (Define::AlterTable(_) | Define::DropTable, None, _) => missing("Table"),
            (Define::CreateType(_), _, Some(_)) => {
                excused(lenient, invalid!("A user type with name '{name}' already exists"))
            }
            (Define::CreateType(fields), _, None) => {
                self.create_type(keyspace, name, fields).map(|()| Some((Change::Created, of_type)))
            }
            (Define::AlterType(alteration), _, Some(user)) => self
                .alter_type(keyspace, user, alteration)
                .map(|()| Some((Change::Updated, of_type))),
            (Define::DropType, _, Some(_)) => {
                self.drop_type(keyspace, name).map(|()| Some((Change::Dropped, of_type)))
            }
            (Define::AlterType(_) | Define::DropType, _, None) => missing("Type"),
            (Define::CreateIndex { index, column, kind }, ..) => {
                let table = keyspace.table(name)?;
                let index = table.new_index(keyspace, index.as_deref(), column, *kind)?;
                check_name("Index", &index.name)?;
                if keyspace.index(&index.name).is_some() {
                    return excused(lenient, invalid!("Index '{}' already exists", index.name));
                }
                let is_twin =
                    |old: &&super::IndexDef| (old.column, old.kind) == (index.column, index.kind);
                if let Some(twin) = table.indexes.iter().find(is_twin) {
                    let (new, old) = (&index.name, &twin.name);
                    return excused(
                        lenient,
                        invalid!("Index {new} is a duplicate of existing index {old}"),
                    );
                }
                self.alter_table(table, |def| {
                    def.indexes.push(index);
                    Ok(())
                })
            }
            (Define::DropIndex, ..) => match keyspace.index(name) {
                Some((table, _)) => self.alter_table(table, |def| {
                    def.indexes.retain(|index| index.name != *name);
                    Ok(())
                }),
                None => missing("Index"),
            },
        }
    }

    pub(super) fn alter_table(
        &mut self,
        table: &super::Table,
        change: impl FnOnce(&mut TableDef) -> Result<()>,
    ) -> Outcome {
        let mut def = TableDef::clone(table);
        change(&mut def)?;
        self.edit.alter(table.stored()?, def)?;
        Ok(Some((Change::Updated, Target::Table(table.name.clone()))))
    }

    fn set_keyspace(
        &mut self,
        mut def: KeyspaceDef,
        properties: &Properties,
        change: Change,
    ) -> Outcome {
        def.set_properties(properties, self.datacenter)?;
        self.save(&def);
        let keyspace = Keyspace::new(def, std::iter::empty(), self.datacenter);
        let (name, datacenter, total) =
            (&keyspace.name, self.datacenter, keyspace.replicas.total());
        if keyspace.replicas.local == 0 {
            self.warnings.push(format!(
                "Keyspace {name} has no replica in {datacenter}, this node's data center, so it \
                 cannot be read or written. --cql-datacenter sets that name"
            ));
        } else if total > 1 {
            self.warnings.push(format!(
                "Your replication factor {total} for keyspace {name} is higher than the number of \
                 nodes 1, so consistency levels that need more than one replica are unavailable"
            ));
        }
        Ok(Some((change, Target::Keyspace)))
    }

    pub(super) fn save(&mut self, keyspace: &KeyspaceDef) {
        self.edit.set(format!("{KEYSPACE_SETTING}{}", keyspace.name), encode(keyspace));
    }
}

/// IF EXISTS and IF NOT EXISTS turn the error into no change.
fn excused(lenient: bool, error: Error) -> Outcome {
    if lenient { Ok(None) } else { Err(error) }
}

fn check_name(kind: &str, name: &str) -> Result<()> {
    require!(
        name.len() <= MAX_NAME_LEN && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_'),
        "{kind} name must not be more than {MAX_NAME_LEN} characters long, or contain \
         non-alphanumeric-underscore characters (got \"{name}\")"
    );
    Ok(())
}
