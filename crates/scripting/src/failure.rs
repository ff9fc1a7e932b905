//! Error replies, in Rust and as the tables that scripts see.

use crate::vm::{Frame, Result, Table, Value};

const COUNTED_FIELD: &str = "ignore_error_stats_update";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// From its code on.
    pub message: Vec<u8>,
    /// It came from [`crate::Host::call`], so the server has counted it already.
    pub is_counted: bool,
}

impl Failure {
    /// With the code ERR.
    pub fn err(message: impl AsRef<[u8]>) -> Self {
        Self { message: [b"ERR ", message.as_ref()].concat(), is_counted: false }
    }

    /// The first word is the code, unless it is the only one.
    pub(crate) fn coded(message: &[u8]) -> Self {
        let message = without_line_end(before_nul(message));
        match message.contains(&b' ') {
            true => Self { message: message.to_vec(), is_counted: false },
            false => Self::err(message),
        }
    }

    pub(crate) fn to_table<'s>(&self, lua: &mut Frame<'s>) -> Result<Table<'s>> {
        let table = lua.table(0, 2)?;
        lua.set(table, "err", &self.message[..])?;
        if self.is_counted {
            lua.set(table, COUNTED_FIELD, true)?;
        }
        Ok(table)
    }

    /// From whatever a script raised.
    pub(crate) fn from_value<'s>(lua: &mut Frame<'s>, error: Value<'s>) -> Result<Self> {
        match (lua.text_in(error)?, error) {
            (Some(text), _) => Ok(Self::err(without_line_end(before_nul(&text)))),
            (None, Value::Table(table)) => Self::from_table(lua, table),
            (None, Value::Boolean(flag)) => Ok(Self::err(flag.to_string())),
            (None, _) => Ok(Self::err(error.type_name())),
        }
    }

    pub(crate) fn from_table(lua: &mut Frame<'_>, table: Table<'_>) -> Result<Self> {
        let text = lua.get(table, "err")?;
        let Some(text) = lua.text_in(text)? else { return Ok(Self::err("unknown error")) };
        Ok(Self {
            message: without_line_end(before_nul(&text)).to_vec(),
            is_counted: matches!(lua.get(table, COUNTED_FIELD)?, Value::Boolean(true)),
        })
    }

    /// The same error, told as part of another.
    pub(crate) fn within(self, context: &str) -> Self {
        Self::err([context.as_bytes(), b": ", &self.message].concat())
    }
}

/// Redis handles errors, statuses and names as C strings.
pub(crate) fn before_nul(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

fn without_line_end(mut text: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    text
}
