//! The table that scripts know as `redis` and as `server`.

use resp::{DoubleText, Protocol, Reply};
use smallvec::SmallVec;

use crate::interpreter::Purpose;
use crate::stdlib::{add_functions, functions};
use crate::vm::{Exit, Frame, Native, Result, Table, Value, c_integer};
use crate::{BadCommand, Failure, Sha, debugger, to_lua};

const FUNCTIONS: &[(&str, Native)] = &[
    ("acl_check_cmd", acl_check_cmd),
    ("call", call),
    ("error_reply", error_reply),
    ("pcall", pcall),
    ("set_repl", set_repl),
    ("setresp", setresp),
    ("sha1hex", sha1hex),
    ("status_reply", status_reply),
];

/// Effects are always what is replicated.
const SCRIPT_FUNCTIONS: &[(&str, Native)] = &[
    ("breakpoint", debugger::breakpoint),
    ("debug", debugger::debug),
    ("replicate_commands", |lua| lua.give(true)),
];

const REPLICATION_TARGETS: [(&str, i32); 5] =
    [("REPL_NONE", 0), ("REPL_AOF", 1), ("REPL_REPLICA", 2), ("REPL_SLAVE", 2), ("REPL_ALL", 3)];
const LOG_LEVELS: [&str; 4] = ["LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"];

pub fn table<'s>(lua: &mut Frame<'s>, purpose: Purpose) -> Result<Table<'s>> {
    let table = basics(lua)?;
    add_functions(lua, table, FUNCTIONS, Value::Nil)?;
    if purpose == Purpose::Scripts {
        add_functions(lua, table, SCRIPT_FUNCTIONS, Value::Nil)?;
    }
    REPLICATION_TARGETS.into_iter().try_for_each(|(name, bits)| lua.set(table, name, bits))?;
    Ok(table)
}

/// The part that a library also has while it loads.
pub fn basics<'s>(lua: &mut Frame<'s>) -> Result<Table<'s>> {
    let table = functions(lua, &[("log", log)], Value::Nil)?;
    (0..).zip(LOG_LEVELS).try_for_each(|(level, name)| lua.set(table, name, level))?;
    let parts = spec::REDIS_VERSION.split('.').filter_map(|part| part.parse::<i32>().ok());
    lua.set(table, "REDIS_VERSION", spec::REDIS_VERSION)?;
    lua.set(table, "REDIS_VERSION_NUM", parts.fold(0, |number, part| number << 8 | part))?;
    Ok(table)
}

fn call(lua: &mut Frame<'_>) -> Result<Exit> {
    run_command(lua)?.map_err(Into::into)
}

fn pcall(lua: &mut Frame<'_>) -> Result<Exit> {
    run_command(lua)?.or_else(|failure| give_error(lua, &failure))
}

#[inline(always)]
fn run_command(lua: &mut Frame<'_>) -> Result<std::result::Result<Exit, Failure>> {
    let (mut numbers, mut args) = (Numbers::new(), Command::new());
    if let Err(failure) = read_command(lua, &mut numbers, &mut args) {
        return Ok(Err(failure));
    }
    lua.with_session(|lua, session| {
        session.check_running()?;
        let outcome = match session.host.call(&args, session.replies) {
            Ok(()) => give_reply(lua, session.replies).map(Ok),
            Err(message) => Ok(Err(Failure { is_counted: true, ..Failure::coded(&message) })),
        };
        session.replies.output.clear();
        outcome
    })
}

#[inline(always)]
fn give_reply(lua: &mut Frame<'_>, reply: &Reply) -> Result<Exit> {
    let joined;
    let mut bytes = match reply.output.as_contiguous() {
        Some(bytes) => bytes,
        None => {
            joined = reply.output.to_vec();
            &joined
        }
    };
    let value = to_lua::read(lua, &mut bytes)?;
    lua.give(value)
}

type Command<'a> = SmallVec<[&'a [u8]; 16]>;
/// The arguments that were numbers, each with its index. Lua strings would cost it garbage.
type Numbers = SmallVec<[(usize, DoubleText); 4]>;

