//! One column's value in a row image.

use std::fmt::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::Encoding;
use mysql_common::binlog::decimal::decimal_bin_size;
use mysql_common::binlog::jsonb::{self, JsonContainer, JsonDom, JsonNumber, JsonScalar};
use mysql_common::io::ParseBuf;

use super::sql_type::SqlType;
use crate::change::Cell;
use crate::text;
use crate::wire::Reader;

/// How a table map says that a column is stored.
#[derive(Clone, Copy)]
pub enum Storage {
    Integer(usize),
    Float,
    Double,
    Decimal {
        precision: usize,
        scale: usize,
    },
    Bit(usize),
    Year,
    Date,
    /// Each with the bytes of its fraction.
    Time(usize),
    Datetime(usize),
    Timestamp(usize),
    Enum(usize),
    Set(usize),
    /// Each with the bytes of its length.
    String(usize),
    Json(usize),
}

impl Storage {
    pub fn read(code: u8, metadata: &mut Reader) -> Result<Storage> {
        let mut byte = || metadata.u8().map(usize::from);
        let string = |max_len: usize| Storage::String(if max_len > 255 { 2 } else { 1 });
        Ok(match code {
            1 => Storage::Integer(1),
            2 => Storage::Integer(2),
            9 => Storage::Integer(3),
            3 => Storage::Integer(4),
            8 => Storage::Integer(8),
            4 => byte().map(|_| Storage::Float)?,
            5 => byte().map(|_| Storage::Double)?,
            10 | 14 => Storage::Date,
            13 => Storage::Year,
            15 | 253 => string(byte()? | byte()? << 8),
            16 => Storage::Bit(byte()?.div_ceil(8) + byte()?),
            17 => Storage::Timestamp(byte()?.min(6).div_ceil(2)),
            18 => Storage::Datetime(byte()?.min(6).div_ceil(2)),
            19 => Storage::Time(byte()?.min(6).div_ceil(2)),
            245 => Storage::Json(byte()?),
            246 => {
                let (precision, scale) = (byte()?, byte()?);
                ensure!(
                    scale <= precision && (1..=65).contains(&precision),
                    "a DECIMAL is not valid"
                );
                Storage::Decimal { precision, scale }
            }
            242 | 252 | 255 => Storage::String(byte()?),
            254 => match (byte()?, byte()?) {
                (247, len) => Storage::Enum(len),
                (248, len) => Storage::Set(len),
                // CHAR hides the top bits of its length, inverted, in its type.
                (kind, len) => string(len | (!kind & 0x30) << 4),
            },
            _ => bail!("column type {code} is not supported"),
        })
    }

    pub fn holds(self, declared: &SqlType) -> bool {
        use {SqlType as T, Storage as S};
        match (self, declared) {
            (S::Integer(len), T::Integer { bytes, .. }) => len == *bytes,
            (S::Float, T::Float)
            | (S::Double, T::Double)
            | (S::Decimal { .. }, T::Decimal)
            | (S::Bit(_), T::Bit)
            | (S::Year, T::Year)
            | (S::Date, T::Date)
            | (S::Time(_), T::Time)
            | (S::Datetime(_), T::Datetime)
            | (S::Timestamp(_), T::Timestamp)
            | (S::Enum(_), T::Enum(_))
            | (S::Set(_), T::Set(_))
            | (S::Json(_), T::Json)
            | (S::String(_), T::Text | T::Binary { .. } | T::Uuid | T::Inet4 | T::Inet6) => true,
            _ => false,
        }
    }

    /// The bytes of the next value.
    pub fn take<'a>(self, image: &mut Reader<'a>) -> Result<&'a [u8]> {
        let len = match self {
            Storage::Integer(len) | Storage::Bit(len) | Storage::Enum(len) | Storage::Set(len) => {
                len
            }
            Storage::Float => 4,
            Storage::Double => 8,
            Storage::Decimal { precision, scale } => decimal_bin_size(precision, scale),
            Storage::Year => 1,
            Storage::Date => 3,
            Storage::Time(fraction) => 3 + fraction,
            Storage::Datetime(fraction) => 5 + fraction,
            Storage::Timestamp(fraction) => 4 + fraction,
            Storage::String(prefix) | Storage::Json(prefix) => image.little(prefix)?.try_into()?,
        };
        image.take(len)
    }
}

