//! The order of each type's values, as keys whose bytes sort the same way.

use std::cmp::Ordering;

use store::key::{Decimal, KeyBuf};

use super::{Type, number, temporal, value};

/// Each value starts with one of these. A shorter collection or tuple comes before a longer one.
const END: u8 = 0x10;
const NULL: u8 = 0x20;
const EMPTY: u8 = 0x30;
const PRESENT: u8 = 0x40;

pub fn sort_key(ty: &Type, bytes: &[u8]) -> KeyBuf {
    let mut key = KeyBuf::new();
    append(ty, bytes, &mut key);
    key
}

pub fn compare(ty: &Type, a: &[u8], b: &[u8]) -> Ordering {
    match ty {
        Type::Ascii | Type::Text | Type::Blob => a.cmp(b),
        _ => sort_key(ty, a).cmp(&sort_key(ty, b)),
    }
}

/// Different bytes can be one value: the decimals 1.0 and 1.00 are.
pub fn equal(ty: &Type, a: &[u8], b: &[u8]) -> bool {
    a == b || compare(ty, a, b).is_eq()
}

pub fn append(ty: &Type, bytes: &[u8], key: &mut KeyBuf) {
    if bytes.is_empty() {
        key.byte(EMPTY);
        return;
    }
    key.byte(PRESENT);
    match ty.bare() {
        Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt | Type::Counter => {
            key.byte(bytes[0] ^ 0x80).raw(&bytes[1..])
        }
        Type::Timestamp | Type::Time => key.int(number::integer(bytes)),
        Type::Boolean => key.byte((bytes != [0]).into()),
        Type::Float | Type::Double => key.float(number::float(ty, bytes)),
        Type::VarInt | Type::Decimal => {
            let (unscaled, scale) = number::unscaled(ty, bytes);
            let text = unscaled.to_string();
            let digits = text.trim_start_matches('-').as_bytes();
            key.decimal(&Decimal { negative: digits.len() < text.len(), digits, exponent: -scale })
        }
        Type::TimeUuid => {
            key.int(temporal::ticks(bytes));
            bytes.iter().skip(8).fold(key, |key, byte| key.byte(byte ^ 0x80))
        }
        // By version first, and those of version 1 by their time.
        Type::Uuid => match bytes.get(6).map_or(0, |byte| byte >> 4) {
            1 => key.byte(1).int(temporal::ticks(bytes)).raw(bytes.get(8..).unwrap_or_default()),
            version => key.byte(version).raw(bytes),
        },
        Type::List(_) | Type::Set(_) | Type::Map(..) => {
            let types = ty.children().into_iter().cycle();
            types.zip(value::elements(bytes)).for_each(|(ty, element)| append(ty, element, key));
            key.byte(END)
        }
        Type::Tuple(_) | Type::User(_) => append_fields(ty, bytes, key),
        _ => key.bytes(bytes),
    };
}

/// Nulls at the end are left out, so a key stays the same when its user type gains a field.
fn append_fields<'k>(ty: &Type, bytes: &[u8], key: &'k mut KeyBuf) -> &'k mut KeyBuf {
    let mut len = key.len();
    for (ty, field) in ty.children().into_iter().zip(value::fields(bytes)) {
        let Some(field) = field else {
            key.byte(NULL);
            continue;
        };
        append(ty, field, key);
        len = key.len();
    }
    key.truncate(len);
    key.byte(END)
}
