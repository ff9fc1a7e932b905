//! A keyspace: its replication, its user types and its tables.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use super::options::{boolean, number};
use super::{IndexDef, Table};
use crate::error::{Error, Result, invalid, require};
use crate::syntax::ast::{Properties, Property, TypeName};
use crate::types::{Type, UserType};

const STRATEGY_PACKAGE: &str = "org.apache.cassandra.locator.";
const FACTOR: &str = "replication_factor";
/// A type spells out each user type in it, so a few definitions could make a huge one.
const MAX_TYPE_DEPTH: usize = 20;
const MAX_TYPE_PARTS: usize = 20_000;

pub struct Keyspace {
    def: KeyspaceDef,
    pub replicas: Replication,
    pub tables: BTreeMap<String, Table>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KeyspaceDef {
    pub name: String,
    pub durable_writes: bool,
    pub replication: BTreeMap<String, String>,
    /// Each after those that it used when it was created.
    pub types: Vec<UserType>,
}

/// How many copies a keyspace asks for, in this node's data center and in each other.
pub struct Replication {
    pub local: u32,
    pub remote: Vec<u32>,
}

impl Replication {
    pub fn total(&self) -> u32 {
        self.remote.iter().fold(self.local, |total, &copies| total.saturating_add(copies))
    }
}

impl Keyspace {
    pub fn new(def: KeyspaceDef, tables: impl Iterator<Item = Table>, datacenter: &str) -> Self {
        let mut replicas = Replication { local: def.is_system().into(), remote: Vec::new() };
        for (key, copies) in &def.replication {
            match copies.parse() {
                Ok(copies) if key == FACTOR || key == datacenter => replicas.local = copies,
                Ok(copies @ 1..) => replicas.remote.push(copies),
                _ => {}
            }
        }
        Self { def, replicas, tables: tables.map(|table| (table.name.clone(), table)).collect() }
    }

    pub fn table(&self, name: &str) -> Result<&Table> {
        self.tables.get(name).ok_or_else(|| invalid!("table {name} does not exist"))
    }

    pub fn index(&self, name: &str) -> Option<(&Table, &IndexDef)> {
        self.tables.values().find_map(|table| {
            table.indexes.iter().find(|index| index.name == name).map(|index| (table, index))
        })
    }
}

impl Deref for Keyspace {
    type Target = KeyspaceDef;

    fn deref(&self) -> &KeyspaceDef {
        &self.def
    }
}

impl KeyspaceDef {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), durable_writes: true, replication: [].into(), types: Vec::new() }
    }

    pub fn system(name: &str) -> Self {
        let class = ("class".into(), format!("{STRATEGY_PACKAGE}LocalStrategy"));
        Self { replication: [class].into(), ..Self::new(name) }
    }

    pub fn is_system(&self) -> bool {
        self.replication.get("class").is_some_and(|class| class.ends_with(".LocalStrategy"))
    }

    pub fn set_properties(&mut self, properties: &Properties, datacenter: &str) -> Result<()> {
        for (name, value) in properties {
            match (name.as_str(), value) {
                ("replication", Property::Map(map)) => {
                    self.replication = replication(map.clone(), datacenter)?;
                }
                ("durable_writes", Property::Simple(text)) => {
                    self.durable_writes = boolean(name, text)?;
                }
                _ => return Err(Error::Syntax(format!("Unknown or invalid property '{name}'"))),
            }
        }
        if self.replication.is_empty() {
            return Err(Error::Config("Missing mandatory option 'replication'".into()));
        }
        Ok(())
    }

    pub fn user_type(&self, name: &str) -> Option<&UserType> {
        self.types.iter().find(|user| user.name == name)
    }

    pub fn resolve(&self, name: &TypeName) -> Result<Type> {
        let ty = self.resolve_within(name, false, &mut 0)?;
        check_size(&ty).map(|()| ty)
    }

    /// `parts` counts as the type grows, so that it is refused before it is large.
    fn resolve_within(&self, name: &TypeName, frozen: bool, parts: &mut usize) -> Result<Type> {
        let mut inner = |name: &TypeName, frozen: bool| {
            let ty = self.resolve_within(name, frozen, parts)?;
            require!(ty != Type::Counter, "Counters are not allowed inside collections or tuples");
            require!(
                !ty.is_multi_cell(),
                "Non-frozen collections and UDTs are not allowed inside collections: {ty}"
            );
            Ok(ty)
        };
        let ty = match name {
            TypeName::Native(native) => native.clone(),
            TypeName::List(element) => Type::list(inner(element, frozen)?),
            TypeName::Set(element) => Type::set(inner(element, frozen)?),
            TypeName::Map(key, value) => Type::map(inner(key, frozen)?, inner(value, frozen)?),
            TypeName::Tuple(fields) => {
                Type::Tuple(fields.iter().map(|field| inner(field, true)).collect::<Result<_>>()?)
            }
            TypeName::Frozen(name) => {
                let is_native = matches!(**name, TypeName::Native(_));
                require!(!is_native, "frozen<> is only allowed on collections, tuples, and UDTs");
                inner(name, true)?
            }
            TypeName::User(name) => {
                let keyspace = name.keyspace.as_ref().unwrap_or(&self.name);
                require!(
                    *keyspace == self.name,
                    "Statement on keyspace {} cannot refer to a user type in keyspace {keyspace}",
                    self.name
                );
                let unknown = || invalid!("Unknown type {keyspace}.{}", name.name);
                let ty = Type::User(self.user_type(&name.name).ok_or_else(unknown)?.clone().into());
                count_parts(&ty, 0, parts)?;
                ty
            }
        };
        if let Type::Set(key) | Type::Map(key, _) = &ty {
            require!(!key.has_duration(), "Durations are not allowed in sets or as map keys: {ty}");
        }
        Ok(if frozen { ty.frozen() } else { ty })
    }
}

pub fn check_size(ty: &Type) -> Result<()> {
    count_parts(ty, 0, &mut 0)
}

fn count_parts(ty: &Type, depth: usize, parts: &mut usize) -> Result<()> {
    *parts += 1;
    require!(depth <= MAX_TYPE_DEPTH, "A type may be nested at most {MAX_TYPE_DEPTH} levels deep");
    require!(*parts <= MAX_TYPE_PARTS, "A type may have at most {MAX_TYPE_PARTS} parts in all");
    ty.children().into_iter().try_for_each(|child| count_parts(child, depth + 1, parts))
}

fn replication(
    mut options: BTreeMap<String, String>,
    datacenter: &str,
) -> Result<BTreeMap<String, String>> {
    let refuse = |message: String| Err(Error::Config(message));
    let Some(class) = options.remove("class") else {
        return refuse("Missing replication strategy class".into());
    };
    let class = class.strip_prefix(STRATEGY_PACKAGE).unwrap_or(&class);
    for (name, copies) in &mut options {
        *copies = number::<u16>(name, copies)?.to_string();
    }
    match class {
        "SimpleStrategy" => {
            if let Some(name) = options.keys().find(|name| *name != FACTOR) {
                return refuse(format!(
                    "Unrecognized strategy option {{{name}}} passed to {class}"
                ));
            }
            options.entry(FACTOR.into()).or_insert("1".into());
        }
        "NetworkTopologyStrategy" => {
            if let Some(copies) = options.remove(FACTOR).or(options.is_empty().then(|| "1".into()))
            {
                options.entry(datacenter.into()).or_insert(copies);
            }
        }
        _ => return refuse(format!("Unable to find replication strategy class '{class}'")),
    }
    options.insert("class".into(), format!("{STRATEGY_PACKAGE}{class}"));
    Ok(options)
}
