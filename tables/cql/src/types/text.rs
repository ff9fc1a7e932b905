//! Values of the native types as text, both ways.

use std::fmt::{Display, LowerExp};
use std::net::IpAddr;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use uuid::Uuid;

use super::duration::Duration;
use super::{Type, number, temporal, value};
use crate::error::{Result, invalid};

pub fn parse(ty: &Type, text: &str) -> Result<Vec<u8>> {
    let bytes = convert(ty, text).ok_or_else(|| invalid!("Unable to make {ty} from '{text}'"))?;
    value::checked(ty, &bytes)?;
    Ok(bytes)
}

fn convert(ty: &Type, text: &str) -> Option<Vec<u8>> {
    Some(match ty {
        Type::Ascii | Type::Text => text.into(),
        Type::Timestamp | Type::Inet if text.is_empty() => Vec::new(),
        Type::Blob => hex::decode(text.strip_prefix("0x").or(text.strip_prefix("0X"))?).ok()?,
        Type::Boolean => vec![text.to_ascii_lowercase().parse::<bool>().ok()?.into()],
        Type::TinyInt => text.parse::<i8>().ok()?.to_be_bytes().into(),
        Type::SmallInt => text.parse::<i16>().ok()?.to_be_bytes().into(),
        Type::Int => text.parse::<i32>().ok()?.to_be_bytes().into(),
        Type::BigInt | Type::Counter => text.parse::<i64>().ok()?.to_be_bytes().into(),
        Type::Float => text.parse::<f32>().ok()?.to_be_bytes().into(),
        Type::Double => text.parse::<f64>().ok()?.to_be_bytes().into(),
        Type::VarInt | Type::Decimal if text.len() > number::MAX_DIGITS => return None,
        Type::VarInt => text.parse::<BigInt>().ok()?.to_signed_bytes_be(),
        Type::Decimal => number::from_exact(ty, &text.parse::<BigDecimal>().ok()?).ok()?,
        Type::Uuid | Type::TimeUuid => Uuid::try_parse(text).ok()?.into_bytes().into(),
        Type::Inet => address(text.parse().ok()?),
        Type::Timestamp => temporal::parse_timestamp(text)?.to_be_bytes().into(),
        Type::Date => temporal::parse_date(text)?.to_be_bytes().into(),
        Type::Time => temporal::parse_time(text)?.to_be_bytes().into(),
        Type::Duration => Duration::parse(text)?.encode(),
        _ => return None,
    })
}

pub fn address(ip: IpAddr) -> Vec<u8> {
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.octets().into(),
        IpAddr::V6(ip) => ip.octets().into(),
    }
}

/// As Cassandra's `CAST(… AS text)` writes it.
pub fn format(ty: &Type, bytes: &[u8]) -> String {
    match ty {
        Type::Ascii | Type::Text => String::from_utf8_lossy(bytes).into(),
        Type::Blob => format!("0x{}", hex::encode(bytes)),
        _ if bytes.is_empty() => String::new(),
        Type::Boolean => (bytes != [0]).to_string(),
        Type::Float => java_float(number::float(ty, bytes) as f32),
        Type::Double => java_float(number::float(ty, bytes)),
        Type::VarInt => number::unscaled(ty, bytes).0.to_string(),
        Type::Decimal => java_decimal(number::unscaled(ty, bytes)),
        Type::Uuid | Type::TimeUuid => Uuid::from_slice(bytes).unwrap_or_default().to_string(),
        Type::Inet if bytes.len() == 4 => {
            bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(".")
        }
        Type::Inet => {
            let group = |pair| format!("{:x}", number::integer(pair) as u16);
            bytes.chunks(2).map(group).collect::<Vec<_>>().join(":")
        }
        Type::Timestamp => temporal::format_timestamp(number::integer(bytes), 'T'),
        Type::Date => temporal::format_date(bytes),
        Type::Time => temporal::format_time(number::integer(bytes)),
        Type::Duration => Duration::decode(bytes).unwrap_or_default().to_string(),
        _ if number::width(ty).is_some() => number::integer(bytes).to_string(),
        _ => super::json::to_json(ty, Some(bytes)),
    }
}

pub fn java_float<F: Into<f64> + Copy + Display + LowerExp>(n: F) -> String {
    let with_point =
        |digits: &str| format!("{digits}{}", if digits.contains('.') { "" } else { ".0" });
    let wide: f64 = n.into();
    if !wide.is_finite() {
        return n.to_string().replace("inf", "Infinity");
    }
    if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        return with_point(&n.to_string());
    }
    let scientific = format!("{n:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    format!("{}E{exponent}", with_point(digits))
}

fn java_decimal((unscaled, scale): (BigInt, i64)) -> String {
    let digits = unscaled.magnitude().to_string();
    let sign = if unscaled < BigInt::ZERO { "-" } else { "" };
    let exponent = digits.len() as i64 - 1 - scale;
    let pointed = |digits: &str, at: usize| match digits.split_at(at) {
        (whole, "") => whole.to_string(),
        (whole, fraction) => format!("{whole}.{fraction}"),
    };
    if scale < 0 || exponent < -6 {
        return format!("{sign}{}E{exponent:+}", pointed(&digits, 1));
    }
    let padded = "0".repeat((-exponent).max(0) as usize) + &digits;
    format!("{sign}{}", pointed(&padded, padded.len() - scale as usize))
}

pub fn joined<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
