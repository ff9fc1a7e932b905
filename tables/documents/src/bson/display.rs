//! Values as error messages show them.

use std::fmt::{self, Debug, Display, Formatter};

use super::{Doc, Document, OwnedValue, Value};

/// Messages show only the start of long strings and large documents.
const SHOWN_CHARACTERS: usize = 150;
const SHOWN_ELEMENTS: usize = 100;

impl Display for Value<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Value::Missing => f.write_str("MISSING"),
            Value::MinKey => f.write_str("MinKey"),
            Value::MaxKey => f.write_str("MaxKey"),
            Value::Undefined => f.write_str("undefined"),
            Value::Null => f.write_str("null"),
            Value::Int(number) => write!(f, "{number}"),
            Value::Long(number) => write!(f, "{number}"),
            Value::Double(number) => write!(f, "{number:?}"),
            Value::Decimal(number) => write!(f, "{number}"),
            Value::String(text) | Value::Symbol(text) | Value::Code(text) => {
                let shown = &text[..text.floor_char_boundary(SHOWN_CHARACTERS)];
                write!(f, "\"{shown}{}\"", if shown.len() < text.len() { "..." } else { "" })
            }
            Value::Document(doc) => write_container(f, doc, true),
            Value::Array(array) => write_container(f, array, false),
            Value::Binary(subtype, bytes) => {
                let shown = &bytes[..bytes.len().min(SHOWN_CHARACTERS / 2)];
                write!(f, "BinData({subtype}, {})", hex::encode_upper(shown))
            }
            Value::ObjectId(id) => write!(f, "ObjectId('{}')", hex::encode(id)),
            Value::Bool(flag) => write!(f, "{flag}"),
            Value::Date(millis) => write!(f, "new Date({millis})"),
            Value::Timestamp(time) => write!(f, "Timestamp({}, {})", time >> 32, time as u32),
            Value::Regex(pattern, options) => write!(f, "/{pattern}/{options}"),
            Value::DbPointer(_) => f.write_str("DBRef(...)"),
            Value::CodeWithScope(code, scope) => write!(f, "CodeWScope( {code}, {scope})"),
        }
    }
}

fn write_container(f: &mut Formatter, doc: Doc, has_names: bool) -> fmt::Result {
    let (open, close) = if has_names { ('{', '}') } else { ('[', ']') };
    write!(f, "{open}")?;
    for (index, (name, value)) in doc.iter().enumerate() {
        f.write_str(if index == 0 { " " } else { ", " })?;
        if index == SHOWN_ELEMENTS {
            f.write_str("...")?;
            break;
        }
        if has_names {
            write!(f, "{name}: ")?;
        }
        write!(f, "{value}")?;
    }
    write!(f, "{}{close}", if doc.is_empty() { "" } else { " " })
}

macro_rules! show_as_value {
    ($($format:ident for $type:ty => $value:expr,)+) => {$(
        impl $format for $type {
            fn fmt(&self, f: &mut Formatter) -> fmt::Result {
                Display::fmt(&$value(self), f)
            }
        }
    )+};
}

show_as_value! {
    Debug for Value<'_> => Clone::clone,
    Display for Doc<'_> => |doc: &Self| Value::Document(*doc),
    Debug for Doc<'_> => |doc: &Self| Value::Document(*doc),
    Display for Document => Value::from,
    Debug for Document => Value::from,
    Display for OwnedValue => Value::from,
    Debug for OwnedValue => Value::from,
}
