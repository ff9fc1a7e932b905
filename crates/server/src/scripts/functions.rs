//! FCALL and FUNCTION.

use std::time::Duration;

use commands::{Args, CommandError, Keyword, Outcome};
use rdb::payload::{self, NoFunctions, Payload};
use resp::Reply;
use scripting::{Function, Library, OnConflict};
use spec::glob;

use super::host::{Invocation, announce};
use super::{Access, Kind, is_flush_mode, refusal};
use crate::dispatch::Call;

/// How long a library's body may run.
const LOAD_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) fn fcall(call: &mut Call, mut args: Args, reply: &mut Reply, access: Access) -> Outcome {
    announce(call, args);
    let shared = call.worker.shared.clone();
    let libraries = &mut shared.scripting.engine.lock().libraries;
    let function = libraries.runnable(args.bytes()?);
    let function = function.ok_or(CommandError::fixed("ERR Function not found"))?;
    let key_count = args.parse().or(Err(CommandError::fixed("ERR Bad number of keys provided")))?;
    Invocation::new(Kind::Function, access, key_count, args)?.run(call, function, reply)
}

pub fn load(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let mut on_conflict = OnConflict::Refuse;
    while args.len() > 1 {
        if !args.eat("REPLACE") {
            return Err(CommandError::new([b"ERR Unknown option given: ", args.bytes()?].concat()));
        }
        on_conflict = OnConflict::Replace;
    }
    let names = load_all(call, &[args.bytes()?], on_conflict)?;
    Ok(reply.bulk(names.concat()))
}

pub fn dump(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let engine = call.shared().scripting.engine.lock();
    let sources = engine.libraries.iter().map(|library| &library.source);
    Ok(reply.bulk(payload::dump_functions(sources, call.worker.db.config())))
}

pub fn restore(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let payload = args.bytes()?;
    let on_conflict = match args.keyword().as_deref() {
        _ if !args.is_empty() => return Err(CommandError::subcommand_syntax(args.all())),
        None | Some(b"APPEND") => OnConflict::Append,
        Some(b"REPLACE") => OnConflict::Replace,
        Some(b"FLUSH") => OnConflict::Flush,
        Some(_) => {
            return Err(CommandError::fixed(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
            ));
        }
    };
    let payload = Payload::open(payload).or(Err(CommandError::BAD_PAYLOAD))?;
    let sources = payload.functions().map_err(|reason| {
        CommandError::fixed(match reason {
            NoFunctions::OtherType => "ERR given type is not a function",
            NoFunctions::Draft => "ERR Pre-GA function format not supported",
            NoFunctions::Damaged => "ERR Failed loading library payload",
        })
    })?;
    load_all(call, &Vec::from_iter(sources.iter().map(Vec::as_slice)), on_conflict)?;
    Ok(reply.ok())
}

/// Loads all of the libraries or none, and gives their names.
fn load_all(
    call: &mut Call,
    sources: &[&[u8]],
    on_conflict: OnConflict,
) -> Result<Vec<Vec<u8>>, CommandError> {
    // What a primary has loaded must load here too, however slow this machine is.
    let patience = (!call.db().is_replaying()).then_some(LOAD_TIMEOUT);
    let scripting = &call.shared().scripting;
    let names = scripting.change(|engine| engine.libraries.load(sources, on_conflict, patience));
    let names = names.map_err(refusal)?;
    call.db().note_change();
    Ok(names)
}

pub fn delete(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let name = args.bytes()?;
    if !call.shared().scripting.change(|engine| engine.libraries.delete(name)) {
        return Err(CommandError::fixed("ERR Library not found"));
    }
    call.db().note_change();
    Ok(reply.ok())
}

pub fn flush(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    match args.rest() {
        [_, _, ..] => return Err(CommandError::subcommand_syntax(args.all())),
        [word] if !is_flush_mode(word) => {
            return Err(CommandError::fixed("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"));
        }
        _ => call.shared().scripting.change(|engine| engine.libraries.flush()),
    }
    call.db().note_change();
    Ok(reply.ok())
}

pub fn list(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let (mut with_code, mut pattern) = (false, None);
    while let Some(word) = args.optional() {
        match &*Keyword::new(word) {
            b"WITHCODE" if !with_code => with_code = true,
            b"LIBRARYNAME" if pattern.is_none() => {
                let missing = CommandError::fixed("ERR library name argument was not given");
                pattern = Some(args.optional().ok_or(missing)?);
            }
            _ => return Err(CommandError::new([b"ERR Unknown argument ", word].concat())),
        }
    }
    let engine = call.shared().scripting.engine.lock();
    let is_selected =
        |library: &&Library| pattern.is_none_or(|it| glob::matches(it, &library.name, true));
    let selected = Vec::from_iter(engine.libraries.iter().filter(is_selected));
    let replied = reply.array(selected.len());
    selected.into_iter().for_each(|library| write_library(library, with_code, reply));
    Ok(replied)
}

fn write_library(library: &Library, with_code: bool, reply: &mut Reply) {
    reply.map(3 + usize::from(with_code));
    reply.bulk("library_name");
    reply.bulk(&library.name);
    reply.bulk("engine");
    reply.bulk("LUA");
    reply.bulk("functions");
    reply.array(library.functions.len());
    library.functions.iter().for_each(|function| write_function(function, reply));
    if with_code {
        reply.bulk("library_code");
        reply.bulk(&library.source);
    }
}

fn write_function(function: &Function, reply: &mut Reply) {
    reply.map(3);
    reply.bulk("name");
    reply.bulk(&function.name);
    reply.bulk("description");
    reply.bulk_or_null(function.description.as_ref());
    reply.bulk("flags");
    reply.set(function.flags.iter().count());
    function.flags.names().for_each(|name| _ = reply.simple(name));
}
