//! The store's errors in MongoDB's terms, and errors as replies carry them.

use documents::{Builder, Doc, Error, Value, code};

use crate::index::Index;

/// Error messages quote users' values, and a reply can hold one for every statement.
const MAX_MESSAGE_BYTES: usize = 2000;

#[cold]
pub fn from_store(error: store::Error) -> Error {
    let code = match &error {
        store::Error::Refused(refusal) => match refusal.downcast_ref::<Error>() {
            Some(own) => return own.clone(),
            None => code::INTERNAL_ERROR,
        },
        store::Error::Exists => code::NAMESPACE_EXISTS,
        store::Error::Dropped => code::NAMESPACE_NOT_FOUND,
        store::Error::Conflict => code::WRITE_CONFLICT,
        store::Error::Duplicate { .. } => code::DUPLICATE_KEY,
        store::Error::KeyTooLong { .. } => code::KEY_TOO_LONG,
        store::Error::TransactionTooLarge { .. } => code::TRANSACTION_TOO_LARGE,
        store::Error::Trimmed => code::CHANGE_STREAM_HISTORY_LOST,
        store::Error::IndexNotReady => code::SNAPSHOT_UNAVAILABLE,
        store::Error::DiskFull => code::OUT_OF_DISK_SPACE,
        _ => code::INTERNAL_ERROR,
    };
    Error::new(code, error.to_string())
}

/// `doc` has the entry `key` in a unique index, and so does another document.
#[cold]
pub fn duplicate(namespace: &str, index: &Index, doc: Doc, key: &[u8]) -> Error {
    let mut values = Builder::new();
    let mut rest = key;
    for column in index.columns.iter().filter(|column| !column.kind.is_derived()) {
        // Of an array's elements, name the one that clashed.
        let mut clashing = None;
        column.path.leaves(doc, &mut |value| {
            let mut encoded = Vec::new();
            column.encode(value, index.collation.as_ref(), &mut encoded);
            if clashing.is_none() && rest.starts_with(&encoded) {
                clashing = Some(value.to_owned());
            }
        });
        rest = &rest[documents::key::length(rest, column.is_descending)..];
        values.push(column.path.as_str(), Value::from(clashing.as_ref()).or(Value::Null));
    }
    let values = values.finish();
    let message = format!(
        "E11000 duplicate key error collection: {namespace} index: {} dup key: {}",
        index.name,
        values.as_doc()
    );
    let extra = documents::doc! { "keyPattern": index.key_pattern(), "keyValue": &values };
    Error::new(code::DUPLICATE_KEY, message).with_extra(extra)
}

/// Writes `code`, `errmsg` and whatever else the error has.
pub fn write_details(error: &Error, out: &mut Builder) {
    let message = error.message();
    out.push("code", error.code())
        .push("errmsg", &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)]);
    out.extend(error.extra().unwrap_or(Doc::EMPTY));
}

pub fn write_failure(error: &Error, out: &mut Builder) {
    out.push("ok", 0.0);
    write_details(error, out);
    out.push("codeName", &*error.code_name());
}
