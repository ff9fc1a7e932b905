//! EVAL, EVALSHA and SCRIPT.

use commands::{Args, CommandError, Outcome};
use resp::Reply;
use scripting::Sha;

use super::host::{Invocation, announce};
use super::{Access, Kind, debug, is_flush_mode, refusal};
use crate::dispatch::Call;

const NO_SCRIPT: CommandError =
    CommandError::fixed("NOSCRIPT No matching script. Please use EVAL.");

pub(super) fn eval(call: &mut Call, mut args: Args, reply: &mut Reply, access: Access) -> Outcome {
    announce(call, args);
    if let Some(mode) = call.conn.debug_mode {
        return debug::begin(call, mode, access, args, reply);
    }
    let (source, key_count) = (args.bytes()?, args.parse()?);
    let invocation = Invocation::new(Kind::Script, access, key_count, args)?;
    let shared = call.worker.shared.clone();
    let scripts = &mut shared.scripting.engine.lock().scripts;
    let (sha, has_evicted) = scripts.cache(source).map_err(refusal)?;
    call.worker.stats.evicted_scripts.add(has_evicted.into());
    invocation.run(call, scripts.runnable(&sha).ok_or(NO_SCRIPT)?, reply)
}

pub(super) fn evalsha(
    call: &mut Call,
    mut args: Args,
    reply: &mut Reply,
    access: Access,
) -> Outcome {
    announce(call, args);
    let (sha, key_count) = (Sha::parse(args.bytes()?).ok_or(NO_SCRIPT)?, args.parse()?);
    if call.conn.debug_mode.is_some() {
        return Err(debug::NEEDS_SOURCE);
    }
    let invocation = Invocation::new(Kind::Script, access, key_count, args)?;
    let shared = call.worker.shared.clone();
    let scripts = &mut shared.scripting.engine.lock().scripts;
    invocation.run(call, scripts.runnable(&sha).ok_or(NO_SCRIPT)?, reply)
}

pub fn load(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let source = args.bytes()?;
    let sha = call.shared().scripting.engine.lock().scripts.load(source).map_err(refusal)?;
    Ok(reply.bulk(sha.as_bytes()))
}

pub fn exists(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let scripts = &call.shared().scripting.engine.lock().scripts;
    let replied = reply.array(args.len());
    for name in args.rest() {
        reply.flag(Sha::parse(name).is_some_and(|sha| scripts.source(&sha).is_some()));
    }
    Ok(replied)
}

pub fn show(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let scripts = &call.shared().scripting.engine.lock().scripts;
    let source = Sha::parse(args.bytes()?).and_then(|sha| scripts.source(&sha));
    Ok(reply.bulk(source.ok_or(NO_SCRIPT)?))
}

pub fn flush(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 1 || !args.rest().iter().all(|word| is_flush_mode(word)) {
        return Err(CommandError::fixed("ERR SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    call.shared().scripting.change(|engine| engine.scripts.flush());
    Ok(reply.ok())
}
