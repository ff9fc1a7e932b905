//! `cjson.encode`.

use super::{ARRAY_MARK, JsonSettings, Setting, check_one_argument};
use crate::stdlib::{Buffer, Keys};
use crate::vm::{Exit, Fault, Frame, Result, Table, Value, write_number};

pub fn encode(lua: &mut Frame<'_>) -> Result<Exit> {
    check_one_argument(lua)?;
    let settings = JsonSettings::current(lua)?;
    let mut encoder = Encoder { settings, out: Buffer::default(), depth: 0 };
    encoder.value(lua, lua.arg(1))?;
    lua.give(&encoder.out[..])
}

struct Encoder {
    settings: JsonSettings,
    out: Buffer,
    depth: usize,
}

fn cannot_serialise(value: Value<'_>, reason: &str) -> Fault {
    Fault::new(format!("Cannot serialise {}: {reason}", value.type_name()))
}

impl Encoder {
    fn value(&mut self, lua: &mut Frame<'_>, value: Value<'_>) -> Result<()> {
        match value {
            Value::Nil | Value::Null => self.out.append(b"null"),
            Value::Boolean(true) => self.out.append(b"true"),
            Value::Boolean(false) => self.out.append(b"false"),
            Value::Number(number) => self.number(number),
            Value::String(text) => self.string(&text),
            Value::Table(table) => self.table(lua, table),
            _ => Err(cannot_serialise(value, "type not supported")),
        }
    }

    fn number(&mut self, number: f64) -> Result<()> {
        match self.settings[Setting::EncodeInvalid] {
            0 if !number.is_finite() => {
                Err(cannot_serialise(number.into(), "must not be NaN or Inf"))
            }
            1 if number.is_nan() => self.out.append(b"nan"),
            2 if !number.is_finite() => self.out.append(b"null"),
            _ => {
                write_number(&mut self.out, number, self.settings[Setting::Precision]);
                Ok(())
            }
        }
    }

    fn string(&mut self, mut text: &[u8]) -> Result<()> {
        let needs_escape = |byte: &u8| matches!(byte, ..b' ' | b'"' | b'\\' | b'/' | 0x7f);
        self.out.push(b'"');
        while let Some(at) = text.iter().position(needs_escape) {
            self.out.append(&text[..at])?;
            self.out.push(b'\\');
            match text[at] {
                8 => self.out.push(b'b'),
                12 => self.out.push(b'f'),
                b'\t' => self.out.push(b't'),
                b'\n' => self.out.push(b'n'),
                b'\r' => self.out.push(b'r'),
                byte @ (b'"' | b'\\' | b'/') => self.out.push(byte),
                byte => self.out.append(format!("u{byte:04x}").as_bytes())?,
            }
            text = &text[at + 1..];
        }
        self.out.append(text)?;
        self.out.append(b"\"")
    }

    fn table(&mut self, lua: &mut Frame<'_>, table: Table<'_>) -> Result<()> {
        self.depth += 1;
        if self.depth > self.settings.max_depth(Setting::EncodeDepth) {
            let depth = self.depth;
            return Err(Fault::new(format!("Cannot serialise, excessive nesting ({depth})")));
        }
        lua.session(|session| session.poll())?;
        match lua.scope(|lua| self.array_len(lua, table))? {
            Some(len) => self.array(lua, table, len)?,
            None => self.object(lua, table)?,
        }
        self.depth -= 1;
        Ok(())
    }

    /// Nothing for a table that is written as an object.
    fn array_len(&self, lua: &mut Frame<'_>, table: Table<'_>) -> Result<Option<usize>> {
        if let Some(metatable) = lua.metatable(table.into())?
            && lua.get(metatable, ARRAY_MARK)?.is_true()
        {
            return Ok(Some(lua.len(table)));
        }
        let Keys { count, last_index } = Keys::of(lua, table)?;
        let Some(len @ 1..) = last_index else { return Ok(None) };
        let [ratio, safe] =
            [Setting::SparseRatio, Setting::SparseSafe].map(|it| self.settings[it] as usize);
        match ratio > 0 && len > count * ratio && len > safe {
            false => Ok(Some(len)),
            true if self.settings[Setting::SparseAsObject] == 1 => Ok(None),
            true => Err(cannot_serialise(table.into(), "excessively sparse array")),
        }
    }

    fn array(&mut self, lua: &mut Frame<'_>, table: Table<'_>, len: usize) -> Result<()> {
        self.out.push(b'[');
        for position in 1..=len {
            if position > 1 {
                self.out.append(b",")?;
            }
            lua.scope(|lua| {
                let item = lua.item(table, position)?;
                self.value(lua, item)
            })?;
        }
        self.out.append(b"]")
    }

    fn object(&mut self, lua: &mut Frame<'_>, table: Table<'_>) -> Result<()> {
        self.out.push(b'{');
        let mut separator = &b""[..];
        lua.for_each(table, |lua, key, value| {
            self.out.append(std::mem::replace(&mut separator, b","))?;
            match key {
                Value::String(name) => self.string(&name)?,
                Value::Number(number) => {
                    self.out.push(b'"');
                    self.number(number)?;
                    self.out.push(b'"');
                }
                _ => return Err(cannot_serialise(key, "table key must be a number or string")),
            }
            self.out.push(b':');
            self.value(lua, value)
        })?;
        self.out.append(b"}")
    }
}
