//! Patterns as text: scalars as redis-cli prints them, aggregates in brackets.

use std::fmt::{self, Display};
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use resp::{Value, quote, split_words};

use super::{Order, Pattern};

const LINE_WIDTH: usize = 100;
const INDENT: &str = "  ";

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // Only here, outside any brackets, can an error's text go without quotes.
        if let Some(message) = text.strip_prefix("(error) ").filter(|text| !text.starts_with('"')) {
            return Ok(error_pattern(message.as_bytes()));
        }
        let mut reader = Reader(text);
        let pattern = reader.pattern()?;
        ensure!(reader.0.trim().is_empty(), "unexpected `{}` after the reply", reader.0.trim());
        Ok(pattern)
    }
}

fn error_pattern(message: &[u8]) -> Pattern {
    match message.strip_suffix(b"...") {
        Some(start) => Pattern::ErrorStarting(start.to_vec()),
        None => Pattern::Scalar(Value::Error(message.to_vec())),
    }
}

/// The text that is still to be read.
struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn pattern(&mut self) -> Result<Pattern> {
        Ok(if self.take("(") {
            let tag = self.until(')')?;
            self.tagged(tag)?
        } else if self.take("${") {
            Pattern::Variable(self.until('}')?.to_owned())
        } else if self.take("...") {
            Pattern::Rest
        } else if self.sees("[") {
            Pattern::Array(Order::Fixed, self.list()?)
        } else if self.sees("{") {
            Pattern::Map(Order::Fixed, self.map()?)
        } else if self.sees("\"") {
            Pattern::Scalar(Value::Bulk(self.quoted()?))
        } else if self.0.starts_with(char::is_alphabetic) {
            Pattern::Scalar(Value::Simple(self.word()?.into()))
        } else {
            self.integer()?
        })
    }

    fn tagged(&mut self, tag: &str) -> Result<Pattern> {
        Ok(match tag {
            "nil" => Pattern::Scalar(Value::NullBulk),
            "nil array" => Pattern::Scalar(Value::NullArray),
            "null" => Pattern::Scalar(Value::Null),
            "true" | "false" => Pattern::Scalar(Value::Boolean(tag == "true")),
            "double" => Pattern::Scalar(Value::Double(self.word()?.into())),
            "big number" => Pattern::Scalar(Value::BigNumber(self.word()?.into())),
            "status" => Pattern::Scalar(Value::Simple(self.quoted()?)),
            "verbatim" => Pattern::Scalar(Value::Verbatim(self.quoted()?)),
            "integer" => self.integer()?,
            "error" => error_pattern(&self.quoted()?),
            "set" => Pattern::Set(self.list()?),
            "push" => Pattern::Push(self.list()?),
            "unordered" if self.sees("{") => Pattern::Map(Order::AnyPairs, self.map()?),
            "unordered" => Pattern::Array(Order::Any, self.list()?),
            "unordered pairs" => Pattern::Array(Order::AnyPairs, self.list()?),
            "either" => Pattern::Either(self.list()?),
            "like" => Pattern::Like(self.quoted()?),
            "any" => Pattern::Any,
            "closed" => Pattern::Closed,
            _ => bail!("unknown kind of reply `({tag})`"),
        })
    }

    fn integer(&mut self) -> Result<Pattern> {
        let word = self.word()?;
        let number = |text: &str| text.parse().with_context(|| format!("`{word}` is no integer"));
        let bound = |text: &str, open| if text.is_empty() { Ok(open) } else { number(text) };
        Ok(match word.split_once("..") {
            Some((low, high)) => Pattern::Between(bound(low, i64::MIN)?..=bound(high, i64::MAX)?),
            None => Pattern::Scalar(Value::Integer(number(word)?)),
        })
    }

    fn list(&mut self) -> Result<Vec<Pattern>> {
        self.expect("[")?;
        let mut items = Vec::new();
        while !self.take("]") {
            items.push(self.pattern()?);
            self.take(",");
        }
        Ok(items)
    }

    fn map(&mut self) -> Result<Vec<Pattern>> {
        self.expect("{")?;
        let mut items = Vec::new();
        while !self.take("}") {
            items.push(self.pattern()?);
            if items.last() != Some(&Pattern::Rest) {
                self.expect(":")?;
                items.push(self.pattern()?);
            }
            self.take(",");
        }
        Ok(items)
    }

    fn quoted(&mut self) -> Result<Vec<u8>> {
        ensure!(self.sees("\""), "expected a quoted string at `{}`", self.0);
        let mut escaped = true;
        let end = self.0.find(|letter| {
            let closes = letter == '"' && !escaped;
            escaped = letter == '\\' && !escaped;
            closes
        });
        let (quoted, rest) = self.0.split_at(end.context("a string is not closed")? + 1);
        self.0 = rest;
        Ok(split_words(quoted.as_bytes())?.concat())
    }

    fn word(&mut self) -> Result<&'a str> {
        let text = self.0.trim_start();
        let (word, rest) = text.split_at(text.find(ends_word).unwrap_or(text.len()));
        ensure!(!word.is_empty(), "expected a reply at `{text}`");
        self.0 = rest;
        Ok(word)
    }

    fn until(&mut self, end: char) -> Result<&'a str> {
        let (text, rest) = self.0.split_once(end).with_context(|| format!("`{end}` is missing"))?;
        self.0 = rest;
        Ok(text)
    }

    fn sees(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.starts_with(token)
    }

    fn take(&mut self, token: &str) -> bool {
        let found = self.sees(token);
        if found {
            self.0 = &self.0[token.len()..];
        }
        found
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        ensure!(self.take(token), "expected `{token}` at `{}`", self.0);
        Ok(())
    }
}

