//! One BSON value of any type.

use smallvec::SmallVec;

use super::document::declared_length;
use super::{Doc, Document, tag};
use crate::Decimal;
use crate::number::Number;

/// A value that borrows its text and contents. Writing it gives back the bytes it was read from.
#[derive(Clone, Copy, Default)]
pub enum Value<'a> {
    /// What an absent field evaluates to. It is never stored.
    #[default]
    Missing,
    MinKey,
    Undefined,
    Null,
    Int(i32),
    Long(i64),
    Double(f64),
    Decimal(Decimal),
    String(&'a str),
    Symbol(&'a str),
    Document(Doc<'a>),
    Array(Doc<'a>),
    /// The subtype and the bytes.
    Binary(u8, &'a [u8]),
    ObjectId([u8; 12]),
    Bool(bool),
    /// Milliseconds since 1970.
    Date(i64),
    /// Seconds in the high half, a counter in the low.
    Timestamp(u64),
    /// The pattern and its options.
    Regex(&'a str, &'a str),
    /// The whole payload of this obsolete type.
    DbPointer(&'a [u8]),
    Code(&'a str),
    CodeWithScope(&'a str, Doc<'a>),
    MaxKey,
}

impl<'a> Value<'a> {
    #[inline]
    pub(crate) fn decode(tag: u8, payload: &'a [u8]) -> Value<'a> {
        Value::try_decode(tag, payload).unwrap_or_default()
    }

    #[inline(always)]
    fn try_decode(tag: u8, payload: &'a [u8]) -> Option<Value<'a>> {
        let text = |bytes: &'a [u8]| str::from_utf8(bytes.split_last()?.1.get(4..)?).ok();
        Some(match tag {
            tag::DOUBLE => Value::Double(f64::from_le_bytes(*payload.first_chunk()?)),
            tag::STRING => Value::String(text(payload)?),
            tag::DOCUMENT => Value::Document(Doc::trusted(payload)),
            tag::ARRAY => Value::Array(Doc::trusted(payload)),
            tag::BINARY => Value::Binary(*payload.get(4)?, payload.get(5..)?),
            tag::UNDEFINED => Value::Undefined,
            tag::OBJECT_ID => Value::ObjectId(*payload.first_chunk()?),
            tag::BOOL => Value::Bool(*payload.first()? != 0),
            tag::DATE => Value::Date(i64::from_le_bytes(*payload.first_chunk()?)),
            tag::NULL => Value::Null,
            tag::REGEX => {
                let both = str::from_utf8(payload.split_last()?.1).ok()?;
                let (pattern, options) = both.split_once('\0')?;
                Value::Regex(pattern, options)
            }
            tag::DB_POINTER => Value::DbPointer(payload),
            tag::CODE => Value::Code(text(payload)?),
            tag::SYMBOL => Value::Symbol(text(payload)?),
            tag::CODE_WITH_SCOPE => {
                let rest = payload.get(4..)?;
                let (code, scope) = rest.split_at_checked(declared_length(rest)? + 4)?;
                Value::CodeWithScope(text(code)?, Doc::trusted(scope))
            }
            tag::INT => Value::Int(i32::from_le_bytes(*payload.first_chunk()?)),
            tag::TIMESTAMP => Value::Timestamp(u64::from_le_bytes(*payload.first_chunk()?)),
            tag::LONG => Value::Long(i64::from_le_bytes(*payload.first_chunk()?)),
            tag::DECIMAL => Value::Decimal(Decimal::from_bytes(*payload.first_chunk()?)),
            tag::MAX_KEY => Value::MaxKey,
            tag::MIN_KEY => Value::MinKey,
            _ => return None,
        })
    }

    /// Gives the payload to `write`, in pieces.
    #[inline]
    pub(crate) fn encode(self, write: &mut impl FnMut(&[u8])) {
        let length = |bytes: usize| (bytes as u32).to_le_bytes();
        match self {
            Value::Missing | Value::MinKey | Value::Undefined | Value::Null | Value::MaxKey => {}
            Value::Int(number) => write(&number.to_le_bytes()),
            Value::Long(number) | Value::Date(number) => write(&number.to_le_bytes()),
            Value::Double(number) => write(&number.to_le_bytes()),
            Value::Decimal(number) => write(&number.to_bytes()),
            Value::Timestamp(time) => write(&time.to_le_bytes()),
            Value::String(text) | Value::Symbol(text) | Value::Code(text) => {
                write(&length(text.len() + 1));
                write(text.as_bytes());
                write(&[0]);
            }
            Value::Document(doc) | Value::Array(doc) => write(doc.bytes()),
            Value::Binary(subtype, bytes) => {
                write(&length(bytes.len()));
                write(&[subtype]);
                write(bytes);
            }
            Value::ObjectId(id) => write(&id),
            Value::Bool(flag) => write(&[flag.into()]),
            Value::Regex(pattern, options) => {
                [pattern.as_bytes(), &[0], options.as_bytes(), &[0]].into_iter().for_each(write);
            }
            Value::DbPointer(payload) => write(payload),
            Value::CodeWithScope(code, scope) => {
                write(&length(9 + code.len() + scope.bytes().len()));
                write(&length(code.len() + 1));
                [code.as_bytes(), &[0], scope.bytes()].into_iter().for_each(write);
            }
        }
    }

    /// The bytes that its payload takes.
    pub fn size(self) -> usize {
        let mut size = 0;
        self.encode(&mut |piece| size += piece.len());
        size
    }

    #[inline]
    pub fn tag(self) -> u8 {
        match self {
            Value::Missing => tag::MISSING,
            Value::MinKey => tag::MIN_KEY,
            Value::Undefined => tag::UNDEFINED,
            Value::Null => tag::NULL,
            Value::Int(_) => tag::INT,
            Value::Long(_) => tag::LONG,
            Value::Double(_) => tag::DOUBLE,
            Value::Decimal(_) => tag::DECIMAL,
            Value::String(_) => tag::STRING,
            Value::Symbol(_) => tag::SYMBOL,
            Value::Document(_) => tag::DOCUMENT,
            Value::Array(_) => tag::ARRAY,
            Value::Binary(..) => tag::BINARY,
            Value::ObjectId(_) => tag::OBJECT_ID,
            Value::Bool(_) => tag::BOOL,
            Value::Date(_) => tag::DATE,
            Value::Timestamp(_) => tag::TIMESTAMP,
            Value::Regex(..) => tag::REGEX,
            Value::DbPointer(_) => tag::DB_POINTER,
            Value::Code(_) => tag::CODE,
            Value::CodeWithScope(..) => tag::CODE_WITH_SCOPE,
            Value::MaxKey => tag::MAX_KEY,
        }
    }

    /// The name that `$type` uses.
    pub fn type_name(self) -> &'static str {
        tag::name(self.tag())
    }

    #[inline]
    pub fn is_missing(self) -> bool {
        matches!(self, Value::Missing)
    }

    #[inline]
    pub fn is_nullish(self) -> bool {
        matches!(self, Value::Missing | Value::Undefined | Value::Null)
    }

    #[inline]
    pub fn is_number(self) -> bool {
        self.as_number().is_some()
    }

    #[inline]
    pub fn is_nan(self) -> bool {
        self.as_number().is_some_and(Number::is_nan)
    }

    #[inline]
    pub fn truthy(self) -> bool {
        match (self, self.as_number()) {
            (Value::Bool(flag), _) => flag,
            (_, Some(number)) => !number.is_zero(),
            _ => !self.is_nullish(),
        }
    }

    #[inline]
    pub fn or(self, fallback: Value<'a>) -> Value<'a> {
        if self.is_missing() { fallback } else { self }
    }

    pub fn present(self) -> Option<Value<'a>> {
        (!self.is_missing()).then_some(self)
    }

    pub fn as_str(self) -> Option<&'a str> {
        if let Value::String(text) = self { Some(text) } else { None }
    }

    pub fn as_document(self) -> Option<Doc<'a>> {
        if let Value::Document(doc) = self { Some(doc) } else { None }
    }

    pub fn as_array(self) -> Option<Doc<'a>> {
        if let Value::Array(array) = self { Some(array) } else { None }
    }

    /// The contents of a document or of an array.
    pub fn as_container(self) -> Option<Doc<'a>> {
        self.as_document().or(self.as_array())
    }

    pub fn as_bool(self) -> Option<bool> {
        if let Value::Bool(flag) = self { Some(flag) } else { None }
    }

    #[inline]
    pub(crate) fn as_number(self) -> Option<Number> {
        match self {
            Value::Int(number) => Some(Number::Int(number)),
            Value::Long(number) => Some(Number::Long(number)),
            Value::Double(number) => Some(Number::Double(number)),
            Value::Decimal(number) => Some(Number::Decimal(number)),
            _ => None,
        }
    }

    pub fn as_f64(self) -> Option<f64> {
        self.as_number().map(Number::to_f64)
    }

    /// A number of any type that is whole and fits.
    pub fn exact_i64(self) -> Option<i64> {
        self.as_number()?.exact_i64()
    }

    pub fn exact_i32(self) -> Option<i32> {
        self.exact_i64()?.try_into().ok()
    }

    /// A number of any type, rounded toward zero and clamped. NaN gives zero.
    pub fn truncated_i64(self) -> Option<i64> {
        let number = self.as_number()?;
        Some(number.truncate().unwrap_or_else(|| number.to_f64() as i64))
    }

    /// An int if it fits one, as counts are reported.
    pub fn integer(number: i64) -> Value<'static> {
        i32::try_from(number).map_or(Value::Long(number), Value::Int)
    }

    pub fn to_owned(self) -> OwnedValue {
        let mut owned = OwnedValue::default();
        owned.set(self);
        owned
    }
}

/// A value that outlives its document. Numbers and short strings need no allocation.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct OwnedValue {
    tag: u8,
    payload: SmallVec<[u8; 24]>,
}

impl OwnedValue {
    #[inline]
    pub fn get(&self) -> Value<'_> {
        Value::decode(self.tag, &self.payload)
    }

    pub fn set(&mut self, value: Value) {
        self.tag = value.tag();
        self.payload.clear();
        value.encode(&mut |piece| self.payload.extend_from_slice(piece));
    }

    pub fn array(array: Document) -> OwnedValue {
        OwnedValue { tag: tag::ARRAY, payload: array.into_bytes().into() }
    }

    pub(crate) fn memory(&self) -> usize {
        size_of::<OwnedValue>() + self.payload.len()
    }
}

macro_rules! conversions {
    ($($source:ty => $convert:expr,)+) => {$(
        impl<'a> From<$source> for Value<'a> {
            #[inline]
            fn from(source: $source) -> Value<'a> {
                $convert(source)
            }
        }
    )+};
}

conversions! {
    bool => Value::Bool,
    i32 => Value::Int,
    i64 => Value::Long,
    f64 => Value::Double,
    Decimal => Value::Decimal,
    &'a str => Value::String,
    &'a String => Value::String,
    Doc<'a> => Value::Document,
    &'a Document => |document: &'a Document| Value::Document(document.as_doc()),
    &'a OwnedValue => OwnedValue::get,
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(source: Option<T>) -> Value<'a> {
        source.map_or(Value::Missing, Into::into)
    }
}