/// Numbers keep all their digits, which Lua's own conversion would cut to 14.
#[inline(always)]
fn read_command<'a, 's: 'a>(
    lua: &Frame<'s>,
    numbers: &'a mut Numbers,
    args: &mut Command<'a>,
) -> std::result::Result<(), Failure> {
    if lua.arg_count() == 0 {
        return Err(Failure::err("Please specify at least one argument for this redis lib call"));
    }
    for position in 1..=lua.arg_count() {
        args.push(match lua.arg(position) {
            Value::String(text) => text.bytes(),
            Value::Number(number) => {
                // Adding zero turns -0 into 0.
                numbers.push((args.len(), DoubleText::new(number + 0.0)));
                b""
            }
            _ => {
                let message = "Lua redis lib command arguments must be strings or integers";
                return Err(Failure::err(message));
            }
        });
    }
    numbers.iter().for_each(|(index, text)| args[*index] = text.as_bytes());
    Ok(())
}

fn give_error(lua: &mut Frame<'_>, failure: &Failure) -> Result<Exit> {
    let table = failure.to_table(lua)?;
    lua.give(table)
}

fn refuse(message: &str) -> Result<Exit> {
    Err(Failure::err(message).into())
}

fn acl_check_cmd(lua: &mut Frame<'_>) -> Result<Exit> {
    let (mut numbers, mut args) = (Numbers::new(), Command::new());
    read_command(lua, &mut numbers, &mut args)?;
    match lua.session(|session| session.host.is_permitted(&args)) {
        Ok(permitted) => lua.give(permitted),
        Err(BadCommand::Unknown) => refuse("Invalid command passed to redis.acl_check_cmd()"),
        Err(BadCommand::Arity) => refuse("Wrong number of args for redis.acl_check_cmd()"),
    }
}

fn sole_string<'s>(lua: &Frame<'s>) -> std::result::Result<&'s [u8], Failure> {
    let text = lua.arg(1).as_bytes().filter(|_| lua.arg_count() == 1);
    text.ok_or_else(|| Failure::err("wrong number or type of arguments"))
}

fn error_reply(lua: &mut Frame<'_>) -> Result<Exit> {
    let coded = |text: &[u8]| Failure::coded(text.strip_prefix(b"-").unwrap_or(text));
    let (Ok(failure) | Err(failure)) = sole_string(lua).map(coded);
    give_error(lua, &failure)
}

fn status_reply(lua: &mut Frame<'_>) -> Result<Exit> {
    match sole_string(lua) {
        Ok(text) => to_lua::tagged(lua, "ok", text.into()).and_then(|table| lua.give(table)),
        Err(failure) => give_error(lua, &failure),
    }
}

fn sha1hex(lua: &mut Frame<'_>) -> Result<Exit> {
    if lua.arg_count() != 1 {
        return refuse("wrong number of arguments");
    }
    let text = lua.text_in(lua.arg(1))?;
    lua.give(Sha::of(text.as_deref().unwrap_or_default()).as_bytes())
}

/// Whatever is not a number counts as zero.
fn sole_integer(lua: &mut Frame<'_>, function: &str) -> Result<i64> {
    if lua.arg_count() != 1 {
        return Err(Failure::err(format!("redis.{function}() requires one argument.")).into());
    }
    Ok(lua.number_in(lua.arg(1))?.map_or(0, c_integer))
}

fn setresp(lua: &mut Frame<'_>) -> Result<Exit> {
    let protocol = match sole_integer(lua, "setresp")? {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return refuse("RESP version must be 2 or 3."),
    };
    lua.session(|session| session.replies.protocol = protocol);
    lua.give_all(&[])
}

fn set_repl(lua: &mut Frame<'_>) -> Result<Exit> {
    let targets @ 0..=3 = sole_integer(lua, "set_repl")? else {
        return refuse(
            "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
        );
    };
    // The append-only file and the replicas read one log.
    lua.session(|session| session.host.set_logged(targets != 0));
    lua.give_all(&[])
}

fn log(lua: &mut Frame<'_>) -> Result<Exit> {
    if lua.arg_count() < 2 {
        return refuse("redis.log() requires two arguments or more.");
    }
    let Some(level) = lua.number_in(lua.arg(1))? else {
        return refuse("First argument must be a number (log level).");
    };
    let mut words = Vec::new();
    for position in 2..=lua.arg_count() {
        words.extend(lua.text_in(lua.arg(position))?.map(|text| text.bytes()));
    }
    let line = || String::from_utf8_lossy(&words.join(&b' ')).into_owned();
    match c_integer(level) {
        0 => tracing::trace!("{}", line()),
        1 => tracing::debug!("{}", line()),
        2 => tracing::info!("{}", line()),
        3 => tracing::warn!("{}", line()),
        _ => return refuse("Invalid log level."),
    }
    lua.give_all(&[])
}
