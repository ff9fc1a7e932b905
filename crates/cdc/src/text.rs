//! The one text form of each type, so that every source makes the same key.

use std::fmt::Display;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::DateTime;

use crate::change::{Cell, Row, Table};

/// What Debezium writes for a value that the log left out.
pub const UNAVAILABLE: &str = "__debezium_unavailable_value";

/// Drops the zeros that ZEROFILL and the binlog pad with.
fn unpadded(text: &str) -> &str {
    let zeros = text.as_bytes().windows(2).take_while(|two| two[0] == b'0' && two[1] != b'.');
    &text[zeros.count()..]
}

pub fn integer(text: &str) -> Cell {
    text.parse::<i128>().map_or(Cell::Unknown, whole)
}

pub fn whole(number: impl itoa::Integer) -> Cell {
    Cell::Number(itoa::Buffer::new().format(number).into())
}

/// Keeps its scale, and is a string in JSON, whose readers would round a number.
pub fn decimal(text: &str) -> Cell {
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    Cell::Text([sign, unpadded(digits)].concat())
}

/// The shortest digits that read back as the same value.
pub fn float(number: impl Display + Into<f64> + Copy) -> Cell {
    let text = number.to_string();
    if number.into().is_finite() { Cell::Number(text) } else { Cell::Text(text) }
}

pub fn float_from(text: &str) -> Cell {
    text.parse::<f64>().map_or(Cell::Unknown, float)
}

/// A time, or a date and time, without zeros at the end of its fraction.
pub fn time(text: &str) -> Cell {
    let has_fraction = text.contains('.');
    let text = if has_fraction { text.trim_end_matches('0').trim_end_matches('.') } else { text };
    Cell::Text(text.into())
}

pub fn time_of_micros(micros: i64) -> Cell {
    let (sign, micros) = (if micros < 0 { "-" } else { "" }, micros.unsigned_abs());
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
    time(&format!("{sign}{hours:02}:{minutes:02}:{:02}.{fraction:06}", seconds % 60))
}

/// In UTC.
pub fn timestamp_of_micros(micros: i64) -> Cell {
    DateTime::from_timestamp_micros(micros)
        .map_or(Cell::Unknown, |at| time(&at.naive_utc().to_string()))
}

pub fn date_of_days(days: i64) -> Cell {
    DateTime::from_timestamp(days.saturating_mul(86_400), 0)
        .map_or(Cell::Unknown, |at| Cell::Text(at.date_naive().to_string()))
}

pub fn uuid(bytes: [u8; 16]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
}

/// JSON without spaces between its tokens. Parsing it would round long numbers.
pub fn json(text: &str) -> Cell {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let kept = text.chars().filter(|&letter| {
        is_in_string ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        is_in_string || !letter.is_ascii_whitespace()
    });
    Cell::Text(kept.collect())
}

/// An ENUM's label. Number 0 is the empty string that MySQL stores for an invalid one.
pub fn label(labels: &[String], number: u64) -> Cell {
    match usize::try_from(number) {
        Ok(0) => Cell::Text(String::new()),
        Ok(number) => labels.get(number - 1).cloned().map_or(Cell::Unknown, Cell::Text),
        Err(_) => Cell::Unknown,
    }
}

/// A SET's labels.
pub fn labels(labels: &[String], bits: u64) -> Cell {
    if (64 - bits.leading_zeros()) as usize > labels.len() {
        return Cell::Unknown;
    }
    let chosen = labels.iter().zip(0..64).filter(|(_, bit)| bits >> bit & 1 == 1);
    Cell::Text(Vec::from_iter(chosen.map(|(label, _)| label.as_str())).join(","))
}

/// Appends a value as it stands in a key. NULL and unknown values have no such form.
pub fn write_key_part(cell: &Cell, out: &mut Vec<u8>) {
    match cell {
        Cell::Boolean(is_true) => out.push(b'0' + u8::from(*is_true)),
        Cell::Number(text) | Cell::Text(text) => out.extend_from_slice(text.as_bytes()),
        Cell::Binary(bytes) => out.extend_from_slice(hex::encode(bytes).as_bytes()),
        Cell::Null | Cell::Unknown => {}
    }
}

pub fn write_json_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a vector takes any string");
}

/// What a JSON object says of an unknown value.
#[derive(Clone, Copy, PartialEq)]
pub enum Gaps {
    LeftOut,
    Marked,
}

pub fn write_json_row(table: &Table, row: &Row, gaps: Gaps, out: &mut Vec<u8>) {
    out.push(b'{');
    let cells = table.columns.iter().zip(row);
    let cells = cells.filter(|(_, cell)| gaps == Gaps::Marked || **cell != Cell::Unknown);
    for (index, (column, cell)) in cells.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_json_string(&column.name, out);
        out.push(b':');
        match cell {
            Cell::Unknown => write_json_string(UNAVAILABLE, out),
            Cell::Null => out.extend_from_slice(b"null"),
            Cell::Boolean(is_true) => out.extend_from_slice(is_true.to_string().as_bytes()),
            Cell::Number(text) => out.extend_from_slice(text.as_bytes()),
            Cell::Text(text) => write_json_string(text, out),
            Cell::Binary(bytes) => write_json_string(&BASE64_STANDARD.encode(bytes), out),
        }
    }
    out.push(b'}');
}
