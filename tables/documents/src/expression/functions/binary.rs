//! Conversions to and from binary data.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use super::convert::failure;
use crate::expression::Scope;
use crate::{Result, Value, code, fail, tag};

const UUID_SUBTYPE: u8 = 4;
const FIRST_USER_SUBTYPE: u8 = 128;

pub(super) struct BinaryOptions {
    subtype: u8,
    format: Option<Format>,
    is_big_endian: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Auto,
    Base64,
    Base64Url,
    Hex,
    Utf8,
    Uuid,
}

impl BinaryOptions {
    pub const AUTO: BinaryOptions =
        BinaryOptions { subtype: 0, format: Some(Format::Auto), is_big_endian: false };
    pub const UUID: BinaryOptions =
        BinaryOptions { subtype: UUID_SUBTYPE, format: Some(Format::Uuid), is_big_endian: false };

    pub fn parse(subtype: u8, format: Value, order: Value) -> Result<BinaryOptions> {
        let format = match format {
            _ if format.is_nullish() => None,
            Value::String("auto") => Some(Format::Auto),
            Value::String("base64") => Some(Format::Base64),
            Value::String("base64url") => Some(Format::Base64Url),
            Value::String("hex") => Some(Format::Hex),
            Value::String("utf8") => Some(Format::Utf8),
            Value::String("uuid") => Some(Format::Uuid),
            Value::String(other) => {
                fail!(4341125, "Invalid 'format' argument for $convert: {other}")
            }
            _ => fail!(4341114, "$convert requires that 'format' be a string, found: {format}"),
        };
        let is_big_endian = match order {
            Value::String("big") => true,
            Value::String("little") | Value::Missing | Value::Null => false,
            Value::String(other) => {
                fail!(9130002, "Invalid 'byteOrder' argument for $convert: {other}")
            }
            _ => fail!(9130001, "$convert requires that 'byteOrder' be a string, found: {order}"),
        };
        Ok(BinaryOptions { subtype, format, is_big_endian })
    }

    fn format(&self) -> Result<Format> {
        match self.format {
            Some(format) => Ok(format),
            None => fail!(
                4341115,
                "Format must be specified when converting between strings and BinData"
            ),
        }
    }

    /// Between the chosen byte order and little-endian, in either direction.
    fn reorder(&self, bytes: &[u8]) -> Vec<u8> {
        if self.is_big_endian { bytes.iter().rev().copied().collect() } else { bytes.to_vec() }
    }
}

pub(super) fn parse_subtype(subtype: Value) -> Result<u8> {
    match subtype.or(Value::Int(0)).exact_i64() {
        Some(subtype @ (0..=9 | 128..=255)) => Ok(subtype as u8),
        Some(_) => fail!(4341107, "In $convert, {subtype} does not correspond to a BinData type"),
        None if subtype.is_number() => fail!(4341106, "In $convert, 'subtype' is not an integer"),
        None => fail!(4341108, "For BinData, $convert's 'subtype' argument must be a number"),
    }
}

pub(super) fn cast<'a>(
    scope: &Scope<'a>,
    input: Value<'a>,
    target: u8,
    options: &BinaryOptions,
) -> Result<Value<'a>> {
    let failed = || failure(input, target);
    let bytes = match (input, target) {
        (Value::Binary(subtype, bytes), tag::BINARY) => {
            let may_change = subtype.min(options.subtype) >= FIRST_USER_SUBTYPE;
            (subtype == options.subtype || may_change).then(|| bytes.to_vec())
        }
        (Value::Binary(subtype, bytes), tag::STRING) => {
            let text = encode(bytes, subtype, options.format()?);
            return scope.string(
                &text.filter(|text| text.len() < crate::MAX_DOCUMENT_BYTES).ok_or_else(failed)?,
            );
        }
        (Value::Binary(_, bytes), _) => {
            return to_number(&options.reorder(bytes), target).ok_or_else(failed);
        }
        (Value::String(text), _) => {
            let format = options.format()?;
            if (format == Format::Uuid) != (options.subtype == UUID_SUBTYPE) {
                fail!(
                    code::CONVERSION_FAILURE,
                    "The format 'uuid' and the UUID subtype go only with each other"
                );
            }
            decode(text, format)
        }
        (Value::Int(number), _) => Some(options.reorder(&number.to_le_bytes())),
        (Value::Long(number), _) => Some(options.reorder(&number.to_le_bytes())),
        (Value::Double(number), _) => Some(options.reorder(&number.to_le_bytes())),
        _ => None,
    };
    let bytes = bytes.ok_or_else(failed)?;
    // The old subtype repeats its length, and no reader accepts it otherwise.
    let is_old = options.subtype == 2 && !matches!(input, Value::Binary(..));
    let prefix = if is_old { &(bytes.len() as u32).to_le_bytes()[..] } else { &[] };
    Ok(Value::Binary(options.subtype, scope.bytes(&[prefix, &bytes].concat())?))
}

fn to_number(bytes: &[u8], target: u8) -> Option<Value<'static>> {
    let integer = match *bytes {
        [a] => a.cast_signed().into(),
        [a, b] => i16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
        _ => i64::from_le_bytes(bytes.try_into().ok()?),
    };
    match (target, bytes.len()) {
        (tag::INT, ..=4) => Some(Value::Int(integer as i32)),
        (tag::LONG, _) => Some(Value::Long(integer)),
        (tag::DOUBLE, 4) => Some(Value::Double(f32::from_bits(integer as u32).into())),
        (tag::DOUBLE, 8) => Some(Value::Double(f64::from_bits(integer as u64))),
        _ => None,
    }
}

fn encode(bytes: &[u8], subtype: u8, format: Format) -> Option<String> {
    let is_uuid = subtype == UUID_SUBTYPE && bytes.len() == 16;
    Some(match format {
        Format::Auto | Format::Uuid if is_uuid => {
            [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
        }
        Format::Uuid => return None,
        Format::Auto | Format::Base64 => STANDARD.encode(bytes),
        Format::Base64Url => URL_SAFE_NO_PAD.encode(bytes),
        Format::Hex => hex::encode_upper(bytes),
        Format::Utf8 => str::from_utf8(bytes).ok()?.into(),
    })
}

fn decode(text: &str, format: Format) -> Option<Vec<u8>> {
    match format {
        Format::Auto => None,
        Format::Base64 => STANDARD.decode(text).ok(),
        Format::Base64Url => URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok(),
        Format::Hex => hex::decode(text).ok(),
        Format::Utf8 => Some(text.into()),
        Format::Uuid if text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) => {
            hex::decode(text.replace('-', "")).ok()
        }
        Format::Uuid => None,
    }
}
