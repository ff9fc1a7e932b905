//! Bytes that sort as their values do, for indexes, sorts, groups and joins.
//!
//! A key is the value's rank and then a body. No key is a prefix of another, so keys can be
//! joined into compound ones. Equal values of different types, such as 1 and 1.0, share a key,
//! so a key cannot be decoded. Indexes store these bytes: a change here is a change of format.

use std::cmp::Ordering;

use crate::number::Number;
use crate::order::rank;
use crate::{Collation, Doc, Value};

const END: u8 = 0;
const ESCAPE: u8 = 1;
const SIGN: u64 = 1 << 63;
/// A decimal exponent and 34 digits.
const EXACT_BYTES: usize = 17;

/// Appends the key of `value`. A missing value has the key of null.
pub fn encode(value: Value, collation: Option<&Collation>, out: &mut Vec<u8>) {
    out.push(value.or(Value::Null).rank());
    encode_body(value, collation, out);
}

pub fn of(value: Value, collation: Option<&Collation>) -> Vec<u8> {
    let mut key = Vec::new();
    encode(value, collation, &mut key);
    key
}

/// Reverses the order of a key.
pub fn invert(key: &mut [u8]) {
    key.iter_mut().for_each(|byte| *byte = !*byte);
}

/// The half-open range of keys that a comparison with `value` can match.
pub fn bracket(value: Value) -> (Vec<u8>, Vec<u8>) {
    match value.or(Value::Null).rank() {
        rank::MIN_KEY | rank::MAX_KEY => (vec![rank::MIN_KEY], vec![rank::MAX_KEY + 1]),
        rank::NUMBER => {
            let least = of(Value::Double(f64::NEG_INFINITY), None);
            if value.is_nan() {
                (vec![rank::NUMBER], least)
            } else {
                (least, vec![rank::NUMBER + 1])
            }
        }
        rank => (vec![rank], vec![rank + 1]),
    }
}

/// How the key of every string that starts with `prefix` starts, without a collation.
pub fn string_prefix(prefix: &str) -> Vec<u8> {
    let mut key = of(Value::String(prefix), None);
    key.pop();
    key
}

/// The length of the key at the start of `bytes`.
pub fn length(bytes: &[u8], inverted: bool) -> usize {
    let mut reader = Reader { bytes, at: 0, mask: if inverted { 0xff } else { 0 } };
    let rank = reader.byte();
    reader.skip_body(rank);
    reader.at.min(bytes.len())
}

fn encode_body(value: Value, collation: Option<&Collation>, out: &mut Vec<u8>) {
    match value {
        Value::Missing | Value::MinKey | Value::Undefined | Value::Null | Value::MaxKey => {}
        Value::Int(number) => encode_double(number.into(), false, out),
        Value::Double(number) => encode_double(number, false, out),
        Value::Long(number) => encode_precise(Number::Long(number), out),
        Value::Decimal(number) => encode_precise(Number::Decimal(number), out),
        Value::String(text) | Value::Symbol(text) => match collation {
            Some(collation) => encode_text(&collation.sort_key(text), out),
            None => encode_text(text.as_bytes(), out),
        },
        Value::Document(doc) => encode_fields(doc, collation, out),
        Value::Array(array) => {
            array.values().for_each(|value| encode(value, collation, out));
            out.push(END);
        }
        Value::Binary(subtype, bytes) => encode_sized(subtype, bytes, out),
        Value::DbPointer(bytes) => encode_sized(0, bytes, out),
        Value::ObjectId(id) => out.extend_from_slice(&id),
        Value::Bool(flag) => out.push(flag.into()),
        Value::Date(millis) => out.extend_from_slice(&(millis as u64 ^ SIGN).to_be_bytes()),
        Value::Timestamp(time) => out.extend_from_slice(&time.to_be_bytes()),
        Value::Regex(pattern, options) => {
            encode_text(pattern.as_bytes(), out);
            encode_text(options.as_bytes(), out);
        }
        Value::Code(code) => encode_text(code.as_bytes(), out),
        Value::CodeWithScope(code, scope) => {
            encode_text(code.as_bytes(), out);
            encode_fields(scope, None, out);
        }
    }
}

fn encode_fields(doc: Doc, collation: Option<&Collation>, out: &mut Vec<u8>) {
    for element in doc.elements() {
        let value = element.value();
        out.push(value.rank());
        encode_text(element.name_bytes(), out);
        encode_body(value, collation, out);
    }
    out.push(END);
}

fn encode_text(text: &[u8], out: &mut Vec<u8>) {
    let mut rest = text;
    while let Some(at) = rest.iter().position(|&byte| byte <= ESCAPE) {
        out.extend_from_slice(&rest[..at]);
        out.extend_from_slice(&[ESCAPE, rest[at] + 1]);
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
    out.push(END);
}

fn encode_sized(subtype: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
    out.push(subtype);
    out.extend_from_slice(bytes);
}

/// A number is the greatest double not above it, and a flag that says whether more follows.
fn encode_double(number: f64, has_more: bool, out: &mut Vec<u8>) {
    // Adding zero turns -0.0 into 0.0.
    let bits = (number + 0.0).to_bits();
    let ordered = match () {
        () if number.is_nan() => 0,
        () if bits & SIGN == 0 => bits | SIGN,
        () => !bits,
    };
    out.extend_from_slice(&ordered.to_be_bytes());
    out.push(has_more.into());
}

/// A number between two doubles is followed by its exact digits.
fn encode_precise(number: Number, out: &mut Vec<u8>) {
    let nearest = number.to_f64();
    match number.compare(Number::Double(nearest)) {
        Ordering::Equal => return encode_double(nearest, false, out),
        Ordering::Greater => encode_double(nearest, true, out),
        Ordering::Less => encode_double(nearest.next_down(), true, out),
    }
    let exact = number.to_decimal();
    let (exponent, digits) = exact.normalized();
    let start = out.len();
    out.extend_from_slice(&exponent.to_be_bytes());
    out.extend_from_slice(&digits.to_be_bytes()[1..]);
    if exact.is_negative() {
        invert(&mut out[start..]);
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
    mask: u8,
}

impl Reader<'_> {
    fn byte(&mut self) -> u8 {
        self.at += 1;
        self.bytes.get(self.at - 1).map_or(END, |byte| byte ^ self.mask)
    }

    fn skip_text(&mut self) {
        while self.byte() != END {}
    }

    fn skip_body(&mut self, rank: u8) {
        match rank {
            rank::NUMBER => {
                self.at += 8;
                let has_more = self.byte() != 0;
                self.at += if has_more { EXACT_BYTES } else { 0 };
            }
            rank::STRING | rank::CODE => self.skip_text(),
            rank::DOCUMENT | rank::ARRAY => {
                while let inner @ 1.. = self.byte() {
                    if rank == rank::DOCUMENT {
                        self.skip_text();
                    }
                    self.skip_body(inner);
                }
            }
            rank::BINARY | rank::DB_POINTER => {
                let length = u32::from_be_bytes(std::array::from_fn(|_| self.byte()));
                self.at += 1 + length as usize;
            }
            rank::OBJECT_ID => self.at += 12,
            rank::BOOL => self.at += 1,
            rank::DATE | rank::TIMESTAMP => self.at += 8,
            rank::REGEX | rank::CODE_WITH_SCOPE => {
                self.skip_text();
                self.skip_body(if rank == rank::REGEX { rank::STRING } else { rank::DOCUMENT });
            }
            _ => {}
        }
    }
}