pub struct Meaning {
    pub declared: SqlType,
    /// Text in a character set that is not known here is unknown, unless it is ASCII.
    encoding: Option<&'static Encoding>,
}

impl Meaning {
    pub fn new(declared: &str, charset: &str) -> Meaning {
        let label = match charset {
            "utf8mb4" | "utf8mb3" => "utf-8",
            "ucs2" | "utf16" => "utf-16be",
            "utf16le" => "utf-16le",
            "cp932" => "sjis",
            "ujis" | "eucjpms" => "euc-jp",
            "euckr" => "euc-kr",
            "koi8r" => "koi8-r",
            "koi8u" => "koi8-u",
            "latin7" => "iso-8859-13",
            "tis620" => "tis-620",
            same => same,
        };
        Meaning {
            declared: SqlType::parse(declared),
            encoding: Encoding::for_label(label.as_bytes()),
        }
    }

    pub fn decode(&self, storage: Storage, bytes: &[u8]) -> Result<Cell> {
        let (mut value, len) = (Reader(bytes), bytes.len());
        Ok(match (storage, &self.declared) {
            (Storage::Integer(_), SqlType::Integer { is_unsigned: false, .. }) => {
                let unused = 64 - 8 * len;
                text::whole((value.little(len)? << unused) as i64 >> unused)
            }
            (Storage::Integer(_), _) => text::whole(value.little(len)?),
            (Storage::Bit(_), _) => text::whole(value.big(len)?),
            (Storage::Float, _) => text::float(f32::from_le_bytes(bytes.try_into()?)),
            (Storage::Double, _) => text::float(f64::from_le_bytes(bytes.try_into()?)),
            (Storage::Decimal { precision, scale }, _) => decimal(bytes, precision - scale, scale)?,
            (Storage::Year, _) => {
                text::whole(value.big(1).map(|year| if year == 0 { 0 } else { 1900 + year })?)
            }
            (Storage::Date, _) => {
                let date = value.little(3)?;
                Cell::Text(format!("{:04}-{:02}-{:02}", date >> 9, date >> 5 & 15, date & 31))
            }
            (Storage::Time(fraction), _) => time(value.big(len)?, fraction),
            (Storage::Datetime(fraction), _) => {
                datetime(value.big(5)?, micros(value.big(fraction)?, fraction))
            }
            (Storage::Timestamp(fraction), _) => match (value.big(4)?, value.big(fraction)?) {
                (0, 0) => datetime(0, 0),
                (seconds, part) => {
                    text::timestamp_of_micros((seconds * 1_000_000 + micros(part, fraction)) as i64)
                }
            },
            (_, SqlType::Enum(labels)) => text::label(labels, value.little(len)?),
            (_, SqlType::Set(labels)) => text::labels(labels, value.little(len)?),
            (Storage::Json(_), _) if bytes.is_empty() => Cell::Text("null".into()),
            (Storage::Json(_), _) => {
                let document = ParseBuf(bytes).parse::<jsonb::Value>(())?.parse()?;
                let mut printed = String::new();
                write_json(document, &mut printed)?;
                Cell::Text(printed)
            }
            (_, SqlType::Binary { min_len }) => SqlType::binary(bytes.to_vec(), *min_len),
            (_, SqlType::Uuid) => Cell::Text(text::uuid(padded(bytes)?)),
            (_, SqlType::Inet4) => Cell::Text(Ipv4Addr::from(padded::<4>(bytes)?).to_string()),
            (_, SqlType::Inet6) => Cell::Text(Ipv6Addr::from(padded::<16>(bytes)?).to_string()),
            _ => {
                let is_plain = || bytes.iter().all(|byte| (1..128).contains(byte));
                let encoding = self.encoding.or_else(|| is_plain().then_some(encoding_rs::UTF_8));
                let decoded = encoding
                    .and_then(|own| own.decode_without_bom_handling_and_without_replacement(bytes));
                decoded.map_or(Cell::Unknown, |decoded| Cell::Text(decoded.into_owned()))
            }
        })
    }
}

