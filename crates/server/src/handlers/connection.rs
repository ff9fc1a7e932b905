//! The small commands of a connection.

use commands::{Args, CommandError, Keyword, Outcome};
use resp::{Protocol, Reply};

use super::auth;
use super::client::client_name;
use crate::connection::{Modes, State};
use crate::dispatch::{Binding, Call, Context, bind};

/// The Redis whose replies larder gives. Clients choose their features by it.
pub const REDIS_VERSION: &str = "8.8.0";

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

fn echo(_: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    Ok(reply.bulk(args.bytes()?))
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

fn hello(call: &mut Call, mut args: Args, reply: &mut Reply) -> Outcome {
    let protocol = match args.optional().map(resp::parse_i64) {
        None => call.conn.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(CommandError::fixed("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(CommandError::fixed(
                "ERR Protocol version is not an integer or out of range",
            ));
        }
    };
    let (mut login, mut name) = (None, None);
    while let Some(option) = args.optional() {
        match (&*Keyword::new(option), args.len()) {
            (b"AUTH", 2..) => login = Some((args.bytes()?, args.bytes()?)),
            (b"SETNAME", 1..) => name = Some(client_name(args.bytes()?)?),
            _ => {
                return Err(CommandError::new(
                    [b"ERR Syntax error in HELLO option '", option, b"'"].concat(),
                ));
            }
        }
    }
    if let Some((user, password)) = login {
        auth::log_in(call, user, password)?;
    }
    if call.conn.modes.contains(Modes::STRANGER) {
        return Err(CommandError::fixed(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
             <proto> AUTH <user> <pass> option can be used to authenticate the client and select \
             the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        call.worker.shared.name_client(call.conn, name);
    }
    (call.conn.protocol, reply.protocol) = (protocol, protocol);

    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"]
        .iter()
        .for_each(|word| _ = reply.bulk(word));
    reply.count(protocol as usize);
    reply.bulk("id");
    reply.integer(call.conn.client.id as i64);
    let is_replica = call.shared().keyspace.hooks().contains(keyspace::Hooks::REPLICA);
    ["mode", "standalone", "role", if is_replica { "replica" } else { "master" }, "modules"]
        .iter()
        .for_each(|word| _ = reply.bulk(word));
    Ok(reply.array(0))
}

fn reset(call: &mut Call, _: Args, reply: &mut Reply) -> Outcome {
    call.worker.forget_interests(call.conn);
    auth::log_out(call);
    let conn = &mut *call.conn;
    conn.modes.remove(Modes::REPLY_OFF | Modes::REPLY_SKIP);
    (conn.protocol, reply.protocol) = (Protocol::Resp2, Protocol::Resp2);
    (conn.database, conn.touches) = (0, true);
    call.worker.db.select(0);
    call.worker.db.set_touching(true);
    let mut profile = conn.client.profile.lock();
    (profile.name, profile.no_evict) = (String::new(), false);
    Ok(reply.simple("RESET"))
}
