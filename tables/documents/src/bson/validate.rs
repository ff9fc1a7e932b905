//! The check that all BSON from outside passes once.

use super::document::declared_length;
use super::{Doc, Element, Value, tag};
use crate::{Result, code, fail};

impl<'a> Doc<'a> {
    /// Accepts exactly one well-formed document, whose text is all UTF-8.
    pub fn validate(bytes: &'a [u8], max_depth: usize) -> Result<Doc<'a>> {
        check_document(bytes, max_depth)?;
        Ok(Doc::trusted(bytes))
    }
}

fn check_document(bytes: &[u8], levels_left: usize) -> Result<()> {
    if bytes.len() < 5 || declared_length(bytes) != Some(bytes.len()) {
        fail!(code::INVALID_BSON, "Incorrect BSON length");
    }
    if bytes.last() != Some(&0) {
        fail!(code::INVALID_BSON, "BSON object not terminated with EOO");
    }
    let Some(levels_left) = levels_left.checked_sub(1) else {
        fail!(code::OVERFLOW, "BSONObj exceeds maximum nested object depth");
    };
    let mut elements = Doc::trusted(bytes).elements();
    for element in &mut elements {
        check_element(element, levels_left)?;
    }
    if let Some(tag) = elements.0.first() {
        fail!(code::INVALID_BSON, "BSON element of type {tag} is unknown or overruns its document");
    }
    Ok(())
}

fn check_element(element: Element, levels_left: usize) -> Result<()> {
    let payload = element.payload;
    let is_valid = match element.tag {
        tag::DOCUMENT | tag::ARRAY => check_document(payload, levels_left).map(|()| true)?,
        tag::STRING | tag::CODE | tag::SYMBOL => is_string(payload),
        tag::DB_POINTER => is_string(&payload[..payload.len() - 12]),
        tag::REGEX => is_text(payload),
        tag::BOOL => payload[0] <= 1,
        // The old binary subtype repeats its length.
        tag::BINARY if payload[4] == 2 => {
            declared_length(&payload[5..]).is_some_and(|inner| inner + 9 == payload.len())
        }
        tag::CODE_WITH_SCOPE => match element.value() {
            Value::CodeWithScope(_, scope) => {
                check_document(scope.bytes(), levels_left)?;
                is_string(&payload[4..payload.len() - scope.bytes().len()])
            }
            _ => false,
        },
        _ => true,
    };
    if !is_valid || !is_text(element.name) {
        let name = String::from_utf8_lossy(element.name);
        let kind = tag::name(element.tag);
        fail!(code::INVALID_BSON, "BSON field '{name}' of type {kind} is malformed or not UTF-8");
    }
    Ok(())
}

fn is_string(payload: &[u8]) -> bool {
    matches!(payload, [_, _, _, _, text @ .., 0] if is_text(text))
}

fn is_text(bytes: &[u8]) -> bool {
    bytes.is_ascii() || str::from_utf8(bytes).is_ok()
}
