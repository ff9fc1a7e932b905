//! What databases and collections may be called.

use documents::{Namespace, Result, Value, code, fail};

const MAX_DATABASE_BYTES: usize = 63;
const MAX_NAMESPACE_BYTES: usize = 255;
const INVALID: i32 = code::INVALID_NAMESPACE;

pub fn check_database(name: &str) -> Result<()> {
    let is_forbidden = |byte| matches!(byte, b'/' | b'\\' | b'.' | b' ' | b'"' | 0);
    if name.is_empty() || name.len() > MAX_DATABASE_BYTES || name.bytes().any(is_forbidden) {
        fail!(INVALID, "Invalid database name: '{name}'");
    }
    Ok(())
}

/// The collection that a command names. It need not be one that could be created.
pub fn collection_name<'a>(name: Value<'a>) -> Result<&'a str> {
    let (Value::String(name) | Value::Symbol(name)) = name else {
        fail!(INVALID, "Collection name has invalid type {}", name.type_name());
    };
    match name {
        "" => fail!(INVALID, "Invalid namespace specified: the collection name is empty"),
        _ if name.contains('\0') => {
            fail!(INVALID, "namespaces cannot have embedded null characters")
        }
        _ if name.starts_with('.') => {
            fail!(INVALID, "Collection names cannot start with '.': {name}")
        }
        _ => Ok(name),
    }
}

pub fn namespace(database: &str, collection: &str) -> Namespace {
    Namespace { database: database.to_owned(), collection: collection.to_owned() }
}

/// Reads `database.collection`.
pub fn parse(full: &str) -> Result<Namespace> {
    let Some((database, collection)) = full.split_once('.') else {
        fail!(INVALID, "Invalid namespace specified '{full}'")
    };
    check_database(database)?;
    Ok(namespace(database, collection_name(collection.into())?))
}

pub fn full(namespace: &Namespace) -> String {
    [&*namespace.database, ".", &namespace.collection].concat()
}

pub fn of_table(table: &store::AnyTable) -> String {
    [table.namespace(), ".", table.name()].concat()
}

pub fn check_new(namespace: &Namespace) -> Result<()> {
    let Namespace { database, collection } = namespace;
    check_database(database)?;
    collection_name(collection.into())?;
    match &**collection {
        _ if database.contains('$') || collection.contains('$') => {
            fail!(INVALID, "Invalid namespace: {database}.{collection}")
        }
        _ if database.len() + 1 + collection.len() > MAX_NAMESPACE_BYTES => {
            fail!(INVALID, "Fully qualified namespace is too long. Max: {MAX_NAMESPACE_BYTES}");
        }
        "system.js" => Ok(()),
        _ if collection.starts_with("system.") => {
            fail!(INVALID, "Invalid system namespace: {database}.{collection}")
        }
        _ => Ok(()),
    }
}

/// Whether it is one of MongoDB's own databases, which streams over a deployment leave out.
pub fn is_internal(database: &str) -> bool {
    matches!(database, "admin" | "config" | "local")
}
