//! The encodings in which Debezium and Maxwell send the types that JSON lacks.

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::DateTime;
use num_bigint::{BigInt, BigUint};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{plain, string};
use crate::change::Cell;
use crate::text;

/// Longer than any database's decimals, and printing takes the square of the length.
const MAX_DECIMAL_BYTES: usize = 4096;
/// The digits that every double keeps. A FLOAT that was widened prints more.
const DOUBLE_DIGITS: usize = 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Logical {
    Plain,
    Integer,
    Float,
    Decimal {
        scale: usize,
    },
    VariableDecimal,
    Date,
    /// Each with the nanoseconds in its unit.
    Time(i64),
    Timestamp(i64),
    Bytes,
    Bits,
    Json,
    Set,
}

impl Logical {
    /// From a type as the database names it. Debezium's unit follows from the precision.
    pub fn parse(declared: &str) -> Result<Logical> {
        let lower = declared.to_ascii_lowercase();
        let words =
            Vec::from_iter(lower.split(['(', ',', ')', ' ']).filter(|word| !word.is_empty()));
        Ok(match words[..] {
            ["decimal" | "numeric", _, scale] => {
                Logical::Decimal { scale: scale.parse::<u8>()?.into() }
            }
            ["date"] => Logical::Date,
            ["time", ..] => Logical::Time(1000),
            ["datetime"] | ["datetime" | "timestamp", "0" | "1" | "2" | "3"] => {
                Logical::Timestamp(1_000_000)
            }
            ["timestamp" | "timestamptz"] | ["datetime" | "timestamp", "4" | "5" | "6"] => {
                Logical::Timestamp(1000)
            }
            ["float" | "double" | "real"] => Logical::Float,
            ["binary" | "varbinary" | "blob" | "bytea", ..] => Logical::Bytes,
            ["bit", ..] => Logical::Bits,
            ["json" | "jsonb"] => Logical::Json,
            ["set"] => Logical::Set,
            _ => bail!(
                "the type is none of decimal(P,S), date, time, datetime(P), timestamp(P), \
                 float, binary, bit, json and set"
            ),
        })
    }

    /// From a field of Kafka Connect's schema.
    pub fn of_schema(kind: &str, name: &str, scale: usize) -> Logical {
        match (name.rsplit('.').next().unwrap_or(""), kind) {
            ("Decimal", _) => Logical::Decimal { scale },
            ("VariableScaleDecimal", _) => Logical::VariableDecimal,
            ("Date", _) => Logical::Date,
            ("Time", _) => Logical::Time(1_000_000),
            ("MicroTime", _) => Logical::Time(1000),
            ("NanoTime", _) => Logical::Time(1),
            ("Timestamp" | "ZonedTimestamp", _) => Logical::Timestamp(1_000_000),
            ("MicroTimestamp", _) => Logical::Timestamp(1000),
            ("NanoTimestamp", _) => Logical::Timestamp(1),
            ("Bits", _) => Logical::Bits,
            ("Json", _) => Logical::Json,
            (_, "bytes") => Logical::Bytes,
            (_, "float" | "float32" | "float64" | "double") => Logical::Float,
            (_, "int8" | "int16" | "int32" | "int64") => Logical::Integer,
            _ => Logical::Plain,
        }
    }

    pub fn decode(self, value: &RawValue) -> Cell {
        self.try_decode(value).unwrap_or(Cell::Unknown)
    }

    fn try_decode(self, value: &RawValue) -> Option<Cell> {
        let (written, text) = (value.get(), string(value));
        let micros = |nanos: i64| {
            i64::try_from(i128::from(written.parse::<i64>().ok()?) * i128::from(nanos) / 1000).ok()
        };
        let bytes = |text: &str| BASE64_STANDARD.decode(text).ok();
        Some(match (self, text.as_deref()) {
            (_, Some(text::UNAVAILABLE)) => return None,
            (Logical::Float, None) => float(written)?,
            (Logical::Decimal { scale }, Some(text)) => decimal(&bytes(text)?, scale)?,
            (Logical::Decimal { scale }, None) => rescaled(written, scale)?,
            (Logical::VariableDecimal, None) => {
                #[derive(Deserialize)]
                struct Scaled {
                    scale: u16,
                    value: String,
                }
                let Scaled { scale, value } = serde_json::from_str(written).ok()?;
                decimal(&bytes(&value)?, scale.into())?
            }
            (Logical::Date, None) => text::date_of_days(written.parse().ok()?),
            (Logical::Time(unit), None) => text::time_of_micros(micros(unit)?),
            (Logical::Timestamp(unit), None) => text::timestamp_of_micros(micros(unit)?),
            (Logical::Time(_) | Logical::Timestamp(_), Some(text)) => {
                match DateTime::parse_from_rfc3339(text) {
                    Ok(zoned) => text::timestamp_of_micros(zoned.timestamp_micros()),
                    Err(_) => text::time(text),
                }
            }
            (Logical::Bytes, Some(text)) => {
                Cell::Binary(bytes(text).filter(|own| own != text::UNAVAILABLE.as_bytes())?)
            }
            (Logical::Bits, Some(text)) => Cell::Number(
                BigUint::from_bytes_le(&bytes(text).filter(|own| own.len() <= MAX_DECIMAL_BYTES)?)
                    .to_string(),
            ),
            (Logical::Json, Some(text)) => text::json(text),
            (Logical::Set, None) => {
                Cell::Text(serde_json::from_str::<Vec<String>>(written).ok()?.join(","))
            }
            // An array of values in TOAST holds the placeholder as its one item.
            (_, None) if written.contains(text::UNAVAILABLE) => return None,
            _ => plain(value),
        })
    }
}

/// Debezium widens MySQL's FLOAT, so 3.14 arrives as 3.140000104904175.
fn float(written: &str) -> Option<Cell> {
    let wide: f64 = written.parse().ok()?;
    let is_widened =
        f64::from(wide as f32) == wide && wide.fract() != 0.0 && written.len() > DOUBLE_DIGITS;
    Some(if is_widened { text::float(wide as f32) } else { text::float(wide) })
}

/// A big-endian integer in two's complement, of which the last `scale` digits are the fraction.
fn decimal(bytes: &[u8], scale: usize) -> Option<Cell> {
    let number =
        BigInt::from_signed_bytes_be(Some(bytes).filter(|own| own.len() <= MAX_DECIMAL_BYTES)?)
            .to_string();
    let (sign, digits) = number.split_at(usize::from(number.starts_with('-')));
    let digits = "0".repeat((scale + 1).saturating_sub(digits.len())) + digits;
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    Some(Cell::Text(format!("{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" })))
}

/// A decimal that was sent as a number. With an exponent, its last digits may have been lost.
fn rescaled(written: &str, scale: usize) -> Option<Cell> {
    let expanded = match written.split_once(['e', 'E']) {
        Some((digits, _)) if digits.len() > DOUBLE_DIGITS => return None,
        Some(_) => written.parse::<f64>().ok()?.to_string(),
        None => written.into(),
    };
    let (whole, fraction) = expanded.split_once('.').unwrap_or((&expanded, ""));
    let fraction = fraction.trim_end_matches('0');
    let zeros = "0".repeat(scale.checked_sub(fraction.len())?);
    Some(Cell::Text(format!("{whole}{}{fraction}{zeros}", if scale > 0 { "." } else { "" })))
}
