//! From DynamoDB's JSON to the stored form, refusing what DynamoDB refuses.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use smallvec::SmallVec;

use super::{
    ItemBuf, Kind, Literal, MAX_NESTING, Number, Value, close_value, put_bytes, put_set, take_value,
};
use crate::error::{Error, Fault, Result, invalid, invalid_parameter};
use crate::json::{Json, Object};

const MAX_NAME_BYTES: usize = 65535;

impl ItemBuf {
    pub fn decode(attributes: Object) -> Result<ItemBuf> {
        ItemBuf::build(attributes.len().min(1024) * 48, |out| members(attributes, 1, out))
    }
}

impl Literal {
    pub fn decode(json: Json) -> Result<Literal> {
        let mut encoded = Vec::with_capacity(64);
        value(json, 1, &mut encoded)?;
        Ok(take_value(&mut &encoded[..]).expect("a value was just written").into())
    }
}

fn members(map: Object, level: usize, out: &mut Vec<u8>) -> Result<()> {
    let mut members: SmallVec<[_; 16]> = map.members().collect();
    members.sort_by_key(|member| member.0);
    for (index, &(name, json)) in members.iter().enumerate() {
        // Of two members with one name, the last counts.
        if members.get(index + 1).is_some_and(|next| next.0 == name) {
            continue;
        }
        check_name(name)?;
        put_bytes(name.as_bytes(), out);
        value(json, level, out)?;
    }
    Ok(())
}

pub fn check_name(name: &str) -> Result<()> {
    match name.len() {
        0 => Err(invalid_parameter!("Empty attribute name")),
        1..=MAX_NAME_BYTES => Ok(()),
        _ => Err(invalid_parameter!("Attribute name is too large, must be less than 65536 bytes")),
    }
}

fn value(json: Json, level: usize, out: &mut Vec<u8>) -> Result<()> {
    if level > MAX_NESTING {
        return Err(Error::nested_too_deeply());
    }
    let (kind, content) = only_type(json)?;
    let start = out.len();
    match kind {
        Kind::N => Value::number(&Number::parse(content.text()?)?).write(out),
        Kind::S | Kind::B => Value { kind, body: &scalar(kind, content)? }.write(out),
        Kind::Bool => Value::flag(content.flag()?).write(out),
        Kind::Null if content.flag()? => Value::NULL.write(out),
        Kind::Null => {
            return Err(invalid_parameter!(
                "Null attribute value types must have the value of true"
            ));
        }
        Kind::SS | Kind::NS | Kind::BS => {
            set(kind, content, out)?;
            close_value(kind, start, out);
        }
        Kind::L => {
            content.list()?.try_for_each(|element| value(element, level + 1, out))?;
            close_value(kind, start, out);
        }
        Kind::M => {
            members(content.object()?, level + 1, out)?;
            close_value(kind, start, out);
        }
    }
    Ok(())
}

fn only_type(json: Json) -> Result<(Kind, Json)> {
    let object = if json.is_null() { Object::default() } else { json.object()? };
    let mut types = object
        .members()
        .filter(|(_, content)| !content.is_null())
        .filter_map(|(name, content)| Some((Kind::named(name)?, content)));
    let problem = match (types.next(), types.next()) {
        (Some(only), None) => return Ok(only),
        (None, _) => "is empty",
        _ => "has more than one datatypes set",
    };
    Err(invalid!(
        "Supplied AttributeValue {problem}, must contain exactly one of the supported datatypes"
    ))
}

/// The body of a scalar, or of one element of a set.
fn scalar(kind: Kind, json: Json) -> Result<Cow<[u8]>> {
    let text = json.text()?;
    match kind {
        Kind::N | Kind::NS => Ok(Number::parse(text)?.as_bytes().to_vec().into()),
        Kind::B | Kind::BS => STANDARD.decode(text).map(Cow::Owned).map_err(|error| {
            Fault::Serialization.saying(format!("A binary value is not valid Base64: {error}"))
        }),
        _ => Ok(text.as_bytes().into()),
    }
}

fn set(kind: Kind, json: Json, out: &mut Vec<u8>) -> Result<()> {
    let mut elements = json.list()?.map(|it| scalar(kind, it)).collect::<Result<Vec<_>>>()?;
    // The grammar and the spaces are DynamoDB's.
    if elements.is_empty() {
        return Err(match kind {
            Kind::SS => invalid_parameter!("An string set  may not be empty"),
            Kind::NS => invalid_parameter!("An number set  may not be empty"),
            _ => invalid_parameter!("Binary sets should not be empty"),
        });
    }
    if put_set(&mut elements, out) {
        return Ok(());
    }
    Err(match kind {
        Kind::SS => invalid_parameter!("Input collection {json} contains duplicates."),
        Kind::NS => invalid!("Input collection contains duplicates"),
        _ => invalid_parameter!("Input collection {json}of type BS contains duplicates."),
    })
}