fn ends_word(letter: char) -> bool {
    letter.is_whitespace() || ",:]}".contains(letter)
}

impl Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Pattern::Scalar(Value::Integer(_)) | Pattern::Between(_) => {
                write!(out, "(integer) {}", item_text(self))
            }
            Pattern::Scalar(Value::Error(message)) if needs_no_quotes(message) => {
                write!(out, "(error) {}", String::from_utf8_lossy(message))
            }
            _ => out.write_str(&item_text(self)),
        }
    }
}

fn needs_no_quotes(message: &[u8]) -> bool {
    message.first().is_some_and(u8::is_ascii_alphabetic)
        && message.iter().all(|byte| matches!(byte, b' '..=b'~'))
        && !message.ends_with(b" ")
}

fn item_text(pattern: &Pattern) -> String {
    let list = |tag, items: &[Pattern]| bracket(tag, items.iter().map(item_text).collect(), "]");
    let map = |tag, items: &[Pattern]| {
        let pair = |pair: &[Pattern]| pair.iter().map(item_text).collect::<Vec<_>>().join(": ");
        bracket(tag, items.chunks(2).map(pair).collect(), "}")
    };
    match pattern {
        Pattern::Scalar(value) => scalar_text(value),
        Pattern::Array(Order::Fixed, items) => list("[", items),
        Pattern::Array(Order::Any, items) => list("(unordered) [", items),
        Pattern::Array(Order::AnyPairs, items) => list("(unordered pairs) [", items),
        Pattern::Map(Order::Fixed, items) => map("{", items),
        Pattern::Map(_, items) => map("(unordered) {", items),
        Pattern::Set(items) => list("(set) [", items),
        Pattern::Push(items) => list("(push) [", items),
        Pattern::Either(choices) => list("(either) [", choices),
        Pattern::Between(range) => {
            let bound = |end: i64, open| if end == open { String::new() } else { end.to_string() };
            format!("{}..{}", bound(*range.start(), i64::MIN), bound(*range.end(), i64::MAX))
        }
        Pattern::Like(glob) => format!("(like) {}", quote(glob)),
        Pattern::ErrorStarting(start) => {
            format!("(error) {}", quote(&[start, &b"..."[..]].concat()))
        }
        Pattern::Variable(name) => format!("${{{name}}}"),
        Pattern::Any => "(any)".into(),
        Pattern::Rest => "...".into(),
        Pattern::Closed => "(closed)".into(),
    }
}

fn scalar_text(value: &Value) -> String {
    let is_word = |text: &[u8]| {
        needs_no_quotes(text) && !text.iter().any(|byte| ends_word(char::from(*byte)))
    };
    match value {
        Value::Simple(text) if is_word(text) => String::from_utf8_lossy(text).into_owned(),
        Value::Simple(text) => format!("(status) {}", quote(text)),
        Value::Error(message) => format!("(error) {}", quote(message)),
        Value::Integer(number) => number.to_string(),
        Value::Bulk(bytes) => quote(bytes),
        Value::NullBulk => "(nil)".into(),
        Value::NullArray => "(nil array)".into(),
        Value::Null => "(null)".into(),
        Value::Boolean(flag) => format!("({flag})"),
        Value::Double(text) => format!("(double) {}", text.escape_ascii()),
        Value::BigNumber(digits) => format!("(big number) {}", digits.escape_ascii()),
        Value::Verbatim(text) => format!("(verbatim) {}", quote(text)),
        aggregate => item_text(&aggregate.into()),
    }
}

/// Puts the items on one line if they fit, and otherwise fills indented lines with them.
fn bracket(open: &str, items: Vec<String>, close: &str) -> String {
    let one_line = format!("{open}{}{close}", items.join(", "));
    if one_line.len() <= LINE_WIDTH && !one_line.contains('\n') {
        return one_line;
    }
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if INDENT.len() + line.len() + item.len() + 2 <= LINE_WIDTH => {
                *line += &format!(" {item},");
            }
            _ => lines.push(item + ","),
        }
    }
    let body = lines.join("\n").replace('\n', &format!("\n{INDENT}"));
    format!("{open}\n{INDENT}{body}\n{close}")
}
