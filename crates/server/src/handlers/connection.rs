//! The small commands of a connection.

use commands::{Args, CommandError, Outcome};
use identity::Greeting;
use resp::{Protocol, Reply};

use super::auth;
use crate::connection::{Modes, State};
use crate::dispatch::{Binding, Call, Context, bind};

pub const HANDLERS: &[Binding] = &[
    bind("echo", echo),
    bind("hello", hello),
    bind("ping", ping),
    bind("quit", quit),
    bind("reset", reset),
    bind("time", time),
];

fn ping(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let as_message = call.conn.modes.contains(Modes::SUBSCRIBED)
        && !reply.is_resp3()
        && matches!(call.context, Context::Alone | Context::Transaction);
    match args.rest() {
        [_, _, ..] => Err(CommandError::arity("ping")),
        words if as_message => {
            Ok(reply.bulks([b"pong", words.first().copied().unwrap_or_default()]))
        }
        [message] => Ok(reply.bulk(message)),
        [] => Ok(reply.raw(b"+PONG\r\n")),
    }
}

fn echo(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let text = args.bytes()?;
    if call.db().is_replaying() {
        call.shared().terms.note_echo(text);
        crate::slots::note_echo(&call.worker.shared, &mut call.worker.db, text);
    }
    Ok(reply.bulk(text))
}

fn quit(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    call.conn.state = State::Closing;
    Ok(reply.ok())
}

fn time(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    let micros = call.shared().keyspace.clock().unix_micros();
    reply.array(2);
    reply.bulk_integer(micros / 1_000_000);
    Ok(reply.bulk_integer(micros % 1_000_000))
}

fn hello(call: &mut Call, args: Args, reply: &mut Reply) -> Outcome {
    let Greeting { protocol, login, name } =
        Greeting::parse(args.rest()).map_err(CommandError::new)?;
    if let Some((user, password)) = login {
        auth::log_in(call, user, password)?;
    }
    if call.conn.modes.contains(Modes::STRANGER) {
        return Err(CommandError::fixed(Greeting::NO_LOGIN));
    }
    if let Some(name) = name {
        call.worker.shared.name_client(call.conn, name);
    }
    let protocol = protocol.unwrap_or(call.conn.protocol);
    (call.conn.protocol, reply.protocol) = (protocol, protocol);
    let is_replica = call.shared().keyspace.hooks().contains(keyspace::Hooks::REPLICA);
    let role = if is_replica { "replica" } else { "master" };
    Ok(Greeting::answer(call.conn.client.id, call.shared().mode(), Some(role), reply))
}

fn reset(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    call.worker.forget_interests(call.conn);
    auth::log_out(call);
    let conn = &mut *call.conn;
    conn.modes.remove(Modes::REPLY_OFF | Modes::REPLY_SKIP);
    (conn.protocol, reply.protocol) = (Protocol::Resp2, Protocol::Resp2);
    (conn.database, conn.touches, conn.reads_replicas) = (0, true, false);
    call.worker.db.select(0);
    call.worker.db.set_touching(true);
    let mut profile = conn.client.profile.lock();
    (profile.name, profile.no_evict) = (String::new(), false);
    Ok(reply.simple("RESET"))
}