/// As SELECT prints it, but for the spaces. The library would make a string of a decimal, and put
/// keys in another order.
fn write_json(document: JsonDom, out: &mut String) -> fmt::Result {
    match document {
        JsonDom::Scalar(JsonScalar::Number(JsonNumber::Decimal(number))) => write!(out, "{number}"),
        JsonDom::Scalar(scalar) => write!(out, "{}", serde_json::Value::from(scalar)),
        JsonDom::Container(JsonContainer::Array(items)) => {
            out.push('[');
            for (index, item) in items.into_iter().enumerate() {
                out.extend((index > 0).then_some(','));
                write_json(item, out)?;
            }
            out.write_char(']')
        }
        JsonDom::Container(JsonContainer::Object(members)) => {
            let mut members = Vec::from_iter(members);
            members.sort_by_key(|(key, _)| key.len());
            out.push('{');
            for (index, (key, value)) in members.into_iter().enumerate() {
                out.extend((index > 0).then_some(','));
                write!(out, "{}:", serde_json::Value::from(key))?;
                write_json(value, out)?;
            }
            out.write_char('}')
        }
    }
}

/// Groups of nine digits, counted outward from the point. The first bit is the sign, and a negative
/// number has all its bits inverted. The library's reader overflows on a group that is too large.
fn decimal(stored: &[u8], whole_digits: usize, scale: usize) -> Result<Cell> {
    let is_negative = stored[0] < 0x80;
    let mut bytes = Vec::from_iter(stored.iter().map(|&it| if is_negative { !it } else { it }));
    bytes[0] ^= 0x80;
    let (mut bytes, mut text) =
        (Reader(&bytes), String::from(if is_negative { "-0" } else { "0" }));
    let mut append = |digits: usize, text: &mut String| {
        let group = bytes.big(digits.div_ceil(2).min(4))?;
        ensure!(group < 10_u64.pow(digits as u32), "a DECIMAL is not valid");
        if digits > 0 { Ok(write!(text, "{group:0digits$}")?) } else { Ok(()) }
    };
    append(whole_digits % 9, &mut text)?;
    (0..whole_digits / 9).try_for_each(|_| append(9, &mut text))?;
    text.extend((scale > 0).then_some('.'));
    (0..scale / 9).try_for_each(|_| append(9, &mut text))?;
    append(scale % 9, &mut text)?;
    Ok(text::decimal(&text))
}

/// The log drops zeros at the end.
fn padded<const LEN: usize>(bytes: &[u8]) -> Result<[u8; LEN]> {
    let mut whole = [0; LEN];
    whole.get_mut(..bytes.len()).context("a value is too long")?.copy_from_slice(bytes);
    Ok(whole)
}

/// Each byte of a fraction holds two digits.
fn micros(fraction: u64, bytes: usize) -> u64 {
    fraction * 100_u64.pow(3 - bytes as u32)
}

/// One signed number, offset by half its range: hours, minutes and seconds, then the fraction.
fn time(stored: u64, fraction_bytes: usize) -> Cell {
    let bits = 8 * fraction_bytes;
    let signed = stored as i64 - (0x80_0000 << bits);
    let (clock, fraction) =
        (signed.unsigned_abs() >> bits, signed.unsigned_abs() & ((1 << bits) - 1));
    let seconds = (clock >> 12) * 3600 + (clock >> 6 & 63) * 60 + (clock & 63);
    text::time_of_micros(
        signed.signum() * (seconds * 1_000_000 + micros(fraction, fraction_bytes)) as i64,
    )
}

fn datetime(stored: u64, micros: u64) -> Cell {
    let (months, day) = (stored >> 22 & 0x1_ffff, stored >> 17 & 31);
    let (hour, minute, second) = (stored >> 12 & 31, stored >> 6 & 63, stored & 63);
    let (year, month) = (months / 13, months % 13);
    text::time(&format!(
        "{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}"
    ))
}
