//! MongoDB's total order over values of every type.

use std::cmp::Ordering;

use crate::{Collation, Doc, Value};

pub(crate) mod rank {
    pub const MIN_KEY: u8 = 1;
    pub const UNDEFINED: u8 = 2;
    pub const NULL: u8 = 3;
    pub const NUMBER: u8 = 4;
    pub const STRING: u8 = 5;
    pub const DOCUMENT: u8 = 6;
    pub const ARRAY: u8 = 7;
    pub const BINARY: u8 = 8;
    pub const OBJECT_ID: u8 = 9;
    pub const BOOL: u8 = 10;
    pub const DATE: u8 = 11;
    pub const TIMESTAMP: u8 = 12;
    pub const REGEX: u8 = 13;
    pub const DB_POINTER: u8 = 14;
    pub const CODE: u8 = 15;
    pub const CODE_WITH_SCOPE: u8 = 16;
    pub const MAX_KEY: u8 = 17;
}

impl Value<'_> {
    /// Values of different ranks compare by rank alone.
    #[inline]
    pub fn rank(self) -> u8 {
        match self {
            Value::MinKey => rank::MIN_KEY,
            Value::Missing | Value::Undefined => rank::UNDEFINED,
            Value::Null => rank::NULL,
            Value::Int(_) | Value::Long(_) | Value::Double(_) | Value::Decimal(_) => rank::NUMBER,
            Value::String(_) | Value::Symbol(_) => rank::STRING,
            Value::Document(_) => rank::DOCUMENT,
            Value::Array(_) => rank::ARRAY,
            Value::Binary(..) => rank::BINARY,
            Value::ObjectId(_) => rank::OBJECT_ID,
            Value::Bool(_) => rank::BOOL,
            Value::Date(_) => rank::DATE,
            Value::Timestamp(_) => rank::TIMESTAMP,
            Value::Regex(..) => rank::REGEX,
            Value::DbPointer(_) => rank::DB_POINTER,
            Value::Code(_) => rank::CODE,
            Value::CodeWithScope(..) => rank::CODE_WITH_SCOPE,
            Value::MaxKey => rank::MAX_KEY,
        }
    }
}

pub fn compare(a: Value, b: Value, collation: Option<&Collation>) -> Ordering {
    use Value as V;
    match (a, b) {
        (V::Int(a), V::Int(b)) => a.cmp(&b),
        (V::Long(a), V::Long(b)) | (V::Date(a), V::Date(b)) => a.cmp(&b),
        (V::String(a) | V::Symbol(a), V::String(b) | V::Symbol(b)) => match collation {
            Some(collation) => collation.compare(a, b),
            None => a.cmp(b),
        },
        (V::Document(a), V::Document(b)) => compare_elements(a, b, true, collation),
        (V::Array(a), V::Array(b)) => compare_elements(a, b, false, collation),
        (V::Binary(a_type, a), V::Binary(b_type, b)) => {
            (a.len(), a_type, a).cmp(&(b.len(), b_type, b))
        }
        (V::ObjectId(a), V::ObjectId(b)) => a.cmp(&b),
        (V::Bool(a), V::Bool(b)) => a.cmp(&b),
        (V::Timestamp(a), V::Timestamp(b)) => a.cmp(&b),
        (V::Regex(a, a_options), V::Regex(b, b_options)) => (a, a_options).cmp(&(b, b_options)),
        (V::DbPointer(a), V::DbPointer(b)) => (a.len(), a).cmp(&(b.len(), b)),
        (V::Code(a), V::Code(b)) => a.cmp(b),
        (V::CodeWithScope(a, a_scope), V::CodeWithScope(b, b_scope)) => {
            a.cmp(b).then_with(|| compare_elements(a_scope, b_scope, true, None))
        }
        _ => match (a.as_number(), b.as_number()) {
            (Some(a), Some(b)) => a.compare(b),
            _ => a.rank().cmp(&b.rank()),
        },
    }
}

pub(crate) fn equal(a: Value, b: Value, collation: Option<&Collation>) -> bool {
    compare(a, b, collation).is_eq()
}

/// Element by element: the type's rank, then the name, then the value.
fn compare_elements(a: Doc, b: Doc, by_name: bool, collation: Option<&Collation>) -> Ordering {
    let (mut left, mut right) = (a.elements(), b.elements());
    loop {
        let (a, b) = match (left.next(), right.next()) {
            (Some(a), Some(b)) => (a, b),
            (a, b) => return a.is_some().cmp(&b.is_some()),
        };
        let names = if by_name { a.name_bytes().cmp(b.name_bytes()) } else { Ordering::Equal };
        let (a, b) = (a.value(), b.value());
        let order = a.rank().cmp(&b.rank()).then(names).then_with(|| compare(a, b, collation));
        if order.is_ne() {
            return order;
        }
    }
}
