//! `redis.register_function`, and the globals that a library sees while it loads.

use std::collections::BTreeMap;

use crate::vm::{Exit, Fault, Frame, Result, Table, Value};
use crate::{Failure, Function, ScriptFlags, api, sandbox, shebang, stdlib};

/// Functions by their names in lower case.
pub type Registered = BTreeMap<Vec<u8>, Function>;

pub fn globals<'s>(lua: &mut Frame<'s>) -> Result<Table<'s>> {
    let (globals, api) = (lua.table(0, 2)?, api::basics(lua)?);
    stdlib::add_functions(lua, api, &[("register_function", register_function)], Value::Nil)?;
    sandbox::forbid_missing(lua, api)?;
    sandbox::publish(lua, globals, &["redis", "server"], api)?;
    sandbox::forbid_missing(lua, globals)?;
    Ok(globals)
}

#[derive(Default)]
struct Declaration {
    name: Option<Vec<u8>>,
    description: Option<Vec<u8>>,
    flags: ScriptFlags,
    /// The callback's field, in the script's own mix of cases.
    callback_field: Option<Vec<u8>>,
}

/// `$` stands for the function's name.
fn misuse(message: &str) -> Fault {
    Failure::err(message.replace('$', "redis.register_function")).into()
}

fn register_function(lua: &mut Frame<'_>) -> Result<Exit> {
    if lua.session(|session| session.registered.is_none()) {
        return Err(misuse("$ can only be called on FUNCTION LOAD command"));
    }
    let (declaration, callback) = match lua.arg_count() {
        1 => read_named(lua)?,
        2 => read_positional(lua)?,
        _ => return Err(misuse("wrong number of arguments to $")),
    };
    let Declaration { name, description, flags, .. } = declaration;
    let name = name.ok_or_else(|| misuse("$ must get a function name argument"))?;
    let callback = callback.ok_or_else(|| misuse("$ must get a callback argument"))?;
    shebang::check_name(&name)?;

    lua.with_session(|lua, session| {
        let (registered, key) =
            (session.registered.get_or_insert_default(), name.to_ascii_lowercase());
        if registered.contains_key(&key) {
            return Err(misuse("Function already exists in the library"));
        }
        registered.insert(key, Function { name, description, flags, body: lua.anchor(callback)? });
        lua.give_all(&[])
    })
}

fn read_positional<'s>(lua: &mut Frame<'s>) -> Result<(Declaration, Option<Value<'s>>)> {
    let name = text(lua, lua.arg(1), "first argument to $ must be a string")?;
    let callback @ Value::Function(_) = lua.arg(2) else {
        return Err(misuse("second argument to $ must be a function"));
    };
    Ok((Declaration { name: Some(name), ..Declaration::default() }, Some(callback)))
}

fn read_named<'s>(lua: &mut Frame<'s>) -> Result<(Declaration, Option<Value<'s>>)> {
    let Value::Table(fields) = lua.arg(1) else {
        return Err(misuse(
            "calling $ with a single argument is only applicable to Lua table (representing named \
             arguments).",
        ));
    };
    let mut declaration = Declaration::default();
    lua.for_each(fields, |lua, key, value| declaration.read_field(lua, key, value))?;
    let callback = declaration.callback_field.as_deref().map(|field| lua.get(fields, field));
    Ok((declaration, callback.transpose()?))
}

impl Declaration {
    fn read_field<'s>(
        &mut self,
        lua: &mut Frame<'s>,
        key: Value<'s>,
        value: Value<'s>,
    ) -> Result<()> {
        let key = text(lua, key, "named argument key given to $ is not a string")?;
        match (&key.to_ascii_lowercase()[..], value) {
            (b"function_name", _) => {
                let complaint = "function_name argument given to $ must be a string";
                self.name = Some(text(lua, value, complaint)?);
            }
            (b"description", _) => {
                let complaint = "description argument given to $ must be a string";
                self.description = Some(text(lua, value, complaint)?);
            }
            (b"callback", Value::Function(_)) => self.callback_field = Some(key),
            (b"callback", _) => {
                return Err(misuse("callback argument given to $ must be a function"));
            }
            (b"flags", Value::Table(names)) => self.flags = read_flags(lua, names)?,
            (b"flags", _) => {
                return Err(misuse(
                    "flags argument to $ must be a table representing function flags",
                ));
            }
            _ => return Err(misuse("unknown argument given to $")),
        }
        Ok(())
    }
}

fn read_flags(lua: &mut Frame<'_>, names: Table<'_>) -> Result<ScriptFlags> {
    let mut flags = ScriptFlags::empty();
    for position in 1.. {
        let name = lua.item(names, position)?;
        if name.is_nil() {
            break;
        }
        let flag = name.as_bytes().and_then(|name| ScriptFlags::named(&name.to_ascii_lowercase()));
        flags |= flag.ok_or_else(|| misuse("unknown flag given"))?;
    }
    Ok(flags)
}

fn text<'s>(lua: &mut Frame<'s>, value: Value<'s>, complaint: &str) -> Result<Vec<u8>> {
    lua.text_in(value)?.map(|text| text.to_vec()).ok_or_else(|| misuse(complaint))
}
