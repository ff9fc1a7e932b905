//! The globals that scripts see: a short list of Lua's own, Redis's libraries, and nothing that can
//! be changed.

mod frozen;
pub mod guards;

use frozen::{freeze, read_through, refuse_frozen};

use crate::stdlib;
use crate::vm::{Anchor, Exit, Fault, Frame, Native, Result, Table, Value};

/// Whatever is not named here, such as `io`, `debug`, `dofile` and `setfenv`, is out of reach.
const KEPT: &str = "_VERSION assert collectgarbage error gcinfo getmetatable ipairs load loadstring \
                    next rawequal rawget rawset select setmetatable tonumber tostring type unpack \
                    xpcall";

const GLOBAL_WRAPPERS: &[(&str, Native)] = &[
    ("collectgarbage", guards::collectgarbage),
    ("load", guards::load),
    ("loadstring", guards::loadstring),
    ("rawget", read_through),
    ("rawset", refuse_frozen),
    ("setmetatable", refuse_frozen),
    ("unpack", guards::unpack),
    ("xpcall", guards::xpcall),
];

const LIBRARY_WRAPPERS: &[(&str, &[(&str, Native)])] = &[
    ("coroutine", &[("create", guards::new_coroutine), ("wrap", guards::new_coroutine)]),
    ("math", stdlib::MATH),
    ("string", stdlib::STRING),
    ("table", &[("foreach", read_through), ("insert", guards::insert)]),
];

/// Replaces the state's globals, and returns the real table behind the new ones.
pub fn install<'s>(lua: &mut Frame<'s>, api: Table<'_>) -> Result<Table<'s>> {
    let (stock, globals) = (lua.globals()?, lua.table(0, 40)?);
    copy_fields(lua, stock, globals, KEPT)?;
    frozen::prepare(lua, globals)?;
    wrap(lua, globals, GLOBAL_WRAPPERS)?;
    let pcall = lua.redis_pcall()?;
    lua.set(globals, "pcall", pcall)?;

    for (name, wrappers) in LIBRARY_WRAPPERS {
        let library = stock_library(lua, stock, name)?;
        wrap(lua, library, wrappers)?;
        publish(lua, globals, &[name], library)?;
    }
    let (stock_os, os) = (stock_library(lua, stock, "os")?, lua.table(0, 1)?);
    copy_fields(lua, stock_os, os, "clock")?;
    publish(lua, globals, &["os"], os)?;
    for (name, open) in stdlib::LIBRARIES {
        let library = open(lua)?;
        publish(lua, globals, &[name], library)?;
    }
    publish(lua, globals, &["redis", "server"], api)?;
    hide_string_metatable(lua, globals)?;

    forbid_missing(lua, globals)?;
    let stand_in = publish(lua, globals, &["_G"], globals)?;
    lua.set_globals(stand_in)?;
    Ok(globals)
}

/// Puts another table behind the globals of all code, compiled or not.
pub fn use_globals(lua: &mut Frame<'_>, real: Anchor) -> Result<()> {
    let (stand_in, real) = (lua.globals()?, lua.anchored_table(real)?);
    frozen::redirect(lua, stand_in, real)
}

/// Gives scripts a read-only view of `table`, under each of the names.
pub fn publish<'s>(
    lua: &mut Frame<'s>,
    globals: Table<'_>,
    names: &[&str],
    table: Table<'_>,
) -> Result<Table<'s>> {
    let stand_in = freeze(lua, table)?;
    names.iter().try_for_each(|&name| lua.set(globals, name, stand_in))?;
    Ok(stand_in)
}

/// Makes reading a missing field an error.
pub fn forbid_missing(lua: &mut Frame<'_>, table: Table<'_>) -> Result<()> {
    fn complain(lua: &mut Frame<'_>) -> Result<Exit> {
        Err(match lua.text_in(lua.arg(2))? {
            Some(name) => Fault::new(format!(
                "Script attempted to access nonexistent global variable '{}'",
                String::from_utf8_lossy(&name)
            )),
            None => {
                Fault::new("Second argument to luaProtectedTableError must be a string or number")
            }
        })
    }
    let metatable = stdlib::functions(lua, &[("__index", complain)], Value::Nil)?;
    lua.set_metatable(table, metatable)
}

fn stock_library<'s>(lua: &mut Frame<'s>, stock: Table<'_>, name: &str) -> Result<Table<'s>> {
    Ok(lua.get(stock, name)?.as_table().expect("Lua has this library"))
}

fn copy_fields(lua: &mut Frame<'_>, from: Table<'_>, to: Table<'_>, names: &str) -> Result<()> {
    names.split(' ').try_for_each(|name| {
        let value = lua.get(from, name)?;
        lua.set(to, name, value)
    })
}

fn wrap(lua: &mut Frame<'_>, library: Table<'_>, wrappers: &[(&str, Native)]) -> Result<()> {
    wrappers.iter().try_for_each(|&(name, wrapper)| {
        let original = lua.get(library, name)?;
        let wrapped = lua.function(wrapper, original)?;
        lua.set(library, name, wrapped)
    })
}

/// Methods such as `s:len()` go straight to the real library, which `getmetatable` must not show.
fn hide_string_metatable(lua: &mut Frame<'_>, globals: Table<'_>) -> Result<()> {
    let metatable = lua.metatable("".into())?.expect("strings have a metatable");
    let (shown, library) = (lua.table(0, 1)?, lua.get(globals, "string")?);
    lua.set(shown, "__index", library)?;
    publish(lua, metatable, &["__metatable"], shown).map(drop)
}
