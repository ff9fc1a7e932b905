//! Stored values as JSON, written as they are walked.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use collections::Entry;
use config::Config;
use rdb::Value;
use serde::ser::{SerializeMap, SerializeSeq};
use serde::{Serialize, Serializer};

/// A string if the bytes are UTF-8, and otherwise `{"base64": "…"}`.
pub struct Text<T>(pub T);

impl<T: AsRef<[u8]>> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(self.0.as_ref()) {
            Ok(text) => out.serialize_str(text),
            Err(_) => encoded(out, "base64", self.0.as_ref()),
        }
    }
}

fn encoded<S: Serializer>(out: S, name: &str, bytes: &[u8]) -> Result<S::Ok, S::Error> {
    let mut map = out.serialize_map(Some(1))?;
    map.serialize_entry(name, &BASE64_STANDARD.encode(bytes))?;
    map.end()
}

/// JSON has no infinite numbers.
struct Score(f64);

impl Serialize for Score {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if self.0.is_finite() { out.serialize_f64(self.0) } else { out.collect_str(&self.0) }
    }
}

#[derive(Serialize)]
struct Field<'a> {
    field: Text<&'a [u8]>,
    value: Text<&'a [u8]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at_ms: Option<i64>,
}

#[derive(Serialize)]
struct Member<'a> {
    member: Text<&'a [u8]>,
    score: Score,
}

#[derive(Serialize)]
struct Message<'a> {
    id: Text<&'a [u8]>,
    fields: Vec<Field<'a>>,
}

pub struct ValueOf<'a>(pub &'a Entry);

impl Serialize for ValueOf<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match Value::of(self.0) {
            Value::String(bytes) => Text(&bytes).serialize(out),
            Value::List(list) => {
                out.collect_seq(list.iter().map(|item| Text(item.with_bytes(<[u8]>::to_vec))))
            }
            Value::Set(set) => out.collect_seq(set.iter().map(Text)),
            Value::SortedSet(set) => out.collect_seq(
                set.iter().map(|it| Member { member: Text(it.member), score: Score(it.score) }),
            ),
            Value::Hash(hash) => out.collect_seq(hash.iter().map(|it| Field {
                field: Text(it.name),
                value: Text(it.value),
                expires_at_ms: it.deadline,
            })),
            Value::Stream(stream) => {
                let mut messages = out.serialize_seq(None)?;
                for message in stream.messages.blocks().flatten() {
                    let fields = message.fields.map(|[field, value]| Field {
                        field: Text(field),
                        value: Text(value),
                        expires_at_ms: None,
                    });
                    let (id, fields) = (message.id.text(), fields.collect());
                    messages.serialize_element(&Message { id: Text(id.as_ref()), fields })?;
                }
                messages.end()
            }
            Value::Module(module) => match module.command(self.0.key()).as_deref() {
                Some([name, .., document]) if name == b"JSON.SET" => Text(document).serialize(out),
                _ => encoded(out, "dump", &rdb::payload::dump(self.0, &Config::default())),
            },
        }
    }
}

/// Only collections have one.
pub fn element_count(entry: &Entry) -> Option<usize> {
    match Value::of(entry) {
        Value::String(_) | Value::Module(_) => None,
        Value::List(list) => Some(list.len()),
        Value::Set(set) => Some(set.len()),
        Value::SortedSet(set) => Some(set.len()),
        Value::Hash(hash) => Some(hash.len()),
        Value::Stream(stream) => Some(stream.messages.len()),
    }
}
