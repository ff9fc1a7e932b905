//! A command's reply as a Lua value.

use resp::parse_i64;

use crate::Failure;
use crate::vm::{Fault, Frame, Result, Value};

/// Takes one reply off `input`, which the server itself wrote.
#[inline(always)]
pub fn read<'v, 's: 'v, 'i: 'v>(lua: &mut Frame<'s>, input: &mut &'i [u8]) -> Result<Value<'v>> {
    let end = input.iter().position(|&byte| byte == b'\r').ok_or_else(malformed)?;
    let (&kind, line) = take(input, end)?.split_first().ok_or_else(malformed)?;
    Ok(match (kind, line) {
        (b':', _) => Value::Number(parse_i64(line).ok_or_else(malformed)? as f64),
        (b'$' | b'*', b"-1") => Value::Boolean(false),
        (b'$', _) => take(input, length(line)?)?.into(),
        (b'+', _) => tagged(lua, "ok", line.into())?,
        _ => read_uncommon(lua, kind, line, input)?,
    })
}

/// A table with one field, whose name says what it holds.
#[inline]
pub fn tagged<'s>(lua: &mut Frame<'s>, tag: &str, value: Value<'_>) -> Result<Value<'s>> {
    let table = lua.table(0, 1)?;
    lua.set(table, tag, value)?;
    Ok(table.into())
}

fn read_uncommon<'s>(
    lua: &mut Frame<'s>,
    kind: u8,
    line: &[u8],
    input: &mut &[u8],
) -> Result<Value<'s>> {
    match kind {
        b'*' | b'>' => read_array(lua, length(line)?, input),
        b'%' => read_entries(lua, length(line)?, true, input).and_then(|it| tagged(lua, "map", it)),
        b'~' => {
            read_entries(lua, length(line)?, false, input).and_then(|it| tagged(lua, "set", it))
        }
        b'_' => Ok(Value::Nil),
        b'#' => Ok(Value::Boolean(line == b"t")),
        b',' => {
            let number = str::from_utf8(line).ok().and_then(|text| text.parse::<f64>().ok());
            tagged(lua, "double", number.ok_or_else(malformed)?.into())
        }
        b'(' => tagged(lua, "big_number", line.into()),
        b'-' => Ok(Failure { is_counted: true, ..Failure::coded(line) }.to_table(lua)?.into()),
        b'=' => {
            let text = take(input, length(line)?)?.split_at_checked(4);
            let ((format, text), table) = (text.ok_or_else(malformed)?, lua.table(0, 2)?);
            lua.set(table, "string", text)?;
            lua.set(table, "format", &format[..3])?;
            tagged(lua, "verbatim_string", table.into())
        }
        // Attributes are not shown to scripts.
        b'|' => {
            read_entries(lua, length(line)?, true, input)?;
            let reply = read_array(lua, 1, input)?.as_table().ok_or_else(malformed)?;
            lua.item(reply, 1)
        }
        _ => Err(malformed()),
    }
}

fn read_array<'s>(lua: &mut Frame<'s>, len: usize, input: &mut &[u8]) -> Result<Value<'s>> {
    let table = lua.table(len, 0)?;
    for position in 1..=len {
        lua.scope(|lua| {
            let item = read(lua, input)?;
            lua.set_item(table, position, item)
        })?;
    }
    Ok(table.into())
}

/// A map, or a set as a map to `true`.
fn read_entries<'s>(
    lua: &mut Frame<'s>,
    len: usize,
    has_values: bool,
    input: &mut &[u8],
) -> Result<Value<'s>> {
    let table = lua.table(0, len)?;
    for _ in 0..len {
        lua.scope(|lua| {
            let key = read(lua, input)?;
            let value = if has_values { read(lua, input)? } else { true.into() };
            lua.set(table, key, value)
        })?;
    }
    Ok(table.into())
}

/// Takes `len` bytes, and the line ending after them.
#[inline(always)]
fn take<'i>(input: &mut &'i [u8], len: usize) -> Result<&'i [u8]> {
    Ok(&input.split_off(..len + 2).ok_or_else(malformed)?[..len])
}

#[inline(always)]
fn length(line: &[u8]) -> Result<usize> {
    parse_i64(line).and_then(|len| usize::try_from(len).ok()).ok_or_else(malformed)
}

fn malformed() -> Fault {
    Fault::new("the command gave no reply that a script can read")
}
