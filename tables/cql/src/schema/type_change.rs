//! The rules for making, altering and dropping user types.

use super::keyspace::check_size;
use super::table_change::check_cells;
use super::{Editor, Keyspace, KeyspaceDef};
use crate::error::{Error, Result, invalid, require};
use crate::syntax::ast::{Alteration, ColumnDefinition};
use crate::types::{Type, UserType};

impl Editor<'_, '_> {
    pub(super) fn create_type(
        &mut self,
        keyspace: &Keyspace,
        name: &str,
        fields: &[ColumnDefinition],
    ) -> Result<()> {
        require!(Type::native(name).is_none(), "'{name}' is the name of a native type");
        let mut user =
            UserType { keyspace: keyspace.name.clone(), name: name.into(), fields: Vec::new() };
        add_fields(keyspace, &mut user, fields, false)?;
        let mut def = KeyspaceDef::clone(keyspace);
        def.types.push(user);
        self.save(&def);
        Ok(())
    }

    /// Tables and other types hold copies of the type, which change with it in the same commit.
    pub(super) fn alter_type(
        &mut self,
        keyspace: &Keyspace,
        old: &UserType,
        alteration: &Alteration,
    ) -> Result<()> {
        let new = altered(keyspace, old, alteration)?;
        let mut def = KeyspaceDef::clone(keyspace);
        for user in &mut def.types {
            let mut ty = Type::User(user.clone().into());
            ty.redefine(&new);
            check_size(&ty)?;
            if let Type::User(redefined) = ty {
                *user = *redefined;
            }
        }
        self.save(&def);
        for table in keyspace.tables.values() {
            if !table.columns.iter().any(|column| column.ty.uses(&new.name)) {
                continue;
            }
            self.alter_table(table, |def| {
                def.columns.iter_mut().try_for_each(|column| {
                    // The token is a hash of the key's bytes, which a new field would change.
                    require!(
                        new.fields.len() == old.fields.len()
                            || !column.is_partition_key()
                            || !column.ty.uses(&new.name),
                        "Cannot add a field to type {}: it is in the partition key of table {}",
                        new.name,
                        table.name
                    );
                    column.ty.redefine(&new);
                    check_cells(&column.ty).and(check_size(&column.ty))
                })
            })?;
        }
        Ok(())
    }

    pub(super) fn drop_type(&mut self, keyspace: &Keyspace, name: &str) -> Result<()> {
        let types =
            keyspace.types.iter().filter(|user| user.fields.iter().any(|(_, ty)| ty.uses(name)));
        let tables =
            keyspace.tables.values().filter(|table| table.columns.iter().any(|c| c.ty.uses(name)));
        if let Some(user) =
            types.map(|user| &user.name).chain(tables.map(|table| &table.name)).next()
        {
            return Err(invalid!("Cannot drop user type '{name}' as it is still used by {user}"));
        }
        let mut def = KeyspaceDef::clone(keyspace);
        def.types.retain(|user| user.name != name);
        self.save(&def);
        Ok(())
    }
}

fn altered(keyspace: &Keyspace, old: &UserType, alteration: &Alteration) -> Result<UserType> {
    let mut user = old.clone();
    match alteration {
        Alteration::Add(fields, lenient) => add_fields(keyspace, &mut user, fields, *lenient)?,
        Alteration::Rename(pairs, lenient) => {
            for (from, to) in pairs {
                let Some(position) = user.position(from) else {
                    require!(*lenient, "Unknown field {from} in user type {}", user.name);
                    continue;
                };
                require!(
                    user.position(to).is_none(),
                    "Duplicate field name {to} in type {}",
                    user.name
                );
                user.fields[position].0 = to.clone();
            }
        }
        _ => return Err(Error::Syntax("ALTER TYPE can only ADD or RENAME fields".into())),
    }
    Ok(user)
}

fn add_fields(
    keyspace: &Keyspace,
    user: &mut UserType,
    fields: &[ColumnDefinition],
    lenient: bool,
) -> Result<()> {
    const MAX_FIELDS: usize = 1024;
    for ColumnDefinition { name, ty, is_static } in fields {
        if user.position(name).is_some() {
            require!(lenient, "Duplicate field name '{name}' in type '{}'", user.name);
            continue;
        }
        let ty = keyspace.resolve(ty)?;
        require!(
            user.fields.len() < MAX_FIELDS,
            "A user type may have at most {MAX_FIELDS} fields"
        );
        require!(!is_static, "A field of a user type cannot be static");
        require!(ty != Type::Counter, "A user type cannot contain counters");
        require!(!matches!(ty, Type::User(_)), "A user type cannot contain non-frozen UDTs");
        require!(!ty.uses(&user.name), "Field {name} would make type {} contain itself", user.name);
        user.fields.push((name.clone(), ty));
        check_size(&Type::User(user.clone().into()))?;
    }
    Ok(())
}
