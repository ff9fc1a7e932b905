//! Replacements for those of Lua's own functions that could crash the server, load bytecode, or
//! keep a script from being killed. Each has the original as its upvalue.

use std::ffi::CString;

use super::frozen::refuse_frozen;
use crate::failure::before_nul;
use crate::stdlib::Buffer;
use crate::vm::{Exit, Fault, Frame, Result, Value, c_integer};

pub fn loadstring(lua: &mut Frame<'_>) -> Result<Exit> {
    let source = lua.text_arg(1)?;
    compile(lua, &source, &source)
}

/// Reads the whole source first: it is not safe to run a script in the middle of Lua's parser.
pub fn load(lua: &mut Frame<'_>) -> Result<Exit> {
    let reader @ Value::Function(_) = lua.arg(1) else { return Err(lua.wrong_type(1, "function")) };
    let mut source = Buffer::default();
    let mut error = None;
    while error.is_none() {
        let before = source.len();
        error = lua.scope(|lua| -> Result<_> {
            lua.session(|session| session.poll())?;
            Ok(match lua.call(reader, &[], None)? {
                Ok(Value::Nil) => None,
                Ok(piece) => match lua.text_in(piece)? {
                    Some(piece) => source.append(&piece).map(|()| None)?,
                    None => Some(b"reader function must return a string".to_vec()),
                },
                Err(error) => Some(error.as_bytes().unwrap_or(b"reader function failed").to_vec()),
            })
        })?;
        if error.is_none() && source.len() == before {
            return compile(lua, &source, b"=(load)");
        }
    }
    lua.give_all(&[Value::Nil, error.as_deref().map_or(Value::Nil, Value::from)])
}

fn compile(lua: &mut Frame<'_>, source: &[u8], default_name: &[u8]) -> Result<Exit> {
    let name = if lua.arg(2).is_nil() { default_name } else { lua.text_arg(2)?.bytes() };
    let name = CString::new(before_nul(name)).unwrap_or_default();
    match lua.compile(source, &name)? {
        Ok(function) => lua.give(function),
        Err(message) => lua.give_all(&[Value::Nil, message]),
    }
}

/// The original's count of values can overflow.
pub fn unpack(lua: &mut Frame<'_>) -> Result<Exit> {
    if lua.arg_count() > 1 {
        lua.table_arg(1)?;
        let first = lua.optional_integer_arg(2)?.unwrap_or(1) as i32;
        let last = lua.optional_integer_arg(3)?.unwrap_or(0) as i32;
        if i64::from(last) - i64::from(first) >= Frame::MAX_VALUES as i64 {
            return Err(Fault::new("too many results to unpack"));
        }
    }
    lua.delegate()
}

/// The original moves every index above the position, also those that hold nothing, and no hook runs
/// meanwhile. From the lowest position that takes a minute.
pub fn insert(lua: &mut Frame<'_>) -> Result<Exit> {
    const LOWEST_POSITION: i32 = -100_000;
    if lua.arg_count() == 3
        && lua.number_in(lua.arg(2))?.is_some_and(|at| (c_integer(at) as i32) < LOWEST_POSITION)
    {
        return Err(Fault::argument(2, "position out of bounds"));
    }
    refuse_frozen(lua)
}

/// No memory limit ends the original's loop over an empty string.
pub fn rep(lua: &mut Frame<'_>) -> Result<Exit> {
    match lua.arg(1).as_bytes() {
        Some([]) => lua.integer_arg(2).and_then(|_| lua.give("")),
        _ => lua.delegate(),
    }
}

/// Lua runs no hook inside the handler of an error that a hook raised, so once the script has been
/// killed its handler must not run.
pub fn xpcall(lua: &mut Frame<'_>) -> Result<Exit> {
    fn handle(lua: &mut Frame<'_>) -> Result<Exit> {
        if lua.session(|session| session.is_stopped()) {
            return lua.give(lua.arg(1));
        }
        let handler = lua.upvalue()?;
        let (Ok(result) | Err(result)) = lua.call(handler, &[lua.arg(1)], None)?;
        lua.give(result)
    }
    if lua.arg_count() < 2 {
        return lua.delegate();
    }
    let handler = lua.function(handle, lua.arg(2))?;
    lua.delegate_with(2, handler)
}

/// Each coroutine counts its own instructions, so many short ones would never reach the hook.
pub fn new_coroutine(lua: &mut Frame<'_>) -> Result<Exit> {
    lua.session(|session| session.poll())?;
    lua.delegate()
}

pub fn collectgarbage(lua: &mut Frame<'_>) -> Result<Exit> {
    lua.session(|session| session.has_tuned_collector = true);
    lua.delegate()
}
