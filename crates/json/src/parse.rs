//! From text to a tree.

use std::fmt;

use compact_str::CompactString;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use thin_vec::ThinVec;

use crate::{Json, JsonError, MAX_DEPTH, Number, Object};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

impl Json {
    /// Of members with one name, the last value stands in the first one's place.
    pub fn parse(text: &[u8]) -> Result<Self, JsonError> {
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let mut reader = serde_json::Deserializer::from_slice(text);
        // The library's own limit is one short of ours.
        reader.disable_recursion_limit();
        (Builder { levels_left: MAX_DEPTH }.deserialize(&mut reader))
            .and_then(|value| reader.end().map(|()| value))
            .map_err(|error| JsonError::Syntax(error.to_string()))
    }
}

#[derive(Clone, Copy)]
struct Builder {
    levels_left: usize,
}

impl Builder {
    fn nested<E: Error>(self) -> Result<Self, E> {
        let levels_left = self.levels_left.checked_sub(1);
        Ok(Self { levels_left: levels_left.ok_or_else(|| E::custom(JsonError::TooDeep))? })
    }
}

impl<'de> DeserializeSeed<'de> for Builder {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Json, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder {
    type Value = Json;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Json, E> {
        Ok(Json::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Json, E> {
        Ok(Json::Number(Number::Integer(number)))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Json, E> {
        Ok(Json::Number(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Json, E> {
        Ok(Json::Number(Number::Float(number)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(Json::String(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut reader: A) -> Result<Json, A::Error> {
        let (nested, mut items) = (self.nested::<A::Error>()?, ThinVec::new());
        while let Some(item) = reader.next_element_seed(nested)? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Json::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut reader: A) -> Result<Json, A::Error> {
        let (nested, mut object) = (self.nested::<A::Error>()?, Object::default());
        while let Some(name) = reader.next_key::<CompactString>()? {
            *object.entry(name) = reader.next_value_seed(nested)?;
        }
        object.shrink_to_fit();
        Ok(Json::Object(object))
    }
}
