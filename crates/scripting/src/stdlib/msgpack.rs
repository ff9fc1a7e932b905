//! `cmsgpack`: MessagePack without its binary and extension types, which Redis's library lacks.

use super::{Buffer, Keys, MAX_NESTING, functions};
use crate::vm::{Exit, Fault, Frame, Native, Result, Table, Value, c_integer};

const FUNCTIONS: &[(&str, Native)] = &[
    ("pack", pack),
    ("unpack", |lua| unpack(lua, 0, 0)),
    ("unpack_limit", |lua| {
        let (limit, offset) = (lua.integer_arg(2)?, lua.optional_integer_arg(3)?);
        unpack(lua, limit, offset.unwrap_or(0))
    }),
    ("unpack_one", |lua| {
        let offset = lua.optional_integer_arg(2)?;
        unpack(lua, 1, offset.unwrap_or(0))
    }),
];

/// Deeper tables are packed as nil, which is how cycles end.
const MAX_PACKED_DEPTH: usize = 16;

const NIL: u8 = 0xc0;
const FALSE: u8 = 0xc2;
const TRUE: u8 = 0xc3;
const FLOAT_32: u8 = 0xca;
const FLOAT_64: u8 = 0xcb;
/// Each is followed by the markers for twice, four and eight times its size, where those exist.
const UNSIGNED_8: u8 = 0xcc;
const SIGNED_8: u8 = 0xd0;
const STRING_8: u8 = 0xd9;
const ARRAY_16: u8 = 0xdc;
const MAP_16: u8 = 0xde;
/// These hold a short length in their own low bits.
const SHORT_MAP: u8 = 0x80;
const SHORT_ARRAY: u8 = 0x90;
const SHORT_STRING: u8 = 0xa0;

pub fn open<'s>(lua: &mut Frame<'s>) -> Result<Table<'s>> {
    let library = functions(lua, FUNCTIONS, Value::Nil)?;
    lua.set(library, "_NAME", "cmsgpack")?;
    lua.set(library, "_VERSION", "lua-cmsgpack 0.4.0")?;
    Ok(library)
}

fn pack(lua: &mut Frame<'_>) -> Result<Exit> {
    if lua.arg_count() == 0 {
        return Err(Fault::argument(0, "MessagePack pack needs input."));
    }
    let mut out = Buffer::default();
    for position in 1..=lua.arg_count() {
        write_value(lua, lua.arg(position), 0, &mut out)?;
    }
    lua.give(&out[..])
}

fn write_value(lua: &mut Frame, value: Value, depth: usize, out: &mut Buffer) -> Result<()> {
    match value {
        Value::Boolean(flag) => out.append(&[if flag { TRUE } else { FALSE }]),
        Value::Number(number) => write_number(number, out),
        Value::String(text) => {
            match text.len() {
                len @ ..32 => out.push(SHORT_STRING | len as u8),
                len => write_unsigned(STRING_8, 1, len as u64, out)?,
            }
            out.append(&text)
        }
        Value::Table(table) if depth < MAX_PACKED_DEPTH => write_table(lua, table, depth + 1, out),
        _ => out.append(&[NIL]),
    }
}

fn write_number(number: f64, out: &mut Buffer) -> Result<()> {
    let whole = c_integer(number);
    match whole {
        _ if whole as f64 != number => match number as f32 {
            short if f64::from(short) == number => write(FLOAT_32, 4, short.to_bits().into(), out),
            _ => write(FLOAT_64, 8, number.to_bits(), out),
        },
        -32..128 => out.append(&[whole as u8]),
        128.. => write_unsigned(UNSIGNED_8, 1, whole as u64, out),
        _ => {
            let size = (65 - whole.leading_ones()).div_ceil(8).next_power_of_two();
            write(SIGNED_8 + size.ilog2() as u8, size, whole as u64, out)
        }
    }
}

fn write_table(lua: &mut Frame, table: Table, depth: usize, out: &mut Buffer) -> Result<()> {
    lua.session(|session| session.poll())?;
    let Keys { count, last_index } = Keys::of(lua, table)?;
    let is_array = last_index == Some(count);
    let (short, long) = if is_array { (SHORT_ARRAY, ARRAY_16) } else { (SHORT_MAP, MAP_16) };
    match count {
        ..16 => out.append(&[short | count as u8])?,
        _ => write_unsigned(long, 2, count as u64, out)?,
    }
    if !is_array {
        return lua.for_each(table, |lua, key, value| {
            write_value(lua, key, depth, out)?;
            write_value(lua, value, depth, out)
        });
    }
    (1..=count).try_for_each(|position| {
        lua.scope(|lua| {
            let item = lua.item(table, position)?;
            write_value(lua, item, depth, out)
        })
    })
}

