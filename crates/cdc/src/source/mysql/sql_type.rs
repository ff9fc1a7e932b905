//! MySQL's column types, from the text that SHOW COLUMNS and Canal give.

use super::tokens::{Token, tokens};
use crate::change::Cell;
use crate::text;

#[derive(Clone, PartialEq)]
pub enum SqlType {
    Integer {
        bytes: usize,
        is_unsigned: bool,
    },
    Decimal,
    Float,
    Double,
    Bit,
    Year,
    Date,
    Time,
    Datetime,
    Timestamp,
    Text,
    /// BINARY is padded to its length with zeros.
    Binary {
        min_len: usize,
    },
    Enum(Vec<String>),
    Set(Vec<String>),
    Json,
    Uuid,
    Inet4,
    Inet6,
}

impl SqlType {
    pub fn parse(declared: &str) -> SqlType {
        let lower = declared.to_ascii_lowercase();
        let mut words = lower.split(['(', ')', ' ']);
        let name = words.next().unwrap_or("");
        let integer = |bytes| SqlType::Integer { bytes, is_unsigned: lower.contains("unsigned") };
        let labels = || {
            let strings = tokens(declared).filter_map(|token| match token {
                Token::String(label) => Some(label),
                _ => None,
            });
            strings.collect()
        };
        match name {
            "tinyint" | "bool" | "boolean" => integer(1),
            "smallint" => integer(2),
            "mediumint" => integer(3),
            "int" | "integer" => integer(4),
            "bigint" | "serial" => integer(8),
            "decimal" | "numeric" | "fixed" | "dec" => SqlType::Decimal,
            "float" => SqlType::Float,
            "double" | "real" => SqlType::Double,
            "bit" => SqlType::Bit,
            "year" => SqlType::Year,
            "date" => SqlType::Date,
            "time" => SqlType::Time,
            "datetime" => SqlType::Datetime,
            "timestamp" => SqlType::Timestamp,
            "enum" => SqlType::Enum(labels()),
            "set" => SqlType::Set(labels()),
            "json" => SqlType::Json,
            "uuid" => SqlType::Uuid,
            "inet4" => SqlType::Inet4,
            "inet6" => SqlType::Inet6,
            "binary" => {
                let len = words.next().and_then(|len| len.parse::<u8>().ok());
                SqlType::Binary { min_len: len.unwrap_or(1).into() }
            }
            _ if name.ends_with("char") || name.ends_with("text") => SqlType::Text,
            _ => SqlType::Binary { min_len: 0 },
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, SqlType::Integer { .. })
    }

    pub fn binary(mut bytes: Vec<u8>, min_len: usize) -> Cell {
        bytes.resize(bytes.len().max(min_len), 0);
        Cell::Binary(bytes)
    }

    /// A value as SELECT prints it, for the types that print as text.
    pub fn read_text(&self, value: &str) -> Cell {
        match self {
            SqlType::Integer { .. } | SqlType::Year | SqlType::Bit => text::integer(value),
            SqlType::Decimal => text::decimal(value),
            SqlType::Float => value.parse::<f32>().map_or(Cell::Unknown, text::float),
            SqlType::Double => text::float_from(value),
            SqlType::Time | SqlType::Datetime | SqlType::Timestamp => text::time(value),
            SqlType::Json => text::json(value),
            _ => Cell::Text(value.into()),
        }
    }
}
