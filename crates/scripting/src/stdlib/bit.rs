//! `bit`: operations on 32-bit integers, as in LuaBitOp.

use crate::vm::{Exit, Frame, Native, Result};

pub const FUNCTIONS: &[(&str, Native)] = &[
    ("arshift", |lua| shift(lua, |bits, by| (bits as i32 >> by) as u32)),
    ("band", |lua| fold(lua, |left, right| left & right)),
    ("bnot", |lua| map(lua, |bits| !bits)),
    ("bor", |lua| fold(lua, |left, right| left | right)),
    ("bswap", |lua| map(lua, u32::swap_bytes)),
    ("bxor", |lua| fold(lua, |left, right| left ^ right)),
    ("lshift", |lua| shift(lua, |bits, by| bits << by)),
    ("rol", |lua| shift(lua, u32::rotate_left)),
    ("ror", |lua| shift(lua, u32::rotate_right)),
    ("rshift", |lua| shift(lua, |bits, by| bits >> by)),
    ("tobit", |lua| map(lua, |bits| bits)),
    ("tohex", tohex),
];

/// Adding 2^52 + 2^51 rounds to an integer, and leaves it in the double's lowest bits.
fn bits_arg(lua: &mut Frame<'_>, position: usize) -> Result<u32> {
    Ok((lua.number_arg(position)? + (3u64 << 51) as f64).to_bits() as u32)
}

fn map(lua: &mut Frame<'_>, operation: fn(u32) -> u32) -> Result<Exit> {
    let bits = bits_arg(lua, 1)?;
    lua.give(operation(bits) as i32)
}

fn shift(lua: &mut Frame<'_>, operation: fn(u32, u32) -> u32) -> Result<Exit> {
    let (bits, by) = (bits_arg(lua, 1)?, bits_arg(lua, 2)?);
    lua.give(operation(bits, by % 32) as i32)
}

fn fold(lua: &mut Frame<'_>, operation: fn(u32, u32) -> u32) -> Result<Exit> {
    let mut bits = bits_arg(lua, 1)?;
    for position in 2..=lua.arg_count() {
        bits = operation(bits, bits_arg(lua, position)?);
    }
    lua.give(bits as i32)
}

/// A negative number of digits asks for capitals.
fn tohex(lua: &mut Frame<'_>) -> Result<Exit> {
    let bits = bits_arg(lua, 1)?;
    let digits = if lua.arg_count() < 2 { 8 } else { bits_arg(lua, 2)? as i32 };
    let text = if digits < 0 { format!("{bits:08X}") } else { format!("{bits:08x}") };
    lua.give(&text[8 - digits.unsigned_abs().min(8) as usize..])
}
