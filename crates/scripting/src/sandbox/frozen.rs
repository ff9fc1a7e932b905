//! Read-only tables, which Lua 5.1 lacks.
//!
//! Scripts get an empty stand-in whose metatable reads from the real table and refuses writes. The
//! few functions that ignore metatables are wrapped to know about stand-ins, and none of them lets
//! a real table or its metatable out.

use crate::vm::{Anchor, Exit, Fault, Frame, Result, Table, Value};

/// From each stand-in to its real table.
const REAL_TABLES: Anchor = Anchor::well_known(0);
const PLAIN_NEXT: Anchor = Anchor::well_known(1);
const WRAPPED_NEXT: Anchor = Anchor::well_known(2);
/// What `getmetatable` gives for a stand-in: an empty stand-in.
const DECOY: Anchor = Anchor::well_known(3);

const READ_ONLY: &str = "Attempt to modify a readonly table";

/// Comes before any [`freeze`]. Gives `globals` the `next` and `pairs` that see through stand-ins.
pub fn prepare(lua: &mut Frame<'_>, globals: Table<'_>) -> Result<()> {
    let (real_tables, decoy, empty) = (lua.table(0, 16)?, lua.table(0, 0)?, lua.table(0, 0)?);
    lua.set_anchored(REAL_TABLES, real_tables.into())?;
    lua.set_anchored(DECOY, decoy.into())?;
    redirect(lua, decoy, empty)?;

    let plain_next = lua.get(globals, "next")?;
    let wrapped_next = lua.function(read_through, plain_next)?;
    lua.set_anchored(PLAIN_NEXT, plain_next)?;
    lua.set_anchored(WRAPPED_NEXT, wrapped_next)?;
    lua.set(globals, "next", wrapped_next)?;
    let pairs = lua.function(pairs, Value::Nil)?;
    lua.set(globals, "pairs", pairs)
}

/// A stand-in for the table.
pub fn freeze<'s>(lua: &mut Frame<'s>, real: Table<'_>) -> Result<Table<'s>> {
    let stand_in = lua.table(0, 0)?;
    redirect(lua, stand_in, real)?;
    Ok(stand_in)
}

/// Makes `stand_in` stand for `real`.
pub fn redirect(lua: &mut Frame<'_>, stand_in: Table<'_>, real: Table<'_>) -> Result<()> {
    lua.scope(|lua| {
        let metatable = lua.table(0, 3)?;
        let refuse = lua.function(|_| Err(Fault::new(READ_ONLY)), Value::Nil)?;
        let (decoy, real_tables) = (lua.anchored(DECOY)?, lua.anchored_table(REAL_TABLES)?);
        lua.set(metatable, "__index", real)?;
        lua.set(metatable, "__newindex", refuse)?;
        lua.set(metatable, "__metatable", decoy)?;
        lua.set_metatable(stand_in, metatable)?;
        lua.set(real_tables, stand_in, real)
    })
}

/// Wraps a function that only reads the table in its first argument.
pub fn read_through(lua: &mut Frame<'_>) -> Result<Exit> {
    match real_first_argument(lua)? {
        Some(real) => lua.delegate_with(1, real.into()),
        None => lua.delegate(),
    }
}

/// Wraps a function that changes the table in its first argument.
pub fn refuse_frozen(lua: &mut Frame<'_>) -> Result<Exit> {
    match real_first_argument(lua)? {
        Some(_) => Err(Fault::bare(READ_ONLY)),
        None => lua.delegate(),
    }
}

fn pairs(lua: &mut Frame<'_>) -> Result<Exit> {
    let table = lua.table_arg(1)?;
    let is_frozen = real_first_argument(lua)?.is_some();
    let next = lua.anchored(if is_frozen { WRAPPED_NEXT } else { PLAIN_NEXT })?;
    lua.give_all(&[next, table.into(), Value::Nil])
}

#[inline]
fn real_first_argument<'s>(lua: &mut Frame<'s>) -> Result<Option<Table<'s>>> {
    let first = lua.arg(1);
    if lua.metatable(first)?.is_none() {
        return Ok(None);
    }
    let real_tables = lua.anchored_table(REAL_TABLES)?;
    Ok(lua.get(real_tables, first)?.as_table())
}
