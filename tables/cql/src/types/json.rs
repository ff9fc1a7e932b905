//! Values as JSON, both ways. The input is taken apart by its type, so numbers keep every digit.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Type, number, temporal, text, value};
use crate::error::{Result, invalid};

pub fn to_json(ty: &Type, bytes: Option<&[u8]>) -> String {
    let Some(bytes) = bytes else { return "null".into() };
    let array = |items: Vec<String>| format!("[{}]", items.join(", "));
    let padded_fields = || value::fields(bytes).chain(std::iter::repeat(None));
    match ty.bare() {
        Type::List(ty) | Type::Set(ty) => {
            array(value::elements(bytes).map(|element| to_json(ty, Some(element))).collect())
        }
        Type::Tuple(types) => {
            array(types.iter().zip(padded_fields()).map(|(ty, field)| to_json(ty, field)).collect())
        }
        Type::Map(key_type, value_type) => braced(value::entries(bytes).map(|(key, value)| {
            let key = to_json(key_type, Some(key));
            let key = if key.starts_with('"') { key } else { quoted(&key) };
            (key, to_json(value_type, Some(value)))
        })),
        Type::User(user) => object(
            (user.fields.iter().zip(padded_fields()))
                .map(|((name, ty), field)| (&**name, ty, field)),
        ),
        Type::Ascii | Type::Text | Type::Blob => quoted(&text::format(ty, bytes)),
        _ if bytes.is_empty() => quoted(""),
        Type::Float | Type::Double if !number::float(ty, bytes).is_finite() => "null".into(),
        Type::Timestamp => quoted(&temporal::format_timestamp(number::integer(bytes), ' ')),
        ty if number::is_numeric(ty) || *ty == Type::Boolean => text::format(ty, bytes),
        ty => quoted(&text::format(ty, bytes)),
    }
}

/// A row or a user type. A name with capitals is put in double quotes, as CQL would need.
pub fn object<'a>(fields: impl Iterator<Item = (&'a str, &'a Type, Option<&'a [u8]>)>) -> String {
    braced(fields.map(|(name, ty, value)| {
        let is_plain = name == name.to_lowercase();
        let key = if is_plain { quoted(name) } else { quoted(&format!("\"{name}\"")) };
        (key, to_json(ty, value))
    }))
}

fn braced(members: impl Iterator<Item = (String, String)>) -> String {
    format!("{{{}}}", text::joined(members.map(|(key, value)| format!("{key}: {value}"))))
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn decode<'a, T: Deserialize<'a>>(json: &'a str, what: &dyn std::fmt::Display) -> Result<T> {
    serde_json::from_str(json).map_err(|error| invalid!("Could not decode JSON as {what}: {error}"))
}

/// The members of an object, under the names that their keys stand for in CQL.
pub fn members(json: &str) -> Result<BTreeMap<String, &str>> {
    let members: BTreeMap<String, &RawValue> = decode(json, &"a map")?;
    let name = |key: String| match key.strip_prefix('"').and_then(|key| key.strip_suffix('"')) {
        Some(exact) => exact.to_string(),
        None => key.to_lowercase(),
    };
    Ok(members.into_iter().map(|(key, value)| (name(key), value.get())).collect())
}

pub fn from_json(ty: &Type, json: &str) -> Result<Option<Vec<u8>>> {
    let json = decode::<&RawValue>(json, ty)?.get();
    if json == "null" {
        return Ok(None);
    }
    if json.starts_with('"') {
        return from_string(ty, &decode::<String>(json, ty)?);
    }
    let element = |ty, json: &RawValue| value::not_null_element(from_json(ty, json.get())?);
    let array = || decode::<Vec<&RawValue>>(json, ty);
    Ok(Some(match ty.bare() {
        Type::List(inner) | Type::Set(inner) => {
            let elements = array()?.into_iter().map(|json| element(inner, json));
            value::collection_of(ty, &elements.collect::<Result<Vec<_>>>()?)
        }
        Type::Map(key_type, value_type) => {
            let mut elements = Vec::new();
            for (key, value) in decode::<BTreeMap<String, &RawValue>>(json, ty)? {
                elements.push(value::not_null_element(from_string(key_type, &key)?)?);
                elements.push(element(value_type, value)?);
            }
            value::collection_of(ty, &elements)
        }
        Type::Tuple(types) => {
            let items = array()?;
            if items.len() != types.len() {
                return Err(invalid!("Expected {} items for a {ty}: {json}", types.len()));
            }
            let fields = types.iter().zip(items).map(|(ty, json)| from_json(ty, json.get()));
            value::tuple_of(fields.collect::<Result<Vec<_>>>()?)
        }
        Type::User(user) => {
            let mut members = members(json)?;
            let field =
                |(name, ty): &(String, Type)| from_json(ty, members.remove(name).unwrap_or("null"));
            let fields = user.fields.iter().map(field).collect::<Result<Vec<_>>>()?;
            if let Some(name) = members.keys().next() {
                return Err(invalid!("Unknown field '{name}' in value of user defined type {ty}"));
            }
            value::tuple_of(fields)
        }
        Type::Boolean | Type::Timestamp => text::parse(ty, json)?,
        ty if number::is_numeric(ty) => text::parse(ty, json)?,
        _ => return Err(invalid!("Expected a string for a value of type {ty}, but got {json}")),
    }))
}

/// Any value may be given as a string, as the keys of a map must be.
fn from_string(ty: &Type, text: &str) -> Result<Option<Vec<u8>>> {
    if ty.children().is_empty() {
        return text::parse(ty, text).map(Some);
    }
    from_json(ty, text)
}
