//! The libraries that Redis adds to Lua's own, and the parts of those that larder replaces.

mod bit;
mod json;
mod msgpack;
mod patterns;
mod random;
mod structs;

use std::ops::{Deref, DerefMut};

pub use json::JsonSettings;
pub use patterns::STRING;
pub use random::{MATH, Random};

use crate::vm::{Fault, Frame, Native, Result, Table, Value};

type Open = for<'s> fn(&mut Frame<'s>) -> Result<Table<'s>>;

pub const LIBRARIES: [(&str, Open); 4] = [
    ("bit", |lua| functions(lua, bit::FUNCTIONS, Value::Nil)),
    ("cjson", json::open),
    ("cmsgpack", msgpack::open),
    ("struct", |lua| functions(lua, structs::FUNCTIONS, Value::Nil)),
];

/// Whatever a script sets, tables nest no deeper in JSON or MessagePack. This bounds recursion.
const MAX_NESTING: usize = 2000;

/// A new table of functions that share an upvalue.
pub fn functions<'s>(
    lua: &mut Frame<'s>,
    natives: &[(&str, Native)],
    upvalue: Value<'_>,
) -> Result<Table<'s>> {
    let table = lua.table(0, natives.len())?;
    add_functions(lua, table, natives, upvalue)?;
    Ok(table)
}

pub fn add_functions(
    lua: &mut Frame<'_>,
    table: Table<'_>,
    natives: &[(&str, Native)],
    upvalue: Value<'_>,
) -> Result<()> {
    lua.scope(|lua| {
        natives.iter().try_for_each(|&(name, native)| {
            let function = lua.function(native, upvalue)?;
            lua.set(table, name, function)
        })
    })
}

/// A string in the making. Tables can share parts, so a small one may stand for an endless text.
#[derive(Default)]
pub struct Buffer(Vec<u8>);

impl Buffer {
    const MAX_LEN: usize = 1 << 30;

    #[inline]
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if self.0.len() + bytes.len() > Self::MAX_LEN {
            return Err(Fault::new("the result would be longer than 1 GB"));
        }
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}

/// What the keys of a table are like, which decides between an array and a map.
struct Keys {
    count: usize,
    /// The greatest, if all are integers from 1 up.
    last_index: Option<usize>,
}

impl Keys {
    fn of(lua: &mut Frame<'_>, table: Table<'_>) -> Result<Self> {
        let mut keys = Self { count: 0, last_index: Some(0) };
        lua.for_each(table, |_, key, _| {
            keys.count += 1;
            keys.last_index = match (key, keys.last_index) {
                (Value::Number(index), Some(last)) if index >= 1.0 && index.fract() == 0.0 => {
                    Some(last.max(index as usize))
                }
                _ => None,
            };
            Ok(())
        })?;
        Ok(keys)
    }
}
