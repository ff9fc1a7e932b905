//! BSON, read and written in place: a document is its bytes, and no tree is ever built.

mod builder;
mod display;
mod document;
mod object_id;
mod validate;
mod value;

pub use builder::{ArrayBuilder, Builder};
pub use document::{Doc, Document, Element};
pub use object_id::new_object_id;
pub use value::{OwnedValue, Value};

pub const MAX_DOCUMENT_BYTES: usize = 16 << 20;
/// How deep anything may nest. It bounds every recursion in this crate.
pub const MAX_DEPTH: usize = 200;
/// Lower than [`MAX_DEPTH`], so that a stored document still fits inside a reply.
pub const MAX_STORED_DEPTH: usize = 180;

/// The byte that gives an element's type.
pub mod tag {
    pub const MISSING: u8 = 0;
    pub const DOUBLE: u8 = 1;
    pub const STRING: u8 = 2;
    pub const DOCUMENT: u8 = 3;
    pub const ARRAY: u8 = 4;
    pub const BINARY: u8 = 5;
    pub const UNDEFINED: u8 = 6;
    pub const OBJECT_ID: u8 = 7;
    pub const BOOL: u8 = 8;
    pub const DATE: u8 = 9;
    pub const NULL: u8 = 10;
    pub const REGEX: u8 = 11;
    pub const DB_POINTER: u8 = 12;
    pub const CODE: u8 = 13;
    pub const SYMBOL: u8 = 14;
    pub const CODE_WITH_SCOPE: u8 = 15;
    pub const INT: u8 = 16;
    pub const TIMESTAMP: u8 = 17;
    pub const LONG: u8 = 18;
    pub const DECIMAL: u8 = 19;
    pub const MAX_KEY: u8 = 127;
    pub const MIN_KEY: u8 = 255;

    const NAMES: [(u8, &str); 21] = [
        (DOUBLE, "double"),
        (STRING, "string"),
        (DOCUMENT, "object"),
        (ARRAY, "array"),
        (BINARY, "binData"),
        (UNDEFINED, "undefined"),
        (OBJECT_ID, "objectId"),
        (BOOL, "bool"),
        (DATE, "date"),
        (NULL, "null"),
        (REGEX, "regex"),
        (DB_POINTER, "dbPointer"),
        (CODE, "javascript"),
        (SYMBOL, "symbol"),
        (CODE_WITH_SCOPE, "javascriptWithScope"),
        (INT, "int"),
        (TIMESTAMP, "timestamp"),
        (LONG, "long"),
        (DECIMAL, "decimal"),
        (MAX_KEY, "maxKey"),
        (MIN_KEY, "minKey"),
    ];

    pub fn name(tag: u8) -> &'static str {
        NAMES.iter().find(|entry| entry.0 == tag).map_or("missing", |entry| entry.1)
    }

    pub fn from_name(name: &str) -> Option<u8> {
        NAMES.iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }

    /// Queries write MinKey as -1.
    pub fn from_number(number: i64) -> Option<u8> {
        let tag = i8::try_from(number).ok()?.cast_unsigned();
        NAMES.iter().any(|entry| entry.0 == tag).then_some(tag)
    }
}
