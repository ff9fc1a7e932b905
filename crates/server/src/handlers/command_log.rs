//! Redis's SLOWLOG, and Valkey's COMMANDLOG, which adds logs of large requests and replies.

use commands::{Args, CommandError, Outcome};
use resp::Reply;

use crate::dispatch::{Binding, Call, bind};
use crate::observe::LogKind;

pub const HANDLERS: &[Binding] = &[
    bind("commandlog|get", |call, mut args, reply| {
        let count = count(&mut args)?;
        get(call, kind(args)?, count, reply)
    }),
    bind("commandlog|len", |call, args, reply| len(call, kind(args)?, reply)),
    bind("commandlog|reset", |call, args, reply| reset(call, kind(args)?, reply)),
    bind("slowlog|get", |call, mut args, reply| match args.len() {
        0 => get(call, LogKind::Slow, 10, reply),
        1 => get(call, LogKind::Slow, count(&mut args)?, reply),
        _ => Err(CommandError::subcommand_syntax(args.all())),
    }),
    bind("slowlog|len", |call, _, reply| len(call, LogKind::Slow, reply)),
    bind("slowlog|reset", |call, _, reply| reset(call, LogKind::Slow, reply)),
];

fn count(args: &mut Args) -> Result<usize, CommandError> {
    let refusal = CommandError::fixed("ERR count should be greater than or equal to -1");
    Ok(args.integer_or(-1..=i64::MAX, refusal)?.try_into().unwrap_or(usize::MAX))
}

fn kind(mut args: Args) -> Result<LogKind, CommandError> {
    match args.keyword().as_deref() {
        Some(b"SLOW") => Ok(LogKind::Slow),
        Some(b"LARGE-REQUEST") => Ok(LogKind::LargeRequest),
        Some(b"LARGE-REPLY") => Ok(LogKind::LargeReply),
        _ => Err(CommandError::fixed(
            "ERR type should be one of the following: slow, large-request, large-reply",
        )),
    }
}

fn get(call: &mut Call, kind: LogKind, count: usize, reply: &mut Reply) -> Outcome {
    let log = call.shared().observer.log(kind).lock();
    let entries = log.entries().take(count);
    let replied = reply.array(entries.len());
    for (id, entry) in entries {
        reply.array(6);
        reply.integer(id as i64);
        reply.integer(entry.at);
        reply.integer(entry.measure as i64);
        reply.bulks(&entry.args);
        reply.bulk(&entry.address);
        reply.bulk(&entry.client_name);
    }
    Ok(replied)
}

fn len(call: &mut Call, kind: LogKind, reply: &mut Reply) -> Outcome {
    Ok(reply.count(call.shared().observer.log(kind).lock().entries().len()))
}

fn reset(call: &mut Call, kind: LogKind, reply: &mut Reply) -> Outcome {
    call.shared().observer.log(kind).lock().truncate(0);
    Ok(reply.ok())
}
