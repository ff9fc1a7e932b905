//! Checks on documents that are about to be stored, or passed between stages.

use std::borrow::Cow;

use crate::path::is_reference_field;
use crate::{Builder, Doc, Document, Result, Value, code, fail, new_object_id};
use crate::{MAX_DEPTH, MAX_DOCUMENT_BYTES, MAX_STORED_DEPTH};

/// Inside a pipeline, a value may be larger than a stored document.
pub(crate) const MAX_VALUE_BYTES: usize = 100 << 20;

/// A document as it is stored: within the limits, and with a valid `_id` in first place.
pub fn prepare_insert(doc: Doc<'_>) -> Result<Cow<'_, [u8]>> {
    let mut ids = doc.elements().enumerate().filter(|(_, element)| element.is_named("_id"));
    let found = ids.next().map(|(index, element)| (index, element.value()));
    if ids.next().is_some() {
        fail!(code::BAD_VALUE, "can't have multiple _id fields in one document");
    }
    let id = found.map_or_else(|| Value::ObjectId(new_object_id()), |found| found.1);
    check_id(id)?;
    let bytes = match found {
        Some((0, _)) => Cow::Borrowed(doc.bytes()),
        _ => Cow::Owned(with_id(id, doc).into_bytes()),
    };
    if bytes.len() > MAX_DOCUMENT_BYTES {
        let size = bytes.len();
        fail!(
            code::BSON_OBJECT_TOO_LARGE,
            "object to insert too large. size in bytes: {size}, max size: {MAX_DOCUMENT_BYTES}"
        );
    }
    check_stored_depth(doc)?;
    Ok(bytes)
}

pub(crate) fn with_id(id: Value, doc: Doc) -> Document {
    let mut out = Builder::with_capacity(doc.bytes().len() + 20);
    out.push("_id", id);
    doc.elements().filter(|element| !element.is_named("_id")).for_each(|element| out.copy(element));
    out.finish()
}

pub(crate) fn check_id(id: Value) -> Result<()> {
    match id {
        Value::Array(_) | Value::Regex(..) | Value::Undefined => {
            fail!(code::INVALID_ID_FIELD, "The '_id' value cannot be of type {}", id.type_name())
        }
        _ => check_no_dollars(id),
    }
}

fn check_no_dollars(value: Value) -> Result<()> {
    for (name, value) in value.as_container().unwrap_or(Doc::EMPTY).iter() {
        if name.starts_with('$') && !is_reference_field(name) {
            fail!(
                code::DOLLAR_PREFIXED_FIELD_NAME,
                "_id fields may not contain '$'-prefixed fields: {name} is not valid for storage."
            );
        }
        check_no_dollars(value)?;
    }
    Ok(())
}

pub(crate) fn check_stored_depth(doc: Doc) -> Result<()> {
    if doc.is_deeper_than(MAX_STORED_DEPTH) {
        fail!(code::OVERFLOW, "Document exceeds maximum nesting depth of {MAX_STORED_DEPTH}");
    }
    Ok(())
}

#[inline]
pub(crate) fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_VALUE_BYTES {
        fail!(
            code::EXCEEDED_MEMORY_LIMIT,
            "A computed value is over the limit of {MAX_VALUE_BYTES} bytes"
        );
    }
    Ok(())
}

pub(crate) fn check_string(bytes: usize) -> Result<()> {
    if bytes >= MAX_DOCUMENT_BYTES {
        fail!(16493, "Tried to create string longer than 16MB");
    }
    Ok(())
}

/// Everything computed passes here, which is what keeps sizes and recursion bounded.
#[inline]
pub(crate) fn intermediate(document: Document) -> Result<Document> {
    check_size(document.bytes().len())?;
    if document.as_doc().is_deeper_than(MAX_DEPTH) {
        fail!(code::OVERFLOW, "A computed value is nested more than {MAX_DEPTH} levels deep");
    }
    Ok(document)
}
