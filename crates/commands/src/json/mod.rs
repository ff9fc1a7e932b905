//! JSON documents.
//!
//! With a JSONPath, a command answers for each match, and with a null for one of the wrong type.
//! With a legacy path, which is the default, it gives one answer or an error.

mod change;
mod get;
mod inspect;
mod set;

use std::rc::Rc;

use json::{Json, JsonError, Path};

use crate::{Args, Binding, CommandError, bind};

pub const HANDLERS: &[Binding] = &[
    bind("json.arrappend", change::arrappend),
    bind("json.arrindex", inspect::arrindex),
    bind("json.arrinsert", change::arrinsert),
    bind("json.arrlen", inspect::arrlen),
    bind("json.arrpop", change::arrpop),
    bind("json.arrtrim", change::arrtrim),
    bind("json.clear", set::clear),
    bind("json.debug|help", inspect::help),
    bind("json.debug|memory", inspect::memory),
    bind("json.del", set::del),
    bind("json.forget", set::del),
    bind("json.get", get::get),
    bind("json.merge", set::merge),
    bind("json.mget", get::mget),
    bind("json.mset", set::mset),
    bind("json.numincrby", change::numincrby),
    bind("json.nummultby", change::nummultby),
    bind("json.objkeys", inspect::objkeys),
    bind("json.objlen", inspect::objlen),
    bind("json.resp", inspect::resp),
    bind("json.set", set::set),
    bind("json.strappend", change::strappend),
    bind("json.strlen", inspect::strlen),
    bind("json.toggle", change::toggle),
    bind("json.type", inspect::type_),
];

const NO_DOCUMENT: CommandError =
    CommandError::fixed("ERR could not perform this operation on a key that doesn't exist");

impl From<JsonError> for CommandError {
    fn from(error: JsonError) -> Self {
        match error {
            // Redis gives the parser's message without a code.
            JsonError::Syntax(message) => Self::new(message),
            _ => Self::new(format!("ERR {error}")),
        }
    }
}

fn no_match(path: &Path) -> CommandError {
    CommandError::new(format!("ERR Path '{}' does not exist", path.text()))
}

fn wrong_type(expected: &str, found: &Json) -> CommandError {
    let found = found.type_name();
    CommandError::new(format!(
        "WRONGTYPE wrong type of path value - expected {expected} but found {found}"
    ))
}

/// A key, and a path that is the root if it is left out.
fn key_and_path<'a>(args: &mut Args<'a>) -> Result<(&'a [u8], Rc<Path>), CommandError> {
    Ok((args.bytes()?, Path::parse(args.optional().unwrap_or(b"."))?))
}

fn only_key_and_path(mut args: Args<'_>) -> Result<(&[u8], Rc<Path>), CommandError> {
    let parsed = key_and_path(&mut args)?;
    args.finish().map(|()| parsed)
}

fn integer_or(args: &mut Args, default: i64) -> Result<i64, CommandError> {
    if args.is_empty() { Ok(default) } else { args.parse() }
}
