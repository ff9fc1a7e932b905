//! Lua's values and commands' replies, as the debugger spells them.

use crate::vm::{Fault, Frame, Result, Table, Value, write_number};

const MAX_DEPTH: usize = 10;

/// Stops soon after `line` has passed `room` bytes, since a table may hold itself many times.
pub fn value(lua: &mut Frame<'_>, value: Value<'_>, room: usize, line: &mut Vec<u8>) {
    _ = Writer { line, room }.value(lua, value, 0);
}

struct Writer<'a> {
    line: &'a mut Vec<u8>,
    room: usize,
}

impl Writer<'_> {
    fn push(&mut self, text: &str) -> Result<()> {
        self.line.extend(text.bytes());
        if self.line.len() > self.room { Err(Fault::bare("the line is full")) } else { Ok(()) }
    }

    fn value(&mut self, lua: &mut Frame<'_>, value: Value<'_>, depth: usize) -> Result<()> {
        match value {
            _ if depth == MAX_DEPTH => self.push("<max recursion level reached! Nested table?>"),
            Value::Nil => self.push("nil"),
            Value::Boolean(flag) => self.push(&flag.to_string()),
            Value::Number(number) => {
                write_number(self.line, number, 6);
                Ok(())
            }
            Value::String(text) => {
                let left = self.room.saturating_sub(self.line.len());
                self.push(&resp::quote(&text[..text.len().min(left)]))
            }
            Value::Table(table) => self.table(lua, table, depth + 1),
            Value::Null => self.push("\"light-userdata@(nil)\""),
            Value::Function(_) | Value::Thread(_) => {
                self.push(&format!("\"{}@{:#x}\"", value.type_name(), lua.address(value)))
            }
        }
    }

    fn table(&mut self, lua: &mut Frame<'_>, table: Table<'_>, depth: usize) -> Result<()> {
        let (shows_keys, mut separator) = (!is_sequence(lua, table), "");
        self.push("{")?;
        lua.for_each(table, |lua, key, value| {
            self.push(std::mem::replace(&mut separator, "; "))?;
            if shows_keys {
                self.push("[")?;
                self.value(lua, key, depth)?;
                self.push("]=")?;
            }
            self.value(lua, value, depth)
        })?;
        self.push("}")
    }
}

fn is_sequence(lua: &mut Frame<'_>, table: Table<'_>) -> bool {
    let mut position = 0.0;
    let walked = lua.for_each(table, |_, key, _| {
        position += 1.0;
        match key {
            Value::Number(key) if key == position => Ok(()),
            _ => Err(Fault::bare("a key is out of sequence")),
        }
    });
    walked.is_ok()
}

pub fn reply(reply: &resp::Value, line: &mut Vec<u8>) {
    use resp::Value::*;
    let quoted = |start: &[u8], text: &[u8]| resp::quote(&[start, text].concat());
    match reply {
        Simple(text) => line.extend(quoted(b"+", text).bytes()),
        Error(text) => line.extend(quoted(b"-", text).bytes()),
        Bulk(text) | Verbatim(text) => line.extend(resp::quote(text).bytes()),
        Integer(number) => line.extend(number.to_string().bytes()),
        BigNumber(digits) => line.extend(digits),
        Double(text) => line.extend([b"(double) ", &text[..]].concat()),
        Boolean(flag) => line.extend(format!("#{flag}").bytes()),
        NullBulk | NullArray => line.extend(b"NULL"),
        Null => line.extend(b"(null)"),
        Array(items) | Push(items) => list(["[", "]"], items, line, self::reply),
        Set(items) => list(["~(", ")"], items, line, self::reply),
        Map(pairs) => list(["{", "}"], pairs, line, |(key, value), line| {
            self::reply(key, line);
            line.extend(b" => ");
            self::reply(value, line);
        }),
    }
}

fn list<T>([open, close]: [&str; 2], items: &[T], line: &mut Vec<u8>, write: fn(&T, &mut Vec<u8>)) {
    line.extend(open.bytes());
    for (index, item) in items.iter().enumerate() {
        line.extend((index > 0).then_some(b','));
        write(item, line);
    }
    line.extend(close.bytes());
}
