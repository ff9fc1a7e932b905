//! Taking values apart, putting them together, and checking those that clients send.

use std::borrow::Cow;

use bytes::BufMut;

use super::duration::Duration;
use super::{Type, number, order, temporal};
use crate::error::{Result, invalid, require};
use crate::protocol::wire::{Reader, Writer};

/// A value's bytes, or null.
pub type Value<'a> = Option<Cow<'a, [u8]>>;

/// The fields of a tuple or user type. Those at the end may be missing, and are then null.
pub fn fields(bytes: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || reader.bytes().ok())
}

/// The elements of a list or set; for a map, its keys and values in turn.
pub fn elements(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    fields(bytes.get(4..).unwrap_or_default()).flatten()
}

pub fn entries(bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut elements = elements(bytes);
    std::iter::from_fn(move || elements.next().zip(elements.next()))
}

/// The value at a list's position, or under a map's key; for a set, the element itself.
pub fn element<'a>(ty: &Type, bytes: &'a [u8], key: &[u8]) -> Option<&'a [u8]> {
    match ty.bare() {
        Type::List(_) => elements(bytes).nth(usize::try_from(number::integer(key)).ok()?),
        Type::Set(ty) => elements(bytes).find(|element| order::equal(ty, element, key)),
        Type::Map(ty, _) => entries(bytes).find(|(k, _)| order::equal(ty, k, key)).map(|e| e.1),
        _ => None,
    }
}

pub fn tuple_of<T: AsRef<[u8]>>(fields: impl IntoIterator<Item = Option<T>>) -> Vec<u8> {
    let mut out = Vec::new();
    fields.into_iter().for_each(|field| out.bytes(field.as_ref().map(T::as_ref)));
    out
}

/// A list, or a set whose elements are already in order.
pub fn list_of<T: AsRef<[u8]>>(elements: impl IntoIterator<Item = T>) -> Vec<u8> {
    counted(elements, |element, out| out.bytes(Some(element.as_ref())))
}

/// A map whose keys are already in order.
pub fn map_of<K: AsRef<[u8]>, V: AsRef<[u8]>>(
    entries: impl IntoIterator<Item = (K, V)>,
) -> Vec<u8> {
    counted(entries, |(key, value), out| {
        out.bytes(Some(key.as_ref()));
        out.bytes(Some(value.as_ref()));
    })
}

fn counted<T>(items: impl IntoIterator<Item = T>, write: impl Fn(T, &mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::with_capacity(64);
    out.put_i32(0);
    let count = items.into_iter().map(|item| write(item, &mut out)).count();
    out.patch_int(0, count);
    out
}

/// A collection of type `ty` from its elements in any order: for a map, keys and values in turn.
pub fn collection_of<T: AsRef<[u8]>>(ty: &Type, elements: &[T]) -> Vec<u8> {
    let sorted = |key_type: &Type, width: usize| {
        // Reversed, so that the last value given for a key is the one that stays.
        let mut items: Vec<&[T]> = elements.chunks_exact(width).rev().collect();
        items.sort_by_cached_key(|item| order::sort_key(key_type, item[0].as_ref()));
        items.dedup_by(|a, b| order::equal(key_type, a[0].as_ref(), b[0].as_ref()));
        items.into_iter()
    };
    match ty.bare() {
        Type::Set(element) => list_of(sorted(element, 1).map(|item| &item[0])),
        Type::Map(key, _) => map_of(sorted(key, 2).map(|item| (&item[0], &item[1]))),
        _ => list_of(elements),
    }
}

/// Checks a client's value, and puts its sets and maps in order. All other code may then take
/// a value to be well formed, or empty: as in Cassandra, most types allow that.
pub fn checked<'a>(ty: &Type, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>> {
    let width = |width: usize, may_be_empty: bool| {
        let len = bytes.len();
        let fits = len == width || len == 0 && may_be_empty;
        require!(fits, "Expected {width} bytes for a value of type {ty}, but got {len}");
        Ok(())
    };
    match ty.bare() {
        Type::Blob => {}
        Type::Ascii => {
            require!(bytes.is_ascii(), "Invalid byte for ascii");
        }
        Type::Text => {
            require!(str::from_utf8(bytes).is_ok(), "String didn't validate as UTF-8");
        }
        Type::Boolean => width(1, true)?,
        Type::TinyInt => width(1, false)?,
        Type::SmallInt => width(2, false)?,
        Type::Date => width(4, false)?,
        Type::Int | Type::Float => width(4, true)?,
        Type::BigInt | Type::Counter | Type::Double | Type::Timestamp => width(8, true)?,
        Type::Uuid => width(16, true)?,
        Type::Time => {
            width(8, false)?;
            temporal::check_time(number::integer(bytes))?;
        }
        Type::TimeUuid => {
            width(16, true)?;
            let is_by_time = bytes.get(6).is_none_or(|byte| byte >> 4 == 1);
            require!(is_by_time, "Invalid version for TimeUUID type");
        }
        Type::Inet => {
            let len = bytes.len();
            require!(matches!(len, 0 | 4 | 16), "Expected 4 or 16 byte inetaddress; got {len}");
        }
        Type::VarInt => number::check_size(bytes)?,
        Type::Decimal => {
            require!(!matches!(bytes.len(), 1..=4), "Expected 0 or at least 5 bytes for a decimal");
            number::check_size(bytes)?;
        }
        Type::Duration => drop(Duration::decode(bytes)?),
        Type::Tuple(_) | Type::User(_) => return checked_fields(ty, bytes).map(Cow::Owned),
        _ => return checked_collection(ty, bytes).map(Cow::Owned),
    }
    Ok(bytes.into())
}

fn checked_fields(ty: &Type, bytes: &[u8]) -> Result<Vec<u8>> {
    let mut reader = Reader(bytes);
    let mut fields = Vec::new();
    while !reader.is_empty() {
        let too_many = || invalid!("Invalid remaining data after the last field of a {ty}");
        let field_type = ty.field(fields.len()).ok_or_else(too_many)?;
        let field = reader.bytes().map_err(|_| invalid!("Not enough bytes to read a {ty}"))?;
        fields.push(field.map(|field| checked(field_type, field)).transpose()?);
    }
    Ok(tuple_of(fields))
}

fn checked_collection(ty: &Type, bytes: &[u8]) -> Result<Vec<u8>> {
    let short = |_| invalid!("Not enough bytes to read a {ty}");
    let mut reader = Reader(bytes);
    let count = reader.int().map_err(short)? as u32;
    let types = ty.children();
    let mut elements = Vec::new();
    for _ in 0..count {
        for ty in &types {
            elements.push(checked(ty, not_null_element(reader.bytes().map_err(short)?)?)?);
        }
    }
    require!(reader.is_empty(), "Unexpected extraneous bytes after a {ty}");
    Ok(collection_of(ty, &elements))
}

pub fn not_null_element<T>(element: Option<T>) -> Result<T> {
    element.ok_or_else(|| invalid!("null is not supported inside collections"))
}
