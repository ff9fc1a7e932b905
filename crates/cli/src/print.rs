//! Replies as redis-cli prints them.

use std::io::{self, Write};

use anyhow::Result;
use resp::{Value, quote};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// For people: typed, quoted and numbered.
    Quoted,
    /// For programs: each value's own bytes, and errors on standard error.
    Raw,
}

pub struct Printer(Style);

impl Printer {
    pub fn new(style: Style) -> Self {
        Self(style)
    }

    pub fn reply(&self, reply: &Value, is_text: bool) -> Result<()> {
        let mut out = Vec::new();
        match (self.0, reply) {
            (Style::Raw, Value::Error(message)) => {
                eprintln!("{}", harmless(message));
                return Ok(());
            }
            (Style::Raw, _) => raw(reply, &mut out),
            (Style::Quoted, Value::Bulk(text)) if is_text => out.extend(harmless(text).bytes()),
            (Style::Quoted, _) => quoted(reply, 0, &mut out),
        }
        let ends_its_line =
            (is_text || matches!(reply, Value::Verbatim(_))) && out.ends_with(b"\n");
        if !ends_its_line {
            out.push(b'\n');
        }
        Ok(io::stdout().write_all(&out)?)
    }

    /// A push that no command asked for. In raw output it could not be told from a reply.
    pub fn push(&self, push: &Value) -> Result<()> {
        let mut out = b"-> ".to_vec();
        quoted(push, out.len(), &mut out);
        out.push(b'\n');
        Ok(match self.0 {
            Style::Quoted => io::stdout().write_all(&out),
            Style::Raw => io::stderr().write_all(&out),
        }?)
    }

    pub fn text(&self, text: &str) -> Result<()> {
        Ok(io::stdout().write_all(text.as_bytes())?)
    }

    pub fn remark(&self, text: &str) {
        if self.0 == Style::Quoted {
            eprintln!("{}", harmless(text.as_bytes()));
        }
    }
}

fn raw(value: &Value, out: &mut Vec<u8>) {
    let separate = |index: usize, out: &mut Vec<u8>| out.extend((index > 0).then_some(b'\n'));
    match value {
        Value::Error(bytes) | Value::BigNumber(bytes) => out.extend(bytes),
        Value::Integer(number) => out.extend(number.to_string().bytes()),
        Value::Boolean(truth) => out.extend(format!("({truth})").bytes()),
        Value::Map(pairs) => {
            for (index, (key, value)) in pairs.iter().enumerate() {
                separate(index, out);
                raw(key, out);
                out.push(b' ');
                raw(value, out);
            }
        }
        Value::Array(items) | Value::Set(items) | Value::Push(items) => {
            for (index, item) in items.iter().enumerate() {
                separate(index, out);
                raw(item, out);
            }
        }
        _ => out.extend(value.as_bytes().unwrap_or_default()),
    }
}

/// Lines after the first start at column `indent`.
fn quoted(value: &Value, indent: usize, out: &mut Vec<u8>) {
    let text = match value {
        Value::Simple(_) | Value::Verbatim(_) => harmless(value.as_bytes().unwrap_or_default()),
        Value::Error(message) => format!("(error) {}", harmless(message)),
        Value::Integer(number) => format!("(integer) {number}"),
        Value::Bulk(bytes) => quote(bytes),
        Value::NullBulk | Value::NullArray | Value::Null => "(nil)".into(),
        Value::Boolean(truth) => format!("({truth})"),
        Value::Double(text) => format!("(double) {}", harmless(text)),
        Value::BigNumber(text) => format!("(big number) {}", harmless(text)),
        Value::Array(items) => return numbered(items, ("array", ')'), indent, out, quoted),
        Value::Push(items) => return numbered(items, ("push", ')'), indent, out, quoted),
        Value::Set(items) => return numbered(items, ("set", '~'), indent, out, quoted),
        Value::Map(pairs) => return numbered(pairs, ("hash", '#'), indent, out, pair),
    };
    out.extend(text.bytes());
}

fn pair((key, value): &(Value, Value), indent: usize, out: &mut Vec<u8>) {
    quoted(key, indent, out);
    out.extend(b" => ");
    if has_lines(value) {
        out.extend(format!("\n{:indent$}", "").bytes());
    }
    quoted(value, indent, out);
}

fn has_lines(value: &Value) -> bool {
    match (value, value.as_items()) {
        (Value::Map(pairs), _) => pairs.len() > 1 || pairs.iter().any(|pair| has_lines(&pair.1)),
        (_, Some(items)) => items.len() > 1 || items.iter().any(has_lines),
        _ => false,
    }
}

fn numbered<T>(
    items: &[T],
    (name, mark): (&str, char),
    indent: usize,
    out: &mut Vec<u8>,
    write: fn(&T, usize, &mut Vec<u8>),
) {
    if items.is_empty() {
        return out.extend(format!("(empty {name})").bytes());
    }
    let width = items.len().to_string().len();
    for (item, number) in items.iter().zip(1_usize..) {
        if number > 1 {
            out.extend(format!("\n{:indent$}", "").bytes());
        }
        out.extend(format!("{number:width$}{mark} ").bytes());
        write(item, indent + width + 2, out);
    }
}

/// Text from the server, without the characters that would steer a terminal.
fn harmless(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text).replace("\r\n", "\n");
    text.replace(|letter: char| letter.is_control() && !matches!(letter, '\n' | '\t'), "\u{FFFD}")
}
