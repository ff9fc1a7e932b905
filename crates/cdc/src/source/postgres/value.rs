//! Values as PostgreSQL prints them.

use crate::change::Cell;
use crate::text;

const BOOL: u32 = 16;
const BYTEA: u32 = 17;
const INTEGERS: [u32; 4] = [20, 21, 23, 26];
const JSONS: [u32; 2] = [114, 3802];
const FLOATS: [u32; 2] = [700, 701];
const PADDED_CHAR: u32 = 1042;
const TIME: u32 = 1083;
const TIMESTAMP: u32 = 1114;
const TIMESTAMPTZ: u32 = 1184;

/// A type that is read like the built-in one of this name, unless that is read as text.
pub fn type_named(name: &str) -> Option<u32> {
    Some(match name {
        "bool" => BOOL,
        "bytea" => BYTEA,
        "int8" | "int2" | "int4" | "oid" => INTEGERS[0],
        "json" | "jsonb" => JSONS[0],
        "float4" | "float8" => FLOATS[0],
        "bpchar" => PADDED_CHAR,
        "time" => TIME,
        "timestamp" => TIMESTAMP,
        "timestamptz" => TIMESTAMPTZ,
        _ => return None,
    })
}

pub fn is_integer(type_oid: u32) -> bool {
    INTEGERS.contains(&type_oid)
}

pub fn decode(type_oid: u32, bytes: &[u8]) -> Cell {
    let Ok(value) = str::from_utf8(bytes) else { return Cell::Unknown };
    match type_oid {
        BOOL => Cell::Boolean(value == "t"),
        BYTEA => hex::decode(value.trim_start_matches(r"\x")).map_or(Cell::Unknown, Cell::Binary),
        PADDED_CHAR => Cell::Text(value.trim_end_matches(' ').into()),
        TIME | TIMESTAMP | TIMESTAMPTZ => text::time(value.trim_end_matches("+00")),
        _ if is_integer(type_oid) => Cell::Number(value.into()),
        _ if FLOATS.contains(&type_oid) => text::float_from(value),
        _ if JSONS.contains(&type_oid) => text::json(value),
        _ => Cell::Text(value.into()),
    }
}