/// Uses the narrowest marker in the row that starts with `first`, whose number has `least` bytes.
fn write_unsigned(first: u8, least: u32, number: u64, out: &mut Buffer) -> Result<()> {
    let size = (64 - number.leading_zeros()).div_ceil(8).next_power_of_two().max(least);
    write(first + (size / least).ilog2() as u8, size, number, out)
}

fn write(marker: u8, size: u32, bits: u64, out: &mut Buffer) -> Result<()> {
    out.push(marker);
    out.append(&bits.to_be_bytes()[8 - size as usize..])
}

/// With a limit or an offset, the values come after the next offset, which is -1 at the end.
fn unpack(lua: &mut Frame<'_>, limit: i64, offset: i64) -> Result<Exit> {
    let data = lua.text_arg(1)?.bytes();
    let len = data.len();
    if limit < 0 || offset < 0 {
        return Err(Fault::new(format!(
            "Invalid request to unpack with offset of {offset} and limit of {len}."
        )));
    }
    let beyond = || Fault::new(format!("Start offset {offset} greater than input length {len}."));
    let mut rest = data.get(offset as usize..).ok_or_else(beyond)?;
    let takes_all = limit == 0 && offset == 0;
    let mut values = Vec::new();
    while !rest.is_empty() && (takes_all || values.len() < limit as usize) {
        if values.len() == Frame::MAX_VALUES {
            return Err(Fault::new(
                "stack overflow (too many return values at once; use unpack_one or unpack_limit \
                 instead.)",
            ));
        }
        values.push(read_value(lua, &mut rest, 0)?);
    }
    if !takes_all {
        values.insert(0, if rest.is_empty() { -1.0 } else { (len - rest.len()) as f64 }.into());
    }
    lua.give_all(&values)
}

fn read_value<'v, 's: 'v, 'd: 'v>(
    lua: &mut Frame<'s>,
    rest: &mut &'d [u8],
    depth: usize,
) -> Result<Value<'v>> {
    let marker = take(rest, 1)?[0];
    let mut sized = |first: u8, least: u64| read_bits(rest, least << (marker - first));
    let (short, len) = match marker {
        NIL => return Ok(Value::Nil),
        FALSE | TRUE => return Ok((marker == TRUE).into()),
        ..SHORT_MAP | 0xe0.. => return Ok(i32::from(marker as i8).into()),
        FLOAT_32 => return Ok(f64::from(f32::from_bits(sized(FLOAT_32, 4)? as u32)).into()),
        FLOAT_64 => return Ok(f64::from_bits(sized(FLOAT_64, 8)?).into()),
        UNSIGNED_8..SIGNED_8 => return Ok((sized(UNSIGNED_8, 1)? as f64).into()),
        SIGNED_8..=0xd3 => {
            let unused_bits = 64 - (8 << (marker - SIGNED_8));
            return Ok((((sized(SIGNED_8, 1)? << unused_bits) as i64 >> unused_bits) as f64).into());
        }
        SHORT_MAP..SHORT_STRING => (marker & 0xf0, u64::from(marker & 15)),
        SHORT_STRING..NIL => (SHORT_STRING, u64::from(marker & 31)),
        STRING_8..ARRAY_16 => (SHORT_STRING, sized(STRING_8, 1)?),
        ARRAY_16..MAP_16 => (SHORT_ARRAY, sized(ARRAY_16, 2)?),
        MAP_16..0xe0 => (SHORT_MAP, sized(MAP_16, 2)?),
        _ => return Err(Fault::new("Bad data format in input.")),
    };
    match short {
        SHORT_STRING => Ok(take(rest, len)?.into()),
        _ => Ok(read_table(lua, rest, len as usize, short == SHORT_MAP, depth + 1)?.into()),
    }
}

fn read_table<'s>(
    lua: &mut Frame<'s>,
    rest: &mut &[u8],
    len: usize,
    is_map: bool,
    depth: usize,
) -> Result<Table<'s>> {
    if depth > MAX_NESTING {
        return Err(Fault::new("stack overflow (the data nests too deeply)"));
    }
    // The length is only a claim, so it must not size the table.
    let table = lua.table(if is_map { 0 } else { len.min(64) }, 0)?;
    for position in 1..=len {
        lua.scope(|lua| {
            let first = read_value(lua, rest, depth)?;
            if is_map {
                let value = read_value(lua, rest, depth)?;
                lua.set(table, first, value)
            } else {
                lua.set_item(table, position, first)
            }
        })?;
    }
    Ok(table)
}

fn read_bits(rest: &mut &[u8], size: u64) -> Result<u64> {
    Ok(take(rest, size)?.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}

fn take<'d>(rest: &mut &'d [u8], len: u64) -> Result<&'d [u8]> {
    rest.split_off(..len as usize).ok_or_else(|| Fault::new("Missing bytes in input."))
}
